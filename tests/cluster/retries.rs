//! With no values set: whatever people and tools do after a refusal, the disk is kept.

use holdfast_support::manifests::*;
use holdfast_support::{Cluster, Namespace, Setup, Value, eventually, in_parallel, json, text};

use crate::{OPERATOR, cluster};

const PROTECT: &str = "holdfast.dev/protect";

fn app(name: &str) -> [Value; 2] {
    [claim(name, "immediate"), deployment(name, name)]
}

/// A running pod on a claim whose owner has been deleted, so that the garbage collector is being refused.
fn claim_with_a_deleted_owner(ns: &Namespace) -> String {
    let volume = ns.running_pod("app", "data");
    let owner = ns.create(&json!({"kind": "ConfigMap", "metadata": {"name": "owner"}})).ok();
    ns.patch("pvc/data", controlled_by(&owner)).ok();
    ns.delete("cm/owner").ok();
    ns.wait("pvc/data", |claim| claim["metadata"]["annotations"]["holdfast.dev/refused-deletion-at"].is_string());
    volume
}

/// The collector's retries are soon minutes apart. A change of the claim's owners has it look again now.
fn hurry_the_collector(ns: &Namespace) {
    let gone = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "other", "uid": "gone"}});
    ns.patch("pvc/data", controlled_by(&gone));
}

#[test]
fn a_helm_4_upgrade_that_renames_everything_and_is_run_twice() {
    let ns = cluster().namespace();
    ns.helm_release(4, &app("old")).ok();
    ns.wait_ready("deploy/old");
    let volume = ns.volume_of("old");
    ns.helm_release(4, &app("new")).exits(1).says("[claim-needed]");
    ns.helm_release(4, &app("new")).ok();
    ns.assert_in_trash(&volume);

    // What a rename needs: the old disk under the new name, still managed by Helm.
    ns.wait_ready("deploy/new");
    let empty = ns.volume_of("new");
    ns.holdfast("restore pvc/old --as new --yes").ok();
    assert_eq!(ns.volume_of("new"), volume);
    ns.assert_in_trash(&empty);
    ns.helm_release(4, &app("new")).ok();
    ns.wait_ready("deploy/new");
}

#[test]
fn a_helm_3_upgrade_leaves_the_claim_behind_and_scan_says_how_to_finish_or_call_it_off() {
    in_parallel(2, 2, |case| {
        let ns = cluster().namespace();
        ns.helm_release(3, &app("old")).ok();
        ns.wait_ready("deploy/old");
        let volume = ns.volume_of("old");
        for _ in 0..2 {
            ns.helm_release(3, &app("new")).ok();
        }
        let hazard = holdfast_support::wait_for("scan to report it", || ns.hazards().pop());
        assert_eq!(json!([hazard["hazard"], hazard["object"]["name"]]), json!(["refused-deletion", "old"]));
        assert!(text(&hazard["outcome"]).contains("goes into the trash for 15m"), "{hazard}");
        ns.shell(&text(&hazard[["fix", "callOff"][case]])).ok();
        if case == 0 {
            ns.assert_restores("old", &volume);
        }
        assert_eq!((ns.hazards(), ns.volume_of("old")), (vec![], volume));
    });
}

#[test]
fn kubectl_delete_and_replace_run_twice() {
    for command in ["delete", "replace --force"] {
        let ns = cluster().namespace();
        let file = ns.file_of(&app("web"));
        ns.kubectl(&format!("apply -f {file}")).ok();
        ns.wait_ready("deploy/web");
        let volume = ns.volume_of("web");
        ns.kubectl(&format!("{command} -f {file}")).exits(1).says("[claim-needed]");
        ns.kubectl(&format!("{command} -f {file}")).says("is kept in the trash until");
        ns.assert_restores("web", &volume);
    }
}

#[test]
fn the_refusals_advice_followed() {
    let ns = cluster().namespace();
    let volumes = [ns.running_db(1), ns.running_pod("app", "bare"), ns.bound_claim("backups")];
    let spec = json!({"schedule": "0 0 29 2 *", "jobTemplate": {"spec": job("", "backups")["spec"]}});
    ns.create(&json!({"kind": "CronJob", "metadata": {"name": "backup"}, "spec": spec})).ok();
    let users = [("data-db-0", "sts/db"), ("bare", "pod/app"), ("backups", "cronjob/backup")];
    for ((claim, workload), volume) in users.iter().zip(&volumes) {
        let refusal = ns.delete(&format!("pvc/{claim}")).message();
        assert!(refusal.contains("would be kept in the trash for at least 15m"), "{refusal}");
        ns.delete(workload).ok();
        ns.delete(&format!("pvc/{claim}")).warns("trash");
        ns.assert_restores(claim, volume);
    }
}

#[test]
fn a_refusal_says_when_the_disk_would_be_destroyed() {
    let ns = cluster().namespace().with("trash", "off");
    ns.running_db(1);
    assert!(
        ns.delete("pvc/data-db-0").refused_by("claim-needed").contains("would be destroyed, as its trash scope is off")
    );
    assert!(!ns.is_kept(&ns.volume_of("data-db-0")));
    ns.label("pvc/data-db-0", "holdfast.dev/trash", "all");
    assert!(ns.delete("pvc/data-db-0").refused_by("claim-needed").contains("would be kept in the trash"));
}

#[test]
fn the_demos_refusal_is_short() {
    let ns = cluster().namespace_named("shop");
    ns.running_db(1);
    let refusal = ns.delete("pvc/data-db-0").refused_by("claim-needed");
    let own = &refusal[refusal.find("[claim-needed]").unwrap()..];
    assert!(own.len() <= 450 && !own.ends_with('-'), "{}: {own}", own.len());
}

#[test]
fn a_refusal_writes_nothing_to_the_volume_and_a_teardown_in_the_safe_order_keeps_the_disk() {
    let ns = cluster().namespace();
    let volume = ns.running_db(1);
    ns.wait_marked(&volume);
    let before = ns.get(&format!("pv/{volume}"));
    ns.delete("pvc/data-db-0").refused_by("claim-needed");
    assert_eq!(ns.get(&format!("pv/{volume}")), before);
    ns.kubectl("delete sts/db pvc/data-db-0").ok().says("is kept in the trash until");
    ns.assert_restores("data-db-0", &volume);
}

#[test]
fn the_garbage_collector_is_refused_until_the_pod_stops() {
    in_parallel(3, 3, |case| {
        let ns = cluster().namespace();
        let volume = claim_with_a_deleted_owner(&ns);
        let hazard = ns.hazards().remove(0);
        assert!(text(&hazard["outcome"]).contains("the garbage collector retries"), "{hazard}");
        if case > 0 {
            ns.shell(&text(&hazard[["fix", "callOff"][case - 1]])).ok();
        }
        ns.delete("pod/app").ok();
        if case == 2 {
            ns.wait_gone("pod/app");
            ns.cluster.wait_for_controllers();
            return assert!(!ns.is_terminating("pvc/data") && ns.hazards().is_empty());
        }
        hurry_the_collector(&ns);
        ns.assert_restores("data", &volume);
    });
}

#[test]
fn what_is_kept_ahead_survives_while_holdfast_is_down_and_the_loop_catches_the_rest() {
    let cluster = Cluster::guarded(Setup::default(), json!({}));
    let [refused, doomed, unused, muted] = [(); 4].map(|()| cluster.namespace());
    let volumes =
        [claim_with_a_deleted_owner(&refused), doomed.running_db(1), unused.bound_claim("data"), muted.running_db(1)];
    muted.set("mode", "audit");
    unused.hold("pvc/data");
    let protected = ["pvc/data-db-0", "sts/db", ""].map(|labelled| {
        let ns = cluster.namespace();
        ns.run(&disposable_set("db", 1, "immediate"));
        ns.label(&if labelled.is_empty() { ns.object() } else { labelled.into() }, PROTECT, "true");
        let volume = ns.volume_of("data-db-0");
        eventually("it to be kept ahead", || ns.is_kept(&volume));
        (ns, volume)
    });
    assert_eq!(
        (refused.holdfast("trash -A -o json").ok().json(), cluster.server().metric("trash_volumes", &[])),
        (json!([]), 0.0)
    );
    assert_eq!(protected[0].0.holdfast("trash --ahead -o json").ok().json()[0]["state"], "ahead");
    refused.wait_marked(&volumes[0]);

    cluster.stop_server();
    hurry_the_collector(&refused);
    refused.wait("pvc/data", |claim| !claim["metadata"]["deletionTimestamp"].is_null());
    refused.delete("pod/app").ok();
    refused.wait_gone("pvc/data");
    for (ns, volume) in &protected {
        ns.scale("sts/db", 0).ok();
        ns.assert_in_trash(volume);
    }
    for (ns, claim) in [(&doomed, "pvc/data-db-0"), (&unused, "pvc/data"), (&muted, "pvc/data-db-0")] {
        ns.as_user("system:kube-controller-manager", &[]).delete(claim).ok();
    }

    cluster.start_server();
    eventually("the loop to keep it", || doomed.is_kept(&volumes[1]));
    doomed.restart("db-0");
    doomed.assert_restores("data-db-0", &volumes[1]);
    refused.assert_restores("data", &volumes[0]);
    protected.iter().for_each(|(ns, volume)| ns.assert_restores("data-db-0", volume));
    unused.wait_event("HeldByFinalizer");
    assert!(unused.is_kept(&volumes[2]) && !muted.is_kept(&volumes[3]));

    // After an uninstall, a purge puts the policy of a live claim's volume back.
    let (ns, volume) = &protected[0];
    eventually("the restored claim to be kept ahead", || ns.is_kept(volume));
    ns.holdfast("trash purge --all --yes").ok().says("nothing to purge");
    cluster.stop_server();
    for object in ["validating/holdfast", "mutating/holdfast", "crd/keptvolumes.holdfast.dev"] {
        ns.delete(object).ok();
        ns.wait_gone(object);
    }
    ns.holdfast("trash purge --all --yes").ok().says("its claim is live");
    assert!(ns.policy_of(volume) == "Delete" && ns.has_disk(volume));
}

#[test]
fn a_tool_may_set_a_live_claims_policy_back_but_not_a_terminating_ones() {
    let ns = cluster().namespace();
    let volume = ns.running_pod("app", "data");
    let set_back = || {
        ns.as_user(OPERATOR, &[])
            .patch(&format!("pv/{volume}"), json!({"spec": {"persistentVolumeReclaimPolicy": "Delete"}}))
    };
    ns.label("pvc/data", PROTECT, "true");
    eventually("it to be kept ahead", || ns.is_kept(&volume));
    set_back().warns("volume-bound");
    eventually("its record to be dropped", || !ns.is_kept(&volume));
    ns.cluster.wait_for_controllers();
    assert!(ns.policy_of(&volume) == "Delete");

    ns.label("pvc/data", PROTECT, json!(null));
    ns.give_up("data");
    set_back().refused_by("volume-bound");
    ns.delete("pod/app").ok();
    ns.assert_in_trash(&volume);
    set_back().refused_by("volume-bound");
}

#[test]
fn a_backup_tools_copy_of_a_volume_that_was_kept_ahead_is_reported() {
    let ns = cluster().namespace();
    let volume = ns.running_pod("app", "data");
    ns.label("pvc/data", PROTECT, "true");
    eventually("it to be kept ahead", || ns.is_kept(&volume));
    let name = format!("{}-copy", ns.name);
    let copy = json!({
        "metadata": {"name": name, "uid": null, "resourceVersion": null},
        "spec": {"claimRef": {"name": "copy", "uid": null, "resourceVersion": null}, "csi": {"volumeHandle": name}},
    });
    ns.create(&with(ns.get(&format!("pv/{volume}")), copy)).ok();
    ns.create(&with(claim("copy", "immediate"), json!({"spec": {"volumeName": name}}))).ok();
    assert_eq!(ns.volume_of("copy"), name);
    let hazard = ns.hazards().remove(0);
    assert_eq!(hazard["hazard"], "left-retained");
    ns.shell(&text(&hazard["fix"])).ok();
    assert!(ns.policy_of(&name) == "Delete" && ns.hazards().is_empty());
}
