//! `holdfast resize`, and the ways in which people find it.

use holdfast_support::manifests::*;
use holdfast_support::resizer::{GROWING, OFFLINE};
use holdfast_support::{Namespace, Value, eventually, in_parallel, items, json, stays, text};
use itertools::Itertools;

use crate::gitops::ARGO_CD;
use crate::restore::kill_after_write_as;
use crate::{cluster, unguarded};

pub const RESIZE: &str = "resize sts/db --to 2Gi --yes";

/// All that a resize must leave as it is.
pub fn fingerprint(ns: &Namespace) -> Value {
    let each = |kind: &str, field: &str| ns.list(kind).iter().map(|it| it["metadata"][field].clone()).collect_vec();
    let set = ns.get("sts/db");
    let is_of_status = |entry: &&Value| entry["subresource"] == "status";
    let managers = items(&set["metadata"]["managedFields"]).iter().filter(|entry| !is_of_status(entry));
    json!({
        "pods": each("pod", "uid"), "claims": each("pvc", "uid"), "claimLabels": each("pvc", "labels"),
        "revisions": each(&format!("/apis/apps/v1/namespaces/{}/controllerrevisions", ns.name), "uid"),
        "labels": set["metadata"]["labels"], "annotations": set["metadata"]["annotations"],
        "retention": set["spec"]["persistentVolumeClaimRetentionPolicy"],
        "managers": managers.map(|entry| json!([entry["manager"], entry["operation"], entry["fieldsV1"]])).collect_vec(),
    })
}

#[track_caller]
pub fn assert_resized(ns: &Namespace, before: &Value) {
    ns.wait_ready("sts/db");
    assert_eq!(ns.get("sts/db")["spec"]["volumeClaimTemplates"][0]["spec"]["resources"]["requests"]["storage"], "2Gi");
    assert!(ns.list("pvc").iter().all(|claim| claim["status"]["capacity"]["storage"] == "2Gi"));
    assert_eq!(fingerprint(ns), *before);
    assert!(ns.find("cm/holdfast-resize-db").is_none());
}

fn running(ns: Namespace<'static>, set: &Value) -> (Namespace<'static>, Value) {
    ns.run(set);
    let before = fingerprint(&ns);
    (ns, before)
}

fn assert_is_untouched(ns: &Namespace) {
    assert!(ns.list("pvc").iter().all(|claim| claim["spec"]["resources"]["requests"]["storage"] == "1Gi"));
    assert!(ns.find("cm/holdfast-resize-db").is_none() && ns.get("sts/db")["metadata"]["generation"] == 1);
}

#[test]
fn a_team_grows_every_claim_of_a_set_that_owns_them_with_or_without_holdfast() {
    for ns in [cluster().namespace(), unguarded().namespace()] {
        let policy = json!({"spec": {"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"}}});
        ns.run(&with(statefulset("db", 3, GROWING), policy));
        ns.scale("sts/db", 2).ok();
        ns.wait_gone("pod/db-2");
        ns.label("sts/db", "holdfast.dev/protect", "true");
        let before = fingerprint(&ns);
        let member = ns.grant("edit", "member");
        eventually("the role to be aggregated", || member.call("GET", "sts", &Value::Null).is_ok());

        ns.holdfast_as("member", "resize sts/db --to 2Gi --dry-run").ok().says("grow claim data-db-2 from 1Gi to 2Gi");
        assert_eq!(ns.get("pvc/data-db-0")["spec"]["resources"]["requests"]["storage"], "1Gi");
        ns.holdfast_as("member", RESIZE).ok().says("claim data-db-2 has grown");
        assert_resized(&ns, &before);
        let owner = ns.uid("sts/db");
        ns.wait("pvc/data-db-0", |claim| claim["metadata"]["ownerReferences"][0]["uid"] == owner);
        stays("the claims are not collected", 2, || ns.list("pvc").len() == 3 && !ns.is_terminating("pvc/data-db-0"));
        ns.holdfast_as("member", RESIZE).ok().says("have 2Gi already");
    }
}

#[test]
fn the_next_upgrade_or_apply_passes_and_can_still_change_and_remove_fields() {
    in_parallel(4, 4, |tool| {
        let ns = cluster().namespace();
        let deploy = |set: &Value| match tool {
            0 | 1 => ns.helm_release(3 + tool as u8, std::slice::from_ref(set)),
            2 => ns.kubectl(&format!("apply -f {}", ns.file_of(std::slice::from_ref(set)))),
            _ => ns.kubectl(&format!("apply --server-side -f {}", ns.file_of(std::slice::from_ref(set)))),
        };
        let set = statefulset("db", 1, GROWING);
        let gold = with(set.clone(), json!({"metadata": {"labels": {"tier": "gold"}}, "spec": {"minReadySeconds": 1}}));
        deploy(&gold).ok();
        ns.wait_ready("sts/db");
        let before = fingerprint(&ns);
        let advice = ["In the values of", "In the values of", "In its manifest", "Wherever it is declared"][tool];
        ns.holdfast(RESIZE).ok().says(advice);
        assert_resized(&ns, &before);

        deploy(&resized(with(set, json!({"spec": {"minReadySeconds": 2}})), "2Gi")).ok();
        let now = ns.get("sts/db");
        assert!(now["metadata"]["labels"]["tier"].is_null() && now["spec"]["minReadySeconds"] == 2, "{now}");
        assert_eq!(fingerprint(&ns)["pods"], before["pods"]);
    });
}

#[test]
fn what_would_stop_it_half_way_stops_it_before_its_first_write() {
    let ns = cluster().namespace();
    let class = json!({"kind": "StorageClass", "metadata": {"name": ns.name}, "provisioner": "stand-in.test"});
    ns.create(&class).ok();
    let mut set = statefulset("db", 2, GROWING);
    set["spec"]["volumeClaimTemplates"] = json!([claim("data", GROWING), claim("wal", &ns.name)]);
    ns.run(&set);
    let data = format!("{RESIZE} --template data");
    ns.holdfast(RESIZE).fails_with("--template: it has data, wal");
    ns.holdfast(&format!("{RESIZE} --template wal")).fails_with("must support resize");
    ns.holdfast("resize sts/db --template data --to 500Mi --yes")
        .fails_with("cannot shrink; see docs/changing-a-disk.md");
    ns.holdfast("resize sts/db --to much").exits(2).says("is not a size");
    ns.holdfast("resize sts/other --to 2Gi").fails_with("does not exist");
    ns.grant("view", "visitor");
    ns.holdfast_as("visitor", &data).fails_with("the role edit");
    // There is room for one of the two.
    let quota = ns.set_quota("requests.storage=5Gi");
    ns.wait(&quota, |quota| quota["status"]["used"]["requests.storage"] == "4Gi");
    ns.holdfast(&data).fails_with("limits requests.storage to 5Gi");
    ns.delete(&quota).ok();
    let operator = ns.custom_resource("Sharded.resize.example.com", "orders", json!({}));
    ns.patch("sts/db", controlled_by(&operator)).ok();
    ns.holdfast(&data).fails_with("Sharded orders controls it");
    assert_is_untouched(&ns);

    ns.patch("sts/db", json!({"metadata": {"ownerReferences": null}})).ok();
    let canary = json!({"updateStrategy": {"rollingUpdate": {"partition": 1}}, "template": {"metadata": {"labels": {"v": "2"}}}});
    ns.patch("sts/db", json!({"spec": canary})).ok();
    ns.wait("sts/db", |set| set["status"]["observedGeneration"] == 2);
    ns.holdfast(&data).fails_with("a rollout is under way");
}

#[test]
fn a_set_that_would_not_be_admitted_again_is_not_deleted() {
    let (ns, _) = running(unguarded().namespace(), &statefulset("db", 1, GROWING));
    let rules = json!([{"apiGroups": ["apps"], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["statefulsets"]}]);
    let own = json!({"matchLabels": {"kubernetes.io/metadata.name": ns.name}});
    let policy = json!({
        "matchConstraints": {"resourceRules": rules, "namespaceSelector": own},
        "validations": [{"expression": "false", "message": "a new set needs a cost centre"}],
    });
    let binding = json!({"policyName": ns.name, "validationActions": ["Deny"]});
    for (kind, spec) in [("ValidatingAdmissionPolicy", policy), ("ValidatingAdmissionPolicyBinding", binding)] {
        ns.create(&json!({"kind": kind, "metadata": {"name": ns.name}, "spec": spec})).ok();
    }
    eventually("the policy to count", || !ns.create_dry(&statefulset("new", 1, GROWING)).is_ok());
    ns.holdfast(RESIZE).fails_with("needs a cost centre");
    assert_is_untouched(&ns);
}

#[test]
fn a_driver_that_needs_a_restart_gets_none_and_the_command_is_printed() {
    let (ns, before) = running(cluster().namespace(), &statefulset("db", 1, OFFLINE));
    let restart = format!("grows when its pod restarts: kubectl delete pod/db-0 -n {}", ns.name);
    ns.holdfast(&format!("{RESIZE} --timeout 20s")).ok().says(&restart);
    assert_eq!(fingerprint(&ns)["pods"], before["pods"]);
}

/// Kills a resize just after it has deleted the set.
fn leave_deleted(ns: &Namespace) {
    while ns.find("sts/db").is_some_and(|set| set["metadata"]["deletionTimestamp"].is_null()) {
        assert!(kill_after_write_as(ns, ns.cluster.plane.admin_user(), RESIZE, 1));
    }
    ns.wait_gone("sts/db");
}

#[test]
fn a_set_that_was_left_deleted_is_a_hazard_and_its_fix_finishes() {
    let (ns, before) = running(cluster().namespace(), &disposable_set("db", 1, GROWING));
    leave_deleted(&ns);
    let hazard = ns.hazards().into_iter().exactly_one().unwrap();
    assert!(hazard["hazard"] == "unfinished-resize" && hazard["severity"] == "outage", "{hazard}");
    ns.holdfast("resize sts/db --to 3Gi --yes").fails_with("run that first");
    ns.shell(&format!("{} --yes", text(&hazard["fix"]))).ok();
    assert_resized(&ns, &before);
    assert!(ns.hazards().is_empty());
}

#[test]
fn a_deployer_that_makes_the_set_first_is_no_error() {
    let ns = cluster().namespace();
    let tracking = json!({"argocd.argoproj.io/tracking-id": format!("shop:apps/StatefulSet:{}/db", ns.name)});
    let set = with(statefulset("db", 1, GROWING), json!({"metadata": {"annotations": tracking}}));
    ns.as_user(ARGO_CD, &[]).apply(&set);
    ns.wait_ready("sts/db");
    let before = fingerprint(&ns);
    ns.holdfast("resize sts/db --to 2Gi --dry-run").ok().says("Commit first").says("suspend it");
    leave_deleted(&ns);
    ns.as_user(ARGO_CD, &[]).apply(&resized(set, "2Gi"));
    ns.holdfast(RESIZE).ok();
    assert_resized(&ns, &before);
}

#[test]
fn an_update_of_a_template_is_told_what_works() {
    let set = statefulset("db", 1, GROWING);
    let (ns, before) = running(cluster().namespace(), &set);
    let update = |to: &Value| ns.patch("sts/db", json!({"spec": to["spec"]}));
    update(&with(set.clone(), json!({"spec": {"revisionHistoryLimit": 10}}))).passes_quietly();
    for other in [resized(set.clone(), "500Mi"), statefulset("db", 1, "standard")] {
        let refused = update(&other);
        assert!(refused.code == 422 && refused.warnings.concat().contains("docs/changing-a-disk.md"));
    }
    let refused = update(&resized(set, "2Gi"));
    assert_eq!(refused.code, 422);
    ns.shell(&format!("{} --yes", refused.warnings.last().unwrap())).ok();
    assert_resized(&ns, &before);
}

#[test]
fn claims_that_a_forced_template_left_small_are_found_and_grown() {
    let set = statefulset("db", 2, GROWING);
    let (ns, _) = running(cluster().namespace(), &set);
    assert!(ns.hazards().is_empty());
    ns.kubectl("delete sts/db --cascade=orphan").ok();
    ns.run(&resized(set, "2Gi"));
    let (hazards, before, uid) = (ns.hazards(), fingerprint(&ns), ns.uid("sts/db"));
    assert_eq!(hazards.iter().map(|found| &found["hazard"]).collect_vec(), ["undersized-claim"; 2]);
    ns.shell(&format!("{} --yes", text(&hazards[0]["fix"]))).ok();
    assert_resized(&ns, &before);
    assert!(ns.hazards().is_empty() && ns.uid("sts/db") == uid);
}

#[test]
fn claims_keep_what_the_labels_of_an_orphaned_set_gave_them() {
    let ns = cluster().namespace();
    ns.running_db(2);
    ns.bound_claim("data-db-archive");
    ns.label("pvc/data-db-1", "holdfast.dev/trash", "off");
    [("protect", "true"), ("trash", "all")]
        .iter()
        .for_each(|(key, to)| ns.label("sts/db", &format!("holdfast.dev/{key}"), *to));
    let labels = |claim: &str| {
        let labels = ns.get(claim)["metadata"]["labels"].take();
        json!([labels["holdfast.dev/protect"], labels["holdfast.dev/trash"]])
    };
    ns.kubectl("delete sts/db --cascade=orphan --dry-run=server").ok();
    assert_eq!(labels("pvc/data-db-0"), json!([null, null]));
    ns.kubectl("delete sts/db --cascade=orphan").ok();
    ns.running_db(2);
    ns.approve("pvc/data-db-0");
    ns.delete("pvc/data-db-0").refused_by("protected");
    let expected = [json!(["true", "all"]), json!(["true", "off"]), json!([null, null])];
    assert_eq!(["pvc/data-db-0", "pvc/data-db-1", "pvc/data-db-archive"].map(labels), expected);
}
