//! A pod or a workload, decoded only as far as the names of its Secrets and its claims. No value of a variable is read.

use std::collections::BTreeSet;

use serde::Deserialize;

use super::names::split_ordinal;
use super::{Meta, PartialObject};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct SecretUser {
    pub metadata: Meta,
    spec: Spec,
    pub status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Status {
    pub phase: String,
}

/// The spec of a pod, or of anything with a template that leads to one.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    #[serde(alias = "jobTemplate")]
    template: Option<Box<SecretUser>>,
    volume_claim_templates: Vec<PartialObject>,
    init_containers: Vec<Mention>,
    containers: Vec<Mention>,
    volumes: Vec<Mention>,
}

/// Any part of a container or a volume that can name a Secret or a claim.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Mention {
    #[serde(alias = "sources")]
    env: Vec<Mention>,
    env_from: Vec<Mention>,
    #[serde(
        alias = "projected",
        alias = "csi",
        alias = "iscsi",
        alias = "flexVolume",
        alias = "cephfs",
        alias = "rbd"
    )]
    #[serde(alias = "cinder", alias = "scaleIO", alias = "storageos")]
    value_from: Option<Box<Mention>>,
    #[serde(alias = "secretKeyRef", alias = "secretRef", alias = "nodePublishSecretRef", alias = "azureFile")]
    secret: Option<Name>,
    persistent_volume_claim: Option<Name>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Name {
    #[serde(alias = "secretName", alias = "claimName")]
    name: String,
}

impl Mention {
    fn add_secrets<'a>(&'a self, names: &mut BTreeSet<&'a str>) {
        names.extend(self.secret.as_ref().map(|secret| secret.name.as_str()));
        let parts = self.env.iter().chain(&self.env_from).chain(self.value_from.as_deref());
        parts.for_each(|part| part.add_secrets(names));
    }
}

impl SecretUser {
    fn pod(&self) -> &Spec {
        self.spec.template.as_ref().map_or(&self.spec, |template| template.pod())
    }

    /// Those in its environment and its volumes.
    pub fn secrets(&self) -> BTreeSet<&str> {
        let (pod, mut names) = (self.pod(), BTreeSet::new());
        let parts = pod.init_containers.iter().chain(&pod.containers).chain(&pod.volumes);
        parts.for_each(|part| part.add_secrets(&mut names));
        names
    }

    pub fn uses(&self, claim: &str) -> bool {
        let stem = split_ordinal(claim).and_then(|(stem, _)| stem.strip_suffix(&self.metadata.name)?.strip_suffix('-'));
        let mut named = self.pod().volumes.iter().filter_map(|volume| volume.persistent_volume_claim.as_ref());
        self.spec.volume_claim_templates.iter().any(|template| Some(&*template.metadata.name) == stem)
            || named.any(|named| named.name == claim)
    }
}

#[test]
fn finds_the_secrets_of_an_environment_and_of_volumes_but_no_pull_secret() {
    let container = serde_json::json!({
        "env": [{"name": "A", "value": "plain"}, {"name": "B", "valueFrom": {"secretKeyRef": {"name": "a", "key": "k"}}}],
        "envFrom": [{"secretRef": {"name": "b"}}, {"configMapRef": {"name": "no"}}],
    });
    let volumes = serde_json::json!([
        {"name": "v", "secret": {"secretName": "c"}},
        {"projected": {"sources": [{"secret": {"name": "d"}}, {"configMap": {"name": "no"}}]}},
        {"csi": {"nodePublishSecretRef": {"name": "e"}}},
        {"azureFile": {"secretName": "f"}},
        {"iscsi": {"secretRef": {"name": "g"}}},
        {"persistentVolumeClaim": {"claimName": "data"}},
    ]);
    let pod =
        serde_json::json!({"initContainers": [container], "volumes": volumes, "imagePullSecrets": [{"name": "no"}]});
    let cron_job = serde_json::json!({"spec": {"jobTemplate": {"spec": {"template": {"spec": pod}}}}});
    let user = SecretUser::deserialize(cron_job).unwrap();
    assert_eq!(Vec::from_iter(user.secrets()), ["a", "b", "c", "d", "e", "f", "g"]);
    assert!(user.uses("data") && !user.uses("v"));
}
