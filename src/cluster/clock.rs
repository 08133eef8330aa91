//! The API server's time. A replica or a laptop whose own clock is wrong must not expire a disk early.

use std::time::Duration;

use http::HeaderMap;
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::model::units::after;

/// A time, and the monotonic instant at which it was that time. It starts from this machine's clock.
pub struct Clock(Mutex<(Timestamp, Instant)>);

impl Default for Clock {
    fn default() -> Self {
        Self(Mutex::new((Timestamp::now(), Instant::now())))
    }
}

impl Clock {
    pub fn now(&self) -> Timestamp {
        let (time, at) = *self.0.lock();
        after(time, at.elapsed())
    }

    /// Moves the clock as little as it takes to agree with a response's `Date`, which is cut to the second and
    /// was written at some point of the round trip.
    pub fn observe(&self, headers: &HeaderMap, round_trip: Duration) {
        let date = headers.get(http::header::DATE).map(|date| DateTimeParser::new().parse_timestamp(date));
        let Some(Ok(earliest)) = date else { return };
        let (latest, now) = (after(earliest, round_trip + Duration::from_secs(1)), self.now());
        if !(earliest..=latest).contains(&now) {
            *self.0.lock() = (now.clamp(earliest, latest), Instant::now());
        }
    }
}
