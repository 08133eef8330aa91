//! `holdfast trash extend` and `dismiss`, which change only a disk's record, and so ask no question.

use super::row::Row;
use crate::cli::Result;
use crate::cli::output::print;
use crate::model::Kind;
use crate::model::entry::Phase;
use crate::model::kept_volume::Ask;
use crate::model::text::printable;
use crate::trash::asking::TeamRequest;
use crate::trash::{Error, Trash};

/// The server may be writing to the volume or its KeptVolume at the same moment.
const ATTEMPTS: usize = 5;

/// Asks the same of each disk, and says what has come of it.
pub async fn run(trash: Trash<'_>, rows: &[Row], ask: &Ask) -> Result {
    if rows.is_empty() {
        print("There is nothing in the trash to change.");
    }
    // A disk that is being restored can return to the trash with its old deadline.
    let (restoring, rows): (Vec<&Row>, Vec<&Row>) = rows.iter().partition(|row| row.state == Phase::Restoring);
    for row @ Row { volume, namespace, claim, .. } in rows {
        let mut attempts = 1..ATTEMPTS;
        let outcome = loop {
            match change(trash, row, ask).await {
                Err(Error::Cluster(error)) if error.is_conflict() && attempts.next().is_some() => {}
                outcome => break outcome?,
            }
        };
        print(&format!("Volume {volume} of claim {namespace}/{claim}: {}.", printable(&outcome)));
    }
    super::fail_if_any_left(restoring.into_iter().map(|row| (row, "is restoring")).collect())
}

async fn change(trash: Trash<'_>, row: &Row, ask: &Ask) -> Result<String, Error> {
    if ask.keep_for.is_some() && !row.expires() {
        Ok(format!("it is {}, and does not expire", row.state))
    } else if trash.is_team() {
        let view = Kind::KeptVolume.named(&row.namespace, &row.volume);
        TeamRequest::default().answer(&trash.reader.cluster, &view, ask).await
    } else {
        trash.amend(&row.read_again(trash.reader).await?, ask).await
    }
}
