//! Operators' everyday work, which must pass at once and cost little.

use holdfast_support::stand_in::STUCK;

use super::*;

#[test]
fn a_data_volume_can_be_deleted_during_its_import() {
    let ns = cluster().namespace();
    owned_claim(&ns, "root", &create(&ns, DATA_VOLUME, "root", json!({})));
    owned_claim(&ns, "prime", &ns.get("pvc/root"));
    for claim in ["root", "prime"] {
        owned_pod(&ns, &format!("importer-{claim}"), &[claim], &ns.get(&format!("pvc/{claim}")));
    }
    ns.delete(&path(&ns, DATA_VOLUME, "root")).ok();
    for claim in ["root", "prime"] {
        // CDI removes the pod only once its claim is terminating.
        ns.wait(&format!("pvc/{claim}"), |found| found["metadata"]["deletionTimestamp"].is_string());
        ns.delete(&format!("pod/importer-{claim}")).ok();
        ns.wait_gone(&format!("pvc/{claim}"));
    }
    assert!(ns.audit().iter().all(|record| record["decision"] != "deny"));
}

#[test]
fn tekton_frees_its_own_scratch_while_the_assistant_stops() {
    for is_from_template in [false, true] {
        let ns = cluster().namespace().with("trash", "auto");
        let (run, tekton) = (create(&ns, PIPELINE_RUN, "build", json!({})), operator_of(&ns, PIPELINE_RUN));
        let set = match is_from_template {
            true => statefulset("assistant", 1, "immediate"),
            false => {
                owned_claim(&ns, "data-assistant-0", &run);
                workload("StatefulSet", "assistant", &["data-assistant-0"])
            }
        };
        ns.run(&with(set, controlled_by(&run)));
        let (claim, volume) = ("pvc/data-assistant-0", ns.volume_of("data-assistant-0"));
        ns.annotate("pod/assistant-0", STUCK, "yes");
        tekton.delete("sts/assistant").passes_quietly();
        tekton.delete(claim).passes_quietly();
        let strip = json!({"metadata": {"finalizers": null}});
        ns.patch(claim, strip.clone()).refused_by("still-mounted");
        tekton.patch(claim, strip).passes_quietly();
        ns.wait_destroyed(&volume);
    }
}

#[test]
fn an_operator_remakes_its_protected_set_unless_a_claim_would_go() {
    let ns = cluster().namespace();
    let (resource, operator) = (create(&ns, PROMETHEUS, "main", json!({})), operator_of(&ns, PROMETHEUS));
    let metadata = with(controlled_by(&resource), json!({"metadata": {"labels": {"holdfast.dev/protect": "true"}}}));
    ns.run(&with(statefulset("stays", 1, "immediate"), metadata.clone()));
    ns.run(&with(disposable_set("goes", 1, "immediate"), metadata));
    ns.delete("sts/stays").refused_by("protected");
    operator.delete("sts/goes").refused_by("protected");
    operator.delete("sts/stays?propagationPolicy=Foreground").passes_quietly();
    ns.wait_gone("sts/stays");
}

#[test]
fn veleros_temporary_claims_are_scratch() {
    let ns = cluster().namespace().with("trash", "auto");
    let clone = owned_claim(&ns, "clone", &create(&ns, DATA_UPLOAD, "up", json!({})));
    let download = owned_claim(&ns, "download", &ns.custom_resource("DataDownload.velero.io", "down", json!({})));
    let velero = ns.as_user("system:serviceaccount:velero:velero", &[]);
    velero.delete("pvc/clone").passes_quietly();
    velero.delete("pvc/download").ok();
    [clone, download].iter().for_each(|volume| ns.wait_destroyed(volume));
}

#[test]
fn under_auto_an_operators_deletion_is_kept_for_the_disks_age() {
    let ns = cluster().namespace().with("trash", "auto");
    let (_, volume) = postgres(&ns);
    operator_of(&ns, POSTGRES).delete("pvc/pg-1").ok();
    let record = ns.record_of(&volume);
    assert_eq!(json!([record["retentionSeconds"], record["givenUp"]]), json!([900, "operator"]));
}

#[test]
fn under_auto_a_displaced_disk_is_kept_for_its_age() {
    let ns = crate::accidents::auto().namespace();
    let (_, empty) = crate::restore::replaced_by_an_empty_disk(&ns);
    ns.holdfast("restore pvc/data-db-0 --yes").ok();
    assert_eq!(ns.record_of(&empty)["retentionSeconds"], 900);
}

#[test]
fn an_account_with_edit_or_a_wildcard_is_no_rollouts_operator() {
    let ns = cluster().namespace();
    let template = json!({"spec": {"replicas": 1, "template": {"spec": pod("", &["data"])["spec"]}}});
    ns.bound_claim("data");
    owned_pod(&ns, "web", &["data"], &create(&ns, ROLLOUT, "web", template));
    let role = |name: &str, rule: Value| {
        ns.apply(&json!({"kind": "ClusterRole", "metadata": {"name": name}, "rules": [rule]}))
    };
    role("rollouts-edit", json!({"apiGroups": ["argoproj.io"], "resources": ["rollouts/status"], "verbs": ["update"]}));
    role(
        "pipeline",
        json!({"apiGroups": ["", "argoproj.io"], "resources": ["*"], "verbs": ["list", "update", "delete"]}),
    );
    ns.grant("edit", "system:serviceaccount:ci:editor");
    for (role, account) in [("rollouts-edit", "editor"), ("pipeline", "pipeline")] {
        ns.grant(role, &format!("system:serviceaccount:ci:{account}")).delete("pvc/data").refused_by("claim-needed");
    }
    operator_of(&ns, ROLLOUT).delete_dry("pvc/data").ok();
}
