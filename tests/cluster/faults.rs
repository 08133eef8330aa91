//! An API server that is slow, silent or away, and how Holdfast recovers.

use std::sync::mpsc;

use holdfast_support::manifests::*;
use holdfast_support::proxy::Fault;
use holdfast_support::{Cluster, DEADLINE, Setup, eventually, in_parallel, json, stays};

use crate::{behind_proxy, stable};

#[test]
fn a_long_list_is_paged_started_again_when_it_expires_and_given_up_when_it_cannot_finish() {
    let cluster = Cluster::guarded(behind_proxy(), json!({}));
    let (ns, server) = (cluster.namespace(), cluster.server());
    let volume = ns.running_pod("z-on-the-last-page", "data");
    in_parallel(1600, 8, |n| ns.create(&idle_pod(&format!("filler-{n}"), &[])).ok());
    ns.delete_dry("pvc/data").refused_by("claim-in-use");
    assert_eq!([server.requests("list", "pods"), server.requests("list-next", "pods")], [1.0, 3.0]);

    let mut is_first = true;
    cluster.proxy().inject(move |request| {
        if request.contains("continue=") && std::mem::take(&mut is_first) { Fault::Status(410) } else { Fault::None }
    });
    ns.delete_dry("pvc/data").refused_by("claim-in-use");
    assert_eq!(server.requests("list", "pods"), 3.0);

    // A list that is under way was taken before the second claim had a pod, so that deletion must not share it.
    ns.bound_claim("second");
    let (listing, is_listing) = mpsc::channel();
    cluster.proxy().inject(move |request| match request.contains("continue=") {
        true => listing.send(()).map_or(Fault::None, |()| Fault::Late(300)),
        false => Fault::None,
    });
    std::thread::scope(|scope| {
        scope.spawn(|| ns.delete("pvc/data").refused_by("claim-in-use"));
        is_listing.recv_timeout(DEADLINE).unwrap();
        ns.create(&idle_pod("a-newcomer", &["second"])).ok();
        ns.delete("pvc/second").refused_by("claim-in-use");
    });

    // Four such pages do not fit in a review's time.
    cluster.proxy().inject(|request| if request.contains("/pods?") { Fault::Late(9000) } else { Fault::None });
    let refusal = ns.delete("pvc/data").refused_by("unchecked");
    insta::assert_snapshot!(stable(&refusal));
    ns.shell(refusal.rsplit("repeat: ").next().unwrap()).ok();
    ns.delete("pvc/data").warns("trash");
    assert!(ns.is_kept(&volume));
}

#[test]
fn it_stays_ready_through_a_stall_and_a_restart_of_the_api_server_and_recovers() {
    let cluster = Cluster::guarded(Setup::default(), json!({"trash": {"retention": "1s"}}));
    let (ns, server) = (cluster.namespace(), cluster.server());
    let volume = ns.running_db(1);
    let review = claim_deletion_review(&ns.get("pvc/data-db-0"));
    let refuses_unchecked = || {
        let response = server.review("/validate?timeout=2s", &review);
        assert_eq!(response["status"]["details"]["causes"][0]["reason"], "unchecked");
        stays("it is ready", 1, || server.probe("/readyz") == Some(200));
    };
    cluster.plane.api_server.lock().unwrap().signal("STOP");
    refuses_unchecked();
    cluster.plane.restart_api_server(refuses_unchecked);

    eventually("reviews to recover", || ns.delete_dry("pvc/data-db-0").message().contains("[claim-needed]"));
    ns.give_up("data-db-0");
    ns.delete("pod/db-0").ok();
    // Expiry needs the watch on volumes to be back.
    ns.wait_gone(&format!("pv/{volume}"));
}

#[test]
fn silent_connections_lose_no_disk_and_refuse_nobody_twice() {
    let cluster = Cluster::guarded(behind_proxy(), json!({"trash": {"scope": "auto"}}));
    let (ns, doomed) = (cluster.namespace(), cluster.namespace());
    let volumes = in_parallel(8, 8, |n| doomed.bound_claim(&format!("data-{n}")));
    let volume = ns.bound_claim("data");
    let fill_the_pool = || in_parallel(16, 16, |_| ns.delete_dry("pvc/data").ok());

    fill_the_pool();
    cluster.proxy().listener.silence();
    doomed.delete(&doomed.object()).ok();
    volumes.iter().for_each(|volume| ns.assert_in_trash(volume));

    fill_the_pool();
    cluster.proxy().listener.silence();
    assert!(ns.delete("pvc/data").is_ok() || ns.delete("pvc/data").is_ok());
    ns.assert_in_trash(&volume);
}

#[test]
fn a_read_is_not_repeated_sooner_than_the_api_server_asks() {
    let cluster = Cluster::guarded(behind_proxy(), json!({}));
    let (ns, (sender, tries)) = (cluster.namespace(), mpsc::channel());
    // No controller reads a claim that has no volume, so each read is the review's.
    ns.create(&claim("data", "")).ok();
    let mut faults = vec![Fault::RetryAfter(2)];
    cluster.proxy().inject(move |request| {
        let is_watched = request.starts_with("GET") && request.contains("/persistentvolumeclaims/data");
        is_watched
            .then(|| sender.send(std::time::Instant::now()).ok().and(faults.pop()))
            .flatten()
            .unwrap_or(Fault::None)
    });
    ns.delete_dry("pvc/data").ok();
    let [first, second] = [(); 2].map(|()| tries.recv_timeout(DEADLINE).unwrap());
    assert!((second - first).as_secs() >= 2);
}
