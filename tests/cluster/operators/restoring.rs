//! `restore` and `replace` under an operator.

use holdfast_support::wait_for;

use super::*;
use crate::restore::{kill_after_write, storage};

/// Runs the step that a refusal ends with.
fn follow(ns: &Namespace, refusal: &str) {
    ns.shell(refusal.rsplit_once("claims: ").unwrap().1).ok();
}

#[test]
fn a_deleted_postgres_cluster_gets_its_claim_before_the_volume_is_reserved_and_with_no_owner() {
    let ns = cluster().namespace().with("trash", "auto");
    let (_, volume) = postgres(&ns);
    ns.label("pvc/pg-1", "cnpg.io/cluster", "pg");
    ns.delete(&path(&ns, POSTGRES, "pg")).warns("cascade");
    ns.assert_in_trash(&volume);

    // A Cluster that was applied again would run initdb on the claim.
    create(&ns, POSTGRES, "pg", json!({}));
    ns.holdfast("restore pvc/pg-1 --yes").fails_with("the operator of Cluster pg could make claim pg-1 first");
    ns.delete(&path(&ns, POSTGRES, "pg")).ok();

    assert!(kill_after_write(&ns, "restore pvc/pg-1 --yes", 1));
    assert!(ns.get("pvc/pg-1")["spec"]["volumeName"] == *volume && ns.record_of(&volume)["restore"].is_null());
    ns.assert_restores("pg-1", &volume);
    assert!(owners_of(&ns, "pg-1").is_empty());
    assert_eq!(ns.get("pvc/pg-1")["metadata"]["labels"]["cnpg.io/cluster"], "pg");
}

#[test]
fn a_running_postgres_cluster_must_be_paused_and_gets_its_claim_back_as_its_own() {
    let ns = cluster().namespace();
    let (resource, volume) = postgres(&ns);
    ns.holdfast("replace pvc/pg-1 --yes").fails_with("kubectl cnpg destroy");
    ns.give_up("pg-1");
    let before = storage(&ns);
    let refusal = ns.holdfast("restore pvc/pg-1 --yes").fails_with("cnpg.io/reconciliationLoop=disabled").stderr;
    assert_eq!(storage(&ns), before);
    follow(&ns, &refusal);
    ns.holdfast("restore pvc/pg-1 --yes").ok();
    assert_eq!((ns.volume_of("pg-1"), owners_of(&ns, "pg-1")), (volume, vec![text(&resource["metadata"]["uid"])]));
}

#[test]
fn a_deleted_vms_disk_comes_back_as_one_that_cdi_takes_for_populated() {
    let ns = cluster().namespace().with("trash", "auto");
    let (_, volume) = stopped_vm(&ns);
    ns.delete(&path(&ns, VM, "desktop")).warns("cascade");
    ns.assert_in_trash(&volume);
    ns.wait_gone(&path(&ns, DATA_VOLUME, "root"));
    let (_, empty) = stopped_vm(&ns);
    follow(&ns, &ns.holdfast("restore pvc/root --yes").fails_with("--cascade=orphan").stderr);
    ns.assert_restores("root", &volume);
    assert_eq!(ns.get("pvc/root")["metadata"]["annotations"]["cdi.kubevirt.io/storage.populatedFor"], "root");
    ns.assert_in_trash(&empty);
}

#[test]
fn replace_works_for_an_openkruise_replica() {
    let ns = cluster().namespace();
    let spec = json!({"replicas": 1, "volumeClaimTemplates": [claim("data", "immediate")]});
    let (set, volume) = (create(&ns, KRUISE_SET, "db", json!({"spec": spec})), ns.bound_claim("data-db-0"));
    owned_pod(&ns, "db-0", &["data-db-0"], &set);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            wait_for("its controller's turn", || ns.create(&claim("data-db-0", "immediate")).is_ok().then_some(()))
        });
        ns.holdfast("replace pvc/data-db-0 --yes").ok().says("evicted pod db-0");
    });
    assert_ne!(ns.volume_of("data-db-0"), volume);
    ns.assert_in_trash(&volume);
}

/// A CloneSet `web` with one pod and its claim. Returns the volume.
fn clone_set(ns: &Namespace, id: &str) -> String {
    let set = create(ns, CLONE_SET, "web", json!({"spec": {"replicas": 1}}));
    let volume = owned_claim(ns, &format!("data-web-{id}"), &set);
    owned_pod(ns, &format!("web-{id}"), &[&format!("data-web-{id}")], &set);
    volume
}

fn lost_clone_set() -> (Namespace<'static>, String) {
    let ns = cluster().namespace().with("trash", "auto");
    let volume = clone_set(&ns, "old");
    ns.delete(&path(&ns, CLONE_SET, "web")).ok();
    ns.assert_in_trash(&volume);
    (ns, volume)
}

#[test]
fn a_clone_set_that_exists_becomes_the_controller_of_its_restored_claims() {
    let (ns, _) = lost_clone_set();
    let set = create(&ns, CLONE_SET, "web", json!({"spec": {"replicas": 0}}));
    ns.holdfast("restore --all --yes").ok().says("now controls the claims");
    assert_eq!(owners_of(&ns, "data-web-old"), [text(&set["metadata"]["uid"])]);
}

#[test]
fn the_printed_step_hands_a_restored_claim_to_a_later_clone_set() {
    let (ns, _) = lost_clone_set();
    let said = ns.holdfast("restore --all --yes").ok().says("replicas: 0").stdout;
    let set = create(&ns, CLONE_SET, "web", json!({"spec": {"replicas": 0}}));
    ns.shell(
        said.lines().find_map(|line| line.strip_prefix("  - ").filter(|step| step.starts_with("kubectl"))).unwrap(),
    )
    .ok();
    assert_eq!(owners_of(&ns, "data-web-old"), [text(&set["metadata"]["uid"])]);
}

#[test]
fn a_clone_sets_pod_is_not_displaced_for_nothing() {
    let (ns, volume) = lost_clone_set();
    clone_set(&ns, "new");
    ns.holdfast(&format!("restore pv/{volume} --as data-web-new --yes")).fails_with("gains nothing");
    assert!(!ns.is_terminating("pod/web-new") && !ns.is_terminating("pvc/data-web-new"));
}
