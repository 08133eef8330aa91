//! Who deleted each disk that had lived for a day, and how it ended, kept for 90 days in Holdfast's namespace.
//!
//! Each week has a ConfigMap of audit records, and the week that comes 14 weeks later takes it over.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::audit::AuditRecord;
use crate::cluster::{Cluster, Error};
use crate::model::record::checksum;
use crate::model::text::clip;
use crate::model::units::until;
use crate::model::{Decision, Kind, Meta, keys};
use crate::policy::trash::fate::DiskFate;
use crate::policy::trash::lifecycle::TrashStep;

/// A younger disk is a preview's or a build's.
const LEAST_AGE: Duration = Duration::from_hours(24);
/// The chart lists as many names.
const WEEKS: i64 = 14;
const WEEK_SECONDS: i64 = 7 * 24 * 3600;
/// A ConfigMap holds 1 MiB.
const WEEK_BYTES: usize = 900_000;
const QUEUE: usize = 1024;
/// A namespace's disks go together, and are written together.
const GATHER: Duration = Duration::from_secs(1);
const ATTEMPTS: u32 = 6;
const ENDINGS: [TrashStep; 4] = [TrashStep::Expire, TrashStep::Purge, TrashStep::Finish, TrashStep::Drop];

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Week {
    metadata: Meta,
    data: BTreeMap<String, String>,
}

impl Week {
    pub fn records(&self) -> impl Iterator<Item = AuditRecord<'static>> {
        self.data.values().filter_map(|line| serde_json::from_str(line).ok())
    }

    /// The patch that adds what is new, as far as it fits, and drops what is of an earlier week.
    fn patch(&self, week: i64, lines: &[(String, String)]) -> Value {
        let is_current = self.metadata.annotation(keys::HISTORY_WEEK) == Some(&week.to_string());
        let (kept, dropped): (Vec<_>, Vec<_>) = self.data.iter().partition(|_| is_current);
        let mut bytes: usize = kept.iter().map(|(key, line)| key.len() + line.len()).sum();
        let mut data: BTreeMap<&String, Option<&String>> = dropped.into_iter().map(|(key, _)| (key, None)).collect();
        for (key, line) in lines {
            bytes += key.len() + line.len();
            if bytes > WEEK_BYTES {
                tracing::warn!("this week's history is full, so only the log has the rest");
                break;
            }
            data.insert(key, Some(line));
        }
        json!({"metadata": {"annotations": {keys::HISTORY_WEEK: week.to_string()}}, "data": data})
    }
}

pub struct History(mpsc::Sender<(String, String)>);

impl History {
    pub fn start(cluster: Cluster) -> Self {
        let (queue, mut queued) = mpsc::channel(QUEUE);
        tokio::spawn(async move {
            while let Some(first) = queued.recv().await {
                tokio::time::sleep(GATHER).await;
                let lines: Vec<_> = [first].into_iter().chain(std::iter::from_fn(|| queued.try_recv().ok())).collect();
                for attempt in 1..=ATTEMPTS {
                    match write(&cluster, &lines).await {
                        Ok(()) => break,
                        Err(error) if attempt == ATTEMPTS => tracing::warn!("the history lacks some records: {error}"),
                        Err(_) => tokio::time::sleep(GATHER * attempt).await,
                    }
                }
            }
        });
        Self(queue)
    }

    /// Queues a line of the log, if it tells how a disk ended. A kept disk's deletion comes from its record instead,
    /// which names the person where the log has a controller.
    pub(super) fn note_if_ending(&self, record: &AuditRecord) {
        let is_unkept = record.operation == "DELETE"
            && record.decision != Decision::Deny
            && record.volume.as_ref().is_some_and(|volume| volume.fate != DiskFate::Kept.as_str());
        let is_step = record.operation == "TRASH" && ENDINGS.iter().any(|step| record.rules == [step.as_str()]);
        if (is_unkept || is_step) && !record.dry_run {
            self.note(record);
        }
    }

    /// Queues a record, if its disk is old enough.
    pub fn note(&self, record: &AuditRecord) {
        let made_at = record.volume.as_ref().and_then(|volume| volume.created_at);
        if made_at.is_none_or(|made_at: Timestamp| until(record.time, made_at) < LEAST_AGE) {
            return;
        }
        // Replicas that see the same thing choose the same key.
        let step = record.rules.first().filter(|_| record.operation == "TRASH");
        let key = checksum(&format!("{} {step:?} {:?}", record.object_uid, step.map(|_| &record.claims)));
        let line = json!(AuditRecord { message: clip(&record.message, 200), caller: None, ..record.clone() });
        if self.0.try_send((key, line.to_string())).is_err() {
            tracing::warn!("too much history is waiting; dropped a record");
        }
    }
}

async fn write(cluster: &Cluster, lines: &[(String, String)]) -> Result<(), Error> {
    let week = cluster.now().as_second() / WEEK_SECONDS;
    let object = Kind::ConfigMap.named(cluster.default_namespace(), &format!("holdfast-history-{}", week % WEEKS));
    let stored: Week = cluster.ensure(&object, json!({"labels": {keys::HISTORY: "true"}})).await?;
    cluster.patch(Kind::ConfigMap, &stored.metadata, stored.patch(week, lines)).await.map(drop)
}

#[test]
fn a_week_takes_over_from_an_earlier_one_and_holds_no_more_than_its_bound() {
    let mut stored = Week { data: [("old".into(), "x".repeat(WEEK_BYTES - 10))].into(), ..Week::default() };
    stored.metadata.annotations.insert(keys::HISTORY_WEEK.into(), "1".into());
    let lines = [("a".into(), "fits".into()), ("b".into(), "does not".into())];
    assert_eq!(stored.patch(1, &lines)["data"], json!({"a": "fits"}));
    assert_eq!(stored.patch(1 + WEEKS, &lines)["data"], json!({"old": null, "a": "fits", "b": "does not"}));
}
