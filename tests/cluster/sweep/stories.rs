//! What people do. Whatever goes wrong on the way, each story ends the same.

use holdfast_support::manifests::*;
use holdfast_support::resizer::GROWING;
use holdfast_support::{Namespace, Value, eventually, items, json, text};

use super::play::{ADMINISTRATOR, MEMBER, Play};
use crate::gitops::{ARGO_CD, aged};
use crate::resize::{RESIZE, assert_resized, fingerprint};
use crate::restore::{assert_runs_on, replaced_by_an_empty_disk};
use crate::secrets::{NEW, OLD, password, reading, secret};

/// The database runs on its own disk, which has left the trash, and nothing is held.
fn assert_is_whole(ns: &Namespace, volume: &str) {
    eventually("the restore to finish", || !ns.is_kept(volume));
    assert_runs_on(ns, volume, "Delete");
    for object in ["pvc/data-db-0", "pod/db-0"] {
        assert!(!items(&ns.get(object)["metadata"]["finalizers"]).contains(&json!("holdfast.dev/restoring")));
    }
}

pub fn an_uninstall_and_a_restore(play @ Play { ns, .. }: &Play) {
    let volume = ns.running_db(1);
    ns.label("pvc/data-db-0", "tier", "gold");
    ns.wait(&format!("pv/{volume}"), |it| {
        text(&it["metadata"]["annotations"]["holdfast.dev/covered-record"]).contains("gold")
    });
    play.begin();
    ["sts/db", "pvc/data-db-0"].iter().for_each(|object| play.insist(|| ns.delete(object)));
    ns.wait_gone("pvc/data-db-0");
    play.holdfast(ADMINISTRATOR, "restore --all --yes");
    ns.run(&statefulset("db", 1, "immediate"));
    assert_is_whole(ns, &volume);
    assert_eq!(ns.get("pvc/data-db-0")["metadata"]["labels"]["tier"], "gold");
}

pub fn a_prune_and_a_revert_with_a_password(play @ Play { ns, .. }: &Play) {
    let (argo_cd, set) = (ns.as_user(ARGO_CD, &[]), reading(disposable_set("db", 1, "immediate"), &["db"]));
    let sync = |password: &str| [&secret("db", password), &set].map(|manifest| argo_cd.apply(manifest));
    sync(OLD);
    ns.wait_ready("sts/db");
    let volume = aged(ns, "data-db-0");
    ns.wait_marked(&volume);
    play.begin();
    ["sts/db", "secret/db"].iter().for_each(|object| play.insist(|| argo_cd.delete(object)));
    ns.assert_in_trash(&volume);
    let has_copy = !items(&ns.holdfast("trash --secrets -o json").json()).is_empty();
    assert!(has_copy || play.has_troubled_server());

    sync(NEW);
    if ns.volume_of("data-db-0") != volume {
        // It fails open, and then says so.
        assert!(play.has_troubled_server());
        let is_replacement = |found: &Value| found["hazard"] == "empty-replacement";
        let hazard = holdfast_support::wait_for("the hazard", || ns.hazards().into_iter().find(is_replacement));
        ns.shell(&format!("{} --yes", text(&hazard["fix"]))).ok();
    }
    assert_is_whole(ns, &volume);
    assert_eq!(password(ns), if has_copy { OLD } else { NEW });
}

pub fn a_teams_restore_over_an_empty_disk(play @ Play { ns, .. }: &Play) {
    let member = ns.grant("edit", MEMBER);
    eventually("the role to be aggregated", || member.call("GET", "kept", &Value::Null).is_ok());
    let (old, empty) = replaced_by_an_empty_disk(ns);
    play.begin();
    play.holdfast(MEMBER, "restore pvc/data-db-0 --yes");
    assert_is_whole(ns, &old);
    assert_eq!(ns.get("pvc/data-db-0")["metadata"]["labels"]["tier"], "gold");
    ns.assert_in_trash(&empty);
}

pub fn a_replace(play @ Play { ns, .. }: &Play) {
    let old = ns.running_db(1);
    play.begin();
    play.holdfast(ADMINISTRATOR, "replace pvc/data-db-0 --yes");
    // A second run is taken for the rerun of one that was killed at its very end.
    ns.holdfast("replace pvc/data-db-0 --yes").ok();
    crate::replace::assert_replaced_once(ns, &old);
}

pub fn a_resize(play @ Play { ns, .. }: &Play) {
    ns.run(&with(disposable_set("db", 1, GROWING), json!({"metadata": {"labels": {"holdfast.dev/trash": "all"}}})));
    let before = fingerprint(ns);
    play.begin();
    play.holdfast(ADMINISTRATOR, RESIZE);
    assert_resized(ns, &before);
    let owner = ns.uid("sts/db");
    ns.wait("pvc/data-db-0", |claim| claim["metadata"]["ownerReferences"][0]["uid"] == owner);
    assert!(!ns.is_terminating("pvc/data-db-0"));
}

pub fn a_namespaces_deletion_through_an_outage(play @ Play { ns, .. }: &Play) {
    let volume = ns.bound_claim("data");
    ns.wait_marked(&volume);
    ns.cluster.stop_server();
    ns.delete(&ns.object()).ok();
    ns.wait_gone(&ns.object());
    play.begin();
    ns.cluster.start_server();
    ns.assert_in_trash(&volume);
    play.holdfast(ADMINISTRATOR, "restore --all --yes");
    assert!(ns.volume_of("data") == volume && ns.has_disk(&volume));
    eventually("the restore to finish", || !ns.is_kept(&volume) && ns.policy_of(&volume) == "Delete");
}

pub fn a_teams_dismissal(play @ Play { ns, .. }: &Play) {
    let member = ns.grant("edit", MEMBER);
    eventually("the role to be aggregated", || member.call("GET", "kept", &Value::Null).is_ok());
    let old = ns.bound_claim("data");
    ns.delete("pvc/data").ok();
    ns.assert_in_trash(&old);
    ns.wait_gone("pvc/data");
    ns.bound_claim("data");
    ns.wait(&format!("kept/{old}"), |view| view["status"]["expiresAt"].is_string());
    play.begin();
    play.holdfast(MEMBER, "trash dismiss pvc/data");
    assert!(ns.record_of(&old)["givenUp"] == "dismissed" && ns.has_disk(&old));
    // A server that was killed is a hazard until it is back.
    eventually("no hazard", || ns.hazards().is_empty());
}

pub fn an_expiry(play @ Play { ns, .. }: &Play) {
    ns.set("retention", "2s");
    let volume = ns.bound_claim("data");
    ns.wait_marked(&volume);
    play.begin();
    play.insist(|| ns.delete("pvc/data"));
    ns.wait_destroyed(&volume);
    eventually("its KeptVolume to go", || ns.list("kept").is_empty());
}
