//! Which disks `--all`, `--since`, `-l` and `-A` choose.

use holdfast_support::manifests::*;
use holdfast_support::{Namespace, items, json};
use jiff::{SignedDuration, Timestamp};

use crate::accidents::auto;
use crate::restore::kill_after_write;

/// Moves a kept volume's deletion into the past.
pub fn backdate(ns: &Namespace, volume: &str, hours: i64) {
    ns.assert_in_trash(volume);
    let entry = with(ns.record_of(volume), json!({"keptAt": Timestamp::now() - SignedDuration::from_hours(hours)}));
    ns.patch(&format!("pv/{volume}"), trash_record(&entry)).ok();
}

fn deleted(ns: &Namespace, name: &str, app: &str) -> String {
    crate::metadata::lose(ns, name, json!({"labels": {"app": app}}))
}

#[test]
fn all_leaves_out_an_earlier_reset_however_often_it_is_run() {
    let ns = auto().namespace();
    backdate(&ns, &deleted(&ns, "uploads", "web"), 24);
    let (current, pod) = (ns.running_pod("web", "uploads"), ns.uid("pod/web"));
    let lost = ["a", "b"].map(|name| deleted(&ns, name, "db"));
    assert!(kill_after_write(&ns, "restore --all --yes", 5));
    for _ in 0..2 {
        ns.holdfast("restore --all --yes").ok().says("uploads, which was deleted at").says("has been made again");
    }
    assert_eq!(["a", "b"].map(|name| ns.volume_of(name)), lost);
    assert_eq!((ns.volume_of("uploads"), ns.uid("pod/web")), (current, pod));
}

#[test]
fn the_printed_undo_gives_back_the_disk_of_its_own_deletion() {
    let ns = auto().namespace();
    backdate(&ns, &deleted(&ns, "data", "db"), 1);
    let wanted = ns.bound_claim("data");
    let warnings = ns.delete("pvc/data").warns("trash");
    ns.assert_in_trash(&wanted);
    deleted(&ns, "data", "db");
    let undo = warnings.rsplit_once("to undo: ").unwrap().1;
    ns.shell(&format!("{undo} --yes")).ok().says(" by developer, after living ");
    assert_eq!(ns.volume_of("data"), wanted);
    ns.shell(&format!("{undo} --yes")).ok().says("Nothing to restore");
}

#[test]
fn a_selector_chooses_the_same_entries_in_every_namespace_for_every_command() {
    let (one, other) = (auto().namespace(), auto().namespace());
    let (app, preview) = (format!("db-{}", one.name), format!("preview-{}", one.name));
    let wanted = [deleted(&one, "data", &app), deleted(&other, "data", &app)];
    let (unwanted, old) = (deleted(&one, "cache", &preview), deleted(&other, "cache", &preview));
    backdate(&other, &old, 3);
    assert_eq!(items(&one.holdfast(&format!("trash -A -l app={app} -o json")).ok().json()).len(), 2);
    assert_eq!(one.holdfast(&format!("trash extend -A -l app={app} --for 9d")).ok().stdout.lines().count(), 2);
    one.holdfast(&format!("trash purge -A -l app={preview} --since 1h --yes")).ok();
    one.wait_destroyed(&unwanted);
    one.holdfast(&format!("restore --all -A -l app={app} --yes")).ok();
    assert_eq!([one.volume_of("data"), other.volume_of("data")], wanted);
    assert!(other.is_kept(&old) && other.find("pvc/cache").is_none());
    one.holdfast("trash purge -l app=a=b").exits(2).says("is not key");
}

#[test]
fn a_claim_that_is_not_deleted_is_said_to_be_so() {
    let ns = auto().namespace();
    ns.bound_claim("data");
    ns.holdfast("restore pvc/data --yes").ok().says("claim data is not deleted");
    ns.holdfast("restore pvc/data --as copy --yes").fails_with("claim data is not deleted");
}
