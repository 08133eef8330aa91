//! Restoring under an operator: the claim's owners, and operators that write over any claim that they make.

use serde_json::json;

use crate::cluster::{self, if_allowed};
use crate::model::custom::Initialises;
use crate::model::record::SavedClaim;
use crate::model::text::shell;
use crate::model::{Claim, Kind, OwnerRef, PartialObject, Ref, Workload, keys};
use crate::policy::restore::{RemovalPlan, Source};
use crate::policy::{Facts, each, if_readable};
use crate::trash::{Error, Trash};

fn initialises(kind: Kind) -> Option<&'static Initialises> {
    kind.custom()?.initialises.as_ref()
}

/// Refuses if an operator could make the claim while the volume is reserved, or take the restored one for its own
/// new one. The claim's own controller may go on running if nothing has the name, since the claim is then made first.
pub async fn check_initialisers(
    trash: Trash<'_>,
    source: &Source,
    target: &Ref,
    occupant: Option<&Claim>,
) -> Result<(), Error> {
    let Source { volume, record, .. } = source;
    let is_made = |claim: &Claim| {
        claim.volume() == Some(&volume.metadata.name)
            && claim.metadata.uid != record.claim.uid
            && !claim.metadata.is_terminating()
    };
    let is_name_free = occupant.is_none_or(is_made) && source.needs_claim_first(trash.reader.kinds(), target);
    let is_controller =
        |resource: &Workload| record.claim.owners.iter().any(|owner| owner.uid == resource.metadata.uid);
    let kinds: Vec<Kind> = trash.reader.kinds().iter().copied().filter(|kind| initialises(*kind).is_some()).collect();
    let of_kind = |facts: &Facts, kind: Kind| {
        let mut resources = facts.every_workload(kind, &target.namespace)?.into_iter();
        Ok(resources.find(|found| found.initialises(&target.name) && !(is_name_free && is_controller(found))).cloned())
    };
    let found =
        trash.reader.ask_if_allowed(|facts| each(kinds.iter().map(|kind| if_readable(of_kind(facts, *kind))))).await?;

    let owners =
        record.claim.owners.iter().chain(occupant.into_iter().flat_map(|claim| &claim.metadata.owner_references));
    let related: Vec<Kind> = owners.filter_map(|owner| owner.kind_among(&kinds)).collect();
    let mut resources = Vec::new();
    for (kind, found) in kinds.iter().zip(found) {
        match found {
            Some(resource) => resources.extend(resource),
            None if related.contains(kind) => {
                let plural = kind.api().plural;
                let why = format!("you may not list {plural}, so nothing shows that none would write over {target}");
                return Err(Error::Refused(why));
            }
            None => {}
        }
    }
    let Some(first) = resources.first() else { return Ok(()) };
    let stops: Vec<String> = resources.iter().map(stop_command).collect();
    Err(Error::Refused(format!(
        "the operator of {} could make {target} first, and write over the disk; pause or delete that until the \
         restore is done, which leaves its other claims: {}",
        first.to_ref(),
        stops.join(" && ")
    )))
}

fn stop_command(resource: &Workload) -> String {
    let object = resource.to_ref().args();
    match initialises(resource.kind).and_then(|initialises| initialises.paused_by.as_ref()) {
        Some(pause) => format!("kubectl annotate {object} --overwrite {}", shell(pause)),
        None => format!("kubectl delete {object} --cascade=orphan"),
    }
}

/// The restored claim's metadata: its labels and annotations, and the owners that still live. An owner that may not be
/// read is left out, since one that is gone would have the garbage collector delete the claim again.
pub async fn metadata(
    trash: Trash<'_>,
    source: &Source,
    target: &Ref,
    made: Option<&Claim>,
) -> Result<serde_json::Value, cluster::Error> {
    let mut claim = source.record.restored_claim();
    if let Some(made) = made.map(SavedClaim::of) {
        claim.hand_to_manager_of(&made.labels, &made.annotations);
    }
    let SavedClaim { labels, mut annotations, owners: possible, .. } = claim;
    let mut owners: Vec<OwnerRef> = Vec::new();
    for owner in possible {
        let owner = successor_of(trash, &target.namespace, &owner).await?.unwrap_or(owner);
        let is_new = owners.iter().all(|known| known.uid != owner.uid && !(known.controller && owner.controller));
        if is_new && if_allowed(trash.reader.cluster.live_owner(&target.namespace, &owner).await)?.flatten().is_some() {
            owners.push(owner);
        }
    }
    let adopted_by = source.initialiser(trash.reader.kinds()).and_then(|initialiser| initialiser.adopted_by.clone());
    annotations.extend(adopted_by.filter(|_| owners.is_empty()).map(|key| (key, target.name.clone())));
    Ok(json!({"labels": labels, "annotations": annotations, "ownerReferences": owners}))
}

/// The live resource of an owner's name, if that is of a kind which uses only the claims that it controls.
pub async fn successor_of(
    trash: Trash<'_>,
    namespace: &str,
    owner: &OwnerRef,
) -> Result<Option<OwnerRef>, cluster::Error> {
    let Some(kind) = reusing_kind(trash, owner) else { return Ok(None) };
    let live: Option<PartialObject> =
        if_allowed(trash.reader.cluster.get(&kind.named(namespace, &owner.name)).await)?.flatten();
    Ok(live
        .filter(|live| !live.metadata.is_terminating())
        .map(|live| OwnerRef { uid: live.metadata.uid, ..owner.clone() }))
}

pub fn reusing_kind(trash: Trash<'_>, owner: &OwnerRef) -> Option<Kind> {
    owner
        .kind_among(trash.reader.kinds())
        .filter(|kind| owner.controller && kind.custom().is_some_and(|kind| kind.reuses_claims))
}

/// Refuses to stop a pod whose successor would get a new name, and so a new claim, in place of the restored one.
pub fn check_not_in_vain(trash: Trash<'_>, removal: &RemovalPlan) -> Result<(), Error> {
    let running = removal.evicted.iter().filter(|pod| !pod.is_finished());
    let mut owners =
        running.filter_map(|pod| pod.metadata.controller()).filter(|owner| reusing_kind(trash, owner).is_some());
    let Some(owner) = owners.next() else { return Ok(()) };
    let resource = format!("{} -n {}", shell(&owner.short()), shell(&removal.claim.metadata.namespace));
    Err(Error::Refused(format!(
        "{owner} would give a new pod a new claim, so stopping this one gains nothing; have its disks kept, scale it to \
         zero, and then restore: kubectl label {resource} --overwrite {}=all && kubectl scale {resource} --replicas=0",
        keys::TRASH_SCOPE
    )))
}
