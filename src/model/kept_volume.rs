//! KeptVolumes: the view of a kept volume in its claim's namespace, and the place where a team asks for it.
//!
//! The record on the volume is the only truth. The server trusts nothing in a KeptVolume but a stamped request.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::entry::{Phase, State};
use super::text::{digest, printable, printable_document};
use super::units::{after, show_time};
use super::{Entry, Meta, Record, Volume, keys};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct KeptVolume {
    pub metadata: Meta,
    pub spec: Ask,
    pub status: Status,
}

impl AsRef<Meta> for KeptVolume {
    fn as_ref(&self) -> &Meta {
        &self.metadata
    }
}

/// What a team asks for.
#[derive(Clone, Debug, Default, PartialEq, Hash, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Ask {
    pub restore_as: Option<String>,
    pub purge: bool,
    /// The loss was meant.
    pub dismiss: bool,
    /// A duration from the time of the request.
    pub keep_for: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct Status {
    #[serde(flatten)]
    pub view: View,
    /// What a request waits for, or why it was refused.
    pub message: Option<String>,
    /// The last request was refused.
    pub refused: bool,
}

/// What follows from the volume alone, so that every replica writes the same.
#[derive(Clone, Debug, Default, PartialEq, Hash, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct View {
    claim: String,
    size: String,
    state: String,
    kept_by: String,
    kept_at: String,
    expires_at: Option<String>,
    reason: String,
    /// For the commands: the volume as JSON, with its record, and without the address of its disk.
    volume: String,
}

/// Who asked for what, on which object. The webhook writes it. A DiskRequest cannot change, so its stamp needs only the
/// user and the time.
#[derive(Debug, PartialEq, Deserialize, Serialize)]
pub struct StampedRequest {
    pub uid: String,
    pub by: String,
    pub at: Timestamp,
    pub spec: Ask,
}

/// The answer to a request that has no stamp of its own.
pub const UNSTAMPED: &str = "the request came with a copy of this object, or while Holdfast was down; ask again";

impl StampedRequest {
    /// The stamp in an object's annotation, whatever that is for.
    pub fn on(object: &Meta) -> Option<Self> {
        serde_json::from_str(object.annotation(keys::REQUEST)?).ok()
    }
}

impl Ask {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl View {
    pub fn of(entry: &Entry) -> Self {
        let Entry { volume, record, .. } = entry;
        Self {
            claim: record.claim.name.clone(),
            size: volume.spec.capacity.storage.clone(),
            state: entry.phase().to_string(),
            kept_by: printable(&record.kept_by).into(),
            kept_at: show_time(record.kept_at),
            expires_at: entry.expires_at().map(show_time),
            reason: printable(&record.reason).into(),
            volume: printable_document(manifest_for_team(volume, record).to_string()),
        }
    }

    /// Whether it can stay as it is until the entry's restore has ended. That is only moments away once a claim has
    /// been given the volume, and the KeptVolume then goes.
    pub fn can_skip_status_update(&self, entry: &Entry) -> bool {
        let is_handed_over = entry.record.restore.as_ref().is_some_and(|restore| !restore.phase.is_begun());
        self.state == Phase::Restoring.to_string()
            && entry.phase() == Phase::Restoring
            && (is_handed_over || entry.state == State::Returned)
    }

    pub fn has_deadline(&self) -> bool {
        self.expires_at.is_some()
    }

    pub fn volume(&self) -> Option<Volume> {
        serde_json::from_str(&self.volume).ok()
    }
}

/// The fields of a volume that a restore reads. It has no resource version, so it changes only when they do.
fn manifest_for_team(volume: &Volume, record: &Record) -> serde_json::Value {
    let Volume { metadata, spec, status, .. } = volume;
    let own_secrets = volume.mount_secrets().into_iter().filter(|secret| secret.namespace == record.claim.namespace);
    let fields = ["nodeStageSecretRef", "nodePublishSecretRef", "controllerPublishSecretRef"].map(String::from);
    let csi: serde_json::Map<_, _> = fields.into_iter().zip(own_secrets.map(|secret| json!(secret))).collect();
    json!({
        "metadata": {
            "name": metadata.name, "uid": metadata.uid, "creationTimestamp": metadata.creation_timestamp,
            "deletionTimestamp": metadata.deletion_timestamp,
            "labels": {keys::COVERED: volume.is_covered().to_string()},
            "annotations": {keys::TRASH_RECORD: metadata.annotation(keys::TRASH_RECORD)},
        },
        "spec": {
            "capacity": spec.capacity, "accessModes": spec.access_modes, "storageClassName": spec.storage_class_name,
            "volumeMode": spec.volume_mode, "volumeAttributesClassName": spec.volume_attributes_class_name,
            "persistentVolumeReclaimPolicy": spec.policy, "claimRef": spec.claim_ref, "csi": (!csi.is_empty()).then_some(csi),
        },
        "status": {"phase": status.phase},
    })
}

/// A digest of what a KeptVolume shows, and of the UID of the volume that owns it.
pub fn fingerprint(view: &View, owner: &str) -> u64 {
    digest((view, owner))
}

impl KeptVolume {
    /// Its [`fingerprint`], or if it has a request or a finalizer, a digest that the server's answer does not change.
    pub fn fingerprint(&self) -> u64 {
        let Meta { uid, owner_references: owners, finalizers, .. } = &self.metadata;
        match owners.first().filter(|_| !self.has_request() && finalizers.is_empty()) {
            Some(owner) => fingerprint(&self.status.view, &owner.uid),
            None => digest((self.metadata.annotation(keys::REQUEST), &self.spec, uid, owners, finalizers)),
        }
    }

    /// Whether anything has been written to it that the server must look at.
    pub fn has_request(&self) -> bool {
        !self.spec.is_empty() || self.metadata.annotation(keys::REQUEST).is_some()
    }

    /// The stamped request, if there is one. The error says why a request does not count. A request that asks for
    /// nothing calls a restore off.
    pub fn request(&self, lifetime: Duration, now: Timestamp) -> Result<Option<StampedRequest>, &'static str> {
        match StampedRequest::on(&self.metadata)
            .filter(|stamp| stamp.uid == self.metadata.uid && stamp.spec == self.spec)
        {
            None if !self.has_request() => Ok(None),
            None => Err(UNSTAMPED),
            Some(stamp) if now >= after(stamp.at, lifetime) => {
                Err("the request lapsed before a claim was bound; ask again")
            }
            Some(StampedRequest { spec, .. })
                if [spec.restore_as.is_some(), spec.purge, spec.dismiss, spec.keep_for.is_some()]
                    .iter()
                    .filter(|is_asked| **is_asked)
                    .count()
                    > 1 =>
            {
                Err("ask for a restore or a purge, not both, and for anything else by itself")
            }
            stamp => Ok(stamp),
        }
    }
}

#[test]
fn the_crd_has_exactly_the_fields_of_these_types() {
    let chart = holdfast_support::chart::Rendered::new(&json!({}));
    let crd = chart.all("CustomResourceDefinition").find(|crd| crd["spec"]["names"]["kind"] == "KeptVolume").unwrap();
    let schema = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"];
    for (part, fields) in [("spec", json!(Ask::default())), ("status", json!(Status::default()))] {
        let types = |object: &serde_json::Value, is_boolean: fn(&serde_json::Value) -> bool| {
            Vec::from_iter(object.as_object().unwrap().iter().map(|(name, field)| (name.clone(), is_boolean(field))))
        };
        let declared = types(&schema["properties"][part]["properties"], |field| field["type"] == "boolean");
        assert_eq!(declared, types(&fields, serde_json::Value::is_boolean));
    }
}
