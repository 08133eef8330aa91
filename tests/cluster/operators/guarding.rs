//! A custom resource is a workload like any other.

use holdfast_support::{eventually, in_parallel, items};

use super::*;
use crate::stable;

/// Each makes a resource that wants the claim `data-db-0`, and returns its kind and name.
fn want_claim(ns: &Namespace, case: usize) -> (&'static str, Value) {
    let template = deployment("db", "data-db-0")["spec"]["template"].clone();
    let (kind, spec) = [
        (POD_SET, json!({"pods": [template]})),
        (VM, json!({"runStrategy": "Halted", "template": template})),
        (ROLLOUT, json!({"replicas": 1, "template": template})),
        (ROLLOUT, json!({"replicas": 1, "workloadRef": {"kind": "Deployment", "name": "template"}})),
        (CLONE_SET, json!({"replicas": 1})),
        (KRUISE_SET, json!({"replicas": 1, "volumeClaimTemplates": [claim("data", "immediate")]})),
    ][case]
        .clone();
    let resource = create(ns, kind, "db", json!({"spec": spec}));
    ns.bound_claim("data-db-0");
    match case {
        3 => drop(ns.create(&with(deployment("template", "data-db-0"), json!({"spec": {"replicas": 0}}))).ok()),
        4 => drop(ns.patch("pvc/data-db-0", controlled_by(&resource)).ok()),
        _ => {}
    }
    (kind, resource)
}

#[test]
fn each_known_kind_keeps_its_claim_with_or_without_a_pod_until_it_is_terminating() {
    in_parallel(6, 6, |case| {
        let ns = cluster().namespace();
        let (kind, resource) = want_claim(&ns, case);
        let named = format!("{} db", kind.split('.').next().unwrap());
        assert!(ns.delete_dry("pvc/data-db-0").refused_by("claim-needed").contains(&named), "{kind}");
        if kind == ROLLOUT {
            ns.create(&with(workload("ReplicaSet", "db-6f7d", &["data-db-0"]), controlled_by(&resource))).ok();
            ns.wait("rs/db-6f7d", |set| set["status"]["readyReplicas"] == 1);
        } else {
            owned_pod(&ns, "db-0", &["data-db-0"], &resource);
        }
        let refusal = ns.delete_dry("pvc/data-db-0").refused_by("claim-needed");
        assert!(
            refusal.contains(&named) && !refusal.contains("pod") && !refusal.contains("ReplicaSet") || kind == POD_SET
        );
        let explained = ns.holdfast("explain pvc/data-db-0 -o json").ok().json();
        assert!(refusal.ends_with(&text(&explained["message"])), "{explained}");
        assert_eq!(text(&explained["safeOrder"][0]).split(' ').nth(2).unwrap(), format!("{}/db", kind.to_lowercase()));

        // The operator's finalizer holds the resource while it deletes the claims.
        ns.patch(&path(&ns, kind, "db"), json!({"metadata": {"finalizers": ["example.com/operator"]}})).ok();
        ns.delete(&path(&ns, kind, "db")).ok();
        ns.grant("edit", "someone").delete("pvc/data-db-0").ok();
    });
}

#[test]
fn openkruise_does_not_want_a_reserved_ordinal_and_wants_the_next_instead() {
    let ns = cluster().namespace();
    let spec = json!({"replicas": 2, "reserveOrdinals": [1], "volumeClaimTemplates": [claim("data", "immediate")]});
    create(&ns, KRUISE_SET, "db", json!({"spec": spec}));
    let is_refused = [0, 1, 2, 3].map(|ordinal| {
        ns.bound_claim(&format!("data-db-{ordinal}"));
        !ns.delete_dry(&format!("pvc/data-db-{ordinal}")).is_ok()
    });
    assert_eq!(is_refused, [true, false, true, false]);
}

#[test]
fn following_the_refusals_advice_deletes_the_resource_and_keeps_the_disk() {
    let ns = cluster().namespace();
    let (_, volume) = postgres(&ns);
    let refusal = ns.delete("pvc/pg-1").refused_by("claim-needed");
    insta::assert_snapshot!(stable(&format!("{refusal}\n\n{}", ns.holdfast("explain clusters/pg").ok().stdout)));
    ns.kubectl("delete clusters/pg").ok().says("[cascade]");
    ns.assert_in_trash(&volume);
    let deletions: Vec<Value> = ns.audit().into_iter().filter(|record| record["decision"] != "deny").collect();
    assert!(deletions.iter().any(|record| record["resource"] == "clusters" && record["user"] == "developer"));
    let refusals = ns.audit().into_iter().filter(|record| record["decision"] == "deny");
    let mut refused: Vec<Value> = refusals.map(|record| record["user"].clone()).collect();
    refused.dedup();
    assert_eq!(refused, ["developer"], "the garbage collector passes on its first try");
}

#[test]
fn a_vm_takes_its_disk_through_its_data_volume_but_not_one_that_another_workload_uses() {
    let ns = cluster().namespace();
    let (vm, volume) = stopped_vm(&ns);
    owned_claim(&ns, "shared", &vm);
    ns.run(&deployment("web", "shared"));
    assert!(
        ns.delete_dry("pvc/root").refused_by("claim-needed").contains("] VirtualMachine desktop needs claim root.")
    );
    let explained = ns.holdfast("explain vm desktop").ok().stdout;
    assert!(explained.contains("\n└─ datavolume.cdi.kubevirt.io/root\n"), "{explained}");
    assert!(ns.delete(&path(&ns, VM, "desktop")).warns("cascade").contains("this moves 2 volumes"));
    ns.assert_in_trash(&volume);
    ns.wait_event("Refused");
    assert!(!ns.is_terminating("pvc/shared"));
}

#[test]
fn labels_on_a_resource_hold_for_it_and_its_claims_also_through_its_statefulset() {
    let ns = cluster().namespace();
    let (resource, volume) = postgres(&ns);
    ns.run(&with(disposable_set("db", 1, "immediate"), controlled_by(&resource)));
    let (object, volumes) = (path(&ns, POSTGRES, "pg"), [volume, ns.volume_of("data-db-0")]);
    ns.label(&object, "holdfast.dev/protect", "true");
    eventually("both to be kept ahead", || volumes.iter().all(|volume| ns.is_kept(volume)));
    for subject in [&object, "pvc/pg-1", "pvc/data-db-0", "sts/db", &ns.object()] {
        assert!(ns.delete(subject).refused_by("protected").contains("Cluster pg"), "{subject}");
    }
    ns.delete(&format!("{object}?propagationPolicy=Orphan&dryRun=All")).ok();

    let ns = cluster().namespace();
    let (resource, volume) = postgres(&ns);
    ns.run(&with(statefulset("db", 1, "immediate"), controlled_by(&resource)));
    let (object, left_behind) = (path(&ns, POSTGRES, "pg"), ns.volume_of("data-db-0"));
    ns.label(&object, "holdfast.dev/trash", "all");
    assert!(ns.delete(&object).warns("cascade").contains("this moves 1 volume"));
    ns.assert_in_trash(&volume);
    assert_eq!(ns.record_of(&volume)["keptBy"], "developer");
    ns.wait_gone("sts/db");
    ns.delete("pvc/data-db-0").warns("trash");
    ns.assert_in_trash(&left_behind);
}

#[test]
fn an_unknown_kind_is_named_in_the_refusal_and_in_the_safe_order() {
    let ns = cluster().namespace();
    set_under(&ns, OVER_SETS[2]);
    assert!(ns.delete_dry("pvc/data-db-0").refused_by("claim-needed").contains("of Redpanda db"));
    let explained = ns.holdfast("explain pvc/data-db-0 -o json").ok().json();
    assert_eq!(explained["chains"][0]["owners"][0]["kind"], "Redpanda");
    items(&explained["safeOrder"]).iter().for_each(|command| drop(ns.shell(&text(command)).ok()));
    ns.wait_gone("pvc/data-db-0");
    ns.holdfast("explain redpanda/db").fails_with("config.workloads");
}
