//! What wants a claim, and whether a pod or a claim's owner is on its way out.

use itertools::Itertools;

use super::lineage::{self, Lineage, Link, link};
use super::objection::Blocker;
use super::{Facts, Known, each, if_readable};
use crate::model::{Claim, OwnerRef, Pod, Ref, Workload};

/// A pod that will stay.
pub struct LivePod<'a> {
    pub pod: &'a Pod,
    pub controllers: Lineage<'a>,
}

impl LivePod<'_> {
    /// Its topmost workload, or else the pod itself.
    pub fn blocker(&self) -> Blocker {
        let top = self.controllers.workloads.last().map_or_else(|| self.pod.to_ref(), |top| top.to_ref());
        Blocker::new(top, &self.controllers)
    }
}

/// A workload that wants a claim, with the controllers above it.
pub struct Want<'a> {
    pub lineage: Lineage<'a>,
    ordinal: Option<u32>,
}

impl Want<'_> {
    pub fn blocker(&self) -> Option<Blocker> {
        let workloads = &self.lineage.workloads;
        let is_wanted_by_resource = workloads.first()?.kind.custom().is_some();
        Some(Blocker {
            ordinal: self.ordinal,
            is_wanted_by_resource,
            ..Blocker::new(workloads.last()?.to_ref(), &self.lineage)
        })
    }
}

/// A [`Want`] for each of `workloads` that is active, and that no controller is taking away.
fn wants<'a>(facts: &'a Facts, claim: &Claim, workloads: Vec<&'a Workload>) -> Known<Vec<Want<'a>>> {
    let name = &claim.metadata.name;
    let want = |workload: &'a Workload| {
        let ordinal = workload.wanted_ordinal(name);
        let is_scaled_away = ordinal.is_none() && workload.ordinal_of(name).is_some() && !workload.names(name);
        if !workload.is_active() || is_scaled_away {
            return Ok(None);
        }
        Ok(Lineage::of(facts, workload)?.map(|lineage| Want { lineage, ordinal }))
    };
    Ok(each(workloads.into_iter().map(want))?.into_iter().flatten().collect())
}

/// The StatefulSets that want the claim's ordinal.
pub fn sets_wanting<'a>(facts: &'a Facts, claim: &Claim) -> Known<Vec<Want<'a>>> {
    wants(facts, claim, facts.sets_making(&claim.to_ref())?)
}

/// The workloads that name the claim, also those that are scaled down or suspended. What may not be read is left out.
pub fn workloads_naming<'a>(facts: &'a Facts, claim: &Ref) -> Known<Vec<&'a Workload>> {
    let naming = [facts.sets_making(claim), facts.workloads_naming(claim), facts.resources_naming(claim)];
    Ok(each(naming.map(if_readable))?.into_iter().flatten().flatten().unique_by(|it| &it.metadata.uid).collect())
}

/// The workloads that want the claim, whether or not they have a pod now. Lists are made only if no StatefulSet
/// wants its ordinal.
pub fn workloads_wanting<'a>(facts: &'a Facts, claim: &Claim) -> Known<Vec<Want<'a>>> {
    let sets = sets_wanting(facts, claim)?;
    if !sets.is_empty() {
        return Ok(sets);
    }
    let owns_claims = |resource: &&Workload| resource.kind.custom().is_some_and(|kind| kind.owns_claims);
    let controller = lineage::controlling_resource(facts, claim).map(|found| Vec::from_iter(found.filter(owns_claims)));
    let object = claim.to_ref();
    wants(facts, claim, each([controller, facts.resources_naming(&object), facts.workloads_naming(&object)])?.concat())
}

/// The pod with its controllers. None if it is finished, terminating or on its way out.
pub fn live_pod<'a>(facts: &'a Facts, pod: &'a Pod) -> Known<Option<LivePod<'a>>> {
    if pod.is_finished() || pod.metadata.is_terminating() {
        return Ok(None);
    }
    let is_wanted = |controllers: &Lineage| {
        let deciding = controllers.templated().last().into_iter().chain(controllers.workloads.last());
        deciding.into_iter().all(|controller| controller.wants_pod(&pod.metadata.name))
    };
    let controllers = Lineage::above(facts, pod.to_ref(), pod.metadata.controller())?;
    Ok(controllers.filter(is_wanted).map(|controllers| LivePod { pod, controllers }))
}

pub fn live_pods<'a>(facts: &'a Facts, claim: &Claim) -> Known<Vec<LivePod<'a>>> {
    let pods = each(facts.unfinished_pods_using(claim)?.into_iter().map(|pod| live_pod(facts, pod)))?;
    Ok(pods.into_iter().flatten().collect())
}

/// Whether the claim has built-in owners and all are on their way out, so that its deletion is garbage collection.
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
