//! Reviews that use up their time, and must still be answered by Holdfast in the second that is left. They run apart
//! from `cluster`, whose scenarios would take that second from them.

use std::sync::{Mutex, mpsc};

use holdfast_support::control_plane::Options;
use holdfast_support::manifests::*;
use holdfast_support::proxy::Fault;
use holdfast_support::{Cluster, DEADLINE, Setup, eventually, in_parallel, json};

const OPERATOR: &str = "system:serviceaccount:operators:disk-operator";

/// One at a time, for the same reason.
static MACHINE: Mutex<()> = Mutex::new(());

#[test]
fn failed_reads_refuse_what_fails_closed_and_warn_of_the_rest() {
    let _alone = MACHINE.lock();
    let cluster = Cluster::bare(Setup { behind_proxy: true, ..Setup::timed() });
    cluster.install(
        json!({"config": {"exempt": {"users": [OPERATOR]}}, "webhook": {"timeoutSeconds": 6, "podTimeoutSeconds": 6}}),
    );
    let (ns, lenient, server) = (cluster.namespace(), cluster.namespace().with("mode", "warn"), cluster.server());
    let volume = format!("pv/{}", ns.running_db(1));
    lenient.running_db(1);
    lenient.bound_claim("labelled");
    lenient.label("pvc/labelled", "holdfast.dev/protect", "true");

    // A refusal that names the rule `unchecked` is Holdfast's own, and so came before the API server gave up.
    let check = |cause: &str| {
        in_parallel(7, 7, |case| {
            let said = match case {
                0 => ns.delete("pvc/data-db-0").refused_by("unchecked"),
                1 => ns.delete(&volume).refused_by("unchecked"),
                2 => lenient.delete("pvc/labelled").refused_by("unchecked"),
                3 => lenient.delete_dry("pvc/data-db-0").warns("unchecked"),
                4 => ns.as_user(OPERATOR, &[]).delete_dry("pvc/data-db-0").warns("unchecked"),
                5 => ns.create_dry(&pod("app", &["data-db-0"])).warns("unchecked"),
                _ => ns.delete_dry(&ns.object()).warns("unchecked"),
            };
            assert!(said.contains(cause), "{said}");
        });
        assert_eq!(server.probe("/readyz"), Some(200));
    };
    let recovers = || eventually("it to recover", || ns.delete("pvc/data-db-0").message().contains("[claim-needed]"));
    for code in [429, 500, 404] {
        cluster.proxy().inject(move |_| Fault::Status(code));
        check(&format!("injected {code}"));
    }
    cluster.proxy().inject(|_| Fault::Stall);
    check("no answer before the deadline");
    cluster.proxy().heal();
    recovers();

    let mut is_first = true;
    cluster.proxy().inject(move |request| {
        if request.contains("/data-db-0") && std::mem::take(&mut is_first) { Fault::Status(429) } else { Fault::None }
    });
    ns.delete("pvc/data-db-0").refused_by("claim-needed");

    ns.delete("clusterrolebinding/holdfast").ok();
    eventually("the permission to go", || ns.delete("pvc/data-db-0").message().contains("[unchecked]"));
    check("forbidden");
    assert!(server.metric("api_errors_total", &["reason=\"forbidden\""]) > 0.0);
    ns.apply(cluster.chart().one("ClusterRoleBinding"));
    recovers();
}

#[test]
fn a_count_or_a_write_that_hangs_delays_no_other_namespace_and_loses_no_disk() {
    let _alone = MACHINE.lock();
    let trash = json!({"scope": "all", "maxPerNamespace": 100});
    let cluster = Cluster::guarded(Setup { behind_proxy: true, ..Setup::timed() }, json!({"trash": trash}));
    let (slow, other) = (cluster.namespace(), cluster.namespace());
    let volumes = in_parallel(12, 12, |n| slow.bound_claim(&format!("data{n}")));
    let (selector, (hanging, is_hanging)) = (format!("kept-from%3D{}", slow.name), mpsc::channel());
    cluster.proxy().inject(move |request| match request.contains(&selector) {
        true => hanging.send(()).map_or(Fault::Stall, |()| Fault::Stall),
        false => Fault::None,
    });
    let bystander = other.bound_claim("data");
    std::thread::scope(|scope| {
        let deletions = scope.spawn(|| in_parallel(3, 3, |n| slow.delete(&format!("pvc/data{n}")).warns("trash")));
        is_hanging.recv_timeout(DEADLINE).unwrap();
        other.delete("pvc/data").warns("trash");
        assert!(!deletions.is_finished() && other.is_kept(&bystander));
    });
    assert!(volumes[..3].iter().all(|volume| slow.is_kept(volume)));

    // A namespace's deletion says "kept" only of what is on record, and each claim's own review keeps the rest.
    let stuck: Vec<String> =
        volumes[8..].iter().map(|volume| format!("PATCH /api/v1/persistentvolumes/{volume}")).collect();
    cluster.proxy().inject(
        move |request| if stuck.iter().any(|path| request.starts_with(path)) { Fault::Stall } else { Fault::None },
    );
    (3..12).for_each(|n| slow.hold(&format!("pvc/data{n}")));
    assert!(slow.delete(&slow.object()).warns("cascade").contains("5 moved to the trash, 4 bound for"));
    cluster.proxy().heal();
    eventually("all to be kept", || volumes.iter().all(|volume| slow.is_kept(volume)));
}

#[test]
fn the_largest_review_is_read_in_the_time_that_a_body_has() {
    let _alone = MACHINE.lock();
    let plane = Options { without_controllers: true, ..Options::default() };
    let cluster = Cluster::guarded(Setup { plane, ..Setup::timed() }, json!({}));
    let large = with(pod("app", &[]), json!({"metadata": {"annotations": {"large": "x".repeat((8 << 20) - 1000)}}}));
    for path in ["/validate", "/mutate"] {
        let response = cluster.server().review(path, &pod_creation_review("nowhere", &large));
        assert_eq!(response, json!({"uid": "direct", "allowed": true}));
    }
}
