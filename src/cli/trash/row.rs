//! One row of `holdfast trash`.

use jiff::Timestamp;
use serde::Serialize;

use crate::facts::Reader;
use crate::model::entry::{Phase, Stored};
use crate::model::text::clip;
use crate::model::units::{show_duration, show_time};
use crate::model::{Kind, Ref, Volume};
use crate::trash::Error;

pub const HEADER: [&str; 8] = ["NAMESPACE", "CLAIM", "VOLUME", "SIZE", "STATE", "BY", "KEPT", "EXPIRES"];

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    pub namespace: String,
    pub claim: String,
    pub volume: String,
    size: String,
    pub state: Phase,
    kept_by: Option<String>,
    pub kept_at: Option<Timestamp>,
    expires_at: Option<Timestamp>,
    reason: String,
    #[serde(skip)]
    expiry: String,
    #[serde(skip)]
    claim_uid: String,
    #[serde(skip)]
    pub listed: Volume,
}

impl Row {
    pub fn of(volume: Volume) -> Option<Self> {
        let (stored, held) = (Stored::on(&volume), volume.spec.claim_ref.clone().unwrap_or_default());
        let mut row = Self {
            namespace: held.namespace,
            claim: held.name,
            claim_uid: held.uid,
            volume: volume.metadata.name.clone(),
            size: volume.spec.capacity.storage.clone(),
            state: Phase::Damaged,
            kept_by: None,
            kept_at: None,
            expires_at: None,
            reason: String::new(),
            expiry: "never".into(),
            listed: volume,
        };
        let entry = match stored {
            Stored::Entry(entry) => entry,
            Stored::Damaged(error) => return Some(Self { reason: format!("its record {error}"), ..row }),
            Stored::Nothing | Stored::Copy(_) => return None,
        };
        (row.state, row.expires_at) = (entry.phase(), entry.expires_at());
        row.expiry = match (row.state, row.expires_at) {
            (_, Some(time)) => show_time(time),
            (Phase::Ahead | Phase::Bound | Phase::Kept, _) => {
                format!("{} after release", show_duration(entry.record.retention()))
            }
            (Phase::Held, _) => format!("{} after Holdfast is back", show_duration(entry.record.retention())),
            (Phase::Restoring, _) => "-".into(),
            _ => row.expiry,
        };
        let (claim, record) = (entry.record.claim.clone(), entry.record);
        (row.namespace, row.claim, row.claim_uid) = (claim.namespace, claim.name, claim.uid);
        Some(Self { kept_by: Some(record.kept_by), kept_at: Some(record.kept_at), reason: record.reason, ..row })
    }

    /// Whether the object is its volume, or the claim that it was kept for.
    pub fn is_named_by(&self, object: &Ref) -> bool {
        *object == self.listed.to_ref() || *object == Kind::Claim.named(&self.namespace, &self.claim)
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

    /// Reads the volume again, and refuses if it is no longer what the user saw.
    pub async fn read_again(&self, reader: &Reader) -> Result<Volume, Error> {
        let now = reader.volume_maybe_held(&self.volume).await?.and_then(Self::of);
        // One whose claim has gone since it was shown as kept ahead would lose its disk, which nobody agreed to.
        let is_same =
            |now: &Self| now.claim_uid == self.claim_uid && (self.state != Phase::Ahead || now.state == Phase::Ahead);
        now.filter(is_same).map(|now| now.listed).ok_or_else(|| self.has_changed())
    }

    pub fn has_changed(&self) -> Error {
        Error::Refused(format!("volume {} has changed since it was listed; run the command again", self.volume))
    }
}
