//! Which disks `restore --all` brings back: those of the accident, and not those of what went before it.

use std::time::Duration;

use itertools::Itertools;
use jiff::Timestamp;

use super::{Refusal, Source};
use crate::model::units::{after, show_time};
use crate::model::{Claim, Reason, Ref, Volume, keys};

/// Entries that are less than this apart are one deletion.
pub const ONE_DELETION: Duration = Duration::from_mins(5);

/// A claim's name, with the disks that it could get back, oldest first, and the live claim that has it now.
pub struct Candidates {
    pub sources: Vec<Source>,
    live: Option<Claim>,
}

/// A claim's volumes, each as a source or with the reason that it is none.
pub type Volumes = Vec<Result<Source, Refusal>>;

/// The disks that `--all` chooses, and those that it leaves out.
#[derive(Default)]
pub struct Choice {
    /// For each claim, the disks among which the user has to choose. Nearly always there is one.
    pub options: Vec<(Ref, Vec<Source>)>,
    /// What was left out, and why.
    pub notes: Vec<String>,
}

/// Chooses among the volumes of each deleted or terminating claim. Each comes with the live claim that has the name it
/// would get. `undone` are the times of the deletions that earlier runs have undone.
pub fn all(claims: Vec<(Ref, Volumes, Option<Claim>)>, undone: Vec<Timestamp>, since: Option<Timestamp>) -> Choice {
    let (mut times, mut all, mut choice) = (undone, Vec::new(), Choice::default());
    for (claim, volumes, live) in claims {
        let refusals = volumes.iter().filter_map(|volume| volume.as_ref().err());
        choice.notes.extend(refusals.map(|why| format!("left out a disk of claim {}: {why}", claim.qualified())));
        let Ok(mut candidates) = Candidates::new(volumes, live, since) else { continue };
        candidates.sources.retain(|source| source.is_lost_by_accident() || (since.is_some() && !source.is_stray));
        // Creation times are cut to the second, and an earlier namespace's deletion came before that.
        let time =
            |source: &Source| match source.superseded_at.and_then(|at| at.checked_sub(Duration::from_secs(1)).ok()) {
                Some(before) => source.record.kept_at.min(before),
                None => source.record.kept_at,
            };
        times.extend(candidates.sources.iter().map(time));
        all.push((claim, candidates));
    }
    let last = times.iter().max().copied().unwrap_or_default();
    let latest = latest_deletion(times).filter(|_| since.is_none());
    for (claim, mut candidates) in all {
        choice.notes.extend(latest.map(|latest| candidates.leave_out_before(latest, last)).unwrap_or_default());
        choice.options.extend((!candidates.sources.is_empty()).then_some((claim, candidates.sources)));
    }
    choice
}

impl Candidates {
    /// The volumes that a restore of this claim could mean. It fails if none of them can be restored.
    pub fn new(volumes: Volumes, live: Option<Claim>, since: Option<Timestamp>) -> Result<Self, Refusal> {
        let (sources, refusals): (Vec<Source>, Vec<Refusal>) = volumes.into_iter().partition_result();
        if let Some(why) = refusals.into_iter().next().filter(|_| sources.is_empty()) {
            return Err(why);
        }
        let mut candidates = Self { sources, live };
        candidates.shortlist(since);
        Ok(candidates)
    }

    /// Drops the disks that the user cannot mean. With `since`, it keeps only the one that the claim had then.
    fn shortlist(&mut self, since: Option<Timestamp>) {
        let sources = &mut self.sources;
        // Otherwise a second run would swap back in the disk that the first one displaced.
        sources.retain(|source| source.record.why() != Reason::Displaced || source.record.restore.is_some());
        sources.sort_by_key(|source| source.record.kept_at);
        let is_restored = self.live.as_ref().is_some_and(|live| live.metadata.annotation(keys::RESTORED_AT).is_some());
        if sources.iter().any(|source| source.record.restore.is_some()) {
            sources.retain(|source| source.record.restore.is_some());
        } else if is_restored {
            // The claim has been restored already, so only an earlier `--since` can mean another disk.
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

    /// Drops the disks that were deleted before `latest` and either were given up on purpose, or whose claim has been
    /// made again. It also drops those of an earlier namespace, if the `last` deletion of all was in the present one.
    /// Returns a note for each.
    fn leave_out_before(&mut self, latest: Timestamp, last: Timestamp) -> Vec<String> {
        let newest = self.sources.last().map(|source| source.record.kept_at);
        let mut notes = Vec::new();
        self.sources.retain(|Source { record, volume, superseded_at, .. }| {
            let is_remade = self.live.as_ref().is_some_and(|live| live.metadata.uid != record.claim.uid)
                || newest > Some(record.kept_at);
            let why = match record.how_given_up() {
                _ if record.restore.is_none() && superseded_at.is_some_and(|at| at <= last) => {
                    "is from an earlier namespace of this name".into()
                }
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
