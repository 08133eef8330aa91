//! The loop beside much that it cannot repair, and 5,000 kept volumes.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::sleep;
use std::time::Duration;

use holdfast_support::manifests::{claim, node, statefulset, trash_record, volume, with};
use holdfast_support::process::free_port;
use holdfast_support::server::Server;
use holdfast_support::stand_in::STUCK;
use holdfast_support::stranding::{Stranding, wait_for_recovery};
use holdfast_support::{Cluster, Namespace, Setup, in_parallel, json};

use crate::samples::{Samples, milliseconds};

const WINDOWS: usize = 5;
const WINDOW: Duration = Duration::from_secs(20);

/// Half of the replicas are in one set, and the others have a set each.
fn populate(cluster: &Cluster, ns: &Namespace) {
    let nowhere =
        json!({"spec": {"podManagementPolicy": "Parallel", "template": {"spec": {"nodeSelector": {"pool": "none"}}}}});
    let set =
        |name: &str, replicas: u32| ns.create(&with(statefulset(name, replicas, "standard"), nowhere.clone())).ok();
    set("large", 100);
    in_parallel(100, 4, |n| set(&format!("small-{n}"), 1));
    ns.create(&with(
        node("stuck"),
        json!({"metadata": {"annotations": {STUCK: "yes"}}, "spec": {"unschedulable": true}}),
    ))
    .ok();
    let waiting = json!({"metadata": {"annotations": {"volume.kubernetes.io/selected-node": "stuck"}}});
    in_parallel(1000, 4, |n| ns.create(&with(claim(&format!("pending{n}"), "standard"), waiting.clone())).ok());

    (0..50).for_each(|n| drop(cluster.namespace_named(&format!("team-{n}"))));
    in_parallel(5000, 8, |n| {
        let (name, now) = (format!("kept-{n}"), jiff::Timestamp::now());
        let held = json!({"namespace": format!("team-{}", n % 50), "name": name, "uid": name});
        let uid = ns.create(&with(volume(&name, "fast", "1Gi"), json!({"spec": {"claimRef": held}}))).ok()["metadata"]
            ["uid"]
            .take();
        let entry = json!({
            "volumeUid": uid, "policy": "Delete", "claim": with(held, json!({"spec": claim("", "fast")["spec"]})),
            "keptAt": now, "releasedAt": now, "keptBy": "developer", "reason": "its claim was deleted", "retentionSeconds": 259_200,
        });
        ns.patch(&format!("pv/{name}"), trash_record(&entry)).ok();
    });
}

fn count(server: &Server, verbs: &[&str]) -> f64 {
    verbs.iter().map(|verb| server.metric("api_requests_total", &[&format!("verb=\"{verb}\"")])).sum()
}

fn writes(server: &Server) -> f64 {
    count(server, &["create", "patch", "delete"])
}

fn reads_a_second(server: &Server) -> Samples {
    let reads = || count(server, &["get", "list", "list-next", "watch"]);
    let window = |_| {
        let before = reads();
        sleep(WINDOW);
        (reads() - before) / WINDOW.as_secs_f64()
    };
    (0..WINDOWS).map(window).collect()
}

/// Each second, four unbound claims, a bound one that goes into the trash, and a node come and go.
fn churn(ns: &Namespace, is_over: &AtomicBool) {
    for round in (0..).take_while(|_| !is_over.load(Ordering::Relaxed)) {
        let took = milliseconds(|| {
            ns.create(&with(node(&format!("passing-{round}")), json!({"spec": {"unschedulable": true}}))).ok();
            ns.bound_claim(&format!("passing-{round}-0"));
            (1..5).for_each(|n| drop(ns.create(&claim(&format!("passing-{round}-{n}"), "standard")).ok()));
            (0..5).for_each(|n| drop(ns.delete(&format!("pvc/passing-{round}-{n}")).ok()));
            ns.delete(&format!("node/passing-{round}")).ok();
        });
        sleep(Duration::from_secs(1).saturating_sub(Duration::from_secs_f64(took / 1e3)));
    }
}

pub fn run() {
    let cluster = Cluster::bare(Setup::timed());
    let ns = cluster.namespace();
    populate(&cluster, &ns);
    cluster.install(json!({"config": crate::pods::auto()}));
    // It gets no review, so all of its reads are the loop's.
    let replica = cluster.launch(free_port(), &cluster.certificate_flags(), None);
    replica.wait_until_ready();
    let (mut written, all_writes) = (-1.0, || writes(&replica) + writes(&cluster.server()));
    while std::mem::replace(&mut written, all_writes()) != written {
        sleep(WINDOW / 2);
    }
    assert_eq!(cluster.plane.admin.within("").list("kept").len(), 5000);

    reads_a_second(&replica).print_against("the loop's reads a second, with nothing to repair", "", 5.0);
    Samples(vec![all_writes() - written]).print_against("    writes of both replicas meanwhile", "", 0.0);
    let first = cluster.server();
    let memory = [&replica, &*first].into_iter().filter_map(|server| server.process.memory("VmRSS"));
    memory.collect::<Samples>().print_against("    resident memory, with 5,000 kept volumes", "MB", 30.0);
    drop(first);

    let is_over = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| churn(&ns, &is_over));
        reads_a_second(&replica).print_against("    with claims and nodes coming and going", "", 20.0);
        let repair = |way: Stranding| {
            let stranded = cluster.namespace();
            way.strand(&stranded);
            milliseconds(|| wait_for_recovery(&stranded)) / 1e3
        };
        let times: Samples = Stranding::ALL.into_iter().map(repair).collect();
        is_over.store(true, Ordering::Relaxed);
        times.print_against("    a repair meanwhile, each way", "s", 5.0);
    });
}
