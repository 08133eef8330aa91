//! `claim-needed`: a workload wants the claim, even between two pods.

use itertools::Itertools;

use super::{Concern, Context, excuse};
use crate::policy::lineage::Lineage;
use crate::policy::objection::Excuse;
use crate::policy::owners::{self, Want};
use crate::policy::trash::scope;
use crate::policy::{Known, Objection, operators};

/// Objects to deleting a claim that an active workload wants: by its ordinal, by its name, or by controlling it.
pub fn check(context: &Context) -> Known<Option<Concern>> {
    let Some(claim) = excuse::claim_unless_cleaned_up(context)? else { return Ok(None) };
    let wants = owners::workloads_wanting(context.facts, claim)?;
    let wants = excuse::staying(context, claim, wants, |want| {
        want.lineage.workloads.first().map_or(&[], |nearest| &nearest.metadata.owner_references)
    })?;
    let workloads = wants.iter().filter_map(Want::blocker).sorted().dedup_by(|a, b| a.object == b.object).collect_vec();
    if workloads.is_empty() {
        return Ok(None);
    }
    Ok(Some(Concern { objection: Objection::ClaimNeeded { workloads }, excuse: excuse::of_claim(context, claim)? }))
}

/// Warns of deleting a claim that a custom resource of an unknown kind controls, and so may want.
pub fn check_owner(context: &Context) -> Known<Option<Concern>> {
    let Context { request, facts, config, .. } = *context;
    let Some(claim) = facts.claim(&request.subject)?.filter(|claim| claim.volume().is_some()) else { return Ok(None) };
    let controller = claim.metadata.controller().filter(|owner| owner.is_custom());
    let lineage = Lineage::above(facts, claim.to_ref(), controller)?;
    let Some(owner) = lineage.filter(|lineage| lineage.workloads.is_empty()).and_then(|lineage| lineage.unknown) else {
        return Ok(None);
    };
    if scope::is_scratch(facts, claim, config)? || operators::operates_subject(context)? {
        return Ok(None);
    }
    Ok(Some(Concern { objection: Objection::ClaimOwned { owner: owner.clone() }, excuse: Some(Excuse::UnknownKind) }))
}
