//! What would leave `restore` and `replace` stuck is found before their first write, and each has a way out.

use holdfast_support::manifests::*;
use holdfast_support::provisioner::CLONE_SOURCE;
use holdfast_support::{Namespace, in_parallel, items, json, text};

use crate::restore::{kill_after_write, storage};
use crate::trash::kept_claim;
use crate::{cluster, unguarded};

const RESTORE: &str = "restore pvc/data-db-0 --yes";

/// Checks that the command names the cause and writes nothing. Returns the kubectl command that it suggests.
#[track_caller]
fn refuses(ns: &Namespace, command: &str, cause: &str) -> String {
    let before = storage(ns);
    let said = ns.holdfast(command).fails_with(cause).stderr;
    assert_eq!(storage(ns), before);
    said.find("kubectl ").map(|start| said[start..].trim().to_owned()).unwrap_or_default()
}

fn add_finalizer(ns: &Namespace, finalizer: &str) {
    ns.send(
        "PATCH",
        "pvc/data-db-0",
        "application/strategic-merge-patch+json",
        &json!({"metadata": {"finalizers": [finalizer]}}),
    )
    .ok();
}

#[test]
fn a_finalizer_that_would_hold_the_claim_is_named_with_a_step_that_works() {
    const REPLACE: &str = "replace pvc/data-db-0 --yes";
    let ns = unguarded().namespace();
    let old = ns.running_db(1);
    add_finalizer(&ns, "snapshot.storage.kubernetes.io/pvc-as-source-protection");
    ns.snapshot("nightly", "data-db-0", json!({"readyToUse": false}));
    add_finalizer(&ns, CLONE_SOURCE);
    let source = json!({"spec": {"dataSource": {"kind": "PersistentVolumeClaim", "name": "data-db-0"}}});
    ns.create(&with(claim("copy", "none"), source)).ok();
    // The volume controller and the provisioner have seen the clone once they have bound a later claim.
    ns.bound_claim("later");
    ns.shell(&refuses(&ns, REPLACE, "the pending claim copy")).ok();
    ns.shell(&refuses(&ns, REPLACE, "the pending VolumeSnapshot nightly")).ok();
    // There is no snapshot controller here to take its finalizer off.
    ns.shell(&refuses(&ns, REPLACE, "finalizer snapshot.storage.kubernetes.io")).ok();
    ns.holdfast(REPLACE).ok();

    ns.wait_ready("sts/db");
    ns.hold("pvc/data-db-0");
    ns.shell(&refuses(&ns, RESTORE, "finalizer example.com/slow would hold claim data-db-0")).ok();
    ns.holdfast(RESTORE).ok();
    assert_eq!(ns.volume_of("data-db-0"), old);
}

#[test]
fn no_pod_is_stopped_for_a_volume_that_no_node_reaches_or_whose_secret_is_gone() {
    let ns = unguarded().namespace();
    let (name, zone) = (format!("{}-zonal", ns.name), "topology.kubernetes.io/zone");
    let csi = json!({"driver": "other.test", "volumeHandle": name, "nodeStageSecretRef": {"namespace": ns.name, "name": "key"}});
    let gone = json!({"namespace": ns.name, "name": "data-db-0", "uid": "gone"});
    let spec = json!({"hostPath": null, "csi": csi, "nodeAffinity": pinned_to(zone, &ns.name), "claimRef": gone});
    ns.running_db(1);
    ns.create(&with(volume(&name, "immediate", "1Gi"), json!({"spec": spec}))).ok();
    ns.wait_phase(&format!("pv/{name}"), "Released");

    refuses(&ns, RESTORE, &format!("no node can reach volume {name}, which needs {zone} In {}", ns.name));
    ns.holdfast("restore pvc/data-db-0 --as aside --dry-run").ok().says("note: no node can reach");
    ns.label(&format!("node/{}", ns.own_node("a").0), zone, ns.name.clone());
    refuses(&ns, RESTORE, "needs Secret key");
    ns.create(&json!({"kind": "Secret", "metadata": {"name": "key"}})).ok();
    ns.holdfast(RESTORE).ok();
    assert_eq!(ns.volume_of("data-db-0"), name);
}

#[test]
fn a_disruption_budget_is_named_also_when_it_lets_only_some_pods_go() {
    for allowed in [0, 1] {
        let ns = unguarded().namespace();
        let volume = ns.bound_claim("shared");
        ns.run(&with(deployment("web", "shared"), json!({"spec": {"replicas": 2}})));
        let spec = json!({"maxUnavailable": allowed, "selector": {"matchExpressions": [{"key": "app", "operator": "In", "values": ["web"]}]}});
        ns.create(&json!({"kind": "PodDisruptionBudget", "metadata": {"name": "careful"}, "spec": spec})).ok();
        ns.wait("pdb/careful", |budget| budget["status"]["currentHealthy"] == 2);
        ns.delete("pvc/shared").ok();
        ns.shell(&refuses(&ns, "restore pvc/shared --yes", "disruption budget careful")).ok();
        ns.wait("pdb/careful", |budget| budget["status"]["disruptionsAllowed"] == 2);
        ns.holdfast("restore pvc/shared --yes").ok();
        assert_eq!(ns.volume_of("shared"), volume);
    }
}

/// A claim that is terminating under its pod, on a volume that its set's template no longer fits.
fn terminating_misfit(ns: &Namespace, template: serde_json::Value) -> String {
    let volume = ns.running_db(1);
    ns.kubectl("delete sts/db --cascade=orphan").ok();
    let spec = json!({"volumeClaimTemplates": [with(claim("data", "immediate"), template)], "updateStrategy": {"type": "OnDelete"}});
    ns.create(&with(statefulset("db", 1, ""), json!({"spec": spec}))).ok();
    ns.wait("pod/db-0", |pod| pod["metadata"]["ownerReferences"].is_array());
    ns.give_up("data-db-0");
    volume
}

#[test]
fn a_terminating_claim_that_does_not_fit_its_template_comes_back_under_its_own_name_or_another() {
    let larger = json!({"spec": {"resources": {"requests": {"storage": "5Gi"}}}});
    // Releases before 1.34 drop the attributes class, and then the claim fits.
    let classed = json!({"spec": {"volumeAttributesClassName": "gold"}});
    in_parallel(10, 5, |case| {
        let ns = [cluster(), unguarded()][case % 2].namespace();
        let volume = terminating_misfit(&ns, if case == 1 || case == 2 { classed.clone() } else { larger.clone() });
        if case == 9 {
            ns.holdfast("restore pvc/data-db-0 --as aside --yes").ok().says("evicted pod db-0");
            return assert_eq!(ns.volume_of("aside"), volume);
        }
        if case > 2 {
            kill_after_write(&ns, RESTORE, case - 1);
        }
        ns.holdfast(RESTORE).ok();
        ns.wait_phase("pod/db-0", "Running");
        assert_eq!((ns.volume_of("data-db-0"), ns.holdfast("trash -o json").ok().json()), (volume, json!([])));
    });
}

#[test]
fn the_fix_for_a_claim_and_its_volume_that_are_both_terminating_works_however_often_it_is_killed() {
    in_parallel(5, 5, |case| {
        let ns = unguarded().namespace();
        let disk = ns.running_db(1);
        ns.kubectl(&format!("delete pvc/data-db-0 pv/{disk} --wait=false")).ok();
        let fix = text(&ns.hazards()[0]["fix"]);
        if case > 0 {
            assert!(kill_after_write(&ns, RESTORE, case));
        }
        ns.shell(&format!("{fix} --yes")).ok();
        let volume = ns.get(&format!("pv/{}", ns.volume_of("data-db-0")));
        assert_eq!(
            json!([volume["spec"]["csi"]["volumeHandle"], volume["spec"]["persistentVolumeReclaimPolicy"]]),
            json!([disk, "Delete"])
        );
        ns.wait_phase("pod/db-0", "Running");
        ns.wait_gone(&format!("pv/{disk}"));
        assert!(ns.has_disk(&disk) && ns.hazards().is_empty());
    });
}

#[test]
fn the_fix_for_a_missing_claim_restores_it_if_its_volume_is_left() {
    let ns = cluster().namespace();
    let volume = kept_claim(&ns, "data");
    ns.create(&pod("app", &["data"])).ok();
    ns.shell(&format!("{} --yes", text(&ns.hazards()[0]["fix"]))).ok();
    ns.wait_phase("pod/app", "Running");
    assert_eq!(ns.volume_of("data"), volume);
}

#[test]
fn restores_into_another_namespace() {
    let (ns, other) = (cluster().namespace(), cluster().namespace());
    let (volume, empty) = (kept_claim(&ns, "data"), other.running_pod("app", "data"));
    ns.holdfast("restore pvc/data --to-namespace typo --yes").fails_with("namespace typo does not exist");
    let command = format!("restore pvc/data --to-namespace {} --yes", other.name);
    assert!(kill_after_write(&ns, &command, 2));
    ns.holdfast(&command).ok();
    assert!(other.volume_of("data") == volume && ns.find("pvc/data").is_none());
    other.assert_in_trash(&empty);
}

#[test]
fn of_two_restores_to_one_claim_one_is_refused_and_its_disk_stays_in_the_trash() {
    in_parallel(4, 4, |case| {
        let ns = cluster().namespace();
        let volumes = [(); 2].map(|()| kept_claim(&ns, "data"));
        let restore = |index: usize| format!("restore pv/{} --yes", volumes[index]);
        if case == 0 {
            assert!(kill_after_write(&ns, &restore(0), 1));
            ns.holdfast(&restore(1)).fails_with("is already being restored");
            return;
        }
        // Both make their plans, and only then get their answers.
        let [first, second] = [0, 1].map(|index| {
            let mut command =
                ns.command(holdfast_support::process::holdfast_binary(), &restore(index).replace(" --yes", ""));
            let (input, answer) = std::io::pipe().unwrap();
            let process = ns.cluster.plane.sandbox.spawn(command.stdin(input));
            holdfast_support::eventually("the question", || process.stderr().contains("Go ahead?"));
            (process, answer)
        });
        let both = [first, second].map(|(process, mut answer)| {
            std::io::Write::write_all(&mut answer, b"y\n").unwrap();
            _ = (case == 1).then(|| process.wait());
            process
        });
        let won = both.map(|process| process.wait().success());
        assert_ne!(won[0], won[1]);
        let (winner, loser) = (&volumes[usize::from(won[1])], &volumes[usize::from(won[0])]);
        assert_eq!(ns.volume_of("data"), *winner);
        ns.assert_in_trash(loser);
        assert_eq!(items(&ns.holdfast("trash -o json").ok().json()).len(), 1);
    });
}
