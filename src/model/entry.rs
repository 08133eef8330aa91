//! A volume with its trash record, and the state that the two are in. Nothing else reads the stored record.

use std::time::Duration;

use jiff::Timestamp;

use super::record::RecordError;
use super::rule::spelled;
use super::units::{after, show_duration, show_time, until};
use super::{Record, Ref, Volume, application, keys, mark};

#[derive(Clone, Debug)]
pub struct Entry {
    pub volume: Volume,
    pub record: Record,
    pub state: State,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// Bound to the saved claim, whose deletion has not been let through.
    Ahead,
    /// Bound to the saved claim, which is going.
    Bound,
    /// Released from the saved claim.
    Released,
    /// Its claim is gone, and only the backstop stops its release. A terminating volume stays so for all of its time in
    /// the trash, since `Retain` would let its object go without the disk.
    Held,
    /// Reserved by a restore.
    Reserved,
    /// Bound to the claim that a restore made; only its last steps remain.
    Returned,
    /// Someone else has bound, reserved or freed it, or has set its reclaim policy back.
    Reused,
}

spelled! {
    /// The state of an entry, as users see it.
    #[derive(Default)]
    Phase {
        Ahead = "ahead",
        Bound = "bound",
        Kept = "kept",
        Held = "held",
        Restoring = "restoring",
        Retained = "retained",
        Reused = "reused",
        #[default]
        Damaged = "damaged",
    }
}

/// What a volume's record annotation holds.
pub enum Stored {
    Nothing,
    Entry(Box<Entry>),
    /// The record of another volume, of which this one is a backup tool's copy.
    Copy(Box<Record>),
    Damaged(RecordError),
}

impl Stored {
    pub fn on(volume: &Volume) -> Self {
        let stored = match volume.metadata.annotation(keys::TRASH_RECORD).map(Record::decode) {
            None => Self::Nothing,
            Some(Err(error)) => Self::Damaged(error),
            Some(Ok(record)) if record.volume_uid != volume.metadata.uid => Self::Copy(record.into()),
            Some(Ok(record)) => Self::Entry(Entry::new(volume.clone(), record).into()),
        };
        match (stored, volume.held_since) {
            (Self::Entry(entry), _) if entry.state == State::Held && entry.record.released_at.is_some() => {
                Self::Entry(entry)
            }
            (_, Some(since)) => Self::Entry(Entry::new(volume.clone(), mark::held_record(volume, since)).into()),
            (stored, None) => stored,
        }
    }
}

impl Volume {
    /// Whether it is Released and `Retain`, and nothing will ever destroy its disk. A backup tool's copy of a kept
    /// volume is not: its disk is the original's.
    pub fn is_left_behind(&self) -> bool {
        let is_tracked = || Entry::keeping(self).is_some() || matches!(Stored::on(self), Stored::Copy(_));
        self.is_released() && !self.spec.policy.destroys() && !is_tracked()
    }
}

impl Entry {
    pub fn new(volume: Volume, mut record: Record) -> Self {
        let is_held = volume.held_since.is_some() || (volume.metadata.is_terminating() && record.released_at.is_some());
        // Only a held volume has a record and a reclaim policy that destroys. Any other record is written together with
        // `Retain`.
        let state = match volume.spec.claim_ref.as_ref().filter(|_| !volume.spec.policy.destroys()) {
            _ if is_held && volume.is_covered() => State::Held,
            Some(claim_ref) if claim_ref.uid == record.claim.uid => match volume.is_released() {
                true => State::Released,
                false if record.is_ahead() => State::Ahead,
                false => State::Bound,
            },
            Some(claim_ref) if record.restore_target() != Some(claim_ref.to_ref()) => State::Reused,
            Some(claim_ref) if claim_ref.uid.is_empty() => State::Reserved,
            Some(_) => State::Returned,
            None => State::Reused,
        };
        // If no review saw the claim go, the record still has the time at which the claim became protected. The
        // volume's release is the best estimate of the deletion; it is rounded up, since it is stored in whole seconds.
        if let Some(released) =
            volume.status.last_phase_transition_time.filter(|_| state == State::Released && record.is_ahead())
        {
            record.kept_at = record.kept_at.max(after(released, Duration::from_secs(1)));
        }
        Self { volume, record, state }
    }

    /// The volume's entry, unless its record is damaged or someone has put the volume to another use.
    pub fn of(volume: &Volume) -> Option<Self> {
        match Stored::on(volume) {
            Stored::Entry(entry) if entry.state != State::Reused => Some(*entry),
            _ => None,
        }
    }

    /// The volume's entry, if that is all that stops its disk from going with its claim.
    pub fn keeping(volume: &Volume) -> Option<Self> {
        Self::of(volume).filter(Self::keeps_disk)
    }

    /// Drops the labels and annotations that nothing is decided by, to save memory in a list of thousands. Its record
    /// must then not be stored again.
    pub fn abridged(mut self) -> Self {
        self.volume.metadata.annotations.retain(|key, _| key == keys::SET_ASIDE || key == keys::MOVED_FROM);
        let Record { claim, namespace, .. } = &mut self.record;
        let maps = [&mut claim.labels, &mut claim.annotations, &mut namespace.annotations];
        let is_read = |key: &str| {
            [keys::MODE, keys::AUTO_RESTORE, keys::MANAGED_BY].contains(&key) || application::is_telling(key)
        };
        for map in maps.into_iter().chain(&mut namespace.labels) {
            *map = std::mem::take(map).into_iter().filter(|(key, _)| is_read(key)).collect();
        }
        self
    }

    /// Whether the volume is `Retain` only because Holdfast made it so.
    pub fn keeps_disk(&self) -> bool {
        self.is_restoring() || (self.state != State::Reused && self.record.policy.destroys())
    }

    /// Whether it counts as in the trash. One that is kept ahead costs nothing extra, and does not.
    pub fn is_in_trash(&self) -> bool {
        self.keeps_disk() && self.state != State::Ahead
    }

    /// Whether a restore has begun. A restore that has to wait notes that in the record before it reserves the volume.
    pub fn is_restoring(&self) -> bool {
        self.state != State::Reused && self.record.restore.is_some()
    }

    pub fn phase(&self) -> Phase {
        match self.state {
            State::Reused => Phase::Reused,
            _ if self.is_restoring() => Phase::Restoring,
            _ if !self.record.policy.destroys() => Phase::Retained,
            State::Ahead => Phase::Ahead,
            State::Bound => Phase::Bound,
            State::Held => Phase::Held,
            _ => Phase::Kept,
        }
    }

    /// When its disk is destroyed, if its clock is running.
    pub fn expires_at(&self) -> Option<Timestamp> {
        self.record.expires_at().filter(|_| matches!(self.phase(), Phase::Kept | Phase::Held))
    }

    /// Whether its claim has gone, and nobody has given its disk up or is restoring it.
    pub fn is_lost(&self) -> bool {
        matches!(self.state, State::Released | State::Held) && !self.is_restoring() && !self.record.is_on_purpose()
    }

    pub fn can_be_superseded(&self) -> bool {
        self.is_lost() && self.record.superseded_by.is_none()
    }

    /// How long it is kept, as the rest of a sentence.
    pub fn term(&self) -> String {
        let unstarted = || format!("for {} once its claim has gone", show_duration(self.record.retention()));
        self.expires_at().map_or_else(unstarted, |expiry| format!("until {}", show_time(expiry)))
    }

    /// How long its disk had existed when it was deleted.
    pub fn age(&self) -> Duration {
        until(self.record.kept_at, self.volume.metadata.creation_timestamp.unwrap_or(self.record.kept_at))
    }

    /// The name of the volume that its disk was moved from, if it has been set aside since its claim was deleted.
    pub fn set_aside_from(&self) -> Option<&str> {
        let (volume, claim) = self.volume.metadata.annotation(keys::SET_ASIDE)?.split_once(' ')?;
        (claim == self.record.claim.uid).then_some(volume)
    }

    /// The claim that could get it: the one that it is being restored as, or else the one that it was kept for. None
    /// while it is kept ahead.
    pub fn next_claim(&self) -> Option<Ref> {
        (self.state != State::Ahead).then(|| self.record.restore_target().unwrap_or_else(|| self.claim()))
    }

    /// The claim that it was kept for.
    pub fn claim(&self) -> Ref {
        self.record.claim.to_ref()
    }
}

#[test]
fn a_copy_on_another_volume_is_no_entry() {
    let mut volume = Volume::default();
    let record = include_str!("../../tests/formats/trash-record-v1.json");
    volume.metadata.annotations.insert(keys::TRASH_RECORD.into(), record.into());
    assert!(matches!(Stored::on(&volume), Stored::Copy(_)));
    volume.metadata.uid = "volume-uid".into();
    assert!(matches!(Stored::on(&volume), Stored::Entry(_)));
}
