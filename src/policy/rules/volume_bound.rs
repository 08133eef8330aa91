//! `volume-bound`: a volume goes after its claim, and out of the trash only by expiry or purge.

use super::{Concern, Context};
use crate::model::{Kind, Record};
use crate::policy::verdict::Excuse;
use crate::policy::{Change, Known, Objection, Reclaim, Request, dead_node, if_readable};

pub fn applies_to(request: &Request) -> bool {
    request.deletes(Kind::Volume) || matches!(request.change, Change::Update { reclaim: Some(_), .. })
}

/// Objects to deleting a volume that is bound or kept, and to setting a kept one back to `Delete`. Any other write
/// to a kept volume gets a warning, since its author may think that the disk is now safe for good.
pub fn check(context: &Context) -> Known<Option<Concern>> {
    let Context { request, facts, config, .. } = *context;
    let Some(volume) = facts.volume(&request.subject.name)? else { return Ok(None) };
    let live_claim = || Ok(facts.claim_of(volume)?.filter(|claim| !claim.metadata.is_terminating()));
    let record = Record::active(volume).filter(|record| record.holds(volume));
    let objection = match (&request.change, record) {
        (Change::Update { .. }, None) => return Ok(None),
        (Change::Update { reclaim: Some(Reclaim::Unchanged), .. }, Some(record)) => {
            let (claim, is_ahead) = (record.claim.to_ref(), record.is_ahead(volume));
            let objection = Objection::NotKeptForGood { claim, is_ahead, expires_at: record.expires_at() };
            return Ok(record
                .policy
                .destroys()
                .then_some(Concern { objection, excuse: Some(Excuse::DestroysNothing) }));
        }
        (Change::Update { .. }, Some(record)) => {
            let objection = Objection::PolicySetBack { claim: record.claim.to_ref() };
            let is_staying = context.namespace.is_some_and(|namespace| !namespace.metadata.is_terminating());
            if record.is_ahead(volume) && is_staying && live_claim()?.is_some() {
                return Ok(Some(Concern { objection, excuse: Some(Excuse::ClaimIsLive) }));
            }
            objection
        }
        (_, record) => match (live_claim()?, record) {
            (Some(claim), _) => Objection::VolumeBound { claim: claim.to_ref() },
            (None, Some(record)) => Objection::VolumeKept { claim: record.claim.to_ref() },
            (None, None) => return Ok(None),
        },
    };
    let dead_node = if_readable(dead_node::of_volume(facts, volume, config))?.flatten();
    Ok(Some(Concern { objection, excuse: dead_node.map(Excuse::DeadNode) }))
}
