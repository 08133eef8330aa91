//! The copies of Secrets in `holdfast trash`.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::cli::Result;
use crate::cli::output::{note, table};
use crate::cluster::Query;
use crate::model::secret::KeptSecret;
use crate::model::text::few;
use crate::model::units::{show_age, show_time, until};
use crate::model::{Kind, Volume};
use crate::policy::secrets::{Lifetime, lifetime};
use crate::trash::secrets::Copies;

/// A copy as JSON. It leaves out the data, and the annotations, which may quote the data.
pub fn to_json(copies: &[KeptSecret]) -> Vec<Value> {
    let row = |KeptSecret { record, .. }: &KeptSecret| {
        json!({
            "namespace": record.namespace, "secret": record.name, "labels": record.labels, "disks": record.disks(),
            "keptAt": record.kept_at, "keptBy": record.kept_by, "expiresAt": record.expires_at, "displaced": record.displaced,
        })
    };
    copies.iter().map(row).collect()
}

pub fn describe_all(copies: &[KeptSecret], now: Timestamp) -> String {
    let cells = |KeptSecret { record, .. }: &KeptSecret| {
        let claims = if record.displaced { "(displaced by a restore)".into() } else { few(record.disks().keys()) };
        let expiry = if now < record.expires_at {
            format!("in {}", show_age(until(record.expires_at, now)))
        } else {
            "with its disk".into()
        };
        let kept = format!("{} ago", show_age(until(now, record.kept_at)));
        [record.namespace.clone(), record.name.clone(), claims, kept, record.kept_by.clone(), expiry]
    };
    table(["NAMESPACE", "SECRET", "FOR", "KEPT", "BY", "EXPIRES"], copies.iter().map(cells))
}

pub fn describe_purge(kept: &KeptSecret) -> String {
    format!("destroy the copy of Secret {}, kept at {}", kept.original().qualified(), show_time(kept.record.kept_at))
}

/// The copies that a purge may remove.
pub struct Purge<'a> {
    pub copies: Copies<'a>,
    /// All that there are.
    pub listed: &'a [KeptSecret],
    pub chosen: &'a [KeptSecret],
    /// Whether the user selected the copy itself, and not only one of its disks.
    pub is_asked_for: &'a dyn Fn(&KeptSecret) -> bool,
    /// They go even if a disk in the trash needs them.
    pub is_forced: bool,
}

impl Purge<'_> {
    /// The copies that no disk needs any more once the volumes in `doomed` are purged.
    pub async fn doomed_with(&self, doomed: &[&Volume]) -> Result<Vec<&KeptSecret>> {
        if self.chosen.is_empty() || self.is_forced {
            return Ok(self.chosen.iter().collect());
        }
        let is_linked = |kept: &KeptSecret, volume: &Volume| kept.record.links.contains_key(volume.disk_name());
        let stays = |volume: Volume| {
            let is_doomed = doomed.iter().any(|other| other.metadata.uid == volume.metadata.uid);
            (!is_doomed && self.chosen.iter().any(|kept| is_linked(kept, &volume))).then_some(volume)
        };
        let staying = self.copies.cluster.list(&Query::new(Kind::Volume, ""), stays).await?;
        let goes = |kept: &&KeptSecret| {
            let own: Vec<&Volume> = staying.iter().filter(|volume| is_linked(kept, volume)).collect();
            match lifetime(kept, self.listed, &own, self.copies.cluster.now()) {
                Lifetime::WithItsDisk => {
                    note(&format!("note: a copy of {} stays, since another kept disk needs it", kept.original()));
                    false
                }
                Lifetime::Until(_) => (self.is_asked_for)(kept),
                Lifetime::Over => true,
            }
        };
        Ok(self.chosen.iter().filter(goes).collect())
    }
}
