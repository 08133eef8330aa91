//! Which volumes a Secret could matter to, as the watch has shown them. It only says what to read, so that a Secret's
//! deletion in a namespace with no disk costs no request.

use std::collections::{HashMap, HashSet};

use parking_lot::Mutex;

use crate::cluster::WatchEvent;
use crate::model::text::digest;
use crate::model::{Ref, Volume};

#[derive(Default)]
pub struct Index(Mutex<Volumes>);

#[derive(Default)]
struct Volumes {
    by_name: HashMap<Box<str>, Disk>,
    /// While the watch lists again: the volumes that the new list has not shown yet.
    unlisted: HashSet<Box<str>>,
    has_listed: bool,
}

struct Disk {
    /// A digest of its claim's namespace.
    namespace: u64,
    /// The volume that its disk came from, if the disk was moved.
    moved_from: Option<Box<str>>,
    /// Digests of the volume's own Secrets, and of their namespaces.
    secrets: Box<[u64]>,
}

impl Index {
    pub fn on_volume(&self, event: &WatchEvent<Volume>) {
        let Volumes { by_name, unlisted, has_listed } = &mut *self.0.lock();
        let Some((volume, exists)) = event.object() else {
            match event {
                WatchEvent::Listing => *unlisted = by_name.keys().cloned().collect(),
                _ => {
                    std::mem::take(unlisted).iter().for_each(|name| drop(by_name.remove(name)));
                    *has_listed = true;
                }
            }
            return;
        };
        let name = volume.metadata.name.as_str();
        unlisted.remove(name);
        by_name.remove(name);
        if let Some(claim_ref) = volume.spec.claim_ref.as_ref().filter(|_| exists) {
            let secrets =
                volume.possible_secrets().flat_map(|secret| [digest(&secret.namespace), digest(secret)]).collect();
            let moved_from = Some(volume.disk_name()).filter(|disk| *disk != name).map(Box::from);
            by_name.insert(name.into(), Disk { namespace: digest(&claim_ref.namespace), moved_from, secrets });
        }
    }

    /// Whether a namespace has a disk, or a volume names a Secret of it. True until the watch has listed.
    pub(super) fn matters(&self, namespace: &str) -> bool {
        let (volumes, key) = (self.0.lock(), digest(namespace));
        !volumes.has_listed || volumes.by_name.values().any(|disk| disk.namespace == key || disk.secrets.contains(&key))
    }

    /// The names of the volumes that these disks have. None until the watch has listed.
    pub fn volumes_of(&self, disks: &HashSet<&str>) -> Option<Vec<String>> {
        let volumes = self.0.lock();
        let found =
            volumes.by_name.iter().filter(|(name, disk)| disks.contains(&**disk.moved_from.as_ref().unwrap_or(name)));
        volumes.has_listed.then(|| found.map(|(name, _)| name.to_string()).collect())
    }

    /// The volumes that name this Secret, or without one, any Secret of the namespace.
    pub(super) fn naming(&self, namespace: &str, secret: Option<&Ref>) -> Vec<String> {
        let key = secret.map_or_else(|| digest(namespace), digest);
        let volumes = self.0.lock();
        volumes
            .by_name
            .iter()
            .filter(|(_, disk)| disk.secrets.contains(&key))
            .map(|(name, _)| name.to_string())
            .collect()
    }
}
