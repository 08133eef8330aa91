//! Tends the trash, and sweeps all volumes now and then for hazards that no watch event announces.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::{Instant, sleep, timeout};

use super::queue::Requeue;
use super::scan::Scan;
use super::{Action, Repair, SOON};
use crate::cluster::Error;
use crate::model::record::RecordState;
use crate::model::units::until;
use crate::model::{Record, Ref, Volume};
use crate::policy::hazard::{self, HazardKind};
use crate::trash::{self, Reconciled};

const TRASH_TIMER: Duration = Duration::from_secs(600);
const SWEEP_TIMER: Duration = Duration::from_secs(600);
const RECORD_HAZARDS: [HazardKind; 3] =
    [HazardKind::AbandonedRestore, HazardKind::DamagedRecord, HazardKind::LeftRetained];
const SWEPT_HAZARDS: [HazardKind; 3] =
    [HazardKind::DoomedVolume, HazardKind::DeadNodeVolume, HazardKind::StaleAttachment];

#[derive(Clone, Default)]
pub struct State {
    held_bytes: Option<u64>,
    hazard: Option<HazardKind>,
}

impl Repair {
    /// Runs in every mode: a volume that was kept for a while must not stay for ever because the mode changed.
    pub(super) async fn run_trash_queue(&self) {
        loop {
            self.kept.reconcile_due(async |volume, state| self.reconcile_kept(volume, state).await).await;
            let (metrics, held) = (&self.report.metrics, self.kept.collect(|state| state.held_bytes));
            metrics.trash_volumes.set(held.len() as i64);
            metrics.trash_bytes.set(held.into_iter().fold(0, i64::saturating_add_unsigned));
            metrics.set_hazards(&RECORD_HAZARDS, &self.kept.collect(|state| state.hazard));
        }
    }

    async fn reconcile_kept(&self, object: &Ref, state: &mut State) -> Result<Requeue, Error> {
        let Some(volume) = self.reader.cluster.get::<Volume>(object).await? else { return Ok(Requeue::Never) };
        let (record, now) = (Record::readable_on(&volume), Timestamp::now());
        let hazard = hazard::of_record(&volume, &self.config, now);
        let is_held = record.as_ref().is_some_and(|record| record.holds(&volume));
        *state = State {
            held_bytes: is_held.then(|| volume.spec.capacity.bytes()),
            hazard: hazard.as_ref().map(|hazard| hazard.hazard),
        };
        if let Some(hazard) = &hazard {
            self.report_hazard(hazard).await?;
        }
        let Some(record) = record else {
            return Ok(if hazard.is_some() { Requeue::Within(TRASH_TIMER) } else { Requeue::Never });
        };

        let state = record.state(&volume);
        Ok(match trash::reconcile(&self.reader, &volume, &record, &self.config.trash).await? {
            Reconciled::Did { operation, message } => {
                self.report.metrics.count_trash(operation);
                self.record_action(Action {
                    operation: "TRASH",
                    name: operation,
                    object,
                    uid: &volume.metadata.uid,
                    claim: Some(record.claim.to_ref()),
                    mode: self.config.mode,
                    message: &message,
                });
                Requeue::At(Duration::ZERO)
            }
            Reconciled::Idle(Some(due)) if matches!(state, RecordState::Reserved | RecordState::Returned) => {
                Requeue::At(until(due, now).min(hazard::restore_patience(&self.config)))
            }
            Reconciled::Idle(Some(due)) => Requeue::At(until(due, now).min(6 * TRASH_TIMER)),
            Reconciled::Idle(None) if is_held || hazard.is_some() || state == RecordState::Held => {
                Requeue::Within(TRASH_TIMER)
            }
            Reconciled::Idle(None) => Requeue::Never,
        })
    }

    pub(super) async fn sweep_volumes(&self) {
        loop {
            let _ = timeout(SWEEP_TIMER, self.sweep.notified()).await;
            let started = Instant::now();
            if let Err(error) = self.sweep_once().await {
                tracing::warn!("{error}");
                self.sweep.notify_one();
            }
            // However often nodes come and go, sweeping takes a hundredth of the time.
            sleep((started.elapsed() * 100).clamp(5 * SOON, SWEEP_TIMER)).await;
        }
    }

    async fn sweep_once(&self) -> Result<(), Error> {
        let mut scan = Scan::new(&self.reader, &self.config, "", &|_| ());
        scan.volumes().await?;
        scan.unread.pop().map_or(Ok(()), Err)?;
        scan.hazards.retain(|hazard| SWEPT_HAZARDS.contains(&hazard.hazard));
        let found: Vec<HazardKind> = scan.hazards.iter().map(|hazard| hazard.hazard).collect();
        self.report.metrics.set_hazards(&SWEPT_HAZARDS, &found);
        for hazard in &scan.hazards {
            self.report_hazard(hazard).await?;
        }
        Ok(())
    }
}
