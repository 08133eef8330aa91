//! Taking a claim away from its pods on purpose, as both restore and replace must.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::de::IgnoredAny;

use super::{Error, Progress, Role, Trash, asking, obstacles};
use crate::cluster::{self, Problem};
use crate::model::text::few;
use crate::model::units::after;
use crate::model::{Claim, Entry, Meta, Pod, Ref, Rule, Workload, keys};
use crate::policy::fate::{self, Disk, Fate, Risk};
use crate::policy::lifecycle::Occasion;
use crate::policy::{Facts, each};
use serde_json::json;

/// What removing a claim involves.
#[derive(Default)]
pub struct RemovalPlan {
    pub steps: Vec<String>,
    /// The disk of another claim goes into the trash.
    pub keeps: bool,
    pub evicts: bool,
    /// The other claims of the pods that are evicted.
    pub neighbours: Vec<Ref>,
}

/// Whether the claim goes once these pods have: they hold it back from a deletion, or own it.
fn goes_with(claim: &Claim, pods: &[&Pod]) -> bool {
    claim.metadata.is_terminating() || pods.iter().any(|pod| claim.metadata.is_owned_by(&pod.metadata.uid))
}

impl Trash<'_> {
    /// The pods that keep the claim from going. Finished ones do too; unscheduled ones do not.
    pub(super) async fn holders(&self, claim: &Claim) -> Result<Vec<Pod>, cluster::Error> {
        let scheduled = |facts: &Facts| {
            Ok(facts.pods_using(claim)?.into_iter().filter(|pod| pod.node().is_some()).cloned().collect())
        };
        self.reader.ask(scheduled).await
    }

    /// The other claims of these pods.
    async fn neighbours(&self, claim: &Claim, pods: &[&Pod]) -> Result<Vec<Claim>, cluster::Error> {
        let Meta { namespace, name: own, .. } = &claim.metadata;
        let names: BTreeSet<&str> = pods.iter().flat_map(|pod| pod.named_claims()).filter(|name| name != own).collect();
        self.reader.ask(|facts| Ok(facts.claims_named(namespace, &names)?.cloned().collect())).await
    }

    /// Checks for obstacles, and tries the deletion and the evictions as dry runs. `spared` claims are seen to by
    /// plans of their own.
    pub(super) async fn plan_removal(&self, claim: &Claim, spared: &[Ref]) -> Result<RemovalPlan, Error> {
        let (cluster, mut plan) = (&self.reader.cluster, RemovalPlan::default());
        if self.is_server() {
            plan.evicts = self.holders(claim).await?.iter().any(|pod| !pod.is_finished());
            return Ok(plan);
        }
        obstacles::check_finalizers(cluster, claim).await?;
        if !claim.metadata.is_terminating() {
            let is_lifted_by_approval = |problem: &Problem| matches!(problem, Problem::Refused { rule: Some(rule), .. } if rule != Rule::Protected.as_str());
            match cluster.delete(&claim.to_ref(), &claim.metadata.uid, true).await {
                Err(error) if !error.is_stale() && !is_lifted_by_approval(&error.problem) => return Err(error.into()),
                _ => plan.steps.push(format!("approve and delete {}", claim.to_ref())),
            }
        }
        let holders = self.holders(claim).await?;
        let evicted: Vec<&Pod> = holders.iter().filter(|pod| !pod.metadata.is_terminating()).collect();
        for other in self.neighbours(claim, &evicted).await?.iter().filter(|other| !spared.contains(&other.to_ref())) {
            plan.neighbours.push(other.to_ref());
            if goes_with(other, &evicted)
                && let Some(disk) = self.keepable_disk(other).await?
            {
                let volume = disk.volume_name();
                plan.steps
                    .push(format!("keep volume {volume} in the trash, as its {} goes with the pod", other.to_ref()));
                plan.keeps = true;
            }
        }
        obstacles::check_evictions(cluster, &evicted).await?;
        plan.evicts = evicted.iter().any(|pod| !pod.is_finished());
        plan.steps.extend(evicted.iter().map(|pod| match pod.metadata.controller().is_some() || pod.is_finished() {
            true => format!("evict {}", pod.to_ref()),
            false => format!("evict {}, which has no controller: create it again afterwards", pod.to_ref()),
        }));
        Ok(plan)
    }

    /// The claim's disk, if it has one. Refuses if that could not be kept.
    pub(super) async fn keepable_disk(&self, claim: &Claim) -> Result<Option<Disk>, Error> {
        let question =
            |facts: &Facts| fate::disk_of(facts, claim, Risk::ByCommand, self.config, self.reader.cluster.now());
        self.ask(question).await?.map(refuse_if_lost).transpose()
    }

    /// Makes sure that the claim's disk is in the trash; None once it is. Until the claim is terminating it is kept
    /// afresh now and then, because the server undoes a keep that nothing follows.
    pub async fn keep_disk(&self, claim: &Claim, occasion: Occasion, reason: &str) -> Result<Option<Progress>, Error> {
        let Some(disk) = self.keepable_disk(claim).await? else { return Ok(None) };
        let record = disk.volume.as_ref().and_then(Entry::of).map(|entry| entry.record).filter(|record| {
            record.claim.uid == claim.metadata.uid
                && !record.ahead
                && (record.replace.is_some() || occasion != Occasion::Replace)
        });
        let (cluster, kept_at) = (&self.reader.cluster, record.map(|record| record.kept_at));
        let is_fresh = |at: Timestamp| cluster.now() < after(at, self.config.trash.undo_after / 2);
        if kept_at.is_some_and(|at| claim.metadata.is_terminating() || is_fresh(at)) {
            return Ok(None);
        }
        if self.is_team() {
            return asking::ask_to_keep(cluster, claim, (occasion, reason), kept_at).await.map(Some);
        }
        let mut disks = [disk];
        self.keep(&mut disks, occasion, reason).await?;
        let [disk] = disks;
        let disk = refuse_if_lost(disk)?;
        let is_news = kept_at.is_none() && disk.fate != Fate::Retained { is_recorded: false };
        Ok(is_news.then(|| Progress::Did(format!("kept volume {} in the trash", disk.volume_name()))))
    }

    /// Takes one step towards the claim being gone.
    pub(super) async fn remove(&self, claim: &Claim, reason: &str) -> Result<Progress, Error> {
        let (cluster, object, uid) = (&self.reader.cluster, claim.to_ref(), &claim.metadata.uid);
        if self.is_server() {
            return Ok(Progress::Waiting(format!("{object} to go: stop its pods, and delete it")));
        }
        if !claim.metadata.is_terminating() {
            cluster.approve::<IgnoredAny>(&object, uid, Some(reason)).await?;
            cluster.delete(&object, uid, false).await?;
            return Ok(Progress::Did(format!("deleted {object}")));
        }
        let pods = self.holders(claim).await?;
        // Pods name a claim by name. If this one has gone since, they are its successor's.
        if cluster.get::<Claim>(&object).await?.is_none_or(|now| now.metadata.uid != *uid) {
            return Ok(Progress::Waiting(format!("{object} to be made again")));
        }
        let Some(pod) = pods.iter().find(|pod| !pod.metadata.is_terminating()) else {
            return Ok(Progress::Waiting(match pods.is_empty() {
                true => format!("{object} to lose its finalizers ({})", few(&claim.metadata.finalizers)),
                false => format!("{} to stop", few(pods.iter().map(Pod::to_ref))),
            }));
        };
        let reason = format!("its claim went with {}, which was evicted to free {object}", pod.to_ref());
        for other in self.neighbours(claim, &[pod]).await?.iter().filter(|other| goes_with(other, &[pod])) {
            if let Some(kept) = self.keep_disk(other, Occasion::Restore, &reason).await? {
                return Ok(kept);
            }
        }
        let Err(error) = cluster.evict(&pod.to_ref(), &pod.metadata.uid, false).await else {
            return Ok(Progress::Did(format!("evicted {}", pod.to_ref())));
        };
        match error.problem.disruption_budget() {
            Some(budget) => Ok(Progress::Waiting(format!("disruption budget {budget} to let {} go", pod.to_ref()))),
            None => Err(error.into()),
        }
    }
}

fn refuse_if_lost(disk: Disk) -> Result<Disk, Error> {
    let Fate::Destroyed(loss) = &disk.fate else { return Ok(disk) };
    let claim = disk.claim.to_ref();
    let advice = match disk.claim.metadata.is_terminating() {
        true => format!("; rescue it too: holdfast restore {}", claim.args()),
        false => String::new(),
    };
    Err(Error::Refused(format!("{disk} of {claim} cannot be kept, as {loss}{advice}")))
}

impl Trash<'_> {
    pub fn is_team(&self) -> bool {
        matches!(self.role, Role::Team)
    }

    pub(super) fn is_server(&self) -> bool {
        matches!(self.role, Role::Server(..))
    }

    /// The StatefulSets, built in or of a known kind, whose claim templates give this name.
    pub(super) async fn sets_making(&self, claim: &Ref) -> Result<Vec<Workload>, cluster::Error> {
        let question = |facts: &Facts| {
            let sets = each([facts.sets_making(claim), facts.resources_naming(claim)])?.into_iter().flatten();
            Ok(sets.filter(|set| set.ordinal_of(&claim.name).is_some()).cloned().collect())
        };
        self.ask(question).await
    }

    /// Has Kubernetes' own controller look at those sets again. A team may not write to a status, and annotates.
    pub(super) async fn wake_sets_making(&self, claim: &Ref) -> Result<(), cluster::Error> {
        let cluster = &self.reader.cluster;
        let sets: Vec<Workload> =
            self.ask(|facts| Ok(facts.sets_making(claim)?.into_iter().cloned().collect())).await?;
        for set in sets {
            let note = json!({keys::WOKEN_AT: cluster.now()});
            let woken = match self.role {
                Role::Team => cluster.annotate::<IgnoredAny>(&set.to_ref(), &set.metadata.uid, note).await.map(drop),
                _ => cluster.wake(&set).await,
            };
            // A set that has just changed is awake already.
            woken.or_else(|error| if error.is_stale() { Ok(()) } else { Err(error) })?;
        }
        Ok(())
    }
}
