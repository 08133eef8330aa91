//! Since when a replica has been at work without a break. Nobody can restore or extend a disk during a break, so one
//! that falls due then is given more time.

use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;

/// A replica that has not looked at the time for longer than this has hung, or has waited for the API server.
pub const LONGEST_PAUSE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Uptime(Mutex<Run>);

#[derive(Default)]
struct Run {
    since: Timestamp,
    last_seen: Timestamp,
}

impl Uptime {
    /// When the last break ended. It must be asked more often than [`LONGEST_PAUSE`], or it takes that for a break.
    pub fn since(&self, now: Timestamp) -> Timestamp {
        let mut run = self.0.lock();
        if now.duration_since(std::mem::replace(&mut run.last_seen, now)).unsigned_abs() > LONGEST_PAUSE {
            run.since = now;
        }
        run.since
    }

    /// Notes a break that has lasted until now.
    pub fn interrupt(&self, now: Timestamp) {
        *self.0.lock() = Run { since: now, last_seen: now };
    }
}

#[test]
fn a_gap_or_an_interruption_starts_it_again() {
    let (uptime, at) = (Uptime::default(), |second: i64| Timestamp::from_second(1000 + second).unwrap());
    assert_eq!([0, 5, 10, 16, 17].map(|now| uptime.since(at(now))), [0, 0, 0, 16, 16].map(at));
    uptime.interrupt(at(18));
    assert_eq!(uptime.since(at(19)), at(18));
}
