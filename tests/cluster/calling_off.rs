//! A restore that could not finish never begins, and one that has begun can be called off.

use holdfast_support::manifests::*;
use holdfast_support::{Namespace, Value, eventually, in_parallel, json};

use crate::cluster;
use crate::restore::{assert_runs_on, kill_after_write_as, replaced_by_an_empty_disk};

fn member(ns: &Namespace) {
    let api = ns.grant("edit", "member");
    eventually("the role to be aggregated", || api.call("GET", "kept", &Value::Null).is_ok());
}

#[test]
fn a_quota_or_a_limit_that_would_refuse_the_claim_stops_a_restore_before_its_first_write() {
    let ns = cluster().namespace();
    let sized =
        |size: &str| with(claim("data", "immediate"), json!({"spec": {"resources": {"requests": {"storage": size}}}}));
    ns.create(&sized("20Gi")).ok();
    let old = ns.volume_of("data");
    ns.delete("pvc/data").ok();
    ns.assert_in_trash(&old);
    ns.create(&sized("10Gi")).ok();
    ns.run(&deployment("web", "data"));
    let (present, quota) = (ns.volume_of("data"), ns.set_quota("requests.storage=15Gi"));
    member(&ns);
    ns.holdfast("restore --all --yes").fails_with("limits requests.storage to 15Gi, and this takes 20Gi");
    ns.holdfast_as("member", "restore --all --yes").fails_with("limits requests.storage to 15Gi");

    ns.patch(&quota, json!({"spec": {"hard": {"requests.storage": "20Gi"}}})).ok();
    ns.wait(&quota, |quota| quota["status"]["hard"]["requests.storage"] == "20Gi");
    let limits = json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "small"}, "spec": {
        "limits": [{"type": "PersistentVolumeClaim", "max": {"storage": "15Gi"}}],
    }});
    ns.kubectl(&format!("create -f {}", ns.file_of(&[limits]))).ok();
    eventually("the limit to count", || !ns.create_dry(&sized("16Gi")).message().contains("quota"));
    ns.holdfast("restore --all --yes").fails_with("maximum storage usage");
    assert!(!ns.is_terminating("pvc/data") && !ns.is_kept(&present) && ns.record_of(&old)["restore"].is_null());

    ns.kubectl("delete limitrange small").ok();
    eventually("the limit to go", || ns.create_dry(&sized("16Gi")).message().contains("quota"));
    ns.holdfast("restore --all --yes").ok();
    assert_eq!(ns.volume_of("data"), old);
}

#[test]
fn a_restore_that_is_called_off_gives_the_claim_the_disk_that_it_had() {
    in_parallel(4, 4, |case| {
        let (ns, is_team, has_deleted_claim) = (cluster().namespace(), case % 2 == 1, case > 1);
        member(&ns);
        let (old, present) = replaced_by_an_empty_disk(&ns);
        let user = || if is_team { ns.cluster.plane.user("member", &[]) } else { ns.cluster.plane.admin_user() };
        let is_there = || {
            if has_deleted_claim {
                ns.is_terminating("pvc/data-db-0")
            } else {
                ns.record_of(&old)["restore"].is_object()
            }
        };
        // Deleting a claim takes an approval and the deletion in one run.
        let mut writes = 1;
        while !is_there() {
            assert!(kill_after_write_as(&ns, user(), "restore pvc/data-db-0 --yes", writes));
            is_team.then(|| eventually("the server to begin", || ns.record_of(&old)["restore"].is_object()));
            writes = if ns.record_of(&old)["restore"].is_object() { 2 } else { 1 };
        }
        let cancel = || match is_team {
            true => ns.holdfast_as("member", "restore pvc/data-db-0 --cancel --yes"),
            false => ns.holdfast("restore pvc/data-db-0 --cancel --yes"),
        };
        cancel().ok().says("Called off the restore");
        ns.assert_in_trash(&old);
        assert!(ns.volume_of("data-db-0") == present && !ns.is_terminating("pvc/data-db-0"));
        has_deleted_claim.then(|| eventually("its restore to finish", || !ns.is_kept(&present)));
        has_deleted_claim.then(|| assert_runs_on(&ns, &present, "Delete"));
        cancel().fails_with("is not being restored");
    });
}

#[test]
fn a_mistyped_namespace_is_an_error() {
    cluster().namespace().holdfast("restore --all --yes -n shpo").fails_with("namespace shpo does not exist");
}
