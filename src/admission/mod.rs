//! AdmissionReview in and out: request, facts, policy, response.

mod claims;
mod disks;
mod effects;
mod envelope;
mod intent;
mod labels;
mod mutate;
mod namespaces;
mod requests;
mod response;
mod review;
mod reviewed;
mod secrets;
mod templates;
mod trash_steps;
mod validate;
mod velero;

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::Semaphore;
use tokio::time::Instant;

pub use self::envelope::Malformed;
pub use self::response::Response;
pub use self::review::Review;
use crate::facts::Reader;
use crate::model::{Kind, Mode};
use crate::policy::Request;
use crate::report::Actor;
use crate::trash::Server;

/// How many writes may be waiting after their responses. Further ones are dropped.
const PENDING_WRITES: u32 = 1024;

pub struct Admission {
    server: Arc<Server>,
    pending_writes: Arc<Semaphore>,
}

/// How a review arrived.
#[derive(Clone, Copy)]
pub struct Arrival {
    pub at: Instant,
    pub caller: Option<IpAddr>,
    /// After this the API server gives up, and applies the failure policy without a word from us.
    pub timeout: Duration,
    /// The namespace's mode, as implied by which webhook the API server called. It is used if the namespace cannot be
    /// read.
    pub presumed_mode: Option<Mode>,
}

impl Arrival {
    /// When the answer must be ready. The API server rounds the timeout that it tells us up to a whole second.
    fn answer_by(&self) -> Instant {
        self.at + self.timeout - (self.timeout / 2).min(Duration::from_millis(1100))
    }

    /// When the rules must be done, which leaves time to put a volume in the trash.
    fn judge_by(&self) -> Instant {
        self.answer_by() - self.timeout / 10
    }
}

impl Admission {
    pub fn new(server: Arc<Server>) -> Self {
        let pending_writes = Arc::new(Semaphore::new(PENDING_WRITES as usize));
        Self { server, pending_writes }
    }

    fn now(&self) -> Timestamp {
        self.server.reader.cluster.now()
    }

    fn actor<'a>(&self, request: &'a Request, arrival: Arrival) -> Actor<'a> {
        Actor { caller: arrival.caller, ..self.server.actor(&request.user.name) }
    }

    /// A reader whose calls end by `deadline`. A namespace's deletion makes a call for each of its volumes, so those
    /// do not compete with other reviews'.
    fn reader_for(&self, request: &Request, deadline: Instant) -> Reader {
        let cluster = self.server.reader.cluster.until(deadline);
        self.server.reader.with(if matches!(request.subject.kind, Kind::Namespace | Kind::Definition) {
            cluster.bulk()
        } else {
            cluster
        })
    }

    pub fn known_kinds(&self) -> &'static [Kind] {
        self.server.reader.kinds()
    }

    pub fn global_mode(&self) -> Mode {
        self.server.config.mode
    }

    /// Waits for the writes that follow responses.
    pub async fn finish(&self) {
        drop(self.pending_writes.acquire_many(PENDING_WRITES).await);
    }
}
