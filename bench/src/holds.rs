//! How long a new claim takes to bind while the backstop holds many volumes.

use std::thread::sleep;
use std::time::Duration;

use holdfast_support::control_plane::Options;
use holdfast_support::{Cluster, Setup, in_parallel, json};

use crate::samples::{Samples, milliseconds};

const HELD: usize = 200;
const ROUNDS: usize = 5;
/// The volume controller looks at every volume again this often.
const RESYNC: Duration = Duration::from_secs(15);

fn seconds_to_bind(cluster: &Cluster) -> Samples {
    let ns = cluster.namespace();
    let bind = |round: usize| {
        // The rounds must not all begin at the same point of a resync.
        sleep(RESYNC / ROUNDS as u32 * round as u32);
        milliseconds(|| ns.bound_claim(&format!("new-{round}"))) / 1e3
    };
    (0..ROUNDS).map(bind).collect()
}

pub fn run() {
    let plane = Options { has_default_rate_limit: true, ..Options::default() };
    let cluster = Cluster::guarded(Setup { plane, ..Setup::timed() }, json!({}));
    let ns = cluster.namespace();
    let volumes = in_parallel(HELD, 4, |n| ns.bound_claim(&format!("data-{n}")));
    volumes.iter().for_each(|volume| ns.wait_marked(volume));
    cluster.stop_server();
    ns.delete(&ns.object()).ok();
    ns.wait_gone(&ns.object());
    seconds_to_bind(&cluster).print("a new claim's time to bind, beside 200 held volumes", "s");
    cluster.start_server();
    volumes.iter().for_each(|volume| ns.assert_in_trash(volume));
    seconds_to_bind(&cluster).print("    once Holdfast is back, and they are in the trash", "s");
}
