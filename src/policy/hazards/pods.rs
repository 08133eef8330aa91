//! Pending pods that their storage keeps from starting. The server does not follow pods, so only `scan` finds these.

use serde_json::json;

use super::{Hazard, HazardKind};
use crate::model::text::{few, shell};
use crate::model::{Claim, Config, Kind, Node, Pod, Ref, Volume};
use crate::policy::wording::commands;
use crate::policy::{Facts, Known, dead_node, each};

/// A Pending pod that names a claim which does not exist. A StatefulSet makes its own claims again, so those are
/// left to [`super::sets`]. `can_be_restored` is None if the volumes could not be read.
pub fn missing_claim(facts: &Facts, pod: &str, claim: &Ref, can_be_restored: Option<bool>) -> Known<Option<Hazard>> {
    let Some(pod) = facts.pod(&Kind::Pod.named(&claim.namespace, pod))?.filter(|pod| pod.is_pending()) else {
        return Ok(None);
    };
    let is_sets = pod.metadata.controller().is_some_and(|owner| owner.built_in() == Some(Kind::StatefulSet))
        && claim.name.ends_with(&format!("-{}", pod.metadata.name));
    if is_sets || facts.claim(claim)?.is_some() {
        return Ok(None);
    }
    let restore = format!("holdfast restore {}", claim.args());
    let (advice, fix) = match can_be_restored {
        Some(true) => ("its volume is still there", restore),
        None => ("restore it if its volume is still there, or else apply its manifest again", restore),
        Some(false) => {
            let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
            let metadata = json!({"name": claim.name, "namespace": claim.namespace});
            let create = commands::with_claim("create", metadata, spec);
            (
                "no volume of it is left, so apply its manifest again, or make an empty one of the size that you need",
                create,
            )
        }
    };
    let outcome = format!("it stays Pending until {claim} exists: {advice}");
    Ok(Some(HazardKind::MissingClaim.on_pod(pod, outcome, fix)))
}

/// An unscheduled pod with a volume that no usable node can reach, or with volumes that no one node can. A volume
/// whose only node is gone or unlabelled is left to [`super::volumes::on_dead_node`].
pub fn placement(facts: &Facts, pod: &Ref, config: &Config) -> Known<Option<Hazard>> {
    let Some(pod) = facts.pod(pod)?.filter(|pod| pod.is_pending() && pod.node().is_none()) else { return Ok(None) };
    let claims = facts.claims_named(&pod.metadata.namespace, pod.claims())?;
    let disks = each(claims.map(|claim| Ok(facts.volume_of(claim)?.map(|volume| (claim, volume)))))?;
    let tied: Vec<(&Claim, &Volume)> =
        disks.into_iter().flatten().filter(|(_, v)| !v.spec.node_affinity.is_empty()).collect();
    let (nodes, affinities) = (facts.nodes()?, tied.iter().map(|(_, volume)| &volume.spec.node_affinity));
    if tied.is_empty() || nodes.iter().any(|node| node.can_serve(affinities.clone())) {
        return Ok(None);
    }
    match tied.iter().find(|(_, volume)| !nodes.iter().any(|node| node.can_serve([&volume.spec.node_affinity]))) {
        Some((_, volume)) if dead_node::why_unreachable(facts, volume, config)?.is_some() => Ok(None),
        Some((claim, volume)) => {
            let is_replica = !facts.sets_making(&claim.to_ref())?.is_empty();
            let give_up = is_replica.then(|| format!("holdfast replace {}", claim.to_ref().args()));
            Ok(Some(Hazard { give_up, ..unreachable(pod, claim, volume, &nodes) }))
        }
        None => split(facts, pod, &tied),
    }
}

fn unreachable(pod: &Pod, claim: &Claim, volume: &Volume, nodes: &[&Node]) -> Hazard {
    let affinity = &volume.spec.node_affinity;
    let matching = nodes.iter().filter(|node| affinity.matches(&node.metadata) && !node.metadata.is_terminating());
    let best = matching.max_by_key(|node| node.is_ready());
    let (cause, fix) = match best.map(|node| (node.metadata.to_ref(Kind::Node), node.is_ready())) {
        Some((node, true)) => {
            (format!("{node} matches, and is cordoned"), format!("kubectl uncordon {}", shell(&node.name)))
        }
        Some((node, false)) => {
            (format!("{node} matches, and must be made Ready"), format!("kubectl describe {}", node.args()))
        }
        None => (
            "no node matches, so add one, or let the autoscaler".into(),
            format!("kubectl get nodes --label-columns={}", shell(&affinity.label_keys().join(","))),
        ),
    };
    let outcome = format!("it stays Pending, as {} of {} needs {affinity}: {cause}", volume.to_ref(), claim.to_ref());
    HazardKind::UnreachableVolume.on_pod(pod, outcome, fix)
}

/// The newest volume is the one to give up: usually it was made, empty, in the wrong place.
fn split(facts: &Facts, pod: &Pod, tied: &[(&Claim, &Volume)]) -> Known<Option<Hazard>> {
    let Some((newest, _)) = tied.iter().max_by_key(|(_, volume)| volume.metadata.creation_timestamp) else {
        return Ok(None);
    };
    let claim = newest.to_ref();
    let (fix, then) = match facts.sets_making(&claim)?.is_empty() {
        true => (commands::give_up(&claim), ", and you then apply its manifest again"),
        false => (format!("holdfast replace {}", claim.args()), ""),
    };
    let places = tied.iter().map(|(claim, volume)| format!("{} needs {}", claim.to_ref(), volume.spec.node_affinity));
    let outcome = format!(
        "it stays Pending, as no one node reaches all of its volumes ({}); the fix gives up the data of the newest, \
         {claim}, for an empty disk{then}",
        few(places)
    );
    Ok(Some(HazardKind::SplitVolumes.on_pod(pod, outcome, fix)))
}
