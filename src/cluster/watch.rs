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

impl Cluster {
    /// Reports every object of the query, and then every change to one. It never returns.
    pub async fn watch_forever<T: DeserializeOwned>(&self, query: Query, mut seen: impl FnMut(WatchEvent<T>)) {
        let (cluster, mut version) = (self.lenient(), String::new());
        let mut failures = 0u32;
        loop {
            let started = Instant::now();
            let round = async {
                if version.is_empty() {
                    seen(WatchEvent::Listing);
                    version = cluster.visit(&query, &mut |item| seen(WatchEvent::Present(item))).await?;
                    seen(WatchEvent::Listed);
                }
                let watching = Instant::now();
                let result = cluster.watch(&query, &mut version, &mut seen).await;
                if watching.elapsed() > LONGEST_PAUSE {
                    failures = 0;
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
        let call = query.watch_call(WatchParams::default().timeout(WATCH_SECONDS), version);
        let events = async {
            let mut body = self.open(&call).await?;
            let mut buffer = Vec::new();
            while let Some(chunk) = next_chunk(&mut body).await? {
                for piece in chunk.split_inclusive(|byte| *byte == b'\n') {
                    buffer.extend_from_slice(piece);
                    if piece.ends_with(b"\n") {
                        *version = self.deliver(call.kind, &std::mem::take(&mut buffer), seen)?;
                    }
                }
            }
            Ok(())
        };
        let (deadline, mut pool) =
            (Instant::now() + Duration::from_secs((WATCH_SECONDS + 10).into()), self.shared.pool.renewals());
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
