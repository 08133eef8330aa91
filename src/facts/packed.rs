//! The few fields of a claim, a volume or a pod that `status` reads, as one short text. That takes a fraction of the
//! memory of the object, which a large cluster has hundreds of thousands of.

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::model::claim::ClaimSpec;
use crate::model::meta::StringMap;
use crate::model::{Claim, Config, Mark, Meta, Pod, Volume, keys};

pub struct Packed(Box<str>);

impl Packed {
    fn new(meta: &Meta, is_read: impl Fn(&str) -> bool, spec: Value, phase: &str) -> Self {
        let (labels, annotations) = (only(&meta.labels, &is_read), only(&meta.annotations, &is_read));
        let metadata = json!({
            "name": meta.name, "namespace": meta.namespace, "uid": meta.uid, "labels": labels, "annotations": annotations,
            "creationTimestamp": meta.creation_timestamp, "deletionTimestamp": meta.deletion_timestamp,
            "ownerReferences": meta.owner_references,
        });
        let mut value = json!({"metadata": metadata, "spec": spec, "status": {"phase": phase}});
        prune(&mut value);
        Self(value.to_string().as_str().into())
    }

    pub fn unpack<T: DeserializeOwned + Default>(&self) -> T {
        serde_json::from_str(&self.0).unwrap_or_default()
    }

    pub fn claim(Claim { metadata, spec, status, .. }: &Claim, config: &Config) -> Self {
        let ClaimSpec { resources, volume_name, storage_class_name, .. } = spec;
        let spec = json!({"resources": resources, "volumeName": volume_name, "storageClassName": storage_class_name});
        Self::new(metadata, |key| config.trash.scratch.reads(key) || key == keys::SELECTED_NODE, spec, &status.phase)
    }

    pub fn volume(volume @ Volume { metadata, spec, status, .. }: &Volume) -> Self {
        // A mark's record is large. It is dropped unless it says something that the labels and the config do not.
        let needs_mark =
            metadata.is_terminating() || Mark::stored_on(volume).is_some_and(|mark| !mark.rests_on.is_empty());
        let spec = json!({
            "capacity": spec.capacity, "storageClassName": spec.storage_class_name, "claimRef": spec.claim_ref,
            "persistentVolumeReclaimPolicy": spec.policy, "nodeAffinity": spec.node_affinity,
        });
        let is_read = |key: &str| {
            [keys::VCLUSTER_FAKE, keys::VCLUSTER_HOST].contains(&key) || (needs_mark && key == keys::COVERED_RECORD)
        };
        Self::new(metadata, is_read, spec, &status.phase)
    }

    pub fn pod(Pod { metadata, spec, status }: &Pod) -> Self {
        let volumes = spec.volumes.iter().filter_map(|volume| match volume.claim() {
            Some(claim) => Some(json!({"persistentVolumeClaim": {"claimName": claim}})),
            None => volume.is_ephemeral().then(|| json!({"name": volume.name, "ephemeral": true})),
        });
        let spec = json!({"nodeName": spec.node_name, "volumes": volumes.collect::<Value>()});
        Self::new(metadata, |_| true, spec, &status.phase)
    }
}

/// Holdfast's own keys, apart from a mark's record, and those that `is_read` picks.
fn only(map: &StringMap, is_read: impl Fn(&str) -> bool) -> Value {
    let is_kept = |key: &str| is_read(key) || (key.starts_with(keys::PREFIX) && key != keys::COVERED_RECORD);
    map.iter().filter(|(key, _)| is_kept(key)).map(|(key, value)| (key, value.as_str())).collect()
}

/// Drops the fields that are empty, since they decode as that anyway. A label may have an empty value.
fn prune(value: &mut Value) {
    let Value::Object(fields) = value else { return };
    fields.iter_mut().filter(|(name, _)| *name != "labels").for_each(|(_, field)| prune(field));
    fields.retain(|_, field| ![Value::Null, json!(""), json!([]), json!({})].contains(field));
}
