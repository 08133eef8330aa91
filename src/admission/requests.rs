//! `/mutate/requests`: stamps a request on a KeptVolume or a DiskRequest with who made it. It reads nothing, and never refuses.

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
    /// Stamps a new DiskRequest, or an update of a KeptVolume. One that brings a stamp of its own comes from a copy or a
    /// backup, and nobody means what it asks now. The same holds for a new KeptVolume, which is not sent here.
    pub fn stamp_request(&self, body: &[u8]) -> Result<Response, Malformed> {
        let Envelope { uid, object, old_object, user_info, .. } = Envelope::<Asked>::open(body)?;
        let (Some(new), old) = (object, old_object.unwrap_or_default()) else { return Ok(Response::allow(uid)) };
        let is_copy = new.stamp().is_some() && new.stamp() != old.stamp();
        let stamp = StampedRequest { uid: old.metadata.uid, by: user_info.username, at: self.now(), spec: new.spec };
        let stamp = if is_copy { "copied".into() } else { json!(stamp).to_string() };
        Ok(Response::patch(uid, &set_first(keys::REQUEST, &stamp, new.metadata.annotations.is_some())))
    }
}
