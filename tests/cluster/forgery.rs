//! Reviews that someone sends straight to the port, with what a namespace's roles can read.

use holdfast_support::manifests::*;
use holdfast_support::{Namespace, Value, json, text};

use crate::trash::kept_claim;
use crate::{OPERATOR, cluster};

const CONTROLLER: &str = "system:kube-controller-manager";

fn forge_deletion(resource: &str, object: &Value, user: &str) {
    let group = if resource == "deployments" { "apps" } else { "" };
    let request = json!({"resource": {"group": group, "resource": resource}, "userInfo": {"username": user}});
    cluster().server().review("/validate", &with(claim_deletion_review(object), json!({"request": request})));
}

fn is_safe(ns: &Namespace, volume: &str) -> bool {
    ns.is_kept(volume) && ns.policy_of(volume) == "Retain" && ns.has_disk(volume)
}

#[test]
fn no_review_destroys_a_disk_in_any_mode() {
    let ns = cluster().namespace();
    let volume = kept_claim(&ns, "data");
    ns.approve(&format!("pv/{volume}"));
    for mode in ["enforce", "warn", "audit", "off"] {
        ns.set("mode", mode);
        for user in [CONTROLLER, OPERATOR, "developer"] {
            forge_deletion("persistentvolumes", &ns.get(&format!("pv/{volume}")), user);
            assert!(is_safe(&ns, &volume), "{user} in {mode}");
        }
    }
}

#[test]
fn a_workloads_forged_deletion_narrows_no_claims_scope() {
    let ns = cluster().namespace().with("trash", "auto");
    let volume = ns.bound_claim("data");
    ns.run(&deployment("web", "data"));
    ns.run(&with(deployment("cache", "data"), json!({"metadata": {"labels": {"holdfast.dev/trash": "off"}}})));
    forge_deletion("deployments", &ns.get("deploy/cache"), CONTROLLER);
    ns.label("deploy/cache", "holdfast.dev/trash", json!(null));
    ns.kubectl("delete deploy/web deploy/cache pvc/data").ok();
    ns.assert_in_trash(&volume);
}

#[test]
fn a_review_of_another_object_than_the_live_one_leaves_no_audit_record() {
    let ns = cluster().namespace();
    ns.bound_claim("data");
    let live = ns.get("pvc/data");
    for wrong in [json!({"uid": "guessed"}), json!({"name": "missing"})] {
        let old = with(live.clone(), json!({"metadata": wrong}));
        forge_deletion("persistentvolumeclaims", &old, "framed");
        let approval = json!({"metadata": {"annotations": {"holdfast.dev/approve-deletion": old["metadata"]["uid"]}}});
        let request =
            json!({"operation": "UPDATE", "object": with(old.clone(), approval), "userInfo": {"username": "framed"}});
        let answer =
            cluster().server().review("/mutate", &with(claim_deletion_review(&old), json!({"request": request})));
        assert!(answer["patch"].is_string());
    }
    ns.approve("pvc/data");
    ns.delete("pvc/data").ok();
    let records = ns.audit();
    assert!(records.iter().all(|record| record["user"] != "framed"), "{records:?}");
    let callers = records.iter().filter(|record| record["user"] == "developer").map(|record| text(&record["caller"]));
    assert_eq!(callers.take(2).collect::<Vec<_>>(), ["127.0.0.1"; 2]);
}
