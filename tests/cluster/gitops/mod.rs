//! Argo CD, Flux and Velero. Each tool's requests are replayed in its real order, under its own account.

mod applications;
mod exceptions;
mod fits;
mod groups;
mod namespaces;
mod passwords;
mod races;
mod reverts;
mod syncs;
mod velero;

use holdfast_support::api::{Api, Reply};
use holdfast_support::manifests::*;
use holdfast_support::{Cluster, Namespace, Setup, Shared, Value, eventually, items, json, text};
use jiff::Timestamp;

pub const ARGO_CD: &str = "system:serviceaccount:argocd:argocd-application-controller";
const KUSTOMIZE: &str = "system:serviceaccount:flux-system:kustomize-controller";
const HELM: &str = "system:serviceaccount:flux-system:helm-controller";

/// A disk is old enough to come back after a second, and its retention is still an hour.
fn config(trash: Value) -> Value {
    json!({"trash": with(json!({"scope": "all", "retention": "1h", "minRetention": "1s", "secrets": true}), trash)})
}

fn cluster() -> &'static Cluster {
    static CLUSTER: Shared = Shared::new(|| Cluster::guarded(Setup::default(), config(json!({}))));
    CLUSTER.get()
}

/// Applies server-side, as all of them do. Returns the live objects.
fn sync(ns: &Namespace, deployer: &str, manifests: &[Value]) -> Vec<Value> {
    manifests.iter().map(|manifest| ns.as_user(deployer, &[]).apply(manifest)).collect()
}

fn prune(ns: &Namespace, deployer: &str, object: &str) -> Reply {
    let policy = if deployer == ARGO_CD { "Foreground" } else { "Background" };
    let api: Api = ns.as_user(deployer, &[]);
    api.call("DELETE", object, &json!({"propagationPolicy": policy}))
}

/// As the Kustomization of this name applies it.
fn of(kustomization: &str, manifest: Value) -> Value {
    let labels =
        json!({"kustomize.toolkit.fluxcd.io/name": kustomization, "kustomize.toolkit.fluxcd.io/namespace": "flux"});
    with(manifest, json!({"metadata": {"labels": labels}}))
}

fn labelled(manifest: Value, key: &str, value: &str) -> Value {
    with(manifest, json!({"metadata": {"labels": {key: value}}}))
}

fn sized(claim: Value, size: &str) -> Value {
    with(claim, json!({"spec": {"resources": {"requests": {"storage": size}}}}))
}

/// What `scan` says of each claim that runs on a new disk in place of a lost one.
fn replacements(ns: &Namespace) -> Vec<String> {
    ns.hazards()
        .iter()
        .filter(|found| found["hazard"] == "empty-replacement")
        .map(|found| text(&found["outcome"]))
        .collect()
}

fn web() -> [Value; 2] {
    [claim("uploads", "standard"), deployment("web", "uploads")]
}

/// The volume of a claim, once that is old enough to come back.
pub fn aged(ns: &Namespace, claim: &str) -> String {
    let volume = ns.volume_of(claim);
    let made_at: Timestamp = text(&ns.get(&format!("pv/{volume}"))["metadata"]["creationTimestamp"]).parse().unwrap();
    eventually("the disk to age", || Timestamp::now().duration_since(made_at).as_millis() > 2100);
    volume
}

/// A claim that Flux has made and pruned. Returns its volume.
fn pruned(ns: &Namespace, name: &str) -> String {
    pruned_as(ns, &claim(name, "immediate"))
}

fn pruned_as(ns: &Namespace, claim: &Value) -> String {
    let name = &text(&claim["metadata"]["name"]);
    sync(ns, KUSTOMIZE, std::slice::from_ref(claim));
    let volume = aged(ns, name);
    assert!(prune(ns, KUSTOMIZE, &format!("pvc/{name}")).warns("trash").contains("it comes back by itself"));
    ns.assert_in_trash(&volume);
    volume
}

/// A StatefulSet of three, whose claims have gone with it. Returns their volumes.
fn pruned_database(ns: &Namespace, set: &Value) -> [String; 3] {
    sync(ns, ARGO_CD, std::slice::from_ref(set));
    ns.wait_ready("sts/db");
    let volumes = [0, 1, 2].map(|ordinal| aged(ns, &format!("data-db-{ordinal}")));
    assert!(prune(ns, ARGO_CD, "sts/db").warns("cascade").contains("comes back by itself if"));
    volumes.iter().for_each(|volume| ns.assert_in_trash(volume));
    ns.wait_gone("sts/db");
    volumes
}

/// Checks that the claim has its disk back for good, and that no other was ever made for it.
#[track_caller]
fn assert_is_back(ns: &Namespace, claim: &str, volume: &str) {
    assert_eq!(ns.volume_of(claim), volume);
    eventually("the restore to finish", || !ns.is_kept(volume));
    assert!(ns.has_disk(volume) && !ns.has_disk(&format!("pvc-{}", ns.uid(&format!("pvc/{claim}")))));
}
