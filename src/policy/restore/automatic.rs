//! Automatic restore: whether a new claim gets the disk that its application lost, with nobody asking.
//!
//! [`Returns::why_stays`] alone decides that. A deletion's warning, the hand-over, `trash`, `explain` and the hazard
//! `empty-replacement` all call it, so that a promise cannot differ from what happens.

use std::cell::RefCell;
use std::collections::HashMap;

use super::group::{Survey, SurveyKey};
use super::home::{Home, Title};
use super::new_claim::{Creator, NewClaim};
use super::{Source, WhyStays, fit, obstacle};
use crate::model::claim::ClaimSpec;
use crate::model::entry::State;
use crate::model::units::until;
use crate::model::{Application, AutoRestore, Claim, Entry, Kinship};
use crate::policy::trash::belonging;
use crate::policy::trash::lifecycle::Context;
use crate::policy::{Facts, Known, dead_node, if_readable};

/// Answers for any number of disks. It looks at each group once.
pub struct Returns<'a> {
    pub(super) facts: &'a Facts,
    pub(super) context: Context<'a>,
    /// The disks' namespace is about to be deleted, although the facts still have it.
    namespace_goes: bool,
    pub(super) surveys: RefCell<HashMap<SurveyKey, Survey>>,
}

/// Ends the function with this reason, if there is one.
macro_rules! stays_if {
    ($why:expr) => {
        if let Some(why) = $why {
            return Ok(Some(why));
        }
    };
}

impl<'a> Returns<'a> {
    pub fn new(facts: &'a Facts, context: Context<'a>) -> Self {
        Self { facts, context, namespace_goes: false, surveys: RefCell::default() }
    }

    pub fn if_namespace_goes(self, namespace_goes: bool) -> Self {
        Self { namespace_goes, ..self }
    }

    /// The disk that returns to a claim which is being created. The entry is abridged.
    pub fn disk_for(&self, claim: &NewClaim) -> Known<Option<&'a Entry>> {
        let kept = self.facts.kept_for(&claim.object)?;
        // The creation is about to fail, or someone is restoring a disk of their own choice.
        let is_taken = self.facts.claim(&claim.object)?.is_some_and(|live| !live.metadata.is_terminating())
            || self.facts.namespace(&claim.object.namespace)?.is_none_or(|found| found.metadata.is_terminating())
            || kept.iter().any(|entry| entry.is_restoring() && !entry.record.is_restoring_by_itself());
        for entry in kept.into_iter().filter(|_| !is_taken) {
            if self.why_stays(entry, claim)?.is_none() {
                return Ok(Some(entry));
            }
        }
        Ok(None)
    }

    /// Whether the disk would return if its deletion were reverted.
    pub fn after_revert(&self, entry: &Entry) -> Known<Result<(), WhyStays>> {
        Ok(self.why_stays(entry, &NewClaim::like(entry))?.map_or(Ok(()), Err))
    }

    /// Why the disk does not return to this claim. None if it does. The reasons that make a new disk harmless come
    /// first, and then those that need no further read.
    pub fn why_stays(&self, entry: &Entry, claim: &NewClaim) -> Known<Option<WhyStays>> {
        let (record, config) = (&entry.record, self.context.config);
        let (application, kinship) = (record.application(), record.application().compare(&claim.application));
        stays_if!((claim.setting == Some(AutoRestore::Off)).then_some(WhyStays::ClaimSaysOff));
        stays_if!(record.is_on_purpose().then_some(WhyStays::GivenUp));
        stays_if!((kinship == Kinship::Other).then_some(WhyStays::OtherApplication));

        let home = Home::of(self.facts, record, config, self.namespace_goes)?;
        let setting = claim.setting.or(home.setting).unwrap_or(config.trash.auto_restore);
        stays_if!((!home.mode.acts()).then_some(WhyStays::Mode(home.mode)));
        stays_if!(self.by_its_deletion(entry, setting));
        stays_if!(self.by_its_age(entry, claim, setting)?);
        let is_its_namespace = match home.title {
            Title::Own => true,
            Title::Stamped => record.policy.destroys() && application.shares_source_with(&claim.application),
            Title::None => false,
        };
        stays_if!((!is_its_namespace).then_some(WhyStays::EarlierNamespace));
        let sources = || WhyStays::UnknownApplication([application.source(), claim.application.source()]);
        stays_if!((kinship == Kinship::Unknown).then(sources));

        stays_if!(by_its_creator(claim, setting));
        stays_if!(self.is_superseded(entry, claim)?.then_some(WhyStays::Superseded));
        stays_if!(self.by_what_it_asks(entry, claim)?);
        stays_if!(self.by_its_state(entry, claim)?);
        Ok(self.survey(entry, claim, setting)?.objection(claim))
    }

    /// Objects unless the deletion is one that `setting` undoes.
    pub(super) fn by_its_deletion(&self, Entry { record, .. }: &Entry, setting: AutoRestore) -> Option<WhyStays> {
        match setting {
            _ if record.is_on_purpose() => Some(WhyStays::GivenUp),
            AutoRestore::Off => Some(WhyStays::TurnedOff),
            AutoRestore::Always => None,
            _ if !record.is_by_deployer(self.context.config) => Some(WhyStays::NotDeletedByDeployer),
            _ => (!record.policy.destroys()).then_some(WhyStays::Retained),
        }
    }

    /// A deployer that retries a failed first install wants a fresh start. A group is as old as its oldest disk.
    fn by_its_age(&self, entry: &Entry, claim: &NewClaim, setting: AutoRestore) -> Known<Option<WhyStays>> {
        let least = self.context.config.trash.min_retention;
        if setting == AutoRestore::Always || entry.age() >= least {
            return Ok(None);
        }
        let Survey { has_returned, oldest, .. } = self.survey(entry, claim, setting)?;
        let is_old = has_returned || oldest.is_some_and(|made_at| until(entry.record.kept_at, made_at) >= least);
        Ok((!is_old).then_some(WhyStays::TooYoung(least)))
    }

    /// Whether its application has run on another disk since, other than with the claim in question.
    fn is_superseded(&self, entry: &Entry, claim: &NewClaim) -> Known<bool> {
        match &entry.record.superseded_by {
            Some(uid) => Ok(claim.stored.as_ref().is_none_or(|(own, _)| own != uid)),
            None => Ok(later_disk(self.facts, entry)?.is_some()),
        }
    }

    fn by_what_it_asks(&self, entry: &Entry, NewClaim { spec, creator, .. }: &NewClaim) -> Known<Option<WhyStays>> {
        let has_source = spec.data_source.is_some() || spec.data_source_ref.is_some();
        stays_if!(
            (has_source || spec.selector.is_some() || !spec.volume_name.is_empty()).then_some(WhyStays::Particular)
        );
        stays_if!(fit::other_kind(spec, &entry.volume).map(WhyStays::Misfit));
        // A claim template cannot be changed, so it may ask for less than a disk that has grown. A manifest can be
        // changed, so a smaller size there is deliberate.
        let (asked, had) = (&spec.resources.requests, entry.record.size_on(&entry.volume));
        let is_smaller = asked.bytes() < had.bytes() && *creator != Creator::StatefulSet;
        stays_if!(
            is_smaller.then(|| WhyStays::Misfit(format!("{}, where the old one had {}", asked.storage, had.storage)))
        );
        Ok(fit::cannot_grow(self.facts, spec, &entry.volume)?.map(WhyStays::Misfit))
    }

    /// Objects unless the disk can be bound, and a pod could safely start on it.
    pub(super) fn by_its_state(&self, entry: &Entry, claim: &NewClaim) -> Known<Option<WhyStays>> {
        let (facts, Entry { volume, record, state }) = (self.facts, entry);
        stays_if!((entry.is_restoring() && !record.is_restoring_by_itself()).then_some(WhyStays::BeingRestored));
        let is_ready = matches!(state, State::Released | State::Bound) && !volume.metadata.is_terminating();
        stays_if!((!is_ready).then_some(WhyStays::NotReady));
        stays_if!(self.context.has_expired(entry).then_some(WhyStays::Expired));
        // An operator takes a claim that it has just made for empty, and writes over it.
        let source = Source::from_entry(entry);
        stays_if!(source.initialiser(facts.kinds).map(|_| WhyStays::Initialised));
        stays_if!(obstacle::initialiser(facts, &source, &entry.claim(), None)?.map(|_| WhyStays::Initialised));
        let dead_node = if_readable(dead_node::of_volume(facts, volume, self.context.config))?.flatten();
        stays_if!(dead_node.map(WhyStays::DeadNode));
        let is_ruled_out = |set| if_readable(fit::rules_out_nodes(facts, set, entry, self.context.config));
        Ok((claim.set.as_ref().map(is_ruled_out).transpose()?.flatten() == Some(true)).then_some(WhyStays::Unreachable))
    }
}

fn by_its_creator(claim: &NewClaim, setting: AutoRestore) -> Option<WhyStays> {
    match claim.creator {
        Creator::BackupTool => Some(WhyStays::BackupTool),
        Creator::Other if setting != AutoRestore::Always => Some(WhyStays::NotCreatedByDeployer),
        _ => None,
    }
}

/// The UID of the claim with which the entry's application has run on another disk since, if it has. A claim that asked
/// for another kind of disk does not count, so that reverting a change of class brings the first disk back.
pub fn superseding_claim(facts: &Facts, entry: &Entry) -> Known<Option<String>> {
    let is_on_another = |claim: &&Claim| claim.is_bound() && claim.volume() != Some(&entry.volume.metadata.name);
    if let Some(claim) = facts.claim(&entry.claim())?.filter(is_on_another)
        && supersedes(&belonging::application_of(facts, claim)?, &claim.spec, entry)
    {
        return Ok(Some(claim.metadata.uid.clone()));
    }
    Ok(later_disk(facts, entry)?.map(|later| later.record.claim.uid.clone()))
}

/// A later disk in the trash that supersedes this one.
fn later_disk<'a>(facts: &'a Facts, entry: &Entry) -> Known<Option<&'a Entry>> {
    let is_later = |Entry { volume, record, .. }: &Entry| {
        volume.metadata.uid != entry.volume.metadata.uid
            && record.claim.uid != entry.record.claim.uid
            && record.kept_at > entry.record.kept_at
            && supersedes(&record.application(), &record.claim.spec, entry)
    };
    Ok(if_readable(facts.kept_for(&entry.claim()))?.into_iter().flatten().find(|other| is_later(other)))
}

fn supersedes(application: &Application, claim: &ClaimSpec, entry: &Entry) -> bool {
    application.compare(&entry.record.application()) == Kinship::Same && fit::other_kind(claim, &entry.volume).is_none()
}
