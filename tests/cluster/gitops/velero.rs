//! A Velero restore from native snapshots, which waits for each Released volume of a name that it wants.

use super::*;
use crate::restore::kill_after_write;
use crate::secrets::{OLD, app, password, start};

const RESTORE: &str = "Restore.velero.io";

/// Creates the Restore of a backup that is made now. Returns its warnings.
fn restore_from_backup(velero: &Namespace, namespace: &str, name: &str, native_snapshots: u32) -> String {
    let spec = json!({"includedNamespaces": [namespace]});
    velero.custom_resource("Backup.velero.io", name, json!({"spec": spec}));
    let status = json!({"status": {"volumeSnapshotsCompleted": native_snapshots}});
    velero.patch(&format!("{}/{name}/status", velero.custom_path("Backup.velero.io")), status).ok();
    velero.apply(&crd("velero.io", "Restore"));
    let restore = json!({"apiVersion": "velero.io/v1", "kind": "Restore", "metadata": {"name": name}, "spec": {"backupName": name}});
    let create = || Some(velero.call("POST", &velero.custom_path(RESTORE), &restore)).filter(Reply::is_ok);
    holdfast_support::wait_for("its CRD to be served", create).warnings.join("\n")
}

#[test]
fn a_restore_that_would_wait_is_told_both_answers_and_setting_aside_frees_it() {
    let (ns, velero) = (cluster().namespace(), cluster().namespace());
    let volume = start(&ns, &app(OLD, false));
    ns.delete(&ns.object()).ok();
    ns.assert_in_trash(&volume);
    ns.wait_gone(&ns.object());
    let record = with(ns.record_of(&volume), json!({"volumeUid": null, "givenUp": "set-aside"}));

    assert_eq!(restore_from_backup(&velero, &ns.name, "from-csi", 0), "");
    let warnings = restore_from_backup(&velero, &ns.name, "native", 1);
    assert!(warnings.contains(&format!("fix: holdfast restore --all -n {}", ns.name)), "{warnings}");
    assert_eq!(velero.wait_event("BlockedBackupRestore")["involvedObject"]["name"], "native");
    let waiting = || {
        let found = velero.holdfast("scan -A -o json").json();
        items(&found["hazards"]).iter().find(|it| it["object"]["namespace"] == *velero.name).cloned()
    };
    let set_aside = text(&waiting().unwrap()["setAside"]);
    assert!(warnings.ends_with(&set_aside));

    let aside = format!("aside-{}", ns.uid(&format!("pv/{volume}")));
    ns.shell(&format!("{set_aside} --yes")).ok();
    ns.wait_gone(&format!("pv/{volume}"));
    assert!(waiting().is_none() && ns.has_disk(&volume));
    assert_eq!(with(ns.record_of(&aside), json!({"volumeUid": null})), record);

    ns.holdfast("restore --all --yes").ok();
    assert_eq!((ns.volume_of("data-db-0"), password(&ns)), (aside, OLD.into()));
}

#[test]
fn setting_aside_ends_the_same_when_killed_after_any_write_and_the_disk_can_still_be_purged() {
    holdfast_support::in_parallel(4, 4, |case| {
        let ns = cluster().namespace();
        let volume = crate::trash::kept_claim(&ns, "data");
        let aside = format!("aside-{}", ns.uid(&format!("pv/{volume}")));
        assert!(kill_after_write(&ns, "trash set-aside --all --yes", case + 1));
        ns.holdfast("trash set-aside pvc/data --yes").ok();
        ns.wait_gone(&format!("pv/{volume}"));
        let rows = ns.holdfast("trash -o json").ok().json();
        assert!(items(&rows).len() == 1 && rows[0]["volume"] == aside && ns.has_disk(&volume), "{rows}");
        ns.holdfast("trash purge pvc/data --yes --wait").ok();
        assert!(!ns.has_disk(&volume));
    });
}
