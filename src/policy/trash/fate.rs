//! Whether a claim's disk is kept when the claim goes, and for how long. The webhook, the loop and the commands
//! all ask [`disk_of`].

use std::time::Duration;

use itertools::Itertools;
use jiff::Timestamp;

use super::belonging::Belonging;
use super::scope::{self, is_scratch};
use super::{Occasion, evidence};
use crate::model::entry::Stored;
use crate::model::record::SavedNamespace;
use crate::model::rule::spelled;
use crate::model::{
    Claim, Config, Deadline, Entry, Kind, Mode, NamespaceId, PartialObject, Reason, Ref, TrashScope, Volume,
};
use crate::model::{Mark, keys, mark, units};
use crate::policy::restore::WhyStays;
use crate::policy::{Facts, Known, each, if_readable, protection};

#[derive(Clone, Debug, PartialEq)]
pub enum Fate {
    /// The disk survives by its own reclaim policy. If the scope covers it, it still gets a record, so that a restore
    /// has the claim's metadata.
    Retained {
        is_recorded: bool,
    },
    /// The disk is to be kept for this long, and its record is not written yet.
    ToKeep(Duration),
    /// Its record is written, and says to keep it for this long.
    Kept(Duration),
    /// Its record cannot be written, so the backstop holds it. It is then kept for this long.
    Held(Duration),
    Destroyed(Loss),
}

spelled! {
    /// What a request or a trash step leaves of a disk, as reports name it. Worst first.
    DiskFate { Destroyed = "destroyed", Kept = "kept", Retained = "retained", InUse = "in-use" }
}

/// How long the config wants a disk kept.
#[derive(Clone, Copy, Debug)]
pub struct Term {
    pub most: Duration,
    /// The shortest retention. Set only where the disk is kept for as long as it has existed.
    pub least: Option<Duration>,
}

impl Term {
    fn fixed(most: Duration) -> Self {
        Self { most, least: None }
    }
}

/// Why a disk is not kept.
#[derive(Clone, Debug, PartialEq)]
pub enum Loss {
    Mode(Mode),
    ScopeOff,
    Scratch,
    Purged,
    /// Its volume is inside a vcluster, where no write to it saves the disk.
    Virtual,
    /// Its volume is being deleted, so `Retain` would leave a disk that is billed with no object to find it by.
    Terminating,
    /// The namespace's trash holds `trash.maxPerNamespace` volumes.
    Full(usize),
    Failed(String),
}

impl Fate {
    /// What becomes of a claim's disk, given how long it is wanted for, or why not. `volume` is None if it is unread.
    pub fn of(claim: &Claim, volume: Option<&Volume>, purged_since: Timestamp, wanted: Result<Duration, Loss>) -> Self {
        let Some(volume) = volume else { return wanted.map_or_else(Self::Destroyed, Self::ToKeep) };
        let too_late = Self::Destroyed(Loss::Failed("its claim went first".into()));
        let (is_retained, unrecorded) = (!volume.spec.policy.destroys(), Self::Retained { is_recorded: false });
        let purged_at = volume.metadata.time(keys::PURGED_AT);
        match (Entry::of(volume), wanted) {
            _ if !volume.is_bound_to(claim) => too_late,
            _ if is_retained && volume.metadata.is_terminating() => unrecorded,
            (None, _) if volume.is_virtual() && is_retained => unrecorded,
            _ if volume.is_virtual() => Self::Destroyed(Loss::Virtual),
            // What was promised is never shortened.
            (Some(Entry { record, .. }), wanted) if record.policy.destroys() => {
                Self::Kept(record.retention().max(wanted.unwrap_or_default()))
            }
            (None, _) if is_retained && (volume.is_released() || matches!(Stored::on(volume), Stored::Damaged(_))) => {
                unrecorded
            }
            (_, wanted) if is_retained => Self::Retained { is_recorded: wanted.is_ok() },
            _ if purged_at > Some(purged_since) => Self::Destroyed(Loss::Purged),
            (_, Err(loss)) => Self::Destroyed(loss),
            _ if volume.metadata.is_terminating() => Self::Destroyed(Loss::Terminating),
            _ if volume.is_released() => too_late,
            (_, Ok(retention)) => Self::ToKeep(retention),
        }
    }

    pub fn name(&self) -> DiskFate {
        match self {
            Self::Kept(_) | Self::ToKeep(_) | Self::Held(_) => DiskFate::Kept,
            Self::Retained { .. } => DiskFate::Retained,
            Self::Destroyed(_) => DiskFate::Destroyed,
        }
    }

    /// How long the trash keeps it, if it does.
    pub fn retention(&self) -> Option<Duration> {
        match self {
            Self::Kept(retention) | Self::ToKeep(retention) | Self::Held(retention) => Some(*retention),
            Self::Retained { .. } | Self::Destroyed(_) => None,
        }
    }
}

impl Loss {
    /// A metric label, for a disk that the scope would have kept.
    pub fn miss(&self) -> Option<&'static str> {
        match self {
            Self::Terminating => Some("terminating"),
            Self::Full(_) => Some("full"),
            Self::Failed(_) => Some("error"),
            _ => None,
        }
    }
}

/// A bound claim's disk, with all that keeping it needs.
#[derive(Clone, Debug)]
pub struct Disk {
    pub claim: Claim,
    /// None if it could not be read.
    pub volume: Option<Volume>,
    pub occasion: Occasion,
    /// The mode of its namespace.
    pub mode: Mode,
    pub in_terminating_namespace: bool,
    /// None if it could not be read.
    pub namespace: Option<NamespaceId>,
    pub saved_namespace: SavedNamespace,
    /// How its claim is being given up on purpose, if it is. The review sets it.
    pub given_up: Option<&'static str>,
    /// Whether a deployer deletes its claim, or whatever takes that along. The review sets it.
    pub is_by_deployer: bool,
    /// Whether a person deletes the claim itself. The review sets it.
    pub is_typed: bool,
    /// The review sets it, unless an earlier one has recorded it.
    pub belonging: Option<Belonging>,
    /// Whether a claim like its own would get it back by itself. The review sets it, if it can tell.
    pub comes_back: Option<Result<(), WhyStays>>,
    /// Only worked out where a cap is set, which does not hold for a protected claim.
    pub is_protected: bool,
    /// Purges before this time are ignored: they belong to an earlier attempt to delete the claim.
    pub purged_since: Timestamp,
    pub fate: Fate,
    pub term: Option<Term>,
    /// How long the disk is kept if the backstop holds it. None if its volume has no mark.
    pub held_for: Option<Duration>,
}

impl Disk {
    /// Sets its fate. A disk that is wanted and cannot be put in the trash is not lost while the backstop covers it.
    pub fn set_fate(&mut self, fate: Fate) {
        let is_covered = self.occasion.is_deletion() && self.volume.as_ref().is_some_and(Volume::is_covered);
        self.fate = match (fate, self.held_for.filter(|_| is_covered)) {
            (Fate::Destroyed(Loss::Terminating | Loss::Failed(_)), Some(retention)) => Fate::Held(retention),
            (fate, _) => fate,
        };
    }

    pub fn gets_a_record(&self) -> bool {
        matches!(self.fate, Fate::ToKeep(_) | Fate::Kept(_) | Fate::Retained { is_recorded: true })
    }

    pub fn volume_name(&self) -> &str {
        &self.claim.spec.volume_name
    }

    pub fn volume_ref(&self) -> Ref {
        Kind::Volume.global(self.volume_name())
    }

    pub fn bytes(&self) -> u64 {
        self.volume.as_ref().map_or_else(|| self.claim.spec.resources.requests.bytes(), Volume::bytes)
    }
}

/// The disks of the claims that one request deletes.
pub fn disks_of(
    facts: &Facts,
    claims: &[Claim],
    occasion: Occasion,
    config: &Config,
    now: Timestamp,
) -> Known<Vec<Disk>> {
    let disks = each(claims.iter().map(|claim| disk_of(facts, claim, occasion, config, now)))?;
    Ok(disks.into_iter().flatten().collect())
}

/// Whether the claim has a disk which the labels and the config want kept. This needs no read of its volume.
pub fn is_wanted(facts: &Facts, claim: &Claim, config: &Config, now: Timestamp) -> Known<bool> {
    let namespace = if_readable(facts.namespace(&claim.metadata.namespace))?.flatten();
    let question = Question { facts, claim, volume: None, namespace, purged_since: now, config, now };
    Ok(claim.volume().is_some() && question.configured_term(Occasion::Deletion)?.is_ok())
}

/// Gives the disks of each group the longest retention that any of them has.
pub fn align_groups(disks: &mut [Disk]) {
    let workload = |disk: &Disk| {
        let group = disk.belonging.as_ref()?.group.as_ref().filter(|_| disk.given_up.is_none())?;
        Some((disk.claim.metadata.namespace.clone(), group.workload.clone()))
    };
    let longest = disks.iter().filter_map(|disk| workload(disk).zip(disk.fate.retention())).into_grouping_map().max();
    for disk in disks {
        if let (Some(longest), Fate::ToKeep(retention) | Fate::Kept(retention)) =
            (workload(disk).and_then(|workload| longest.get(&workload)), &mut disk.fate)
        {
            *retention = *longest;
        }
    }
}

/// What becomes of the claim's disk if the claim is deleted now. None if it has no disk. Whatever cannot be read
/// counts as not set. The cap is left to the write, since the count can change until then.
pub fn disk_of(
    facts: &Facts,
    claim: &Claim,
    occasion: Occasion,
    config: &Config,
    now: Timestamp,
) -> Known<Option<Disk>> {
    let Some(volume) = claim.volume() else { return Ok(None) };
    facts.prefetch([Kind::Volume.global(volume), Kind::Namespace.global(&claim.metadata.namespace)])?;
    let volume = if_readable(facts.volume_of(claim))?;
    if volume.is_some_and(|found| found.is_none_or(Volume::is_released)) {
        return Ok(None);
    }
    let namespace = if_readable(facts.namespace(&claim.metadata.namespace))?.flatten();
    let going_since = namespace
        .iter()
        .map(|found| &found.metadata)
        .chain([&claim.metadata])
        .filter_map(|meta| meta.deletion_timestamp)
        .min();
    let purged_since = match occasion.is_command() {
        true => Timestamp::MAX,
        false => going_since.unwrap_or(now).checked_sub(config.trash.deletion_wait()).unwrap_or(Timestamp::MIN),
    };
    let question = Question { facts, claim, volume: volume.flatten(), namespace, purged_since, config, now };
    let term = question.term(occasion)?;
    let covered = question.volume.filter(|volume| config.backstop && volume.is_covered());
    let mut disk = Disk {
        term: term.clone().ok(),
        held_for: covered.map(|volume| mark::held_record(volume, now).retention()),
        fate: question.fate(term),
        claim: claim.clone(),
        occasion,
        mode: config.mode_in(namespace),
        in_terminating_namespace: namespace.is_some_and(|found| found.metadata.is_terminating()),
        is_protected: config.trash.max_per_namespace.is_some()
            && if_readable(protection::is_in_force(facts, claim, config))? != Some(false),
        purged_since,
        volume: question.volume.cloned(),
        given_up: None,
        is_typed: false,
        is_by_deployer: false,
        belonging: None,
        comes_back: None,
        namespace: namespace.map(|found| NamespaceId::of(&found.metadata)),
        saved_namespace: namespace.map(|found| SavedNamespace::of(&found.metadata)).unwrap_or_default(),
    };
    disk.set_fate(disk.fate.clone());
    Ok(Some(disk))
}

/// Whether a deletion in the safe order destroys a disk that is not scratch.
pub fn is_uncovered(facts: &Facts, disk: &Disk, config: &Config) -> Known<bool> {
    Ok(matches!(disk.fate, Fate::Destroyed(_)) && !is_scratch(facts, &disk.claim, config)?)
}

struct Question<'a> {
    facts: &'a Facts,
    claim: &'a Claim,
    volume: Option<&'a Volume>,
    namespace: Option<&'a PartialObject>,
    purged_since: Timestamp,
    config: &'a Config,
    now: Timestamp,
}

impl Question<'_> {
    fn fate(&self, term: Result<Term, Loss>) -> Fate {
        // A volume that may not be read is at least as old as its claim, or very nearly.
        let made_at = self.volume.map_or(&self.claim.metadata, |volume| &volume.metadata).creation_timestamp;
        let age = made_at.map(|made_at| units::whole_seconds(units::until(self.now, made_at)));
        let retention = |Term { most, least }| age.zip(least).map_or(most, |(age, least)| age.max(least).min(most));
        let owed = self.owed().unwrap_or_default();
        Fate::of(self.claim, self.volume, self.purged_since, term.map(|term| retention(term).max(owed)))
    }

    /// What is left of the time that the disk had in the trash before it was restored.
    fn owed(&self) -> Option<Duration> {
        Deadline::on(self.volume?, self.now).map(|deadline| deadline.left(self.now))
    }

    /// How long the disk is wanted for, or why it is not: by the labels and the config, or by a mark that stands.
    fn term(&self, occasion: Occasion) -> Known<Result<Term, Loss>> {
        let Self { facts, claim, config, .. } = *self;
        let shortest = Term::fixed(config.trash.min_retention.min(config.trash.retention));
        let configured = self.configured_term(occasion)?.or_else(|loss| self.owed().map(|_| shortest).ok_or(loss));
        let Some((volume, mark)) = self.volume.and_then(|volume| Some((volume, Mark::on(volume)?))) else {
            return Ok(configured);
        };
        let most = match self.namespace {
            Some(_) => config.trash.retention_in(self.namespace, &volume.spec.storage_class_name),
            None => mark.record.retention(),
        };
        let marked = Term { most, least: mark.min_retention_seconds.map(Duration::from_secs) };
        let keeps_as_much = |term: &Term| term.most >= marked.most && (term.least.is_none() || marked.least.is_some());
        if configured.as_ref().is_ok_and(keeps_as_much) || !evidence::mark_stands(facts, claim, &mark, config)? {
            return Ok(configured);
        }
        Ok(Ok(match configured {
            Ok(term) => Term { most: term.most.max(marked.most), least: marked.least.and(term.least) },
            Err(_) => marked,
        }))
    }

    fn configured_term(&self, occasion: Occasion) -> Known<Result<Term, Loss>> {
        let is_ordinary = matches!(occasion, Occasion::Deletion | Occasion::Protection);
        // Once a deletion has passed, no more reads can change what was promised.
        let is_settled = |entry: Entry| {
            entry.record.policy.destroys()
                && !entry.record.is_ahead()
                && (is_ordinary || entry.record.why() == Reason::Displaced)
        };
        if self.volume.and_then(Entry::of).is_some_and(is_settled) {
            return Ok(Ok(Term::fixed(Duration::ZERO)));
        }
        let Self { facts, claim, config, .. } = *self;
        let class =
            self.volume.map(|volume| &volume.spec.storage_class_name).or(claim.spec.storage_class_name.as_ref());
        let class = class.map_or("", String::as_str);
        let full = config.trash.retention_in(self.namespace, class);
        if matches!(occasion, Occasion::Restore | Occasion::Replace)
            || if_readable(protection::is_in_force(facts, claim, config))? == Some(true)
        {
            return Ok(Ok(Term::fixed(full)));
        }
        let mode = config.mode_in(self.namespace);
        if !mode.acts() && occasion != Occasion::Displacement {
            return Ok(Err(Loss::Mode(mode)));
        }
        let scope = scope::of(facts, claim, class, config, self.now)?;
        let by_age = Term { most: full, least: Some(config.trash.min_retention) };
        Ok(match (scope, occasion) {
            (TrashScope::Auto, Occasion::OperatorDeletion | Occasion::DeployerDeletion | Occasion::Displacement) => {
                Ok(by_age)
            }
            (_, Occasion::Displacement) => Ok(Term::fixed(full)),
            (TrashScope::Off, _) => Err(Loss::ScopeOff),
            (TrashScope::All, _) if is_ordinary && claim.is_ephemeral() => Err(Loss::Scratch),
            (TrashScope::Auto, _) if is_ordinary && is_scratch(facts, claim, config)? => Err(Loss::Scratch),
            (TrashScope::Auto, _) if is_ordinary => Ok(by_age),
            _ => Ok(Term::fixed(full)),
        })
    }
}
