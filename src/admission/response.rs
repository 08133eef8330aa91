//! The AdmissionReview that goes back.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use serde_json::{Value, json};

use super::envelope::API_VERSION;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Response {
    uid: String,
    allowed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) warnings: Vec<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) audit_annotations: BTreeMap<&'static str, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch_type: Option<&'static str>,
}

impl Response {
    pub(super) fn allow(uid: String) -> Self {
        Self { uid, allowed: true, ..Self::default() }
    }

    /// Refuses the request. The rule is also a cause in the status, so that a client need not parse the message.
    pub(super) fn deny(uid: String, rule: &str, message: &str) -> Self {
        let details = json!({"group": "holdfast.dev", "causes": [{"reason": rule}]});
        let status =
            json!({"status": "Failure", "code": 403, "reason": "Forbidden", "message": message, "details": details});
        Self { uid, status: Some(status), ..Self::default() }
    }

    /// Allows the request, with a JSON patch. Never use it for a DELETE: the API server would answer 500.
    pub(super) fn patch(uid: String, operations: &[Value]) -> Self {
        let patch = (!operations.is_empty()).then(|| BASE64_STANDARD.encode(json!(operations).to_string()));
        Self { patch_type: patch.as_ref().map(|_| "JSONPatch"), patch, ..Self::allow(uid) }
    }

    pub fn to_json(&self) -> Vec<u8> {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Outer<'a> {
            api_version: &'static str,
            kind: &'static str,
            response: &'a Response,
        }
        serde_json::to_vec(&Outer { api_version: API_VERSION, kind: "AdmissionReview", response: self })
            .unwrap_or_default()
    }
}
