//! Webhook configurations, validating and mutating alike.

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
    namespace_selector: Selector,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Selector {
    match_expressions: Vec<Expression>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Expression {
    key: String,
    operator: String,
    values: Vec<String>,
}

impl Webhook {
    /// Whether its selector leaves this namespace out by name.
    pub fn excludes(&self, namespace: &str) -> bool {
        self.namespace_selector.match_expressions.iter().any(|Expression { key, operator, values }| {
            key == "kubernetes.io/metadata.name" && operator == "NotIn" && values.iter().any(|name| name == namespace)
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
