//! The model: random histories of a namespace, with no cluster. Holdfast's own webhooks, controllers and commands run
//! against an API server in memory, on a clock that only moves while everything waits. docs/development.md has its
//! invariants.

mod actors;
mod admission;
mod api;
mod commands;
mod faults;
mod history;
mod inspection;
mod kubernetes;
mod oracle;
mod store;
mod world;

use std::rc::Rc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::task::spawn_local;

use self::actors::Actors;
use self::admission::Landing;
use self::history::Step;
use self::world::{Setup, World};

/// How many seeds `make test` plays.
const SEEDS: u64 = 48;
/// It also plays these, each for a case that few histories have.
const RARE_SEEDS: &[u64] = &[
    // Two disks need different passwords.
    3_738_399_717,
    // A cascade's writes fail.
    3_738_399_702,
    // A claim is pruned again before its deployer has applied the restored one.
    413_046_268,
    // A restore changes a password, and then waits for a claim whose disk needs the newer one.
    413_046_269,
    // Resource versions go back while the watches are stalled.
    413_046_308,
    // Another application is installed between a restore's plan and its write to their Secret.
    4_259_805_934,
    // A claim is given up on purpose while its volume is terminating.
    4_259_806_305,
];

struct Failure {
    fault: String,
    story: Vec<String>,
}

/// Plays a history to its end, or to its first fault. Either way it returns the story.
fn play(setup: Setup, steps: &[Step]) -> Result<Vec<String>, Failure> {
    World::run(setup, async |world| {
        let (actors, mut running) = (Rc::new(Actors::new(world.clone())), Vec::new());
        let history = async {
            for (index, step) in steps.iter().copied().enumerate() {
                let actor = actors.clone();
                running.push(spawn_local(async move { actor.take(step).await }));
                if let Some(pause) = step.pause.filter(|_| index + 1 < steps.len()) {
                    tokio::time::sleep(Duration::from_millis(pause)).await;
                } else {
                    futures::future::try_join_all(running.drain(..)).await.unwrap();
                    actors.inspect().await;
                }
            }
            actors.tear_down().await;
        };
        tokio::select! {
            () = history => {}
            _ = world.within(u32::MAX.into(), |state| !state.oracle.faults.is_empty()) => {}
        }
        let oracle = std::mem::take(&mut world.lock().oracle);
        match oracle.faults.into_iter().next() {
            Some(fault) => Err(Failure { fault, story: oracle.story }),
            None => Ok(oracle.story),
        }
    })
}

/// Drops and simplifies steps for as long as the same invariant still breaks.
fn shrink(setup: Setup, mut steps: Vec<Step>, mut failure: Failure) -> Failure {
    let simplifications: [fn(Step) -> Option<Step>; 3] =
        [|_| None, |step| Some(Step { landing: Landing::AtOnce, ..step }), |step| Some(Step { pause: None, ..step })];
    for simplify in simplifications {
        for index in (0..steps.len()).rev() {
            let mut simpler = steps.clone();
            simpler.splice(index..=index, simplify(steps[index]));
            let again = (simpler != steps).then(|| play(setup, &simpler).err()).flatten();
            if let Some(again) = again.filter(|again| again.fault[..1] == failure.fault[..1]) {
                (steps, failure) = (simpler, again);
            }
        }
    }
    failure
}

/// The story of a seed's history, or the shortest one in which the same invariant breaks.
fn search(seed: u64) -> Result<String, String> {
    let (setup, steps) = history::generate(seed);
    play(setup, &steps).map(|story| story.join("\n")).map_err(|failure| {
        println!("seed {seed} fails, so a shorter history is sought: {}", failure.fault);
        let Failure { fault, story } = shrink(setup, steps, failure);
        let again = format!("To play it again: make model MODEL_SEED={seed}");
        format!("{setup:?}\n{}\nThis breaks invariant {fault}\n{again}\n", story.join("\n"))
    })
}

/// `MODEL_SEED` tells the story of one seed. `MODEL_SECONDS` plays fresh ones for that long.
#[test]
fn no_history_breaks_an_invariant() {
    let setting = |name: &str| std::env::var(name).ok().and_then(|text| text.parse::<u64>().ok());
    if let Some(seed) = setting("MODEL_SEED") {
        return println!("{}", search(seed).unwrap_or_else(|failure| panic!("{failure}")));
    }
    let deadline = setting("MODEL_SECONDS").map(|seconds| Instant::now() + Duration::from_secs(seconds));
    let seeds = if deadline.is_some() { u64::from(fastrand::u32(..))..u64::MAX } else { 0..SEEDS };
    let seeds = Mutex::new(
        RARE_SEEDS
            .iter()
            .copied()
            .chain(seeds)
            .take_while(|_| deadline.is_none_or(|deadline| Instant::now() < deadline)),
    );
    let next = || seeds.lock().next();
    let fails = |seed| search(seed).inspect_err(|failure| println!("{failure}")).is_err();
    let play_all = |_| std::iter::from_fn(next).map(|seed| fails(seed).then_some(seed)).collect::<Vec<_>>();
    let played = holdfast_support::in_parallel(2, 2, play_all).concat();
    println!("played {} histories", played.len());
    let failed: Vec<u64> = played.into_iter().flatten().collect();
    assert!(failed.is_empty(), "these seeds fail: {failed:?}");
}
