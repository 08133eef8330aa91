//! What a message says of the data: kept, and until when, or destroyed, and why.

use std::fmt;

use itertools::Itertools;
use jiff::Timestamp;

use crate::model::text::{counted, listed, shell};
use crate::model::units::{after, show_bytes, show_duration, show_time};
use crate::model::{Entry, Ref};
use crate::policy::restore::WhyStays;
use crate::policy::trash::fate::{Disk, Fate, Loss};

impl fmt::Display for Loss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Mode(mode) => write!(f, "nothing is kept in mode {mode}"),
            Self::ScopeOff => write!(f, "its trash scope is off"),
            Self::Scratch => write!(f, "it is scratch"),
            Self::Purged => write!(f, "it was purged"),
            Self::Virtual => write!(f, "it is inside a vcluster, where nothing can be kept"),
            Self::Terminating => write!(f, "it is itself being deleted"),
            Self::Full(most) => write!(f, "its namespace's trash is full (trash.maxPerNamespace is {most})"),
            Self::Failed(cause) => write!(f, "it could not be put in the trash: {cause}"),
        }
    }
}

/// `volume pvc-5f1c (1Gi)`.
impl fmt::Display for Disk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "volume {} ({})", self.volume_name(), show_bytes(self.bytes()))
    }
}

impl Disk {
    /// A sentence on what becomes of it if its claim goes, for a request that is refused.
    pub(super) fn prospect(&self) -> String {
        let verb = if self.claim.metadata.is_terminating() { "will" } else { "would" };
        match &self.fate {
            Fate::Retained { .. } => format!("Its disk {verb} stay, as its reclaim policy is Retain."),
            Fate::Kept(retention) | Fate::ToKeep(retention) | Fate::Held(retention) => {
                format!("Its disk {verb} be kept in the trash for at least {}.", show_duration(*retention))
            }
            Fate::Destroyed(Loss::Scratch) if !self.claim.metadata.is_terminating() => {
                "Without an approval its disk would be destroyed, as it is scratch.".into()
            }
            Fate::Destroyed(loss) => format!("Its disk {verb} be destroyed, as {loss}."),
        }
    }

    /// When its record says that its claim was deleted.
    fn deleted_at(&self, now: Timestamp) -> Timestamp {
        let entry = self.volume.as_ref().and_then(Entry::of).filter(|entry| !entry.record.is_ahead());
        entry.map_or(now, |entry| entry.record.kept_at)
    }

    /// The warnings for a deletion of its claim that is let through. The clock starts when the last pod lets go,
    /// so the time is the earliest.
    pub(super) fn outcome(&self, now: Timestamp) -> Vec<String> {
        let volume = self.volume_name();
        let until = |retention: &_| {
            format!("in the trash until at least {}", show_time(after(self.deleted_at(now), *retention)))
        };
        let undo = format!(
            "to undo: holdfast restore {} --since {}",
            self.claim.to_ref().args(),
            show_time(self.deleted_at(now))
        );
        let sequel = self.comes_back.as_ref().map(super::return_of);
        let with_undo = |first: String| [first].into_iter().chain(sequel).chain([undo]).collect();
        match &self.fate {
            Fate::Retained { .. } => {
                with_undo(format!("[trash] volume {volume} is kept, as its reclaim policy is Retain"))
            }
            Fate::Kept(retention) => with_undo(format!("[trash] volume {volume} is kept {}", until(retention))),
            // Its record gets the time at which the claim is found gone, which is later still.
            Fate::Held(retention) => {
                with_undo(format!("[trash] volume {volume} is held by the backstop, and kept {}", until(retention)))
            }
            Fate::ToKeep(retention) => vec![format!("[trash] volume {volume} would be kept {}", until(retention))],
            Fate::Destroyed(loss) => vec![format!("[trash] {self} is destroyed with its claim, as {loss}")],
        }
    }
}

/// The disks that a cascade takes, leaving out those that stay by their own policy and ephemeral ones.
pub(super) struct Cascade<'a> {
    kept: Vec<&'a Disk>,
    pending: Vec<&'a Disk>,
    destroyed: Vec<(&'a Disk, &'a Loss)>,
}

impl<'a> Cascade<'a> {
    pub fn of(disks: &'a [Disk]) -> Self {
        let mut cascade = Self { kept: Vec::new(), pending: Vec::new(), destroyed: Vec::new() };
        for disk in disks {
            match &disk.fate {
                Fate::Kept(_) | Fate::Held(_) => cascade.kept.push(disk),
                Fate::ToKeep(_) => cascade.pending.push(disk),
                Fate::Destroyed(loss) if !disk.claim.is_ephemeral() => cascade.destroyed.push((disk, loss)),
                _ => {}
            }
        }
        cascade
    }

    fn all(&self) -> impl Iterator<Item = &Disk> {
        self.destroyed.iter().map(|(disk, _)| *disk).chain(self.pending.iter().chain(&self.kept).copied())
    }

    /// `this destroys 2 volumes (2Gi) of namespace shop`, or the count of each fate.
    pub fn headline(&self, subject: &Ref) -> String {
        let bytes = show_bytes(self.all().fold(0, |sum, disk| disk.bytes().saturating_add(sum)));
        let volumes = format!("{} ({bytes}) of {subject}", counted(self.all().count(), "volume"));
        match [self.kept.len(), self.pending.len(), self.destroyed.len()] {
            [0, 0, 0] => format!("this destroys no volume of {subject}"),
            [0, 0, _] => format!("this destroys {volumes}"),
            [0, _, 0] => format!("this would put {volumes} in the trash"),
            [_, 0, 0] => format!("this moves {volumes} to the trash"),
            [kept, pending, destroyed] => {
                let parts = [(kept, "moved to the trash"), (pending, "bound for the trash"), (destroyed, "destroyed")];
                let mut parts =
                    parts.iter().filter(|(count, _)| *count > 0).map(|(count, fate)| format!("{count} {fate}"));
                format!("this takes {volumes}: {}", parts.join(", "))
            }
        }
    }

    /// Says which of the kept disks would come back by themselves.
    fn returns(&self) -> Option<String> {
        let answers = self.kept.iter().filter_map(|disk| disk.comes_back.clone());
        let (returning, staying): (Vec<()>, Vec<WhyStays>) = answers.partition_result();
        Some(match (returning.len(), staying.first()) {
            (0, why) => format!("nothing comes back by itself, as {}", why?),
            (all, _) if all == self.kept.len() => {
                "what is kept comes back by itself if its application creates its claims again".into()
            }
            (some, _) => format!("only {some} of the kept disks would come back by itself; see `holdfast trash`"),
        })
    }

    /// What follows the headline: whose disks are destroyed and why, whose are kept, and how to undo that.
    pub fn details(&self, namespace: &str, now: Timestamp) -> Vec<String> {
        let reasons = self.destroyed.iter().map(|(_, loss)| match loss {
            Loss::Full(_) => "past trash.maxPerNamespace".into(),
            Loss::Terminating => "terminating".into(),
            Loss::Purged => "purged".into(),
            Loss::Virtual => "inside a vcluster".into(),
            Loss::Scratch => "scratch".into(),
            Loss::ScopeOff => "in trash scope off".into(),
            Loss::Mode(mode) => format!("in mode {mode}"),
            Loss::Failed(_) => "after an error".into(),
        });
        let reasons = reasons.sorted().dedup_with_count().map(|(count, reason)| format!("{count} {reason}")).join(", ");
        let claims =
            |disks: Vec<&Disk>| listed("claim", &disks.iter().map(|disk| &disk.claim.metadata.name).collect_vec());
        let destroyed = claims(self.destroyed.iter().map(|(disk, _)| *disk).collect());
        let mut lines = Vec::from_iter((!reasons.is_empty()).then(|| format!("destroyed ({reasons}): {destroyed}")));
        if let Some(shortest) = self.all().filter_map(|disk| disk.fate.retention()).min() {
            let since = self.all().map(|disk| disk.deleted_at(now)).fold(now, Timestamp::min);
            let until = show_time(after(since, shortest));
            // Only a disk whose record is written is said to be kept.
            for (disks, fate) in [(&self.kept, "kept"), (&self.pending, "would be kept")] {
                if !disks.is_empty() {
                    lines.push(format!("{fate} until at least {until}: {}", claims(disks.clone())));
                }
            }
            lines.extend(self.returns());
            let place = if namespace.is_empty() { "-A".into() } else { format!("-n {}", shell(namespace)) };
            lines.push(format!("to undo: holdfast restore --all {place} --since {}", show_time(since)));
        }
        lines
    }
}

/// What else goes with a namespace, whatever becomes of its volumes.
pub(super) fn companions(snapshots: &[String], secrets: &[String]) -> Vec<String> {
    let snapshots = (!snapshots.is_empty()).then(|| {
        format!(
            "it also deletes {}, whose data goes too unless the deletionPolicy is Retain",
            listed("VolumeSnapshot", snapshots)
        )
    });
    let secrets = (!secrets.is_empty()).then(|| {
        format!("it also deletes {}, without which a volume cannot be used or destroyed", listed("Secret", secrets))
    });
    snapshots.into_iter().chain(secrets).collect()
}
