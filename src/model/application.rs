//! The application that a claim belongs to. A disk returns by itself only to the application that lost it.

use serde::{Deserialize, Serialize};

use super::meta::{Meta, StringMap};
use super::tracking::{self, INSTANCE};

/// The labels that name a piece of software. Two claims that differ in one are of different applications.
const SOFTWARE: [&str; 3] = ["app.kubernetes.io/name", "app.kubernetes.io/component", "app"];
/// The labels that name one installation of it, wherever that is applied from.
const INSTALLATION: [&str; 2] = [INSTANCE, "release"];

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Application {
    /// As [`tracking::source_of`] gives it.
    #[serde(skip_serializing_if = "Option::is_none")]
    source: Option<String>,
    /// Only those of [`SOFTWARE`] and [`INSTALLATION`].
    #[serde(skip_serializing_if = "StringMap::is_empty")]
    labels: StringMap,
}

/// How two claims' applications compare.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kinship {
    Same,
    Other,
    /// Their sources differ, and nothing shows that one application has moved.
    Unknown,
}

/// Whether a label or an annotation of this key can tell something of an object's application.
pub fn is_telling(key: &str) -> bool {
    SOFTWARE.contains(&key) || INSTALLATION.contains(&key) || tracking::is_key(key)
}

impl Application {
    /// What one object's own labels and annotations show.
    pub fn of(object: &Meta) -> Self {
        let labels = SOFTWARE.iter().chain(&INSTALLATION).filter_map(|key| object.labels.get_key_value(*key));
        let labels = labels.map(|(key, value)| (key.clone(), value.clone())).collect();
        Self { source: tracking::source_of(object), labels }
    }

    /// Fills in what a claim does not show from the workload that made it.
    pub fn or(self, maker: Self) -> Self {
        Self { source: self.source.or(maker.source), labels: maker.labels.into_iter().chain(self.labels).collect() }
    }

    /// The unit that it was applied with. Where nothing else shows one, that is its installation, which is all that
    /// Argo CD leaves when it tracks by label.
    pub fn source(&self) -> Option<String> {
        let installation = || INSTALLATION.iter().find_map(|key| self.labels.get(*key));
        self.source.clone().or_else(|| installation().map(|name| tracking::source_by_instance(name)))
    }

    /// Whether both have a source, and it is the same.
    pub fn shares_source_with(&self, other: &Self) -> bool {
        self.source().is_some_and(|source| Some(source) == other.source())
    }

    pub fn compare(&self, other: &Self) -> Kinship {
        let values = |key: &&str| self.labels.get(*key).zip(other.labels.get(*key));
        if SOFTWARE.iter().filter_map(values).any(|(own, other)| own != other) {
            Kinship::Other
        } else if self.source() == other.source() || INSTALLATION.iter().filter_map(values).any(|(a, b)| a == b) {
            Kinship::Same
        } else {
            Kinship::Unknown
        }
    }
}

#[test]
fn tells_applications_apart() {
    let application = |keys: &str| {
        let short = |key: &str| match key {
            "kustomization" => "kustomize.toolkit.fluxcd.io/name".into(),
            "argo" => "argocd.argoproj.io/tracking-id".into(),
            "helm" => "meta.helm.sh/release-name".into(),
            "fleet" => "objectset.rio.cattle.io/id".into(),
            "app" | "release" => key.into(),
            _ => format!("app.kubernetes.io/{key}"),
        };
        let pairs = keys.split_whitespace().filter_map(|pair| pair.split_once('='));
        let mut map: StringMap = pairs.map(|(key, value)| (short(key), value.into())).collect();
        map.insert("kustomize.toolkit.fluxcd.io/namespace".into(), "flux".into());
        Application::of(&Meta { labels: map.clone(), annotations: map, ..Meta::default() })
    };
    for (old, new, expected) in [
        ("", "", Kinship::Same),
        ("kustomization=billing", "kustomization=billing name=db", Kinship::Same),
        ("argo=billing:/PersistentVolumeClaim:a/b", "argo=billing:apps/StatefulSet:a/c", Kinship::Same),
        ("kustomization=billing helm=earlier", "kustomization=billing", Kinship::Same),
        ("kustomization=billing instance=db", "argo=apps:x instance=db", Kinship::Same),
        ("helm=a release=db", "release=db", Kinship::Same),
        ("kustomization=apps name=billing", "kustomization=apps name=wiki", Kinship::Other),
        ("instance=a component=db", "instance=a component=cache", Kinship::Other),
        ("app=billing", "app=wiki", Kinship::Other),
        ("kustomization=billing", "kustomization=wiki", Kinship::Unknown),
        ("kustomization=billing app=postgres", "kustomization=wiki app=postgres", Kinship::Unknown),
        ("kustomization=billing", "helm=billing", Kinship::Unknown),
        ("kustomization=billing", "", Kinship::Unknown),
        ("fleet=billing helm=db", "fleet=wiki helm=db", Kinship::Unknown),
        ("instance=billing", "instance=wiki", Kinship::Unknown),
    ] {
        assert_eq!(application(old).compare(&application(new)), expected, "{old} / {new}");
        assert_eq!(application(new).compare(&application(old)), expected, "{new} / {old}");
    }
}
