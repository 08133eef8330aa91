//! Deleting a large namespace.

use holdfast_support::manifests::claim;
use holdfast_support::process::free_port;
use holdfast_support::{Cluster, Namespace, Setup, eventually, in_parallel, text};

use crate::samples::{Samples, milliseconds};

const ROUNDS: usize = 5;

pub fn with_claims(cluster: &Cluster, count: usize) -> (Namespace<'_>, Vec<String>) {
    let ns = cluster.namespace();
    in_parallel(count, 4, |n| ns.create(&claim(&format!("data-{n}"), "immediate")).ok());
    eventually("them to be bound", || ns.list("pvc").iter().all(|claim| claim["status"]["phase"] == "Bound"));
    let volumes = ns.list("pvc").iter().map(|claim| text(&claim["spec"]["volumeName"])).collect();
    (ns, volumes)
}

fn seconds_to_delete(ns: &Namespace) -> f64 {
    let delete = || {
        ns.delete(&ns.object()).ok();
        ns.wait_gone(&ns.object());
    };
    milliseconds(delete) / 1e3
}

pub fn run() {
    let (bare, guarded) = (Cluster::bare(Setup::timed()), Cluster::guarded(Setup::timed(), crate::pods::auto()));
    let [mut without, mut with, mut clocks] = <[Samples; 3]>::default();
    for _ in 0..ROUNDS {
        let (ns, volumes) = with_claims(&bare, 500);
        without.0.push(seconds_to_delete(&ns));
        volumes.iter().for_each(|volume| ns.wait_destroyed(volume));
        let (ns, volumes) = with_claims(&guarded, 500);
        volumes.iter().for_each(|volume| ns.wait_marked(volume));
        with.0.push(seconds_to_delete(&ns));
        // What is left of the work must not slow the next round without Holdfast.
        clocks.0.push(milliseconds(|| volumes.iter().for_each(|volume| ns.wait_for_clock(volume))) / 1e3);
        volumes.iter().for_each(|volume| ns.assert_in_trash(volume));
    }
    without.print("deleting a namespace of 500 claims, without Holdfast", "s");
    with.print("    with it, and none lost", "s");
    with.zip(&without, |a, b| a / b).print_against("    one over the other", "x", 1.5);
    clocks.print("    from then until the last volume's clock has started", "s");

    let healthy = guarded.launch(free_port(), &guarded.certificate_flags(), None);
    healthy.wait_until_ready();
    let [(few, _), (more, volumes)] = [2, 12].map(|count| with_claims(&guarded, count));
    volumes.iter().for_each(|volume| more.wait_marked(volume));
    guarded.server().process.signal("STOP");
    let each = (seconds_to_delete(&more) - seconds_to_delete(&few)) / 10.0;
    volumes.iter().for_each(|volume| more.assert_in_trash(volume));
    Samples(vec![each]).print_against("what a hung replica costs it for each claim, with none lost", "s", 3.0);
}
