//! Binding a kept volume to a claim again.
//!
//! Each step is chosen from live reads alone, so a restore can be killed anywhere and run again. The order
//! matters: the volume is reserved *before* the claim in its way goes, so that whoever makes the next claim of
//! that name, Holdfast or the StatefulSet controller, gets this volume; and its policy is put back last.

mod fit;
mod namespace;
mod operators;
mod pinned_pod;
mod plan;
mod step;
mod team;
mod twin;

use std::time::Instant;

pub use self::namespace::NamespacePlan;
pub use self::plan::{plan, resume};
use crate::model::{Claim, Record, Ref, Volume};
use crate::trash::asking::Asking;

pub struct Plan {
    pub volume: String,
    pub target: Ref,
    pub steps: Vec<String>,
    /// What the user should know, and that does not stop the restore.
    pub notes: Vec<String>,
    /// Another disk goes into the trash to make way.
    pub displaces: bool,
    /// It stops a pod that is running.
    pub evicts: bool,
    /// Other claims of the pods that it evicts, which are not being restored.
    pub neighbours: Vec<Ref>,
    /// Set at the end, if the claim was bound to this volume while a provisioner was making it another.
    pub orphan_note: Option<String>,
    /// The UID of the claim that had the target's name when the user agreed to the plan.
    agreed_occupant: Option<String>,
    /// The pod of a StatefulSet whose claim template the volume does not fit.
    pinned_pod: Option<Ref>,
    began_at: Option<Instant>,
    /// Since when a team has been shown no KeptVolume for it.
    unseen_since: Option<Instant>,
    asking: Asking,
}

/// How far to take a plan. Plans that are all taken to one stage before any goes on to the next bring a pod
/// back on all of its old disks at once, and never on a mix of old and new.
#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    /// The volume is reserved, and the claim in its way is terminating. No pod has been touched.
    Ready,
    Restored,
}

/// Whether the claim is the old one, or one made since that is not going to get this volume.
fn is_in_the_way(claim: &Claim, volume: &Volume, record: &Record) -> bool {
    claim.metadata.uid == record.claim.uid
        || claim.metadata.is_terminating()
        || claim
            .volume()
            .map_or_else(|| fit::shortfall(&claim.spec, volume).is_some(), |name| name != volume.metadata.name)
}

/// Whether the claim in the way has another disk, which must go into the trash.
fn has_other_disk(claim: &Claim, volume: &Volume, record: &Record) -> bool {
    claim.metadata.uid != record.claim.uid && claim.volume().is_some_and(|name| name != volume.metadata.name)
}
