//! Reads a request's body within a time, a size, and a memory budget that all requests share.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use http::StatusCode;
use http_body_util::BodyExt;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, timeout_at};

/// An UPDATE carries an object twice, and etcd allows each about 3 MiB.
const LARGEST: usize = 8 << 20;
/// Nearly every review is smaller, and needs no share of the budget: a flood of large ones cannot delay it.
const SMALL: usize = 64 << 10;
const BUDGET: usize = 32 << 20;
const PATIENCE: Duration = Duration::from_secs(5);

/// A request that gets no decision.
pub struct Rejection {
    pub status: StatusCode,
    /// A metric label.
    pub reason: &'static str,
    pub message: String,
}

impl Rejection {
    pub fn new(status: StatusCode, reason: &'static str, message: impl ToString) -> Self {
        Self { status, reason, message: message.to_string() }
    }
}

pub struct BodyReader(Semaphore);

impl Default for BodyReader {
    fn default() -> Self {
        Self(Semaphore::new(BUDGET))
    }
}

impl BodyReader {
    /// Reads the body, and returns it with its share of the budget. Hold that share for as long as anything that was
    /// parsed from the body is in memory.
    pub async fn read(
        &self,
        mut body: Body,
        since: Instant,
    ) -> Result<(Vec<u8>, Option<SemaphorePermit<'_>>), Rejection> {
        let too_large = || Rejection::new(StatusCode::PAYLOAD_TOO_LARGE, "too-large", "the body is larger than 8 MiB");
        let declared = body.size_hint().exact().map(|length| usize::try_from(length).unwrap_or(usize::MAX));
        let (mut bytes, mut share) = (Vec::new(), None);
        loop {
            let expected = declared.unwrap_or(bytes.len());
            if expected > LARGEST {
                return Err(too_large());
            }
            if expected > SMALL && share.is_none() {
                let waited =
                    timeout_at(since + PATIENCE, self.0.acquire_many(declared.unwrap_or(LARGEST) as u32)).await;
                let busy =
                    || Rejection::new(StatusCode::TOO_MANY_REQUESTS, "overloaded", "too many large reviews at once");
                share = Some(waited.ok().and_then(Result::ok).ok_or_else(busy)?);
            }
            bytes.reserve(expected.saturating_sub(bytes.len()));
            match timeout_at(since + PATIENCE, body.frame()).await {
                Ok(Some(Ok(frame))) => bytes.extend_from_slice(frame.data_ref().map_or(&[], |data| data)),
                Ok(Some(Err(_))) => {
                    return Err(Rejection::new(StatusCode::BAD_REQUEST, "malformed", "the body was cut off"));
                }
                Ok(None) => return Ok((bytes, share)),
                Err(_) => return Err(Rejection::new(StatusCode::REQUEST_TIMEOUT, "stalled", "the body took over 5 s")),
            }
        }
    }
}
