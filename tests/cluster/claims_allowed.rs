//! `claim-needed`, `claim-in-use` and `claim-terminating`: what must pass on the first try.

use holdfast_support::manifests::*;
use holdfast_support::stand_in::STUCK;
use holdfast_support::{Namespace, json};

use crate::{cluster, stable};

#[track_caller]
fn assert_no_objection(ns: &Namespace) {
    let mut records = ns.audit();
    records.retain(|record| record["operation"] != "TRASH");
    assert!(!records.is_empty());
    assert!(records.iter().all(|record| record["decision"] == "allow" && record["rules"] == json!([])), "{records:#?}");
}

#[test]
fn accepts_a_claim_at_once_after_a_scale_down() {
    let ns = cluster().namespace();
    ns.running_db(4);
    // The set removes its pods from the top, so with db-3 stuck the others are not even terminating.
    ns.annotate("pod/db-3", STUCK, "");
    ns.scale("sts/db", 1).passes_quietly();
    for ordinal in 1..4 {
        ns.delete(&format!("pvc/data-db-{ordinal}")).passes_into_the_trash();
    }
    ns.delete("pvc/data-db-0").refused_by("claim-needed");
}

#[test]
fn accepts_a_claim_at_once_after_its_workload_is_deleted_or_scaled_to_zero() {
    for way in ["Background", "Foreground", "to zero"] {
        let ns = cluster().namespace();
        ns.running_db(1);
        ns.bound_claim("uploads");
        ns.run(&deployment("web", "uploads"));
        for (workload, claim) in [("sts/db", "pvc/data-db-0"), ("deploy/web", "pvc/uploads")] {
            match way {
                "to zero" => ns.scale(workload, 0).passes_quietly(),
                policy => ns.delete(&format!("{workload}?propagationPolicy={policy}")).passes_quietly(),
            };
            ns.delete(claim).passes_into_the_trash();
            ns.wait_gone(claim);
        }
    }
}

#[test]
fn accepts_helm_uninstall() {
    let ns = cluster().namespace();
    ns.helm_release(4, &[claim("uploads", "immediate"), deployment("web", "uploads")]).ok();
    ns.wait_ready("deploy/web");
    ns.helm(4, "uninstall app").ok();
    ns.wait_gone("pvc/uploads");
    assert_no_objection(&ns);
}

#[test]
fn accepts_a_helm_upgrade_that_renames_a_claim_and_keeps_the_old_disk() {
    let ns = cluster().namespace();
    ns.helm_release(4, &[claim("old", "immediate"), deployment("web", "old")]).ok();
    ns.wait_ready("deploy/web");
    let volume = ns.volume_of("old");
    // The new claim never binds, so the old pod is certain to be running when Helm deletes its claim.
    ns.helm_release(4, &[claim("new", "none"), deployment("web", "new")]).ok().says("no longer names it");
    assert!(ns.is_terminating("pvc/old") && ns.is_kept(&volume));
}

#[test]
fn accepts_a_claim_that_a_statefulsets_new_template_drops() {
    let ns = cluster().namespace();
    ns.bound_claim("cache");
    ns.run(&with(workload("StatefulSet", "db", &["cache"]), json!({"spec": {"updateStrategy": {"type": "OnDelete"}}})));
    ns.delete("pvc/cache").refused_by("claim-needed");
    ns.patch("sts/db", json!({"spec": {"template": {"spec": {"volumes": []}}}})).ok();
    insta::assert_snapshot!(stable(&ns.delete("pvc/cache").warns("claim-in-use")));
}

#[test]
fn accepts_the_deletion_of_a_namespace_full_of_running_things() {
    let ns = cluster().namespace();
    let volumes = [ns.running_db(2), ns.running_pod("bare", "scratch")];
    ns.delete(&ns.object()).warns("cascade");
    ns.delete("pvc/scratch").passes_into_the_trash();
    ns.wait_gone(&ns.object());
    volumes.iter().for_each(|volume| ns.assert_in_trash(volume));
    assert!(ns.audit().iter().all(|record| record["decision"] != "deny"));
}

#[test]
fn accepts_what_retention_policies_delete() {
    let ns = cluster().namespace();
    ns.run(&disposable_set("db", 2, "immediate"));
    ns.scale("sts/db", 1).ok();
    ns.wait_gone("pvc/data-db-1");
    ns.delete("sts/db").ok();
    ns.wait_gone("pvc/data-db-0");
    let records = ns.audit();
    let collected: Vec<_> = records.iter().filter(|record| record["resource"] == "persistentvolumeclaims").collect();
    assert!(collected.len() >= 2 && collected.iter().all(|record| record["rules"] == json!([])), "{collected:#?}");
}

#[test]
fn accepts_an_ephemeral_volume_going_with_its_pod_and_not_before() {
    let ns = cluster().namespace().with("trash", "all").with("protect", "true");
    let scratch =
        json!({"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": claim("", "immediate")["spec"]}}});
    ns.create(&with(pod("app", &[]), json!({"spec": {"volumes": [scratch]}}))).passes_quietly();
    let volume = ns.volume_of("app-scratch");
    ns.delete_dry("pvc/app-scratch").refused_by("claim-in-use");
    ns.delete("pod/app").ok();
    ns.wait_gone(&format!("pv/{volume}"));
}

#[test]
fn accepts_the_claims_of_finished_pods() {
    let ns = cluster().namespace();
    for (name, phase) in [("done", "Succeeded"), ("crashed", "Failed")] {
        ns.running_pod(name, name);
        ns.finish(name, phase);
        ns.delete(&format!("pvc/{name}")).passes_into_the_trash();
        ns.delete(&format!("pvc/{name}")).passes_quietly();
    }
}

#[test]
fn accepts_a_pod_made_before_its_claim_or_naming_what_cannot_be_one() {
    let ns = cluster().namespace();
    ns.create(&pod("app", &["later"])).passes_quietly();
    ns.bound_claim("later");
    ns.wait_phase("pod/app", "Running");
    ns.terminating_claim("going");
    ns.create(&pod("odd", &["going?x=1", "going/status", "x/../going", "..", "go ing", "%67oing", "é\n"]))
        .passes_quietly();
}

#[test]
fn accepts_the_local_disk_of_a_deleted_node() {
    let ns = cluster().namespace();
    let (node, there) = ns.own_node("a");
    ns.run(&with(statefulset("db", 1, "local"), json!({"spec": {"template": {"spec": there}}})));
    let volume = format!("pv/{}", ns.volume_of("data-db-0"));
    ns.delete("pvc/data-db-0").refused_by("claim-needed");
    ns.delete(&format!("node/{node}")).ok();
    ns.delete_dry(&volume).warns("volume-bound");
    insta::assert_snapshot!(stable(&ns.delete("pvc/data-db-0").warns("claim-needed")));
}

#[test]
fn accepts_a_claim_with_no_data_unless_a_replica_needs_it() {
    let ns = cluster().namespace();
    ns.create(&claim("empty", "none")).ok();
    ns.create(&deployment("web", "empty")).ok();
    assert!(ns.delete("pvc/empty").warns("claim-needed").contains("has no volume yet"));

    ns.create(&statefulset("db", 1, "none")).ok();
    ns.wait("pvc/data-db-0", |_| true);
    ns.delete("pvc/data-db-0").refused_by("claim-needed");
    ns.annotate("pvc/data-db-0", "volume.kubernetes.io/selected-node", "long-gone");
    assert!(ns.delete("pvc/data-db-0").warns("claim-needed").contains("node long-gone is gone"));
}

#[test]
fn accepts_a_databases_whole_life_without_a_word() {
    // With the trash on, the last step would say where the disks are.
    let ns = cluster().namespace().with("trash", "off");
    let (first, there) = ns.own_node("a");
    ns.run(&with(statefulset("db", 2, "standard"), json!({"spec": {"template": {"spec": there}}})));
    let volume = format!("pv/{}", ns.volume_of("data-db-0"));
    ns.patch("pvc/data-db-0", json!({"spec": {"resources": {"requests": {"storage": "2Gi"}}}})).passes_quietly();
    ns.patch(&volume, json!({"spec": {"capacity": {"storage": "2Gi"}}})).passes_quietly();
    ns.patch("pvc/data-db-0/status", json!({"status": {"capacity": {"storage": "2Gi"}}})).passes_quietly();
    let (second, _) = ns.own_node("b");
    let drained = ns.kubectl(&format!("drain {first} --ignore-daemonsets --pod-selector app=db")).ok();
    assert!(!drained.stderr.contains('['), "{drained:?}");
    ns.wait("pod/db-1", |pod| pod["spec"]["nodeName"] == second);
    ns.kubectl("rollout restart sts/db").ok();
    ns.wait_ready("sts/db");
    ns.scale("sts/db", 3).passes_quietly();
    ns.wait_ready("sts/db");
    assert_eq!(ns.kubectl("delete sts/db pvc/data-db-0 pvc/data-db-1 pvc/data-db-2").ok().stderr, "");
    ns.wait_gone(&volume);

    assert_no_objection(&ns);
    let reviewed =
        |r: &holdfast_support::Value| r["operation"] == if r["resource"] == "pods" { "CREATE" } else { "DELETE" };
    assert!(ns.audit().iter().all(reviewed), "what cannot offend is not sent");
    assert!(ns.events().is_empty());
}
