//! Where a disk must not come back. `src/policy/tests/automatic.rs` has every case; these are the ones that rest on
//! Kubernetes.

use super::*;

#[test]
fn a_persons_deletion_a_misfit_and_a_label_each_leave_the_disk_in_the_trash() {
    let ns = cluster().namespace();
    let by_hand = ns.bound_claim("by-hand");
    aged(&ns, "by-hand");
    assert!(ns.delete("pvc/by-hand").warns("trash").contains("it does not come back by itself"));
    ns.assert_in_trash(&by_hand);
    let [smaller, labelled] = ["smaller", "labelled"].map(|name| pruned(&ns, name));

    sync(&ns, KUSTOMIZE, &[claim("by-hand", "immediate"), sized(claim("smaller", "immediate"), "1Mi")]);
    ns.set("auto-restore", "off");
    sync(&ns, KUSTOMIZE, &[claim("labelled", "immediate")]);
    for (name, volume) in [("by-hand", by_hand), ("smaller", smaller), ("labelled", labelled)] {
        assert!(ns.volume_of(name) != volume && ns.record_of(&volume)["restore"].is_null(), "{name}");
    }
    assert!(replacements(&ns).iter().all(|outcome| outcome.ends_with("automatic restore is off in this namespace")));
    ns.set("auto-restore", Value::Null);
    let found = replacements(&ns);
    assert!(
        found.len() == 3
            && ["no deployer deleted it", "asks for 1Mi"].iter().all(|cause| found.concat().contains(cause)),
        "{found:?}"
    );
}

#[test]
fn no_replica_comes_back_if_one_of_their_disks_has_gone() {
    let (ns, set) = (cluster().namespace(), disposable_set("db", 3, "immediate"));
    let volumes = pruned_database(&ns, &set);
    ns.holdfast("trash purge pvc/data-db-2 --yes --wait").ok();
    sync(&ns, ARGO_CD, &[set]);
    ns.wait_ready("sts/db");
    assert!(ns.list("pvc").iter().all(|claim| !volumes.contains(&text(&claim["spec"]["volumeName"]))));
    ns.assert_in_trash(&volumes[0]);
}

#[test]
fn a_disk_that_a_claim_has_been_given_is_not_withdrawn_or_purged_before_that_claim_is_stored() {
    let ns = cluster().namespace();
    let (volume, flux) = (pruned(&ns, "data"), ns.as_user(KUSTOMIZE, &[]));
    let quota = ns.set_quota("persistentvolumeclaims=0");
    // Each review writes, so that a withdrawal which was decided before it fails.
    let review = || {
        assert!(flux.create(&claim("data", "immediate")).message().contains("quota"));
        ns.get(&format!("pv/{volume}"))["metadata"]["resourceVersion"].take()
    };
    assert_ne!(review(), review());

    ns.wait(&format!("kept/{volume}"), |view| view["status"]["state"] == "restoring");
    ns.patch(&format!("kept/{volume}"), json!({"spec": {"purge": true}})).ok();
    ns.cluster.wait_for_controllers();
    ns.delete(&quota).ok();
    eventually("the quota to go", || flux.create(&claim("data", "immediate")).is_ok());
    assert_is_back(&ns, "data", &volume);
}

#[test]
fn a_dry_run_writes_nothing_and_a_refused_creation_only_pauses_the_clock() {
    let cluster = Cluster::guarded(Setup::default(), config(json!({"undoAfter": "4s"})));
    let ns = cluster.namespace();
    let volume = pruned(&ns, "data");
    let (before, flux) = (ns.record_of(&volume), ns.as_user(KUSTOMIZE, &[]));
    assert_eq!(flux.create_dry(&claim("data", "immediate")).ok()["spec"]["volumeName"], volume);
    assert_eq!(ns.record_of(&volume), before);

    let quota = ns.set_quota("persistentvolumeclaims=0");
    assert!(flux.create(&claim("data", "immediate")).message().contains("quota"));
    eventually("it to be back in the trash as it was", || ns.record_of(&volume) == before);
    assert!(ns.audit().iter().any(|record| record["rules"][0] == "withdraw"));

    ns.delete(&quota).ok();
    eventually("the quota to go", || flux.create(&claim("data", "immediate")).is_ok());
    assert_is_back(&ns, "data", &volume);
    let lists = cluster.server().requests("list", "persistentvolumes");
    cluster.namespace().bound_claim("new");
    assert_eq!(cluster.server().requests("list", "persistentvolumes"), lists);
}
