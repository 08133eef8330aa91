//! Writes to each live claim's volume its *cover*: the backstop's mark and, for a protected claim, a trash record. A
//! volume that the backstop already holds is handed to [`Upkeep`].
//!
//! The watches tell what each volume has and what it should have. A volume is read only where the two differ.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use tokio::time::sleep;

use super::labels::{self, Carried, Labels, Prediction};
use super::{LONGEST_WAIT, Upkeep};
use crate::cluster::{Error, Query, WatchEvent};
use crate::controllers::SOON;
use crate::controllers::queue::{Requeue, WorkQueue};
use crate::model::entry::State;
use crate::model::text::digest;
use crate::model::units::{Tally, until};
use crate::model::{Claim, Entry, Kind, Mark, Meta, Ref, Volume};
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
    /// Holds volumes to reconcile, and namespaces whose labels have changed.
    queue: WorkQueue<()>,
    labels: RefCell<Labels>,
    volumes: RefCell<HashMap<Box<str>, Seen>>,
    /// Whether the watches on claims and on volumes have listed. Until both have, nothing is compared.
    has_listed: [Cell<bool>; 2],
    random: RandomState,
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Seen {
    /// A digest of its claim's UID, and what the claim calls for. None if the claim is gone.
    claim: Option<(u64, Wanted)>,
    /// None unless it is bound, and either is marked or goes with its claim.
    volume: Option<Found>,
    /// It is reconciled now and then, even if it seems right.
    needs_resync: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Wanted {
    Known(Prediction),
    Unknown,
    /// The claim is terminating, and its mark stays as its deletion left it.
    Unchanged,
}

#[derive(Clone, Copy, PartialEq)]
struct Found {
    claim_uid: u64,
    carried: Carried,
    /// Its own reclaim policy destroys the disk, even if it is kept ahead now.
    destroys: bool,
    is_covered: bool,
    bytes: u64,
}

impl Seen {
    fn wanted(&self) -> Option<Wanted> {
        self.claim.filter(|(uid, _)| self.volume.is_some_and(|found| found.claim_uid == *uid)).map(|(_, wanted)| wanted)
    }

    fn is_held(&self) -> bool {
        self.wanted().is_none() && self.volume.is_some_and(|found| found.is_covered)
    }

    fn needs_reconcile(&self) -> bool {
        match (self.wanted(), self.volume) {
            (Some(Wanted::Known(wanted)), Some(found)) if found.destroys => wanted.carried != found.carried,
            (Some(Wanted::Known(_)), Some(found)) => found.carried != Carried::default(),
            (wanted, _) => wanted == Some(Wanted::Unknown) || self.is_held(),
        }
    }

    /// Whether the claim's protection begins or ends. That is reconciled at once, ahead of any backlog.
    fn is_urgent(&self) -> bool {
        matches!((self.wanted(), self.volume), (Some(Wanted::Known(wanted)), Some(found))
            if wanted.carried.record.is_some() != found.carried.record.is_some())
    }

    fn uncovered_bytes(&self) -> Option<u64> {
        let is_uncovered = matches!(self.wanted(), Some(Wanted::Known(wanted)) if wanted.is_uncovered);
        self.volume.filter(|found| is_uncovered && found.destroys).map(|found| found.bytes)
    }
}

impl<'a> Covers<'a> {
    pub fn new(upkeep: &'a Upkeep) -> Self {
        let (labels, volumes, has_listed, random) = Default::default();
        Self { upkeep, queue: WorkQueue::new("cover", 0.5), labels, volumes, has_listed, random }
    }

    pub fn on_namespace(&self, namespace: &Meta, exists: bool) {
        if self.labels.borrow_mut().see_namespace(namespace, exists) {
            self.queue.enqueue(&namespace.to_ref(Kind::Namespace), Duration::ZERO);
        }
    }

    pub fn on_scope(&self, kind: Kind, workload: &Meta, exists: bool) {
        if self.labels.borrow_mut().see_scope(kind, workload, exists) {
            self.queue.enqueue(&Kind::Namespace.global(&workload.namespace), SOON);
        }
    }

    pub fn on_protection(&self, kind: Kind, workload: &Meta, exists: bool) {
        if self.labels.borrow_mut().see_protection(kind, workload, exists) {
            self.queue.enqueue(&Kind::Namespace.global(&workload.namespace), Duration::ZERO);
        }
    }

    pub fn on_claim(&self, event: &WatchEvent<Claim>) {
        match event {
            WatchEvent::Present(claim) => self.see_claim(claim, self.soon()),
            WatchEvent::Deleted(claim) => self.edit(&claim.spec.volume_name, self.soon(), |seen| {
                seen.claim.take_if(|(uid, _)| *uid == digest(&claim.metadata.uid));
            }),
            _ => self.on_list(0, matches!(event, WatchEvent::Listed), |seen| seen.claim = None),
        }
    }

    pub fn on_volume(&self, event: &WatchEvent<Volume>) {
        let Some((volume, exists)) = event.object() else {
            return self.on_list(1, matches!(event, WatchEvent::Listed), |seen| seen.volume = None);
        };
        let (carried, entry) = (Carried::on(volume), Entry::keeping(volume));
        // A deleted claim's volume is left alone. It keeps its mark, which counts again if the deletion is undone.
        let is_deleted = entry.as_ref().is_some_and(|entry| entry.state != State::Held) && carried.record.is_none();
        let is_live = volume.status.phase == "Bound" && !is_deleted;
        let destroys = volume.spec.policy.destroys() || entry.is_some();
        let counts = exists && is_live && (destroys || volume.is_marked());
        let found = volume.spec.claim_ref.as_ref().filter(|_| counts).map(|claim_ref| Found {
            claim_uid: digest(&claim_ref.uid),
            carried,
            destroys,
            is_covered: volume.is_covered(),
            bytes: volume.bytes(),
        });
        self.edit(&volume.metadata.name, self.soon(), |seen| seen.volume = found);
    }

    fn soon(&self) -> Requeue {
        Requeue::At(Duration::from_millis(self.random.hash_one(tokio::time::Instant::now()) % SPREAD_MS))
    }

    fn see_claim(&self, claim: &Claim, when: Requeue) {
        let Some(volume) = claim.volume().filter(|_| claim.is_bound()) else { return };
        let server = self.upkeep.server;
        let wanted = match claim.metadata.is_terminating() {
            true => Wanted::Unchanged,
            false => {
                self.labels.borrow().predict(claim, &server.config, server.now()).map_or(Wanted::Unknown, Wanted::Known)
            }
        };
        self.edit(volume, when, |seen| seen.claim = Some((digest(&claim.metadata.uid), wanted)));
    }

    /// Handles the start or the end of a watch's list. At the start, `forget` drops what that watch has shown.
    fn on_list(&self, watch: usize, has_listed: bool, forget: fn(&mut Seen)) {
        self.has_listed[watch].set(has_listed);
        let names: Vec<Box<str>> = self.volumes.borrow().keys().cloned().collect();
        names.iter().for_each(|name| {
            self.edit(name, Requeue::InTurn, |seen| {
                if !has_listed {
                    forget(seen)
                }
            })
        });
    }

    fn is_ready(&self) -> bool {
        self.has_listed.iter().all(Cell::get)
    }

    /// Changes what is known of a volume, and schedules a reconcile if its cover may then be wrong.
    fn edit(&self, name: &str, when: Requeue, change: impl FnOnce(&mut Seen)) {
        let mut volumes = self.volumes.borrow_mut();
        let (name, mut seen) = volumes.remove_entry(name).unwrap_or_else(|| (name.into(), Seen::default()));
        change(&mut seen);
        if self.is_ready() && seen.needs_reconcile() {
            // Someone could lift the backstop at any time, so a held volume does not wait behind a backlog of marks.
            let when = if seen.is_held() { self.soon() } else { when };
            let when = if seen.is_urgent() { Requeue::At(Duration::ZERO) } else { when };
            self.queue.track(&Kind::Volume.global(&name), |()| Some(when));
        } else if self.is_ready() && !seen.needs_resync {
            self.queue.forget(&Kind::Volume.global(&name));
        }
        volumes.extend((seen.claim.is_some() || seen.volume.is_some()).then_some((name, seen)));
    }

    pub async fn run(&self) {
        let reconcile = async |object: &Ref, (): &mut ()| match object.kind {
            Kind::Namespace => self.predict_namespace(&object.name).await,
            _ => self.reconcile(object).await,
        };
        tokio::join!(self.queue.run(reconcile), self.report());
    }

    async fn report(&self) {
        loop {
            sleep(2 * SOON).await;
            let (volumes, metrics) = (self.volumes.borrow(), &self.upkeep.server.report.metrics);
            if self.is_ready() {
                metrics.set_uncovered(
                    volumes.values().filter_map(Seen::uncovered_bytes).map(|bytes| Tally { count: 1, bytes }).sum(),
                );
                metrics.held_volumes.set(volumes.values().filter(|seen| seen.is_held()).count() as i64);
            }
        }
    }

    async fn predict_namespace(&self, namespace: &str) -> Result<Requeue, Error> {
        let see = |claim: Claim| self.see_claim(&claim, Requeue::InTurn);
        self.upkeep.server.reader.cluster.lenient().for_each(&Query::new(Kind::Claim, namespace), see).await?;
        Ok(Requeue::Never)
    }

    async fn reconcile(&self, object: &Ref) -> Result<Requeue, Error> {
        let (trash, before) =
            (self.upkeep.trash(), self.volumes.borrow().get(object.name.as_str()).and_then(|seen| seen.claim));
        let (reader, now) = (trash.reader, trash.reader.cluster.now());
        let volume = reader.cluster.get::<Volume>(object).await?.filter(|volume| volume.status.phase == "Bound");
        let Some((volume, claim_ref)) =
            volume.as_ref().and_then(|volume| Some((volume, volume.spec.claim_ref.as_ref()?)))
        else {
            return Ok(Requeue::Never);
        };
        let Some(claim) =
            reader.cluster.get::<Claim>(&claim_ref.to_ref()).await?.filter(|claim| volume.is_bound_to(claim))
        else {
            volume.is_covered().then(|| self.upkeep.queue.enqueue(object, Duration::ZERO));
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
        let settled = Wanted::Known(Prediction { carried: Carried::on(&volume), is_uncovered: cover.is_uncovered });
        if let Some(seen) = self.volumes.borrow_mut().get_mut(object.name.as_str()).filter(|seen| seen.claim == before)
        {
            let live = seen.claim.iter_mut().filter(|(_, wanted)| *wanted != Wanted::Unchanged);
            live.for_each(|(_, wanted)| *wanted = settled);
            seen.needs_resync = needs_resync;
        }
        Ok(if needs_resync { RESYNC } else { Requeue::Never })
    }

    /// Works out a claim's cover, and whether that depends on workloads. Those are listed only if it may.
    async fn cover_of(&self, claim: &Claim, volume: &Volume, namespace: Meta) -> Result<(Cover, bool), Error> {
        let Server { reader, config, .. } = self.upkeep.server;
        let question = |facts: &Facts| Cover::of(facts, claim, config, reader.cluster.now());
        let standing = Mark::on(volume);
        let depends = self.labels.borrow().depends_on_workloads(&claim.metadata)
            || standing.as_ref().is_some_and(|mark| !mark.rests_on.is_empty());
        if !depends {
            let mut facts = labels::facts_of(namespace.clone(), volume.clone());
            facts.learn(Need::Users(Users::Templates, claim.to_ref()), Vec::new());
            let cover = reader.answer(&mut facts, question).await?;
            // The watch may be behind. So before a mark is removed or changed, the workloads are listed.
            let term = |mark: &Mark| (mark.record.retention_seconds, mark.min_retention_seconds);
            if standing.as_ref().is_none_or(|mark| Some(term(mark)) == cover.mark.as_ref().map(term)) {
                return Ok((cover, false));
            }
        }
        let cover = reader.answer(&mut labels::facts_of(namespace, volume.clone()), question).await?;
        let depends = depends || cover.mark.as_ref().is_some_and(|mark| !mark.rests_on.is_empty());
        Ok((cover, depends))
    }
}
