//! One row of `holdfast trash`.

use jiff::Timestamp;
use serde::Serialize;

pub use crate::model::record::EntryState as State;
use crate::model::text::clip;
use crate::model::units::{show_duration, show_time};
use crate::model::{Record, Volume};

pub const HEADER: [&str; 8] = ["NAMESPACE", "CLAIM", "VOLUME", "SIZE", "STATE", "BY", "KEPT", "EXPIRES"];

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub namespace: String,
    pub claim: String,
    pub volume: String,
    size: String,
    pub state: State,
    kept_by: Option<String>,
    pub kept_at: Option<Timestamp>,
    expires_at: Option<Timestamp>,
    reason: String,
    #[serde(skip)]
    expiry: String,
    /// The volume and its record, unless a restore or someone else has taken it over.
    #[serde(skip)]
    pub held: Option<(Volume, Record)>,
}

impl Entry {
    pub fn of(volume: Volume) -> Option<Self> {
        let record = Record::read(&volume).transpose()?;
        let claim = volume.spec.claim_ref.clone().unwrap_or_default();
        let reason = record.as_ref().map_or_else(|error| format!("its record {error}"), |record| record.reason.clone());
        let record = record.ok();
        let state = record.as_ref().map_or(State::Damaged, |record| record.entry_state(&volume));
        let expires_at = record.as_ref().filter(|_| state == State::Kept).and_then(Record::expires_at);
        let expiry = match (state, &record, expires_at) {
            (.., Some(time)) => show_time(time),
            (State::Ahead | State::Bound | State::Kept, Some(record), _) => {
                format!("{} after release", show_duration(record.retention()))
            }
            (State::Restoring, ..) => "-".into(),
            _ => "never".into(),
        };
        Some(Self {
            namespace: record.as_ref().map_or(claim.namespace, |record| record.claim.namespace.clone()),
            claim: record.as_ref().map_or(claim.name, |record| record.claim.name.clone()),
            volume: volume.metadata.name.clone(),
            size: volume.spec.capacity.storage.clone(),
            kept_by: record.as_ref().map(|record| record.kept_by.clone()),
            kept_at: record.as_ref().map(|record| record.kept_at),
            held: record.filter(|_| !matches!(state, State::Reused | State::Restoring)).map(|record| (volume, record)),
            expires_at,
            state,
            reason,
            expiry,
        })
    }

    pub fn cells(&self) -> [String; 8] {
        let by = clip(self.kept_by.as_deref().unwrap_or("-"), 48).into_owned();
        let at = self.kept_at.map_or_else(|| "-".into(), show_time);
        let [namespace, claim, volume, size] =
            [&self.namespace, &self.claim, &self.volume, &self.size].map(String::clone);
        [namespace, claim, volume, size, self.state.to_string(), by, at, self.expiry.clone()]
    }

    pub fn describe(&self) -> String {
        let [namespace, claim, volume, size, _, by, at, _] = self.cells();
        format!("volume {volume} ({size}) of claim {namespace}/{claim}, kept by {by} at {at}")
    }
}
