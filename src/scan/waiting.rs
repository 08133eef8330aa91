//! The part of a scan that follows Pending pods and claims through the lists, to the volumes that they wait for.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;
use jiff::Timestamp;
use serde::Deserialize;

use super::Scan;
use crate::cluster::{Error, Query, if_allowed};
use crate::model::affinity::Affinity;
use crate::model::entry::Phase;
use crate::model::placement::Placement;
use crate::model::text::digest;
use crate::model::{Claim, Entry, Kind, Pod, Ref, StorageClass, Volume, keys};
use crate::policy::hazards::replacement::Replacement;
use crate::policy::hazards::waits::Wait;
use crate::policy::hazards::{binding, placement, pods, replacement};
use crate::policy::{Facts, each};

/// Collects what is waiting. It must be shown all pods first, then all claims, and then all volumes.
#[derive(Default)]
pub struct Waiting {
    /// The claims that Pending pods name and that have not been seen, with those pods.
    missing: HashMap<Ref, Vec<String>>,
    /// The missing claims that a `Retain` volume once belonged to.
    restorable: HashSet<Ref>,
    /// The Pending pods of each volume, by its name.
    pods_on: HashMap<String, Vec<Ref>>,
    /// What the volumes of each Pending pod ask of its node.
    affinities: HashMap<Ref, Vec<Affinity>>,
    /// The unbound claims that name a volume, by that volume's name. A claim is removed once its volume is seen to be
    /// available to it.
    unbound: HashMap<String, Vec<Claim>>,
    /// By the name of a storage class: its waiting claims and its kept volumes.
    pools: HashMap<String, Pool>,
    /// Digests of the names of the claims that have a volume.
    bound: HashSet<u64>,
    /// The entries in the trash whose claim's name is in `bound`.
    replaced: Vec<Entry>,
    /// What each unscheduled pod asks of its node.
    placements: HashMap<Ref, Arc<Placement>>,
    /// Each of those once, since most pods ask the same.
    distinct_placements: HashSet<Arc<Placement>>,
    /// The Pending pods, each with a claim that only one node may have.
    exclusive: Vec<(Ref, Ref)>,
    /// The volumes that are meant to go, now or at their expiry.
    pub(super) leaving: Vec<Volume>,
    pub(super) has_seen_volumes: bool,
    /// Whatever has waited for longer than is normal.
    pub(super) waits: Vec<Wait>,
}

#[derive(Default)]
struct Pool {
    /// The claims that wait for any volume of the class, each with whether a pod waits for it.
    claims: Vec<(Claim, bool)>,
    largest_free: Option<u64>,
    /// When each volume in the trash was kept, its size and its name.
    kept: Vec<(Timestamp, u64, String)>,
}

/// A copy of a claim with only the fields that the hazards of binding read.
fn slim(claim: &Claim) -> Claim {
    let mut claim = claim.clone();
    claim.metadata.keep_only_own_keys();
    claim
}

impl Waiting {
    pub(super) fn see_pod(&mut self, manifest: &serde_json::Value, now: Timestamp) {
        let pod = Pod::deserialize(manifest).unwrap_or_default();
        self.waits.extend(Wait::of_pod(&pod, now).filter(|_| pod.is_pending()));
        if pod.node().is_none() && pod.named_claims().next().is_some() {
            let placement = Placement::deserialize(&manifest["spec"]).unwrap_or_default();
            let shared = self.distinct_placements.get(&placement).cloned().unwrap_or_else(|| Arc::new(placement));
            self.distinct_placements.insert(shared.clone());
            self.placements.insert(pod.to_ref(), shared);
        }
        for claim in pod.named_claims() {
            let claim = Kind::Claim.named(&pod.metadata.namespace, claim);
            let pods = self.missing.entry(claim).or_insert_with(|| Vec::with_capacity(1));
            pods.extend(Some(pod.metadata.name.clone()).filter(|name| !pods.contains(name)));
        }
    }

    pub(super) fn see_claim(&mut self, claim: &Claim, now: Timestamp) {
        self.waits.extend(Wait::of_claim(claim, now));
        let (meta, pods) = (&claim.metadata, self.missing.remove(&claim.to_ref()));
        if let Some(volume) = claim.volume() {
            self.bound.insert(digest(claim.to_ref()));
            if let Some(pods) = pods {
                let pods = pods.iter().map(|pod| Kind::Pod.named(&meta.namespace, pod)).collect_vec();
                let is_scheduled = |pod: &Ref| !self.placements.contains_key(pod);
                let rivals = pods.iter().filter(|pod| claim.is_for_one_pod() || is_scheduled(pod));
                self.exclusive
                    .extend(rivals.filter(|_| claim.is_for_one_node()).map(|pod| (pod.clone(), claim.to_ref())));
                self.pods_on.insert(volume.into(), pods);
            }
            if binding::is_suspect(claim) {
                self.unbound.entry(volume.into()).or_insert_with(|| Vec::with_capacity(1)).push(slim(claim));
            }
        } else if !meta.is_terminating() && meta.annotation(keys::ASKED_PROVISIONER).is_none() {
            let class = claim.spec.storage_class_name.clone().unwrap_or_default();
            self.pools.entry(class).or_default().claims.push((slim(claim), pods.is_some()));
        }
    }

    /// Takes the waits, and adds to each pod's wait where its volumes are.
    pub(super) fn take_waits(&mut self) -> Vec<Wait> {
        let mut waits = std::mem::take(&mut self.waits);
        waits.iter_mut().for_each(|wait| wait.places = self.affinities.get(&wait.object).cloned().unwrap_or_default());
        waits
    }

    pub(super) fn see_volume(&mut self, volume: &Volume, entry: Option<&Entry>) {
        let (name, spec) = (&volume.metadata.name, &volume.spec);
        let is_replaced = |entry: &&Entry| entry.is_lost() && self.bound.contains(&digest(entry.claim()));
        self.replaced.extend(entry.filter(is_replaced).cloned());
        let claim_ref = spec.claim_ref.as_ref().filter(|_| !spec.policy.destroys()).map(|claim_ref| claim_ref.to_ref());
        self.restorable.extend(claim_ref.filter(|claim| self.missing.contains_key(claim)));
        for pod in self.pods_on.remove(name).into_iter().flatten().filter(|_| !spec.node_affinity.is_empty()) {
            self.affinities.entry(pod).or_default().push(spec.node_affinity.clone());
        }
        if let Some(claims) = self.unbound.get_mut(name) {
            claims.retain(|claim| !binding::is_open_to(volume, claim) || entry.is_some_and(Entry::is_restoring));
            claims.shrink_to_fit();
        }
        let Some(pool) = self.pools.get_mut(&spec.storage_class_name) else { return };
        if spec.claim_ref.is_none() {
            pool.largest_free = pool.largest_free.max(Some(volume.bytes()));
        } else if let Some(entry) = entry.filter(|entry| entry.phase() == Phase::Kept) {
            pool.kept.push((entry.record.kept_at, volume.bytes(), name.clone()));
        }
    }
}

impl Scan<'_> {
    pub(super) async fn judge_waiting(&mut self, waiting: Waiting) -> Result<(), Error> {
        let Waiting { missing, restorable, pools, has_seen_volumes, .. } = waiting;
        let context = self.context();
        let of_entry = |facts: &Facts, entry: &Entry| {
            Ok(replacement::check(facts, entry, &entry.claim(), context)?.and_then(Replacement::harmful))
        };
        self.judge(&waiting.replaced, of_entry).await?;
        let missing: Vec<_> =
            missing.iter().flat_map(|(claim, pods)| pods.iter().map(move |pod| (claim, pod))).collect();
        let can_be_restored = |claim: &Ref| Some(restorable.contains(claim)).filter(|can| *can || has_seen_volumes);
        self.judge(&missing, |facts, (claim, pod)| pods::missing_claim(facts, pod, claim, can_be_restored(claim)))
            .await?;
        self.judge(&waiting.unbound.into_values().concat(), |facts, claim| binding::check(facts, claim, context.now))
            .await?;
        self.judge(&waiting.exclusive, |facts, (pod, claim)| placement::attached_elsewhere(facts, pod, claim)).await?;
        self.judge_placements(waiting.affinities, waiting.placements).await?;
        if has_seen_volumes && !pools.is_empty() {
            let classes = if_allowed(self.reader.cluster.list(&Query::new(Kind::StorageClass, ""), Some).await)?;
            for ((name, pool), classes) in pools.into_iter().filter_map(|pool| Some((pool, classes.as_ref()?))) {
                self.judge_pool(&name, pool, classes).await?;
            }
        }
        Ok(())
    }

    async fn judge_placements(
        &mut self,
        affinities: HashMap<Ref, Vec<Affinity>>,
        mut placements: HashMap<Ref, Arc<Placement>>,
    ) -> Result<(), Error> {
        // Pods in one zone ask the same, so each question is put to the nodes once.
        let ask = |(pod, volumes): (Ref, Vec<Affinity>)| Some(((volumes, placements.remove(&pod)?), pod));
        let alike = affinities.into_iter().filter_map(ask).into_group_map();
        let config = self.config;
        let of_alike = |facts: &Facts, ((volumes, own), pods): &(&(Vec<Affinity>, Arc<Placement>), &Vec<Ref>)| {
            let is_reachable = facts.nodes()?.iter().any(|node| node.can_serve(volumes));
            let found = match placement::nearest_misfit(facts, volumes, own)? {
                Some(misfit) => each(pods.iter().map(|pod| placement::kept_from_volume(facts, pod, own, &misfit)))?,
                None => each(pods.iter().filter(|_| !is_reachable).map(|pod| pods::placement(facts, pod, config)))?,
            };
            Ok(found.into_iter().flatten())
        };
        self.judge(&alike.iter().collect::<Vec<_>>(), of_alike).await
    }

    async fn judge_pool(&mut self, name: &str, mut pool: Pool, classes: &[StorageClass]) -> Result<(), Error> {
        let class = classes.iter().find(|class| class.metadata.name == name);
        let cause = match class {
            Some(class) if class.provisions() => return Ok(()),
            Some(_) => format!("class {name} has no provisioner, and no free volume that fits"),
            None if name.is_empty() => "it has no class, and no free volume fits".into(),
            None => format!("class {name} does not exist"),
        };
        pool.kept.sort();
        let (waits_for_pod, mut unserved) =
            (class.is_some_and(|class| class.volume_binding_mode == "WaitForFirstConsumer"), Vec::new());
        for (claim, has_pod) in &pool.claims {
            let size = claim.spec.resources.requests.bytes();
            if (*has_pod || !waits_for_pod) && pool.largest_free < Some(size) {
                let suited = pool.kept.iter().filter(|(_, bytes, _)| *bytes >= size).map(|(.., name)| name.as_str());
                match binding::pool_in_trash(claim, &suited.collect::<Vec<_>>()) {
                    Some(hazard) => self.hazards.push(hazard),
                    None => unserved.push(claim.to_ref()),
                }
            }
        }
        let is_default = |class: &&StorageClass| {
            class.metadata.annotation("storageclass.kubernetes.io/is-default-class") == Some("true")
        };
        let usual = classes.iter().rev().filter(|class| class.provisions()).max_by_key(is_default);
        let usual = usual.map(|class| &*class.metadata.name);
        self.judge(&unserved, |facts, claim| binding::unprovisioned(facts, claim, &cause, usual)).await
    }
}
