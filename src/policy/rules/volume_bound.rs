//! `volume-bound`: a volume goes after its claim, and out of the trash only by expiry or purge.

use super::{Concern, Context};
use crate::model::entry::State;
use crate::model::{Entry, Kind};
use crate::policy::verdict::Excuse;
use crate::policy::{Change, Known, Objection, Reclaim, Request, dead_node, if_readable, owners};

pub fn applies_to(request: &Request) -> bool {
    request.deletes(Kind::Volume) || matches!(request.change, Change::Update { reclaim: Some(_), .. })
}

/// Objects to deleting a volume that is bound or kept, and to setting a kept one back to `Delete`. Any other write
/// to a kept volume gets a warning, since its author may think that the disk is now safe for good.
pub fn check(context: &Context) -> Known<Option<Concern>> {
    let Context { request, facts, config, .. } = *context;
    let Some(volume) = facts.volume(&request.subject.name)? else { return Ok(None) };
    let live_claim = || Ok(facts.claim_of(volume)?.filter(|claim| !claim.metadata.is_terminating()));
    let objection = match (&request.change, Entry::keeping(volume)) {
        (Change::Update { .. }, None) => return Ok(None),
        (Change::Update { reclaim: Some(Reclaim::Unchanged), .. }, Some(entry)) => {
            let (claim, is_ahead, expires_at) = (entry.claim(), entry.state == State::Ahead, entry.record.expires_at());
            let objection = Objection::NotKeptForGood { claim, is_ahead, expires_at };
            let concern = Concern { objection, excuse: Some(Excuse::DestroysNothing) };
            return Ok(entry.record.policy.destroys().then_some(concern));
        }
        (Change::Update { .. }, Some(entry)) => {
            let objection = Objection::PolicySetBack { claim: entry.claim() };
            let is_staying = context.namespace.is_some_and(|namespace| !namespace.metadata.is_terminating());
            if entry.state == State::Ahead && is_staying && live_claim()?.is_some() {
                return Ok(Some(Concern { objection, excuse: Some(Excuse::ClaimIsLive) }));
            }
            objection
        }
        (_, entry) => match (live_claim()?, entry) {
            (Some(claim), _) => Objection::VolumeBound { claim: claim.to_ref() },
            (None, Some(entry)) => Objection::VolumeKept { claim: entry.claim() },
            (None, None) => {
                let concern = Concern { objection: Objection::DiskStaysBehind, excuse: Some(Excuse::NoLoss) };
                return Ok(volume.is_left_behind().then_some(concern));
            }
        },
    };
    let dead_node = if_readable(dead_node::of_volume(facts, volume, config))?.flatten();
    Ok(Some(Concern { objection, excuse: dead_node.map(Excuse::DeadNode) }))
}

/// Objects to deleting a storage system's own object for a disk whose volume is kept or held, or whose claim is needed.
pub fn check_disk(context: &Context) -> Known<Option<Concern>> {
    let facts = context.facts;
    for volume in facts.volumes_on(&context.request.subject)? {
        let (claim, entry) = (facts.claim_of(volume)?, Entry::keeping(volume));
        let is_needed = |claim| {
            Ok(!owners::workloads_wanting(facts, claim)?.is_empty() || !owners::live_pods(facts, claim)?.is_empty())
        };
        let (is_kept, excuse) = match claim.filter(|claim| !claim.metadata.is_terminating()) {
            Some(claim) => (false, (entry.is_none() && !is_needed(claim)?).then_some(Excuse::Unused)),
            None if entry.is_some() || (claim.is_none() && volume.is_covered()) => (true, None),
            None => continue,
        };
        let claim = volume.spec.claim_ref.clone().unwrap_or_default().to_ref();
        return Ok(Some(Concern {
            objection: Objection::DiskInUse { volume: volume.to_ref(), claim, is_kept },
            excuse,
        }));
    }
    Ok(None)
}
