//! Keeping, expiring and purging.

use holdfast_support::manifests::*;
use holdfast_support::proxy::{self, Fault};
use holdfast_support::{Cluster, Namespace, Setup, Shared, eventually, in_parallel, items, json, text};

use crate::{behind_proxy, cluster, stable};

const RECORD: &str = "holdfast.dev/trash-record";
const RETENTION: u64 = 8;

/// Shared, with a trash whose times are seconds.
pub fn hasty() -> &'static Cluster {
    static CLUSTER: Shared = Shared::new(|| {
        let trash = json!({"scope": "all", "retention": format!("{RETENTION}s"), "undoAfter": "3s", "abandonAfter": "14s", "maxPerNamespace": 3});
        Cluster::guarded(Setup::default(), json!({"trash": trash}))
    });
    CLUSTER.get()
}

/// A claim that has been deleted into the trash, where its clock has started. Returns its volume.
pub fn kept_claim(ns: &Namespace, name: &str) -> String {
    let volume = ns.bound_claim(name);
    ns.give_up(name).warns("trash");
    ns.wait_for_clock(&volume);
    volume
}

/// Waits until a disk that is deleted now has expired. Any disk that was due before it has been looked at by then.
pub fn wait_for_a_later_expiry() {
    let ns = hasty().namespace();
    ns.wait_destroyed(&kept_claim(&ns, "later"));
}

#[track_caller]
fn survives_the_retention(ns: &Namespace, volume: &str) {
    wait_for_a_later_expiry();
    assert!(ns.has_disk(volume) && ns.policy_of(volume) == "Retain");
}

#[test]
fn expiry_destroys_the_disk_after_the_retention_which_starts_at_its_release() {
    let ns = hasty().namespace();
    let volume = ns.running_pod("app", "data");
    ns.give_up("data").warns("trash");
    survives_the_retention(&ns, &volume);
    let released = std::time::Instant::now();
    ns.delete("pod/app").ok();
    ns.wait_gone(&format!("pv/{volume}"));
    assert!(released.elapsed().as_secs() >= RETENTION && !ns.has_disk(&volume));
    let steps: Vec<_> =
        ns.audit().into_iter().filter(|r| r["operation"] == "TRASH").map(|r| text(&r["rules"][0])).collect();
    assert_eq!(steps, ["release", "expire"]);
}

#[test]
fn every_clock_starts_when_more_volumes_are_released_than_start_at_once() {
    let ns = cluster().namespace();
    ns.set("trash", "all");
    let volumes = in_parallel(25, 4, |n| ns.bound_claim(&format!("data-{n}")));
    ns.delete(&ns.object()).ok();
    for volume in volumes {
        ns.wait_for_clock(&volume);
        ns.assert_in_trash(&volume);
    }
}

#[test]
fn expiry_leaves_alone_what_someone_has_bound_kept_for_good_or_edited() {
    let namespaces = [(); 3].map(|()| hasty().namespace());
    let [reused, wanted, edited] = &namespaces;
    let mut volumes = Vec::new();
    let mut keep = |ns: &Namespace| {
        volumes.push(kept_claim(ns, "data"));
        format!("pv/{}", volumes.last().unwrap())
    };

    let object = keep(reused);
    reused
        .patch(&object, json!({"spec": {"claimRef": {"name": "by-hand", "uid": null, "resourceVersion": null}}}))
        .ok();
    reused.create(&with(claim("by-hand", "immediate"), json!({"spec": {"volumeName": object[3..]}}))).ok();
    assert_eq!(reused.volume_of("by-hand"), object[3..]);

    // The usual first aid, which the trash has made a write that changes nothing.
    let (object, retain) = (keep(wanted), json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}}));
    let labelled = with(retain.clone(), json!({"metadata": {"labels": {"keep": "please"}}}));
    assert!(wanted.patch(&object, labelled).warns("volume-bound").contains("its disk is destroyed at"));
    wanted.shell(wanted.patch(&object, retain).warns("volume-bound").rsplit("for good: ").next().unwrap()).ok();

    let object = keep(edited);
    let record = text(&edited.get(&object)["metadata"]["annotations"][RECORD]);
    edited.annotate(&object, RECORD, record.replace(r#""retentionSeconds":8"#, r#""retentionSeconds":1"#));

    wait_for_a_later_expiry();
    for ((ns, volume), reported) in
        namespaces.iter().zip(&volumes).zip([Some("left-retained"), None, Some("damaged-record")])
    {
        assert!(ns.has_disk(volume) && ns.policy_of(volume) == "Retain");
        assert_eq!(ns.holdfast("scan -o json").json()["hazards"][0]["hazard"], json!(reported));
        if let Some(hazard) = reported {
            ns.holdfast(&format!("trash purge pv/{volume} --yes")).fails_with("left alone");
            eventually("the gauge", || hasty().server().metric("hazards", &[hazard]) >= 1.0);
        }
    }
}

#[test]
fn a_backup_tools_copy_of_a_kept_volume_is_ignored() {
    let ns = hasty().namespace();
    let original = ns.get(&format!("pv/{}", kept_claim(&ns, "data")));
    let name = format!("{}-copy", ns.name);
    ns.create(&with(original, json!({"metadata": {"name": name, "uid": null, "resourceVersion": null}}))).ok();
    crate::trash::wait_for_a_later_expiry();
    assert!(ns.policy_of(&name) == "Retain");
    ns.delete(&format!("pv/{name}")).passes_quietly();
}

#[test]
fn a_volume_that_is_being_restored_does_not_expire_and_an_abandoned_restore_is_withdrawn() {
    let ns = hasty().namespace();
    let volume = kept_claim(&ns, "data");
    crate::restore::kill_after_write(&ns, "restore pvc/data --yes", 1);
    eventually("it to be reported", || {
        ns.holdfast("scan -o json").json()["hazards"][0]["hazard"] == "abandoned-restore"
    });
    survives_the_retention(&ns, &volume);
    ns.wait_phase(&format!("pv/{volume}"), "Released");
    assert!(ns.has_disk(&volume));
    ns.wait_gone(&format!("pv/{volume}"));
}

#[test]
fn a_restore_that_was_abandoned_at_its_last_step_is_finished() {
    let ns = hasty().namespace();
    let volume = kept_claim(&ns, "data");
    crate::restore::kill_after_write(&ns, "restore pvc/data --yes", 2);
    eventually("its policy to be put back", || ns.policy_of(&volume) == "Delete");
    assert!(ns.volume_of("data") == volume && !ns.is_kept(&volume));
}

#[test]
fn a_keep_whose_deletion_another_webhook_refused_is_undone() {
    let (ns, plane) = (hasty().namespace(), &hasty().plane);
    let other = proxy::webhook(plane, |_| false);
    ns.apply(&json!({"kind": "ValidatingWebhookConfiguration", "metadata": {"name": "other"}, "webhooks": [{
        "name": "other.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
        "clientConfig": {"url": other.url(), "caBundle": plane.authority.bundle()},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": ns.name}},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["DELETE"], "resources": ["persistentvolumeclaims"]}],
    }]}));
    let volume = ns.bound_claim("data");
    eventually("the other webhook to refuse", || !ns.delete_dry("pvc/data").is_ok());
    assert!(!ns.delete("pvc/data").is_ok());
    eventually("the keep to be undone", || ns.audit().iter().any(|record| record["rules"][0] == "undo"));
    assert!(ns.policy_of(&volume) == "Delete" && !ns.is_kept(&volume));
}

#[test]
fn past_the_cap_nothing_more_is_kept_even_in_a_burst() {
    let ns = hasty().namespace();
    let volumes = in_parallel(6, 6, |n| ns.running_pod(&format!("app-{n}"), &format!("data-{n}")));
    let warnings = in_parallel(6, 6, |n| ns.give_up(&format!("data-{n}")).warns("trash"));
    assert_eq!(warnings.iter().filter(|warning| warning.contains("is full")).count(), 3);
    assert_eq!(volumes.iter().filter(|volume| ns.is_kept(volume)).count(), 3);
    assert!(hasty().server().metric("trash_missed_keeps_total", &["full"]) >= 3.0);
}

#[test]
fn a_failed_keep_refuses_only_in_enforce_mode_and_names_a_way_through() {
    let cluster = Cluster::guarded(behind_proxy(), json!({"trash": {"scope": "all"}}));
    let (ns, server) = (cluster.namespace(), cluster.server());
    let gauges = || [server.metric("trash_volumes", &[]), server.metric("trash_bytes", &[])];
    kept_claim(&ns, "first");
    kept_claim(&ns, "second");
    eventually("the gauges to count both", || gauges() == [2.0, 2.0 * 1024f64.powi(3)]);
    ns.holdfast("trash purge --all --yes").ok();
    eventually("the gauges to fall", || gauges() == [0.0, 0.0]);

    ns.bound_claim("data");
    cluster.proxy().inject(|request| {
        if request.starts_with("PATCH /api/v1/persistentvolumes") { Fault::Status(500) } else { Fault::None }
    });
    let refusal = ns.delete("pvc/data").refused_by("trash");
    assert!(refusal.contains("injected 500") && !ns.is_terminating("pvc/data"));
    ns.shell(refusal.rsplit("repeat: ").next().unwrap()).ok();
    ns.delete("pvc/data").passes_quietly();

    let lenient = cluster.namespace().with("mode", "warn");
    lenient.bound_claim("data");
    let missed = || server.metric("trash_missed_keeps_total", &["error"]);
    assert_eq!(missed(), 0.0, "a refusal loses no disk");
    assert!(lenient.delete("pvc/data").warns("trash").contains("is destroyed with its claim"), "it has no mark");
    assert!(missed() >= 1.0);
    assert_eq!(lenient.audit().pop().unwrap()["rules"], json!(["trash"]));
    ns.bound_claim("last");
    ns.delete(&ns.object()).ok();
    ns.wait_gone(&ns.object());
}

#[test]
fn a_kept_volume_is_listed_and_leaves_only_by_purge() {
    let ns = cluster().namespace();
    let volume = kept_claim(&ns, "data");
    let object = format!("pv/{volume}");
    let entry = holdfast_support::wait_for("its clock to start", || {
        items(&ns.holdfast("trash -o json").ok().json()).first().cloned().filter(|entry| entry["expiresAt"].is_string())
    });
    assert_eq!(
        json!([entry["claim"], entry["volume"], entry["size"], entry["keptBy"]]),
        json!(["data", volume, "1Gi", "developer"])
    );
    let listing = ns.holdfast("trash").ok().stdout;
    assert!(listing.starts_with("NAMESPACE   CLAIM   VOLUME") && listing.contains(" kept "), "{listing}");

    let by_hand =
        ns.patch(&object, json!({"spec": {"persistentVolumeReclaimPolicy": "Delete"}})).refused_by("volume-bound");
    assert!(by_hand.contains("holdfast trash purge"));
    insta::assert_snapshot!(stable(&ns.delete(&object).refused_by("volume-bound")));
    ns.holdfast("trash purge pvc/data --dry-run").ok().says("destroy volume");
    ns.shell("echo n | holdfast trash purge pvc/data").exits(2).says("not confirmed");
    ns.holdfast("trash purge pvc/data").exits(2);
    assert!(ns.has_disk(&volume));
    ns.shell("echo y | holdfast trash purge pvc/data").ok();
    ns.wait_gone(&object);
    ns.holdfast("trash purge pvc/data --yes").fails_with("is not in the trash");
}

#[test]
fn what_is_kept_ahead_takes_no_room_and_gets_its_policy_back_when_its_protection_ends() {
    let ns = hasty().namespace();
    let ahead = in_parallel(3, 3, |n| ns.bound_claim(&format!("data-{n}")));
    ns.kubectl("label pvc --all holdfast.dev/protect=true").ok();
    eventually("all to be kept ahead", || ahead.iter().all(|volume| ns.is_kept(volume)));
    assert!(ns.is_kept(&kept_claim(&ns, "other")), "the cap of three is not reached");

    ns.kubectl("label pvc --all holdfast.dev/protect-").ok();
    eventually("their policy to be back", || ahead.iter().all(|volume| ns.policy_of(volume) == "Delete"));
    assert!(ahead.iter().all(|volume| ns.has_disk(volume) && !ns.is_kept(volume)));
}

#[test]
fn extend_gives_more_time_and_never_less() {
    let ns = hasty().namespace();
    let volume = kept_claim(&ns, "data");
    let extended = ns.holdfast("trash extend pvc/data --for 14d").ok().says("is kept until").stdout;
    survives_the_retention(&ns, &volume);
    let expiry = |said: &str| said.contains(&text(&ns.holdfast("trash -o json").json()[0]["expiresAt"])[..19]);
    assert!(expiry(&ns.holdfast("trash extend --all --for 1s").ok().stdout) && extended.contains(&volume));
    assert!(ns.record_of(&volume)["retentionSeconds"].as_u64().unwrap() >= 14 * 86_400);
    ns.holdfast("trash extend pvc/typo --for 1d").fails_with("is not in the trash");
    ns.holdfast("trash extend pvc/data --for 1M").exits(2).says("minutes or months");
}

#[test]
fn an_unmarked_volume_that_is_itself_being_deleted_is_not_left_retained() {
    let ns = cluster().namespace();
    ns.set("trash", "off");
    let volume = ns.bound_claim("data");
    ns.approve(&format!("pv/{volume}"));
    ns.delete(&format!("pv/{volume}")).ok();
    ns.set("trash", "auto");
    assert!(ns.give_up("data").warns("trash").contains("is itself being deleted"));
}

/// Says on the volume that its provisioner needs this Secret of `home` to destroy the disk.
pub fn name_deletion_secret(home: &Namespace, volume: &str, secret: &str) {
    for (part, value) in [("name", secret), ("namespace", &home.name)] {
        let key = format!("volume.kubernetes.io/provisioner-deletion-secret-{part}");
        home.annotate(&format!("pv/{volume}"), &key, value);
    }
}
