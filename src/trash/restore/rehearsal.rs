//! Checks that the user could carry a plan out: the permissions, the quotas, and its writes as dry runs.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use serde_json::json;

use super::AT_ONCE;
use crate::model::Kind;
use crate::model::record::SavedClaim;
use crate::policy::restore::{Action, DiskPlan, Plan};
use crate::trash::permissions::{self, ROLE_HINT, may};
use crate::trash::{Error, Trash, obstacles};

/// Checks what any restore into these namespaces needs. It comes before the plan, whose reads need some of that too.
pub async fn check_permissions(trash: Trash<'_>, namespaces: BTreeSet<&str>) -> Result<(), Error> {
    let needed = [permissions::to_remove_claims(trash.role), vec![may("create", Kind::Claim, "")]].concat();
    for namespace in namespaces {
        permissions::check(&trash.reader.cluster, namespace, &needed, ROLE_HINT).await?;
    }
    Ok(())
}

pub async fn rehearse(trash: Trash<'_>, plan: &Plan) -> Result<(), Error> {
    if !plan.namespaces.is_empty() {
        permissions::check(&trash.reader.cluster, "", &[may("create", Kind::Namespace, "")], ROLE_HINT).await?;
    }
    let is_to_be_made = |namespace: &String| plan.namespaces.iter().any(|planned| planned.name == *namespace);
    let creating = plan.disks.iter().filter(|disk| disk.creates_claim() && !is_to_be_made(&disk.goal.target.namespace));
    for (namespace, disks) in creating.into_group_map_by(|disk| &disk.goal.target.namespace) {
        let demands = disks.iter().flat_map(|disk| disk.demands()).collect_vec();
        obstacles::check_quotas(&trash.reader.cluster, namespace, &demands).await?;
        stream::iter(disks).map(Ok).try_for_each_concurrent(AT_ONCE, |disk| rehearse_claim(trash, disk)).await?;
    }
    stream::iter(&plan.disks).map(Ok).try_for_each_concurrent(AT_ONCE, |disk| rehearse_disk(trash, disk)).await
}

/// Finds what else would refuse the claim, such as a LimitRange or a policy.
async fn rehearse_claim(trash: Trash<'_>, DiskPlan { source, goal, .. }: &DiskPlan) -> Result<(), Error> {
    let (target, SavedClaim { labels, annotations, .. }) = (&goal.target, source.record.restored_claim());
    let metadata = json!({"name": target.name, "labels": labels, "annotations": annotations});
    let claim = json!({"metadata": metadata, "spec": source.claim_spec()});
    match trash.reader.cluster.rehearse_creation(Kind::Claim, &target.namespace, claim).await {
        // The quota still counts the claim in the way.
        Err(error) if goal.agreed_occupant.is_some() && error.exceeds_quota() => Ok(()),
        result => Ok(result.map(drop)?),
    }
}

async fn rehearse_disk(trash: Trash<'_>, disk: &DiskPlan) -> Result<(), Error> {
    let cluster = &trash.reader.cluster;
    for action in &disk.actions {
        let (needed, hint): (&[_], &str) = match action {
            Action::MoveToTwin { .. } => (
                &[may("create", Kind::Volume, "")],
                "the volume is terminating, so its disk needs a new one, which takes a cluster's administrator",
            ),
            Action::HoldPod(_) => (
                &[may("get", Kind::Pod, ""), may("patch", Kind::Pod, "")],
                "the disk does not fit its claim template, so its pod must be held; or restore it --as another name",
            ),
            Action::Stop { with_siblings: true, .. } => {
                (&[may("delete", Kind::Pod, "")], "replicas that are restored together are deleted, not evicted")
            }
            _ => continue,
        };
        permissions::check(cluster, &disk.goal.target.namespace, needed, hint).await?;
    }
    for removal in &disk.removals {
        let evicted = if disk.goal.has_siblings { &[][..] } else { &removal.evicted };
        obstacles::check_removal(cluster, &removal.claim, evicted).await?;
    }
    Ok(())
}
