//! The writes to a volume. Each changes the record and the reclaim policy together, and only if the volume is as
//! it was read, so that no two writers can leave them at odds.

use serde_json::{Value, json};

use super::cap;
use crate::cluster::{Cluster, Error, Problem};
use crate::model::record::RecordState;
use crate::model::units::{after, until};
use crate::model::{Kind, PartialObject, ReclaimPolicy, Record, Volume, keys};

/// Sets `Retain` and writes the record.
pub async fn save(cluster: &Cluster, volume: &Volume, record: &Record) -> Result<(), Error> {
    write(cluster, volume, saving(record)?).await
}

/// As [`save`], and reserves the volume for the next claim of the name that the record's restore gives.
pub async fn reserve(cluster: &Cluster, volume: &Volume, record: &Record) -> Result<(), Error> {
    let (mut patch, claim) = (saving(record)?, record.restore_target().unwrap_or_else(|| record.claim.to_ref()));
    // Never the UID of a claim that is bound elsewhere: the controller would clear `claimRef`.
    patch["spec"]["claimRef"] =
        json!({"namespace": claim.namespace, "name": claim.name, "uid": null, "resourceVersion": null});
    write(cluster, volume, patch).await
}

/// Undoes [`reserve`]: the volume is back in the trash, and its time there starts again. After a team's restore that
/// time goes on from where it stood, since a team may not extend it.
pub async fn withdraw(cluster: &Cluster, volume: &Volume, record: &Record) -> Result<(), Error> {
    let asked = record.restore.as_ref().filter(|restore| restore.asked_by.is_some()).zip(record.released_at);
    let released_at = asked.map(|(restore, released_at)| after(released_at, until(cluster.now(), restore.started_at)));
    let mut patch = saving(&Record { released_at, restore: None, ..record.clone() })?;
    patch["spec"]["claimRef"] = saved_claim_ref(record);
    write(cluster, volume, patch).await
}

/// Puts back the reclaim policy and the provisioner's finalizer, and drops the record. **For a volume whose claim is
/// gone, this destroys the disk.** `mark` is an annotation to set to the present time.
pub async fn put_policy_back(
    cluster: &Cluster,
    volume: &Volume,
    record: &Record,
    mark: Option<&str>,
) -> Result<(), Error> {
    let mut patch = json!({"metadata": {"labels": {keys::KEPT_FROM: null}, "annotations": {keys::TRASH_RECORD: null}}});
    if let Some(mark) = mark {
        patch["metadata"]["annotations"][mark] = json!(cluster.now());
    }
    if record.policy.destroys() && !volume.spec.policy.destroys() {
        patch["spec"] = json!({"persistentVolumeReclaimPolicy": record.policy});
        // A provisioner destroys only a volume that is Released.
        if record.state(volume) == RecordState::Reserved {
            patch["spec"]["claimRef"] = saved_claim_ref(record);
        }
        // It adds its finalizer again only to a Bound volume. Without it, a deleted object leaves its disk behind.
        if !volume.metadata.is_terminating() {
            let lost = record.finalizers.iter().filter(|finalizer| !volume.metadata.has_finalizer(finalizer));
            patch["metadata"]["finalizers"] = json!(volume.metadata.finalizers.iter().chain(lost).collect::<Vec<_>>());
        }
    }
    write(cluster, volume, patch).await
}

fn saving(record: &Record) -> Result<Value, Error> {
    let text =
        record.encode().map_err(|_| Error { action: "encode a record".into(), problem: Problem::Undecodable })?;
    let annotations = json!({keys::TRASH_RECORD: text, keys::PURGED_AT: null, keys::SET_BACK_AT: null});
    Ok(json!({
        "metadata": {"labels": {keys::KEPT_FROM: record.claim.namespace}, "annotations": annotations},
        "spec": {"persistentVolumeReclaimPolicy": ReclaimPolicy::Retain},
    }))
}

fn saved_claim_ref(Record { claim, .. }: &Record) -> Value {
    json!({"namespace": claim.namespace, "name": claim.name, "uid": claim.uid})
}

async fn write(cluster: &Cluster, volume: &Volume, patch: Value) -> Result<(), Error> {
    let written: PartialObject = cluster.patch(Kind::Volume, &volume.metadata, patch).await?;
    cap::note_version(&written.metadata);
    Ok(())
}
