//! What happens next to a volume with a trash record.

use jiff::Timestamp;

use super::{Facts, Known};
use crate::model::config::TrashConfig;
use crate::model::record::RecordState;
use crate::model::units::after;
use crate::model::{Record, Volume};

#[derive(Debug, PartialEq)]
pub enum Step {
    /// Nothing before this time.
    Wait(Timestamp),
    /// Nothing until the volume or its claim changes.
    Leave,
    StartClock,
    Expire,
    /// The deletion that it was kept for did not happen.
    Undo,
    /// A restore reserved it and was abandoned.
    Withdraw,
    /// A restore bound it and was abandoned before its last step.
    Finish,
    /// Someone has set its policy back. A record that stayed would undo a `Retain` that they set later.
    Drop,
}

pub fn next_step(facts: &Facts, volume: &Volume, record: &Record, config: &TrashConfig, now: Timestamp) -> Known<Step> {
    let restarted = record.restore.as_ref().map_or(record.kept_at, |restore| restore.started_at);
    let abandoned_at = after(restarted, config.abandon_after);
    let (due, step) = match record.state(volume) {
        RecordState::Reused if volume.spec.policy.destroys() => return Ok(Step::Drop),
        RecordState::Reused => return Ok(Step::Leave),
        RecordState::Released if !record.policy.destroys() => return Ok(Step::Leave),
        RecordState::Released => match record.expires_at() {
            Some(expiry) => (expiry, Step::Expire),
            None => return Ok(Step::StartClock),
        },
        RecordState::Reserved => (abandoned_at, Step::Withdraw),
        RecordState::Held => (after(record.kept_at, config.undo_after), Step::Undo),
        RecordState::Returned => (abandoned_at, Step::Finish),
    };
    if now < due {
        return Ok(Step::Wait(due));
    }
    // Both put back a policy that destroys the disk when its claim goes, so the claim must be staying.
    if matches!(step, Step::Undo | Step::Finish) {
        let claim_stays = facts.claim_of(volume)?.is_some_and(|claim| !claim.metadata.is_terminating());
        let namespace = facts.namespace(&record.claim.namespace)?;
        if !claim_stays || namespace.is_none_or(|namespace| namespace.metadata.is_terminating()) {
            return Ok(Step::Leave);
        }
    }
    Ok(step)
}
