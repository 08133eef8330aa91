//! A StatefulSet or a ReplicaSet that waits on a claim which has since gone.
//!
//! Their controllers do not watch claims. After a retry back-off, a stale claim, or the loss of a Pending
//! pod's claim, they do nothing until something else about the set changes.

use std::collections::HashMap;

use super::{Hazard, HazardKind};
use crate::model::{Claim, Kind, Pod, Workload, keys};
use crate::policy::{Facts, Known, each};

/// Bounds the reads for a set that asks for an absurd number of replicas.
const MOST_REPLICAS: usize = 2048;
/// For more replicas than this, one list of the namespace's claims is cheaper than a read of each.
const FEW_REPLICAS: usize = 8;
/// How many of the replicas that lack a claim have their pod read.
const MOST_SUSPECTS: usize = 16;

/// The hazard, with the name of the claim that the set waits on.
pub fn check(facts: &Facts, set: &Workload) -> Known<Option<(Hazard, String)>> {
    let found = match set.kind {
        Kind::ReplicaSet => refused_for_gone_claim(facts, set)?.map(|claim| {
            (format!("its pods were refused while claim {claim} was terminating, and nothing tells its controller that this is over"), claim)
        }),
        _ => stranded_replica(facts, set)?.map(|(ordinal, claim)| {
            (format!("replica {ordinal} waits on claim {claim}, which is gone, and nothing tells its controller"), claim)
        }),
    };
    let fix = format!("kubectl annotate {} --overwrite {}=\"$(date -u +%FT%TZ)\"", set.to_ref().args(), keys::WOKEN_AT);
    Ok(found
        .map(|(outcome, claim)| (Hazard::new(HazardKind::StrandedSet, set.kind, &set.metadata, outcome, fix), claim)))
}

/// One of a ReplicaSet's claims, if its pods were refused and none of its claims is terminating any more.
fn refused_for_gone_claim(facts: &Facts, set: &Workload) -> Known<Option<String>> {
    let mut claims = facts.claims_named(&set.metadata.namespace, set.named_claims())?;
    let is_over = set.status.has_refused_pods && claims.all(|claim| !claim.metadata.is_terminating());
    Ok(set.named_claims().next().filter(|_| is_over).map(String::from))
}

/// The first replica that the controller would start if it looked again, and the claim that it lacks.
fn stranded_replica(facts: &Facts, set: &Workload) -> Known<Option<(u32, String)>> {
    let in_order = set.starts_in_order();
    // An ordered set waits out `minReadySeconds` on a timer of its own.
    let is_warming_up = in_order && set.status.available_replicas < set.status.ready_replicas;
    if !set.is_short_of_pods() || is_warming_up {
        return Ok(None);
    }
    let namespace = &set.metadata.namespace;
    // An ordered set is held up by its first unready replica, which cannot come later than this.
    let reach = if in_order { set.status.ready_replicas as usize + 1 } else { MOST_REPLICAS };
    let all = set.ordinals();
    let ordinals = all.start..all.end.min(all.start.saturating_add(reach.min(MOST_REPLICAS) as u32));
    let names_of = |ordinal: u32| set.claims_of(ordinal).chain(set.named_claims().map(String::from));
    let claims: Vec<&Claim> = match ordinals.len() > FEW_REPLICAS {
        true => facts.claims_in(namespace)?,
        false => facts.claims_named(namespace, ordinals.clone().flat_map(names_of))?.collect(),
    };
    let is_terminating: HashMap<&str, bool> =
        claims.into_iter().map(|claim| (claim.metadata.name.as_str(), claim.metadata.is_terminating())).collect();
    let lacking = |names: Vec<String>| {
        let still_waits = names.iter().any(|name| is_terminating.get(name.as_str()) == Some(&true));
        names.into_iter().find(|name| !is_terminating.contains_key(name.as_str())).filter(|_| !still_waits)
    };

    // Claims come first: where none is missing, as when pods cannot be scheduled, no pod is read.
    let pod = |ordinal: u32| facts.pod(&Kind::Pod.named(namespace, &set.pod_name(ordinal)));
    let suspects = ordinals.clone().filter(|ordinal| {
        lacking(names_of(*ordinal).collect()).is_some() || lacking(set.claims_of(*ordinal).collect()).is_some()
    });
    let stranded = each(suspects.take(MOST_SUSPECTS).map(|ordinal| {
        let claim = match pod(ordinal)? {
            None => lacking(names_of(ordinal).collect()),
            Some(pod) if pod.is_pending() => lacking(set.claims_of(ordinal).collect()),
            Some(_) => None,
        };
        Ok(claim.map(|claim| (ordinal, claim)))
    }))?;
    let Some((ordinal, claim)) = stranded.into_iter().flatten().next() else { return Ok(None) };
    let before = each((ordinals.start..ordinal).filter(|_| in_order).map(pod))?;
    Ok(before.into_iter().all(|pod| pod.is_some_and(Pod::is_ready)).then_some((ordinal, claim)))
}
