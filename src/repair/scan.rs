//! Looks through a whole cluster or namespace for hazards. Lists only pick the suspects, which are then
//! judged on further reads; so memory follows the damage, not the size of the cluster.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use serde::de::DeserializeOwned;

use crate::cluster::{Error, Query};
use crate::facts::{Reader, note_if_forbidden};
use crate::model::affinity::NodeRef;
use crate::model::workload::WorkloadFields;
use crate::model::{Attachment, Claim, Config, Kind, PartialObject, Pod, Record, Ref, Volume, Workload};
use crate::policy::hazards::{Hazard, claims, records, sets, volumes};
use crate::policy::{Facts, Known, each, if_readable};
use crate::trash::sharing;

pub struct Scan<'a> {
    reader: &'a Reader,
    config: &'a Config,
    /// Empty for all.
    namespace: &'a str,
    /// Called for every object that is looked at.
    progress: &'a (dyn Fn(Kind) + Sync),
    /// The claims that Pending pods name and that do not exist, with those pods.
    missing: HashMap<Ref, Vec<String>>,
    pub hazards: Vec<Hazard>,
    /// What the credentials did not allow to be read.
    pub unread: Vec<Error>,
}

/// A set that takes eight bytes a member. Whatever it suggests is confirmed by reads, so a collision invents no hazard.
#[derive(Default)]
struct Names(HashSet<u64>);

impl Names {
    fn hash(&self, member: impl Hash) -> u64 {
        BuildHasherDefault::<DefaultHasher>::default().hash_one(member)
    }

    /// Returns whether it is new.
    fn add(&mut self, member: impl Hash) -> bool {
        self.0.insert(self.hash(member))
    }

    fn has(&self, member: impl Hash) -> bool {
        self.0.contains(&self.hash(member))
    }
}

impl<'a> Scan<'a> {
    /// In the order in which they are listed.
    pub const KINDS: [Kind; 6] =
        [Kind::Pod, Kind::Claim, Kind::StatefulSet, Kind::Node, Kind::Volume, Kind::Attachment];

    pub fn new(
        reader: &'a Reader,
        config: &'a Config,
        namespace: &'a str,
        progress: &'a (dyn Fn(Kind) + Sync),
    ) -> Self {
        Self { reader, config, namespace, progress, missing: HashMap::new(), hazards: Vec::new(), unread: Vec::new() }
    }

    /// Finds the hazards of claims and StatefulSets. Missing claims are reported by [`Self::volumes`].
    pub async fn workloads(&mut self) -> Result<(), Error> {
        let (config, now) = (self.config, self.reader.cluster.now());
        let all = |kind: Kind| Query::new(kind, self.namespace);
        let (pending, claims, sets) =
            (all(Kind::Pod).fields("status.phase=Pending"), all(Kind::Claim), all(Kind::StatefulSet));

        let mut awaited: HashMap<Ref, Vec<String>> = HashMap::new();
        let note_claims = |pod: Pod| {
            for claim in pod.named_claims() {
                let pods = awaited.entry(Kind::Claim.named(&pod.metadata.namespace, claim)).or_default();
                pods.extend(Some(pod.metadata.name.clone()).filter(|name| pods.last() != Some(name)));
            }
            None::<()>
        };
        self.list(Kind::Pod, &pending, note_claims).await?;
        let pick = |claim: Claim| {
            awaited.remove(&claim.to_ref());
            claims::is_suspect(&claim).then_some(claim)
        };
        if let Some(claims) = self.list(Kind::Claim, &claims, pick).await? {
            self.judge(&claims, |facts, claim| claims::check(facts, claim, config, now)).await?;
            self.missing = awaited;
        }

        let sets = self
            .list(Kind::StatefulSet, &sets, |set: WorkloadFields| {
                Some(set.of_kind(Kind::StatefulSet)).filter(Workload::is_short_of_pods)
            })
            .await?;
        let of_set = |facts: &Facts, set: &Workload| Ok(sets::check(facts, set)?.map(|(hazard, _)| hazard));
        self.judge(&sets.unwrap_or_default(), of_set).await
    }

    /// Finds the hazards of volumes, their records and their attachments.
    pub async fn volumes(&mut self) -> Result<(), Error> {
        let (config, namespace, now) = (self.config, self.namespace, self.reader.cluster.now());
        let mut nodes = Names::default();
        let note_node = |PartialObject { metadata }: PartialObject| {
            if metadata.is_terminating() {
                return None;
            }
            nodes.add(("", metadata.name.as_str()));
            config
                .node_keys
                .iter()
                .for_each(|key| _ = nodes.add((key.as_str(), metadata.label(key).unwrap_or_default())));
            None::<()>
        };
        let knows_nodes =
            self.list(Kind::Node, &Query::new(Kind::Node, "").metadata_only(), note_node).await?.is_some();
        let is_gone = |pin: &NodeRef| match pin {
            NodeRef::Name(name) => knows_nodes && !nodes.has(("", name)),
            NodeRef::Label { key, value } => knows_nodes && !nodes.has((key, value)),
        };

        let (mut names, mut disks, mut shared_disks) = (Names::default(), Names::default(), Names::default());
        let (missing, mut restorable, mut kept) = (std::mem::take(&mut self.missing), HashSet::new(), Vec::new());
        let pick = |volume: Volume| {
            let backings = volume.backings();
            for backing in backings.iter().filter(|backing| !disks.add(backing)) {
                shared_disks.add(backing);
            }
            let record = Record::active(&volume);
            let home = record.as_ref().map(|record| record.claim.namespace.as_str()).or(volume.claim_namespace());
            if !namespace.is_empty() && home != Some(namespace) {
                return None;
            }
            names.add(&volume.metadata.name);
            let claim =
                volume.spec.claim_ref.as_ref().filter(|_| !volume.spec.policy.destroys()).map(|held| held.to_ref());
            restorable.extend(claim.filter(|claim| missing.contains_key(claim)));
            if volume.is_released() && record.is_some_and(|record| record.holds(&volume)) {
                kept.extend(backings.iter().map(|backing| (disks.hash(backing), volume.metadata.name.clone())));
            }
            let only_nodes = volume.spec.node_affinity.only_nodes(&config.node_keys);
            let is_suspect = volume.metadata.is_terminating()
                || (!only_nodes.is_empty() && only_nodes.iter().all(is_gone))
                || records::check(&volume, config, now).is_some();
            is_suspect.then_some(volume)
        };
        let suspects = self.list(Kind::Volume, &Query::new(Kind::Volume, ""), pick).await?;
        let waiting: Vec<_> =
            missing.iter().flat_map(|(claim, pods)| pods.iter().map(move |pod| (claim, pod))).collect();
        let may_come_back = |claim: &Ref| suspects.is_none() || restorable.contains(claim);
        self.judge(&waiting, |facts, (claim, pod)| claims::missing(facts, pod, claim, may_come_back(claim))).await?;
        let Some(suspects) = suspects else { return Ok(()) };
        let of_volume = |facts: &Facts, volume: &Volume| {
            let found = [
                records::check(volume, config, now),
                volumes::doomed(facts, volume)?,
                volumes::on_dead_node(facts, volume, config)?,
            ];
            Ok(found.into_iter().flatten())
        };
        self.judge(&suspects, of_volume).await?;
        kept.retain(|(disk, _)| shared_disks.0.contains(disk));
        self.confirm_shared(kept.into_iter().map(|(_, volume)| volume).collect()).await?;

        let pick = |attachment: Attachment| {
            let is_known = attachment.spec.source.persistent_volume_name.as_ref().map(|name| names.has(name));
            let is_in_scope = namespace.is_empty() || is_known == Some(true);
            let lost_node = is_gone(&NodeRef::Name(attachment.spec.node_name.clone()));
            (is_in_scope && (lost_node || is_known == Some(false))).then_some(attachment)
        };
        let attachments = self.list(Kind::Attachment, &Query::new(Kind::Attachment, ""), pick).await?;
        self.judge(&attachments.unwrap_or_default(), volumes::stale_attachment).await
    }

    /// Reports those of these kept volumes whose disk really is another's too.
    async fn confirm_shared(&mut self, names: BTreeSet<String>) -> Result<(), Error> {
        let read = |facts: &Facts| each(names.iter().map(|name| Ok(facts.volume(name)?.cloned())));
        let kept = self.reader.ask(read).await?;
        let kept: Vec<&Volume> = kept.iter().flatten().collect();
        let shared = sharing::others_on_same_disk(&self.reader.cluster, &kept, self.config).await?;
        let found = kept
            .iter()
            .filter_map(|volume| Some(volumes::shared_disk(volume, shared.get(&volume.metadata.name)?.first()?)));
        self.hazards.extend(found);
        Ok(())
    }

    /// Lists a kind, and reports progress. None if it may not be read.
    async fn list<T: DeserializeOwned, U>(
        &mut self,
        kind: Kind,
        query: &Query,
        mut pick: impl FnMut(T) -> Option<U>,
    ) -> Result<Option<Vec<U>>, Error> {
        let progress = self.progress;
        let counted = |item: T| {
            progress(kind);
            pick(item)
        };
        match self.reader.cluster.list(query, counted).await {
            Ok(picked) => Ok(Some(picked)),
            Err(error) => note_if_forbidden(error, &mut self.unread).map(|()| None),
        }
    }

    async fn judge<T, I: IntoIterator<Item = Hazard>>(
        &mut self,
        suspects: &[T],
        of: impl Fn(&Facts, &T) -> Known<I>,
    ) -> Result<(), Error> {
        let question = |facts: &Facts| each(suspects.iter().map(|suspect| if_readable(of(facts, suspect))));
        let found = self.reader.answer_if_allowed(&mut Facts::default(), &mut self.unread, question).await?;
        self.hazards.extend(found.into_iter().flatten().flatten().flatten());
        Ok(())
    }
}
