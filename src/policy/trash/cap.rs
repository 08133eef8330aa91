//! `trash.maxPerNamespace`: which disks a namespace's trash has room for.

use std::iter::Sum;

use jiff::Timestamp;

use super::Occasion;
use super::lifecycle::Authority;
use crate::model::entry::State;
use crate::model::{Deadline, Entry, Reason};
use crate::policy::trash::fate::{Disk, Fate, Loss};

/// What takes room in one namespace's trash.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    deleted: usize,
    /// Disks that a restore pushed into the trash. They are mostly empty, and are counted separately, up to the same
    /// limit. Only a team's restore is bound by it.
    displaced: usize,
}

impl Sum for Usage {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), |a, b| Self { deleted: a.deleted + b.deleted, displaced: a.displaced + b.displaced })
    }
}

impl Usage {
    /// Counts an entry. The caller leaves out one whose claim is staying, since a review is not always followed by a
    /// deletion.
    pub fn add(&mut self, entry: &Entry) {
        match entry.state {
            _ if !entry.keeps_disk() => {}
            State::Ahead => {}
            _ if entry.record.why() == Reason::Displaced => self.displaced += 1,
            _ => self.deleted += 1,
        }
    }

    /// How many of these disks fit, under a limit of `most`.
    pub fn room(self, most: usize, wanting: &[&mut Disk]) -> usize {
        let taken = match wanting.first().map(|disk| disk.occasion) {
            Some(Occasion::Displacement) => self.displaced,
            _ => self.deleted,
        };
        most.saturating_sub(taken)
    }

    /// Gives up those disks that there is no room for.
    pub fn limit(self, most: usize, wanting: Vec<&mut Disk>) {
        let room = self.room(most, &wanting);
        wanting.into_iter().skip(room).for_each(|disk| disk.fate = Fate::Destroyed(Loss::Full(most)));
    }
}

/// Whether keeping this disk counts against the cap. It does not if the claim is protected, if an administrator
/// restores or replaces it, or if it was restored and its old deadline has not passed.
pub fn needs_room(disk: &Disk, authority: Authority, now: Timestamp) -> bool {
    let is_limited = match disk.occasion {
        occasion if occasion.is_command() => authority != Authority::Administrator,
        _ => !disk.is_protected,
    };
    let has_room = |entry: Entry| match disk.occasion {
        Occasion::Displacement => entry.record.why() == Reason::Displaced,
        _ => entry.state != State::Ahead || entry.record.promised_until() > Some(now),
    };
    let is_wanted = matches!(disk.fate, Fate::ToKeep(_) | Fate::Kept(_));
    let is_owed = disk.volume.as_ref().is_some_and(|volume| Deadline::on(volume, now).is_some());
    is_limited && is_wanted && !is_owed && !disk.volume.as_ref().and_then(Entry::of).is_some_and(has_room)
}
