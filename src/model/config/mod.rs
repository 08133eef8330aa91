//! The config file, and the namespace labels that override it.

mod any_case;
mod trash;
mod waits;

use std::collections::BTreeMap;
use std::time::Duration;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use wildmatch::WildMatch;

use self::any_case::AnyCase;
pub use self::trash::TrashConfig;
use super::names::is_made_of;
use super::{Action, CustomKind, Meta, Mode, PartialObject, Rule, User, keys, tracking, units};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Config {
    pub mode: Mode,
    pub rules: BTreeMap<Rule, Action>,
    pub exempt: Exempt,
    /// Patterns for the names of the accounts that apply what a repository declares.
    pub deployers: Vec<String>,
    pub node_keys: Vec<String>,
    pub repair: RepairConfig,
    pub trash: TrashConfig,
    /// Known kinds, besides the built-in ones.
    pub workloads: Vec<CustomKind>,
    /// Never intercepted and never repaired. The registration decides this, so it is not in the file.
    #[serde(skip)]
    pub excluded_namespaces: Vec<String>,
    /// Whether the chart has installed the backstop's admission policy.
    #[serde(skip)]
    pub backstop: bool,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Exempt {
    pub users: Vec<String>,
    pub groups: Vec<String>,
    /// Whether an operator may delete the claims of its own resources.
    pub operators: bool,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct RepairConfig {
    pub wake_stateful_sets: bool,
    pub clear_selected_node: bool,
    #[serde(deserialize_with = "duration")]
    pub node_grace: Duration,
}

/// Each is a namespace and a service account. Charts and operators put a prefix before the account's name.
const DEPLOYERS: [&str; 8] = [
    "*:*argocd-application-controller",
    "*:*argocd-app-controller",
    "*:argocd-manager",
    "*:*kustomize-controller",
    "*:*helm-controller",
    "*:flux-applier",
    "*:fleet-agent",
    // k3s installs a HelmChart as `helm-` and the chart's name.
    "kube-system:helm-*",
];

const NODE_KEYS: [&str; 8] = [
    "kubernetes.io/hostname",
    "topology.topolvm.io/node",
    "topology.topolvm.cybozu.com/node",
    "openebs.io/nodename",
    "openebs.io/nodeid",
    "topology.hostpath.csi/node",
    "directpv.min.io/node",
    "local.csi.scylladb.com/node",
];

impl Default for Config {
    fn default() -> Self {
        Self {
            mode: Mode::Enforce,
            rules: BTreeMap::new(),
            exempt: Exempt::default(),
            deployers: DEPLOYERS.map(|account| format!("system:serviceaccount:{account}")).into(),
            node_keys: NODE_KEYS.map(String::from).into(),
            repair: RepairConfig::default(),
            trash: TrashConfig::default(),
            workloads: Vec::new(),
            excluded_namespaces: vec!["kube-system".into()],
            backstop: false,
        }
    }
}

impl Default for Exempt {
    fn default() -> Self {
        Self { users: Vec::new(), groups: Vec::new(), operators: true }
    }
}

impl Default for RepairConfig {
    fn default() -> Self {
        Self { wake_stateful_sets: true, clear_selected_node: true, node_grace: Duration::from_secs(30) }
    }
}

impl Config {
    /// Reads the file, and refuses anything that it does not know.
    pub fn parse(file: &[u8]) -> Result<Self, String> {
        let settings = read_yaml(file)?;
        let config: Self = serde_path_to_error::deserialize(AnyCase(settings)).map_err(|error| error.to_string())?;
        config.node_keys.iter().try_for_each(|key| check_node_key(key))?;
        config.trash.scratch.check()?;
        for (index, entry) in config.workloads.iter().enumerate() {
            let is_repeated = config.workloads[..index].contains(entry);
            let check = if is_repeated { Err(format!("{} is given twice", entry.kind)) } else { entry.check() };
            check.map_err(|problem| format!("workloads[{index}]: {problem}"))?;
        }
        Ok(config)
    }

    /// The labels by which a volume can be tied to this node alone: the listed ones, and any that holds its name.
    pub fn pins_of<'a>(&'a self, node: &'a super::Meta) -> impl Iterator<Item = (&'a String, &'a String)> {
        node.labels.iter().filter(|(key, value)| self.node_keys.contains(key) || **value == node.name)
    }

    pub fn action(&self, rule: Rule) -> Action {
        self.rules.get(&rule).copied().unwrap_or(rule.default_action())
    }

    pub fn is_exempt(&self, user: &User) -> bool {
        matches(&self.exempt.users, &user.name) || user.groups.iter().any(|group| matches(&self.exempt.groups, group))
    }

    /// Whether `deployers` has this user's name.
    pub fn lists_deployer(&self, user: &str) -> bool {
        matches(&self.deployers, user)
    }

    /// Whether the user acts on this object as a deployer. Flux and Argo CD often impersonate a tenant's account, which
    /// counts for the objects that they track.
    pub fn is_deployer(&self, user: &User, object: &Meta) -> bool {
        self.lists_deployer(&user.name)
            || (!self.deployers.is_empty() && user.is_impersonated_account() && tracking::is_tracked(object))
    }

    pub fn excludes(&self, namespace: &str) -> bool {
        self.excluded_namespaces.iter().any(|excluded| excluded == namespace)
    }

    /// The label must be spelled exactly, as the registration's selectors need it; any other value is ignored.
    pub fn mode_in(&self, namespace: Option<&PartialObject>) -> Mode {
        let Some(PartialObject { metadata }) = namespace else { return self.mode };
        let labelled = Mode::ALL.iter().find(|mode| metadata.label(keys::MODE) == Some(mode.as_str()));
        if self.excludes(&metadata.name) { Mode::Off } else { labelled.copied().unwrap_or(self.mode) }
    }

    /// The stricter of the global mode and the namespace's. An excluded namespace is still `off`.
    pub fn strictest_mode_in(&self, namespace: Option<&PartialObject>) -> Mode {
        let is_excluded = namespace.is_some_and(|namespace| self.excludes(&namespace.metadata.name));
        if is_excluded { Mode::Off } else { self.mode.max(self.mode_in(namespace)) }
    }
}

fn matches(globs: &[String], name: &str) -> bool {
    globs.iter().any(|glob| WildMatch::new(glob).matches(name))
}

fn read_yaml(file: &[u8]) -> Result<Value, String> {
    let yaml: Value =
        serde_saphyr::from_reader(file).map_err(|error| format!("not valid YAML: {}", error.without_snippet()))?;
    match yaml {
        Value::Null => Ok(Value::Object(Default::default())),
        Value::Object(_) => Ok(yaml),
        _ => Err("expected keys and values, such as `mode: enforce`".into()),
    }
}

fn check_node_key(key: &str) -> Result<(), String> {
    if super::affinity::names_a_zone(key) {
        return Err(format!("nodeKeys: {key:?} names a zone or region, not one node"));
    }
    if !is_made_of(key, "-_./") {
        return Err(format!("nodeKeys: {key:?} is not a label key"));
    }
    Ok(())
}

fn duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    let value = Value::deserialize(deserializer)?;
    let text = value.as_str().map_or_else(|| value.to_string(), String::from);
    match units::duration(&text).map_err(D::Error::custom)? {
        short if short < Duration::from_secs(1) => Err(D::Error::custom(format!("{text:?} is less than 1s"))),
        duration => Ok(duration),
    }
}

fn optional_duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
    duration(deserializer).map(Some)
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLEAN: &str = "mode: warn\nrules:\n  cascade: off\ntrash:\n  retention: 7d\n  maxPerNamespace: 3\n";

    fn parse(text: &str) -> Result<Config, String> {
        Config::parse(text.as_bytes())
    }

    #[test]
    fn reads_a_file_however_it_was_saved() {
        let clean = parse(CLEAN).unwrap();
        assert_eq!((clean.mode, clean.action(Rule::Cascade)), (Mode::Warn, Action::Off));
        assert_eq!((clean.trash.retention.as_secs(), clean.trash.max_per_namespace), (604_800, Some(3)));
        let windows = format!("\u{feff}{}", CLEAN.replace('\n', "\r\n\r\n"));
        for text in [&windows, &CLEAN.to_uppercase(), &format!("---\n{CLEAN}exempt:\n# none\n")] {
            assert_eq!(parse(text).as_ref(), Ok(&clean), "{text:?}");
        }
        let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(Config::parse(&utf16).unwrap(), clean);
    }

    #[test]
    fn an_empty_file_is_the_defaults() {
        for text in ["", "\n", "# nothing\n", "{}"] {
            assert_eq!(parse(text), Ok(Config::default()), "{text:?}");
        }
    }

    #[test]
    fn names_what_is_wrong() {
        for (text, named) in [
            ("mdoe: warn", "mdoe"),
            ("mode: enforced", "mode: \"enforced\" is not one of"),
            ("rules: {claim-neded: deny}", "claim-neded"),
            ("rules: {cascade: block}", "rules.cascade: \"block\""),
            ("trash: {retention: 72}", "trash.retention: \"72\" is not a duration"),
            ("trash: {scope: risky}", "trash.scope"),
            ("trash: {remember: 1h}", "unknown field `remember`"),
            ("trash: {retention: 0s}", "less than 1s"),
            ("trash: {retention: 1M}", "trash.retention: \"1M\" could mean minutes or months"),
            ("trash: {storageClasses: {local: {scop: off}}}", "trash.storageClasses.local.scop"),
            ("trash: {scratch: {owners: [batch/Job]}}", "is not Kind or Kind.group"),
            ("trash: {scratch: {names: [pvc/tmp]}}", "is not a claim's name or a glob"),
            ("workloads: [{group: a.io, kind: Db, ownClaims: true}]", "workloads[0].ownclaims"),
            ("workloads: [{group: a.io, kind: Db, claimPaths: ['$.a[']}]", "claimPaths[0]: \"$.a[\" is not a JSONPath"),
            ("workloads: [{group: a.io, kind: Db}]", "workloads[0]: Db wants no claims"),
            ("workloads: [{group: a.io/v1, kind: Db, ordinals: true}]", "\"a.io/v1\" is not an API group"),
            ("workloads: [{group: a.io, kind: dbs, ordinals: true}]", "\"dbs\" is not a kind"),
            ("exempt: {users: alice}", "exempt.users"),
            ("nodeKeys: [topology.kubernetes.io/zone]", "names a zone"),
            ("nodeKeys: ['a,b']", "not a label key"),
            ("mode: warn\nMode: audit", "given twice"),
            ("mode: warn\nmode: audit", "mode"),
            ("- warn", "expected keys and values"),
            ("mode: [", "not valid YAML"),
        ] {
            let error = parse(text).unwrap_err();
            assert!(error.contains(named) && !error.contains('\n'), "{text}: {error}");
        }
    }

    #[test]
    fn exemptions_match_whole_names_by_glob() {
        let config = parse("exempt: {users: ['system:serviceaccount:*:scylla-?'], groups: [dba]}").unwrap();
        let user = |name: &str, group: &str| User { groups: vec![group.into()], ..User::named(name) };
        assert!(config.is_exempt(&user("system:serviceaccount:db:scylla-1", "")));
        assert!(config.is_exempt(&user("someone", "dba")));
        assert!(!config.is_exempt(&user("system:serviceaccount:db:scylla-10", "dbas")));
    }
}
