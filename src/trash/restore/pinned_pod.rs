//! Keeps a StatefulSet from making a claim that cannot bind to the reserved volume, and so would get an empty disk.
//!
//! The set makes claims only for a replica that has no pod. So a finalizer keeps the stopped pod's object until the
//! restored claim exists. That object also holds the old claim, whose protection is lifted once the pod has stopped.

use serde::de::IgnoredAny;
use serde_json::json;

use crate::model::{Claim, Kind, Meta, PartialObject, Ref, keys};
use crate::trash::{Error, Progress, Trash};

/// Holds the pod, and later frees the claim from it. None if the claim's usual removal should go on.
pub async fn hold(trash: Trash<'_>, pod: &Ref, claim: &Claim) -> Result<Option<Progress>, Error> {
    let cluster = &trash.reader.cluster;
    let Some(PartialObject { metadata }) = cluster.get(pod).await?.filter(|_| !trash.is_server()) else {
        return Ok(None);
    };
    if !metadata.has_finalizer(keys::RESTORING) && !metadata.is_terminating() {
        let finalizers = [&metadata.finalizers[..], &[keys::RESTORING.into()]].concat();
        cluster.patch::<IgnoredAny>(Kind::Pod, &metadata, json!({"metadata": {"finalizers": finalizers}})).await?;
        return Ok(Some(Progress::Did(format!("held {pod}"))));
    }
    // Only the kubelet's last delete, which sets the grace period to zero, says that the disk is unmounted.
    let has_stopped = metadata.has_finalizer(keys::RESTORING) && metadata.deletion_grace_period_seconds == Some(0);
    if !has_stopped
        || !claim.metadata.is_terminating()
        || !claim.metadata.has_finalizer(keys::CLAIM_PROTECTION)
        || trash.holders(claim).await?.iter().any(|holder| holder.metadata.uid != metadata.uid)
    {
        return Ok(None);
    }
    let approved: PartialObject =
        cluster.approve(&claim.to_ref(), &claim.metadata.uid, Some("its pod has stopped")).await?;
    remove_finalizer(trash, Kind::Claim, &approved.metadata, keys::CLAIM_PROTECTION).await?;
    Ok(Some(Progress::Did(format!("freed {} from the stopped {pod}", claim.to_ref()))))
}

/// Lets the pod's object go. None if it is not held.
pub async fn let_go(trash: Trash<'_>, pod: &Ref) -> Result<Option<Progress>, Error> {
    let found: Option<PartialObject> = trash.reader.cluster.get(pod).await?;
    let Some(held) = found.filter(|found| found.metadata.has_finalizer(keys::RESTORING)) else { return Ok(None) };
    // Once the restore is finished, no run of the command would come back for the pod.
    if trash.is_server() {
        return Ok(Some(Progress::Waiting(format!("`holdfast restore` to let {pod} go"))));
    }
    remove_finalizer(trash, Kind::Pod, &held.metadata, keys::RESTORING).await?;
    Ok(Some(Progress::Did(format!("let {pod} go"))))
}

async fn remove_finalizer(trash: Trash<'_>, kind: Kind, object: &Meta, finalizer: &str) -> Result<(), Error> {
    let others: Vec<&String> = object.finalizers.iter().filter(|held| *held != finalizer).collect();
    trash.reader.cluster.patch::<IgnoredAny>(kind, object, json!({"metadata": {"finalizers": others}})).await?;
    Ok(())
}
