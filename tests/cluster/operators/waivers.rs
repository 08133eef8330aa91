//! An operator may delete its own disks, with no configuration.

use holdfast_support::in_parallel;

use super::*;

#[track_caller]
fn assert_passes_as_the_operator(ns: &Namespace, operator: &Api, claim: &str) {
    let volume = ns.volume_of(claim);
    operator.delete(&format!("pvc/{claim}")).warns("trash");
    assert!(ns.is_kept(&volume));
    assert!(ns.audit().iter().any(|record| record["name"] == claim && record["allowedBy"] == "operator"));
}

#[test]
fn cloudnativepg_scales_down_and_is_refused_another_workloads_claim_and_a_protected_one() {
    let ns = cluster().namespace();
    let (operator, (resource, volume)) = (operator_of(&ns, POSTGRES), postgres(&ns));
    assert_passes_as_the_operator(&ns, &operator, "pg-1");
    operator.delete("pod/pg-1").ok();
    ns.assert_in_trash(&volume);

    ns.running_db(1);
    operator.delete("pvc/data-db-0").refused_by("claim-needed");
    owned_claim(&ns, "pg-2", &resource);
    ns.label("pvc/pg-2", "holdfast.dev/protect", "true");
    operator.delete("pvc/pg-2").refused_by("protected");
}

#[test]
fn crunchy_drops_a_volume_that_its_statefulset_still_names() {
    let ns = cluster().namespace();
    let resource = create(&ns, CRUNCHY, "hippo", json!({}));
    owned_claim(&ns, "wal", &resource);
    ns.run(&with(workload("StatefulSet", "hippo", &["wal"]), controlled_by(&resource)));
    ns.delete_dry("pvc/wal").refused_by("claim-needed");
    assert_passes_as_the_operator(&ns, &operator_of(&ns, CRUNCHY), "wal");
}

#[test]
fn operators_replace_a_member_of_their_statefulset() {
    in_parallel(OVER_SETS.len(), OVER_SETS.len(), |case| {
        let (ns, kind) = (cluster().namespace(), OVER_SETS[case]);
        let (volume, operator) = (set_under(&ns, kind), operator_of(&ns, kind));
        operator_of(&ns, POSTGRES).delete("pvc/data-db-0").refused_by("claim-needed");
        // TiDB deletes the pod first, and sets each volume's policy at every sync.
        let is_tidb = kind.starts_with("Tidb");
        if is_tidb {
            operator.delete("pod/db-0").ok();
        }
        assert_passes_as_the_operator(&ns, &operator, "data-db-0");
        if is_tidb {
            let (tidb, policy) = ("system:serviceaccount:operators:tidbclusters", "persistentVolumeReclaimPolicy");
            let patch = json!({"spec": {policy: "Delete"}});
            ns.as_user(tidb, &[]).patch(&format!("pv/{volume}"), patch).refused_by("volume-bound");
        }
        operator.delete("pod/db-0");
        ns.assert_in_trash(&volume);
    });
}

#[test]
fn kubevirt_deletes_a_state_claim_under_its_launcher_pod() {
    let ns = cluster().namespace();
    let vm = create(&ns, VM, "desktop", json!({}));
    owned_claim(&ns, "state", &vm);
    owned_pod(&ns, "virt-launcher", &["state"], &create(&ns, VM_INSTANCE, "desktop", controlled_by(&vm)));
    assert!(ns.delete("pvc/state").refused_by("claim-needed").contains("VirtualMachine desktop"));
    assert_passes_as_the_operator(&ns, &operator_of(&ns, VM), "state");
}

#[test]
fn topolvm_clears_a_node_that_waits_on_its_finalizer() {
    let ns = cluster().namespace();
    let (node, placement) = ns.own_node("leaving");
    ns.run(&with(statefulset("db", 1, "local"), json!({"spec": {"template": {"spec": placement}}})));
    let (volume, topolvm) = (ns.volume_of("data-db-0"), ns.grant("edit", "system:serviceaccount:topolvm:controller"));
    topolvm.delete_dry("pvc/data-db-0").refused_by("claim-needed");
    ns.hold(&format!("node/{node}"));
    ns.delete(&format!("node/{node}")).ok();
    assert!(topolvm.delete("pvc/data-db-0").warns("claim-needed").contains("is gone"));
    assert!(ns.is_kept(&volume));
}

#[test]
fn nobody_else_passes_for_an_operator() {
    let ns = cluster().namespace();
    postgres(&ns);
    let argo = ns.as_user("system:serviceaccount:argocd:controller", &[]);
    for user in [&ns, &ns.grant("admin", "system:serviceaccount:ci:deployer"), &argo] {
        user.delete("pvc/pg-1").refused_by("claim-needed");
    }
    // An account that may do everything could be the operator, and between two pods no data is in use.
    ns.kubectl("delete pod/pg-1").ok();
    ns.delete("pvc/pg-1").refused_by("claim-needed");
    assert_passes_as_the_operator(&ns, &argo, "pg-1");
}
