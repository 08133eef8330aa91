//! People hear of an accident before their disk is destroyed.

use holdfast_support::manifests::*;
use holdfast_support::{Cluster, Namespace, Setup, Value, eventually, items, json, stays, text};

use crate::accidents::auto;

fn gauge(ns: &Namespace, name: &str) -> f64 {
    ns.cluster.server().metric(name, &[&format!("\"{}\"", ns.name)])
}

/// Returns the old volume.
fn came_back_empty(ns: &Namespace) -> String {
    ns.run(&disposable_set("db", 1, "immediate"));
    let old = ns.volume_of("data-db-0");
    ns.delete("sts/db").ok();
    ns.assert_in_trash(&old);
    ns.run(&disposable_set("db", 1, "immediate"));
    old
}

#[test]
fn an_empty_replacement_is_shown_everywhere_until_either_answer_is_given() {
    for answer in ["fix", "giveUp"] {
        let ns = auto().namespace().with("trash", "all");
        let old = came_back_empty(&ns);
        for command in ["scan", "status", "explain sts/db"] {
            ns.holdfast(command)
                .says(&format!("its former disk, volume {old}"))
                .says("or give it up: holdfast trash dismiss");
        }
        let is_on = |kind: &str| {
            ns.events().iter().any(|event| {
                event["reason"] == "EmptyReplacement"
                    && event["type"] == "Warning"
                    && event["involvedObject"]["kind"] == kind
            })
        };
        eventually("the Events", || is_on("PersistentVolumeClaim") && is_on("StatefulSet"));
        eventually("the gauge", || gauge(&ns, "empty_replacements") == 1.0);

        ns.grant("edit", "team");
        let [hazard] = items(&ns.holdfast_as("team", "scan -o json").json()["hazards"]).to_vec().try_into().unwrap();
        ns.holdfast_as("team", &format!("{} --yes", text(&hazard[answer]).trim_start_matches("holdfast "))).ok();
        assert_eq!(ns.volume_of("data-db-0") == old, answer == "fix");
        assert!(ns.has_disk(&old) && ns.hazards().is_empty());
        eventually("the gauge to fall", || gauge(&ns, "empty_replacements") == 0.0);
    }
}

#[test]
fn a_fresh_start_that_a_person_typed_is_listed_and_pages_nobody_but_an_uninstall_does() {
    for (is_typed, severity) in [(true, "stuck"), (false, "data-loss")] {
        let ns = auto().namespace().with("trash", "all");
        if is_typed {
            ns.bound_claim("data");
            ns.delete("pvc/data").ok();
        } else {
            ns.helm_release(4, &[claim("data", "immediate")]).ok();
            ns.volume_of("data");
            ns.helm(4, "uninstall app").ok();
        }
        ns.wait_gone("pvc/data");
        ns.bound_claim("data");
        ns.wait_event("EmptyReplacement");
        assert_eq!(ns.hazards()[0]["severity"], severity);
        match is_typed {
            true => stays("it raises no alert", 2, || gauge(&ns, "empty_replacements") == 0.0),
            false => eventually("the alert", || gauge(&ns, "empty_replacements") == 1.0),
        }
        ns.holdfast("trash dismiss pvc/data").ok();
        assert!(ns.hazards().is_empty() && ns.holdfast("trash").stdout.contains("dismissed"));
        ns.holdfast("audit --claim data").says("was meant");
    }
}

#[test]
fn a_claim_that_a_tool_has_put_on_its_copy_is_no_hazard() {
    let ns = auto().namespace();
    // An object's age is stored in whole seconds.
    let next_second = || std::thread::sleep(std::time::Duration::from_secs(1));
    let old = ns.bound_claim("data");
    next_second();
    let copy = ns.bound_claim("copy");
    next_second();
    let (tool, volume) = (ns.as_user("system:serviceaccount:tools:migrate", &[]), format!("pv/{copy}"));
    tool.patch(&volume, json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}})).ok();
    for object in ["pvc/copy", "pvc/data"] {
        tool.delete(object).ok();
        ns.wait_gone(object);
    }
    ns.assert_in_trash(&old);
    // It is reserved, since any other scenario's claim could take a volume that is free.
    tool.patch(&volume, json!({"spec": {"claimRef": {"name": "data", "uid": null, "resourceVersion": null}}})).ok();
    tool.create(&with(claim("data", "immediate"), json!({"spec": {"volumeName": copy}}))).ok();
    assert_eq!(ns.volume_of("data"), copy);
    assert!(ns.hazards().iter().all(|found| found["hazard"] != "empty-replacement"));
}

#[test]
fn a_disk_that_was_given_up_on_purpose_is_no_hazard() {
    let ns = auto().namespace();
    crate::restore::replaced_by_an_empty_disk(&ns);
    assert_eq!(ns.hazards(), [] as [Value; 0]);
}

#[test]
fn a_previews_disk_gets_its_event_and_raises_no_alert() {
    let ns = auto().namespace();
    came_back_empty(&ns);
    ns.wait_event("EmptyReplacement");
    eventually("the hazard to be counted", || auto().server().metric("hazards", &["empty-replacement"]) > 0.0);
    assert_eq!(gauge(&ns, "empty_replacements"), 0.0);
}

#[test]
fn a_kept_volume_has_an_event_when_it_enters_the_trash_and_before_it_expires() {
    let ns = auto().namespace().with("trash", "all");
    let volume = ns.bound_claim("data");
    ns.as_user("system:serviceaccount:ci:job", &[]).delete("pvc/data").ok();
    let message = text(&ns.wait_event("DiskKept")["message"]);
    assert!(message.contains("deleted by system:serviceaccount:ci:job, and its disk is destroyed at 20"), "{message}");

    let long_ago = jiff::Timestamp::now() - jiff::SignedDuration::from_hours(60);
    ns.patch(&format!("pv/{volume}"), trash_record(&with(ns.record_of(&volume), json!({"releasedAt": long_ago})))).ok();
    let event = ns.wait_event("DiskExpiring");
    assert_eq!(json!([event["type"], event["involvedObject"]["kind"]]), json!(["Warning", "KeptVolume"]));
    eventually("the gauge", || gauge(&ns, "expiring_volumes") == 1.0);
    ns.shell(&format!("{} --yes", text(&event["message"]).rsplit_once("to undo: ").unwrap().1)).ok();
    eventually("the gauge to fall", || gauge(&ns, "expiring_volumes") == 0.0);
}

#[test]
fn a_team_extends_up_to_its_namespaces_retention() {
    let ns = auto().namespace().with("retention", "10h");
    let (team, volume) = (ns.grant("edit", "team"), ns.bound_claim("data"));
    ns.delete("pvc/data").ok();
    ns.wait_event("DiskKept");
    let hours = || ns.record_of(&volume)["retentionSeconds"].as_u64().unwrap() / 3600;
    team.patch(&format!("kept/{volume}"), json!({"spec": {"keepFor": "2h"}})).ok();
    ns.wait(&format!("kept/{volume}"), |view| view["spec"].is_null());
    assert_eq!(hours(), 2);
    ns.holdfast_as("team", "trash extend pvc/data --for 30d").ok().says("that is the namespace's retention");
    assert_eq!(hours(), 10);
    ns.holdfast_as("team", "trash purge pvc/data --yes").ok();
    ns.wait_destroyed(&volume);
}

#[test]
fn what_an_administrator_extended_only_an_administrator_purges() {
    let ns = auto().namespace();
    let (team, volume) = (ns.grant("edit", "team"), crate::trash::kept_claim(&ns, "data"));
    ns.holdfast("trash extend pvc/data --for 90d").ok();
    ns.wait(&format!("kept/{volume}"), |view| text(&view["status"]["volume"]).contains("extended"));
    ns.holdfast_as("team", "trash purge pvc/data --yes").fails_with("was extended by an administrator");
    team.patch(&format!("kept/{volume}"), json!({"spec": {"purge": true}})).ok();
    ns.wait_event("RequestRefused");
    ns.holdfast("trash purge pvc/data --yes --wait").ok();
}

#[test]
fn a_team_that_is_shown_nothing_is_pointed_to_an_administrator() {
    let ns = auto().namespace();
    ns.grant("edit", "team");
    for command in ["trash", "status"] {
        assert!(
            !ns.holdfast_as("team", command).ok().says("administrator can still reach").stdout.contains("is empty")
        );
    }
}

#[test]
fn the_trash_says_how_long_each_disk_lived_why_it_went_and_when_it_expires() {
    let cluster = Cluster::guarded(Setup::default(), json!({"trash": {"scope": "auto"}}));
    let ns = cluster.namespace();
    came_back_empty(&ns);
    let table = ns.holdfast("trash -A").ok().says("m\n").says("   in 1").stdout;
    assert!(
        table.contains("claim went by the retention")
            && table.ends_with(&format!("{}: 1 volume (1Gi)\nIn all: 1 volume (1Gi)\n", ns.name)),
        "{table}"
    );
    let row = ns.holdfast("trash -o json").ok().json()[0].take();
    assert_eq!(json!([row["bytes"], row["storageClass"], row["labels"]]), json!([1 << 30, "immediate", {"app": "db"}]));
    assert!(row["ageSeconds"].is_u64());
}
