//! Random histories of a StatefulSet, with the controllers lagging at random.

use std::collections::BTreeSet;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::world::{World, claim, volume};
use crate::model::Decision;
use crate::policy::trash::fate::Fate;

const ORDINALS: u32 = 3;

#[derive(Clone, Debug)]
enum Event {
    Scale(u32),
    DeleteSet { orphan: bool },
    Restart(u32),
    LoseNode(u32),
    Approve(u32),
    DeleteClaim(u32),
    Controllers(u32),
}

fn event() -> impl Strategy<Value = Event> {
    prop_oneof![
        2 => (0..=ORDINALS).prop_map(Event::Scale),
        1 => any::<bool>().prop_map(|orphan| Event::DeleteSet { orphan }),
        2 => (0..ORDINALS).prop_map(Event::Restart),
        1 => (0..ORDINALS).prop_map(Event::LoseNode),
        1 => (0..ORDINALS).prop_map(Event::Approve),
        4 => (0..ORDINALS).prop_map(Event::DeleteClaim),
        9 => (0..ORDINALS).prop_map(Event::Controllers),
    ]
}

/// The model's own view, which owes nothing to the rules.
fn is_wanted(world: &World, ordinal: u32) -> bool {
    world.set.is_some_and(|(_, replicas)| ordinal < replicas)
        || world.pods.get(&ordinal).is_some_and(|pod| pod.owner.is_none() && !pod.is_terminating)
}

/// Returns the volume, if this gave it up.
fn apply(world: &mut World, event: &Event) -> Option<u32> {
    match *event {
        Event::Scale(replicas) => world.scale(replicas),
        Event::DeleteSet { orphan } => world.delete_set(orphan),
        Event::Restart(ordinal) => world.pods.get_mut(&ordinal)?.is_terminating = true,
        Event::LoseNode(ordinal) => drop(world.dead_nodes.insert(world.claims.get(&ordinal)?.volume)),
        Event::Approve(ordinal) => world.claims.get_mut(&ordinal)?.is_approved = true,
        Event::Controllers(ordinal) => drop(world.step(ordinal)),
        Event::DeleteClaim(ordinal) => {
            let stored = world.claims.get(&ordinal).filter(|stored| !stored.is_terminating)?.clone();
            let (verdict, wanted) = (world.judge_deletion(&claim(ordinal)), is_wanted(world, ordinal));
            let may_go = !wanted || stored.is_approved || world.dead_nodes.contains(&stored.volume);
            assert_eq!(verdict.decision() != Decision::Deny, may_go);
            assert!(
                !(may_go && wanted) || matches!(verdict.disks[0].fate, Fate::ToKeep(_)),
                "a wanted disk that is let go is kept"
            );
            world.claims.get_mut(&ordinal)?.is_terminating = verdict.decision() != Decision::Deny;
            return may_go.then_some(stored.volume);
        }
    }
    None
}

/// The other ways to a disk, which are asked about in every state.
fn check_side_doors(world: &World) {
    for (ordinal, stored) in &world.claims {
        let is_alive = !world.dead_nodes.contains(&stored.volume);
        let is_refused = |decision| decision == Decision::Deny;
        let is_mounted = world.pods.contains_key(ordinal) && is_alive;
        assert_eq!(
            is_refused(world.judge_deletion(&volume(stored.volume)).decision()),
            is_alive && !stored.is_terminating
        );
        assert_eq!(is_refused(world.judge_strip(&volume(stored.volume)).decision()), is_mounted);
        assert_eq!(is_refused(world.judge_strip(&claim(*ordinal)).decision()), is_mounted && !stored.is_approved);
        assert_eq!(world.admits_pod(*ordinal), !stored.is_terminating);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 128, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn no_wanted_volume_is_destroyed_and_the_right_order_always_empties_the_namespace(events in prop::collection::vec(event(), 0..50)) {
        let mut world = World::new(2);
        world.settle();
        let (mut made, mut given_up) = (BTreeSet::new(), BTreeSet::new());
        for event in &events {
            made.extend(world.volumes.keys().copied());
            given_up.extend(apply(&mut world, event));
            prop_assert!(made.iter().all(|id| world.volumes.contains_key(id) || given_up.contains(id)));
            check_side_doors(&world);
        }

        // Workload, pods that have none, claims, volumes; with no controller acting in between.
        world.delete_set(false);
        world.pods.values_mut().filter(|pod| pod.owner.is_none()).for_each(|pod| pod.is_terminating = true);
        for (ordinal, stored) in world.claims.clone() {
            prop_assert_eq!(world.judge_deletion(&claim(ordinal)).decision(), Decision::Allow);
            world.claims.get_mut(&ordinal).unwrap().is_terminating = true;
            prop_assert_eq!(world.judge_deletion(&volume(stored.volume)).decision(), Decision::Allow);
        }
        world.settle();
        prop_assert!(world.pods.is_empty() && world.claims.is_empty() && world.volumes.is_empty());
    }
}
