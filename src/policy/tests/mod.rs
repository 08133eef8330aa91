//! The policy alone: tables of cases, and random histories of a namespace.

mod automatic;
mod cap;
mod choice;
mod collection;
mod cover;
mod departures;
mod deployers;
mod fate;
mod hazards;
mod lifecycle;
mod model;
mod objects;
mod resize;
mod rules;
mod scopes;
mod tick;
mod waits;
mod world;

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use self::world::World;
use super::approval::{self, InvalidApproval};
use super::{Facts, Known, Request, Verdict, judge};
use crate::model::{Config, Decision, Kind, Meta, keys};

fn judge_with_disks(request: &Request, facts: &Facts, config: &Config, now: Timestamp) -> Known<Verdict> {
    let mut verdict = judge(request, facts, config, now)?;
    verdict.set_disks(super::trash::fate::disks_of(facts, &verdict.claims, verdict.occasion(), config, now)?);
    Ok(verdict)
}

#[test]
fn an_approval_counts_for_an_hour_from_its_stamp() {
    let stamped: Timestamp = "2026-01-01T00:00:00Z".parse().unwrap();
    let annotations = json!({keys::APPROVE: "uid", keys::APPROVED_BY: "developer", keys::APPROVED_AT: stamped});
    let object: Meta = serde_json::from_value(json!({"uid": "uid", "annotations": annotations})).unwrap();
    let at =
        |seconds| approval::check(&object, stamped + SignedDuration::from_secs(seconds)).map(|found| found.is_some());
    assert_eq!(
        [-301, -300, 3599, 3600].map(at),
        [Err(InvalidApproval::Future), Ok(true), Ok(true), Err(InvalidApproval::Lapsed)]
    );
}

#[test]
fn a_message_stays_short_with_a_thousand_objects() {
    let mut world = World::new(1000);
    world.settle();
    let namespace = Kind::Namespace.global(world::NAMESPACE);
    let cascade = world.judge_deletion(&namespace);
    insta::assert_snapshot!(super::wording::in_one_line(cascade.warnings(world::NOW)).join("\n"));

    world.claims.values_mut().for_each(|claim| claim.is_protected = true);
    let protected = world.judge_deletion(&namespace);
    world.claims.values_mut().for_each(|claim| claim.is_protected = false);
    world.delete_set(true);
    world.pods.values_mut().for_each(|pod| pod.claim = 0);
    let shared = [world.judge_deletion(&world::claim(0)), world.judge_strip(&world::claim(0))];
    for verdict in shared.iter().chain([&protected]) {
        assert_eq!(verdict.decision(), Decision::Deny);
        let refusal = verdict.refusal().unwrap();
        assert!(refusal.len() < 700 && refusal.contains("and 997 more") && !refusal.contains('\n'), "{refusal}");
    }
}
