//! Correct changes pass on the first try.

use super::*;

fn running() -> (Namespace<'static>, String) {
    let ns = crate::cluster().namespace();
    sync(&ns, ARGO_CD, &web());
    ns.wait_ready("deploy/web");
    let volume = ns.volume_of("uploads");
    (ns, volume)
}

fn retention(ns: &Namespace, volume: &str) -> Value {
    ns.assert_in_trash(volume);
    ns.record_of(volume)["retentionSeconds"].take()
}

#[test]
fn argo_cd_renames_the_claim_of_a_deployment_that_stays() {
    let (ns, volume) = running();
    assert!(prune(&ns, ARGO_CD, "pvc/uploads").warns("claim-needed").contains("a deployer may delete it"));
    sync(&ns, ARGO_CD, &[claim("files", "standard"), deployment("web", "files")]);
    ns.wait_ready("deploy/web");
    assert_eq!(retention(&ns, &volume), 15 * 60);
}

#[test]
fn flux_deletes_the_claim_before_its_deployment() {
    for deployer in [KUSTOMIZE, HELM] {
        let (ns, volume) = running();
        prune(&ns, deployer, "pvc/uploads").warns("claim-needed");
        prune(&ns, deployer, "deploy/web").ok();
        assert_eq!(retention(&ns, &volume), 15 * 60);
    }
}

#[test]
fn if_the_workload_stays_that_is_a_hazard_and_its_disk_is_kept_in_full() {
    let (ns, volume) = running();
    prune(&ns, ARGO_CD, "pvc/uploads").warns("claim-needed");
    ns.wait_event("DoomedClaim");
    ns.delete("pod").ok();
    assert_eq!(retention(&ns, &volume), 72 * 3600);
}

#[test]
fn a_deployer_is_refused_in_steps_that_can_be_committed() {
    let (ns, volume) = running();
    ns.running_db(1);
    let replica = prune(&ns, KUSTOMIZE, "pvc/data-db-0").refused_by("claim-needed");
    let bound = prune(&ns, KUSTOMIZE, &format!("pv/{volume}")).refused_by("volume-bound");
    ns.label("pvc/uploads", "holdfast.dev/trash", "off");
    let unkept = prune(&ns, KUSTOMIZE, "pvc/uploads").refused_by("claim-needed");
    for refusal in [replica, bound, unkept] {
        assert!(refusal.contains("In one commit") && !refusal.contains("kubectl"), "{refusal}");
    }
}

#[test]
fn a_deployer_is_refused_if_the_trash_has_no_room() {
    let cluster = Cluster::guarded(Setup::default(), config(json!({"maxPerNamespace": 1})));
    let ns = cluster.namespace();
    pruned(&ns, "earlier");
    sync(&ns, ARGO_CD, &web());
    let volume = ns.volume_of("uploads");
    ns.wait_marked(&volume);
    assert!(prune(&ns, ARGO_CD, "pvc/uploads").refused_by("claim-needed").contains("trash is full"));
    assert!(ns.is_marked(&volume) && !ns.is_terminating("pvc/uploads"));
}
