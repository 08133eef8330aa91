//! What would make a restore useless or harmful.

use super::refusal::{Refusal, Unusable};
use super::{RemovalPlan, Source};
use crate::model::custom::Initialises;
use crate::model::text::shell;
use crate::model::{Claim, Kind, Ref, Volume, Workload};
use crate::policy::{Facts, Known, each, if_readable};

fn initialises(kind: Kind) -> Option<&'static Initialises> {
    kind.custom()?.initialises.as_ref()
}

/// Objects if an operator could write over the restored disk: by creating the claim itself once the volume is reserved,
/// or by taking the restored claim for a new one.
///
/// The claim's own controller may go on running if no claim has the name, because the restore then creates the claim
/// first.
pub fn initialiser(facts: &Facts, source: &Source, target: &Ref, occupant: Option<&Claim>) -> Known<Option<Refusal>> {
    let Source { volume, record, .. } = source;
    let is_made = |claim: &Claim| {
        claim.volume() == Some(&volume.metadata.name)
            && claim.metadata.uid != record.claim.uid
            && !claim.metadata.is_terminating()
    };
    let is_name_free = occupant.is_none_or(is_made) && source.needs_claim_first(facts.kinds, target);
    let is_controller =
        |resource: &Workload| record.claim.owners.iter().any(|owner| owner.uid == resource.metadata.uid);
    let kinds: Vec<Kind> = facts.kinds.iter().copied().filter(|kind| initialises(*kind).is_some()).collect();
    let of_kind = |kind: &Kind| {
        let mut resources = facts.every_workload(*kind, &target.namespace)?.into_iter();
        Ok(resources.find(|found| found.initialises(&target.name) && !(is_name_free && is_controller(found))))
    };
    let found = each(kinds.iter().map(of_kind).map(if_readable))?;

    let owners =
        record.claim.owners.iter().chain(occupant.into_iter().flat_map(|claim| &claim.metadata.owner_references));
    let related: Vec<Kind> = owners.filter_map(|owner| owner.kind_among(&kinds)).collect();
    if let Some((kind, _)) = kinds.iter().zip(&found).find(|(kind, found)| found.is_none() && related.contains(kind)) {
        return Ok(Some(Refusal::InitialiserUnreadable { plural: kind.api().plural, claim: target.clone() }));
    }
    let resources: Vec<&Workload> = found.into_iter().flatten().flatten().collect();
    let stops: Vec<String> = resources.iter().copied().map(stop_command).collect();
    Ok(resources.first().map(|first| Refusal::Initialiser { resource: first.to_ref(), claim: target.clone(), stops }))
}

fn stop_command(resource: &Workload) -> String {
    let object = resource.to_ref().args();
    match initialises(resource.kind).and_then(|initialises| initialises.paused_by.as_ref()) {
        Some(pause) => format!("kubectl annotate {object} --overwrite {}", shell(pause)),
        None => format!("kubectl delete {object} --cascade=orphan"),
    }
}

/// Objects to stopping a pod whose successor would get a new name, and so a new claim, in place of the restored one.
pub fn in_vain(facts: &Facts, removal: &RemovalPlan) -> Option<Refusal> {
    let running = removal.evicted.iter().filter(|pod| !pod.is_finished());
    let owner = running.filter_map(|pod| pod.metadata.controller()).find(|owner| owner.reuses_claims(facts.kinds))?;
    Some(Refusal::InVain { owner: owner.clone(), namespace: removal.claim.metadata.namespace.clone() })
}

/// Why no pod could start on the volume. What the user may not read is passed over.
pub fn unusable(facts: &Facts, volume: &Volume) -> Known<Option<Unusable>> {
    let (object, affinity) = (volume.to_ref(), &volume.spec.node_affinity);
    if !affinity.is_empty()
        && if_readable(facts.nodes())?.is_some_and(|nodes| !nodes.iter().any(|node| affinity.matches(&node.metadata)))
    {
        return Ok(Some(Unusable::NoNode { volume: object, affinity: affinity.to_string() }));
    }
    for secret in volume.mount_secrets() {
        if if_readable(facts.meta(&secret))?.is_some_and(|found| found.is_none()) {
            return Ok(Some(Unusable::NoSecret { volume: object, secret }));
        }
    }
    Ok(None)
}

/// Why a replica could not start again if only the `replaced` of its claims got new disks: another of them is on a node
/// that takes no pods. What the user may not read is passed over.
pub fn strands_replica(facts: &Facts, claim: &Ref, replaced: &[Ref]) -> Known<Option<Refusal>> {
    for set in facts.sets_making(claim)? {
        let Some(ordinal) = set.ordinal_of(&claim.name) else { continue };
        let others = set.claims_of(ordinal).filter(|name| replaced.iter().all(|it| it.name != *name));
        for other in facts.claims_named(&claim.namespace, others)? {
            let affinity = if_readable(facts.volume_of(other))?.flatten().map(|volume| &volume.spec.node_affinity);
            let Some(affinity) = affinity.filter(|affinity| !affinity.is_empty()) else { continue };
            if if_readable(facts.nodes())?.is_some_and(|nodes| !nodes.iter().any(|node| node.can_serve([affinity]))) {
                let pod = Kind::Pod.named(&claim.namespace, &set.pod_name(ordinal));
                return Ok(Some(Refusal::StrandsReplica { claim: other.to_ref(), pod }));
            }
        }
    }
    Ok(None)
}
