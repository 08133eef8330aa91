//! `holdfast status`, and the same coverage as metrics.

use holdfast_support::manifests::*;
use holdfast_support::{Cluster, Setup, eventually, items, json, text};

use crate::stable;

#[test]
fn tells_each_disks_fate_before_and_after_an_install_and_the_webhook_agrees() {
    let cluster = Cluster::bare(Setup::default());
    let ns = cluster.namespace();
    ns.running_db(1);
    ns.running_pod("tool", "reports");
    let sized = |name: &str, size: &str| {
        with(claim(name, "immediate"), json!({"spec": {"resources": {"requests": {"storage": size}}}}))
    };
    let labelled =
        |name: &str, key: &str, value: &str| with(sized(name, "2Gi"), json!({"metadata": {"labels": {key: value}}}));
    for manifest in [
        sized("notebook", "10Gi"),
        claim("archive", "retained"),
        labelled("shuffle", "spark-app-selector", "x"),
        labelled("cache", "holdfast.dev/trash", "off"),
        labelled("uploads", "holdfast.dev/trash", "all"),
    ] {
        ns.create(&manifest).ok();
        ns.volume_of(&text(&manifest["metadata"]["name"]));
    }
    ns.create(&claim("unbound", "standard")).ok();
    let mut shown = vec![ns.holdfast("status -A").ok().stdout];

    cluster.install(json!({"config": {"trash": {"scope": "off"}}}));
    let uncovered = || ["claims", "bytes"].map(|unit| cluster.server().metric(&format!("uncovered_{unit}"), &[]));
    eventually("the metrics", || uncovered() == [4.0, (14u64 << 30) as f64]);
    ns.create(&labelled("old", "holdfast.dev/trash", "all")).ok();
    let old = ns.volume_of("old");
    ns.delete("pvc/old").ok();
    ns.wait_for_clock(&old);
    eventually("the trash by namespace", || cluster.server().metric("trash_namespace_volumes", &[&ns.name]) == 1.0);
    ns.wait_marked(&ns.volume_of("uploads"));
    shown.push(ns.holdfast("status").ok().stdout);

    assert_eq!(ns.holdfast("status -o json").ok().json()["advice"]["setting"], "config.trash.scope=auto");
    cluster.install(json!({}));
    eventually("the metrics", || uncovered() == [1.0, (2u64 << 30) as f64]);
    ["notebook", "data-db-0", "reports"].into_iter().for_each(|claim| ns.wait_marked(&ns.volume_of(claim)));
    shown.push(ns.holdfast("status").ok().stdout);
    insta::assert_snapshot!(stable(&shown.join("\n----\n")));

    // What it foretold is what happens.
    let rows = items(&ns.holdfast("status -o json").ok().json()["claims"]).to_vec();
    for row in &rows {
        let is_refused = !ns.delete_dry(&format!("pvc/{}", text(&row["claim"]))).is_ok();
        assert_eq!(is_refused, row["deletion"] == "deny", "{row}");
    }
    ns.kubectl("delete all,pvc --all").ok();
    for row in rows.iter().filter(|row| !row["fate"].is_null()) {
        let volume = text(&row["volume"]);
        match text(&row["fate"]).as_str() {
            "destroyed" => ns.wait_destroyed(&volume),
            "kept" => assert_eq!(ns.record_of(&volume)["retentionSeconds"], row["keptForSeconds"]),
            _ => assert!(ns.has_disk(&volume) && ns.policy_of(&volume) == "Retain"),
        }
    }
    ns.holdfast("status -o yaml").ok().says("trash:");
    ns.holdfast_as("nobody", "status -A").fails_with("cannot list persistentvolumeclaims");
    ns.holdfast("status -n typo").fails_with("namespace typo does not exist");
}

#[test]
fn a_parked_database_is_no_orphan() {
    let ns = crate::cluster().namespace();
    ns.running_db(1);
    ns.scale("sts/db", 0).ok();
    ns.wait_gone("pod/db-0");
    for name in ["uploads", "archive"] {
        ns.bound_claim(name);
    }
    ns.label("pvc/archive", "holdfast.dev/protect", "true");
    ns.run(&with(deployment("web", "uploads"), json!({"metadata": {"labels": {"holdfast.dev/trash": "all"}}})));
    ns.holdfast("status").ok().says("statefulset/db, parked").says("protected").says("immediate");
    ns.delete("deploy/web").ok();
    eventually("its pod to go", || ns.list("pod").is_empty());
    let unused = ns.holdfast("status --unused").ok().says("nothing since 20").says("Unused in all: 2 claims (2Gi).");
    assert!(!unused.stdout.contains("data-db-0"), "{}", unused.stdout);
}
