//! Follows the Secrets that have copies. It notes on a live claim when a Secret of its disk is changed or gone, and
//! removes each copy when its time is over.

use std::collections::HashSet;
use std::hash::Hash;
use std::time::Duration;

use itertools::Itertools;

use crate::cluster::{Change, Error, Mirror, Summary};
use crate::controllers::SOON;
use crate::controllers::queue::{self, Requeue, WorkQueue};
use crate::controllers::repair::{HAZARD_EVENT_EVERY, report_hazard};
use crate::facts::VolumeSummary;
use crate::model::secret::KeptSecret;
use crate::model::text::digest;
use crate::model::units::until;
use crate::model::{Claim, Kind, PartialObject, Ref, Volume};
use crate::policy::hazards::{HazardKind, claims};
use crate::policy::secrets::{Lifetime, Notes, lifetime};
use crate::policy::{Facts, each};
use crate::report::HOLDFAST;
use crate::trash::secrets::{Copies, Inventory, worth_keeping};
use crate::trash::{Cause, Server};

const VOLUMES_AT_ONCE: usize = 4;

pub struct Secrets<'a> {
    server: &'a Server,
    /// By namespace.
    queue: WorkQueue<State>,
    copies: Mirror<CopySummary>,
}

#[derive(Clone)]
struct CopySummary {
    /// That of its Secret.
    namespace: Ref,
    /// Digests of its Secret and of its disks' names.
    interests: Vec<u64>,
}

impl Summary for CopySummary {
    fn groups(&self, _: &str) -> Vec<u64> {
        self.interests.clone()
    }
}

impl CopySummary {
    fn of(copy: &PartialObject) -> Option<Self> {
        let kept = KeptSecret::of(&copy.metadata)?;
        let interests = kept.record.links.keys().map(digest).chain([digest(kept.original())]).collect();
        Some(Self { namespace: Kind::Namespace.global(&kept.record.namespace), interests })
    }
}

#[derive(Clone, Default, PartialEq)]
struct State {
    /// How many of its claims have the hazard `changed-secret`.
    hazards: usize,
}

impl queue::State for State {}

impl<'a> Secrets<'a> {
    pub fn new(server: &'a Server) -> Self {
        let copies = Mirror::new(Copies::of_server(&server.reader.cluster).query(""));
        Self { server, queue: WorkQueue::new("secrets", 0.5), copies }
    }

    pub fn on_claim(&self, Claim { metadata: claim, .. }: &Claim) {
        if Notes::on(claim) != Notes::default() {
            self.queue.enqueue(&Kind::Namespace.global(&claim.namespace), SOON);
        }
    }

    pub fn on_volume(&self, Change { object, was, is, .. }: &Change<Volume, VolumeSummary>) {
        self.wake(is.as_ref().or(was.as_ref()).and_then(|volume| volume.moved_from.as_deref()).unwrap_or(&object.name));
    }

    /// Schedules a reconcile for the copies of a Secret or a disk, a little later: an install writes its Secrets and
    /// workloads within moments, and one reconcile then sees them all.
    fn wake(&self, interest: impl Hash) {
        for namespace in self.copies.in_group(interest, |_, copy| Some(copy.namespace.clone())) {
            self.queue.enqueue(&namespace, SOON);
        }
    }

    /// With `trash.secrets` off, it only takes off the notes that are left.
    pub async fn run(&self) {
        let Server { reader, config, report, .. } = self.server;
        let on_copy = |Change { was, is, .. }: Change<PartialObject, CopySummary>| {
            if let Some(copy) = is.or(was) {
                self.queue.enqueue(&copy.namespace, SOON);
            }
        };
        let watches = async {
            if config.trash.secrets {
                let secrets = Mirror::<()>::new(worth_keeping(""));
                tokio::join!(
                    reader.cluster.follow(&self.copies, CopySummary::of, on_copy),
                    reader.cluster.follow(&secrets, |_: &PartialObject| None, |change| self.wake(change.object)),
                );
            }
        };
        let hazards = |state: &State| vec![HazardKind::ChangedSecret; state.hazards];
        tokio::join!(
            watches,
            self.queue.run(async |namespace, state| self.reconcile(namespace, state).await),
            self.queue.report(hazards, |found| report.metrics.set_hazards(&[HazardKind::ChangedSecret], found)),
        );
    }

    async fn reconcile(&self, Ref { name: namespace, .. }: &Ref, state: &mut State) -> Result<Requeue, Error> {
        let (trash, cluster) = (self.server.trash(HOLDFAST, Cause::Controller), &self.server.reader.cluster);
        let (copies, _turn) = (Copies::of_server(cluster), self.server.secret_turns.take(namespace).await);
        let mut listed = if trash.config.trash.secrets { copies.list(namespace).await? } else { Vec::new() };
        let next_expiry = self.expire(copies, &mut listed).await?;
        let inventory = Inventory::read(trash, namespace, &listed).await?;

        let mut notes = inventory.notes(trash, copies, &listed, true).await?;
        state.hazards = 0;
        for claim in inventory.usage.claims.iter().filter(|claim| !claim.metadata.is_terminating()) {
            let notes = notes.remove(&claim.metadata.name).unwrap_or_default();
            let metadata = match notes == Notes::on(&claim.metadata) {
                true => claim.metadata.clone(),
                false => cluster.annotate(&claim.to_ref(), &claim.metadata.uid, notes.annotations()).await?,
            };
            if let Some(hazard) = claims::changed_secret(&Claim { metadata, ..Claim::default() }) {
                report_hazard(self.server, &hazard).await?;
                state.hazards += 1;
            }
        }
        if listed.is_empty() {
            return Ok(Requeue::Never);
        }
        Ok(match next_expiry.filter(|left| *left < HAZARD_EVENT_EVERY) {
            Some(left) => Requeue::At(left),
            None => Requeue::Resync { after: HAZARD_EVENT_EVERY + SOON, reads: 8 + 3 * listed.len() },
        })
    }

    /// Reads a copy's volumes, a few at a time, until one shows that the copy is still needed. None if the watch on
    /// volumes is behind.
    async fn lifetime_of(
        &self,
        kept: &KeptSecret,
        listed: &[KeptSecret],
        facts: &mut Facts,
    ) -> Result<Option<Lifetime>, Error> {
        let disks: HashSet<&str> = kept.record.links.keys().map(String::as_str).collect();
        let mirror = &self.server.reader.volumes;
        let Some(watched) = mirror.has_listed().then(|| mirror.having(&disks)) else { return Ok(None) };
        // The watch may not have shown a new volume yet, and only the watch knows the name of a twin.
        let names: Vec<&str> = watched.iter().map(String::as_str).chain(disks).unique().collect();
        let question = |facts: &Facts| {
            let mut volumes = Vec::new();
            for some in names.chunks(VOLUMES_AT_ONCE) {
                for (name, volume) in some.iter().zip(each(some.iter().map(|name| facts.volume(name)))?) {
                    if volume.is_none() && watched.iter().any(|it| it == name) {
                        return Ok(None);
                    }
                    volumes.extend(volume.filter(|volume| kept.record.links.contains_key(volume.disk_name())));
                }
                if lifetime(kept, listed, &volumes[volumes.len().saturating_sub(some.len())..], self.server.now())
                    != Lifetime::Over
                {
                    break;
                }
            }
            Ok(Some(lifetime(kept, listed, &volumes, self.server.now())))
        };
        self.server.reader.answer(facts, question).await
    }

    /// Removes the copies whose time is over. Returns how long it is until the next one's is.
    async fn expire(&self, copies: Copies<'_>, listed: &mut Vec<KeptSecret>) -> Result<Option<Duration>, Error> {
        let (facts, now, mut lifetimes) = (&mut Facts::default(), self.server.now(), Vec::new());
        for kept in listed.iter() {
            let Some(lifetime) = self.lifetime_of(kept, listed, facts).await? else { return Ok(Some(SOON)) };
            lifetimes.push(lifetime);
        }
        let mut ends = Vec::new();
        for (kept, lifetime) in std::mem::take(listed).into_iter().zip(lifetimes) {
            match lifetime {
                Lifetime::Over => copies.remove(&kept).await?,
                Lifetime::Until(end) => {
                    ends.push(until(end, now));
                    listed.push(kept);
                }
                Lifetime::WithItsDisk => listed.push(kept),
            }
        }
        Ok(ends.into_iter().min())
    }
}
