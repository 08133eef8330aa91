//! The trash never destroys a disk that something else needs, and never leaves one with no volume.

use holdfast_support::manifests::*;
use holdfast_support::provisioner::FINALIZER;
use holdfast_support::{Namespace, eventually, in_parallel, items, json, text};

use crate::cluster;
use crate::trash::{hasty, kept_claim};

fn has_finalizer(ns: &Namespace, volume: &str) -> bool {
    items(&ns.get(&format!("pv/{volume}"))["metadata"]["finalizers"]).contains(&json!(FINALIZER))
}

/// Recovers a disk by hand: a second volume on the same handle, under a running pod.
fn recover_by_hand(ns: &Namespace, disk: &str) -> String {
    let name = format!("{}-by-hand", ns.name);
    let source = json!({"spec": {"hostPath": null, "csi": ns.get(&format!("pv/{disk}"))["spec"]["csi"]}});
    ns.create(&with(volume(&name, &name, "1Gi"), source)).ok();
    ns.create(&with(claim("recovered", &name), json!({"spec": {"volumeName": name}}))).ok();
    ns.create(&pod("rescued", &["recovered"])).ok();
    ns.wait_phase("pod/rescued", "Running");
    name
}

#[test]
fn a_shared_disk_does_not_expire_and_is_reported_and_the_fix_removes_only_the_object() {
    let ns = hasty().namespace();
    let volume = ns.running_pod("app", "data");
    ns.give_up("data");
    let other = recover_by_hand(&ns, &volume);
    ns.delete("pod/app").ok();
    ns.assert_in_trash(&volume);
    crate::trash::wait_for_a_later_expiry();
    assert!(ns.has_disk(&volume));
    eventually("the gauge to count it", || hasty().server().metric("hazards", &["shared-disk"]) >= 1.0);
    let hazard = ns.hazards().remove(0);
    assert!(hazard["hazard"] == "shared-disk" && text(&hazard["outcome"]).contains(&other), "{hazard}");
    ns.shell(&format!("{} --yes --wait", text(&hazard["fix"]))).ok().says("remove only the object");
    ns.wait_gone(&format!("pv/{volume}"));
    assert!(ns.has_disk(&volume) && ns.hazards().is_empty());
}

#[test]
fn a_folder_that_is_named_after_its_claim_does_not_expire_under_the_claims_successor() {
    let ns = hasty().namespace();
    let bind = |name: &str| {
        let name = format!("{}-{name}", ns.name);
        let csi = json!({"driver": "smb.csi.k8s.io", "volumeHandle": format!("filer/share#{}-data#{name}#", ns.name)});
        let spec = json!({"hostPath": null, "csi": csi, "persistentVolumeReclaimPolicy": "Delete"});
        ns.create(&with(volume(&name, &ns.name, "1Gi"), json!({"spec": spec}))).ok();
        ns.create(&with(claim("data", &ns.name), json!({"spec": {"volumeName": name}}))).ok();
        ns.volume_of("data")
    };
    let old = bind("old");
    ns.kubectl("delete pvc/data").ok();
    bind("new");
    ns.wait_for_clock(&old);
    crate::trash::wait_for_a_later_expiry();
    assert!(ns.policy_of(&old) == "Retain");
    assert_eq!(ns.hazards()[0]["hazard"], "shared-disk");
}

#[test]
fn deleting_a_kept_volume_whose_disk_is_shared_leaves_the_disk() {
    let ns = cluster().namespace().with("mode", "warn");
    let volume = kept_claim(&ns, "data");
    recover_by_hand(&ns, &volume);
    assert!(ns.delete(&format!("pv/{volume}")).warns("trash").contains("is left behind"));
    ns.wait_gone(&format!("pv/{volume}"));
    assert!(ns.has_disk(&volume));
}

#[test]
fn deleting_a_claim_and_its_volume_together_leaves_no_disk_behind_twenty_times_of_twenty() {
    in_parallel(20, 4, |case| {
        let ns = cluster().namespace().with("mode", ["warn", "enforce"][case % 2]);
        let volume = ns.running_pod("app", "data");
        ns.wait_marked(&volume);
        (case % 2 == 1).then(|| ns.holdfast(&format!("approve pvc/data pv/{volume}")).ok());
        ns.kubectl(&format!("delete pvc/data pv/{volume} --wait=false")).ok().says("the backstop holds");
        ns.delete("pod/app").ok();
        ns.wait_for_clock(&volume);
        ns.holdfast("trash purge pvc/data --yes").ok();
        ns.wait_destroyed(&volume);
    });
}

#[test]
fn a_released_volume_gets_its_finalizer_back_whether_it_expires_or_is_purged() {
    in_parallel(2, 2, |case| {
        let ns = [hasty(), cluster()][case].namespace();
        let volume = ns.running_pod("app", "data");
        ns.give_up("data");
        eventually("the provisioner to let go", || !has_finalizer(&ns, &volume));
        ns.cluster.provisioner.pause(&ns.name);
        ns.delete("pod/app").ok();
        ns.assert_in_trash(&volume);
        if case == 1 {
            ns.holdfast("trash purge pvc/data --yes").ok().says("will go once the provisioner gets to it");
        }
        eventually("its policy to be back", || ns.policy_of(&volume) == "Delete");
        assert!(has_finalizer(&ns, &volume) && ns.has_disk(&volume));
        // Someone tidies the Released volume away before the provisioner has seen it.
        ns.delete(&format!("pv/{volume}")).ok();
        ns.cluster.provisioner.resume(&ns.name);
        ns.wait_destroyed(&volume);
    });
}

#[test]
fn purge_with_wait_says_purged_only_once_the_disk_is_gone() {
    let ns = cluster().namespace();
    let [slow, quick] = ["slow", "quick"].map(|name| kept_claim(&ns, name));
    ns.cluster.provisioner.pause(&ns.name);
    let waited = ns
        .holdfast("trash purge pvc/slow --yes --wait --timeout 2s")
        .exits(2)
        .says("still waiting for the provisioner");
    assert!(!waited.stdout.contains("Purged") && ns.has_disk(&slow));
    ns.cluster.provisioner.resume(&ns.name);
    ns.holdfast("trash purge pvc/quick --yes --wait").ok().says("Purged: 1 disk destroyed");
    assert!(!ns.has_disk(&quick));
}

#[test]
fn a_purge_of_a_claim_that_is_still_terminating_is_not_undone_by_the_loop() {
    let ns = cluster().namespace();
    let volume = ns.running_pod("app", "data");
    ns.give_up("data");
    ns.holdfast("trash purge pvc/data --yes").ok().says("when its claim goes");
    ns.wait_event("DoomedClaim");
    ns.delete("pod/app").ok();
    ns.wait_destroyed(&volume);
}

#[test]
fn a_restore_waits_for_a_disk_that_is_being_made_or_says_that_it_is_left() {
    for waits in [true, false] {
        let ns = cluster().namespace();
        let old = kept_claim(&ns, "data");
        ns.cluster.provisioner.pause(&ns.name);
        let new = format!("pvc-{}", text(&ns.create(&claim("data", "immediate")).ok()["metadata"]["uid"]));
        eventually("the provisioner to begin", || ns.has_disk(&new));
        if waits {
            let mut command = ns.command(holdfast_support::process::holdfast_binary(), "restore pvc/data --yes");
            let restore = ns.cluster.plane.sandbox.spawn(&mut command);
            eventually("it to wait", || restore.stderr().contains("the disk that is being made"));
            ns.cluster.provisioner.resume(&ns.name);
            assert!(restore.wait().success());
            ns.assert_in_trash(&new);
        } else {
            ns.holdfast("restore pvc/data --yes --timeout 24s")
                .ok()
                .says(&format!("an empty disk named {new} may be left"));
            ns.cluster.provisioner.resume(&ns.name);
            assert!(ns.cluster.provisioner.orphans().contains(&new));
        }
        assert_eq!(ns.volume_of("data"), old);
    }
}
