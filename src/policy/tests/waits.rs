//! Tables of cases for `waiting-on-storage`, and for a claim that was replaced under another name.

use holdfast_support::manifests::{claim, with};
use serde_json::{Value, from_value, json};

use super::objects::*;
use crate::model::{Entry, Volume};
use crate::policy::hazards::remarks::Remarks;
use crate::policy::hazards::replacement::successor;
use crate::policy::hazards::waits::{self, Wait};

const LONG_AGO: i64 = -360;

fn made_at(time: i64) -> Value {
    json!({"metadata": {"creationTimestamp": seconds(time)}})
}

/// The names of what is reported. Each Event is given by its object, its reason, and its time.
fn reported(objects: &Objects, events: &[(&str, &str, i64)]) -> String {
    let of_pod = objects.has(POD).then(|| Wait::of_pod(&objects.get(POD), NOW)).flatten();
    let found: Vec<(Wait, Remarks)> = [of_pod, Wait::of_claim(&objects.get(CLAIM), NOW)]
        .into_iter()
        .flatten()
        .map(|wait| {
            let mut remarks = Remarks::default();
            for (_, reason, time) in events.iter().filter(|(about, ..)| *about == wait.uid) {
                remarks.see(&from_value(json!({"reason": reason, "firstTimestamp": seconds(*time)})).unwrap());
            }
            (wait, remarks)
        })
        .collect();
    let mut hazards = Vec::new();
    waits::add_to(&mut hazards, found.iter().map(|(wait, remarks)| (wait, remarks)), NOW);
    hazards.iter().map(|hazard| hazard.uid.as_str()).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_wait_counts_once_it_is_long_and_is_for_storage() {
    let old = || Objects::database().patch(POD, made_at(LONG_AGO)).patch(CLAIM, made_at(LONG_AGO));
    let starting = || old().phase(POD, "Pending");
    let unscheduled = |said: &str| {
        let condition = json!({"type": "PodScheduled", "status": "False", "message": said});
        starting().spec(POD, json!({"nodeName": null})).patch(POD, json!({"status": {"conditions": [condition]}}))
    };
    let unbound = || {
        unscheduled("pod has unbound immediate PersistentVolumeClaims")
            .spec(CLAIM, json!({"volumeName": null}))
            .phase(CLAIM, "Pending")
    };
    let mounted = json!({"status": {"conditions": [{"type": "PodReadyToStartContainers", "status": "True"}]}});
    let deleted = || json!({"metadata": {"deletionTimestamp": seconds(LONG_AGO)}});
    let too_small = || old().patch(CLAIM, json!({"status": {"capacity": {"storage": "1Mi"}}}));
    for (case, objects, events, expected) in [
        ("healthy", old(), &[][..], ""),
        ("mounting", starting(), &[(POD, "FailedMount", -10)], POD),
        ("only just started", starting().patch(POD, made_at(-60)), &[(POD, "FailedMount", -10)], ""),
        ("pulling an image", starting(), &[(POD, "FailedMount", -300), (POD, "Pulling", -200)], ""),
        ("in a long init container", starting().patch(POD, mounted), &[], ""),
        ("no node has room", unscheduled("2 Insufficient cpu"), &[], ""),
        ("no node by its volume has", unscheduled("1 Insufficient cpu, 1 had volume node affinity conflict"), &[], POD),
        ("its claim is the cause", unbound(), &[(CLAIM, "ProvisioningFailed", LONG_AGO)], CLAIM),
        ("no consumer yet", unbound().remove(POD), &[(CLAIM, "WaitForFirstConsumer", LONG_AGO)], ""),
        ("a consumer since a minute", unbound().remove(POD), &[(CLAIM, "Provisioning", -60)], ""),
        ("a pod does not stop", old().patch(POD, deleted()), &[], POD),
        ("and holds its claim", old().patch(POD, deleted()).patch(CLAIM, deleted()), &[], POD),
        ("a claim does not go", old().remove(POD).patch(CLAIM, deleted()), &[], CLAIM),
        ("no driver expands it", too_small(), &[(CLAIM, "ExternalExpanding", LONG_AGO)], CLAIM),
        ("expanded a moment ago", too_small(), &[(CLAIM, "ExternalExpanding", -5)], ""),
    ] {
        assert_eq!(reported(&objects, events), expected, "{case}");
    }
}

#[test]
fn a_successor_is_the_one_new_claim_of_the_same_release() {
    let (instance, component) = ("app.kubernetes.io/instance", "app.kubernetes.io/component");
    let saved = json!({instance: "app", component: "db"});
    let dropped =
        || Objects::unused_claim().keep(|record| record.claim.labels = from_value(saved.clone()).unwrap()).release();
    let new = |labels: Value, time: i64| {
        with(with(claim("", "fast"), made_at(time)), json!({"metadata": {"labels": labels}}))
    };
    let own = || new(json!({instance: "app"}), 5);
    for (case, objects, expected) in [
        ("none", dropped(), ""),
        ("one", dropped().add("pvc/new", own()), "new"),
        ("one for each replica", dropped().add("pvc/new-pg-1", own()).add("pvc/new-pg-0", own()), "new-pg-0"),
        ("two to choose from", dropped().add("pvc/new", own()).add("pvc/logs", own()), ""),
        ("another release's", dropped().add("pvc/new", new(json!({instance: "other"}), 5)), ""),
        ("another component's", dropped().add("pvc/new", new(json!({instance: "app", component: "cache"}), 5)), ""),
        ("made long after", dropped().add("pvc/new", new(json!({instance: "app"}), 900)), ""),
        ("made long before", dropped().add("pvc/new", new(json!({instance: "app"}), -900)), ""),
        ("a block device", dropped().add("pvc/new", own()).spec("pvc/new", json!({"volumeMode": "Block"})), ""),
        ("its own name is in use again", dropped().add("pvc/new", own()).add(CLAIM, own()), ""),
    ] {
        let entry = Entry::of(&objects.get::<Volume>(VOLUME)).unwrap();
        let found = objects.answer(|facts| successor(facts, &entry));
        assert_eq!(found.map(|claim| claim.name).unwrap_or_default(), expected, "{case}");
    }
}
