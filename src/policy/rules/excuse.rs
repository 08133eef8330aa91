//! Why deleting a claim that is needed or in use can still be right.

use super::Context;
use crate::model::{Claim, Entry, OwnerRef};
use crate::policy::collection::Collection;
use crate::policy::objection::Excuse;
use crate::policy::trash::scope;
use crate::policy::{Known, dead_node, each, if_readable, operators, owners};

/// The claim that the request deletes, unless that is a clean-up: its owners are leaving, or it is scratch and the
/// garbage collector or its operator deletes it.
pub fn claim_unless_cleaned_up<'a>(context: &Context<'a>) -> Known<Option<&'a Claim>> {
    let Context { request, facts, config, .. } = *context;
    let Some(claim) = facts.claim(&request.subject)? else { return Ok(None) };
    let is_collected = request.user.is_garbage_collector() && !claim.metadata.owner_references.is_empty();
    let is_routine =
        scope::is_scratch(facts, claim, config)? && (is_collected || operators::runs_jobs_of(context, claim)?);
    Ok((!is_routine && !owners::is_garbage(facts, claim)?).then_some(claim))
}

/// Those of the claim's users that stay when it goes. `owners_of` gives each one's owners.
pub fn staying<'a, T>(
    context: &Context<'a>,
    claim: &'a Claim,
    users: Vec<T>,
    owners_of: impl Fn(&T) -> &'a [OwnerRef],
) -> Known<Vec<T>> {
    let stays = |user: T| {
        let goes = Collection::after(context.facts, claim, &context.request.user).takes(owners_of(&user))?;
        Ok((!goes).then_some(user))
    };
    Ok(each(users.into_iter().map(stays))?.into_iter().flatten().collect())
}

/// The excuse for deleting this claim, if it has one: its node is gone, or it has no data and no replica waits for it.
pub fn of_claim(context: &Context, claim: &Claim) -> Known<Option<Excuse>> {
    let facts = context.facts;
    let volume = if_readable(facts.volume_of(claim))?;
    let dead_node = match volume.flatten() {
        Some(volume) => dead_node::of_volume(facts, volume, context.config),
        None => dead_node::leaving_under(facts, claim),
    };
    if let Some(node) = if_readable(dead_node)?.flatten() {
        return Ok(Some(Excuse::DeadNode(node)));
    }
    let has_no_data = match claim.volume() {
        // It has just been given a kept disk, which stays in the trash if the claim goes before its restore has finished.
        Some(name) if claim.status.phase == "Pending" => {
            if_readable(facts.volume(name))?.flatten().and_then(Entry::of).is_some_and(|entry| entry.is_restoring())
        }
        named => named.is_none(),
    };
    Ok((has_no_data && owners::sets_wanting(facts, claim)?.is_empty()).then_some(Excuse::NoData))
}
