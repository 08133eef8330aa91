//! What `status` learns from the volumes alone.

use std::collections::{HashMap, HashSet};

use crate::model::units::Tally;
use crate::model::{Entry, Record, Ref, Volume};
use crate::policy::trash::cap::Usage;

#[derive(Default)]
pub struct Volumes {
    pub trash: Tally,
    pub left_behind: Tally,
    /// By namespace, and by its UID where the record has that.
    pub usage: HashMap<(String, Option<String>), Usage>,
    /// By claim, the volumes in the trash that it would miss if it were made again.
    pub missed: HashMap<Ref, Vec<String>>,
}

impl Volumes {
    /// `staying` has the UIDs of the claims that are not terminating, where the cap needs them.
    pub fn add(&mut self, volume: &Volume, staying: &HashSet<String>) {
        if volume.is_left_behind() {
            self.left_behind.add(volume.bytes());
        }
        let Some(entry) = Entry::of(volume) else { return };
        if !staying.contains(&entry.record.claim.uid) {
            let Record { claim, namespace, .. } = &entry.record;
            self.usage.entry((claim.namespace.clone(), namespace.uid.clone())).or_default().add(&entry);
        }
        if entry.is_in_trash() {
            self.trash.add(volume.bytes());
        }
        if entry.is_lost() {
            self.missed.entry(entry.claim()).or_default().push(entry.volume.metadata.name);
        }
    }
}
