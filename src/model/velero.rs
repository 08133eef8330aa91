//! Velero's Restores and Backups, as far as they say which volumes a restore is going to make.

use jiff::Timestamp;
use serde::Deserialize;
use wildmatch::WildMatch;

use super::meta::StringMap;
use super::{Kind, Meta, Ref, Volume};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct VeleroRestore {
    pub metadata: Meta,
    spec: Spec,
    status: Status,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct VeleroBackup {
    spec: Spec,
    status: Status,
}

/// The fields of either kind. Velero writes null for a list that is not set.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    backup_name: String,
    included_namespaces: Option<Vec<String>>,
    excluded_namespaces: Option<Vec<String>>,
    included_resources: Option<Vec<String>>,
    excluded_resources: Option<Vec<String>>,
    namespace_mapping: Option<StringMap>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    phase: String,
    completion_timestamp: Option<Timestamp>,
    /// Native ones. CSI snapshots and file backups are counted elsewhere.
    volume_snapshots_completed: u32,
}

/// Whether one of an object's names passes a pair of Velero's filters.
fn passes(names: &[&str], included: &Option<Vec<String>>, excluded: &Option<Vec<String>>) -> bool {
    let matches = |globs: &Option<Vec<String>>| {
        globs.iter().flatten().any(|glob| names.iter().any(|name| WildMatch::new_case_insensitive(glob).matches(name)))
    };
    (included.as_ref().is_none_or(Vec::is_empty) || matches(included)) && !matches(excluded)
}

impl Spec {
    fn includes(&self, namespace: &str) -> bool {
        passes(&[namespace], &self.included_namespaces, &self.excluded_namespaces)
    }
}

impl VeleroRestore {
    /// None for a restore from a schedule, until Velero has chosen the backup.
    pub fn backup(&self) -> Option<Ref> {
        let name = Some(&self.spec.backup_name).filter(|name| !name.is_empty())?;
        Some(Kind::VeleroBackup.named(&self.metadata.namespace, name))
    }

    pub fn is_open(&self) -> bool {
        matches!(self.status.phase.as_str(), "" | "New" | "InProgress")
    }

    /// Whether it is going to wait for this Released volume to go. What cannot be told of its backup counts as a yes.
    pub fn waits_for(&self, volume: &Volume, backup: Option<&VeleroBackup>) -> bool {
        let (spec, Some(namespace)) = (&self.spec, volume.claim_namespace()) else { return false };
        let is_moved = spec
            .namespace_mapping
            .as_ref()
            .and_then(|mapping| mapping.get(namespace))
            .is_some_and(|to| to != namespace);
        // An earlier restore of the same backup made it, under the name that it has there. A long name is cut in a label.
        let label = volume.metadata.label("velero.io/backup-name");
        let is_from_it =
            label.is_some_and(|label| label == spec.backup_name || spec.backup_name.len() > label.len().max(63));
        let is_in = |backup: &VeleroBackup| {
            let is_older =
                backup.status.completion_timestamp.is_none_or(|at| volume.metadata.creation_timestamp <= Some(at));
            backup.spec.includes(namespace) && backup.status.volume_snapshots_completed > 0 && (is_older || is_from_it)
        };
        spec.includes(namespace)
            && passes(
                &["persistentvolumes", "persistentvolume", "pv"],
                &spec.included_resources,
                &spec.excluded_resources,
            )
            && !is_moved
            && backup.is_none_or(is_in)
    }
}

#[test]
fn only_a_restore_of_a_native_snapshot_into_its_own_namespace_waits() {
    use holdfast_support::manifests::with;
    use serde_json::json;
    let volume = json!({"metadata": {"creationTimestamp": "2026-01-01T00:00:00Z", "labels": {"velero.io/backup-name": "nightly"}}, "spec": {"claimRef": {"namespace": "shop"}}});
    let native = json!({"status": {"volumeSnapshotsCompleted": 1, "completionTimestamp": "2026-01-02T00:00:00Z"}});
    for (restore, backup, expected) in [
        (json!({}), json!({}), true),
        (json!({"includedNamespaces": ["sh*"], "excludedResources": ["nodes"]}), json!({}), true),
        (json!({"includedNamespaces": ["other"]}), json!({}), false),
        (json!({"includedNamespaces": ["*"], "excludedNamespaces": ["shop"]}), json!({}), false),
        (json!({"namespaceMapping": {"shop": "copy"}}), json!({}), false),
        (json!({"restorePVs": false}), json!({}), true),
        (json!({"backupName": "nightly"}), json!({"status": {"completionTimestamp": "2025-01-01T00:00:00Z"}}), true),
        (json!({"includedResources": ["configmaps"]}), json!({}), false),
        (json!({}), json!({"spec": {"includedNamespaces": ["other"]}}), false),
        (json!({}), json!({"status": {"volumeSnapshotsCompleted": 0}}), false),
        (json!({}), json!({"status": {"completionTimestamp": "2025-01-01T00:00:00Z"}}), false),
    ] {
        let backup = VeleroBackup::deserialize(with(native.clone(), backup)).unwrap();
        let restore = VeleroRestore::deserialize(json!({"spec": restore})).unwrap();
        let waits = restore.waits_for(&Volume::deserialize(&volume).unwrap(), Some(&backup));
        assert_eq!(waits, expected, "{restore:?} of {backup:?}");
    }
}
