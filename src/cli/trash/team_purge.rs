//! `holdfast trash purge`, for a team: the server is asked to expire each entry.

use super::entry::{Entry, State};
use crate::cli::Result;
use crate::cli::confirmation::{Confirmation, show_plan};
use crate::cli::output::{note, print};
use crate::cluster::Cluster;
use crate::model::kept_volume::Ask;
use crate::model::text::counted;
use crate::model::{KeptVolume, Kind, Record};
use crate::trash::asking::Asking;
use crate::trash::{Error, Progress};

pub async fn run(
    cluster: &Cluster,
    entries: &[Entry],
    is_named: bool,
    wait: bool,
    confirmation: &Confirmation,
) -> Result<()> {
    let (kept, others): (Vec<&Entry>, Vec<&Entry>) = entries.iter().partition(|entry| entry.state == State::Kept);
    for Entry { volume, state, .. } in others {
        let why = format!("volume {volume} is {state}, so only a cluster's administrator can purge it");
        if is_named {
            return Err(why.into());
        }
        note(&format!("note: {why}"));
    }
    if kept.is_empty() {
        print("There is nothing to purge.");
        return Ok(());
    }
    let steps: Vec<String> = kept.iter().map(|entry| format!("destroy {}", entry.describe())).collect();
    show_plan("Purge the trash. This cannot be undone:", &steps);
    if !confirmation.confirm()? {
        return Ok(());
    }
    for entry in &kept {
        let mut asking = Asking::default();
        confirmation.drive(async || purge(cluster, entry, &mut asking).await).await?;
    }
    print(&format!("{} will go once the provisioner gets to it.", counted(kept.len(), "disk")));
    if wait {
        note("note: only a cluster's administrator can wait for that");
    }
    Ok(())
}

/// The KeptVolume goes when its volume leaves the trash.
async fn purge(cluster: &Cluster, entry: &Entry, asking: &mut Asking) -> Result<Progress, Error> {
    let object = Kind::KeptVolume.named(&entry.namespace, &entry.volume);
    let Some(view) = cluster.get::<KeptVolume>(&object).await? else { return Ok(Progress::Finished) };
    let record = view.status.view.volume().as_ref().and_then(Record::active);
    if record.is_some_and(|record| Some(record.kept_at) != entry.kept_at || record.restore.is_some()) {
        return Err(Error::Refused(format!(
            "volume {} has changed since it was listed; run the command again",
            entry.volume
        )));
    }
    let asked = asking.ask(cluster, &object, &Ask { restore_as: None, purge: true }).await?;
    Ok(asked.unwrap_or_else(|| Progress::Waiting(format!("Holdfast to purge volume {}", entry.volume))))
}
