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
