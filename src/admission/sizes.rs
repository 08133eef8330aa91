//! `/mutate/claims`: a new claim that a team's restore waits for gets at least the saved claim's size. A reserved
//! volume binds to any smaller claim, and a ResourceQuota counts only what claims ask for. It never refuses.

use serde::Deserialize;
use serde_json::json;

use super::envelope::{Envelope, Malformed};
use super::{Admission, Arrival, Response};
use crate::model::claim::Resources;
use crate::model::{Entry, Kind};

#[derive(Default, Deserialize)]
#[serde(default)]
struct NewClaim {
    metadata: super::reviewed::Metadata,
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    resources: Resources,
    volume_name: String,
}

impl Admission {
    pub async fn size_claim(&self, body: &[u8], arrival: Arrival) -> Result<Response, Malformed> {
        let Envelope { uid, namespace, object, .. } = Envelope::<NewClaim>::open(body)?;
        let NewClaim { metadata, spec } = object.unwrap_or_default();
        let (claim, mut patch) = (Some(Kind::Claim.named(&namespace, &metadata.name)), Vec::new());
        let see = |Entry { volume, record, .. }| {
            let size = record.size_on(&volume);
            let is_awaited = record.restore_asked_by().is_some() && record.restore_target() == claim;
            if is_awaited && spec.resources.requests.bytes() < size.bytes() {
                patch.push(json!({"op": "add", "path": "/spec/resources/requests/storage", "value": size.storage}));
            }
        };
        let cluster = self.replica.reader.cluster.until(arrival.answer_by());
        // A claim that names a volume, as each of a restore's does, can bind to no other.
        let read = if spec.volume_name.is_empty() {
            self.replica.cap.visit(&cluster, &namespace, see).await
        } else {
            let named = cluster.get(&Kind::Volume.global(&spec.volume_name)).await;
            named.map(|volume| volume.iter().filter_map(Entry::of).for_each(see))
        };
        read.inspect_err(|error| tracing::warn!("{error}")).ok();
        Ok(Response::patch(uid, &patch))
    }
}
