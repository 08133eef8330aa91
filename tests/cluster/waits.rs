//! `waiting-on-storage`: whatever has waited for longer than is normal, and has no hazard of its own.

use holdfast_support::manifests::*;
use holdfast_support::stand_in::STUCK;
use holdfast_support::{Namespace, Value, eventually, items, json, text};

use crate::cluster;
use crate::waiting::{fix, node_in, pin};

fn hazards_in_six_minutes(ns: &Namespace) -> Vec<Value> {
    items(&ns.holdfast_after(6, "scan -o json").json()["hazards"]).to_vec()
}

/// Checks that nothing is wrong yet, and that in six minutes only this object has waited for too long.
#[track_caller]
fn the_wait_of(ns: &Namespace, name: &str) -> Value {
    assert_eq!(ns.hazards(), [Value::Null; 0], "a slow start is no hazard");
    let [found] = hazards_in_six_minutes(ns).try_into().unwrap();
    assert_eq!(json!([found["hazard"], found["object"]["name"]]), json!(["waiting-on-storage", name]));
    assert!(text(&found["outcome"]).contains(" 6m"), "{found}");
    ns.shell(&text(&found["fix"])).ok();
    found
}

fn wait_for_event(ns: &Namespace, reason: &str) {
    eventually(reason, || !ns.list(&format!("event?fieldSelector=reason%3D{reason}")).is_empty());
}

#[test]
fn a_claim_whose_provisioner_fails_is_reported_in_place_of_its_pod() {
    let ns = cluster().namespace();
    cluster().provisioner.pause(&ns.name);
    let uid = ns.create(&claim("data", "immediate")).ok()["metadata"]["uid"].take();
    ns.create(&pod("app", &["data"])).ok();
    wait_for_event(&ns, "ExternalProvisioning");
    let said = "quota exceeded; run $(touch x)\u{1b}[2J";
    let involved = json!({"kind": "PersistentVolumeClaim", "namespace": ns.name, "name": "data", "uid": uid});
    let event = json!({"involvedObject": involved, "type": "Warning", "reason": "ProvisioningFailed", "message": said});
    ns.create(&with(event, json!({"kind": "Event", "metadata": {"name": "failed"}}))).ok();

    let found = the_wait_of(&ns, "data");
    assert!(found["lastSaid"] == said && !text(&found["fix"]).contains("quota"), "{found}");
    assert!(!ns.holdfast_after(6, "explain pvc/data").ok().says("quota exceeded").stdout.contains('\x1b'));
}

#[test]
fn a_replica_whose_pod_does_not_stop() {
    let ns = cluster().namespace();
    ns.running_db(1);
    ns.annotate("pod/db-0", STUCK, "yes");
    let grace_ends = ns.delete("pod/db-0?gracePeriodSeconds=1").ok()["metadata"]["deletionTimestamp"].take();
    eventually("the grace period to end", || jiff::Timestamp::now() > text(&grace_ends).parse().unwrap());

    let found = the_wait_of(&ns, "db-0");
    assert!(found["severity"] == "outage" && found["waitingSince"] == grace_ends, "{found}");
}

#[test]
fn a_pod_whose_volume_is_in_a_full_zone() {
    let ns = cluster().namespace();
    let [full, _] = ["a", "b"].map(|zone| node_in(&ns, zone));
    ns.patch(&format!("{full}/status"), json!({"status": {"allocatable": {"cpu": "100m"}}})).ok();
    pin(&ns, &ns.bound_claim("data"), "a");
    let mut app = with(pod("app", &["data"]), json!({"spec": {"tolerations": [{"key": "own", "operator": "Exists"}]}}));
    app["spec"]["containers"][0]["resources"] = json!({"requests": {"cpu": "1"}});
    ns.create(&app).ok();
    ns.wait("pod/app", |pod| text(&pod["status"]["conditions"][0]["message"]).contains("Insufficient cpu"));

    assert!(text(&the_wait_of(&ns, "app")["lastSaid"]).contains("Insufficient cpu"));
    ns.holdfast_after(6, "explain pod/app").ok().says(&format!("{}-a", ns.name)).says("Insufficient cpu");
}

#[test]
fn a_claim_whose_file_system_waits_for_a_pod() {
    let ns = cluster().namespace();
    ns.bound_claim("data");
    let since = ns.get("pvc/data")["metadata"]["creationTimestamp"].take();
    let condition = json!({"type": "FileSystemResizePending", "status": "True", "lastTransitionTime": since, "message": "start a pod"});
    ns.patch("pvc/data/status", json!({"status": {"conditions": [condition]}})).ok();
    assert_eq!(the_wait_of(&ns, "data")["lastSaid"], "start a pod");
}

#[test]
fn a_snapshot_that_cannot_finish_is_named() {
    let ns = cluster().namespace();
    ns.bound_claim("data");
    ns.snapshot("nightly", "data", json!({"readyToUse": false, "error": {"message": "no such class"}}));
    let finalizers = ["snapshot.storage.kubernetes.io/pvc-as-source-protection"];
    ns.send(
        "PATCH",
        "pvc/data",
        "application/strategic-merge-patch+json",
        &json!({"metadata": {"finalizers": finalizers}}),
    )
    .ok();
    ns.delete("pvc/data").ok();
    ns.wait("pvc/data", |claim| claim["metadata"]["finalizers"] == json!(finalizers));

    let [found] = hazards_in_six_minutes(&ns).try_into().unwrap();
    assert!(found["lastSaid"] == "no such class" && found["waitingSince"].is_string(), "{found}");
    assert!(fix(&ns, "held-by-finalizer").contains("nightly"));
    ns.wait_gone("snapshot/nightly");
}

#[test]
fn a_healthy_application_and_a_claim_that_waits_for_its_first_pod_raise_nothing() {
    let ns = cluster().namespace();
    ns.running_db(1);
    ns.create(&claim("later", "standard")).ok();
    wait_for_event(&ns, "WaitForFirstConsumer");
    assert_eq!(hazards_in_six_minutes(&ns), [Value::Null; 0]);
}
