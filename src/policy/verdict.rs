//! What the rules found, and what follows from it.

use itertools::Itertools;
use jiff::Timestamp;

use super::Request;
use super::approval::InvalidApproval;
use super::lineage::Lineage;
use super::trash::fate::{Disk, Fate};
use crate::model::meta::StringMap;
use crate::model::{Claim, Decision, Entry, Mode, OwnerRef, Ref, Rule, Volume};

#[derive(Clone, Debug, PartialEq)]
pub enum Objection {
    ClaimNeeded {
        workloads: Vec<Blocker>,
    },
    /// A custom resource of an unknown kind controls the claim.
    ClaimOwned {
        owner: OwnerRef,
    },
    ClaimInUse {
        pods: Vec<String>,
        blockers: Vec<Blocker>,
    },
    ClaimTerminating {
        claims: Vec<Ref>,
    },
    VolumeBound {
        claim: Ref,
    },
    /// The deletion of a volume that is in the trash.
    VolumeKept {
        claim: Ref,
    },
    /// The deletion of a storage system's object for the disk of this volume.
    DiskInUse {
        volume: Ref,
        claim: Ref,
        is_kept: bool,
    },
    /// The deletion of a Released `Retain` volume.
    DiskStaysBehind,
    /// A kept volume is set back to a policy that destroys its disk.
    PolicySetBack {
        claim: Ref,
    },
    /// Any other write to a volume whose `Retain` is going to end.
    NotKeptForGood {
        claim: Ref,
        is_ahead: bool,
        expires_at: Option<Timestamp>,
    },
    StillMounted {
        claim: Ref,
        pods: Vec<Ref>,
    },
    ForceDelete {
        node: String,
        claims: Vec<String>,
    },
    /// The names of what goes: the claims whose disks are at stake, and a namespace's snapshots and volume Secrets.
    Cascade {
        claims: Vec<String>,
        snapshots: Vec<String>,
        secrets: Vec<String>,
    },
    Protected {
        labelled: Vec<Ref>,
        claims: Vec<String>,
    },
}

/// A workload, or a pod that has none, that is in the way of a claim's deletion.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Blocker {
    pub object: Ref,
    /// The replica that needs the claim.
    pub ordinal: Option<u32>,
    pub stop: Stop,
    /// Stopping it deletes all of its claims.
    pub takes_claims: bool,
    /// The custom resource of an unknown kind that controls it, and would start it again.
    pub owner: Option<OwnerRef>,
    /// The custom resources whose operator may overrule it.
    pub resources: Vec<OwnerRef>,
    /// It is a custom resource that wants the claim, and not a built-in workload under one.
    pub is_wanted_by_resource: bool,
}

impl Blocker {
    pub(super) fn new(object: Ref, stop: Stop, lineage: &Lineage) -> Self {
        let (owner, resources) = (lineage.unknown.cloned(), lineage.resources());
        Self { object, ordinal: None, stop, takes_claims: false, owner, resources, is_wanted_by_resource: false }
    }
}

/// How to make a blocker let go of its claim.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stop {
    ScaleToZero,
    Suspend,
    Delete,
}

impl Objection {
    pub fn rule(&self) -> Rule {
        match self {
            Self::ClaimNeeded { .. } | Self::ClaimOwned { .. } => Rule::ClaimNeeded,
            Self::ClaimInUse { .. } => Rule::ClaimInUse,
            Self::ClaimTerminating { .. } => Rule::ClaimTerminating,
            Self::VolumeBound { .. }
            | Self::DiskInUse { .. }
            | Self::DiskStaysBehind
            | Self::VolumeKept { .. }
            | Self::PolicySetBack { .. }
            | Self::NotKeptForGood { .. } => Rule::VolumeBound,
            Self::StillMounted { .. } => Rule::StillMounted,
            Self::ForceDelete { .. } => Rule::ForceDelete,
            Self::Cascade { .. } => Rule::Cascade,
            Self::Protected { .. } => Rule::Protected,
        }
    }

    /// The claim whose disk the message speaks of, where the request itself deletes none.
    pub(super) fn claim_at_stake(&self) -> Option<&Ref> {
        match self {
            Self::ClaimTerminating { claims } => claims.first(),
            Self::VolumeBound { claim } | Self::StillMounted { claim, .. } => Some(claim),
            _ => None,
        }
    }
}

/// Why an objection is only a warning.
#[derive(Clone, Debug, PartialEq)]
pub enum Excuse {
    DeadNode(String),
    OnlyOldPods,
    NoData,
    ClaimIsLive,
    DestroysNothing,
    UnknownKind,
    Unused,
    NoLoss,
    /// It holds only if the disk is kept.
    Deployer,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Waiver {
    Approval { by: String, reason: Option<String> },
    Exemption,
    Operator,
}

impl Waiver {
    pub fn as_str(&self) -> &'static str {
        match self {
            Self::Approval { .. } => "approval",
            Self::Exemption => "exemption",
            Self::Operator => "operator",
        }
    }
}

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
    /// The annotations that a deleted workload leaves on its claims.
    pub notes: Vec<(Claim, StringMap)>,
    pub in_terminating_namespace: bool,
    /// It scales a StatefulSet down, or deletes the claim of a replica that was scaled away.
    pub is_scale_down: bool,
    pub is_by_deployer: bool,
}

impl Verdict {
    /// A verdict in which no rule has objected.
    pub fn allowing(request: &Request, mode: Mode) -> Self {
        Self { subject: request.subject.clone(), uid: request.uid.clone(), mode, ..Self::default() }
    }

    /// Whether the request passes only because it is a deployer's, and its disk is kept.
    pub fn rests_on_keep(&self) -> bool {
        self.findings.iter().any(|finding| finding.excuse == Some(Excuse::Deployer))
    }

    /// Takes in what becomes of the disks. A deployer's excuse lapses if its disk would not be kept.
    pub fn set_disks(&mut self, disks: Vec<Disk>) {
        let is_kept = !disks.is_empty() && disks.iter().all(|disk| !matches!(disk.fate, Fate::Destroyed(_)));
        for finding in self.findings.iter_mut().filter(|finding| finding.excuse == Some(Excuse::Deployer) && !is_kept) {
            (finding.excuse, finding.if_enforced) = (None, Decision::Deny);
        }
        self.disks = disks;
    }

    /// The volume that the request deletes, if the trash holds it.
    pub fn kept_volume(&self) -> Option<&Volume> {
        self.volume.as_ref().filter(|volume| Entry::keeping(volume).is_some())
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
        word.filter(|_| self.decision() != Decision::Deny)
    }

    pub fn is_approved(&self) -> bool {
        matches!(self.waiver, Some(Waiver::Approval { .. }))
    }
}
