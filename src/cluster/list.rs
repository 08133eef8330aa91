//! Paged lists.

use std::time::Duration;

use kube::core::params::{ListParams, VersionMatch, WatchParams};
use serde::de::{DeserializeOwned, IgnoredAny};
use tokio::time::Instant;

use super::call::next_chunk;
use super::page::{ListMeta, Page};
use super::request::{Call, Operation};
use super::{Cluster, Error, Problem};
use crate::model::Kind;

/// Items in a page. Unpaged, twenty lists of 5,000 pods cost the API server gigabytes.
const PAGE_SIZE: u32 = 500;

/// Takes a list's items. It is not generic, since a copy of the code for each caller would add megabytes to a replica.
pub(super) type Sink<'a, T> = &'a mut (dyn FnMut(T) + Send);

#[derive(Clone, Debug)]
pub struct Query {
    pub(super) kind: Kind,
    /// The namespace, or empty for all of them.
    namespace: String,
    labels: String,
    fields: String,
    metadata_only: bool,
}

impl Query {
    pub fn new(kind: Kind, namespace: &str) -> Self {
        Self { kind, namespace: namespace.into(), labels: String::new(), fields: String::new(), metadata_only: false }
    }

    pub fn labels(self, labels: impl Into<String>) -> Self {
        Self { labels: labels.into(), ..self }
    }

    pub fn fields(self, fields: impl Into<String>) -> Self {
        Self { fields: fields.into(), ..self }
    }

    pub fn metadata_only(self) -> Self {
        Self { metadata_only: true, ..self }
    }

    fn selectors(&self) -> [Option<String>; 2] {
        [&self.labels, &self.fields].map(|selector| Some(selector.clone()).filter(|selector| !selector.is_empty()))
    }

    fn list_call(&self, mut params: ListParams) -> Call<'_> {
        [params.label_selector, params.field_selector] = self.selectors();
        Call::collection(self.kind, &self.namespace, Operation::List { params, metadata_only: self.metadata_only })
    }

    pub(super) fn watch_call(&self, mut params: WatchParams, version: &str) -> Call<'_> {
        [params.label_selector, params.field_selector] = self.selectors();
        let operation = Operation::Watch { params, version: version.into(), metadata_only: self.metadata_only };
        Call::collection(self.kind, &self.namespace, operation)
    }
}

impl Cluster {
    /// Lists a kind, and returns what `pick` keeps of each item. `pick` may see an item twice, when an
    /// expired list starts again. An optional kind that is not served has no items.
    pub async fn list<T: DeserializeOwned, U: Send>(
        &self,
        query: &Query,
        mut pick: impl FnMut(T) -> Option<U> + Send,
    ) -> Result<Vec<U>, Error> {
        let mut restarts = 0..2;
        loop {
            let mut kept = Vec::new();
            match self.visit(query, &mut |item| kept.extend(pick(item))).await {
                Err(error) if error.problem.code() == Some(410) && restarts.next().is_some() => {}
                Err(error) if error.problem.code() == Some(404) && query.kind.is_optional() => return Ok(Vec::new()),
                result => return result.map(|_| kept),
            }
        }
    }

    /// As [`Self::list`], for a caller who keeps nothing of an item.
    pub async fn for_each<T: DeserializeOwned>(
        &self,
        query: &Query,
        mut see: impl FnMut(T) + Send,
    ) -> Result<(), Error> {
        self.list(query, |item| Some(item).map(&mut see)).await.map(drop)
    }

    /// The same, from the API server's watch cache once that has reached `version`. A label selector then costs next
    /// to nothing, where a consistent list decodes every object of the kind.
    pub async fn for_each_cached<T: DeserializeOwned>(
        &self,
        query: &Query,
        version: &str,
        mut see: impl FnMut(T) + Send,
    ) -> Result<(), Error> {
        let call = query.list_call(ListParams::default().at(version).matching(VersionMatch::NotOlderThan));
        let deadline = self.deadline();
        let page = async {
            let _slot = self.call_slot().await;
            self.read_page(&call, deadline, &mut see).await
        };
        self.with_deadline(&call, deadline, page).await.map(drop)
    }

    /// The resource version that the API server is at.
    pub(super) async fn current_version(&self, query: &Query) -> Result<String, Error> {
        let one = Query::new(query.kind, &query.namespace).fields(&query.fields).metadata_only();
        let (call, deadline) = (one.list_call(ListParams::default().limit(1)), self.deadline());
        let page = self.with_deadline(&call, deadline, self.read_page(&call, deadline, &mut |_: IgnoredAny| ())).await;
        page.map(|meta| meta.resource_version)
    }

    async fn read_page<T: DeserializeOwned>(
        &self,
        call: &Call<'_>,
        deadline: Instant,
        sink: Sink<'_, T>,
    ) -> Result<ListMeta, Problem> {
        let mut body = self.open_with_retries(call, deadline).await?;
        let mut page = Page::default();
        let sink = &mut |item: T| {
            if let Some(progress) = &self.progress {
                progress(call.kind);
            }
            sink(item)
        };
        while let Some(chunk) = next_chunk(&mut body).await? {
            if page.feed(&chunk, sink) {
                // Reviews share this thread.
                tokio::task::yield_now().await;
            }
        }
        let meta = page.finish(sink)?;
        page.skipped.iter().try_for_each(|item| self.skip(call.kind, item)).map(|()| meta)
    }

    /// Counts and names an object that could not be decoded. Fails unless the caller can do without it.
    pub(super) fn skip(&self, kind: Kind, item: &ListMeta) -> Result<(), Problem> {
        let object = kind.named(&item.namespace, &item.name).args();
        let Some(skipped) = &self.skipped else { return Err(Problem::UndecodableItem(object)) };
        self.shared.metrics.count_error("list", kind, &Problem::Undecodable);
        if skipped.lock().insert(object.clone()) {
            tracing::warn!("{object} cannot be decoded, and is left out");
        }
        Ok(())
    }

    /// Hands every item to `sink`, and returns the list's resource version.
    pub(super) async fn visit<T: DeserializeOwned>(&self, query: &Query, sink: Sink<'_, T>) -> Result<String, Error> {
        let mut meta = ListMeta::default();
        let mut fastest = Duration::MAX;
        for pages_read in 0u32.. {
            let mut params = ListParams::default().limit(PAGE_SIZE);
            params.continue_token = (pages_read > 0).then(|| meta.r#continue.clone());
            let call = query.list_call(params);
            let deadline = self.deadline();
            let page = async {
                // Whether the list can finish in time is judged by its fastest page so far, so that one slow moment
                // does not end it.
                if let Some(left) = meta.remaining_item_count.filter(|_| pages_read >= 2 && self.deadline.is_some())
                    && Instant::now() + fastest.mul_f64(left as f64 / f64::from(PAGE_SIZE)) > deadline
                {
                    return Err(Problem::TooLong(left));
                }
                let _permit = self.shared.pages.acquire().await;
                let started = Instant::now();
                let meta = self.read_page(&call, deadline, sink).await;
                fastest = fastest.min(started.elapsed());
                meta
            };
            meta = self.with_deadline(&call, deadline, page).await?;
            if meta.r#continue.is_empty() {
                break;
            }
        }
        Ok(meta.resource_version)
    }
}
