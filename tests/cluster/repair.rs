//! The repair loop. `make bench` measures how soon each repair comes.

use holdfast_support::manifests::*;
use holdfast_support::process::free_port;
use holdfast_support::proxy::Fault;
use holdfast_support::stand_in::STUCK;
use holdfast_support::stranding::{Stranding, back_off, is_stranded, on_a_deleted_node, wait_for_recovery};
use holdfast_support::{Cluster, Namespace, Value, eventually, in_parallel, json, text};

use crate::{NODE_GRACE, behind_proxy, cluster, unguarded};

const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";

fn repairs(ns: &Namespace) -> Vec<Value> {
    ns.audit().into_iter().filter(|record| record["operation"] == "REPAIR").collect()
}

/// Waits until both repairs have been made for damage that is done now. Earlier damage has been looked at by then.
fn wait_for_later_repairs() {
    let ns = cluster().namespace();
    ns.create(&with(claim("unbound", "none"), json!({"metadata": {"annotations": {SELECTED_NODE: "long-gone"}}}))).ok();
    Stranding::VanishedClaim.strand(&ns);
    for reason in ["RepairStrandedSet", "RepairDeadSelectedNode"] {
        ns.wait_event(reason);
    }
}

/// A retry that the controller had already scheduled can heal a set by luck. `scenario` then returns false, as
/// it has shown nothing, and is set up again. A set that nothing heals fails its test at once.
fn unless_lucky(scenario: impl Fn() -> bool) {
    assert!((0..4).any(|_| scenario()), "the scenario never strands its set");
}

#[test]
fn without_holdfast_each_of_these_stays_stranded_until_the_fix_that_scan_prints() {
    let scenario = |case: usize| {
        let ns = unguarded().namespace();
        match Stranding::ALL.get(case) {
            Some(way) => way.strand(&ns),
            None => _ = on_a_deleted_node(&ns),
        }
        // Once a later set has its pod, the controllers have had their turn at this one.
        ns.cluster.namespace().run(&statefulset("later", 1, "standard"));
        let found = ns.holdfast("scan -o json").json();
        if !is_stranded(&ns) {
            return false;
        }
        assert_eq!(found["hazards"][0]["hazard"], if case < 3 { "stranded-set" } else { "dead-selected-node" });
        ns.shell(&text(&found["hazards"][0]["fix"])).ok();
        wait_for_recovery(&ns);
        true
    };
    in_parallel(4, 4, |case| unless_lucky(|| scenario(case)));
}

#[test]
fn a_stranded_set_is_woken_once_and_nothing_else_about_it_moves() {
    let scenario = |way: Stranding| {
        let ns = cluster().namespace();
        way.strand(&ns);
        let watched = |set: Value| json!([set["spec"], set["metadata"]["generation"], set["status"]["updateRevision"]]);
        let before = watched(ns.get("sts/db"));
        wait_for_recovery(&ns);
        assert_eq!(before, watched(ns.get("sts/db")));
        if repairs(&ns).is_empty() {
            return false;
        }
        ns.wait_event("RepairStrandedSet");
        assert_eq!(repairs(&ns).iter().map(|record| &record["rules"][0]).collect::<Vec<_>>(), ["stranded-set"]);
        true
    };
    in_parallel(3, 3, |case| unless_lucky(|| scenario(Stranding::ALL[case])));
    assert!(cluster().server().metric("repairs_total", &["hazard=\"stranded-set\""]) >= 3.0);
}

#[test]
fn a_wake_restarts_no_running_pod_and_is_no_drift() {
    unless_lucky(|| {
        let ns = cluster().namespace();
        let manifest = cluster().plane.sandbox.write("db.json", statefulset("db", 2, "standard").to_string());
        ns.kubectl(&format!("apply --server-side -f {manifest}")).ok();
        ns.wait_ready("sts/db");
        let running = ns.get("pod/db-0");
        back_off(&ns, 1);
        ns.let_go("pvc/data-db-1");
        ns.wait_ready("sts/db");
        assert_eq!(ns.get("pod/db-0"), running);
        ns.kubectl(&format!("diff --server-side -f {manifest}")).ok();
        !repairs(&ns).is_empty()
    });
}

#[test]
fn a_claim_on_a_deleted_node_is_freed_and_its_pod_runs_elsewhere() {
    let ns = cluster().namespace();
    let deleted = on_a_deleted_node(&ns);
    eventually("the claim to be freed", || !is_stranded(&ns));
    assert!(deleted.elapsed() >= NODE_GRACE);
    assert_eq!(ns.wait_phase("pod/db-0", "Running")["spec"]["nodeName"], format!("{}-b", ns.name));
    ns.wait_event("RepairDeadSelectedNode");
    assert_eq!(repairs(&ns).len(), 1);
}

#[test]
fn the_scheduler_is_reminded_of_a_freed_claim_that_it_has_not_taken_up() {
    let ns = cluster().namespace();
    ns.create(&with(claim("data", "none"), json!({"metadata": {"annotations": {SELECTED_NODE: "long-gone"}}}))).ok();
    let claim = ns.wait("pvc/data", |claim| claim["metadata"]["annotations"]["holdfast.dev/woken-at"].is_string());
    assert!(claim["metadata"]["annotations"][SELECTED_NODE].is_null());
}

#[test]
fn a_node_that_returns_and_a_bound_claim_are_left_alone() {
    let ns = cluster().namespace();
    let (node, _) = ns.own_node("a");
    ns.create(&with(claim("unbound", "none"), json!({"metadata": {"annotations": {SELECTED_NODE: node}}}))).ok();
    ns.bound_claim("bound");
    ns.annotate("pvc/bound", SELECTED_NODE, "long-gone");
    ns.delete(&format!("node/{node}")).ok();
    let is_untouched =
        || ns.list("pvc").iter().all(|claim| claim["metadata"]["annotations"][SELECTED_NODE].is_string());
    ns.own_node("a");
    wait_for_later_repairs();
    assert!(is_untouched());
}

#[test]
fn a_repair_that_does_not_help_backs_off() {
    let ns = cluster().namespace();
    // No claim can be made from this template, so the set waits on one for ever.
    let broken = with(claim("data", "none"), json!({"metadata": {"labels": {"not a label": "x"}}}));
    ns.create(&with(statefulset("db", 1, "none"), json!({"spec": {"volumeClaimTemplates": [broken]}}))).ok();
    eventually("a third attempt", || repairs(&ns).len() >= 3);
    let times: Vec<jiff::Timestamp> =
        repairs(&ns).iter().map(|record| text(&record["time"]).parse().unwrap()).collect();
    let pause = |after: usize| times[after + 1].duration_since(times[after]).as_secs();
    assert!(pause(0) >= 5 && pause(1) >= 10, "{times:?}");
}

#[test]
fn a_set_that_waits_for_another_reason_is_not_woken() {
    let ns = cluster().namespace();
    ns.create(&with(
        statefulset("db", 3, "immediate"),
        json!({"spec": {"template": {"metadata": {"annotations": {STUCK: ""}}}}}),
    ))
    .ok();
    ns.create(&with(statefulset("slow", 2, "immediate"), json!({"spec": {"minReadySeconds": 600}}))).ok();
    wait_for_later_repairs();
    assert!(repairs(&ns).is_empty());
}

#[test]
fn nothing_is_written_in_audit_or_off_mode() {
    let stranded = in_parallel(4, 4, |case| {
        let ns = cluster().namespace().with("mode", ["audit", "off"][case % 2]);
        if case < 2 {
            Stranding::VanishedClaim.strand(&ns);
        } else {
            on_a_deleted_node(&ns);
        }
        ns
    });
    wait_for_later_repairs();
    for ns in &stranded {
        assert!(is_stranded(ns) && ns.events().is_empty());
        ns.set("mode", "warn");
    }
    stranded.iter().for_each(wait_for_recovery);
}

#[test]
fn it_heals_what_happened_while_it_was_down_or_not_watching_and_two_replicas_repair_once() {
    let cluster = Cluster::bare(behind_proxy());
    let strand_all = || {
        in_parallel(3, 3, |case| {
            let ns = cluster.namespace();
            Stranding::ALL[case].strand(&ns);
            ns
        })
    };
    let heal = |stranded: &[Namespace]| stranded.iter().for_each(wait_for_recovery);

    let (stranded, unbound) = (strand_all(), cluster.namespace());
    on_a_deleted_node(&unbound);
    cluster.install(
        json!({"config": {"repair": {"wakeStatefulSets": false, "clearSelectedNode": false, "nodeGrace": "1s"}}}),
    );
    // The first way cannot heal by luck.
    stranded[0].wait_event("StrandedSet");
    unbound.wait_event("DeadSelectedNode");
    let still_stranded = || stranded.iter().filter(|ns| is_stranded(ns)).count() as f64;
    eventually("the gauge to count them", || {
        cluster.server().metric("hazards", &["\"stranded-set\""]) == still_stranded()
    });
    assert_eq!(cluster.server().metric("repairs_total", &[]), 0.0);

    let damaged = still_stranded() + 1.0;
    cluster.stop_server();
    cluster.prepare(json!({"config": {"repair": {"nodeGrace": "1s"}}}));
    let second = cluster.launch(free_port(), &cluster.certificate_flags(), None);
    cluster.start_server();
    heal(&stranded);
    unbound.wait_ready("sts/db");
    let made = cluster.server().metric("repairs_total", &[]) + second.metric("repairs_total", &[]);
    assert!((2.0..=damaged).contains(&made), "{made} repairs of {damaged}");
    drop(second);

    // A watch on claims that hangs in silence, and then watches of every kind that keep expiring.
    let faults: [fn(&str) -> Fault; 2] = [
        |request| if request.contains("persistentvolumeclaims?watch") { Fault::Stall } else { Fault::None },
        |request| if request.contains("watch=true") { Fault::ExpiredWatch } else { Fault::None },
    ];
    for fault in faults {
        cluster.proxy().inject(fault);
        cluster.proxy().listener.cut();
        heal(&strand_all());
    }
}
