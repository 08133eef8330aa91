//! How soon each repair comes, with the scope `auto`.

use holdfast_support::proxy::Fault;
use holdfast_support::stranding::{Stranding, on_a_deleted_node, wait_for_recovery};
use holdfast_support::{Cluster, Setup, in_parallel, json};

use crate::samples::{Samples, milliseconds};

const ROUNDS: usize = 3;

pub fn run() {
    let cluster = Cluster::guarded(Setup { behind_proxy: true, ..Setup::timed() }, crate::pods::auto());
    let strand = |way: Stranding| {
        let ns = cluster.namespace();
        way.strand(&ns);
        ns
    };
    let recoveries = |circumstance: &str| {
        for way in Stranding::ALL {
            let times = in_parallel(ROUNDS, ROUNDS, |_| {
                let ns = strand(way);
                milliseconds(|| wait_for_recovery(&ns)) / 1e3
            });
            Samples(times).print_against(&format!("claim gone to pod ready, {way:?}{circumstance}"), "s", 5.0);
        }
    };
    recoveries("");
    cluster
        .proxy()
        .inject(|request| if request.contains("persistentvolumeclaims?watch") { Fault::Stall } else { Fault::None });
    cluster.proxy().listener.cut();
    recoveries(", watch cut");
    cluster.proxy().heal();

    // Stranded while a replica that repairs nothing runs, since approvals need one; then timed from a start.
    cluster.install(json!({"config": {"repair": {"wakeStatefulSets": false}}}));
    let stranded = in_parallel(3, 3, |case| strand(Stranding::ALL[case]));
    cluster.prepare(json!({"config": crate::pods::auto()}));
    cluster.start_server();
    let times = in_parallel(3, 3, |case| milliseconds(|| wait_for_recovery(&stranded[case])) / 1e3);
    Samples(times).print_against("start to pod ready, each way, having missed the event", "s", 5.0);

    let times = in_parallel(ROUNDS, ROUNDS, |_| {
        let ns = cluster.namespace();
        on_a_deleted_node(&ns);
        milliseconds(|| ns.wait_ready("sts/db")) / 1e3
    });
    Samples(times).print_against("node deleted to pod ready elsewhere, with a grace of 30 s", "s", 40.0);
}
