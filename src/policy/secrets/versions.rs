//! The versions of one Secret: its copies, the live one, and which of them each disk needs.
//!
//! A disk needs the version that it was last in use with. If the Secret changes while the disk is in use, that is a
//! rotation, and the disk follows it. If it changes while the disk is out of use, it was generated again.

use std::time::Duration;

use jiff::Timestamp;

use super::{Dependent, Use};
use crate::model::secret::{DataWrite, KeptSecret, Link};
use crate::model::units::after;

/// An install may create a workload this long before its Secret.
const ONE_INSTALL: Duration = Duration::from_secs(60);
/// The room for a record's links, which is enough for about 700. A storage class's Secret may serve thousands of volumes.
pub const LINKS_BYTES: usize = 150 << 10;
/// What a link takes as JSON, apart from its names; and each of its consumers.
const LINK_BYTES: usize = 90;
const CONSUMER_BYTES: usize = 40;
const CONSUMERS_PER_LINK: usize = 4;
/// Argo CD renders a chart without looking at the cluster, so a generated password can change at any sync.
const ARGO_CD: &str = "argocd-controller";

#[derive(Clone, Debug, Default)]
pub struct Versions {
    pub copies: Vec<Version>,
    pub live: Option<Live>,
}

#[derive(Clone, Debug, Default)]
pub struct Version {
    pub kept: KeptSecret,
    /// A digest of its data, which is never stored.
    pub data: u64,
}

#[derive(Clone, Debug, Default)]
pub struct Live {
    /// The copy that would be made of the Secret now.
    pub version: Version,
    pub written: DataWrite,
}

/// How the live Secret stands to the version that a disk was last used with.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Relation {
    Same,
    Missing,
    /// It changed while the disk was out of use.
    Regenerated,
    /// It changed while the disk was in use, back to data that had been wrong for the disk.
    WrittenAgain,
    /// It changed while the disk was in use.
    Rotated,
    /// It changed, and nothing shows which of those it was.
    Unknown,
}

impl Relation {
    /// Whether the live data is known not to fit the disk.
    pub fn is_wrong(self) -> bool {
        matches!(self, Self::Regenerated | Self::WrittenAgain)
    }

    /// Whether the disk's application may well be locked out.
    pub fn is_changed(self) -> bool {
        self.is_wrong() || self == Self::Unknown
    }
}

impl Version {
    /// Links this version to a disk, as of now.
    pub fn link(&mut self, dependent: &Dependent, is_wrong: bool, now: Timestamp) {
        let links = &mut self.kept.record.links;
        let consumers = match &dependent.usage {
            Use::By(consumers) => consumers.iter().take(CONSUMERS_PER_LINK).map(|(uid, _)| uid.clone()).collect(),
            Use::Ended(_) => links.get(&dependent.disk).map(|link| link.consumers.clone()).unwrap_or_default(),
        };
        let link = Link { claim: dependent.claim.qualified(), at: now, consumers, is_wrong };
        let bytes = |(disk, link): (&String, &Link)| {
            LINK_BYTES + disk.len() + link.claim.len() + CONSUMER_BYTES * link.consumers.len()
        };
        let others = links.iter().filter(|(disk, _)| **disk != dependent.disk);
        if others.chain([(&dependent.disk, &link)]).map(bytes).sum::<usize>() <= LINKS_BYTES {
            links.insert(dependent.disk.clone(), link);
        }
    }
}

impl Versions {
    fn linked<'a>(&'a self, disk: &str, is_wrong: bool) -> impl Iterator<Item = (&'a Version, &'a Link)> {
        let links = self.copies.iter().filter_map(|copy| Some((copy, copy.kept.record.links.get(disk)?)));
        links.filter(move |(_, link)| link.is_wrong == is_wrong)
    }

    /// The version that a disk was last in use with.
    pub fn of_disk(&self, disk: &str) -> Option<(&Version, &Link)> {
        self.linked(disk, false).max_by_key(|(_, link)| link.at)
    }

    /// When a restore last replaced data that was wrong for a disk.
    pub fn overwritten_at(&self, disk: &str) -> Option<Timestamp> {
        self.linked(disk, true).filter(|(copy, _)| copy.kept.record.displaced).map(|(_, link)| link.at).max()
    }

    /// None if no version was kept for the disk.
    pub fn standing(&self, dependent: &Dependent) -> Option<Relation> {
        let (own, link) = self.of_disk(&dependent.disk)?;
        let Some(Live { version, written }) = &self.live else { return Some(Relation::Missing) };
        let wrong: Vec<u64> = self.linked(&dependent.disk, true).map(|(copy, _)| copy.data).collect();
        let slack = if written.is_edit { Duration::ZERO } else { ONE_INSTALL };
        let saw_the_change = |(uid, created_at): &(String, Timestamp)| {
            link.consumers.contains(uid) || after(*created_at, slack) < written.at
        };
        Some(match &dependent.usage {
            _ if version.data == own.data => Relation::Same,
            Use::Ended(_) if wrong.contains(&version.data) => Relation::Regenerated,
            Use::Ended(at) if *at < after(written.at, Duration::from_secs(1)) => Relation::Regenerated,
            Use::Ended(_) => Relation::Unknown,
            Use::By(consumers) if !consumers.iter().any(saw_the_change) => Relation::Regenerated,
            Use::By(_) if wrong.contains(&version.data) => Relation::WrittenAgain,
            Use::By(_) if written.by == ARGO_CD && !wrong.is_empty() => Relation::Unknown,
            Use::By(_) => Relation::Rotated,
        })
    }

    /// The standing of a live disk, if it has the claim that it had when its version was kept. Under another name it is
    /// only being looked at, or has gone to another application.
    pub fn standing_in_place(&self, dependent: &Dependent) -> Option<Relation> {
        let (own, link) = self.of_disk(&dependent.disk)?;
        let is_ours = link.claim == dependent.claim.qualified() && own.kept.record.source().is_none();
        self.standing(dependent).filter(|_| is_ours)
    }

    /// The copy of the live version, which is added if there is none.
    pub fn copy_of_live(&mut self) -> Option<&mut Version> {
        let live = &self.live.as_ref()?.version;
        let is_live = |copy: &Version| copy.kept.copy.name == live.kept.copy.name;
        if !self.copies.iter().any(is_live) {
            self.copies.push(live.clone());
        }
        let copy = self.copies.iter_mut().find(|copy| is_live(copy))?;
        copy.kept.record.expires_at = live.kept.record.expires_at;
        Some(copy)
    }

    /// Copies the live version, which a deletion puts at risk. It becomes that of each disk which is in use with it.
    pub fn keep(&mut self, dependents: &[Dependent], now: Timestamp) {
        let written_at = self.live.as_ref().map(|live| live.written.at);
        for dependent in dependents {
            let is_wrong = match (self.standing(dependent), &dependent.usage) {
                (Some(standing), _) if standing.is_wrong() => true,
                (None, Use::Ended(at)) => written_at > Some(*at),
                (Some(Relation::Unknown), Use::Ended(_)) => true,
                _ => false,
            };
            if let Some(copy) = self.copy_of_live() {
                copy.link(dependent, is_wrong, now);
            }
        }
    }

    /// Records, for each of these live disks, whether the Secret has been rotated or generated again. Later changes to
    /// the workloads would make that impossible to tell.
    pub fn follow(&mut self, dependents: &[Dependent], now: Timestamp) {
        for dependent in dependents {
            let live = self.live.as_ref().map(|live| live.version.data);
            let is_noted = self.linked(&dependent.disk, true).any(|(copy, _)| Some(copy.data) == live);
            match self.standing_in_place(dependent) {
                // No restore may bring a revoked password back.
                Some(Relation::Rotated) => {
                    self.copies.iter_mut().for_each(|copy| drop(copy.kept.record.links.remove(&dependent.disk)));
                }
                Some(Relation::Regenerated) if !is_noted => self.keep(std::slice::from_ref(dependent), now),
                _ => {}
            }
        }
    }
}
