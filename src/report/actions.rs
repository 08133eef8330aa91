//! The audit record and the Event for a repair, or for a step in the trash.

use std::time::Duration;

use jiff::Timestamp;

use super::audit::{AuditRecord, AuditedVolume, DiskFate};
use super::{Event, Report};
use crate::model::{Mode, Ref, Volume};
use crate::policy::upkeep::TrashStep;

/// The user in the records of what Holdfast does by itself.
pub const HOLDFAST: &str = "holdfast";

/// Who did something, and when.
#[derive(Clone, Copy)]
pub struct Actor<'a> {
    pub user: &'a str,
    pub mode: Mode,
    pub time: Timestamp,
}

impl Report {
    /// Records a repair of `object`. `claim` is the claim that it was about, if that is another object.
    pub fn record_repair(
        &self,
        actor: Actor,
        name: &str,
        (object, uid): (&Ref, &str),
        claim: Option<&Ref>,
        message: &str,
    ) {
        let record = AuditRecord::new("REPAIR", object, actor.user, actor.mode, actor.time);
        self.record_action(record, name, (object, uid), claim, message);
    }

    /// Records a step in the trash. `volume` is as it was before the step.
    pub fn record_trash_step(&self, actor: Actor, step: TrashStep, volume: &Volume, claim: &Ref, message: &str) {
        let object = volume.to_ref();
        let record = AuditRecord {
            volume: Some(AuditedVolume::of(volume, fate_after(step, volume))),
            ..AuditRecord::new("TRASH", &object, actor.user, actor.mode, actor.time)
        };
        let message = format!("{object} of {claim}: {message}");
        self.record_action(record, step.as_str(), (&object, &volume.metadata.uid), Some(claim), &message);
    }

    fn record_action(
        &self,
        record: AuditRecord,
        name: &str,
        (object, uid): (&Ref, &str),
        claim: Option<&Ref>,
        message: &str,
    ) {
        let claims = claim.map(Ref::qualified).into_iter().collect();
        let record =
            AuditRecord { object_uid: uid.into(), rules: vec![name.into()], claims, message: message.into(), ..record };
        self.audit.write(&record);
        let reason = &event_reason(&format!("{}-{name}", record.operation.to_lowercase()));
        let user = if record.user == HOLDFAST { "" } else { &record.user };
        self.events.record(&Event {
            object,
            uid,
            reason,
            is_warning: false,
            user,
            message,
            window: Duration::from_secs(1),
        });
    }
}

fn fate_after(step: TrashStep, volume: &Volume) -> DiskFate {
    match step {
        TrashStep::Expire | TrashStep::Purge | TrashStep::Miss => DiskFate::Destroyed,
        TrashStep::Drop if !volume.spec.policy.destroys() => DiskFate::Retained,
        TrashStep::Drop if volume.is_released() => DiskFate::Destroyed,
        TrashStep::Drop | TrashStep::Undo | TrashStep::Finish => DiskFate::InUse,
        _ => DiskFate::Kept,
    }
}

/// `doomed-claim` becomes `DoomedClaim`.
pub fn event_reason(name: &str) -> String {
    let words = name.split('-').filter_map(|word| word.split_at_checked(1));
    words.map(|(initial, rest)| initial.to_uppercase() + rest).collect()
}
