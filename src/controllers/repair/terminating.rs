//! Follows claims that stay Terminating. It keeps the disk of one whose deletion no review saw, and reports their
//! hazards.

use std::time::Duration;

use super::report_hazard;
use crate::cluster::Error;
use crate::controllers::queue::{self, Requeue, WorkQueue};
use crate::model::units::{after, until};
use crate::model::{Claim, Entry, Kind, Ref, keys};
use crate::policy::hazards::{HazardKind, claims};
use crate::policy::trash::Occasion;
use crate::policy::trash::fate::{self, Disk};
use crate::policy::trash::lifecycle;
use crate::policy::{Facts, Known, each, owners};
use crate::report::HOLDFAST;
use crate::trash::Server;

/// Nearly every claim is gone well within this, and then costs no read.
const SETTLE: Duration = Duration::from_secs(5);
const TIMER: Duration = Duration::from_secs(60);
const HAZARDS: [HazardKind; 3] = [HazardKind::DoomedClaim, HazardKind::HeldByPod, HazardKind::HeldByFinalizer];

pub struct Terminating<'a> {
    server: &'a Server,
    queue: WorkQueue<State>,
}

/// The hazards that a claim had when it was last read. None until it has been found terminating.
type State = Option<Vec<HazardKind>>;

impl queue::State for State {}

impl<'a> Terminating<'a> {
    pub fn new(server: &'a Server) -> Self {
        Self { server, queue: WorkQueue::new("terminating", 0.5) }
    }

    /// Whether the claim has been terminating for more than moments.
    pub fn is_slow(&self, claim: &Ref) -> bool {
        self.queue.has(claim, Option::is_some)
    }

    pub fn on_claim(&self, object: &Ref, claim: Option<&Claim>) {
        let Some(claim) = claim else { return self.queue.forget(object) };
        match claim.metadata.deletion_timestamp {
            Some(since) => self.queue.enqueue(object, until(after(since, SETTLE), self.server.now())),
            None if claim.metadata.has_finalizer(keys::RESTORING) => self.queue.enqueue(object, SETTLE),
            None => {}
        }
    }

    /// Takes a restore's finalizer off a live claim that no restore wants any more. Returns whether the claim still has
    /// it.
    async fn release_if_called_off(&self, claim: &Claim) -> Result<bool, Error> {
        let (reader, object) = (&self.server.reader, claim.to_ref());
        if !claim.metadata.has_finalizer(keys::RESTORING) {
            return Ok(false);
        }
        if !reader.restoring_as(&[object]).await?.is_empty() {
            return Ok(true);
        }
        reader.cluster.set_finalizer(Kind::Claim, &claim.metadata, keys::RESTORING, false).await.map(|_| false)
    }

    pub async fn run(&self) {
        let gauges = self.queue.report(
            |state| state.clone().unwrap_or_default(),
            |found| self.server.report.metrics.set_hazards(&HAZARDS, found),
        );
        tokio::join!(
            self.queue.run_in_batches(SETTLE / 2, SETTLE, async |claims| self.reconcile(claims).await),
            gauges
        );
    }

    /// Takes one namespace's claims together, so that they cost one pod LIST.
    async fn reconcile(&self, objects: &[Ref]) -> Result<Vec<(State, Requeue)>, Error> {
        let (Server { reader, config, .. }, now, facts) = (self.server, self.server.now(), &mut Facts::default());
        let mut found =
            reader.answer(facts, |facts| each(objects.iter().map(|object| Ok(facts.claim(object)?.cloned())))).await?;
        let mut are_held = Vec::new();
        for claim in &mut found {
            are_held.push(match claim.take_if(|claim| !claim.metadata.is_terminating()) {
                Some(live) => self.release_if_called_off(&live).await?,
                None => false,
            });
        }

        // A restore that was abandoned must not keep its replicas down for good.
        let is_abandoned = |claim: &&Claim| {
            let meta = &claim.metadata;
            meta.has_finalizer(keys::RESTORING)
                && meta.deletion_timestamp.is_some_and(|at| after(at, config.trash.abandon_after) <= now)
        };
        for claim in found.iter().flatten().filter(is_abandoned) {
            reader.cluster.set_finalizer(Kind::Claim, &claim.metadata, keys::RESTORING, false).await?;
        }

        let unkept = |facts: &Facts| each(found.iter().flatten().map(|claim| self.unkept_disk(facts, claim)));
        let mut kept = Ok(());
        for disk in reader.answer(facts, unkept).await?.into_iter().flatten() {
            facts.discard(&disk.volume_ref());
            let earlier = disk.volume.as_ref().and_then(Entry::of).map(|entry| entry.record);
            let (by, reason) = earlier
                .as_ref()
                .map_or((HOLDFAST, "its claim was found terminating"), |record| (&record.kept_by, &record.reason));
            kept = kept.and(self.server.keep_found(disk, by, reason).await);
        }

        let check = |facts: &Facts, claim: Option<&Claim>| {
            claim.map(|claim| claims::check(facts, claim, config, now)).transpose()
        };
        let hazards =
            reader.answer(facts, |facts| each(found.iter().map(|claim| check(facts, claim.as_ref())))).await?;
        for hazard in hazards.iter().flatten().flatten() {
            report_hazard(self.server, hazard).await?;
        }
        let routine = Requeue::Resync { after: TIMER, reads: facts.cost().div_ceil(objects.len()) };
        let outcomes = hazards.into_iter().zip(are_held).map(|(found, has_finalizer)| match found {
            Some(found) => (Some(found.iter().map(|hazard| hazard.hazard).collect()), routine),
            None if has_finalizer => (None, Requeue::Resync { after: SETTLE, reads: 2 }),
            None => (None, Requeue::Never),
        });
        kept.map(|()| outcomes.collect())
    }

    /// The disk of a claim whose deletion no review has seen, if that should be in the trash.
    fn unkept_disk(&self, facts: &Facts, claim: &Claim) -> Known<Option<Disk>> {
        let (config, namespace) = (&self.server.config, facts.namespace(&claim.metadata.namespace)?);
        if facts.volume_of(claim)?.filter(|volume| lifecycle::lacks_keep(volume)).is_none()
            || !config.mode_in(namespace).acts()
        {
            return Ok(None);
        }
        // A terminating namespace's pods are about to go, whatever their controllers want.
        let is_staying = namespace.is_some_and(|namespace| !namespace.metadata.is_terminating());
        let occasion = if is_staying && !owners::live_pods(facts, claim)?.is_empty() {
            Occasion::ForcedDeletion
        } else {
            Occasion::Deletion
        };
        let disk = fate::disk_of(facts, claim, occasion, config, self.server.now())?;
        Ok(disk.filter(|disk| disk.fate.retention().is_some()))
    }
}
