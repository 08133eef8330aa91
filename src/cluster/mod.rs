//! The only code that talks to the API server. Every read is consistent, and every call has a deadline.

mod call;
mod coalescer;
mod connect;
mod error;
mod list;
mod page;
mod usage;
mod watch;
mod write;

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::Instant;

pub use self::coalescer::ListCoalescer;
pub use self::connect::{ConnectError, Credentials};
pub use self::error::{Error, Problem};
pub use self::list::Query;
pub use self::usage::ApiMetrics;
pub use self::watch::WatchEvent;
pub use self::write::Access;

/// Each call in flight is a connection, so a burst must not open hundreds.
const CALLS_IN_FLIGHT: usize = 32;
/// Taken per page, so that a small namespace never waits for the whole of a large one.
const PAGES_IN_FLIGHT: usize = 4;

#[derive(Clone)]
pub struct Cluster {
    shared: Arc<Shared>,
    deadline: Option<Instant>,
}

struct Shared {
    client: kube::Client,
    /// The deadline of a call that was given none.
    timeout: Duration,
    calls: Semaphore,
    pages: Semaphore,
    usage: ApiMetrics,
}

impl Cluster {
    fn new(client: kube::Client, timeout: Duration) -> Self {
        let (calls, pages) = (Semaphore::new(CALLS_IN_FLIGHT), Semaphore::new(PAGES_IN_FLIGHT));
        Self {
            shared: Arc::new(Shared { client, timeout, calls, pages, usage: ApiMetrics::default() }),
            deadline: None,
        }
    }

    /// The same cluster, with one deadline for all of its calls.
    pub fn until(&self, deadline: Instant) -> Self {
        Self { shared: self.shared.clone(), deadline: Some(deadline) }
    }

    pub fn deadline(&self) -> Instant {
        self.deadline.unwrap_or_else(|| Instant::now() + self.shared.timeout)
    }

    pub fn default_namespace(&self) -> &str {
        self.shared.client.default_namespace()
    }

    pub fn usage(&self) -> &ApiMetrics {
        &self.shared.usage
    }
}
