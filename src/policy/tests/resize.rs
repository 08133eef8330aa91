//! What stops a resize, and how far a claim has grown.

use serde_json::{Value, json};

use super::objects::*;
use crate::model::{Claim, Kind, Workload};
use crate::policy::resize::{Growth, choose};

fn sized(request: &str, capacity: &str) -> Objects {
    let resources = |size: &str| json!({"resources": {"requests": {"storage": size}}});
    Objects::database()
        .spec(SET, json!({"volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": resources("1Gi")}]}))
        .patch(CLAIM, json!({"spec": resources(request), "status": {"capacity": {"storage": capacity}}}))
}

fn refusal(objects: &Objects, template: Option<&str>, size: &str) -> String {
    let set = objects.get::<Workload>(SET).of_kind(Kind::StatefulSet);
    let checked = choose(&set, template, size).and_then(|resize| resize.check(&set, &[objects.get(CLAIM)]));
    checked.err().map(|refusal| refusal.to_string()).unwrap_or_default()
}

#[test]
fn what_is_refused() {
    let small = || sized("1Gi", "1Gi");
    let unbound = || small().spec(CLAIM, json!({"volumeName": ""})).phase(CLAIM, "Pending");
    for (objects, template, size, expected) in [
        (small(), None, "2Gi", ""),
        (small(), Some("data"), "1024Mi", ""),
        (sized("5Gi", "5Gi"), None, "2Gi", ""),
        (unbound(), None, "1Gi", ""),
        (small(), Some("wal"), "2Gi", "say which claim template"),
        (small(), None, "1G", "a disk cannot shrink"),
        (small().terminate(CLAIM), None, "2Gi", "is being deleted"),
        (unbound(), None, "2Gi", "has no disk yet"),
    ] {
        let said = refusal(&objects, template, size);
        assert!(said.contains(expected) && said.is_empty() == expected.is_empty(), "{size}, {expected:?}: {said:?}");
    }
}

#[test]
fn how_far_a_claim_has_grown() {
    let asked = |condition: Value| sized("2Gi", "1Gi").patch(CLAIM, json!({"status": {"conditions": [condition]}}));
    for (objects, expected) in [
        (sized("1Gi", "1Gi"), Growth::NotAsked),
        (sized("1Gi", "10Gi"), Growth::NotAsked),
        (sized("2Gi", "1Gi"), Growth::Growing(String::new())),
        (
            asked(json!({"type": "ControllerResizeError", "status": "True", "message": "full"})),
            Growth::Growing("full".into()),
        ),
        (asked(json!({"type": "FileSystemResizePending", "status": "True"})), Growth::AwaitsNode),
        (asked(json!({"type": "FileSystemResizePending", "status": "False"})), Growth::Growing(String::new())),
        (sized("2Gi", "2048Mi"), Growth::Grown),
        (sized("5Gi", "5Gi"), Growth::Grown),
    ] {
        let set = objects.get::<Workload>(SET).of_kind(Kind::StatefulSet);
        assert_eq!(choose(&set, None, "2Gi").unwrap().growth_of(&objects.get::<Claim>(CLAIM)), expected);
    }
}

#[test]
fn a_helm_release_of_flux_is_told_to_try_again() {
    let labels = json!({"helm.toolkit.fluxcd.io/name": "db", "helm.toolkit.fluxcd.io/namespace": "apps"});
    let release = json!({"meta.helm.sh/release-name": "db", "meta.helm.sh/release-namespace": "shop"});
    let objects = sized("1Gi", "1Gi").patch(SET, json!({"metadata": {"labels": labels, "annotations": release}}));
    let set = objects.get::<Workload>(SET).of_kind(Kind::StatefulSet);
    let advice = choose(&set, None, "2Gi").unwrap().advice(&set);
    assert!(
        advice[0].starts_with("Commit first") && advice[2].ends_with("flux reconcile helmrelease db -n apps --reset")
    );
}
