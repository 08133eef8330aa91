//! `holdfast replace`.

use holdfast_support::manifests::*;
use holdfast_support::{Namespace, items, json};

use crate::{cluster, unguarded};

const REPLACE: &str = "replace pvc/data-db-0 --yes";

#[track_caller]
pub fn assert_replaced_once(ns: &Namespace, old: &str) {
    assert_ne!(ns.volume_of("data-db-0"), old);
    ns.wait_ready("sts/db");
    let trash = ns.holdfast("trash -o json").ok().json();
    assert_eq!(items(&trash).iter().map(|entry| &entry["volume"]).collect::<Vec<_>>(), [old]);
    assert!(ns.has_disk(old));
}

#[test]
fn gives_a_replica_a_fresh_disk_and_keeps_the_old_one_whatever_the_scope() {
    for ns in [cluster().namespace().with("trash", "off"), unguarded().namespace()] {
        let (old, neighbour) = (ns.running_db(2), ns.uid("pod/db-1"));
        ns.holdfast("replace pvc/data-db-0 --dry-run").ok().says("evict pod db-0");
        assert!(!ns.is_kept(&old));
        ns.holdfast(REPLACE).ok().says(&format!("holdfast restore pv/{old}"));
        assert_replaced_once(&ns, &old);
        assert_eq!(ns.uid("pod/db-1"), neighbour);

        let second = ns.volume_of("data-db-0");
        ns.holdfast(&format!("{REPLACE} --again")).ok();
        assert!(ns.is_kept(&second));
    }
}

#[test]
fn restoring_a_whole_namespace_does_not_bring_back_a_replaced_disk() {
    let ns = cluster().namespace();
    let (corrupt, lost) = (ns.running_db(1), crate::trash::kept_claim(&ns, "uploads"));
    ns.holdfast(REPLACE).ok();
    ns.holdfast("restore --all --yes").ok();
    assert_eq!(ns.volume_of("uploads"), lost);
    assert_replaced_once(&ns, &corrupt);
}

#[test]
fn checks_the_disruption_budget_and_the_label_before_it_touches_the_claim() {
    let ns = cluster().namespace();
    let volume = ns.running_db(2);
    ns.create(&json!({"kind": "PodDisruptionBudget", "metadata": {"name": "db"}, "spec": {"minAvailable": 2, "selector": {}}})).ok();
    let before = ns.get("pvc/data-db-0");
    ns.holdfast(REPLACE).fails_with("disruption budget");
    ns.delete("pdb/db").ok();
    assert!(!ns.is_kept(&volume));
    ns.label("sts/db", "holdfast.dev/protect", "true");
    ns.holdfast(REPLACE).fails_with("[protected]");
    assert!(ns.get("pvc/data-db-0") == before && ns.record_of(&volume)["replace"].is_null());

    ns.running_pod("app", "data");
    ns.holdfast("replace pvc/data --yes").fails_with("nothing would make a new one");
}

/// A set with the claims `data` and `wal` on the node `old`, and room on the node `new`.
pub fn on_a_node_to_retire(ns: &Namespace) -> String {
    let (old, placement) = ns.own_node("old");
    let templates = ["data", "wal"].map(|name| claim(name, "local"));
    ns.run(&with(
        statefulset("db", 2, "local"),
        json!({"spec": {"volumeClaimTemplates": templates, "template": {"spec": placement}}}),
    ));
    ns.own_node("new");
    old
}

#[test]
fn several_claims_of_one_replica_go_together_and_one_that_would_strand_it_is_refused() {
    let ns = cluster().namespace();
    let node = on_a_node_to_retire(&ns);
    let old = ["data-db-1", "wal-db-1"].map(|claim| ns.volume_of(claim));
    assert!(ns.delete("pvc/data-db-1").refused_by("claim-needed").contains("`holdfast replace --help`"));
    ns.kubectl(&format!("cordon {node}")).ok();
    ns.holdfast("replace pvc/data-db-1 --yes").fails_with("replace both: holdfast replace pod/db-1");
    ns.holdfast("replace pvc/data-db-0 pvc/wal-db-1 --yes").fails_with("one replica at a time");
    assert!(!old.iter().any(|volume| ns.is_kept(volume)));

    ns.holdfast("replace pvc/data-db-1 pvc/wal-db-1 --yes").ok();
    assert_ne!(ns.wait_phase("pod/db-1", "Running")["spec"]["nodeName"], node);
    old.iter().for_each(|volume| ns.assert_in_trash(volume));
    assert!(ns.hazards().is_empty());
}
