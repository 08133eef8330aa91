//! The only code that talks to the API server. Every read but the cap's is consistent, and every call has a deadline.

mod call;
mod clock;
mod coalescer;
mod connect;
mod discovery;
mod error;
mod kubeconfig;
mod list;
mod metrics;
mod mirror;
mod ownership;
mod page;
mod request;
mod transport;
mod watch;
mod write;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::Instant;

use self::clock::Clock;
pub use self::coalescer::ListCoalescer;
pub use self::connect::Credentials;
use self::discovery::Discovery;
pub use self::discovery::Served;
pub use self::error::{Error, Problem, if_allowed, unless};
pub use self::list::Query;
pub use self::metrics::ApiMetrics;
pub use self::mirror::{Mirror, Summary};
pub use self::ownership::managers;
use self::transport::Pool;
pub use self::transport::{ApiServer, ApiServerBody, ClientKind};
pub use self::watch::Change;
pub use self::write::{Access, FIELD_MANAGER};
use crate::model::Kind;

/// The most calls at once. Each is a connection, so a burst must not open hundreds.
const CALLS_IN_FLIGHT: usize = 32;
/// The most bulk calls at once. Work on a whole namespace has slots of its own, so that no review queues behind it.
const BULK_CALLS_IN_FLIGHT: usize = 8;
/// The most pages of lists at once. A slot is taken per page, so a short list never waits for the whole of a long one.
const PAGES_IN_FLIGHT: usize = 4;

#[derive(Clone)]
pub struct Cluster {
    shared: Arc<Shared>,
    deadline: Option<Instant>,
    is_bulk: bool,
    /// Set where lists go on without an object that cannot be decoded, and note it here.
    skipped: Option<Arc<Mutex<BTreeSet<String>>>>,
    /// Called for every object that is listed.
    progress: Option<Arc<dyn Fn(Kind) + Send + Sync>>,
}

struct Shared {
    pool: Pool,
    default_namespace: String,
    /// The deadline of a call that was given none.
    timeout: Duration,
    calls: Semaphore,
    bulk_calls: Semaphore,
    pages: Semaphore,
    clock: Clock,
    discovery: Discovery,
    metrics: ApiMetrics,
}

impl Cluster {
    fn new(pool: Pool, default_namespace: String, timeout: Duration) -> Self {
        let [calls, bulk_calls, pages] = [CALLS_IN_FLIGHT, BULK_CALLS_IN_FLIGHT, PAGES_IN_FLIGHT].map(Semaphore::new);
        let (clock, discovery, metrics) = Default::default();
        let shared =
            Arc::new(Shared { pool, default_namespace, timeout, calls, bulk_calls, pages, clock, discovery, metrics });
        Self { shared, deadline: None, is_bulk: false, skipped: None, progress: None }
    }

    /// The same cluster, with one deadline for all of its calls.
    pub fn until(&self, deadline: Instant) -> Self {
        Self { deadline: Some(deadline), ..self.clone() }
    }

    /// The same cluster with half of the time that is left, for a step that must leave time for the next.
    pub fn with_half_the_time(&self) -> Self {
        let now = Instant::now();
        self.until(now + self.deadline().saturating_duration_since(now) / 2)
    }

    /// The same cluster, for many calls that must not delay anyone else's.
    pub fn bulk(&self) -> Self {
        Self { is_bulk: true, ..self.clone() }
    }

    /// The same cluster, for a watch or a report, which one odd object must not stop. No decision may rest on it.
    pub fn lenient(&self) -> Self {
        Self { skipped: Some(Arc::default()), ..self.clone() }
    }

    /// The same cluster, which tells of every object that it lists.
    pub fn reporting(&self, progress: impl Fn(Kind) + Send + Sync + 'static) -> Self {
        Self { progress: Some(Arc::new(progress)), ..self.clone() }
    }

    /// The objects that a lenient cluster's lists have left out.
    pub fn skipped(&self) -> Vec<String> {
        self.skipped.iter().flat_map(|names| names.lock().clone()).collect()
    }

    async fn call_slot(&self) -> Option<SemaphorePermit<'_>> {
        if self.is_bulk { &self.shared.bulk_calls } else { &self.shared.calls }.acquire().await.ok()
    }

    /// The API server's time, to within a second once any call has been answered.
    pub fn now(&self) -> Timestamp {
        self.shared.clock.now()
    }

    pub fn deadline(&self) -> Instant {
        self.deadline.unwrap_or_else(|| Instant::now() + self.shared.timeout)
    }

    pub fn default_namespace(&self) -> &str {
        &self.shared.default_namespace
    }

    pub fn metrics(&self) -> &ApiMetrics {
        &self.shared.metrics
    }
}
