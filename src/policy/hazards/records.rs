//! Hazards of trash records. None needs a read.

use std::time::Duration;

use jiff::Timestamp;

use super::{Hazard, HazardKind};
use crate::model::record::RecordState;
use crate::model::units::{after, show_time};
use crate::model::{Config, Record, Volume, keys};
use crate::policy::wording::commands;

/// How long a restore may run before it is reported: five minutes, where it is withdrawn after an hour.
pub fn restore_patience(config: &Config) -> Duration {
    config.trash.abandon_after / 12
}

/// What is wrong with a volume's trash record, if anything.
pub fn check(volume: &Volume, config: &Config, now: Timestamp) -> Option<Hazard> {
    let object = volume.to_ref();
    let found = |kind, outcome, fix| Some(Hazard::on_volume(kind, volume, outcome, fix));
    let record = match Record::decode(volume.metadata.annotation(keys::TRASH_RECORD)?) {
        Ok(record) => record,
        Err(error) => {
            let outcome = format!("its trash record {error}, so it never expires: drop the record and decide by hand");
            return found(HazardKind::DamagedRecord, outcome, commands::drop_record(&object));
        }
    };
    let (policy, is_left_retained) = (record.policy, record.policy.destroys() && !volume.spec.policy.destroys());
    if record.volume_uid != volume.metadata.uid {
        let outcome = format!(
            "it is a copy of a volume that was kept ahead, and stays Retain although that was {policy:?}; \
             with the policy back, its disk is destroyed when its claim goes"
        );
        let fix = match volume.status.phase.as_str() {
            "Bound" => commands::set_policy(&object, policy),
            _ => commands::drop_record(&object),
        };
        return found(HazardKind::LeftRetained, outcome, fix).filter(|_| record.ahead && is_left_retained);
    }
    match (record.state(volume), &record.restore) {
        (RecordState::Reused, _) if is_left_retained => {
            let outcome = format!(
                "it left the trash by hand, and stays Retain although it was {policy:?}: set the policy that you want, \
                 and drop the record"
            );
            found(HazardKind::LeftRetained, outcome, commands::drop_record(&object))
        }
        (RecordState::Reserved | RecordState::Returned, Some(restore))
            if now >= after(restore.started_at, restore_patience(config)) =>
        {
            let outcome = format!("a restore that began at {} has not finished", show_time(restore.started_at));
            found(HazardKind::AbandonedRestore, outcome, format!("holdfast restore {}", object.args()))
        }
        _ => None,
    }
}
