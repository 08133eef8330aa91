//! Hazards of claims: terminating, waiting on a dead node, or with a Secret that has changed.

use itertools::Itertools;
use jiff::Timestamp;

use super::{Hazard, HazardKind, Severity, held_up};
use crate::model::text::{few, listed, shell};
use crate::model::units::{show_bytes, show_duration};
use crate::model::{Claim, Config, Entry, Kind, Pod, Ref, keys};
use crate::policy::secrets::Notes;
use crate::policy::wording::commands;
use crate::policy::{Facts, Known, dead_node, if_readable, owners};

/// Whether [`check`] could find anything. This needs no read.
pub fn is_suspect(claim: &Claim) -> bool {
    let meta = &claim.metadata;
    let is_noted = meta.annotation(keys::REFUSED_AT).or(meta.annotation(keys::CHANGED_SECRETS)).is_some();
    meta.is_terminating() || claim.awaited_node().is_some() || is_noted
}

/// Every hazard of one claim.
pub fn check(facts: &Facts, claim: &Claim, config: &Config, now: Timestamp) -> Known<Vec<Hazard>> {
    let found = match claim.metadata.is_terminating() {
        true if claim.volume().is_none() => [None, None, held_by_finalizer(facts, claim)?],
        true => [doomed(facts, claim)?, held_by_pod(facts, claim)?, held_by_finalizer(facts, claim)?],
        false => [
            dead_selected_node(facts, claim)?,
            held_up::claim_deletion(facts, claim, config, now)?,
            changed_secret(claim),
        ],
    };
    Ok(found.into_iter().flatten().collect())
}

/// Goes by what the server has noted on the claim.
pub fn changed_secret(claim: &Claim) -> Option<Hazard> {
    let names = Some(Notes::on(&claim.metadata).changed).filter(|names| !names.is_empty())?;
    let outcome = format!(
        "its disk was last used with other data in {}, so logins or decryption may fail",
        listed("Secret", &names)
    );
    let secrets = names.iter().map(|name| shell(&format!("secret/{name}"))).join(" ");
    let [restore, purge] = ["restore", "trash purge"]
        .map(|verb| format!("holdfast {verb} {secrets} -n {}", shell(&claim.metadata.namespace)));
    Some(Hazard { give_up: Some(purge), ..HazardKind::ChangedSecret.on_claim(claim, outcome, restore) })
}

pub fn dead_selected_node(facts: &Facts, claim: &Claim) -> Known<Option<Hazard>> {
    Ok(dead_node::awaited_by(facts, claim)?.map(|node| {
        let outcome = format!(
            "it waits to be provisioned on node {node}, which is gone: its pod stays Pending. {}",
            orphan_note(claim)
        );
        let fix = format!("kubectl annotate {} {}-", claim.to_ref().args(), keys::SELECTED_NODE);
        HazardKind::DeadSelectedNode.on_claim(claim, outcome, fix)
    }))
}

/// A provisioner gives up on a disk that it has begun once the claim is bound or freed from its node.
pub fn orphan_note(claim: &Claim) -> String {
    format!("If its provisioner had begun, an empty disk named pvc-{} may be left at the provider", claim.metadata.uid)
}

fn doomed(facts: &Facts, claim: &Claim) -> Known<Option<Hazard>> {
    let live = owners::live_pods(facts, claim)?;
    let running: Vec<Ref> =
        live.iter().filter(|live| live.pod.node().is_some()).map(|live| live.pod.to_ref()).collect();
    if running.is_empty() {
        return Ok(None);
    }
    let (severity, fate) = match if_readable(facts.volume_of(claim))?.flatten() {
        Some(volume) if volume.is_covered() => (
            Severity::Outage,
            format!("volume {} is held by the backstop, and the pod returns without it", volume.metadata.name),
        ),
        Some(volume) if volume.spec.policy.destroys() => (
            Severity::DataLoss,
            format!("volume {} ({}) is destroyed", volume.metadata.name, show_bytes(volume.bytes())),
        ),
        Some(volume) if volume.metadata.is_terminating() => (
            Severity::DataLoss,
            format!("volume {} goes too, and its disk is left with no object", volume.metadata.name),
        ),
        Some(volume) => {
            let place = match Entry::keeping(volume) {
                Some(Entry { record, .. }) => format!("kept in the trash for {}", show_duration(record.retention())),
                None => "left behind".into(),
            };
            (Severity::Outage, format!("volume {} is {place}, and the pod returns without it", volume.metadata.name))
        }
        None => (Severity::DataLoss, "it loses its disk, unless its volume is Retain".into()),
    };
    let outcome = format!("it is terminating under {}: at the next restart {fate}", few(&running));
    let fix = format!("holdfast restore {}", claim.to_ref().args());
    Ok(Some(Hazard { severity, ..HazardKind::DoomedClaim.on_claim(claim, outcome, fix) }))
}

fn held_by_pod(facts: &Facts, claim: &Claim) -> Known<Option<Hazard>> {
    let is_holder = |pod: &&Pod| pod.is_finished() && pod.node().is_some() && !pod.metadata.is_terminating();
    let holders: Vec<Ref> = facts.pods_using(claim)?.into_iter().filter(is_holder).map(Pod::to_ref).collect();
    Ok((!holders.is_empty()).then(|| {
        let outcome = format!("it stays Terminating for as long as the finished {} exists", few(&holders));
        HazardKind::HeldByPod.on_claim(claim, outcome, commands::kubectl("delete", &holders))
    }))
}

fn held_by_finalizer(facts: &Facts, claim: &Claim) -> Known<Option<Hazard>> {
    let meta = &claim.metadata;
    // Until the built-in finalizer has gone, it is pods that hold the claim.
    let Some(finalizer) = meta.finalizers.first().filter(|_| !meta.has_finalizer(keys::CLAIM_PROTECTION)) else {
        return Ok(None);
    };
    if meta.has_finalizer(keys::SNAPSHOT_SOURCE)
        && let Some(snapshot) = if_readable(facts.unfinished_snapshots_of(claim))?.unwrap_or_default().first()
    {
        let object = snapshot.metadata.to_ref(Kind::Snapshot);
        let outcome =
            format!("it stays Terminating until {object} is ready; if that cannot finish, the fix gives it up");
        let found = HazardKind::HeldByFinalizer.on_claim(claim, outcome, format!("kubectl delete {}", object.args()));
        return Ok(Some(found.quoting(snapshot.error().unwrap_or_default())));
    }
    let outcome = format!(
        "it stays Terminating until the controller behind finalizer {finalizer} lets go; \
         remove that only if the controller is gone for good"
    );
    let fix = commands::remove_finalizer(&claim.to_ref(), 0, finalizer);
    Ok(Some(HazardKind::HeldByFinalizer.on_claim(claim, outcome, fix)))
}
