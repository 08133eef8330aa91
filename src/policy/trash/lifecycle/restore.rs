//! A kept volume while a restore wants it.

use jiff::Timestamp;

use super::{Authority, Context, Event, Next, Refusal, TrashStep, Write, staying_claim};
use crate::model::entry::State;
use crate::model::record::{Driver, Restore, RestorePhase};
use crate::model::units::after;
use crate::model::{Claim, Config, Entry, Record, Volume};
use crate::policy::{Facts, Known};

/// Whether the record has a restore that the server drives.
fn is_served(record: &Record) -> bool {
    matches!(record.driver(), Some(Driver::Team(_) | Driver::HandOver(_)))
}

/// Stores a record that has a restore in it.
pub fn begin(volume: &Volume, record: &Record, event: Event, context: Context) -> Next {
    let stored = Entry::of(volume);
    // Otherwise a team could stop the clock for ever, by asking again and again.
    let is_too_late = |entry: &Entry| !entry.is_restoring() && context.has_expired(entry);
    if is_served(record) && stored.as_ref().is_some_and(is_too_late) {
        return Next::Refuse(Refusal::Expired);
    }
    // The disk has moved to a new volume, its twin.
    if volume.metadata.is_terminating() && stored.as_ref().is_some_and(|entry| entry.state == State::Held) {
        return Next::Write(Write::Retain, None);
    }
    let mut record = Record { volume_uid: volume.metadata.uid.clone(), ..record.clone() };
    // A terminating volume cannot be saved, and a reservation would remove it at once. Set it to `Retain`, and create a
    // new volume for the same disk.
    record.restore.take_if(|_| volume.metadata.is_terminating());
    let step = TrashStep::of_save(stored.as_ref().map(|entry| &entry.record), &record);
    match (event, Entry::new(volume.clone(), record)) {
        // The new volume is created with its reservation, and may be bound by now.
        (_, Entry { record, state: State::Reserved | State::Returned, .. }) => Next::Write(Write::Save(record), step),
        (Event::Reserve(_), Entry { record, .. }) if record.restore.is_some() => {
            Next::Write(Write::Reserve(record), step)
        }
        (Event::Bind(_, uid), Entry { record, .. }) if record.restore.is_some() => {
            Next::Write(Write::Bind(record, uid.into()), step)
        }
        (_, Entry { record, .. }) => Next::Write(Write::Save(record), step),
    }
}

/// Calls a restore off, unless a claim depends on it. A team can only call off one that the server carries on.
pub fn call_off(facts: &Facts, entry: &Entry, authority: Authority, context: Context) -> Known<Next> {
    let Some(restore) = entry.record.restore.as_ref().filter(|_| entry.is_restoring()) else { return Ok(Next::Leave) };
    let is_team = authority != Authority::Administrator;
    if entry.state == State::Returned || (is_team && !is_served(&entry.record)) || is_handed_over(facts, entry)? {
        return Ok(Next::Leave);
    }
    let expected = claim_expected_until(restore, context.config).filter(|until| is_team && context.now < *until);
    Ok(expected.map_or_else(|| withdraw(entry), Next::Wait))
}

/// Puts the volume back in the trash, with its record as it was. An administrator may still want it, so its time then
/// starts again; a team may not extend that time.
fn withdraw(Entry { record, .. }: &Entry) -> Next {
    let released_at = record.released_at.filter(|_| is_served(record));
    Next::Write(Write::Withdraw(Record { released_at, restore: None, ..record.clone() }), Some(TrashStep::Withdraw))
}

pub fn tick(facts: &Facts, entry: &Entry, context: Context) -> Known<Next> {
    let (Entry { volume, record, state }, claim_ref) = (entry, entry.volume.spec.claim_ref.clone().unwrap_or_default());
    let Some(restore) = &record.restore else { return Ok(Next::Leave) };
    if record.is_restoring_by_itself() && is_handed_over(facts, entry)? {
        return Ok(Next::ResumeRestore);
    }
    Ok(match state {
        _ if !is_given_up(facts, entry, context)? => {
            let due = deadline(restore, context.config);
            if context.now < due { Next::Wait(due) } else { Next::ResumeRestore }
        }
        State::Returned if volume.is_released() && facts.claim_of(volume)?.is_none() => {
            Next::Write(Write::Save(record.after_restore(&claim_ref.uid)), Some(TrashStep::Withdraw))
        }
        State::Returned => staying_claim(facts, entry)?.map_or(Next::Leave, |_| Next::ResumeRestore),
        _ => withdraw(entry),
    })
}

/// Until when the restore gives its volume to a new claim. The creation that began an automatic restore either lands
/// at once, or has been refused.
pub fn offered_until(restore: &Restore, config: &Config) -> Timestamp {
    match restore.driver {
        Driver::HandOver(_) => after(restore.started_at, config.trash.creation_wait()),
        Driver::Administrator | Driver::Team(_) => after(restore.started_at, config.trash.abandon_after),
    }
}

/// Until when a claim that has been given the volume's name may still be stored. It would stay Pending for good if the
/// restore ended before that.
fn claim_expected_until(restore: &Restore, config: &Config) -> Option<Timestamp> {
    match restore.phase {
        RestorePhase::Begun => None,
        RestorePhase::HandedOver(at) => Some(after(at, config.trash.creation_wait())),
    }
}

/// When the restore is given up, unless its claim has come.
fn deadline(restore: &Restore, config: &Config) -> Timestamp {
    offered_until(restore, config).max(claim_expected_until(restore, config).unwrap_or(Timestamp::MIN))
}

/// Whether a live claim has been given this volume's name, in the namespace that the server is restoring it to. That
/// claim can get no other disk, so it would stay Pending for good if the restore were given up.
fn is_handed_over(facts: &Facts, Entry { volume, record, .. }: &Entry) -> Known<bool> {
    let restore = record.restore.as_ref().filter(|_| is_served(record));
    let Some((restore, target)) = restore.zip(record.restore_target()) else { return Ok(false) };
    let claim = facts.claim(&target)?.filter(|it| it.metadata.uid != record.claim.uid && !it.metadata.is_terminating());
    Ok(claim.is_some_and(|claim| claim.volume() == Some(&volume.metadata.name))
        && facts.namespace(&target.namespace)?.map(|found| &found.metadata.uid) == restore.namespace_uid.as_ref())
}

/// Whether nobody is going to finish the restore: it is old, or the claim or the namespace that it was for has gone.
pub fn is_given_up(facts: &Facts, entry: &Entry, context: Context) -> Known<bool> {
    let Entry { volume, record, state } = entry;
    if *state != State::Returned && is_handed_over(facts, entry)? {
        return Ok(false);
    }
    let Some((restore, target)) = record.restore.as_ref().zip(record.restore_target()) else { return Ok(true) };
    let namespace =
        facts.namespace(&target.namespace)?.map(|found| &found.metadata).filter(|found| !found.is_terminating());
    let is_same_namespace = match &restore.namespace_uid {
        Some(uid) => namespace.is_some_and(|found| found.uid == *uid),
        // An administrator's command has only stopped its clock, and is going to make the namespace.
        None if *state != State::Reserved && restore.driver == Driver::Administrator => true,
        None => namespace
            .is_some_and(|found| found.creation_timestamp <= Some(after(restore.started_at, super::CLOCK_SKEW))),
    };
    // The review came too late for the claim, and an automatic restore never takes another disk's place. Ignore a
    // terminating claim: its replacement may already name this volume.
    let has_another_disk =
        |claim: &Claim| !claim.metadata.is_terminating() && claim.volume() != Some(&volume.metadata.name);
    let is_missed = record.is_restoring_by_itself() && facts.claim(&target)?.is_some_and(has_another_disk);
    Ok(context.now >= deadline(restore, context.config)
        || is_missed
        || !is_same_namespace
        || (*state == State::Returned && volume.is_released() && facts.claim_of(volume)?.is_none()))
}
