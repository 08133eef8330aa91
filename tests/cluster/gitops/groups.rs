//! The claims of one workload return together, and expire together.

use holdfast_support::stand_in::STUCK;

use super::*;

#[test]
fn a_set_that_had_been_scaled_down_returns_without_the_replica_that_it_gave_up() {
    let (ns, set) = (cluster().namespace(), |replicas| disposable_set("db", replicas, "immediate"));
    sync(&ns, ARGO_CD, &[set(4)]);
    ns.wait_ready("sts/db");
    let given_up = ns.volume_of("data-db-3");
    sync(&ns, ARGO_CD, &[set(3)]);
    ns.assert_in_trash(&given_up);
    let volumes = pruned_database(&ns, &set(3));

    sync(&ns, ARGO_CD, &[set(4)]);
    (0..3).for_each(|ordinal| assert_is_back(&ns, &format!("data-db-{ordinal}"), &volumes[ordinal]));
    assert!(ns.volume_of("data-db-3") != given_up && ns.hazards().is_empty());
}

#[test]
fn the_rest_of_a_set_whose_first_replica_never_gets_ready_can_be_extended_and_purged() {
    let (ns, set) = (cluster().namespace(), disposable_set("db", 3, "immediate"));
    let volumes = pruned_database(&ns, &set);
    sync(
        &ns,
        ARGO_CD,
        &[with(set.clone(), json!({"spec": {"template": {"metadata": {"annotations": {STUCK: "yes"}}}}}))],
    );
    assert_is_back(&ns, "data-db-0", &volumes[0]);
    ns.holdfast("trash extend --all --for 2d").ok();
    assert!(volumes[1..].iter().all(|volume| ns.record_of(volume)["retentionSeconds"].as_u64() > Some(86_400)));

    ns.wait("pod/db-0", |_| true);
    ns.patch("sts/db", json!({"spec": {"minReadySeconds": 3600}})).ok();
    ns.wait("sts/db", |set| set["status"]["observedGeneration"] == 2);
    ns.annotate("pod/db-0", STUCK, Value::Null);
    ns.delete("sts/db").ok();
    volumes.iter().for_each(|volume| ns.assert_in_trash(volume));
    ns.holdfast("trash purge --all --yes --wait").ok();
    assert!(!volumes.iter().any(|volume| ns.has_disk(volume)));
    sync(&ns, ARGO_CD, &[set]);
    ns.wait_ready("sts/db");
}

#[test]
fn a_deployments_claims_return_together_and_one_beside_a_shared_claim_that_stayed() {
    let ns = cluster().namespace();
    let app = [
        claim("data", "immediate"),
        claim("wal", "immediate"),
        workload("Deployment", "web", &["data", "wal", "shared"]),
    ];
    let app = app.map(|it| of("web", it));
    ns.bound_claim("shared");
    let remove = || {
        let volumes = ["data", "wal"].map(|claim| aged(&ns, claim));
        ["deploy/web", "pvc/wal", "pvc/data"].iter().for_each(|object| drop(prune(&ns, HELM, object).ok()));
        volumes.iter().for_each(|volume| ns.assert_in_trash(volume));
        volumes
    };
    sync(&ns, HELM, &app);
    let [data, wal] = remove();
    sync(&ns, HELM, &[sized(app[1].clone(), "2Gi"), app[0].clone(), app[2].clone()]);
    assert_is_back(&ns, "data", &data);
    assert_is_back(&ns, "wal", &wal);

    remove();
    ns.holdfast("trash purge pvc/wal --yes --wait").ok();
    sync(&ns, HELM, &app);
    assert_ne!(ns.volume_of("data"), data);
    assert!(replacements(&ns).concat().ends_with("it belongs with the disk of claim wal, which is not kept"));
}

#[test]
fn a_young_disk_lasts_as_long_as_its_group_and_waits_for_a_set_that_is_back() {
    let cluster = Cluster::guarded(Setup::default(), config(json!({"scope": "auto", "retention": "2m"})));
    let ns = cluster.namespace();
    let set = statefulset("db", 3, "immediate");
    sync(&ns, HELM, std::slice::from_ref(&set));
    ns.wait_ready("sts/db");
    let volumes = [0, 1, 2].map(|ordinal| aged(&ns, &format!("data-db-{ordinal}")));
    // The first disk is kept for the whole retention, and the others for the seconds that they have lived.
    ns.label("pvc/data-db-0", "holdfast.dev/trash", "all");
    for object in ["sts/db", "pvc/data-db-0", "pvc/data-db-1", "pvc/data-db-2"] {
        prune(&ns, HELM, object).ok();
    }
    let retention = |volume: &String| ns.record_of(volume)["retentionSeconds"].as_u64().unwrap();
    eventually("them to get one deadline", || volumes.iter().all(|volume| retention(volume) > 100));

    sync(&ns, HELM, &[with(set, json!({"spec": {"minReadySeconds": 3600}}))]);
    assert_is_back(&ns, "data-db-0", &volumes[0]);
    let overdue = json!({"releasedAt": Timestamp::now() - std::time::Duration::from_secs(130)});
    for volume in &volumes[1..] {
        ns.patch(&format!("pv/{volume}"), trash_record(&with(ns.record_of(volume), overdue.clone()))).ok();
    }
    cluster.wait_for_controllers();
    ns.patch("sts/db", json!({"spec": {"minReadySeconds": 0}})).ok();
    (1..3).for_each(|ordinal| assert_is_back(&ns, &format!("data-db-{ordinal}"), &volumes[ordinal]));
}
