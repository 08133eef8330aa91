//! Deployers: the accounts that apply what a repository declares. Their order of requests is fixed, and they may never
//! try again, so refusing one can break a correct change.

use super::context::Context;
use super::{Facts, Known, Objection, each, protection};
use crate::model::{Claim, Entry, Kind, Meta, Record, Volume, keys, tracking};

/// Whether the request is a deployer's.
pub fn is_asking(&Context { request, facts, config, .. }: &Context) -> Known<bool> {
    Ok(facts.meta(&request.subject)?.is_some_and(|subject| config.is_deployer(&request.user, subject)))
}

/// Whether a deployer deletes a volume that its repository declares, and whose disk stays where it is. Helm deletes a
/// chart's volume before its claim, and never tries again.
pub fn drops_own_volume(context: &Context, volume: &Volume, claim: &Claim) -> Known<bool> {
    let own_policy = Entry::of(volume).map_or(volume.spec.policy, |entry| entry.record.policy);
    Ok(context.request.deletes(Kind::Volume)
        && !own_policy.destroys()
        && !volume.may_lose_disk_with_object()
        && tracking::source_of(&volume.metadata).is_some()
        && is_asking(context)?
        && !protection::is_in_force(context.facts, claim, context.config)?)
}

/// Whether the objection is only a warning, provided that the disk is kept. That is so if a deployer deletes a claim
/// which workloads merely name, and which none of them made.
pub fn is_excused(context: &Context, objection: &Objection) -> Known<bool> {
    let Context { request, facts, .. } = *context;
    let is_about_users = matches!(objection, Objection::ClaimNeeded { .. } | Objection::ClaimInUse { .. });
    if !is_about_users || !is_asking(context)? {
        return Ok(false);
    }
    let Some(claim) = facts.claim(&request.subject)? else { return Ok(false) };
    let sets = each([facts.sets_making(&request.subject), facts.resources_naming(&request.subject)])?.concat();
    Ok(!is_made_by_a_controller(&claim.metadata)
        && sets.iter().all(|set| set.ordinal_of(&claim.metadata.name).is_none()))
}

/// Whether a claim with this metadata is a controller's. Strimzi's claims, for one, have no owner, and only a label shows who made them.
pub fn is_made_by_a_controller(metadata: &Meta) -> bool {
    let manager = metadata.label(keys::MANAGED_BY);
    metadata.controller().is_some() || manager.is_some_and(|manager| manager.ends_with("operator"))
}

/// Whether a workload that wanted the claim when it was deleted still does. Its deletion was then no correct change.
pub fn workload_stays(facts: &Facts, record: &Record) -> Known<bool> {
    let claim = record.claim.to_ref();
    let workloads = each([facts.workloads_naming(&claim), facts.resources_naming(&claim)])?.concat();
    Ok(workloads.iter().any(|it| it.is_active() && it.metadata.creation_timestamp <= Some(record.kept_at)))
}
