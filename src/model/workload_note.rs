//! What a workload's deletion leaves on its claims. An uninstall deletes the workload first, and the claim's own review
//! could then no longer see what that meant to it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::application::Application;
use super::group::Group;
use super::{Meta, OwnerRef, TrashScope, keys};

/// The longest annotation that a listed claim is sure to keep in memory.
pub const NOTE_BYTES: usize = 2048;
/// Releases up to 0.4 left the scope, `replica_of` and `scratch_owner` in an annotation each.
const EARLIER_KEYS: [&str; 3] = ["holdfast.dev/workload-trash", "holdfast.dev/replica-of", "holdfast.dev/scratch-of"];

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WorkloadNote {
    pub at: Timestamp,
    /// The trash scope that its workloads' labels gave the claim.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scope: Option<TrashScope>,
    /// For a claim that looks like scratch: the StatefulSet whose replica it belonged to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replica_of: Option<String>,
    /// The scratch owner of the StatefulSet that made the claim.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scratch_owner: Option<OwnerRef>,
    /// Its application, where the claim alone does not show that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub application: Option<Application>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<Group>,
}

impl WorkloadNote {
    /// The note on a claim. It is empty if there is none, or it cannot be read.
    pub fn on(claim: &Meta) -> Self {
        match claim.annotation(keys::WORKLOAD_NOTE) {
            Some(text) if text.len() > NOTE_BYTES => Self::default(),
            Some(text) => serde_json::from_str(text).unwrap_or_default(),
            None => Self::of_earlier_release(claim),
        }
    }

    fn of_earlier_release(claim: &Meta) -> Self {
        let [scope, replica_of, scratch_owner] = EARLIER_KEYS.map(|key| claim.annotation(key));
        let parse = |(scope, at): (&str, &str)| Some((scope.parse().ok()?, at.parse().ok()?));
        let (scope, at) = scope.and_then(|text| text.split_once(' ')).and_then(parse).unzip();
        Self {
            at: at.unwrap_or_default(),
            scope,
            replica_of: replica_of.map(String::from),
            scratch_owner: scratch_owner.and_then(|text| serde_json::from_str(text).ok()),
            ..Self::default()
        }
    }

    pub fn is_empty(&self) -> bool {
        *self == Self { at: self.at, ..Self::default() }
    }

    /// The patch that puts it in a claim's annotations, in place of any earlier note. A group that does not fit is left
    /// out.
    pub fn annotations(&self) -> Value {
        let whole = Some(json!(self).to_string()).filter(|text| text.len() <= NOTE_BYTES);
        let text = whole.unwrap_or_else(|| json!(Self { group: None, ..self.clone() }).to_string());
        let mut patch: Value = EARLIER_KEYS.into_iter().map(|key| (key, Value::Null)).collect();
        patch[keys::WORKLOAD_NOTE] = json!((!self.is_empty()).then_some(text));
        patch
    }
}

#[test]
fn the_notes_of_0_4_are_read_and_replaced() {
    let texts = ["all 2026-01-01T00:00:00Z", "db", r#"{"kind":"Workflow"}"#];
    let annotations = EARLIER_KEYS.into_iter().zip(texts).map(|(key, text)| (key.into(), text.into())).collect();
    let note = WorkloadNote::on(&Meta { annotations, ..Meta::default() });
    assert_eq!((note.scope, note.at.to_string()), (Some(TrashScope::All), "2026-01-01T00:00:00Z".into()));
    assert!(note.replica_of.as_deref() == Some("db") && note.scratch_owner.as_ref().unwrap().kind == "Workflow");

    let patch = note.annotations();
    assert!(EARLIER_KEYS.iter().all(|key| patch.get(key) == Some(&Value::Null)));
    let annotations = [(keys::WORKLOAD_NOTE.into(), patch[keys::WORKLOAD_NOTE].as_str().unwrap().into())].into();
    assert_eq!(WorkloadNote::on(&Meta { annotations, ..Meta::default() }), note);
}
