//! Taking a claim away from its pods on purpose, as both restore and replace must.

use std::collections::BTreeSet;

use super::{Action, Refusal, Step};
use crate::model::text::few;
use crate::model::{Claim, Kind, Meta, Pod, Ref, keys};
use crate::policy::trash::Occasion;
use crate::policy::trash::fate::{self, Fate};
use crate::policy::trash::lifecycle::{self, Context, Due};
use crate::policy::{Facts, Known};

#[derive(Clone, Copy)]
pub struct Removal<'a> {
    pub claim: &'a Claim,
    pub context: Context<'a>,
}

/// What removing a claim involves.
pub struct RemovalPlan {
    pub claim: Claim,
    pub actions: Vec<Action>,
    pub evicted: Vec<Pod>,
    /// The other claims of those pods.
    pub neighbours: Vec<Ref>,
}

/// Whether the claim goes once these pods have: they hold it back from a deletion, or own it.
fn goes_with(claim: &Claim, pods: &[&Pod]) -> bool {
    claim.metadata.is_terminating() || pods.iter().any(|pod| claim.metadata.is_owned_by(&pod.metadata.uid))
}

impl Removal<'_> {
    /// The pods that keep the claim from going. Finished ones do too; unscheduled ones do not.
    fn holders(self, facts: &Facts) -> Known<Vec<&Pod>> {
        Ok(facts.pods_using(self.claim)?.into_iter().filter(|pod| pod.node().is_some()).collect())
    }

    /// Whether it is terminating, and every pod that holds it has stopped.
    pub(super) fn is_stopped(self, facts: &Facts) -> Known<bool> {
        let has_stopped = |pod: &&Pod| pod.metadata.deletion_grace_period_seconds == Some(0);
        Ok(self.claim.metadata.is_terminating() && self.holders(facts)?.iter().all(has_stopped))
    }

    /// The other claims of these pods.
    fn neighbours<'a>(self, facts: &'a Facts, pods: &[&Pod]) -> Known<Vec<&'a Claim>> {
        let Meta { namespace, name: own, .. } = &self.claim.metadata;
        let names: BTreeSet<&str> = pods.iter().flat_map(|pod| pod.named_claims()).filter(|name| name != own).collect();
        Ok(facts.claims_named(namespace, names)?.collect())
    }

    /// The claim's volume if it has one, or why its disk cannot be kept.
    pub fn keepable(self, facts: &Facts) -> Known<Result<Option<Ref>, Refusal>> {
        Ok(match self.keep(facts, Occasion::Restore, "")? {
            Some(Step::Refuse(why)) => Err(why),
            _ => Ok(self.claim.volume().map(|name| Kind::Volume.global(name))),
        })
    }

    /// Lists the steps of the removal, or says why a disk would be lost. The `spared` claims are left out, because they
    /// have plans of their own.
    pub fn plan(self, facts: &Facts, spared: &[Ref]) -> Known<Result<RemovalPlan, Refusal>> {
        let mut actions =
            Vec::from_iter((!self.claim.metadata.is_terminating()).then(|| Action::Delete(self.claim.to_ref())));
        let mut evicted = self.holders(facts)?;
        evicted.retain(|pod| !pod.metadata.is_terminating());
        let mut neighbours = self.neighbours(facts, &evicted)?;
        neighbours.retain(|other| !spared.contains(&other.to_ref()));
        for claim in neighbours.iter().filter(|other| goes_with(other, &evicted)) {
            let volume = match (Removal { claim, ..self }).keepable(facts)? {
                Ok(volume) => volume,
                Err(why) => return Ok(Err(why)),
            };
            actions.extend(volume.map(|volume| Action::KeepNeighbour { volume, claim: claim.to_ref() }));
        }
        actions.extend(evicted.iter().map(|pod| {
            let is_bare = pod.metadata.controller().is_none() && !pod.is_finished();
            Action::Stop { pod: pod.to_ref(), is_bare, with_siblings: false }
        }));
        let (evicted, neighbours) = (evicted.into_iter().cloned().collect(), neighbours.into_iter().map(Claim::to_ref));
        Ok(Ok(RemovalPlan { claim: self.claim.clone(), actions, evicted, neighbours: neighbours.collect() }))
    }

    /// The step that puts the claim's disk in the trash; None once it is there.
    pub fn keep(self, facts: &Facts, occasion: Occasion, reason: &str) -> Known<Option<Step>> {
        let Self { claim, context } = self;
        let Some(disk) = fate::disk_of(facts, claim, occasion, context.config, context.now)? else { return Ok(None) };
        Ok(match &disk.fate {
            Fate::Destroyed(loss) => {
                let (disk, loss) = (disk.to_string(), loss.clone());
                Some(Step::Refuse(match claim.metadata.is_terminating() {
                    true => Refusal::NeedsRescue { disk, claim: claim.to_ref(), loss },
                    false => Refusal::Unkeepable { disk, claim: claim.to_ref(), loss },
                }))
            }
            _ if matches!(lifecycle::due(&disk, context), Due::Nothing) => None,
            _ => Some(Step::Keep(disk.into(), reason.into())),
        })
    }

    /// The next step towards the claim being gone.
    pub fn next(self, facts: &Facts, reason: &str) -> Known<Step> {
        let (meta, object) = (&self.claim.metadata, self.claim.to_ref());
        if !meta.is_terminating() {
            return Ok(Step::Delete(self.claim.clone().into(), reason.into()));
        }
        let pods = self.holders(facts)?;
        // Pods name a claim by name. If this one has gone since, they are its successor's.
        if facts.meta_again(&object)?.is_none_or(|now| now.uid != meta.uid) {
            return Ok(Step::Wait(format!("{object} to be made again")));
        }
        let Some(pod) = pods.iter().copied().find(|pod| !pod.metadata.is_terminating()) else {
            return Ok(Step::Wait(match pods.is_empty() {
                true => format!("{object} to lose its finalizers ({})", few(&meta.finalizers)),
                false => format!("{} to stop", few(pods.into_iter().map(Pod::to_ref))),
            }));
        };
        let reason = format!("its claim went with {}, which was evicted to free {object}", pod.to_ref());
        for claim in self.neighbours(facts, &[pod])?.into_iter().filter(|other| goes_with(other, &[pod])) {
            if let Some(keep) = (Removal { claim, ..self }).keep(facts, Occasion::Restore, &reason)? {
                return Ok(keep);
            }
        }
        Ok(Step::Evict(pod.clone().into(), object))
    }

    /// The step for a pinned pod: first put a finalizer on the pod, and once it has stopped, free the claim from it.
    /// None if the usual removal should go on.
    pub(super) fn hold(self, facts: &Facts, pod: &Pod) -> Known<Option<Step>> {
        let (claim, is_held) = (&self.claim.metadata, pod.metadata.has_finalizer(keys::RESTORING));
        if !is_held && !pod.metadata.is_terminating() {
            return Ok(Some(Step::Hold(Kind::Pod, pod.metadata.clone().into())));
        }
        // Only the kubelet's last delete, which sets the grace period to zero, says that the disk is unmounted.
        let has_stopped = is_held && pod.metadata.deletion_grace_period_seconds == Some(0);
        let is_last_holder = has_stopped
            && claim.is_terminating()
            && claim.has_finalizer(keys::CLAIM_PROTECTION)
            && self.holders(facts)?.iter().all(|holder| holder.metadata.uid == pod.metadata.uid);
        Ok(is_last_holder.then(|| Step::FreeClaim(self.claim.clone().into())))
    }
}
