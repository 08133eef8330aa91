//! The config's `trash` section.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;

use super::{duration, matches, optional_duration};
use crate::model::names::is_made_of;
use crate::model::names::split_ordinal;
use crate::model::{AutoRestore, Claim, Kind, OwnerRef, PartialObject, TrashScope};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct TrashConfig {
    pub scope: TrashScope,
    #[serde(deserialize_with = "duration")]
    pub retention: Duration,
    #[serde(deserialize_with = "duration")]
    pub min_retention: Duration,
    pub auto_restore: AutoRestore,
    pub max_per_namespace: Option<usize>,
    #[serde(deserialize_with = "duration")]
    pub(super) undo_after: Duration,
    #[serde(deserialize_with = "duration")]
    pub abandon_after: Duration,
    /// Whether the Secrets that a disk depends on are kept too.
    pub secrets: bool,
    /// Whether a namespace owns what was kept for an earlier one of its name.
    pub trust_namespace_names: bool,
    pub scratch: Scratch,
    pub storage_classes: BTreeMap<String, ClassConfig>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ClassConfig {
    pub scope: Option<TrashScope>,
    #[serde(deserialize_with = "optional_duration")]
    pub retention: Option<Duration>,
}

/// Which claims hold only temporary data.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Scratch {
    /// Each is `Kind` or `Kind.group`.
    owners: Vec<String>,
    /// Each is `key` or `key=value`.
    labels: Vec<String>,
    /// Each is a glob.
    names: Vec<String>,
}

impl Default for TrashConfig {
    fn default() -> Self {
        Self {
            scope: TrashScope::Auto,
            retention: Duration::from_hours(72),
            min_retention: Duration::from_mins(15),
            auto_restore: AutoRestore::Deployers,
            max_per_namespace: None,
            undo_after: Duration::from_mins(5),
            abandon_after: Duration::from_hours(1),
            secrets: false,
            trust_namespace_names: false,
            scratch: Scratch::default(),
            storage_classes: BTreeMap::new(),
        }
    }
}

impl TrashConfig {
    /// The most for which a disk of this class is kept in a namespace.
    pub fn retention_in(&self, namespace: Option<&PartialObject>, class: &str) -> Duration {
        let labelled = namespace.and_then(|namespace| namespace.metadata.retention());
        labelled.or_else(|| self.storage_classes.get(class)?.retention).unwrap_or(self.retention)
    }
}

impl Default for Scratch {
    fn default() -> Self {
        let owners = [
            "Pod",
            "Job",
            "Workflow.argoproj.io",
            "PipelineRun.tekton.dev",
            "TaskRun.tekton.dev",
            "DataUpload.velero.io",
            "DataDownload.velero.io",
        ];
        let labels = ["volsync.backube/cleanup", "spark-app-selector"];
        let names = vec!["kanister-pvc-*".into()];
        Self { owners: owners.map(String::from).into(), labels: labels.map(String::from).into(), names }
    }
}

impl Scratch {
    /// Whether the claim has a scratch label or name, or only scratch owners. A StatefulSet's claim is not scratch,
    /// although `whenScaled: Delete` hands it to its pod.
    pub fn includes(&self, claim: &Claim) -> bool {
        let (meta, owners) = (&claim.metadata, &claim.metadata.owner_references);
        let is_replica = |owner: &OwnerRef| {
            owner.built_in() == Some(Kind::Pod)
                && split_ordinal(&owner.name).is_some()
                && meta.name.ends_with(&format!("-{}", owner.name))
        };
        let is_labelled = self.labels.iter().any(|label| match label.split_once('=') {
            Some((key, value)) => meta.label(key) == Some(value),
            None => meta.label(label).is_some(),
        });
        let is_owned = !owners.is_empty() && owners.iter().all(|owner| self.lists(owner));
        (is_labelled || is_owned || matches(&self.names, &meta.name)) && !owners.iter().any(is_replica)
    }

    pub fn reads(&self, key: &str) -> bool {
        self.labels.iter().any(|label| label.split('=').next() == Some(key))
    }

    /// A kind with no group means the built-in one, if there is one: Volcano's `Job` is not Kubernetes'.
    pub fn lists(&self, owner: &OwnerRef) -> bool {
        let is_namesake = owner.built_in().is_none() && Kind::OWNERS.iter().any(|kind| kind.api().kind == owner.kind);
        self.owners.iter().any(|listed| match listed.split_once('.') {
            Some((kind, group)) => kind.eq_ignore_ascii_case(&owner.kind) && group.eq_ignore_ascii_case(owner.group()),
            None => listed.eq_ignore_ascii_case(&owner.kind) && !is_namesake,
        })
    }

    /// Names an entry that could never match.
    pub(super) fn check(&self) -> Result<(), String> {
        if let Some(owner) = self.owners.iter().find(|owner| !is_made_of(owner, "-.")) {
            return Err(format!("trash.scratch.owners: {owner:?} is not Kind or Kind.group"));
        }
        if let Some(name) = self.names.iter().find(|name| !is_made_of(name, "-.*?")) {
            return Err(format!("trash.scratch.names: {name:?} is not a claim's name or a glob"));
        }
        match self.labels.iter().find(|label| !is_made_of(label, "-_./=")) {
            Some(label) => Err(format!("trash.scratch.labels: {label:?} is not key or key=value")),
            None => Ok(()),
        }
    }
}

#[test]
fn kastens_clones_are_scratch_by_their_name() {
    let is_scratch = |name: &str| {
        Scratch::default().includes(&serde_json::from_value(serde_json::json!({"metadata": {"name": name}})).unwrap())
    };
    assert!(is_scratch("kanister-pvc-x7k2p") && !is_scratch("kanister-data") && !is_scratch("my-kanister-pvc-0"));
}
