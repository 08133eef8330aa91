//! Which disks `restore --all` chooses.

use itertools::Itertools;
use serde_json::json;

use super::objects::*;
use crate::model::{Claim, Reason, Record, keys};
use crate::policy::restore::{Source, choice};
use crate::policy::trash::lifecycle::Context;

const HOUR: i64 = 3600;

/// A disk of this claim that was deleted so long ago. The claim's UID stands for the disk's name.
fn disk(claim: &str, name: &str, ago: i64, adjust: impl FnOnce(&mut Record)) -> Source {
    let objects = Objects::unused_claim().keep(|_| ()).release();
    let context = Context { config: &config(""), now: NOW, sharing: None, up_since: None };
    let mut source = Source::of(&objects.get(VOLUME), None, "developer", context).unwrap().unwrap();
    let record = &mut source.record;
    (record.claim.name, record.claim.uid, record.kept_at) = (claim.into(), name.into(), seconds(-ago));
    adjust(record);
    source
}

/// The disks that are chosen, and the notes on those that are not.
fn choose(disks: Vec<Source>, live: Option<Claim>, since: Option<i64>) -> (String, String) {
    let by_claim = disks.into_iter().into_group_map_by(|disk| disk.record.claim.to_ref());
    let claims = by_claim.into_iter().sorted_by_key(|(claim, _)| claim.clone()).map(|(claim, disks)| {
        let live = live.clone().filter(|live| live.to_ref() == claim);
        (claim, disks.into_iter().map(Ok).collect(), live)
    });
    let chosen = choice::all(claims.collect(), Vec::new(), since.map(|ago| seconds(-ago)));
    (
        chosen.options.iter().flat_map(|(_, disks)| disks).map(|disk| &disk.record.claim.uid).join(" "),
        chosen.notes.join("\n"),
    )
}

#[test]
fn what_was_given_up_earlier_is_left_out_but_not_an_earlier_accident() {
    let given_up = |name: &str, how: &str, ago| disk(name, name, ago, |record| record.given_up = Some(how.into()));
    let accident = |name: &str, ago| disk(name, name, ago, |_| ());
    let earlier = [
        given_up("retired", "approval", 2 * HOUR),
        given_up("spare", "scale-down", 2 * HOUR),
        accident("forgotten", 2 * HOUR),
    ];
    let (chosen, notes) = choose([&earlier[..], &[accident("latest", 0)]].concat(), None, None);
    assert_eq!(chosen, "forgotten latest");
    assert!(notes.contains("on purpose (approval)") && notes.contains("on purpose (scale-down)"), "{notes}");
    assert_eq!(choose(earlier.into(), None, None).0, "forgotten retired spare", "they are the latest deletion");
}

#[test]
fn since_gives_each_claim_the_disk_that_it_had_then() {
    let disks =
        || [("first", 3 * HOUR), ("second", 2 * HOUR)].map(|(name, ago)| disk("data", name, ago, |_| ())).to_vec();
    assert_eq!(choose(disks(), None, Some(4 * HOUR)).0, "first");
    let (chosen, notes) = choose(disks(), None, None);
    assert!(chosen == "second" && notes.contains("has been made again"), "{notes}");
}

#[test]
fn a_displaced_disk_is_never_chosen_however_far_the_window_has_slid() {
    let displaced =
        || vec![disk("data-db-0", "empty", 10, |record| *record = record.clone().because(Reason::Displaced))];
    let restored = Objects::unused_claim().annotate(CLAIM, json!({keys::RESTORED_AT: seconds(-5)})).get::<Claim>(CLAIM);
    for since in [None, Some(2 * HOUR), Some(HOUR / 2), Some(20)] {
        for live in [None, Some(restored.clone())] {
            assert_eq!(choose(displaced(), live, since).0, "", "{since:?}");
        }
    }
}
