//! Reconciles the volumes that have a trash record, and expires those whose time is over.

use std::sync::Arc;
use std::time::Duration;

use futures::future::try_join_all;
use futures::{StreamExt, stream};
use tokio::time::{Instant, sleep};

use super::queue::Requeue;
use super::{Repair, SOON};
use crate::cluster::Error;
use crate::model::entry;
use crate::model::units::until;
use crate::model::{Entry, Kind, Ref, Volume, keys};
use crate::policy::Facts;
use crate::policy::fate::{Disk, Fate};
use crate::policy::hazards::{HazardKind, records};
use crate::policy::lifecycle::{self, Event, Next, Occasion, TrashStep};
use crate::report::HOLDFAST;
use crate::trash::{Cause, Trash};

const TIMER: Duration = Duration::from_secs(600);
/// The dearest routine look is at a protected claim's labels.
const ROUTINE: Requeue = Requeue::Routine { after: TIMER, reads: 6 };
const LONGEST_WAIT: Duration = Duration::from_hours(24);
/// How many volumes share one list of all volumes.
const EXPIRIES_AT_ONCE: usize = 200;
const RECORD_HAZARDS: [HazardKind; 3] =
    [HazardKind::AbandonedRestore, HazardKind::DamagedRecord, HazardKind::LeftRetained];

#[derive(Clone, Default)]
pub struct State {
    /// Its claim's namespace and its size, if it counts as in the trash.
    in_trash: Option<(Arc<str>, u64)>,
    hazard: Option<HazardKind>,
    /// The claim whose protection it is kept ahead for.
    pub protected_claim: Option<Box<Ref>>,
    /// The watch is listing again, and has not come to this volume.
    pub is_unlisted: bool,
}

impl State {
    fn of(entry: Option<&Entry>, hazard: Option<HazardKind>) -> Self {
        let in_trash = entry.filter(|entry| entry.is_in_trash());
        Self {
            in_trash: in_trash.map(|entry| (entry.record.claim.namespace.as_str().into(), entry.volume.bytes())),
            hazard,
            protected_claim: entry.filter(|entry| entry.record.protected).map(|entry| entry.claim().into()),
            is_unlisted: false,
        }
    }
}

impl Repair<'_> {
    fn trash(&self) -> Trash<'_> {
        self.replica.trash(HOLDFAST, Cause::Controller)
    }

    /// Follows a volume for as long as it has a record. One that only waits for a time is not read before then.
    pub(super) fn follow_kept(&self, volume: &Volume, exists: bool) {
        let object = volume.to_ref();
        if !exists || volume.metadata.annotation(keys::TRASH_RECORD).is_none() {
            self.kept.forget(&object, |_| false);
            return self.released.see(object, false);
        }
        let (entry, now) = (Entry::of(volume), self.reader.cluster.now());
        let seen = State::of(entry.as_ref(), records::check(volume, self.config, now).map(|hazard| hazard.hazard));
        let routine = entry.filter(|entry| !entry.is_restoring());
        let next = routine
            .and_then(|_| lifecycle::next(&Facts::default(), volume, Event::Tick, self.trash().context(None)).ok());
        let awaits_clock = matches!(next, Some(Next::Write(_, Some(TrashStep::Release))));
        let next = match next {
            Some(Next::Wait(due)) => until(due, now).min(LONGEST_WAIT),
            Some(Next::Leave) if volume.is_released() => LONGEST_WAIT,
            _ if awaits_clock => LONGEST_WAIT,
            _ => Duration::ZERO,
        };
        self.kept.track(object.clone(), |state| *state = seen, &Requeue::At(next));
        if volume.is_released() {
            // While it was bound, it had a look due to see whether its deletion had happened.
            self.kept.postpone(&object, next);
        }
        self.released.see(object, awaits_clock);
    }

    /// Whether the volume was in the trash when it was last seen.
    pub(super) fn is_in_trash(&self, volume: &str) -> bool {
        self.kept.has(&Kind::Volume.global(volume), |state| state.in_trash.is_some())
    }

    /// Runs in every mode: a volume that was kept for a while must not stay for ever because the mode changed.
    pub(super) async fn run_trash_queue(&self) {
        let set_gauges = || {
            let (metrics, held) = (&self.report.metrics, self.kept.collect(|state| state.in_trash.clone()));
            metrics.set_trash(held.iter().map(|(namespace, bytes)| (&**namespace, *bytes)));
            metrics.set_hazards(&RECORD_HAZARDS, &self.kept.collect(|state| state.hazard));
        };
        let run = self.kept.run(async |volume, state| self.reconcile_kept(volume, state).await);
        tokio::join!(run, self.kept.report_changes(set_gauges));
    }

    async fn reconcile_kept(&self, object: &Ref, state: &mut State) -> Result<Requeue, Error> {
        let Some(volume) = self.reader.cluster.get::<Volume>(object).await? else { return Ok(Requeue::Never) };
        let (entry, now) = (Entry::of(&volume), self.reader.cluster.now());
        let hazard = records::check(&volume, self.config, now);
        *state = State::of(entry.as_ref(), hazard.as_ref().map(|hazard| hazard.hazard));
        if let Some(hazard) = &hazard {
            self.report_hazard(hazard).await?;
        }
        Ok(match (self.trash().decide_with(&volume, Event::Tick, None).await?, entry) {
            (Next::Write(write, step), _) => {
                let written = self.trash().write(&volume, &write, step).await?;
                let expiry = Entry::of(&written).and_then(|entry| entry.expires_at());
                Requeue::At(expiry.map_or(Duration::ZERO, |expiry| until(expiry, now).min(LONGEST_WAIT)))
            }
            (Next::CheckSharing, _) => {
                self.expired.enqueue(object.clone(), Duration::ZERO);
                ROUTINE
            }
            (Next::Wait(due), Some(entry)) if entry.is_restoring() => {
                Requeue::At(until(due, now).min(records::restore_patience(self.config)))
            }
            (Next::Wait(due), _) => Requeue::At(until(due, now).min(LONGEST_WAIT)),
            (_, Some(entry)) if entry.keeps_disk() || entry.state != entry::State::Released => ROUTINE,
            _ if hazard.is_some() => ROUTINE,
            _ => Requeue::Never,
        })
    }

    /// Expires volumes in batches, since it takes a list of all volumes to see whether a disk is shared.
    pub(super) async fn run_expiry_queue(&self) {
        loop {
            let due: Vec<Ref> = self.expired.due(Duration::ZERO).await.into_iter().map(|(volume, ())| volume).collect();
            let started = Instant::now();
            for batch in due.chunks(EXPIRIES_AT_ONCE) {
                let result = self.expire(batch).await;
                batch
                    .iter()
                    .for_each(|volume| self.expired.finish(volume, (), result.clone().map(|()| Requeue::Never)));
            }
            sleep((started.elapsed() * 10).min(60 * SOON)).await;
        }
    }

    /// Has the provisioner destroy the disks of those volumes that are still expired, unless they are shared.
    async fn expire(&self, batch: &[Ref]) -> Result<(), Error> {
        let reader = self.reader.with(self.reader.cluster.bulk());
        let trash = Trash { reader: &reader, ..self.trash() };
        let volumes = try_join_all(batch.iter().map(|volume| reader.cluster.get::<Volume>(volume))).await?;
        let sharing = trash.sharing(volumes.iter().flatten()).await?;
        let expire = async |volume: &Volume| {
            match trash.decide_with(volume, Event::Tick, Some(&sharing)).await? {
                Next::Write(write, step) => drop(trash.write(volume, &write, step).await?),
                Next::Shared(_) => self.sweep.notify_one(),
                _ => {}
            }
            Ok(())
        };
        stream::iter(volumes.iter().flatten())
            .map(expire)
            .buffer_unordered(4)
            .fold(Ok(()), async |all, one| all.and(one))
            .await
    }

    /// Keeps a disk that the loop has found, and records it once if that fails.
    pub(super) async fn keep(&self, disk: Disk, occasion: Occasion, by: &str, reason: &str) -> Result<(), Error> {
        let (trash, mut disks) = (self.replica.trash(by, Cause::Controller), [disk]);
        trash.keep(&mut disks, occasion, reason).await?;
        if let [Disk { fate: Fate::Destroyed(loss), volume: Some(volume), claim, .. }] = &disks
            && self.once.allows(&claim.metadata.uid, 144 * TIMER)
        {
            self.report.metrics.count_missed_keep(loss.miss().unwrap_or("error"), true);
            trash.record(TrashStep::Miss, volume, &claim.to_ref(), &format!("it is not kept, as {loss}"));
        }
        Ok(())
    }
}
