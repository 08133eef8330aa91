//! A cluster that many scenarios use. Even an idle control plane takes several percent of a core, so it runs only while
//! it is in use.

use std::cell::RefCell;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;

use crate::Cluster;

/// How long it waits for the next scenario. Idling for much longer would cost more than starting again.
const LINGER: Duration = Duration::from_secs(45);

pub struct Shared {
    start: fn() -> Cluster,
    running: Mutex<Weak<Running>>,
}

/// Shuts the cluster down when it is dropped. The struct itself is leaked, so that scenarios need no lifetimes.
struct Running(&'static Cluster);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.shut_down();
    }
}

/// The clusters that one thread has used. Each test runs on a thread of its own.
struct InUse(Vec<Arc<Running>>);

impl Drop for InUse {
    fn drop(&mut self) {
        let clusters = std::mem::take(&mut self.0);
        std::thread::spawn(move || {
            std::thread::sleep(LINGER);
            drop(clusters);
        });
    }
}

thread_local! {
    static IN_USE: RefCell<InUse> = const { RefCell::new(InUse(Vec::new())) };
}

impl Shared {
    pub const fn new(start: fn() -> Cluster) -> Self {
        Self { start, running: Mutex::new(Weak::new()) }
    }

    /// The cluster, which is started if need be. It runs for at least as long as the calling thread.
    pub fn get(&self) -> &'static Cluster {
        let mut slot = self.running.lock().unwrap_or_else(PoisonError::into_inner);
        let running = slot.upgrade().unwrap_or_else(|| Arc::new(Running(Box::leak(Box::new((self.start)())))));
        *slot = Arc::downgrade(&running);
        IN_USE.with_borrow_mut(|in_use| in_use.0.push(running.clone()));
        running.0
    }
}
