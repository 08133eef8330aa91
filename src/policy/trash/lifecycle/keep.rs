//! When and how a volume enters the trash, and what another keep changes in its record.

use std::time::Duration;

use super::{Context, Next, TrashStep, Write};
use crate::model::entry::{State, Stored};
use crate::model::record::SavedClaim;
use crate::model::text::clip;
use crate::model::units::after;
use crate::model::{Deadline, Entry, Mark, Reason, ReclaimPolicy, Record, User, Volume};
use crate::policy::trash::Occasion;
use crate::policy::trash::belonging::Belonging;
use crate::policy::trash::fate::{Disk, Fate, Loss};

/// What a disk's fate calls for on its volume.
pub enum Due<'a> {
    /// Its record is to be written, with this retention.
    Keep(Duration),
    /// Its disk goes with its claim, so whatever would hold the volume back is to come off.
    LetGo(&'a Loss),
    Nothing,
}

/// Says whether a disk's record must be written now.
pub fn due<'a>(disk: &'a Disk, Context { config, now, .. }: Context) -> Due<'a> {
    let retention = match &disk.fate {
        Fate::ToKeep(retention) | Fate::Kept(retention) => *retention,
        Fate::Held(retention) if disk.mode.acts() => return Due::Keep(*retention),
        Fate::Retained { is_recorded: true } => config.trash.retention,
        Fate::Destroyed(loss) if disk.occasion.is_deletion() => return Due::LetGo(loss),
        _ => return Due::Nothing,
    };
    let Some(Entry { record, .. }) = disk.volume.as_ref().and_then(Entry::of) else { return Due::Keep(retention) };
    let claim = &disk.claim.metadata;
    // The server undoes a keep that no deletion follows, so a command renews it until the claim is terminating.
    let is_current = record.claim.uid == claim.uid
        && !record.is_ahead()
        && (claim.is_terminating() || now < after(record.kept_at, config.trash.keep_renewal_age()));
    let is_written = match disk.occasion {
        Occasion::Restore => is_current,
        Occasion::Displacement => is_current && (record.why() == Reason::Displaced || claim.is_terminating()),
        Occasion::Replace => is_current && matches!(record.why(), Reason::Replaced { .. }),
        // In a terminating namespace no keep is undone, so one that is on record needs no second write.
        _ => !disk.mode.acts() || (disk.in_terminating_namespace && !record.is_ahead()),
    };
    if is_written { Due::Nothing } else { Due::Keep(retention) }
}

/// Whether the volume of a terminating claim shows that no review has kept its disk.
pub fn lacks_keep(volume: &Volume) -> bool {
    Entry::of(volume).map_or(volume.spec.policy.destroys(), |entry| entry.record.is_ahead())
}

/// Whether the disk stays even if the record that is due cannot be written.
pub fn is_safe_unwritten(disk: &Disk, Context { config, now, .. }: Context) -> bool {
    let soon = Some(after(now, config.trash.deletion_wait()));
    let lasts = |Entry { record, .. }| record.was_protected() || record.promised_until() > soon;
    matches!(disk.fate, Fate::Retained { .. } | Fate::Held(_))
        || disk.volume.as_ref().and_then(Entry::of).is_some_and(lasts)
}

pub struct Keep<'a> {
    pub disk: &'a Disk,
    pub retention: Duration,
    pub by: &'a str,
    pub reason: &'a str,
}

impl Keep<'_> {
    /// What becomes of the disk, with its volume as it is now.
    pub fn fate(&self, volume: &Volume) -> Fate {
        Fate::of(&self.disk.claim, Some(volume), self.disk.purged_since, Ok(self.retention))
    }

    /// The entry that the disk would be once it is kept.
    pub fn entry(&self, context: Context) -> Option<Entry> {
        let mut volume = self.disk.volume.clone()?;
        let record = self.record(&volume, Entry::of(&volume).as_ref().map(|entry| &entry.record), context);
        volume.spec.policy = ReclaimPolicy::Retain;
        Some(Entry::new(volume, record))
    }

    pub(super) fn next(&self, volume: &Volume, context: Context) -> Next {
        match self.fate(volume) {
            Fate::Destroyed(Loss::Terminating) if volume.is_covered() => return self.sign_mark(volume),
            Fate::Destroyed(_) | Fate::Retained { is_recorded: false } => return Next::Leave,
            _ => {}
        }
        let earlier = Entry::of(volume);
        let record = match earlier.as_ref().filter(|entry| entry.state == State::Released).map(|entry| &entry.record) {
            // The namespace controller got here before the person who deleted the namespace.
            Some(record) if User::named(&record.kept_by).is_control_plane() => {
                Record { kept_by: clip(self.by, 256).into(), by_deployer: self.disk.is_by_deployer, ..record.clone() }
            }
            Some(_) => return Next::Leave,
            None if earlier.as_ref().is_some_and(|entry| self.repeats(entry, context)) => return Next::Leave,
            None => self.record(volume, earlier.as_ref().map(|entry| &entry.record), context),
        };
        let record = record.within(volume.room_for_record());
        match earlier.map(|entry| entry.record) {
            Some(earlier) if earlier == record => Next::Leave,
            earlier => Next::Write(Write::Save(record.clone()), TrashStep::of_save(earlier.as_ref(), &record)),
        }
    }

    /// A terminating volume gets its record only once the backstop holds it. Until then its mark says who deleted the
    /// claim, and how. A controller or a cascade that follows changes nothing about that.
    fn sign_mark(&self, volume: &Volume) -> Next {
        let is_following_up = User::named(self.by).is_control_plane() || self.disk.claim.metadata.is_terminating();
        let mark = Mark::on(volume).filter(|mark| mark.record.kept_by.is_empty() || !is_following_up);
        let signed = mark.map(|mark| Mark { record: self.signed(mark.record), ..mark });
        match signed.filter(|signed| Mark::on(volume).as_ref() != Some(signed)) {
            Some(signed) => Next::Write(Write::Mark(signed), None),
            None => Next::Leave,
        }
    }

    /// The same record, with who deleted the claim, and how.
    fn signed(&self, record: Record) -> Record {
        Record {
            kept_by: clip(self.by, 256).into(),
            reason: clip(self.reason, 512).into(),
            given_up: self.disk.given_up.map(String::from),
            by_deployer: self.disk.is_by_deployer,
            typed: self.disk.is_typed,
            ..record
        }
    }

    /// Whether the entry is of this very deletion, which the API server reviews again if the claim has changed
    /// meanwhile. Both reviews' warnings reach the user, and must name one time.
    fn repeats(&self, Entry { record, state, .. }: &Entry, Context { config, now, .. }: Context) -> bool {
        let just_now = after(record.kept_at, config.trash.repeated_review_wait());
        self.disk.occasion.is_deletion()
            && *state == State::Bound
            && (record.kept_by.as_str(), record.given_up.as_deref()) == (self.by, self.disk.given_up)
            && self.retention <= record.retention()
            && now < just_now
    }

    /// The record that the volume should have. A later deletion changes `kept_at`: that write is what stops an undo
    /// which is under way.
    fn record(&self, volume: &Volume, earlier: Option<&Record>, Context { config, now, .. }: Context) -> Record {
        let mut record = self.signed(Record::new(volume, SavedClaim::of(&self.disk.claim), self.retention, now));
        if let Some(Belonging { application, group }) = self.disk.belonging.clone() {
            (record.application, record.group) = (Some(application), group);
        }
        record.namespace = self.disk.saved_namespace.clone();
        if self.disk.namespace.is_none() {
            record.namespace.uid = Mark::stored_on(volume).and_then(|mark| mark.record.namespace.uid);
            record.namespace.labels = earlier.and_then(|earlier| earlier.namespace.labels.clone());
        }
        if let Some(earlier) = earlier {
            (record.policy, record.finalizers) = (earlier.policy, earlier.finalizers.clone());
        }
        // Someone bound it to this claim by hand, perhaps by mistake.
        if let Stored::Entry(reused) = Stored::on(volume)
            && reused.state == State::Reused
            && reused.record.claim.namespace == record.claim.namespace
            && reused.record.claim.name != record.claim.name
        {
            record.claim.remember(&reused.record.claim);
        }
        // A restore made this claim, and had yet to give it its labels and annotations.
        if let Some(restored) = earlier.filter(|earlier| earlier.restore.is_some()).map(Record::restored_claim) {
            record.claim.labels = restored.labels.into_iter().chain(record.claim.labels).collect();
            record.claim.annotations = restored.annotations.into_iter().chain(record.claim.annotations).collect();
        }
        // The API server may review one deletion several times.
        if let Some(first) = earlier.filter(|it| it.claim.uid == record.claim.uid).and_then(|it| it.claim.original()) {
            record.claim.remember(&first);
        }
        let of_unfinished =
            earlier.filter(|earlier| earlier.restore.is_some()).and_then(|earlier| Deadline::of(earlier, now));
        let deadline = of_unfinished.or_else(|| Deadline::on(volume, now));
        let earlier = earlier.filter(|earlier| earlier.claim.uid == record.claim.uid);
        if let Some(earlier) = earlier {
            record.retention_seconds = record.retention_seconds.max(earlier.retention_seconds);
            record.flags = earlier.flags.clone();
            // Its workload may have gone since the first review of this deletion.
            if record.group.is_none() && earlier.application.is_some() && !earlier.is_ahead() {
                (record.application, record.group) = (earlier.application.clone(), earlier.group.clone());
            }
            // A controller or an operator only carries out what a user asked for, so the record goes on naming that
            // user. Nor does a cascade change who deleted a claim that is terminating already.
            let by = User::named(self.by);
            let is_for_deployer = by.is_service_account() && earlier.is_by_deployer(config) && !record.by_deployer;
            let is_deleted = self.disk.claim.metadata.is_terminating() && self.disk.occasion.is_deletion();
            let is_following_up = !earlier.is_ahead() && (by.is_control_plane() || is_for_deployer || is_deleted);
            if is_following_up || self.disk.occasion == Occasion::Protection {
                (record.kept_by, record.reason) = (earlier.kept_by.clone(), earlier.reason.clone());
                (record.given_up, record.by_deployer) = (earlier.given_up.clone(), earlier.by_deployer);
                record.typed = earlier.typed;
            }
        }
        if let Some(deadline) = deadline.filter(|_| self.disk.occasion != Occasion::Protection) {
            record = deadline.uphold(record, now);
        }
        match (self.disk.occasion, earlier) {
            // A deletion that is under way stays on record.
            (Occasion::Protection, Some(earlier)) if !earlier.is_ahead() => earlier.clone(),
            (Occasion::Protection, _) => {
                Record { kept_at: earlier.map_or(now, |earlier| earlier.kept_at), ..record }.because(Reason::Protected)
            }
            (Occasion::Displacement, _) => record.because(Reason::Displaced),
            (Occasion::Replace, _) => record.because(Reason::Replaced { finished_at: None }),
            (Occasion::DeployerDeletion, _) => record.because(Reason::Deleted).wanted(true),
            _ => record.because(Reason::Deleted),
        }
    }
}
