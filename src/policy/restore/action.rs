//! What a plan tells its user that it is going to do.

use std::fmt;

use crate::model::{ReclaimPolicy, Ref, keys};

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// A disk is being made for this claim, which is in the way.
    AwaitDisk(Ref),
    /// The volume of the claim in the way goes into the trash.
    KeepPresent(Ref),
    /// The volume of another claim goes into the trash, because that claim goes with a pod that the restore stops.
    KeepNeighbour {
        volume: Ref,
        claim: Ref,
    },
    MoveToTwin {
        volume: Ref,
        twin: Ref,
    },
    Reserve {
        volume: Ref,
        claim: Ref,
    },
    HoldPod(Ref),
    Delete(Ref),
    Stop {
        pod: Ref,
        is_bare: bool,
        with_siblings: bool,
    },
    Create {
        claim: Ref,
        policy: ReclaimPolicy,
    },
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::AwaitDisk(claim) => {
                write!(f, "wait for the disk that is being made for {claim}, and keep it in the trash")
            }
            Self::KeepPresent(volume) => write!(f, "keep the claim's present {volume} in the trash"),
            Self::KeepNeighbour { volume, claim } => {
                write!(f, "keep {volume} in the trash, as its {claim} goes with the pod")
            }
            Self::MoveToTwin { volume, twin } => {
                write!(f, "move the disk of {volume}, which is terminating, to a new {twin}")
            }
            Self::Reserve { volume, claim } => write!(f, "reserve {volume} for {claim}"),
            Self::HoldPod(pod) => {
                write!(f, "hold {pod} with finalizer {}, so that its set makes no claim meanwhile", keys::RESTORING)
            }
            Self::Delete(claim) => write!(f, "approve and delete {claim}"),
            Self::Stop { pod, with_siblings: true, .. } => {
                write!(f, "delete {pod}, past any disruption budget, together with its siblings")
            }
            Self::Stop { pod, is_bare: true, .. } => {
                write!(f, "evict {pod}, which has no controller: create it again afterwards")
            }
            Self::Stop { pod, .. } => write!(f, "evict {pod}"),
            Self::Create { claim, policy } => {
                write!(f, "create {claim} on the volume, and set its reclaim policy back to {policy:?}")
            }
        }
    }
}
