//! A revert brings the data back, with no command.

use super::*;
use crate::secrets::{NEW, OLD, password, reading, secret};

#[test]
fn a_pruned_or_renamed_application_comes_back_as_its_repository_declares_it() {
    holdfast_support::in_parallel(3, 3, |case| {
        let (ns, deployer) = (cluster().namespace(), [ARGO_CD, KUSTOMIZE, HELM][case]);
        let named =
            |application: &str| web().map(|it| with(it, json!({"metadata": {"labels": {application: "tracked"}}})));
        sync(&ns, deployer, &named("first"));
        let volume = aged(&ns, "uploads");
        ["pvc/uploads", "deploy/web"].into_iter().for_each(|object| drop(prune(&ns, deployer, object).ok()));
        ["pvc/uploads", "deploy/web"].into_iter().for_each(|object| ns.wait_gone(object));

        sync(&ns, deployer, &named("second"));
        assert_is_back(&ns, "uploads", &volume);
        ns.wait_ready("deploy/web");
        let again = sync(&ns, deployer, &named("second")).remove(0);
        assert_eq!(
            json!([again["metadata"]["labels"], again["spec"]["volumeName"]]),
            json!([{"second": "tracked"}, volume])
        );
        let event = ns.wait_event("TrashFinish");
        assert!(
            event["involvedObject"]["name"] == "uploads" && text(&event["message"]).contains("come back by itself")
        );
        assert!(ns.audit().iter().any(|record| record["rules"][0] == "finish" && record["user"] == deployer));
        assert!(ns.hazards().is_empty() && ns.policy_of(&volume) == "Delete");
    });
}

#[test]
fn three_replicas_come_back_with_their_generated_password_before_any_claim_binds() {
    for order in ["OrderedReady", "Parallel"] {
        let ns = cluster().namespace();
        let set = with(
            reading(disposable_set("db", 3, "standard"), &["db"]),
            json!({"spec": {"podManagementPolicy": order}}),
        );
        sync(&ns, ARGO_CD, &[secret("db", OLD)]);
        let volumes = pruned_database(&ns, &set);
        prune(&ns, ARGO_CD, "secret/db").ok();
        ns.wait_gone("secret/db");

        sync(&ns, ARGO_CD, &[secret("db", NEW), set]);
        ns.volume_of("data-db-0");
        assert_eq!(password(&ns), OLD);
        ns.wait_ready("sts/db");
        (0..3).for_each(|ordinal| assert_is_back(&ns, &format!("data-db-{ordinal}"), &volumes[ordinal]));

        sync(&ns, ARGO_CD, &[secret("db", NEW)]);
        ns.wait_event("ChangedSecret");
    }
}

#[test]
fn a_revert_that_comes_while_the_old_claim_is_terminating_gets_the_disk_at_the_next_sync() {
    let ns = cluster().namespace();
    sync(&ns, KUSTOMIZE, &web());
    let volume = aged(&ns, "uploads");
    ns.hold("pvc/uploads");
    ["pvc/uploads", "deploy/web"].into_iter().for_each(|object| drop(prune(&ns, KUSTOMIZE, object).ok()));
    sync(&ns, KUSTOMIZE, &web());
    assert_eq!(ns.as_user(KUSTOMIZE, &[]).create(&web()[0]).code, 409);
    ns.let_go("pvc/uploads");
    ns.wait_gone("pvc/uploads");
    sync(&ns, KUSTOMIZE, &web());
    assert_is_back(&ns, "uploads", &volume);
}

#[test]
fn a_pruned_namespace_that_has_no_source_comes_back_only_where_its_name_is_trusted() {
    let trusting = Cluster::guarded(Setup::default(), config(json!({"trustNamespaceNames": true})));
    for (cluster, is_trusted) in [(cluster(), false), (&trusting, true)] {
        let ns = cluster.namespace();
        sync(&ns, KUSTOMIZE, &[secret("db", OLD), reading(statefulset("db", 2, "immediate"), &["db"])]);
        let volumes = ["data-db-0", "data-db-1"].map(|claim| aged(&ns, claim));
        let warnings = prune(&ns, KUSTOMIZE, &ns.object()).warns("cascade");
        assert_eq!(warnings.contains("comes back by itself if"), is_trusted, "{warnings}");
        ns.wait_gone(&ns.object());
        let ns = cluster.namespace_named(&ns.name);
        sync(&ns, KUSTOMIZE, &[secret("db", NEW), reading(statefulset("db", 2, "immediate"), &["db"])]);
        assert_eq!(["data-db-0", "data-db-1"].map(|claim| ns.volume_of(claim)) == volumes, is_trusted);
        assert_eq!(password(&ns) == OLD, is_trusted);
    }
}

#[test]
fn with_the_label_always_a_persons_deletion_is_undone_too_even_of_a_retain_volume() {
    let ns = cluster().namespace().with("auto-restore", "always");
    for class in ["immediate", "retained"] {
        ns.create(&claim(class, class)).ok();
        let volume = ns.volume_of(class);
        assert!(ns.delete(&format!("pvc/{class}")).warns("trash").contains("it comes back by itself"));
        ns.wait_gone(&format!("pvc/{class}"));
        ns.create(&claim(class, class)).ok();
        assert_is_back(&ns, class, &volume);
        assert_eq!(ns.policy_of(&volume) == "Retain", class == "retained");
    }
}
