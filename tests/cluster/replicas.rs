//! The replicas of one workload come back together.

use holdfast_support::manifests::*;
use holdfast_support::stand_in::STUCK;
use holdfast_support::{Namespace, eventually, in_parallel, json, stays};

use crate::accidents::auto;
use crate::restore::kill_after_write;

fn volumes(ns: &Namespace) -> [String; 3] {
    ns.wait_ready("sts/db");
    [0, 1, 2].map(|ordinal| ns.volume_of(&format!("data-db-{ordinal}")))
}

/// A set of three under a disruption budget, which was deleted and came back empty. Returns its old volumes.
fn came_back_empty(ns: &Namespace, order: &str) -> [String; 3] {
    let set = with(disposable_set("db", 3, "immediate"), json!({"spec": {"podManagementPolicy": order}}));
    ns.run(&set);
    let old = volumes(ns);
    ns.delete("sts/db").ok();
    old.iter().for_each(|volume| ns.assert_in_trash(volume));
    ns.run(&set);
    let spec = json!({"maxUnavailable": 0, "selector": {"matchLabels": {"app": "db"}}});
    ns.create(&json!({"kind": "PodDisruptionBudget", "metadata": {"name": "db"}, "spec": spec})).ok();
    old
}

fn is_on_an_old_disk(ns: &Namespace, old: &[String]) -> bool {
    ns.list("pvc").iter().any(|claim| old.iter().any(|volume| claim["spec"]["volumeName"] == **volume))
}

#[test]
fn none_starts_on_its_old_disk_while_a_sibling_is_slow_to_stop() {
    let cases = [("OrderedReady", false), ("Parallel", false), ("OrderedReady", true), ("Parallel", true)];
    in_parallel(cases.len(), 2, |case| {
        let (ns, (order, by_team)) = (auto().namespace(), cases[case]);
        let old = came_back_empty(&ns, order);
        ns.grant("edit", "team");
        ns.annotate("pod/db-2", STUCK, "yes");
        let first = ns.uid("pod/db-0");
        let ran = std::thread::scope(|scope| {
            let line = "restore --all --yes";
            let restore = scope.spawn(|| if by_team { ns.holdfast_as("team", line) } else { ns.holdfast(line) });
            eventually("the first to stop", || ns.find("pod/db-0").is_none_or(|pod| pod["metadata"]["uid"] != first));
            stays("none has its old disk", 3, || !is_on_an_old_disk(&ns, &old));
            ns.annotate("pod/db-2", STUCK, json!(null));
            restore.join().unwrap()
        });
        ran.ok().says("past any disruption budget").says("Warning: this takes disks from running pods");
        assert_eq!(volumes(&ns), old);
    });
}

#[test]
fn they_never_run_on_a_mix_after_a_kill_at_any_write() {
    let killed = in_parallel(8, 3, |case| {
        let ns = auto().namespace();
        let old = came_back_empty(&ns, "Parallel");
        let empty = ns.list("pod");
        // Every third write, since the three replicas take the same steps.
        let was_killed = kill_after_write(&ns, "restore --all --yes", 3 * case + 4);
        stays("they do not mix", 1, || {
            let has_old = is_on_an_old_disk(&ns, &old);
            !has_old
                || !ns
                    .list("pod")
                    .iter()
                    .any(|pod| empty.iter().any(|was| was["metadata"]["uid"] == pod["metadata"]["uid"]))
        });
        ns.holdfast("restore --all --yes").ok();
        assert_eq!(volumes(&ns), old);
        was_killed
    });
    assert!(killed.iter().all(|killed| *killed), "{killed:?}");
}

#[test]
fn one_replica_alone_keeps_to_its_budget() {
    let ns = auto().namespace();
    came_back_empty(&ns, "Parallel");
    ns.holdfast("restore pvc/data-db-0 --yes").fails_with("disruption budget db");
}

#[test]
fn restoring_only_some_draws_a_warning_that_names_the_others() {
    let ns = auto().namespace();
    came_back_empty(&ns, "Parallel");
    ns.holdfast("restore pvc/data-db-0 pvc/data-db-1 --dry-run").ok().says("back together, add pvc/data-db-2");
    assert_eq!(ns.holdfast("restore --all --dry-run").ok().stderr, "");
}

#[test]
fn the_server_lets_go_of_a_claim_that_an_abandoned_restore_holds() {
    let ns = crate::trash::hasty().namespace();
    ns.create(&with(claim("data", ""), json!({"metadata": {"finalizers": ["holdfast.dev/restoring"]}}))).ok();
    ns.delete("pvc/data").ok();
    ns.wait_gone("pvc/data");
}
