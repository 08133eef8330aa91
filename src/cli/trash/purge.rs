//! `holdfast trash purge`.

use std::collections::HashSet;

use serde::de::IgnoredAny;

use super::entry::{Entry, State};
use super::read_again;
use crate::cli::Result;
use crate::cli::confirmation::{Confirmation, show_plan};
use crate::cli::output::print;
use crate::cluster::Cluster;
use crate::model::text::{counted, few};
use crate::model::{Config, Kind, Volume, keys};
use crate::trash::{Error, Progress, sharing, store};

/// What a purge does with one entry.
#[derive(Clone, PartialEq)]
enum Action {
    Destroy,
    /// Its claim is terminating.
    DestroyWithClaim,
    /// Its claim is live, or it was `Retain` to begin with.
    DropRecord,
    /// Its disk is also that of these volumes.
    RemoveObject(Vec<String>),
    Leave(String),
}

pub async fn run(
    cluster: &Cluster,
    config: &Config,
    entries: &[Entry],
    wait: bool,
    confirmation: &Confirmation,
) -> Result<()> {
    if entries.is_empty() {
        print("There is nothing to purge.");
        return Ok(());
    }
    let actions = plan(cluster, config, entries).await?;
    let steps: Vec<String> = entries.iter().zip(&actions).map(|(entry, action)| describe(entry, action)).collect();
    show_plan("Purge the trash. This cannot be undone:", &steps);
    if !confirmation.confirm()? {
        return Ok(());
    }
    // Someone may have recovered a disk by hand while the question was open.
    if confirmation.has_asked() && plan(cluster, config, entries).await? != actions {
        return Err("the volumes have changed since the plan was made; run the command again".into());
    }
    for (entry, action) in entries.iter().zip(&actions).filter(|(_, action)| !matches!(action, Action::Leave(_))) {
        confirmation.drive(async || carry_out(cluster, entry, action).await).await?;
    }

    let doomed = entries.iter().zip(&actions).filter(|(_, action)| **action == Action::Destroy);
    let doomed: Vec<&Entry> = doomed.map(|(entry, _)| entry).collect();
    for entry in doomed.iter().filter(|_| wait) {
        confirmation.drive(async || await_destruction(cluster, entry).await).await?;
    }
    match (doomed.len(), wait) {
        (0, _) => {}
        (count, true) => _ = print(&format!("Purged: {} destroyed.", counted(count, "disk"))),
        (count, false) => {
            _ = print(&format!(
                "{} will go once the provisioner gets to it; --wait waits for that.",
                counted(count, "disk")
            ))
        }
    }
    Ok(())
}

/// Chooses each entry's action. Of kept volumes that share a disk only with each other, the last one takes
/// the disk with it.
async fn plan(cluster: &Cluster, config: &Config, entries: &[Entry]) -> Result<Vec<Action>> {
    let at_stake = entries.iter().filter(|entry| matches!(entry.state, State::Bound | State::Kept));
    let volumes: Vec<&Volume> = at_stake.filter_map(|entry| entry.held.as_ref()).map(|(volume, _)| volume).collect();
    let mut shared = sharing::others_on_same_disk(cluster, &volumes, config).await?;
    let mut removed: HashSet<&str> = HashSet::new();
    let actions = entries.iter().map(|entry| {
        let mut others = shared.remove(&entry.volume).unwrap_or_default();
        others.retain(|other| !removed.contains(other.as_str()));
        match (entry.state, others.is_empty()) {
            (State::Kept, true) => Action::Destroy,
            (State::Kept, false) => {
                removed.insert(&entry.volume);
                Action::RemoveObject(others)
            }
            (State::Bound, true) => Action::DestroyWithClaim,
            (State::Bound, false) => Action::Leave(format!("is still bound, and shares its disk with {}", few(others))),
            (State::Ahead | State::Retained, _) => Action::DropRecord,
            (state, _) => Action::Leave(format!("is {state}")),
        }
    });
    Ok(actions.collect())
}

fn describe(entry: &Entry, action: &Action) -> String {
    let what = entry.describe();
    match action {
        Action::Destroy => format!("destroy {what}"),
        Action::DestroyWithClaim => format!("have {what} destroyed when its claim goes"),
        Action::DropRecord if entry.state == State::Ahead => {
            format!("put back the reclaim policy of {what}; its claim is live")
        }
        Action::DropRecord => format!("drop the record of {what}; the disk stays, as it was Retain to begin with"),
        Action::RemoveObject(others) => {
            format!("remove only the object of {what}; the disk stays, as it is also that of {}", few(others))
        }
        Action::Leave(why) => format!("leave alone {what}, which {why}"),
    }
}

async fn carry_out(cluster: &Cluster, entry: &Entry, action: &Action) -> Result<Progress, Error> {
    let (volume, record) = read_again(cluster, entry).await?;
    let object = volume.to_ref();
    let done = if let Action::RemoveObject(_) = action {
        cluster.approve::<IgnoredAny>(&object, &volume.metadata.uid, Some("purged; its disk is shared")).await?;
        cluster.delete(&object, &volume.metadata.uid, false).await?;
        format!("  removed the object of {object}")
    } else {
        // The mark stops the server from keeping the disk of a claim that is still terminating again.
        store::put_policy_back(cluster, &volume, &record, (*action != Action::DropRecord).then_some(keys::PURGED_AT))
            .await?;
        format!("  took {object} out of the trash")
    };
    print(&done);
    Ok(Progress::Finished)
}

/// Waits for the volume's object to go, which a provisioner allows only once it has destroyed the disk.
async fn await_destruction(cluster: &Cluster, entry: &Entry) -> Result<Progress, Error> {
    let object = Kind::Volume.global(&entry.volume);
    match cluster.get::<Volume>(&object).await? {
        None => Ok(Progress::Finished),
        Some(volume) if volume.status.phase == "Available" => Ok(Progress::Finished),
        Some(volume) if volume.status.phase == "Failed" => {
            Err(Error::Refused(format!("the disk of {object} could not be destroyed: {}", volume.status.message)))
        }
        Some(_) => Ok(Progress::Waiting(format!("the provisioner to destroy {object}"))),
    }
}
