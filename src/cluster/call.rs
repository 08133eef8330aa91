//! One HTTP exchange: its deadline, retries and errors.

use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Limited};
use kube::core::ApiResource;
use kube::core::subresource::LogParams;
use serde::de::{DeserializeOwned, IgnoredAny};
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tower::ServiceExt;

use super::discovery::REMEMBERED;
use super::request::{Call, Operation, built_in};
use super::transport::Body;
use super::{Cluster, Error, Problem, unless};
use crate::model::{Kind, Meta, OwnerRef, PartialObject, Ref};

const RETRY_PAUSES: [Duration; 3] = [Duration::from_millis(20), Duration::from_millis(200), Duration::from_secs(1)];

/// Whether an object could have this name. A pod may name any string as its claim.
fn is_name(name: &str) -> bool {
    !matches!(name, "" | "." | "..")
        && name.len() <= 253
        && !name.contains(['/', '%'])
        && !name.contains(char::is_control)
}

impl Cluster {
    /// Reads one object; None if it does not exist. It sends no `resourceVersion`, so no stale cache answers.
    pub async fn get<T: DeserializeOwned>(&self, object: &Ref) -> Result<Option<T>, Error> {
        if !is_name(&object.name) {
            return Ok(None);
        }
        self.find(&Call::object(object, Operation::Get { metadata_only: false })).await
    }

    /// A namespace's metadata. None if it is gone, or is being deleted.
    pub async fn live_namespace(&self, name: &str) -> Result<Option<Meta>, Error> {
        let found: Option<PartialObject> = self.get(&Kind::Namespace.global(name)).await?;
        Ok(found.map(|found| found.metadata).filter(|found| !found.is_terminating()))
    }

    /// Whether the object exists. Only its metadata is fetched, which matters for a Secret.
    pub async fn exists(&self, object: &Ref) -> Result<bool, Error> {
        Ok(self.find::<IgnoredAny>(&Call::object(object, Operation::Get { metadata_only: true })).await?.is_some())
    }

    /// The metadata of an owner of any namespaced kind. None if it is gone, or is being deleted.
    pub async fn live_owner(&self, namespace: &str, owner: &OwnerRef) -> Result<Option<Meta>, Error> {
        let found: Option<PartialObject> = self.find(&Call::owner(namespace, owner)).await?;
        Ok(found.map(|found| found.metadata).filter(|live| live.uid == owner.uid && !live.is_terminating()))
    }

    async fn find<T: DeserializeOwned>(&self, call: &Call<'_>) -> Result<Option<T>, Error> {
        unless(|error| matches!(error.problem, Problem::NotFound), self.exchange(call).await)
    }

    /// Reads Holdfast's own container's log, chunk by chunk, until it ends or `sink` returns false.
    pub async fn read_log(&self, pod: &Ref, previous: bool, mut sink: impl FnMut(&[u8]) -> bool) -> Result<(), Error> {
        let params = LogParams { container: Some("holdfast".into()), previous, ..LogParams::default() };
        let call = Call::object(pod, Operation::Log(params));
        let mut body = self.with_deadline(&call, self.deadline(), self.open(&call)).await?;
        while let Some(chunk) = self.with_deadline(&call, self.deadline(), next_chunk(&mut body)).await?
            && sink(&chunk)
        {}
        Ok(())
    }

    /// Makes a call, and decodes its answer.
    pub(super) async fn exchange<T: DeserializeOwned>(&self, call: &Call<'_>) -> Result<T, Error> {
        let deadline = self.deadline();
        let attempts = async {
            let _permit = self.call_slot().await;
            let body = self.open_with_retries(call, deadline).await?;
            let bytes = body.collect().await?.to_bytes();
            serde_json::from_slice(&bytes).map_err(|_| Problem::Undecodable)
        };
        self.with_deadline(call, deadline, attempts).await
    }

    /// Gives `work` a deadline, and counts and words its failure.
    pub(super) async fn with_deadline<T>(
        &self,
        call: &Call<'_>,
        deadline: Instant,
        work: impl Future<Output = Result<T, Problem>>,
    ) -> Result<T, Error> {
        timeout_at(deadline, work).await.unwrap_or(Err(Problem::Timeout)).map_err(|problem| {
            self.shared.metrics.count_error(call.verb(), call.kind, &problem);
            call.error(problem)
        })
    }

    /// Retries what may pass by itself. Writes are guarded, so a repeat cannot apply twice; but a 429 to an
    /// eviction is a disruption budget's answer, so creations are left to their callers.
    pub(super) async fn open_with_retries(&self, call: &Call<'_>, deadline: Instant) -> Result<Body, Problem> {
        let mut pauses = RETRY_PAUSES.into_iter().filter(|_| call.verb() != "create");
        loop {
            match self.open_despite_silence(call, deadline).await {
                Err(problem) if problem.is_transient() => {
                    match pauses.next().map(|pause| pause.max(problem.retry_after())) {
                        Some(pause) if Instant::now() + pause < deadline => sleep(pause).await,
                        _ => return Err(problem),
                    }
                }
                result => return result,
            }
        }
    }

    /// A call that has no answer after a third of its time may be on a dead connection, and so may the next. Only if
    /// that proves true is it made again, on a new one.
    async fn open_despite_silence(&self, call: &Call<'_>, deadline: Instant) -> Result<Body, Problem> {
        let (pool, sent_at, mut first) = (self.shared.pool.renewals(), Instant::now(), pin!(self.open(call)));
        if let Ok(answer) = timeout(deadline.saturating_duration_since(sent_at) / 3, &mut first).await {
            return answer;
        }
        let again = async {
            let is_repeated = self.shared.pool.renew_if_dead(&pool, sent_at).await && call.verb() != "create";
            if is_repeated { self.open(call).await } else { std::future::pending().await }
        };
        tokio::select! {
            answer = first => answer,
            answer = Box::pin(again) => answer,
        }
    }

    /// Sends the call's request, and returns the body of a success.
    pub(super) async fn open(&self, call: &Call<'_>) -> Result<Body, Problem> {
        match call.custom_kind() {
            Some((group, kind)) => Box::pin(self.open_discovered(call, group, kind)).await,
            None => self.open_at(call, &built_in(call.kind)).await,
        }
    }

    /// A kind that is not served has no objects, so it answers [`Problem::NotFound`].
    async fn open_discovered(&self, call: &Call<'_>, group: &str, kind: &str) -> Result<Body, Problem> {
        let served = match call.verb() {
            "get" => self.discover_surely(group, kind).await?,
            _ => self.discover(group, kind, REMEMBERED).await?,
        };
        match self.open_at(call, &served.ok_or(Problem::NotFound)?.resource).await {
            // Its CRD has gone, or has changed its versions.
            Err(Problem::Refused { code: 404, .. }) => {
                let served = self.discover(group, kind, Duration::ZERO).await?;
                self.open_at(call, &served.ok_or(Problem::NotFound)?.resource).await
            }
            result => result,
        }
    }

    async fn open_at(&self, call: &Call<'_>, resource: &ApiResource) -> Result<Body, Problem> {
        self.shared.metrics.count_request(call.verb(), call.kind.api().plural);
        self.send_http(call.to_http(resource)?).await
    }

    /// Sends a request without kube's typed calls, which log the body of an answer that they cannot decode.
    pub(super) async fn send_http(&self, request: http::Request<Vec<u8>>) -> Result<Body, Problem> {
        let request = request.map(Into::into);
        let sent = Instant::now();
        let response = self.shared.pool.transport().oneshot(request).await?;
        self.shared.clock.observe(response.headers(), sent.elapsed());
        if response.status().is_success() {
            return Ok(response.into_body());
        }
        let code = response.status().as_u16();
        let retry_after =
            response.headers().get(http::header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        let status = Limited::new(response.into_body(), 64 * 1024).collect().await;
        Err(Problem::from_status(code, retry_after, &status.map(|body| body.to_bytes()).unwrap_or_default()))
    }
}

pub(super) async fn next_chunk(body: &mut Body) -> Result<Option<Bytes>, Problem> {
    let frame = body.frame().await.transpose()?;
    Ok(frame.map(|frame| frame.into_data().unwrap_or_default()))
}
