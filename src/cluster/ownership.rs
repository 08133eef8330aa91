//! Writes that leave an object's fields to its deployer.
//!
//! The API server notes which client set each field. Server-side apply, as in Helm 4, then refuses to change a field
//! that another client owns, and never removes one.

use serde::Deserialize;
use serde_json::{Value, json};

use super::write::FIELD_MANAGER;
use super::{Cluster, Error, Problem};
use crate::model::{Meta, PartialObject, Ref, keys};

/// One write changes the fields, and the next gives them up. The rest are for conflicts.
const ATTEMPTS: usize = 8;

/// The entries of an object's `managedFields`.
pub fn managers(object: &Value) -> impl Iterator<Item = &Value> {
    object["metadata"]["managedFields"].as_array().into_iter().flatten()
}

/// Whether a set of fields has any beyond `kept` and Holdfast's own annotations.
fn has_more(fields: &Value, kept: &Value) -> bool {
    let is_own = |name: &str| name == "." || name.strip_prefix("f:").is_some_and(|key| key.starts_with(keys::PREFIX));
    fields.as_object().into_iter().flatten().any(|(name, inner)| match inner.as_object() {
        Some(leaf) if leaf.is_empty() => !is_own(name) && kept[name].is_null(),
        _ => has_more(inner, &kept[name]),
    })
}

impl Cluster {
    /// Applies a merge patch to an object that has just been restored, and notes the time on it. That note is all that
    /// Holdfast then owns.
    pub async fn disown(&self, object: &Ref, mut patch: Value) -> Result<(), Error> {
        let Some(PartialObject { metadata }) = self.get(object).await? else { return Ok(()) };
        patch["metadata"]["annotations"][keys::RESTORED_AT] = json!(self.now());
        let own = json!({"f:metadata": {"f:annotations": {format!("f:{}", keys::RESTORED_AT): {}}}});
        self.patch_unowned(object, &metadata.uid, patch, &own).await
    }

    /// Applies a merge patch to the object with this UID, and leaves Holdfast owning no field but those of `kept`,
    /// which is written as `fieldsV1` is. It must name a field unless the object has another manager, because an object
    /// with none gets one for all of its fields at the next apply.
    pub async fn patch_unowned(&self, object: &Ref, uid: &str, mut patch: Value, kept: &Value) -> Result<(), Error> {
        let own = json!({
            "manager": FIELD_MANAGER, "operation": "Update", "apiVersion": object.kind.api().version,
            "fieldsType": "FieldsV1", "fieldsV1": kept,
        });
        let gone = || Error::new(format!("patch {object}"), Problem::NotFound);
        let mut attempts = 1..ATTEMPTS;
        loop {
            let live: Value = self.get(object).await?.ok_or_else(gone)?;
            let meta = Meta::deserialize(&live["metadata"]).ok().filter(|meta| meta.uid == uid).ok_or_else(gone)?;
            let others = managers(&live).filter(|entry| entry["manager"] != FIELD_MANAGER);
            patch["metadata"]["managedFields"] = others.chain([&own]).cloned().collect();
            let written: Result<Value, Error> = self.patch_as(object.kind, &meta, patch.clone()).await;
            let is_unfinished = written.as_ref().map_or_else(Error::is_conflict, |written| {
                managers(written).any(|entry| entry["manager"] == FIELD_MANAGER && has_more(&entry["fieldsV1"], kept))
            });
            if !is_unfinished || attempts.next().is_none() {
                return written.map(drop);
            }
        }
    }
}
