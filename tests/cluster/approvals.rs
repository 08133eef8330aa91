//! Getting through on purpose: approvals and exemptions.

use holdfast_support::manifests::*;
use holdfast_support::{json, text};

use crate::{OPERATOR, cluster, stable, unguarded};

const APPROVE: &str = "holdfast.dev/approve-deletion";
const BY: &str = "holdfast.dev/approved-by";
const AT: &str = "holdfast.dev/approved-at";

#[test]
fn the_command_in_a_refusal_lets_a_disk_be_replaced() {
    let ns = cluster().namespace();
    let old = ns.running_db(1);
    let refusal = ns.delete("pvc/data-db-0").refused_by("claim-needed");
    ns.shell(refusal.rsplit("repeat: ").next().unwrap()).ok();
    insta::assert_snapshot!(stable(&ns.delete("pvc/data-db-0").warns("trash")));

    let claim = ns.wait("pvc/data-db-0", |claim| {
        claim["metadata"]["annotations"]["holdfast.dev/deletion-requested-by"] == "developer"
    });
    assert_eq!(claim["metadata"]["annotations"]["holdfast.dev/deletion-reason"], "approved by developer");
    ns.restart("db-0");
    assert_ne!(ns.volume_of("data-db-0"), old);
    ns.delete("pvc/data-db-0").refused_by("claim-needed");
}

#[test]
fn stamps_name_whoever_touched_the_approval_last() {
    let ns = cluster().namespace();
    ns.bound_claim("data");
    let forged =
        json!({"metadata": {"annotations": {APPROVE: ns.uid("pvc/data"), BY: "the-boss", AT: "2999-01-01T00:00:00Z"}}});
    for (user, object) in [("developer", "pvc/data"), ("intern", "pvc/data/status")] {
        let stamped = ns.as_user(user, &[]).patch(object, forged.clone()).ok();
        assert_eq!(stamped["metadata"]["annotations"][BY], user);
        assert!(!text(&stamped["metadata"]["annotations"][AT]).starts_with("2999"));
    }
    assert_eq!(ns.annotate("pvc/data", "unrelated", "x")["metadata"]["annotations"][BY], "intern");
    assert!(ns.annotate("pvc/data", APPROVE, json!(null))["metadata"]["annotations"][BY].is_null());
}

#[test]
fn rejects_an_approval_that_came_by_template_or_is_not_the_uid() {
    let ns = cluster().namespace();
    ns.running_pod("app", "first");
    let copied = json!({"metadata": {"annotations": {APPROVE: ns.uid("pvc/first"), BY: "developer", AT: "2999-01-01T00:00:00Z"}}});
    assert!(ns.create(&with(claim("copy", "immediate"), copied)).ok()["metadata"]["annotations"][BY].is_null());
    ns.annotate("pvc/first", APPROVE, "true");
    assert!(ns.delete("pvc/first").refused_by("claim-in-use").contains("Its approval is not for this object's UID"));
}

#[test]
fn accepts_exempt_users_and_groups_and_keeps_longest_what_they_took_from_a_pod() {
    let ns = cluster().namespace();
    let (used, unused) = (ns.running_db(2), ns.bound_claim("unused"));
    ns.as_user("system:serviceaccount:operators:disk-operator-2", &["dbXadmins"])
        .delete("pvc/data-db-0")
        .refused_by("claim-needed");
    ns.as_user(OPERATOR, &[]).delete("pvc/data-db-0").warns("trash");
    ns.as_user("dba", &["db.admins"]).delete("pvc/data-db-1").ok();
    ns.as_user(OPERATOR, &[]).delete("pvc/unused").passes_into_the_trash();
    assert_eq!([&unused, &used].map(|volume| ns.record_of(volume)["retentionSeconds"].take()), [15 * 60, 72 * 3600]);
    let record = ns.audit().into_iter().find(|record| record["user"] == OPERATOR).unwrap();
    assert_eq!(
        json!([record["decision"], record["allowedBy"], record["rules"]]),
        json!(["allow", "exemption", ["claim-needed"]])
    );
}

#[test]
fn the_approve_command_grants_and_revokes() {
    let ns = cluster().namespace();
    let volume = ns.running_db(1);
    ns.holdfast("approve pvc/data-db-0 --dry-run").ok();
    ns.delete_dry("pvc/data-db-0").refused_by("claim-needed");
    ns.shell("kubectl holdfast approve pvc data-db-0 --reason 'it is \"corrupt\"'").ok().says("approved for an hour");
    ns.delete_dry("pvc/data-db-0").ok();
    assert!(text(&ns.audit().pop().unwrap()["message"]).contains("approved by developer: it is \"corrupt\""));
    ns.holdfast("approve PVC/data-db-0 --revoke").ok();
    ns.delete_dry("pvc/data-db-0").refused_by("claim-needed");
    assert_eq!(ns.holdfast(&format!("approve pv/{volume} -o json")).ok().json()["approvedBy"], "developer");
    ns.delete_dry(&format!("pv/{volume}")).passes_quietly();
    ns.holdfast("approve pvc/typo").fails_with("claim typo does not exist in namespace");
    ns.holdfast_as("nobody", "approve pvc/data-db-0").fails_with("forbidden");

    let elsewhere = unguarded().namespace();
    elsewhere.bound_claim("data");
    elsewhere.holdfast("approve pvc/data").ok().says("it does not count");
}

#[test]
fn the_approve_command_takes_several_claims_or_a_selector() {
    let ns = cluster().namespace();
    ns.running_db(3);
    ns.running_pod("app", "other");
    ns.holdfast("approve pvc/data-db-0 pvc/typo").fails_with("claim typo does not exist");
    ns.delete_dry("pvc/data-db-0").refused_by("claim-needed");
    assert_eq!(ns.holdfast("approve pvc data-db-0 data-db-1 -o json").ok().json()[1]["approved"], true);
    assert_eq!([0, 1, 2].map(|n| ns.delete_dry(&format!("pvc/data-db-{n}")).is_ok()), [true, true, false]);
    ns.holdfast("approve -l app=db").ok();
    assert_eq!(["data-db-2", "other"].map(|claim| ns.delete_dry(&format!("pvc/{claim}")).is_ok()), [true, false]);
    ns.holdfast("approve -l app=typo").fails_with("no claim in namespace");
}
