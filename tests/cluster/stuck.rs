//! Volumes that do not go. Each fix is run.

use holdfast_support::manifests::*;
use holdfast_support::{Namespace, json};

use crate::cluster;
use crate::waiting::{fix, wait_until_clean};

/// A Released volume whose provisioner does nothing.
fn released(ns: &Namespace) -> String {
    ns.set("trash", "off");
    let volume = ns.bound_claim("data");
    cluster().provisioner.pause(&ns.name);
    ns.delete("pvc/data").ok();
    ns.wait_phase(&format!("pv/{volume}"), "Released");
    assert!(ns.hazards().is_empty(), "a provisioner may take a while");
    volume
}

#[test]
fn one_that_a_finalizer_holds() {
    let ns = cluster().namespace().with("trash", "off");
    let volume = ns.bound_claim("data");
    ns.hold(&format!("pv/{volume}"));
    ns.delete("pvc/data").ok();
    ns.wait(&format!("pv/{volume}"), |found| found["metadata"]["finalizers"] == json!(["example.com/slow"]));
    assert!(fix(&ns, "stuck-volume").contains("finalizer example.com/slow"));
    ns.wait_destroyed(&volume);
}

#[test]
fn one_whose_attachment_is_already_terminating() {
    let ns = cluster().namespace();
    let (volume, object) = (released(&ns), format!("attachment/{}", ns.name));
    let spec = json!({"attacher": "stand-in.test", "nodeName": "gone", "source": {"persistentVolumeName": volume}});
    ns.create(&json!({"kind": "VolumeAttachment", "metadata": {"name": ns.name, "finalizers": ["external-attacher/x"]}, "spec": spec})).ok();
    ns.patch(
        &format!("{object}/status"),
        json!({"status": {"attached": true, "detachError": {"message": "instance is busy"}}}),
    )
    .ok();
    ns.delete(&object).ok();
    ns.holdfast("scan").exits(1).says("still ties it to node gone");
    assert!(fix(&ns, "stale-attachment").contains("instance is busy"));
    wait_until_clean(&ns);
}

#[test]
fn one_whose_driver_reports_an_error() {
    let ns = cluster().namespace();
    let volume = released(&ns);
    let involved = json!({"kind": "PersistentVolume", "name": volume, "uid": ns.uid(&format!("pv/{volume}"))});
    let event = json!({"kind": "Event", "metadata": {"name": volume}, "involvedObject": involved, "reason": "VolumeFailedDelete", "message": "access denied"});
    ns.within("default").create(&event).ok();
    ns.holdfast(&format!("explain pv/{volume}")).ok().says(r#"last said: "access denied""#);
    fix(&ns, "stuck-volume");
    ns.wait_gone(&format!("pv/{volume}"));
}

#[test]
fn a_kept_one_whose_deletion_secret_is_gone() {
    let ns = cluster().namespace();
    let volume = crate::trash::kept_claim(&ns, "data");
    crate::trash::name_deletion_secret(&ns, &volume, "credentials");
    let [found] = ns.hazards().try_into().unwrap();
    assert!(holdfast_support::text(&found["outcome"]).contains("needs Secret credentials"));
    let folder = cluster().plane.sandbox.folder().display();
    ns.shell(&format!("cd {folder}; echo key=value >credentials.env; {}", holdfast_support::text(&found["fix"]))).ok();
    wait_until_clean(&ns);
}

#[test]
fn one_that_is_left_behind_is_totalled_and_its_deletion_warns() {
    let ns = cluster().namespace();
    ns.create(&claim("data", "retained")).ok();
    let volume = format!("pv/{}", ns.volume_of("data"));
    ns.delete("pvc/data").ok();
    ns.wait_phase(&volume, "Released");
    ns.holdfast("status").ok().says("billed for ever: 1 volume (1Gi)");
    assert!(ns.delete(&volume).warns("volume-bound").contains("its disk stays behind"));
}
