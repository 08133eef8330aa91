//! What happens next to a volume with a trash record.

use jiff::Timestamp;

use super::{Facts, Known, protection};
use crate::model::record::RecordState;
use crate::model::units::after;
use crate::model::{Config, Record, Volume};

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
