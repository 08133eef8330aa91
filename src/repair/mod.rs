//! The repair loop. Watches only name suspects; each is then examined by live reads, and again on a timer,
//! until it is clear. So a missed event delays nothing for long, and any number of replicas can run it.

mod coverage;
mod leaving;
mod protected;
mod queue;
mod released;
pub mod scan;
mod sets;
mod sweep;
mod terminating;
mod trash;
mod unbound;
mod views;

use std::sync::Mutex;
use std::time::Duration;

use futures::future::join_all;
use tokio::sync::Notify;

use self::queue::WorkQueue;
use self::released::Released;
use self::views::{Index, Watch};
use crate::cluster::{Error, Query, WatchEvent};
use crate::facts::Reader;
use crate::model::units::{after, until};
use crate::model::workload::WorkloadFields;
use crate::model::{Claim, Config, Entry, Kind, Mode, PartialObject, Ref, Volume, keys};
use crate::policy::hazards::Hazard;
use crate::report::{Actor, Event, HOLDFAST, Report, Throttle, event_reason};
use crate::trash::{Replica, asking};

/// An Event lasts an hour, so a lasting hazard always has one.
const HAZARD_EVENT_EVERY: Duration = Duration::from_secs(1800);
/// The rate of a queue that never asks for a routine look.
const NO_ROUTINE: f64 = 1.0;
const SOON: Duration = Duration::from_secs(1);

pub struct Repair<'a> {
    replica: &'a Replica,
    reader: &'a Reader,
    config: &'a Config,
    report: &'a Report,
    sets: WorkQueue<sets::State>,
    unbound: WorkQueue<unbound::State>,
    terminating: WorkQueue<terminating::State>,
    protected: WorkQueue<()>,
    kept: WorkQueue<trash::State>,
    released: Released,
    expired: WorkQueue<()>,
    leaving: WorkQueue<()>,
    views: WorkQueue<views::State>,
    keep_requests: WorkQueue<()>,
    view_index: Mutex<views::Index>,
    labelled: protected::Labelled,
    nodes: unbound::Nodes,
    /// What is done once: the record of a claim's missed keep, and the look at a terminating namespace.
    once: Throttle,
    sweep: Notify,
}

impl<'a> Repair<'a> {
    /// The queues' rates add up to under five reads a second, however much there is that cannot be repaired.
    fn new(replica: &'a Replica) -> Self {
        Self {
            replica,
            reader: &replica.reader,
            config: &replica.config,
            report: &replica.report,
            sets: WorkQueue::new(3.0),
            unbound: WorkQueue::new(0.5),
            terminating: WorkQueue::new(0.5),
            kept: WorkQueue::new(0.5),
            protected: WorkQueue::new(NO_ROUTINE),
            released: Released::default(),
            expired: WorkQueue::new(NO_ROUTINE),
            leaving: WorkQueue::new(NO_ROUTINE),
            views: WorkQueue::new(NO_ROUTINE),
            keep_requests: WorkQueue::new(NO_ROUTINE),
            view_index: Mutex::default(),
            labelled: protected::Labelled::default(),
            nodes: unbound::Nodes::default(),
            once: Throttle::default(),
            sweep: Notify::new(),
        }
    }

    pub async fn run(replica: &'a Replica) {
        let repair = Self::new(replica);
        let cluster = &repair.reader.cluster;
        let [sets, claims, volumes, views] =
            [Kind::StatefulSet, Kind::Claim, Kind::Volume, Kind::KeptVolume].map(|kind| Query::new(kind, ""));
        let [nodes, namespaces] = [Kind::Node, Kind::Namespace].map(|kind| Query::new(kind, "").metadata_only());
        tokio::join!(
            cluster.watch_forever(&sets, |event| repair.on_set(event)),
            cluster.watch_forever(&claims, |event| repair.on_claim(event)),
            cluster.watch_forever(&volumes, |event| repair.on_volume(event)),
            cluster.watch_forever(&nodes, |event| repair.on_node(event)),
            cluster.watch_forever(&namespaces, |event| repair.on_namespace(event)),
            cluster.watch_forever(&views, |event| repair.index_views(Watch::Views, &event, Index::see_view)),
            join_all(repair.reader.kinds().iter().map(|kind| repair.watch_protected(*kind))),
            repair.run_set_queue(),
            repair.run_unbound_queue(),
            repair.run_terminating_queue(),
            repair.run_protected_queue(),
            repair.run_trash_queue(),
            repair.released.run(|volume| repair.kept.enqueue(volume, Duration::ZERO)),
            repair.run_expiry_queue(),
            repair.run_leaving_queue(),
            repair.run_view_queue(),
            repair.run_keep_request_queue(),
            repair.run_sweeps(),
            repair.run_coverage(),
        );
    }

    fn on_set(&self, event: WatchEvent<WorkloadFields>) {
        let Some((set, exists)) = event.into_object() else { return };
        let set = set.of_kind(Kind::StatefulSet);
        self.on_labels(Kind::StatefulSet, &set.metadata, exists);
        match exists && set.is_short_of_pods() {
            true => self.sets.enqueue(set.to_ref(), 2 * SOON),
            false => self.sets.requeue(&set.to_ref(), SOON),
        }
    }

    fn on_claim(&self, event: WatchEvent<Claim>) {
        if matches!(event, WatchEvent::Listed) {
            self.sets.requeue_where(SOON, |_, _| true);
        }
        let Some((claim, exists)) = event.into_object() else { return };
        self.on_labels(Kind::Claim, &claim.metadata, exists);
        let is_awaited = |view: &Ref, target: &views::State| {
            target.as_ref() == Some(&claim.metadata.name) && view.namespace == claim.metadata.namespace
        };
        self.views.requeue_where(Duration::ZERO, is_awaited);
        if exists && asking::keep_request(&claim, self.reader.cluster.now()).is_some() {
            self.keep_requests.enqueue(claim.to_ref(), Duration::ZERO);
        }
        self.follow_unbound(&claim, exists);
        if !exists {
            let object = claim.to_ref();
            self.terminating.forget(&object, |hazards| !hazards.is_empty());
            self.sets.requeue_where(SOON, |set, state| state.may_wait_on(set, &object));
        } else if let Some(since) = claim.metadata.deletion_timestamp {
            self.terminating
                .enqueue(claim.to_ref(), until(after(since, terminating::SETTLE), self.reader.cluster.now()));
        } else if claim.is_bound() && self.labelled.may_cover(&claim.to_ref()) {
            self.protected.enqueue(claim.to_ref(), Duration::ZERO);
        }
    }

    fn on_volume(&self, event: WatchEvent<Volume>) {
        self.index_views(Watch::Volumes, &event, |index, volume, exists| {
            index.see_volume(volume, Entry::of(volume).filter(|_| exists).as_ref())
        });
        let (volume, exists) = match event {
            WatchEvent::Listing => return self.kept.update_all(|state| state.is_unlisted = true),
            WatchEvent::Listed => return self.kept.requeue_where(Duration::ZERO, |_, state| state.is_unlisted),
            WatchEvent::Present(volume) => (volume, true),
            WatchEvent::Deleted(volume) => (volume, false),
        };
        self.follow_kept(&volume, exists);
        if volume.metadata.annotation(keys::TRASH_RECORD).is_some() {
            return;
        }
        let Some(claim) = volume.spec.claim_ref.as_ref().filter(|_| volume.status.phase == "Bound") else { return };
        if volume.metadata.is_terminating() {
            self.sweep.notify_one();
        } else if volume.spec.policy.destroys() && self.labelled.may_cover(&claim.to_ref()) {
            self.protected.enqueue(claim.to_ref(), Duration::ZERO);
        }
    }

    fn on_namespace(&self, event: WatchEvent<PartialObject>) {
        self.index_views(Watch::Namespaces, &event, |index, namespace, exists| {
            index.see_namespace(&namespace.metadata, exists)
        });
        if let Some((namespace, exists)) = event.into_object() {
            self.on_labels(Kind::Namespace, &namespace.metadata, exists);
            if exists && namespace.metadata.is_terminating() {
                self.on_leaving(&namespace.metadata);
            }
        }
    }

    /// The mode of a namespace, if it lets Holdfast write there.
    async fn acting_mode(&self, namespace: &str) -> Result<Option<Mode>, Error> {
        let namespace: Option<PartialObject> = self.reader.cluster.get(&Kind::Namespace.global(namespace)).await?;
        let is_leaving = namespace.as_ref().is_some_and(|namespace| namespace.metadata.is_terminating());
        Ok(Some(self.config.mode_in(namespace.as_ref())).filter(|mode| mode.acts() && !is_leaving))
    }

    async fn report_hazard(&self, hazard: &Hazard) -> Result<(), Error> {
        if self.acting_mode(&hazard.namespace).await?.is_some() {
            self.report.events.record(&Event {
                object: &hazard.object,
                uid: &hazard.uid,
                reason: &event_reason(hazard.hazard.as_str()),
                is_warning: true,
                user: "",
                message: &format!("{}. Fix: {}", hazard.outcome, hazard.fix),
                window: HAZARD_EVENT_EVERY,
            });
        }
        Ok(())
    }

    /// Records a repair. `claim` is the one that it was about, if the hazard is another object's.
    fn record_repair(&self, hazard: &Hazard, claim: Option<Ref>, mode: Mode, message: &str) {
        self.report.record_repair(Actor { mode, ..self.replica.actor(HOLDFAST) }, hazard, claim.as_ref(), message);
    }
}
