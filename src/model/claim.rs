//! PersistentVolumeClaims.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::condition::Condition;
use super::meta::StringMap;
use super::names::split_ordinal;
use super::workload_note::NOTE_BYTES;
use super::{Kind, Meta, Ref, application, keys, units};

/// How much of a listed claim's annotations is held in memory.
const LISTED_BYTES: usize = NOTE_BYTES;
/// How much of a claim's annotations a record saves. All of a volume's annotations share 256 KiB.
pub(super) const SAVED_ANNOTATION_BYTES: usize = 32 * 1024;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Claim {
    pub metadata: Meta,
    pub spec: ClaimSpec,
    pub status: ClaimStatus,
    /// It lacks annotations that a trash record would save, so it must be read again for that.
    #[serde(skip)]
    pub is_abridged: bool,
}

impl AsRef<Meta> for Claim {
    fn as_ref(&self) -> &Meta {
        &self.metadata
    }
}

/// The whole spec: it is immutable, so a restored claim must match the manifest that made the first.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClaimSpec {
    pub access_modes: Vec<String>,
    pub resources: Resources,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub volume_name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub storage_class_name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub volume_mode: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub volume_attributes_class_name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selector: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data_source: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data_source_ref: Option<Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Resources {
    pub requests: Storage,
    #[serde(skip_serializing_if = "StringMap::is_empty")]
    pub limits: StringMap,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Storage {
    pub storage: String,
}

impl Storage {
    pub fn bytes(&self) -> u64 {
        units::quantity(&self.storage).unwrap_or(0)
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ClaimStatus {
    pub phase: String,
    pub capacity: Storage,
    pub conditions: Vec<Condition>,
}

impl Claim {
    pub fn to_ref(&self) -> Ref {
        self.metadata.to_ref(Kind::Claim)
    }

    pub fn volume(&self) -> Option<&str> {
        Some(self.spec.volume_name.as_str()).filter(|name| !name.is_empty())
    }

    /// Drops the annotations that no rule reads if they are large, so that a list of claims stays small.
    pub fn abridged(mut self) -> Self {
        let is_read = |key: &str| {
            let prefixes = [keys::PREFIX, "volume.kubernetes.io/", "pv.kubernetes.io/"];
            prefixes.iter().any(|prefix| key.starts_with(prefix)) || application::is_telling(key)
        };
        let annotations = &mut self.metadata.annotations;
        // No record would save these, so they are no reason to read the claim again.
        annotations.retain(|key, value| !key.ends_with(keys::LAST_APPLIED) && value.len() <= SAVED_ANNOTATION_BYTES);
        self.is_abridged = annotations.iter().map(|(key, value)| key.len() + value.len()).sum::<usize>() > LISTED_BYTES;
        if self.is_abridged {
            annotations.retain(|key, value| is_read(key) && value.len() <= LISTED_BYTES);
        }
        self
    }

    /// Whether it named its volume itself, or was given that name, before the volume controller saw it.
    pub fn is_prebound(&self) -> bool {
        self.volume().is_some() && self.metadata.annotation(keys::BOUND_BY_CONTROLLER).is_none()
    }

    pub fn is_bound(&self) -> bool {
        self.status.phase == "Bound"
    }

    pub fn is_for_one_node(&self) -> bool {
        self.spec.access_modes.iter().all(|mode| mode.starts_with("ReadWriteOnce"))
    }

    pub fn is_for_one_pod(&self) -> bool {
        self.spec.access_modes.iter().any(|mode| mode == "ReadWriteOncePod")
    }

    /// The node on which the scheduler waits for this claim to be provisioned.
    pub fn awaited_node(&self) -> Option<&str> {
        self.metadata.annotation(keys::SELECTED_NODE).filter(|node| !node.is_empty() && self.volume().is_none())
    }

    /// Whether a provisioner has been asked for its disk, and has not delivered yet.
    pub fn is_being_provisioned(&self) -> bool {
        let meta = &self.metadata;
        self.volume().is_none() && !meta.is_terminating() && meta.annotation(keys::ASKED_PROVISIONER).is_some()
    }

    /// Whether Velero's data mover has made it, with the labels of the claim that it restores, and must delete it again.
    pub fn is_data_movers(&self) -> bool {
        self.metadata.controller().is_some_and(|owner| owner.group() == "velero.io" && owner.kind == "DataDownload")
    }

    /// An ephemeral volume's claim is `<pod>-<volume>`. A pod also owns its StatefulSet's claim during a
    /// scale-down, but that one is `<template>-<pod>`.
    pub fn is_ephemeral(&self) -> bool {
        let name = &self.metadata.name;
        self.metadata.controller().is_some_and(|owner| {
            owner.built_in() == Some(Kind::Pod)
                && name.strip_prefix(&owner.name).is_some_and(|rest| rest.starts_with('-'))
                && !(split_ordinal(&owner.name).is_some() && name.ends_with(&format!("-{}", owner.name)))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_listed_claim_is_read_again_only_for_an_annotation_that_a_record_would_save() {
        for (bytes, is_read_again) in [(1000, false), (20_000, true), (200_000, false)] {
            let manifest = serde_json::json!({"metadata": {"annotations": {"a": "x".repeat(bytes), "b": "kept"}}});
            let listed = Claim::deserialize(manifest).unwrap().abridged();
            assert_eq!((listed.is_abridged, listed.metadata.annotation("b").is_none()), (is_read_again, is_read_again));
        }
    }

    #[test]
    fn tells_an_ephemeral_volume_from_a_replicas_claim() {
        for (pod, claim, expected) in [
            ("app", "app-scratch", true),
            ("data", "data-data", true),
            ("db-0", "db-0-scratch", true),
            ("db-0", "data-db-0", false),
            ("db-0", "db-0-data-db-0", false),
        ] {
            let owner = serde_json::json!({"apiVersion": "v1", "kind": "Pod", "name": pod, "controller": true});
            let manifest = serde_json::json!({"metadata": {"name": claim, "ownerReferences": [owner]}});
            assert_eq!(Claim::deserialize(manifest).unwrap().is_ephemeral(), expected, "{claim}");
        }
    }
}
