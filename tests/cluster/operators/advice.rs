//! Every built-in `replaceAdvice`, run as it is printed, with the operator's answer replayed.

use holdfast_support::eventually;

use super::*;

/// Runs the advice's commands, apart from a plugin's.
fn follow(ns: &Namespace, claim: &str) {
    let advice = ns.holdfast(&format!("replace pvc/{claim} --yes")).fails_with("its own way to a fresh disk").stderr;
    for command in advice.split('`').skip(1).step_by(2).filter(|command| !command.starts_with("kubectl cnpg")) {
        ns.shell(command).ok();
    }
}

#[test]
fn cloudnativepgs() {
    let ns = cluster().namespace();
    let (_, volume) = postgres(&ns);
    follow(&ns, "pg-1");
    // What `kubectl cnpg destroy` does.
    ["pvc/pg-1", "pod/pg-1"].into_iter().for_each(|object| drop(ns.delete(object).ok()));
    ns.assert_in_trash(&volume);
}

#[test]
fn strimzis() {
    let ns = cluster().namespace();
    let volume = ns.bound_claim("data");
    owned_pod(
        &ns,
        "kafka-0",
        &["data"],
        &create(&ns, POD_SET, "kafka", json!({"spec": {"pods": [pod("kafka-0", &["data"])]}})),
    );
    follow(&ns, "data");
    assert_eq!(ns.get("pod/kafka-0")["metadata"]["annotations"]["strimzi.io/delete-pod-and-pvc"], "true");
    let operator = operator_of(&ns, POD_SET);
    ["pod/kafka-0", "pvc/data"].into_iter().for_each(|object| drop(operator.delete(object).ok()));
    ns.assert_in_trash(&volume);
}

#[test]
fn a_clone_sets() {
    let ns = cluster().namespace();
    let set = create(&ns, CLONE_SET, "web", json!({"spec": {"replicas": 1}}));
    let volume = owned_claim(&ns, "data", &set);
    owned_pod(&ns, "web-a", &["data"], &set);
    follow(&ns, "data");
    assert_eq!(ns.get("pod/web-a")["metadata"]["labels"]["apps.kruise.io/specified-delete"], "true");
    let operator = operator_of(&ns, CLONE_SET);
    ["pod/web-a", "pvc/data"].into_iter().for_each(|object| drop(operator.delete(object).ok()));
    ns.assert_in_trash(&volume);
}

#[test]
fn a_vms_leaves_no_claim_for_the_next_data_volume_to_adopt() {
    let ns = cluster().namespace();
    let (_, volume) = stopped_vm(&ns);
    follow(&ns, "root");
    assert!(ns.find("pvc/root").is_none() && ns.find(&path(&ns, DATA_VOLUME, "root")).is_none());
    ns.assert_in_trash(&volume);
}

#[test]
fn a_data_volumes() {
    let ns = cluster().namespace();
    let volume = owned_claim(&ns, "root", &create(&ns, DATA_VOLUME, "root", json!({})));
    follow(&ns, "root");
    ns.assert_in_trash(&volume);
}

#[test]
fn scan_leaves_a_claim_alone_that_a_new_owner_has_adopted() {
    let ns = cluster().namespace();
    let (vm, _) = stopped_vm(&ns);
    ns.delete(&path(&ns, DATA_VOLUME, "root")).ok();
    eventually("the collector to be refused", || {
        ns.hazards().iter().any(|found| found["hazard"] == "refused-deletion")
    });
    ns.patch("pvc/root", controlled_by(&create(&ns, DATA_VOLUME, "root", controlled_by(&vm)))).ok();
    assert_eq!(ns.hazards(), [] as [Value; 0]);
}
