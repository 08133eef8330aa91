//! Why a command or the server stops, although every request has been answered.

use crate::model::Ref;
use crate::model::quota::Excess;
use crate::model::text::few;
use crate::policy::trash::fate::Loss;
use crate::policy::trash::lifecycle;
use crate::policy::wording::commands;
use crate::policy::{resize, restore};

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    // What the policy has decided.
    #[error("{0} {1}")]
    Lifecycle(Ref, lifecycle::Refusal),
    #[error(transparent)]
    Restore(#[from] restore::Refusal),
    #[error("cannot resize {0}: {1}")]
    Resize(Ref, resize::Refusal),

    // What a rehearsal has found.
    #[error("you may not {missing}; {hint}")]
    Forbidden { missing: String, hint: &'static str },
    #[error(transparent)]
    Quota(#[from] Excess),
    #[error(
        "{claim} is the source of the pending {}, which would hold it; wait for that, or give it up: {}",
        few(.pending), commands::kubectl("delete", .pending)
    )]
    IsSource { claim: Ref, pending: Vec<Ref> },
    #[error(
        "finalizer {name} would hold {claim}; have its controller let go, or remove it: {}",
        commands::remove_finalizer(.claim, *.index, .name)
    )]
    Finalizer { claim: Ref, index: usize, name: String },
    #[error("disruption budget {} does not let {pod} go; {}", .budget.name, relax(.budget))]
    BudgetKeepsPod { budget: Ref, pod: Ref },
    #[error("disruption budget {} lets only {allowed} of the {covered} pods go that must all stop; {}", .budget.name, relax(.budget))]
    BudgetTooSmall { budget: Ref, allowed: usize, covered: usize },

    // What is wrong with the object that the user has named.
    #[error("{0} does not exist{place}", place = place_of(.0))]
    Missing(Ref),
    #[error("its claim is live, so there is nothing to restore")]
    ClaimIsLive,
    #[error("{0} is not deleted, and has no earlier disk in the trash; to move its disk, delete it first")]
    NotDeleted(Ref),
    #[error("no disk of {0} in the trash matches; `holdfast trash` lists them")]
    NoneMatches(Ref),
    #[error("no volume of {0} is shown in {namespace}; a cluster's administrator may still find one", namespace = .0.namespace)]
    NoneShown(Ref),
    #[error("no volume of {0} in {namespace} is left; `holdfast trash -A` lists what is kept", namespace = .0.namespace)]
    NoneLeft(Ref),
    #[error("{0} has no disk yet")]
    Unbound(Ref),
    #[error("{0} is not a StatefulSet's replica with claims, so nothing would make new ones")]
    NoReplica(Ref),
    #[error("{0} is not the claim of a StatefulSet's replica, so nothing would make a new one")]
    NoReplicasClaim(Ref),
    #[error("{claim} belongs to {resource}, whose operator has its own way to a fresh disk: {advice}")]
    Operated { claim: Ref, resource: Ref, advice: String },
    #[error("{claim} has {volume} already, so that restore can only be finished: holdfast restore {}", .volume.args())]
    PastCallingOff { claim: Ref, volume: Ref },
    #[error(
        "{0} is terminating, so only the backstop keeps its disk; first run `holdfast restore {args}` or \
         `holdfast trash purge {args}`",
        args = .0.args()
    )]
    OnlyHeld(Ref),

    // What only an administrator's command can do.
    #[error("a cluster's administrator is restoring {0}, and only one can call that off")]
    AdministratorsRestore(Ref),
    #[error("{0} was purged, and only a cluster's administrator can take that back")]
    Purged(String),
    #[error("its operator would write over the disk if it made the claim, so run `holdfast restore` instead")]
    NeedsClaimFirst,

    // What has happened since the plan was made.
    #[error("{0} has gone")]
    Gone(Ref),
    #[error("{0} has changed meanwhile; run the command again")]
    Changed(Ref),
    #[error("volume {0} has left the trash, but not by this restore")]
    LeftTheTrash(String),
    #[error("Holdfast keeps no disk for {0}, as its volume has gone or keeps the disk by itself")]
    NothingToKeep(Ref),
    #[error("{0} cannot be kept, as {1}")]
    NotKept(String, Loss),
    #[error("there is no room for a copy of the data that {0} has now")]
    NoRoomForCopy(Ref),
    #[error("the disk of {0} could not be destroyed: {1}")]
    NotDestroyed(Ref, String),

    // What a team hears of its request.
    #[error(
        "Holdfast's server is not answering, and only it or a cluster's administrator can write to volumes; nothing \
         expires meanwhile"
    )]
    ServerIsDown,
    #[error("Holdfast has not answered on {0}")]
    Unanswered(Ref),
    /// The server's own refusal, as the status of the request has it.
    #[error("{0}")]
    Answered(String),
}

fn place_of(object: &Ref) -> String {
    if object.kind.is_namespaced() { format!(" in namespace {}", object.namespace) } else { String::new() }
}

fn relax(budget: &Ref) -> String {
    let patch = r#"{"spec":{"minAvailable":0,"maxUnavailable":null}}"#;
    format!("relax it until this is done: kubectl patch {} -p '{patch}'", budget.args())
}
