//! Chooses the next step of one disk's restore. An administrator takes the step, a team asks for it or takes it, and
//! the server takes it or waits for it.
//!
//! Each step follows from live reads alone, so a restore can be killed anywhere and run again. The order matters: the
//! volume is promised to the claim's name *before* the claim in its way goes, so that whoever makes the next claim of
//! that name, Holdfast or the StatefulSet controller, gets this volume; and its policy is put back last.

use std::time::Duration;

use super::{Refusal, Removal, Source, Stage, obstacle};
use crate::model::entry::State;
use crate::model::record::{Driver, Restore, SavedClaim};
use crate::model::tracking::{names_a_manager, untrack};
use crate::model::units::after;
use crate::model::{Claim, Entry, Kind, Meta, Pod, Record, Ref, keys};
use crate::policy::trash::Occasion;
use crate::policy::trash::fate::Disk;
use crate::policy::trash::lifecycle::Context;
use crate::policy::{Facts, Known, if_readable};

/// How long the volume controller is left alone with a new claim. A write would only get in its way.
const NUDGE_EVERY: Duration = Duration::from_secs(2);
/// The same, once it has bound the volume. The claim follows at once, or else the controller has hit a conflict.
const NUDGE_HALF_BOUND_EVERY: Duration = Duration::from_millis(300);

/// One step of a restore or a replace.
#[derive(Debug)]
pub enum Step {
    /// Puts a disk in the trash, for this reason.
    Keep(Box<Disk>, String),
    /// Stores this record on the volume, so that it does not expire while the restore waits.
    RecordRestore(Box<Record>),
    /// Reserves the volume, and stores this record on it.
    Reserve(Box<Record>),
    /// Gives a claim that has no volume the name of this one.
    Assign(Box<Claim>),
    /// Binds the volume to the claim that names it, and stores this record on it.
    Bind(Box<Record>, Box<Claim>),
    /// Gives the bound claim its metadata, and the volume its reclaim policy.
    Finish(Box<Claim>),
    CreateClaim,
    /// Has the volume controller look at a Pending claim now, rather than in fifteen seconds.
    Nudge(Box<Claim>),
    /// Approves the claim's deletion, for this reason, and deletes it.
    Delete(Box<Claim>, String),
    /// Evicts a pod, to free this claim.
    Evict(Box<Pod>, Ref),
    /// Deletes a pod past its disruption budget, to free this claim.
    DeletePod(Box<Pod>, Ref),
    /// Puts the restore's finalizer on a claim or a pod. On a claim, that keeps its replica from starting again before
    /// the other replicas have stopped. On a pod, it keeps the StatefulSet from creating a claim meanwhile.
    Hold(Kind, Box<Meta>),
    Release(Kind, Box<Meta>),
    /// Removes the protection finalizer of a claim whose only pod has stopped, and remains only because of
    /// [`Self::Hold`].
    FreeClaim(Box<Claim>),
    Wait(String),
    /// Another restore has won the claim's name. The reservation is given up.
    Yield(Refusal),
    Refuse(Refusal),
    Done,
}

/// What was settled when the restore was planned.
#[derive(Clone)]
pub struct Goal {
    /// The claim that the volume comes back as.
    pub target: Ref,
    /// The UID of the claim that had the target's name when the user agreed to the plan.
    pub agreed_occupant: Option<String>,
    /// The pod of a StatefulSet whose claim template the volume does not fit. The set makes claims only for a replica
    /// that has no pod, so a finalizer keeps the stopped pod's object until the restored claim exists.
    pub pinned_pod: Option<Ref>,
    /// Other replicas of its workload are restored too, and all must stop before any starts again.
    pub has_siblings: bool,
}

/// A restore as it stands now.
pub struct Planner<'a> {
    pub goal: &'a Goal,
    pub source: &'a Source,
    /// The claim that has the target's name.
    pub occupant: Option<&'a Claim>,
    pub driver: &'a Driver,
    /// Whether a disk that is being made for the occupant is still worth waiting for.
    pub is_patient: bool,
    pub context: Context<'a>,
}

impl Planner<'_> {
    pub fn next(&self, facts: &Facts, stage: Stage) -> Known<Step> {
        let (Source { volume, record, .. }, target) = (self.source, &self.goal.target);
        let (object, state) = (volume.to_ref(), self.source.state());
        // The server checked that the volume is the team's, but may since have read another record on it.
        if self.is_served() && (Entry::of(volume).is_none() || record.claim.namespace != target.namespace) {
            return Ok(Step::Refuse(Refusal::NotKeptHere(object)));
        }
        if let Some(claim) = record.restore_target().filter(|other| other != target) {
            return Ok(Step::Refuse(Refusal::RestoringAs { volume: object, claim }));
        }
        let is_taken = matches!(state, State::Reserved | State::Returned);
        if matches!(stage, Stage::Asked | Stage::Begun) {
            let is_done = is_taken || volume.metadata.is_terminating();
            return Ok(if is_done { None } else { self.stop_clock(facts)? }.unwrap_or(Step::Done));
        }
        let in_the_way = self.occupant.filter(|claim| self.source.is_blocked_by(claim));
        let reason = format!("displaced by the restore of {object}");
        let removal = |claim| Removal { claim, context: self.context };

        // Before the reservation and again before the deletion, for a claim that was bound in between.
        if let Some(claim) = in_the_way.filter(|claim| self.source.displaces_disk_of(claim)) {
            if self.has_lost_to(facts, claim)? {
                let rival = claim.spec.volume_name.clone();
                return Ok(Step::Yield(Refusal::LostToRival { rival, claim: target.clone(), volume: object }));
            }
            if let Some(keep) = removal(claim).keep(facts, Occasion::Displacement, &reason)? {
                return Ok(keep);
            }
        }
        if !is_taken && let Some(step) = self.promise(facts)? {
            return Ok(step);
        }
        if state == State::Reserved && volume.status.phase != "Available" {
            return Ok(Step::Wait(format!("{object} to be Available")));
        }
        let replacement = in_the_way.filter(|claim| self.source.displaces_disk_of(claim));
        let can_be_held =
            |claim: &&Claim| !claim.metadata.is_terminating() && !claim.metadata.has_finalizer(keys::RESTORING);
        if let Some(claim) = replacement.filter(can_be_held).filter(|_| self.goal.has_siblings) {
            return Ok(Step::Hold(Kind::Claim, claim.metadata.clone().into()));
        }
        let is_there = match (stage, replacement) {
            (Stage::Ready, _) => in_the_way.is_none_or(|claim| claim.metadata.is_terminating()),
            (Stage::Stopped, Some(claim)) => removal(claim).is_stopped(facts)?,
            (stage, _) => stage == Stage::Stopped,
        };
        if is_there {
            return Ok(Step::Done);
        }
        if let Some(former) = self.source.former_claim(facts, target)? {
            return removal(former).next(facts, &reason);
        }
        let Some(claim) = self.occupant else { return Ok(Step::CreateClaim) };
        let pinned = self.goal.pinned_pod.as_ref().map(|pod| facts.pod(pod)).transpose()?.flatten();
        Ok(match (in_the_way, pinned) {
            (Some(_), Some(pod)) if let Some(step) = removal(claim).hold(facts, pod)? => step,
            (Some(_), _) if claim.metadata.has_finalizer(keys::RESTORING) && removal(claim).is_stopped(facts)? => {
                Step::Release(Kind::Claim, claim.metadata.clone().into())
            }
            (Some(_), _) => match removal(claim).next(facts, &reason)? {
                Step::Evict(pod, object) if self.goal.has_siblings || claim.metadata.has_finalizer(keys::RESTORING) => {
                    Step::DeletePod(pod, object)
                }
                step => step,
            },
            // Before the restore is finished, since nothing would come back for the pod afterwards.
            (None, Some(pod)) if pod.metadata.has_finalizer(keys::RESTORING) => {
                Step::Release(Kind::Pod, pod.metadata.clone().into())
            }
            _ if claim.is_bound() && volume.is_bound_to(claim) => Step::Finish(claim.clone().into()),
            _ if !is_taken && claim.volume().is_none() => Step::Assign(claim.clone().into()),
            _ if !is_taken => Step::Bind(self.record(facts)?, claim.clone().into()),
            _ => self.nudge(claim),
        })
    }

    /// Waits for the volume controller to bind the claim, and reminds it now and then.
    fn nudge(&self, claim: &Claim) -> Step {
        let pause = if self.source.volume.status.phase == "Bound" { NUDGE_HALF_BOUND_EVERY } else { NUDGE_EVERY };
        match claim.metadata.time(keys::RESTORED_AT).or(claim.metadata.creation_timestamp) {
            Some(at) if self.context.now < after(at, pause) => Step::Wait(format!("{} to bind", claim.to_ref())),
            _ => Step::Nudge(claim.clone().into()),
        }
    }

    /// Whether the server writes to the volume. It reserves none, and binds one only to a claim that exists.
    fn is_served(&self) -> bool {
        *self.driver != Driver::Administrator
    }

    /// Refuses a step that would let an operator make the claim, and write over the disk.
    fn unless_overwritten(&self, facts: &Facts, step: Step) -> Known<Step> {
        Ok(obstacle::initialiser(facts, self.source, &self.goal.target, self.occupant)?.map_or(step, Step::Refuse))
    }

    /// Whether the claim must be made before anything is promised to its name.
    fn is_claim_first(&self, facts: &Facts) -> bool {
        self.occupant.is_none() && self.source.needs_claim_first(facts.kinds, &self.goal.target)
    }

    /// The step that puts this restore on the volume's record, unless it is there. For a team that also has the webhook
    /// hand the volume to the next claim of the name.
    fn stop_clock(&self, facts: &Facts) -> Known<Option<Step>> {
        let record = self.record(facts)?;
        let terms = |record: &Record| {
            record.restore.as_ref().map(|it| (it.driver == Driver::Administrator, it.namespace_uid.clone()))
        };
        Ok(match self.is_served() {
            _ if Entry::of(&self.source.volume).is_some_and(|stored| terms(&stored.record) == terms(&record)) => None,
            true if self.is_claim_first(facts) => Some(self.unless_overwritten(facts, Step::CreateClaim)?),
            true => Some(self.unless_overwritten(facts, Step::RecordRestore(record))?),
            false => Some(Step::RecordRestore(record)),
        })
    }

    /// The next step towards the claim's name being sure to get this volume. None once it is.
    fn promise(&self, facts: &Facts) -> Known<Option<Step>> {
        let (Source { volume, record, .. }, target) = (self.source, &self.goal.target);
        let (is_served, is_terminating) = (self.is_served(), volume.metadata.is_terminating());
        if is_served && is_terminating {
            return Ok(Some(Step::Refuse(Refusal::TerminatingForTeam)));
        }
        // A provisioner abandons a disk that it is still making once the claim binds to another.
        let is_waiting = self.is_patient && self.occupant.is_some_and(Claim::is_being_provisioned);
        if (is_served || is_waiting)
            && !is_terminating
            && let Some(step) = self.stop_clock(facts)?
        {
            return Ok(Some(step));
        }
        // A claim that is smaller than the disk would take a team past its quota. The next claim is created with the
        // right size. An automatic restore must not stop what would have run, so it asks for the size after binding.
        let is_too_small = |claim: &&Claim| {
            claim.metadata.uid != record.claim.uid
                && !record.is_restoring_by_itself()
                && claim.volume().is_none_or(|name| name == volume.metadata.name)
                && claim.spec.resources.requests.bytes() < record.size_on(volume).bytes()
        };
        Ok(Some(match self.occupant.filter(is_too_small) {
            _ if is_waiting => Step::Wait(format!("the disk that is being made for {target}")),
            Some(claim) if is_served => {
                Removal { claim, context: self.context }.next(facts, "it asks for less than the restored one")?
            }
            _ if is_served => return Ok(None),
            _ if self.is_claim_first(facts) => self.unless_overwritten(facts, Step::CreateClaim)?,
            _ => self.unless_overwritten(facts, Step::Reserve(self.record(facts)?))?,
        }))
    }

    /// The source's record, with this restore in it.
    fn record(&self, facts: &Facts) -> Known<Box<Record>> {
        let (record, target) = (&self.source.record, &self.goal.target);
        let mut occupant = self.occupant.map(SavedClaim::of).unwrap_or_default();
        if occupant.uid == record.claim.uid {
            untrack(&mut occupant.labels, &mut occupant.annotations, &record.kept_by);
        }
        let own = record.claim.named(&target.name).filter(|own| own.namespace == target.namespace);
        let namespace = facts.namespace(&target.namespace)?.filter(|found| !found.metadata.is_terminating());
        let mut restore = Restore {
            namespace_uid: namespace.map(|found| found.metadata.uid.clone()),
            name: target.name.clone(),
            namespace: Some(target.namespace.clone()).filter(|namespace| *namespace != record.claim.namespace),
            owners: occupant.owners,
            driver: match (self.driver, record.driver()) {
                // A team that asks for a disk which is returning already changes nothing about that.
                (Driver::Team(_), Some(begun @ Driver::HandOver(_))) => begun.clone(),
                (driver, _) => driver.clone(),
            },
            started_at: record.restore.as_ref().map_or(self.context.now, |begun| begun.started_at),
            ..Restore::default()
        };
        // The restored claim takes another claim's place, so it needs the metadata by which that claim was managed.
        // Under its own name it also keeps its other annotations, in which an operator may have noted what is on the
        // disk.
        (restore.labels, restore.annotations) = (occupant.labels, occupant.annotations);
        restore.annotations.retain(|key, _| own.is_none() || names_a_manager(key));
        // The metadata that an earlier run took from the claim in the way still applies to the claim that the restore
        // has created.
        if let Some(begun) =
            record.restore.clone().filter(|_| self.occupant.is_none_or(|claim| !self.source.is_blocked_by(claim)))
        {
            (restore.labels, restore.annotations, restore.owners) = (begun.labels, begun.annotations, begun.owners);
        } else if let Some(own) = own {
            restore.owners.extend(own.owners);
        }
        Ok(Record { restore: Some(restore), ..record.clone() }.into())
    }

    /// Whether another restore has put its volume on this claim since the plan was made.
    fn has_lost_to(&self, facts: &Facts, claim: &Claim) -> Known<bool> {
        if claim.metadata.is_terminating() {
            return Ok(false);
        }
        let rival = if_readable(facts.volume(&claim.spec.volume_name))?.flatten().and_then(Entry::of);
        // Read after the volume: a restore marks the claim before it drops its record.
        let again = facts.meta_again(&claim.to_ref())?;
        let is_restored = again.is_some_and(|claim| claim.annotation(keys::RESTORED_AT).is_some());
        Ok(rival.is_some_and(|rival| rival.record.restore_target().as_ref() == Some(&self.goal.target))
            || (is_restored && self.goal.agreed_occupant.as_ref() != Some(&claim.metadata.uid)))
    }
}
