//! Restores at awkward moments: too soon, after an outage, twice, and beside damage.

use holdfast_support::manifests::*;
use holdfast_support::process::holdfast_binary;
use holdfast_support::{Cluster, Setup, eventually, json, text};

use crate::accidents::auto;
use crate::restore::{kill_after_write, replaced_by_an_empty_disk};
use crate::secrets::{self, OLD};
use crate::selecting::backdate;
use crate::trash::kept_claim;

#[test]
fn the_printed_undo_waits_for_its_namespace_to_go() {
    let ns = secrets::namespace();
    let volume = secrets::start(&ns, &secrets::app(OLD, false));
    ns.hold("pod/db-0");
    let warnings = ns.delete(&ns.object()).warns("cascade");
    let undo = warnings.lines().find_map(|line| line.strip_prefix("to undo: holdfast ")).unwrap();
    let restore = ns.cluster.plane.sandbox.spawn(&mut ns.command(holdfast_binary(), &format!("{undo} --yes")));
    eventually("it to wait", || {
        restore.assert_running();
        restore.stderr().contains(&format!("waiting for namespace {} to go", ns.name))
    });
    assert_eq!(ns.holdfast("trash -o json").json()[0]["state"], "restoring");
    ns.let_go("pod/db-0");
    assert!(restore.wait().success(), "{}", restore.last_words());
    assert_eq!((ns.volume_of("data-db-0"), secrets::password(&ns)), (volume, OLD.into()));
}

#[test]
fn since_finds_a_protected_disk_whose_claim_went_during_an_outage() {
    let cluster = Cluster::guarded(Setup::default(), json!({}));
    let ns = cluster.namespace();
    let volume = ns.bound_claim("data");
    ns.label("pvc/data", "holdfast.dev/protect", "true");
    eventually("it to be kept ahead", || ns.is_kept(&volume));
    cluster.stop_server();
    let long_ago = with(ns.record_of(&volume), json!({"keptAt": "2020-01-01T00:00:00Z"}));
    ns.patch(&format!("pv/{volume}"), trash_record(&long_ago)).ok();
    ns.delete(&ns.object()).ok();
    ns.wait_gone(&ns.object());
    ns.assert_in_trash(&volume);
    ns.holdfast("restore --all --since 1h --dry-run").ok().says(&volume);
    cluster.start_server();
    ns.wait_for_clock(&volume);
    ns.holdfast("restore --all --since 1h --yes").ok();
    assert_eq!(ns.volume_of("data"), volume);
}

#[test]
fn a_displaced_disk_returns_only_by_name_even_once_the_window_has_slid() {
    let ns = auto().namespace();
    let (old, empty) = replaced_by_an_empty_disk(&ns);
    backdate(&ns, &old, 1);
    for since in ["2h", "30m"] {
        ns.holdfast(&format!("restore --all --since {since} --yes")).ok();
        assert_eq!(ns.volume_of("data-db-0"), old, "{since}");
    }
    ns.wait_ready("sts/db");
    ns.holdfast(&format!("restore pv/{empty} --yes")).ok();
    assert_eq!(ns.volume_of("data-db-0"), empty);
}

#[test]
fn a_damaged_record_is_named_and_stops_nothing_else() {
    let ns = auto().namespace();
    let [damaged, whole] = ["damaged", "whole"].map(|name| kept_claim(&ns, name));
    ns.annotate(&format!("pv/{damaged}"), "holdfast.dev/trash-record", "{");
    ns.holdfast("restore --all --yes").ok().says(&format!("{damaged} has a trash record that is unreadable"));
    assert_eq!(ns.volume_of("whole"), whole);
}

#[test]
fn a_restore_that_is_called_off_leaves_no_finalizer_on_a_live_claim() {
    let cluster = Cluster::guarded(Setup::default(), json!({"trash": {"abandonAfter": "10s"}}));
    let ns = cluster.namespace();
    let set = disposable_set("db", 2, "immediate");
    ns.run(&set);
    let old = ["data-db-0", "data-db-1"].map(|claim| ns.volume_of(claim));
    ns.delete("sts/db").ok();
    old.iter().for_each(|volume| ns.assert_in_trash(volume));
    ns.run(&set);
    // As a restore leaves it that was killed between holding the claim and deleting it.
    assert!(kill_after_write(&ns, "restore pvc/data-db-0 --yes", 2));
    let finalizers = ["kubernetes.io/pvc-protection", "holdfast.dev/restoring"];
    ns.patch("pvc/data-db-0", json!({"metadata": {"finalizers": finalizers}})).ok();
    ns.wait("pvc/data-db-0", |claim| claim["metadata"]["finalizers"] == json!(finalizers[..1]));
    assert!(ns.record_of(&old[0])["restore"].is_null() && ns.has_disk(&old[0]));
}

#[test]
fn only_what_is_really_left_to_do_is_listed() {
    let ns = auto().namespace();
    replaced_by_an_empty_disk(&ns);
    let said = ns.holdfast("restore --all --yes").ok().stdout;
    assert!(!said.contains("Install the application again"), "{said}");
    let volume = kept_claim(&ns, "unused");
    ns.holdfast("trash extend pvc/unused --for 4d --yes").ok();
    ns.holdfast("restore pvc/unused --yes").ok().says("Install the application again: nothing uses claim unused");
    assert_eq!(text(&ns.get("pvc/unused")["spec"]["volumeName"]), volume);
}
