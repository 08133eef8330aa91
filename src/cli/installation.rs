//! Finds the installed Holdfast and its config, as far as the user may read them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::output::note;
use super::{Globals, Result};
use crate::cluster::{Cluster, Error, Query};
use crate::model::{Config, Kind, PartialObject};

pub const SELECTOR: &str = "app.kubernetes.io/name=holdfast";
/// On the validating webhook configuration: `<namespace>/<ConfigMap>`.
const CONFIG_ANNOTATION: &str = "holdfast.dev/config";

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Source {
    Installed,
    NotInstalled,
    Unreadable,
}

pub struct Installation {
    pub source: Source,
    pub namespace: String,
    /// The defaults, unless `source` is `Installed`.
    pub config: Config,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ConfigMap {
    data: BTreeMap<String, String>,
}

impl Installation {
    /// Starts from the registration, which only an administrator can make: anyone can label a ConfigMap.
    pub async fn find(cluster: &Cluster, globals: &Globals) -> Result<Self> {
        let query = Query::new(Kind::ValidatingWebhooks, "").labels(SELECTOR).metadata_only();
        let pointers = cluster.list(&query, |found: PartialObject| {
            let (namespace, name) = found.metadata.annotation(CONFIG_ANNOTATION)?.split_once('/')?;
            Some(Kind::ConfigMap.named(namespace, name))
        });
        let usual = Kind::ConfigMap.named(&globals.holdfast_namespace, "holdfast");
        let defaults = |source, namespace| Ok(Self { source, namespace, config: Config::default() });
        let map = match if_allowed(pointers.await)? {
            Some(pointers) if pointers.is_empty() => return defaults(Source::NotInstalled, usual.namespace),
            pointers => pointers.and_then(|mut pointers| pointers.pop()).unwrap_or(usual),
        };
        let data = if_allowed(cluster.get::<ConfigMap>(&map).await)?.flatten().unwrap_or_default().data;
        let Some(mut config) = data.get("config.yaml").and_then(|file| Config::parse(file.as_bytes()).ok()) else {
            return defaults(Source::Unreadable, map.namespace);
        };
        let excluded = data.get("excluded-namespaces").into_iter().flat_map(|names| names.split(','));
        config.excluded_namespaces.extend(excluded.map(String::from));
        Ok(Self { source: Source::Installed, namespace: map.namespace, config })
    }
}

impl Source {
    /// For commands that may put a disk in the trash.
    pub fn note_if_nothing_expires(self) {
        if self == Self::NotInstalled {
            note("note: Holdfast is not installed, so a disk in the trash stays until `holdfast trash purge`");
        }
    }
}

pub fn if_allowed<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    result.map(Some).or_else(|error| if error.is_forbidden() { Ok(None) } else { Err(error) })
}
