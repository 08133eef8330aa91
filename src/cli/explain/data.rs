//! What `explain` says would become of a disk.

use std::collections::HashMap;

use crate::model::units::{show_duration, show_time};
use crate::model::{Claim, Entry, Volume};
use crate::policy::restore::automatic::Returns;
use crate::policy::trash::belonging::Belonging;
use crate::policy::trash::fate::{Disk, Fate};
use crate::policy::trash::lifecycle::{Context, Keep};
use crate::policy::{Facts, Known, each, if_readable, wording};

/// The fate of a claim's disk. Where Holdfast is not installed, only what is already on record is kept.
pub fn of_claim(claim: &Claim, disk: Option<&Disk>, is_installed: bool) -> String {
    match disk {
        None if claim.volume().is_none() => "it has no volume, so no data".into(),
        None => "its volume is gone".into(),
        Some(Disk { volume: Some(volume), .. }) if !is_installed => of_volume(volume),
        Some(Disk { volume: None, .. }) if !is_installed => "its volume could not be read".into(),
        Some(disk) => {
            let fate = describe(&disk.fate);
            if disk.volume.is_some() { fate } else { format!("unless its volume is Retain, {fate}") }
        }
    }
}

fn describe(fate: &Fate) -> String {
    match fate {
        Fate::Retained { .. } => "the disk stays when the claim goes (reclaim policy Retain)".into(),
        Fate::ToKeep(retention) => format!(
            "the disk would go into the trash with the claim, and be destroyed after {}",
            show_duration(*retention)
        ),
        Fate::Kept(retention) | Fate::Held(retention) => {
            format!("the disk is kept in the trash for {} when the claim goes", show_duration(*retention))
        }
        Fate::Destroyed(loss) => format!("the disk is destroyed when the claim goes, as {loss}"),
    }
}

/// The fate of a disk by its volume alone.
pub fn of_volume(volume: &Volume) -> String {
    let policy = volume.spec.policy;
    match Entry::keeping(volume) {
        Some(Entry { record, .. }) => match record.expires_at() {
            Some(expiry) => format!("the disk is in the trash until {}", show_time(expiry)),
            None => format!("the disk is in the trash, for {} once it is released", show_duration(record.retention())),
        },
        None if policy.destroys() => format!("the disk is destroyed when the claim goes (reclaim policy {policy:?})"),
        None => describe(&Fate::Retained { is_recorded: false }),
    }
}

/// The end of a sentence on whether a kept volume would come back by itself. Empty for any other.
pub fn after_revert(facts: &Facts, volume: &Volume, context: Context) -> Known<String> {
    let Some(entry) = Entry::of(volume).filter(|entry| !entry.is_restoring()) else { return Ok(String::new()) };
    let answer = if_readable(Returns::new(facts, context).after_revert(&entry))?;
    Ok(answer.map(|answer| format!("; {}", wording::return_of(&answer))).unwrap_or_default())
}

/// The same for live disks, if a deployer pruned them now, by the UID of each claim that was applied from a source.
pub fn after_prune(facts: &Facts, disks: &[Option<Disk>], context: Context) -> Known<HashMap<String, String>> {
    let disks: Vec<&Disk> = disks.iter().flatten().filter(|disk| disk.gets_a_record()).collect();
    let claims: Vec<&Claim> = disks.iter().map(|disk| &disk.claim).collect();
    let belongings = if_readable(Belonging::of(facts, &claims, context.config, context.now))?.unwrap_or_default();
    let returns = Returns::new(facts, context);
    let sequel = |(disk, belonging): (&Disk, Belonging)| {
        let disk = Disk { belonging: Some(belonging), is_by_deployer: true, ..disk.clone() };
        let keep = Keep { disk: &disk, retention: disk.fate.retention().unwrap_or_default(), by: "", reason: "" };
        let Some(entry) = keep.entry(context) else { return Ok(None) };
        let answer = if_readable(returns.after_revert(&entry))?;
        Ok(answer.map(|answer| (disk.claim.metadata.uid, format!("; after a prune, {}", wording::return_of(&answer)))))
    };
    let applied = disks.into_iter().zip(belongings).filter(|(_, found)| found.application.source().is_some());
    Ok(each(applied.map(sequel))?.into_iter().flatten().collect())
}
