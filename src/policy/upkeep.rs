//! What happens next to a volume with a trash record.

use jiff::Timestamp;

use super::{Facts, Known, protection};
use crate::model::record::RecordState;
use crate::model::rule::spelled;
use crate::model::units::after;
use crate::model::{Config, Record, Volume};

spelled! {
    /// What can happen to a volume in the trash, by its name in the audit log, in Events and in metrics.
    TrashStep {
        Keep = "keep",
        KeepAhead = "keep-ahead",
        Miss = "miss",
        Release = "release",
        Extend = "extend",
        Expire = "expire",
        Purge = "purge",
        Replace = "replace",
        Restore = "restore",
        Withdraw = "withdraw",
        Finish = "finish",
        Undo = "undo",
        Drop = "drop",
    }
}

impl TrashStep {
    /// The step that a write takes, going by the record before and after it, and by whether the volume is then set
    /// to destroy its disk.
    pub fn between(old: Option<&Record>, new: Option<&Record>, destroys: bool, is_bound: bool) -> Option<Self> {
        let Some(new) = new else {
            let old = old?;
            return Some(match destroys {
                _ if old.restore.is_some() && is_bound => Self::Finish,
                true if old.ahead && is_bound => Self::Undo,
                true => Self::Purge,
                false => Self::Drop,
            });
        };
        let (was_restoring, was_replaced) =
            old.map_or((false, false), |old| (old.restore.is_some(), old.replace.is_some()));
        Some(match old {
            _ if new.restore.is_some() && !was_restoring => Self::Restore,
            _ if new.restore.is_none() && was_restoring => Self::Withdraw,
            _ if new.replace.is_some() && !was_replaced => Self::Replace,
            Some(old) if old.kept_at == new.kept_at && old.retention_seconds < new.retention_seconds => Self::Extend,
            Some(old) if old.claim.uid == new.claim.uid && old.ahead == new.ahead => return None,
            _ => Self::Keep,
        })
    }
}

#[derive(Debug, PartialEq)]
pub enum Step {
    /// Nothing before this time.
    Wait(Timestamp),
    /// Nothing until the volume or its claim changes.
    Leave,
    StartClock,
    Expire,
    /// Its claim is live, and it stays kept ahead on these terms.
    KeepAhead {
        protected: bool,
        remembered_until: Option<Timestamp>,
    },
    /// The deletion that it was kept for did not happen.
    Undo,
    /// A restore reserved it and was abandoned.
    Withdraw,
    /// A restore bound it and was abandoned before its last step.
    Finish,
    /// Someone has set its policy back. A record that stayed would undo a `Retain` that they set later.
    Drop,
}

/// What to do with the volume now.
pub fn next_step(facts: &Facts, volume: &Volume, record: &Record, config: &Config, now: Timestamp) -> Known<Step> {
    let restore_began = record.restore.as_ref().map_or(record.kept_at, |restore| restore.started_at);
    let abandoned_at = after(restore_began, config.trash.abandon_after);
    let (due, step) = match record.state(volume) {
        RecordState::Reused if volume.spec.policy.destroys() => return Ok(Step::Drop),
        RecordState::Reused => return Ok(Step::Leave),
        // A restore may be moving its disk to another volume.
        _ if volume.metadata.is_terminating() => return Ok(Step::Leave),
        RecordState::Released if !record.policy.destroys() => return Ok(Step::Leave),
        RecordState::Released => match record.expires_at() {
            Some(expiry) => (expiry, Step::Expire),
            None => return Ok(Step::StartClock),
        },
        RecordState::Reserved => (abandoned_at, Step::Withdraw),
        RecordState::Bound if !record.ahead => (after(record.kept_at, config.trash.undo_after), Step::Undo),
        RecordState::Bound => (record.remembered_until.filter(|_| !record.protected).unwrap_or(now), Step::Undo),
        RecordState::Returned => (abandoned_at, Step::Finish),
    };
    if now < due {
        return Ok(Step::Wait(due));
    }
    if !matches!(step, Step::Undo | Step::Finish) {
        return Ok(step);
    }
    // Both put back a policy that destroys the disk when its claim goes, so the claim must be staying.
    let Some(claim) = facts.claim_of(volume)?.filter(|claim| !claim.metadata.is_terminating()) else {
        return Ok(Step::Leave);
    };
    if facts.namespace(&claim.metadata.namespace)?.is_none_or(|namespace| namespace.metadata.is_terminating()) {
        return Ok(Step::Leave);
    }
    if step == Step::Finish || !record.policy.destroys() {
        return Ok(step);
    }
    let protected = protection::keeps_ahead(facts, claim, config)?;
    let remembered_until = match record.protected && !protected {
        true => Some(after(now, config.trash.remember_for)),
        false => record.remembered_until.filter(|until| now < *until),
    };
    Ok(match (protected, remembered_until) {
        (true, _) if record.protected && record.ahead => Step::Leave,
        (false, None) => Step::Undo,
        _ => Step::KeepAhead { protected, remembered_until },
    })
}
