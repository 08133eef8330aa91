//! The two writes to a volume. Each changes the record and the reclaim policy together, and only if the
//! volume is as it was read, so that no two writers can leave them at odds.

use serde_json::{Value, json};

use crate::cluster::{Cluster, Error, Problem};
use crate::model::{Kind, ReclaimPolicy, Record, Volume, keys};

/// Sets `Retain`, writes the record, and changes whatever else `spec` says.
pub async fn save(cluster: &Cluster, volume: &Volume, record: &Record, mut spec: Value) -> Result<(), Error> {
    let text =
        record.encode().map_err(|_| Error { action: "encode a record".into(), problem: Problem::Undecodable })?;
    spec["persistentVolumeReclaimPolicy"] = json!(ReclaimPolicy::Retain);
    let metadata =
        json!({"labels": {keys::KEPT_FROM: record.claim.namespace}, "annotations": {keys::TRASH_RECORD: text}});
    write(cluster, volume, json!({"metadata": metadata, "spec": spec})).await
}

/// Puts the reclaim policy back and drops the record. For a Released volume, that is what destroys the disk.
pub async fn put_policy_back(cluster: &Cluster, volume: &Volume, record: &Record) -> Result<(), Error> {
    let mut patch = json!({"metadata": {"labels": {keys::KEPT_FROM: null}, "annotations": {keys::TRASH_RECORD: null}}});
    if record.policy.destroys() && !volume.spec.policy.destroys() {
        patch["spec"] = json!({"persistentVolumeReclaimPolicy": record.policy});
    }
    write(cluster, volume, patch).await
}

async fn write(cluster: &Cluster, volume: &Volume, patch: Value) -> Result<(), Error> {
    cluster.patch::<serde::de::IgnoredAny>(Kind::Volume, &volume.metadata, patch).await.map(drop)
}
