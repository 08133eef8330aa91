//! What the registrations alone do, while no replica answers.

use holdfast_support::manifests::*;
use holdfast_support::{Cluster, Setup, eventually, json, text};

use crate::OPERATOR;

#[test]
fn only_a_persons_deletion_of_data_fails_closed() {
    let cluster =
        Cluster::guarded(Setup::default(), json!({"exempt": {"users": ["*:disk-operator"], "groups": ["db.admin?"]}}));
    let (ns, lenient) = (cluster.namespace(), cluster.namespace().with("mode", "warn"));
    let disk = ns.running_db(1);
    let volume = format!("pv/{disk}");
    lenient.running_db(1);
    lenient.bound_claim("labelled");
    let labelled = ["pvc/labelled".to_owned(), "sts/db".into(), lenient.object()];
    labelled.iter().for_each(|object| lenient.label(object, "holdfast.dev/protect", "true"));
    ns.terminating_claim("going");
    ns.wait_marked(&disk);
    cluster.stop_server();

    ns.delete("pvc/data-db-0").fails_closed();
    ns.delete(&volume).fails_closed();
    ns.as_user("system:serviceaccount:kube-system:some-tool", &["dbXadmins"]).delete("pvc/data-db-0").fails_closed();
    labelled.iter().for_each(|object| lenient.delete(object).fails_closed());
    ns.holdfast("check").fails_with("Holdfast is down");

    for trusted in [
        ns.as_user(OPERATOR, &[]),
        ns.as_user("dba", &["db.admins"]),
        ns.as_user("system:kube-controller-manager", &[]),
        ns.as_user("system:serviceaccount:kube-system:generic-garbage-collector", &[]),
    ] {
        trusted.delete_dry("pvc/data-db-0").ok();
        trusted.delete_dry(&volume).ok();
        trusted.within(&lenient.name).delete_dry("pvc/labelled").ok();
    }
    lenient.delete_dry("pvc/data-db-0").ok();
    lenient.delete("sts/db?propagationPolicy=Orphan").ok();
    ns.delete("pvc/going").ok();
    ns.create(&pod("late", &["going"])).ok();
    ns.let_go("pvc/going");
    ns.restart("db-0");

    ns.run(&disposable_set("cache", 2, "immediate"));
    let released = format!("pv/{}", ns.volume_of("data-cache-1"));
    ns.scale("sts/cache", 1).ok();
    ns.wait_gone(&released);
    ns.label("pvc/data-db-0", "holdfast.dev/protect", "true");
    ns.label("sts/db", "holdfast.dev/protect", "true");
    ns.delete(&ns.object()).ok();
    ns.wait_gone(&ns.object());
    assert!(ns.has_disk(&disk));

    // An approval that was written meanwhile has no stamp, and approving again must give it one.
    let later = cluster.namespace();
    later.running_pod("app", "data");
    later.running_pod("other", "other");
    later.approve("pvc/data");
    later.holdfast("approve pvc/other").ok().says("does not count");
    cluster.start_server();
    let refusal = later.delete("pvc/data").refused_by("claim-in-use");
    assert!(refusal.contains("Its approval has no stamp"));
    later.shell(refusal.rsplit("repeat: ").next().unwrap()).ok();
    later.delete_dry("pvc/data").ok();
    later.delete("pvc/other").refused_by("claim-in-use");
    later.holdfast("approve pvc/other").ok();
    later.delete("pvc/other").ok();

    // A stamp can be backdated only while nothing overwrites it.
    cluster.stop_server();
    later.annotate("pvc/data", "holdfast.dev/approved-by", "developer");
    later.annotate("pvc/data", "holdfast.dev/approved-at", "2020-01-01T00:00:00Z");
    cluster.start_server();
    let refusal = later.delete("pvc/data").refused_by("claim-in-use");
    assert!(refusal.contains("Its approval has lapsed"));
    later.shell(refusal.rsplit("repeat: ").next().unwrap()).ok();
    later.delete("pvc/data").ok();
    later.holdfast("check").ok();
}

#[test]
fn nothing_fails_closed_under_another_global_mode_unless_asked_for() {
    let cluster = Cluster::guarded(Setup::default(), json!({"mode": "warn"}));
    let (ns, other) = (cluster.namespace().with("mode", "enforce").with("protect", "true"), cluster.namespace());
    let volume = format!("pv/{}", ns.running_db(1));
    other.running_db(1);
    ns.delete("pvc/data-db-0").refused_by("protected");
    cluster.stop_server();
    for object in ["pvc/data-db-0", &volume, &ns.object()] {
        ns.delete_dry(object).ok();
    }

    cluster.install(json!({"config": {"mode": "warn"}, "webhook": {"failClosed": true}}));
    cluster.stop_server();
    ns.delete("pvc/data-db-0").fails_closed();
    other.delete("pvc/data-db-0").ok();
}

#[test]
fn a_replica_that_hangs_costs_a_terminating_namespace_a_short_review_and_no_disk() {
    let cluster = Cluster::guarded(Setup::timed(), json!({"trash": {"scope": "auto"}}));
    let healthy = cluster.launch(holdfast_support::process::free_port(), &cluster.certificate_flags(), None);
    healthy.wait_until_ready();
    let ns = cluster.namespace();
    let volumes = ["a", "b", "c"].map(|name| ns.bound_claim(name));
    volumes.iter().for_each(|volume| ns.wait_marked(volume));
    // Every review goes to this one.
    cluster.server().process.signal("STOP");
    ns.delete(&ns.object()).passes_quietly();
    ns.wait_gone(&ns.object());
    volumes.iter().for_each(|volume| ns.assert_in_trash(volume));

    let metrics = String::from_utf8_lossy(&ns.bytes("/metrics")).into_owned();
    let timed_out = |webhook: &str| {
        holdfast_support::server::sum_metric(
            &metrics,
            "apiserver_admission_webhook_fail_open_count",
            &[&format!("\"{webhook}.")],
        )
    };
    assert_eq!(["claims-of-namespace", "claims-trusted"].map(timed_out), [3.0, 0.0]);
    let webhooks = cluster.chart().one("ValidatingWebhookConfiguration")["webhooks"].clone();
    let is_short = |webhook: &holdfast_support::Value| {
        webhook["name"] == "claims-of-namespace.holdfast.dev" && webhook["timeoutSeconds"] == 2
    };
    assert!(holdfast_support::items(&webhooks).iter().any(is_short));
}

#[test]
fn the_commands_still_go_by_the_installed_config_after_the_glass_is_broken() {
    let cluster = Cluster::guarded(Setup::default(), json!({"trash": {"retention": "30d"}}));
    let ns = cluster.namespace();
    let volume = ns.running_db(1);
    cluster.stop_server();
    ns.kubectl("delete validatingwebhookconfiguration holdfast").ok();
    assert_eq!(
        ns.holdfast("status -o json").ok().says("validating webhooks are missing").json()["config"],
        "installed"
    );
    ns.holdfast("replace pvc/data-db-0 --yes").ok();
    assert_eq!(ns.record_of(&volume)["retentionSeconds"], 30 * 86_400);
}

#[test]
fn a_person_cannot_orphan_a_kept_disk_while_no_replica_answers() {
    let cluster = Cluster::guarded(Setup::default(), json!({"trash": {"scope": "auto"}}));
    let ns = cluster.namespace();
    let [kept, retained] = ["kept", "retained"].map(|name| ns.bound_claim(name));
    ns.patch(&format!("pv/{retained}"), json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}})).ok();
    ns.kubectl("delete pvc kept retained").ok();
    [&kept, &retained].into_iter().for_each(|volume| ns.assert_in_trash(volume));
    cluster.stop_server();
    ns.delete(&format!("pv/{kept}")).fails_closed();
    ns.delete(&format!("pv/{retained}")).ok();
    ns.holdfast("trash purge pvc/kept --yes --wait").ok();
    ns.wait_destroyed(&kept);
}

#[test]
fn what_fell_due_during_an_outage_can_still_be_restored_after_it() {
    let cluster = Cluster::guarded(
        Setup::default(),
        json!({"trash": {"scope": "all", "retention": "4s", "minRetention": "30s"}}),
    );
    let ns = cluster.namespace();
    let [wanted, unwanted] = ["wanted", "unwanted"].map(|name| ns.bound_claim(name));
    ns.kubectl("delete pvc wanted unwanted").ok();
    [&wanted, &unwanted].into_iter().for_each(|volume| ns.assert_in_trash(volume));
    cluster.stop_server();
    let released: jiff::Timestamp = text(&ns.record_of(&wanted)["releasedAt"]).parse().unwrap();
    eventually("both to fall due", || jiff::Timestamp::now().duration_since(released).as_secs() > 6);
    cluster.start_server();
    // A disk that falls due afterwards goes, which shows that the replica is expiring again.
    ns.wait_destroyed(&crate::trash::kept_claim(&ns, "later"));
    assert!(ns.has_disk(&wanted) && ns.has_disk(&unwanted));
    ns.grant("edit", "team");
    ns.holdfast_as("team", "restore pvc/wanted --yes").ok();
    ns.wait_destroyed(&unwanted);
    assert_eq!(ns.volume_of("wanted"), wanted);
}

#[test]
fn every_command_says_first_that_holdfast_is_down_and_what_holds_meanwhile() {
    let cluster = Cluster::guarded(Setup::default(), json!({}));
    let (ns, lenient) = (cluster.namespace(), cluster.namespace().with("mode", "warn"));
    ns.wait_marked(&ns.bound_claim("data"));
    ns.grant("edit", "alice");
    ns.grant("view", "bob");
    let deletion = |ns: &holdfast_support::Namespace, user: &str| {
        let status =
            if user.is_empty() { ns.holdfast("status -o json") } else { ns.holdfast_as(user, "status -o json") };
        let row = status.ok().json()["claims"][0].take();
        json!([row["deletion"], row["fate"]])
    };
    assert_eq!(deletion(&ns, ""), json!(["allow", "kept"]));
    ns.holdfast("scan").ok();
    ns.holdfast("check -n kube-system").fails_with("leaves namespace kube-system alone");

    cluster.stop_server();
    // With no kubelet for its image, the chart's Deployment stands for one whose replicas have all crashed.
    let scaled_away = json!({"spec": {"replicas": 0}});
    cluster.plane.admin.within("holdfast").apply(&with(cluster.chart().one("Deployment").clone(), scaled_away));
    let uncovered = lenient.bound_claim("data");
    for user in ["alice", "bob"] {
        assert_eq!(ns.holdfast_as(user, "scan -o json").exits(1).json()["hazards"][0]["hazard"], "holdfast-down");
        assert!(ns.holdfast_as(user, "status").ok().stdout.starts_with("Holdfast is down"));
        assert_eq!(deletion(&ns, user)[0], "deny");
    }
    assert!(ns.holdfast("explain pvc/data").ok().says("would be refused").stdout.starts_with("Holdfast is down"));
    assert_eq!(ns.holdfast("scan -n kube-system -o json").exits(1).json()["hazards"][0]["hazard"], "holdfast-down");
    ns.shell(&text(&ns.hazards()[0]["fix"])).ok();

    assert_eq!(deletion(&ns, ""), json!(["deny", "kept"]));
    ns.delete("pvc/data").fails_closed();
    assert_eq!(deletion(&lenient, ""), json!(["allow", "destroyed"]));
    lenient.delete("pvc/data").ok();
    lenient.wait_destroyed(&uncovered);
}
