//! Memory, start-up, `scan` and `status` in a large cluster.

use std::thread::sleep;
use std::time::Duration;

use holdfast_support::process::{free_port, holdfast_binary};
use holdfast_support::{Cluster, eventually};

use crate::pods::{self, WIDE};
use crate::samples::{Samples, milliseconds};

const ROUNDS: usize = 7;

/// Starts fresh replicas, and returns their resident memory once the repair loop has been through everything.
fn start_up(cluster: &Cluster, size: usize) -> Samples {
    let (mut ready, mut memory, mut cpu) = <(Samples, Samples, Samples)>::default();
    for _ in 0..ROUNDS {
        let (flags, mut server) = (cluster.certificate_flags(), None);
        ready.0.push(milliseconds(|| {
            let server = server.insert(cluster.launch(free_port(), &flags, None));
            while server.probe("/readyz") != Some(200) {
                sleep(Duration::from_millis(1));
            }
        }));
        let server = server.expect("just launched");
        let has = |verb, resource| server.requests(verb, resource) > 0.0;
        eventually("the first sweep", || {
            has("list", "volumeattachments")
                && has("watch", "persistentvolumeclaims")
                && has("watch", "persistentvolumes")
                && server.metric("uncovered_claims", &[]) == 1.0
        });
        memory.0.extend(server.process.memory("VmRSS"));
        cpu.0.push(server.process.cpu() * 1e3);
    }
    ready.print_against(&format!("start to ready, {size} pods and claims"), "ms", 1000.0);
    cpu.print("    CPU until the first sweep is done", "ms");
    memory.print_against(&format!("resident memory, {size} pods and claims"), "MB", 30.0);
    memory
}

fn command(cluster: &Cluster, arguments: &str, size: usize, rounds: usize) {
    let (ns, mut time, mut memory) = (cluster.namespace_named(WIDE), Samples::default(), Samples::default());
    for _ in 0..rounds {
        let mut peak = 0.0;
        time.0.push(milliseconds(|| {
            let process = cluster.plane.sandbox.spawn(&mut ns.command(holdfast_binary(), arguments));
            while process.status().is_none() {
                peak = process.memory("VmHWM").unwrap_or(peak);
                sleep(Duration::from_millis(5));
            }
            assert!(process.wait().code() != Some(2), "{}{}", process.stdout(), process.stderr());
        }));
        memory.0.push(peak);
    }
    time.print_against(&format!("{arguments}, {size} pods and claims"), "ms", size as f64);
    memory.print_against("    its peak memory", "MB", 64.0);
}

pub fn run() {
    let cluster = pods::quiet_cluster();
    pods::populate(&cluster, 0..1000);
    // One claim is not covered, which shows when a replica has counted them all.
    cluster.namespace_named(WIDE).label("pvc/data-1", "holdfast.dev/trash", "off");
    let small = start_up(&cluster, 1000);
    pods::populate(&cluster, 1000..10_000);
    start_up(&cluster, 10_000).zip(&small, |a, b| a / b).print_against(
        "memory at 10,000 over memory at 1,000",
        "x",
        1.2,
    );
    crate::deletions::run(&cluster);
}

pub fn run_commands() {
    let cluster = pods::quiet_cluster();
    pods::populate(&cluster, 0..30_000);
    pods::add_events(&cluster, 100_000);
    ["scan -A", "status -A"].into_iter().for_each(|arguments| command(&cluster, arguments, 30_000, 3));
}
