//! The rules: synchronous functions from facts to a verdict, with no client, clock or log.
//!
//! A rule that lacks a fact returns the [`Missing`] that would supply it, and is asked again once they are read.
//! So the order of a rule's lines is the order of its reads, and it pays for none that it does not reach.

pub mod approval;
mod cascade;
mod claim_deletion;
mod claim_in_use;
mod claim_needed;
mod claim_terminating;
mod dead_node;
mod evaluation;
mod facts;
mod force_delete;
pub mod hazard;
pub mod owners;
pub mod protected;
mod request;
mod still_mounted;
mod stranded;
pub mod upkeep;
mod verdict;
mod volume_bound;
pub mod wording;

#[cfg(test)]
mod tests;

use jiff::Timestamp;

use self::evaluation::Evaluation;
pub use self::facts::{Facts, Known, Missing, Need, Object, each, if_readable};
pub use self::request::{Change, Hints, Reclaim, Request};
pub use self::verdict::{Objection, Verdict, Waiver};
use crate::model::{Config, Kind};

/// The one entry to the rules, for the server and for `explain`.
pub fn judge(request: &Request, facts: &Facts, config: &Config, now: Timestamp) -> Known<Verdict> {
    let mut eval = Evaluation::new(request, facts, config, now);
    match (&request.change, request.subject.kind) {
        (Change::CreatePod { claims }, _) => claim_terminating::judge(&mut eval, claims)?,
        (Change::Delete { .. }, Kind::Claim) => claim_deletion::judge(&mut eval)?,
        (Change::Delete { .. }, Kind::Volume) => volume_bound::judge_deletion(&mut eval)?,
        (Change::Delete { .. }, Kind::Namespace) => cascade::judge_namespace(&mut eval)?,
        (Change::Delete { orphan }, Kind::StatefulSet) => cascade::judge_set_deletion(&mut eval, *orphan)?,
        (Change::Delete { .. }, _) => {}
        (Change::ForceDelete, _) => force_delete::judge(&mut eval)?,
        (Change::Scale { replicas, start, when_scaled }, _) => {
            cascade::judge_scale(&mut eval, *replicas, *start, *when_scaled)?;
        }
        (Change::Update { strips_finalizer, reclaim }, _) => {
            if *strips_finalizer {
                still_mounted::judge(&mut eval)?;
            }
            if let Some(reclaim) = reclaim {
                volume_bound::judge_reclaim(&mut eval, *reclaim)?;
            }
        }
    }
    Ok(eval.verdict)
}
