//! `holdfast trash extend` and `dismiss`, which change only a disk's record, and so ask no question.

use std::time::Duration;

use super::row::Row;
use crate::cli::Result;
use crate::cli::output::print;
use crate::model::entry::Phase;
use crate::model::kept_volume::{Ask, DISMISSAL};
use crate::model::text::printable;
use crate::model::units::show_duration;
use crate::model::{Entry, Kind};
use crate::policy::trash::lifecycle::Event;
use crate::trash::asking::TeamRequest;
use crate::trash::{Error, Trash};

/// The server may be writing to the volume or its KeptVolume at the same moment.
const ATTEMPTS: usize = 5;

/// Makes a change to each disk, which says what has come of it.
pub async fn each(rows: &[Row], change: impl AsyncFn(&Row) -> Result<String, Error>) -> Result {
    if rows.is_empty() {
        print("There is nothing in the trash to change.");
    }
    // A disk that is being restored can return to the trash with its old deadline.
    let (restoring, rows): (Vec<&Row>, Vec<&Row>) = rows.iter().partition(|row| row.state == Phase::Restoring);
    for row @ Row { volume, namespace, claim, .. } in rows {
        let mut attempts = 1..ATTEMPTS;
        let outcome = loop {
            match change(row).await {
                Err(Error::Cluster(error)) if error.is_conflict() && attempts.next().is_some() => {}
                outcome => break outcome?,
            }
        };
        print(&format!("Volume {volume} of claim {namespace}/{claim}: {}.", printable(&outcome)));
    }
    super::fail_if_any_left(restoring.into_iter().map(|row| (row, "is restoring")).collect())
}

pub async fn extend(trash: Trash<'_>, row: &Row, duration: Duration) -> Result<String, Error> {
    if !row.expires() {
        return Ok(format!("it is {}, and does not expire", row.state));
    } else if trash.is_team() {
        let (view, keep_for) = (Kind::KeptVolume.named(&row.namespace, &row.volume), Some(show_duration(duration)));
        return TeamRequest::default().answer(&trash.reader.cluster, &view, &Ask { keep_for, ..Ask::default() }).await;
    }
    let extended =
        trash.apply(&row.read_again(trash.reader).await?, Event::Extend(duration, trash.authority())).await?;
    Entry::of(&extended).map(|entry| format!("it is kept {}", entry.term())).ok_or_else(|| row.has_changed())
}

pub async fn dismiss(trash: Trash<'_>, row: &Row) -> Result<String, Error> {
    if trash.is_team() {
        let view = Kind::KeptVolume.named(&row.namespace, &row.volume);
        return TeamRequest::default()
            .answer(&trash.reader.cluster, &view, &Ask { dismiss: true, ..Ask::default() })
            .await;
    }
    trash.apply(&row.read_again(trash.reader).await?, Event::Dismiss).await.map(|_| DISMISSAL.into())
}
