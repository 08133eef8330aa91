//! Which volumes a Secret could matter to, as the watch has shown them. It only says what to read, so that a Secret's
//! deletion in a namespace with no disk costs no request.

use std::collections::{HashMap, HashSet};

use parking_lot::Mutex;

use crate::cluster::WatchEvent;
use crate::model::text::digest;
use crate::model::{Ref, Volume};

#[derive(Default)]
pub struct Index {
    volumes: Mutex<Volumes>,
    /// Counting a namespace's copies and adding to them are two steps.
    pub(super) writing: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Volumes {
    by_name: HashMap<Box<str>, Disk>,
    /// While the watch lists again, those that it has not come to.
    unlisted: HashSet<Box<str>>,
    has_listed: bool,
}

struct Disk {
    claim: Ref,
    /// Digests of the volume's own Secrets, and of their namespaces.
    secrets: Box<[u64]>,
}

impl Index {
    pub fn on_volume(&self, event: &WatchEvent<Volume>) {
        let Volumes { by_name, unlisted, has_listed } = &mut *self.volumes.lock();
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
        if let Some(held) = volume.spec.claim_ref.as_ref().filter(|_| exists) {
            let secrets = volume.own_secrets().flat_map(|secret| [digest(&secret.namespace), digest(secret)]).collect();
            by_name.insert(name.into(), Disk { claim: held.to_ref(), secrets });
        }
    }

    /// The volumes of a namespace's claims, each after its claim's name. None until the watch has listed.
    pub(super) fn of_claims_in(&self, namespace: &str) -> Option<Vec<(String, String)>> {
        let volumes = self.volumes.lock();
        let here = volumes.by_name.iter().filter(|(_, disk)| disk.claim.namespace == namespace);
        volumes.has_listed.then(|| here.map(|(name, disk)| (disk.claim.name.clone(), name.to_string())).collect())
    }

    /// The volumes that name this Secret, or without one, any Secret of the namespace.
    pub(super) fn naming(&self, namespace: &str, secret: Option<&Ref>) -> Vec<String> {
        let key = secret.map_or_else(|| digest(namespace), digest);
        let volumes = self.volumes.lock();
        volumes
            .by_name
            .iter()
            .filter(|(_, disk)| disk.secrets.contains(&key))
            .map(|(name, _)| name.to_string())
            .collect()
    }
}
