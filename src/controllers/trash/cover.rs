//! Writes to each live claim's volume its *cover*: the backstop's mark and, for a protected claim, a trash record. A
//! volume that the backstop already holds is handed to [`Upkeep`].
//!
//! The mirrors tell what each volume has and what it should have. A volume is read only where the two differ.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::{LONGEST_WAIT, Upkeep};
use crate::cluster::{Change, Error, Query};
use crate::controllers::SOON;
use crate::controllers::mirrors::{ClaimSummary, Labelled, Mirrors, NamespaceSummary, WantedCover, facts_of};
use crate::controllers::queue::{self, Requeue, WorkQueue};
use crate::facts::{Carried, Live, VolumeSummary};
use crate::model::units::{Tally, until};
use crate::model::{Claim, Entry, Kind, Mark, Meta, PartialObject, Ref, Volume};
use crate::policy::trash::lifecycle::{Cover, Event, Next};
use crate::policy::{Facts, Need, Users};
use crate::trash::Server;

/// Each replica waits for a random part of this time, so that the first one's write spares the others theirs.
const SPREAD_MS: u64 = 4000;
/// The resync for a volume whose cover can change with no watch event: unlabelled workloads are not watched, and a
/// scope that was copied to a claim lapses.
const RESYNC: Requeue = Requeue::Resync { after: Duration::from_secs(600), reads: 8 };

pub struct Covers<'a> {
    upkeep: &'a Upkeep<'a>,
    mirrors: &'a Mirrors,
    /// Holds volumes to reconcile, and namespaces whose labels have changed.
    queue: WorkQueue<State>,
    random: RandomState,
}

#[derive(Clone, Default, PartialEq)]
struct State {
    /// It is reconciled now and then, even if it seems right.
    needs_resync: bool,
}

impl queue::State for State {}

/// A live volume beside what its claim calls for, which is None if the claim is gone.
struct Pair(Live, Option<WantedCover>);

impl Pair {
    fn is_held(&self) -> bool {
        self.1.is_none() && self.0.is_covered
    }

    fn needs_reconcile(&self) -> bool {
        match self {
            Self(live, Some(WantedCover::Known { carried, .. })) if live.destroys => live.carried != *carried,
            Self(live, Some(WantedCover::Known { .. })) => live.carried != Carried::default(),
            Self(_, wanted) => *wanted == Some(WantedCover::Unknown) || self.is_held(),
        }
    }

    /// Whether the claim's protection begins or ends. That is reconciled at once, ahead of any backlog.
    fn is_urgent(&self) -> bool {
        matches!(self, Self(live, Some(WantedCover::Known { carried, .. }))
            if carried.record.is_some() != live.carried.record.is_some())
    }

    fn is_uncovered(&self) -> bool {
        self.0.destroys && matches!(self.1, Some(WantedCover::Known { is_uncovered: true, .. }))
    }
}

impl<'a> Covers<'a> {
    pub fn new(upkeep: &'a Upkeep, mirrors: &'a Mirrors) -> Self {
        Self { upkeep, mirrors, queue: WorkQueue::new("cover", 0.5), random: RandomState::new() }
    }

    pub fn on_namespace(&self, Change { object, was, is, .. }: &Change<PartialObject, NamespaceSummary>) {
        if was.is_some() && is.is_some() && was != is {
            self.queue.enqueue(object, Duration::ZERO);
        }
    }

    pub fn on_workload<T>(&self, Change { object, was, is, .. }: &Change<T, Labelled>) {
        let protection = |labelled: &Option<Labelled>| labelled.and_then(|labelled| labelled.protection);
        if was != is {
            let within = if protection(was) == protection(is) { SOON } else { Duration::ZERO };
            self.queue.enqueue(&Kind::Namespace.global(&object.namespace), within);
        }
    }

    pub fn on_claim(&self, Change { was, is, is_listed, .. }: &Change<Claim, ClaimSummary>) {
        for claim in was.iter().chain(is) {
            self.compare(&Kind::Volume.global(&claim.volume), *is_listed);
        }
    }

    fn pair(&self, name: &str, volume: &VolumeSummary) -> Option<Pair> {
        let (live, claim) = (volume.live?, self.mirrors.claims.get_qualified(volume.claim.as_ref()?));
        let claim = claim.filter(|claim| claim.uid == live.claim_uid && *claim.volume == *name);
        Some(Pair(live, claim.map(|claim| claim.cover)))
    }

    /// Schedules a volume's reconcile if its cover may be wrong. One of a burst waits for its turn.
    pub fn compare(&self, object: &Ref, is_in_burst: bool) {
        let volumes = &self.upkeep.server.reader.volumes;
        if !volumes.has_listed() || !self.mirrors.claims.has_listed() {
            return;
        }
        let pair = volumes.get(object).and_then(|volume| self.pair(&object.name, &volume));
        let when = match pair.filter(Pair::needs_reconcile) {
            None if self.queue.has(object, |state| state.needs_resync) => return,
            None => return self.queue.forget(object),
            Some(pair) if pair.is_urgent() => Requeue::At(Duration::ZERO),
            // Someone could lift the backstop at any time, so a held volume does not wait behind a backlog of marks.
            Some(pair) if is_in_burst && !pair.is_held() => Requeue::InTurn,
            Some(_) => Requeue::At(Duration::from_millis(self.random.hash_one(Instant::now()) % SPREAD_MS)),
        };
        self.queue.track(object, |_| Some(when));
    }

    pub async fn run(&self) {
        let volumes = &self.upkeep.server.reader.volumes;
        tokio::join!(volumes.listed(), self.mirrors.claims.listed());
        volumes.names().iter().for_each(|volume| self.compare(volume, true));
        let reconcile = async |object: &Ref, state: &mut State| match object.kind {
            Kind::Namespace => self.predict_namespace(&object.name).await,
            _ => self.reconcile(object, state).await,
        };
        tokio::join!(self.queue.run(reconcile), self.report());
    }

    /// Keeps the gauges up to date, in a thousandth of the time at most.
    async fn report(&self) {
        let Server { reader, report, .. } = self.upkeep.server;
        loop {
            let started = Instant::now();
            let is_notable = |pair: &Pair| pair.is_held() || pair.is_uncovered();
            let pairs = reader.volumes.in_namespace("", |name, volume| self.pair(name, volume).filter(is_notable));
            let (held, uncovered): (Vec<Pair>, Vec<Pair>) = pairs.into_iter().partition(Pair::is_held);
            report.metrics.held_volumes.set(held.len() as i64);
            report
                .metrics
                .set_uncovered(uncovered.into_iter().map(|pair| Tally { count: 1, bytes: pair.0.bytes }).sum());
            sleep((started.elapsed() * 1000).clamp(2 * SOON, 30 * SOON)).await;
        }
    }

    async fn predict_namespace(&self, namespace: &str) -> Result<Requeue, Error> {
        let Server { reader, config, .. } = self.upkeep.server;
        let see = |claim: Claim| {
            let Some(predicted) = self.mirrors.summarize(&claim, config, reader.cluster.now()) else { return };
            let volume = Kind::Volume.global(&predicted.volume);
            // The watch may have shown the claim's deletion since this list began.
            self.mirrors.claims.update(&claim.to_ref(), |was| {
                was.map(|was| if was.uid == predicted.uid && was.is_staying() { predicted } else { was })
            });
            self.compare(&volume, true);
        };
        reader.cluster.lenient().for_each(&Query::new(Kind::Claim, namespace), see).await?;
        Ok(Requeue::Never)
    }

    async fn reconcile(&self, object: &Ref, state: &mut State) -> Result<Requeue, Error> {
        let trash = self.upkeep.trash();
        let (reader, now) = (trash.reader, trash.reader.cluster.now());
        let volume = reader.cluster.get::<Volume>(object).await?.filter(|volume| volume.status.phase == "Bound");
        let Some((volume, claim_ref)) =
            volume.as_ref().and_then(|volume| Some((volume, volume.spec.claim_ref.as_ref()?)))
        else {
            return Ok(Requeue::Never);
        };
        let before = self.mirrors.claims.get(&claim_ref.to_ref()).filter(ClaimSummary::is_staying);
        let Some(claim) =
            reader.cluster.get::<Claim>(&claim_ref.to_ref()).await?.filter(|claim| volume.is_bound_to(claim))
        else {
            if volume.is_covered() {
                self.upkeep.queue.enqueue(object, Duration::ZERO);
            }
            return Ok(Requeue::Never);
        };
        let namespace = reader.cluster.live_namespace(&claim_ref.namespace).await?;
        // Once a deletion is under way, only its review may change the mark.
        let is_going = [&volume.metadata, &claim.metadata].into_iter().any(Meta::is_terminating);
        let Some(namespace) = namespace.filter(|_| !is_going) else {
            return Ok(Requeue::Never);
        };
        let (cover, needs_resync) = self.cover_of(&claim, volume, namespace).await?;
        let mut volume = volume.clone();
        // There are two writes at most: the record, and then the mark. If another webhook undoes one, the watch brings
        // the volume here again.
        for _ in 0..2 {
            match trash.decide(&volume, Event::Cover(&cover)).await? {
                Next::Write(write, step) => volume = trash.write(&volume, &write, step).await?,
                Next::Wait(due) => return Ok(Requeue::At(until(due, now).min(LONGEST_WAIT))),
                _ => break,
            }
        }
        // What it carries now is right, unless a watch has shown something newer meanwhile.
        let carried = Carried::on(&volume, Entry::of(&volume).as_ref());
        let cover = WantedCover::Known { carried, is_uncovered: cover.is_uncovered };
        self.mirrors.claims.update(&claim.to_ref(), |now| match now.clone() {
            Some(unchanged) if now == before => Some(ClaimSummary { cover, ..unchanged }),
            _ => now,
        });
        state.needs_resync = needs_resync;
        Ok(if needs_resync { RESYNC } else { Requeue::Never })
    }

    /// Works out a claim's cover, and whether that depends on workloads. Those are listed only if it may.
    async fn cover_of(&self, claim: &Claim, volume: &Volume, namespace: Meta) -> Result<(Cover, bool), Error> {
        let Server { reader, config, .. } = self.upkeep.server;
        let question = |facts: &Facts| Cover::of(facts, claim, config, reader.cluster.now());
        let standing = Mark::on(volume);
        let depends = self.mirrors.depends_on_workloads(&claim.metadata)
            || standing.as_ref().is_some_and(|mark| !mark.rests_on.is_empty());
        if !depends {
            let mut facts = facts_of(namespace.clone(), volume.clone());
            facts.learn(Need::Users(Users::Templates, claim.to_ref()), Vec::new());
            let cover = reader.answer(&mut facts, question).await?;
            // The watch may be behind. So before a mark is removed or changed, the workloads are listed.
            let term = |mark: &Mark| (mark.record.retention_seconds, mark.min_retention_seconds);
            if standing.as_ref().is_none_or(|mark| Some(term(mark)) == cover.mark.as_ref().map(term)) {
                return Ok((cover, false));
            }
        }
        let cover = reader.answer(&mut facts_of(namespace, volume.clone()), question).await?;
        let depends = depends || cover.mark.as_ref().is_some_and(|mark| !mark.rests_on.is_empty());
        Ok((cover, depends))
    }
}
