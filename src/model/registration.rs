//! Webhook configurations, validating and mutating alike.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde::Deserialize;

use super::Meta;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Configuration {
    pub metadata: Meta,
    pub webhooks: Vec<Webhook>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Webhook {
    pub name: String,
    pub client_config: ClientConfig,
    namespace_selector: LabelSelector,
}

impl Webhook {
    /// Whether its selector leaves this namespace out by name.
    pub fn excludes(&self, namespace: &str) -> bool {
        self.namespace_selector.match_expressions.iter().flatten().any(|it| {
            let is_named = it.values.iter().flatten().any(|name| name == namespace);
            it.key == "kubernetes.io/metadata.name" && it.operator == "NotIn" && is_named
        })
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClientConfig {
    pub ca_bundle: String,
    url: Option<String>,
    service: Option<Meta>,
}

impl ClientConfig {
    /// The name that the API server expects in the certificate.
    pub fn host(&self) -> Option<String> {
        let by_url = || Some(self.url.as_ref()?.parse::<http::Uri>().ok()?.host()?.trim_matches(['[', ']']).to_owned());
        self.service.as_ref().map(|service| format!("{}.{}.svc", service.name, service.namespace)).or_else(by_url)
    }
}
