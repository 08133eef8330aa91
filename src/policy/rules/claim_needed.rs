//! `claim-needed`: a workload wants the claim, even between two pods.

use super::{Concern, Context, excuse};
use crate::policy::{Known, Objection, owners};

/// Objects to deleting a claim whose ordinal a StatefulSet wants, or that an active workload's template names.
pub fn check(context: &Context) -> Known<Option<Concern>> {
    let Some(claim) = context.facts.claim(&context.request.subject)? else { return Ok(None) };
    if owners::is_garbage(context.facts, claim)? {
        return Ok(None);
    }
    let workloads = owners::workloads_wanting(context.facts, claim)?;
    if workloads.is_empty() {
        return Ok(None);
    }
    Ok(Some(Concern { objection: Objection::ClaimNeeded { workloads }, excuse: excuse::of_claim(context, claim)? }))
}
