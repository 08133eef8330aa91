//! The part of a scan that follows Pending pods and claims through the lists, to the volumes that they wait for.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;
use serde::Deserialize;

use super::Scan;
use crate::cluster::{Error, if_allowed};
use crate::model::affinity::Affinity;
use crate::model::entry::Phase;
use crate::model::text::digest;
use crate::model::{Claim, Entry, Kind, Pod, Ref, Volume, keys};
use crate::policy::Facts;
use crate::policy::hazards::{binding, pods, replacement};

/// It must see all pods, then all claims, then all volumes.
#[derive(Default)]
pub struct Waiting {
    /// The claims that Pending pods name and that have not been seen, with those pods.
    missing: HashMap<Ref, Vec<String>>,
    /// Those of them that a `Retain` volume once belonged to.
    restorable: HashSet<Ref>,
    /// The Pending pods of each volume, by its name.
    pods_on: HashMap<String, Vec<Ref>>,
    /// What the volumes of each Pending pod ask of its node.
    affinities: HashMap<Ref, Vec<Affinity>>,
    /// The claims that name a volume and are not bound to it, by that name, unless it was seen to be open to them.
    unbound: HashMap<String, Vec<Claim>>,
    /// By class.
    pools: HashMap<String, Pool>,
    /// Digests of the names of the claims that have a volume.
    bound: HashSet<u64>,
    /// The entries in the trash whose claims have such a name.
    replaced: Vec<Entry>,
    pub(super) has_seen_volumes: bool,
}

#[derive(Default)]
struct Pool {
    /// The claims that wait for any volume of the class, each with whether a pod waits for it.
    claims: Vec<(Claim, bool)>,
    largest_free: Option<u64>,
    /// When each volume in the trash was kept, its size and its name.
    kept: Vec<(Timestamp, u64, String)>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct StorageClass {
    provisioner: String,
    volume_binding_mode: String,
}

/// What the hazards of binding read of a claim.
fn slim(claim: &Claim) -> Claim {
    let mut claim = claim.clone();
    claim.metadata.keep_only_own_keys();
    claim
}

impl Waiting {
    pub(super) fn see_pod(&mut self, pod: &Pod) {
        for claim in pod.named_claims() {
            let pods = self.missing.entry(Kind::Claim.named(&pod.metadata.namespace, claim)).or_default();
            pods.extend(Some(pod.metadata.name.clone()).filter(|name| !pods.contains(name)));
        }
    }

    pub(super) fn see_claim(&mut self, claim: &Claim) {
        let (meta, pods) = (&claim.metadata, self.missing.remove(&claim.to_ref()));
        if let Some(volume) = claim.volume() {
            self.bound.insert(digest(claim.to_ref()));
            if let Some(pods) = pods {
                self.pods_on
                    .insert(volume.into(), pods.iter().map(|pod| Kind::Pod.named(&meta.namespace, pod)).collect());
            }
            if binding::is_suspect(claim) {
                self.unbound.entry(volume.into()).or_insert_with(|| Vec::with_capacity(1)).push(slim(claim));
            }
        } else if !meta.is_terminating() && meta.annotation(keys::ASKED_PROVISIONER).is_none() {
            let class = claim.spec.storage_class_name.clone().unwrap_or_default();
            self.pools.entry(class).or_default().claims.push((slim(claim), pods.is_some()));
        }
    }

    pub(super) fn see_volume(&mut self, volume: &Volume, entry: Option<&Entry>) {
        let (name, spec) = (&volume.metadata.name, &volume.spec);
        self.replaced.extend(
            entry
                .filter(|entry| replacement::is_suspect(entry) && self.bound.contains(&digest(entry.claim())))
                .cloned(),
        );
        let held = spec.claim_ref.as_ref().filter(|_| !spec.policy.destroys()).map(|held| held.to_ref());
        self.restorable.extend(held.filter(|claim| self.missing.contains_key(claim)));
        for pod in self.pods_on.remove(name).into_iter().flatten().filter(|_| !spec.node_affinity.is_empty()) {
            self.affinities.entry(pod).or_default().push(spec.node_affinity.clone());
        }
        if let Some(claims) = self.unbound.get_mut(name) {
            claims.retain(|claim| !binding::is_open_to(volume, claim));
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
        let Waiting { missing, restorable, affinities, unbound, pools, replaced, has_seen_volumes, .. } = waiting;
        self.judge(&replaced, |facts, entry| {
            Ok(facts.claim(&entry.claim())?.and_then(|claim| replacement::check(entry, claim)))
        })
        .await?;
        let missing: Vec<_> =
            missing.iter().flat_map(|(claim, pods)| pods.iter().map(move |pod| (claim, pod))).collect();
        let can_be_restored = |claim: &Ref| Some(restorable.contains(claim)).filter(|can| *can || has_seen_volumes);
        self.judge(&missing, |facts, (claim, pod)| pods::missing_claim(facts, pod, claim, can_be_restored(claim)))
            .await?;
        self.judge(&unbound.into_values().flatten().collect::<Vec<_>>(), binding::check).await?;
        self.judge_placements(affinities).await?;
        for (class, pool) in pools.into_iter().filter(|(_, pool)| !pool.kept.is_empty()) {
            self.judge_pool(&class, pool).await?;
        }
        Ok(())
    }

    async fn judge_placements(&mut self, affinities: HashMap<Ref, Vec<Affinity>>) -> Result<(), Error> {
        // Pods in one zone ask the same, so each question is put to the nodes once.
        let mut alike: HashMap<Vec<Affinity>, Vec<Ref>> = HashMap::new();
        affinities.into_iter().for_each(|(pod, affinities)| alike.entry(affinities).or_default().push(pod));
        if alike.is_empty() {
            return Ok(());
        }
        let stuck = |facts: &Facts| {
            let nodes = facts.nodes()?;
            let stuck = alike.iter().filter(|(all, _)| !pods::can_be_placed(&nodes, &all.iter().collect::<Vec<_>>()));
            Ok(stuck.flat_map(|(_, pods)| pods.clone()).collect::<Vec<Ref>>())
        };
        let (config, stuck) =
            (self.config, self.reader.answer_if_allowed(&mut Facts::default(), &mut self.unread, stuck).await?);
        self.judge(&stuck.unwrap_or_default(), |facts, pod| pods::placement(facts, pod, config)).await
    }

    async fn judge_pool(&mut self, class: &str, mut pool: Pool) -> Result<(), Error> {
        // A class that has no object has no provisioner either.
        let class = if_allowed(self.reader.cluster.get::<StorageClass>(&Kind::StorageClass.global(class)).await)?;
        let is_fixed = |class: &StorageClass| matches!(class.provisioner.as_str(), "" | "kubernetes.io/no-provisioner");
        let Some(class) = class.map(Option::unwrap_or_default).filter(is_fixed) else { return Ok(()) };
        pool.kept.sort();
        for (claim, has_pod) in &pool.claims {
            let size = claim.spec.resources.requests.bytes();
            if (*has_pod || class.volume_binding_mode != "WaitForFirstConsumer") && pool.largest_free < Some(size) {
                let suited = pool.kept.iter().filter(|(_, bytes, _)| *bytes >= size).map(|(.., name)| name.as_str());
                self.hazards.extend(binding::pool_in_trash(claim, &suited.collect::<Vec<_>>()));
            }
        }
        Ok(())
    }
}
