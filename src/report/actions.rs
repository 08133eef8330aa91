//! The audit record and the Event for a repair, or for a step in the trash.

use std::net::IpAddr;
use std::time::Duration;

use jiff::Timestamp;

use super::audit::{AuditRecord, AuditedVolume};
use super::{Event, Report};
use crate::model::{Mode, Ref, Volume};
use crate::policy::hazards::Hazard;
use crate::policy::trash::fate::DiskFate;
use crate::policy::trash::lifecycle::TrashStep;

/// The user in the records of what Holdfast does by itself.
pub const HOLDFAST: &str = "holdfast";

/// Who did something, and when.
#[derive(Clone, Copy)]
pub struct Actor<'a> {
    pub user: &'a str,
    /// The address that sent the review, if there was one.
    pub caller: Option<IpAddr>,
    pub mode: Mode,
    pub time: Timestamp,
}

impl Report {
    /// Records a repair of `object`. `claim` is the claim that it was about, if that is another object.
    pub fn record_repair(&self, actor: Actor, hazard: &Hazard, claim: Option<&Ref>, message: &str) {
        self.metrics.count_repair(hazard.hazard);
        let record = AuditRecord::new("REPAIR", &hazard.object, actor);
        self.record_action(record, hazard.hazard.as_str(), &[(&hazard.object, &hazard.uid)], claim, message);
    }

    /// Records the Event of a hazard, unless its object has had one within `window`.
    pub fn record_hazard(&self, hazard: &Hazard, message: &str, window: Duration) {
        let (Hazard { object, uid, .. }, reason) = (hazard, &event_reason(hazard.hazard.as_str()));
        self.events.record(&Event { object, uid, reason, is_warning: true, user: "", message, window });
    }

    /// Records a step in the trash. `volume` is as it was before the step. Its Event goes on `also_on` too.
    pub fn record_trash_step(
        &self,
        actor: Actor,
        step: TrashStep,
        (volume, claim): (&Volume, &Ref),
        also_on: Option<(&Ref, &str)>,
        message: &str,
    ) {
        self.metrics.count_trash(step);
        let object = volume.to_ref();
        let record = AuditRecord {
            volume: Some(AuditedVolume::of(volume, fate_after(step, volume))),
            ..AuditRecord::new("TRASH", &object, actor)
        };
        let objects: Vec<_> = [(&object, volume.metadata.uid.as_str())].into_iter().chain(also_on).collect();
        self.record_action(record, step.as_str(), &objects, Some(claim), &format!("{object} of {claim}: {message}"));
    }

    /// Writes the audit record, which is about the first of `objects`, and an Event on each.
    fn record_action(
        &self,
        record: AuditRecord,
        name: &str,
        objects: &[(&Ref, &str)],
        claim: Option<&Ref>,
        message: &str,
    ) {
        let (object_uid, claims) = (objects[0].1.into(), claim.map(Ref::qualified).into_iter().collect());
        let record = AuditRecord { object_uid, rules: vec![name.into()], claims, message: message.into(), ..record };
        self.log(&record);
        let reason = &event_reason(&format!("{}-{name}", record.operation.to_lowercase()));
        let (user, window) = (if record.user == HOLDFAST { "" } else { &record.user }, Duration::from_secs(1));
        for (object, uid) in objects {
            self.events.record_with(&Event { object, uid, reason, is_warning: false, user, message, window }, &record);
        }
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
fn event_reason(name: &str) -> String {
    let words = name.split('-').filter_map(|word| word.split_at_checked(1));
    words.map(|(initial, rest)| initial.to_uppercase() + rest).collect()
}
