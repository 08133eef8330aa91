//! An install with two replicas beside 10,000 bound volumes, which the backstop has to mark.

use std::thread::sleep;
use std::time::{Duration, Instant};

use holdfast_support::json;
use holdfast_support::process::free_port;

use crate::pods::{self, WIDE};
use crate::samples::{Samples, milliseconds};

const VOLUMES: usize = 10_000;
const QUIET: Duration = Duration::from_secs(30);

pub fn run() {
    let cluster = pods::bare_cluster();
    pods::populate(&cluster, 0..VOLUMES);
    let (started, ns) = (Instant::now(), cluster.namespace_named(WIDE));
    cluster.install(json!({"config": pods::auto()}));
    let (first, second) = (cluster.server(), cluster.launch(free_port(), &cluster.certificate_flags(), None));
    second.wait_until_ready();
    let both = |verb: &str| first.requests(verb, "persistentvolumes") + second.requests(verb, "persistentvolumes");
    let p99 = || {
        let review = || milliseconds(|| ns.create_dry(&pods::realistic("probe", &["data-1"])).ok());
        let mut times: Vec<f64> = (0..1000).map(|_| review()).collect();
        times.sort_by(f64::total_cmp);
        times[989]
    };

    let meanwhile: Samples = (0..5).map(|_| p99()).collect();
    while both("patch") < VOLUMES as f64 || !ns.list("pv?labelSelector=!holdfast.dev/covered").is_empty() {
        sleep(Duration::from_secs(2));
    }
    Samples(vec![started.elapsed().as_secs_f64() / 60.0]).print_against("marking 10,000 volumes", "min", 20.0);
    Samples(vec![both("patch") / VOLUMES as f64]).print("    writes tried for each volume, by two replicas", "");
    let usual: Samples = (0..5).map(|_| p99()).collect();
    meanwhile.zip(&usual, |a, b| a / b).print_against("    a pod's p99 meanwhile, over its usual", "x", 2.0);
    let before = both("patch") + both("get");
    sleep(QUIET);
    Samples(vec![both("patch") + both("get") - before]).print_against(
        "    reads and writes of volumes afterwards",
        "",
        0.0,
    );
    let memory: Samples = [&*first, &second].into_iter().filter_map(|server| server.process.memory("VmRSS")).collect();
    memory.print_against("    resident memory", "MB", 30.0);
}
