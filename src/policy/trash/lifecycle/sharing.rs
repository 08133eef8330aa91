//! Whether other volumes point to a kept volume's disk. A provisioner looks only at the one object, so letting it
//! destroy that disk would take the other volume's data too.

use std::collections::{BTreeSet, HashMap};

use super::group::GroupDeadlines;
use crate::model::Volume;
use crate::model::backing::Backing;

/// Proof that no other volume points to a disk. Only [`Sharing::check`] makes one.
#[derive(Clone, Debug, PartialEq)]
pub struct Unshared(());

/// Some volumes, and for each the others on its disk. It must be shown every volume of the cluster.
#[derive(Default)]
pub struct Sharing {
    by_backing: HashMap<Backing, Vec<Volume>>,
    others: HashMap<String, BTreeSet<String>>,
    /// The same list shows when their groups expire.
    pub(super) deadlines: GroupDeadlines,
}

impl Sharing {
    pub fn of<'a>(volumes: impl IntoIterator<Item = &'a Volume>) -> Self {
        let mut sharing = Self::default();
        for volume in volumes {
            sharing.others.entry(volume.metadata.name.clone()).or_default();
            sharing.deadlines.add(volume);
            for backing in volume.backings() {
                sharing.by_backing.entry(backing).or_default().push(volume.clone());
            }
        }
        sharing
    }

    pub fn is_empty(&self) -> bool {
        self.by_backing.is_empty() && self.deadlines.is_empty()
    }

    pub fn see(&mut self, other: &Volume, node_keys: &[String]) {
        self.deadlines.see(other);
        let alike = other.backings().into_iter().filter_map(|backing| self.by_backing.get(&backing)).flatten();
        for volume in alike.filter(|volume| volume.shares_disk_with(other, node_keys)) {
            self.others.entry(volume.metadata.name.clone()).or_default().insert(other.metadata.name.clone());
        }
    }

    /// Leaves out a volume whose object is about to be removed.
    pub fn forget(&mut self, removed: &str) {
        for other in self.others.get(removed).cloned().unwrap_or_default() {
            self.others.entry(other).and_modify(|others| _ = others.remove(removed));
        }
    }

    /// The proof, or the names of the other volumes. None for a volume that was not asked about.
    pub fn check(&self, volume: &Volume) -> Option<Result<Unshared, Vec<String>>> {
        let others = self.others.get(&volume.metadata.name)?;
        Some(if others.is_empty() { Ok(Unshared(())) } else { Err(others.iter().cloned().collect()) })
    }
}
