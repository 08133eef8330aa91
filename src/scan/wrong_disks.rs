//! The part of a scan that finds applications on the wrong disk, where the name of a claim does not show it.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;

use super::Scan;
use crate::cluster::Error;
use crate::model::text::digest;
use crate::model::units::after;
use crate::model::{Entry, Kind, Ref, Volume};
use crate::policy::hazards::crossed::{self, Stray};
use crate::policy::hazards::replacement::{self, ONE_UPGRADE};
use crate::policy::hazards::{Hazard, HazardKind};
use crate::policy::{Facts, each, if_readable};

#[derive(Default)]
pub struct WrongDisks {
    /// By namespace and release: when each disk in the trash was deleted, and its volume's name.
    dropped: HashMap<(String, String), Vec<(Timestamp, String)>>,
    /// By the digest of a namespace's name, when the newest volume that is bound there was made.
    newest: HashMap<u64, Timestamp>,
    strays: Vec<Stray>,
}

impl WrongDisks {
    pub fn see(&mut self, volume: &Volume, entry: Option<&Entry>) {
        self.strays.extend(Stray::of(volume));
        if let Some(entry) = entry.filter(|entry| entry.is_lost()) {
            let Some(release) = entry.record.claim.meta().releases().pop_first() else { return };
            let of_release = self.dropped.entry((entry.record.claim.namespace.clone(), release)).or_default();
            of_release.push((entry.record.kept_at, volume.metadata.name.clone()));
        } else if let Some(namespace) = volume.claim_namespace().filter(|_| volume.status.phase == "Bound") {
            let newest = self.newest.entry(digest(namespace)).or_default();
            *newest = volume.metadata.creation_timestamp.unwrap_or_default().max(*newest);
        }
    }

    /// The volumes that their release lost alone, in a namespace that has had a new disk since. If `has_seen_all` is
    /// false, nothing is known of new disks.
    fn dropped_alone(&mut self, has_seen_all: bool) -> Vec<String> {
        let mut found = Vec::new();
        for ((namespace, _), dropped) in &mut self.dropped {
            dropped.sort();
            let newest = self.newest.get(&digest(namespace.as_str())).map(|made_at| after(*made_at, ONE_UPGRADE));
            let together = dropped.chunk_by(|(first, _), (next, _)| *next <= after(*first, ONE_UPGRADE));
            for (deleted_at, volume) in together.filter(|together| together.len() == 1).flatten() {
                found.extend((!has_seen_all || newest >= Some(*deleted_at)).then(|| volume.clone()));
            }
        }
        found
    }
}

impl Scan<'_> {
    pub(super) async fn judge_wrong_disks(&mut self, mut seen: WrongDisks, has_seen_all: bool) -> Result<(), Error> {
        let (context, dropped) = (self.context(), seen.dropped_alone(has_seen_all));
        let of_dropped = |facts: &Facts, volume: &str| {
            let Some(entry) = facts.volume(volume)?.and_then(Entry::of) else { return Ok(None) };
            let Some(claim) = replacement::successor(facts, &entry)? else { return Ok(None) };
            Ok(replacement::check(facts, &entry, &claim, context)?.map(|found| (entry.volume.to_ref(), found.hazard)))
        };
        // Each question holds a namespace's claims, so they are asked a few at a time.
        for some in dropped.chunks(16) {
            let question = |facts: &Facts| each(some.iter().map(|volume| if_readable(of_dropped(facts, volume))));
            let found: Vec<(Ref, Hazard)> =
                self.reader.ask_if_allowed(question).await?.into_iter().flatten().flatten().collect();
            self.successors.extend(found.iter().map(|(volume, hazard)| (volume.clone(), hazard.object.clone())));
            self.hazards.extend(found.into_iter().map(|(_, hazard)| hazard));
        }

        let rings = crossed::rings(&seen.strays);
        self.judge(&rings, |facts, ring| crossed::check(facts, ring)).await?;
        // The fix of `left-retained` would drop the record that shows whose disk each is.
        let crossed: HashSet<Ref> = rings.iter().flatten().map(|stray| Kind::Volume.global(&stray.volume)).collect();
        self.hazards.retain(|hazard| hazard.hazard != HazardKind::LeftRetained || !crossed.contains(&hazard.object));
        Ok(())
    }
}
