//! Modes, per-rule actions and their precedence.

use holdfast_support::manifests::*;
use holdfast_support::{Cluster, Setup, json, text};

use crate::cluster;

const MARK: &str = "holdfast.dev/terminating-claims";

#[test]
fn warn_mode_allows_warns_annotates_and_keeps_the_volume() {
    let ns = cluster().namespace().with("mode", "warn");
    let volume = ns.running_db(1);
    ns.delete("pvc/data-db-0").warns("claim-needed");
    let claim = ns.wait("pvc/data-db-0", |claim| {
        claim["metadata"]["annotations"]["holdfast.dev/deletion-requested-by"] == "developer"
    });
    assert!(text(&claim["metadata"]["annotations"]["holdfast.dev/deletion-reason"]).starts_with("[claim-needed]"));
    assert_eq!(ns.policy_of(&volume), "Retain");

    let generated = json!({"metadata": {"name": null, "generateName": "app-", "annotations": {"team": "db"}}});
    for manifest in [pod("plain", &["data-db-0"]), with(pod("", &["data-db-0"]), generated)] {
        let reply = ns.create(&manifest);
        assert_eq!(reply.body["metadata"]["annotations"][MARK], "data-db-0");
        assert_eq!(reply.body["metadata"]["annotations"]["team"], manifest["metadata"]["annotations"]["team"]);
        reply.warns("claim-terminating");
    }
    assert!(ns.create(&pod("innocent", &["other"])).passes_quietly()["metadata"]["annotations"].is_null());
}

#[test]
fn audit_mode_only_logs() {
    let ns = cluster().namespace().with("mode", "audit").with("trash", "all");
    let volume = ns.running_db(1);
    let deleted = ns.delete("pvc/data-db-0").passes_quietly();
    assert!(ns.create(&pod("late", &["data-db-0"])).passes_quietly()["metadata"]["annotations"].is_null());
    ns.cluster.wait_for_controllers();
    assert!(
        ns.get("pvc/data-db-0")["metadata"] == deleted["metadata"] && !ns.is_kept(&volume) && ns.events().is_empty()
    );
    let would_refuse: Vec<_> = ns.audit().into_iter().filter(|record| record["ifEnforced"] == "deny").collect();
    let mut seen: Vec<_> =
        would_refuse.iter().map(|record| json!([record["mode"], record["decision"], record["rules"][0]])).collect();
    seen.dedup();
    assert_eq!(seen, [json!(["audit", "allow", "claim-needed"]), json!(["audit", "allow", "claim-terminating"])]);
}

#[test]
fn off_mode_stays_out_of_it_and_a_misspelt_mode_is_the_global_one() {
    let ns = cluster().namespace().with("mode", "Off");
    let volume = ns.running_db(1);
    ns.delete_dry("pvc/data-db-0").refused_by("claim-needed");
    ns.set("mode", "off");
    ns.delete("pvc/data-db-0").passes_quietly();
    ns.create(&pod("late", &["data-db-0"])).passes_quietly();
    assert!(!ns.is_kept(&volume));
}

#[test]
fn kube_system_and_holdfasts_own_namespace_are_never_intercepted() {
    for name in ["kube-system", "holdfast"] {
        let ns = cluster().namespace_named(name);
        let volume = ns.running_db(1);
        ns.label("pvc/data-db-0", "holdfast.dev/protect", "true");
        ns.delete(&format!("pv/{volume}")).passes_quietly();
        ns.delete("pvc/data-db-0").passes_quietly();
        ns.patch(&format!("pv/{volume}"), json!({"metadata": {"finalizers": null}})).passes_quietly();
        assert_eq!(ns.audit(), [json!(null); 0]);
    }
}

#[test]
fn a_rules_action_is_capped_by_the_mode_which_a_namespace_may_raise() {
    let rules = json!({"claim-needed": "warn", "claim-terminating": "warn", "volume-bound": false, "force-delete": "deny", "cascade": "deny"});
    let cluster = Cluster::guarded(Setup::default(), json!({"mode": "audit", "rules": rules}));
    let ns = cluster.namespace();
    let volume = ns.running_db(1);
    ns.delete_dry("pvc/data-db-0").passes_quietly();
    ns.set("mode", "warn");
    ns.delete_dry("pvc/data-db-0").warns("claim-in-use");

    ns.set("mode", "enforce");
    ns.delete_dry("pvc/data-db-0").refused_by("claim-in-use");
    ns.delete_dry(&format!("pv/{volume}")).passes_quietly();
    let refusals = [
        ns.delete("pod/db-0?gracePeriodSeconds=0").refused_by("force-delete"),
        ns.delete(&ns.object()).refused_by("cascade"),
    ];
    insta::assert_snapshot!(crate::stable(&refusals.join("\n")));
    ns.terminating_claim("going");
    assert_eq!(ns.create(&pod("late", &["going"])).ok()["metadata"]["annotations"][MARK], "going");

    ns.run(&disposable_set("cache", 1, "immediate"));
    ns.shell(ns.scale("sts/cache", 0).refused_by("cascade").rsplit("by name: ").next().unwrap()).ok();
    ns.scale("sts/cache", 0).passes_quietly();
}
