//! Whether the rest of a disk's group is there to return with it.

use std::time::Duration;

use itertools::Itertools;
use jiff::Timestamp;

use super::automatic::Returns;
use super::new_claim::NewClaim;
use super::{WhyStays, fit};
use crate::model::group::Members;
use crate::model::units::after;
use crate::model::{Application, AutoRestore, Claim, Entry, Group, Kind, Kinship, Record, keys};
use crate::policy::facts::FEW_CLAIMS;
use crate::policy::trash::belonging;
use crate::policy::{Facts, Known, each, if_readable};

/// A group's namespace, the group, and the setting that it is judged by.
pub(super) type SurveyKey = (String, Group, AutoRestore);

/// What has become of a group's claims.
#[derive(Clone, Default)]
pub(super) struct Survey {
    pub has_returned: bool,
    /// When its oldest disk was made.
    pub oldest: Option<Timestamp>,
    /// Why the first of its disks that cannot return stays.
    absent: Option<WhyStays>,
    /// The first claim that was made again without its disk, with the time of that.
    replaced: Option<(Timestamp, String)>,
}

enum Member {
    Returned,
    /// Its disk is still bound, or can return. The time is that of its creation, if it tells the group's age.
    Present(Option<Timestamp>),
    /// It was made again at this time, without its disk.
    Replaced(Timestamp),
    Absent(WhyStays),
}

impl Survey {
    fn add(&mut self, name: &str, member: Member) {
        match member {
            Member::Returned => self.has_returned = true,
            Member::Present(made_at) => self.oldest = self.oldest.into_iter().chain(made_at).min(),
            Member::Replaced(at) => self.replaced = self.replaced.take().into_iter().chain([(at, name.into())]).min(),
            Member::Absent(why) => self.absent = self.absent.take().or(Some(why)),
        }
    }

    /// Why the group keeps a disk from returning to this claim. Once a member has returned, nothing does.
    pub fn objection(self, claim: &NewClaim) -> Option<WhyStays> {
        let came_first = |(at, name): &(Timestamp, String)| {
            claim.stored.as_ref().is_none_or(|(_, own)| (at, name) < (own, &claim.object.name))
        };
        let replaced = self.replaced.filter(came_first).map(|(_, name)| WhyStays::MemberReplaced(name));
        self.absent.or(replaced).filter(|_| !self.has_returned)
    }
}

impl Returns<'_> {
    /// Looks at the entry's group. Where none was recorded for a replica, that is every claim which its set wants now.
    pub(super) fn survey(&self, entry: &Entry, claim: &NewClaim, setting: AutoRestore) -> Known<Survey> {
        let of_set = |set| Group { workload: String::new(), claims: Members::Replicas(belonging::wanted_by(set)) };
        let Some(group) = entry.record.group.clone().or_else(|| claim.set.as_ref().map(of_set)) else {
            return Ok(Survey::default());
        };
        let key = (claim.object.namespace.clone(), group, setting);
        if let Some(survey) = self.surveys.borrow().get(&key) {
            return Ok(survey.clone());
        }
        let names = key.1.names().collect_vec();
        // A set makes its claims in order, so two of those before this one nearly always settle it. A large group is
        // then read in full only for its first claim.
        let earlier = names.iter().position(|name| *name == claim.object.name).filter(|_| names.len() > FEW_CLAIMS);
        for index in earlier.and_then(|own| own.checked_sub(1)).into_iter().flat_map(|previous| [0, previous]).dedup() {
            let survey = self.survey_of(&names[index..=index], entry, claim, setting)?;
            if survey.has_returned || survey.clone().objection(claim).is_some() {
                return Ok(survey);
            }
        }
        let survey = self.survey_of(&names, entry, claim, setting)?;
        self.surveys.borrow_mut().insert(key, survey.clone());
        Ok(survey)
    }

    fn survey_of(&self, names: &[String], entry: &Entry, claim: &NewClaim, setting: AutoRestore) -> Known<Survey> {
        let live = self.facts.claims_among(&claim.object.namespace, names)?;
        let member = |name: &String| {
            let live = live.get(name.as_str()).copied().filter(|live| !live.metadata.is_terminating());
            self.member(name, live, &entry.record, claim, setting)
        };
        let mut survey = Survey::default();
        names.iter().zip(each(names.iter().map(member))?).for_each(|(name, member)| survey.add(name, member));
        Ok(survey)
    }

    /// What has become of one claim that was in a group with the one that `lost` is the record of.
    fn member(
        &self,
        name: &str,
        live: Option<&Claim>,
        lost: &Record,
        claim: &NewClaim,
        setting: AutoRestore,
    ) -> Known<Member> {
        let made_at = live.and_then(|live| live.metadata.creation_timestamp);
        // Creation times are cut to the second.
        let is_older = made_at.is_some_and(|at| after(at, Duration::from_secs(1)) <= lost.kept_at);
        if let Some(live) = live.filter(|_| !is_older)
            && is_restored(self.facts, live)?
            && if_readable(self.facts.volume(&live.spec.volume_name))?
                .flatten()
                .is_none_or(|it| it.predates(lost.kept_at))
        {
            return Ok(Member::Returned);
        }
        let kept = self.facts.kept_for(&Kind::Claim.named(&claim.object.namespace, name))?;
        Ok(match (live, own_disk(&kept, lost)) {
            (Some(live), Some(kept)) if live.metadata.uid != kept.record.claim.uid && !is_older => {
                match self.kept_member(kept, claim, setting)? {
                    absent @ Member::Absent(_) if name != claim.object.name => absent,
                    _ => Member::Replaced(made_at.unwrap_or_default()),
                }
            }
            (live, Some(kept)) if live.is_none_or(|live| live.metadata.uid == kept.record.claim.uid) => {
                self.kept_member(kept, claim, setting)?
            }
            (Some(live), _) if made_at <= Some(lost.kept_at) => {
                // An old claim that it only shares says nothing of whether the application's first install failed.
                let is_own = Application::of(&live.metadata).compare(&lost.application()) == Kinship::Same;
                Member::Present(made_at.filter(|_| is_own))
            }
            _ => Member::Absent(WhyStays::MemberMissing(name.into())),
        })
    }

    fn kept_member(&self, kept: &Entry, claim: &NewClaim, setting: AutoRestore) -> Known<Member> {
        let name = &kept.record.claim.name;
        let template = claim.set.as_ref().and_then(|set| set.origin_of(name)).map(|(template, _)| template);
        let why = match (self.by_its_deletion(kept, setting), template) {
            _ if kept.is_restoring() => None,
            (Some(why), _) => Some(why),
            (None, Some(template)) if template.metadata.auto_restore() == Some(AutoRestore::Off) => {
                Some(WhyStays::ClaimSaysOff)
            }
            (None, Some(template)) if let Some(why) = fit::template_misfit(self.facts, template, kept)? => Some(why),
            (None, _) => self.by_its_state(kept, claim)?,
        };
        Ok(match why {
            Some(why) => Member::Absent(WhyStays::MemberStays(name.clone(), why.into())),
            None => Member::Present(kept.volume.metadata.creation_timestamp),
        })
    }
}

/// Which of the disks that a member's name has had is the one that it had in the group.
fn own_disk<'a>(kept: &[&'a Entry], lost: &Record) -> Option<&'a Entry> {
    let workload = |record: &Record| record.group.as_ref().map(|group| group.workload.clone());
    let is_of_group = |entry: &&Entry| workload(lost).is_some() && workload(&entry.record) == workload(lost);
    // It may have returned and been lost again, or have gone with another of its workloads.
    let is_of_application = |entry: &&Entry| {
        entry.volume.predates(lost.kept_at)
            && entry.record.superseded_by.is_none()
            && entry.record.application().compare(&lost.application()) == Kinship::Same
    };
    kept.iter().copied().find(is_of_group).or_else(|| kept.iter().copied().find(is_of_application))
}

/// Whether a live claim has a disk from the trash, or is about to be bound to one.
pub fn is_restored(facts: &Facts, claim: &Claim) -> Known<bool> {
    let is_marked = claim.metadata.annotation(keys::RESTORED_AT).is_some();
    if is_marked || !claim.is_prebound() {
        return Ok(is_marked);
    }
    let entry = if_readable(facts.volume(&claim.spec.volume_name))?.flatten().and_then(Entry::of);
    if entry.is_some_and(|entry| entry.record.restore_target() == Some(claim.to_ref())) {
        return Ok(true);
    }
    // Read after the volume: a restore marks the claim before it drops its record.
    Ok(facts.meta_again(&claim.to_ref())?.is_some_and(|again| again.annotation(keys::RESTORED_AT).is_some()))
}
