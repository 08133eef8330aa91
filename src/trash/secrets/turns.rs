//! Bounds the work on Secrets. A namespace's deletions are handled in batches, one after the other, and only a few
//! namespaces are worked on at once. So memory does not grow with the number or the size of the Secrets.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{OwnedMutexGuard, OwnedSemaphorePermit, Semaphore, SemaphorePermit};

use super::keep::Stake;
use crate::trash::by_namespace::ByNamespace;

const NAMESPACES_AT_ONCE: usize = 3;
/// The memory budget for deleted Secrets that wait for their turn.
const HELD_BYTES: usize = 12 << 20;
/// No Secret is larger, as JSON.
const LARGEST_SECRET: usize = 2 << 20;

pub struct Turns {
    lines: ByNamespace<Line>,
    workers: Semaphore,
    bytes: Arc<Semaphore>,
}

#[derive(Default)]
struct Line {
    waiting: Mutex<Vec<Stake>>,
    lock: Arc<tokio::sync::Mutex<()>>,
}

/// The right to work on one namespace's Secrets.
pub struct Turn<'a> {
    line: Arc<Line>,
    _lock: OwnedMutexGuard<()>,
    _worker: Option<SemaphorePermit<'a>>,
}

impl Default for Turns {
    fn default() -> Self {
        let (workers, bytes) = (Semaphore::new(NAMESPACES_AT_ONCE), Semaphore::new(HELD_BYTES).into());
        Self { lines: ByNamespace::default(), workers, bytes }
    }
}

impl Turns {
    /// Waits until there is room in memory for one more Secret. The caller gives back what it does not need.
    pub(super) async fn room_to_read(&self) -> Option<OwnedSemaphorePermit> {
        self.bytes.clone().acquire_many_owned(LARGEST_SECRET as u32).await.ok()
    }

    pub async fn take(&self, namespace: &str) -> Turn<'_> {
        self.take_with(namespace, None).await
    }

    /// Queues a deletion, and waits for a turn. Whoever has an earlier turn may handle the deletion in its own batch.
    pub(super) async fn take_with(&self, namespace: &str, stake: Option<Stake>) -> Turn<'_> {
        let line = self.lines.get(namespace);
        line.waiting.lock().extend(stake);
        let lock = line.lock.clone().lock_owned().await;
        Turn { line, _lock: lock, _worker: self.workers.acquire().await.ok() }
    }
}

impl Turn<'_> {
    /// Takes all of the deletions that are waiting.
    pub(super) fn batch(&self) -> Vec<Stake> {
        std::mem::take(&mut self.line.waiting.lock())
    }
}
