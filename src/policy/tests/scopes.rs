//! Whose label decides a claim's scope, in whatever order its workloads are deleted; and what counts as scratch.

use holdfast_support::manifests::{controlled_by, deployment, job};
use serde_json::{Value, json};

use super::objects::*;
use crate::model::Claim;
use crate::policy::Change;
use crate::policy::trash::Occasion;
use crate::policy::trash::fate::disk_of;

const WEB: &str = "deployment/web";
const BACKUP: &str = "cronjob/backup";

/// For how many hours its disk would be kept. The volume is an hour old.
fn hours_kept(objects: &Objects, yaml: &str) -> Option<u64> {
    let (claim, config): (Claim, _) = (objects.get(CLAIM), config(yaml));
    let disk = objects.answer(|facts| disk_of(facts, &claim, Occasion::Deletion, &config, NOW)).unwrap();
    disk.fate.retention().map(|retention| retention.as_secs() / 3600)
}

/// Deletes a workload, and leaves on its claim what the review would.
fn uninstall(objects: Objects, workload: &str) -> Objects {
    let verdict = objects.judge("developer", workload, Change::Delete { orphan: None }, &config(""));
    verdict
        .notes
        .iter()
        .fold(objects.remove(workload), |objects, (_, note)| objects.annotate(CLAIM, note.annotations()))
}

fn labelled(objects: Objects, object: &str, scope: Option<&str>) -> Objects {
    scope.into_iter().fold(objects, |objects, scope| objects.label(object, "trash", scope))
}

fn used_by(workload: &str) -> Objects {
    match workload {
        SET => Objects::database().remove(POD),
        _ => Objects::unused_claim().add(WEB, deployment("web", "data-db-0")),
    }
}

#[test]
fn the_claim_its_workload_its_namespace_and_its_class_decide_in_that_order() {
    let by_class = "trash: {storageClasses: {fast: {scope: off, retention: 2h}}}";
    for ([on_claim, on_workload, on_namespace], expected) in [
        ([None, None, None], None),
        ([None, None, Some("all")], Some(2)),
        ([None, Some("off"), Some("all")], None),
        ([None, Some("auto"), None], Some(1)),
        ([Some("all"), Some("off"), Some("off")], Some(2)),
        ([Some("risky"), Some("off"), Some("off")], Some(1)),
    ] {
        for workload in [SET, WEB] {
            let labels = [(CLAIM, on_claim), (workload, on_workload), (NAMESPACE, on_namespace)];
            let objects = labels.iter().fold(used_by(workload), |all, (object, scope)| labelled(all, object, *scope));
            assert_eq!(hours_kept(&objects, by_class), expected, "{labels:?}");
            assert_eq!(hours_kept(&uninstall(objects, workload), by_class), expected, "{labels:?}, uninstalled");
        }
    }
    let lasting = Objects::unused_claim().label(NAMESPACE, "trash", "all").label(NAMESPACE, "retention", "14d");
    assert_eq!(hours_kept(&lasting, by_class), Some(14 * 24));
}

#[test]
fn of_workloads_that_share_a_claim_the_one_that_keeps_most_decides() {
    let backup = json!({"spec": {"jobTemplate": {"spec": job("backup", "data-db-0")["spec"]}}});
    for (workload, scope, is_kept) in
        [(WEB, None, true), (SET, None, true), (SET, Some("all"), true), (WEB, Some("off"), false)]
    {
        let objects =
            labelled(used_by(workload), workload, scope).add(BACKUP, backup.clone()).label(BACKUP, "trash", "off");
        assert_eq!(hours_kept(&objects, "").is_some(), is_kept, "{workload}, {scope:?}");
        for order in [[workload, BACKUP], [BACKUP, workload]] {
            let left = order.into_iter().fold(objects.clone(), uninstall);
            assert_eq!(hours_kept(&left, "").is_some(), is_kept, "{order:?}, {scope:?}");
        }
    }
}

#[test]
fn a_deployment_that_is_made_again_without_its_label_keeps_its_disk() {
    let again = uninstall(used_by(WEB).label(WEB, "trash", "off"), WEB).add(WEB, deployment("web", "data-db-0"));
    assert!(hours_kept(&again, "").is_some() && hours_kept(&uninstall(again, WEB), "").is_some());
}

#[test]
fn scratch_goes_by_owner_and_label_and_is_never_a_replicas_claim() {
    let owned_by = |api_version: &str, kind: &str| {
        controlled_by(&json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "run", "uid": "1"}}))
    };
    let label = |key: &str| -> Value { json!({"metadata": {"labels": {key: "x"}}}) };
    for (metadata, is_kept) in [
        (label("component"), true),
        (owned_by("batch.volcano.sh/v1alpha1", "Job"), true),
        (owned_by("batch/v1", "Job"), false),
        (owned_by("v1", "Pod"), false),
        (owned_by("argoproj.io/v1alpha1", "Workflow"), false),
        (owned_by("tekton.dev/v1", "PipelineRun"), false),
        (label("volsync.backube/cleanup"), false),
        (label("spark-app-selector"), false),
    ] {
        assert_eq!(
            hours_kept(&Objects::unused_claim().patch(CLAIM, metadata.clone()), "").is_some(),
            is_kept,
            "{metadata}"
        );
    }
    let replica = used_by(SET).patch(CLAIM, label("spark-app-selector"));
    assert!(hours_kept(&replica, "").is_some() && hours_kept(&uninstall(replica, SET), "").is_some());
}
