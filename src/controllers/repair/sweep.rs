//! Goes through all volumes now and then, for hazards that no watch event announces.

use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};
use tracing::Instrument;

use super::report_hazard;
use crate::cluster::Error;
use crate::controllers::SOON;
use crate::model::{Ref, Volume};
use crate::policy::hazards::HazardKind;
use crate::scan::{Scan, Waiting};
use crate::trash::Server;

const TIMER: Duration = Duration::from_secs(600);
const HAZARDS: [HazardKind; 6] = [
    HazardKind::DoomedVolume,
    HazardKind::DeadNodeVolume,
    HazardKind::UnlabelledNode,
    HazardKind::StaleAttachment,
    HazardKind::SharedDisk,
    HazardKind::CrossedVolumes,
];

pub struct Sweeper<'a> {
    server: &'a Server,
    pub wanted: Notify,
}

impl<'a> Sweeper<'a> {
    pub fn new(server: &'a Server) -> Self {
        Self { server, wanted: Notify::new() }
    }

    pub fn on_volume(&self, volume: &Volume) {
        if volume.metadata.is_terminating() && volume.status.phase == "Bound" {
            self.wanted.notify_one();
        }
    }

    /// `on_successor` gets each kept volume whose claim was replaced under another name, with the new claim.
    pub async fn run(&self, on_successor: impl Fn(&Ref, &Ref)) {
        loop {
            let started = Instant::now();
            if let Err(error) =
                self.sweep(&on_successor).instrument(tracing::error_span!("reconcile", controller = "sweep")).await
            {
                tracing::warn!("{error}");
                self.wanted.notify_one();
            }
            // However often nodes come and go, sweeping takes a hundredth of the time.
            sleep((started.elapsed() * 100).clamp(5 * SOON, TIMER)).await;
            let _ = timeout(TIMER, self.wanted.notified()).await;
        }
    }

    async fn sweep(&self, on_successor: impl Fn(&Ref, &Ref)) -> Result<(), Error> {
        let Server { reader, config, report, .. } = self.server;
        let reader = &reader.lenient();
        let mut scan = Scan::new(reader, config, "");
        scan.volumes(&mut Waiting::default()).await?;
        scan.unread.pop().map_or(Ok(()), Err)?;
        scan.successors.iter().for_each(|(volume, claim)| on_successor(volume, claim));
        scan.hazards.retain(|hazard| HAZARDS.contains(&hazard.hazard));
        let found: Vec<HazardKind> = scan.hazards.iter().map(|hazard| hazard.hazard).collect();
        report.metrics.set_hazards(&HAZARDS, &found);
        for hazard in &scan.hazards {
            report_hazard(self.server, hazard).await?;
        }
        Ok(())
    }
}
