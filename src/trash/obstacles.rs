//! What would leave a restore or replace stuck after it has stopped a pod. Each is found before the first write.

use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::core::Selector;
use serde_json::Value;

use super::{Error, Refusal};
use crate::cluster::{Cluster, Problem, Query, if_allowed};
use crate::model::quota::{Demand, Quota};
use crate::model::{Claim, Kind, Meta, PartialObject, Pod, Ref, Rule, VolumeSnapshot, keys};

const CLONE_SOURCE: &str = "provisioner.storage.kubernetes.io/cloning-protection";
/// The finalizers that are no obstacle: Kubernetes or the restore removes them once the claim's pods are gone.
const PASSING: [&str; 4] = [keys::RESTORING, keys::CLAIM_PROTECTION, keys::ORPHAN, "foregroundDeletion"];

/// Looks for what would hold the claim or its pods, and tries the deletion and the evictions as dry runs.
pub async fn check_removal(cluster: &Cluster, claim: &Claim, evicted: &[Pod]) -> Result<(), Error> {
    check_finalizers(cluster, claim).await?;
    if !claim.metadata.is_terminating()
        && let Err(error) = cluster.delete(&claim.to_ref(), &claim.metadata.uid, true).await
        && !error.is_stale()
        // An approval lifts any other of Holdfast's refusals.
        && !matches!(&error.problem, Problem::Refused { rule: Some(rule), .. } if rule != Rule::Protected.as_str())
    {
        return Err(error.into());
    }
    check_evictions(cluster, evicted).await
}

/// Refuses if the namespace's quotas have no room for all of these together. One that may not be read is left to the
/// API server.
pub async fn check_quotas(cluster: &Cluster, namespace: &str, demands: &[Demand]) -> Result<(), Error> {
    let excesses = cluster.list(&Query::new(Kind::Quota, namespace), |quota: Quota| quota.excess(demands)).await;
    if_allowed(excesses)?.into_iter().flatten().next().map_or(Ok(()), |why| Err(why.into()))
}

/// Refuses if another controller's finalizer will hold the claim once its pods are gone.
async fn check_finalizers(cluster: &Cluster, claim: &Claim) -> Result<(), Error> {
    let (object, meta) = (claim.to_ref(), &claim.metadata);
    for (index, finalizer) in meta.finalizers.iter().enumerate().filter(|(_, name)| !PASSING.contains(&name.as_str())) {
        let pending = match finalizer.as_str() {
            CLONE_SOURCE => pending_clones(cluster, claim).await?,
            keys::SNAPSHOT_SOURCE => pending_snapshots(cluster, claim).await?,
            _ => Vec::new(),
        };
        if !pending.is_empty() {
            return Err(Refusal::IsSource { claim: object, pending }.into());
        }
        // The provisioner leaves this one on after a clone has finished, and takes it off at the deletion.
        if finalizer != CLONE_SOURCE {
            return Err(Refusal::Finalizer { claim: object, index, name: finalizer.clone() }.into());
        }
    }
    Ok(())
}

async fn pending_clones(cluster: &Cluster, source: &Claim) -> Result<Vec<Ref>, Error> {
    let is_source = |from: &Value| from["kind"] == "PersistentVolumeClaim" && from["name"] == *source.metadata.name;
    let pick = |claim: Claim| {
        (!claim.is_bound() && claim.spec.data_source.as_ref().is_some_and(is_source)).then(|| claim.to_ref())
    };
    Ok(cluster.list(&Query::new(Kind::Claim, &source.metadata.namespace), pick).await?)
}

async fn pending_snapshots(cluster: &Cluster, source: &Claim) -> Result<Vec<Ref>, Error> {
    let Meta { namespace, name, .. } = &source.metadata;
    let pick = |found: VolumeSnapshot| {
        (found.claim() == Some(name) && !found.is_ready()).then(|| found.metadata.to_ref(Kind::Snapshot))
    };
    Ok(if_allowed(cluster.list(&Query::new(Kind::Snapshot, namespace), pick).await)?.unwrap_or_default())
}

/// Refuses if a disruption budget keeps any of these pods, or lets only some of them go. They must all stop before
/// their claim can.
async fn check_evictions(cluster: &Cluster, pods: &[Pod]) -> Result<(), Error> {
    for pod in pods {
        let Err(error) = cluster.evict(&pod.to_ref(), &pod.metadata.uid, true).await else { continue };
        match error.problem.disruption_budget() {
            Some(name) => {
                let budget = Kind::DisruptionBudget.named(&pod.metadata.namespace, name);
                return Err(Refusal::BudgetKeepsPod { budget, pod: pod.to_ref() }.into());
            }
            None if error.is_stale() => {}
            None => return Err(error.into()),
        }
    }
    let ready: Vec<&Pod> = pods.iter().filter(|pod| pod.is_ready()).collect();
    let [first, _, ..] = ready.as_slice() else { return Ok(()) };
    let namespace = &first.metadata.namespace;
    let budgets = if_allowed(cluster.list(&Query::new(Kind::DisruptionBudget, namespace), Some).await)?;
    for PodDisruptionBudget { metadata, spec, status } in budgets.unwrap_or_default() {
        let allowed = status.map_or(0, |status| status.disruptions_allowed as usize);
        let selector = spec.and_then(|spec| Selector::try_from(spec.selector?).ok());
        let Some(selector) = selector.filter(|_| allowed < ready.len()) else { continue };
        let query = Query::new(Kind::Pod, namespace).labels(selector.to_string()).metadata_only();
        let is_evicted =
            |found: PartialObject| ready.iter().any(|pod| pod.metadata.uid == found.metadata.uid).then_some(());
        let covered = cluster.list(&query, is_evicted).await?.len();
        if covered > allowed {
            let budget = Kind::DisruptionBudget.named(namespace, &metadata.name.unwrap_or_default());
            return Err(Refusal::BudgetTooSmall { budget, allowed, covered }.into());
        }
    }
    Ok(())
}
