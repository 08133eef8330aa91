//! Lists, and then watches, for ever. What it reports only wakes its caller.

use std::time::Duration;

use kube::core::params::WatchParams;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep, sleep_until};

use super::call::next_chunk;
use super::page::Header;
use super::{Cluster, Error, Mirror, Problem, Query, Summary};
use crate::model::{Kind, Meta, Ref};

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

/// What a watch has learnt of one object.
pub struct Change<'a, T, S> {
    pub object: Ref,
    /// None if it has gone.
    pub now: Option<&'a T>,
    /// What the mirror had of it, and has now.
    pub was: Option<S>,
    pub is: Option<S>,
    /// It comes from a list of everything, so thousands more may follow at once.
    pub is_listed: bool,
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
    /// Fills a mirror with the summary of each object that has one, and reports every change. It never returns.
    pub async fn follow<T: DeserializeOwned + AsRef<Meta>, S: Summary>(
        &self,
        mirror: &Mirror<S>,
        summarize: impl Fn(&T) -> Option<S> + Sync,
        mut changed: impl FnMut(Change<T, S>) + Send,
    ) {
        let (cluster, query, mut version) = (self.lenient(), &mirror.query, String::new());
        let mut see = |object: Ref, now: Option<&T>, is_listed: bool| {
            let is = now.and_then(&summarize);
            let was = mirror.update(&object, |_| is.clone());
            changed(Change { object, now, was, is, is_listed });
        };
        let length = watch_length(query.kind);
        let heard = || mirror.trust_until(Instant::now() + length + OVERDUE);
        let (mut failures, mut check_at) = (0u32, Instant::now() + CHECK_VERSION_EVERY);
        loop {
            let started = Instant::now();
            let round = async {
                if check_at <= started && !version.is_empty() {
                    // After etcd is restored from a backup, a watch from a later version stays silent.
                    let number = |version: &str| version.parse::<u64>().ok();
                    if number(&cluster.current_version(query).await?) < number(&version) {
                        tracing::warn!(kind = query.kind.api().kind, "resource versions have gone back; listing again");
                        version.clear();
                    }
                    check_at = started + CHECK_VERSION_EVERY;
                }
                if version.is_empty() {
                    mirror.begin_list();
                    let mut see_listed = |item: T| see(item.as_ref().to_ref(query.kind), Some(&item), true);
                    version = cluster.visit(query, &mut see_listed).await?;
                    mirror.end_list().into_iter().for_each(|object| see(object, None, true));
                    heard();
                }
                let mut seen = |item: T, exists: bool| {
                    see(item.as_ref().to_ref(query.kind), exists.then_some(&item), false);
                };
                let watching = Instant::now();
                let result = cluster.watch(query, &mut version, &mut seen, &heard).await;
                if watching.elapsed() >= LONGEST_PAUSE {
                    failures = 0;
                }
                // Restoring etcd takes a restart of the API servers, which ends every watch out of its time.
                let is_on_time = (length..length + OVERDUE).contains(&watching.elapsed());
                if result.is_err() || !is_on_time {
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
        seen: &mut (dyn FnMut(T, bool) + Send),
        heard: &(dyn Fn() + Sync),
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
                        heard();
                    }
                }
            }
            heard();
            Ok(())
        };
        let (deadline, mut pool) = (Instant::now() + length + 2 * OVERDUE, self.shared.pool.renewals());
        tokio::select! {
            result = self.with_deadline(&call, deadline, events) => result,
            // Another call has met a silent connection, and this one may be as dead.
            _ = pool.changed() => Ok(()),
        }
    }

    /// Reports the object of one line of a watch, with whether it still exists, and returns the version to resume from.
    fn deliver<T: DeserializeOwned>(
        &self,
        kind: Kind,
        line: &[u8],
        seen: &mut (dyn FnMut(T, bool) + Send),
    ) -> Result<String, Problem> {
        let event: Event = serde_json::from_slice(line).map_err(|_| Problem::Undecodable)?;
        let text = event.object.get();
        let Header { metadata, code } = serde_json::from_str(text).map_err(|_| Problem::Undecodable)?;
        match (event.r#type, serde_json::from_str(text)) {
            ("ERROR", _) => return Err(Problem::from_status(code, None, text.as_bytes())),
            ("BOOKMARK", _) => {}
            (r#type, Ok(object)) => seen(object, r#type != "DELETED"),
            (_, Err(_)) => self.skip(kind, &metadata)?,
        }
        Ok(metadata.resource_version)
    }
}
