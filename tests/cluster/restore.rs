//! `holdfast restore`.

use std::sync::atomic::Ordering;

use holdfast_support::api::TESTERS;
use holdfast_support::manifests::*;
use holdfast_support::process::holdfast_binary;
use holdfast_support::proxy::{Fault, Proxy};
use holdfast_support::{Namespace, Value, eventually, in_parallel, json, text, wait_for};

use crate::trash::kept_claim;
use crate::{cluster, stable, unguarded};

const RESTORE: &str = "restore pvc/data-db-0 --yes";

/// Kills a command once its `nth` write has taken effect. False if it finished with fewer.
pub fn kill_after_write(ns: &Namespace, arguments: &str, nth: usize) -> bool {
    kill_after_write_as(ns, ns.cluster.plane.user("developer", &[TESTERS]), arguments, nth)
}

pub fn kill_after_write_as(ns: &Namespace, user: Value, arguments: &str, nth: usize) -> bool {
    let plane = &ns.cluster.plane;
    let proxy = Proxy::start(plane);
    proxy.inject(move |request| {
        let is_write = !request.starts_with("GET")
            && !request.contains("selfsubject")
            && !request.contains(r#""show":{}"#)
            && !request.contains(r#""dryRun":["All"]"#)
            && !request.contains("dryRun=All");
        if is_write { Fault::SwallowSuccess(nth) } else { Fault::None }
    });
    let kubeconfig = plane.kubeconfig(&proxy.listener.url(), user, &ns.name);
    let process = plane.sandbox.spawn(ns.command(holdfast_binary(), arguments).env("KUBECONFIG", kubeconfig));
    wait_for("the write", || match process.status() {
        Some(status) if status.success() => Some(false),
        Some(_) => panic!("{}", process.stderr()),
        None => (proxy.swallowed.load(Ordering::SeqCst) > 0).then_some(true),
    })
}

#[track_caller]
pub fn assert_runs_on(ns: &Namespace, volume: &str, policy: &str) {
    assert_eq!(ns.volume_of("data-db-0"), volume);
    ns.wait_phase("pod/db-0", "Running");
    assert_eq!((ns.policy_of(volume).as_str(), ns.is_kept(volume)), (policy, false));
    assert!(ns.has_disk(volume) || !volume.starts_with("pvc-"));
}

/// The accident, up to the point where the replica runs on an empty disk. Returns both volumes.
pub fn replaced_by_an_empty_disk(ns: &Namespace) -> (String, String) {
    let old = ns.running_db(1);
    ns.label("pvc/data-db-0", "tier", "gold");
    ns.give_up("data-db-0");
    ns.restart("db-0");
    ns.assert_in_trash(&old);
    (old, ns.volume_of("data-db-0"))
}

/// What a command could change of a namespace's volumes, claims and pods. It leaves out what the server and the
/// provisioner write in their own time.
pub fn storage(ns: &Namespace) -> Vec<Value> {
    let volumes = ns.list("pv").into_iter().filter(|volume| volume["spec"]["claimRef"]["namespace"] == *ns.name);
    let essence = |object: Value| {
        let (meta, notes) = (&object["metadata"], &object["metadata"]["annotations"]);
        let record: Value = serde_json::from_str(&text(&notes["holdfast.dev/trash-record"])).unwrap_or_default();
        let record = with(record["entry"].clone(), json!({"releasedAt": null}));
        let (approval, is_held) =
            (&notes["holdfast.dev/approved-at"], meta["finalizers"].to_string().contains("holdfast"));
        let labels = with(meta["labels"].clone(), json!({"holdfast.dev/covered": null}));
        json!([meta["uid"], meta["deletionTimestamp"], labels, object["spec"], record, approval, is_held])
    };
    volumes.chain(ns.list("pvc")).chain(ns.list("pod")).map(essence).collect()
}

#[test]
fn rescues_a_claim_that_is_terminating_under_a_running_pod_with_or_without_holdfast() {
    for cluster in [cluster(), unguarded()] {
        let ns = cluster.namespace();
        let volume = ns.running_db(1);
        ns.label("pvc/data-db-0", "tier", "gold");
        ns.annotate("pvc/data-db-0", "team", "db");
        ns.create(&pod("finished", &["data-db-0"])).ok();
        ns.wait_phase("pod/finished", "Running");
        ns.finish("finished", "Succeeded");
        ns.give_up("data-db-0");
        ns.holdfast(RESTORE).ok().says("evicted pod finished");
        assert_runs_on(&ns, &volume, "Delete");
        let meta = ns.get("pvc/data-db-0")["metadata"].clone();
        assert_eq!(json!([meta["labels"]["tier"], meta["annotations"]["team"]]), json!(["gold", "db"]));
        assert!(meta["annotations"]["holdfast.dev/approve-deletion"].is_null() && meta["ownerReferences"].is_null());
    }
}

#[test]
fn displaces_an_empty_replacement_into_the_trash_with_only_the_charts_role() {
    let ns = cluster().namespace();
    let (old, empty) = replaced_by_an_empty_disk(&ns);
    ns.apply(&cluster_role_binding("restorer", "holdfast-restore", "User", "restorer"));
    insta::assert_snapshot!(stable(&ns.holdfast("restore pvc/data-db-0 --dry-run").ok().stdout));
    assert!(!ns.is_kept(&empty));
    ns.holdfast_as("restorer", RESTORE).ok();
    assert_runs_on(&ns, &old, "Delete");
    ns.wait_phase(&format!("pv/{empty}"), "Released");
    assert!(ns.is_kept(&empty) && ns.has_disk(&empty));
    ns.holdfast(RESTORE).ok().says("Nothing to restore");

    ns.holdfast_as("restorer", &format!("restore pv/{empty} --as aside --yes")).ok();
    assert_eq!(ns.volume_of("aside"), empty);
    ns.holdfast_as("restorer", "replace pvc/data-db-0 --yes").ok();
}

#[test]
fn keeps_a_displaced_disk_again_that_someone_had_set_back_to_delete() {
    let ns = unguarded().namespace();
    let old = ns.running_db(1);
    ns.holdfast("replace pvc/data-db-0 --yes").ok();
    ns.wait_ready("sts/db");
    let empty = ns.volume_of("data-db-0");
    assert!(kill_after_write(&ns, RESTORE, 1) && ns.is_kept(&empty));
    ns.delete("pvc/data-db-0").ok();
    ns.patch(&format!("pv/{empty}"), json!({"spec": {"persistentVolumeReclaimPolicy": "Delete"}})).ok();
    ns.holdfast(&format!("restore pv/{old} --yes")).ok().says(&format!("kept volume {empty}"));
    assert_runs_on(&ns, &old, "Delete");
    ns.wait_phase(&format!("pv/{empty}"), "Released");
    assert!(ns.policy_of(&empty) == "Retain" && ns.has_disk(&empty));
}

#[test]
fn undoes_the_deletion_of_a_namespace() {
    let ns = cluster().namespace().with("trash", "all");
    let volumes = [ns.running_db(2), ns.volume_of("data-db-1")];
    ns.hold("pod/db-0");
    assert!(ns.delete(&ns.object()).warns("cascade").contains("holdfast restore --all"));
    eventually("its volumes to be kept", || volumes.iter().all(|volume| ns.is_kept(volume)));
    ns.wait("pvc/data-db-0", |_| true);
    ns.let_go("pod/db-0");
    ns.wait_gone(&ns.object());
    ns.holdfast("restore --all --yes").ok().says("created namespace");
    ns.running_db(2);
    assert_runs_on(&ns, &volumes[0], "Delete");
    assert_eq!(ns.volume_of("data-db-1"), volumes[1]);
}

#[test]
fn wins_the_race_with_the_controller_and_the_provisioner_twenty_times_of_twenty() {
    in_parallel(3, 3, |case| {
        let ns = cluster().namespace();
        let (class, policy) = [("standard", "Delete"), ("immediate", "Delete"), (&*ns.name, "Retain")][case];
        if policy == "Retain" {
            // The spare is what the set's next claim would bind to, if the reservation lost.
            ns.create(&volume(&format!("{}-static", ns.name), class, "1Gi")).ok();
            ns.create(&volume(&format!("{}-spare", ns.name), class, "2Gi")).ok();
        }
        ns.run(&statefulset("db", 1, class));
        let volume = ns.volume_of("data-db-0");
        for _ in 0..20 {
            ns.give_up("data-db-0");
            assert!(!ns.holdfast(RESTORE).ok().stdout.contains("kept volume"), "no other volume was ever bound");
            assert_runs_on(&ns, &volume, policy);
        }
    });
}

#[test]
fn ends_in_the_same_state_when_killed_after_any_write_and_run_again() {
    let killed = in_parallel(12, 4, |case| {
        let ns = cluster().namespace();
        let (old, empty) = replaced_by_an_empty_disk(&ns);
        let was_killed = kill_after_write(&ns, RESTORE, case + 1);
        ns.holdfast(RESTORE).ok();
        assert_runs_on(&ns, &old, "Delete");
        assert_eq!(ns.get("pvc/data-db-0")["metadata"]["labels"]["tier"], "gold");
        assert!(ns.is_kept(&empty) && ns.has_disk(&empty));
        was_killed
    });
    assert!(killed.iter().filter(|killed| **killed).count() >= 8, "{killed:?}");
}

#[test]
fn refuses_before_any_write_and_says_why() {
    let refuses = |ns: &Namespace, user: Option<&str>, cause: &str| {
        let before = storage(ns);
        user.map_or_else(|| ns.holdfast(RESTORE), |user| ns.holdfast_as(user, RESTORE)).fails_with(cause);
        assert_eq!(storage(ns), before);
    };
    let ns = unguarded().namespace();
    let volume = ns.running_db(1);
    ns.delete("pvc/data-db-0").ok();
    let rule = json!({"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "create", "delete"]});
    ns.apply(&json!({"kind": "ClusterRole", "metadata": {"name": "no-patch"}, "rules": [rule]}));
    ns.apply(&cluster_role_binding("no-patch", "no-patch", "User", "limited"));
    refuses(&ns, Some("limited"), "you may not patch persistentvolumes");

    ns.create(&json!({"kind": "PodDisruptionBudget", "metadata": {"name": "db"}, "spec": {"minAvailable": 1, "selector": {}}})).ok();
    refuses(&ns, None, "disruption budget");
    ns.delete("pdb/db").ok();

    ns.kubectl("delete sts/db --cascade=orphan").ok();
    let block = with(claim("data", "immediate"), json!({"spec": {"volumeMode": "Block"}}));
    ns.create(&with(
        statefulset("db", 1, ""),
        json!({"spec": {"volumeClaimTemplates": [block], "updateStrategy": {"type": "OnDelete"}}}),
    ))
    .ok();
    ns.wait("pod/db-0", |pod| pod["metadata"]["ownerReferences"].is_array());
    refuses(&ns, None, "asks for volume mode Block, and the volume's is Filesystem; restore it --as another name");
    ns.holdfast("restore pvc/data-db-0 --as aside --yes").ok();
    assert_eq!(ns.volume_of("aside"), volume);
    ns.holdfast("restore pvc/typo --yes").fails_with("no volume of claim typo");

    let ns = cluster().namespace();
    let (_, empty) = replaced_by_an_empty_disk(&ns);
    ns.label("sts/db", "holdfast.dev/protect", "true");
    eventually("the empty disk to be kept ahead", || ns.is_kept(&empty));
    refuses(&ns, None, "[protected]");
}

#[test]
fn lists_two_kept_volumes_of_one_name_and_asks_which() {
    let ns = cluster().namespace();
    let (first, second) = (kept_claim(&ns, "data"), kept_claim(&ns, "data"));
    ns.holdfast("restore pvc/data --yes").exits(2).says(&format!("1. pv/{first}")).says(&format!("2. pv/{second}"));
    ns.shell("printf '2\\ny\\n' | holdfast restore pvc/data").ok();
    assert!(ns.volume_of("data") == second && ns.is_kept(&first));
}

#[test]
fn brings_back_a_retained_volume_that_holdfast_never_saw() {
    let ns = unguarded().namespace();
    ns.create(&claim("data", "retained")).ok();
    let volume = ns.volume_of("data");
    ns.kubectl("delete pvc/data").ok();
    ns.holdfast("restore --all --yes").ok().says("Nothing to restore");
    ns.holdfast("restore pvc/data --yes").ok();
    assert!(ns.volume_of("data") == volume && ns.policy_of(&volume) == "Retain" && !ns.is_kept(&volume));
}
