//! `/validate/labels`: warns whoever sets a label of Holdfast's that does nothing. It reads nothing, and never refuses.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::envelope::{Envelope, Malformed};
use super::{Admission, Response};
use crate::model::labels::{CHECKED_KINDS, IneffectiveLabel};
use crate::model::meta::StringMap;
use crate::model::text::FEW;
use crate::policy::hazards::HazardKind;
use crate::policy::wording;

/// More labels than this are not decoded, since they take far more memory than their text.
const LABELS_BYTES: usize = 64 * 1024;

#[derive(Default, Deserialize)]
struct Labelled<'a> {
    #[serde(borrow)]
    metadata: Metadata<'a>,
}

#[derive(Default, Deserialize)]
struct Metadata<'a> {
    #[serde(borrow)]
    labels: Option<&'a RawValue>,
}

fn labels_of(object: Option<&Labelled>) -> StringMap {
    let text = object.and_then(|object| object.metadata.labels).map(RawValue::get);
    text.filter(|text| text.len() <= LABELS_BYTES).and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
}

impl Admission {
    pub fn check_labels(&self, body: &[u8]) -> Result<Response, Malformed> {
        let envelope = Envelope::<Labelled>::open(body)?;
        let (old, mut new) = (labels_of(envelope.old_object.as_ref()), labels_of(envelope.object.as_ref()));
        new.retain(|key, value| old.get(key) != Some(value));
        let kind = envelope.kind_among(CHECKED_KINDS.iter().chain(self.known_kinds()));
        let found = kind.into_iter().flat_map(|kind| IneffectiveLabel::among(kind, &new)).take(FEW);
        let mut response = Response::allow(envelope.uid);
        response.warnings =
            found.map(|label| wording::warning(&format!("[{}] {label}", HazardKind::IneffectiveLabel))).collect();
        Ok(response)
    }
}
