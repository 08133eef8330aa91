//! What `explain` says would become of a disk.

use crate::model::units::{show_duration, show_time};
use crate::model::{Claim, Entry, Volume};
use crate::policy::trash::fate::{Disk, Fate};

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
