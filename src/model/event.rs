//! Kubernetes Events, as they are read back.

use jiff::Timestamp;
use serde::Deserialize;

use super::Meta;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RecordedEvent {
    pub metadata: Meta,
    pub involved_object: Meta,
    pub reason: String,
    pub message: String,
    r#type: String,
    first_timestamp: Option<Timestamp>,
    last_timestamp: Option<Timestamp>,
    /// The scheduler writes this and the next, in place of the two above.
    event_time: Option<Timestamp>,
    series: Option<Series>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Series {
    last_observed_time: Option<Timestamp>,
}

impl RecordedEvent {
    pub fn is_warning(&self) -> bool {
        self.r#type == "Warning"
    }

    pub fn first_seen(&self) -> Timestamp {
        self.first_timestamp.or(self.event_time).or(self.metadata.creation_timestamp).unwrap_or_default()
    }

    pub fn last_seen(&self) -> Timestamp {
        let repeated = self.series.as_ref().and_then(|series| series.last_observed_time);
        repeated.or(self.last_timestamp).unwrap_or_else(|| self.first_seen())
    }
}
