//! Applications that run on the wrong disk, where no claim's name shows it. Each fix is run.

use holdfast_support::manifests::*;
use holdfast_support::{Namespace, Value, eventually, in_parallel, json, text};

use crate::cluster;
use crate::waiting::{fix, wait_until_clean};

fn of_release(manifest: Value, release: &str) -> Value {
    with(manifest, json!({"metadata": {"labels": {"app.kubernetes.io/instance": release}}}))
}

/// Creation times are in whole seconds.
fn wait_for_the_next_second(ns: &Namespace) {
    let now = || ns.create_dry(&claim("clock", "")).ok()["metadata"]["creationTimestamp"].take();
    let before = now();
    eventually("the next second", || now() != before);
}

#[test]
fn a_release_that_drops_its_claim_and_starts_on_a_new_one() {
    let ns = cluster().namespace();
    ns.create(&of_release(claim("metrics", "immediate"), "app")).ok();
    let old = ns.volume_of("metrics");
    wait_for_the_next_second(&ns);
    ns.delete("pvc/metrics").ok();
    ns.assert_in_trash(&old);
    ns.run(&of_release(statefulset("cache", 1, "immediate"), "other"));
    assert_eq!(ns.hazards(), [Value::Null; 0], "another release's claim replaces nothing");

    ns.run(&of_release(statefulset("db", 1, "immediate"), "app"));
    ns.holdfast("scan").exits(1).says("--as data-db-0");
    assert!(fix(&ns, "empty-replacement").contains("took the place of claim metrics"));
    assert_eq!(ns.volume_of("data-db-0"), old);
    ns.wait_ready("sts/db");
    wait_until_clean(&ns);
}

#[test]
fn a_set_that_is_renamed_starts_empty_beside_its_old_claims() {
    in_parallel(3, 3, |case| {
        // The claims show their release, or else only the sets show their source. In the last case nothing is kept.
        let ns = cluster().namespace();
        let set = |name: &str| {
            // Kustomize's `namePrefix` leaves the labels as they are.
            let mut set = statefulset(if case == 1 { "db" } else { name }, 2, "immediate");
            let template = &mut set["spec"]["volumeClaimTemplates"][0];
            *template = if case == 1 { template.take() } else { of_release(template.take(), "app") };
            let labels =
                json!({"kustomize.toolkit.fluxcd.io/name": "app", "kustomize.toolkit.fluxcd.io/namespace": "flux"});
            with(set, json!({"metadata": {"name": name, "labels": labels}}))
        };
        ns.run(&set("db"));
        let old = ns.volume_of("data-db-0");
        wait_for_the_next_second(&ns);
        ns.run(&of_release(statefulset("cache", 1, "immediate"), "other"));
        ns.run(&set("app-db"));
        assert_eq!(ns.hazards(), [Value::Null; 0], "the old set still uses its claims");

        ns.delete("sts/db").ok();
        if case == 2 {
            ns.set("trash", "off");
        }
        eventually("a hazard for each replica", || ns.hazards().len() == 2);
        assert!(fix(&ns, "empty-start").contains("while claim data-db-0"));
        assert!(ns.volume_of("data-app-db-0") == old && ns.has_disk(&old));
        ns.shell(&text(&ns.hazards()[0]["giveUp"])).ok();
        ns.wait_ready("sts/app-db");
        wait_until_clean(&ns);
    });
}

#[test]
fn two_volumes_that_were_freed_by_hand_and_bound_to_each_others_claims() {
    let ns = cluster().namespace();
    let first = ns.running_db(2);
    let second = ns.volume_of("data-db-1");
    ns.kubectl("delete sts/db pvc/data-db-0 pvc/data-db-1").ok();
    for (volume, name) in [(&first, "data-db-1"), (&second, "data-db-0")] {
        ns.assert_in_trash(volume);
        let spec = json!({"claimRef": {"name": name, "uid": null, "resourceVersion": null}});
        ns.patch(&format!("pv/{volume}"), json!({"spec": spec})).ok();
        ns.create(&with(claim(name, "immediate"), json!({"spec": {"volumeName": volume}}))).ok();
    }
    assert_eq!(ns.running_db(2), second);

    assert!(fix(&ns, "crossed-volumes").contains("has the data of claim data-db-"));
    ns.wait_ready("sts/db");
    for (volume, name) in [(&first, "data-db-0"), (&second, "data-db-1")] {
        assert!(ns.volume_of(name) == *volume && ns.has_disk(volume) && ns.policy_of(volume) == "Delete");
    }
    wait_until_clean(&ns);
}
