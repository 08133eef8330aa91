//! The hazards of pods and claims that wait for a volume. Each fix is run.

use holdfast_support::manifests::*;
use holdfast_support::{Namespace, eventually, json, text, wait_for};

use crate::cluster;

const ZONE: &str = "topology.kubernetes.io/zone";

/// Waits for the hazard, runs its fix, and returns what was said of it.
#[track_caller]
pub fn fix(ns: &Namespace, hazard: &str) -> String {
    let found = wait_for(hazard, || ns.hazards().into_iter().find(|found| found["hazard"] == hazard));
    ns.shell(&format!("echo y | ({})", text(&found["fix"]))).ok();
    text(&found["outcome"])
}

pub fn wait_until_clean(ns: &Namespace) {
    eventually("the fix to work", || ns.hazards().is_empty());
}

pub fn pin(ns: &Namespace, volume: &str, zone: &str) {
    ns.patch(
        &format!("pv/{volume}"),
        json!({"spec": {"nodeAffinity": pinned_to(ZONE, &format!("{}-{zone}", ns.name))}}),
    )
    .ok();
}

/// A node of the namespace's own, in a zone of its own.
pub fn node_in(ns: &Namespace, zone: &str) -> String {
    let (node, _) = ns.own_node(zone);
    ns.label(&format!("node/{node}"), ZONE, node.clone());
    format!("node/{node}")
}

#[test]
fn a_pod_whose_zone_has_no_usable_node() {
    let ns = cluster().namespace();
    pin(&ns, &ns.bound_claim("data"), "a");
    ns.create(&with(
        pod("app", &["data"]),
        json!({"spec": {"tolerations": [{"key": "own", "operator": "Exists"}], "schedulerName": "none"}}),
    ))
    .ok();
    assert!(fix(&ns, "unreachable-volume").contains("no node matches"));
    ns.patch(&node_in(&ns, "a"), json!({"spec": {"unschedulable": true}})).ok();
    assert!(fix(&ns, "unreachable-volume").contains("is cordoned"));
    wait_until_clean(&ns);
}

#[test]
fn a_replica_whose_volumes_lie_in_two_zones() {
    let ns = cluster().namespace();
    ["a", "b"].into_iter().for_each(|zone| drop(node_in(&ns, zone)));
    let data = ns.bound_claim("data-db-0");
    let made_at = ns.get(&format!("pv/{data}"))["metadata"]["creationTimestamp"].clone();
    eventually("the next second", || {
        ns.create_dry(&claim("clock", "")).ok()["metadata"]["creationTimestamp"] != made_at
    });
    let log = ns.bound_claim("log-db-0");
    pin(&ns, &data, "a");
    pin(&ns, &log, "b");
    let template = json!({"spec": {"tolerations": [{"key": "own", "operator": "Exists"}]}});
    let spec =
        json!({"template": template, "volumeClaimTemplates": [claim("data", "immediate"), claim("log", "immediate")]});
    ns.create(&with(statefulset("db", 1, ""), json!({"spec": spec}))).ok();
    assert!(fix(&ns, "split-volumes").contains("gives up the data of the newest, claim log-db-0"));
    ns.wait_ready("sts/db");
    ns.assert_in_trash(&log);
    assert_eq!(ns.volume_of("data-db-0"), data);
}

#[test]
fn a_lost_claim_and_claims_that_name_a_volume_which_they_cannot_have() {
    let ns = cluster().namespace();
    let object = format!("pv/{}", ns.bound_claim("lost"));
    ns.approve(&object);
    ns.delete(&object).ok();
    ns.patch(&object, json!({"metadata": {"finalizers": null}})).ok();
    assert!(fix(&ns, "lost-claim").contains("does not exist"));

    let naming = |volume: &str| with(claim("wanting", "immediate"), json!({"spec": {"volumeName": volume}}));
    for (volume, cause) in
        [("typo".to_owned(), "does not exist"), (ns.bound_claim("other"), "reserved for another claim")]
    {
        ns.create(&naming(&volume)).ok();
        assert!(fix(&ns, "unavailable-volume").contains(cause));
        ns.wait_gone("pvc/wanting");
    }
    let kept = crate::trash::kept_claim(&ns, "old");
    ns.create(&naming(&kept)).ok();
    assert!(fix(&ns, "unavailable-volume").contains("still reserved for the deleted claim old"));
    assert_eq!(ns.volume_of("wanting"), kept);
    wait_until_clean(&ns);
}

#[test]
fn a_claim_whose_pool_is_in_the_trash() {
    let ns = cluster().namespace().with("trash", "all");
    let disk = |name: &str| {
        let made_by = json!({"annotations": {"pv.kubernetes.io/provisioned-by": "stand-in.test"}});
        with(
            volume(&format!("{}-{name}", ns.name), &ns.name, "1Gi"),
            json!({"metadata": made_by, "spec": {"persistentVolumeReclaimPolicy": "Delete"}}),
        )
    };
    ns.create(&disk("a")).ok();
    ns.create(&claim("first", &ns.name)).ok();
    let volume = ns.volume_of("first");
    std::fs::create_dir_all(cluster().disk(&volume)).unwrap();
    ns.delete("pvc/first").ok();
    ns.assert_in_trash(&volume);
    assert!(ns.hazards().is_empty());
    ns.create(&claim("second", &ns.name)).ok();
    assert!(fix(&ns, "pool-in-trash").contains("destroys the data"));
    ns.wait_destroyed(&volume);
    // The pool's own provisioner wipes the disk, and offers it again.
    ns.create(&disk("b")).ok();
    ns.volume_of("second");
    wait_until_clean(&ns);
}

#[test]
fn a_rolling_update_whose_new_pod_waits_on_another_node() {
    let ns = cluster().namespace();
    let [first, second] = ["a", "b"].map(|name| ns.own_node(name).0);
    ns.bound_claim("data");
    ns.run(&with(deployment("web", "data"), json!({"spec": {"template": {"spec": {"nodeName": first}}}})));
    // A kubelet does not start a pod whose disk cannot be attached.
    let stuck =
        json!({"metadata": {"annotations": {holdfast_support::stand_in::STUCK: "yes"}}, "spec": {"nodeName": second}});
    ns.patch("deploy/web", json!({"spec": {"template": stuck}})).ok();
    eventually("explain to say so", || {
        ns.holdfast("explain deploy/web").ok().stdout.contains("the old pod must stop first")
    });
    assert!(fix(&ns, "attached-elsewhere").contains(&format!("on node {first} has claim data")));
    eventually("the old pod to go", || ns.list("pod").iter().all(|pod| pod["spec"]["nodeName"] == second));
    wait_until_clean(&ns);
}

#[test]
fn a_pod_whose_own_demands_keep_it_from_its_volume() {
    let tolerant = json!({"tolerations": [{"key": "own", "operator": "Exists"}]});
    let affinity =
        json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": pinned_to(ZONE, "far")["required"]}});
    for (cause, spec) in [
        ("its nodeSelector asks for disk=ssd", with(tolerant.clone(), json!({"nodeSelector": {"disk": "ssd"}}))),
        ("its affinity asks for", with(tolerant.clone(), json!({"affinity": affinity}))),
        ("it does not tolerate own", json!({})),
    ] {
        let ns = cluster().namespace();
        node_in(&ns, "a");
        pin(&ns, &ns.bound_claim("data-db-0"), "a");
        ns.create(&with(statefulset("db", 1, "immediate"), json!({"spec": {"template": {"spec": spec}}}))).ok();
        assert!(fix(&ns, "kept-from-volume").contains(cause));
        ns.wait_ready("sts/db");
    }
}

#[test]
fn a_claim_that_nothing_will_provision() {
    for (class, cause) in [("typo", "class typo does not exist"), ("", "no free volume fits")] {
        let ns = cluster().namespace();
        ns.create(&with(claim("data", class), json!({"spec": {"resources": {"requests": {"storage": "1Pi"}}}}))).ok();
        ns.create(&pod("app", &["data"])).ok();
        assert!(fix(&ns, "unprovisioned-claim").contains(cause));
        ns.wait_phase("pod/app", "Running");
    }
}
