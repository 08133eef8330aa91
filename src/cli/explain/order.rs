//! The commands that remove an object and all that hangs on it, with no objection from any rule.

use std::collections::BTreeSet;

use super::chain::Chain;
use crate::model::{Claim, Kind, OwnerRef, Ref};
use crate::policy::wording::commands::{delete_owner, unprotect};
use crate::policy::{Facts, Known, each, if_readable, protection};

/// The commands, in order: labels, custom resources, workloads, pods that have none, claims, volumes that nothing
/// else removes, and the namespace.
pub fn commands(facts: &Facts, object: &Ref, claims: &[&Claim], chains: &[Chain]) -> Known<Vec<String>> {
    let mut objects = BTreeSet::from([object]);
    for chain in chains {
        objects.extend(&chain.workloads);
        objects.extend(chain.pods.iter().filter(|pod| pod.workload.is_none()).map(|pod| &pod.link.object));
        objects.extend(chain.claim.iter().map(|claim| &claim.object));
        objects.extend(chain.volume.iter().filter(|volume| volume.outlives_claim).map(|v| &v.link.object));
    }
    let mut objects: Vec<&Ref> = objects.into_iter().collect();
    objects.sort_by_key(|object| object.kind == Kind::Namespace);

    let over_claims = each(claims.iter().map(|claim| if_readable(protection::labels_over(facts, claim))))?;
    let mut labelled: BTreeSet<Ref> = over_claims.into_iter().flatten().flatten().collect();
    for object in objects.iter().filter(|object| object.kind.is_stateful() || object.kind == Kind::Namespace) {
        let live = if_readable(facts.meta(object))?.flatten();
        labelled.extend(live.filter(|live| live.is_protected()).map(|_| (*object).clone()));
    }

    let unlabel = labelled.iter().map(unprotect);
    let owners = chains.iter().flat_map(|chain| &chain.owners);
    let unknown: BTreeSet<&OwnerRef> =
        owners.filter(|owner| owner.is_custom() && facts.kind_of(owner).is_none()).collect();
    let namespace = claims.first().map_or("", |claim| &claim.metadata.namespace);
    let delete_unknown = unknown.into_iter().map(|owner| delete_owner(owner, namespace) + " --ignore-not-found");
    // Later objects may already have gone with earlier ones.
    Ok(unlabel
        .chain(delete_unknown)
        .chain(objects.iter().map(|object| format!("kubectl delete {} --ignore-not-found", object.args())))
        .collect())
}
