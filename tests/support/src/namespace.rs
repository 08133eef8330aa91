//! What a developer does in a namespace of their own.

use std::ops::Deref;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::api::{Api, Reply, TESTERS};
use crate::process::{Ran, holdfast_binary, kubernetes, tool};
use crate::proxy::{Fault, Listener, Proxy};
use crate::{Cluster, eventually, manifests, text, wait_for};

/// A finalizer that no controller removes.
const SLOW: &str = "example.com/slow";

/// Derefs to the API, as the user `developer`.
pub struct Namespace<'a> {
    pub cluster: &'a Cluster,
    pub name: String,
    pub kubeconfig: String,
    api: Api,
}

impl Deref for Namespace<'_> {
    type Target = Api;

    fn deref(&self) -> &Api {
        &self.api
    }
}

/// The cluster goes with the test, so a failure prints what is needed to explain it.
impl Drop for Namespace<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let state = self.kubectl("get sts,pod,pvc,event -o wide --request-timeout=5s").stdout;
            eprintln!("namespace {}:\n{state}\n{}", self.name, self.cluster.diagnostics());
        }
    }
}

impl<'a> Namespace<'a> {
    pub fn new(cluster: &'a Cluster, name: &str) -> Self {
        let plane = &cluster.plane;
        let kubeconfig = plane.kubeconfig(&plane.url, plane.user("developer", &[TESTERS]), name);
        Self { cluster, name: name.into(), kubeconfig, api: plane.admin.as_user("developer", &[]).within(name) }
    }

    /// `ns/<name>`.
    pub fn object(&self) -> String {
        format!("ns/{}", self.name)
    }

    /// Sets `holdfast.dev/<key>` on the namespace.
    pub fn with(self, key: &str, value: &str) -> Self {
        self.set(key, value);
        self
    }

    /// Also waits until the API server's cache, which its selectors use, has the label.
    pub fn set(&self, key: &str, value: impl Into<Value>) {
        let (key, value) = (format!("holdfast.dev/{key}"), value.into());
        self.label(&self.object(), &key, value.clone());
        self.wait(&format!("{}?resourceVersion=0", self.object()), |ns| ns["metadata"]["labels"][&key] == value);
    }

    pub fn command(&self, program: impl AsRef<Path>, arguments: &str) -> Command {
        let mut command = self.cluster.plane.sandbox.command(program);
        command.env("KUBECONFIG", &self.kubeconfig).args(arguments.split_whitespace());
        command
    }

    pub fn kubectl(&self, arguments: &str) -> Ran {
        Ran::of(&mut self.command(kubernetes("kubectl"), arguments))
    }

    pub fn holdfast(&self, arguments: &str) -> Ran {
        Ran::of(&mut self.command(holdfast_binary(), arguments))
    }

    /// As a user who is in no group.
    pub fn holdfast_as(&self, user: &str, arguments: &str) -> Ran {
        let plane = &self.cluster.plane;
        self.holdfast(&format!(
            "{arguments} --kubeconfig {}",
            plane.kubeconfig(&plane.url, plane.user(user, &[]), &self.name)
        ))
    }

    /// As if this many minutes had passed, and nothing had changed meanwhile.
    pub fn holdfast_after(&self, minutes: u64, arguments: &str) -> Ran {
        let (plane, proxy) = (&self.cluster.plane, Proxy::start(&self.cluster.plane));
        proxy.inject(move |_| Fault::MinutesAhead(minutes));
        let kubeconfig = plane.kubeconfig(&proxy.listener.url(), plane.user("developer", &[TESTERS]), &self.name);
        self.holdfast(&format!("{arguments} --kubeconfig {kubeconfig}"))
    }

    pub fn helm(&self, version: u8, arguments: &str) -> Ran {
        Ran::of(&mut self.command(tool(&format!("helm-{version}"), "helm"), arguments))
    }

    /// Runs a line as if pasted into a shell that has kubectl, Helm 4 and holdfast.
    pub fn shell(&self, line: &str) -> Ran {
        let folders = [kubernetes("kubectl"), tool("helm-4", "helm"), holdfast_binary()]
            .map(|program| program.parent().unwrap().display().to_string());
        let path = format!("{}:{}", folders.join(":"), std::env::var("PATH").unwrap());
        Ran::of(self.command("sh", "-ec").arg(line).env("PATH", path))
    }

    /// Installs or upgrades a release `app` of a chart made of these manifests.
    pub fn helm_release(&self, helm: u8, manifests: &[Value]) -> Ran {
        let chart = self.cluster.plane.sandbox.path("chart");
        std::fs::create_dir_all(chart.join("templates")).unwrap();
        std::fs::write(chart.join("Chart.yaml"), "apiVersion: v2\nname: app\nversion: 1.0.0\n").unwrap();
        for (index, manifest) in manifests.iter().enumerate() {
            std::fs::write(chart.join(format!("templates/{index}.yaml")), serde_saphyr::to_string(manifest).unwrap())
                .unwrap();
        }
        self.helm(helm, &format!("upgrade --install app {}", chart.display()))
    }

    #[track_caller]
    pub fn wait(&self, object: &str, holds: impl Fn(&Value) -> bool) -> Value {
        wait_for(&format!("{object} in {}", self.name), || self.find(object).filter(&holds))
    }

    #[track_caller]
    pub fn wait_gone(&self, object: &str) {
        eventually(&format!("{object} in {} to go", self.name), || self.find(object).is_none());
    }

    #[track_caller]
    pub fn wait_phase(&self, object: &str, phase: &str) -> Value {
        self.wait(object, |found| found["status"]["phase"] == phase && found["metadata"]["deletionTimestamp"].is_null())
    }

    #[track_caller]
    pub fn wait_ready(&self, workload: &str) {
        self.wait(workload, |found| {
            let (status, wanted) = (&found["status"], found["spec"]["replicas"].as_u64().unwrap());
            status["observedGeneration"] == found["metadata"]["generation"]
                && ["replicas", "readyReplicas", "updatedReplicas"]
                    .iter()
                    .all(|count| status[count].as_u64().unwrap_or(0) == wanted)
        });
    }

    /// Creates a StatefulSet or Deployment, and waits until all of its pods are ready.
    #[track_caller]
    pub fn run(&self, workload: &Value) {
        self.create(workload).passes_quietly();
        let kind = if workload["kind"] == "StatefulSet" { "sts" } else { "deploy" };
        self.wait_ready(&format!("{kind}/{}", text(&workload["metadata"]["name"])));
    }

    /// StatefulSet `db`, with the claims `data-db-0` and up. Returns the first one's volume.
    #[track_caller]
    pub fn running_db(&self, replicas: u32) -> String {
        self.run(&manifests::statefulset("db", replicas, "immediate"));
        self.volume_of("data-db-0")
    }

    /// Returns its volume.
    #[track_caller]
    pub fn bound_claim(&self, name: &str) -> String {
        self.create(&manifests::claim(name, "immediate")).passes_quietly();
        self.volume_of(name)
    }

    /// A pod with no owner, on a new claim. Returns the volume.
    #[track_caller]
    pub fn running_pod(&self, pod: &str, claim: &str) -> String {
        let volume = self.bound_claim(claim);
        self.create(&manifests::pod(pod, &[claim])).passes_quietly();
        self.wait_phase(&format!("pod/{pod}"), "Running");
        volume
    }

    #[track_caller]
    pub fn volume_of(&self, claim: &str) -> String {
        text(&self.wait_phase(&format!("pvc/{claim}"), "Bound")["spec"]["volumeName"])
    }

    pub fn policy_of(&self, volume: &str) -> String {
        text(&self.get(&format!("pv/{volume}"))["spec"]["persistentVolumeReclaimPolicy"])
    }

    pub fn is_kept(&self, volume: &str) -> bool {
        self.find(&format!("pv/{volume}"))
            .is_some_and(|volume| !volume["metadata"]["annotations"]["holdfast.dev/trash-record"].is_null())
    }

    pub fn is_marked(&self, volume: &str) -> bool {
        self.get(&format!("pv/{volume}"))["metadata"]["labels"]["holdfast.dev/covered"] == "true"
    }

    #[track_caller]
    pub fn wait_marked(&self, volume: &str) {
        eventually(&format!("{volume} to be marked"), || self.is_marked(volume));
    }

    /// The `entry` of a volume's trash record; null if it has none.
    pub fn record_of(&self, volume: &str) -> Value {
        let record = text(
            &self.find(&format!("pv/{volume}")).unwrap_or_default()["metadata"]["annotations"]["holdfast.dev/trash-record"],
        );
        serde_json::from_str::<Value>(&record).unwrap_or_default()["entry"].take()
    }

    /// Waits until a released volume's time in the trash has started.
    #[track_caller]
    pub fn wait_for_clock(&self, volume: &str) {
        eventually(&format!("the clock of {volume} to start"), || self.record_of(volume)["releasedAt"].is_string());
    }

    /// Waits until the volume's claim is gone, and checks that its disk is in the trash. A server starts the clock in
    /// its own time, so that is awaited too: the next step would otherwise race with it.
    #[track_caller]
    pub fn assert_in_trash(&self, volume: &str) {
        let is_settled = |found: &Value| found["status"]["phase"] == "Released";
        eventually("the claim to go", || self.find(&format!("pv/{volume}")).is_none_or(|found| is_settled(&found)));
        assert!(
            self.is_kept(volume) && self.policy_of(volume) == "Retain" && self.has_disk(volume),
            "{volume} is lost"
        );
        if self.cluster.has_server() && self.record_of(volume)["policy"] != "Retain" {
            self.wait_for_clock(volume);
        }
    }

    /// Checks that the disk is in the trash, and that `holdfast restore` brings it back to this claim.
    #[track_caller]
    pub fn assert_restores(&self, claim: &str, volume: &str) {
        self.assert_in_trash(volume);
        self.holdfast(&format!("restore pvc/{claim} --yes")).ok();
        assert!(self.volume_of(claim) == volume && self.has_disk(volume));
    }

    #[track_caller]
    pub fn wait_destroyed(&self, volume: &str) {
        self.wait_gone(&format!("pv/{volume}"));
        assert!(!self.has_disk(volume), "the disk of {volume} is orphaned");
    }

    /// What `holdfast scan` finds in this namespace.
    pub fn hazards(&self) -> Vec<Value> {
        crate::items(&self.holdfast("scan -o json").json()["hazards"]).to_vec()
    }

    /// Writes manifests to a file for `kubectl -f`, and returns its path.
    pub fn file_of(&self, manifests: &[Value]) -> String {
        self.cluster
            .plane
            .sandbox
            .write("app.json", json!({"apiVersion": "v1", "kind": "List", "items": manifests}).to_string())
    }

    /// Binds a ClusterRole to a user in this namespace alone, and returns the API as that user.
    pub fn grant(&self, role: &str, user: &str) -> Api {
        let binding = manifests::cluster_role_binding(&format!("{role}-{user}"), role, "User", user);
        self.apply(&manifests::with(binding, json!({"kind": "RoleBinding"})));
        let api = self.as_only(user);
        eventually("the binding to count", || api.call("GET", "pvc", &Value::Null).is_ok());
        api
    }

    /// Sets a quota, such as `requests.storage=1Gi`, and waits until it counts.
    pub fn set_quota(&self, hard: &str) -> String {
        self.kubectl(&format!("create quota limit --hard={hard}")).ok();
        let quota = format!("/api/v1/namespaces/{}/resourcequotas/limit", self.name);
        self.wait(&quota, |quota| quota["status"]["hard"].is_object());
        quota
    }

    /// Registers another webhook for this namespace's claims, which runs after Holdfast's. It fails open.
    pub fn register_later(&self, kind: &str, operation: &str, webhook: &Listener) {
        self.apply(&json!({"kind": kind, "metadata": {"name": format!("later-{}", self.name)}, "webhooks": [{
            "name": "later.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None", "failurePolicy": "Ignore",
            "clientConfig": {"url": webhook.url(), "caBundle": self.cluster.plane.authority.bundle()},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": self.name}},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": [operation], "resources": ["persistentvolumeclaims"]}],
        }]}));
    }

    /// Makes a custom resource, and first its CRD. `kind` is `Kind.group`. Returns the resource.
    #[track_caller]
    pub fn custom_resource(&self, kind: &str, name: &str, fields: Value) -> Value {
        let (kind, group) = kind.split_once('.').unwrap();
        self.apply(&manifests::crd(group, kind));
        let manifest = json!({"apiVersion": format!("{group}/v1"), "kind": kind, "metadata": {"name": name}});
        let (manifest, path) = (manifests::with(manifest, fields), self.custom_path(&format!("{kind}.{group}")));
        wait_for("its CRD to be served", || Some(self.call("POST", &path, &manifest)).filter(|reply| reply.code != 404))
            .ok()
    }

    /// Waits until the garbage collector watches a new custom kind. It looks for new kinds every 30 s.
    pub fn wait_until_collected(&self, kind: &str) {
        let plural = format!("resource=\"{}\"", manifests::plural_of(kind.split('.').next().unwrap()));
        let group = format!("group=\"{}\"", kind.split_once('.').unwrap().1);
        eventually("the garbage collector to watch it", || {
            let metrics = String::from_utf8_lossy(&self.bytes("/metrics")).into_owned();
            crate::server::sum_metric(&metrics, "apiserver_longrunning_requests", &[&plural, &group]) > 0.0
        });
    }

    pub fn snapshot(&self, name: &str, claim: &str, status: Value) {
        let spec = json!({"spec": {"source": {"persistentVolumeClaimName": claim}}});
        self.custom_resource("VolumeSnapshot.snapshot.storage.k8s.io", name, spec);
        self.patch(&format!("snapshot/{name}/status"), json!({"status": status})).ok();
    }

    /// The API path of a custom kind, given as `Kind.group`.
    pub fn custom_path(&self, kind: &str) -> String {
        let (kind, group) = kind.split_once('.').unwrap();
        format!("/apis/{group}/v1/namespaces/{}/{}", self.name, manifests::plural_of(kind))
    }

    pub fn has_disk(&self, volume: &str) -> bool {
        self.cluster.disk(volume).exists()
    }

    pub fn uid(&self, object: &str) -> String {
        text(&self.get(object)["metadata"]["uid"])
    }

    pub fn is_terminating(&self, object: &str) -> bool {
        !self.get(object)["metadata"]["deletionTimestamp"].is_null()
    }

    #[track_caller]
    pub fn approve(&self, object: &str) -> Value {
        self.annotate(object, "holdfast.dev/approve-deletion", self.uid(object))
    }

    /// Approves a claim's deletion, and deletes it.
    #[track_caller]
    pub fn give_up(&self, claim: &str) -> Reply {
        self.approve(&format!("pvc/{claim}"));
        Some(self.delete(&format!("pvc/{claim}"))).filter(Reply::is_ok).expect("an approved deletion passes")
    }

    pub fn scale(&self, workload: &str, replicas: u32) -> Reply {
        self.patch(workload, json!({"spec": {"replicas": replicas}}))
    }

    /// Deletes a StatefulSet's pod, and waits for its successor to run.
    #[track_caller]
    pub fn restart(&self, pod: &str) {
        let (object, old) = (format!("pod/{pod}"), self.uid(&format!("pod/{pod}")));
        self.delete(&object).passes_quietly();
        self.wait(&object, |pod| pod["metadata"]["uid"] != old && pod["status"]["phase"] == "Running");
    }

    pub fn finish(&self, pod: &str, phase: &str) {
        self.patch(&format!("pod/{pod}/status"), json!({"status": {"phase": phase}})).ok();
    }

    /// Gives an object a finalizer that only [`Self::let_go`] removes.
    pub fn hold(&self, object: &str) {
        self.send(
            "PATCH",
            object,
            "application/strategic-merge-patch+json",
            &json!({"metadata": {"finalizers": [SLOW]}}),
        )
        .ok();
    }

    pub fn let_go(&self, object: &str) {
        let patch = json!({"metadata": {"$deleteFromPrimitiveList/finalizers": [SLOW]}});
        self.send("PATCH", object, "application/strategic-merge-patch+json", &patch).ok();
    }

    /// A claim that nothing uses, and that stays Terminating.
    pub fn terminating_claim(&self, name: &str) {
        self.create(&manifests::with(manifests::claim(name, ""), json!({"metadata": {"finalizers": [SLOW]}}))).ok();
        self.delete(&format!("pvc/{name}")).ok();
    }

    /// A node for this namespace alone, and the pod spec that lands on it.
    pub fn own_node(&self, suffix: &str) -> (String, Value) {
        let name = format!("{}-{suffix}", self.name);
        let own = json!({"metadata": {"labels": {"for": self.name}}, "spec": {"taints": [{"key": "own", "effect": "NoSchedule"}]}});
        self.create(&manifests::with(manifests::node(&name), own)).ok();
        (name, json!({"nodeSelector": {"for": self.name}, "tolerations": [{"key": "own", "operator": "Exists"}]}))
    }

    /// Holdfast's Events in this namespace.
    pub fn events(&self) -> Vec<Value> {
        self.list("event?fieldSelector=source%3Dholdfast")
    }

    #[track_caller]
    pub fn wait_event(&self, reason: &str) -> Value {
        wait_for(&format!("an Event {reason}"), || self.events().into_iter().find(|event| event["reason"] == reason))
    }

    /// The audit records about this namespace, up to now.
    pub fn audit(&self) -> Vec<Value> {
        // The log is written in order, so once a marker is in it, so is everything before.
        let (server, marker) = (self.cluster.server(), self.cluster.plane.sandbox.path("marker").display().to_string());
        server.review("/validate", &manifests::pod_creation_review("marker", &manifests::pod(&marker, &[])));
        eventually("the audit log to be written", || !server.audit(&format!("{marker}\"")).is_empty());
        let mut records = server.audit(&format!("\"{}", self.name));
        let is_here = |claim: &Value| text(claim).starts_with(&format!("{}/", self.name));
        records.retain(|r| {
            r["namespace"] == *self.name || r["name"] == *self.name || crate::items(&r["claims"]).iter().any(is_here)
        });
        records
    }
}
