//! Object metadata.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Kind, Ref, TrashScope, keys, units};

pub type StringMap = BTreeMap<String, String>;

/// An object's metadata. `L` and `A` are how much of its labels and annotations is decoded: all, except for a pod.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Meta<L: Default = StringMap, A: Default = StringMap> {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    pub resource_version: String,
    pub generation: i64,
    pub creation_timestamp: Option<Timestamp>,
    pub deletion_timestamp: Option<Timestamp>,
    pub deletion_grace_period_seconds: Option<i64>,
    pub labels: L,
    pub annotations: A,
    pub finalizers: Vec<String>,
    pub owner_references: Vec<OwnerRef>,
}

/// What is known of an object of any kind.
#[derive(Clone, Copy)]
pub struct Lifecycle<'a> {
    pub uid: &'a str,
    pub is_terminating: bool,
    /// Its deletion leaves its dependents in place.
    pub is_orphaning: bool,
    pub owners: &'a [OwnerRef],
}

impl<L: Default, A: Default> Meta<L, A> {
    pub fn is_terminating(&self) -> bool {
        self.deletion_timestamp.is_some()
    }

    pub fn has_finalizer(&self, finalizer: &str) -> bool {
        self.finalizers.iter().any(|held| held == finalizer)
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

    pub fn lifecycle(&self) -> Lifecycle<'_> {
        let (is_terminating, is_orphaning) = (self.is_terminating(), self.has_finalizer(keys::ORPHAN));
        Lifecycle { uid: &self.uid, is_terminating, is_orphaning, owners: &self.owner_references }
    }
}

impl Meta {
    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key).map(String::as_str)
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.get(key).map(String::as_str)
    }

    pub fn is_protected(&self) -> bool {
        self.label(keys::PROTECT) == Some("true")
    }

    /// The scope that its label sets. As with every label of Holdfast's, a value that means nothing is ignored.
    pub fn trash_scope(&self) -> Option<TrashScope> {
        self.label(keys::TRASH_SCOPE)?.parse().ok()
    }

    /// The retention that a namespace's label sets.
    pub fn retention(&self) -> Option<Duration> {
        units::duration(self.label(keys::RETENTION)?).ok().filter(|retention| retention.as_secs() > 0)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OwnerRef {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    pub uid: String,
    pub controller: bool,
}

impl OwnerRef {
    /// The owner's kind, if it is one that Kubernetes ships. The group counts as much as the kind: operators ship StatefulSets of their own.
    pub fn built_in(&self) -> Option<Kind> {
        Kind::OWNERS.into_iter().find(|kind| kind.api().group == self.group() && kind.api().kind == self.kind)
    }

    pub fn group(&self) -> &str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }
}

/// An object of which only the metadata matters, such as a Namespace.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct PartialObject {
    pub metadata: Meta,
}
