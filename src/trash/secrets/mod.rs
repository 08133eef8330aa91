//! Copies of the Secrets that disks depend on. The server makes them, and only a command puts one back.

mod index;
mod keep;
mod restore;

use jiff::Timestamp;
use serde_json::json;

pub use self::index::Index;
pub use self::keep::Trigger;
pub use self::restore::SecretPlan;
use crate::cluster::{Cluster, Error, Query, unless};
use crate::model::meta::StringMap;
use crate::model::saved_claim::saved_annotations;
use crate::model::secret::{KeptSecret, Secret, SecretRecord};
use crate::model::text::clip;
use crate::model::units::after;
use crate::model::{Config, Kind, PartialObject, keys};

/// The copies in Holdfast's own namespace.
#[derive(Clone, Copy)]
pub struct Copies<'a> {
    pub cluster: &'a Cluster,
    pub home: &'a str,
}

impl Copies<'_> {
    /// Selects the copies of a namespace's Secrets, or of all, without their data.
    pub fn query(self, namespace: &str) -> Query {
        let selector =
            if namespace.is_empty() { keys::KEPT_FROM.into() } else { format!("{}={namespace}", keys::KEPT_FROM) };
        Query::new(Kind::Secret, self.home).labels(selector).metadata_only()
    }

    /// Oldest first.
    pub async fn list(self, namespace: &str) -> Result<Vec<KeptSecret>, Error> {
        let mut copies =
            self.cluster.list(&self.query(namespace), |copy: PartialObject| KeptSecret::of(&copy.metadata)).await?;
        copies.sort_by_key(|kept| (kept.original(), kept.record.kept_at));
        Ok(copies)
    }

    /// Makes the copy of this version of a Secret, or gives the one that exists a new record.
    async fn write(self, secret: &Secret, record: &SecretRecord, existing: Option<&KeptSecret>) -> Result<(), Error> {
        let annotations = json!({keys::SECRET_RECORD: json!(record).to_string()});
        if let Some(existing) = existing {
            return self.cluster.annotate(&existing.copy, &existing.uid, annotations).await.map(drop);
        }
        let metadata = json!({"name": secret.copy_name(), "labels": {keys::KEPT_FROM: record.namespace}, "annotations": annotations});
        let copy = json!({"metadata": metadata, "immutable": true, "data": secret.data});
        self.cluster.create_if_missing(Kind::Secret, self.home, copy).await.map(drop)
    }

    pub async fn remove(self, kept: &KeptSecret) -> Result<(), Error> {
        unless(Error::is_stale, self.cluster.delete(&kept.copy, &kept.uid, false).await).map(drop)
    }
}

fn record_of(secret: &Secret, disks: StringMap, by: &str, config: &Config, now: Timestamp) -> SecretRecord {
    let meta = &secret.metadata;
    // kapp, like kubectl, notes the whole manifest.
    let annotations = saved_annotations(&meta.annotations, |key| key.starts_with("kapp.k14s.io/original"));
    let size = |map: &StringMap| map.iter().map(|(key, value)| key.len() + value.len()).sum::<usize>();
    SecretRecord {
        namespace: meta.namespace.clone(),
        name: meta.name.clone(),
        uid: meta.uid.clone(),
        r#type: secret.r#type.clone(),
        immutable: secret.immutable,
        bytes: size(&secret.data) + size(&meta.labels) + size(&annotations),
        labels: meta.labels.clone(),
        annotations,
        kept_at: now,
        kept_by: clip(by, 256).into(),
        expires_at: after(now, config.trash.retention),
        disks,
        displaced: false,
    }
}
