//! `holdfast resize` of a large set, beside patching its claims and waiting for them.

use holdfast_support::manifests::{statefulset, with};
use holdfast_support::resizer::GROWING;
use holdfast_support::{Cluster, Setup, eventually, in_parallel, json};

use crate::samples::{Samples, milliseconds};

const REPLICAS: u32 = 100;
const ROUNDS: u32 = 5;

pub fn run() {
    let cluster = Cluster::guarded(Setup::timed(), json!({}));
    let ns = cluster.namespace();
    ns.run(&with(statefulset("db", REPLICAS, GROWING), json!({"spec": {"podManagementPolicy": "Parallel"}})));
    let (mut times, mut ratios) = (Samples::default(), Samples::default());
    for round in 1..=ROUNDS {
        // A resize waits for a set that is only seconds old.
        std::thread::sleep(std::time::Duration::from_secs(6));
        let size = format!("{}Gi", 2 * round);
        let by_hand = milliseconds(|| {
            let patch = json!({"spec": {"resources": {"requests": {"storage": size}}}});
            in_parallel(REPLICAS as usize, 16, |n| ns.patch(&format!("pvc/data-db-{n}"), patch.clone()).ok());
            eventually("every claim", || ns.list("pvc").iter().all(|it| it["status"]["capacity"]["storage"] == size));
        });
        let by_command =
            milliseconds(|| drop(ns.holdfast(&format!("resize sts/db --to {}Gi --yes", 2 * round + 1)).ok()));
        ns.wait("sts/db", |set| set["status"]["readyReplicas"] == REPLICAS);
        times.0.push(by_command / 1e3);
        ratios.0.push(by_command / by_hand);
    }
    times.print("a resize of 100 replicas", "s");
    ratios.print_against("over patching the claims and waiting for them", "x", 1.5);
}
