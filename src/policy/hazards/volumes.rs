//! Hazards of volumes and their attachments.

use super::{Hazard, HazardKind};
use crate::model::text::shell;
use crate::model::{Attachment, Config, Entry, Kind, ReclaimPolicy, Volume};
use crate::policy::dead_node::Unreachable;
use crate::policy::wording::commands;
use crate::policy::{Facts, Known, dead_node};

/// A terminating volume whose claim is live.
pub fn doomed(facts: &Facts, volume: &Volume) -> Known<Option<Hazard>> {
    if !volume.metadata.is_terminating() {
        return Ok(None);
    }
    let Some(claim) = facts.claim_of(volume)?.filter(|claim| !claim.metadata.is_terminating()) else { return Ok(None) };
    let (claim, object) = (claim.to_ref(), volume.to_ref());
    let (fate, fix) = match volume.spec.policy.destroys() {
        true if volume.is_covered() => {
            ("only the backstop then holds its disk", format!("holdfast restore {}", claim.args()))
        }
        true => ("its disk is destroyed", commands::set_policy(&object, ReclaimPolicy::Retain)),
        false => {
            ("its disk is left with no object; save the manifest", format!("kubectl get {} -o yaml", object.args()))
        }
    };
    let outcome = format!("it is terminating, and goes when {claim} in {} does: {fate}", claim.namespace);
    Ok(Some(HazardKind::DoomedVolume.on_volume(volume, outcome, fix)))
}

/// A volume that is tied to a node which is gone, or which has lost its label. One in the trash is left to expire.
pub fn on_dead_node(facts: &Facts, volume: &Volume, config: &Config) -> Known<Option<Hazard>> {
    let node = match dead_node::why_unreachable(facts, volume, config)? {
        Some(Unreachable::Dead(node)) => node,
        Some(Unreachable::Unlabelled { node, key, value }) if Entry::keeping(volume).is_none() => {
            let outcome = format!(
                "it is on node {node}, which lacks its label {key}={value}, so no new pod can use it; its driver sets \
                 that label when it registers there, so look at the driver's pod"
            );
            let fix = format!("kubectl get pods -A --field-selector={}", shell(&format!("spec.nodeName={node}")));
            return Ok(Some(HazardKind::UnlabelledNode.on_volume(volume, outcome, fix)));
        }
        _ => return Ok(None),
    };
    let (outcome, doomed) = match facts.claim_of(volume)?.map(|claim| claim.to_ref()) {
        Some(claim) => (
            format!(
                "no pod can start on {claim} unless the node returns; deleting the claim gives up its data for a new disk"
            ),
            claim,
        ),
        None if Entry::keeping(volume).is_some() => return Ok(None),
        None => ("nothing can use it".into(), volume.to_ref()),
    };
    let outcome = format!("it is on node {node}, which is gone: {outcome}");
    Ok(Some(HazardKind::DeadNodeVolume.on_volume(volume, outcome, format!("kubectl delete {}", doomed.args()))))
}

/// A volume that the backstop holds, and that no replica has taken into the trash.
pub fn held(volume: &Volume) -> Option<Hazard> {
    let claim = Entry::of(volume).filter(|entry| entry.record.released_at.is_none())?.claim().qualified();
    let outcome = format!("its claim {claim} is gone, and only the backstop keeps its disk until Holdfast is back");
    Some(HazardKind::HeldVolume.on_volume(volume, outcome, format!("holdfast restore {}", volume.to_ref().args())))
}

/// A volume in the trash whose disk is also the volume `other`'s.
pub fn shared_disk(volume: &Volume, other: &str) -> Hazard {
    let outcome = format!("its disk is also volume {other}'s, so it does not expire; a purge removes only this object");
    HazardKind::SharedDisk.on_volume(volume, outcome, format!("holdfast trash purge {}", volume.to_ref().args()))
}

/// An attachment whose node or volume is gone.
pub fn stale_attachment(facts: &Facts, attachment: &Attachment) -> Known<Option<Hazard>> {
    let node = Kind::Node.global(&attachment.spec.node_name);
    let volume = attachment.spec.source.persistent_volume_name.as_ref().map(|name| Kind::Volume.global(name));
    for end in [Some(node), volume].into_iter().flatten() {
        if facts.meta(&end)?.is_none() {
            let (advice, fix) = super::stuck::way_to_detach(attachment);
            let outcome =
                format!("its {end} is gone: the disk may stay attached, and fail to attach elsewhere{advice}");
            return Ok(Some(Hazard::new(
                HazardKind::StaleAttachment,
                Kind::Attachment,
                &attachment.metadata,
                outcome,
                fix,
            )));
        }
    }
    Ok(None)
}
