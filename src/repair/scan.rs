//! Looks through a whole cluster or namespace for hazards. Lists only pick the suspects, which are then
//! judged on further reads; so memory follows the damage, not the size of the cluster.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};

use jiff::Timestamp;
use serde::de::DeserializeOwned;

use crate::cluster::{Error, Query};
use crate::facts::{Reader, note_if_forbidden};
use crate::model::volume::NodeRef;
use crate::model::{Attachment, Claim, Config, Kind, PartialObject, Pod, Ref, Volume, Workload};
use crate::policy::hazard::{self, Hazard};
use crate::policy::{Facts, Known, each, if_readable};

pub struct Scan<'a> {
    reader: &'a Reader,
    config: &'a Config,
    /// Empty for all.
    namespace: &'a str,
    /// Called for every object that is looked at.
    progress: &'a (dyn Fn(Kind) + Sync),
    pub hazards: Vec<Hazard>,
    /// What the credentials did not allow to be read.
    pub unread: Vec<Error>,
}

/// Remembers that a name exists in eight bytes. A collision can hide a hazard, never invent one.
#[derive(Default)]
struct Names(HashSet<u64>, RandomState);

impl Names {
    fn add(&mut self, key: &str, name: &str) {
        self.0.insert(self.1.hash_one((key, name)));
    }

    fn has(&self, key: &str, name: &str) -> bool {
        self.0.contains(&self.1.hash_one((key, name)))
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
        Self { reader, config, namespace, progress, hazards: Vec::new(), unread: Vec::new() }
    }

    pub async fn workloads(&mut self) -> Result<(), Error> {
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
            hazard::is_suspect_claim(&claim).then_some(claim)
        };
        if let Some(claims) = self.list(Kind::Claim, &claims, pick).await? {
            self.judge(&claims, hazard::of_claim).await?;
            let waiting: Vec<_> =
                awaited.iter().flat_map(|(claim, pods)| pods.iter().map(move |pod| (claim, pod))).collect();
            self.judge(&waiting, |facts, (claim, pod)| hazard::of_pending_pod(facts, pod, claim)).await?;
        }

        let sets = self.list(Kind::StatefulSet, &sets, |set: Workload| set.is_short_of_pods().then_some(set)).await?;
        let of_set = |facts: &Facts, set: &Workload| {
            Ok(hazard::of_set(facts, set)?.map(|(hazard, _)| hazard).into_iter().collect())
        };
        self.judge(&sets.unwrap_or_default(), of_set).await
    }

    pub async fn volumes(&mut self) -> Result<(), Error> {
        let (config, namespace, now) = (self.config, self.namespace, Timestamp::now());
        let mut nodes = Names::default();
        let note_node = |PartialObject { metadata }: PartialObject| {
            nodes.add("", &metadata.name);
            config.node_keys.iter().for_each(|key| nodes.add(key, metadata.label(key).unwrap_or_default()));
            None::<()>
        };
        let knows_nodes =
            self.list(Kind::Node, &Query::new(Kind::Node, "").metadata_only(), note_node).await?.is_some();
        let is_gone = |pin: &NodeRef| match pin {
            NodeRef::Name(name) => knows_nodes && !nodes.has("", name),
            NodeRef::Label { key, value } => knows_nodes && !nodes.has(key, value),
        };

        let mut names = Names::default();
        let pick = |volume: Volume| {
            if !namespace.is_empty() && volume.claim_namespace() != Some(namespace) {
                return None;
            }
            names.add("", &volume.metadata.name);
            let only_nodes = volume.only_nodes(&config.node_keys);
            let is_suspect = volume.metadata.is_terminating()
                || (!only_nodes.is_empty() && only_nodes.iter().all(is_gone))
                || hazard::of_record(&volume, config, now).is_some();
            is_suspect.then_some(volume)
        };
        let Some(volumes) = self.list(Kind::Volume, &Query::new(Kind::Volume, ""), pick).await? else { return Ok(()) };
        self.judge(&volumes, |facts, volume| hazard::of_volume(facts, volume, config, now)).await?;

        let pick = |attachment: Attachment| {
            let is_known = attachment.spec.source.persistent_volume_name.as_ref().map(|name| names.has("", name));
            let is_in_scope = namespace.is_empty() || is_known == Some(true);
            let lost_node = is_gone(&NodeRef::Name(attachment.spec.node_name.clone()));
            (is_in_scope && (lost_node || is_known == Some(false))).then_some(attachment)
        };
        let attachments = self.list(Kind::Attachment, &Query::new(Kind::Attachment, ""), pick).await?;
        self.judge(&attachments.unwrap_or_default(), hazard::of_attachment).await
    }

    /// None if it may not be read.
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

    async fn judge<T>(&mut self, suspects: &[T], of: impl Fn(&Facts, &T) -> Known<Vec<Hazard>>) -> Result<(), Error> {
        let question = |facts: &Facts| each(suspects.iter().map(|suspect| if_readable(of(facts, suspect))));
        let found = self.reader.answer_if_allowed(&mut Facts::default(), &mut self.unread, question).await?;
        self.hazards.extend(found.into_iter().flatten().flatten().flatten());
        Ok(())
    }
}
