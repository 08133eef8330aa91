//! `cascade`: a request that names no claim, and takes volumes with it.

use itertools::Itertools;

use super::{Concern, Context};
use crate::model::{Entry, Kind, Volume};
use crate::policy::{Known, Objection, deletion, each, if_readable};

/// Objects if the request takes a disk that would not outlive its claim without Holdfast, or if a namespace takes
/// snapshots, or Secrets that its volumes need.
pub fn check(context: &Context) -> Known<Option<Concern>> {
    let Context { request, facts, .. } = *context;
    let lasting = deletion::claims(context)?.into_iter().filter(|claim| !claim.is_ephemeral());
    let volumes: Vec<&Volume> = each(lasting.map(|claim| facts.volume_of(claim)))?.into_iter().flatten().collect();
    let (mut snapshots, mut secrets) = (Vec::new(), Vec::new());
    if request.deletes(Kind::Namespace) {
        let found = if_readable(facts.snapshots_in(&request.subject.name))?.unwrap_or_default();
        snapshots.extend(found.iter().map(|snapshot| snapshot.name.clone()));
        let needed = volumes.iter().flat_map(|volume| volume.own_secrets());
        let needed = needed.filter(|secret| secret.namespace == request.subject.name);
        secrets.extend(needed.map(|secret| secret.name).sorted().dedup());
    }
    let is_at_stake = |volume: &&Volume| volume.spec.policy.destroys() || Entry::keeping(volume).is_some();
    let claim_refs = volumes.into_iter().filter(is_at_stake).filter_map(|volume| volume.spec.claim_ref.as_ref());
    let claims: Vec<String> = claim_refs.map(|claim| claim.name.clone()).collect();
    let takes_something = !(claims.is_empty() && snapshots.is_empty() && secrets.is_empty());
    Ok(takes_something.then(|| Objection::Cascade { claims, snapshots, secrets }.into()))
}
