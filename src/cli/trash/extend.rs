//! `holdfast trash extend`.

use std::time::Duration;

use super::row::Row;
use crate::cli::Result;
use crate::cli::output::print;
use crate::model::Entry;
use crate::model::units::{show_duration, show_time};
use crate::policy::lifecycle::Event;
use crate::trash::{Error, Trash};

/// The server may be starting the volume's clock at the same moment.
const ATTEMPTS: usize = 5;

pub async fn run(trash: Trash<'_>, rows: &[Row], duration: Duration) -> Result<()> {
    if rows.is_empty() {
        print("There is nothing to extend.");
    }
    for row in rows {
        let mut attempts = 1..ATTEMPTS;
        let extended = loop {
            match trash.apply(&row.read_again(trash.reader).await?, Event::Extend(duration)).await {
                Err(Error::Cluster(error)) if error.is_conflict() && attempts.next().is_some() => {}
                Err(Error::Refused(_)) => break None,
                volume => break Entry::of(&volume?),
            }
        };
        let Row { volume, namespace, claim, state, .. } = row;
        let term = extended.map(|entry| match entry.expires_at() {
            Some(expiry) => format!("until {}", show_time(expiry)),
            None => format!("for {} once its claim has gone", show_duration(entry.record.retention())),
        });
        print(&match term {
            Some(term) => format!("Volume {volume} of claim {namespace}/{claim} is kept {term}."),
            None => format!("Volume {volume} is {state}, and does not expire."),
        });
    }
    Ok(())
}
