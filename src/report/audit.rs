//! The audit log: one JSON line per decision, on standard output.
//!
//! Logs outlive releases. A field may be added with a default; anything else needs a new `schema`.

use std::borrow::Cow;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::NonBlockingWriter;
use crate::model::{Decision, Mode, Ref};

pub const SCHEMA: &str = "holdfast.dev/audit/v1";

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AuditRecord<'a> {
    pub schema: Cow<'a, str>,
    pub time: Timestamp,
    /// The review's UID; empty for Holdfast's own actions.
    pub uid: Cow<'a, str>,
    pub user: Cow<'a, str>,
    pub operation: Cow<'a, str>,
    pub resource: Cow<'a, str>,
    pub namespace: Cow<'a, str>,
    pub name: Cow<'a, str>,
    #[serde(default, skip_serializing_if = "str::is_empty")]
    pub object_uid: Cow<'a, str>,
    pub dry_run: bool,
    pub mode: Mode,
    pub decision: Decision,
    /// Present where the mode made the decision more lenient.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub if_enforced: Option<Decision>,
    pub rules: Vec<Cow<'a, str>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub allowed_by: Option<Cow<'a, str>>,
    /// Other claims that it concerns, as `namespace/name`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub claims: Vec<String>,
    pub message: Cow<'a, str>,
    pub duration_micros: u64,
}

impl<'a> AuditRecord<'a> {
    /// An allowed `operation` on `object`, with nothing more to say.
    pub fn new(operation: &'a str, object: &'a Ref, user: &'a str, mode: Mode, time: Timestamp) -> Self {
        Self {
            schema: SCHEMA.into(),
            time,
            uid: "".into(),
            user: user.into(),
            operation: operation.into(),
            resource: object.kind.api().plural.into(),
            namespace: object.namespace.as_str().into(),
            name: object.name.as_str().into(),
            object_uid: "".into(),
            dry_run: false,
            mode,
            decision: Decision::Allow,
            if_enforced: None,
            rules: Vec::new(),
            allowed_by: None,
            claims: Vec::new(),
            message: "".into(),
            duration_micros: 0,
        }
    }
}

pub struct AuditLog(pub NonBlockingWriter);

impl AuditLog {
    pub fn write(&self, record: &AuditRecord) {
        let mut line = Vec::with_capacity(512);
        if serde_json::to_writer(&mut line, record).is_ok() {
            line.push(b'\n');
            if !self.0.send(&line) {
                tracing::warn!("standard output is blocked; dropped an audit record");
            }
        }
    }
}
