//! `restore --all`, by an administrator and by a team.

use holdfast_support::{Cluster, Setup, eventually};

use crate::samples::{Samples, milliseconds};
use crate::teardown::with_claims;

const ROUNDS: usize = 5;

fn seconds_to_restore(cluster: &Cluster, count: usize, by_team: bool) -> f64 {
    let (ns, volumes) = with_claims(cluster, count);
    ns.grant("edit", "team");
    ns.delete("pvc").ok();
    volumes.iter().for_each(|volume| ns.assert_in_trash(volume));
    eventually("their KeptVolumes", || ns.list("kept").len() == count);
    let line = "restore --all --yes";
    let took = milliseconds(|| if by_team { ns.holdfast_as("team", line) } else { ns.holdfast(line) }.ok());
    assert_eq!(ns.list("pvc").len(), count);
    volumes.iter().for_each(|volume| ns.wait_marked(volume));
    took / 1e3
}

pub fn run() {
    let cluster = Cluster::guarded(Setup::timed(), crate::pods::auto());
    let [mut administrator, mut team] = <[Samples; 2]>::default();
    for _ in 0..ROUNDS {
        administrator.0.push(seconds_to_restore(&cluster, 100, false));
        team.0.push(seconds_to_restore(&cluster, 100, true));
    }
    administrator.print_against("restore --all of 100 claims", "s", 20.0);
    team.zip(&administrator, |a, b| a / b).print_against("    a team's, over an administrator's", "x", 1.3);
    let large = seconds_to_restore(&cluster, 500, true);
    Samples(vec![large / team.median()]).print_against("    a team's 500, over its 100", "x", 6.0);
}
