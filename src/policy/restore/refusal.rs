//! Why the planner will not restore or replace a disk. Each message names the object, and a step that works.

use crate::model::record::RecordError;
use crate::model::text::shell;
use crate::model::{OwnerRef, Ref, keys};
use crate::policy::trash::fate::Loss;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("{0} {1}")]
    NoSource(Ref, NoSource),
    #[error("namespace {0} is terminating")]
    NamespaceTerminating(String),
    #[error("namespace {0} does not exist; create it first")]
    NamespaceMissing(String),
    #[error("{0} is no longer kept for this namespace")]
    NotKeptHere(Ref),
    #[error("its volume is terminating, so restoring it takes a cluster's administrator")]
    TerminatingForTeam,
    #[error("{volume} is being restored as claim {}; finish that first", .claim.qualified())]
    RestoringAs { volume: Ref, claim: Ref },
    #[error(
        "{rival} is already being restored as {claim}; finish that with `holdfast restore {args}`, call it off with \
         `holdfast restore {args} --cancel`, or restore this one --as another name",
        args = .rival.args()
    )]
    Rival { rival: Ref, claim: Ref },
    #[error("another restore has put volume {rival} on {claim}, so {volume} stays in the trash")]
    LostToRival { rival: String, claim: Ref, volume: Ref },
    #[error("{0}; restore it --as another name and copy the data")]
    OtherMode(Misfit),
    #[error("{0}, or restore it --as another name, which stops no pod")]
    Unusable(Unusable),
    #[error("{disk} of {claim} cannot be kept, as {loss}")]
    Unkeepable { disk: String, claim: Ref, loss: Loss },
    #[error("{disk} of {claim} cannot be kept, as {loss}; rescue it too: holdfast restore {}", .claim.args())]
    NeedsRescue { disk: String, claim: Ref, loss: Loss },
    #[error("you may not list {plural}, so nothing shows that none would write over {claim}")]
    InitialiserUnreadable { plural: &'static str, claim: Ref },
    #[error(
        "the operator of {resource} could make {claim} first, and write over the disk; pause or delete that until the \
         restore is done, which leaves its other claims: {}",
        .stops.join(" && ")
    )]
    Initialiser { resource: Ref, claim: Ref, stops: Vec<String> },
    #[error(
        "{owner} would give a new pod a new claim, so stopping this one gains nothing; have its disks kept, scale it to \
         zero, and then restore: kubectl label {args} --overwrite {}=all && kubectl scale {args} --replicas=0",
        keys::TRASH_SCOPE,
        args = format!("{} -n {}", shell(&.owner.short()), shell(.namespace))
    )]
    InVain { owner: OwnerRef, namespace: String },
    #[error(
        "{claim} would stay on a node that takes no pods, so {pod} could not start; replace both: holdfast replace {}",
        .pod.args()
    )]
    StrandsReplica { claim: Ref, pod: Ref },
}

/// Why a volume's data cannot come back.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum NoSource {
    #[error("has a trash record that {0}; `holdfast scan` says how to drop it")]
    Damaged(RecordError),
    #[error("is terminating and its claim is gone, so it is about to go too")]
    Going,
    #[error("is released and not kept: its provisioner is destroying the disk")]
    BeingDestroyed,
    #[error(
        "is terminating, and its storage may destroy the disk if that moves to a new volume; copy the data with the \
         storage's own tools"
    )]
    GoesWithItsObject,
    #[error("belonged to no claim")]
    Unclaimed,
}

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{volume} does not fit the claim template of {set}, which asks for {lack}")]
pub struct Misfit {
    pub volume: Ref,
    pub set: Ref,
    pub lack: String,
}

/// Why no pod could start on a volume.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Unusable {
    #[error("no node can reach {volume}, which needs {affinity}; bring such a node back")]
    NoNode { volume: Ref, affinity: String },
    #[error("{volume} needs {secret} in {}, which is gone; create it again", .secret.namespace)]
    NoSecret { volume: Ref, secret: Ref },
}
