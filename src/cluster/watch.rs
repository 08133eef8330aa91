//! List, then watch, for ever. What it reports only wakes its caller: nothing is decided on it.

use std::time::Duration;

use kube::core::params::WatchParams;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep, sleep_until};

use super::call::next_chunk;
use super::page::Header;
use super::{Cluster, Error, Problem, Query};
use crate::model::Kind;

/// The API server ends each watch after this long, so one that outlives it has a dead connection.
const WATCH_SECONDS: u32 = 60;
/// The same for volumes, whose watch says which disks a new claim could get.
const VOLUME_WATCH_SECONDS: u32 = 10;
/// A watch is stalled once it has been silent for this much longer than it should last.
const OVERDUE: Duration = Duration::from_secs(5);
/// How often a watch that never breaks off checks that resource versions have not gone back.
const CHECK_VERSION_EVERY: Duration = Duration::from_mins(10);
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// A watch that keeps failing may be what is broken, so lists take over.
const FAILURES_BEFORE_LIST: u32 = 3;

pub enum WatchEvent<T> {
    Present(T),
    Deleted(T),
    /// A list of everything begins. Deletions before it may have been missed.
    Listing,
    /// The list has ended, so whatever it did not show is gone.
    Listed,
}

impl<T> WatchEvent<T> {
    /// The object, and whether it still exists. None for the start and the end of a list.
    pub fn object(&self) -> Option<(&T, bool)> {
        match self {
            Self::Present(object) => Some((object, true)),
            Self::Deleted(object) => Some((object, false)),
            Self::Listing | Self::Listed => None,
        }
    }
}

#[derive(Deserialize)]
struct Event<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

fn watch_length(kind: Kind) -> Duration {
    Duration::from_secs(if kind == Kind::Volume { VOLUME_WATCH_SECONDS } else { WATCH_SECONDS }.into())
}

impl Cluster {
    /// Whether the watch on a kind has heard from the API server lately. If not, what it has shown may be out of date.
    pub fn is_watch_current(&self, kind: Kind) -> bool {
        self.shared.heard_at.lock().get(&kind).is_some_and(|at| at.elapsed() < watch_length(kind) + OVERDUE)
    }

    fn note_heard(&self, kind: Kind) {
        self.shared.heard_at.lock().insert(kind, Instant::now());
    }

    /// Reports every object of the query, and then every change to one. It never returns.
    pub async fn watch_forever<T: DeserializeOwned>(&self, query: Query, mut seen: impl FnMut(WatchEvent<T>)) {
        let (cluster, mut version) = (self.lenient(), String::new());
        let (mut failures, mut check_at) = (0u32, Instant::now() + CHECK_VERSION_EVERY);
        loop {
            let started = Instant::now();
            let round = async {
                if check_at <= started && !version.is_empty() {
                    // After etcd is restored from a backup, a watch from a later version stays silent.
                    let number = |version: &str| version.parse::<u64>().ok();
                    if number(&cluster.current_version(&query).await?) < number(&version) {
                        tracing::warn!(kind = query.kind.api().kind, "resource versions have gone back; listing again");
                        version.clear();
                    }
                    check_at = started + CHECK_VERSION_EVERY;
                }
                if version.is_empty() {
                    seen(WatchEvent::Listing);
                    version = cluster.visit(&query, &mut |item| seen(WatchEvent::Present(item))).await?;
                    seen(WatchEvent::Listed);
                    cluster.note_heard(query.kind);
                }
                let watching = Instant::now();
                let result = cluster.watch(&query, &mut version, &mut seen).await;
                if watching.elapsed() >= LONGEST_PAUSE {
                    failures = 0;
                }
                // Restoring etcd takes a restart of the API servers, which breaks every watch off.
                if result.is_err() || watching.elapsed() < watch_length(query.kind) {
                    check_at = started;
                }
                result
            };
            let Err(error) = round.await else {
                sleep_until(started + FIRST_PAUSE).await;
                continue;
            };
            failures = failures.saturating_add(1);
            let is_expired = error.problem.code() == Some(410);
            if is_expired || failures.is_multiple_of(FAILURES_BEFORE_LIST) {
                version.clear();
            }
            // A custom kind that is not served costs no request, and may be installed later.
            if !is_expired && !matches!(error.problem, Problem::NotFound) && failures.is_power_of_two() {
                tracing::warn!(failures, "{error}");
            }
            sleep(FIRST_PAUSE.saturating_mul(failures).max(error.problem.retry_after()).min(LONGEST_PAUSE)).await;
        }
    }

    async fn watch<T: DeserializeOwned>(
        &self,
        query: &Query,
        version: &mut String,
        seen: &mut impl FnMut(WatchEvent<T>),
    ) -> Result<(), Error> {
        let length = watch_length(query.kind);
        let call = query.watch_call(WatchParams::default().timeout(length.as_secs() as u32), version);
        let events = async {
            let mut body = self.open(&call).await?;
            let mut buffer = Vec::new();
            while let Some(chunk) = next_chunk(&mut body).await? {
                for piece in chunk.split_inclusive(|byte| *byte == b'\n') {
                    buffer.extend_from_slice(piece);
                    if piece.ends_with(b"\n") {
                        *version = self.deliver(call.kind, &std::mem::take(&mut buffer), seen)?;
                        self.note_heard(call.kind);
                    }
                }
            }
            self.note_heard(call.kind);
            Ok(())
        };
        let (deadline, mut pool) = (Instant::now() + length + 2 * OVERDUE, self.shared.pool.renewals());
        tokio::select! {
            result = self.with_deadline(&call, deadline, events) => result,
            // Another call has met a silent connection, and this one may be as dead.
            _ = pool.changed() => Ok(()),
        }
    }

    /// Reports one line of a watch, and returns the version to resume from.
    fn deliver<T: DeserializeOwned>(
        &self,
        kind: Kind,
        line: &[u8],
        seen: &mut impl FnMut(WatchEvent<T>),
    ) -> Result<String, Problem> {
        let event: Event = serde_json::from_slice(line).map_err(|_| Problem::Undecodable)?;
        let text = event.object.get();
        let Header { metadata, code } = serde_json::from_str(text).map_err(|_| Problem::Undecodable)?;
        match (event.r#type, serde_json::from_str(text)) {
            ("ERROR", _) => return Err(Problem::from_status(code, None, text.as_bytes())),
            ("BOOKMARK", _) => {}
            ("DELETED", Ok(object)) => seen(WatchEvent::Deleted(object)),
            (_, Ok(object)) => seen(WatchEvent::Present(object)),
            (_, Err(_)) => self.skip(kind, &metadata)?,
        }
        Ok(metadata.resource_version)
    }
}
