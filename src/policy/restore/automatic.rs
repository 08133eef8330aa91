//! Automatic restore: whether a new claim gets the disk that an earlier claim of its name had, with nobody asking.

use std::collections::HashMap;
use std::time::Duration;

use super::choice::ONE_DELETION;
use super::{Source, fit, obstacle};
use crate::model::claim::ClaimSpec;
use crate::model::entry::State;
use crate::model::names::split_ordinal;
use crate::model::record::{Automatic, Restore};
use crate::model::workload::possible_sets;
use crate::model::{AutoRestore, Config, Entry, NamespaceId, PartialObject, Record, Ref, User, keys};
use crate::policy::trash::fate::Disk;
use crate::policy::trash::lifecycle::Context;
use crate::policy::{Facts, Known, dead_node, each, if_readable};

/// A claim that is being created.
#[derive(Clone, Copy)]
pub struct NewClaim<'a> {
    pub object: &'a Ref,
    pub spec: &'a ClaimSpec,
    pub by: &'a User,
}

/// Whether the deletion was one that `setting` undoes. `age` is that of the oldest disk that was lost in it.
fn is_undone(entry: &Entry, age: Duration, setting: AutoRestore, config: &Config) -> bool {
    let record = &entry.record;
    // A deployer that retries a failed first install wants a fresh start.
    let is_deployers = record.is_by_deployer(config) && record.policy.destroys() && age >= config.trash.min_retention;
    !record.is_on_purpose() && (setting == AutoRestore::Always || (setting == AutoRestore::Deployers && is_deployers))
}

/// Notes on each disk of one deletion whether a claim like its own would get it back.
pub fn foretell(disks: &mut [Disk], deletes_namespace: bool, facts: &Facts, config: &Config) {
    let entries: Vec<Option<Entry>> = disks.iter().map(|disk| Entry::of(disk.volume.as_ref()?)).collect();
    let mut oldest: HashMap<&str, Duration> = HashMap::new();
    for (entry, lost) in entries.iter().flatten().filter_map(|entry| Some((entry, entry.record.lost_with.as_ref()?))) {
        let age = oldest.entry(&lost.set).or_default();
        *age = entry.age().max(*age);
    }
    for (disk, entry) in disks.iter_mut().zip(&entries) {
        let Some((entry, labels)) = entry.as_ref().zip(disk.namespace_labels.as_ref()) else { continue };
        let (record, spec) = (&entry.record, &entry.record.claim.spec);
        let age = record.lost_with.as_ref().map_or(entry.age(), |lost| oldest[&*lost.set]);
        let keeps_owner = config.trash.trust_namespace_names || !(deletes_namespace || disk.in_terminating_namespace);
        disk.comes_back = keeps_owner
            && spec.selector.is_none()
            && spec.data_source.is_none()
            && Source::from_entry(entry).initialiser(facts.kinds).is_none()
            && is_undone(entry, age, config.trash.auto_restore_in(labels), config);
    }
}

/// Whether the new claim leaves the choice of a disk open, and this disk has what the claim asks for.
pub fn fits(claim: NewClaim, entry: &Entry) -> bool {
    let NewClaim { spec, by, .. } = claim;
    let is_particular = spec.selector.is_some() || spec.data_source.is_some() || spec.data_source_ref.is_some();
    // A claim template cannot be changed, so it may ask for less than a disk that has grown. A manifest can be changed,
    // so a smaller size there is deliberate.
    let is_smaller = spec.resources.requests.bytes() < entry.record.size_on(&entry.volume).bytes();
    spec.volume_name.is_empty()
        && !is_particular
        && (!is_smaller || by.is_control_plane())
        && spec.storage_class_name.as_deref().unwrap_or_default() == entry.volume.spec.storage_class_name
        && fit::shortfall(spec, &entry.volume).is_none()
}

/// The disk that a claim of this name had last, among these volumes, if its namespace lets any come back.
pub fn last_disk(facts: &Facts, claim: NewClaim, volumes: &[String], config: &Config) -> Known<Option<Entry>> {
    if volumes.is_empty() {
        return Ok(None);
    }
    let entries = each(volumes.iter().map(|name| facts.volume(name)))?.into_iter().flatten().filter_map(Entry::of);
    let Some(namespace) = facts.namespace(&claim.object.namespace)? else { return Ok(None) };
    let entries: Vec<Entry> = entries.filter(|entry| is_in(entry, namespace, config)).collect();
    let is_on = config.mode_in(Some(namespace)).acts()
        && !namespace.metadata.is_terminating()
        && config.trash.auto_restore_in(&namespace.metadata.labels) != AutoRestore::Off;
    // The creation is about to fail, or someone is restoring a disk of their own choice.
    let is_taken = facts.claim(claim.object)?.is_some_and(|live| !live.metadata.is_terminating())
        || entries.iter().any(|entry| entry.is_restoring() && !entry.record.is_restoring_by_itself());
    let last = entries.into_iter().filter(|it| it.claim() == *claim.object).max_by_key(|entry| entry.record.kept_at);
    Ok(last.filter(|entry| is_on && !is_taken && fits(claim, entry)))
}

fn is_in(entry: &Entry, namespace: &PartialObject, config: &Config) -> bool {
    NamespaceId::of(&namespace.metadata).owns_disk(&entry.record, config)
}

/// `data-db` of `data-db-0`, if a StatefulSet could have made that name.
fn stem(claim: &str) -> Option<&str> {
    possible_sets(claim).next().and(split_ordinal(claim)).map(|(stem, _)| stem)
}

/// Whether other disks can have been lost together with this one.
pub fn may_have_siblings(record: &Record) -> bool {
    stem(&record.claim.name).is_some()
}

/// Whether `other` is the disk of another replica, or of the same replica, from the same deletion.
pub fn is_sibling(record: &Record, other: &Entry) -> bool {
    let (theirs, name) = (&other.record, &other.record.claim.name);
    let is_of_one_set = match (&record.lost_with, &theirs.lost_with) {
        (Some(mine), Some(theirs)) => mine.set == theirs.set,
        (None, None) => {
            stem(name) == stem(&record.claim.name)
                && record.kept_at.duration_since(theirs.kept_at).unsigned_abs() < ONE_DELETION
                && !theirs.is_on_purpose()
        }
        _ => false,
    };
    is_of_one_set && *name != record.claim.name && other.state != State::Ahead
}

/// The records with which `own` and its `siblings` begin their restore, the claim's own first. None if any of them
/// cannot come back, since a database may copy an empty replica over a restored one.
pub fn begin(
    facts: &Facts,
    claim: NewClaim,
    own: &Entry,
    siblings: &[Entry],
    context: Context,
) -> Known<Option<Vec<Entry>>> {
    let Context { config, now, .. } = context;
    let Some(namespace) = facts.namespace(&claim.object.namespace)? else { return Ok(None) };
    let all: Vec<&Entry> = [own].into_iter().chain(siblings.iter().filter(|it| is_in(it, namespace, config))).collect();
    let waiting: Vec<&Entry> = all.iter().copied().filter(|entry| entry.state != State::Returned).collect();
    let age = all.iter().map(|entry| entry.age()).max().unwrap_or_default();
    let setting = config.trash.auto_restore_in(&namespace.metadata.labels);
    let (returned, is_split) = others_so_far(facts, own, &all)?;
    let is_whole = own.record.lost_with.as_ref().is_none_or(|lost| all.len() + returned >= lost.claims);
    let is_ready = |entry: &&Entry| {
        matches!(entry.state, State::Released | State::Bound)
            && !entry.volume.metadata.is_terminating()
            && entry.record.expires_at().is_none_or(|at| now < at)
            && (!entry.is_restoring() || entry.record.is_restoring_by_itself())
            && is_undone(entry, if returned > 0 { Duration::MAX } else { age }, setting, config)
    };
    if is_split || !is_whole || own.state == State::Returned || !waiting.iter().all(is_ready) {
        return Ok(None);
    }
    if each(waiting.iter().map(|entry| is_usable(facts, claim, entry, config)))?.contains(&false) {
        return Ok(None);
    }
    let automatic = if all.len() + returned > 1 { Automatic::WithSiblings } else { Automatic::Alone };
    let begun = |entry: &Entry| {
        let restore = Restore {
            name: entry.record.claim.name.clone(),
            started_at: now,
            namespace_uid: Some(namespace.metadata.uid.clone()),
            asked_by: Some(claim.by.name.clone()),
            automatic: Some(automatic),
            handed_over_at: (entry.claim() == *claim.object).then_some(now),
            ..Restore::default()
        };
        Entry { record: Record { restore: Some(restore), ..entry.record.clone() }, ..entry.clone() }
    };
    let unbegun = waiting.into_iter().skip(1).filter(|entry| !entry.is_restoring());
    Ok(Some([own].into_iter().chain(unbegun).map(begun).collect()))
}

/// How many of the replicas that were lost with `own` have their disks back already, and whether any has been made
/// again without its disk. `all` are those that are still in the trash.
fn others_so_far(facts: &Facts, own: &Entry, all: &[&Entry]) -> Known<(usize, bool)> {
    let record = &own.record;
    if all.len() == 1 && record.lost_with.as_ref().is_none_or(|lost| lost.claims == 1) {
        return Ok((0, false));
    }
    let disks: HashMap<&str, &str> = all.iter().map(|it| (&*it.record.claim.name, &*it.volume.metadata.name)).collect();
    let set_name =
        |claim: &str| possible_sets(claim).any(|set| possible_sets(&record.claim.name).any(|own| own == set));
    let (mut returned, mut is_split) = (0, false);
    for claim in facts.claims_in(&record.claim.namespace)?.into_iter().filter(|claim| !claim.metadata.is_terminating())
    {
        let undid = claim.metadata.time(keys::UNDID).map(|at| at.duration_since(record.kept_at).unsigned_abs());
        match disks.get(claim.metadata.name.as_str()) {
            Some(disk) => is_split |= claim.volume() != Some(disk),
            None => {
                returned += usize::from(set_name(&claim.metadata.name) && undid.is_some_and(|it| it < ONE_DELETION))
            }
        }
    }
    Ok((returned, is_split))
}

/// Whether the claim that is going to be made for an entry fits it, and a pod could safely start on it.
fn is_usable(facts: &Facts, claim: NewClaim, entry: &Entry, config: &Config) -> Known<bool> {
    let (source, target) = (Source::from_entry(entry), entry.claim());
    let is_fitting = match stem(&target.name) == stem(&claim.object.name) {
        true => fits(claim, entry),
        false => fit::sets_making(facts, &target)?.iter().filter_map(|set| set.origin_of(&target.name)).all(
            |(template, _)| {
                let class = template.spec.storage_class_name.as_ref();
                fit::shortfall(&template.spec, &entry.volume).is_none()
                    && class.is_none_or(|class| *class == entry.volume.spec.storage_class_name)
            },
        ),
    };
    // An operator takes a claim that it has just made for empty, and writes over it.
    Ok(is_fitting
        && source.initialiser(facts.kinds).is_none()
        && obstacle::initialiser(facts, &source, &target, None)?.is_none()
        && if_readable(dead_node::of_volume(facts, &entry.volume, config))?.flatten().is_none())
}
