//! How a volume enters the trash, and what another keep changes in its record.

use std::time::Duration;

use super::{Context, Next, TrashStep, Write};
use crate::model::entry::State;
use crate::model::record::{Replace, SavedClaim};
use crate::model::text::clip;
use crate::model::{Entry, Record, User, Volume};
use crate::policy::trash::fate::{Disk, Fate};

/// Why a disk is kept now.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Occasion {
    /// Its claim's deletion is let through, or has been.
    Deletion,
    /// Its claim is protected, so it is kept ahead.
    Protection,
    /// Its claim has the name that a restore wants.
    Displacement,
    /// Its claim is rescued by a restore, or goes with a pod that is evicted.
    Restore,
    Replace,
}

pub struct Keep<'a> {
    pub disk: &'a Disk,
    pub retention: Duration,
    pub occasion: Occasion,
    pub by: &'a str,
    pub reason: &'a str,
}

impl Keep<'_> {
    /// What becomes of the disk, with its volume as it is now.
    pub fn fate(&self, volume: &Volume) -> Fate {
        Fate::of(&self.disk.claim, Some(volume), self.disk.purged_since, Ok(self.retention))
    }

    pub(super) fn next(&self, volume: &Volume, context: Context) -> Next {
        if matches!(self.fate(volume), Fate::Destroyed(_) | Fate::Retained { is_recorded: false }) {
            return Next::Leave;
        }
        let earlier = Entry::of(volume);
        let record = match earlier.as_ref().filter(|entry| entry.state == State::Released).map(|entry| &entry.record) {
            // The namespace controller got here before the person who deleted the namespace.
            Some(record) if User::named(&record.kept_by).is_control_plane() => {
                Record { kept_by: clip(self.by, 256).into(), ..record.clone() }
            }
            Some(_) => return Next::Leave,
            None => self.record(volume, earlier.as_ref().map(|entry| &entry.record), context),
        };
        match earlier.map(|entry| entry.record) {
            Some(earlier) if earlier == record => Next::Leave,
            earlier => Next::Write(Write::Save(record.clone()), TrashStep::of_save(earlier.as_ref(), &record)),
        }
    }

    /// The record that the volume should have. A deletion always changes `kept_at`: that write is what stops an undo
    /// which is under way.
    fn record(&self, volume: &Volume, earlier: Option<&Record>, Context { now, .. }: Context) -> Record {
        let mut record = Record::new(volume, SavedClaim::of(&self.disk.claim), self.retention, now);
        (record.kept_by, record.reason) = (clip(self.by, 256).into(), clip(self.reason, 512).into());
        record.namespace_labels = self.disk.namespace_labels.clone().or_else(|| earlier?.namespace_labels.clone());
        (record.namespace_annotations, record.given_up) =
            (self.disk.namespace_annotations.clone(), self.disk.given_up.map(String::from));
        if let Some(earlier) = earlier {
            (record.policy, record.finalizers) = (earlier.policy, earlier.finalizers.clone());
        }
        // A restore made this claim, and had yet to give it its labels and annotations.
        if let Some(restored) = earlier.filter(|earlier| earlier.restore.is_some()).map(Record::restored_claim) {
            record.claim.labels = restored.labels.into_iter().chain(record.claim.labels).collect();
            record.claim.annotations = restored.annotations.into_iter().chain(record.claim.annotations).collect();
        }
        let earlier = earlier.filter(|earlier| earlier.claim.uid == record.claim.uid);
        if let Some(earlier) = earlier {
            record.retention_seconds = record.retention_seconds.max(earlier.retention_seconds);
            (record.protected, record.remembered_until) = (earlier.protected, earlier.remembered_until);
            record.displaced = earlier.displaced;
            (record.replace, record.extended) = (earlier.replace.clone(), earlier.extended);
            // A controller only carries out what a person asked for, and so does not take their place.
            let is_following_up = !earlier.ahead && User::named(self.by).is_control_plane();
            if is_following_up || self.occasion == Occasion::Protection {
                (record.kept_by, record.reason) = (earlier.kept_by.clone(), earlier.reason.clone());
                record.given_up = earlier.given_up.clone();
            }
        }
        match self.occasion {
            Occasion::Deletion | Occasion::Restore => return record,
            Occasion::Displacement => return Record { displaced: true, ..record },
            Occasion::Replace => return Record { replace: record.replace.or(Some(Replace::default())), ..record },
            Occasion::Protection => record.protected = true,
        }
        record.ahead = earlier.is_none_or(|earlier| earlier.ahead);
        record.kept_at = earlier.map_or(now, |earlier| earlier.kept_at);
        record
    }
}
