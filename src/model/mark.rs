//! The backstop's mark: a label on a live volume, and the trash record that the volume gets if it is held.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::config::TrashConfig;
use super::record::{SavedClaim, unseal};
use super::{Deadline, PartialObject, Record, Volume, keys, units};

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Mark {
    /// The record to start from. Its `kept_at` is a time at which the claim's namespace existed. It names a user
    /// only if a review saw the claim's deletion, and found the volume terminating.
    #[serde(flatten)]
    pub record: Record,
    /// If set, the retention is the volume's age when it is held, from this up to the record's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub min_retention_seconds: Option<u64>,
    /// The workloads, as `kind/name`, whose labels decided the claim's scope.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rests_on: Vec<String>,
}

impl Mark {
    pub fn new(record: Record) -> Self {
        Self { record, min_retention_seconds: None, rests_on: Vec::new() }
    }

    /// What a volume's annotation holds, unless that is damaged or was made for another volume or claim.
    pub fn stored_on(volume: &Volume) -> Option<Self> {
        let mark: Self = unseal(volume.metadata.annotation(keys::COVERED_RECORD)?).ok()?;
        let is_for_claim = volume.spec.claim_ref.as_ref()?.uid == mark.record.claim.uid;
        (is_for_claim && mark.record.volume_uid == volume.metadata.uid).then_some(mark)
    }

    /// The mark of a labelled volume. The label alone makes the backstop hold it, so if the annotation is missing or
    /// damaged, this returns a default one.
    pub fn on(volume: &Volume) -> Option<Self> {
        volume.is_marked().then(|| Self::stored_or_default(volume))
    }

    fn stored_or_default(volume: &Volume) -> Self {
        let (retention, at) = (TrashConfig::default().retention, Timestamp::UNIX_EPOCH);
        Self::stored_on(volume)
            .unwrap_or_else(|| Self::new(Record::new(volume, SavedClaim::suiting(volume), retention, at)))
    }
}

/// The time to record as the deletion of a held volume's claim. Nobody saw that deletion, so it is `now`. If the
/// namespace has been made again since, it is just before that, so that the new owner is not shown the disk.
pub fn held_since(volume: &Volume, namespace: Option<&PartialObject>, now: Timestamp) -> Timestamp {
    let existed_at = Mark::stored_on(volume).map(|mark| mark.record.kept_at);
    let remade_at = namespace.and_then(|found| found.metadata.creation_timestamp).filter(|at| Some(*at) > existed_at);
    remade_at.and_then(|at| at.checked_sub(Duration::from_secs(1)).ok()).unwrap_or(now)
}

/// The trash record of a volume that is held since this time.
pub fn held_record(volume: &Volume, since: Timestamp) -> Record {
    let Mark { record: marked, min_retention_seconds, .. } = Mark::stored_or_default(volume);
    let Record { claim, namespace, retention_seconds: most, kept_by, reason, given_up, by_deployer, typed, .. } =
        marked;
    let age = volume.metadata.creation_timestamp.map(|made_at| units::until(since, made_at).as_secs());
    let seconds = age.zip(min_retention_seconds).map_or(most, |(age, least)| age.max(least).min(most));
    let (kept_by, reason) = match kept_by.is_empty() {
        true => ("unknown".into(), "its claim went unreviewed, and the backstop held it".into()),
        false => (kept_by, reason),
    };
    let new = Record::new(volume, claim, Duration::from_secs(seconds), since);
    let record = Record { kept_by, reason, given_up, by_deployer, typed, namespace, ..new };
    match Deadline::on(volume, since) {
        Some(deadline) => deadline.uphold(record, since),
        None => record,
    }
}
