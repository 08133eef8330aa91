//! Finds the installed Holdfast and its config, as far as the user may read them.

use serde::Serialize;

use super::output::note;
use super::{Globals, Result};
use crate::cluster::{Cluster, Query, if_allowed};
use crate::model::text::shell;
use crate::model::{Config, DataObject, Kind, PartialObject, Ref};

pub const SELECTOR: &str = "app.kubernetes.io/name=holdfast";
const DEFINITION: &str = "keptvolumes.holdfast.dev";
/// On both webhook configurations, and for teams on the CRD: `<namespace>/<ConfigMap>`.
const CONFIG_ANNOTATION: &str = "holdfast.dev/config";

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum ConfigSource {
    Installed,
    NotInstalled,
    Unreadable,
}

pub struct Installation {
    pub source: ConfigSource,
    pub namespace: String,
    /// The name of its Deployment and of its ConfigMap.
    pub name: String,
    release: String,
    /// False if its validating webhooks are missing.
    pub is_registered: bool,
    /// False if the chart has every webhook fail open.
    pub fails_closed: bool,
    /// The defaults, unless `source` is `Installed`.
    pub config: Config,
}

impl Installation {
    /// Finds the installation. It starts from objects that only an administrator can make, since anyone can label a
    /// ConfigMap.
    pub async fn find(cluster: &Cluster, globals: &Globals) -> Result<Self> {
        let pointer = |found: PartialObject| {
            let (namespace, name) = found.metadata.annotation(CONFIG_ANNOTATION)?.split_once('/')?;
            Some(Kind::ConfigMap.named(namespace, name))
        };
        let usual = Kind::ConfigMap.named(&globals.holdfast_namespace, "holdfast");
        let defaults = |source: ConfigSource, map: Ref| Self {
            source,
            namespace: map.namespace,
            name: map.name,
            release: "holdfast".into(),
            is_registered: true,
            fails_closed: true,
            config: Config::default(),
        };
        let list = async |kind: Kind| {
            if_allowed(cluster.list(&Query::new(kind, "").labels(SELECTOR).metadata_only(), Some).await)
        };
        let (mut found, is_unregistered) = match list(Kind::ValidatingWebhooks).await? {
            Some(found) if found.is_empty() => (list(Kind::MutatingWebhooks).await?.unwrap_or_default(), true),
            found => (found.unwrap_or_default(), false),
        };
        if found.is_empty() {
            found.extend(if_allowed(cluster.get(&Kind::Definition.global(DEFINITION)).await)?.flatten());
        }
        if is_unregistered && found.is_empty() {
            return Ok(defaults(ConfigSource::NotInstalled, usual));
        }
        let map = found.pop().and_then(pointer).unwrap_or(usual);
        let public = Kind::ConfigMap.named(&map.namespace, &format!("{}-public", map.name));
        let readable = match if_allowed(cluster.get(&map).await)? {
            None => if_allowed(cluster.get(&public).await)?.flatten(),
            Some(found) => found,
        };
        let DataObject { metadata, data } = readable.unwrap_or_default();
        let parsed = data.get("config.yaml").map(|file| Config::parse(file.as_bytes()));
        let Some(Ok(mut config)) = parsed else {
            note(&match parsed {
                Some(Err(error)) => {
                    format!("note: going by the defaults, as this version cannot read the installed config: {error}")
                }
                _ => "note: you may not read Holdfast's config, or it is gone, so this goes by the defaults".into(),
            });
            return Ok(defaults(ConfigSource::Unreadable, map));
        };
        let excluded = data.get("excluded-namespaces").into_iter().flat_map(|names| names.split(','));
        config.excluded_namespaces.extend(excluded.map(String::from));
        config.backstop = data.get("backstop").is_some_and(|value| value == "true");
        let release = metadata.annotation("meta.helm.sh/release-name").unwrap_or("holdfast").into();
        let fails_closed = data.get("fails-closed").is_none_or(|value| value == "true");
        Ok(Self {
            release,
            is_registered: !is_unregistered,
            fails_closed,
            config,
            ..defaults(ConfigSource::Installed, map)
        })
    }

    /// The whole command that sets these chart values, and leaves every other as it is.
    pub fn command_to_set(&self, values: &str) -> String {
        let (verb, flag) = if self.source == ConfigSource::NotInstalled {
            ("install", "--create-namespace")
        } else {
            ("upgrade", "--reset-then-reuse-values")
        };
        let (release, namespace) = (shell(&self.release), shell(&self.namespace));
        let set = if values.is_empty() { String::new() } else { format!(" --set {values}") };
        format!("helm {verb} {release} charts/holdfast -n {namespace} {flag}{set}")
    }
}

impl ConfigSource {
    /// Tells the user, if a command puts a disk in the trash and no server will expire it.
    pub fn note_if_nothing_expires(self) {
        if self == Self::NotInstalled {
            note("note: Holdfast is not installed, so a disk in the trash stays until `holdfast trash purge`");
        }
    }
}
