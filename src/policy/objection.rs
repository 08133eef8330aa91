//! What a rule can find wrong with a request.

use jiff::Timestamp;

use super::lineage::Lineage;
use crate::model::{OwnerRef, Ref, Rule};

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
    /// The custom resource, of an unknown kind, that controls this workload and would start it again.
    pub owner: Option<OwnerRef>,
    /// The custom resources whose operator may delete the claim despite this blocker.
    pub resources: Vec<OwnerRef>,
    /// True if the blocker is itself a custom resource that wants the claim, and not a built-in workload that such a
    /// resource controls.
    pub is_wanted_by_resource: bool,
}

impl Blocker {
    pub(super) fn new(object: Ref, lineage: &Lineage) -> Self {
        let (owner, resources) = (lineage.unknown.cloned(), lineage.resources());
        Self { object, ordinal: None, owner, resources, is_wanted_by_resource: false }
    }

    /// Whether this is a replica of a StatefulSet that no operator runs.
    pub fn is_plain_replica(&self) -> bool {
        self.ordinal.is_some() && self.owner.is_none() && self.resources.is_empty()
    }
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
    /// A deployer deletes the claim. This excuse counts only if the disk is kept.
    Deployer,
    /// A deployer deletes a `Retain` volume that its repository declares.
    DeclaredVolume,
}
