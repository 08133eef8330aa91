//! The sweep of faults. It records the requests that Holdfast makes in a story, and plays the story again with a fault at
//! each of them. `make sweep` plays all of that, and `make test` a seeded sample.

mod play;
mod stories;

use holdfast_support::in_parallel;
use itertools::Itertools;
use parking_lot::Mutex;

use self::play::{Mishap, Play, Point, Stage};

/// How many plays of each story `make test` has, besides the one that records it.
const SAMPLE: usize = 2;
/// A command that waits reads the same object again and again, so only the first few of such reads get a fault.
const SAME_READS: usize = 2;

/// What can go wrong at a request. To lose a read's answer, or to be killed after one, is nothing new.
fn mishaps(point: Point) -> Vec<Mishap> {
    match point.is_write() {
        true => vec![Mishap::Fails(point.clone()), Mishap::LosesAnswer(point.clone()), Mishap::IsKilledAfter(point)],
        false => Vec::from_iter((point.nth < SAME_READS).then_some(Mishap::Fails(point))),
    }
}

fn sweep(story: fn(&Play)) {
    let (is_whole, first) = (std::env::var_os("SWEEP").is_some(), Stage::new());
    let recorded = first.play(story, Mishap::None);
    let mut all = recorded.into_iter().sorted().flat_map(mishaps).chain([Mishap::StalledReplica]).collect_vec();
    if !is_whole {
        fastrand::Rng::with_seed(1).shuffle(&mut all);
        all.truncate(SAMPLE);
    }
    let (count, all, stages) = (all.len(), Mutex::new(all), Mutex::new(vec![first]));
    let failures = in_parallel(if is_whole { 4 } else { 1 }, 4, |_| {
        let ready = stages.lock().pop();
        let stage = ready.unwrap_or_else(Stage::new);
        let fails = |mishap: &Mishap| {
            std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| stage.play(story, mishap.clone()))).is_err()
        };
        std::iter::from_fn(|| all.lock().pop()).filter(fails).collect_vec()
    });
    println!("played it with {count} faults");
    assert!(failures.concat().is_empty(), "it fails with: {:#?}", failures.concat());
}

macro_rules! sweeps {
    ($($story:ident),*) => {$(
        #[test]
        fn $story() {
            sweep(stories::$story);
        }
    )*};
}

sweeps!(
    an_uninstall_and_a_restore,
    a_prune_and_a_revert_with_a_password,
    a_teams_restore_over_an_empty_disk,
    a_replace,
    a_resize,
    a_namespaces_deletion_through_an_outage,
    a_teams_dismissal,
    an_expiry
);
