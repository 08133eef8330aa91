//! The deadline of a disk that has a group. Its members expire together, since some of them are of little use without
//! the rest.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;

use super::{Context, Next, TrashStep, Write};
use crate::model::units::{after, until};
use crate::model::{Entry, Group, Kind, Kinship, Record, Volume};
use crate::policy::trash::belonging;
use crate::policy::{Facts, Known};

/// A disk waits for a deadline that is this near, without a write to its record.
const MOMENTS: Duration = Duration::from_mins(1);

/// The entry's group, unless its disk is of no more use to that.
fn group_of(Entry { record, .. }: &Entry) -> Option<&Group> {
    record.group.as_ref().filter(|_| !record.is_on_purpose() && record.superseded_by.is_none())
}

/// For some volumes, the latest deadline in the group of each. It must be shown every volume of the cluster.
#[derive(Default)]
pub struct GroupDeadlines {
    /// By namespace and workload.
    groups: HashMap<(String, String), HashMap<Group, Timestamp>>,
}

impl GroupDeadlines {
    fn key(entry: &Entry, group: &Group) -> (String, String) {
        (entry.record.claim.namespace.clone(), group.workload.clone())
    }

    pub fn add(&mut self, volume: &Volume) {
        let Some(entry) = Entry::of(volume) else { return };
        if let Some(group) = group_of(&entry) {
            self.groups.entry(Self::key(&entry, group)).or_default().insert(group.clone(), Timestamp::MIN);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.groups.is_empty()
    }

    pub fn see(&mut self, other: &Volume) {
        let Some(entry) = (!self.is_empty()).then(|| Entry::of(other)).flatten() else { return };
        let Some((group, deadline)) = group_of(&entry).zip(entry.expires_at()) else { return };
        for (group, latest) in self.groups.get_mut(&Self::key(&entry, group)).into_iter().flatten() {
            if group.contains(&entry.record.claim.name) {
                *latest = deadline.max(*latest);
            }
        }
    }

    fn latest(&self, entry: &Entry) -> Option<Timestamp> {
        let group = group_of(entry)?;
        self.groups.get(&Self::key(entry, group))?.get(group).copied()
    }
}

impl Context<'_> {
    /// Whether the entry is past the time up to which anyone but an administrator can have it back. A group may keep a
    /// disk past its own deadline.
    pub fn has_expired(self, entry: &Entry) -> bool {
        let grace = group_of(entry).map_or(Duration::ZERO, |_| self.config.trash.retention);
        let due = if entry.is_restoring() { entry.record.expires_at() } else { self.due(entry) };
        due.is_some_and(|due| after(due, grace) <= self.now)
    }
}

/// What keeps a disk that is due from expiring: a StatefulSet that has yet to claim it, or another member's deadline.
pub(super) fn reprieve(facts: &Facts, entry: &Entry, context: Context) -> Known<Option<Next>> {
    let (record, now) = (&entry.record, context.now);
    if !context.has_expired(entry) && is_awaited(facts, entry)? {
        let pause = (context.config.trash.retention / 100).max(Duration::from_secs(1));
        return Ok(Some(Next::Wait(after(now, pause))));
    }
    let latest = context.sharing.and_then(|sharing| sharing.deadlines.latest(entry)).filter(|latest| now < *latest);
    Ok(latest.zip(record.released_at).map(|(latest, released_at)| match until(latest, now) < MOMENTS {
        true => Next::Wait(latest),
        false => {
            let record = Record { retention_seconds: until(latest, released_at).as_secs(), ..record.clone() };
            Next::Write(Write::Save(record), Some(TrashStep::Extend))
        }
    }))
}

/// Whether the disk's StatefulSet is back, and has yet to make its claim.
fn is_awaited(facts: &Facts, entry: &Entry) -> Known<bool> {
    let (Some(replicas), claim) = (group_of(entry).and_then(Group::replicas), entry.claim()) else { return Ok(false) };
    let set = facts.workload(&Kind::StatefulSet.named(&claim.namespace, &replicas.set))?;
    let Some((set, (template, _))) = set.and_then(|set| Some((set, set.origin_of(&claim.name)?))) else {
        return Ok(false);
    };
    let mut awaited = template.clone();
    (awaited.metadata.namespace, awaited.metadata.name) = (claim.namespace.clone(), claim.name.clone());
    Ok(set.wanted_ordinal(&claim.name).is_some()
        && facts.claim(&claim)?.is_none()
        && belonging::application_of(facts, &awaited)?.compare(&entry.record.application()) == Kinship::Same)
}
