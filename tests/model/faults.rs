//! One fault of the API server at one moment, each with the exact outcome that it must have.

use std::time::Duration;

use holdfast_support::{json, text};
use tokio::time::{Instant, sleep};

use crate::actors::Actors;
use crate::admission::{Landing, Verb, Write};
use crate::history::{Action, App, Request, Shape, Step, Variant};
use crate::store::{name, phase};
use crate::world::{RETENTION, Setup, TEAM, World};

const DEPLOY: Action = Action::Deploy(Shape::Web, App::Billing, Variant::Usual);
const PRUNE: Action = Action::Prune { shape: Shape::Web, claims_first: false };

/// Plays these actions, each to its end, and then the test. No invariant may break meanwhile.
fn after(actions: &[Action], test: impl AsyncFnOnce(&World, &Actors)) {
    World::run(Setup::default(), async |world| {
        let actors = Actors::new(world.clone());
        for action in actions {
            actors.take((*action).into()).await;
            actors.inspect().await;
        }
        test(&world, &actors).await;
        let oracle = &world.lock().oracle;
        assert!(oracle.faults.is_empty(), "{}\n{:?}", oracle.story.join("\n"), oracle.faults);
    });
}

async fn seconds(count: u64) {
    sleep(Duration::from_secs(count)).await;
}

fn requests(world: &World, part: &str) -> usize {
    world.lock().requests.iter().filter(|(line, _)| line.contains(part)).map(|(_, count)| count).sum()
}

#[test]
fn a_kept_volumes_deletion_that_another_webhook_refuses_destroys_nothing() {
    after(&[DEPLOY, PRUNE], async |world, actors| {
        actors.take(Step { landing: Landing::Refused, ..Action::DeleteKeptVolume.into() }).await;
        seconds(10).await;
        assert_eq!(world.lost_volumes().len(), 2);
    });
}

#[test]
fn new_volumes_are_marked_and_disks_return_after_etcd_is_restored() {
    after(&[], async |world, actors| {
        seconds(5).await;
        world.lock().store.renumber();
        world.changed.send_replace(());
        for action in [DEPLOY, PRUNE, DEPLOY] {
            actors.take(action.into()).await;
            actors.inspect().await;
            assert!(world.lock().store.all("pv").all(|it| it["metadata"]["labels"]["holdfast.dev/covered"] == "true"));
        }
        assert!(world.is_back(Shape::Web));
    });
}

#[test]
fn a_replica_whose_watch_has_stalled_finds_the_disks_that_another_has_kept() {
    after(&[DEPLOY], async |world, actors| {
        // The other replica only serves the prune's reviews.
        let stalled = world.lock().replica.take();
        world.lock().troubles.watches_stall_until = Some(Instant::now() + RETENTION);
        world.start_replica();
        actors.take(PRUNE.into()).await;
        seconds(16).await;
        world.kill_replica();
        world.lock().replica = stalled;
        actors.take(DEPLOY.into()).await;
        let is_given = |claim: &&holdfast_support::Value| claim["spec"]["volumeName"].is_string();
        assert_eq!(world.lock().store.all("pvc").filter(is_given).filter(|claim| phase(claim) == "Pending").count(), 2);
    });
}

#[test]
fn a_secret_that_goes_before_it_is_read_is_counted() {
    after(&[Action::Deploy(Shape::Database, App::Billing, Variant::Usual)], async |world, _| {
        world.lock().troubles.slow = Some((["GET", "/secrets/db"], Duration::from_secs(2)));
        world.write(Write::new(TEAM, Verb::Delete, "secret/db", json!({}))).await;
        seconds(5).await;
        let metrics = (world.lock().replica.as_ref().unwrap().metrics)();
        assert_eq!(holdfast_support::server::sum_metric(&metrics, "holdfast_secret_copies_total", &["error"]), 1.0);
    });
}

#[test]
fn a_teams_keep_is_tried_again_after_its_write_has_failed() {
    after(&[Action::Deploy(Shape::Database, App::Billing, Variant::OneReplica)], async |world, _| {
        world.lock().troubles.failing = Some(["PATCH", "/persistentvolumes/"]);
        let heal = async {
            seconds(5).await;
            world.lock().troubles.failing = None;
        };
        let (is_ok, ()) = tokio::join!(world.run_checked(TEAM, "replace pvc/data-db-0 --yes", usize::MAX), heal);
        assert!(is_ok && world.lost_volumes().len() == 1);
    });
}

#[test]
fn a_slow_call_is_sent_once_and_restarts_no_watch() {
    after(&[DEPLOY], async |world, _| {
        // The watch on nodes began with the replica, and lasts for a minute.
        let count = || ["/shop/deployments ", "/nodes "].map(|part| requests(world, part));
        let before = count();
        world.lock().troubles.slow = Some((["GET", "/shop/deployments"], Duration::from_secs(5)));
        let reply = world.write(Write::new(TEAM, Verb::Delete, "pvc/uploads", json!({}))).await;
        assert!(text(&reply.body["message"]).contains("[claim-needed]"), "{}", reply.body);
        assert_eq!(count(), [before[0] + 1, before[1]]);
    });
}

#[test]
fn an_automatic_restore_that_cannot_go_on_is_reported() {
    after(&[DEPLOY, PRUNE], async |world, actors| {
        world.lock().troubles.failing = Some(["GET", "/namespaces/holdfast/secrets"]);
        actors.take(DEPLOY.into()).await;
        seconds(90).await;
        assert_eq!(world.lock().store.among_all("events").filter(|it| it["reason"] == "AbandonedRestore").count(), 2);
        assert!(world.hazards().await.iter().any(|found| found["hazard"] == "abandoned-restore"));
    });
}

#[test]
fn a_claim_that_has_been_given_its_disk_gets_it_whatever_a_team_asks_before_it_is_stored() {
    for (before, meanwhile) in
        [(Request::Nothing, Request::Purge), (Request::Restore, Request::Nothing), (Request::Restore, Request::Purge)]
    {
        after(&[DEPLOY, PRUNE, Action::Ask(before)], async |world, actors| {
            let ask = async {
                seconds(1).await;
                let is_given = |view: &&holdfast_support::Value| view["status"]["claim"] == "uploads";
                let view =
                    world.lock().store.all("kept").find(is_given).map(|view| format!("kept/{}", name(view))).unwrap();
                world.write(Write::new(TEAM, Verb::Patch, &view, json!({"spec": meanwhile.spec("uploads")}))).await;
            };
            tokio::join!(actors.take(Step { landing: Landing::Late(10), ..DEPLOY.into() }), ask);
            seconds(10).await;
            assert!(world.is_back(Shape::Web), "{before:?}, and then {meanwhile:?}");
        });
    }
}

#[test]
fn a_claim_that_comes_as_its_disk_expires_gets_that_disk_or_a_new_one_by_which_came_first() {
    for milliseconds in (0..200).step_by(20) {
        after(&[DEPLOY, PRUNE], async |world, actors| {
            let due = world.lock().oracle.disks.values().filter_map(|disk| disk.released_at).min().unwrap() + RETENTION;
            sleep(
                Duration::try_from(due.duration_since(world.now())).unwrap() + Duration::from_millis(milliseconds * 10),
            )
            .await;
            actors.take(DEPLOY.into()).await;
            assert!(world.within(10, |state| state.is_running()).await, "a claim stays Pending");
            let state = world.lock();
            assert!(
                state
                    .store
                    .all("pvc")
                    .all(|claim| state.oracle.disks.contains_key(&text(&claim["spec"]["volumeName"])))
            );
        });
    }
}
