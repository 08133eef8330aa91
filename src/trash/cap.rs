//! `trash.maxPerNamespace`: how many more volumes a namespace's trash may take.
//!
//! The cap limits cost, and a keep saves data. So whenever the count cannot be had in time, there is room.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use tokio::sync::OwnedMutexGuard;
use tokio::time::timeout_at;

use crate::cluster::{Cluster, Query};
use crate::model::{Kind, Meta, Record, Volume, keys};

/// One lock for each namespace that is being counted. Counting and keeping are two steps, which a burst of
/// deletions would otherwise interleave.
static LOCKS: Mutex<BTreeMap<String, Weak<tokio::sync::Mutex<()>>>> = Mutex::new(BTreeMap::new());
/// The newest resource version of a volume that this process has written or is about to keep.
static NEWEST_VERSION: AtomicU64 = AtomicU64::new(1);

/// Hold this until the volumes that take the room are written.
pub struct Room {
    pub free: usize,
    _lock: OwnedMutexGuard<()>,
}

/// Makes every later count at least as new as this volume.
pub fn note_version(volume: &Meta) {
    NEWEST_VERSION.fetch_max(volume.resource_version.parse().unwrap_or(0), Ordering::Relaxed);
}

/// The room in a namespace's trash. None if it could not be counted within half of the cluster's time.
pub async fn room(cluster: &Cluster, namespace: &str, most: usize) -> Option<Room> {
    let cluster = cluster.with_half_the_time();
    let lock = timeout_at(cluster.deadline(), lock_of(namespace).lock_owned()).await;
    let lock = lock
        .inspect_err(|_| tracing::warn!(namespace, "the trash is still being counted; keeping without a count"))
        .ok()?;
    let query = Query::new(Kind::Volume, "").labels(format!("{}={namespace}", keys::KEPT_FROM));
    let counts = |volume: Volume| Record::active(&volume)?.is_in_trash(&volume).then_some(());
    match cluster.list_not_older_than(&query, &NEWEST_VERSION.load(Ordering::Relaxed).to_string(), counts).await {
        Ok(held) => Some(Room { free: most.saturating_sub(held.len()), _lock: lock }),
        Err(error) => {
            tracing::warn!(namespace, "{error}; keeping without a count");
            None
        }
    }
}

fn lock_of(namespace: &str) -> Arc<tokio::sync::Mutex<()>> {
    let mut locks = LOCKS.lock().unwrap_or_else(PoisonError::into_inner);
    locks.retain(|_, lock| lock.strong_count() > 0);
    locks.get(namespace).and_then(Weak::upgrade).unwrap_or_else(|| {
        let lock = Arc::default();
        locks.insert(namespace.into(), Arc::downgrade(&lock));
        lock
    })
}
