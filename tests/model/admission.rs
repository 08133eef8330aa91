//! How the API server takes a write: it is reviewed, it may be held up or refused by another webhook, and it lands.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use holdfast_support::{Value, items, json, text};
use http_body_util::BodyExt;
use jiff::Timestamp;
use tokio::time::{sleep, timeout};
use tower::ServiceExt;

use crate::store::{Key, NAMESPACE, is_terminating, key, merge, phase, stored, uid};
use crate::world::{SERVER, World};

/// What becomes of a request between Holdfast's review and its storage.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Landing {
    #[default]
    AtOnce,
    /// Another webhook holds it up for this many seconds.
    Late(u64),
    /// Another webhook refuses it.
    Refused,
}

#[derive(Clone)]
pub enum Verb {
    Create,
    Patch,
    PatchStatus,
    /// Creates the object, or patches it.
    Apply,
    Delete,
}

#[derive(Clone)]
pub struct Write {
    pub user: String,
    pub verb: Verb,
    pub key: Key,
    /// The object, the patch, or the options of a deletion.
    pub body: Value,
    pub is_dry_run: bool,
    pub landing: Landing,
}

impl Write {
    pub fn new(user: &str, verb: Verb, short: &str, body: Value) -> Self {
        Self { user: user.into(), verb, key: key(short), body, is_dry_run: false, landing: Landing::AtOnce }
    }

    fn is_by_control_plane(&self) -> bool {
        self.user.contains(":kube-")
    }
}

pub struct Reply {
    pub code: u16,
    pub body: Value,
    pub warnings: Vec<String>,
}

impl Reply {
    pub fn ok(body: Value) -> Self {
        Self { code: 200, body, warnings: Vec::new() }
    }

    pub fn failure(code: u16, message: &str) -> Self {
        let reason = if code == 404 { "NotFound" } else { "" };
        let details = json!({"name": "object"});
        let status = json!({"kind": "Status", "code": code, "reason": reason, "message": message, "details": details});
        Self { code, body: status, warnings: Vec::new() }
    }

    pub fn is_ok(&self) -> bool {
        self.code == 200
    }
}

/// The webhooks that the chart's registrations send a write to, each with whether it fails closed.
fn webhooks(write: &Write, old: Option<&Value>, new: &Value, is_enforced: bool) -> Vec<(&'static str, bool)> {
    let (kind, is_person) = (write.key.kind(), !write.is_by_control_plane());
    let changes = |annotation: &str| {
        let value = |object: &Value| object["metadata"]["annotations"][format!("holdfast.dev/{annotation}")].clone();
        old.map_or(Value::Null, value) != value(new)
    };
    let is_approval = ["approve-deletion", "approved-by", "approved-at"].into_iter().any(changes);
    let approval = Vec::from_iter((is_approval && matches!(kind, "pvc" | "pv")).then_some(("/mutate", false)));
    let is_emptying = write.user.ends_with("namespace-controller");
    let has_record = |volume: &Value| volume["metadata"]["annotations"]["holdfast.dev/trash-record"].is_string();
    let own = match (&write.verb, kind, old) {
        _ if write.key.namespace == "holdfast" => None,
        (Verb::Delete, _, Some(old)) if is_terminating(old) => None,
        (Verb::Delete, "pvc", _) if is_emptying || !is_enforced => Some(("/validate/lenient", false)),
        (Verb::Delete, "pvc", _) => Some(("/validate/enforced", is_person)),
        (Verb::Delete, "pv", Some(old)) if is_person && (phase(old) == "Bound" || has_record(old)) => {
            Some(("/validate", is_enforced))
        }
        (Verb::Delete, "ns" | "sts" | "deploy", _) if !is_emptying => Some(("/validate", false)),
        (Verb::Delete, "secret", _) if !is_emptying => Some(("/validate/secrets", false)),
        (Verb::Delete | Verb::PatchStatus, ..) => None,
        (_, "pvc", None) => Some(("/mutate/claims", false)),
        (_, "ns", None) => Some(("/mutate/namespaces", false)),
        (_, "request", None) => Some(("/mutate/requests", false)),
        (_, "pod", None) => Some(("/validate", false)),
        (_, "kept", Some(old)) if write.user != SERVER && (old["spec"] != new["spec"] || changes("request")) => {
            Some(("/mutate/requests", false))
        }
        _ => None,
    };
    approval.into_iter().chain(own).collect()
}

/// Applies the `add` and `remove` operations of a JSON patch.
fn apply_operations(object: &mut Value, operations: &Value) {
    for operation in items(operations) {
        let path = text(&operation["path"]);
        let nest = |inner: Value, part: &str| json!({part.replace("~1", "/"): inner});
        merge(object, &path[1..].rsplit('/').fold(operation["value"].clone(), nest));
    }
}

impl World {
    pub async fn write(&self, write: Write) -> Reply {
        loop {
            let sent_at = self.now();
            let old = self.lock().store.objects.get(&write.key).cloned();
            let mut new = match self.changed(&write, old.as_ref()) {
                Ok(new) => new,
                Err(reply) => return reply,
            };
            let mut warnings = Vec::new();
            for (path, fails_closed) in webhooks(&write, old.as_ref(), &new, self.setup.is_enforced) {
                match self.review(path, &write, old.as_ref(), &new).await {
                    None if fails_closed => return Reply::failure(500, "failed calling webhook"),
                    None => {}
                    Some(answer) if answer["allowed"] != true => {
                        return Reply { code: 403, body: answer["status"].clone(), warnings };
                    }
                    Some(answer) => {
                        warnings.extend(items(&answer["warnings"]).iter().map(text));
                        let patch = BASE64_STANDARD.decode(answer["patch"].as_str().unwrap_or_default()).unwrap();
                        apply_operations(&mut new, &serde_json::from_slice(&patch).unwrap_or_default());
                    }
                }
            }
            match write.landing {
                Landing::AtOnce => {}
                Landing::Late(seconds) => sleep(Duration::from_secs(seconds)).await,
                Landing::Refused => return Reply::failure(403, "another webhook denied the request"),
            }
            if let Some(body) = self.land(&write, old.as_ref(), new, &warnings, sent_at) {
                return Reply { warnings, ..Reply::ok(body) };
            }
        }
    }

    /// The object as the write would leave it.
    fn changed(&self, write: &Write, old: Option<&Value>) -> Result<Value, Reply> {
        let Some(old) = old else {
            return match write.verb {
                Verb::Create | Verb::Apply => self.created(write),
                _ => Err(Reply::failure(404, "not found")),
            };
        };
        let expected =
            if let Verb::Delete = write.verb { &write.body["preconditions"] } else { &write.body["metadata"] };
        let differs = |field: &str| expected[field].is_string() && expected[field] != old["metadata"][field];
        if matches!(write.verb, Verb::Create) || differs("uid") || differs("resourceVersion") {
            return Err(Reply::failure(409, "conflict"));
        }
        let mut new = old.clone();
        if let Verb::Delete = write.verb {
            let is_running = write.key.kind() == "pod" && old["spec"]["nodeName"].is_string();
            let grace = write.body["gracePeriodSeconds"].as_u64().unwrap_or(if is_running { 30 } else { 0 });
            if !is_terminating(old) {
                new["metadata"]["deletionTimestamp"] = json!(stored(self.now()));
            }
            if !is_terminating(old) || grace == 0 {
                new["metadata"]["deletionGracePeriodSeconds"] = json!(grace);
            }
        } else {
            merge(&mut new, &write.body);
        }
        Ok(self.with_field_manager(write, new))
    }

    fn created(&self, write: &Write) -> Result<Value, Reply> {
        let (Key { namespace, name, .. }, mut state) = (&write.key, self.lock());
        match state.store.get(&format!("ns/{NAMESPACE}")).filter(|_| namespace == NAMESPACE) {
            Some(found) if is_terminating(found) => {
                return Err(Reply::failure(403, "its namespace is being terminated"));
            }
            None if namespace == NAMESPACE => return Err(Reply::failure(404, "its namespace is not found")),
            _ => {}
        }
        let (mut new, uid) = (json!({}), format!("u{}", state.store.next_serial()));
        merge(&mut new, &write.body);
        let metadata =
            json!({"name": name, "namespace": namespace, "uid": uid, "creationTimestamp": stored(self.now())});
        merge(&mut new["metadata"], &metadata);
        let (finalizer, phase) = match write.key.kind() {
            "pvc" => (Some("kubernetes.io/pvc-protection"), "Pending"),
            "pv" => (Some("kubernetes.io/pv-protection"), "Pending"),
            "ns" => (Some("kubernetes"), "Active"),
            "pod" => (None, "Pending"),
            _ => return Ok(self.with_field_manager(write, new)),
        };
        (new["metadata"]["finalizers"], new["status"]) = (json!(Vec::from_iter(finalizer)), json!({"phase": phase}));
        Ok(new)
    }

    /// Notes who last wrote a Secret's data, and when.
    fn with_field_manager(&self, write: &Write, mut object: Value) -> Value {
        if write.key.kind() == "secret" && write.body["data"].is_object() && !matches!(write.verb, Verb::Delete) {
            let entry = json!({"manager": "client", "time": stored(self.now()), "fieldsV1": {"f:data": {}}});
            object["metadata"]["managedFields"] = json!([entry]);
        }
        object
    }

    /// A replica's answer. None if there is none in time.
    async fn review(&self, path: &str, write: &Write, old: Option<&Value>, new: &Value) -> Option<Value> {
        let (operation, mut object) = match (&write.verb, old) {
            (Verb::Delete, _) => ("DELETE", Value::Null),
            (_, Some(_)) => ("UPDATE", new.clone()),
            (_, None) => ("CREATE", new.clone()),
        };
        if old.is_none() {
            merge(&mut object, &json!({"metadata": {"uid": null, "creationTimestamp": null}}));
        }
        let group = if matches!(write.key.kind(), "sts" | "deploy") { "apps" } else { "" };
        let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
            "uid": "review", "operation": operation, "namespace": write.key.namespace, "dryRun": write.is_dry_run,
            "kind": {"kind": if write.key.kind() == "secret" { "Secret" } else { "" }},
            "resource": {"group": group, "resource": write.key.plural}, "userInfo": {"username": write.user, "uid": "user"},
            "object": object, "oldObject": old,
        }});
        let seconds = if path.ends_with("secrets") {
            1
        } else if operation == "DELETE" {
            10
        } else {
            3
        };
        let request =
            http::Request::post(format!("{path}?timeout={seconds}s")).header("content-type", "application/json");
        let routes = self.lock().replica.as_ref()?.routes.clone();
        // The replica goes on with a review that the API server has stopped waiting for.
        let answer = tokio::spawn(routes.oneshot(request.body(review.to_string()).unwrap()));
        let answer = timeout(Duration::from_secs(seconds), answer).await.ok()?.unwrap().unwrap();
        let body = answer.into_body().collect().await.unwrap().to_bytes();
        let answer: Value = serde_json::from_slice(&body).unwrap_or_else(|_| panic!("{body:?}"));
        Some(answer["response"].clone())
    }

    /// Stores the object. None if it has changed during the review, so that the API server begins again.
    fn land(
        &self,
        write: &Write,
        old: Option<&Value>,
        new: Value,
        warnings: &[String],
        sent_at: Timestamp,
    ) -> Option<Value> {
        let (state, now) = (&mut *self.lock(), self.now());
        let has_no_home = write.key.namespace == NAMESPACE && state.store.get(&format!("ns/{NAMESPACE}")).is_none();
        let current = state.store.objects.get(&write.key);
        if current.map(|it| (uid(it), &it["metadata"])) != old.map(|it| (uid(it), &it["metadata"])) || has_no_home {
            return None;
        }
        if !write.is_dry_run && state.store.put(&write.key, new.clone()).is_some() {
            state.oracle.see(&state.store, &write.user, now);
            state.oracle.hear(&state.store, warnings, sent_at, now);
            self.changed.send_replace(());
        }
        Some(state.store.objects.get(&write.key).filter(|_| !write.is_dry_run).cloned().unwrap_or(new))
    }
}
