//! The known kinds: custom resources that are workloads, and how each one wants claims.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};

use jsonpath_rust::parser::model::JpQuery;
use jsonpath_rust::parser::parse_json_path;
use jsonpath_rust::query::js_path_process;
use serde::Deserialize;
use serde_json::Value;
use wildmatch::WildMatch;

use super::names::{is_domain, is_made_of};

const BUILT_IN: &str = include_str!("../../charts/holdfast/files/workloads.yaml");

/// One entry of the config's `workloads`. Two entries are equal if they have the same group and kind.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct CustomKind {
    pub group: String,
    pub kind: String,
    /// What the chart's RBAC and registrations call it. Requests go by discovery.
    pub plural: String,
    /// A served version, for the chart's registrations alone.
    version: String,
    /// It wants the claims that it controls.
    pub owns_claims: bool,
    /// It controls StatefulSets, whose claims its labels then hold for.
    pub owns_sets: bool,
    /// When it is deleted, its operator deletes the claims of its StatefulSets, although it does not own them.
    deletes_claims: bool,
    /// The same, but only if it has one of these finalizers, with or without a prefix.
    deletes_claims_with: Vec<String>,
    /// For a disk: the CSI driver whose volume handles are its names.
    pub csi_driver: String,
    /// It wants the claims that it names here.
    pub claim_paths: Vec<JsonPath>,
    /// It wants claims by ordinal, and has the fields of a StatefulSet.
    pub ordinals: bool,
    /// Where it names a Deployment whose pod template it uses.
    pub template_ref: Option<JsonPath>,
    /// It wants nothing while its `spec.replicas` is 0.
    pub scales: bool,
    /// It gives a new pod a new name, and one of the claims that it controls and that no pod uses, or else a new one.
    pub reuses_claims: bool,
    /// The operator's own way to give an instance a fresh disk. `{name}`, `{namespace}`, `{claim}` and `{pod}` are
    /// filled in.
    pub replace_advice: Option<String>,
    pub initialises: Option<Initialises>,
}

/// The claims that an operator makes by itself and then writes over, taking them for empty.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Initialises {
    pub names: JsonPath,
    /// What follows the name. `#` is a number, and `*` any text.
    #[serde(default)]
    suffixes: Vec<String>,
    /// The annotation, as `key=value`, that stops the operator.
    pub paused_by: Option<String>,
    /// The annotation with which a claim names the resource that may take it over as it is.
    pub adopted_by: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct JsonPath(JpQuery);

/// Reads a path as RFC 9535 has it, or as kubectl does: with braces, or without the `$`.
impl TryFrom<String> for JsonPath {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let bare = text.trim().trim_start_matches('{').trim_end_matches('}').trim_start_matches('$');
        let path = parse_json_path(&format!("${}{bare}", if bare.starts_with(['.', '[']) { "" } else { "." }));
        path.map(Self).map_err(|_| format!("{text:?} is not a JSONPath such as $.spec.volumes[*].claimName"))
    }
}

impl JsonPath {
    /// The strings that the path selects.
    pub fn strings(&self, object: &Value) -> Vec<String> {
        let found = js_path_process(&self.0, object).unwrap_or_default();
        found.into_iter().filter_map(|found| found.val().as_str().map(String::from)).collect()
    }
}

impl Initialises {
    /// Whether the claim is one that the operator makes for this name.
    pub fn covers(&self, name: &str, claim: &str) -> bool {
        let Some(suffix) = claim.strip_prefix(name) else { return false };
        let is_number = |part: &str| part.parse::<u32>().is_ok();
        let shape: Vec<&str> = suffix.split('-').map(|part| if is_number(part) { "#" } else { part }).collect();
        let matches = |glob: &String| WildMatch::new(glob).matches(&shape.join("-"));
        if self.suffixes.is_empty() { suffix.is_empty() } else { self.suffixes.iter().any(matches) }
    }

    pub fn is_paused(&self, annotations: &BTreeMap<String, String>) -> bool {
        let pause = self.paused_by.as_ref().and_then(|pause| pause.split_once('='));
        pause.is_some_and(|(key, value)| annotations.get(key).is_some_and(|found| found == value))
    }
}

impl CustomKind {
    /// The built-in kinds and these, which take the place of any with the same group and kind.
    pub fn all_with(configured: &[Self]) -> Vec<Self> {
        let built_in: Vec<Self> = serde_saphyr::from_str(BUILT_IN).unwrap_or_default();
        let all = built_in.into_iter().filter(|known| !configured.contains(known)).chain(configured.iter().cloned());
        all.map(
            |entry| if entry.plural.is_empty() { Self { plural: guess_plural(&entry.kind), ..entry } } else { entry },
        )
        .collect()
    }

    /// Whether the operator deletes the claims of a resource that has these finalizers along with it.
    pub fn deletes_claims_with(&self, finalizers: &[String]) -> bool {
        let mut names = finalizers.iter().filter_map(|finalizer| finalizer.rsplit('/').next());
        self.deletes_claims || names.any(|name| self.deletes_claims_with.iter().any(|wanted| wanted == name))
    }

    /// Whether its objects must be listed to find those that want a claim.
    pub fn names_claims(&self) -> bool {
        !self.claim_paths.is_empty() || self.ordinals || self.template_ref.is_some()
    }

    /// Says what is wrong with an entry that could never match.
    pub fn check(&self) -> Result<(), String> {
        let Self { group, kind, .. } = self;
        if !group.contains('.') || !is_domain(group) {
            return Err(format!("group {group:?} is not an API group such as postgresql.cnpg.io"));
        }
        if !kind.starts_with(|c: char| c.is_ascii_uppercase()) || !is_made_of(kind, "") {
            return Err(format!("kind {kind:?} is not a kind such as Cluster"));
        }
        match self.owns_claims || self.owns_sets || self.names_claims() {
            true => Ok(()),
            false => Err(format!("{kind} wants no claims: give it ownsClaims, ownsSets, claimPaths or ordinals")),
        }
    }

    fn key(&self) -> (&str, &str) {
        (&self.group, &self.kind)
    }
}

/// The plural that nearly every CRD has. The chart's `holdfast.workloads` makes the same guess.
fn guess_plural(kind: &str) -> String {
    let singular = kind.to_lowercase();
    match singular.strip_suffix('y').filter(|stem| !stem.ends_with(['a', 'e', 'o', 'u'])) {
        Some(stem) => format!("{stem}ies"),
        None if ["s", "x", "ch", "sh"].iter().any(|end| singular.ends_with(end)) => singular + "es",
        None => singular + "s",
    }
}

impl PartialEq for CustomKind {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl Eq for CustomKind {}

impl Hash for CustomKind {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key().hash(state);
    }
}

impl Ord for CustomKind {
    fn cmp(&self, other: &Self) -> Ordering {
        self.key().cmp(&other.key())
    }
}

impl PartialOrd for CustomKind {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

#[cfg(test)]
mod tests {
    use holdfast_support::chart::Rendered;
    use serde_json::json;

    use super::*;
    use crate::model::Kind;

    #[test]
    fn the_chart_grants_every_known_kind_under_the_plural_that_messages_use() {
        let entries = ["Redis", "Proxy", "Gateway", "Box", "Elasticsearch"]
            .map(|kind| json!({"group": "example.com", "kind": kind, "ownsClaims": true}));
        let kinds = Kind::known_with(&Vec::deserialize(json!(entries)).unwrap());
        assert_eq!(kinds.len(), 16 + entries.len());
        let chart = Rendered::new(&json!({"config": {"workloads": entries}}));
        for kind in kinds {
            kind.custom().unwrap().check().unwrap();
            let api = kind.api();
            let rule = json!({"apiGroups": [api.group], "resources": [api.plural], "verbs": ["get", "list", "watch"]});
            assert!(chart.one("ClusterRole")["rules"].as_array().unwrap().contains(&rule), "{rule}");
        }
    }

    #[test]
    fn reads_a_path_as_the_rfc_or_kubectl_writes_it() {
        let object = json!({"spec": {"disks": [{"claim": "a"}, {"claim": 7}, {}, {"claim": "b"}]}});
        for text in ["$.spec.disks[*].claim", "{.spec.disks[*].claim}", ".spec.disks[*].claim", "spec.disks[*].claim"] {
            assert_eq!(JsonPath::try_from(text.to_owned()).unwrap().strings(&object), ["a", "b"], "{text}");
        }
        for text in ["", "$", "$.spec.disks[", "spec.disks[].claim"] {
            assert!(JsonPath::try_from(text.to_owned()).is_err(), "{text}");
        }
    }

    #[test]
    fn tells_which_claims_a_postgres_cluster_initialises() {
        let initialises = Kind::known_with(&[])[0].custom().unwrap().initialises.as_ref().unwrap();
        let claims = ["pg-1", "pg-12-wal", "pg-1-tbs-logs-2", "pg", "pg-1-old", "pg-backup", "pg-2-1", "pg2-1"];
        assert_eq!(claims.map(|claim| u8::from(initialises.covers("pg", claim))), [1, 1, 1, 0, 0, 0, 0, 0]);
    }
}
