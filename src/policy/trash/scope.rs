//! A claim's trash scope, and whether it is scratch. Both can depend on its workloads, which an uninstall deletes
//! first; so a workload's deletion notes on the claim what holds at that moment.

use std::time::Duration;

use jiff::Timestamp;

use crate::model::units::after;
use crate::model::{Claim, Config, OwnerRef, TrashScope, Workload, WorkloadNote};
use crate::policy::{Facts, Known, each, if_readable, lineage};

/// How long a deleted workload's note can make a claim's scope narrower. A note that makes it wider never lapses.
const NARROWED_FOR: Duration = Duration::from_hours(1);

/// Whether the claim holds only temporary data. A StatefulSet's replica does only if a scratch owner controls the set.
pub fn is_scratch(facts: &Facts, claim: &Claim, config: &Config) -> Known<bool> {
    let has_set = || Ok(if_readable(facts.sets_making(&claim.to_ref()))?.is_none_or(|sets| !sets.is_empty()));
    let looks_like_scratch =
        config.trash.scratch.includes(claim) && WorkloadNote::on(&claim.metadata).replica_of.is_none();
    Ok(claim.is_ephemeral() || (looks_like_scratch && !has_set()?) || job_over_set_of(facts, claim, config)?.is_some())
}

/// The scratch owner that controls the claim's StatefulSet, or did when that was deleted.
pub fn job_over_set_of(facts: &Facts, claim: &Claim, config: &Config) -> Known<Option<OwnerRef>> {
    let owner = match if_readable(facts.sets_making(&claim.to_ref()))?.as_deref() {
        Some([set]) => set.metadata.controller().cloned(),
        Some([]) => WorkloadNote::on(&claim.metadata).scratch_owner,
        _ => None,
    };
    Ok(owner.filter(|owner| owner.is_custom() && config.trash.scratch.lists(owner)))
}

/// The scope that the claim's label sets, or else its workloads', its namespace's, its class's or the config's.
pub fn of(facts: &Facts, claim: &Claim, class: &str, config: &Config, now: Timestamp) -> Known<TrashScope> {
    let meta = &claim.metadata;
    if let Some(scope) = meta.trash_scope().filter(|_| !claim.is_data_movers()) {
        return Ok(scope);
    }
    let namespace =
        if_readable(facts.namespace(&meta.namespace))?.flatten().and_then(|found| found.metadata.trash_scope());
    let otherwise = namespace.or_else(|| config.trash.storage_classes.get(class)?.scope).unwrap_or(config.trash.scope);
    let chains = workloads_of(facts, claim)?;
    let WorkloadNote { scope: noted, at, .. } = WorkloadNote::on(meta);
    let note = noted.filter(|scope| *scope >= otherwise || now < after(at, NARROWED_FOR)).zip(Some(at));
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

/// The part of a note that preserves a workload's effect on a claim's scope once the workload is deleted. For most claims
/// it is empty.
pub fn note(facts: &Facts, claim: &Claim, deleted: &Workload, config: &Config, now: Timestamp) -> Known<WorkloadNote> {
    let (meta, earlier) = (&claim.metadata, WorkloadNote::on(&claim.metadata));
    let is_replica = deleted.ordinal_of(&meta.name).is_some() && config.trash.scratch.includes(claim);
    let workloads = each([lineage::stateful_workloads_of(facts, claim), naming(facts, claim)])?.concat().concat();
    let is_labelled = workloads.iter().any(|workload| workload.metadata.trash_scope().is_some());
    let class = claim.spec.storage_class_name.as_deref().unwrap_or_default();
    let has_scope = meta.trash_scope().is_none() && (is_labelled || earlier.scope.is_some());
    Ok(WorkloadNote {
        at: now,
        scope: if has_scope { Some(of(facts, claim, class, config, now)?) } else { None },
        replica_of: is_replica.then(|| deleted.metadata.name.clone()).or(earlier.replica_of),
        scratch_owner: job_over_set_of(facts, claim, config)?,
        ..WorkloadNote::default()
    })
}
