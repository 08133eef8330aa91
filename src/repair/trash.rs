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
use crate::model::{Record, Ref, Volume};
use crate::policy::Facts;
use crate::policy::fate::{Disk, Fate};
use crate::policy::hazards::{HazardKind, records};
use crate::policy::upkeep::{Step, TrashStep, next_step};
use crate::report::{Actor, HOLDFAST};
use crate::trash::{self, KeepOptions, Occasion, Reconciled, sharing, store};

const TIMER: Duration = Duration::from_secs(600);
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
}

impl Repair {
    /// Runs in every mode: a volume that was kept for a while must not stay for ever because the mode changed.
    pub(super) async fn run_trash_queue(&self) {
        loop {
            self.kept.reconcile_due(async |volume, state| self.reconcile_kept(volume, state).await).await;
            let (metrics, held) = (&self.report.metrics, self.kept.collect(|state| state.in_trash.clone()));
            metrics.set_trash(held.iter().map(|(namespace, bytes)| (&**namespace, *bytes)));
            metrics.set_hazards(&RECORD_HAZARDS, &self.kept.collect(|state| state.hazard));
        }
    }

    async fn reconcile_kept(&self, object: &Ref, state: &mut State) -> Result<Requeue, Error> {
        let Some(volume) = self.reader.cluster.get::<Volume>(object).await? else { return Ok(Requeue::Never) };
        let (record, now) = (Record::read(&volume).ok().flatten(), self.reader.cluster.now());
        let hazard = records::check(&volume, &self.config, now);
        *state = State {
            in_trash: record
                .as_ref()
                .filter(|record| record.is_in_trash(&volume))
                .map(|record| (record.claim.namespace.as_str().into(), volume.bytes())),
            hazard: hazard.as_ref().map(|hazard| hazard.hazard),
            protected_claim: record
                .as_ref()
                .filter(|record| record.protected)
                .map(|record| record.claim.to_ref().into()),
        };
        if let Some(hazard) = &hazard {
            self.report_hazard(hazard).await?;
        }
        let Some(record) = record else {
            return Ok(if hazard.is_some() { Requeue::Within(TIMER) } else { Requeue::Never });
        };

        let record_state = record.state(&volume);
        Ok(match trash::reconcile(&self.reader, &volume, &record, &self.config).await? {
            Reconciled::Did { step, message } => {
                self.record_trash_step(HOLDFAST, &volume, &record.claim.to_ref(), step, message);
                Requeue::At(Duration::ZERO)
            }
            Reconciled::Expired => {
                self.expired.enqueue(object.clone(), Duration::ZERO);
                Requeue::Within(TIMER)
            }
            Reconciled::Idle(Some(due)) if matches!(record_state, RecordState::Reserved | RecordState::Returned) => {
                Requeue::At(until(due, now).min(records::restore_patience(&self.config)))
            }
            Reconciled::Idle(Some(due)) => Requeue::At(until(due, now).min(6 * TIMER)),
            Reconciled::Idle(None)
                if record.holds(&volume) || hazard.is_some() || record_state == RecordState::Bound =>
            {
                Requeue::Within(TIMER)
            }
            Reconciled::Idle(None) => Requeue::Never,
        })
    }

    /// Each expiry needs a list of all volumes, to see whether its disk is shared. So they are done in batches.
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
            Fate::Destroyed(loss) if self.missed.allows(&claim.metadata.uid, 144 * TIMER) => {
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
