//! `/mutate/claims`: gives a new claim the name of the volume that is to come back for it. Nothing is then provisioned
//! for that claim, and the server binds the two. It refuses no claim.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::envelope::{Envelope, Malformed, check_names};
use super::reviewed::{Bounded, NewMetadata};
use super::{Admission, Arrival, Response};
use crate::model::claim::{ClaimSpec, Resources, Storage};
use crate::model::{Claim, Entry, User};
use crate::policy::restore::handover::HandOver;
use crate::trash::{Cause, Trash};

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct ReviewedClaim {
    pub metadata: NewMetadata,
    pub spec: NewSpec,
}

/// A claim's spec, without the parts that could take far more memory than their text.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct NewSpec {
    access_modes: Bounded<String>,
    resources: NewResources,
    volume_name: String,
    storage_class_name: Option<String>,
    volume_mode: Option<String>,
    volume_attributes_class_name: Option<String>,
    selector: Option<IgnoredAny>,
    data_source: Option<IgnoredAny>,
    data_source_ref: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NewResources {
    requests: Storage,
}

impl From<NewSpec> for ClaimSpec {
    fn from(spec: NewSpec) -> Self {
        let is_set = |field: Option<IgnoredAny>| field.map(|_| json!({}));
        Self {
            access_modes: spec.access_modes.0,
            resources: Resources { requests: spec.resources.requests, ..Resources::default() },
            volume_name: spec.volume_name,
            storage_class_name: spec.storage_class_name,
            volume_mode: spec.volume_mode,
            volume_attributes_class_name: spec.volume_attributes_class_name,
            selector: is_set(spec.selector),
            data_source: is_set(spec.data_source),
            data_source_ref: is_set(spec.data_source_ref),
        }
    }
}

impl Admission {
    pub async fn mutate_claim(&self, body: &[u8], arrival: Arrival) -> Result<Response, Malformed> {
        let Envelope { uid, namespace, object, dry_run, user_info, .. } = Envelope::<ReviewedClaim>::open(body)?;
        let ReviewedClaim { metadata, spec } = object.unwrap_or_default();
        check_names([&metadata.name])?;
        let reader = self.server.reader.with(self.server.reader.cluster.until(arrival.answer_by()));
        let claim = Claim { metadata: metadata.into_meta(&namespace), spec: spec.into(), ..Claim::default() };
        let user = User::from(user_info);
        let trash = Trash { reader: &reader, ..self.server.trash(&user.name, Cause::Controller) };
        let decided = trash.hand_over(&claim, &user, dry_run == Some(true)).await;
        let patch = match decided.inspect_err(|error| tracing::warn!("{error}")) {
            Ok(HandOver::Give(entry)) => naming(&entry, &claim.spec),
            Ok(HandOver::TakeBack) => vec![json!({"op": "remove", "path": "/spec/volumeName"})],
            _ => Vec::new(),
        };
        Ok(Response::patch(uid, &patch))
    }
}

/// The patch that gives a claim the name of an entry's volume.
fn naming(entry: &Entry, spec: &ClaimSpec) -> Vec<Value> {
    let set = |path: &str, value: &str| json!({"op": "add", "path": path, "value": value});
    // A ResourceQuota counts only what claims ask for, and a team's restore must fit it.
    let is_raised =
        |size: &&Storage| spec.resources.requests.bytes() < size.bytes() && !entry.record.is_restoring_by_itself();
    let size = Some(entry.record.size_on(&entry.volume)).filter(is_raised);
    let resize = size.map(|size| set("/spec/resources/requests/storage", &size.storage));
    resize.into_iter().chain([set("/spec/volumeName", &entry.volume.metadata.name)]).collect()
}
