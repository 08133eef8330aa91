//! The backstop's mark: a label on a live volume, and the trash record that the volume gets if it is held.

use std::time::Duration;

use jiff::Timestamp;

use super::config::TrashConfig;
use super::record::SavedClaim;
use super::{Deadline, PartialObject, Record, Volume, keys, units};

/// The record in a volume's mark, unless that is damaged or was made for another volume or claim. Its `kept_at` is a
/// time at which the claim's namespace existed.
pub fn record_on(volume: &Volume) -> Option<Record> {
    let record = Record::decode(volume.metadata.annotation(keys::COVERED_RECORD)?).ok()?;
    let is_for_claim = volume.spec.claim_ref.as_ref()?.uid == record.claim.uid;
    (is_for_claim && record.volume_uid == volume.metadata.uid).then_some(record)
}

/// The record of a marked volume. The label alone makes the backstop hold it, so if the record is missing or damaged,
/// this returns a default one.
pub fn standing_on(volume: &Volume) -> Option<Record> {
    volume.is_marked().then(|| record_on(volume).unwrap_or_else(|| made_up(volume, Timestamp::UNIX_EPOCH)))
}

fn made_up(volume: &Volume, at: Timestamp) -> Record {
    Record::new(volume, SavedClaim::suiting(volume), TrashConfig::default().retention, at)
}

/// The time to record as the deletion of a held volume's claim. Nobody saw that deletion, so it is `now`. If the
/// namespace has been made again since, it is just before that, so that the new owner is not shown the disk.
pub fn held_since(volume: &Volume, namespace: Option<&PartialObject>, now: Timestamp) -> Timestamp {
    let existed_at = record_on(volume).map(|record| record.kept_at);
    let remade_at = namespace.and_then(|found| found.metadata.creation_timestamp).filter(|at| Some(*at) > existed_at);
    remade_at.and_then(|at| at.checked_sub(Duration::from_secs(1)).ok()).unwrap_or(now)
}

/// The trash record of a volume that is held since this time.
pub fn held_record(volume: &Volume, since: Timestamp) -> Record {
    let mark = record_on(volume).unwrap_or_else(|| made_up(volume, since));
    let age = volume.metadata.creation_timestamp.map(|made_at| units::until(since, made_at).as_secs());
    let by_age = age.zip(mark.min_retention_seconds).map(|(age, least)| age.max(least).min(mark.retention_seconds));
    let record = Record {
        kept_by: "unknown".into(),
        reason: "its claim went unreviewed, and the backstop held it".into(),
        namespace_uid: mark.namespace_uid,
        namespace_labels: mark.namespace_labels,
        namespace_annotations: mark.namespace_annotations,
        ..Record::new(volume, mark.claim, Duration::from_secs(by_age.unwrap_or(mark.retention_seconds)), since)
    };
    match Deadline::on(volume, since) {
        Some(deadline) => deadline.uphold(record, since),
        None => record,
    }
}
