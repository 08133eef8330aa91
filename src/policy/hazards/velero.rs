//! A Velero restore that waits for kept volumes to go.

use std::collections::BTreeMap;

use super::{Hazard, HazardKind};
use crate::model::text::{counted, shell};
use crate::model::velero::{VeleroBackup, VeleroRestore};
use crate::model::{Entry, Kind};

/// One hazard for each namespace whose kept volumes are in the restore's way.
pub fn check(restore: &VeleroRestore, backup: Option<&VeleroBackup>, entries: &[Entry]) -> Vec<Hazard> {
    let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
    // A volume that is set aside has a name that no backup knows.
    let is_in_the_way = |entry: &&Entry| entry.volume.is_released() && entry.set_aside_from().is_none();
    for entry in entries.iter().filter(is_in_the_way).filter(|entry| restore.waits_for(&entry.volume, backup)) {
        *counts.entry(&entry.record.claim.namespace).or_default() += 1;
    }
    let hazard = |(namespace, count): (&str, usize)| {
        let outcome = format!(
            "Velero waits ten minutes for each kept volume, and then fails; namespace {namespace} has {}, whose data is \
             newer than the backup",
            counted(count, "such volume")
        );
        let [fix, set_aside] =
            ["restore", "trash set-aside"].map(|verb| format!("holdfast {verb} --all -n {}", shell(namespace)));
        let found = Hazard::new(HazardKind::BlockedBackupRestore, Kind::VeleroRestore, &restore.metadata, outcome, fix);
        Hazard { set_aside: Some(set_aside), namespace: namespace.into(), ..found }
    };
    counts.into_iter().map(hazard).collect()
}
