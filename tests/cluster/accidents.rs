//! With no values set, as the README installs it: deletions in the right order, which no rule objects to.

use holdfast_support::manifests::*;
use holdfast_support::{Cluster, Setup, Shared, Value, in_parallel, items, json, text};

use crate::stable;

/// Shared, and installed with no values.
pub fn auto() -> &'static Cluster {
    static CLUSTER: Shared = Shared::new(|| Cluster::guarded(Setup::default(), json!({})));
    CLUSTER.get()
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
    assert!(ns.scale("sts/db", 1).warns("cascade").contains("this moves 1 volume"));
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
fn a_stopped_notebooks_claim_is_kept_and_a_jobs_scratch_is_not() {
    let ns = auto().namespace();
    let [notebook, scratch] = ["notebook", "scratch"].map(|name| ns.bound_claim(name));
    let job = ns.create(&with(job("job", "none"), json!({"spec": {"suspend": true}}))).ok();
    ns.patch("pvc/scratch", controlled_by(&job)).ok();
    ns.kubectl("delete pvc/notebook pvc/scratch").ok();
    ns.assert_restores("notebook", &notebook);
    ns.wait_destroyed(&scratch);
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
