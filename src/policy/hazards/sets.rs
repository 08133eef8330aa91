//! A StatefulSet that waits on a claim which has since gone.
//!
//! Its controller does not watch claims. After a retry back-off, a stale claim, or the loss of a Pending
//! pod's claim, it does nothing until something else about the set changes.

use super::{Hazard, HazardKind};
use crate::model::{Kind, Workload, keys};
use crate::policy::{Facts, Known, each};

/// Bounds the reads for a set that asks for an absurd number of replicas.
const MOST_REPLICAS: usize = 2048;

/// The hazard, with the name of the claim that the set waits on.
pub fn check(facts: &Facts, set: &Workload) -> Known<Option<(Hazard, String)>> {
    Ok(stranded_replica(facts, set)?.map(|(ordinal, claim)| {
        let outcome =
            format!("replica {ordinal} waits on claim {claim}, which is gone, and nothing tells its controller");
        let fix =
            format!("kubectl annotate {} --overwrite {}=\"$(date -u +%FT%TZ)\"", set.to_ref().args(), keys::WOKEN_AT);
        (Hazard::new(HazardKind::StrandedSet, Kind::StatefulSet, &set.metadata, outcome, fix), claim)
    }))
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
    let ordinals = set.ordinals().take(reach.min(MOST_REPLICAS));
    let pods = each(ordinals.clone().map(|ordinal| facts.pod(&Kind::Pod.named(namespace, &set.pod_name(ordinal)))))?;
    let unready = ordinals.zip(pods).filter(|(_, pod)| !pod.is_some_and(|pod| pod.is_ready()));
    let lacking = unready.take(if in_order { 1 } else { MOST_REPLICAS }).map(|(ordinal, pod)| {
        let names: Vec<String> = match pod {
            None => set.claims_of(ordinal).chain(set.named_claims().map(String::from)).collect(),
            Some(pod) if pod.is_pending() => set.claims_of(ordinal).collect(),
            Some(_) => Vec::new(),
        };
        let claims = each(names.iter().map(|name| facts.claim(&Kind::Claim.named(namespace, name))))?;
        let still_waits = claims.iter().flatten().any(|claim| claim.metadata.is_terminating());
        let missing = claims.iter().position(Option::is_none).filter(|_| !still_waits);
        Ok(missing.map(|index| (ordinal, names[index].clone())))
    });
    Ok(each(lacking)?.into_iter().flatten().next())
}
