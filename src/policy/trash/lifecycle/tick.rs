//! What happens to a kept volume by itself: its clock, its expiry, and the end of what nobody carried through.

use super::{Context, Next, TrashStep, Write, cover, destroy, group, restore, staying_claim};
use crate::model::entry::State;
use crate::model::units::after;
use crate::model::{Claim, Entry, Reason, Record};
use crate::policy::{Facts, Known, deployers, protection};

pub fn next(facts: &Facts, entry: &Entry, context: Context) -> Known<Next> {
    let (Entry { volume, record, state }, Context { config, now, .. }) = (entry, context);
    if let Some(record) = in_full_if_workload_stays(facts, entry, context)? {
        return Ok(Next::Write(Write::Save(record), Some(TrashStep::Extend)));
    }
    let due = match state {
        // Someone has set its policy back. A record that stayed would undo a `Retain` that they set later.
        State::Reused if volume.spec.policy.destroys() => return Ok(Next::Write(Write::Drop, Some(TrashStep::Drop))),
        State::Reused => None,
        State::Held if record.released_at.is_none() => {
            let record = Record { released_at: Some(now), ..record.clone() };
            return Ok(Next::Write(Write::Save(record), Some(TrashStep::Keep)));
        }
        State::Held => context.due(entry),
        // A restore may be moving its disk to another volume.
        _ if volume.metadata.is_terminating() => None,
        _ if entry.is_restoring() => return restore::tick(facts, entry, context),
        State::Released if record.policy.destroys() && record.released_at.is_none() => {
            let record = Record { released_at: Some(now), ..record.clone() }.because(Reason::Deleted);
            return Ok(Next::Write(Write::Save(record), Some(TrashStep::Release)));
        }
        State::Released => context.due(entry),
        _ if !record.is_ahead() => Some(after(record.kept_at, config.trash.deletion_wait())),
        // A volume stays kept ahead for as long as its claim is protected, so it has no deadline.
        _ if record.why() == Reason::Protected => None,
        _ => Some(record.promised_until().unwrap_or(now)),
    };
    Ok(match (due, state) {
        (None, _) => Next::Leave,
        (Some(due), _) if now < due => Next::Wait(due),
        (_, State::Released | State::Held) => {
            group::reprieve(facts, entry, context)?.unwrap_or_else(|| destroy(entry, TrashStep::Expire, context))
        }
        // An undo puts back a policy that destroys the disk when its claim goes, so the claim must be staying.
        _ => match staying_claim(facts, entry)? {
            None => Next::Leave,
            Some(claim) => keep_ahead_or_undo(facts, entry, claim, context)?,
        },
    })
}

/// A deployer's deletion is kept by the disk's age, since the workload usually goes too. If that has not happened after
/// a while, or by the time that the claim has gone, this returns the record with the whole retention.
fn in_full_if_workload_stays(facts: &Facts, entry: &Entry, context: Context) -> Known<Option<Record>> {
    let (Entry { volume, record, state }, Context { config, now, .. }) = (entry, context);
    let is_time = match state {
        State::Bound => {
            now >= after(record.kept_at, config.trash.workload_prune_wait())
                && record.was_wanted()
                && staying_claim(facts, entry)?.is_none()
        }
        State::Released => record.released_at.is_none() && record.was_wanted(),
        _ => false,
    };
    if !is_time || entry.is_restoring() || !deployers::workload_stays(facts, record)? {
        return Ok(None);
    }
    let full = config.trash.retention_in(facts.namespace(&record.claim.namespace)?, &volume.spec.storage_class_name);
    Ok((record.retention() < full)
        .then(|| Record { retention_seconds: full.as_secs(), ..record.clone() }.wanted(false)))
}

/// The claim was not deleted after all. If it is protected, its volume stays kept ahead; otherwise the keep is undone.
fn keep_ahead_or_undo(facts: &Facts, entry: &Entry, claim: &Claim, context: Context) -> Known<Next> {
    let (record, Context { config, now, .. }) = (&entry.record, context);
    Ok(match record.policy.destroys() && protection::keeps_ahead(facts, claim, config)? {
        true => Next::Write(Write::Save(record.clone().because(Reason::Protected)), Some(TrashStep::KeepAhead)),
        false => cover::end_protection(entry, now),
    })
}
