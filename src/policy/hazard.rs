//! Damage that is already in a cluster: what will happen, and the command that fixes it.

use std::time::Duration;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;

use super::wording::{command, drop_record_command};
use super::{Facts, Known, dead_node, if_readable, owners, stranded};
use crate::model::record::RecordState;
use crate::model::rule::spelled;
use crate::model::text::{few, shell};
use crate::model::units::{after, show_bytes, show_time};
use crate::model::{Attachment, Claim, Config, Kind, Meta, Pod, Record, Ref, Volume, Workload, keys};

spelled! {
    /// Worst first.
    HazardKind {
        DoomedClaim = "doomed-claim",
        DoomedVolume = "doomed-volume",
        StrandedSet = "stranded-set",
        DeadSelectedNode = "dead-selected-node",
        DeadNodeVolume = "dead-node-volume",
        MissingClaim = "missing-claim",
        HeldByPod = "held-by-pod",
        HeldByFinalizer = "held-by-finalizer",
        StaleAttachment = "stale-attachment",
        AbandonedRestore = "abandoned-restore",
        DamagedRecord = "damaged-record",
        LeftRetained = "left-retained",
    }
}

impl HazardKind {
    pub fn severity(self) -> &'static str {
        match self {
            Self::DoomedClaim | Self::DoomedVolume => "data-loss",
            Self::StrandedSet | Self::DeadSelectedNode | Self::DeadNodeVolume | Self::MissingClaim => "outage",
            _ => "stuck",
        }
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Hazard {
    pub hazard: HazardKind,
    pub severity: &'static str,
    pub object: Ref,
    pub uid: String,
    pub outcome: String,
    pub fix: String,
    /// The namespace whose mode applies: for a volume, its claim's.
    #[serde(skip)]
    pub home: String,
}

fn hazard(hazard: HazardKind, kind: Kind, object: &Meta, outcome: String, fix: String) -> Hazard {
    let (uid, home) = (object.uid.clone(), object.namespace.clone());
    Hazard { hazard, severity: hazard.severity(), object: object.to_ref(kind), uid, outcome, fix, home }
}

fn volume_hazard(kind: HazardKind, volume: &Volume, outcome: String, fix: String) -> Hazard {
    let home = volume.claim_namespace().unwrap_or_default().into();
    Hazard { home, ..hazard(kind, Kind::Volume, &volume.metadata, outcome, fix) }
}

/// Whether [`of_claim`] could find anything; this needs no read.
pub fn is_suspect_claim(claim: &Claim) -> bool {
    claim.metadata.is_terminating() || claim.awaited_node().is_some()
}

pub fn of_claim(facts: &Facts, claim: &Claim) -> Known<Vec<Hazard>> {
    let (meta, args) = (&claim.metadata, claim.to_ref().args());
    let found = |kind: HazardKind, outcome: String, fix: String| hazard(kind, Kind::Claim, meta, outcome, fix);
    if !meta.is_terminating() {
        let hazard = dead_node::awaited_by(facts, claim)?.map(|node| {
            let outcome = format!("it waits to be provisioned on node {node}, which is gone: its pod stays Pending");
            found(HazardKind::DeadSelectedNode, outcome, format!("kubectl annotate {args} {}-", keys::SELECTED_NODE))
        });
        return Ok(hazard.into_iter().collect());
    }

    let mut hazards = Vec::new();
    let live = owners::live_pods(facts, claim)?;
    let running: Vec<Ref> =
        live.iter().filter(|live| live.pod.node().is_some()).map(|live| live.pod.to_ref()).collect();
    if !running.is_empty() && claim.volume().is_some() {
        let fate = match if_readable(facts.volume_of(claim))?.flatten() {
            Some(volume) if volume.spec.policy.destroys() => {
                format!("volume {} ({}) is destroyed", volume.metadata.name, show_bytes(volume.spec.capacity.bytes()))
            }
            Some(volume) => format!("volume {} is left behind, and the pod returns without it", volume.metadata.name),
            None => "it loses its disk".into(),
        };
        let outcome = format!("it is terminating under {}: at the next restart {fate}", few(&running));
        hazards.push(found(HazardKind::DoomedClaim, outcome, format!("holdfast restore {args}")));
    }

    let is_holder = |pod: &&Pod| pod.is_finished() && pod.node().is_some() && !pod.metadata.is_terminating();
    let holders: Vec<Ref> = facts.pods_using(claim)?.into_iter().filter(is_holder).map(Pod::to_ref).collect();
    if !holders.is_empty() {
        let outcome = format!("it stays Terminating for as long as the finished {} exists", few(&holders));
        hazards.push(found(HazardKind::HeldByPod, outcome, command("delete", &holders)));
    }

    // Until the built-in finalizer has gone, it is pods that hold the claim.
    if let Some(finalizer) = meta.finalizers.first().filter(|_| !meta.has_finalizer(keys::CLAIM_PROTECTION)) {
        let path = "/metadata/finalizers/0";
        let patch = json!([{"op": "test", "path": path, "value": finalizer}, {"op": "remove", "path": path}]);
        let outcome = format!(
            "it stays Terminating until the controller behind finalizer {finalizer} lets go; \
             remove that only if the controller is gone for good"
        );
        let fix = format!("kubectl patch {args} --type=json -p {}", shell(&patch.to_string()));
        hazards.push(found(HazardKind::HeldByFinalizer, outcome, fix));
    }
    Ok(hazards)
}

/// With the name of the claim that it waits on.
pub fn of_set(facts: &Facts, set: &Workload) -> Known<Option<(Hazard, String)>> {
    Ok(stranded::replica(facts, set)?.map(|(ordinal, claim)| {
        let outcome =
            format!("replica {ordinal} waits on claim {claim}, which is gone, and nothing tells its controller");
        let fix =
            format!("kubectl annotate {} --overwrite {}=\"$(date -u +%FT%TZ)\"", set.to_ref().args(), keys::WOKEN_AT);
        (hazard(HazardKind::StrandedSet, Kind::StatefulSet, &set.metadata, outcome, fix), claim)
    }))
}

/// A StatefulSet makes its own claims again, so those are [`of_set`]'s.
pub fn of_pending_pod(facts: &Facts, pod: &str, claim: &Ref) -> Known<Vec<Hazard>> {
    let Some(pod) = facts.pod(&Kind::Pod.named(&claim.namespace, pod))?.filter(|pod| pod.is_pending()) else {
        return Ok(Vec::new());
    };
    let is_sets = pod.metadata.controller().is_some_and(|owner| owner.built_in() == Some(Kind::StatefulSet))
        && claim.name.ends_with(&format!("-{}", pod.metadata.name));
    if is_sets || facts.claim(claim)?.is_some() {
        return Ok(Vec::new());
    }
    let outcome = format!("it stays Pending until {claim} exists: create the claim, or bring back a deleted one");
    let fix = format!("holdfast restore {}", claim.args());
    Ok(vec![hazard(HazardKind::MissingClaim, Kind::Pod, &pod.metadata, outcome, fix)])
}

pub fn of_volume(facts: &Facts, volume: &Volume, config: &Config, now: Timestamp) -> Known<Vec<Hazard>> {
    let (meta, args) = (&volume.metadata, volume.to_ref().args());
    let found = |kind: HazardKind, outcome: String, fix: String| volume_hazard(kind, volume, outcome, fix);
    let mut hazards: Vec<Hazard> = of_record(volume, config, now).into_iter().collect();
    if meta.is_terminating()
        && let Some(claim) = facts.claim_of(volume)?.filter(|claim| !claim.metadata.is_terminating())
    {
        let claim = claim.to_ref();
        let (fate, fix) = match volume.spec.policy.destroys() {
            true => (
                "its disk is destroyed",
                format!(r#"kubectl patch {args} -p '{{"spec":{{"persistentVolumeReclaimPolicy":"Retain"}}}}'"#),
            ),
            false => ("its disk is left with no object; save the manifest", format!("kubectl get {args} -o yaml")),
        };
        let outcome = format!("it is terminating, and goes when {claim} in {} does: {fate}", claim.namespace);
        hazards.push(found(HazardKind::DoomedVolume, outcome, fix));
    }
    if let Some(node) = dead_node::of_volume(facts, volume, config)? {
        let (outcome, fix) = match facts.claim_of(volume)? {
            Some(claim) => (
                format!("no pod can start on {} unless the node returns; deleting it gives a new disk", claim.to_ref()),
                format!("kubectl delete {}", claim.to_ref().args()),
            ),
            None if Record::holding(volume).is_some() => return Ok(hazards),
            None => ("nothing can use it".into(), format!("kubectl delete {args}")),
        };
        hazards.push(found(HazardKind::DeadNodeVolume, format!("it is on node {node}, which is gone: {outcome}"), fix));
    }
    Ok(hazards)
}

/// How long a restore may run before it is reported: five minutes, where it is withdrawn after an hour.
pub fn restore_patience(config: &Config) -> Duration {
    config.trash.abandon_after / 12
}

/// What is wrong with a volume's trash record, if anything; this needs no read.
pub fn of_record(volume: &Volume, config: &Config, now: Timestamp) -> Option<Hazard> {
    let args = volume.to_ref().args();
    let found = |kind, outcome, fix| Some(volume_hazard(kind, volume, outcome, fix));
    let forget = drop_record_command(&volume.to_ref());
    let record = match Record::on(volume) {
        Ok(record) => record?,
        Err(error) => {
            let outcome = format!("its trash record {error}, so it never expires: drop the record and decide by hand");
            return found(HazardKind::DamagedRecord, outcome, forget);
        }
    };
    match (record.state(volume), &record.restore) {
        (RecordState::Reused, _) if record.policy.destroys() && !volume.spec.policy.destroys() => {
            let outcome = format!(
                "it left the trash by hand, and stays Retain although it was {:?}: set the policy that you want, \
                 and drop the record",
                record.policy
            );
            found(HazardKind::LeftRetained, outcome, forget)
        }
        (RecordState::Reserved | RecordState::Returned, Some(restore))
            if now >= after(restore.started_at, restore_patience(config)) =>
        {
            let outcome = format!("a restore that began at {} has not finished", show_time(restore.started_at));
            found(HazardKind::AbandonedRestore, outcome, format!("holdfast restore {args}"))
        }
        _ => None,
    }
}

pub fn of_attachment(facts: &Facts, attachment: &Attachment) -> Known<Vec<Hazard>> {
    let node = Kind::Node.global(&attachment.spec.node_name);
    let volume = attachment.spec.source.persistent_volume_name.as_ref().map(|name| Kind::Volume.global(name));
    for end in [Some(node), volume].into_iter().flatten() {
        if facts.meta(&end)?.is_none() {
            let outcome = format!("its {end} is gone: the disk may stay attached, and fail to attach elsewhere");
            let fix = format!("kubectl delete {}", attachment.metadata.to_ref(Kind::Attachment).args());
            return Ok(vec![hazard(HazardKind::StaleAttachment, Kind::Attachment, &attachment.metadata, outcome, fix)]);
        }
    }
    Ok(Vec::new())
}
