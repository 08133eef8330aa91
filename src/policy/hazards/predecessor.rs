//! `empty-start`: an application runs on a new claim, while its old claim is still there and nothing names that. A change
//! of name leaves it so, and the trash never sees it.

use std::time::Duration;

use itertools::Itertools;
use jiff::Timestamp;

use super::replacement::{ONE_UPGRADE, is_same_part};
use super::{Hazard, HazardKind};
use crate::model::names::split_ordinal;
use crate::model::text::shell;
use crate::model::units::{after, show_bytes};
use crate::model::{Claim, Config, Kinship, ReclaimPolicy, Ref, WorkloadNote};
use crate::policy::trash::fate::{self, Fate};
use crate::policy::trash::{Occasion, belonging};
use crate::policy::wording::commands;
use crate::policy::{Facts, Known, each, owners};

/// An application that has run on its new claim for longer than this is taken to be meant to.
const NOTICED_WITHIN: Duration = Duration::from_hours(72);

pub fn is_recent(time: Timestamp, now: Timestamp) -> bool {
    now < after(time, NOTICED_WITHIN)
}

/// Looks for the claim that has taken the place of an unused one.
pub fn check(facts: &Facts, old: &Ref, config: &Config, now: Timestamp) -> Known<Option<Hazard>> {
    let Some(old) = facts.claim(old)?.filter(|old| old.is_bound() && !old.metadata.is_terminating()) else {
        return Ok(None);
    };
    let is_unused = old.metadata.owner_references.is_empty()
        && owners::workloads_naming(facts, &old.to_ref())?.is_empty()
        && facts.unfinished_pods_using(old)?.is_empty();
    let new = if is_unused { successor(facts, old, now)? } else { None };
    let Some(new) = new else { return Ok(None) };
    let Some(disk) = fate::disk_of(facts, old, Occasion::Deletion, config, now)? else { return Ok(None) };

    let outcome = format!(
        "it started on a new disk, while {} ({}) of the same application is older, and nothing names that; the fix moves \
         the old disk here, so give it up instead if you have copied the data or want none of it",
        old.to_ref(),
        show_bytes(disk.bytes())
    );
    let is_sure_to_stay = match disk.fate {
        Fate::Retained { .. } => true,
        Fate::Destroyed(_) => false,
        _ => config.trash.max_per_namespace.is_none(),
    };
    let (volume, Ref { namespace, name, .. }) = (disk.volume_ref(), new.to_ref());
    let retain = (!is_sure_to_stay).then(|| commands::set_policy(&volume, ReclaimPolicy::Retain));
    let delete = commands::kubectl("delete", &[old.to_ref()]);
    let restore = format!("holdfast restore {} -n {} --as {}", volume.args(), shell(&namespace), shell(&name));
    let found = HazardKind::EmptyStart.on_claim(new, outcome, retain.into_iter().chain([delete, restore]).join(" && "));
    Ok(Some(Hazard { give_up: Some(commands::give_up(&old.to_ref())), ..found }))
}

/// The one claim in use that the same application has made since, for the same replica, and on a disk of its own.
fn successor<'a>(facts: &'a Facts, old: &Claim, now: Timestamp) -> Known<Option<&'a Claim>> {
    let ordinal = |claim: &Claim| split_ordinal(&claim.metadata.name).map_or(0, |(_, ordinal)| ordinal);
    // One install can make a claim that nothing names, moments before another. Only a note shows that it was in use.
    let gap = if WorkloadNote::on(&old.metadata).is_empty() { ONE_UPGRADE } else { Duration::ZERO };
    let settled_at = after(old.metadata.creation_timestamp.unwrap_or(now), gap);
    let is_fresh = |new: &&Claim| {
        new.metadata.creation_timestamp.is_some_and(|at| settled_at < at && is_recent(at, now))
            && (ordinal(new), new.spec.volume_mode.as_ref()) == (ordinal(old), old.spec.volume_mode.as_ref())
            && new.is_bound()
            && !(new.is_prebound() || new.spec.data_source.is_some() || new.metadata.is_terminating())
    };
    let if_related = |new: &'a Claim| {
        let is_related = is_same_part(facts, new, &old.metadata)? || took_over_at_once(facts, new, old)?;
        Ok((is_related && !owners::workloads_wanting(facts, new)?.is_empty()).then_some(new))
    };
    let fresh = facts.claims_in(&old.metadata.namespace)?.into_iter().filter(is_fresh);
    let mut related = each(fresh.map(if_related))?.into_iter().flatten().collect_vec();
    // A replica's claims differ in the name of their template, which comes first.
    if related.len() > 1 {
        related.retain(|new| new.metadata.name.split('-').next() == old.metadata.name.split('-').next());
    }
    Ok(related.into_iter().exactly_one().ok())
}

/// Whether one source made the new claim in the same upgrade in which it deleted the old claim's workload.
fn took_over_at_once(facts: &Facts, new: &Claim, old: &Claim) -> Known<bool> {
    let (note, made_at) = (WorkloadNote::on(&old.metadata), new.metadata.creation_timestamp.unwrap_or_default());
    if note.is_empty() || made_at.duration_since(note.at).unsigned_abs() > ONE_UPGRADE {
        return Ok(false);
    }
    let [new, old] = [belonging::application_of(facts, new)?, belonging::application_of(facts, old)?];
    Ok(new.shares_source_with(&old) && new.compare(&old) == Kinship::Same)
}
