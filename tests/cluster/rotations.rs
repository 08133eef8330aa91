//! Which password a disk gets back, when its Secret has had several.

use holdfast_support::manifests::*;
use holdfast_support::{Namespace, Value, eventually, in_parallel, items, json, text, wait_for};

use crate::restore::kill_after_write;
use crate::secrets::{NEW, OLD, app, copies, installed, namespace, password, reading, secret, start};

fn uninstall(ns: &Namespace) {
    ns.kubectl("delete sts/db secret/db").ok();
}

fn write_password(ns: &Namespace, password: &str) {
    ns.patch("secret/db", json!({"data": {"password": password}})).ok();
}

/// Waits until the server has seen a rotation, after which no disk needs any copy.
fn wait_until_followed(ns: &Namespace) {
    let rows = || ns.holdfast("trash --secrets -o json").ok().json();
    eventually("the rotation to be seen", || items(&rows()).iter().all(|row| row["disks"] == json!({})));
}

fn changed_secret(ns: &Namespace) -> Value {
    wait_for("the hazard", || ns.hazards().into_iter().find(|found| found["hazard"] == "changed-secret"))
}

#[test]
fn a_password_that_was_rotated_by_deleting_it_never_comes_back() {
    let ns = namespace();
    let volume = start(&ns, &app(OLD, false));
    ns.delete("secret/db").ok();
    ns.create(&secret("db", NEW)).ok();
    crate::trash::kept_claim(&ns, "unrelated");
    ns.holdfast("restore --all --yes").ok();
    assert_eq!(password(&ns), NEW);
    wait_until_followed(&ns);
    assert!(ns.hazards().is_empty());

    ns.delete(&ns.object()).ok();
    ns.wait_gone(&ns.object());
    ns.holdfast("restore --all --yes").ok();
    assert_eq!((password(&ns), ns.volume_of("data-db-0")), (NEW.into(), volume));
}

#[test]
fn a_rotation_after_an_undo_survives_every_later_restore() {
    let ns = namespace();
    let volume = start(&ns, &app(OLD, true));
    uninstall(&ns);
    ns.assert_restores("data-db-0", &volume);
    ns.run(&app(OLD, true)[1]);
    // Kubernetes notes the time of a write in whole seconds.
    let installed_at: jiff::Timestamp = text(&ns.get("sts/db")["metadata"]["creationTimestamp"]).parse().unwrap();
    eventually("the next second", || jiff::Timestamp::now().as_second() > installed_at.as_second());
    write_password(&ns, NEW);
    crate::trash::kept_claim(&ns, "unrelated");
    ns.holdfast("restore --all --yes").ok();
    wait_until_followed(&ns);
    assert_eq!(password(&ns), NEW);
}

#[test]
fn a_secret_that_another_disk_depends_on_is_left_and_the_printed_command_overwrites_it() {
    let ns = namespace();
    let volume = start(&ns, &app(OLD, true));
    uninstall(&ns);
    ns.assert_in_trash(&volume);
    ns.create(&secret("db", NEW)).ok();
    ns.run(&reading(statefulset("other", 1, "immediate"), &["db"]));
    let said = ns.holdfast("restore --all --yes").ok().says("the disk of claim data-other-0 depends on").stdout;
    assert_eq!((password(&ns), ns.volume_of("data-db-0")), (NEW.into(), volume));
    let command = said.split_once("put back Secret db: ").unwrap().1.lines().next().unwrap();
    ns.shell(&format!("{command} --yes")).ok().says("Restart pod other-0");
    assert_eq!(password(&ns), OLD);
}

#[test]
fn another_namespaces_secret_is_never_overwritten_and_a_copy_can_get_another_name() {
    let (ns, other) = (namespace(), namespace());
    let volume = start(&ns, &app(OLD, true));
    uninstall(&ns);
    ns.assert_in_trash(&volume);
    ns.holdfast("restore secret/db --as orders --yes").ok();
    assert_eq!(ns.get("secret/orders")["data"]["password"], OLD);
    other.create(&secret("db", NEW)).ok();
    ns.holdfast(&format!("restore --all --to-namespace {} --yes", other.name))
        .ok()
        .says("may be another application's");
    assert_eq!((password(&other), other.volume_of("data-db-0")), (NEW.into(), volume));
}

#[test]
fn the_printed_undo_brings_a_secret_that_went_long_before_its_claim() {
    let ns = namespace();
    let volume = start(&ns, &app(OLD, false));
    uninstall(&ns);
    ns.wait_gone("pod/db-0");
    let warnings = ns.delete("pvc/data-db-0").warns("trash");
    ns.assert_in_trash(&volume);
    ns.shell(&format!("{} --yes", warnings.rsplit_once("to undo: ").unwrap().1)).ok();
    assert_eq!(password(&ns), OLD);
}

#[test]
fn each_disk_keeps_its_own_password_when_a_restore_is_killed_after_any_write() {
    in_parallel(8, 4, |case| {
        let ns = namespace();
        let old = start(&ns, &app(OLD, true));
        uninstall(&ns);
        ns.assert_in_trash(&old);
        let empty = start(&ns, &app(NEW, true));
        kill_after_write(&ns, "restore --all --yes", case + 1);
        ns.holdfast("restore --all --yes").ok();
        assert_eq!((password(&ns), ns.volume_of("data-db-0")), (OLD.into(), old));
        ns.wait_ready("sts/db");
        ns.holdfast(&format!("restore pv/{empty} --yes")).ok();
        assert_eq!(password(&ns), NEW, "{case}");
    });
}

#[test]
fn a_copy_outlasts_its_own_time_after_the_application_came_back_empty_and_went_again() {
    let cluster = installed(Default::default(), json!({"retention": "3s"}));
    let ns = cluster.namespace().with("retention", "1h");
    let [old, empty] = [OLD, NEW].map(|generated| {
        let volume = start(&ns, &app(generated, true));
        uninstall(&ns);
        ns.assert_in_trash(&volume);
        volume
    });
    ns.holdfast(&format!("trash purge pv/{empty} --yes")).ok();
    // A copy with no disk in the trash shows that the time is over.
    let stayed = cluster.namespace();
    start(&stayed, &app(OLD, false));
    uninstall(&stayed);
    eventually("it to expire", || copies(&stayed).is_empty());
    ns.assert_restores("data-db-0", &old);
    assert_eq!(password(&ns), OLD);

    ns.run(&app(OLD, true)[1]);
    ns.holdfast("trash purge --all --yes").ok();
    ns.wait_marked(&old);
    cluster.stop_server();
    uninstall(&ns);
    ns.wait_gone("pvc/data-db-0");
    ns.holdfast("restore --all --yes").ok().says("No Secret was kept with its disk");
}

#[test]
fn a_reinstall_over_a_surviving_claim_is_a_hazard_and_so_is_writing_that_password_again() {
    let ns = namespace();
    start(&ns, &app(OLD, false));
    for _ in 0..2 {
        uninstall(&ns);
        ns.wait_gone("pod/db-0");
        start(&ns, &app(NEW, false));
    }
    // After the first round, this is what `helm rollback` does.
    for round in 0..3 {
        let fix = text(&changed_secret(&ns)["fix"]);
        assert!(text(&ns.wait_event("ChangedSecret")["message"]).contains(&fix));
        ns.shell(&format!("{} --yes", if round < 2 { &fix } else { "holdfast restore --all" })).ok();
        assert_eq!(password(&ns), OLD);
        eventually("the hazard to go", || ns.hazards().is_empty());
        write_password(&ns, NEW);
    }
    ns.shell(&format!("{} --yes", text(&changed_secret(&ns)["giveUp"]))).ok();
    eventually("the hazard to go", || ns.hazards().is_empty());
    assert_eq!(password(&ns), NEW);
}

#[test]
fn a_team_gets_its_password_back_with_its_disk_or_for_a_claim_that_stayed() {
    in_parallel(4, 2, |case| {
        let (ns, takes_claim, is_installed_again) = (namespace(), case % 2 == 0, case < 2);
        let team = ns.grant("edit", "team");
        eventually("the role to be aggregated", || team.call("GET", "kept", &Value::Null).is_ok());
        let volume = start(&ns, &app(OLD, takes_claim));
        uninstall(&ns);
        takes_claim.then(|| ns.assert_in_trash(&volume));
        is_installed_again.then(|| start(&ns, &app(NEW, takes_claim)));
        let said = ns.holdfast_as("team", "restore --all --yes").ok().stdout;
        assert_eq!(said.contains("Restart pod db-0"), is_installed_again && !takes_claim, "{case}: {said}");
        assert_eq!((password(&ns), ns.volume_of("data-db-0")), (OLD.into(), volume), "{case}");
        ns.wait_event("SecretRestored");
        ns.holdfast_as("team", "restore secret/other --yes").fails_with("administrator");
    });
}
