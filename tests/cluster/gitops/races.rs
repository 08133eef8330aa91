//! Automatic restores beside a second replica and a slow volume controller.

use holdfast_support::process::free_port;

use super::*;

#[test]
fn two_replicas_and_a_volume_controller_that_lags_bring_every_disk_back() {
    let cluster = Cluster::guarded(Setup::default(), config(json!({})));
    let second = cluster.launch(free_port(), &cluster.certificate_flags(), None);
    second.wait_until_ready();
    let ns = cluster.namespace();
    let names = ["a", "b", "c", "d"];
    sync(&ns, KUSTOMIZE, &names.map(|name| claim(name, "immediate")));
    let volumes = names.map(|name| aged(&ns, name));

    let controllers = cluster.plane.controller_manager();
    controllers.signal("STOP");
    for name in names {
        prune(&ns, KUSTOMIZE, &format!("pvc/{name}")).ok();
        ns.patch(&format!("pvc/{name}"), json!({"metadata": {"finalizers": null}})).ok();
    }
    sync(&ns, KUSTOMIZE, &names.map(|name| claim(name, "immediate")));
    assert!(items(&ns.get("pvc")["items"]).iter().all(|claim| claim["status"]["phase"] == "Pending"));
    controllers.signal("CONT");
    names.iter().zip(&volumes).for_each(|(name, volume)| assert_is_back(&ns, name, volume));
}
