//! Claims that have lost their volume, or cannot get one.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;

use super::{Hazard, HazardKind};
use crate::model::record::SavedClaim;
use crate::model::text::{counted, shell};
use crate::model::units::after;
use crate::model::{Claim, Entry, Kind, Ref, Volume};
use crate::policy::wording::commands;
use crate::policy::{Facts, Known, if_readable};

/// The server binds a claim that it has given a volume well within this time.
const BINDS_WITHIN: Duration = Duration::from_secs(10);

/// Whether the claim names a volume and is not bound to it. This needs no read.
pub fn is_suspect(claim: &Claim) -> bool {
    claim.volume().is_some() && !claim.is_bound() && !claim.metadata.is_terminating()
}

/// Whether the volume is free for this claim, or is its own.
pub fn is_open_to(volume: &Volume, claim: &Claim) -> bool {
    volume.spec.claim_ref.as_ref().is_none_or(|claim_ref| {
        claim_ref.to_ref() == claim.to_ref() && (claim_ref.uid.is_empty() || claim_ref.uid == claim.metadata.uid)
    })
}

/// A claim that is Lost, or that names a volume which is missing, reserved for another, or left half restored.
pub fn check(facts: &Facts, claim: &Claim, now: Timestamp) -> Known<Option<Hazard>> {
    let (Some(name), true) = (claim.volume(), is_suspect(claim)) else { return Ok(None) };
    let (object, is_lost) = (claim.to_ref(), claim.status.phase == "Lost");
    let give_up = |cause: String| {
        (format!("{cause}; the fix deletes the claim, so that it can be made anew"), commands::give_up(&object))
    };
    let (cause, fix) = match if_readable(facts.volume(name))? {
        None if is_lost => {
            give_up(format!("ask an administrator what became of volume {name}, which you may not read"))
        }
        None => return Ok(None),
        Some(None) => give_up(format!("its volume {name} does not exist, although the disk may, at the provider")),
        Some(Some(volume)) if let Some(entry) = Entry::of(volume).filter(Entry::is_restoring) => {
            let has_waited = claim.metadata.creation_timestamp.is_some_and(|at| after(at, BINDS_WITHIN) <= now);
            // A restore takes a volume from its old claim on purpose.
            if is_lost || !has_waited || entry.record.restore_target() != Some(object.clone()) {
                return Ok(None);
            }
            let fix = format!("holdfast restore {} -n {}", volume.to_ref().args(), shell(&object.namespace));
            (format!("it was given volume {name} from the trash, and that restore has not finished"), fix)
        }
        Some(Some(volume)) if is_open_to(volume, claim) => return Ok(None),
        Some(Some(volume)) => {
            let claim_ref = volume.spec.claim_ref.clone().unwrap_or_default().to_ref();
            if volume.is_released()
                && !volume.spec.policy.destroys()
                && claim_ref.namespace == object.namespace
                && !is_lost
            {
                let fix = format!("holdfast restore {} --as {}", volume.to_ref().args(), shell(&object.name));
                (format!("its volume {name} is still reserved for the deleted {claim_ref}"), fix)
            } else {
                give_up(format!("its volume {name} is reserved for another claim, {}", claim_ref.qualified()))
            }
        }
    };
    let (kind, state) =
        if is_lost { (HazardKind::LostClaim, "is Lost") } else { (HazardKind::UnavailableVolume, "stays Pending") };
    Ok(Some(kind.on_claim(claim, format!("it {state}, and no pod can start on it: {cause}"), fix)))
}

/// A Pending claim of a class with a fixed pool, while the volumes that would suit it are in the trash. `kept` are
/// their names, the oldest keep first.
pub fn pool_in_trash(claim: &Claim, kept: &[&str]) -> Option<Hazard> {
    let (oldest, class) =
        (Kind::Volume.global(kept.first()?), claim.spec.storage_class_name.clone().unwrap_or_default());
    let outcome = format!(
        "it stays Pending, as class {class:?} has no free volume, and {} in the trash; the fix destroys the data of \
         the oldest, and trash.storageClasses can keep the class out of the trash",
        counted(kept.len(), "volume")
    );
    Some(HazardKind::PoolInTrash.on_claim(claim, outcome, format!("holdfast trash purge {}", oldest.args())))
}

/// A Pending claim that nothing will provision, for the given cause. It has no data, so the fix makes it again in the
/// class `usual`, which has a provisioner.
pub fn unprovisioned(facts: &Facts, claim: &Ref, cause: &str, usual: Option<&str>) -> Known<Option<Hazard>> {
    let Some(claim) = facts.claim(claim)?.filter(|claim| claim.volume().is_none() && !claim.metadata.is_terminating())
    else {
        return Ok(None);
    };
    let SavedClaim { namespace, name, labels, annotations, mut spec, .. } = SavedClaim::of(claim);
    spec.storage_class_name = usual.map(String::from);
    let metadata = json!({"name": name, "namespace": namespace, "labels": labels, "annotations": annotations});
    let remake = commands::with_claim("replace --force", metadata, json!(spec));
    let (advice, fix) = match usual {
        Some(usual) => (
            format!("the fix makes it again in class {usual}; change its manifest or template too"),
            format!("holdfast approve {} && {remake}", claim.to_ref().args()),
        ),
        None => ("install a provisioner, or make a volume for it".into(), "kubectl get storageclass,pv".into()),
    };
    Ok(Some(HazardKind::UnprovisionedClaim.on_claim(claim, format!("it stays Pending, as {cause}: {advice}"), fix)))
}
