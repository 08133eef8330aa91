//! A claim's trash scope, and whether it is scratch. Both can depend on its workloads, which an uninstall deletes
//! first; so a workload's deletion notes on the claim what holds at that moment.

use std::time::Duration;

use jiff::Timestamp;

use crate::model::meta::StringMap;
use crate::model::units::{after, show_time};
use crate::model::{Claim, Config, OwnerRef, TrashScope, Workload, keys};
use crate::policy::{Facts, Known, each, if_readable, lineage};

/// How long a deleted workload's note can make a claim's scope narrower. A note that makes it wider never lapses.
const NARROWED_FOR: Duration = Duration::from_hours(1);

/// Whether the claim holds only temporary data. A StatefulSet's replica does only if a scratch owner controls the set.
pub fn is_scratch(facts: &Facts, claim: &Claim, config: &Config) -> Known<bool> {
    let has_set = || Ok(if_readable(facts.sets_making(&claim.to_ref()))?.is_none_or(|sets| !sets.is_empty()));
    let looks_like_scratch =
        config.trash.scratch.includes(claim) && claim.metadata.annotation(keys::REPLICA_OF).is_none();
    Ok(claim.is_ephemeral() || (looks_like_scratch && !has_set()?) || job_over_set_of(facts, claim, config)?.is_some())
}

/// The scratch owner that controls the claim's StatefulSet, or did when that was deleted.
pub fn job_over_set_of(facts: &Facts, claim: &Claim, config: &Config) -> Known<Option<OwnerRef>> {
    let owner = match if_readable(facts.sets_making(&claim.to_ref()))?.as_deref() {
        Some([set]) => set.metadata.controller().cloned(),
        Some([]) => claim.metadata.annotation(keys::SCRATCH_OF).and_then(|note| serde_json::from_str(note).ok()),
        _ => None,
    };
    Ok(owner.filter(|owner| owner.is_custom() && config.trash.scratch.lists(owner)))
}

/// The scope that the claim's label sets, or else its workloads', its namespace's, its class's or the config's.
pub fn of(facts: &Facts, claim: &Claim, class: &str, config: &Config, now: Timestamp) -> Known<TrashScope> {
    let meta = &claim.metadata;
    if let Some(scope) = meta.trash_scope() {
        return Ok(scope);
    }
    let namespace =
        if_readable(facts.namespace(&meta.namespace))?.flatten().and_then(|found| found.metadata.trash_scope());
    let otherwise = namespace.or_else(|| config.trash.storage_classes.get(class)?.scope).unwrap_or(config.trash.scope);
    let chains = workloads_of(facts, claim)?;
    let note = meta.annotation(keys::WORKLOAD_SCOPE).and_then(|note| {
        let (scope, at) = note.split_once(' ')?;
        let (scope, at): (TrashScope, Timestamp) = (scope.parse().ok()?, at.parse().ok()?);
        (scope >= otherwise || now < after(at, NARROWED_FOR)).then_some((scope, at))
    });
    // A deleted resource's StatefulSet can outlive it for a moment, so the note counts for that too.
    let noted = note.map_or(otherwise, |(scope, _)| scope);
    let nearest_label = |chain: &Vec<&Workload>| {
        let is_controlled = chain.last().is_some_and(|top| top.metadata.controller().is_some());
        let label = chain.iter().find_map(|workload| workload.metadata.trash_scope());
        label.unwrap_or(if is_controlled { noted } else { otherwise })
    };
    // If several workloads share a claim, the widest scope decides. A workload that has just been deleted still counts,
    // unless the others were all created after that.
    let is_as_old =
        |at: Timestamp| chains.iter().flatten().any(|workload| workload.metadata.creation_timestamp <= Some(at));
    let departed = note.filter(|(_, at)| is_as_old(*at)).map(|(scope, _)| scope);
    Ok(chains.iter().map(nearest_label).chain(departed).max().unwrap_or(noted))
}

/// The workloads whose labels count for the claim, each with the resources above it. Those that cannot be read are
/// left out.
pub(super) fn workloads_of<'a>(facts: &'a Facts, claim: &Claim) -> Known<Vec<Vec<&'a Workload>>> {
    let chains = if_readable(lineage::stateful_workloads_of(facts, claim))?.unwrap_or_default();
    if chains.is_empty() && !claim.is_ephemeral() { naming(facts, claim) } else { Ok(chains) }
}

/// The workloads whose pod templates name the claim, each with the resources above it.
fn naming<'a>(facts: &'a Facts, claim: &Claim) -> Known<Vec<Vec<&'a Workload>>> {
    let naming = if_readable(facts.workloads_naming(&claim.to_ref()))?.unwrap_or_default();
    each(naming.into_iter().map(|workload| lineage::with_resources_above(facts, workload)))
}

/// The annotations that preserve a workload's effect on a claim's scope once the workload is deleted. Most claims need
/// none.
pub fn notes(facts: &Facts, claim: &Claim, deleted: &Workload, config: &Config, now: Timestamp) -> Known<StringMap> {
    let mut notes = StringMap::new();
    if let Some(owner) = job_over_set_of(facts, claim, config)? {
        notes.insert(keys::SCRATCH_OF.into(), serde_json::json!(owner).to_string());
    } else if deleted.ordinal_of(&claim.metadata.name).is_some() && config.trash.scratch.includes(claim) {
        notes.insert(keys::REPLICA_OF.into(), deleted.metadata.name.clone());
    }
    let workloads = each([lineage::stateful_workloads_of(facts, claim), naming(facts, claim)])?.concat().concat();
    let is_labelled = workloads.iter().any(|workload| workload.metadata.trash_scope().is_some());
    if claim.metadata.trash_scope().is_none()
        && (is_labelled || claim.metadata.annotation(keys::WORKLOAD_SCOPE).is_some())
    {
        let scope = of(facts, claim, claim.spec.storage_class_name.as_deref().unwrap_or_default(), config, now)?;
        notes.insert(keys::WORKLOAD_SCOPE.into(), format!("{scope} {}", show_time(now)));
    }
    Ok(notes)
}
