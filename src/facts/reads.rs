//! The call to the API server behind each need.

use std::collections::HashMap;
use std::sync::Arc;

use futures::future::try_join_all;
use tokio::time::{Instant, timeout_at};

use super::Reader;
use crate::cluster::{Cluster, Error, ListCoalescer, Problem, Query};
use crate::model::workload::WorkloadFields;
use crate::model::{Claim, Kind, Pod, Ref};
use crate::policy::{Need, Object};

/// The claims that one asker wants the users of.
pub struct Wanted {
    claims: Vec<String>,
    deadline: Instant,
}

/// Only the users of the wanted claims are kept, so memory does not grow with the namespace.
type Users = HashMap<String, Vec<Object>>;

pub type SharedLists = ListCoalescer<(Kind, String), Wanted, Result<Arc<Users>, Error>>;

const TEMPLATED: [Kind; 3] = [Kind::StatefulSet, Kind::Deployment, Kind::CronJob];

impl Reader {
    /// One answer for each need of the batch.
    pub(super) async fn read(&self, batch: &[Need]) -> Result<Vec<Vec<Object>>, Error> {
        // Lists are boxed to keep the future of the common case, a single GET, small.
        Ok(match batch.first() {
            None => Vec::new(),
            Some(Need::Object(object) | Need::Again(object)) => vec![self.object(object).await?.into_iter().collect()],
            Some(Need::Pods(claim)) => Box::pin(self.users(&[Kind::Pod], &claim.namespace, batch)).await?,
            Some(Need::Workloads(claim)) => Box::pin(self.users(&TEMPLATED, &claim.namespace, batch)).await?,
            Some(Need::Every(kind, namespace)) => vec![Box::pin(self.every(*kind, namespace)).await?],
            Some(Need::NodeLabelled { key, value }) => {
                let query = Query::new(Kind::Node, "").labels(format!("{key}={value}")).metadata_only();
                vec![Box::pin(self.cluster.list(&query, |node| Some(Object::Partial(Arc::new(node))))).await?]
            }
        })
    }

    async fn object(&self, object: &Ref) -> Result<Option<Object>, Error> {
        let cluster = &self.cluster;
        Ok(match object.kind {
            Kind::Node => cluster.get(object).await?.map(Arc::new).map(Object::Node),
            Kind::Pod => cluster.get(object).await?.map(Arc::new).map(Object::Pod),
            Kind::Claim => cluster.get(object).await?.map(Arc::new).map(Object::Claim),
            Kind::Volume => cluster.get(object).await?.map(Arc::new).map(Object::Volume),
            kind if Kind::OWNERS.contains(&kind) => cluster.get(object).await?.map(|found| workload(found, kind)),
            _ => cluster.get(object).await?.map(Arc::new).map(Object::Partial),
        })
    }

    async fn every(&self, kind: Kind, namespace: &str) -> Result<Vec<Object>, Error> {
        let query = Query::new(kind, namespace);
        match kind {
            Kind::Claim => {
                self.cluster.list(&query, |claim: Claim| Some(Object::Claim(Arc::new(claim.slimmed())))).await
            }
            Kind::Snapshot => {
                self.cluster
                    .list_if_served(&query.metadata_only(), |found| Some(Object::Partial(Arc::new(found))))
                    .await
            }
            _ => self.cluster.list(&query, |found| Some(workload(found, kind))).await,
        }
    }

    async fn users(&self, kinds: &[Kind], namespace: &str, batch: &[Need]) -> Result<Vec<Vec<Object>>, Error> {
        let claim_of = |need: &Need| match need {
            Need::Pods(claim) | Need::Workloads(claim) => Some(claim.name.clone()),
            _ => None,
        };
        let claims: Vec<String> = batch.iter().filter_map(claim_of).collect();
        let lists = try_join_all(kinds.iter().map(|kind| self.shared_list(*kind, namespace, claims.clone()))).await?;
        let users = |claim: &String| lists.iter().filter_map(|list| list.get(claim)).flatten().cloned().collect();
        Ok(claims.iter().map(users).collect())
    }

    async fn shared_list(&self, kind: Kind, namespace: &str, claims: Vec<String>) -> Result<Arc<Users>, Error> {
        let deadline = self.cluster.deadline();
        let (cluster, query) = (self.cluster.clone(), Query::new(kind, namespace));
        let answer = self.lists.ask((kind, namespace.into()), Wanted { claims, deadline }, move |turn| {
            let cluster = cluster.until(turn.iter().map(|wanted| wanted.deadline).max().unwrap_or(deadline));
            list_users(cluster, kind, query.clone(), turn)
        });
        timeout_at(deadline, answer).await.ok().and_then(Result::ok).unwrap_or_else(|| {
            Err(Error { action: format!("list {} in {namespace}", kind.api().plural), problem: Problem::Timeout })
        })
    }
}

async fn list_users(cluster: Cluster, kind: Kind, query: Query, turn: Vec<Wanted>) -> Result<Arc<Users>, Error> {
    let mut users: Users = turn.into_iter().flat_map(|wanted| wanted.claims).map(|claim| (claim, Vec::new())).collect();
    let wanted = |mut claims: Vec<String>| {
        claims.retain(|claim| users.contains_key(claim));
        claims.sort();
        claims.dedup();
        Some(claims).filter(|claims| !claims.is_empty())
    };
    let found = match kind {
        Kind::Pod => {
            cluster.list(&query, |pod: Pod| Some((wanted(pod.claims().collect())?, Object::Pod(Arc::new(pod))))).await?
        }
        _ => {
            let pick = |found: WorkloadFields| {
                let found = found.of_kind(kind);
                Some((wanted(found.named_claims().map(String::from).collect())?, Object::Workload(Arc::new(found))))
            };
            cluster.list(&query, pick).await?
        }
    };
    for (claims, user) in found {
        claims.into_iter().for_each(|claim| users.entry(claim).or_default().push(user.clone()));
    }
    Ok(Arc::new(users))
}

fn workload(found: WorkloadFields, kind: Kind) -> Object {
    Object::Workload(Arc::new(found.of_kind(kind)))
}
