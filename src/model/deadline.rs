//! The deadline that a disk had in the trash before it was restored. It holds if the claim is deleted again.

use std::fmt;
use std::time::Duration;

use jiff::Timestamp;

use super::units::{after, show_time, until, whole_seconds};
use super::{Record, Volume, keys};

const EXTENDED: &str = " extended";

pub struct Deadline {
    at: Timestamp,
    /// An administrator had set it.
    is_extended: bool,
}

impl Deadline {
    /// The deadline to remember for a record whose restore finishes now. None for a volume that never expires.
    pub fn of(record: &Record, now: Timestamp) -> Option<Self> {
        let at = record.expires_at().unwrap_or_else(|| after(record.kept_at.min(now), record.retention()));
        record.policy.destroys().then_some(Self { at, is_extended: record.is_extended() })
    }

    /// The deadline that the volume remembers, unless it has passed.
    pub fn on(volume: &Volume, now: Timestamp) -> Option<Self> {
        let text = volume.metadata.annotation(keys::KEPT_UNTIL)?;
        let at = text.trim_end_matches(EXTENDED).parse().ok().filter(|at| now < *at)?;
        Some(Self { at, is_extended: text.ends_with(EXTENDED) })
    }

    /// The shortest retention that reaches it.
    pub fn left(&self, now: Timestamp) -> Duration {
        whole_seconds(until(self.at, now)) + Duration::from_secs(1)
    }

    /// Lengthens a new record's retention, so that it lasts at least until this deadline.
    pub fn uphold(&self, mut record: Record, now: Timestamp) -> Record {
        record.retention_seconds = record.retention_seconds.max(self.left(now).as_secs());
        if self.is_extended { record.extended_by_administrator() } else { record }
    }
}

impl fmt::Display for Deadline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", show_time(self.at), if self.is_extended { EXTENDED } else { "" })
    }
}
