//! A namespace that the same repository makes again.

use super::*;
use crate::secrets::{NEW, OLD, password, reading, secret};

const STAMP: &str = "holdfast.dev/earlier-namespaces";

fn declared(ns: &Namespace, kustomization: &str) -> Value {
    of(kustomization, json!({"kind": "Namespace", "metadata": {"name": ns.name}}))
}

fn app(password: &str) -> [Value; 3] {
    let set = reading(statefulset("db", 2, "immediate"), &["db"]);
    [secret("db", password), of("shop", claim("uploads", "immediate")), of("shop", set)]
}

/// Prunes in the order of Flux. Returns the namespace's UID, and each claim with its volume.
fn pruned_namespace(ns: &Namespace) -> (String, [(&'static str, String); 3]) {
    sync(ns, KUSTOMIZE, &[&[declared(ns, "tenants")][..], &app(OLD)].concat());
    ns.wait_ready("sts/db");
    let (uid, disks) =
        (ns.uid(&ns.object()), ["uploads", "data-db-0", "data-db-1"].map(|claim| (claim, aged(ns, claim))));
    ["pvc/uploads", "sts/db", "secret/db"].iter().for_each(|object| drop(prune(ns, KUSTOMIZE, object).ok()));
    assert!(prune(ns, KUSTOMIZE, &ns.object()).warns("cascade").contains("comes back by itself if"));
    ns.wait_gone(&ns.object());
    (uid, disks)
}

fn stamp_of(namespace: &Value) -> &Value {
    &namespace["metadata"]["annotations"][STAMP]
}

#[test]
fn its_disks_and_its_password_return_and_its_team_is_shown_nothing() {
    let ns = cluster().namespace();
    let (uid, disks) = pruned_namespace(&ns);
    assert_eq!(stamp_of(&sync(&ns, KUSTOMIZE, &[declared(&ns, "tenants")])[0]), &uid);
    ns.grant("edit", "team");
    cluster().wait_for_controllers();
    assert_eq!(ns.list("kept"), [Value::Null; 0]);
    ns.holdfast_as("team", "trash purge pvc/uploads --yes").fails_with("is not in the trash");

    sync(&ns, KUSTOMIZE, &[&[declared(&ns, "tenants")][..], &app(NEW)].concat());
    disks.iter().for_each(|(claim, volume)| assert_is_back(&ns, claim, volume));
    assert!(password(&ns) == OLD && ns.hazards().is_empty());
}

#[test]
fn nobody_else_gets_a_stamp_and_only_administrators_are_told_of_the_old_disks() {
    let ns = cluster().namespace();
    let (uid, disks) = pruned_namespace(&ns);
    let forged = json!({"metadata": {"annotations": {STAMP: uid}}});
    let of_others = with(declared(&ns, "others"), forged.clone());
    assert!(stamp_of(&ns.as_user(KUSTOMIZE, &[]).create_dry(&of_others).ok()).is_null());
    assert!(stamp_of(&ns.create(&with(declared(&ns, "tenants"), forged.clone())).ok()).is_null());
    for path in [ns.object(), format!("{}/status", ns.object())] {
        assert!(stamp_of(&ns.patch(&path, forged.clone()).ok()).is_null(), "{path}");
    }

    sync(&ns, KUSTOMIZE, &app(NEW));
    assert!(disks.iter().all(|(claim, volume)| ns.volume_of(claim) != *volume) && password(&ns) == NEW);
    assert_eq!(replacements(&ns).len(), 3);
    let told = format!("event?fieldSelector=reason%3DEmptyReplacement,involvedObject.name%3D{}", disks[0].1);
    eventually("the Event on the volume", || !ns.within("").list(&told).is_empty());
    ns.grant("edit", "team");
    assert_eq!(ns.holdfast_as("team", "scan -o json").json()["hazards"], json!([]));
    assert!(ns.events().iter().all(|event| event["reason"] != "EmptyReplacement"));
}
