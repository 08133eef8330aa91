//! Secrets, and the copies of them that are kept in Holdfast's own namespace.
//!
//! [`Secret`] is not `Debug`, so that its data cannot get into a log.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::meta::StringMap;
use super::record::checksum;
use super::{Kind, Meta, Ref, keys};

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Secret {
    pub metadata: Meta,
    pub r#type: String,
    pub immutable: bool,
    pub data: StringMap,
}

impl Secret {
    /// Not a token, a pull Secret or Helm's record, none of which a disk depends on. The chart has the same list.
    pub fn is_worth_keeping(&self) -> bool {
        const PREFIXES: [&str; 3] = ["kubernetes.io/service-account-token", "kubernetes.io/docker", "helm.sh/release"];
        !PREFIXES.iter().any(|prefix| self.r#type.starts_with(prefix))
    }

    /// The name of this version's copy. It says nothing of the data.
    pub fn copy_name(&self) -> String {
        format!("kept-{}", checksum(&format!("{}/{}", self.metadata.uid, self.metadata.resource_version)))
    }
}

/// What a copy says of its Secret. Like a volume's record it outlives releases, so a new field needs a default.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SecretRecord {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub r#type: String,
    pub immutable: bool,
    pub labels: StringMap,
    pub annotations: StringMap,
    pub bytes: usize,
    pub kept_at: Timestamp,
    pub kept_by: String,
    /// It lasts longer while one of its disks is in the trash.
    pub expires_at: Timestamp,
    /// By claim, as `namespace/name`, the volume that depends on it.
    pub disks: StringMap,
    /// It made way for a restore.
    pub displaced: bool,
}

/// A copy, without its data.
#[derive(Clone)]
pub struct KeptSecret {
    pub copy: Ref,
    pub uid: String,
    pub record: SecretRecord,
}

impl KeptSecret {
    pub fn of(copy: &Meta) -> Option<Self> {
        let record = serde_json::from_str(copy.annotation(keys::SECRET_RECORD)?).ok()?;
        Some(Self { copy: copy.to_ref(Kind::Secret), uid: copy.uid.clone(), record })
    }

    pub fn original(&self) -> Ref {
        Kind::Secret.named(&self.record.namespace, &self.record.name)
    }
}
