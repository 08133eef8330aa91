//! Records who purged, restored, replaced or extended a kept volume. The commands work without the server, so it learns
//! of them only by reviewing their writes to the trash record.

use super::reviewed::Reviewed;
use super::{Admission, Arrival};
use crate::model::{Record, Volume};
use crate::policy::Request;
use crate::policy::trash::lifecycle::TrashStep;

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
}

impl Admission {
    /// Leaves the step's audit record and Event. False if the request is not about a live volume.
    pub(super) async fn record_trash_step(&self, request: &Request, change: &RecordChange, arrival: Arrival) -> bool {
        let live = self.server.reader.cluster.until(arrival.answer_by()).get::<Volume>(&request.subject).await;
        let live = live.inspect_err(|error| tracing::warn!("{error}")).ok().flatten();
        let Some(volume) = live.filter(|volume| volume.metadata.uid == request.uid) else { return false };
        let (RecordChange { step, record }, actor) = (change, self.actor(request, arrival));
        let about = (&volume, &record.claim.to_ref());
        self.server.report.record_trash_step(actor, *step, about, None, &step.describe(record));
        true
    }
}
