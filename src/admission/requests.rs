//! `/mutate/requests`: stamps a request on a KeptVolume with who made it. It reads nothing, and never refuses.

use serde::Deserialize;
use serde_json::json;

use super::envelope::{Envelope, Malformed};
use super::mutate::set_first;
use super::reviewed::Metadata;
use super::{Admission, Response};
use crate::model::kept_volume::{Ask, StampedRequest};
use crate::model::keys;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Asked {
    metadata: Metadata,
    spec: Ask,
}

impl Asked {
    fn stamp(&self) -> Option<&str> {
        self.metadata.annotations.as_ref()?.request.as_deref()
    }
}

impl Admission {
    /// Stamps an update. A new object is never stamped, and nor is an update that brings a stamp of its own: both come
    /// from a copy or a backup, and nobody means what they ask now.
    pub fn stamp_request(&self, body: &[u8]) -> Result<Response, Malformed> {
        let Envelope { uid, object, old_object, user_info, .. } = Envelope::<Asked>::open(body)?;
        let Some((new, old)) = object.zip(old_object) else { return Ok(Response::allow(uid)) };
        let is_copy = new.stamp().is_some() && new.stamp() != old.stamp();
        let stamp = StampedRequest { uid: old.metadata.uid, by: user_info.username, at: self.now(), spec: new.spec };
        let stamp = if is_copy { "copied".into() } else { json!(stamp).to_string() };
        Ok(Response::patch(uid, &set_first(keys::REQUEST, &stamp, new.metadata.annotations.is_some())))
    }
}
