//! Restores that wait, are killed or are called off, and that someone else then finishes.

use holdfast_support::manifests::*;
use holdfast_support::process::holdfast_binary;
use holdfast_support::{Cluster, Setup, Shared, eventually, json, text};

use crate::cluster;
use crate::restore::{assert_runs_on, kill_after_write};
use crate::trash::{hasty, kept_claim};

const RESTORE: &str = "restore pvc/data-db-0 --yes";

/// In seconds: enough for a restore to reach the step at which it is killed, also on a busy machine.
const ABANDON_AFTER: u64 = 30;

/// With a server that soon takes over a restore, and keeps disks for hours.
fn impatient() -> &'static Cluster {
    static CLUSTER: Shared = Shared::new(|| {
        Cluster::guarded(Setup::default(), json!({"trash": {"abandonAfter": format!("{ABANDON_AFTER}s")}}))
    });
    CLUSTER.get()
}

#[test]
fn a_disk_does_not_expire_while_its_restore_waits_for_a_provisioner() {
    let ns = hasty().namespace();
    let old = kept_claim(&ns, "data");
    ns.cluster.provisioner.pause(&ns.name);
    let new = format!("pvc-{}", text(&ns.create(&claim("data", "immediate")).ok()["metadata"]["uid"]));
    eventually("the provisioner to begin", || ns.has_disk(&new));
    let restore = ns.cluster.plane.sandbox.spawn(&mut ns.command(holdfast_binary(), "restore pvc/data --yes"));
    eventually("it to wait", || restore.stderr().contains("the disk that is being made"));
    crate::trash::wait_for_a_later_expiry();
    assert!(ns.policy_of(&old) == "Retain");
    ns.cluster.provisioner.resume(&ns.name);
    assert!(restore.wait().success(), "{}", restore.last_words());
    assert!(ns.volume_of("data") == old && ns.has_disk(&old));
}

#[test]
fn a_restore_that_the_server_finishes_has_its_labels_and_is_not_undone_by_a_second_run() {
    let ns = impatient().namespace();
    let old = ns.running_db(1);
    ns.label("pvc/data-db-0", "tier", "gold");
    ns.holdfast("replace pvc/data-db-0 --yes").ok();
    ns.wait_ready("sts/db");
    ns.assert_in_trash(&old);
    let empty = ns.volume_of("data-db-0");
    // Keep, reserve, approve, delete, evict.
    let (pod, mut writes) = (ns.uid("pod/db-0"), 5);
    while ns
        .find("pod/db-0")
        .is_some_and(|it| it["metadata"]["uid"] == pod && it["metadata"]["deletionTimestamp"].is_null())
    {
        assert!(kill_after_write(&ns, RESTORE, std::mem::replace(&mut writes, 2)));
    }
    eventually("the server to finish", || !ns.is_kept(&old));
    assert_eq!(ns.get("pvc/data-db-0")["metadata"]["labels"]["tier"], "gold");
    ns.holdfast(RESTORE).ok().says("Nothing to restore");
    assert_runs_on(&ns, &old, "Delete");
    ns.assert_in_trash(&empty);
}

#[test]
fn the_server_leaves_a_restore_open_for_as_long_as_it_holds_a_pod() {
    let ns = impatient().namespace();
    let volume = ns.running_db(1);
    ns.kubectl("delete sts/db --cascade=orphan").ok();
    let bigger = with(claim("data", "immediate"), json!({"spec": {"resources": {"requests": {"storage": "2Gi"}}}}));
    ns.run(&with(statefulset("db", 1, ""), json!({"spec": {"volumeClaimTemplates": [bigger]}})));
    ns.give_up("data-db-0");
    // Each run takes one step more, until it has made the claim.
    while ns.find("pvc/data-db-0").is_none_or(|claim| claim["metadata"]["deletionTimestamp"].is_string()) {
        let is_freed_next =
            ns.get("pod/db-0")["metadata"]["deletionTimestamp"].is_string() && ns.find("pvc/data-db-0").is_some();
        assert!(kill_after_write(&ns, RESTORE, 1 + usize::from(is_freed_next)));
    }
    // One that begins later and holds no pod is called off.
    let other = impatient().namespace();
    let later = kept_claim(&other, "data");
    assert!(kill_after_write(&other, "restore pvc/data --yes", 1));
    eventually("it to be called off", || other.record_of(&later)["restore"].is_null());
    assert!(ns.is_kept(&volume));
    let hazard = ns.hazards().into_iter().find(|found| found["hazard"] == "abandoned-restore").unwrap();
    ns.shell(&format!("{} --yes", text(&hazard["fix"]))).ok().says("let pod db-0 go");
    assert_runs_on(&ns, &volume, "Delete");
}

#[test]
fn a_restore_that_is_called_off_leaves_the_saved_claim_as_it_was() {
    let ns = impatient().namespace();
    let volume = kept_claim(&ns, "data");
    let saved = ns.record_of(&volume)["claim"].clone();
    ns.bound_claim("other");
    ns.label("pvc/other", "app.kubernetes.io/managed-by", "Helm");
    ns.annotate("pvc/other", "meta.helm.sh/release-name", "other");
    assert!(kill_after_write(&ns, "restore pvc/data --as other --yes", 2));
    assert_eq!(ns.record_of(&volume)["restore"]["name"], "other");
    eventually("it to be withdrawn", || ns.record_of(&volume)["restore"].is_null());
    assert_eq!(ns.record_of(&volume)["claim"], saved);
}

#[test]
fn a_volume_that_binds_and_loses_its_namespace_during_an_outage_can_be_purged_or_returns_to_the_trash() {
    let cluster = Cluster::guarded(Setup::default(), json!({}));
    let ns = cluster.namespace();
    let volumes = ["purged", "kept"].map(|name| (name, kept_claim(&ns, name)));
    cluster.stop_server();
    for (name, volume) in &volumes {
        assert!(kill_after_write(&ns, &format!("restore pvc/{name} --yes"), 2));
        assert_eq!(ns.volume_of(name), *volume);
    }
    ns.delete(&ns.object()).ok();
    ns.wait_gone(&ns.object());
    ns.holdfast("trash purge pvc/purged --yes --wait").ok();
    assert!(!ns.has_disk(&volumes[0].1));

    cluster.start_server();
    eventually("its clock to run", || ns.holdfast("trash -o json").json()[0]["expiresAt"].is_string());
    ns.assert_restores("kept", &volumes[1].1);
}

#[test]
fn rescues_a_volume_that_is_terminating_under_a_live_claim() {
    let ns = cluster().namespace();
    let volume = ns.running_db(1);
    let object = format!("pv/{volume}");
    let twin = format!("restored-{}", ns.uid(&object));
    ns.approve(&object);
    ns.delete(&object).ok();
    ns.holdfast(RESTORE).ok().says("Restored claim data-db-0");
    assert_runs_on(&ns, &twin, "Delete");
    ns.wait_gone(&object);
    assert!(ns.has_disk(&volume));
}
