//! Lists that stand in for reads, for a question that is put to every claim of a cluster.
//!
//! A snapshot only ever feeds a report. No verdict on a request, and no write, rests on one.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::reads::{TEMPLATED, list_workloads};
use super::{Reader, note_if_forbidden};
use crate::cluster::{Error, Query};
use crate::model::{Claim, Config, Entry, Kind, Node, PartialObject, Pod, Ref, Volume, Workload};
use crate::policy::{Facts, Known, Missing, Need, Object, Users};

#[derive(Default)]
pub struct Snapshot {
    objects: HashMap<Ref, Object>,
    /// The kinds that were listed. Of pods and their makers, only those that name a claim are held.
    listed: HashSet<Kind>,
    /// By claim: the pods and workloads that name it.
    users: HashMap<Ref, Vec<Object>>,
    /// By namespace: the custom resources that may want a claim without naming it.
    other_users: HashMap<String, Vec<Arc<Workload>>>,
    /// By each of the config's node keys, and its value.
    nodes: HashMap<(String, String), Vec<Object>>,
}

/// Whether every object of the kind is held, so that one which is not held does not exist.
fn is_held_whole(kind: Kind) -> bool {
    kind.is_stateful() || matches!(kind, Kind::Namespace | Kind::Node | Kind::Claim | Kind::Volume)
}

impl Snapshot {
    /// Lists what the policy reads about the claims of a namespace, or of all. What the user may not list is noted.
    pub async fn take(
        reader: &Reader,
        config: &Config,
        namespace: &str,
        unread: &mut Vec<Error>,
        progress: &dyn Fn(Kind),
    ) -> Result<Self, Error> {
        let mut snapshot = Self::default();
        let all =
            namespace.is_empty().then_some(Kind::Namespace).into_iter().chain([Kind::Claim, Kind::Volume, Kind::Node]);
        for kind in all.chain(Kind::OWNERS).chain(reader.kinds().iter().copied()) {
            match list(reader, kind, namespace, progress).await {
                Ok(objects) => {
                    snapshot.listed.insert(kind);
                    objects.into_iter().for_each(|object| snapshot.insert(kind, object, config));
                }
                Err(error) => note_if_forbidden(error, unread)?,
            }
        }
        Ok(snapshot)
    }

    pub fn insert(&mut self, kind: Kind, object: Object, config: &Config) {
        let (own, mut claims): (Ref, Vec<String>) = match &object {
            Object::Pod(pod) => (pod.to_ref(), pod.claims().collect()),
            Object::Workload(found) => (found.to_ref(), found.named_claims().map(String::from).collect()),
            _ => (object.meta().map_or_else(|| kind.global(""), |meta| meta.to_ref(kind)), Vec::new()),
        };
        claims.sort();
        claims.dedup();
        match &object {
            Object::Workload(found)
                if kind.custom().is_some_and(|kind| kind.ordinals || found.custom.template_of.is_some()) =>
            {
                claims.clear();
                self.other_users.entry(own.namespace.clone()).or_default().push(found.clone());
            }
            Object::Node(node) => {
                for (key, value) in config.node_keys.iter().filter_map(|key| node.metadata.labels.get_key_value(key)) {
                    self.nodes.entry((key.clone(), value.clone())).or_default().push(object.clone());
                }
            }
            _ => {}
        }
        for claim in claims {
            self.users.entry(Kind::Claim.named(&own.namespace, &claim)).or_default().push(object.clone());
        }
        self.objects.insert(own, object);
    }

    pub fn claims(&self) -> impl Iterator<Item = &Claim> {
        self.objects.values().filter_map(|object| if let Object::Claim(claim) = object { Some(&**claim) } else { None })
    }

    pub fn claim(&self, claim: &Ref) -> Option<&Claim> {
        if let Object::Claim(claim) = self.objects.get(claim)? { Some(claim) } else { None }
    }

    pub fn volumes(&self) -> impl Iterator<Item = &Volume> {
        self.objects
            .values()
            .filter_map(|object| if let Object::Volume(volume) = object { Some(&**volume) } else { None })
    }

    pub fn has_listed(&self, kind: Kind) -> bool {
        self.listed.contains(&kind)
    }

    /// What a read would return. None if the snapshot cannot tell.
    pub(super) fn supply(&self, need: &Need) -> Option<Vec<Object>> {
        let held = self.held(need);
        let is_whole = match need {
            Need::Object(object) | Need::Again(object) => {
                !held.is_empty() || (self.has_listed(object.kind) && is_held_whole(object.kind))
            }
            Need::Users(Users::Pods | Users::UnfinishedPods, _) => self.has_listed(Kind::Pod),
            Need::Users(Users::Templates, _) => TEMPLATED.into_iter().all(|kind| self.has_listed(kind)),
            Need::Users(Users::Custom(kind), _) => self.has_listed(*kind),
            Need::NodeLabelled { .. } => self.has_listed(Kind::Node),
            Need::Every(..) | Need::Permission(_) | Need::VolumesOn(_) => false,
        };
        is_whole.then_some(held)
    }

    /// Answers a question as if nothing existed beyond `facts` and what is held.
    pub fn ask<T>(&self, facts: &mut Facts, question: impl Fn(&Facts) -> Known<T>) -> Option<T> {
        loop {
            match question(facts) {
                Err(Missing::Reads(needs)) => {
                    needs.into_iter().for_each(|need| facts.learn(need.clone(), self.held(&need)))
                }
                answer => return answer.ok(),
            }
        }
    }

    fn held(&self, need: &Need) -> Vec<Object> {
        match need {
            Need::Object(object) | Need::Again(object) => self.objects.get(object).cloned().into_iter().collect(),
            Need::NodeLabelled { key, value } => {
                self.nodes.get(&(key.clone(), value.clone())).cloned().unwrap_or_default()
            }
            Need::Users(users, claim) => {
                let others = self.other_users.get(&claim.namespace).into_iter().flatten();
                let others = others.filter(|found| found.may_refer_to(&claim.name)).cloned().map(Object::Workload);
                let is_wanted = |user: &Object| match (users, user) {
                    (Users::Pods, Object::Pod(_)) => true,
                    (Users::UnfinishedPods, Object::Pod(pod)) => !pod.is_finished(),
                    (Users::Templates, Object::Workload(found)) => TEMPLATED.contains(&found.kind),
                    (Users::Custom(kind), Object::Workload(found)) => found.kind == *kind,
                    _ => false,
                };
                self.users.get(claim).into_iter().flatten().cloned().chain(others).filter(is_wanted).collect()
            }
            Need::Every(..) | Need::Permission(_) | Need::VolumesOn(_) => Vec::new(),
        }
    }
}

/// Lists a kind, keeping of each object only what the policy reads.
async fn list(reader: &Reader, kind: Kind, namespace: &str, progress: &dyn Fn(Kind)) -> Result<Vec<Object>, Error> {
    let (cluster, query) = (&reader.cluster, Query::new(kind, if kind.is_namespaced() { namespace } else { "" }));
    let counted = |object: Option<Object>| {
        progress(kind);
        object
    };
    match kind {
        Kind::Namespace => {
            let pick = |mut found: PartialObject| {
                found.metadata.keep_only_own_keys();
                counted(Some(Object::Partial(found.into())))
            };
            cluster.list(&query.metadata_only(), pick).await
        }
        Kind::Node => cluster.list(&query, |node: Node| counted(Some(Object::Node(node.abridged().into())))).await,
        Kind::Claim => cluster.list(&query, |claim: Claim| counted(Some(Object::Claim(claim.abridged().into())))).await,
        Kind::Pod => {
            let pick = |pod: Pod| Some(pod).filter(|pod| pod.claims().next().is_some()).map(Arc::new).map(Object::Pod);
            cluster.list(&query, |pod| counted(pick(pod))).await
        }
        Kind::Volume => {
            let pick = |mut volume: Volume| {
                let is_here = namespace.is_empty()
                    || volume.claim_namespace() == Some(namespace)
                    || Entry::of(&volume).is_some_and(|entry| entry.record.claim.namespace == namespace);
                volume.metadata.keep_only_own_keys();
                counted(is_here.then(|| Object::Volume(volume.into())))
            };
            cluster.list(&query, pick).await
        }
        _ => {
            let pick = |found: Workload| {
                (kind.is_stateful() || found.has_claims()).then(|| Object::Workload(found.abridged().into()))
            };
            list_workloads(cluster, kind, &query, |found| counted(pick(found))).await
        }
    }
}
