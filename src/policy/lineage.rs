//! Follows owner references upwards: from a pod to its StatefulSet, and on to the custom resource above that.

use super::{Facts, Known, each, if_readable};
use crate::model::{Claim, OwnerRef, Ref, Workload};

/// The longest chain of controllers that is followed. No real one is longer; a forged cycle of owners ends here.
pub(super) const LONGEST_CHAIN: usize = 5;

/// How an object stands to its owner.
pub(super) enum Link {
    Present,
    /// Gone or being deleted, and taking the dependent with it.
    Leaving,
    Orphaning,
}

pub(super) fn link(facts: &Facts, dependent: &Ref, owner: &OwnerRef, owner_ref: &Ref) -> Known<Link> {
    match facts.meta(owner_ref)?.filter(|live| live.uid == owner.uid) {
        Some(live) if !live.is_terminating() => return Ok(Link::Present),
        Some(live) if live.is_orphaning() => return Ok(Link::Orphaning),
        _ => {}
    }
    // An orphaning deletion may have finished since the dependent was read. It drops the owner references
    // before it lets the owner go, so a second read tells the two apart.
    let again = facts.meta_again(dependent)?;
    let is_orphan = again.is_some_and(|again| !again.is_terminating() && !again.is_owned_by(&owner.uid));
    Ok(if is_orphan { Link::Orphaning } else { Link::Leaving })
}

/// A chain of controllers, none of which is on its way out.
#[derive(Clone, Default)]
pub struct Lineage<'a> {
    /// From the nearest to the topmost.
    pub workloads: Vec<&'a Workload>,
    /// The custom resource above those, if its kind is unknown or may not be read.
    pub unknown: Option<&'a OwnerRef>,
}

impl<'a> Lineage<'a> {
    /// The controllers above an object. None if one of them is taking the object with it.
    pub fn above(facts: &'a Facts, object: Ref, controller: Option<&'a OwnerRef>) -> Known<Option<Self>> {
        let (mut lineage, mut dependent) = (Self::default(), (object, controller));
        while lineage.workloads.len() < LONGEST_CHAIN
            && let Some(owner) = dependent.1
        {
            let kind = facts.kind_of(owner).filter(|kind| kind.is_workload());
            let owner_ref = match kind.map(|kind| kind.named(&dependent.0.namespace, &owner.name)) {
                Some(found) if !owner.is_custom() || if_readable(facts.meta(&found))?.is_some() => found,
                _ => {
                    lineage.unknown = Some(owner).filter(|owner| owner.is_custom());
                    break;
                }
            };
            match (link(facts, &dependent.0, owner, &owner_ref)?, facts.workload(&owner_ref)?) {
                (Link::Leaving, _) => return Ok(None),
                (Link::Present, Some(controller)) => {
                    lineage.workloads.push(controller);
                    dependent = (owner_ref, controller.metadata.controller());
                }
                _ => break,
            }
        }
        Ok(Some(lineage))
    }

    /// A workload and the controllers above it. None if one of those is taking it along.
    pub fn of(facts: &'a Facts, workload: &'a Workload) -> Known<Option<Self>> {
        let mut lineage = Self::above(facts, workload.to_ref(), workload.metadata.controller())?;
        lineage.iter_mut().for_each(|lineage| lineage.workloads.insert(0, workload));
        Ok(lineage)
    }

    /// The nearest workloads that have a pod template, up to the first that has none.
    pub fn templated(&self) -> &[&'a Workload] {
        &self.workloads[..self.workloads.iter().take_while(|workload| workload.has_template()).count()]
    }

    /// Its custom resources, known or not, the nearest first.
    pub fn resources(&self) -> Vec<OwnerRef> {
        let known = self.workloads.iter().filter(|workload| workload.kind.custom().is_some());
        known.map(|workload| workload.as_owner()).chain(self.unknown.cloned()).collect()
    }
}

/// A workload and the resources of known kinds above it, whether or not they are terminating.
pub fn with_resources_above<'a>(facts: &'a Facts, workload: &'a Workload) -> Known<Vec<&'a Workload>> {
    let mut chain = vec![workload];
    while let Some(last) = chain.last().filter(|_| chain.len() < LONGEST_CHAIN)
        && let Some(owner) = last.metadata.controller().filter(|owner| owner.is_custom())
        && let Some(above) = facts.owner(&workload.metadata.namespace, owner)?
    {
        chain.push(above);
    }
    Ok(chain)
}

/// The resource of a known kind that controls the claim.
pub fn controlling_resource<'a>(facts: &'a Facts, claim: &Claim) -> Known<Option<&'a Workload>> {
    match claim.metadata.controller().filter(|owner| owner.is_custom()) {
        Some(owner) => facts.owner(&claim.metadata.namespace, owner),
        None => Ok(None),
    }
}

/// The StatefulSets and custom resources whose labels hold for a claim, each with the resources above it.
pub fn stateful_workloads_of<'a>(facts: &'a Facts, claim: &Claim) -> Known<Vec<Vec<&'a Workload>>> {
    let object = claim.to_ref();
    let controller = controlling_resource(facts, claim).map(Vec::from_iter);
    let nearest = each([facts.sets_making(&object), facts.resources_naming(&object), controller])?;
    each(nearest.into_iter().flatten().map(|workload| with_resources_above(facts, workload)))
}

/// The claims that a workload's labels hold for, and those that its pod template names.
pub fn claims_of<'a>(facts: &'a Facts, workload: &Workload) -> Known<Vec<&'a Claim>> {
    let is_its = |claim: &Claim| {
        if workload.kind.custom().is_none() {
            return Ok(workload.refers_to(&claim.metadata.name));
        }
        let chains = stateful_workloads_of(facts, claim)?;
        Ok(chains.iter().flatten().any(|found| found.metadata.uid == workload.metadata.uid))
    };
    let claims = facts.claims_in(&workload.metadata.namespace)?.into_iter();
    Ok(each(claims.map(|claim| Ok(is_its(claim)?.then_some(claim))))?.into_iter().flatten().collect())
}
