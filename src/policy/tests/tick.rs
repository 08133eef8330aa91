//! Every case of a tick.

use serde_json::json;

use super::objects::*;
use crate::model::record::{Driver, Restore, RestorePhase};
use crate::model::{Config, Reason, ReclaimPolicy, Volume, keys};
use crate::policy::trash::lifecycle::{Context, Event, Next, TrashStep, Write, next};

#[derive(Debug, PartialEq)]
enum Step {
    Wait(jiff::Timestamp),
    Leave,
    Expire,
    Resume,
    KeepAhead(Reason),
    Take(TrashStep),
}

const DAY: i64 = 86_400;

#[test]
fn each_state_of_a_kept_volume_has_its_next_step() {
    let db = Objects::database;
    let kept_at = |time: i64| db().keep(|record| record.kept_at = seconds(time));
    let released_at = |time: i64| db().keep(|record| record.released_at = Some(seconds(time))).release();
    let ahead = |protected: bool, until: Option<i64>| {
        db().keep_with(json!({"ahead": true, "protected": protected, "rememberedUntil": until.map(seconds)}))
    };
    let restoring = |since: i64, uid: &str| {
        let restore = Restore { name: "data-db-0".into(), started_at: seconds(since), ..Restore::default() };
        db().keep(|record| (record.claim.uid, record.restore) = ("old".into(), Some(restore)))
            .spec(VOLUME, json!({"claimRef": {"uid": uid}}))
    };
    let asked_for = |handed_over: i64| {
        let restore = Restore {
            name: "data-db-0".into(),
            started_at: seconds(-3600),
            driver: Driver::Team("dev".into()),
            phase: RestorePhase::HandedOver(seconds(handed_over)),
            ..Restore::default()
        };
        db().keep(|record| record.restore = Some(restore)).release()
    };
    let returning_beside_another_disk = || {
        let restore = Restore {
            name: "data-db-0".into(),
            started_at: NOW,
            driver: Driver::HandOver("dev".into()),
            ..Restore::default()
        };
        db().keep(|record| (record.claim.uid, record.restore) = ("old".into(), Some(restore)))
            .spec(VOLUME, json!({"claimRef": {"uid": "old"}}))
            .phase(VOLUME, "Released")
            .spec(CLAIM, json!({"volumeName": "another"}))
    };
    let rewritten = |edit: fn(&str) -> String| {
        let record = edit(released_at(-DAY).get::<Volume>(VOLUME).metadata.annotation(keys::TRASH_RECORD).unwrap());
        released_at(-DAY).annotate(VOLUME, json!({keys::TRASH_RECORD: record}))
    };
    let retained = || db().keep(|record| (record.policy, record.kept_at) = (ReclaimPolicy::Retain, seconds(-300)));
    let protect = |objects: Objects| objects.label(SET, "protect", "true");
    let promise = serde_json::from_value(json!({"rememberedUntil": seconds(9)})).unwrap();
    let refused_then_let_through = db().keep(|record| (record.kept_at, record.flags) = (seconds(-300), promise));

    for (case, objects, expected) in [
        ("its review came too late", returning_beside_another_disk(), Step::Take(TrashStep::Withdraw)),
        (
            "the claim that missed it is going",
            returning_beside_another_disk().terminate(CLAIM),
            Step::Wait(seconds(300)),
        ),
        ("its deletion may still land", kept_at(-299), Step::Wait(seconds(1))),
        ("its deletion never came", kept_at(-300), Step::Take(TrashStep::Undo)),
        ("its claim is terminating", kept_at(-300).terminate(CLAIM), Step::Leave),
        ("its claim has only just gone", kept_at(-300).remove(CLAIM), Step::Leave),
        ("its namespace is terminating", kept_at(-300).terminate(NAMESPACE), Step::Leave),
        ("its namespace has gone", kept_at(-300).remove(NAMESPACE), Step::Leave),
        ("it is terminating itself", kept_at(-300).terminate(VOLUME), Step::Leave),
        ("no deletion came, but a refusal is remembered", refused_then_let_through, Step::KeepAhead(Reason::Promised)),
        ("no deletion came, but it is protected", protect(kept_at(-300)), Step::KeepAhead(Reason::Protected)),
        ("a refusal is remembered", ahead(false, Some(1)), Step::Wait(seconds(1))),
        ("a refusal is forgotten", ahead(false, Some(0)), Step::Take(TrashStep::Undo)),
        ("a refusal is forgotten, but its claim is terminating", ahead(false, Some(0)).terminate(CLAIM), Step::Leave),
        (
            "a refusal is forgotten, but it is protected by now",
            protect(ahead(false, Some(0))),
            Step::KeepAhead(Reason::Protected),
        ),
        ("it is protected", protect(ahead(true, Some(-DAY))), Step::Leave),
        ("it was kept ahead, and is released", ahead(true, None).release(), Step::Take(TrashStep::Release)),
        ("it is released", kept_at(-9 * DAY).release(), Step::Take(TrashStep::Release)),
        ("its time runs", released_at(-3599), Step::Wait(seconds(1))),
        ("its time is over", released_at(-3600), Step::Expire),
        ("its time is over, and it has failed", released_at(-3600).phase(VOLUME, "Failed"), Step::Expire),
        ("its time is over, but it is terminating", released_at(-3600).terminate(VOLUME), Step::Leave),
        ("it was Retain, and is released", retained().release(), Step::Leave),
        ("it was Retain, and no deletion came", protect(retained()), Step::Take(TrashStep::Undo)),
        ("a restore has reserved it", restoring(-3599, ""), Step::Wait(seconds(1))),
        ("a reservation was abandoned", restoring(-3600, ""), Step::Take(TrashStep::Withdraw)),
        ("a request is old, but its claim may still be stored", asked_for(-299), Step::Wait(seconds(1))),
        ("a request is old, and its claim never came", asked_for(-300), Step::Take(TrashStep::Withdraw)),
        ("a reservation's namespace is going", restoring(0, "").terminate(NAMESPACE), Step::Take(TrashStep::Withdraw)),
        ("a restore's claim has gone", restoring(0, CLAIM).release(), Step::Take(TrashStep::Withdraw)),
        ("a restore has bound it", restoring(-3599, CLAIM), Step::Wait(seconds(1))),
        ("a restore was abandoned at its end", restoring(-3600, CLAIM), Step::Resume),
        ("that restore's claim is terminating", restoring(-3600, CLAIM).terminate(CLAIM), Step::Leave),
        (
            "someone has reserved it",
            released_at(-DAY).spec(VOLUME, json!({"claimRef": {"name": "other", "uid": ""}})),
            Step::Leave,
        ),
        ("its record was edited", rewritten(|record| record.replace(":3600", ":1")), Step::Leave),
        ("its record is cut", rewritten(|_| "{".into()), Step::Leave),
        (
            "its record is a later release's",
            rewritten(|record| record.replace(r#""version":1"#, r#""version":2"#)),
            Step::Leave,
        ),
        ("someone has freed it", released_at(-DAY).spec(VOLUME, json!({"claimRef": null})), Step::Leave),
        (
            "someone has set its policy back",
            kept_at(0).spec(VOLUME, json!({"persistentVolumeReclaimPolicy": "Delete"})),
            Step::Take(TrashStep::Drop),
        ),
    ] {
        let volume: Volume = objects.get(VOLUME);
        let context = Context { config: &Config::default(), now: NOW, sharing: None, up_since: None };
        let found = match objects.answer(|facts| next(facts, &volume, Event::Tick, context)) {
            Next::Wait(time) => Step::Wait(time),
            Next::ResumeRestore => Step::Resume,
            Next::Leave => Step::Leave,
            Next::CheckSharing => Step::Expire,
            Next::Write(Write::Save(record), Some(TrashStep::KeepAhead)) => Step::KeepAhead(record.why()),
            Next::Write(_, Some(step)) => Step::Take(step),
            other => panic!("{case}: {other:?}"),
        };
        assert_eq!(found, expected, "{case}");
    }
}
