//! `protected`.

use holdfast_support::manifests::*;
use holdfast_support::{eventually, json, text};

use crate::cascade::every_way_to_shrink;
use crate::{OPERATOR, cluster, stable};

const PROTECT: &str = "holdfast.dev/protect";

#[test]
fn a_protected_claim_survives_approval_exemption_and_an_off_namespace() {
    let ns = cluster().namespace();
    let volume = ns.bound_claim("unused");
    ns.label("pvc/unused", PROTECT, "true");
    eventually("its volume to be kept ahead", || ns.is_kept(&volume));
    insta::assert_snapshot!(stable(&ns.delete("pvc/unused").refused_by("protected")));
    ns.wait("pvc/unused", |claim| claim["metadata"]["annotations"]["holdfast.dev/refused-deletion-by"].is_string());
    ns.approve("pvc/unused");
    for mode in ["enforce", "warn", "audit", "off"] {
        ns.set("mode", mode);
        for object in ["pvc/unused", &ns.object()] {
            ns.delete(object).refused_by("protected");
            ns.delete_dry(object).refused_by("protected");
        }
        ns.as_user(OPERATOR, &[]).delete_dry("pvc/unused").refused_by("protected");
    }
    ns.shell(ns.delete("pvc/unused").refused_by("protected").rsplit("first: ").next().unwrap()).ok();
    ns.delete_dry("pvc/unused").passes_quietly();
    ns.delete("pvc/unused").passes_quietly();
    let dry_runs = ns.audit().into_iter().filter(|record| record["dryRun"] == true);
    assert_eq!(dry_runs.count(), 13, "no two entries match one request");
}

#[test]
fn a_protected_claim_survives_the_garbage_collector() {
    let ns = cluster().namespace();
    let owner = ns.create(&json!({"kind": "ConfigMap", "metadata": {"name": "owner"}})).ok();
    let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "owner", "uid": owner["metadata"]["uid"]});
    ns.create(&with(
        claim("data", "immediate"),
        json!({"metadata": {"ownerReferences": [owner], "labels": {PROTECT: "true"}}}),
    ))
    .ok();
    ns.delete("cm/owner").ok();
    eventually("the garbage collector to be refused", || {
        ns.audit()
            .iter()
            .any(|record| text(&record["user"]).ends_with("garbage-collector") && record["decision"] == "deny")
    });
    assert!(!ns.is_terminating("pvc/data"));
}

#[test]
fn the_label_on_a_set_or_a_namespace_covers_its_claims_and_itself() {
    let ns = cluster().namespace().with("mode", "off");
    ns.running_db(2);
    ns.bound_claim("other");
    ns.label("sts/db", PROTECT, "true");
    ns.scale("sts/db", 1).passes_quietly();
    assert!(ns.delete("pvc/data-db-1").refused_by("protected").contains("StatefulSet db"));
    ns.delete(&ns.object()).refused_by("protected");
    ns.delete("sts/db").refused_by("protected");
    ns.as_user(OPERATOR, &[]).delete("sts/db").refused_by("protected");
    ns.delete_dry("pvc/other").passes_quietly();
    ns.kubectl("delete sts/db --cascade=orphan").ok();

    ns.set("protect", "true");
    ns.delete("pvc/other").refused_by("protected");
    ns.delete(&ns.object()).refused_by("protected");
    let empty = cluster().namespace().with("protect", "true");
    empty.delete(&empty.object()).refused_by("protected");
}

#[test]
fn rejects_any_cascade_that_would_delete_a_protected_claim_whatever_its_volume() {
    let ns = cluster().namespace();
    ns.run(&disposable_set("db", 3, "retained"));
    ns.label("pvc/data-db-0", PROTECT, "true");
    assert_eq!(every_way_to_shrink(&ns).map(|reply| reply.is_ok()), [true, true, false, false, false]);
    ns.label("pvc/data-db-2", PROTECT, "true");
    every_way_to_shrink(&ns).into_iter().for_each(|reply| drop(reply.refused_by("protected")));
    ns.delete("sts/db?propagationPolicy=Orphan").passes_quietly();
}

#[test]
fn a_terminating_namespace_lets_a_protected_claim_go_into_the_trash() {
    let ns = cluster().namespace().with("trash", "off");
    let volume = ns.bound_claim("data");
    // An exempt user cannot delete it either, so the label has to arrive once the namespace is going.
    ns.create(&with(idle_pod("slow", &[]), json!({"metadata": {"finalizers": ["example.com/slow"]}}))).ok();
    ns.delete(&ns.object()).ok();
    ns.label("pvc/data", PROTECT, "true");
    ns.let_go("pod/slow");
    ns.wait_gone(&ns.object());
    ns.wait_phase(&format!("pv/{volume}"), "Released");
    assert!(ns.is_kept(&volume) && ns.has_disk(&volume));
}

#[test]
fn veleros_data_mover_can_delete_its_copy_of_a_protected_claim() {
    let ns = cluster().namespace();
    let download = ns.custom_resource("DataDownload.velero.io", "restore-1", json!({}));
    let labels = json!({"metadata": {"labels": {"holdfast.dev/protect": "true", "holdfast.dev/trash": "all"}}});
    ns.create(&with(with(claim("restore-1", "immediate"), labels), controlled_by(&download))).ok();
    let volume = format!("pv/{}", ns.volume_of("restore-1"));
    ns.patch(&volume, json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}})).ok();
    ns.as_user("system:serviceaccount:velero:velero", &[]).delete("pvc/restore-1").ok();
    ns.wait_gone("pvc/restore-1");
}
