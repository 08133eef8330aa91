//! With the scope `auto`, as the README installs it: deletions in the right order, which no rule objects to.

use std::sync::LazyLock;

use holdfast_support::manifests::*;
use holdfast_support::{Cluster, Namespace, Setup, Value, in_parallel, items, json, text};

use crate::stable;

const TRASH: &str = "holdfast.dev/trash";

/// Shared.
pub fn auto() -> &'static Cluster {
    static CLUSTER: LazyLock<Cluster> = LazyLock::new(|| {
        let classes = json!({"pool": {"scope": "off", "retention": "2h"}});
        Cluster::guarded(Setup::default(), json!({"trash": {"scope": "auto", "storageClasses": classes}}))
    });
    &CLUSTER
}

fn release() -> [Value; 2] {
    [claim("uploads", "standard"), deployment("web", "uploads")]
}

#[test]
fn helm_uninstall_with_or_without_another_install() {
    in_parallel(4, 4, |case| {
        let (ns, helm, installs_again) = (auto().namespace(), [3, 4][case % 2], case >= 2);
        ns.helm_release(helm, &release()).ok();
        let volume = ns.volume_of("uploads");
        ns.helm(helm, "uninstall app").ok();
        ns.wait_gone("pvc/uploads");
        if installs_again {
            ns.helm_release(helm, &release()).ok();
            ns.wait_ready("deploy/web");
        }
        ns.assert_restores("uploads", &volume);
        ns.helm_release(helm, &release()).ok();
        ns.wait_ready("deploy/web");
        assert!(ns.volume_of("uploads") == volume && ns.policy_of(&volume) == "Delete");
    });
}

#[test]
fn kubectl_delete_all_and_a_scale_to_zero() {
    for commands in ["kubectl delete all,pvc --all", "kubectl scale sts/db --replicas=0; kubectl delete pvc/data-db-0"]
    {
        let ns = auto().namespace();
        let volume = ns.running_db(1);
        ns.shell(commands).ok().says("to undo: holdfast restore pvc/data-db-0");
        assert_eq!(ns.record_of(&volume)["retentionSeconds"], 900, "a young disk gets trash.minRetention");
        ns.assert_restores("data-db-0", &volume);
    }
}

#[test]
fn a_scale_down_that_deletes_the_claim() {
    let ns = auto().namespace();
    ns.run(&disposable_set("db", 2, "immediate"));
    let volume = ns.volume_of("data-db-1");
    assert!(ns.scale("sts/db", 1).warns("cascade").contains("moves to the trash 1 volume"));
    ns.assert_in_trash(&volume);
    assert_eq!(ns.record_of(&volume)["keptBy"], "developer");
    ns.assert_restores("data-db-1", &volume);
    ns.scale("sts/db", 2).ok();
    ns.wait_ready("sts/db");
    assert_eq!(ns.volume_of("data-db-1"), volume);
}

#[test]
fn a_custom_resource_that_owns_the_claim_and_its_crd() {
    in_parallel(2, 2, |case| {
        let (ns, kind) = (auto().namespace(), ["Database.one.example.com", "Database.two.example.com"][case]);
        let owner = ns.custom_resource(kind, "db", json!({}));
        let volume = ns.bound_claim("data");
        ns.patch("pvc/data", controlled_by(&owner)).ok();
        ns.wait_until_collected(kind);
        ns.delete(&[format!("{}/db", ns.custom_path(kind)), "crd/databases.two.example.com".into()][case]).ok();
        ns.assert_restores("data", &volume);
    });
}

#[test]
fn a_stopped_notebooks_claim_is_kept_and_scratch_is_not() {
    let ns = auto().namespace();
    let owned_by = |api_version: &str, kind: &str| {
        // The garbage collector leaves a claim alone while the kind of its owner is not served.
        controlled_by(&json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "run", "uid": "1"}}))
    };
    let labelled = |key: &str| json!({"metadata": {"labels": {key: "x"}}});
    let job = ns.create(&with(job("job", "none"), json!({"spec": {"suspend": true}}))).ok();
    let pod = ns.create(&idle_pod("runner", &[])).ok();
    for (name, metadata, is_kept) in [
        ("notebook", json!({"metadata": {"labels": {"component": "singleuser-storage"}}}), true),
        ("volcano", owned_by("batch.volcano.sh/v1alpha1", "Job"), true),
        ("of-job", controlled_by(&job), false),
        ("of-pod", controlled_by(&pod), false),
        ("argo", owned_by("argoproj.io/v1alpha1", "Workflow"), false),
        ("tekton", owned_by("tekton.dev/v1", "PipelineRun"), false),
        ("volsync", labelled("volsync.backube/cleanup"), false),
        ("spark", labelled("spark-app-selector"), false),
    ] {
        ns.create(&with(claim(name, "immediate"), metadata)).ok();
        let volume = ns.volume_of(name);
        ns.delete(&format!("pvc/{name}")).ok();
        if is_kept { ns.assert_restores(name, &volume) } else { ns.wait_destroyed(&volume) }
    }
}

#[test]
fn a_namespace_twice_over_comes_back_with_its_labels() {
    let ns = auto().namespace().with("retention", "7d");
    ns.label(&ns.object(), "pod-security.kubernetes.io/enforce", "baseline");
    let labels = ns.get(&ns.object())["metadata"]["labels"].clone();
    let volumes = [ns.running_db(2), ns.volume_of("data-db-1")];
    for _ in 0..2 {
        ns.delete(&ns.object()).warns("cascade");
        assert!(volumes.iter().all(|volume| ns.is_kept(volume)), "what is said to be kept is on record");
        ns.wait_gone(&ns.object());
        let trash = ns.holdfast("trash -o json").ok().json();
        assert_eq!(items(&trash).iter().map(|entry| text(&entry["keptBy"])).collect::<Vec<_>>(), ["developer"; 2]);
        ns.holdfast("restore --all --yes").ok().says("with its old labels");
        assert_eq!(ns.get(&ns.object())["metadata"]["labels"], labels);
        assert_eq!([ns.running_db(2), ns.volume_of("data-db-1")], volumes);
    }
}

#[test]
fn a_namespace_deletion_counts_each_fate_and_mentions_snapshots_and_secrets() {
    let ns = crate::trash::hasty().namespace().with("trash", "auto");
    let volumes = ["a", "b", "c", "d", "going", "scratch"].map(|name| ns.bound_claim(name));
    ns.label("pvc/scratch", "spark-app-selector", "x");
    ns.approve(&format!("pv/{}", volumes[4]));
    ns.delete(&format!("pv/{}", volumes[4])).ok();
    crate::trash::name_deletion_secret(&ns, &volumes[0], "credentials");
    ns.snapshot("nightly", "a", json!({"readyToUse": true}));
    assert!(ns.delete_dry(&ns.object()).warns("cascade").contains("3 bound for the trash, 3 destroyed"));
    insta::assert_snapshot!(stable(&ns.delete(&ns.object()).warns("cascade")));
    volumes[..3].iter().for_each(|volume| ns.assert_in_trash(volume));
    volumes[3..].iter().for_each(|volume| ns.wait_destroyed(volume));
}

/// Deletes the claim, and returns for how many seconds its disk is kept.
fn retention_after_deleting(ns: &Namespace, claim: &str) -> Option<u64> {
    let volume = ns.volume_of(claim);
    ns.hold(&format!("pvc/{claim}"));
    ns.delete(&format!("pvc/{claim}")).ok();
    ns.record_of(&volume)["retentionSeconds"].as_u64()
}

#[test]
fn the_claim_its_workload_its_namespace_and_its_class_decide_in_that_order() {
    let cases = [
        ([None, None, None], None),
        ([None, None, Some("all")], Some(7200)),
        ([None, Some("off"), Some("all")], None),
        ([None, Some("auto"), None], Some(900)),
        ([Some("all"), Some("off"), Some("off")], Some(7200)),
        ([Some("risky"), Some("off"), Some("off")], Some(900)),
    ];
    in_parallel(cases.len() * 3, 6, |case| {
        let (ns, ([on_claim, on_workload, on_namespace], expected)) = (auto().namespace(), cases[case / 3]);
        ns.create(&claim("data-db-0", "pool")).ok();
        let (object, workload) = match case % 3 {
            0 => ("sts/db", statefulset("db", 0, "pool")),
            _ => ("deploy/db", with(deployment("db", "data-db-0"), json!({"spec": {"replicas": 0}}))),
        };
        ns.create(&workload).ok();
        ns.label("pvc/data-db-0", TRASH, on_claim);
        ns.label(object, TRASH, on_workload);
        ns.set("trash", on_namespace);
        // As in an uninstall, the workload may go first.
        if case % 3 != 1 {
            ns.delete(object).passes_quietly();
        }
        assert_eq!(retention_after_deleting(&ns, "data-db-0"), expected, "case {case}");
    });
    let ns = auto().namespace().with("trash", "all").with("retention", "14d");
    ns.create(&claim("data", "pool")).ok();
    assert_eq!(retention_after_deleting(&ns, "data"), Some(14 * 86_400));
}
