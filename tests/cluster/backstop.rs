//! The admission policy that holds disks while no replica is up, and the marks that it goes by.

use std::sync::LazyLock;

use holdfast_support::manifests::*;
use holdfast_support::process::free_port;
use holdfast_support::{Cluster, Namespace, Setup, Value, eventually, in_parallel, items, json, stays, text};

const TRASH: &str = "holdfast.dev/trash";

fn installed(trash: Value) -> Cluster {
    let cluster = Cluster::guarded(Setup::default(), json!({"trash": with(json!({"scope": "auto"}), trash)}));
    eventually("the policy to be in force", || cluster.namespace_named("default").holdfast("check").code == 0);
    cluster
}

fn up() -> Namespace<'static> {
    static CLUSTER: LazyLock<Cluster> = LazyLock::new(|| installed(json!({"maxPerNamespace": 2})));
    CLUSTER.namespace()
}

fn covered_claim(ns: &Namespace, name: &str) -> String {
    let metadata = json!({"metadata": {"labels": {"tier": "gold"}, "annotations": {"note": "mine"}}});
    ns.create(&with(claim(name, "immediate"), metadata)).ok();
    let volume = ns.volume_of(name);
    ns.wait_marked(&volume);
    volume
}

#[track_caller]
fn assert_is_back(ns: &Namespace, name: &str) {
    let (volume, claim) = (ns.volume_of(name), ns.get(&format!("pvc/{name}")));
    assert_eq!([&claim["metadata"]["labels"]["tier"], &claim["metadata"]["annotations"]["note"]], ["gold", "mine"]);
    assert_eq!(ns.policy_of(&volume), "Delete");
}

fn delete_namespace(ns: &Namespace) {
    ns.delete(&ns.object()).ok();
    ns.wait_gone(&ns.object());
}

fn states(ns: &Namespace) -> Vec<String> {
    items(&ns.holdfast("trash -o json").ok().json()).iter().map(|row| text(&row["state"])).collect()
}

#[test]
fn a_namespace_that_goes_with_no_replica_up_loses_only_its_scratch() {
    let cluster = installed(json!({}));
    let (ns, audited) = (cluster.namespace().with("retention", "9h"), cluster.namespace().with("mode", "audit"));
    ns.create(&with(claim("scratch", "immediate"), json!({"metadata": {"labels": {"spark-app-selector": "x"}}}))).ok();
    let (scratch, unguarded) = (ns.volume_of("scratch"), audited.bound_claim("data"));
    let volumes = ["a", "b"].map(|name| covered_claim(&ns, name));
    let status = ns.holdfast("status -o json").ok().json();
    assert_eq!(status["totals"]["covered"]["count"], 2);
    assert_eq!(ns.policy_of(&volumes[0]), "Delete");

    cluster.stop_server();
    ns.holdfast("check").says("The backstop is in force").fails_with("does not reach Holdfast");
    in_parallel(2, 2, |n| delete_namespace([&ns, &audited][n]));
    [&scratch, &unguarded].into_iter().for_each(|volume| ns.wait_destroyed(volume));
    assert!(volumes.iter().all(|volume| ns.has_disk(volume)));
    assert_eq!(states(&ns), ["held", "held"]);

    cluster.start_server();
    volumes.iter().for_each(|volume| ns.assert_in_trash(volume));
    assert_eq!(ns.record_of(&volumes[0])["retentionSeconds"], 15 * 60);
    ns.holdfast("restore --all --yes").ok();
    ["a", "b"].into_iter().for_each(|name| assert_is_back(&ns, name));
    assert_eq!(ns.get(&ns.object())["metadata"]["labels"]["holdfast.dev/retention"], "9h");
}

#[test]
fn the_commands_restore_or_purge_a_held_volume_with_no_server() {
    let cluster = installed(json!({}));
    let ns = cluster.namespace();
    let [wanted, unwanted] = ["wanted", "unwanted"].map(|name| covered_claim(&ns, name));
    cluster.stop_server();
    delete_namespace(&ns);
    let hazards = ns.holdfast("scan -A -o json").json();
    let hazards: Vec<&Value> =
        items(&hazards["hazards"]).iter().filter(|found| found["hazard"] == "held-volume").collect();
    assert_eq!(hazards.len(), 2);

    ns.holdfast("trash purge pvc/unwanted --yes --wait").ok();
    ns.wait_destroyed(&unwanted);
    let fix = hazards.iter().find(|found| found["object"]["name"] == wanted).unwrap();
    ns.shell(&format!("{} --yes", text(&fix["fix"]))).ok();
    assert_is_back(&ns, "wanted");

    // The restored claim is covered as well.
    delete_namespace(&ns);
    ns.holdfast("restore --all --yes").ok();
    assert_is_back(&ns, "wanted");
    assert!(ns.volume_of("wanted") == wanted && ns.has_disk(&wanted));
}

#[test]
fn a_volume_that_was_deleted_before_its_claim_is_held_until_it_is_restored_purged_or_expired() {
    let cluster = installed(json!({"scope": "all", "retention": "25s"}));
    let ns = cluster.namespace();
    let [early, late, purged, expired] = ["early", "late", "purged", "expired"].map(|name| covered_claim(&ns, name));
    cluster.stop_server();
    for volume in [&early, &late, &purged, &expired] {
        ns.as_user("system:kube-controller-manager", &[]).delete(&format!("pv/{volume}")).ok();
    }
    delete_namespace(&ns);
    ns.holdfast("restore pvc/early --yes").ok();

    cluster.start_server();
    [&late, &purged, &expired].into_iter().for_each(|volume| ns.wait_for_clock(volume));
    assert_eq!(states(&ns), ["held"; 3]);
    eventually("the gauge", || cluster.server().metric("held_volumes", &[]) == 3.0);
    ns.holdfast("restore pvc/late --yes").ok();
    ns.holdfast("trash purge pvc/purged --yes --wait").ok();
    assert!(ns.has_disk(&expired));
    [&purged, &expired].into_iter().for_each(|volume| ns.wait_destroyed(volume));
    for (name, old) in [("early", &early), ("late", &late)] {
        assert_is_back(&ns, name);
        ns.wait_gone(&format!("pv/{old}"));
        assert!(ns.has_disk(old));
    }
}

#[test]
fn the_next_owner_of_a_namespaces_name_is_not_shown_what_was_held() {
    let cluster = installed(json!({}));
    let ns = cluster.namespace();
    let volume = covered_claim(&ns, "data");
    cluster.stop_server();
    delete_namespace(&ns);
    let next = cluster.namespace_named(&ns.name);
    cluster.start_server();
    next.assert_in_trash(&volume);
    stays("it has no KeptVolume", 3, || next.list("kept").is_empty());
}

#[test]
fn the_mark_follows_the_labels_of_the_claim_its_workload_and_its_namespace() {
    let ns = up();
    let volume = covered_claim(&ns, "data");
    ns.run(&deployment("web", "data"));
    let namespace = ns.object();
    for (object, key, value) in [
        ("pvc/data", TRASH, "off"),
        ("deploy/web", TRASH, "off"),
        (&namespace, TRASH, "off"),
        (&namespace, "holdfast.dev/mode", "off"),
    ] {
        ns.label(object, key, value);
        eventually(&format!("{key} on {object} to take the mark off"), || !ns.is_marked(&volume));
        ns.label(object, key, json!(null));
        ns.wait_marked(&volume);
    }
    ns.label("pvc/data", "tier", "silver");
    ns.wait(&format!("pv/{volume}"), |found| {
        text(&found["metadata"]["annotations"]["holdfast.dev/covered-record"]).contains("silver")
    });
}

#[test]
fn a_scope_that_was_narrowed_a_moment_ago_frees_the_disk() {
    let ns = up();
    let volume = covered_claim(&ns, "data");
    ns.label("pvc/data", TRASH, "off");
    ns.delete("pvc/data").ok();
    ns.wait_destroyed(&volume);
}

#[test]
fn a_full_trash_frees_a_marked_disk() {
    let ns = up();
    let volumes = in_parallel(3, 3, |n| (n, covered_claim(&ns, &format!("data-{n}"))));
    volumes.iter().for_each(|(n, _)| drop(ns.delete(&format!("pvc/data-{n}")).ok()));
    ns.wait_destroyed(&volumes[2].1);
}

#[test]
fn a_volume_that_is_deleted_by_approval_still_goes_with_its_claim() {
    let ns = up();
    let volume = covered_claim(&ns, "data");
    ns.approve(&format!("pv/{volume}"));
    ns.delete(&format!("pv/{volume}")).ok();
    ns.delete("pvc/data").ok();
    ns.wait_destroyed(&volume);
}

#[test]
fn no_mark_undoes_a_purge() {
    let ns = up();
    let volume = ns.running_pod("app", "data");
    ns.wait_marked(&volume);
    ns.give_up("data");
    ns.holdfast("trash purge pvc/data --yes").ok();
    stays("it has no mark", 6, || !ns.is_marked(&volume));
    ns.delete("pod/app").ok();
    ns.wait_destroyed(&volume);
}

#[test]
fn a_replica_that_starts_beside_right_marks_reads_and_writes_no_volume() {
    let cluster = installed(json!({}));
    let ns = cluster.namespace();
    in_parallel(4, 4, |n| covered_claim(&ns, &format!("data-{n}")));
    assert_eq!(cluster.server().requests("patch", "persistentvolumes"), 4.0);
    let second = cluster.launch(free_port(), &cluster.certificate_flags(), None);
    second.wait_until_ready();
    eventually("it to watch", || second.requests("watch", "persistentvolumeclaims") > 0.0);
    stays("it leaves them alone", 5, || {
        second.requests("get", "persistentvolumes") + second.requests("patch", "persistentvolumes") == 0.0
    });
}

#[test]
fn turning_the_backstop_off_takes_the_marks_off() {
    let cluster = installed(json!({}));
    let ns = cluster.namespace();
    let volume = covered_claim(&ns, "data");
    ns.delete("binding/holdfast").ok();
    eventually("check to notice", || ns.holdfast("check").stderr.contains("the backstop is not in force"));
    cluster.install(json!({"config": {"trash": {"scope": "auto"}}, "backstop": {"enabled": false}}));
    eventually("the mark to go", || !ns.is_marked(&volume));
    ns.holdfast("check").ok().says("The backstop is off");
}

#[test]
fn the_recipe_for_a_teardown_leaves_no_disk_with_the_server_gone() {
    let cluster = installed(json!({}));
    let (ns, earlier) = (cluster.namespace_named("shop"), cluster.namespace());
    let volumes = [
        covered_claim(&ns, "live"),
        covered_claim(&ns, "kept"),
        covered_claim(&ns, "protected"),
        covered_claim(&earlier, "held"),
    ];
    assert!(ns.kubectl("delete pv,pvc --all --dry-run=server").stderr.contains("holdfast trash purge --help"));
    ns.delete("pvc/kept").ok();
    ns.label("pvc/protected", "holdfast.dev/protect", "true");
    eventually("it to be kept ahead", || ns.is_kept(&volumes[2]));
    cluster.stop_server();
    delete_namespace(&earlier);

    for line in crate::recipe("operations.md", "## Tearing a cluster down", "shop") {
        // The tests install the chart's objects without Helm.
        if line.starts_with("helm uninstall") {
            let objects = [
                "validating/holdfast",
                "mutating/holdfast",
                "binding/holdfast",
                "policy/holdfast",
                "crd/keptvolumes.holdfast.dev",
            ];
            objects.into_iter().for_each(|object| drop(ns.delete(object).ok()));
            eventually("the webhooks to go", || ns.delete_dry("pvc/live").is_ok());
        } else {
            ns.shell(&line).ok();
        }
    }
    volumes.iter().for_each(|volume| ns.wait_destroyed(volume));
}
