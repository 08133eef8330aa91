//! A plain client of the API server that hands back refusals and warnings.

use http_body_util::BodyExt;
use kube::client::Body;
use serde_json::{Value, json};

use crate::{items, pki, runtime, text};

/// Short name, kind, API path and whether it is namespaced.
const KINDS: [(&str, &str, &str, bool); 33] = [
    ("ns", "Namespace", "api/v1/namespaces", false),
    ("node", "Node", "api/v1/nodes", false),
    ("pv", "PersistentVolume", "api/v1/persistentvolumes", false),
    ("pvc", "PersistentVolumeClaim", "api/v1/persistentvolumeclaims", true),
    ("pod", "Pod", "api/v1/pods", true),
    ("event", "Event", "api/v1/events", true),
    ("cm", "ConfigMap", "api/v1/configmaps", true),
    ("secret", "Secret", "api/v1/secrets", true),
    ("sa", "ServiceAccount", "api/v1/serviceaccounts", true),
    ("svc", "Service", "api/v1/services", true),
    ("sts", "StatefulSet", "apis/apps/v1/statefulsets", true),
    ("deploy", "Deployment", "apis/apps/v1/deployments", true),
    ("ds", "DaemonSet", "apis/apps/v1/daemonsets", true),
    ("rs", "ReplicaSet", "apis/apps/v1/replicasets", true),
    ("kept", "KeptVolume", "apis/holdfast.dev/v1alpha1/keptvolumes", true),
    ("request", "DiskRequest", "apis/holdfast.dev/v1alpha1/diskrequests", true),
    ("job", "Job", "apis/batch/v1/jobs", true),
    ("cronjob", "CronJob", "apis/batch/v1/cronjobs", true),
    ("pdb", "PodDisruptionBudget", "apis/policy/v1/poddisruptionbudgets", true),
    ("sc", "StorageClass", "apis/storage.k8s.io/v1/storageclasses", false),
    ("attachment", "VolumeAttachment", "apis/storage.k8s.io/v1/volumeattachments", false),
    ("snapshot", "VolumeSnapshot", "apis/snapshot.storage.k8s.io/v1/volumesnapshots", true),
    ("policy", "ValidatingAdmissionPolicy", "apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies", false),
    (
        "binding",
        "ValidatingAdmissionPolicyBinding",
        "apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings",
        false,
    ),
    ("crd", "CustomResourceDefinition", "apis/apiextensions.k8s.io/v1/customresourcedefinitions", false),
    ("role", "Role", "apis/rbac.authorization.k8s.io/v1/roles", true),
    ("rolebinding", "RoleBinding", "apis/rbac.authorization.k8s.io/v1/rolebindings", true),
    ("clusterrole", "ClusterRole", "apis/rbac.authorization.k8s.io/v1/clusterroles", false),
    ("clusterrolebinding", "ClusterRoleBinding", "apis/rbac.authorization.k8s.io/v1/clusterrolebindings", false),
    ("flowschema", "FlowSchema", "apis/flowcontrol.apiserver.k8s.io/v1/flowschemas", false),
    ("level", "PriorityLevelConfiguration", "apis/flowcontrol.apiserver.k8s.io/v1/prioritylevelconfigurations", false),
    (
        "validating",
        "ValidatingWebhookConfiguration",
        "apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations",
        false,
    ),
    (
        "mutating",
        "MutatingWebhookConfiguration",
        "apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations",
        false,
    ),
];

/// Members of this group may do anything, yet are not exempt from priority and fairness as `system:masters` is.
pub const TESTERS: &str = "testers";

/// Objects are named as `pvc/data-db-0`, which a subresource and a query may follow.
#[derive(Clone)]
pub struct Api {
    client: kube::Client,
    token: String,
    user: Option<(String, Vec<String>)>,
    pub namespace: String,
}

#[derive(Debug)]
pub struct Reply {
    /// Zero if there was no answer.
    pub code: u16,
    pub body: Value,
    pub warnings: Vec<String>,
}

impl Reply {
    pub fn is_ok(&self) -> bool {
        (200..300).contains(&self.code)
    }

    pub fn message(&self) -> String {
        text(&self.body["message"])
    }

    #[track_caller]
    pub fn ok(self) -> Value {
        assert!(self.is_ok(), "{}: {}", self.code, self.message());
        self.body
    }

    #[track_caller]
    pub fn passes_quietly(self) -> Value {
        assert_eq!(self.warnings, [""; 0]);
        self.ok()
    }

    /// No rule has objected. The warnings say only that the disk is kept, and how to get it back.
    #[track_caller]
    pub fn passes_into_the_trash(mut self) -> Value {
        assert!(self.warnings.iter().any(|warning| warning.contains("kept in the trash")), "{self:?}");
        self.warnings.retain(|warning| !warning.starts_with("[trash]") && !warning.starts_with("to undo"));
        self.passes_quietly()
    }

    /// Returns all of the warnings, a line each.
    #[track_caller]
    pub fn warns(self, rule: &str) -> String {
        let warnings = self.warnings.join("\n");
        self.ok();
        assert!(warnings.contains(&format!("[{rule}]")), "expected [{rule}] in {warnings:?}");
        warnings
    }

    /// Returns the message.
    #[track_caller]
    pub fn refused_by(self, rule: &str) -> String {
        assert_eq!((self.code, text(&self.body["details"]["causes"][0]["reason"])), (403, rule.into()), "{self:?}");
        self.message()
    }

    /// Refused by the API server, because Holdfast did not answer.
    #[track_caller]
    pub fn fails_closed(self) {
        assert!(self.code == 500 && self.message().contains("failed calling webhook"), "{self:?}");
    }
}

impl Api {
    pub fn new(url: &str, ca: &str, token: &str) -> Self {
        let mut config = kube::Config::new(url.parse().unwrap());
        config.root_cert = Some(pki::certificates(ca).iter().map(|der| der.to_vec()).collect());
        (config.default_retry, config.disable_compression) = (false, true);
        let _runtime = runtime().enter();
        Self { client: config.try_into().unwrap(), token: token.into(), user: None, namespace: "default".into() }
    }

    pub fn within(&self, namespace: &str) -> Self {
        Self { namespace: namespace.into(), ..self.clone() }
    }

    pub fn as_user(&self, name: &str, groups: &[&str]) -> Self {
        let accounts = name.starts_with("system:serviceaccount:").then_some(&"system:serviceaccounts");
        let groups = groups.iter().chain([&TESTERS]).chain(accounts).map(|group| group.to_string()).collect();
        Self { user: Some((name.into(), groups)), ..self.clone() }
    }

    /// As a user with only the rights that are bound to that name.
    pub fn as_only(&self, name: &str) -> Self {
        Self { user: Some((name.into(), Vec::new())), ..self.clone() }
    }

    pub fn path(&self, object: &str) -> String {
        let (short, rest) = object.split_at(object.find(['/', '?']).unwrap_or(object.len()));
        let Some((.., path, is_namespaced)) = KINDS.iter().find(|kind| kind.0 == short) else { return object.into() };
        let (root, plural) = path.rsplit_once('/').unwrap();
        match *is_namespaced && !self.namespace.is_empty() {
            true => format!("/{root}/namespaces/{}/{plural}{rest}", self.namespace),
            false => format!("/{root}/{plural}{rest}"),
        }
    }

    pub(crate) async fn forward(&self, request: http::Request<Body>) -> kube::Result<http::Response<Body>> {
        self.client.send(request).await
    }

    fn open(&self, method: &str, object: &str, media_type: &str, body: &Value) -> kube::Result<http::Response<Body>> {
        let mut request = http::Request::builder().method(method).uri(self.path(object));
        request = request.header("content-type", media_type).header("authorization", format!("Bearer {}", self.token));
        if let Some((name, groups)) = &self.user {
            request =
                groups.iter().fold(request.header("impersonate-user", name), |r, g| r.header("impersonate-group", g));
        }
        let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
        runtime().block_on(self.forward(request.body(body.into()).unwrap()))
    }

    /// The body, undecoded.
    pub fn bytes(&self, object: &str) -> bytes::Bytes {
        let response = self.open("GET", object, "application/json", &Value::Null).unwrap();
        assert!(response.status().is_success(), "{object}: {}", response.status());
        runtime().block_on(response.into_body().collect()).unwrap().to_bytes()
    }

    pub fn send(&self, method: &str, object: &str, media_type: &str, body: &Value) -> Reply {
        let reply = || {
            let (head, body) = self.open(method, object, media_type, body)?.into_parts();
            let body = runtime().block_on(body.collect())?.to_bytes();
            let warnings =
                head.headers.get_all("warning").iter().map(|header| String::from_utf8_lossy(header.as_bytes()));
            let warnings =
                warnings.map(|warning| warning.trim_start_matches("299 - ").trim_matches('"').into()).collect();
            let body =
                serde_json::from_slice(&body).unwrap_or_else(|_| json!({"message": String::from_utf8_lossy(&body)}));
            kube::Result::<Reply>::Ok(Reply { code: head.status.as_u16(), body, warnings })
        };
        reply().unwrap_or_else(|error| Reply {
            code: 0,
            body: json!({"message": format!("{error:?}")}),
            warnings: vec![],
        })
    }

    pub fn call(&self, method: &str, object: &str, body: &Value) -> Reply {
        self.send(method, object, "application/json", body)
    }

    #[track_caller]
    pub fn find(&self, object: &str) -> Option<Value> {
        Some(self.call("GET", object, &Value::Null)).filter(|reply| reply.code != 404).map(Reply::ok)
    }

    #[track_caller]
    pub fn get(&self, object: &str) -> Value {
        self.call("GET", object, &Value::Null).ok()
    }

    #[track_caller]
    pub fn list(&self, kind: &str) -> Vec<Value> {
        items(&self.get(kind)["items"]).to_vec()
    }

    /// The object's short kind, and the object with its `apiVersion`.
    fn typed(object: &Value) -> (&'static str, Value) {
        let (short, _, path, _) = KINDS.iter().find(|kind| object["kind"] == kind.1).expect("a known kind");
        let mut object = object.clone();
        object["apiVersion"] = json!(path.split_once('/').unwrap().1.rsplit_once('/').unwrap().0);
        (short, object)
    }

    pub fn create(&self, object: &Value) -> Reply {
        let (short, object) = Self::typed(object);
        self.call("POST", short, &object)
    }

    pub fn create_dry(&self, object: &Value) -> Reply {
        let (short, object) = Self::typed(object);
        self.call("POST", &format!("{short}?dryRun=All"), &object)
    }

    #[track_caller]
    pub fn apply(&self, object: &Value) -> Value {
        let (short, object) = Self::typed(object);
        let target = format!("{short}/{}?fieldManager=tests&force=true", text(&object["metadata"]["name"]));
        self.send("PATCH", &target, "application/apply-patch+yaml", &object).ok()
    }

    pub fn patch(&self, object: &str, patch: Value) -> Reply {
        self.send("PATCH", object, "application/merge-patch+json", &patch)
    }

    #[track_caller]
    pub fn label(&self, object: &str, key: &str, value: impl Into<Value>) {
        self.patch(object, json!({"metadata": {"labels": {key: value.into()}}})).ok();
    }

    #[track_caller]
    pub fn annotate(&self, object: &str, key: &str, value: impl Into<Value>) -> Value {
        self.patch(object, json!({"metadata": {"annotations": {key: value.into()}}})).ok()
    }

    pub fn delete(&self, object: &str) -> Reply {
        self.call("DELETE", object, &Value::Null)
    }

    pub fn delete_dry(&self, object: &str) -> Reply {
        self.delete(&format!("{object}?dryRun=All"))
    }

    /// Every object of a kind, and then every change, until the connection ends.
    pub fn watch(&self, kind: &str, mut seen: impl FnMut(&str, &Value)) {
        // With no version, the API server waits for its cache to catch up with etcd. Over etcd 3.4 that takes
        // another write to this kind, so the last one would go unseen.
        let watch = format!("{kind}?watch=true&resourceVersion=0");
        let Ok(response) = self.open("GET", &watch, "application/json", &Value::Null) else { return };
        let (mut body, mut buffer) = (response.into_body(), Vec::new());
        while let Some(Ok(frame)) = runtime().block_on(body.frame()) {
            buffer.extend_from_slice(&frame.into_data().unwrap_or_default());
            while let Some(end) = buffer.iter().position(|byte| *byte == b'\n') {
                let event: Value = serde_json::from_slice(buffer.drain(..=end).as_slice()).unwrap_or_default();
                seen(&text(&event["type"]), &event["object"]);
            }
        }
    }
}
