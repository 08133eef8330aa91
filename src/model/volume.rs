//! PersistentVolumes.

use serde::{Deserialize, Serialize};

use super::claim::Storage;
use super::{Claim, Kind, Meta, Ref};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Volume {
    pub metadata: Meta,
    pub spec: VolumeSpec,
    pub status: VolumeStatus,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct VolumeSpec {
    pub capacity: Storage,
    pub access_modes: Vec<String>,
    pub storage_class_name: String,
    pub volume_mode: Option<String>,
    pub volume_attributes_class_name: Option<String>,
    #[serde(rename = "persistentVolumeReclaimPolicy")]
    pub policy: ReclaimPolicy,
    pub claim_ref: Option<ClaimRef>,
    node_affinity: Affinity,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub enum ReclaimPolicy {
    #[default]
    Retain,
    Delete,
    Recycle,
}

impl ReclaimPolicy {
    pub fn destroys(self) -> bool {
        self != Self::Retain
    }
}

/// With an empty `uid` this is a reservation for the next claim of that name.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ClaimRef {
    pub namespace: String,
    pub name: String,
    pub uid: String,
}

impl ClaimRef {
    pub fn to_ref(&self) -> Ref {
        Kind::Claim.named(&self.namespace, &self.name)
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct VolumeStatus {
    pub phase: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Affinity {
    required: NodeSelector,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NodeSelector {
    node_selector_terms: Vec<Term>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Term {
    match_expressions: Vec<Requirement>,
    match_fields: Vec<Requirement>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Requirement {
    key: String,
    operator: String,
    values: Vec<String>,
}

/// One node on which a local volume can be reached.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum NodeRef {
    Name(String),
    Label { key: String, value: String },
}

impl NodeRef {
    pub fn node(&self) -> &str {
        match self {
            Self::Name(node) | Self::Label { value: node, .. } => node,
        }
    }
}

impl Term {
    fn only_nodes(&self, node_keys: &[String]) -> Option<Vec<NodeRef>> {
        let lists = |wanted: &&Requirement| wanted.operator == "In" && !wanted.values.is_empty();
        if let Some(field) = self.match_fields.iter().filter(lists).find(|field| field.key == "metadata.name") {
            return Some(field.values.iter().cloned().map(NodeRef::Name).collect());
        }
        let label = self.match_expressions.iter().filter(lists).find(|label| node_keys.contains(&label.key))?;
        // These values go into a label selector, where anything else would be syntax.
        let is_plain = |value: &str| {
            let edges = [value.chars().next(), value.chars().last()];
            value.len() <= 63
                && edges.iter().all(|edge| edge.is_some_and(|c| c.is_ascii_alphanumeric()))
                && value.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        let pin =
            |value: &String| is_plain(value).then(|| NodeRef::Label { key: label.key.clone(), value: value.clone() });
        label.values.iter().map(pin).collect()
    }
}

impl Volume {
    pub fn to_ref(&self) -> Ref {
        self.metadata.to_ref(Kind::Volume)
    }

    pub fn is_bound_to(&self, claim: &Claim) -> bool {
        self.spec.claim_ref.as_ref().is_some_and(|held| held.uid == claim.metadata.uid)
    }

    pub fn is_released(&self) -> bool {
        matches!(self.status.phase.as_str(), "Released" | "Failed")
    }

    pub fn claim_namespace(&self) -> Option<&str> {
        self.spec.claim_ref.as_ref().map(|held| held.namespace.as_str())
    }

    /// The only nodes that can reach this volume; empty if it is not tied to single nodes. Terms are
    /// alternatives, so one that names no node frees the volume.
    pub fn only_nodes(&self, node_keys: &[String]) -> Vec<NodeRef> {
        let terms = &self.spec.node_affinity.required.node_selector_terms;
        terms.iter().map(|term| term.only_nodes(node_keys)).collect::<Option<Vec<_>>>().unwrap_or_default().concat()
    }
}
