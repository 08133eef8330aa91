//! Keeps the backstop's marks right, and hands the volumes that it holds to the trash's upkeep.
//!
//! The watches say of each volume what mark it has and what mark it should have. Only where the two differ is it read.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use tokio::time::sleep;

use super::Upkeep;
use super::scopes::{self, Outlook, Scopes};
use crate::cluster::{Error, Query, WatchEvent};
use crate::controllers::SOON;
use crate::controllers::queue::{Requeue, WorkQueue};
use crate::model::text::digest;
use crate::model::units::{Tally, until};
use crate::model::{Claim, Entry, Kind, Meta, Ref, Volume, mark};
use crate::policy::trash::lifecycle::{Event, Next, backstop};
use crate::policy::{Need, Users};

/// Each replica waits its own part of this, so that the first one's write spares the others theirs.
const SPREAD_MS: u64 = 4000;
/// Workloads without a label are not watched, and a note on a claim lapses.
const ROUTINE: Requeue = Requeue::Routine { after: Duration::from_secs(600), reads: 8 };

pub struct Marks<'a> {
    upkeep: &'a Upkeep<'a>,
    /// It reconciles volumes, and namespaces whose claims are all to be foreseen again.
    queue: WorkQueue<()>,
    scopes: RefCell<Scopes>,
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
    /// It is looked at now and then, even if its mark seems right.
    is_routine: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Wanted {
    Known(Outlook),
    Unknown,
    /// The claim is terminating, and its mark stays as its deletion left it.
    Unchanged,
}

#[derive(Clone, Copy, PartialEq)]
struct Found {
    claim_uid: u64,
    mark: Option<u64>,
    destroys: bool,
    bytes: u64,
}

impl Seen {
    fn wanted(&self) -> Option<Wanted> {
        self.claim.filter(|(uid, _)| self.volume.is_some_and(|found| found.claim_uid == *uid)).map(|(_, wanted)| wanted)
    }

    fn is_held(&self) -> bool {
        self.wanted().is_none() && self.volume.is_some_and(|found| found.mark.is_some() && found.destroys)
    }

    fn needs_a_look(&self) -> bool {
        match (self.wanted(), self.volume) {
            (Some(Wanted::Known(outlook)), Some(found)) => outlook.mark.filter(|_| found.destroys) != found.mark,
            (wanted, _) => wanted == Some(Wanted::Unknown) || self.is_held(),
        }
    }

    fn uncovered_bytes(&self) -> Option<u64> {
        let is_uncovered = matches!(self.wanted(), Some(Wanted::Known(outlook)) if outlook.is_uncovered);
        self.volume.filter(|found| is_uncovered && found.destroys).map(|found| found.bytes)
    }
}

impl<'a> Marks<'a> {
    pub fn new(upkeep: &'a Upkeep) -> Self {
        let (scopes, volumes, has_listed, random) = Default::default();
        Self { upkeep, queue: WorkQueue::new("marks", 0.5), scopes, volumes, has_listed, random }
    }

    pub fn on_namespace(&self, namespace: &Meta, exists: bool) {
        if self.scopes.borrow_mut().see_namespace(namespace, exists) {
            self.queue.enqueue(&namespace.to_ref(Kind::Namespace), Duration::ZERO);
        }
    }

    pub fn on_workload(&self, kind: Kind, workload: &Meta, exists: bool) {
        if self.scopes.borrow_mut().see_workload(kind, workload, exists) {
            self.queue.enqueue(&Kind::Namespace.global(&workload.namespace), SOON);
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
        let (destroys, is_marked) = (volume.spec.policy.destroys(), volume.is_marked());
        // A mark stays under a record of Holdfast's, so that it counts again the moment that the policy goes back.
        let counts =
            exists && volume.status.phase == "Bound" && (destroys || (is_marked && Entry::keeping(volume).is_none()));
        let found = volume.spec.claim_ref.as_ref().filter(|_| counts).map(|held| Found {
            claim_uid: digest(&held.uid),
            mark: is_marked.then(|| mark::record_on(volume).as_ref().map_or(0, scopes::essence)),
            destroys,
            bytes: volume.bytes(),
        });
        self.edit(&volume.metadata.name, self.soon(), |seen| seen.volume = found);
    }

    fn soon(&self) -> Requeue {
        Requeue::At(Duration::from_millis(self.random.hash_one(tokio::time::Instant::now()) % SPREAD_MS))
    }

    fn see_claim(&self, claim: &Claim, when: Requeue) {
        let Some(volume) = claim.volume().filter(|_| claim.is_bound()) else { return };
        let replica = self.upkeep.replica;
        let wanted = match claim.metadata.is_terminating() {
            true => Wanted::Unchanged,
            false => self
                .scopes
                .borrow()
                .foresee(claim, &replica.config, replica.now())
                .map_or(Wanted::Unknown, Wanted::Known),
        };
        self.edit(volume, when, |seen| seen.claim = Some((digest(&claim.metadata.uid), wanted)));
    }

    /// As a list begins, `forget` drops what that watch has shown.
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

    /// Changes what is known of a volume, and asks for a look if its mark may then be wrong.
    fn edit(&self, name: &str, when: Requeue, change: impl FnOnce(&mut Seen)) {
        let mut volumes = self.volumes.borrow_mut();
        let (name, mut seen) = volumes.remove_entry(name).unwrap_or_else(|| (name.into(), Seen::default()));
        change(&mut seen);
        if self.is_ready() && seen.needs_a_look() {
            // A hold can be lifted, so it does not wait behind a backlog of marks.
            let when = if seen.is_held() { self.soon() } else { when };
            self.queue.track(&Kind::Volume.global(&name), |()| Some(when));
        } else if self.is_ready() && !seen.is_routine {
            self.queue.forget(&Kind::Volume.global(&name));
        }
        volumes.extend((seen.claim.is_some() || seen.volume.is_some()).then_some((name, seen)));
    }

    pub async fn run(&self) {
        let reconcile = async |object: &Ref, (): &mut ()| match object.kind {
            Kind::Namespace => self.foresee_again(&object.name).await,
            _ => self.reconcile(object).await,
        };
        tokio::join!(self.queue.run(reconcile), self.report());
    }

    async fn report(&self) {
        loop {
            sleep(2 * SOON).await;
            let (volumes, metrics) = (self.volumes.borrow(), &self.upkeep.replica.report.metrics);
            if self.is_ready() {
                metrics.set_uncovered(
                    volumes.values().filter_map(Seen::uncovered_bytes).map(|bytes| Tally { count: 1, bytes }).sum(),
                );
                metrics.held_volumes.set(volumes.values().filter(|seen| seen.is_held()).count() as i64);
            }
        }
    }

    async fn foresee_again(&self, namespace: &str) -> Result<Requeue, Error> {
        let see = |claim: Claim| self.see_claim(&claim, Requeue::InTurn);
        self.upkeep.replica.reader.cluster.lenient().for_each(&Query::new(Kind::Claim, namespace), see).await?;
        Ok(Requeue::Never)
    }

    async fn reconcile(&self, object: &Ref) -> Result<Requeue, Error> {
        let (trash, before) =
            (self.upkeep.trash(), self.volumes.borrow().get(object.name.as_str()).and_then(|seen| seen.claim));
        let (reader, config, now) = (trash.reader, trash.config, trash.reader.cluster.now());
        let volume = reader.cluster.get::<Volume>(object).await?.filter(|volume| volume.status.phase == "Bound");
        let Some((volume, held)) = volume.as_ref().and_then(|volume| Some((volume, volume.spec.claim_ref.as_ref()?)))
        else {
            return Ok(Requeue::Never);
        };
        let Some(claim) = reader.cluster.get::<Claim>(&held.to_ref()).await?.filter(|claim| volume.is_bound_to(claim))
        else {
            volume.is_covered().then(|| self.upkeep.queue.enqueue(object, Duration::ZERO));
            return Ok(Requeue::Never);
        };
        let namespace = reader.cluster.live_namespace(&held.namespace).await?;
        // Once a deletion is under way, only its review may change the mark.
        let is_going = [&volume.metadata, &claim.metadata].into_iter().any(Meta::is_terminating);
        let Some(namespace) = namespace.filter(|_| !is_going) else {
            return Ok(Requeue::Never);
        };
        if let Some(due) = backstop::unmarked_until(volume, config).filter(|due| now < *due) {
            return Ok(Requeue::At(until(due, now)));
        } else if Entry::keeping(volume).is_some() {
            return Ok(Requeue::Never);
        }

        let is_routine = self.scopes.borrow().depends_on_workloads(&claim.metadata)
            || mark::record_on(volume).is_some_and(|mark| !mark.rests_on.is_empty());
        let mut facts = scopes::facts_of(namespace, volume.clone());
        if !is_routine {
            facts.give_up(Need::Users(Users::Templates, claim.to_ref()));
        }
        let (mark, is_uncovered) =
            reader.answer(&mut facts, |facts| scopes::examine(facts, &claim, config, now)).await?;
        if let Next::Write(write, step) = trash.decide(volume, Event::Mark(mark.as_ref())).await? {
            trash.write(volume, &write, step).await?;
        }
        let outlook = Wanted::Known(Outlook { mark: mark.as_ref().map(scopes::essence), is_uncovered });
        // Unless a watch has shown something newer meanwhile.
        if let Some(seen) = self.volumes.borrow_mut().get_mut(object.name.as_str()).filter(|seen| seen.claim == before)
        {
            seen.claim
                .iter_mut()
                .filter(|(_, wanted)| *wanted != Wanted::Unchanged)
                .for_each(|(_, wanted)| *wanted = outlook);
            seen.is_routine = is_routine;
        }
        Ok(if is_routine { ROUTINE } else { Requeue::Never })
    }
}
