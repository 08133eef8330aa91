//! Object metadata.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize};

use super::text::clip;
use super::{AutoRestore, Kind, Ref, TrashScope, keys, units};

pub type StringMap = BTreeMap<String, String>;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Meta {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    pub resource_version: String,
    pub generation: i64,
    #[serde(deserialize_with = "any_time")]
    pub creation_timestamp: Option<Timestamp>,
    #[serde(deserialize_with = "any_time")]
    pub deletion_timestamp: Option<Timestamp>,
    pub deletion_grace_period_seconds: Option<i64>,
    pub labels: StringMap,
    pub annotations: StringMap,
    pub finalizers: Vec<String>,
    pub owner_references: Vec<OwnerRef>,
}

/// Reads a time that users can set, as they can in a template. Kubernetes' times end a day later than jiff's.
fn any_time<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Timestamp>, D::Error> {
    Ok(Option::<String>::deserialize(deserializer)?.map(|text| text.parse().unwrap_or(Timestamp::MAX)))
}

impl Meta {
    /// Its labels that a claim would lose with this workload, and that keep a disk for longer.
    pub fn labels_to_hand_down(&self, claim: &Self) -> StringMap {
        let is_lost = |key: &&str| match *key {
            keys::PROTECT => self.is_protected() && !claim.is_protected(),
            _ => self.trash_scope() > Some(TrashScope::Off) && claim.trash_scope().is_none(),
        };
        let lost = [keys::PROTECT, keys::TRASH_SCOPE].into_iter().filter(is_lost);
        lost.filter_map(|key| Some((key.into(), self.label(key)?.into()))).collect()
    }

    pub fn is_terminating(&self) -> bool {
        self.deletion_timestamp.is_some()
    }

    pub fn has_finalizer(&self, finalizer: &str) -> bool {
        self.finalizers.iter().any(|name| name == finalizer)
    }

    pub fn controller(&self) -> Option<&OwnerRef> {
        self.owner_references.iter().find(|owner| owner.controller)
    }

    pub fn is_owned_by(&self, uid: &str) -> bool {
        self.owner_references.iter().any(|owner| owner.uid == uid)
    }

    pub fn to_ref(&self, kind: Kind) -> Ref {
        kind.named(&self.namespace, &self.name)
    }

    /// Whether its deletion leaves its dependents in place.
    pub fn is_orphaning(&self) -> bool {
        self.has_finalizer(keys::ORPHAN)
    }

    /// Drops the labels and annotations that are not Holdfast's, to save memory in a list of thousands.
    pub fn keep_only_own_keys(&mut self) {
        for map in [&mut self.labels, &mut self.annotations] {
            *map = std::mem::take(map).into_iter().filter(|(key, _)| key.starts_with(keys::PREFIX)).collect();
        }
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key).map(String::as_str)
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.get(key).map(String::as_str)
    }

    /// The time in an annotation. None if it is missing, or is no time.
    pub fn time(&self, key: &str) -> Option<Timestamp> {
        self.annotation(key)?.parse().ok()
    }

    /// The names of the Helm release or the instance that it is part of.
    pub fn releases(&self) -> BTreeSet<String> {
        let labels = ["app.kubernetes.io/instance", "release"].map(|key| self.label(key));
        labels.into_iter().chain([self.annotation("meta.helm.sh/release-name")]).flatten().map(String::from).collect()
    }

    pub fn is_protected(&self) -> bool {
        self.label(keys::PROTECT) == Some("true")
    }

    /// The scope that its label sets. A value that is no scope counts as `auto`, so that a typing error loses no disk.
    pub fn trash_scope(&self) -> Option<TrashScope> {
        self.label(keys::TRASH_SCOPE).map(|value| value.parse().unwrap_or(TrashScope::Auto))
    }

    /// The setting that its label gives.
    pub fn auto_restore(&self) -> Option<AutoRestore> {
        self.label(keys::AUTO_RESTORE)?.parse().ok()
    }

    /// The retention that a namespace's label sets.
    pub fn retention(&self) -> Option<Duration> {
        units::duration(self.label(keys::RETENTION)?).ok().filter(|retention| retention.as_secs() > 0)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OwnerRef {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: String,
    pub controller: bool,
}

impl OwnerRef {
    /// The owner's kind, if it is a pod or a workload that Kubernetes ships.
    pub fn built_in(&self) -> Option<Kind> {
        self.kind_among(&Kind::OWNERS)
    }

    /// The owner's kind, if it is one of these. The group counts too, since operators ship StatefulSets of their own.
    pub fn kind_among(&self, kinds: &[Kind]) -> Option<Kind> {
        kinds.iter().copied().find(|kind| kind.api().group == self.group() && kind.api().kind == self.kind)
    }

    /// Whether this is a controller reference to a kind that gives a new pod any free claim, as a CloneSet does.
    pub fn reuses_claims(&self, kinds: &[Kind]) -> bool {
        self.controller && self.kind_among(kinds).and_then(Kind::custom).is_some_and(|kind| kind.reuses_claims)
    }

    /// Whether the owner is a custom resource, whose group always has a dot.
    pub fn is_custom(&self) -> bool {
        self.group().contains('.')
    }

    /// `cluster.postgresql.cnpg.io/pg`, as kubectl takes it.
    pub fn short(&self) -> String {
        let kind = self.kind.to_lowercase();
        if self.is_custom() {
            format!("{kind}.{}/{}", self.group(), self.name)
        } else {
            format!("{kind}/{}", self.name)
        }
    }

    pub fn group(&self) -> &str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }
}

impl fmt::Display for OwnerRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", clip(&self.kind, 63), clip(&self.name, 253))
    }
}

/// An object of which only the metadata matters, such as a Namespace.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct PartialObject {
    pub metadata: Meta,
}

impl AsRef<Meta> for PartialObject {
    fn as_ref(&self) -> &Meta {
        &self.metadata
    }
}

/// A ConfigMap or a Secret. It is not `Debug`, so that its data cannot get into a log.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct DataObject {
    pub metadata: Meta,
    pub data: StringMap,
}
