//! The copies of Secrets in `holdfast trash`.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::cli::output::table;
use crate::model::secret::KeptSecret;
use crate::model::text::few;
use crate::model::units::{show_age, show_time, until};

/// Neither the data nor the annotations, which may quote it.
pub fn to_json(copies: &[KeptSecret]) -> Vec<Value> {
    let row = |KeptSecret { record, .. }: &KeptSecret| {
        json!({
            "namespace": record.namespace, "secret": record.name, "labels": record.labels, "disks": record.disks,
            "keptAt": record.kept_at, "keptBy": record.kept_by, "expiresAt": record.expires_at, "displaced": record.displaced,
        })
    };
    copies.iter().map(row).collect()
}

pub fn describe_all(copies: &[KeptSecret], now: Timestamp) -> String {
    let cells = |KeptSecret { record, .. }: &KeptSecret| {
        let claims = if record.displaced { "(displaced by a restore)".into() } else { few(record.disks.keys()) };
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
