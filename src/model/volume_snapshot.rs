//! VolumeSnapshots.

use jiff::Timestamp;
use serde::Deserialize;

use super::Meta;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct VolumeSnapshot {
    pub metadata: Meta,
    spec: Spec,
    status: Status,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Spec {
    source: Source,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Source {
    persistent_volume_claim_name: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    ready_to_use: Option<bool>,
    creation_time: Option<Timestamp>,
    error: Option<Failure>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Failure {
    message: String,
}

impl VolumeSnapshot {
    /// The name of the claim that it is taken from.
    pub fn claim(&self) -> Option<&str> {
        self.spec.source.persistent_volume_claim_name.as_deref()
    }

    pub fn is_ready(&self) -> bool {
        self.status.ready_to_use == Some(true)
    }

    pub fn taken_at(&self) -> Option<Timestamp> {
        self.status.creation_time.or(self.metadata.creation_timestamp)
    }

    /// What its controller last reported as wrong.
    pub fn error(&self) -> Option<&str> {
        self.status.error.as_ref().map(|error| error.message.as_str())
    }
}
