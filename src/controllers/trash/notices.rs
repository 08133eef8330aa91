//! Tells a team before it loses a disk: that its claim now runs on another, and that the old one is about to expire. A
//! disk whose application has run on another is also marked as superseded.

use std::time::Duration;

use jiff::Timestamp;

use crate::cluster::{Change, Error};
use crate::controllers::SOON;
use crate::controllers::mirrors::{ClaimSummary, Mirrors};
use crate::controllers::queue::{self, Requeue, WorkQueue};
use crate::controllers::repair::{HAZARD_EVENT_EVERY, report_hazard};
use crate::model::entry::Phase;
use crate::model::text::digest;
use crate::model::units::{show_time, until};
use crate::model::{Claim, Entry, KeptVolume, Kind, Meta, Ref, Volume};
use crate::policy::hazards::replacement::{self, Replacement};
use crate::policy::hazards::{Hazard, HazardKind};
use crate::policy::restore::automatic;
use crate::policy::trash::lifecycle::{self, Next};
use crate::policy::{Facts, Known, if_readable, owners};
use crate::report::audit::AuditRecord;
use crate::report::{Event, HOLDFAST};
use crate::trash::{Cause, Server};

/// A disk that is kept for less is a preview's or a build's, and raises no alert. Nor does a loss that was typed.
const WORTH_AN_ALERT: Duration = Duration::from_hours(24);

pub struct Notices<'a> {
    server: &'a Server,
    queue: WorkQueue<State>,
    mirrors: &'a Mirrors,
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
    can_be_superseded: bool,
    is_replaced: bool,
    is_expiring: bool,
}

impl queue::State for State {
    fn group(&self, _: &Ref) -> Option<u64> {
        self.claim.map(digest)
    }

    fn stays_queued(&self) -> bool {
        self.warn_at.is_some() || self.claim.is_some()
    }
}

/// When the last quarter of its time begins, or its last day.
fn warn_at(entry: &Entry) -> Option<Timestamp> {
    entry.expires_at()?.checked_sub((entry.record.retention() / 4).min(Duration::from_hours(24))).ok()
}

fn is_bound(claim: &Option<ClaimSummary>) -> bool {
    claim.as_ref().is_some_and(ClaimSummary::is_staying)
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
    pub fn new(server: &'a Server, mirrors: &'a Mirrors) -> Self {
        Self { server, queue: WorkQueue::new("notices", 0.5), mirrors }
    }

    pub fn on_claim(&self, Change { object, was, is, .. }: &Change<Claim, ClaimSummary>) {
        if is_bound(was) != is_bound(is) {
            self.queue.requeue_group(digest(object), SOON, |_, state| state.is_replaced != is_bound(is));
        }
    }

    pub fn on_volume(&self, object: &Ref, volume: Option<&Volume>) {
        let is_followed = |entry: &Entry| entry.expires_at().is_some() || entry.phase() == Phase::Retained;
        let Some(entry) = volume.and_then(Entry::of).filter(is_followed) else { return self.queue.forget(object) };
        let is_lost = entry.is_lost();
        self.queue.track(object, |state| {
            let claim = state.successor.as_deref().cloned().unwrap_or_else(|| entry.claim());
            let wait = warn_at(&entry).map(|at| until(at, self.server.now()));
            let is_loud = is_lost && !entry.record.typed && entry.record.retention() >= WORTH_AN_ALERT;
            *state = State {
                warn_at: warn_at(&entry),
                claim: is_lost.then(|| digest(&claim)),
                successor: state.successor.take(),
                alerts_in: is_loud.then(|| entry.record.claim.namespace.as_str().into()),
                can_be_superseded: entry.can_be_superseded(),
                is_replaced: state.is_replaced && is_lost,
                is_expiring: wait == Some(Duration::ZERO),
            };
            let is_due = state.is_expiring || (is_lost && is_bound(&self.mirrors.claims.get(&claim)));
            Some(if is_due { Requeue::InTurn } else { wait.map_or(Requeue::Never, Requeue::At) })
        });
        // The claim that superseded a disk may have come and gone while no replica was up.
        if self.server.reader.volumes.kept_for(&entry.claim()).len() > 1 {
            self.queue.requeue_group(digest(entry.claim()), SOON, |_, state| state.can_be_superseded);
        }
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
        let Some(entry) = cluster.get::<Volume>(object).await?.as_ref().and_then(Entry::of) else {
            *state = State::default();
            return Ok(Requeue::Never);
        };
        let wait = warn_at(&entry).map(|at| until(at, cluster.now()));
        state.is_expiring = wait == Some(Duration::ZERO);
        if state.is_expiring && cluster.served(Kind::KeptVolume).await?.is_some() {
            let view: Option<KeptVolume> =
                cluster.get(&Kind::KeptVolume.named(&entry.record.claim.namespace, &object.name)).await?;
            if let Some(view) = view {
                announce(self.server, &view.metadata, &entry, true);
            }
        }
        let (claim, facts) =
            (state.successor.as_deref().cloned().unwrap_or_else(|| entry.claim()), &mut Facts::default());
        state.is_replaced = entry.is_lost() && self.report_replacement(&entry, &claim, facts).await?;
        if entry.can_be_superseded() {
            self.mark_if_superseded(&entry, facts).await?;
        }
        let again = [state.is_replaced.then_some(HAZARD_EVENT_EVERY + SOON), wait.filter(|_| !state.is_expiring)];
        Ok(again.into_iter().flatten().min().map_or(Requeue::Never, Requeue::At))
    }

    async fn mark_if_superseded(&self, entry: &Entry, facts: &mut Facts) -> Result<(), Error> {
        let trash = self.server.trash(HOLDFAST, Cause::Controller);
        if let Some(uid) = trash.reader.answer(facts, |facts| automatic::superseding_claim(facts, entry)).await?
            && let Next::Write(write, step) = trash.decide(&entry.volume, lifecycle::Event::Supersede(&uid)).await?
        {
            trash.write(&entry.volume, &write, step).await?;
        }
        Ok(())
    }

    /// Records an Event if the claim has a new disk in place of the entry's. Returns whether that is a hazard.
    async fn report_replacement(&self, entry: &Entry, object: &Ref, facts: &mut Facts) -> Result<bool, Error> {
        let context = self.server.trash(HOLDFAST, Cause::Controller).context(None);
        let question = |facts: &Facts| {
            let Some(found) = replacement::check(facts, entry, object, context)? else {
                return Ok((Vec::new(), false));
            };
            Ok((on_each_object(facts, entry, &found)?, !found.is_harmless))
        };
        let (hazards, is_harmful) = self.server.reader.answer(facts, question).await?;
        for hazard in &hazards {
            report_hazard(self.server, hazard).await?;
        }
        Ok(is_harmful)
    }
}

/// The hazard once for each object that gets its Event: the new claim and its workloads, or only the old volume if the
/// claim's team must not learn of that.
fn on_each_object(facts: &Facts, entry: &Entry, replacement: &Replacement) -> Known<Vec<Hazard>> {
    let Replacement { hazard, is_harmless, is_private } = replacement;
    let on = |kind: Kind, meta: &Meta, relation: &str| Hazard {
        object: meta.to_ref(kind),
        uid: meta.uid.clone(),
        outcome: format!("{relation} {}: {}", hazard.object, hazard.outcome),
        ..hazard.clone()
    };
    if *is_private {
        return Ok(vec![on(Kind::Volume, &entry.volume.metadata, "it was not given to")]);
    }
    let claim = facts.claim(&hazard.object)?.filter(|_| !is_harmless);
    let wants = claim.map(|claim| if_readable(owners::workloads_wanting(facts, claim))).transpose()?.flatten();
    let tops = wants.iter().flatten().filter_map(|want| want.lineage.workloads.last());
    Ok(tops.map(|top| on(top.kind, &top.metadata, "it uses")).chain([hazard.clone()]).collect())
}
