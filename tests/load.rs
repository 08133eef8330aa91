//! Bursts and overload, on a real control plane. They run apart from `cluster`, whose scenarios they would starve.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use holdfast_support::control_plane::Options;
use holdfast_support::manifests::*;
use holdfast_support::wire::{Connection, head};
use holdfast_support::{Cluster, Setup, eventually, in_parallel, json, text, wait_for};

/// One at a time, for the same reason.
static MACHINE: Mutex<()> = Mutex::new(());

/// Runs `probe` over and over for as long as `load` takes.
fn during<T: Send>(load: impl FnOnce() -> T + Send, mut probe: impl FnMut()) -> T {
    std::thread::scope(|scope| {
        let load = scope.spawn(load);
        while !load.is_finished() {
            probe();
            std::thread::sleep(std::time::Duration::from_millis(50));
        }
        load.join().unwrap()
    })
}

#[test]
fn bursts_of_300_deletions_pass_on_an_api_server_with_few_seats_and_do_not_starve_new_pods() {
    let _alone = MACHINE.lock();
    let api_flags = vec!["--max-requests-inflight=60", "--max-mutating-requests-inflight=30"];
    let cluster = Cluster::bare(Setup { plane: Options { api_flags, ..Options::default() }, ..Setup::timed() });
    // A deadlock outlasts any timeout; these only allow for a slow machine.
    cluster.install(json!({"webhook": {"timeoutSeconds": 30, "podTimeoutSeconds": 10}}));
    let (ns, server) = (cluster.namespace(), cluster.server());
    let admin = cluster.plane.admin.within(&ns.name);
    in_parallel(600, 8, |n| admin.create(&idle_pod(&format!("filler-{n}"), &[])).ok());
    ns.terminating_claim("going");

    for (round, account) in
        ["system:serviceaccount:ci:cleaner", "system:serviceaccount:kube-system:cleaner"].into_iter().enumerate()
    {
        in_parallel(300, 8, |n| admin.create(&claim(&format!("unused-{round}-{n}"), "")).ok());
        let (cleaner, lists) = (ns.as_user(account, &[]), server.requests("list", "pods"));
        // The API server turns away what overflows the caller's own queue, before any webhook; clients retry that.
        let delete = |n| Some(cleaner.delete(&format!("pvc/unused-{round}-{n}"))).filter(|reply| reply.code != 429);
        let burst = || in_parallel(300, 300, |n| wait_for("a seat", || delete(n)).passes_quietly());
        during(burst, || drop(ns.create(&pod("late", &["going"])).refused_by("claim-terminating")));
        assert!(server.requests("list", "pods") - lists < 150.0, "lists are shared");
    }
}

#[test]
fn floods_of_large_bodies_and_idle_connections_stay_within_the_memory_limit_and_starve_nothing() {
    let _alone = MACHINE.lock();
    let plane = Options { without_controllers: true, ..Options::default() };
    let cluster = Cluster::guarded(Setup { plane, ..Setup::timed() }, json!({}));
    let server = cluster.server();
    let small = pod_creation_review("nowhere", &pod("app", &[]));
    let large = with(small.clone(), json!({"padding": "x".repeat((8 << 20) - 1000)})).to_string();
    let is_served = || {
        assert_eq!(server.probe("/healthz"), Some(200));
        assert_eq!(server.review("/validate", &small)["allowed"], true);
    };

    let one_passed = AtomicBool::new(false);
    let send = |n: usize| {
        let mut connection = Connection::open(server.port, &server.ca, None)?;
        connection.write(head("/validate", "application/json", large.len()).as_bytes())?;
        // Every other client stops a byte short, and holds what it has sent for as long as it can.
        connection.write(&large.as_bytes()[n % 2..])?;
        let status = connection.response()?.0;
        assert!(matches!(status, 200 | 408 | 429), "{status}");
        one_passed.fetch_or(status == 200, Ordering::Relaxed);
        std::io::Result::Ok(())
    };
    during(|| in_parallel(500, 500, |n| send(n).is_ok()), is_served);
    assert!(server.metric("bad_requests_total", &[]) >= 250.0);
    send(0).unwrap();
    assert!(one_passed.into_inner());

    let hold = |n: usize| {
        std::net::TcpStream::connect(("127.0.0.1", if n < 200 { server.admin_port } else { server.port })).unwrap()
    };
    let held = during(|| in_parallel(1400, 4, hold), is_served);
    is_served();
    drop(held);

    let limit = text(
        &cluster.chart().one("Deployment")["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"]["memory"],
    );
    assert!(server.process.memory("VmHWM").unwrap() < limit.trim_end_matches("Mi").parse().unwrap());
}

#[test]
fn thirty_namespaces_being_deleted_beside_4000_volumes_cost_another_namespace_no_disk() {
    let _alone = MACHINE.lock();
    let plane = Options { without_controllers: true, ..Options::default() };
    let cluster =
        Cluster::guarded(Setup { plane, ..Setup::timed() }, json!({"trash": {"scope": "auto", "maxPerNamespace": 20}}));
    let namespaces: Vec<_> = (0..31).map(|_| cluster.namespace()).collect();
    let (doomed, bystander) = (&namespaces[..30], &namespaces[30]);
    in_parallel(4000, 8, |n| {
        let mut spec = json!({"persistentVolumeReclaimPolicy": "Delete"});
        if n < 1210 {
            let api = cluster.plane.admin.within(&namespaces[n / 40].name);
            let claim = api
                .create(&with(claim(&format!("data{n}"), ""), json!({"spec": {"volumeName": format!("pv{n}")}})))
                .ok();
            spec["claimRef"] =
                json!({"namespace": api.namespace, "name": format!("data{n}"), "uid": claim["metadata"]["uid"]});
        }
        cluster.plane.admin.create(&with(volume(&format!("pv{n}"), "", "1Gi"), json!({"spec": spec}))).ok();
    });

    let controller =
        |name: &str| cluster.plane.admin.as_user(&format!("system:serviceaccount:kube-system:{name}"), &[]);
    let delete_all = || {
        in_parallel(30, 30, |n| {
            doomed[n].delete(&doomed[n].object()).ok();
            controller("namespace-controller").within(&doomed[n].name).delete("pvc");
        })
    };
    // The garbage collector's deletions fail open, so a late answer would lose their disks.
    let mut claims = 1200..1210;
    let mut delete_one = || {
        claims.next().map(|n| {
            controller("generic-garbage-collector")
                .within(&bystander.name)
                .delete(&format!("pvc/data{n}"))
                .warns("trash")
        })
    };
    during(delete_all, || drop(delete_one()));
    while delete_one().is_some() {}
    assert!((1200..1210).all(|n| bystander.is_kept(&format!("pv{n}"))));
    // What their reviews had no time for, the server keeps afterwards.
    for ns in doomed {
        let kept = format!("pv?resourceVersion=0&labelSelector=holdfast.dev/kept-from%3D{}", ns.name);
        eventually(&format!("the trash of {} to be full", ns.name), || ns.list(&kept).len() >= 20);
    }
}
