//! `claim-needed`, `claim-in-use` and `claim-terminating`: what must be refused.

use holdfast_support::manifests::*;
use holdfast_support::stand_in::STUCK;
use holdfast_support::{eventually, in_parallel, json, wait_for};

use crate::{cluster, stable, unguarded};

#[test]
fn without_holdfast_the_replica_comes_back_on_an_empty_disk() {
    let ns = unguarded().namespace();
    let volume = ns.running_db(1);
    ns.delete("pvc/data-db-0").passes_quietly();
    ns.delete("pod/db-0").ok();
    ns.wait_gone(&format!("pv/{volume}"));
    assert!(!ns.has_disk(&volume));
}

#[test]
fn rejects_deleting_the_claim_of_a_running_replica_which_then_restarts_on_its_volume() {
    let ns = cluster().namespace();
    ns.run(&statefulset("db", 1, "standard"));
    let volume = ns.volume_of("data-db-0");
    insta::assert_snapshot!(stable(&ns.delete("pvc/data-db-0").refused_by("claim-needed")));
    ns.restart("db-0");
    assert_eq!(ns.volume_of("data-db-0"), volume);
    assert!(ns.has_disk(&volume));
}

#[test]
fn rejects_a_wanted_ordinal_that_has_no_pod() {
    let ns = cluster().namespace();
    ns.bound_claim("data-db-1");
    let never_ready = json!({"spec": {"template": {"metadata": {"annotations": {STUCK: ""}}}}});
    ns.create(&with(statefulset("db", 2, "immediate"), never_ready)).ok();
    ns.wait("pod/db-0", |_| true);
    assert!(ns.find("pod/db-1").is_none());
    assert!(ns.delete("pvc/data-db-1").refused_by("claim-needed").contains("replica 1"));
}

#[test]
fn rejects_by_ordinals_start_and_accepts_the_names_around_it() {
    let ns = cluster().namespace();
    ns.run(&with(statefulset("db", 2, "immediate"), json!({"spec": {"ordinals": {"start": 5}}})));
    for wanted in ["data-db-5", "data-db-6"] {
        ns.delete(&format!("pvc/{wanted}")).refused_by("claim-needed");
    }
    for other in ["data-db-0", "data-db-4", "data-db-7", "data-db-05", "logs-db-5", "x-data-db-5"] {
        ns.bound_claim(other);
        ns.delete(&format!("pvc/{other}")).passes_into_the_trash();
    }
}

#[test]
fn rejects_the_claim_of_orphaned_pods_from_the_first_moment() {
    let ns = cluster().namespace();
    ns.running_db(1);
    // The finalizer keeps the set for a try in each phase: while its pod still names it, and once that is an orphan.
    ns.hold("sts/db");
    ns.delete("sts/db?propagationPolicy=Orphan").passes_quietly();
    eventually("the pod to be an orphan", || {
        ns.delete("pvc/data-db-0").refused_by("claim-in-use");
        ns.get("pod/db-0")["metadata"]["ownerReferences"].is_null()
    });
    ns.delete("pvc/data-db-0").refused_by("claim-in-use");
    ns.let_go("sts/db");
    ns.wait_gone("sts/db");
    insta::assert_snapshot!(stable(&ns.delete("pvc/data-db-0").refused_by("claim-in-use")));
}

#[test]
fn rejects_the_claim_of_a_pod_whose_owner_only_looks_built_in() {
    let ns = cluster().namespace();
    ns.bound_claim("data");
    let owner = json!({"apiVersion": "apps.example.com/v1", "kind": "StatefulSet", "name": "db", "uid": "1", "controller": true});
    ns.create(&with(pod("db-0", &["data"]), json!({"metadata": {"ownerReferences": [owner]}}))).ok();
    ns.delete("pvc/data").refused_by("claim-in-use");
}

#[test]
fn rejects_the_claim_of_a_deployment_between_two_pods() {
    let ns = cluster().namespace();
    ns.bound_claim("uploads");
    ns.create(&with(deployment("web", "uploads"), json!({"spec": {"paused": true}}))).ok();
    assert!(ns.list("pod").is_empty());
    assert!(ns.delete("pvc/uploads").refused_by("claim-needed").contains("Deployment web"));
}

#[test]
fn rejects_the_claim_of_a_cronjob_until_it_is_suspended() {
    let ns = cluster().namespace();
    ns.bound_claim("backups");
    let spec = json!({"schedule": "0 0 29 2 *", "jobTemplate": {"spec": job("", "backups")["spec"]}});
    ns.create(&json!({"kind": "CronJob", "metadata": {"name": "backup"}, "spec": spec})).ok();
    ns.delete("pvc/backups").refused_by("claim-needed");
    ns.patch("cronjob/backup", json!({"spec": {"suspend": true}})).ok();
    ns.delete("pvc/backups").warns("trash");
}

#[test]
fn rejects_the_claims_of_a_job_and_a_daemonset_until_they_are_deleted() {
    let ns = cluster().namespace();
    for (object, manifest) in [("job/a", job("a", "of-a")), ("ds/b", workload("DaemonSet", "b", &["of-b"]))] {
        let claim = format!("of-{}", &object[object.len() - 1..]);
        ns.bound_claim(&claim);
        ns.create(&manifest).ok();
        wait_for("a pod", || ns.list("pod").into_iter().find(|pod| pod.to_string().contains(&claim)));
        assert!(ns.delete(&format!("pvc/{claim}")).refused_by("claim-in-use").contains("Delete the workload first"));
        ns.delete(&format!("{object}?propagationPolicy=Background")).ok();
        ns.delete(&format!("pvc/{claim}")).warns("trash");
    }
}

#[test]
fn rejects_a_claim_that_a_pod_has_but_its_template_never_had() {
    let ns = cluster().namespace();
    ns.bound_claim("injected");
    ns.run(&with(workload("Deployment", "web", &[]), json!({"spec": {"replicas": 0}})));
    ns.patch("deploy/web", json!({"spec": {"paused": true, "replicas": 1}})).ok();
    // As if a mutating webhook had added the volume: the pod is the ReplicaSet's, and unlike its template.
    let made = wait_for("a pod", || ns.list("pod").pop());
    let owner = json!({"metadata": {"ownerReferences": made["metadata"]["ownerReferences"], "labels": made["metadata"]["labels"]}});
    ns.scale("deploy/web", 2).ok();
    ns.wait_ready("deploy/web");
    let costly = json!({"metadata": {"annotations": {"controller.kubernetes.io/pod-deletion-cost": "1000"}}});
    ns.create(&with(pod("injected", &["injected"]), costly)).ok();
    ns.wait_phase("pod/injected", "Running");
    ns.patch("pod/injected", owner).ok();
    ns.delete("pvc/injected").refused_by("claim-in-use");
}

#[test]
fn rejects_the_needed_part_of_a_delete_all_and_of_a_collection_delete() {
    let ns = cluster().namespace();
    ns.running_db(2);
    ns.bound_claim("unused");
    ns.kubectl("delete pvc --all").exits(1).says("needs claim data-db-0").says("needs claim data-db-1");
    ns.wait_gone("pvc/unused");
    assert!(ns.delete("pvc").refused_by("claim-needed").contains("claim data-db-"));
    assert!(!ns.is_terminating("pvc/data-db-0") && !ns.is_terminating("pvc/data-db-1"));
}

#[test]
fn rejects_a_pod_created_the_instant_after_its_claim_began_terminating_every_time() {
    let ns = cluster().namespace();
    let refusals = in_parallel(100, 4, |n| {
        ns.terminating_claim(&format!("data-{n}"));
        ns.create(&pod(&format!("app-{n}"), &["missing", &format!("data-{n}")])).refused_by("claim-terminating")
    });
    insta::assert_snapshot!(stable(&refusals[0]));
}

#[test]
fn rejects_a_claim_deleted_the_instant_after_its_pod_was_created_every_time() {
    let ns = cluster().namespace();
    in_parallel(40, 8, |n| {
        ns.create(&with(claim(&format!("data-{n}"), ""), json!({"spec": {"volumeName": format!("none-{n}")}}))).ok();
        ns.create(&idle_pod(&format!("app-{n}"), &[&format!("data-{n}")])).ok();
        ns.delete(&format!("pvc/data-{n}")).refused_by("claim-in-use");
    });
}

#[test]
fn rejects_a_volume_that_is_tied_to_an_empty_zone_or_an_unready_node() {
    let ns = cluster().namespace();
    let (node, _) = ns.own_node("a");
    ns.patch(
        &format!("node/{node}/status"),
        json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}),
    )
    .ok();
    for (claim, key, value) in
        [("zonal", "topology.kubernetes.io/zone", "empty"), ("local", "kubernetes.io/hostname", &node)]
    {
        let volume = ns.running_pod(claim, claim);
        ns.patch(&format!("pv/{volume}"), json!({"spec": {"nodeAffinity": pinned_to(key, value)}})).ok();
        ns.delete(&format!("pvc/{claim}")).refused_by("claim-in-use");
    }
}

#[test]
fn a_node_that_has_lost_its_drivers_label_is_not_dead() {
    let (ns, key) = (cluster().namespace(), "disks.example.com/node");
    let [(node, placement), (neighbour, _)] = ["a", "b"].map(|suffix| ns.own_node(suffix));
    [&node, &neighbour].iter().for_each(|name| ns.label(&format!("node/{name}"), key, name.as_str()));
    let tied = json!({"spec": {"nodeAffinity": pinned_to(key, &node)}});
    ns.create(&with(volume(&ns.name, &ns.name, "1Gi"), tied)).ok();
    ns.run(&with(statefulset("db", 1, &ns.name), json!({"spec": {"template": {"spec": placement}}})));
    let hazard = || ns.hazards().into_iter().find(|found| found["object"]["name"] == ns.name).unwrap();

    ns.label(&format!("node/{node}"), key, json!(null));
    ns.delete("pvc/data-db-0").refused_by("claim-needed");
    assert_eq!(hazard()["hazard"], "unlabelled-node");
    ns.shell(hazard()["fix"].as_str().unwrap()).ok().says("db-0");

    ns.delete(&format!("node/{node}")).ok();
    assert_eq!(hazard()["hazard"], "dead-node-volume");
    ns.delete("pvc/data-db-0").warns("claim-needed");
    assert_eq!(ns.record_of(&ns.name)["givenUp"], "dead-node");
}
