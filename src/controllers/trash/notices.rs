//! Tells a team before it loses a disk: that its claim now runs on another, and that the old one is about to expire.

use std::cell::RefCell;
use std::collections::HashSet;
use std::time::Duration;

use jiff::Timestamp;

use crate::cluster::{Error, WatchEvent};
use crate::controllers::SOON;
use crate::controllers::queue::{self, Requeue, WorkQueue};
use crate::controllers::repair::{HAZARD_EVENT_EVERY, report_hazard};
use crate::model::text::digest;
use crate::model::units::{show_time, until};
use crate::model::{Claim, Entry, KeptVolume, Kind, Meta, Ref, Volume};
use crate::policy::hazards::{Hazard, HazardKind, replacement};
use crate::policy::{Facts, if_readable, owners};
use crate::report::Event;
use crate::report::audit::AuditRecord;
use crate::trash::Server;

/// A disk that is kept for less is a preview's or a build's, and raises no alert.
const WORTH_AN_ALERT: Duration = Duration::from_hours(24);

pub struct Notices<'a> {
    server: &'a Server,
    queue: WorkQueue<State>,
    /// Digests of the names of the claims that have a volume.
    bound: RefCell<HashSet<u64>>,
}

#[derive(Clone, Default, PartialEq)]
struct State {
    /// None unless its clock is running.
    warn_at: Option<Timestamp>,
    /// A digest of its claim's name, if its disk would be missed.
    claim: Option<u64>,
    /// The claim that has taken its claim's place under another name.
    successor: Option<Box<Ref>>,
    /// Its claim's namespace, if it counts for the alerts.
    alerts_in: Option<Box<str>>,
    is_replaced: bool,
    is_expiring: bool,
}

impl queue::State for State {
    fn group(&self, _: &Ref) -> Option<u64> {
        self.claim.map(digest)
    }

    fn stays_queued(&self) -> bool {
        self.warn_at.is_some()
    }
}

/// When the last quarter of its time begins, or its last day.
fn warn_at(entry: &Entry) -> Option<Timestamp> {
    entry.expires_at()?.checked_sub((entry.record.retention() / 4).min(Duration::from_hours(24))).ok()
}

/// Records on a KeptVolume that its disk has entered the trash, or is about to expire.
pub fn announce(server: &Server, view: &Meta, entry: &Entry, is_expiring: bool) {
    let (object, record) = (&view.to_ref(Kind::KeptVolume), &entry.record);
    let message = &format!(
        "{} was deleted by {}, and its disk is destroyed at {}; to undo: holdfast restore {} --since {}",
        entry.claim(),
        record.kept_by,
        entry.expires_at().map(show_time).unwrap_or_default(),
        entry.claim().args(),
        show_time(record.kept_at)
    );
    let (reason, window) = (if is_expiring { "DiskExpiring" } else { "DiskKept" }, record.retention() / 4);
    let (uid, is_warning) = (&view.uid, is_expiring);
    let event = Event { object, uid, reason, is_warning, user: "", message, window };
    server.report.events.record_with(&event, &AuditRecord::of_deletion(entry));
}

impl<'a> Notices<'a> {
    pub fn new(server: &'a Server) -> Self {
        Self { server, queue: WorkQueue::new("notices", 0.5), bound: RefCell::default() }
    }

    pub fn on_claim(&self, claim: &Claim, exists: bool) {
        let (name, mut bound) = (digest(claim.to_ref()), self.bound.borrow_mut());
        let is_bound = exists && claim.volume().is_some() && !claim.metadata.is_terminating();
        let is_news = if is_bound { bound.insert(name) } else { bound.remove(&name) };
        if is_news {
            self.queue.requeue_group(name, SOON, |_, state| state.is_replaced != is_bound);
        }
    }

    pub fn on_volume(&self, event: &WatchEvent<Volume>) {
        let Some((volume, exists)) = event.object() else { return self.queue.on_list(event, Requeue::InTurn) };
        let Some(entry) = Entry::of(volume).filter(|entry| exists && entry.expires_at().is_some()) else {
            return self.queue.forget(&volume.to_ref());
        };
        self.queue.track(&volume.to_ref(), |state| {
            let claim = state.successor.as_deref().map_or_else(|| digest(entry.claim()), digest);
            let wait = until(warn_at(&entry)?, self.server.now());
            let is_suspect = replacement::is_suspect(&entry);
            let is_loud = is_suspect && entry.record.retention() >= WORTH_AN_ALERT;
            *state = State {
                warn_at: warn_at(&entry),
                claim: is_suspect.then_some(claim),
                successor: state.successor.take(),
                alerts_in: is_loud.then(|| entry.record.claim.namespace.as_str().into()),
                is_replaced: state.is_replaced && is_suspect,
                is_expiring: wait.is_zero(),
            };
            let is_due = wait.is_zero() || (is_suspect && self.bound.borrow().contains(&claim));
            Some(if is_due { Requeue::InTurn } else { Requeue::At(wait) })
        });
    }

    /// Takes note that the sweep found this kept volume's claim replaced by one of another name.
    pub fn on_successor(&self, volume: &Ref, claim: &Ref) {
        self.queue.track(volume, |state| {
            let is_news = state.successor.replace(claim.clone().into()).as_deref() != Some(claim);
            state.claim = Some(digest(claim));
            is_news.then_some(Requeue::InTurn)
        });
    }

    pub async fn run(&self) {
        let metrics = &self.server.report.metrics;
        let set_gauges = |states: &[State]| {
            let namespaces = |holds: fn(&State) -> bool| {
                states.iter().filter(move |state| holds(state)).filter_map(|state| state.alerts_in.as_deref())
            };
            metrics.set_alerts(namespaces(|state| state.is_replaced), namespaces(|state| state.is_expiring));
            let found = states.iter().filter(|state| state.is_replaced).map(|_| HazardKind::EmptyReplacement);
            metrics.set_hazards(&[HazardKind::EmptyReplacement], &found.collect::<Vec<_>>());
        };
        tokio::join!(
            self.queue.run(async |volume, state| self.reconcile(volume, state).await),
            self.queue.report(|state| (state.is_replaced || state.is_expiring).then(|| state.clone()), set_gauges),
        );
    }

    async fn reconcile(&self, object: &Ref, state: &mut State) -> Result<Requeue, Error> {
        let cluster = &self.server.reader.cluster;
        let entry = cluster.get::<Volume>(object).await?.as_ref().and_then(Entry::of);
        let Some((wait, entry)) = entry.and_then(|entry| Some((until(warn_at(&entry)?, cluster.now()), entry))) else {
            *state = State::default();
            return Ok(Requeue::Never);
        };
        state.is_expiring = wait.is_zero();
        if state.is_expiring && cluster.served(Kind::KeptVolume).await?.is_some() {
            let view: Option<KeptVolume> =
                cluster.get(&Kind::KeptVolume.named(&entry.record.claim.namespace, &object.name)).await?;
            view.inspect(|view| announce(self.server, &view.metadata, &entry, true));
        }
        let claim = state.successor.as_deref().cloned().unwrap_or_else(|| entry.claim());
        state.is_replaced = replacement::is_suspect(&entry) && self.report_replacement(&entry, &claim).await?;
        let again = [state.is_replaced.then_some(HAZARD_EVENT_EVERY + SOON), (!state.is_expiring).then_some(wait)];
        Ok(again.into_iter().flatten().min().map_or(Requeue::Never, Requeue::At))
    }

    /// Records the hazard on the new claim and on its workloads, if there is one.
    async fn report_replacement(&self, entry: &Entry, object: &Ref) -> Result<bool, Error> {
        let question = |facts: &Facts| {
            let Some(claim) = facts.claim(object)? else { return Ok(Vec::new()) };
            let Some(hazard) = replacement::check(facts, entry, object, &self.server.config)? else {
                return Ok(Vec::new());
            };
            let wants = if_readable(owners::workloads_wanting(facts, claim))?.unwrap_or_default();
            let on_workloads = wants.iter().filter_map(|want| want.lineage.workloads.last()).map(|top| Hazard {
                object: top.to_ref(),
                uid: top.metadata.uid.clone(),
                outcome: format!("it uses {}: {}", claim.to_ref(), hazard.outcome),
                ..hazard.clone()
            });
            Ok(on_workloads.chain([hazard.clone()]).collect())
        };
        let hazards: Vec<Hazard> = self.server.reader.ask(question).await?;
        for hazard in &hazards {
            report_hazard(self.server, hazard).await?;
        }
        Ok(!hazards.is_empty())
    }
}
