//! What `status` says of a disk holds, in whatever order its workloads go.

use holdfast_support::manifests::*;
use holdfast_support::{Namespace, Value, in_parallel, json};

use crate::cluster;

fn labelled(manifest: Value, scope: &str) -> Value {
    with(manifest, json!({"metadata": {"labels": {"holdfast.dev/trash": scope}}}))
}

fn backup_job(claim: &str) -> Value {
    let spec = json!({"schedule": "0 0 1 1 *", "jobTemplate": {"spec": job("backup", claim)["spec"]}});
    labelled(json!({"kind": "CronJob", "metadata": {"name": "backup"}, "spec": spec}), "off")
}

/// Checks what `status` says, deletes the workloads in this order and then the claim, and looks at the disk.
#[track_caller]
fn uninstall(ns: &Namespace, workloads: &[&str], claim: &str, fate: &str) {
    let volume = ns.volume_of(claim);
    assert_eq!(ns.holdfast("status -o json").ok().json()["claims"][0]["fate"], fate);
    ns.kubectl(&format!("delete {} pvc/{claim}", workloads.join(" "))).ok();
    if fate == "kept" { ns.assert_in_trash(&volume) } else { ns.wait_destroyed(&volume) }
}

fn in_both_orders(first: &str, second: &str, play: impl Fn(Namespace, &[&str]) + Sync) {
    in_parallel(2, 2, |order| {
        play(cluster().namespace().with("trash", "auto"), &[[first, second], [second, first]][order])
    });
}

#[test]
fn an_unlabelled_deployment_keeps_the_disk_that_it_shares_with_a_job_labelled_off() {
    in_both_orders("deploy/web", "cronjob/backup", |ns, order| {
        ns.bound_claim("data");
        ns.run(&deployment("web", "data"));
        ns.create(&backup_job("data")).ok();
        uninstall(&ns, order, "data", "kept");
    });
}

#[test]
fn workloads_that_are_all_labelled_off_keep_nothing() {
    in_both_orders("deploy/web", "cronjob/backup", |ns, order| {
        ns.bound_claim("data");
        ns.run(&labelled(deployment("web", "data"), "off"));
        ns.create(&backup_job("data")).ok();
        uninstall(&ns, order, "data", "destroyed");
    });
}

#[test]
fn audit_mode_writes_nothing_to_a_deleted_workloads_claims() {
    let ns = cluster().namespace().with("mode", "audit");
    ns.run(&labelled(disposable_set("db", 1, "immediate"), "all"));
    ns.label("pvc/data-db-0", "spark-app-selector", "x");
    ns.hold("pvc/data-db-0");
    ns.delete("sts/db").ok();
    assert!(!ns.get("pvc/data-db-0")["metadata"]["annotations"].to_string().contains("holdfast.dev"));
}
