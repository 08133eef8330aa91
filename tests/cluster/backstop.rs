//! The admission policy that holds disks while no replica is up, and the marks that it goes by.

use holdfast_support::manifests::*;
use holdfast_support::process::free_port;
use holdfast_support::proxy::Fault;
use holdfast_support::{Cluster, Namespace, Setup, Shared, Value, eventually, in_parallel, items, json, stays, text};

const TRASH: &str = "holdfast.dev/trash";

fn installed(trash: Value) -> Cluster {
    let cluster = Cluster::guarded(Setup::default(), json!({"trash": with(json!({"scope": "auto"}), trash)}));
    eventually("the policy to be in force", || cluster.namespace_named("default").holdfast("check").code == 0);
    cluster
}

fn up() -> Namespace<'static> {
    static CLUSTER: Shared = Shared::new(|| installed(json!({"maxPerNamespace": 2})));
    CLUSTER.get().namespace()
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
    ns.holdfast("check").says("The backstop is in force").fails_with("Holdfast is down");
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
    ns.cluster.wait_for_controllers();
    assert!(next.list("kept").is_empty());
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
fn a_volume_that_is_deleted_before_its_claim_is_held_as_if_no_replica_had_seen_it() {
    for is_protected in [false, true] {
        let ns = up().with("mode", "warn");
        let volume = covered_claim(&ns, "data");
        ns.label("pvc/data", "holdfast.dev/protect", is_protected.to_string());
        eventually("it to be kept ahead", || ns.is_kept(&volume) == is_protected);
        ns.delete(&format!("pv/{volume}")).warns("volume-bound");
        eventually("the backstop to take over", || !ns.is_kept(&volume));
        ns.label("pvc/data", "holdfast.dev/protect", json!(null));
        assert!(ns.delete("pvc/data").warns("trash").contains("is held by the backstop"));
        ns.wait_for_clock(&volume);
        ns.holdfast("restore pvc/data --yes").ok();
        assert_is_back(&ns, "data");
        assert!(ns.has_disk(&volume));
    }
}

#[test]
fn a_workload_that_goes_unseen_and_a_read_or_write_that_fails_lose_no_marked_disk() {
    let cluster = Cluster::guarded(crate::behind_proxy(), json!({"mode": "warn", "trash": {"scope": "off"}}));
    let ns = cluster.namespace();
    let volumes = ["unseen", "unlisted", "unwritten"].map(|name| {
        let volume = ns.bound_claim(name);
        ns.run(&with(deployment(name, name), json!({"metadata": {"labels": {TRASH: "all"}}})));
        volume
    });
    volumes.iter().for_each(|volume| ns.wait_marked(volume));
    cluster.stop_server();
    ns.delete("deploy/unseen").ok();
    cluster.start_server();
    let status = ns.holdfast("status -o json").ok().json();
    assert_eq!(status["totals"]["kept"]["count"], 3);
    ns.delete("pvc/unseen").passes_into_the_trash();

    for (name, failing) in [("unlisted", "/deployments?"), ("unwritten", "PATCH /api/v1/persistentvolumes")] {
        cluster.proxy().inject(move |request| if request.contains(failing) { Fault::Status(500) } else { Fault::None });
        ns.delete(&format!("pvc/{name}")).warns("trash");
        assert_eq!(ns.audit().iter().rfind(|record| record["name"] == name).unwrap()["volume"]["fate"], "kept");
        cluster.proxy().heal();
        ns.delete(&format!("deploy/{name}")).ok();
    }
    volumes.iter().for_each(|volume| ns.assert_in_trash(volume));
}

#[test]
fn a_claim_with_more_labels_than_its_volume_can_hold_is_kept_and_restored() {
    let ns = up();
    let mut labels: Value = (0..3000).map(|n| (format!("{n}-{}", "k".repeat(50)), "v".repeat(50))).collect();
    labels["tier"] = json!("gold");
    ns.create(&with(claim("data", "immediate"), json!({"metadata": {"labels": labels}}))).ok();
    let volume = ns.volume_of("data");
    ns.wait_marked(&volume);
    ns.delete("pvc/data").passes_into_the_trash();
    ns.assert_restores("data", &volume);
    assert_eq!(ns.get("pvc/data")["metadata"]["labels"]["tier"], "gold");
}

#[test]
fn reviews_that_no_deletion_follows_take_no_room() {
    let ns = up();
    let volumes = ["a", "b", "real"].map(|name| ns.bound_claim(name));
    for name in ["pvc/a", "pvc/b"] {
        ns.cluster.server().review("/validate", &claim_deletion_review(&ns.get(name)));
    }
    assert!(ns.is_kept(&volumes[0]) && ns.is_kept(&volumes[1]));
    ns.delete("pvc/real").passes_into_the_trash();
}

#[test]
fn a_disk_that_falls_due_while_the_replica_hangs_or_the_api_server_is_down_gets_more_time() {
    let cluster = installed(json!({"scope": "all", "retention": "5s"}));
    let ns = cluster.namespace();
    let outlast = |expiry: jiff::Timestamp| eventually("it to fall due", || jiff::Timestamp::now() > expiry);
    for name in ["hung", "down"] {
        let volume = crate::trash::kept_claim(&ns, name);
        let released: jiff::Timestamp = text(&ns.record_of(&volume)["releasedAt"]).parse().unwrap();
        let well_past = released + jiff::SignedDuration::from_secs(9);
        if name == "hung" {
            cluster.server().process.signal("STOP");
            outlast(well_past);
            cluster.server().process.signal("CONT");
        } else {
            cluster.plane.restart_api_server(|| outlast(well_past));
        }
        // A disk that falls due afterwards goes, which shows that the replica is expiring again.
        cluster.wait_until_reached();
        ns.wait_destroyed(&crate::trash::kept_claim(&ns, "later"));
        assert!(ns.is_kept(&volume) && ns.has_disk(&volume), "{name}");
    }
}

/// What `helm uninstall` removes, as far as these tests install it. The hook's Job runs under its own account.
fn uninstall(ns: &Namespace, after: &str) {
    let (cluster, home) = (ns.cluster, ns.within("holdfast"));
    let token = json!({"token": cluster.plane.token("holdfast", "holdfast-uninstall")});
    let kubeconfig = cluster.plane.kubeconfig(&cluster.plane.url, token, "holdfast");
    let chart = cluster.chart();
    let arguments = items(&chart.all("Job").next().unwrap()["spec"]["template"]["spec"]["containers"][0]["args"]);
    let hook = arguments.iter().map(text).collect::<Vec<_>>().join(" ").replace("72h", after);
    let run_hook = || ns.holdfast(&format!("{hook} --kubeconfig {kubeconfig}")).ok();
    run_hook().says("stays as it is");
    cluster.stop_server();
    for object in [
        "validating/holdfast",
        "mutating/holdfast",
        "crd/keptvolumes.holdfast.dev",
        "cm/holdfast",
        "policy/holdfast-server",
        "binding/holdfast-server",
    ] {
        home.delete(object).ok();
    }
    run_hook().says("holds disks until");
    ns.wait_gone("crd/keptvolumes.holdfast.dev");
    for kind in ["clusterrole", "clusterrolebinding", "sa"] {
        eventually("the hook's account to go", || home.find(&format!("{kind}/holdfast-uninstall")).is_none());
    }
}

#[test]
fn after_an_uninstall_the_backstop_holds_for_a_new_install_and_otherwise_until_its_time_is_over() {
    let cluster = installed(json!({}));
    let [early, late] = [cluster.namespace(), cluster.namespace()];
    let volumes = [&early, &late].map(|ns| covered_claim(ns, "data"));
    uninstall(&early, "1h");
    delete_namespace(&early);
    assert_eq!(states(&early), ["held"]);
    cluster.install(json!({}));
    early.assert_restores("data", &volumes[0]);
    eventually("the policy to hold for good again", || early.holdfast("check").code == 0);

    uninstall(&late, "1s");
    delete_namespace(&late);
    late.wait_destroyed(&volumes[1]);
}

#[test]
fn lifting_the_backstop_puts_what_it_holds_in_the_trash() {
    let cluster = installed(json!({}));
    let (ns, gone) = (cluster.namespace(), cluster.namespace());
    let (live, held) = (covered_claim(&ns, "data"), covered_claim(&gone, "data"));
    ns.holdfast("backstop lift --yes").fails_with("backstop.enabled=false");
    uninstall(&ns, "72h");
    delete_namespace(&gone);
    ns.holdfast("backstop lift --yes").ok();
    assert!(!ns.is_marked(&live) && ns.find("policy/holdfast").is_none());
    gone.assert_restores("data", &held);
}

#[test]
fn no_mark_undoes_a_purge() {
    let ns = up();
    let volume = ns.running_pod("app", "data");
    ns.wait_marked(&volume);
    ns.give_up("data");
    ns.holdfast("trash purge pvc/data --yes").ok();
    ns.cluster.wait_for_controllers();
    assert!(!ns.is_marked(&volume));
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
    eventually("check to notice", || ns.holdfast("check").stderr.contains("backstop is not in force"));
    cluster.install(json!({"config": {"trash": {"scope": "auto"}}, "backstop": {"enabled": false}}));
    eventually("the mark to go", || !ns.is_marked(&volume));
    ns.holdfast("check").ok().says("The backstop is off");
}

#[test]
fn the_recipe_for_a_teardown_leaves_no_disk_mark_copy_or_policy() {
    let cluster = installed(json!({"secrets": true}));
    let (ns, earlier) = (cluster.namespace_named("shop"), cluster.namespace());
    let volumes = [
        covered_claim(&ns, "live"),
        covered_claim(&ns, "kept"),
        covered_claim(&ns, "protected"),
        covered_claim(&earlier, "held"),
    ];
    assert!(ns.kubectl("delete pv,pvc --all --dry-run=server").stderr.contains("holdfast trash purge --help"));
    ns.create(&json!({"kind": "Secret", "metadata": {"name": "db"}, "stringData": {"password": "old"}})).ok();
    let reads_it =
        json!({"spec": {"containers": [{"name": "app", "image": IMAGE, "envFrom": [{"secretRef": {"name": "db"}}]}]}});
    ns.create(&with(idle_pod("app", &["live"]), reads_it)).ok();
    ns.delete("secret/db").ok();
    eventually("a copy", || !ns.within("holdfast").list("secret").is_empty());
    ns.delete("pod/app").ok();
    let staying = covered_claim(&cluster.namespace(), "data");
    ns.delete("pvc/kept").ok();
    ns.label("pvc/protected", "holdfast.dev/protect", "true");
    eventually("it to be kept ahead", || ns.is_kept(&volumes[2]));
    cluster.stop_server();
    delete_namespace(&earlier);

    for line in crate::recipe("operations.md", "## Tearing a cluster down", "shop") {
        // The tests install the chart's objects without Helm.
        if line.starts_with("helm uninstall") {
            uninstall(&ns, "72h");
            eventually("the webhooks to go", || ns.delete_dry("pvc/live").is_ok());
        } else {
            ns.shell(&line).ok();
        }
    }
    volumes.iter().for_each(|volume| ns.wait_destroyed(volume));
    assert!(!ns.get(&format!("pv/{staying}"))["metadata"].to_string().contains("holdfast.dev"));
    assert!(["secret", "policy", "binding"].iter().all(|kind| ns.within("holdfast").list(kind).is_empty()));
}
