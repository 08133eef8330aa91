//! The repair loop. Watches only name suspects; each is then examined by live reads, and again on a timer,
//! until it is clear. So a missed event delays nothing for long, and any number of replicas can run it.

mod claims;
mod queue;
pub mod scan;
mod sets;
mod volumes;

use std::sync::Arc;
use std::time::Duration;

use self::queue::WorkQueue;
use crate::cluster::{Error, Query, WatchEvent};
use crate::facts::Reader;
use crate::model::{Claim, Config, Kind, Mode, PartialObject, Ref, Volume, Workload, keys};
use crate::policy::hazard::Hazard;
use crate::report::audit::AuditRecord;
use crate::report::{Event, Report};

/// An Event lasts an hour, so a lasting hazard always has one.
const HAZARD_EVENT_EVERY: Duration = Duration::from_secs(1800);
const SOON: Duration = Duration::from_secs(1);

pub struct Repair {
    reader: Reader,
    config: Arc<Config>,
    report: Arc<Report>,
    sets: WorkQueue<sets::State>,
    unbound: WorkQueue<claims::Unbound>,
    terminating: WorkQueue<claims::Terminating>,
    kept: WorkQueue<volumes::State>,
    sweep: tokio::sync::Notify,
}

impl Repair {
    pub async fn run(reader: Reader, config: Arc<Config>, report: Arc<Report>) {
        let (sets, unbound, terminating, kept, sweep) = Default::default();
        let repair = Self { reader, config, report, sets, unbound, terminating, kept, sweep };
        let cluster = &repair.reader.cluster;
        let all = |kind: Kind| Query::new(kind, "");
        let (sets, claims, volumes) = (all(Kind::StatefulSet), all(Kind::Claim), all(Kind::Volume));
        let nodes = all(Kind::Node).metadata_only();
        tokio::join!(
            cluster.watch_forever(&sets, |seen| repair.on_set(seen)),
            cluster.watch_forever(&claims, |seen| repair.on_claim(seen)),
            cluster.watch_forever(&volumes, |seen| repair.on_volume(seen)),
            cluster.watch_forever(&nodes, |seen| repair.on_node(seen)),
            repair.run_set_queue(),
            repair.run_unbound_queue(),
            repair.run_terminating_queue(),
            repair.run_trash_queue(),
            repair.sweep_volumes(),
        );
    }

    fn on_set(&self, seen: WatchEvent<Workload>) {
        match seen {
            WatchEvent::Present(set) if set.is_short_of_pods() => self.sets.enqueue(set.to_ref(), 2 * SOON),
            WatchEvent::Present(set) | WatchEvent::Deleted(set) => self.sets.requeue(&set.to_ref(), SOON),
            WatchEvent::Listed => {}
        }
    }

    fn on_claim(&self, seen: WatchEvent<Claim>) {
        match seen {
            WatchEvent::Present(claim) if claim.metadata.is_terminating() => {
                self.terminating.enqueue(claim.to_ref(), claims::SETTLE);
            }
            WatchEvent::Present(claim) if claim.awaited_node().is_some() => self.unbound.enqueue(claim.to_ref(), SOON),
            WatchEvent::Present(_) => {}
            WatchEvent::Deleted(claim) => {
                self.terminating.requeue(&claim.to_ref(), SOON);
                self.sets.requeue_where(SOON, |set, _| set.namespace == claim.metadata.namespace);
            }
            WatchEvent::Listed => self.sets.requeue_where(SOON, |_, _| true),
        }
    }

    fn on_volume(&self, seen: WatchEvent<Volume>) {
        match seen {
            WatchEvent::Present(volume) if volume.metadata.annotation(keys::TRASH_RECORD).is_some() => {
                self.kept.enqueue(volume.to_ref(), Duration::ZERO);
            }
            WatchEvent::Present(volume) | WatchEvent::Deleted(volume) => {
                self.kept.requeue(&volume.to_ref(), Duration::ZERO);
                if volume.metadata.is_terminating() && volume.status.phase == "Bound" {
                    self.sweep.notify_one();
                }
            }
            WatchEvent::Listed => self.kept.requeue_where(SOON, |_, _| true),
        }
    }

    fn on_node(&self, seen: WatchEvent<PartialObject>) {
        match seen {
            WatchEvent::Present(node) => {
                self.unbound.requeue_where(Duration::ZERO, |_, state| state.misses(&node.metadata.name))
            }
            WatchEvent::Deleted(_) | WatchEvent::Listed => {
                self.unbound.requeue_where(Duration::ZERO, |_, _| true);
                self.sweep.notify_one();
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
        if self.acting_mode(&hazard.home).await?.is_some() {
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

    /// `claim` is the one that it was about, if the hazard is another object's.
    fn record_repair(&self, hazard: &Hazard, claim: Option<Ref>, mode: Mode, message: &str) {
        let (name, object, uid) = (hazard.hazard.as_str(), &hazard.object, &hazard.uid);
        self.report.metrics.count_repair(hazard.hazard);
        self.record_action(Action { operation: "REPAIR", name, object, uid, claim, mode, message });
    }

    /// Leaves an audit record and an Event for something that Holdfast did by itself.
    fn record_action(&self, action: Action) {
        let Action { object, uid, message, .. } = action;
        self.report.audit.write(&AuditRecord {
            object_uid: uid.into(),
            rules: vec![action.name.into()],
            claims: action.claim.map(|claim| format!("{}/{}", claim.namespace, claim.name)).into_iter().collect(),
            message: message.into(),
            ..AuditRecord::new(action.operation, object, "holdfast", action.mode)
        });
        let reason = event_reason(&format!("{}-{}", action.operation.to_lowercase(), action.name));
        let event = Event { object, uid, reason: &reason, is_warning: false, user: "", message, window: SOON };
        self.report.events.record(&event);
    }
}

struct Action<'a> {
    /// `REPAIR` or `TRASH`.
    operation: &'static str,
    name: &'static str,
    object: &'a Ref,
    uid: &'a str,
    claim: Option<Ref>,
    mode: Mode,
    message: &'a str,
}

/// `doomed-claim` becomes `DoomedClaim`.
fn event_reason(name: &str) -> String {
    let words = name.split('-').filter_map(|word| word.split_at_checked(1));
    words.map(|(initial, rest)| initial.to_uppercase() + rest).collect()
}
