//! A few lists that answer the policy's reads, for a report on every claim of a cluster.
//!
//! A snapshot only ever feeds a report. No verdict on a request, and no write, rests on one.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use itertools::Itertools;

use super::reads::{TEMPLATED, list_workloads};
use super::{Packed, Reader, note_if_forbidden};
use crate::cluster::{Error, Query};
use crate::model::text::digest;
use crate::model::{Config, Entry, Kind, Node, PartialObject, Pod, Ref, Volume, Workload};
use crate::policy::{Facts, Known, Missing, Need, Object, Users};

#[derive(Default)]
pub struct Snapshot {
    objects: HashMap<Ref, Object>,
    /// The kinds that were listed. Of pods and workloads, only those that name a claim are stored.
    listed: HashSet<Kind>,
    /// By a digest of each one's name.
    volumes: HashMap<u64, Packed>,
    /// Each pod with the digest of a claim that it names, sorted by that digest.
    pods: Vec<(u64, Packed)>,
    /// The claims. The caller takes these, and adds each to the facts when it asks about it.
    pub claims: Vec<Packed>,
    /// By claim: the workloads that name it.
    users: HashMap<Ref, Vec<Object>>,
    /// By namespace: the custom resources that may want a claim without naming it.
    other_users: HashMap<String, Vec<Arc<Workload>>>,
    /// By each label that can tie a volume to them, and its value.
    nodes: HashMap<(String, String), Vec<Object>>,
}

/// Whether every object of the kind is stored, so that one which is missing does not exist.
fn is_stored_whole(kind: Kind) -> bool {
    kind.is_stateful() || matches!(kind, Kind::Namespace | Kind::Node | Kind::Volume)
}

impl Snapshot {
    /// Lists what the policy reads about the claims of a namespace, or of all. What the user may not list is noted.
    pub async fn take(
        reader: &Reader,
        config: &Config,
        namespace: &str,
        unread: &mut Vec<Error>,
    ) -> Result<Self, Error> {
        let mut snapshot = Self::default();
        let all =
            namespace.is_empty().then_some(Kind::Namespace).into_iter().chain([Kind::Claim, Kind::Volume, Kind::Node]);
        for kind in all.chain(Kind::OWNERS).chain(reader.kinds().iter().copied()) {
            let listed = note_if_forbidden(snapshot.list(reader, kind, namespace, config).await, unread)?;
            snapshot.listed.extend(listed.map(|()| kind));
        }
        Ok(snapshot)
    }

    fn insert(&mut self, kind: Kind, object: Object, config: &Config) {
        let own = object.meta().to_ref(kind);
        match &object {
            Object::Workload(found)
                if kind.custom().is_some_and(|kind| kind.ordinals || found.custom.template_of.is_some()) =>
            {
                self.other_users.entry(own.namespace.clone()).or_default().push(found.clone());
            }
            Object::Workload(found) => {
                for claim in found.named_claims().unique() {
                    self.users.entry(Kind::Claim.named(&own.namespace, claim)).or_default().push(object.clone());
                }
            }
            Object::Node(node) => {
                for (key, value) in config.pins_of(&node.metadata) {
                    self.nodes.entry((key.clone(), value.clone())).or_default().push(object.clone());
                }
            }
            _ => {}
        }
        self.objects.insert(own, object);
    }

    pub fn volumes(&self) -> impl Iterator<Item = Volume> {
        self.volumes.values().map(Packed::unpack)
    }

    pub fn has_listed(&self, kind: Kind) -> bool {
        self.listed.contains(&kind)
    }

    /// What a read would return. None if the snapshot cannot tell.
    pub(super) fn supply(&self, need: &Need) -> Option<Vec<Object>> {
        let objects = self.objects_for(need);
        let is_whole = match need {
            Need::Object(object) | Need::Again(object) => {
                !objects.is_empty() || (self.has_listed(object.kind) && is_stored_whole(object.kind))
            }
            Need::Users(Users::Pods | Users::UnfinishedPods, _) => self.has_listed(Kind::Pod),
            Need::Users(Users::Templates, _) => TEMPLATED.into_iter().all(|kind| self.has_listed(kind)),
            Need::Users(Users::Custom(kind), _) => self.has_listed(*kind),
            Need::NodeLabelled { .. } => self.has_listed(Kind::Node),
            Need::Every(..) | Need::Permission(_) | Need::Kept(_) | Need::VolumesOn(_) => false,
        };
        is_whole.then_some(objects)
    }

    /// Answers a question as if nothing existed beyond `facts` and this snapshot.
    pub fn ask<T>(&self, facts: &mut Facts, question: impl Fn(&Facts) -> Known<T>) -> Option<T> {
        loop {
            match question(facts) {
                Err(Missing::Reads(needs)) => {
                    needs.into_iter().for_each(|need| facts.learn(need.clone(), self.objects_for(&need)))
                }
                answer => return answer.ok(),
            }
        }
    }

    fn objects_for(&self, need: &Need) -> Vec<Object> {
        match need {
            Need::Object(object) | Need::Again(object) if object.kind == Kind::Volume => Vec::from_iter(
                self.volumes.get(&digest(&object.name)).map(|volume| Object::Volume(Arc::new(volume.unpack()))),
            ),
            Need::Object(object) | Need::Again(object) => self.objects.get(object).cloned().into_iter().collect(),
            Need::Users(users @ (Users::Pods | Users::UnfinishedPods), claim) => {
                let (key, is_wanted) = (digest(claim), |pod: &Pod| *users == Users::Pods || !pod.is_finished());
                let later = &self.pods[self.pods.partition_point(|(other, _)| *other < key)..];
                let pods = later.iter().take_while(|(other, _)| *other == key).map(|(_, pod)| pod.unpack());
                pods.filter(is_wanted).map(|pod| Object::Pod(pod.into())).collect()
            }
            Need::NodeLabelled { key, value } => {
                self.nodes.get(&(key.clone(), value.clone())).cloned().unwrap_or_default()
            }
            Need::Users(users, claim) => {
                let others = self.other_users.get(&claim.namespace).into_iter().flatten();
                let others = others.filter(|found| found.may_refer_to(&claim.name)).cloned().map(Object::Workload);
                let is_wanted = |user: &Object| match (users, user) {
                    (Users::Templates, Object::Workload(found)) => TEMPLATED.contains(&found.kind),
                    (Users::Custom(kind), Object::Workload(found)) => found.kind == *kind,
                    _ => false,
                };
                self.users.get(claim).into_iter().flatten().cloned().chain(others).filter(is_wanted).collect()
            }
            Need::Every(..) | Need::Permission(_) | Need::Kept(_) | Need::VolumesOn(_) => Vec::new(),
        }
    }

    /// Lists a kind, keeping of each object only what the policy reads.
    async fn list(&mut self, reader: &Reader, kind: Kind, namespace: &str, config: &Config) -> Result<(), Error> {
        let (cluster, query) = (&reader.cluster, Query::new(kind, if kind.is_namespaced() { namespace } else { "" }));
        let objects = match kind {
            Kind::Claim => {
                self.claims = cluster.list(&query, |claim| Some(Packed::claim(&claim, config))).await?;
                Vec::new()
            }
            Kind::Volume => {
                let pick = |volume: Volume| {
                    let is_here = namespace.is_empty()
                        || volume.claim_namespace() == Some(namespace)
                        || Entry::of(&volume).is_some_and(|entry| entry.record.claim.namespace == namespace);
                    is_here.then(|| (digest(&volume.metadata.name), Packed::volume(&volume)))
                };
                self.volumes.extend(cluster.list(&query, pick).await?);
                Vec::new()
            }
            Kind::Pod => {
                let pick = |pod: Pod| {
                    let key = |claim: String| digest(Kind::Claim.named(&pod.metadata.namespace, &claim));
                    let uses: Box<[_]> = pod.claims().map(key).unique().map(|key| (key, Packed::pod(&pod))).collect();
                    Some(uses).filter(|uses| !uses.is_empty())
                };
                self.pods.extend(cluster.list(&query, pick).await?.into_iter().flatten());
                self.pods.sort_unstable_by_key(|(claim, _)| *claim);
                Vec::new()
            }
            Kind::Namespace => {
                let pick = |mut found: PartialObject| {
                    found.metadata.keep_only_own_keys();
                    Some(Object::Partial(found.into()))
                };
                cluster.list(&query.metadata_only(), pick).await?
            }
            Kind::Node => cluster.list(&query, |node: Node| Some(Object::Node(node.abridged().into()))).await?,
            _ => {
                let pick = |found: Workload| {
                    (kind.is_stateful() || found.has_claims()).then(|| Object::Workload(found.abridged().into()))
                };
                list_workloads(cluster, kind, &query, pick).await?
            }
        };
        objects.into_iter().for_each(|object| self.insert(kind, object, config));
        Ok(())
    }
}
