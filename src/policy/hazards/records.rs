//! Hazards of trash records. None needs a read.

use std::time::Duration;

use jiff::Timestamp;

use super::{Hazard, HazardKind};
use crate::model::entry::{State, Stored};
use crate::model::record::{Driver, Restore};
use crate::model::units::{after, show_time};
use crate::model::{Config, ReclaimPolicy, Record, Volume, keys};
use crate::policy::wording::commands;

/// How long a restore may run before it is reported: five minutes, where it is withdrawn after an hour.
pub fn restore_patience(config: &Config) -> Duration {
    config.trash.abandon_after / 12
}

/// A restore that the server was to carry on, and cannot.
pub fn refused_restore(volume: &Volume, why: &str) -> Hazard {
    let fix = format!("holdfast restore {}", volume.to_ref().args());
    HazardKind::AbandonedRestore.on_volume(volume, format!("its restore cannot go on: {why}"), fix)
}

/// What is wrong with a volume's trash record, if anything.
pub fn check(volume: &Volume, config: &Config, now: Timestamp) -> Option<Hazard> {
    let object = volume.to_ref();
    let found = |kind: HazardKind, outcome, fix| Some(kind.on_volume(volume, outcome, fix));
    let set_back = |policy| format!("{} && {}", commands::drop_record(&object), commands::set_policy(&object, policy));
    let is_left_retained = |record: &Record| record.policy.destroys() && !volume.spec.policy.destroys();
    let is_retained_in_use = !volume.spec.policy.destroys() && volume.status.phase == "Bound";
    match Stored::on(volume) {
        Stored::Damaged(error) => {
            let outcome = format!("its trash record {error}, so it never expires: drop the record and decide by hand");
            found(HazardKind::DamagedRecord, outcome, commands::drop_record(&object))
        }
        Stored::Copy(record) if record.is_ahead() && is_left_retained(&record) => {
            let outcome = format!(
                "it is a copy of a volume that was kept ahead, and stays Retain although that was {:?}; \
                 with the policy back, its disk is destroyed when its claim goes",
                record.policy
            );
            let fix = match volume.status.phase.as_str() {
                "Bound" => set_back(record.policy),
                _ => commands::drop_record(&object),
            };
            found(HazardKind::LeftRetained, outcome, fix)
        }
        Stored::Entry(entry) if entry.state == State::Reused && is_left_retained(&entry.record) => {
            let outcome = format!(
                "it left the trash by hand, and stays Retain although it was {:?}: set the policy that you want, \
                 and drop the record",
                entry.record.policy
            );
            found(HazardKind::LeftRetained, outcome, commands::drop_record(&object))
        }
        Stored::Nothing if volume.metadata.label(keys::KEPT_FROM).is_some() && is_retained_in_use => {
            let outcome = format!(
                "it is Retain, and has the label {} but no record, as a backup tool's copy of a kept volume has; its \
                 disk is billed for ever once its claim goes. If you want that, remove only the label",
                keys::KEPT_FROM
            );
            found(HazardKind::LeftRetained, outcome, set_back(ReclaimPolicy::Delete))
        }
        Stored::Entry(entry) if entry.is_restoring() => {
            let Restore { started_at: began, driver, .. } = entry.record.restore?;
            // An automatic restore whose claim was never stored ends by itself.
            let grace = if let Driver::HandOver(_) = driver { config.trash.creation_wait() } else { Duration::ZERO };
            let patience = restore_patience(config) + grace;
            let outcome = format!("a restore that began at {} has not finished", show_time(began));
            found(HazardKind::AbandonedRestore, outcome, format!("holdfast restore {}", object.args()))
                .filter(|_| now >= after(began, patience))
        }
        _ => None,
    }
}
