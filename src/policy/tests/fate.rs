//! Whether a disk is kept, and for how long.

use std::time::Duration;

use serde_json::json;

use super::objects::*;
use crate::model::{Claim, Mode, TrashScope, keys};
use crate::policy::restore::Source;
use crate::policy::trash::Occasion;
use crate::policy::trash::fate::{Fate, Loss, disk_of};
use crate::policy::trash::lifecycle::Context;

fn fate(objects: &Objects, occasion: Occasion, yaml: &str) -> Fate {
    let (claim, config): (Claim, _) = (objects.get(CLAIM), config(yaml));
    objects.answer(|facts| disk_of(facts, &claim, occasion, &config, NOW)).unwrap().fate
}

fn hours(count: u64) -> Fate {
    Fate::ToKeep(Duration::from_hours(count))
}

#[test]
fn each_scope_keeps_at_least_what_the_one_before_it_does() {
    let plain = Objects::unused_claim;
    let scratch = plain().patch(CLAIM, json!({"metadata": {"labels": {"spark-app-selector": "x"}}}));
    let ephemeral = plain().add("pod/data", json!({})).owned_by(CLAIM, "pod/data");
    let replica = Objects::database().owned_by(CLAIM, POD).remove(SET);
    // In hours, for off, auto and all. The volume is an hour old.
    for (case, objects, occasion, expected) in [
        ("plain", &plain(), Occasion::Deletion, [0, 1, 72]),
        ("plain", &plain(), Occasion::ForcedDeletion, [0, 72, 72]),
        ("scratch", &scratch, Occasion::Deletion, [0, 0, 72]),
        ("scratch", &scratch, Occasion::ForcedDeletion, [0, 72, 72]),
        ("ephemeral", &ephemeral, Occasion::Deletion, [0, 0, 0]),
        ("a replica's, handed to its pod", &replica, Occasion::Deletion, [0, 1, 72]),
        ("protected", &plain().label(CLAIM, "protect", "true"), Occasion::Deletion, [72; 3]),
        ("in mode audit", &plain().label(NAMESPACE, "mode", "audit"), Occasion::ForcedDeletion, [0; 3]),
        ("in mode audit", &plain().label(NAMESPACE, "mode", "audit"), Occasion::Restore, [72; 3]),
    ] {
        let kept =
            TrashScope::ALL.iter().map(|scope| match fate(objects, occasion, &format!("trash: {{scope: {scope}}}")) {
                Fate::ToKeep(retention) => retention.as_secs() / 3600,
                _ => 0,
            });
        assert_eq!(kept.collect::<Vec<_>>(), expected, "{case}, {occasion:?}");
    }
}

#[test]
fn says_how_long_or_why_not() {
    let (plain, auto) = (Objects::unused_claim, "trash: {scope: auto}");
    let made_at = |time: i64| plain().patch(VOLUME, json!({"metadata": {"creationTimestamp": seconds(time)}}));
    let handed_down = |scope: &str, at: i64| {
        plain().annotate(CLAIM, json!({keys::WORKLOAD_NOTE: json!({"scope": scope, "at": seconds(at)}).to_string()}))
    };
    let retained = || plain().spec(VOLUME, json!({"persistentVolumeReclaimPolicy": "Retain"}));
    let by_class = "trash: {scope: all, storageClasses: {fast: {retention: 5h}}}";
    let kept = |hours| Fate::Kept(Duration::from_hours(hours));
    for (objects, yaml, expected) in [
        (made_at(-60), auto, Fate::ToKeep(Duration::from_mins(15))),
        (made_at(60), auto, Fate::ToKeep(Duration::from_mins(15))),
        (made_at(-86_400), "trash: {scope: auto, retention: 2h}", hours(2)),
        (made_at(-60), "trash: {scope: auto, retention: 2h, minRetention: 3h}", hours(2)),
        (plain(), by_class, hours(5)),
        (plain().label(NAMESPACE, "retention", "1d"), by_class, hours(24)),
        (plain().label(NAMESPACE, "retention", "1M"), by_class, hours(5)),
        (plain(), "", hours(1)),
        (plain().label(CLAIM, "trash", "true"), "trash: {scope: off}", hours(1)),
        (plain().label(NAMESPACE, "trash", "risky"), "trash: {scope: off}", hours(1)),
        (handed_down("off", -60), auto, Fate::Destroyed(Loss::ScopeOff)),
        (handed_down("off", -3600), auto, hours(1)),
        (handed_down("all", -86_400), auto, hours(72)),
        (plain(), "{mode: audit, trash: {scope: all}}", Fate::Destroyed(Loss::Mode(Mode::Audit))),
        (plain().terminate(VOLUME), auto, Fate::Destroyed(Loss::Terminating)),
        (plain().annotate(VOLUME, json!({keys::VCLUSTER_HOST: "disk"})), auto, Fate::Destroyed(Loss::Virtual)),
        (retained(), auto, Fate::Retained { is_recorded: true }),
        (retained(), "trash: {scope: off}", Fate::Retained { is_recorded: false }),
        (plain().keep(|_| ()), "trash: {scope: off}", kept(1)),
        (plain().keep_with(json!({"ahead": true, "rememberedUntil": seconds(9)})), "trash: {scope: all}", kept(72)),
    ] {
        assert_eq!(fate(&objects, Occasion::Deletion, yaml), expected, "{yaml}");
    }
}

#[test]
fn a_terminating_volume_gets_no_twin_on_storage_that_would_then_destroy_its_disk() {
    let context = Context { config: &config(""), now: NOW, sharing: None, up_since: None };
    for (driver, is_restorable) in [("ebs.csi.aws.com", true), ("io.openebs.csi-mayastor", false)] {
        let objects = Objects::database().terminate(VOLUME).spec(VOLUME, json!({"csi": {"driver": driver}}));
        let source = Source::of(&objects.get(VOLUME), Some(&objects.get(CLAIM)), "dev", context);
        assert_eq!(source.is_ok(), is_restorable, "{driver}");
    }
}
