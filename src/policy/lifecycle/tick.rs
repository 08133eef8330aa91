//! What happens to a kept volume by itself: its clock, its expiry, and the end of what nobody carried through.

use super::{Context, Next, TrashStep, Write, destroy, withdraw};
use crate::model::entry::State;
use crate::model::units::after;
use crate::model::{Claim, Entry, Record, keys};
use crate::policy::{Facts, Known, protection};

pub fn next(facts: &Facts, entry: &Entry, context: Context) -> Known<Next> {
    let (Entry { volume, record, state }, Context { config, now, .. }) = (entry, context);
    let restore_began = record.restore.as_ref().map_or(record.kept_at, |restore| restore.started_at);
    let due = match state {
        // Someone has set its policy back. A record that stayed would undo a `Retain` that they set later.
        State::Reused if volume.spec.policy.destroys() => return Ok(Next::Write(Write::Drop, Some(TrashStep::Drop))),
        State::Reused => None,
        // A restore may be moving its disk to another volume.
        _ if volume.metadata.is_terminating() => None,
        State::Released if record.policy.destroys() && record.released_at.is_none() => {
            let record = Record { released_at: Some(now), ahead: false, ..record.clone() };
            return Ok(Next::Write(Write::Save(record), Some(TrashStep::Release)));
        }
        // An earlier release kept it.
        _ if entry.keeps_disk() && volume.metadata.annotation(keys::TRASH_TOKEN).is_none() => {
            return Ok(Next::Write(Write::Save(record.clone()), None));
        }
        State::Released => record.expires_at(),
        State::Reserved | State::Returned => Some(after(restore_began, config.trash.abandon_after)),
        State::Bound => Some(after(record.kept_at, config.trash.undo_after)),
        State::Ahead => Some(record.remembered_until.filter(|_| !record.protected).unwrap_or(now)),
    };
    Ok(match (due, state) {
        (None, _) => Next::Leave,
        (Some(due), _) if now < due => Next::Wait(due),
        (_, State::Released) => destroy(entry, TrashStep::Expire, context),
        (_, State::Reserved) => withdraw(entry, now),
        // The rest put back a policy that destroys the disk when its claim goes, so the claim must be staying.
        _ => match staying_claim(facts, entry)? {
            None => Next::Leave,
            Some(_) if *state == State::Returned => Next::Write(Write::Finish, Some(TrashStep::Finish)),
            Some(claim) => keep_ahead_or_undo(facts, entry, claim, context)?,
        },
    })
}

/// The claim that it is bound to, unless that or its namespace is terminating.
fn staying_claim<'a>(facts: &'a Facts, entry: &Entry) -> Known<Option<&'a Claim>> {
    let Some(claim) = facts.claim_of(&entry.volume)?.filter(|claim| !claim.metadata.is_terminating()) else {
        return Ok(None);
    };
    Ok(facts.namespace(&claim.metadata.namespace)?.filter(|found| !found.metadata.is_terminating()).map(|_| claim))
}

/// No deletion has come. The volume stays kept ahead while its claim is protected, or a refusal is remembered.
fn keep_ahead_or_undo(facts: &Facts, entry: &Entry, claim: &Claim, context: Context) -> Known<Next> {
    let (record, Context { config, now, .. }) = (&entry.record, context);
    let protected = record.policy.destroys() && protection::keeps_ahead(facts, claim, config)?;
    let remembered_until = match record.protected && !protected {
        true => Some(after(now, config.trash.remember_for)),
        false => record.remembered_until.filter(|until| now < *until),
    };
    Ok(match (protected, remembered_until) {
        (true, _) if record.protected && record.ahead => Next::Leave,
        (false, None) => Next::Write(Write::Undo, Some(TrashStep::Undo)),
        _ => {
            let record = Record { ahead: true, protected, remembered_until, ..record.clone() };
            Next::Write(Write::Save(record), Some(TrashStep::KeepAhead))
        }
    })
}
