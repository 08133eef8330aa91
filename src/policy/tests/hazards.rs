//! A table of cases for each hazard.

use holdfast_support::manifests::{node, pinned_to, pod, statefulset, with};
use serde_json::json;

use super::objects::*;
use crate::model::record::Restore;
use crate::model::{Attachment, Claim, Config, Kind, Volume, Workload, keys};
use crate::policy::hazards::{Hazard, binding, claims, pods, predecessor, records, sets, volumes};

/// `data-loss doomed-claim`; empty if there is none.
fn names(hazards: impl IntoIterator<Item = Hazard>) -> String {
    hazards.into_iter().map(|found| format!("{} {}", found.severity, found.hazard)).collect::<Vec<_>>().join(", ")
}

fn db() -> Objects {
    Objects::database()
}

#[test]
fn of_claims() {
    let unused = Objects::unused_claim;
    let finalizers =
        |names: &[&str]| unused().terminate(CLAIM).patch(CLAIM, json!({"metadata": {"finalizers": names}}));
    let waiting_on = |node: &str| {
        unused().spec(CLAIM, json!({"volumeName": ""})).annotate(CLAIM, json!({keys::SELECTED_NODE: node}))
    };
    let refused = |objects: Objects, by: &str, at: i64| {
        objects.annotate(CLAIM, json!({keys::REFUSED_BY: by, keys::REFUSED_AT: seconds(at)}))
    };
    let collected = |at: i64| refused(db().owned_by(CLAIM, "job/gone"), "system:kube-controller-manager", at);
    for (case, objects, expected) in [
        ("healthy", db(), ""),
        ("terminating under its pod", db().terminate(CLAIM), "data-loss doomed-claim"),
        ("that, with its disk kept", db().keep(|_| ()).terminate(CLAIM), "outage doomed-claim"),
        ("that, with its pod going", db().terminate(CLAIM).remove(SET), ""),
        ("held by a finished pod", db().terminate(CLAIM).phase(POD, "Succeeded"), "stuck held-by-pod"),
        ("held by a finalizer", finalizers(&["example.com/slow"]), "stuck held-by-finalizer"),
        ("still held by Kubernetes' own", finalizers(&["example.com/slow", keys::CLAIM_PROTECTION]), ""),
        ("waiting on a node that is gone", waiting_on("gone"), "outage dead-selected-node"),
        ("waiting on a live node", waiting_on("a"), ""),
        ("refused, and still needed", refused(db(), "developer", 0), ""),
        ("refused, and scaled to zero", refused(db().spec(SET, json!({"replicas": 0})), "developer", 0), ""),
        ("refused, and left behind", refused(unused(), "developer", -80_000), "stuck refused-deletion"),
        ("a changed Secret", db().annotate(CLAIM, json!({keys::CHANGED_SECRETS: "db"})), "outage changed-secret"),
        ("a note that names none", db().annotate(CLAIM, json!({keys::CHANGED_SECRETS: "--all -A,,a/b"})), ""),
        ("the collector retries", collected(-1000), "outage refused-deletion"),
        ("that, with its disk not kept", collected(-1000).label(CLAIM, "trash", "off"), "data-loss refused-deletion"),
        ("the collector has stopped", collected(-1300), ""),
    ] {
        let claim: Claim = objects.get(CLAIM);
        assert_eq!(
            names(objects.answer(|facts| claims::check(facts, &claim, &Config::default(), NOW))),
            expected,
            "{case}"
        );
        assert!(expected.is_empty() || claims::is_suspect(&claim), "{case}");
    }
}

#[test]
fn of_an_application_that_starts_beside_its_old_claim() {
    let made = |at: i64, release: &str| json!({"metadata": {"creationTimestamp": seconds(at), "labels": {"app.kubernetes.io/instance": release}}});
    let renamed = |old_at: i64, new_at: i64| {
        let new = with(db().get(CLAIM), json!({"spec": {"volumeName": "other"}}));
        Objects::unused_claim()
            .patch(CLAIM, made(old_at, "shop"))
            .add("statefulset/new", statefulset("new", 1, "fast"))
            .add("pvc/data-new-0", with(new, made(new_at, "shop")))
            .annotate("pvc/data-new-0", json!({keys::BOUND_BY_CONTROLLER: "yes"}))
    };
    let (usual, new) = (|| renamed(-3600, -60), "pvc/data-new-0");
    let note = json!({keys::WORKLOAD_NOTE: json!({"at": seconds(-60), "scope": "auto"}).to_string()});
    for (case, objects, is_found) in [
        ("renamed", usual(), true),
        ("both made by one install", renamed(-62, -60), false),
        ("that, but its workload was seen to go", renamed(-62, -60).annotate(CLAIM, note), true),
        ("renamed four days ago", renamed(-400_000, -350_000), false),
        ("the old set is only parked", usual().add(SET, statefulset("db", 0, "fast")), false),
        ("another release", usual().patch(new, made(-60, "wiki")), false),
        ("the new claim is unused too", usual().remove("statefulset/new"), false),
        ("the new claim is a clone", usual().spec(new, json!({"dataSource": {"name": "data-db-0"}})), false),
    ] {
        let found = objects.answer(|facts| predecessor::check(facts, &object(CLAIM), &Config::default(), NOW));
        assert_eq!(names(found), if is_found { "outage empty-start" } else { "" }, "{case}");
    }
}

#[test]
fn of_pods_and_sets_whose_claim_is_missing() {
    let lacking = || db().remove(CLAIM).phase(POD, "Pending");
    let bare = || lacking().remove(SET).patch(POD, json!({"metadata": {"ownerReferences": []}}));
    for (objects, expected) in [(bare(), "outage missing-claim"), (bare().terminate(POD), ""), (lacking(), "")] {
        assert_eq!(names(objects.answer(|facts| pods::missing_claim(facts, "db-0", &object(CLAIM), None))), expected);
    }
    for (case, objects, expected) in [
        ("its Pending pod's claim is gone", lacking(), "outage stranded-set"),
        ("pod and claim are gone", lacking().remove(POD), "outage stranded-set"),
        ("its claim is still going", db().remove(POD).terminate(CLAIM), ""),
        ("it waits for something else", db().phase(POD, "Pending"), ""),
        ("it is scaled to zero", lacking().spec(SET, json!({"replicas": 0})), ""),
    ] {
        let set = objects.get::<Workload>(SET).of_kind(Kind::StatefulSet);
        assert_eq!(names(objects.answer(|facts| sets::check(facts, &set)).map(|(found, _)| found)), expected, "{case}");
    }
}

#[test]
fn of_pods_whose_volumes_no_node_reaches() {
    const ZONE: &str = "topology.kubernetes.io/zone";
    let in_zone = |objects: Objects, volume: &str, zone: &str| {
        objects.spec(volume, json!({"nodeAffinity": pinned_to(ZONE, zone)}))
    };
    let node_in = |zone: &str| with(node(zone), json!({"metadata": {"labels": {ZONE: zone}}}));
    let pending = |zone: &str| {
        let objects = db().phase(POD, "Pending").spec(POD, json!({"nodeName": ""})).patch("node/a", node_in("a"));
        in_zone(objects.add("node/b", node_in("b")), VOLUME, zone)
    };
    let with_log_in = |zone: &str| {
        let held = json!({"spec": {"claimRef": {"uid": "pvc/log"}}});
        let objects = pending("a").add("pvc/log", json!({"spec": {"volumeName": "log"}})).add("pv/log", held);
        in_zone(objects.spec(POD, pod("", &["data-db-0", "log"])["spec"].clone()), "pv/log", zone)
    };
    let on_dead_node = pending("a").spec(VOLUME, json!({"nodeAffinity": pinned_to("kubernetes.io/hostname", "gone")}));
    for (case, objects, expected) in [
        ("its zone has a node", pending("a"), ""),
        ("its zone is empty", pending("c"), "outage unreachable-volume"),
        (
            "its node is cordoned",
            pending("a").spec("node/a", json!({"unschedulable": true})),
            "outage unreachable-volume",
        ),
        (
            "its node is unready",
            pending("a").patch("node/a", json!({"status": {"conditions": []}})),
            "outage unreachable-volume",
        ),
        ("it has been scheduled", pending("c").spec(POD, json!({"nodeName": "a"})), ""),
        ("another hazard says so", on_dead_node, ""),
        ("two volumes in one zone", with_log_in("a"), ""),
        ("two volumes in two zones", with_log_in("b"), "outage split-volumes"),
    ] {
        assert_eq!(
            names(objects.answer(|facts| pods::placement(facts, &object(POD), &Config::default()))),
            expected,
            "{case}"
        );
    }
}

#[test]
fn of_claims_without_their_volume() {
    let held_by = |objects: Objects, held: serde_json::Value| objects.spec(VOLUME, json!({"claimRef": held}));
    let (lost, pending) = (|| db().phase(CLAIM, "Lost"), || db().phase(CLAIM, "Pending"));
    let restoring = lost().keep(|record| record.restore = Some(Restore { name: "aside".into(), ..Restore::default() }));
    for (case, objects, expected) in [
        ("bound", db(), ""),
        ("about to bind", pending(), ""),
        ("reserved for it", held_by(pending(), json!({"uid": ""})), ""),
        ("its volume is gone", lost().remove(VOLUME), "outage lost-claim"),
        ("its volume was taken", held_by(lost(), json!({"uid": "other"})), "outage lost-claim"),
        ("a restore has its volume", held_by(restoring, json!({"name": "aside", "uid": ""})), ""),
        ("its volume never came", pending().remove(VOLUME), "outage unavailable-volume"),
        ("reserved for another", held_by(pending(), json!({"name": "other", "uid": ""})), "outage unavailable-volume"),
    ] {
        let claim: Claim = objects.get(CLAIM);
        assert_eq!(names(objects.answer(|facts| binding::check(facts, &claim, NOW))), expected, "{case}");
    }
}

#[test]
fn of_volumes_and_their_records() {
    let tied_to = |objects: Objects, node: &str| {
        objects.spec(VOLUME, json!({"nodeAffinity": pinned_to("kubernetes.io/hostname", node)}))
    };
    let copy =
        |ahead: bool| db().keep_with(json!({"ahead": ahead})).patch(VOLUME, json!({"metadata": {"uid": "copy"}}));
    let labelled =
        || db().label(VOLUME, "kept-from", "shop").spec(VOLUME, json!({"persistentVolumeReclaimPolicy": "Retain"}));
    let reserved = |since: i64| {
        let restore = Restore { name: "data-db-0".into(), started_at: seconds(since), ..Restore::default() };
        db().keep(|record| record.restore = Some(restore)).spec(VOLUME, json!({"claimRef": {"uid": ""}}))
    };
    for (case, objects, expected) in [
        ("healthy", tied_to(db(), "a"), ""),
        ("terminating under a live claim", db().terminate(VOLUME), "data-loss doomed-volume"),
        ("terminating after its claim", db().terminate(VOLUME).terminate(CLAIM), ""),
        ("on a node that is gone", tied_to(db().remove("node/a"), "gone"), "outage dead-node-volume"),
        ("that, in the trash", tied_to(db().keep(|_| ()).release(), "gone"), ""),
        ("with an unreadable record", db().annotate(VOLUME, json!({keys::TRASH_RECORD: "{"})), "stuck damaged-record"),
        ("bound by hand", db().keep(|record| record.claim.uid = "old".into()), "stuck left-retained"),
        ("a copy of one that was kept ahead", copy(true), "stuck left-retained"),
        ("a copy of one in the trash", copy(false), ""),
        ("a copy with the label alone", labelled(), "stuck left-retained"),
        ("one that is kept for good", labelled().release(), ""),
        ("being restored", reserved(-299), ""),
        ("being restored for too long", reserved(-300), "stuck abandoned-restore"),
    ] {
        let (volume, config): (Volume, _) = (objects.get(VOLUME), Config::default());
        let found = objects
            .answer(|facts| Ok([volumes::doomed(facts, &volume)?, volumes::on_dead_node(facts, &volume, &config)?]));
        assert_eq!(names(found.into_iter().flatten().chain(records::check(&volume, &config, NOW))), expected, "{case}");
    }
    for (node, volume, expected) in
        [("a", "disk", ""), ("gone", "disk", "stuck stale-attachment"), ("a", "gone", "stuck stale-attachment")]
    {
        let spec = json!({"spec": {"nodeName": node, "source": {"persistentVolumeName": volume}}});
        let attachment: Attachment = serde_json::from_value(spec).unwrap();
        assert_eq!(names(db().answer(|facts| volumes::stale_attachment(facts, &attachment))), expected);
    }
}

#[test]
fn a_node_is_dead_only_on_evidence() {
    let (listed, other) = ("openebs.io/nodeid", "disks.example.com/node");
    let tied = |objects: Objects, key, value| objects.spec(VOLUME, json!({"nodeAffinity": pinned_to(key, value)}));
    let labelled =
        |objects: Objects, key: &str, value| objects.patch("node/a", json!({"metadata": {"labels": {key: value}}}));
    let idle = || db().remove(POD);
    let made_on_a = || idle().annotate(CLAIM, json!({keys::SELECTED_NODE: "a"}));
    let (dead, unlabelled) = ("outage dead-node-volume", "outage unlabelled-node");
    for (case, objects, expected) in [
        ("no trace of it", tied(idle(), listed, "id-1"), dead),
        ("a node has that name", tied(idle(), listed, "a"), unlabelled),
        ("a pod runs on the disk", tied(db(), listed, "id-1"), unlabelled),
        ("that pod's node is gone", tied(db().remove("node/a"), listed, "id-1"), dead),
        ("the disk was made on a node that lacks the label", tied(made_on_a(), listed, "id-1"), unlabelled),
        ("that node is a new machine", tied(labelled(made_on_a(), listed, "id-2"), listed, "id-1"), dead),
        ("another label that holds nodes' names", tied(labelled(idle(), other, "a"), other, "b"), dead),
        ("another label that holds something else", tied(labelled(idle(), other, "rack-1"), other, "rack-2"), ""),
        ("another label that no node has", tied(idle(), other, "b"), ""),
        ("a zone with no nodes", tied(labelled(idle(), "zone", "a"), "zone", "b"), ""),
    ] {
        let volume: Volume = objects.get(VOLUME);
        let found = objects.answer(|facts| volumes::on_dead_node(facts, &volume, &Config::default()));
        assert_eq!(names(found), expected, "{case}");
    }
}
