//! The API server as Holdfast's own client meets it. Each request takes a while to arrive, and so does its answer.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use bytes::Bytes;
use futures::stream;
use holdfast::embedded::ApiServer;
use holdfast_support::{Value, json};
use http::{Method, Request, Response};
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::Frame;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};
use tower::BoxError;

use crate::admission::{Landing, Reply, Verb, Write};
use crate::store::{Change, Key, NAMESPACE, matches};
use crate::world::{SERVER, TEAM, World};

/// A replica, or one run of a command.
pub struct Client {
    pub user: &'static str,
    /// It is killed once it has made this many more writes.
    pub writes_left: AtomicUsize,
}

impl Client {
    pub fn new(user: &'static str, writes: usize) -> Arc<Self> {
        Arc::new(Self { user, writes_left: writes.into() })
    }

    pub fn is_killed(&self) -> bool {
        self.writes_left.load(Ordering::Relaxed) == 0
    }
}

/// What a request's path and query say.
struct Call {
    key: Key,
    subresource: String,
    query: HashMap<String, String>,
}

impl Call {
    fn parse(uri: &http::Uri) -> Self {
        let parts: Vec<&str> =
            uri.path().split('/').skip(if uri.path().starts_with("/apis") { 4 } else { 3 }).collect();
        let (namespace, rest) = match parts.as_slice() {
            ["namespaces", namespace, rest @ ..] if !rest.is_empty() => (*namespace, rest),
            rest => ("", rest),
        };
        let part = |index: usize| rest.get(index).copied().unwrap_or_default().to_owned();
        let query = form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()).into_owned().collect();
        Self { key: Key { plural: part(0), namespace: namespace.into(), name: part(1) }, subresource: part(2), query }
    }

    fn parameter(&self, name: &str) -> &str {
        self.query.get(name).map_or("", String::as_str)
    }

    fn selects(&self, object: &Value) -> bool {
        matches(object, self.parameter("labelSelector"), self.parameter("fieldSelector"))
    }

    /// The line that a watch gets for a change, if any.
    fn event(&self, Change { version, key, old, new }: &Change) -> Option<String> {
        let [old, new] = [old, new].map(|it| it.as_ref().filter(|it| self.key.covers(key) && self.selects(it)));
        let mut object = new.or(old)?.clone();
        object["metadata"]["resourceVersion"] = json!(version.to_string());
        Some(format!("{}\n", json!({"type": if new.is_some() { "MODIFIED" } else { "DELETED" }, "object": object})))
    }
}

/// What the role `edit` allows, with the chart's roles for teams.
fn is_allowed(user: &str, plural: &str, namespace: &str, subresource: &str) -> bool {
    let is_own =
        namespace == NAMESPACE && !matches!(plural, "persistentvolumes" | "namespaces") && subresource != "status";
    user != TEAM || is_own || plural == "configmaps"
}

impl World {
    pub fn api_for(&self, client: Arc<Client>) -> ApiServer {
        let world = self.clone();
        ApiServer::new(tower::service_fn(move |request| world.clone().serve(client.clone(), request)))
    }

    /// A few milliseconds, and now and then far more. It depends on nothing but the seed and the request's own past.
    fn latency(&self, line: &str) -> Duration {
        let (mut state, mut hasher) = (self.lock(), DefaultHasher::new());
        let count = state.requests.entry(line.into()).or_default();
        *count += 1;
        (self.setup.seed, line, *count).hash(&mut hasher);
        let random = hasher.finish();
        Duration::from_millis(1 + (random >> 8) % if random % 50 == 0 { 250 } else { 10 })
    }

    async fn serve(
        self,
        client: Arc<Client>,
        request: Request<kube::client::Body>,
    ) -> Result<Response<holdfast::embedded::Body>, BoxError> {
        let (head, body) = request.into_parts();
        let body: Value = serde_json::from_slice(&body.collect().await?.to_bytes()).unwrap_or_default();
        let (call, line) = (Call::parse(&head.uri), format!("{} {} ", head.method, head.uri.path()));
        let latency = self.latency(&line);
        sleep(latency).await;
        if client.is_killed() {
            return std::future::pending().await;
        }
        let (has_failed, delay) = self.lock().troubles.meet(client.user == SERVER, &line);
        sleep(delay).await;
        let date = jiff::fmt::rfc2822::DateTimePrinter::new().timestamp_to_rfc9110_string(&self.now())?;
        let response = Response::builder().header("date", date);
        if call.parameter("watch") == "true" && !has_failed {
            return Ok(response.body(self.watch(call))?);
        }
        let reply = match has_failed {
            true => Reply::failure(500, "injected"),
            false => self.answer(&client, &head, call, body).await,
        };
        sleep(latency).await;
        if client.is_killed() {
            return std::future::pending().await;
        }
        let body = Full::new(Bytes::from(reply.body.to_string())).map_err(BoxError::from).boxed_unsync();
        Ok(response.status(reply.code).body(body)?)
    }

    async fn answer(&self, client: &Client, head: &http::request::Parts, mut call: Call, body: Value) -> Reply {
        let (user, Key { plural, namespace, .. }) = (client.user, &call.key);
        match (head.uri.path(), plural.as_str()) {
            ("/apis", _) => {
                let version = json!({"groupVersion": "holdfast.dev/v1alpha1", "version": "v1alpha1"});
                return Reply::ok(json!({"groups": [{"name": "holdfast.dev", "versions": [version]}]}));
            }
            ("/version", _) => return Reply::ok(json!({})),
            (_, "") => {
                let kinds = [("keptvolumes", "KeptVolume"), ("diskrequests", "DiskRequest")].map(|(name, kind)| json!({"name": name, "kind": kind, "namespaced": true, "singularName": "", "verbs": []}));
                return Reply::ok(json!({"groupVersion": "holdfast.dev/v1alpha1", "resources": kinds}));
            }
            (_, "selfsubjectreviews") => {
                return Reply::ok(json!({"status": {"userInfo": {"username": user, "uid": "user"}}}));
            }
            (_, "subjectaccessreviews") => return Reply::ok(json!({"status": {"allowed": false}})),
            (_, "selfsubjectaccessreviews") => {
                let asked = |field: &str| body["spec"]["resourceAttributes"][field].as_str().unwrap_or_default();
                let allowed = is_allowed(user, asked("resource"), asked("namespace"), asked("subresource"));
                return Reply::ok(json!({"status": {"allowed": allowed}}));
            }
            (_, "namespaces") if head.method == Method::GET && call.key.name == NAMESPACE => {}
            _ if !is_allowed(user, plural, namespace, &call.subresource) => {
                return Reply::failure(403, &format!("{plural} is forbidden: User \"{user}\" cannot do that"));
            }
            _ => {}
        }
        let is_apply = head.headers.get("content-type").is_some_and(|it| it == "application/apply-patch+yaml");
        let (verb, body) = match (&head.method, call.subresource.as_str()) {
            (&Method::GET, _) => return self.read(&call),
            (&Method::POST, "eviction") => (Verb::Delete, body["deleteOptions"].clone()),
            (&Method::POST, _) => {
                let generated = || format!("generated-{}", self.lock().store.version);
                call.key.name = body["metadata"]["name"].as_str().map_or_else(generated, String::from);
                (Verb::Create, body)
            }
            (&Method::DELETE, _) => (Verb::Delete, body),
            (_, "status") => (Verb::PatchStatus, body),
            _ => (if is_apply { Verb::Apply } else { Verb::Patch }, body),
        };
        let is_dry_run = !call.parameter("dryRun").is_empty() || !body["dryRun"].is_null();
        let write = Write { user: user.into(), verb, key: call.key, body, is_dry_run, landing: Landing::AtOnce };
        // A write lands even if its client has stopped waiting.
        let world = self.clone();
        let reply = tokio::spawn(async move { world.write(write).await }).await.unwrap();
        let count = |left: usize| left.checked_sub(usize::from(!is_dry_run));
        client.writes_left.fetch_update(Ordering::Relaxed, Ordering::Relaxed, count).ok();
        reply
    }

    fn read(&self, call: &Call) -> Reply {
        let store = &self.lock().store;
        if call.key.name.is_empty() {
            let items: Vec<&Value> = store.among(call.key.clone()).filter(|object| call.selects(object)).collect();
            return Reply::ok(json!({"metadata": {"resourceVersion": store.version.to_string()}, "items": items}));
        }
        store.objects.get(&call.key).cloned().map_or_else(|| Reply::failure(404, "not found"), Reply::ok)
    }

    /// Sends each change after the call's version, and a bookmark at the end. Like the real one, it says nothing of a
    /// version that it has yet to reach.
    fn watch(&self, call: Call) -> holdfast::embedded::Body {
        let ends_at = Instant::now() + Duration::from_secs(call.parameter("timeoutSeconds").parse().unwrap());
        let version: u64 = call.parameter("resourceVersion").parse().unwrap();
        let restarts = self.lock().store.restarts;
        let start = (self.clone(), Arc::new(call), self.changed.subscribe(), Some(version));
        let lines = stream::unfold(start, move |(world, call, mut changed, version)| async move {
            let mut version = version?;
            loop {
                let stalled_until = world.lock().troubles.watches_stall_until;
                sleep_until(stalled_until.unwrap_or_else(Instant::now)).await;
                let lines: String = {
                    let store = &world.lock().store;
                    if store.restarts != restarts {
                        return None;
                    }
                    let unseen = &store.log[store.log.partition_point(|change| change.version <= version)..];
                    version = version.max(store.version);
                    unseen.iter().filter_map(|change| call.event(change)).collect()
                };
                if !lines.is_empty() {
                    return Some((Ok(Frame::data(lines.into())), (world, call, changed, Some(version))));
                }
                if timeout_at(ends_at, changed.changed()).await.is_err() && stalled_until <= Some(Instant::now()) {
                    let object = json!({"metadata": {"resourceVersion": version.to_string()}});
                    let is_reached = version <= world.lock().store.version;
                    let line = is_reached.then(|| format!("{}\n", json!({"type": "BOOKMARK", "object": object})))?;
                    return Some((Ok(Frame::data(line.into())), (world, call, changed, None)));
                }
            }
        });
        StreamBody::new(lines).boxed_unsync()
    }
}
