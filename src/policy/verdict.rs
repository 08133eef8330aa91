//! What the rules found, and what follows from it.

use super::approval::InvalidApproval;
use crate::model::{Claim, Decision, Mode, Ref, Rule, Volume};

#[derive(Clone, Debug, PartialEq)]
pub enum Objection {
    /// Each workload, with the ordinal of the replica that it needs the claim for.
    ClaimNeeded {
        workloads: Vec<(Ref, Option<u32>)>,
    },
    /// `blockers` is what to delete for the pods to go: their workloads, or the pods that have none.
    ClaimInUse {
        pods: Vec<String>,
        blockers: Vec<Ref>,
    },
    ClaimTerminating {
        claims: Vec<String>,
    },
    VolumeBound {
        claim: Ref,
    },
    VolumeKept {
        claim: Ref,
    },
    StillMounted {
        pods: Vec<Ref>,
    },
    ForceDelete {
        node: String,
        claims: Vec<String>,
    },
    /// `kept`: the volumes pass through the trash.
    Cascade {
        disks: Vec<Disk>,
        namespace: String,
        kept: bool,
    },
    Protected {
        labelled: Vec<Ref>,
        claims: Vec<String>,
    },
}

impl Objection {
    pub fn rule(&self) -> Rule {
        match self {
            Self::ClaimNeeded { .. } => Rule::ClaimNeeded,
            Self::ClaimInUse { .. } => Rule::ClaimInUse,
            Self::ClaimTerminating { .. } => Rule::ClaimTerminating,
            Self::VolumeBound { .. } | Self::VolumeKept { .. } => Rule::VolumeBound,
            Self::StillMounted { .. } => Rule::StillMounted,
            Self::ForceDelete { .. } => Rule::ForceDelete,
            Self::Cascade { .. } => Rule::Cascade,
            Self::Protected { .. } => Rule::Protected,
        }
    }
}

/// Why an objection is only a warning.
#[derive(Clone, Debug, PartialEq)]
pub enum Excuse {
    DeadNode(String),
    OnlyOldPods,
    NoData,
    AlreadyRetain,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Waiver {
    Approval { by: String, reason: Option<String> },
    Exemption,
}

impl Waiver {
    pub fn as_str(&self) -> &'static str {
        match self {
            Self::Approval { .. } => "approval",
            Self::Exemption => "exemption",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Disk {
    pub claim: String,
    pub volume: String,
    pub bytes: u64,
    pub is_destroyed: bool,
}

impl Disk {
    pub fn of(volume: &Volume) -> Self {
        Self {
            claim: volume.spec.claim_ref.as_ref().map(|held| held.name.clone()).unwrap_or_default(),
            volume: volume.metadata.name.clone(),
            bytes: volume.spec.capacity.bytes(),
            is_destroyed: volume.spec.policy.destroys(),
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

#[derive(Clone, Debug)]
pub struct Verdict {
    pub subject: Ref,
    pub uid: String,
    pub mode: Mode,
    pub findings: Vec<Finding>,
    pub waiver: Option<Waiver>,
    /// Why the approval that the object carries does not count.
    pub invalid_approval: Option<InvalidApproval>,
    pub disk: Option<Disk>,
    /// The live object, with its UID, on which to record an Event. Without one, nothing may be written.
    pub event_target: Option<(Ref, String)>,
    /// The claims whose volumes go into the trash if the request is allowed.
    pub keep: Vec<Claim>,
    pub in_terminating_namespace: bool,
}

impl Verdict {
    pub fn decision(&self) -> Decision {
        self.findings.iter().map(Finding::decision).max().unwrap_or(Decision::Allow)
    }

    pub fn if_enforced(&self) -> Decision {
        self.findings.iter().map(|finding| finding.if_enforced).max().unwrap_or(Decision::Allow)
    }

    /// The rule that decided comes first.
    pub fn rules(&self) -> Vec<Rule> {
        let mut findings: Vec<&Finding> = self.findings.iter().collect();
        findings.sort_by_key(|finding| std::cmp::Reverse(finding.if_enforced));
        findings.iter().map(|finding| finding.objection.rule()).collect()
    }

    /// Whether a rule objected or an approval was used, in a mode that lets Holdfast say so in the cluster.
    pub fn is_notable(&self) -> bool {
        self.findings.iter().any(|finding| finding.mode.acts()) || (self.is_approved() && self.mode.acts())
    }

    pub fn is_approved(&self) -> bool {
        matches!(self.waiver, Some(Waiver::Approval { .. }))
    }
}
