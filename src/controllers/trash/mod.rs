//! The trash's upkeep. It starts each kept volume's clock, expires it, undoes a keep whose deletion never came, and
//! carries on or calls off restores.

mod cover;
mod notices;
mod secrets;

use std::time::Duration;

use futures::future::try_join_all;
use futures::{StreamExt, stream};
use tokio::time::sleep;

pub use self::cover::Covers;
pub use self::notices::{Notices, announce};
pub use self::secrets::Secrets;
use super::SOON;
use super::queue::{self, Requeue, WorkQueue};
use super::repair::{Sweeper, report_hazard};
use crate::cluster::Error;
use crate::facts::Reader;
use crate::model::record::{Driver, Restore};
use crate::model::text::digest;
use crate::model::units::until;
use crate::model::{Entry, PartialObject, Record, Ref, Volume, entry, keys};
use crate::policy::Facts;
use crate::policy::hazards::{HazardKind, records};
use crate::policy::trash::lifecycle::{self, Event, Next, TrashStep};
use crate::report::HOLDFAST;
use crate::trash::uptime::LONGEST_PAUSE;
use crate::trash::{self, Cause, Progress, Server, Trash};

const RESYNC: Requeue = Requeue::Resync { after: Duration::from_secs(600), reads: 6 };
const AT_ONCE: Requeue = Requeue::At(Duration::ZERO);
const LONGEST_WAIT: Duration = Duration::from_hours(24);
const HAZARDS: [HazardKind; 3] = [HazardKind::AbandonedRestore, HazardKind::DamagedRecord, HazardKind::LeftRetained];

/// It runs in every mode: a volume that was kept for a while must not stay for ever because the mode changed.
pub struct Upkeep<'a> {
    server: &'a Server,
    sweeper: &'a Sweeper<'a>,
    queue: WorkQueue<State>,
    /// Expiries go in batches, since it takes a list of all volumes to see whether a disk is shared.
    expired: WorkQueue<()>,
}

#[derive(Clone, Default, PartialEq)]
struct State {
    /// Its claim's namespace and its size, if it counts as in the trash.
    in_trash: Option<(Box<str>, u64)>,
    hazard: Option<HazardKind>,
    /// The claim that it is being restored as.
    claim: Option<Box<Ref>>,
    /// That restore is automatic, so this controller takes its steps.
    is_automatic: bool,
}

impl queue::State for State {
    fn group(&self, _: &Ref) -> Option<u64> {
        self.claim.as_ref().map(|claim| digest(&claim.namespace))
    }
}

impl<'a> Upkeep<'a> {
    pub fn new(server: &'a Server, sweeper: &'a Sweeper) -> Self {
        Self { server, sweeper, queue: WorkQueue::new("trash", 0.5), expired: WorkQueue::new("expiry", 1.0) }
    }

    fn trash(&self) -> Trash<'_> {
        self.server.trash(HOLDFAST, Cause::Controller)
    }

    /// Follows a volume for as long as it has a record, or the label that goes with one.
    pub fn on_volume(&self, object: &Ref, volume: Option<&Volume>) {
        let is_kept = |Volume { metadata, .. }: &&Volume| {
            metadata.annotation(keys::TRASH_RECORD).or(metadata.label(keys::KEPT_FROM)).is_some()
        };
        match volume.filter(is_kept) {
            Some(volume) => self.queue.track(object, |state| Some(self.follow(volume, state))),
            None => self.queue.forget(object),
        }
    }

    /// Wakes the automatic restore that waits for this claim. If the claim names the volume, the two are bound; if it
    /// was created without that name, the restore ends.
    pub fn on_claim(&self, claim: &Ref) {
        for volume in self.server.reader.volumes.kept_for(claim) {
            if self.queue.has(&volume, |state| state.is_automatic && state.claim.as_deref() == Some(claim)) {
                self.queue.enqueue(&volume, Duration::ZERO);
            }
        }
    }

    pub fn on_namespace(&self, namespace: &Ref) {
        self.queue.requeue_group(&namespace.name, Duration::ZERO, |_, _| true);
    }

    /// Updates a volume's state from the watch, and says when to reconcile it. A volume that only waits for a time is
    /// not read before then.
    fn follow(&self, volume: &Volume, state: &mut State) -> Requeue {
        let (entry, context) = (Entry::of(volume), self.trash().context(None));
        let in_trash = entry.as_ref().filter(|entry| entry.is_in_trash());
        let record = entry.as_ref().map(|entry| &entry.record);
        *state = State {
            in_trash: in_trash.map(|entry| (entry.record.claim.namespace.as_str().into(), volume.bytes())),
            hazard: records::check(volume, context.config, context.now).map(|hazard| hazard.hazard),
            claim: record.and_then(Record::restore_target).map(Box::new),
            is_automatic: record.is_some_and(Record::is_restoring_by_itself),
        };
        match lifecycle::next(&Facts::default(), volume, Event::Tick, context) {
            _ if entry.is_none() || state.is_automatic => AT_ONCE,
            // Whoever takes this restore's steps is about to write again.
            _ if entry.is_some_and(|entry| entry.is_restoring()) => Requeue::At(SOON),
            // A namespace's deletion releases hundreds of volumes just when the API server is busiest, and a clock
            // that starts late only keeps a disk a little longer.
            Ok(Next::Write(_, Some(TrashStep::Release) | None)) => Requeue::InTurn,
            Ok(Next::Wait(due)) => Requeue::At(until(due, context.now).min(LONGEST_WAIT)),
            Ok(Next::Leave) => Requeue::At(LONGEST_WAIT),
            _ => AT_ONCE,
        }
    }

    pub async fn run(&self) {
        let metrics = &self.server.report.metrics;
        let set_gauges = |states: &[State]| {
            metrics.set_trash(states.iter().flat_map(|state| &state.in_trash).map(|(name, bytes)| (&**name, *bytes)));
            metrics.set_hazards(&HAZARDS, &Vec::from_iter(states.iter().filter_map(|state| state.hazard)));
        };
        tokio::join!(
            self.queue.run(async |volume, state| self.reconcile(volume, state).await),
            self.keep_time(),
            self.queue.report(|state| Some(state.clone()), set_gauges),
            self.expired.run_in_batches(Duration::ZERO, 60 * SOON, async |volumes| self.expire(volumes).await),
        );
    }

    /// Reads the clock at short intervals. A long gap shows that the process hung, and disks that fell due meanwhile
    /// get more time.
    async fn keep_time(&self) {
        loop {
            self.server.uptime.since(self.server.now());
            sleep(SOON).await;
        }
    }

    /// Reads a volume, and notes whether the API server answered. A disk that falls due while it does not answer gets
    /// more time.
    async fn read(&self, reader: &Reader, name: &str) -> Result<Option<Volume>, Error> {
        let (asked_at, volume) = (self.server.now(), reader.volume_maybe_held(name).await);
        if volume.is_err() || until(self.server.now(), asked_at) > LONGEST_PAUSE {
            self.server.uptime.interrupt(self.server.now());
        }
        volume
    }

    async fn reconcile(&self, object: &Ref, state: &mut State) -> Result<Requeue, Error> {
        let (trash, now) = (self.trash(), self.server.now());
        let Some(volume) = self.read(trash.reader, &object.name).await? else { return Ok(Requeue::Never) };
        self.follow(&volume, state);
        if let Some(hazard) = records::check(&volume, trash.config, now) {
            report_hazard(self.server, &hazard).await?;
        }
        Ok(match (trash.decide_with(&volume, Event::Tick, None).await?, Entry::of(&volume)) {
            (Next::Write(write, step), _) => self.follow(&trash.write(&volume, &write, step).await?, state),
            (Next::CheckSharing, _) => {
                self.expired.enqueue(object, Duration::ZERO);
                RESYNC
            }
            (Next::ResumeRestore, Some(entry)) => self.resume(&entry).await?,
            (Next::Wait(due), Some(entry)) if entry.is_restoring() => {
                Requeue::At(until(due, now).min(records::restore_patience(trash.config)))
            }
            (Next::Wait(due), _) => Requeue::At(until(due, now).min(LONGEST_WAIT)),
            (_, entry)
                if state.hazard.is_some() || entry.as_ref().is_some_and(|entry| entry.state == entry::State::Bound) =>
            {
                RESYNC
            }
            _ => Requeue::Never,
        })
    }

    /// Carries a restore on. Unless an administrator began it, it goes on in its driver's name, and leaves its Events on
    /// the claim too.
    async fn resume(&self, Entry { volume, record, .. }: &Entry) -> Result<Requeue, Error> {
        let object = &record.restored_claim().to_ref();
        let claim: Option<PartialObject> = self.server.reader.cluster.get(object).await?;
        let trash = match record.restore.as_ref().zip(claim.as_ref().map(|claim| &claim.metadata.uid)) {
            Some((Restore { driver: Driver::Team(by), started_at, .. }, uid)) => {
                self.server.trash(by, Cause::Request { object, uid, at: *started_at })
            }
            Some((Restore { driver: Driver::HandOver(by), .. }, uid)) => {
                self.server.trash(by, Cause::HandOver { object, uid })
            }
            _ => self.trash(),
        };
        Ok(match trash.carry_on(volume, object, Facts::default(), Duration::ZERO).await {
            // The volume controller, or another replica, has just written to the volume or the claim.
            Err(trash::Error::Cluster(error)) if error.is_stale() => Requeue::At(SOON / 10),
            Err(trash::Error::Cluster(error)) => return Err(error),
            Ok(Progress::Waiting(_)) if record.is_restoring_by_itself() => Requeue::At(2 * SOON),
            Err(trash::Error::Refused(why)) => {
                report_hazard(self.server, &records::refused_restore(volume, &why.to_string())).await?;
                Requeue::At(records::restore_patience(trash.config))
            }
            // It stays a hazard until someone runs the command again.
            Ok(_) => Requeue::At(records::restore_patience(trash.config)),
        })
    }

    /// Has the provisioner destroy the disks of those volumes that are still expired, unless they are shared.
    async fn expire(&self, batch: &[Ref]) -> Result<Vec<((), Requeue)>, Error> {
        let trash = Trash { reader: &self.server.reader.bulk(), ..self.trash() };
        let volumes = try_join_all(batch.iter().map(|volume| self.read(trash.reader, &volume.name))).await?;
        let sharing = trash.sharing(volumes.iter().flatten()).await?;
        let expire = async |volume: &Volume| {
            match trash.decide_with(volume, Event::Tick, Some(&sharing)).await? {
                Next::Write(write, step) => drop(trash.write(volume, &write, step).await?),
                Next::Shared(_) => self.sweeper.wanted.notify_one(),
                Next::Wait(due) => self.queue.enqueue(&volume.to_ref(), until(due, self.server.now())),
                _ => {}
            }
            Ok(())
        };
        let all = stream::iter(volumes.iter().flatten()).map(expire).buffer_unordered(4);
        all.fold(Ok(()), async |all, one| all.and(one)).await.map(|()| vec![((), Requeue::Never); batch.len()])
    }
}
