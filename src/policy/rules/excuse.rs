//! Why deleting a claim that is needed or in use can still be right.

use super::Context;
use crate::model::Claim;
use crate::policy::verdict::Excuse;
use crate::policy::{Known, dead_node, if_readable, owners};

/// The claim's node is gone, or it has no data and no replica waits for it.
pub fn of_claim(context: &Context, claim: &Claim) -> Known<Option<Excuse>> {
    let facts = context.facts;
    let dead_node = match if_readable(facts.volume_of(claim))?.flatten() {
        Some(volume) => dead_node::of_volume(facts, volume, context.config),
        None => dead_node::awaited_by(facts, claim),
    };
    if let Some(node) = if_readable(dead_node)?.flatten() {
        return Ok(Some(Excuse::DeadNode(node)));
    }
    Ok((claim.volume().is_none() && owners::sets_wanting(facts, claim)?.is_empty()).then_some(Excuse::NoData))
}
