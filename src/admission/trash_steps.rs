//! Records who purged, restored, replaced or extended. The commands need no server, so their writes to a volume's
//! record are all that it sees of them.

use super::reviewed::Reviewed;
use super::{Admission, Arrival};
use crate::model::units::{show_duration, show_time};
use crate::model::{Record, Volume};
use crate::policy::Request;
use crate::policy::upkeep::TrashStep;
use crate::report::Actor;

/// A write that takes a step in the trash.
pub struct RecordChange {
    step: TrashStep,
    /// The new record, or the old one if that is dropped.
    record: Record,
}

impl RecordChange {
    pub(super) fn between(old: &Reviewed, new: &Reviewed) -> Option<Box<Self>> {
        let record = |volume: &Reviewed| {
            let record = volume.metadata.trash_record().map(Record::decode).transpose().ok()?;
            Some(record.filter(|record| record.volume_uid == old.metadata.uid))
        };
        let (was, is) = (record(old)?, record(new)?);
        let (destroys, is_bound) = (new.spec.persistent_volume_reclaim_policy.destroys(), old.status.phase == "Bound");
        let step = TrashStep::between(was.as_ref(), is.as_ref(), destroys, is_bound)?;
        Some(Box::new(Self { step, record: is.or(was)? }))
    }

    fn describe(&self) -> String {
        let record = &self.record;
        let target = record.restore_target().map(|target| target.qualified()).unwrap_or_default();
        match (self.step, record.expires_at()) {
            (TrashStep::Restore, _) => format!("it is reserved, to be restored as claim {target}"),
            (TrashStep::Finish, _) => format!("it is restored as claim {target}, and has left the trash"),
            (TrashStep::Withdraw, _) => "its restore is called off, and it is back in the trash".into(),
            (TrashStep::Purge, _) => "it is purged, and its disk goes".into(),
            (TrashStep::Undo, _) => "it is no longer kept ahead, and its reclaim policy is back".into(),
            (TrashStep::Drop, _) => "its record is dropped, and it stays Retain".into(),
            (TrashStep::Extend, Some(expiry)) => format!("it is kept until {}", show_time(expiry)),
            (TrashStep::Extend, None) => format!("it is kept for {}", show_duration(record.retention())),
            _ => format!("it is kept: {}", record.reason),
        }
    }
}

impl Admission {
    /// Leaves the step's audit record and Event. False if the request is not about a live volume.
    pub(super) async fn record_trash_step(&self, request: &Request, change: &RecordChange, arrival: Arrival) -> bool {
        let live = self.reader.cluster.until(arrival.answer_by()).get::<Volume>(&request.subject).await;
        let live = live.inspect_err(|error| tracing::warn!("{error}")).ok().flatten();
        let Some(volume) = live.filter(|volume| volume.metadata.uid == request.uid) else { return false };
        let actor = Actor { user: &request.user.name, mode: self.config.mode, time: self.now() };
        self.report.record_trash_step(actor, change.step, &volume, &change.record.claim.to_ref(), &change.describe());
        true
    }
}
