//! Counts a namespace's trash, for `trash.maxPerNamespace`.
//!
//! The cap limits cost, and a keep saves data. So whenever the count cannot be had in time, there is room.

use std::time::Duration;

use tokio::sync::OwnedMutexGuard;
use tokio::time::{sleep, timeout_at};

use super::by_namespace::ByNamespace;
use crate::cluster::Error;
use crate::facts::Reader;
use crate::model::entry::State;
use crate::model::units::after;
use crate::model::{Entry, Record};
use crate::policy::trash::cap::Usage;
use crate::policy::trash::lifecycle::staying_claim;
use crate::policy::{Facts, each};

/// How long after its review a deletion is waited for, so that a burst of them does not pass the cap.
const LANDS_WITHIN: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Cap {
    /// One lock for each namespace that is being counted. Counting and keeping are two steps, which a burst of
    /// deletions would otherwise interleave.
    locks: ByNamespace<tokio::sync::Mutex<()>>,
}

impl Cap {
    /// What the namespace's trash holds, with a lock to hold until the volumes that take room are written. None if
    /// that could not be counted within half of the reader's time. `has_room` says whether a usage leaves enough.
    pub async fn usage(
        &self,
        reader: &Reader,
        namespace: &str,
        counts_all: bool,
        is_its_own: impl Fn(&Record) -> bool + Sync,
        has_room: impl Fn(Usage) -> bool,
    ) -> Option<(Usage, OwnedMutexGuard<()>)> {
        let reader = reader.with(reader.cluster.with_half_the_time());
        let lock = timeout_at(reader.cluster.deadline(), self.locks.get(namespace).lock_owned()).await;
        let lock =
            lock.inspect_err(|_| tracing::warn!(namespace, "the trash is being counted; keeping anyway")).ok()?;
        let counted = self.count(&reader, namespace, counts_all, is_its_own, has_room).await;
        Some((counted.inspect_err(|error| tracing::warn!(namespace, "{error}; keeping without a count")).ok()?, lock))
    }

    /// Counts a namespace's trash. An entry that is still bound counts only if its claim is really going, and those
    /// claims are read only if they could fill the trash.
    async fn count(
        &self,
        reader: &Reader,
        namespace: &str,
        counts_all: bool,
        is_its_own: impl Fn(&Record) -> bool + Sync,
        has_room: impl Fn(Usage) -> bool,
    ) -> Result<Usage, Error> {
        let (mut usage, mut bound) = (Usage::default(), Vec::new());
        let see = |entry: Entry| match entry.state {
            _ if !is_its_own(&entry.record) => {}
            State::Bound if !counts_all => bound.push(entry),
            _ => usage.add(&entry),
        };
        reader.for_each_kept(namespace, &reader.volumes.newest_version(), see).await?;
        loop {
            let mut at_worst = usage;
            bound.iter().for_each(|entry| at_worst.add(entry));
            if has_room(at_worst) || bound.is_empty() {
                return Ok(usage);
            }
            let is_going = |facts: &Facts| each(bound.iter().map(|entry| Ok(staying_claim(facts, entry)?.is_none())));
            let mut are_going = reader.ask(is_going).await?.into_iter();
            bound.extract_if(.., |_| are_going.next() == Some(true)).for_each(|entry| usage.add(&entry));
            bound.retain(|entry| reader.cluster.now() < after(entry.record.kept_at, LANDS_WITHIN));
            if !bound.is_empty() {
                sleep(LANDS_WITHIN / 50).await;
            }
        }
    }
}
