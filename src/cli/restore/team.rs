//! What comes before a team's restore: every disk that is kept for its namespace must have a KeptVolume.

use std::time::{Duration, Instant};

use tokio::time::sleep;

use crate::cli::Result;
use crate::cli::output::note;
use crate::cluster::Cluster;
use crate::trash::asking;

pub const NOT_KNOWN: &str = "Holdfast has not confirmed that you are shown every kept disk of this namespace; try \
                             again, or ask a cluster's administrator before a disk's time runs out";

/// Waits for KeptVolumes that are late. False if it is not known that none is missing.
pub async fn wait_for_views(cluster: &Cluster, namespace: &str, patience: Duration) -> Result<bool> {
    let (started, mut has_noted) = (Instant::now(), false);
    loop {
        match asking::is_all_shown(cluster, namespace).await? {
            Some(false) if started.elapsed() < patience => {}
            answer => return Ok(answer == Some(true)),
        }
        if started.elapsed() > Duration::from_secs(1) && !std::mem::replace(&mut has_noted, true) {
            note("note: a kept disk has no KeptVolume yet; waiting for Holdfast to show it");
        }
        sleep((started.elapsed() / 2).clamp(Duration::from_millis(200), Duration::from_secs(3))).await;
    }
}
