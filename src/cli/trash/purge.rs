//! `holdfast trash purge`.

use anyhow::bail;

use super::row::Row;
use crate::cli::Result;
use crate::cli::confirmation::{Confirmation, show_plan};
use crate::cli::output::{note, print};
use crate::cluster::{Cluster, if_allowed};
use crate::model::entry::Phase;
use crate::model::kept_volume::Ask;
use crate::model::text::{counted, few};
use crate::model::{KeptVolume, Kind, Volume};
use crate::policy::trash::lifecycle::{Event, Next, Sharing, Write};
use crate::trash::asking::TeamRequest;
use crate::trash::{Error, Progress, Refusal, Trash};

/// Purges the entries. One that cannot be purged is an error: at once if the user named it, and otherwise after the rest.
pub async fn run(
    trash: Trash<'_>,
    rows: &[Row],
    copies: super::secrets::Purge<'_>,
    is_named: bool,
    wait: bool,
    confirmation: &Confirmation,
) -> Result {
    let (cluster, (plan, sharing)) = (&trash.reader.cluster, decide(trash, rows).await?);
    let destroys = |next: &Next| matches!(next, Next::CheckSharing | Next::Write(Write::Destroy(_), _));
    let doomed: Vec<&Row> = rows.iter().zip(&plan).filter(|(_, next)| destroys(next)).map(|(row, _)| row).collect();
    let secrets = copies.doomed_with(&doomed.iter().map(|row| &row.listed).collect::<Vec<_>>()).await?;
    if rows.is_empty() && secrets.is_empty() {
        print("There is nothing to purge.");
        return Ok(());
    }
    for (row, next) in rows.iter().zip(&plan) {
        if let (Next::Refuse(why), true) = (next, is_named) {
            bail!("volume {} {why}; it is left alone", row.volume);
        }
    }
    let steps = rows.iter().zip(&plan).map(|(row, next)| describe(row, next));
    show_plan(
        "Purge the trash. This cannot be undone:",
        steps.chain(secrets.iter().copied().map(super::secrets::describe_purge)),
    );
    let mut lacking = Vec::new();
    for (row, secret) in rows.iter().filter_map(|row| Some((row, row.listed.deletion_secret()?))) {
        if if_allowed(cluster.exists(&secret).await)? == Some(false) {
            note(&format!(
                "note: the disk of {} cannot go until {secret} is back, as by `holdfast restore {}`",
                row.volume,
                secret.args()
            ));
            lacking.push(secret);
        }
    }
    if !confirmation.confirm()? {
        return Ok(());
    }
    // Someone may have recovered a disk by hand while the question was open.
    if confirmation.has_asked() && decide(trash, rows).await?.0 != plan {
        bail!("the volumes have changed since the plan was made; run the command again");
    }
    for (row, next) in rows.iter().zip(&plan) {
        let mut request = TeamRequest::default();
        match next {
            Next::Refuse(_) => {}
            Next::CheckSharing => confirmation.drive(async || ask(cluster, row, &mut request).await).await?,
            _ => confirmation.drive(async || carry_out(trash, row, next, &sharing).await).await?,
        }
    }

    for kept in secrets {
        // Without the provisioner's Secret, the disk could not be destroyed and would be billed for ever.
        if lacking.contains(&kept.original()) {
            note(&format!("note: the copy of {} stays, since a disk needs it to go", kept.original()));
        } else {
            copies.copies.remove(kept).await?;
            print(&format!("  removed a copy of {}", kept.original()));
        }
    }

    let (disks, can_wait) = (counted(doomed.len(), "disk"), !trash.is_team());
    if wait && can_wait && !doomed.is_empty() {
        for row in doomed {
            confirmation.drive(async || await_destruction(cluster, row).await).await?;
        }
        print(&format!("Purged: {disks} destroyed."));
    } else if !doomed.is_empty() {
        let hint = if can_wait { "; --wait waits for that" } else { "" };
        print(&format!("{disks} will go once the provisioner gets to it{hint}."));
    }
    if wait && !can_wait {
        note("note: only a cluster's administrator can wait for the disks to go");
    }
    let refusals = rows.iter().zip(&plan).filter_map(|(row, next)| Some((row, next.refusal()?)));
    super::fail_if_any_left(refusals.collect())
}

/// Decides each entry's purge. A team cannot see whether a disk is shared, and leaves that to the server.
async fn decide(trash: Trash<'_>, rows: &[Row]) -> Result<(Vec<Next>, Sharing)> {
    let mut sharing = trash.sharing(rows.iter().map(|row| &row.listed).filter(|_| !trash.is_team())).await?;
    let mut plan = Vec::new();
    for row in rows {
        let next = trash.decide_with(&row.listed, Event::Purge(trash.authority()), Some(&sharing)).await?;
        // Of kept volumes that share a disk only with each other, the last one takes the disk with it.
        if matches!(next, Next::Shared(_)) {
            sharing.forget(&row.volume);
        }
        plan.push(next);
    }
    Ok((plan, sharing))
}

fn describe(row: &Row, next: &Next) -> String {
    let what = row.describe();
    match next {
        Next::Refuse(why) => format!("leave alone {what}, which {why}"),
        Next::Shared(others) => {
            format!("remove only the object of {what}; the disk stays, as it is also that of {}", few(others))
        }
        Next::Write(Write::Retain, _) => format!("let go of {what}; the disk stays, as it is also another volume's"),
        Next::Write(Write::Undo, _) => {
            format!("put back the reclaim policy of {what}; its claim is live")
        }
        Next::Write(Write::Drop, _) => {
            format!("drop the record of {what}; the disk stays, as it was Retain to begin with")
        }
        _ if row.state == Phase::Bound => format!("have {what} destroyed when its claim goes"),
        _ => format!("destroy {what}"),
    }
}

async fn carry_out(trash: Trash<'_>, row: &Row, planned: &Next, sharing: &Sharing) -> Result<Progress, Error> {
    let cluster = &trash.reader.cluster;
    let volume = row.read_again(trash.reader).await?;
    let (object, uid) = (volume.to_ref(), &volume.metadata.uid);
    match trash.decide_with(&volume, Event::Purge(trash.authority()), Some(sharing)).await? {
        next if next != *planned => return Err(row.has_changed()),
        Next::Write(write, step) => {
            trash.write(&volume, &write, step).await?;
            print(&format!("  took {object} out of the trash"));
        }
        _ => {
            cluster.approve(&object, uid, Some("purged; its disk is shared")).await?;
            cluster.delete(&object, uid, false).await?;
            print(&format!("  removed the object of {object}"));
        }
    }
    Ok(Progress::Finished)
}

/// Asks the server for the purge. The KeptVolume goes when its volume leaves the trash.
async fn ask(cluster: &Cluster, row: &Row, request: &mut TeamRequest) -> Result<Progress, Error> {
    let object = Kind::KeptVolume.named(&row.namespace, &row.volume);
    let Some(view) = cluster.get::<KeptVolume>(&object).await? else { return Ok(Progress::Finished) };
    let now = view.status.view.volume().and_then(Row::of);
    if now.is_some_and(|now| now.kept_at != row.kept_at || now.state == Phase::Restoring) {
        return Err(row.has_changed());
    }
    let asked = request.ask(cluster, view, &Ask { purge: true, ..Ask::default() }).await?;
    Ok(asked.unwrap_or_else(|| Progress::Waiting(format!("Holdfast to purge volume {}", row.volume))))
}

/// Waits for the volume's object to go, which a provisioner allows only once it has destroyed the disk.
async fn await_destruction(cluster: &Cluster, row: &Row) -> Result<Progress, Error> {
    let object = row.listed.to_ref();
    match cluster.get::<Volume>(&object).await? {
        None => Ok(Progress::Finished),
        Some(volume) if volume.status.phase == "Available" => Ok(Progress::Finished),
        Some(volume) if volume.status.phase == "Failed" => {
            Err(Refusal::NotDestroyed(object, volume.status.message).into())
        }
        Some(volume) if !volume.is_released() => {
            Ok(Progress::Waiting(format!("claim {} and its pods to go", row.claim)))
        }
        Some(_) => Ok(Progress::Waiting(format!("the provisioner to destroy {object}"))),
    }
}
