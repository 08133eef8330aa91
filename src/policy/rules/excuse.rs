//! Why deleting a claim that is needed or in use can still be right.

use super::Context;
use crate::model::Claim;
use crate::policy::lineage::Lineage;
use crate::policy::verdict::Excuse;
use crate::policy::{Known, dead_node, if_readable, operators, owners, scope};

/// The claim that the request deletes, unless that is a clean-up: its owners are leaving, or it is scratch and the
/// garbage collector or its operator deletes it.
pub fn claim_unless_cleaned_up<'a>(context: &Context<'a>) -> Known<Option<&'a Claim>> {
    let Context { request, facts, config, .. } = *context;
    let Some(claim) = facts.claim(&request.subject)? else { return Ok(None) };
    let is_routine = !claim.metadata.owner_references.is_empty()
        && scope::is_scratch(facts, claim, config)?
        && (request.user.is_garbage_collector() || operators::runs_jobs_of(context, claim)?);
    Ok((!is_routine && !owners::is_garbage(facts, claim)?).then_some(claim))
}

/// Whether a workload hangs on the same unreadable resource as the claim that the garbage collector is deleting.
/// The collector has then seen that resource go, and takes the workload too.
pub fn goes_with_claim(context: &Context, claim: &Claim, lineage: &Lineage) -> bool {
    context.request.user.is_garbage_collector()
        && lineage.unknown.is_some_and(|owner| claim.metadata.is_owned_by(&owner.uid))
}

/// The claim's node is gone, or it has no data and no replica waits for it.
pub fn of_claim(context: &Context, claim: &Claim) -> Known<Option<Excuse>> {
    let facts = context.facts;
    let dead_node = match if_readable(facts.volume_of(claim))?.flatten() {
        Some(volume) => dead_node::of_volume(facts, volume, context.config),
        None => dead_node::leaving_under(facts, claim),
    };
    if let Some(node) = if_readable(dead_node)?.flatten() {
        return Ok(Some(Excuse::DeadNode(node)));
    }
    Ok((claim.volume().is_none() && owners::sets_wanting(facts, claim)?.is_empty()).then_some(Excuse::NoData))
}
