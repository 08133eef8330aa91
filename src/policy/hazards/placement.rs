//! Pending pods that could start, if only on another node.

use serde_json::{Value, json};

use super::{Hazard, HazardKind};
use crate::model::affinity::Affinity;
use crate::model::placement::{Misfit, Placement};
use crate::model::text::{few, shell};
use crate::model::workload::RetentionPolicy;
use crate::model::{Kind, Pod, Ref, Workload};
use crate::policy::wording::commands;
use crate::policy::{Facts, Known, owners};

/// A Pending pod whose claim another pod holds on another node, as in a rolling update.
pub fn attached_elsewhere(facts: &Facts, pod: &Ref, claim: &Ref) -> Known<Option<Hazard>> {
    let Some(claim) = facts.claim(claim)? else { return Ok(None) };
    let users = owners::live_pods(facts, claim)?;
    let Some(waiting) = users.iter().find(|live| live.pod.to_ref() == *pod && live.pod.is_pending()) else {
        return Ok(None);
    };
    let is_elsewhere =
        |other: &Pod| claim.is_for_one_pod() || waiting.pod.node().is_some_and(|node| other.node() != Some(node));
    let Some(holder) = users.iter().find(|live| live.pod.status.phase == "Running" && is_elsewhere(live.pod)) else {
        return Ok(None);
    };

    let shared = holder.controllers.workloads.last().map(|top| top.to_ref());
    let (advice, fix) = match shared.filter(|top| waiting.controllers.workloads.iter().any(|own| own.to_ref() == *top))
    {
        Some(top) if holder.pod.metadata.controller() == waiting.pod.metadata.controller() => {
            ("its replicas cannot share that claim", format!("kubectl scale {} --replicas=1", top.args()))
        }
        Some(top) if top.kind == Kind::Deployment => {
            let recreate = json!({"spec": {"strategy": {"type": "Recreate", "rollingUpdate": null}}});
            ("the old pod must stop first, which a rolling update never does", commands::patch(&top, &recreate))
        }
        _ => ("the fix stops that pod", stop(holder)),
    };
    let (other, node) = (holder.pod.to_ref(), &holder.pod.spec.node_name);
    let outcome = format!(
        "it stays Pending, as {other} on node {node} has {}, which only one may have: {advice}",
        claim.to_ref()
    );
    Ok(Some(HazardKind::AttachedElsewhere.on_pod(waiting.pod, outcome, fix)))
}

/// Of the nodes that can reach all of a pod's volumes, the one that the pod comes closest to fitting. None if it fits
/// one of them.
pub fn nearest_misfit(facts: &Facts, volumes: &[Affinity], placement: &Placement) -> Known<Option<(String, Misfit)>> {
    let reaching = facts.nodes()?.into_iter().filter(|node| node.can_serve(volumes));
    let misfits: Option<Vec<_>> =
        reaching.map(|node| Some((node.metadata.name.clone(), placement.misfit(node)?))).collect();
    let size = |misfit: &Misfit| misfit.selector.len() + misfit.taints.len() + usize::from(misfit.affinity.is_some());
    Ok(misfits.into_iter().flatten().min_by_key(|(_, misfit)| size(misfit)))
}

/// A pod whose own selector, affinity or tolerations keep it from every node that can reach its volumes.
pub fn kept_from_volume(
    facts: &Facts,
    pod: &Ref,
    placement: &Placement,
    (node, misfit): &(String, Misfit),
) -> Known<Option<Hazard>> {
    let pod = facts.pod(pod)?.filter(|pod| pod.is_pending() && pod.node().is_none());
    let Some(live) = pod.map(|pod| owners::live_pod(facts, pod)).transpose()?.flatten() else { return Ok(None) };
    let (mut causes, mut spec, object) = (Vec::new(), json!({}), live.pod.to_ref());
    for (key, value) in &misfit.selector {
        causes.push(format!("its nodeSelector asks for {key}={value}"));
        spec["nodeSelector"][key] = Value::Null;
    }
    if let Some(affinity) = &misfit.affinity {
        causes.push(format!("its affinity asks for {affinity}"));
        spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"] = Value::Null;
    }
    if !misfit.taints.is_empty() {
        causes.push(format!("it does not tolerate {}", few(misfit.taints.iter().map(|taint| &taint.key))));
        spec["tolerations"] = placement.tolerations.iter().chain(&misfit.taints).map(|taint| json!(taint)).collect();
    }
    let top = live.controllers.workloads.last().filter(|top| matches!(top.kind, Kind::StatefulSet | Kind::Deployment));
    let (then, fix) = match top {
        Some(top) => {
            let patch = commands::patch(&top.to_ref(), &json!({"spec": {"template": {"spec": spec}}}));
            ("the fix changes its template", format!("{patch} && kubectl delete {} --ignore-not-found", object.args()))
        }
        None if misfit.selector.is_empty() && misfit.affinity.is_none() => {
            ("the fix changes the pod", commands::patch(&object, &json!({"spec": spec})))
        }
        None => ("change that where the pod is defined", format!("kubectl get node {} --show-labels", shell(node))),
    };
    let outcome = format!(
        "it stays Pending, and may run on no node that reaches its volumes; for node {node}, {}: {then}",
        causes.join(", and ")
    );
    Ok(Some(HazardKind::KeptFromVolume.on_pod(live.pod, outcome, fix)))
}

/// The command that makes a pod go and not come back. It prefers one that can be undone, and that deletes no claim.
fn stop(live: &owners::LivePod) -> String {
    if let Some(owner) = live.controllers.unknown {
        return commands::delete_owner(owner, &live.pod.metadata.namespace);
    }
    let scales_safely = |top: &&&Workload| match top.kind {
        Kind::Custom(kind) => kind.scales || kind.ordinals,
        Kind::StatefulSet => {
            top.spec.retention.when_scaled != RetentionPolicy::Delete
                || top.spec.retention.when_deleted == RetentionPolicy::Delete
        }
        kind => matches!(kind, Kind::Deployment | Kind::ReplicaSet | Kind::ReplicationController),
    };
    match live.controllers.workloads.last().filter(scales_safely) {
        Some(top) => format!("kubectl scale {} --replicas=0", top.to_ref().args()),
        None => format!("kubectl delete {}", live.blocker().object.args()),
    }
}
