//! Every state of a kept volume against every event.

use std::time::Duration;

use serde_json::json;

use super::objects::*;
use crate::model::record::Restore;
use crate::model::{Claim, Config, Entry, ReclaimPolicy, Record, Volume, keys};
use crate::policy::trash::Occasion;
use crate::policy::trash::fate::{Loss, disk_of};
use crate::policy::trash::lifecycle::{Authority, Context, Cover, Event, Keep, Next, Sharing, next};

const EVENTS: [&str; 18] = [
    "keep",
    "no-room",
    "tick",
    "extend",
    "delete",
    "dismiss",
    "replaced",
    "stop-clock",
    "reserve",
    "withdraw",
    "finish",
    "purge",
    "team-purge",
    "cover",
    "supersede",
    "bind",
    "adopt",
    "set-aside",
];

/// What each of [`EVENTS`] does: the kind of write, `-` for nothing, or why not.
fn outcomes(objects: &Objects, is_shared: bool) -> String {
    let (volume, config): (Volume, _) = (objects.get(VOLUME), Config { backstop: true, ..Config::default() });
    let mut sharing = Sharing::of([&volume]);
    if is_shared {
        let mut other = volume.clone();
        other.metadata.name = "other".into();
        sharing.see(&other, &[]);
    }
    let context = Context { config: &config, now: NOW, sharing: Some(&sharing), up_since: None };
    let (live, claim): (_, Claim) = (Objects::database(), Objects::database().get(CLAIM));
    let disk = live.answer(|facts| disk_of(facts, &claim, Occasion::ForcedDeletion, &config, NOW)).unwrap();
    let keep = Keep { disk: &disk, retention: Duration::from_hours(1), by: "dev", reason: "" };
    let restore = Some(Restore { name: "data-db-0".into(), started_at: NOW, ..Restore::default() });
    let record = Entry::of(&volume).unwrap_or_else(|| Entry::of(&live.keep(|_| ()).get(VOLUME)).unwrap()).record;
    let wanted = Record { restore, ..record };
    let cover = Objects::database().answer(|facts| Cover::of(facts, &claim, &config, NOW));
    let events: [Event; EVENTS.len()] = [
        Event::Keep(&keep),
        Event::LetGo(&Loss::Full(1)),
        Event::Tick,
        Event::Extend(Duration::from_hours(99), Authority::Administrator),
        Event::Delete,
        Event::Dismiss,
        Event::Replaced,
        Event::RecordRestore(&wanted),
        Event::Reserve(&wanted),
        Event::Withdraw(Authority::Administrator),
        Event::Finish,
        Event::Purge(Authority::Administrator),
        Event::Purge(Authority::Team { asked_at: NOW }),
        Event::Cover(&cover),
        Event::Supersede("later"),
        Event::Bind(&wanted, "new"),
        Event::Adopt(&wanted),
        Event::SetAside,
    ];
    let word = |event: Event| match objects.answer(|facts| next(facts, &volume, event, context)) {
        Next::Leave => "-".into(),
        Next::Write(write, _) => format!("{write:?}").split(['(', ' ']).next().unwrap().to_owned(),
        other => format!("{other:?}").split('(').next().unwrap().to_lowercase(),
    };
    events.map(word).join(" ")
}

#[test]
fn each_state_has_an_answer_to_each_event() {
    let db = Objects::database;
    let released_at = |time: i64| db().keep(|record| record.released_at = Some(seconds(time))).release();
    let restoring = |since: i64, old_uid: &str, held_uid: &str| {
        let restore = Restore { name: "data-db-0".into(), started_at: seconds(since), ..Restore::default() };
        db().keep(|record| (record.claim.uid, record.restore) = (old_uid.into(), Some(restore)))
            .spec(VOLUME, json!({"claimRef": {"uid": held_uid}}))
    };
    let ahead = db().keep_with(json!({"ahead": true, "rememberedUntil": seconds(9)}));
    let held = || {
        let expired = db().keep(|record| record.released_at = Some(seconds(-3600))).remove(CLAIM).terminate(VOLUME);
        expired.label(VOLUME, "covered", "true").spec(VOLUME, json!({"persistentVolumeReclaimPolicy": "Delete"}))
    };
    let states = [
        ("no record", db(), false),
        ("ahead", ahead, false),
        ("bound", db().keep(|_| ()).terminate(CLAIM), false),
        ("bound, shared", db().keep(|_| ()).terminate(CLAIM), true),
        ("released", db().keep(|_| ()).release(), false),
        ("kept", released_at(-1), false),
        ("expired", released_at(-3600), false),
        ("expired, shared", released_at(-3600), true),
        ("wanted", restoring(0, CLAIM, CLAIM).release(), false),
        ("reserved", restoring(0, "old", "").remove(CLAIM), false),
        ("reserved, abandoned", restoring(-3600, "old", "").remove(CLAIM), false),
        ("returned", restoring(0, "old", CLAIM), false),
        ("returned, abandoned", restoring(-3600, "old", CLAIM), false),
        ("returned, claim gone", restoring(0, "old", CLAIM).release(), false),
        ("covered", db().label(VOLUME, "covered", "true"), false),
        ("bound, deleted", db().keep(|_| ()).label(VOLUME, "covered", "true").terminate(VOLUME), false),
        ("held", held(), false),
        ("held, shared", held(), true),
        ("retained", db().keep(|record| record.policy = ReclaimPolicy::Retain).release(), false),
        ("reused", released_at(-3600).spec(VOLUME, json!({"claimRef": {"name": "other", "uid": "other"}})), false),
        ("set back", released_at(-1).spec(VOLUME, json!({"persistentVolumeReclaimPolicy": "Delete"})), false),
        ("damaged", released_at(-3600).annotate(VOLUME, json!({keys::TRASH_RECORD: "{"})), false),
    ];
    let line = |name: &str, words: &str| {
        let cells: String = words.split(' ').map(|word| format!("{word:14}")).collect();
        format!("{name:22}{}", cells.trim_end())
    };
    let rows = states.iter().map(|(name, objects, is_shared)| line(name, &outcomes(objects, *is_shared)));
    let table = [line("", &EVENTS.join(" "))].into_iter().chain(rows).collect::<Vec<_>>().join("\n");
    insta::assert_snapshot!(table);
}
