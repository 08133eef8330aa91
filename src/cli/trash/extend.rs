//! `holdfast trash extend`.

use std::time::Duration;

use super::entry::{Entry, State};
use super::read_again;
use crate::cli::Result;
use crate::cli::output::print;
use crate::cluster::Cluster;
use crate::model::Record;
use crate::model::units::{show_duration, show_time, until};
use crate::trash::{Error, store};

/// The server may be starting the volume's clock at the same moment.
const ATTEMPTS: usize = 5;

pub async fn run(cluster: &Cluster, entries: &[Entry], duration: Duration) -> Result<()> {
    if entries.is_empty() {
        print("There is nothing to extend.");
    }
    for entry in entries {
        if !matches!(entry.state, State::Ahead | State::Bound | State::Kept) {
            print(&format!("Volume {} is {}, and does not expire.", entry.volume, entry.state));
            continue;
        }
        let mut attempts = 1..ATTEMPTS;
        let record = loop {
            match extend(cluster, entry, duration).await {
                Err(Error::Cluster(error)) if error.is_conflict() && attempts.next().is_some() => {}
                result => break result?,
            }
        };
        let term = match record.expires_at() {
            Some(expiry) => format!("until {}", show_time(expiry)),
            None => format!("for {} once its claim has gone", show_duration(record.retention())),
        };
        print(&format!("Volume {} of claim {} is kept {term}.", entry.volume, record.claim.to_ref().qualified()));
    }
    Ok(())
}

async fn extend(cluster: &Cluster, entry: &Entry, duration: Duration) -> Result<Record, Error> {
    let (volume, mut record) = read_again(cluster, entry).await?;
    let spent = record.released_at.map(|released| until(cluster.now(), released)).unwrap_or_default();
    let wanted = (spent + duration).as_secs();
    if wanted > record.retention_seconds {
        record.retention_seconds = wanted;
        store::save(cluster, &volume, &record).await?;
    }
    Ok(record)
}
