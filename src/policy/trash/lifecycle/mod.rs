//! The life of a kept volume. The webhook, the controllers and the commands bring an [`Event`], and [`next`] alone
//! decides what follows from it.

mod cover;
mod group;
mod keep;
mod refusal;
mod restore;
mod sharing;
mod step;
mod tick;
mod write;

use std::time::Duration;

use jiff::Timestamp;

pub use self::cover::Cover;
pub use self::keep::{Due, Keep, due, is_safe_unwritten, lacks_keep};
pub use self::refusal::Refusal;
pub use self::restore::offered_until;
pub use self::sharing::Sharing;
pub use self::step::TrashStep;
pub use self::write::Write;
use super::fate::Loss;
use crate::model::entry::{Phase, State, Stored};
use crate::model::record::DISMISSED;
use crate::model::units::{after, until};
use crate::model::{Claim, Config, Entry, Reason, Record, Volume};
use crate::policy::{Facts, Known};

/// Replicas' clocks agree to within this.
const CLOCK_SKEW: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
pub enum Event<'a> {
    Keep(&'a Keep<'a>),
    /// Its claim is being deleted, and its disk is not to be kept.
    LetGo(&'a Loss),
    /// Its claim is live and staying, and this is what it should carry.
    Cover(&'a Cover),
    /// Time has passed, or the volume or its claim has changed.
    Tick,
    /// It is to be kept for at least this long from now.
    Extend(Duration, Authority),
    /// Someone says that its loss was meant.
    Dismiss,
    /// The replica that `replace` took it from has its new disk.
    Replaced,
    /// Its application has run on another disk, with the claim of this UID.
    Supersede(&'a str),
    /// A restore wants it, and has to wait. The record is the one to store, with that restore in it.
    RecordRestore(&'a Record),
    /// An administrator's restore reserves it for the next claim of a name, with such a record.
    Reserve(&'a Record),
    /// The server binds it to the claim with this UID, which names it.
    Bind(&'a Record, &'a str),
    /// Its restore is called off.
    Withdraw(Authority),
    /// Its restore has bound it, and has done everything else.
    Finish,
    Purge(Authority),
    /// Its deletion is being let through, and may yet fail.
    Delete,
    /// It is a new volume for a disk that is being set aside, and takes over this record.
    Adopt(&'a Record),
    /// Its disk is to be set aside on another volume, or has been.
    SetAside,
}

/// Who asks for an event: that decides what it may do.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Authority {
    Administrator,
    Team { asked_at: Timestamp },
}

#[derive(Clone, Debug, PartialEq)]
#[expect(clippy::large_enum_variant, reason = "it is acted on at once, and never stored")]
pub enum Next {
    /// Write to the volume. The step names that write in the log, and is None if the write only refreshes the record.
    Write(Write, Option<TrashStep>),
    /// Do nothing before this time.
    Wait(Timestamp),
    /// Do nothing until the volume or its claim changes.
    Leave,
    /// Its restore is for the server to carry on: it is automatic, or was abandoned near the end.
    ResumeRestore,
    /// Its disk is to go, unless it is shared: ask again with a [`Sharing`].
    CheckSharing,
    /// Its disk would go, but is also that of these volumes.
    Shared(Vec<String>),
    Refuse(Refusal),
}

impl Next {
    pub fn refusal(&self) -> Option<&Refusal> {
        if let Self::Refuse(why) = self { Some(why) } else { None }
    }
}

/// What a decision rests on, besides facts.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub config: &'a Config,
    pub now: Timestamp,
    pub sharing: Option<&'a Sharing>,
    /// Since when the replica has been at work without a break. None for a command.
    pub up_since: Option<Timestamp>,
}

impl<'a> Context<'a> {
    /// For a command, or a question that destroys nothing.
    pub fn at(config: &'a Config, now: Timestamp) -> Self {
        Self { config, now, sharing: None, up_since: None }
    }

    /// When the entry's disk goes. Nobody could ask for one that fell due during an outage, so that gets more time.
    fn due(self, entry: &Entry) -> Option<Timestamp> {
        let expiry = entry.expires_at()?;
        Some(self.up_since.filter(|up| expiry < *up).map_or(expiry, |up| after(up, self.config.trash.min_retention)))
    }
}

/// Decides what an event does to a volume.
pub fn next(facts: &Facts, volume: &Volume, event: Event, context: Context) -> Known<Next> {
    let entry = match (event, Stored::on(volume)) {
        (Event::Keep(keep), _) => return Ok(keep.next(volume, context)),
        (Event::RecordRestore(record) | Event::Reserve(record) | Event::Bind(record, _), _) => {
            return Ok(restore::begin(volume, record, event, context));
        }
        (Event::Adopt(record), _) => {
            let given_up = record.given_up.clone().or(Some("set-aside".into()));
            let record = Record { volume_uid: volume.metadata.uid.clone(), given_up, ..record.clone() };
            return Ok(Next::Write(Write::Save(record), Some(TrashStep::Keep)));
        }
        (Event::Cover(cover), _) => return Ok(cover.next(volume, context)),
        (Event::LetGo(loss), _) if volume.is_covered() => return Ok(cover::let_go(loss)),
        (Event::LetGo(loss), Stored::Nothing) if cover::may_be_marked_meanwhile(volume, loss, context) => {
            return Ok(cover::let_go(loss));
        }
        (_, Stored::Entry(entry)) => *entry,
        (Event::Extend(..) | Event::Dismiss | Event::Purge(_), _) => {
            return Ok(Next::Refuse(Refusal::InPhase(Phase::Damaged)));
        }
        _ => return Ok(Next::Leave),
    };
    Ok(match event {
        Event::Tick => tick::next(facts, &entry, context)?,
        Event::LetGo(Loss::Full(_)) if entry.state == State::Ahead => Next::Write(Write::Undo, Some(TrashStep::Undo)),
        Event::Extend(duration, authority) => extend(facts, entry, duration, authority, context)?,
        Event::Delete => leave_to_backstop(&entry, context.config),
        Event::Dismiss => dismiss(entry),
        Event::Replaced if entry.state != State::Reused => {
            Next::Write(Write::Save(entry.record.because(Reason::Replaced { finished_at: Some(context.now) })), None)
        }
        Event::Supersede(claim) if entry.can_be_superseded() => {
            Next::Write(Write::Save(Record { superseded_by: Some(claim.into()), ..entry.record }), None)
        }
        Event::Withdraw(authority) => restore::call_off(facts, &entry, authority, context)?,
        Event::Finish if entry.state == State::Returned && staying_claim(facts, &entry)?.is_some() => {
            Next::Write(Write::Finish, Some(TrashStep::Finish))
        }
        Event::SetAside => set_aside(&entry),
        Event::Purge(authority) => purge(facts, &entry, authority, context)?,
        _ => Next::Leave,
    })
}

/// Decides to destroy a disk, if no other volume shares it. Every expiry and purge comes through here.
fn destroy(entry: &Entry, step: TrashStep, context: Context) -> Next {
    match context.sharing.and_then(|sharing| sharing.check(&entry.volume)) {
        None => Next::CheckSharing,
        // The backstop can be lifted at any time, which must not destroy a disk that another volume uses.
        Some(Err(_)) if entry.state == State::Held => Next::Write(Write::Retain, Some(TrashStep::Drop)),
        Some(Err(others)) => Next::Shared(others),
        Some(Ok(unshared)) => Next::Write(Write::Destroy(unshared), Some(step)),
    }
}

/// Hands a kept volume that is deleted before its claim has gone to the backstop, which holds it. With `Retain` it would go
/// with its claim, and leave the disk with nothing to find it by. This cannot wait until the deletion has landed, since a
/// terminating volume cannot get its provisioner's finalizer back.
fn leave_to_backstop(entry: &Entry, config: &Config) -> Next {
    let is_bound = matches!(entry.state, State::Ahead | State::Bound) && !entry.is_restoring();
    match is_bound && entry.keeps_disk() && config.backstop && entry.volume.is_marked() {
        true => Next::Write(Write::Undo, Some(TrashStep::Undo)),
        false => Next::Leave,
    }
}

/// A team gets no more than its namespace's retention, counted from the deletion.
fn extend(facts: &Facts, entry: Entry, duration: Duration, authority: Authority, context: Context) -> Known<Next> {
    let (Entry { record, volume, .. }, is_team) = (&entry, authority != Authority::Administrator);
    let mut retention = record.released_at.map(|released| until(context.now, released)).unwrap_or_default() + duration;
    if is_team {
        let namespace = facts.namespace(&record.claim.namespace)?;
        retention = retention.min(context.config.trash.retention_in(namespace, &volume.spec.storage_class_name));
    }
    let extended = Record { retention_seconds: retention.as_secs(), ..record.clone() };
    let extended = if is_team { extended } else { extended.extended_by_administrator() };
    Ok(match entry.phase() {
        Phase::Ahead | Phase::Bound | Phase::Kept | Phase::Held => {
            match extended.retention_seconds > record.retention_seconds {
                true => Next::Write(Write::Save(extended), Some(TrashStep::Extend)),
                false => Next::Leave,
            }
        }
        phase => Next::Refuse(Refusal::InPhase(phase)),
    })
}

fn dismiss(entry: Entry) -> Next {
    match entry.phase() {
        _ if entry.state == State::Ahead => Next::Refuse(Refusal::NotDeleted),
        phase @ (Phase::Restoring | Phase::Reused) => Next::Refuse(Refusal::InPhase(phase)),
        _ if entry.record.is_on_purpose() => Next::Leave,
        _ => Next::Write(
            Write::Save(Record { given_up: Some(DISMISSED.into()), ..entry.record }),
            Some(TrashStep::Dismiss),
        ),
    }
}

fn set_aside(entry: &Entry) -> Next {
    match entry.phase() {
        _ if entry.volume.may_lose_disk_with_object() => Next::Refuse(Refusal::GoesWithItsObject),
        Phase::Kept | Phase::Retained if entry.state == State::Released => {
            Next::Write(Write::Drop, Some(TrashStep::Drop))
        }
        phase => Next::Refuse(Refusal::InPhase(phase)),
    }
}

fn purge(facts: &Facts, entry: &Entry, authority: Authority, context: Context) -> Known<Next> {
    Ok(match (authority, entry.phase()) {
        (Authority::Team { .. }, _) if entry.record.is_extended() => Next::Refuse(Refusal::TeamPurgeOfExtended),
        (Authority::Team { asked_at }, Phase::Kept | Phase::Held)
            if after(asked_at, CLOCK_SKEW) < entry.record.kept_at =>
        {
            Next::Refuse(Refusal::KeptSinceRequest)
        }
        (Authority::Team { .. }, Phase::Kept | Phase::Held) => match destroy(entry, TrashStep::Purge, context) {
            Next::Shared(_) => Next::Refuse(Refusal::TeamPurgeOfShared),
            next => next,
        },
        (Authority::Team { .. }, phase) => Next::Refuse(Refusal::TeamPurgeInPhase(phase)),
        (_, Phase::Kept | Phase::Held) => destroy(entry, TrashStep::Purge, context),
        (_, Phase::Bound) => match destroy(entry, TrashStep::Purge, context) {
            Next::Shared(others) => Next::Refuse(Refusal::BoundAndShared(others[0].clone())),
            next => next,
        },
        (_, Phase::Ahead) => Next::Write(Write::Undo, Some(TrashStep::Undo)),
        (_, Phase::Retained) => Next::Write(Write::Drop, Some(TrashStep::Drop)),
        (_, Phase::Restoring) if restore::is_given_up(facts, entry, context)? => match staying_claim(facts, entry)? {
            Some(_) => Next::Write(Write::Undo, Some(TrashStep::Undo)),
            None => destroy(entry, TrashStep::Purge, context),
        },
        (_, phase) => Next::Refuse(Refusal::InPhase(phase)),
    })
}

/// The claim that it is bound to, unless that or its namespace is terminating.
pub fn staying_claim<'a>(facts: &'a Facts, entry: &Entry) -> Known<Option<&'a Claim>> {
    let Some(claim) = facts.claim_of(&entry.volume)?.filter(|claim| !claim.metadata.is_terminating()) else {
        return Ok(None);
    };
    Ok(facts.namespace(&claim.metadata.namespace)?.filter(|found| !found.metadata.is_terminating()).map(|_| claim))
}
