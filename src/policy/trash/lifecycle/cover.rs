//! What the volume of a live claim carries, so that its disk outlasts a deletion which no replica sees.
//!
//! That is the backstop's mark, whose admission policy does not let the volume become Released; and for a protected
//! claim, `Retain` with a trash record as well.

use std::time::Duration;

use jiff::Timestamp;

use super::{Context, Keep, Next, TrashStep, Write};
use crate::model::entry::{State, Stored};
use crate::model::record::SavedClaim;
use crate::model::units::after;
use crate::model::{Claim, Config, Entry, Mark, Reason, Record, Volume, keys};
use crate::policy::trash::fate::{self, Disk, Loss};
use crate::policy::trash::{Occasion, evidence};
use crate::policy::{Facts, Known, protection};

/// How long a volume is not kept ahead again once a tool has set its reclaim policy back, which avoids a fight.
const AFTER_SET_BACK: Duration = Duration::from_hours(24);

/// What a live claim's volume should carry.
#[derive(Default)]
pub struct Cover {
    pub mark: Option<Mark>,
    /// Its disk, if that is to be kept ahead.
    pub protected: Option<Disk>,
    /// An uninstall would destroy its disk, which is not scratch.
    pub is_uncovered: bool,
}

impl Cover {
    pub fn of(facts: &Facts, claim: &Claim, config: &Config, now: Timestamp) -> Known<Self> {
        let Some(disk) = fate::disk_of(facts, claim, Occasion::Deletion, config, now)? else {
            return Ok(Self::default());
        };
        let is_uncovered = fate::is_uncovered(facts, &disk, config)?;
        if !disk.mode.acts() || disk.fate.retention().is_none() {
            return Ok(Self { is_uncovered, ..Self::default() });
        }
        let mark = if config.backstop { mark_of(facts, &disk, config)? } else { None };
        let protected = match protection::keeps_ahead(facts, claim, config)? {
            true => fate::disk_of(facts, claim, Occasion::Protection, config, now)?,
            false => None,
        };
        Ok(Self { mark, protected, is_uncovered })
    }

    /// The next write that brings the volume closer to this cover.
    pub(super) fn next(&self, volume: &Volume, context: Context) -> Next {
        let Context { config, now, .. } = context;
        let entry = match Stored::on(volume) {
            // A deletion or a restore is under way, or the record is about to be dropped.
            Stored::Entry(entry) if entry.state != State::Ahead && entry.state != State::Reused => return Next::Leave,
            Stored::Entry(entry) if volume.spec.policy.destroys() || entry.is_restoring() => return Next::Leave,
            Stored::Entry(entry) => Some(*entry).filter(|entry| entry.record.why() == Reason::Protected),
            _ => None,
        };
        let pause = |key: &str, length: Duration| {
            volume.metadata.time(key).map(|at| after(at, length)).filter(|due| now < *due)
        };
        let set_back_until = pause(keys::SET_BACK_AT, AFTER_SET_BACK).filter(|_| self.protected.is_some());
        let record = match (&self.protected, entry) {
            (Some(disk), _) if set_back_until.is_none() => {
                let (retention, reason) = (disk.fate.retention().unwrap_or_default(), "its claim is protected");
                Keep { disk, retention, by: "holdfast", reason }.next(volume, context)
            }
            (None, Some(entry)) if entry.state == State::Ahead => end_protection(&entry, now),
            _ => Next::Leave,
        };
        // Its disk has just been given up, and its claim's deletion may yet land.
        let given_up_until =
            [keys::PURGED_AT, keys::NO_ROOM_AT].iter().filter_map(|key| pause(key, config.trash.deletion_wait())).max();
        match (record, &self.mark, given_up_until) {
            (write @ Next::Write(..), ..) => write,
            (_, _, Some(due)) => Next::Wait(due),
            (_, Some(wanted), _) if Mark::on(volume).as_ref() != Some(wanted) => {
                Next::Write(Write::Mark(wanted.clone()), None)
            }
            (_, None, _) if volume.is_marked() => Next::Write(Write::Unmark { has_no_room: false }, None),
            _ => set_back_until.map_or(Next::Leave, Next::Wait),
        }
    }
}

/// The mark of a volume whose disk an ordinary deletion would keep. It does not change as time passes.
fn mark_of(facts: &Facts, disk: &Disk, config: &Config) -> Known<Option<Mark>> {
    let (Some(volume), Some(term)) = (&disk.volume, disk.term) else { return Ok(None) };
    let rests_on = match Mark::on(volume) {
        Some(mark) if evidence::mark_stands(facts, &disk.claim, &mark, config)? => mark.rests_on,
        _ => evidence::deciding_workloads(facts, &disk.claim, config)?,
    };
    let existed_at = disk.claim.metadata.creation_timestamp.unwrap_or_default();
    let record = Record {
        policy: Entry::of(volume).map_or(volume.spec.policy, |entry| entry.record.policy),
        namespace: disk.saved_namespace.clone(),
        finalizers: Vec::new(),
        ..Record::new(volume, SavedClaim::of(&disk.claim), term.most, existed_at)
    };
    let min_retention_seconds = term.least.map(|least| least.as_secs());
    Ok(Some(Mark { record, min_retention_seconds, rests_on }.within(volume.room_for_mark())))
}

/// Gives the volume of a claim that is staying its reclaim policy back, unless a refusal has promised to keep it.
pub(super) fn end_protection(Entry { record, .. }: &Entry, now: Timestamp) -> Next {
    match record.promised_until() > Some(now) {
        true => Next::Write(Write::Save(record.clone().because(Reason::Promised)), Some(TrashStep::KeepAhead)),
        false => Next::Write(Write::Undo, Some(TrashStep::Undo)),
    }
}

/// Takes the mark and the record off a volume whose disk is not to be kept. A disk that is wanted, but could not be put
/// in the trash, keeps its mark so that the backstop holds it.
pub(super) fn let_go(loss: &Loss) -> Next {
    match loss {
        Loss::Failed(_) | Loss::Terminating => Next::Leave,
        _ => Next::Write(Write::Unmark { has_no_room: matches!(loss, Loss::Full(_)) }, None),
    }
}

/// Whether a volume that finds no room in the trash could get its first mark before its claim's deletion lands. The
/// backstop would then hold it past the cap.
pub(super) fn may_be_marked_meanwhile(volume: &Volume, loss: &Loss, Context { config, now, .. }: Context) -> bool {
    let is_noted =
        volume.metadata.time(keys::NO_ROOM_AT).is_some_and(|at| now < after(at, config.trash.deletion_wait()));
    config.backstop && matches!(loss, Loss::Full(_)) && !is_noted
}
