//! Automatic restores beside a purge, an expiry, a second replica, a kill and a slow volume controller.

use std::sync::atomic::Ordering;
use std::time::Duration;

use holdfast_support::in_parallel;
use holdfast_support::process::free_port;
use holdfast_support::proxy::Fault;

use super::*;

/// Whichever disk the claim has got, it is Bound and that disk exists.
fn assert_has_a_disk(ns: &Namespace, claim: &str) {
    let volume = ns.volume_of(claim);
    eventually("any restore to finish", || !ns.is_kept(&volume));
    assert!(ns.has_disk(&volume));
}

#[test]
fn a_purge_at_that_very_moment_leaves_no_claim_pending() {
    in_parallel(8, 4, |case| {
        let ns = cluster().namespace();
        let volume = pruned(&ns, "data");
        ns.wait(&format!("kept/{volume}"), |view| view["status"]["expiresAt"].is_string());
        ns.patch(&format!("kept/{volume}"), json!({"spec": {"purge": true}})).ok();
        // The server takes up a request after about a tenth of a second.
        std::thread::sleep(Duration::from_millis(25 * case as u64));
        sync(&ns, KUSTOMIZE, &[claim("data", "immediate")]);
        assert_has_a_disk(&ns, "data");
    });
}

#[test]
fn an_expiry_at_that_very_moment_leaves_no_claim_pending() {
    in_parallel(8, 4, |case| {
        let ns = cluster().namespace().with("retention", "5s");
        let volume = pruned(&ns, "data");
        let released_at: Timestamp = text(&ns.record_of(&volume)["releasedAt"]).parse().unwrap();
        let moment = released_at + Duration::from_millis(4800 + 50 * case as u64);
        std::thread::sleep(moment.duration_since(Timestamp::now()).try_into().unwrap_or_default());
        sync(&ns, KUSTOMIZE, &[claim("data", "immediate")]);
        assert_has_a_disk(&ns, "data");
    });
}

#[test]
fn the_next_server_finishes_what_one_was_killed_in_after_any_write() {
    let cluster = Cluster::guarded(crate::behind_proxy(), config(json!({})));
    let ns = cluster.namespace();
    let volumes = in_parallel(5, 5, |case| pruned(&ns, &format!("data{case}")));
    for (case, volume) in volumes.iter().enumerate() {
        let (name, mut writes) = (format!("data{case}"), 0);
        let (claim_path, volume_path) = (format!("claims/{name}"), format!("volumes/{volume}"));
        let swallowed = cluster.proxy().swallowed.load(Ordering::SeqCst);
        cluster.proxy().inject(move |request| {
            let is_write = request.starts_with("PATCH")
                && (request.contains(&claim_path) || request.contains(&format!("persistent{volume_path}")));
            writes += usize::from(is_write);
            // The first write is the review's own.
            if is_write && writes == case + 2 { Fault::Swallow } else { Fault::None }
        });
        sync(&ns, KUSTOMIZE, &[claim(&name, "immediate")]);
        eventually("the write", || cluster.proxy().swallowed.load(Ordering::SeqCst) > swallowed || !ns.is_kept(volume));
        cluster.stop_server();
        cluster.proxy().inject(|_| Fault::None);
        cluster.start_server();
        assert_is_back(&ns, &name, volume);
    }
}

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
