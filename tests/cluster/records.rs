//! What a decision leaves behind, and what it must not.

use holdfast_support::manifests::*;
use holdfast_support::{Cluster, Setup, eventually, json, stays, text};

use crate::cluster;

#[test]
fn a_refusal_leaves_a_record_a_metric_and_one_event_that_names_the_user() {
    let ns = cluster().namespace();
    let volume = ns.running_db(1);
    for _ in 0..20 {
        ns.delete("pvc/data-db-0").refused_by("claim-needed");
    }
    let mut record = ns.audit().pop().unwrap();
    for varying in ["time", "uid", "durationMicros", "message"] {
        assert!(record.as_object_mut().unwrap().remove(varying).is_some(), "{varying}");
    }
    let expected = json!({
        "schema": "holdfast.dev/audit/v1", "user": "developer", "caller": "127.0.0.1",
        "operation": "DELETE", "resource": "persistentvolumeclaims",
        "namespace": ns.name, "name": "data-db-0", "objectUid": ns.uid("pvc/data-db-0"), "dryRun": false, "mode": "enforce",
        "decision": "deny", "rules": ["claim-needed"],
        "volume": {"name": volume, "size": "1Gi", "driver": "stand-in.test", "handle": volume, "fate": "in-use"},
    });
    assert_eq!(record, expected);
    assert!(cluster().server().metric("decisions_total", &["rule=\"claim-needed\"", "decision=\"deny\""]) >= 20.0);
    assert!(text(&ns.wait_event("Refused")["message"]).starts_with("developer: [claim-needed]"));
    ns.kubectl("describe pvc/data-db-0").ok().says("Refused");
    assert_eq!(ns.events().len(), 1);

    let response = cluster().server().review("/validate", &claim_deletion_review(&ns.get("pvc/data-db-0")));
    assert_eq!(
        json!([response["auditAnnotations"]["decision"], response["auditAnnotations"]["rules"]]),
        json!(["deny", "claim-needed"])
    );
}

#[test]
fn a_dry_run_gets_its_verdict_and_writes_nothing() {
    let ns = cluster().namespace().with("mode", "warn").with("trash", "all");
    let volume = ns.running_db(1);
    ns.wait_marked(&volume);
    let before = [ns.get("pvc/data-db-0"), ns.get(&format!("pv/{volume}"))];
    ns.delete_dry("pvc/data-db-0").warns("claim-needed");
    ns.delete_dry(&ns.object()).warns("cascade");
    ns.cluster.wait_for_controllers();
    assert!([ns.get("pvc/data-db-0"), ns.get(&format!("pv/{volume}"))] == before && ns.events().is_empty());
    assert_eq!(ns.audit().pop().unwrap()["dryRun"], true);
}

#[test]
fn a_review_sent_straight_to_the_port_with_another_uid_learns_nothing_and_writes_nothing() {
    let ns = cluster().namespace().with("mode", "warn").with("trash", "all");
    let volume = ns.running_pod("secret-name", "data");
    ns.wait_marked(&volume);
    let objects = [
        ("pvc/data".to_owned(), "persistentvolumeclaims"),
        (format!("pv/{volume}"), "persistentvolumes"),
        (ns.object(), "namespaces"),
    ];
    let before = objects.clone().map(|(object, _)| ns.get(&object));
    for (live, (_, resource)) in before.iter().zip(&objects) {
        let forged = with(
            live.clone(),
            json!({"metadata": {"uid": "guess", "annotations": {"holdfast.dev/approve-deletion": "guess"}}}),
        );
        let review = with(claim_deletion_review(&forged), json!({"request": {"resource": {"resource": resource}}}));
        assert_eq!(cluster().server().review("/validate", &review), json!({"uid": "direct", "allowed": true}));
    }
    ns.cluster.wait_for_controllers();
    assert!(objects.clone().map(|(object, _)| ns.get(&object)) == before && ns.events().is_empty());
}

#[test]
fn no_secret_from_a_pods_environment_reaches_either_log() {
    let ns = cluster().namespace();
    let secret = json!({"spec": {"containers": [{"name": "app", "image": IMAGE, "env": [{"name": "PASSWORD", "value": "s3cr3t-value"}]}]}});
    ns.bound_claim("data");
    ns.terminating_claim("going");
    ns.create(&with(pod("refused", &["going"]), secret.clone())).refused_by("claim-terminating");
    ns.create(&with(pod("app", &["data"]), secret.clone())).ok();
    ns.wait_phase("pod/app", "Running");
    ns.delete("pvc/data").refused_by("claim-in-use");
    ns.delete("pod/app?gracePeriodSeconds=0").warns("force-delete");
    let undecodable = pod_creation_review(&ns.name, &with(secret, json!({"spec": {"volumes": "s3cr3t-value"}})));
    let server = cluster().server();
    assert_eq!(server.connect().post("/validate", undecodable.to_string().as_bytes()).unwrap().0, 400);
    assert!(ns.audit().len() >= 4);
    assert!(!(server.process.stdout() + &server.process.stderr()).contains("s3cr3t"));
}

#[test]
fn a_volume_that_waits_in_the_trash_is_not_read() {
    let cluster = Cluster::guarded(Setup::default(), json!({"trash": {"undoAfter": "10s"}}));
    let (ns, server) = (cluster.namespace(), cluster.server());
    let volume = ns.bound_claim("data");
    ns.create(&claim("retained", "retained")).ok();
    let retained = ns.volume_of("retained");
    ns.set("trash", "all");
    ns.delete("pvc/data").warns("trash");
    ns.delete("pvc/retained").ok();
    ns.wait_for_clock(&volume);
    eventually("its KeptVolume", || ns.find(&format!("kept/{volume}")).is_some());
    // This one has no clock to start, so only the watch can tell the loop that it is done with.
    ns.assert_in_trash(&retained);
    ns.wait_event("DiskKept");
    ns.wait(&format!("kept/{retained}"), |view| view["status"]["state"] == "retained");
    let reads = || server.requests("get", "persistentvolumes");
    let settled = reads();
    stays("the look that was due for undoing the keep is not taken", 10, || reads() == settled);
}

#[test]
fn each_review_costs_only_the_reads_that_decide_it() {
    // No claim ever terminates for long here, and no set lacks a pod, so the repair loop reads none of these.
    let cluster = Cluster::guarded(Setup::default(), json!({}));
    let ns = cluster.namespace();
    [ns.running_db(1), ns.running_pod("app", "data")].iter().for_each(|volume| ns.wait_marked(volume));
    // A new replica has no look left over from the time when the set was starting.
    cluster.start_server();
    let server = cluster.server();
    let counts = || {
        let reviews = server.metric("decisions_total", &[]);
        [
            reviews,
            server.requests("get", "persistentvolumeclaims"),
            server.requests("list", "pods"),
            server.requests("list", "deployments"),
        ]
    };
    let cost = |action: &dyn Fn()| {
        let before = counts();
        action();
        std::array::from_fn::<_, 4, _>(|index| (counts()[index] - before[index]) as u32)
    };
    assert_eq!(cost(&|| drop(ns.create(&idle_pod("plain", &[])).ok())), [0, 0, 0, 0]);
    assert_eq!(
        cost(&|| drop(server.review("/validate", &pod_creation_review(&ns.name, &pod("plain", &[]))))),
        [1, 0, 0, 0]
    );
    assert_eq!(cost(&|| drop(ns.create(&idle_pod("two", &["data", "other"])).ok())), [1, 2, 0, 0]);
    assert_eq!(cost(&|| drop(ns.delete("pvc/data-db-0").refused_by("claim-needed"))), [1, 1, 0, 0]);
    assert_eq!(cost(&|| drop(ns.delete("pvc/data").refused_by("claim-in-use"))), [1, 1, 1, 1]);
    ns.approve("pvc/data");
    assert_eq!(cost(&|| drop(ns.delete_dry("pvc/data").ok())), [1, 1, 0, 1], "only to find its workload's trash label");

    ns.create(&claim("unbound", "")).ok();
    assert_eq!(cost(&|| drop(ns.delete_dry("pvc/unbound").ok()))[2], 0);
    let job = ns.create(&with(job("job", "none"), json!({"spec": {"suspend": true}}))).ok();
    ns.create(&with(claim("scratch", "immediate"), controlled_by(&job))).ok();
    ns.volume_of("scratch");
    let collector = ns.as_user("system:serviceaccount:kube-system:generic-garbage-collector", &[]);
    assert_eq!(cost(&|| drop(collector.delete_dry("pvc/scratch").ok()))[2], 0);
}
