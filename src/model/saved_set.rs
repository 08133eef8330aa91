//! A StatefulSet's manifest, which `resize` saves in a ConfigMap for as long as it makes the set again.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::text::shell;
use super::{Kind, Meta, Ref, keys};

const KEY: &str = "saved.json";
const PREFIX: &str = "holdfast-resize-";
const TO: &str = "holdfast.dev/resize-to";
const TEMPLATE: &str = "holdfast.dev/resize-template";

/// One template of a StatefulSet, and the size that it is to have.
#[derive(Clone, Debug, PartialEq)]
pub struct Resize {
    pub set: Ref,
    pub template: String,
    pub size: String,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SavedSet {
    /// As the API server had it, before anything was changed.
    pub manifest: Value,
    /// The labels, each with its claim, that orphaning the set hands down to claims which lack them.
    pub inherited: Vec<(String, String)>,
}

impl Resize {
    pub fn command(&self) -> String {
        let Self { set, template, size } = self;
        format!("holdfast resize {} --template {} --to {}", set.args(), shell(template), shell(size))
    }

    /// The ConfigMap in which a resize saves this set.
    pub fn config_map_of(set: &Ref) -> Ref {
        Kind::ConfigMap.named(&set.namespace, &format!("{PREFIX}{}", set.name))
    }

    /// The resize that has left this ConfigMap.
    pub fn of_config_map(map: &Meta) -> Option<Self> {
        let set = Kind::StatefulSet.named(&map.namespace, map.name.strip_prefix(PREFIX)?);
        Some(Self { set, template: map.annotation(TEMPLATE)?.into(), size: map.annotation(TO)?.into() })
    }

    pub fn config_map(&self, saved: &SavedSet) -> Value {
        let (name, annotations) =
            (Self::config_map_of(&self.set).name, json!({TO: self.size, TEMPLATE: self.template}));
        let metadata = json!({"name": name, "labels": {keys::RESIZING: "true"}, "annotations": annotations});
        json!({"metadata": metadata, "data": {KEY: json!(saved).to_string()}})
    }

    /// A set's claim templates, with the new size in this one.
    pub fn templates_of(&self, manifest: &Value) -> Value {
        let mut templates = manifest["spec"]["volumeClaimTemplates"].clone();
        for template in templates.as_array_mut().into_iter().flatten() {
            if template["metadata"]["name"] == *self.template {
                template["spec"]["resources"]["requests"]["storage"] = json!(self.size);
            }
        }
        templates
    }

    /// The manifest that creates this set again, with the new size.
    pub fn successor_of(&self, manifest: &Value) -> Value {
        let mut spec = manifest["spec"].clone();
        spec["volumeClaimTemplates"] = self.templates_of(manifest);
        let mut metadata = json!({"name": self.set.name});
        for field in ["labels", "annotations", "finalizers", "ownerReferences"] {
            metadata[field] = manifest["metadata"][field].clone();
        }
        json!({"metadata": metadata, "spec": spec})
    }
}

impl SavedSet {
    /// None if the ConfigMap's data has been damaged.
    pub fn in_config_map(map: &Value) -> Option<Self> {
        let saved: Self = serde_json::from_str(map["data"][KEY].as_str()?).ok()?;
        saved.manifest["spec"].is_object().then_some(saved)
    }
}
