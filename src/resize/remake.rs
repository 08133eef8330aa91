//! Gives a StatefulSet its new template.

use std::time::Duration;

use serde_json::{Value, json};

use super::{read_saved, refused, workload};
use crate::cluster::{self, Cluster, FIELD_MANAGER, Query, managers, unless};
use crate::model::saved_set::{Resize, SavedSet};
use crate::model::units::after;
use crate::model::workload::RetentionPolicy;
use crate::model::{Kind, Meta, PartialObject};
use crate::policy::resize::Refusal;
use crate::trash::{self, Error, Progress};

const RETENTION: &str = "persistentVolumeClaimRetentionPolicy";
/// The garbage collector frees only the pods that it knows a set to have adopted, and deletes the rest
/// (kubernetes#131284). So a set that has only just been made is left this long.
const ADOPTS_WITHIN: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq)]
pub enum Remake {
    /// The API server lets a template change.
    ByUpdate,
    /// The set is saved, deleted without its pods and claims, and created again.
    AroundItsPods,
}

fn update(resize: &Resize, manifest: &Value) -> Value {
    json!({"spec": {"volumeClaimTemplates": resize.templates_of(manifest)}})
}

impl Remake {
    /// Finds out how the template can be changed, and tries each write as a dry run.
    pub(super) async fn rehearse(cluster: &Cluster, resize: &Resize, manifest: &Value) -> Result<Self, Error> {
        let (set, namespace) = (workload(manifest), &resize.set.namespace);
        let is_immutable = |error: &cluster::Error| error.problem.code() == Some(422);
        if unless(is_immutable, cluster.merge(&resize.set, update(resize, manifest), true).await)?.is_some() {
            return Ok(Self::ByUpdate);
        }
        let (saved, mut successor) =
            (SavedSet { manifest: manifest.clone(), inherited: Vec::new() }, resize.successor_of(manifest));
        cluster.rehearse_creation(Kind::ConfigMap, namespace, resize.config_map(&saved)).await?;
        cluster.orphan(Kind::StatefulSet, &Meta { resource_version: String::new(), ..set.metadata }, true).await?;
        // A quota still counts the old set.
        unless(
            cluster::Error::exceeds_quota,
            cluster.rehearse_creation(Kind::StatefulSet, namespace, successor.clone()).await,
        )?;
        // Only a name that is free shows what the set would be stored as.
        successor["metadata"] = json!({"generateName": "holdfast-check-", "labels": manifest["metadata"]["labels"]});
        match cluster.rehearse_creation(Kind::StatefulSet, namespace, successor).await {
            Ok(Some(stored)) if stored["spec"]["template"] != manifest["spec"]["template"] => {
                Err(refused(&resize.set, Refusal::PodsWouldRestart))
            }
            _ => Ok(Self::AroundItsPods),
        }
    }

    /// Takes the next step.
    pub async fn step(self, cluster: &Cluster, resize: &Resize) -> Result<Progress, Error> {
        let (object, earlier) = (&resize.set, read_saved(cluster, &resize.set).await?);
        let Some(live) = cluster.get::<Value>(object).await? else {
            let (.., saved) = earlier.ok_or_else(|| trash::Refusal::Gone(object.clone()))?;
            cluster
                .create_if_missing(Kind::StatefulSet, &object.namespace, resize.successor_of(&saved.manifest))
                .await?;
            return Ok(Progress::Did(format!("created {object} again")));
        };
        let set = workload(&live);
        match earlier {
            None if resize.is_declared_by(&set) => Ok(Progress::Finished),
            None if self == Self::ByUpdate => {
                cluster.patch_unowned(object, &set.metadata.uid, update(resize, &live), &json!({})).await?;
                Ok(Progress::Did(format!("updated {object}")))
            }
            None => {
                let saved = SavedSet { inherited: inherited_labels(cluster, &live).await?, manifest: live };
                cluster.create_if_missing(Kind::ConfigMap, &object.namespace, resize.config_map(&saved)).await?;
                Ok(Progress::Did(format!("saved {object} in {}", Resize::config_map_of(object))))
            }
            Some((map, _, saved)) if saved.manifest["metadata"]["uid"] == *set.metadata.uid => {
                delete(cluster, resize, &map.metadata, saved, live).await
            }
            Some((map, _, saved)) => finish(cluster, resize, &map.metadata, &saved, &live).await,
        }
    }
}

/// The labels that Holdfast hands down to the set's claims when the set is orphaned.
async fn inherited_labels(cluster: &Cluster, manifest: &Value) -> Result<Vec<(String, String)>, Error> {
    let set = workload(manifest);
    let pick = |PartialObject { metadata }| {
        let labels = set.refers_to(&metadata.name).then(|| set.metadata.labels_to_hand_down(&metadata))?;
        Some(labels.into_keys().map(|key| (key, metadata.name.clone())).collect::<Vec<_>>())
    };
    Ok(cluster.list(&Query::new(Kind::Claim, &set.metadata.namespace).metadata_only(), pick).await?.concat())
}

/// The steps from a saved set to one that has gone.
async fn delete(
    cluster: &Cluster,
    resize: &Resize,
    map: &Meta,
    saved: SavedSet,
    mut live: Value,
) -> Result<Progress, Error> {
    let (object, set) = (&resize.set, workload(&live));
    if set.metadata.is_terminating() {
        return Ok(Progress::Waiting(format!("the garbage collector to free the pods of {object}")));
    }
    if set.metadata.creation_timestamp.is_some_and(|at| cluster.now() < after(at, ADOPTS_WITHIN)) {
        return Ok(Progress::Waiting(format!("{object} to settle, as it is new")));
    }
    // Its controller could otherwise make itself a claim's owner again, just after the garbage collector has freed that.
    if set.spec.retention.when_deleted == RetentionPolicy::Delete {
        cluster
            .patch(Kind::StatefulSet, &set.metadata, json!({"spec": {RETENTION: {"whenDeleted": "Retain"}}}))
            .await?;
        return Ok(Progress::Did(format!("had {object} let go of its claims")));
    } else if !set.is_observed() {
        return Ok(Progress::Waiting(format!("the controller to see {object}")));
    }
    live["spec"][RETENTION]["whenDeleted"] = saved.manifest["spec"][RETENTION]["whenDeleted"].clone();
    // Someone has changed the set since it was saved, as an autoscaler does.
    if resize.successor_of(&live) != resize.successor_of(&saved.manifest) {
        live["metadata"]["managedFields"] =
            managers(&live).filter(|it| it["manager"] != FIELD_MANAGER).cloned().collect();
        let again = resize.config_map(&SavedSet { manifest: live, ..saved });
        cluster.patch(Kind::ConfigMap, map, json!({"data": again["data"]})).await?;
        return Ok(Progress::Did(format!("saved {object} again, as it has changed")));
    }
    cluster.orphan(Kind::StatefulSet, &set.metadata, false).await?;
    Ok(Progress::Did(format!("deleted {object}, and left its pods and claims")))
}

/// The steps after the set has been created again, by a resize or by a deployer.
async fn finish(
    cluster: &Cluster,
    resize: &Resize,
    map: &Meta,
    saved: &SavedSet,
    live: &Value,
) -> Result<Progress, Error> {
    let (object, set) = (&resize.set, workload(live));
    let is_own = |entry: &&Value| entry["manager"] == FIELD_MANAGER && entry["subresource"].is_null();
    // Whoever creates an object owns its fields, and server-side apply then refuses to change them.
    if managers(live).any(|entry| is_own(&entry)) {
        let is_same =
            |a: &Value, b: &Value| ["manager", "operation", "subresource"].iter().all(|field| a[field] == b[field]);
        let earlier = managers(&saved.manifest).filter(|old| !managers(live).any(|new| is_same(old, new)));
        // An empty list would change nothing, and one empty entry clears it.
        let mut entries: Vec<Value> = managers(live).chain(earlier).filter(|it| !is_own(it)).cloned().collect();
        entries.extend(entries.is_empty().then(|| json!({})));
        cluster.patch(Kind::StatefulSet, &set.metadata, json!({"metadata": {"managedFields": entries}})).await?;
        return Ok(Progress::Did(format!("gave {object} back to its field managers")));
    }
    for (key, claim) in saved.inherited.iter().filter(|(key, _)| set.metadata.label(key).is_some()) {
        let (claim, unlabel) =
            (Kind::Claim.named(&object.namespace, claim), json!({"metadata": {"labels": {key: null}}}));
        unless(cluster::Error::is_stale, cluster.merge(&claim, unlabel, false).await)?;
    }
    unless(cluster::Error::is_stale, cluster.delete(&map.to_ref(Kind::ConfigMap), &map.uid, false).await)?;
    match resize.is_declared_by(&set) {
        true => Ok(Progress::Finished),
        false => Err(refused(object, Refusal::RemadeSmaller)),
    }
}
