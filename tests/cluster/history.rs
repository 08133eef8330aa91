//! What the audit log can tell a month later.

use holdfast_support::manifests::*;
use holdfast_support::process::Ran;
use holdfast_support::{Namespace, Value, eventually, json, text};

use crate::cluster;

/// The records about a volume, as `user step-or-operation fate`.
fn story(ns: &Namespace, volume: &str) -> Vec<String> {
    let line = |record: &Value| {
        let disk = &record["volume"];
        assert_eq!(json!([disk["size"], disk["driver"], disk["handle"]]), json!(["1Gi", "stand-in.test", volume]));
        let what = if record["operation"] == "TRASH" { &record["rules"][0] } else { &record["decision"] };
        format!("{} {} {}", text(&record["user"]).rsplit(':').next().unwrap(), text(what), text(&disk["fate"]))
    };
    ns.audit()
        .iter()
        .filter(|record| record["volume"]["name"] == volume && record["dryRun"] == false)
        .map(line)
        .collect()
}

#[test]
fn every_step_names_the_disk_and_the_person() {
    let ns = cluster().namespace();
    let first = ns.running_db(1);
    ns.delete("pvc/data-db-0").refused_by("claim-needed");
    ns.holdfast("replace pvc/data-db-0 --yes").ok();
    let second = ns.volume_of("data-db-0");
    ns.wait_for_clock(&first);
    ns.holdfast(&format!("trash extend pv/{first} --for 14d")).ok();
    ns.holdfast(&format!("restore pv/{first} --yes")).ok();
    ns.wait_for_clock(&second);
    ns.holdfast(&format!("trash purge pv/{second} --yes --wait")).ok();

    let mut told = [story(&ns, &first), story(&ns, &second)];
    // A write that loses a race is reviewed again.
    told.iter_mut().for_each(Vec::dedup);
    insta::assert_snapshot!(told.map(|story| story.join("\n")).join("\n----\n"));
    let events = cluster().namespace_named("default");
    for (reason, volume) in
        [("TrashReplace", &first), ("TrashExtend", &first), ("TrashRestore", &first), ("TrashPurge", &second)]
    {
        let is_it = |event: &Value| {
            event["reason"] == reason && text(&event["message"]).starts_with(&format!("developer: volume {volume}"))
        };
        eventually(reason, || events.events().iter().any(is_it));
    }
}

#[test]
fn a_disk_that_is_destroyed_can_be_found_and_the_garbage_collector_names_the_owner_that_went() {
    let ns = cluster().namespace().with("trash", "off");
    ns.run(&disposable_set("db", 1, "immediate"));
    let volume = ns.volume_of("data-db-0");
    ns.wait("pvc/data-db-0", |claim| claim["metadata"]["ownerReferences"].is_array());
    ns.delete("sts/db").warns("cascade");
    ns.wait_destroyed(&volume);
    assert_eq!(story(&ns, &volume).last().unwrap(), "generic-garbage-collector allow destroyed");
    assert_eq!(ns.audit().last().unwrap()["owners"], json!(["statefulset/db"]));

    ns.set("trash", "auto");
    let kept = crate::trash::kept_claim(&ns, "data");
    ns.delete(&format!("pv/{kept}")).refused_by("volume-bound");
    ns.approve(&format!("pv/{kept}"));
    assert!(ns.delete(&format!("pv/{kept}")).warns("trash").contains("is left behind"));
    ns.wait_gone(&format!("pv/{kept}"));
    assert!(ns.has_disk(&kept));
    assert!(story(&ns, &kept).contains(&"developer deny kept".into()));
    assert!(story(&ns, &kept).contains(&"developer allow retained".into()), "{:?}", story(&ns, &kept));
}

#[test]
fn with_no_log_the_trash_and_the_events_tell_an_administrator_and_a_team_what_happened() {
    let (ns, other) = (cluster().namespace(), cluster().namespace());
    let volume = ns.running_db(1);
    ns.grant("view", "alice");
    ns.delete("pvc/data-db-0").refused_by("claim-needed");
    ns.kubectl("delete sts/db pvc/data-db-0").ok();
    ns.assert_in_trash(&volume);
    let [refused, kept] = ["Refused", "DiskKept"].map(|reason| ns.wait_event(reason));
    assert!(!kept.to_string().contains("stand-in.test"), "an Event shows the disk's address");
    // Another team cannot write this one's history.
    let annotations =
        refused["metadata"]["annotations"].to_string().replace("developer", "framed").replace(":\\\"20", ":\\\"21");
    let metadata = json!({"name": "forged", "annotations": serde_json::from_str::<Value>(&annotations).unwrap()});
    let involved = json!({"namespace": other.name});
    other.create(&json!({"kind": "Event", "metadata": metadata, "involvedObject": involved, "source": {"component": "holdfast"}})).ok();

    // The tests' server is no pod, so there is no log to read.
    let sources = |answer: Ran| {
        let records = answer.stdout.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let deletions = records.filter(|record| record["operation"] == "DELETE" && record["namespace"] == *ns.name);
        json!(deletions.map(|record| json!([record["user"], record["decision"], record["source"]])).collect::<Vec<_>>())
    };
    let expected = json!([["developer", "deny", "event"], ["developer", "allow", "trash-record"]]);
    let question = "audit --claim data-db-0 -o json";
    assert_eq!(sources(ns.holdfast(question).ok().says("No replica is running")), expected);
    assert_eq!(sources(ns.holdfast_as("alice", question).ok().says("You may not read the replicas' logs")), expected);
    ns.holdfast_as("alice", "audit --claim data-db-0").ok().says("is kept (from the trash's record)");

    ns.holdfast("trash purge --all --yes --wait").ok();
    ns.wait_gone(&format!("kept/{volume}"));
    ns.holdfast_as("alice", "audit --claim data-db-0").ok().says("is kept (from an Event)");
    let question = format!("audit --claim data-db-0 -n {}", ns.name);
    eventually("the purge to be told", || ns.holdfast(&question).ok().stdout.contains("purged disk"));
}
