//! `volume-bound`, `still-mounted` and `force-delete`.

use holdfast_support::api::Reply;
use holdfast_support::manifests::*;
use holdfast_support::stand_in::STUCK;
use holdfast_support::{Namespace, json};

use crate::{cluster, stable};

fn strip(ns: &Namespace, object: &str) -> Reply {
    ns.patch(&format!("{object}?dryRun=All"), json!({"metadata": {"finalizers": null}}))
}

#[test]
fn a_teardown_in_the_wrong_order_is_told_the_right_one() {
    let ns = cluster().namespace();
    let volume = format!("pv/{}", ns.bound_claim("uploads"));
    ns.run(&deployment("web", "uploads"));
    ns.wait_marked(&volume[3..]);
    let refusals = [ns.delete(&volume).refused_by("volume-bound"), ns.delete("pvc/uploads").refused_by("claim-needed")];
    insta::assert_snapshot!(stable(&refusals.join("\n")));
    // Held, so that the volume is still there to be deleted by hand.
    ns.hold("pvc/uploads");
    ns.delete("deploy/web").passes_quietly();
    ns.delete("pvc/uploads").warns("trash");
    ns.delete(&volume).refused_by("volume-bound");
    ns.let_go("pvc/uploads");
    ns.assert_in_trash(&volume[3..]);
}

#[test]
fn accepts_deleting_a_released_volume_even_if_its_claims_name_is_in_use_again() {
    let ns = cluster().namespace();
    ns.create(&claim("data", "retained")).ok();
    let volume = format!("pv/{}", ns.volume_of("data"));
    ns.give_up("data");
    ns.wait_phase(&volume, "Released");
    ns.running_pod("app", "data");
    assert!(ns.delete(&volume).warns("volume-bound").contains("its disk stays behind"));
}

#[test]
fn rejects_stripping_the_finalizer_under_a_running_pod_by_any_route() {
    let ns = cluster().namespace();
    let volume = format!("pv/{}", ns.running_pod("app", "data"));
    insta::assert_snapshot!(stable(&strip(&ns, "pvc/data").refused_by("still-mounted")));
    for object in ["pvc/data", &volume] {
        let none = json!({"metadata": {"finalizers": null}});
        let removal = json!([{"op": "remove", "path": "/metadata/finalizers"}]);
        for route in [object.to_owned(), format!("{object}/status")] {
            ns.patch(&route, none.clone()).refused_by("still-mounted");
            ns.send("PATCH", &route, "application/json-patch+json", &removal).refused_by("still-mounted");
            ns.call("PUT", &route, &with(ns.get(object), none.clone())).refused_by("still-mounted");
        }
        ns.hold(object);
        ns.let_go(object);
        ns.approve(object);
        strip(&ns, object).passes_quietly();
    }
}

#[test]
fn finished_does_not_mean_unmounted() {
    let ns = cluster().namespace();
    let volume = format!("pv/{}", ns.running_pod("app", "data"));
    ns.annotate("pod/app", STUCK, "");
    ns.delete("pod/app").passes_quietly();
    ns.finish("app", "Failed");
    ns.hold("pvc/data");
    ns.delete("pvc/data").passes_into_the_trash();
    strip(&ns, "pvc/data").refused_by("still-mounted");
    strip(&ns, &volume).refused_by("still-mounted");
    ns.annotate("pod/app", STUCK, json!(null));
    ns.wait_gone("pod/app");
    strip(&ns, "pvc/data").passes_quietly();
    strip(&ns, &volume).passes_quietly();
}

#[test]
fn accepts_stripping_once_the_pod_has_completed_or_its_node_is_gone() {
    let ns = cluster().namespace();
    ns.running_pod("done", "first");
    ns.finish("done", "Succeeded");
    strip(&ns, "pvc/first").passes_quietly();

    let (node, there) = ns.own_node("a");
    ns.bound_claim("second");
    ns.create(&with(pod("lost", &["second"]), json!({"spec": there}))).ok();
    ns.wait_phase("pod/lost", "Running");
    strip(&ns, "pvc/second").refused_by("still-mounted");
    ns.delete(&format!("node/{node}")).ok();
    strip(&ns, "pvc/second").passes_quietly();
}

#[test]
fn a_force_delete_warns_and_is_recorded_once_but_the_kubelet_and_an_eviction_do_not() {
    let ns = cluster().namespace();
    let (node, there) = ns.own_node("a");
    ns.bound_claim("data");
    for name in ["forced", "graceful", "evicted", "finished", "unreachable"] {
        ns.create(&with(pod(name, &["data"]), json!({"spec": there}))).ok();
        ns.wait_phase(&format!("pod/{name}"), "Running");
    }
    let forced = ns.kubectl("delete pod forced --force --grace-period=0").ok();
    insta::assert_snapshot!(stable(forced.stderr.lines().find(|line| line.contains("[force-delete]")).unwrap()));

    ns.delete("pod/graceful").passes_quietly();
    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "evicted"}, "deleteOptions": {"gracePeriodSeconds": 0}});
    ns.call("POST", "pod/evicted/eviction", &eviction).passes_quietly();
    ns.finish("finished", "Succeeded");
    ns.delete("pod/finished?gracePeriodSeconds=0").passes_quietly();
    ns.wait_gone("pod/graceful");
    let deletions: Vec<_> =
        ns.audit().into_iter().filter(|r| r["operation"] == "DELETE").map(|r| r["name"].clone()).collect();
    assert_eq!(deletions, ["forced"]);

    ns.patch(
        &format!("node/{node}/status"),
        json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}),
    )
    .ok();
    ns.delete("pod/unreachable?gracePeriodSeconds=0").passes_quietly();
}
