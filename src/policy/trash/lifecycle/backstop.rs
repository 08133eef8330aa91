//! Which live volumes carry the backstop's mark. The chart's admission policy refuses to let those become Released, so
//! that their disks outlast a deletion which no replica sees.

use jiff::Timestamp;

use super::{Next, Write};
use crate::model::record::SavedClaim;
use crate::model::units::after;
use crate::model::{Config, Entry, Record, Volume, keys, mark};
use crate::policy::trash::evidence;
use crate::policy::trash::fate::{Disk, Fate, Loss};
use crate::policy::{Facts, Known};

/// The mark of a volume whose disk an ordinary deletion would keep. It does not change as time passes.
pub fn wanted_mark(facts: &Facts, disk: &Disk, config: &Config) -> Known<Option<Record>> {
    let (Some(volume), Some(term), Fate::ToKeep(_) | Fate::Kept(_)) = (&disk.volume, disk.term, &disk.fate) else {
        return Ok(None);
    };
    if !config.backstop {
        return Ok(None);
    }
    let rests_on = match mark::standing_on(volume) {
        Some(mark) if evidence::mark_stands(facts, &disk.claim, &mark, config)? => mark.rests_on,
        _ => evidence::deciding_workloads(facts, &disk.claim, config)?,
    };
    let existed_at = disk.claim.metadata.creation_timestamp.unwrap_or_default();
    Ok(Some(Record {
        policy: Entry::of(volume).map_or(volume.spec.policy, |entry| entry.record.policy),
        namespace_labels: disk.namespace_labels.clone(),
        namespace_annotations: disk.namespace_annotations.clone(),
        min_retention_seconds: term.least.map(|least| least.as_secs()),
        finalizers: Vec::new(),
        rests_on,
        ..Record::new(volume, SavedClaim::of(&disk.claim), term.most, existed_at)
    }))
}

/// Until when a volume gets no mark, because its disk has just been given up and its claim's deletion may yet land.
pub fn unmarked_until(volume: &Volume, config: &Config) -> Option<Timestamp> {
    let times = [keys::PURGED_AT, keys::NO_ROOM_AT].map(|key| volume.metadata.time(key));
    times.into_iter().flatten().max().map(|at| after(at, config.trash.undo_after))
}

pub(super) fn mark(volume: &Volume, wanted: Option<&Record>) -> Next {
    match wanted {
        Some(wanted) if !volume.is_marked() || mark::record_on(volume).as_ref() != Some(wanted) => {
            Next::Write(Write::Mark(wanted.clone()), None)
        }
        None if volume.is_marked() => Next::Write(Write::Unmark { has_no_room: false }, None),
        _ => Next::Leave,
    }
}

/// A disk that Holdfast failed to keep is just what the backstop is for. Any other goes with its claim.
pub(super) fn let_go(loss: &Loss) -> Next {
    match loss {
        Loss::Failed(_) | Loss::Terminating => Next::Leave,
        _ => Next::Write(Write::Unmark { has_no_room: matches!(loss, Loss::Full(_)) }, None),
    }
}
