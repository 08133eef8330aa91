//! Finds the version and plural under which the API server serves a custom kind.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use http_body_util::BodyExt;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroupList, APIResource, APIResourceList};
use kube::core::{ApiResource, GroupVersionKind};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::time::{Instant, timeout_at};

use super::{Cluster, Error, Problem};
use crate::model::Kind;

/// How long an answer is believed, so a kind that is not served costs one read in this time.
pub(super) const REMEMBERED: Duration = Duration::from_secs(60);

/// A namespaced kind that the API server serves.
#[derive(Clone)]
pub struct Served {
    pub resource: ApiResource,
    pub short_names: Vec<String>,
}

/// Each group's `group/version`s, the preferred one first.
type Groups = HashMap<String, Vec<String>>;
/// An answer, and when it was asked for. The lock is held during the read, so that concurrent askers share it.
type Slot<T> = tokio::sync::Mutex<Option<(Instant, Arc<T>)>>;

/// It holds only what the API server has named, so no request can make it grow.
#[derive(Default)]
pub(super) struct Discovery {
    groups: Slot<Groups>,
    kinds: Mutex<HashMap<String, Arc<Slot<Vec<Served>>>>>,
}

async fn cached<T>(
    slot: &Slot<T>,
    max_age: Duration,
    asked_at: Instant,
    read: impl Future<Output = Result<T, Problem>>,
) -> Result<Arc<T>, Problem> {
    let mut slot = slot.lock().await;
    if let Some((_, answer)) = slot.as_ref().filter(|(read_at, _)| *read_at + max_age > asked_at) {
        return Ok(answer.clone());
    }
    let (read_at, answer) = (Instant::now(), Arc::new(read.await?));
    *slot = Some((read_at, answer.clone()));
    Ok(answer)
}

impl Cluster {
    /// Where a kind was served within the last minute. None if it was not.
    pub async fn served(&self, kind: Kind) -> Result<Option<Served>, Error> {
        let api = kind.api();
        self.with_discovery_deadline(api.kind, self.discover(api.group, api.kind, REMEMBERED)).await
    }

    /// Where a kind is served, for a caller who has seen an object of it. A remembered "nowhere" is checked again.
    pub async fn locate(&self, group: &str, kind: &str) -> Result<Option<Served>, Error> {
        self.with_discovery_deadline(kind, self.discover_surely(group, kind)).await
    }

    async fn with_discovery_deadline<T>(
        &self,
        kind: &str,
        work: impl Future<Output = Result<T, Problem>>,
    ) -> Result<T, Error> {
        let result = timeout_at(self.deadline(), work).await.unwrap_or(Err(Problem::Timeout));
        result.map_err(|problem| Error::new(format!("discover the kind {kind}"), problem))
    }

    pub(super) async fn discover_surely(&self, group: &str, kind: &str) -> Result<Option<Served>, Problem> {
        match self.discover(group, kind, REMEMBERED).await? {
            None => self.discover(group, kind, Duration::ZERO).await,
            found => Ok(found),
        }
    }

    /// Looks a kind up in answers that are no older than `max_age`.
    pub(super) async fn discover(&self, group: &str, kind: &str, max_age: Duration) -> Result<Option<Served>, Problem> {
        let (discovery, now) = (&self.shared.discovery, Instant::now());
        let groups = cached(&discovery.groups, max_age, now, self.read_groups()).await?;
        let core = ["v1".to_owned()];
        let versions = if group.is_empty() { &core[..] } else { groups.get(group).map_or(&[][..], Vec::as_slice) };
        for version in versions {
            let slot = discovery.kinds.lock().entry(version.clone()).or_default().clone();
            let kinds = cached(&slot, max_age, now, self.read_kinds(group, version)).await?;
            if let Some(found) = kinds.iter().find(|served| served.resource.kind == kind) {
                return Ok(Some(found.clone()));
            }
        }
        Ok(None)
    }

    async fn read_groups(&self) -> Result<Groups, Problem> {
        let list: APIGroupList = self.read_document("/apis").await?;
        let groups = list.groups.into_iter().map(|group| {
            let mut versions = group.versions;
            versions.sort_by_key(|version| Some(version) != group.preferred_version.as_ref());
            (group.name, versions.into_iter().map(|version| version.group_version).collect())
        });
        Ok(groups.collect())
    }

    async fn read_kinds(&self, group: &str, group_version: &str) -> Result<Vec<Served>, Problem> {
        let root = if group.is_empty() { "api" } else { "apis" };
        let list: APIResourceList = match self.read_document(&format!("/{root}/{group_version}")).await {
            Err(problem) if problem.code() == Some(404) => return Ok(Vec::new()),
            list => list?,
        };
        let version = group_version.rsplit('/').next().unwrap_or_default();
        let served = |found: APIResource| Served {
            resource: ApiResource::from_gvk_with_plural(
                &GroupVersionKind::gvk(group, version, &found.kind),
                &found.name,
            ),
            short_names: found.short_names.unwrap_or_default(),
        };
        Ok(list
            .resources
            .into_iter()
            .filter(|found| found.namespaced && !found.name.contains('/'))
            .map(served)
            .collect())
    }

    async fn read_document<T: DeserializeOwned>(&self, path: &str) -> Result<T, Problem> {
        self.shared.metrics.count_request("get", "discovery");
        let request =
            http::Request::get(path).body(Vec::new()).map_err(|error| Problem::Unreachable(error.to_string()))?;
        let body = self.send_http(request).await?.collect().await?;
        serde_json::from_slice(&body.to_bytes()).map_err(|_| Problem::Undecodable)
    }
}
