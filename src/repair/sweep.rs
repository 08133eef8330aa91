//! Goes through all volumes now and then, for hazards that no watch event announces.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout};

use super::scan::{Scan, Waiting};
use super::{Repair, SOON};
use crate::cluster::Error;
use crate::policy::hazards::HazardKind;

const TIMER: Duration = Duration::from_secs(600);
const HAZARDS: [HazardKind; 4] =
    [HazardKind::DoomedVolume, HazardKind::DeadNodeVolume, HazardKind::StaleAttachment, HazardKind::SharedDisk];

impl Repair<'_> {
    pub(super) async fn run_sweeps(&self) {
        loop {
            let _ = timeout(TIMER, self.sweep.notified()).await;
            let started = Instant::now();
            if let Err(error) = self.sweep_once().await {
                tracing::warn!("{error}");
                self.sweep.notify_one();
            }
            // However often nodes come and go, sweeping takes a hundredth of the time.
            sleep((started.elapsed() * 100).clamp(5 * SOON, TIMER)).await;
        }
    }

    async fn sweep_once(&self) -> Result<(), Error> {
        let mut scan = Scan::new(&self.reader, self.config, "", &|_| ());
        scan.volumes(&mut Waiting::default()).await?;
        scan.unread.pop().map_or(Ok(()), Err)?;
        scan.hazards.retain(|hazard| HAZARDS.contains(&hazard.hazard));
        let found: Vec<HazardKind> = scan.hazards.iter().map(|hazard| hazard.hazard).collect();
        self.report.metrics.set_hazards(&HAZARDS, &found);
        for hazard in &scan.hazards {
            self.report_hazard(hazard).await?;
        }
        Ok(())
    }
}
