//! Counts a namespace's trash, for `trash.maxPerNamespace`.
//!
//! The cap limits cost, and a keep saves data. So whenever the count cannot be had in time, there is room.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;
use tokio::time::timeout_at;

use crate::cluster::{Cluster, Error, Query};
use crate::model::{Entry, Kind, Meta, Volume, keys};
use crate::policy::trash::cap::Usage;

#[derive(Default)]
pub struct Cap {
    /// One lock for each namespace that is being counted. Counting and keeping are two steps, which a burst of
    /// deletions would otherwise interleave.
    locks: Mutex<HashMap<String, Weak<tokio::sync::Mutex<()>>>>,
    /// The newest resource version of a volume that this replica has written or is about to keep.
    newest_version: AtomicU64,
}

impl Cap {
    /// Makes every later list at least as new as this volume.
    pub fn note_version(&self, volume: &Meta) {
        self.newest_version.fetch_max(volume.resource_version.parse().unwrap_or(0), Ordering::Relaxed);
    }

    /// Shows `see` each of a namespace's entries, from the API server's cache.
    pub async fn visit(&self, cluster: &Cluster, namespace: &str, mut see: impl FnMut(Entry)) -> Result<(), Error> {
        let query = Query::new(Kind::Volume, "").labels(format!("{}={namespace}", keys::KEPT_FROM));
        let version = self.newest_version.load(Ordering::Relaxed).max(1).to_string();
        cluster.for_each_cached(&query, &version, |volume: Volume| _ = Entry::of(&volume).map(&mut see)).await
    }

    /// What the namespace's trash holds, with a lock to hold until the volumes that take room are written. None if
    /// that could not be counted within half of the cluster's time.
    pub async fn usage(&self, cluster: &Cluster, namespace: &str) -> Option<(Usage, OwnedMutexGuard<()>)> {
        let cluster = cluster.with_half_the_time();
        let lock = timeout_at(cluster.deadline(), self.lock_of(namespace).lock_owned()).await;
        let lock =
            lock.inspect_err(|_| tracing::warn!(namespace, "the trash is being counted; keeping anyway")).ok()?;
        let mut usage = Usage::default();
        let counted = self.visit(&cluster, namespace, |entry| usage.add(&entry)).await;
        counted.inspect_err(|error| tracing::warn!(namespace, "{error}; keeping without a count")).ok()?;
        Some((usage, lock))
    }

    fn lock_of(&self, namespace: &str) -> Arc<tokio::sync::Mutex<()>> {
        let mut locks = self.locks.lock();
        locks.retain(|_, lock| lock.strong_count() > 0);
        locks.get(namespace).and_then(Weak::upgrade).unwrap_or_else(|| {
            let lock = Arc::default();
            locks.insert(namespace.into(), Arc::downgrade(&lock));
            lock
        })
    }
}
