//! Kubernetes Events, throttled: a controller that retries a refused request must not flood etcd.

use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{MissedTickBehavior, interval};

use super::Throttle;
use super::audit::AuditRecord;
use crate::cluster::{Cluster, Error, unless};
use crate::model::record::checksum;
use crate::model::text::{clip, printable};
use crate::model::units::show_time;
use crate::model::{Kind, Ref, keys};

const QUEUE: usize = 256;
/// The pause between two Events, which makes at most twenty a second.
const PACE: Duration = Duration::from_millis(50);
const NOTE_BYTES: usize = 1024;

pub struct Event<'a> {
    pub object: &'a Ref,
    pub uid: &'a str,
    pub reason: &'a str,
    pub is_warning: bool,
    /// Who caused it; empty for what Holdfast found or did by itself.
    pub user: &'a str,
    pub message: &'a str,
    /// The same object, reason and user give one Event in this time.
    pub window: Duration,
}

enum Job {
    Write {
        namespace: String,
        event: Value,
    },
    /// A marker in the queue, which is dropped once every Event before it is written.
    Marker {
        _done: oneshot::Sender<()>,
    },
}

pub struct Events {
    queue: mpsc::Sender<Job>,
    recent: Throttle,
    dropped: Counter,
    cluster: Cluster,
}

impl Events {
    pub fn start(cluster: Cluster, dropped: Counter) -> Self {
        let (queue, mut queued) = mpsc::channel(QUEUE);
        let (failed, writer) = (dropped.clone(), cluster.clone());
        tokio::spawn(async move {
            let mut pace = interval(PACE);
            pace.set_missed_tick_behavior(MissedTickBehavior::Delay);
            while let Some(job) = queued.recv().await {
                let Job::Write { namespace, event } = job else { continue };
                pace.tick().await;
                if let Err(error) = unless(Error::is_stale, writer.create(Kind::Event, &namespace, event).await) {
                    tracing::warn!("{error}");
                    failed.inc();
                }
            }
        });
        Self { queue, recent: Throttle::default(), dropped, cluster }
    }

    /// Queues an Event, unless the same one was recorded within its window.
    pub fn record(&self, event: &Event) {
        self.enqueue(event, None);
    }

    /// The same for an Event that carries its audit record, since a replica's log goes with the replica.
    pub fn record_with(&self, event: &Event, record: &AuditRecord) {
        self.enqueue(event, Some(record));
    }

    fn enqueue(&self, event: &Event, record: Option<&AuditRecord>) {
        let Event { object, uid, reason, user, window, .. } = *event;
        if !self.recent.allows((uid, reason, user), window) {
            return;
        }
        let now = self.cluster.now();
        // Replicas that see the same thing choose the same name, so the API server keeps one.
        let period = now.as_second().unsigned_abs() / window.as_secs().max(1);
        let name = format!("holdfast.{}", checksum(&format!("{uid}/{reason}/{user}/{period}")));
        let note = if user.is_empty() { event.message.into() } else { format!("{user}: {}", event.message) };
        let api = object.kind.api();
        // kubectl finds an object's Events by its kind, name and UID, whatever the version.
        let version = if api.version.is_empty() { format!("{}/", api.group) } else { api.version.into() };
        let body = json!({
            "metadata": {"name": name, "annotations": record.map(|record| json!({keys::AUDIT_RECORD: record.for_event()}))},
            "involvedObject": {
                "apiVersion": version, "kind": api.kind, "namespace": object.namespace, "name": object.name, "uid": uid,
            },
            "type": if event.is_warning { "Warning" } else { "Normal" },
            "reason": reason,
            "message": clip(&printable(&note), NOTE_BYTES),
            "source": {"component": "holdfast"},
            "reportingComponent": "holdfast",
            "firstTimestamp": show_time(now),
            "lastTimestamp": show_time(now),
            "count": 1,
        });
        let namespace = if object.namespace.is_empty() { "default" } else { &object.namespace };
        if self.queue.try_send(Job::Write { namespace: namespace.into(), event: body }).is_err() {
            tracing::warn!("too many Events are waiting; dropped one");
            self.dropped.inc();
        }
    }

    /// Waits for the Events recorded so far.
    pub async fn finish(&self) {
        let (_done, written) = oneshot::channel();
        let _ = self.queue.send(Job::Marker { _done }).await;
        let _ = written.await;
    }
}
