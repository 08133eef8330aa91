//! Volumes that should go, and cannot.

use jiff::Timestamp;

use super::{Hazard, HazardKind, waits};
use crate::model::text::{clip, shell};
use crate::model::{Attachment, Config, Kind, ReclaimPolicy, Ref, Volume, keys};
use crate::policy::wording::commands;

/// What has been found out about a volume.
#[derive(Default)]
pub struct Findings<'a> {
    pub missing_secret: Option<Ref>,
    pub attachment: Option<&'a Attachment>,
    /// The driver's last error, from the volume's Events.
    pub error: Option<&'a str>,
}

/// Whether its claim is done with it, and it is meant to go. This needs no read.
pub fn is_leaving(volume: &Volume) -> bool {
    (volume.metadata.is_terminating() && volume.status.phase != "Bound")
        || (volume.is_released() && volume.spec.policy.destroys())
}

/// Reports a volume that is being deleted or is kept, if its disk cannot be destroyed.
pub fn check(volume: &Volume, findings: Findings, config: &Config, now: Timestamp) -> Option<Hazard> {
    let (object, meta) = (volume.to_ref(), &volume.metadata);
    let error = findings.error.unwrap_or(&volume.status.message);
    let since = meta.deletion_timestamp.or(volume.status.last_phase_transition_time).filter(|_| is_leaving(volume));
    let late_since = since.filter(|since| waits::is_late(*since, now));
    let is_own =
        |finalizer: &str| finalizer == keys::VOLUME_PROTECTION || keys::PROVISIONER_FINALIZERS.contains(&finalizer);
    let foreign = meta.finalizers.iter().position(|finalizer| !is_own(finalizer)).filter(|_| meta.is_terminating());
    let (cause, fix) = match (findings.missing_secret, findings.attachment, foreign) {
        (Some(secret), ..) => {
            let create = format!(
                "kubectl create secret generic {} -n {} --from-env-file=credentials.env",
                shell(&secret.name),
                shell(&secret.namespace)
            );
            let fix = if config.trash.secrets { format!("holdfast restore {}", secret.args()) } else { create };
            (format!("its provisioner needs {secret} in {}, which is gone", secret.namespace), fix)
        }
        _ if !is_leaving(volume) => return None,
        (_, Some(attachment), _) => {
            let (advice, fix) = way_to_detach(attachment);
            (
                format!(
                    "VolumeAttachment {} still ties it to node {}{advice}",
                    attachment.metadata.name, attachment.spec.node_name
                ),
                fix,
            )
        }
        (.., Some(index)) => {
            let finalizer = &meta.finalizers[index];
            (
                format!("finalizer {finalizer} holds it; remove that only if its controller is gone for good"),
                commands::remove_finalizer(&object, index, finalizer),
            )
        }
        _ if error.is_empty() && late_since.is_none() => return None,
        _ => {
            let (retain, delete) = (
                commands::set_policy(&object, ReclaimPolicy::Retain),
                format!("kubectl delete {} --wait=false", object.args()),
            );
            let unfinalize = commands::patch(&object, &serde_json::json!({"metadata": {"finalizers": null}}));
            ("its provisioner has not destroyed the disk; cure that, or delete the disk at your provider and then run the fix".into(), format!("{retain} && {unfinalize} && {delete} --ignore-not-found"))
        }
    };
    let found = HazardKind::StuckVolume.on_volume(volume, format!("its disk is billed and cannot go, as {cause}"), fix);
    Some(Hazard { waiting_since: late_since, ..found.quoting(error) })
}

/// What to add to a sentence about the attachment, and the command that removes it.
pub fn way_to_detach(attachment: &Attachment) -> (String, String) {
    let (meta, error) = (&attachment.metadata, &attachment.status.detach_error.message);
    let error = if error.is_empty() { String::new() } else { format!(" ({})", clip(error, 300)) };
    match meta.finalizers.first().filter(|_| meta.is_terminating()) {
        Some(finalizer) => (
            format!("; its driver has not detached it{error}, so detach it at your provider before you run the fix"),
            commands::remove_finalizer(&meta.to_ref(Kind::Attachment), 0, finalizer),
        ),
        None => (error, format!("kubectl delete {} --wait=false", meta.to_ref(Kind::Attachment).args())),
    }
}
