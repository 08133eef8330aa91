//! One HTTP exchange: its path, deadline, retries and errors.

use std::fmt::Write;
use std::time::Duration;

use bytes::Bytes;
use http::{Method, header};
use http_body_util::{BodyExt, Limited};
use kube::client::Body;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::{DeserializeOwned, IgnoredAny};
use tokio::time::{Instant, sleep, timeout_at};

use super::{Cluster, Error, Problem};
use crate::model::{Kind, Ref};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
const RETRY_PAUSES: [Duration; 3] = [Duration::from_millis(20), Duration::from_millis(200), Duration::from_secs(1)];
const JSON: &str = "application/json";

pub(super) struct Call<'a> {
    /// As in RBAC, and `list-next` for a list's later pages.
    verb: &'static str,
    kind: Kind,
    namespace: &'a str,
    name: &'a str,
    path: String,
    accept: &'static str,
    content: Option<(&'static str, Bytes)>,
}

impl<'a> Call<'a> {
    pub fn collection(verb: &'static str, kind: Kind, namespace: &'a str) -> Self {
        let api = kind.api();
        let mut path = String::with_capacity(128);
        let _ = write!(path, "/{}/{}", if api.group.is_empty() { "api" } else { "apis" }, api.version);
        let call = Self { verb, kind, namespace, name: "", path, accept: JSON, content: None };
        if namespace.is_empty() { call } else { call.segment("namespaces").segment(namespace) }.segment(api.plural)
    }

    pub fn object(verb: &'static str, object: &'a Ref) -> Self {
        Self { name: &object.name, ..Self::collection(verb, object.kind, &object.namespace) }.segment(&object.name)
    }

    pub fn segment(mut self, segment: &str) -> Self {
        let _ = write!(self.path, "/{}", utf8_percent_encode(segment, ESCAPED));
        self
    }

    /// An empty value is left out.
    pub fn param(mut self, key: &str, value: &str) -> Self {
        if !value.is_empty() {
            let separator = if self.path.contains('?') { '&' } else { '?' };
            let _ = write!(self.path, "{separator}{key}={}", utf8_percent_encode(value, ESCAPED));
        }
        self
    }

    pub fn accept(self, accept: &'static str) -> Self {
        Self { accept, ..self }
    }

    pub fn content(self, media_type: &'static str, body: &serde_json::Value) -> Self {
        Self { content: Some((media_type, body.to_string().into())), ..self }
    }

    pub fn json(self, body: &serde_json::Value) -> Self {
        self.content(JSON, body)
    }

    fn method(&self) -> Method {
        match self.verb {
            "create" => Method::POST,
            "patch" => Method::PATCH,
            "delete" => Method::DELETE,
            _ => Method::GET,
        }
    }

    pub fn error(&self, problem: Problem) -> Error {
        let mut action = format!("{} {}", self.verb.trim_end_matches("-next"), self.kind.api().plural);
        for (joint, part) in [("/", self.name), (" in ", self.namespace)] {
            if !part.is_empty() {
                action.extend([joint, part]);
            }
        }
        Error { action, problem }
    }
}

/// A pod may name any string as its claim. What cannot be an object's name is missing without a read.
fn is_name(name: &str) -> bool {
    !matches!(name, "" | "." | "..")
        && name.len() <= 253
        && !name.contains(['/', '%'])
        && !name.contains(char::is_control)
}

impl Cluster {
    /// With no `resourceVersion`, so never from a stale cache.
    pub async fn get<T: DeserializeOwned>(&self, object: &Ref) -> Result<Option<T>, Error> {
        if !is_name(&object.name) {
            return Ok(None);
        }
        let call = Call::object("get", object);
        match self.exchange(&call).await {
            Err(Error { problem: Problem::NotFound, .. }) => Ok(None),
            result => result.map(Some),
        }
    }

    /// Whether the object exists. Only its metadata is fetched, which matters for a Secret.
    pub async fn exists(&self, object: &Ref) -> Result<bool, Error> {
        match self.exchange::<IgnoredAny>(&Call::object("get", object).accept(super::list::METADATA)).await {
            Err(Error { problem: Problem::NotFound, .. }) => Ok(false),
            result => result.map(|_| true),
        }
    }

    /// A container's log, chunk by chunk, until it ends or `sink` returns false.
    pub async fn read_log(&self, pod: &Ref, previous: bool, mut sink: impl FnMut(&[u8]) -> bool) -> Result<(), Error> {
        let call = Call::object("get", pod).segment("log").param("container", "holdfast").accept("*/*");
        let call = call.param("previous", if previous { "true" } else { "" });
        let mut body = self.with_deadline(&call, self.deadline(), self.open(&call)).await?;
        while let Some(chunk) = self.with_deadline(&call, self.deadline(), next_chunk(&mut body)).await?
            && sink(&chunk)
        {}
        Ok(())
    }

    pub(super) async fn exchange<T: DeserializeOwned>(&self, call: &Call<'_>) -> Result<T, Error> {
        let deadline = self.deadline();
        let attempts = async {
            let _permit = self.call_slot().await;
            let body = self.open_with_retries(call, deadline).await?;
            let bytes = body.collect().await.map_err(|error| Problem::unreachable(&error))?.to_bytes();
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
            self.shared.usage.count_error(call.verb, call.kind, &problem);
            call.error(problem)
        })
    }

    /// Retries what may pass by itself. Writes are guarded, so a repeat cannot apply twice; but a 429 to an
    /// eviction is a disruption budget's answer, so creations are left to their callers.
    pub(super) async fn open_with_retries(&self, call: &Call<'_>, deadline: Instant) -> Result<Body, Problem> {
        let mut pauses = RETRY_PAUSES.into_iter().filter(|_| call.verb != "create");
        loop {
            match self.open(call).await {
                Err(problem) if problem.is_transient() => match pauses.next() {
                    Some(pause) if Instant::now() + pause < deadline => sleep(pause).await,
                    _ => return Err(problem),
                },
                result => return result,
            }
        }
    }

    /// Bypasses kube's typed calls, which log the body of an answer that they cannot decode.
    pub(super) async fn open(&self, call: &Call<'_>) -> Result<Body, Problem> {
        self.shared.usage.count_request(call.verb, call.kind);
        let request =
            http::Request::builder().method(call.method()).uri(&call.path).header(header::ACCEPT, call.accept);
        let request = match &call.content {
            Some((media_type, body)) => request.header(header::CONTENT_TYPE, *media_type).body(body.clone().into()),
            None => request.body(Body::empty()),
        };
        let request = request.map_err(|error| Problem::Unreachable(error.to_string()))?;
        let sent = Instant::now();
        let response = self.shared.client.send(request).await.map_err(|error| Problem::unreachable(&error))?;
        self.shared.clock.observe(response.headers(), sent.elapsed());
        if response.status().is_success() {
            return Ok(response.into_body());
        }
        let code = response.status().as_u16();
        let status = Limited::new(response.into_body(), 64 * 1024).collect().await;
        Err(Problem::from_status(code, &status.map(|body| body.to_bytes()).unwrap_or_default()))
    }
}

pub(super) async fn next_chunk(body: &mut Body) -> Result<Option<Bytes>, Problem> {
    let frame = body.frame().await.transpose().map_err(|error| Problem::unreachable(&error))?;
    Ok(frame.map(|frame| frame.into_data().unwrap_or_default()))
}
