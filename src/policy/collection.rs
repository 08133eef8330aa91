//! What the garbage collector takes along with a claim. A pod or workload that goes too is no reason to keep the claim,
//! and the collector would wait for it for ever.

use std::collections::HashMap;

use super::{Facts, Known, if_readable};
use crate::model::{Claim, Kind, Meta, OwnerRef, Ref, User, keys};

/// No real graph has more owners above one pod. A forged one ends here.
const MOST_OWNERS: usize = 64;

pub struct Collection<'a> {
    facts: &'a Facts,
    namespace: &'a str,
    /// By UID, whether an owner is deleted too. An owner that is still being examined counts as staying, which ends a
    /// cycle.
    goes: HashMap<&'a str, bool>,
}

impl<'a> Collection<'a> {
    /// The collector deletes a claim only once all of its owners have gone, whether or not those can be read.
    pub fn after(facts: &'a Facts, claim: &'a Claim, by: &User) -> Self {
        let meta = &claim.metadata;
        let owners = meta.owner_references.iter().filter(|_| by.is_garbage_collector()).map(|owner| &owner.uid);
        Self {
            facts,
            namespace: &meta.namespace,
            goes: owners.chain([&meta.uid]).map(|uid| (uid.as_str(), true)).collect(),
        }
    }

    /// Whether an object with these owners goes: it has some, and each of them does.
    pub fn takes(&mut self, owners: &'a [OwnerRef]) -> Known<bool> {
        for owner in owners {
            if !self.takes_owner(owner)? {
                return Ok(false);
            }
        }
        Ok(!owners.is_empty())
    }

    fn takes_owner(&mut self, owner: &'a OwnerRef) -> Known<bool> {
        if let Some(goes) = self.goes.get(owner.uid.as_str()) {
            return Ok(*goes);
        }
        let Some(object) = readable(self.facts, self.namespace, owner).filter(|_| self.goes.len() < MOST_OWNERS) else {
            return Ok(false);
        };
        self.goes.insert(&owner.uid, false);
        let goes = match if_readable(self.facts.meta(&object))?.map(|live| live.filter(|live| live.uid == owner.uid)) {
            // If the owner is gone already, the collector will delete this dependent, unless it was orphaned.
            None | Some(None) => false,
            Some(Some(live)) if live.is_terminating() => !live.is_orphaning(),
            Some(Some(live)) => {
                let claim = self.facts.claim(&object)?;
                claim.map_or(Ok(false), |claim| is_refused_garbage(self.facts, &claim.metadata))?
                    || self.takes(&live.owner_references)?
            }
        };
        self.goes.insert(&owner.uid, goes);
        Ok(goes)
    }
}

fn readable(facts: &Facts, namespace: &str, owner: &OwnerRef) -> Option<Ref> {
    facts.kind_of(owner).or(owner.kind_among(&[Kind::Claim])).map(|kind| kind.named(namespace, &owner.name))
}

/// Whether the collector was refused the claim's deletion, and no live owner has adopted the claim since.
pub fn is_refused_garbage(facts: &Facts, claim: &Meta) -> Known<bool> {
    let is_by_collector = claim.annotation(keys::REFUSED_BY).is_some_and(|by| User::named(by).is_garbage_collector());
    let is_as_then =
        |owner: &OwnerRef| claim.annotation(keys::REFUSED_OWNERS).is_none_or(|uids| uids.contains(&owner.uid));
    if !is_by_collector || !claim.owner_references.iter().any(is_as_then) {
        return Ok(false);
    }
    for owner in &claim.owner_references {
        if facts.owner(&claim.namespace, owner)?.is_some_and(|live| !live.metadata.is_terminating()) {
            return Ok(false);
        }
    }
    Ok(true)
}
