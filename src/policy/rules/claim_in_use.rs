//! `claim-in-use`: a pod that will stay refers to the claim.

use itertools::Itertools;

use super::{Concern, Context, excuse};
use crate::policy::objection::Excuse;
use crate::policy::owners::{self, LivePod};
use crate::policy::{Known, Objection};

/// Objects to deleting a claim that a live pod uses. An unbound claim has no data, and is not worth a list of pods.
pub fn check(context: &Context) -> Known<Option<Concern>> {
    let claim = excuse::claim_unless_cleaned_up(context)?;
    let Some(claim) = claim.filter(|claim| claim.volume().is_some()) else { return Ok(None) };
    let live = owners::live_pods(context.facts, claim)?;
    let live = excuse::staying(context, claim, live, |live| &live.pod.metadata.owner_references)?;
    if live.is_empty() {
        return Ok(None);
    }
    let objection = Objection::ClaimInUse {
        pods: live.iter().map(|live| live.pod.metadata.name.clone()).collect(),
        blockers: live.iter().map(LivePod::blocker).sorted().dedup().collect(),
    };
    let only_old = !claim.is_ephemeral() && live.iter().all(|live| is_outdated(live, &claim.metadata.name));
    Ok(Some(Concern {
        objection,
        excuse: excuse::of_claim(context, claim)?.or(only_old.then_some(Excuse::OnlyOldPods)),
    }))
}

/// Whether the pod comes from an earlier template, and the current one does not name the claim.
/// A template that lacks the claim is not enough: a mutating webhook may add the claim to every pod.
/// The pod must also be known to come from an earlier template.
fn is_outdated(live: &LivePod, claim: &str) -> bool {
    match live.controllers.templated() {
        [] => false,
        [.., top] if top.refers_to(claim) => false,
        [only] => only.has_moved_on_from(live.pod),
        [revision, ..] => revision.names(claim),
    }
}
