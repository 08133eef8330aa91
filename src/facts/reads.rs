//! The call to the API server behind each need.

use std::collections::HashMap;
use std::sync::Arc;

use futures::future::try_join_all;
use itertools::Itertools;
use serde_json::Value;
use tokio::time::{Instant, timeout_at};

use super::Reader;
use crate::cluster::{Cluster, Error, ListCoalescer, Problem, Query};
use crate::model::{Claim, Kind, Node, Pod, Ref, Volume, Workload};
use crate::policy::{Need, Object, Users};

/// The claims that one asker wants the users of.
pub struct UsersQuery {
    claims: Vec<String>,
    deadline: Instant,
}

/// Only the users of the wanted claims are kept, so memory does not grow with the namespace.
type UsersByClaim = HashMap<String, Vec<Object>>;

pub type SharedLists = ListCoalescer<(Users, Kind, String), UsersQuery, Result<Arc<UsersByClaim>, Error>>;

pub const TEMPLATED: [Kind; 3] = [Kind::StatefulSet, Kind::Deployment, Kind::CronJob];
pub const UNFINISHED: &str = "status.phase!=Succeeded,status.phase!=Failed";

impl Reader {
    /// One answer for each need of the batch.
    pub(super) async fn read(&self, batch: &[Need]) -> Result<Vec<Vec<Object>>, Error> {
        if let Some(answers) =
            self.snapshot.as_ref().and_then(|snapshot| batch.iter().map(|need| snapshot.supply(need)).collect())
        {
            return Ok(answers);
        }
        // All but the common case, a single GET, are boxed to keep its future small.
        Ok(match batch.first() {
            None => Vec::new(),
            Some(Need::Object(object) | Need::Again(object)) => vec![self.object(object).await?.into_iter().collect()],
            Some(Need::Users(users, claim)) => Box::pin(self.users(*users, &claim.namespace, batch)).await?,
            Some(Need::Kept(first)) => {
                let claims =
                    batch.iter().filter_map(|need| if let Need::Kept(claim) = need { Some(claim) } else { None });
                Box::pin(self.kept(&first.namespace, &claims.collect_vec())).await?
            }
            Some(Need::Every(kind, namespace)) => vec![Box::pin(self.every(*kind, namespace)).await?],
            Some(Need::Permission(permission)) => {
                let is_granted = Box::pin(self.cluster.grants(permission)).await?;
                vec![is_granted.then(|| Object::Partial(Arc::default())).into_iter().collect()]
            }
            Some(Need::VolumesOn(backing)) => {
                let pick = |volume: Volume| volume.backings().contains(backing).then(|| Object::Volume(volume.into()));
                vec![Box::pin(self.cluster.list(&Query::new(Kind::Volume, ""), pick)).await?]
            }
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
            Kind::Claim => cluster.get(object).await?.map(Claim::abridged).map(Arc::new).map(Object::Claim),
            Kind::Volume => Box::pin(self.volume(&object.name)).await?.map(Arc::new).map(Object::Volume),
            Kind::StorageClass => cluster.get(object).await?.map(Arc::new).map(Object::Class),
            Kind::Custom(kind) => cluster.get(object).await?.map(|found| workload(Workload::of_custom(kind, &found))),
            kind if kind.is_workload() => {
                cluster.get(object).await?.map(|found: Workload| workload(found.of_kind(kind)))
            }
            _ => cluster.get(object).await?.map(Arc::new).map(Object::Partial),
        })
    }

    async fn every(&self, kind: Kind, namespace: &str) -> Result<Vec<Object>, Error> {
        let (cluster, query) = (&self.cluster, Query::new(kind, namespace));
        match kind {
            Kind::Claim => cluster.list(&query, |claim: Claim| Some(Object::Claim(Arc::new(claim.abridged())))).await,
            Kind::Node => cluster.list(&query, |node: Node| Some(Object::Node(Arc::new(node.abridged())))).await,
            Kind::Snapshot => cluster.list(&query, |found| Some(Object::Snapshot(Arc::new(found)))).await,
            Kind::Disk(_) => cluster.list(&query.metadata_only(), |found| Some(Object::Partial(Arc::new(found)))).await,
            _ => list_workloads(cluster, kind, &query, |found| Some(workload(found))).await,
        }
    }

    async fn users(&self, users: Users, namespace: &str, batch: &[Need]) -> Result<Vec<Vec<Object>>, Error> {
        let kinds = match users {
            Users::Pods | Users::UnfinishedPods => vec![Kind::Pod],
            Users::Templates => TEMPLATED.into(),
            Users::Custom(kind) => Vec::from_iter(self.cluster.served(kind).await?.map(|_| kind)),
        };
        let claim_of = |need: &Need| if let Need::Users(_, claim) = need { Some(claim.name.clone()) } else { None };
        let claims: Vec<String> = batch.iter().filter_map(claim_of).collect();
        let lists = kinds.into_iter().map(|kind| self.shared_list(users, kind, namespace, claims.clone()));
        let lists = try_join_all(lists).await?;
        let users = |claim: &String| lists.iter().filter_map(|list| list.get(claim)).flatten().cloned().collect();
        Ok(claims.iter().map(users).collect())
    }

    async fn shared_list(
        &self,
        users: Users,
        kind: Kind,
        namespace: &str,
        claims: Vec<String>,
    ) -> Result<Arc<UsersByClaim>, Error> {
        let (cluster, deadline) = (self.cluster.clone(), self.cluster.deadline());
        let key = (users, kind, namespace.to_owned());
        let answer = self.lists.ask(key.clone(), UsersQuery { claims, deadline }, move |batch| {
            let cluster = cluster.until(batch.iter().map(|wanted| wanted.deadline).max().unwrap_or(deadline));
            list_users(cluster, key.clone(), batch)
        });
        timeout_at(deadline, answer)
            .await
            .ok()
            .and_then(Result::ok)
            .unwrap_or_else(|| Err(Error::new(format!("list {} in {namespace}", kind.api().plural), Problem::Timeout)))
    }
}

async fn list_users(
    cluster: Cluster,
    (users, kind, namespace): (Users, Kind, String),
    batch: Vec<UsersQuery>,
) -> Result<Arc<UsersByClaim>, Error> {
    let claims = batch.into_iter().flat_map(|wanted| wanted.claims);
    let mut by_claim: UsersByClaim = claims.map(|claim| (claim, Vec::new())).collect();
    let wanted = |claims: Vec<String>| {
        let claims = claims.into_iter().filter(|claim| by_claim.contains_key(claim)).unique().collect_vec();
        Some(claims).filter(|claims| !claims.is_empty())
    };
    let found = if kind == Kind::Pod {
        let query = Query::new(kind, &namespace).fields(if users == Users::Pods { "" } else { UNFINISHED });
        cluster.list(&query, |pod: Pod| Some((wanted(pod.claims().collect())?, Object::Pod(Arc::new(pod))))).await?
    } else {
        let pick = |found: Workload| {
            let claims = match users {
                Users::Templates => found.named_claims().map(String::from).collect(),
                _ => by_claim.keys().filter(|claim| found.may_refer_to(claim)).cloned().collect(),
            };
            Some((wanted(claims)?, workload(found)))
        };
        list_workloads(&cluster, kind, &Query::new(kind, &namespace), pick).await?
    };
    for (claims, user) in found {
        claims.into_iter().for_each(|claim| by_claim.entry(claim).or_default().push(user.clone()));
    }
    Ok(Arc::new(by_claim))
}

/// Lists a built-in or custom kind of workload, and returns what `pick` keeps of each.
pub async fn list_workloads<T: Send>(
    cluster: &Cluster,
    kind: Kind,
    query: &Query,
    mut pick: impl FnMut(Workload) -> Option<T> + Send,
) -> Result<Vec<T>, Error> {
    match kind {
        Kind::Custom(custom) => cluster.list(query, |found: Value| pick(Workload::of_custom(custom, &found))).await,
        _ => cluster.list(query, |found: Workload| pick(found.of_kind(kind))).await,
    }
}

fn workload(found: Workload) -> Object {
    Object::Workload(Arc::new(found))
}
