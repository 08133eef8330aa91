//! What wants a claim, and whether a pod or a claim's owner is on its way out.

use super::verdict::{Blocker, Stop};
use super::{Facts, Known, Need, Object, each};
use crate::model::workload::RetentionPolicy;
use crate::model::{Claim, Kind, OwnerRef, Pod, Ref, Workload};

/// The longest chain of controllers that is followed. No real one is longer; a forged cycle of owners ends here.
const LONGEST_CHAIN: usize = 4;

/// How an object stands to its owner.
enum Link {
    Present,
    /// Gone or being deleted, and taking the dependent with it.
    Leaving,
    Orphaning,
}

fn link(facts: &Facts, dependent: &Ref, owner: &OwnerRef, owner_ref: &Ref) -> Known<Link> {
    match facts.lifecycle(owner_ref)?.filter(|live| live.uid == owner.uid) {
        Some(live) if !live.is_terminating => return Ok(Link::Present),
        Some(live) if live.is_orphaning => return Ok(Link::Orphaning),
        _ => {}
    }
    // An orphaning deletion may have finished since the dependent was read. It drops the owner references
    // before it lets the owner go, so a second read tells the two apart.
    let again = facts.read(Need::Again(dependent.clone()))?.first().map(Object::lifecycle);
    let is_orphan =
        again.is_some_and(|again| !again.is_terminating && again.owners.iter().all(|still| still.uid != owner.uid));
    Ok(if is_orphan { Link::Orphaning } else { Link::Leaving })
}

/// A pod that will stay, with its built-in controllers from the nearest to the topmost.
pub struct LivePod<'a> {
    pub pod: &'a Pod,
    pub controllers: Vec<&'a Workload>,
}

impl LivePod<'_> {
    /// What to stop for the pod to go and not come back.
    pub fn blocker(&self) -> Blocker {
        match self.controllers.last() {
            // Suspending a CronJob does not stop the Job that it has started.
            Some(top) if top.kind == Kind::CronJob => Blocker { stop: Stop::Delete, ..blocker(top, None) },
            Some(top) => blocker(top, None),
            None => Blocker { object: self.pod.to_ref(), ordinal: None, stop: Stop::Delete, takes_claims: false },
        }
    }
}

/// Chooses a way to stop the workload: one that takes no claim with it, and that can be undone, if there is one.
fn blocker(workload: &Workload, ordinal: Option<u32>) -> Blocker {
    let retention = workload.spec.retention;
    let [scaling_takes, deletion_takes] =
        [retention.when_scaled, retention.when_deleted].map(|policy| policy == RetentionPolicy::Delete);
    let stop = match workload.kind {
        Kind::StatefulSet if scaling_takes && !deletion_takes => Stop::Delete,
        Kind::StatefulSet | Kind::Deployment | Kind::ReplicaSet | Kind::ReplicationController => Stop::ScaleToZero,
        Kind::CronJob => Stop::Suspend,
        _ => Stop::Delete,
    };
    Blocker { object: workload.to_ref(), ordinal, stop, takes_claims: scaling_takes && deletion_takes }
}

/// The StatefulSets that want the claim's ordinal.
pub fn sets_wanting(facts: &Facts, claim: &Claim) -> Known<Vec<Blocker>> {
    let sets = facts.sets_making(&claim.to_ref())?.into_iter();
    Ok(sets.filter_map(|set| Some(blocker(set, Some(set.wanted_ordinal(&claim.metadata.name)?)))).collect())
}

/// The workloads that want the claim, whether or not they have a pod now. Lists are made only if no StatefulSet
/// wants its ordinal.
pub fn workloads_wanting(facts: &Facts, claim: &Claim) -> Known<Vec<Blocker>> {
    let mut wanting = sets_wanting(facts, claim)?;
    if wanting.is_empty() {
        let naming = facts.workloads_naming(&claim.to_ref())?.into_iter();
        wanting.extend(naming.filter(|workload| workload.is_active()).map(|workload| blocker(workload, None)));
    }
    Ok(wanting)
}

/// The pod with its controllers. None if it is finished, terminating or on its way out.
pub fn live_pod<'a>(facts: &'a Facts, pod: &'a Pod) -> Known<Option<LivePod<'a>>> {
    if pod.is_finished() || pod.metadata.is_terminating() {
        return Ok(None);
    }
    let mut controllers: Vec<&Workload> = Vec::new();
    let mut dependent = (pod.to_ref(), pod.metadata.controller());
    while controllers.len() < LONGEST_CHAIN
        && let Some(owner) = dependent.1
        && let Some(kind) = owner.built_in().filter(|kind| *kind != Kind::Pod)
    {
        let owner_ref = kind.named(&pod.metadata.namespace, &owner.name);
        match (link(facts, &dependent.0, owner, &owner_ref)?, facts.workload(&owner_ref)?) {
            (Link::Leaving, _) => return Ok(None),
            (Link::Present, Some(controller)) => {
                controllers.push(controller);
                dependent = (owner_ref, controller.metadata.controller());
            }
            _ => break,
        }
    }
    let is_wanted = controllers.last().is_none_or(|top| top.wants_pod(&pod.metadata.name));
    Ok(is_wanted.then_some(LivePod { pod, controllers }))
}

pub fn live_pods<'a>(facts: &'a Facts, claim: &Claim) -> Known<Vec<LivePod<'a>>> {
    let pods = each(facts.pods_using(claim)?.into_iter().map(|pod| live_pod(facts, pod)))?;
    Ok(pods.into_iter().flatten().collect())
}

/// Whether the claim has owners and all are on their way out, so that its deletion is garbage collection.
pub fn is_garbage(facts: &Facts, claim: &Claim) -> Known<bool> {
    let owners = &claim.metadata.owner_references;
    let is_leaving = |owner: &OwnerRef| -> Known<bool> {
        let Some(kind) = owner.built_in() else { return Ok(false) };
        let owner_ref = kind.named(&claim.metadata.namespace, &owner.name);
        Ok(match (link(facts, &claim.to_ref(), owner, &owner_ref)?, facts.pod(&owner_ref)?) {
            (Link::Leaving, _) => true,
            (Link::Present, Some(pod)) => !pod.is_finished() && live_pod(facts, pod)?.is_none(),
            _ => false,
        })
    };
    Ok(!owners.is_empty() && each(owners.iter().map(is_leaving))?.into_iter().all(|leaving| leaving))
}
