//! Which disks `restore --all` brings back: those of the accident, and not those of what went before it.

use std::time::Duration;

use jiff::Timestamp;

use super::Source;
use crate::model::units::{after, show_time};
use crate::model::{Claim, Volume, keys};

/// Entries that are less than this apart are one deletion.
pub const ONE_DELETION: Duration = Duration::from_mins(5);

/// A claim's name, with the disks that it could get back, oldest first, and the live claim that has it now.
pub struct Candidates {
    pub sources: Vec<Source>,
    pub live: Option<Claim>,
}

impl Candidates {
    /// Drops the disks that the user cannot mean. With `since`, it keeps only the one that the claim had then.
    pub fn shortlist(&mut self, since: Option<Timestamp>) {
        let sources = &mut self.sources;
        sources.sort_by_key(|source| source.record.kept_at);
        let is_restored = self.live.as_ref().is_some_and(|live| live.metadata.annotation(keys::RESTORED_AT).is_some());
        if sources.iter().any(|source| source.record.restore.is_some()) {
            sources.retain(|source| source.record.restore.is_some());
        } else if is_restored {
            // Running it again must not swap back in the disk that the first run displaced.
            let was_there = |volume: &Volume| since.is_some() && volume.metadata.creation_timestamp < since;
            let undid =
                self.live.as_ref().and_then(|live| live.metadata.time(keys::UNDID)).filter(|at| Some(*at) >= since);
            let is_earlier = |source: &Source| undid.is_none_or(|at| source.record.kept_at < at);
            sources.retain(|source| {
                source.volume.metadata.is_terminating() || (was_there(&source.volume) && is_earlier(source))
            });
        } else if sources.iter().any(|source| !source.is_stray) {
            sources.retain(|source| !source.is_stray);
        }
        if since.is_some() {
            sources.truncate(1);
        }
    }

    /// Drops the disks of deletions before `latest` that were meant, or have been lived with. Says why of each.
    pub fn leave_out_before(&mut self, latest: Timestamp) -> Vec<String> {
        let newest = self.sources.last().map(|source| source.record.kept_at);
        let mut notes = Vec::new();
        self.sources.retain(|Source { record, volume, .. }| {
            let is_remade = self.live.as_ref().is_some_and(|live| live.metadata.uid != record.claim.uid)
                || newest > Some(record.kept_at);
            let why = match &record.given_up {
                _ if record.kept_at >= latest || record.restore.is_some() => return true,
                Some(how) => format!("was given up on purpose ({how})"),
                None if is_remade => "has been made again".into(),
                None => return true,
            };
            let (claim, at) = (record.claim.to_ref().qualified(), show_time(record.kept_at));
            notes.push(format!(
                "left out claim {claim}, which was deleted at {at} and {why}; for that: holdfast restore {}",
                volume.to_ref().args()
            ));
            false
        });
        notes
    }
}

/// When the latest deletion began.
pub fn latest_deletion(mut times: Vec<Timestamp>) -> Option<Timestamp> {
    times.sort();
    times.chunk_by(|earlier, later| *later < after(*earlier, ONE_DELETION)).next_back().map(|deletion| deletion[0])
}
