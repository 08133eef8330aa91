//! What automatic restore costs a new claim, and how soon claims that return are bound.

use holdfast_support::manifests::claim;
use holdfast_support::{Cluster, Namespace, Setup, eventually, in_parallel, json};

use crate::samples::{Samples, milliseconds};
use crate::teardown::with_claims;

const ROUNDS: usize = 5;
const CREATIONS: usize = 200;

/// The median time to create a claim that has no earlier disk, in milliseconds. A dry run leaves the controllers idle.
fn creation(ns: &Namespace) -> f64 {
    let create = |n: usize| milliseconds(|| ns.create_dry(&claim(&format!("new-{n}"), "standard")).ok());
    (0..CREATIONS).map(create).collect::<Samples>().median()
}

/// Deletes so many claims, and times their return by `restore --all` or by their being created again.
fn seconds_to_return(cluster: &Cluster, count: usize, is_automatic: bool) -> f64 {
    let (ns, volumes) = with_claims(cluster, count);
    ns.set("auto-restore", if is_automatic { "always" } else { "off" });
    ns.delete("pvc").ok();
    volumes.iter().for_each(|volume| ns.assert_in_trash(volume));
    eventually("their KeptVolumes", || ns.list("kept").len() == count);
    let took = milliseconds(|| {
        match is_automatic {
            true => drop(in_parallel(count, 4, |n| ns.create(&claim(&format!("data-{n}"), "immediate")).ok())),
            false => drop(ns.holdfast("restore --all --yes").ok()),
        }
        (0..count).for_each(|n| assert!(volumes.contains(&ns.volume_of(&format!("data-{n}")))));
    });
    volumes.iter().for_each(|volume| eventually("its restore to finish", || !ns.is_kept(volume)));
    volumes.iter().for_each(|volume| ns.wait_marked(volume));
    took / 1e3
}

pub fn run() {
    let (bare, guarded) = (Cluster::bare(Setup::timed()), Cluster::guarded(Setup::timed(), json!({})));
    let (without, with) = (bare.namespace(), guarded.namespace());
    let lists = || guarded.server().requests("list", "persistentvolumes");
    creation(&with);
    let before = lists();
    let (unguarded, reviewed): (Vec<f64>, Vec<f64>) =
        (0..ROUNDS).map(|_| (creation(&without), creation(&with))).unzip();
    Samples(unguarded).print("creating a new claim, without Holdfast", "ms");
    Samples(reviewed).print("    with it", "ms");
    Samples(vec![lists() - before]).print_against("    lists of volumes meanwhile", "", 0.0);
    drop(without);
    drop(bare);

    let [mut by_command, mut by_itself] = <[Samples; 2]>::default();
    for _ in 0..ROUNDS {
        by_command.0.push(seconds_to_return(&guarded, 100, false));
        by_itself.0.push(seconds_to_return(&guarded, 100, true));
    }
    by_itself.print("100 claims that return by themselves, until all are bound", "s");
    by_itself.zip(&by_command, |a, b| a / b).print_against("    over a restore --all of them", "x", 1.0);
    let large = seconds_to_return(&guarded, 500, true);
    Samples(vec![large / by_itself.median()]).print_against("    500, over 100", "x", 6.0);
}
