//! `volume-bound`: a volume goes after its claim, and out of the trash only by expiry or purge.

use super::{Concern, Context};
use crate::model::entry::State;
use crate::model::kind::DISK_KINDS;
use crate::model::{Entry, Kind, Mode, Ref, Volume};
use crate::policy::objection::Excuse;
use crate::policy::{
    Change, Known, Need, Objection, Reclaim, Request, dead_node, deployers, each, if_readable, owners,
};

/// How many disks of a CRD are read side by side. The first that is needed ends the search.
const DISKS_AT_ONCE: usize = 32;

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
            (Some(claim), _) => {
                let objection = Objection::VolumeBound { claim: claim.to_ref() };
                if deployers::drops_own_volume(context, volume, claim)? {
                    return Ok(Some(Concern { objection, excuse: Some(Excuse::DeclaredVolume) }));
                }
                objection
            }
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

/// The kind of a storage system's disks, if the request deletes its CRD.
fn defined_disks(request: &Request) -> Option<Kind> {
    DISK_KINDS
        .iter()
        .copied()
        .find(|kind| request.deletes(Kind::Definition) && request.subject.name == kind.definition())
}

pub fn deletes_disks(request: &Request) -> bool {
    matches!(request.subject.kind, Kind::Disk(_)) || defined_disks(request).is_some()
}

/// Objects to deleting a storage system's own object for a disk whose volume is kept or held, or whose claim is needed.
/// Deleting the CRD deletes all of those objects, and no webhook sees them go.
pub fn check_disks(context: &Context) -> Known<Option<Concern>> {
    let Context { request, facts, .. } = *context;
    let disks: Vec<Ref> = match defined_disks(request) {
        Some(kind) => {
            facts.read(Need::Every(kind, String::new()))?.iter().map(|disk| disk.meta().to_ref(kind)).collect()
        }
        None => vec![request.subject.clone()],
    };
    let mut excused = None;
    for some in disks.chunks(DISKS_AT_ONCE) {
        let volumes = each(some.iter().map(|disk| facts.volumes_on(disk)))?.concat();
        for concern in each(volumes.into_iter().map(|volume| check_disk_of(context, volume)))?.into_iter().flatten() {
            if concern.excuse.is_none() {
                return Ok(Some(concern));
            }
            excused.get_or_insert(concern);
        }
    }
    Ok(excused)
}

fn check_disk_of(context: &Context, volume: &Volume) -> Known<Option<Concern>> {
    let Context { facts, config, .. } = *context;
    let Some(claim_ref) = volume.spec.claim_ref.as_ref() else { return Ok(None) };
    if config.mode_in(if_readable(facts.namespace(&claim_ref.namespace))?.flatten()) == Mode::Off {
        return Ok(None);
    }
    let (claim, entry) = (facts.claim_of(volume)?, Entry::keeping(volume));
    let is_needed = |claim| {
        Ok(!owners::workloads_wanting(facts, claim)?.is_empty() || !owners::live_pods(facts, claim)?.is_empty())
    };
    let (is_kept, excuse) = match claim.filter(|claim| !claim.metadata.is_terminating()) {
        Some(claim) => (false, (entry.is_none() && !is_needed(claim)?).then_some(Excuse::Unused)),
        None if entry.is_some() || volume.is_covered() => (true, None),
        None => return Ok(None),
    };
    let objection = Objection::DiskInUse { volume: volume.to_ref(), claim: claim_ref.to_ref(), is_kept };
    Ok(Some(Concern { objection, excuse }))
}
