//! Secrets, and the copies of them that are kept in Holdfast's own namespace.
//!
//! [`Secret`] is not `Debug`, so that its data cannot get into a log.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::meta::StringMap;
use super::record::checksum;
use super::saved_claim::saved_annotations;
use super::text::clip;
use super::units::after;
use super::{Kind, Meta, Ref, keys};

/// Tokens, image credentials and Helm's records, none of which a disk depends on. The chart has the same list.
pub const IGNORED_TYPES: [&str; 4] = [
    "kubernetes.io/service-account-token",
    "kubernetes.io/dockercfg",
    "kubernetes.io/dockerconfigjson",
    "helm.sh/release.v1",
];

/// The kinds from which a controller makes a Secret, and makes it again.
const SOURCE_KINDS: [&str; 5] = ["SealedSecret", "ExternalSecret", "Certificate", "VaultStaticSecret", "SopsSecret"];
/// The labels and annotations that show the same of a Secret with no owner.
const SOURCE_KEYS: [(&str, &str); 3] = [
    ("sealedsecrets.bitnami.com/managed", "SealedSecret"),
    ("reconcile.external-secrets.io/data-hash", "ExternalSecret"),
    ("cert-manager.io/certificate-name", "Certificate"),
];

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Secret {
    pub metadata: SecretMeta,
    pub r#type: String,
    pub immutable: bool,
    pub data: StringMap,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SecretMeta {
    #[serde(flatten)]
    pub meta: Meta,
    managed_fields: Vec<FieldManager>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct FieldManager {
    manager: String,
    time: Option<Timestamp>,
    fields_v1: ManagedFields,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct ManagedFields {
    #[serde(rename = "f:data")]
    data: Option<IgnoredAny>,
    #[serde(rename = "f:stringData")]
    string_data: Option<IgnoredAny>,
}

/// The last write to a Secret's data, as far as its metadata tells.
#[derive(Clone, Debug, Default)]
pub struct DataWrite {
    /// In whole seconds.
    pub at: Timestamp,
    /// It came after the Secret's creation.
    pub is_edit: bool,
    /// The field manager that made it.
    pub by: String,
}

impl Secret {
    pub fn meta(&self) -> &Meta {
        &self.metadata.meta
    }

    pub fn is_worth_keeping(&self) -> bool {
        !IGNORED_TYPES.contains(&self.r#type.as_str())
    }

    /// The name of this version's copy. It says nothing of the data.
    pub fn copy_name(&self) -> String {
        format!("kept-{}", checksum(&format!("{}/{}", self.meta().uid, self.meta().resource_version)))
    }

    pub fn last_write(&self) -> DataWrite {
        let created_at = self.meta().creation_timestamp.unwrap_or_default();
        let owns_data = |entry: &&FieldManager| entry.fields_v1.data.or(entry.fields_v1.string_data).is_some();
        let last = self.metadata.managed_fields.iter().filter(owns_data).max_by_key(|entry| entry.time);
        let at = last.and_then(|entry| entry.time).unwrap_or(created_at).max(created_at);
        DataWrite { at, is_edit: at > created_at, by: last.map(|entry| entry.manager.clone()).unwrap_or_default() }
    }
}

/// What a copy says of its Secret. Like a volume's record it outlives releases, so a new field needs a default.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SecretRecord {
    pub namespace: String,
    /// None in a copy that 0.3 made.
    pub namespace_uid: Option<String>,
    pub name: String,
    pub uid: String,
    pub r#type: String,
    pub immutable: bool,
    pub labels: StringMap,
    pub annotations: StringMap,
    /// The kind of its owner, if that is one of [`SOURCE_KINDS`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub made_from: Option<String>,
    pub bytes: usize,
    pub kept_at: Timestamp,
    pub kept_by: String,
    /// It lasts longer while one of its disks is in the trash.
    pub expires_at: Timestamp,
    /// By disk name: how this version of the Secret relates to that disk.
    pub links: BTreeMap<String, Link>,
    /// The links as release 0.3 stored them: each claim's volume. [`KeptSecret::of`] converts them.
    #[serde(skip_serializing)]
    disks: StringMap,
    /// It made way for a restore.
    pub displaced: bool,
}

/// Ties one version of a Secret to one disk.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Link {
    /// The disk's claim at the time, as `namespace/name`.
    pub claim: String,
    pub at: Timestamp,
    /// The UIDs of some of the workloads that used the claim at the time.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub consumers: Vec<String>,
    /// This version is known not to be the one that the disk's data needs.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_wrong: bool,
}

impl SecretRecord {
    /// The record of a copy that is made now, and has no disk yet.
    pub fn of(secret: &Secret, by: &str, retention: Duration, now: Timestamp) -> Self {
        let meta = secret.meta();
        // kapp, like kubectl, stores the whole manifest in an annotation, data and all.
        let annotations = saved_annotations(&meta.annotations, |key| key.starts_with("kapp.k14s.io/original"));
        let size = |map: &StringMap| map.iter().map(|(key, value)| key.len() + value.len()).sum::<usize>();
        let source = meta.owner_references.iter().find(|owner| SOURCE_KINDS.contains(&owner.kind.as_str()));
        Self {
            namespace: meta.namespace.clone(),
            name: meta.name.clone(),
            uid: meta.uid.clone(),
            r#type: secret.r#type.clone(),
            immutable: secret.immutable,
            bytes: size(&secret.data) + size(&meta.labels) + size(&annotations) + secret.r#type.len(),
            labels: meta.labels.clone(),
            annotations,
            made_from: source.map(|owner| owner.kind.clone()),
            kept_at: now,
            kept_by: clip(by, 256).into(),
            expires_at: after(now, retention),
            ..Self::default()
        }
    }

    /// The kind of resource from which a controller makes this Secret, if one does.
    pub fn source(&self) -> Option<&str> {
        let has = |key: &str| self.labels.contains_key(key) || self.annotations.contains_key(key);
        self.made_from.as_deref().or_else(|| SOURCE_KEYS.iter().find(|(key, _)| has(key)).map(|(_, kind)| *kind))
    }

    /// By claim, the disk that needs this version.
    pub fn disks(&self) -> BTreeMap<&str, &str> {
        self.links.iter().filter(|(_, link)| !link.is_wrong).map(|(disk, link)| (&*link.claim, &**disk)).collect()
    }
}

/// A copy, without its data.
#[derive(Clone, Debug, Default)]
pub struct KeptSecret {
    /// The copy's name, namespace, UID and resource version. It has no UID until it is written.
    pub copy: Meta,
    pub record: SecretRecord,
}

impl KeptSecret {
    pub fn of(copy: &Meta) -> Option<Self> {
        let mut record: SecretRecord = serde_json::from_str(copy.annotation(keys::SECRET_RECORD)?).ok()?;
        for (claim, volume) in std::mem::take(&mut record.disks) {
            record.links.insert(volume, Link { claim, at: record.kept_at, ..Link::default() });
        }
        Some(Self { copy: Meta { annotations: StringMap::new(), ..copy.clone() }, record })
    }

    pub fn to_ref(&self) -> Ref {
        self.copy.to_ref(Kind::Secret)
    }

    pub fn original(&self) -> Ref {
        Kind::Secret.named(&self.record.namespace, &self.record.name)
    }
}
