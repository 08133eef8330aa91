//! Taking a claim away from its pods on purpose, as both restore and replace must.

use std::collections::BTreeSet;

use serde::de::IgnoredAny;

use super::{Error, KeepOptions, Kept, Progress, keep};
use crate::cluster::{self, Access, Problem};
use crate::facts::Reader;
use crate::model::text::few;
use crate::model::{Claim, Kind, Meta, Pod, Record, Ref, Rule, Volume};
use crate::policy::Facts;

pub const fn may(verb: &'static str, kind: Kind, subresource: &'static str) -> Access {
    Access { verb, kind, subresource }
}

const NEEDED: [Access; 9] = [
    may("get", Kind::Volume, ""),
    may("patch", Kind::Volume, ""),
    may("get", Kind::Claim, ""),
    may("patch", Kind::Claim, ""),
    may("delete", Kind::Claim, ""),
    may("list", Kind::Pod, ""),
    may("create", Kind::Pod, "eviction"),
    may("get", Kind::StatefulSet, ""),
    may("patch", Kind::StatefulSet, "status"),
];

/// Asks for everything that any turn of events could need, so that nothing stops half-way for want of it.
pub async fn check_permissions(reader: &Reader, namespace: &str, also: &[Access]) -> Result<(), Error> {
    let mut missing = Vec::new();
    for access in NEEDED.iter().chain(also) {
        let scope = if matches!(access.kind, Kind::Volume | Kind::Namespace) { "" } else { namespace };
        if !reader.cluster.allows(access, scope).await? {
            let resource = format!("{}/{}", access.kind.api().plural, access.subresource);
            missing.push(format!("{} {}", access.verb, resource.trim_end_matches('/')));
        }
    }
    if missing.is_empty() {
        return Ok(());
    }
    let missing = missing.join(", ");
    Err(Error::Refused(format!(
        "you may not {missing}; the chart's ClusterRole holdfast-restore grants what is needed"
    )))
}

/// Finished pods hold a claim too; unscheduled ones do not.
pub async fn holders(reader: &Reader, claim: &Claim) -> Result<Vec<Pod>, cluster::Error> {
    let question =
        |facts: &Facts| Ok(facts.pods_using(claim)?.into_iter().filter(|pod| pod.node().is_some()).cloned().collect());
    reader.answer(&mut Facts::default(), question).await
}

/// The other claims of these pods.
async fn neighbours(reader: &Reader, claim: &Claim, pods: &[&Pod]) -> Result<Vec<Claim>, cluster::Error> {
    let Meta { namespace, name: own, .. } = &claim.metadata;
    let names: BTreeSet<&str> = pods.iter().flat_map(|pod| pod.named_claims()).filter(|name| name != own).collect();
    let question = |facts: &Facts| Ok(facts.claims_named(namespace, &names)?.cloned().collect());
    reader.answer(&mut Facts::default(), question).await
}

/// Whether the claim goes once these pods have: they hold it back from a deletion, or own it.
fn goes_with(claim: &Claim, pods: &[&Pod]) -> bool {
    claim.metadata.is_terminating() || pods.iter().any(|pod| claim.metadata.is_owned_by(&pod.metadata.uid))
}

/// What removing a claim involves.
#[derive(Default)]
pub struct RemovalPlan {
    pub steps: Vec<String>,
    /// The disk of another claim goes into the trash.
    pub keeps: bool,
    /// The other claims of the pods that are evicted.
    pub neighbours: Vec<Ref>,
}

/// Tries the deletion and the evictions as dry runs. `spared` claims are seen to by plans of their own.
pub async fn plan_removal(
    reader: &Reader,
    claim: &Claim,
    spared: &[Ref],
    options: &KeepOptions<'_>,
) -> Result<RemovalPlan, Error> {
    let mut plan = RemovalPlan::default();
    let steps = &mut plan.steps;
    if !claim.metadata.is_terminating() {
        let is_lifted_by_approval = |problem: &Problem| {
            let Problem::Refused { rule: Some(rule), .. } = problem else { return false };
            rule != Rule::Protected.as_str()
        };
        match reader.cluster.delete(&claim.to_ref(), &claim.metadata.uid, true).await {
            Err(error) if !error.is_stale() && !is_lifted_by_approval(&error.problem) => return Err(error.into()),
            _ => steps.push(format!("approve and delete {}", claim.to_ref())),
        }
    }
    let holders = holders(reader, claim).await?;
    let evicted: Vec<&Pod> = holders.iter().filter(|pod| !pod.metadata.is_terminating()).collect();
    for other in neighbours(reader, claim, &evicted).await?.iter().filter(|other| !spared.contains(&other.to_ref())) {
        plan.neighbours.push(other.to_ref());
        if goes_with(other, &evicted)
            && let Some(volume) = keep_or_refuse(reader, other, &KeepOptions { dry_run: true, ..*options }).await?
        {
            steps.push(format!("keep volume {volume} in the trash, as its {} goes with the pod", other.to_ref()));
            plan.keeps = true;
        }
    }
    for pod in evicted {
        match reader.cluster.evict(&pod.to_ref(), &pod.metadata.uid, true).await {
            Err(error) if !error.is_stale() => return Err(error.into()),
            _ if pod.metadata.controller().is_some() || pod.is_finished() => {
                steps.push(format!("evict {}", pod.to_ref()))
            }
            _ => steps.push(format!("evict {}, which has no controller: create it again afterwards", pod.to_ref())),
        }
    }
    Ok(plan)
}

/// The volume that was kept, if one needed to be.
pub async fn keep_or_refuse(
    reader: &Reader,
    claim: &Claim,
    options: &KeepOptions<'_>,
) -> Result<Option<String>, Error> {
    match keep(&reader.cluster, claim, options).await? {
        Kept::Yes { volume, .. } => Ok(Some(volume)),
        Kept::Needless => Ok(None),
        Kept::No(why) => Err(Error::Refused(format!("the disk that {} has now cannot be kept: {why}", claim.to_ref()))),
    }
}

/// Makes sure that the claim's disk is in the trash, and says so the first time. Until the claim is
/// terminating it is kept afresh on every call, because the server undoes a keep that nothing follows.
pub async fn keep_disk(reader: &Reader, claim: &Claim, options: &KeepOptions<'_>) -> Result<Option<Progress>, Error> {
    let volume: Option<Volume> = reader.cluster.get(&Kind::Volume.global(claim.volume().unwrap_or_default())).await?;
    let was_kept = volume.and_then(|volume| Record::in_force_on(&volume).ok()?).is_some_and(|record| {
        record.claim.uid == claim.metadata.uid && (record.replace.is_some() || !options.for_replace)
    });
    if was_kept && claim.metadata.is_terminating() {
        return Ok(None);
    }
    let kept = keep_or_refuse(reader, claim, options).await?.filter(|_| !was_kept);
    Ok(kept.map(|volume| Progress::Did(format!("kept volume {volume} in the trash"))))
}

/// One step towards the claim being gone.
pub async fn advance(reader: &Reader, claim: &Claim, options: &KeepOptions<'_>) -> Result<Progress, Error> {
    let (cluster, object, uid) = (&reader.cluster, claim.to_ref(), &claim.metadata.uid);
    if !claim.metadata.is_terminating() {
        cluster.approve::<IgnoredAny>(&object, uid, Some(options.reason)).await?;
        cluster.delete(&object, uid, false).await?;
        return Ok(Progress::Did(format!("deleted {object}")));
    }
    let pods = holders(reader, claim).await?;
    // Pods name a claim by name. If this one has gone since, they are its successor's.
    if cluster.get::<Claim>(&object).await?.is_none_or(|now| now.metadata.uid != *uid) {
        return Ok(Progress::Waiting(format!("{object} to be made again")));
    }
    let Some(pod) = pods.iter().find(|pod| !pod.metadata.is_terminating()) else {
        return Ok(Progress::Waiting(match pods.is_empty() {
            true => format!("{object} to lose its finalizers ({})", few(&claim.metadata.finalizers)),
            false => format!("{} to stop", few(pods.iter().map(Pod::to_ref))),
        }));
    };
    let reason = format!("its claim went with {}, which was evicted to free {object}", pod.to_ref());
    for other in neighbours(reader, claim, &[pod]).await?.iter().filter(|other| goes_with(other, &[pod])) {
        if let Some(kept) =
            keep_disk(reader, other, &KeepOptions { reason: &reason, for_replace: false, ..*options }).await?
        {
            return Ok(kept);
        }
    }
    match cluster.evict(&pod.to_ref(), &pod.metadata.uid, false).await {
        Ok(()) => Ok(Progress::Did(format!("evicted {}", pod.to_ref()))),
        Err(error) if error.problem.code() == Some(429) => {
            Ok(Progress::Waiting(format!("a disruption budget to let {} go", pod.to_ref())))
        }
        Err(error) => Err(error.into()),
    }
}
