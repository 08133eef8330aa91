//! Reconciles the volumes that have a trash record, and expires those whose time is over.

use std::sync::Arc;
use std::time::Duration;

use futures::future::try_join_all;
use futures::{StreamExt, stream};
use tokio::time::{Instant, sleep};

use super::queue::Requeue;
use super::{Repair, SOON};
use crate::cluster::Error;
use crate::model::record::RecordState;
use crate::model::units::until;
use crate::model::{Kind, Record, Ref, Volume, keys};
use crate::policy::Facts;
use crate::policy::fate::{Disk, Fate};
use crate::policy::hazards::{Hazard, HazardKind, records};
use crate::policy::upkeep::{Step, TrashStep, next_step};
use crate::report::{Actor, HOLDFAST};
use crate::trash::{self, KeepOptions, Occasion, Reconciled, sharing, store};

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
    fn of(volume: &Volume, record: Option<&Record>, hazard: Option<&Hazard>) -> Self {
        let in_trash = record.filter(|record| record.is_in_trash(volume));
        Self {
            in_trash: in_trash.map(|record| (record.claim.namespace.as_str().into(), volume.bytes())),
            hazard: hazard.map(|hazard| hazard.hazard),
            protected_claim: record.filter(|record| record.protected).map(|record| record.claim.to_ref().into()),
            is_unlisted: false,
        }
    }
}

impl Repair {
    /// Follows a volume for as long as it has a record. One that only waits for a time is not read before then.
    pub(super) fn follow_kept(&self, volume: &Volume, exists: bool) {
        let object = volume.to_ref();
        if !exists || volume.metadata.annotation(keys::TRASH_RECORD).is_none() {
            self.kept.forget(&object, |_| false);
            return self.released.see(object, false);
        }
        let (record, now) = (Record::read(volume).ok().flatten(), self.reader.cluster.now());
        let seen = State::of(volume, record.as_ref(), records::check(volume, &self.config, now).as_ref());
        let routine = record.filter(|record| record.restore.is_none() && seen.hazard.is_none());
        let step = routine.and_then(|record| next_step(&Facts::default(), volume, &record, &self.config, now).ok());
        let next = match step {
            Some(Step::Wait(due)) => until(due, now).min(LONGEST_WAIT),
            Some(Step::Leave) if volume.is_released() && !volume.spec.policy.destroys() => LONGEST_WAIT,
            Some(Step::StartClock) => LONGEST_WAIT,
            _ => Duration::ZERO,
        };
        self.kept.track(object.clone(), |state| *state = seen, &Requeue::At(next));
        if volume.is_released() {
            // While it was bound, it had a look due to see whether its deletion had happened.
            self.kept.postpone(&object, next);
        }
        self.released.see(object, step == Some(Step::StartClock));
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
        let (record, now) = (Record::read(&volume).ok().flatten(), self.reader.cluster.now());
        let hazard = records::check(&volume, &self.config, now);
        *state = State::of(&volume, record.as_ref(), hazard.as_ref());
        if let Some(hazard) = &hazard {
            self.report_hazard(hazard).await?;
        }
        let Some(record) = record else {
            return Ok(if hazard.is_some() { ROUTINE } else { Requeue::Never });
        };

        let record_state = record.state(&volume);
        Ok(match trash::reconcile(&self.reader, &volume, &record, &self.config).await? {
            Reconciled::Did { step, message } => {
                self.record_trash_step(HOLDFAST, &volume, &record.claim.to_ref(), step, message);
                // A volume whose clock has just started has nothing to do but wait.
                Requeue::At(if step == TrashStep::Release {
                    record.retention().min(LONGEST_WAIT)
                } else {
                    Duration::ZERO
                })
            }
            Reconciled::Expired => {
                self.expired.enqueue(object.clone(), Duration::ZERO);
                ROUTINE
            }
            Reconciled::Idle(Some(due)) if matches!(record_state, RecordState::Reserved | RecordState::Returned) => {
                Requeue::At(until(due, now).min(records::restore_patience(&self.config)))
            }
            Reconciled::Idle(Some(due)) => Requeue::At(until(due, now).min(LONGEST_WAIT)),
            Reconciled::Idle(None)
                if record.holds(&volume) || hazard.is_some() || record_state == RecordState::Bound =>
            {
                ROUTINE
            }
            Reconciled::Idle(None) => Requeue::Never,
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
        let cluster = self.reader.cluster.bulk();
        let volumes = try_join_all(batch.iter().map(|volume| cluster.get::<Volume>(volume))).await?;
        let expired = volumes.iter().flatten().filter_map(|volume| {
            let record = Record::active(volume)?;
            let step = next_step(&Facts::default(), volume, &record, &self.config, cluster.now());
            matches!(step, Ok(Step::Expire)).then_some((volume, record))
        });
        let mut expired: Vec<(&Volume, Record)> = expired.collect();
        let volumes: Vec<&Volume> = expired.iter().map(|(volume, _)| *volume).collect();
        let shared = sharing::others_on_same_disk(&cluster, &volumes, &self.config).await?;
        if !shared.is_empty() {
            self.sweep.notify_one();
        }
        expired.retain(|(volume, _)| !shared.contains_key(&volume.metadata.name));
        let destroy = async |(volume, record): &(&Volume, Record)| {
            store::put_policy_back(&cluster, volume, record, None).await?;
            self.record_trash_step(
                HOLDFAST,
                volume,
                &record.claim.to_ref(),
                TrashStep::Expire,
                "its time in the trash is over, and its disk goes",
            );
            Ok(())
        };
        stream::iter(&expired).map(destroy).buffer_unordered(4).fold(Ok(()), async |all, one| all.and(one)).await
    }

    /// Keeps a disk that the loop has found, and records what came of it.
    pub(super) async fn keep(&self, disk: Disk, occasion: Occasion, by: &str, reason: &str) -> Result<(), Error> {
        let options = KeepOptions { occasion, by, reason, config: &self.config.trash, dry_run: false };
        let (is_new, mut disks) = (matches!(disk.fate, Fate::ToKeep(_)), [disk]);
        trash::keep(&self.reader.cluster, &mut disks, &options).await?;
        let [Disk { fate, volume: Some(volume), claim, .. }] = &disks else { return Ok(()) };
        match fate {
            Fate::Kept { .. } if is_new => {
                let step = if occasion == Occasion::Protection { TrashStep::KeepAhead } else { TrashStep::Keep };
                self.record_trash_step(HOLDFAST, volume, &claim.to_ref(), step, &format!("{reason}, so it is kept"));
            }
            Fate::Destroyed(loss) if self.once.allows(&claim.metadata.uid, 144 * TIMER) => {
                self.report.metrics.count_missed_keep(loss.miss().unwrap_or("error"), true);
                self.record_trash_step(
                    HOLDFAST,
                    volume,
                    &claim.to_ref(),
                    TrashStep::Miss,
                    &format!("it is not kept, as {loss}"),
                );
            }
            _ => {}
        }
        Ok(())
    }

    pub(super) fn record_trash_step(&self, user: &str, volume: &Volume, claim: &Ref, step: TrashStep, message: &str) {
        self.report.metrics.count_trash(step, 1);
        let actor = Actor { user, mode: self.config.mode, time: self.reader.cluster.now() };
        self.report.record_trash_step(actor, step, volume, claim, message);
    }
}
