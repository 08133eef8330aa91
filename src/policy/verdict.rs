//! What the rules found, and what follows from it.

use itertools::Itertools;

use super::approval::{InvalidApproval, Waiver};
use super::objection::{Excuse, Objection};
use super::trash::Occasion;
use super::trash::fate::{Disk, Fate};
use super::{Change, Request};
use crate::model::meta::StringMap;
use crate::model::{Claim, Config, Decision, Kind, Meta, Mode, OwnerRef, Ref, Rule, Volume, WorkloadNote, tracking};

#[derive(Clone, Debug)]
pub struct Finding {
    pub objection: Objection,
    pub excuse: Option<Excuse>,
    /// What `enforce` mode does about it.
    pub if_enforced: Decision,
    /// The mode that applies to this rule.
    pub mode: Mode,
}

impl Finding {
    pub fn decision(&self) -> Decision {
        self.mode.cap(self.if_enforced)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Verdict {
    pub subject: Ref,
    pub uid: String,
    pub mode: Mode,
    pub findings: Vec<Finding>,
    pub waiver: Option<Waiver>,
    /// Why the approval that the object carries does not count.
    pub invalid_approval: Option<InvalidApproval>,
    /// The live object, with its UID, on which to record an Event. Without one, nothing may be written.
    pub event_target: Option<(Ref, String)>,
    /// The claims that the request deletes, or else the one that an objection is about.
    pub claims: Vec<Claim>,
    /// What becomes of their disks. [`super::trash::fate::disks_of`] works that out, for [`Self::set_disks`].
    pub disks: Vec<Disk>,
    /// The volume that the request deletes.
    pub volume: Option<Volume>,
    /// For a deletion by the garbage collector: the owners whose going caused it.
    pub departed_owners: Vec<OwnerRef>,
    /// What a deleted workload leaves on its claims.
    pub notes: Vec<(Claim, WorkloadNote)>,
    /// The labels that an orphaned workload's claims get from it.
    pub heirs: Vec<(Meta, StringMap)>,
    pub in_terminating_namespace: bool,
    /// It scales a StatefulSet down, or deletes the claim of a replica that was scaled away.
    pub is_scale_down: bool,
    pub is_by_deployer: bool,
    /// A person deletes a claim itself, and not as one of a release's objects.
    pub is_typed: bool,
    /// Argo CD or Flux tracks its object, and its user may be their account, which `deployers` lacks.
    pub is_by_unlisted_account: bool,
    /// The label for which Argo CD deletes the subject.
    pub tracking_label: Option<&'static str>,
}

impl Verdict {
    /// A verdict in which no rule has objected.
    pub fn allowing(request: &Request, mode: Mode) -> Self {
        Self { subject: request.subject.clone(), uid: request.uid.clone(), mode, ..Self::default() }
    }

    /// Notes whether the request is a deployer's, or a person's own. `subject` is the live object.
    pub fn identify_deployer(&mut self, request: &Request, subject: &Meta, config: &Config) {
        let (user, is_removal) =
            (&request.user, matches!(request.change, Change::Delete { .. } | Change::Scale { .. }));
        self.is_by_deployer = is_removal && config.is_deployer(user, subject);
        self.tracking_label = tracking::tracking_label(subject, &user.name);
        self.is_typed = request.deletes(Kind::Claim)
            && !(user.is_service_account() || user.is_control_plane() || self.is_by_deployer)
            && tracking::release_of(subject).is_none();
        self.is_by_unlisted_account = is_removal
            && tracking::is_tracked(subject)
            && !(self.is_by_deployer
                || user.is_control_plane()
                || config.is_exempt(user)
                || config.deployers.is_empty());
    }

    /// Whether the request passes only because it is a deployer's, and its disk is kept.
    pub fn rests_on_keep(&self) -> bool {
        self.findings.iter().any(|finding| finding.excuse == Some(Excuse::Deployer))
    }

    /// Sets the fate of the disks. A deployer may delete a claim that is in use only if its disk is kept, so otherwise
    /// that warning becomes a refusal.
    pub fn set_disks(&mut self, disks: Vec<Disk>) {
        let is_kept = !disks.is_empty() && disks.iter().all(|disk| !matches!(disk.fate, Fate::Destroyed(_)));
        for finding in self.findings.iter_mut().filter(|finding| finding.excuse == Some(Excuse::Deployer) && !is_kept) {
            (finding.excuse, finding.if_enforced) = (None, Decision::Deny);
        }
        self.disks = disks;
    }

    pub fn decision(&self) -> Decision {
        self.findings.iter().map(Finding::decision).max().unwrap_or(Decision::Allow)
    }

    pub fn if_enforced(&self) -> Decision {
        self.findings.iter().map(|finding| finding.if_enforced).max().unwrap_or(Decision::Allow)
    }

    /// The rules that objected, the deciding one first.
    pub fn rules(&self) -> Vec<Rule> {
        let findings = self.findings.iter().sorted_by_key(|finding| std::cmp::Reverse(finding.if_enforced));
        findings.map(|finding| finding.objection.rule()).collect()
    }

    /// Whether a rule objected or an approval was used, in a mode that lets Holdfast say so in the cluster.
    pub fn is_notable(&self) -> bool {
        self.findings.iter().any(|finding| finding.mode.acts()) || (self.is_approved() && self.mode.acts())
    }

    /// How the request gives its disks up on purpose, if it does.
    pub fn given_up(&self) -> Option<&'static str> {
        let word = self.waiver.as_ref().map(Waiver::as_str).or(self.is_scale_down.then_some("scale-down"));
        // Deleting such a claim is the fix that `scan` prints.
        let is_on_dead_node = self.findings.iter().any(|finding| matches!(finding.excuse, Some(Excuse::DeadNode(_))));
        word.or(is_on_dead_node.then_some("dead-node")).filter(|_| self.decision() != Decision::Deny)
    }

    pub fn is_approved(&self) -> bool {
        matches!(self.waiver, Some(Waiver::Approval { .. }))
    }

    /// Why the fate of its disks is asked for. A refusal describes a deletion in the safe order.
    pub fn occasion(&self) -> Occasion {
        let is_by_operator = self.waiver == Some(Waiver::Operator) && self.decision() == Decision::Allow;
        match self.subject.kind == Kind::Claim && self.is_notable() && self.decision() != Decision::Deny {
            true if is_by_operator => Occasion::OperatorDeletion,
            true if self.is_by_deployer && self.waiver.is_none() && self.is_routine_for_deployer() => {
                Occasion::DeployerDeletion
            }
            true => Occasion::ForcedDeletion,
            false => Occasion::Deletion,
        }
    }

    fn is_routine_for_deployer(&self) -> bool {
        self.findings.iter().all(|finding| matches!(finding.excuse, Some(Excuse::Deployer | Excuse::OnlyOldPods)))
    }
}
