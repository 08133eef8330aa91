//! What counts against `trash.maxPerNamespace`, and which disks need room.

use serde_json::json;

use super::objects::*;
use crate::model::{Claim, Entry, ReclaimPolicy};
use crate::policy::trash::Occasion;
use crate::policy::trash::cap::{Usage, needs_room};
use crate::policy::trash::fate::{Fate, Loss, disk_of};
use crate::policy::trash::lifecycle::Authority;

/// Whether this disk is kept under a cap of one, where the trash has `other` already.
fn is_kept(objects: &Objects, occasion: Occasion, authority: Authority, other: &Objects) -> bool {
    let claim: Claim = objects.get(CLAIM);
    let mut disk =
        objects.answer(|facts| disk_of(facts, &claim, occasion, &config("trash: {maxPerNamespace: 1}"), NOW)).unwrap();
    let mut usage = Usage::default();
    usage.add(&Entry::of(&other.get(VOLUME)).unwrap());
    if needs_room(&disk, authority, NOW) {
        usage.limit(1, vec![&mut disk]);
    }
    disk.fate != Fate::Destroyed(Loss::Full(1))
}

#[test]
fn only_a_deleted_disk_takes_room_and_a_displaced_one_is_counted_apart() {
    let (plain, team) = (Objects::unused_claim, Authority::Team { asked_at: NOW });
    let deleted = plain().keep(|_| ()).release();
    let displaced = plain().keep_with(json!({"displaced": true})).release();
    let protected = plain().keep_with(json!({"ahead": true, "protected": true}));
    let retained = plain().keep(|record| record.policy = ReclaimPolicy::Retain).release();
    for (case, objects, occasion, authority, other, expected) in [
        ("the trash is full", plain(), Occasion::Deletion, team, &deleted, false),
        ("beside a live protected claim", plain(), Occasion::Deletion, team, &protected, true),
        ("beside a volume that was Retain", plain(), Occasion::Deletion, team, &retained, true),
        ("beside a displaced disk", plain(), Occasion::Deletion, team, &displaced, true),
        ("protected", plain().label(CLAIM, "protect", "true"), Occasion::Deletion, team, &deleted, true),
        ("protected until a moment ago", protected.clone(), Occasion::Deletion, team, &deleted, false),
        ("displaced, beside a deleted disk", plain(), Occasion::Displacement, team, &deleted, true),
        ("displaced, beside another", plain(), Occasion::Displacement, team, &displaced, false),
        ("replaced by a team", plain(), Occasion::Replace, team, &deleted, false),
        ("replaced by an administrator", plain(), Occasion::Replace, Authority::Administrator, &deleted, true),
    ] {
        assert_eq!(is_kept(&objects, occasion, authority, other), expected, "{case}");
    }
}
