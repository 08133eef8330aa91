//! What Holdfast's own refusals hold up. `scan` names each, and each way through is run.

use holdfast_support::manifests::*;
use holdfast_support::{Namespace, Value, eventually, in_parallel, json, text, wait_for};

use crate::cluster;
use crate::secrets::{OLD, app, password};
use crate::waiting::{fix, wait_until_clean};

fn hazard(ns: &Namespace, name: &str) -> Value {
    wait_for(name, || ns.hazards().into_iter().find(|found| found["hazard"] == name))
}

#[test]
fn a_rollout_whose_pods_are_refused_goes_on_once_the_claim_is_restored() {
    let ns = cluster().namespace();
    let volume = ns.running_pod("old", "data");
    ns.give_up("data");
    ns.create(&deployment("web", "data")).ok();
    assert!(fix(&ns, "refused-pods").contains("its new pods are refused"));
    ns.wait_ready("deploy/web");
    assert_eq!(ns.volume_of("data"), volume);
    wait_until_clean(&ns);
}

#[test]
fn a_replica_set_in_its_back_off_is_woken_once_the_claim_has_gone() {
    let ns = cluster().namespace();
    ns.terminating_claim("data");
    ns.create(&deployment("web", "data")).ok();
    // The back-off doubles from 5 ms, so after this many tries it is 20 seconds or more.
    let tries = || ns.audit().iter().filter(|record| record["decision"] == "deny").count();
    eventually("a long back-off", || tries() >= 14);
    let before = ns.list("rs")[0].take();
    ns.let_go("pvc/data");
    assert_eq!(ns.wait_event("RepairStrandedSet")["involvedObject"]["name"], before["metadata"]["name"]);
    eventually("its pod", || !ns.list("pod").is_empty());
    assert_eq!(ns.list("rs")[0]["metadata"]["generation"], before["metadata"]["generation"]);
}

#[test]
fn a_controller_that_is_refused_a_volumes_deletion() {
    let ns = cluster().namespace();
    let [bound, kept] =
        [ns.bound_claim("live"), crate::trash::kept_claim(&ns, "gone")].map(|name| format!("pv/{name}"));
    ns.delete(&bound).refused_by("volume-bound");
    ns.cluster.wait_for_controllers();
    assert!(ns.hazards().is_empty(), "a person has read why");

    let controller = ns.as_user("system:serviceaccount:storage:cleaner", &[]);
    controller.delete(&kept).refused_by("volume-bound");
    assert!(fix(&ns, "refused-deletion").contains("storage:cleaner"));
    ns.wait_gone(&kept);
    controller.delete(&bound).refused_by("volume-bound");
    assert!(fix(&ns, "refused-deletion").contains("it is bound to claim live"));
    controller.delete(&bound).ok();
}

#[test]
fn an_uninstall_of_a_protected_set_is_put_back_or_finished() {
    in_parallel(3, 3, |case| {
        let (ns, helm) = (cluster().namespace(), [3, 4, 4][case]);
        let [secret, set] = app(OLD, false);
        let set = with(set, json!({"metadata": {"labels": {"holdfast.dev/protect": "true"}}}));
        let service =
            json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "db"}, "spec": {"clusterIP": "None"}});
        ns.helm_release(helm, &[secret, set, service]).ok();
        ns.wait_ready("sts/db");
        let pod = ns.uid("pod/db-0");
        ns.helm(helm, "uninstall app").exits(1);
        let found = hazard(&ns, "half-uninstalled");
        if case < 2 {
            ns.shell(&text(&found["fix"])).ok();
            assert!(ns.find("svc/db").is_some() && password(&ns) == OLD && ns.uid("pod/db-0") == pod);
            assert_eq!(ns.helm(helm, "status app -o json").ok().json()["info"]["status"], "deployed");
        } else {
            ns.shell(&text(&found["giveUp"])).ok();
            ns.wait_gone("sts/db");
        }
        wait_until_clean(&ns);
    });
}
