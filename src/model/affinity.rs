//! The node affinity that a volume or a pod requires.

use std::fmt;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::meta::{Meta, StringMap};
use super::names::is_made_of;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(default)]
pub struct Affinity {
    #[serde(alias = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: NodeSelector,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct NodeSelector {
    node_selector_terms: Vec<Term>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct Term {
    match_expressions: Vec<Requirement>,
    match_fields: Vec<Requirement>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(default)]
struct Requirement {
    key: String,
    operator: String,
    values: Vec<String>,
}

/// Whether a node label is one that many nodes share. An autoscaled zone can be empty for a while, and its disks are alive.
pub fn names_a_zone(key: &str) -> bool {
    let key = key.to_lowercase();
    key.ends_with("zone") || key.ends_with("region")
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
        let is_plain =
            |value: &str| value.len() <= 63 && is_made_of(value, "-_.") && value == value.trim_matches(['-', '_', '.']);
        let pin =
            |value: &String| is_plain(value).then(|| NodeRef::Label { key: label.key.clone(), value: value.clone() });
        label.values.iter().map(pin).collect()
    }
}

impl Requirement {
    fn accepts(&self, value: Option<&str>) -> bool {
        let is_listed = value.is_some_and(|value| self.values.iter().any(|listed| listed == value));
        let numbers = || Some((value?.parse::<i64>().ok()?, self.values.first()?.parse::<i64>().ok()?));
        match self.operator.as_str() {
            "In" => is_listed,
            "NotIn" => !is_listed,
            "Exists" => value.is_some(),
            "DoesNotExist" => value.is_none(),
            "Gt" => numbers().is_some_and(|(value, bound)| value > bound),
            "Lt" => numbers().is_some_and(|(value, bound)| value < bound),
            _ => true,
        }
    }
}

impl Affinity {
    pub fn is_empty(&self) -> bool {
        self.required.node_selector_terms.is_empty()
    }

    /// Whether a pod on this node can mount the volume.
    pub fn matches(&self, node: &Meta) -> bool {
        let holds = |term: &Term| {
            term.match_expressions.iter().all(|label| label.accepts(node.label(&label.key)))
                && term.match_fields.iter().all(|field| field.accepts(Some(&node.name)))
        };
        self.is_empty() || self.required.node_selector_terms.iter().any(holds)
    }

    /// Whether no node could ever match both this and `other`, going by the values that this one lists for a label.
    pub fn contradicts(&self, other: &Self) -> bool {
        let rules_out = |term: &Term, theirs: &Term| {
            let listing = term.match_expressions.iter().filter(|label| label.operator == "In");
            listing
                .cartesian_product(&theirs.match_expressions)
                .any(|(own, their)| own.key == their.key && !own.values.iter().any(|value| their.accepts(Some(value))))
        };
        let mut pairs = self.required.node_selector_terms.iter().cartesian_product(&other.required.node_selector_terms);
        !self.is_empty() && !other.is_empty() && pairs.all(|(own, theirs)| rules_out(own, theirs))
    }

    /// The affinity that says the same as a pod's `nodeSelector`.
    pub fn of_selector(selector: &StringMap) -> Self {
        let requirement = |(key, value): (&String, &String)| Requirement {
            key: key.clone(),
            operator: "In".into(),
            values: vec![value.clone()],
        };
        let term = Term { match_expressions: selector.iter().map(requirement).collect(), match_fields: Vec::new() };
        Self { required: NodeSelector { node_selector_terms: Vec::from_iter((!selector.is_empty()).then_some(term)) } }
    }

    /// The node labels that it asks about.
    pub fn label_keys(&self) -> Vec<&str> {
        let labels = self.required.node_selector_terms.iter().flat_map(|term| &term.match_expressions);
        labels.map(|label| label.key.as_str()).sorted().dedup().collect()
    }

    /// The only nodes that can reach the volume; empty if it is not tied to single nodes. Terms are
    /// alternatives, so one that names no node frees the volume.
    pub fn only_nodes(&self, node_keys: &[String]) -> Vec<NodeRef> {
        let terms = self.required.node_selector_terms.iter();
        terms.map(|term| term.only_nodes(node_keys)).collect::<Option<Vec<_>>>().unwrap_or_default().concat()
    }
}

/// `topology.kubernetes.io/zone In a,b`.
impl fmt::Display for Affinity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let requirement = |r: &Requirement| format!("{} {} {}", r.key, r.operator, r.values.join(","));
        let term = |term: &Term| term.match_expressions.iter().chain(&term.match_fields).map(requirement).join(" and ");
        f.write_str(&self.required.node_selector_terms.iter().map(term).join(", or "))
    }
}
