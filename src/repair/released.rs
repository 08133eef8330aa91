//! Paces the start of released volumes' time in the trash.
//!
//! Each start costs a read, a write and an Event. A namespace's deletion releases hundreds of volumes just when the
//! API server is busiest, and a clock that starts late only keeps a disk a little longer.

use std::collections::HashSet;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::sleep;

use crate::model::Ref;

/// Half the rate at which Events are written, so that none is dropped.
const STARTS_A_SECOND: usize = 10;

/// The released volumes whose clocks have not started.
#[derive(Default)]
pub struct Released {
    /// Each replica takes these in an order of its own, so they seldom race for one.
    volumes: Mutex<HashSet<Ref>>,
    arrived: Notify,
}

impl Released {
    /// Takes in what a watch has shown of a volume.
    pub fn see(&self, volume: Ref, awaits_clock: bool) {
        if awaits_clock {
            self.lock().insert(volume);
            self.arrived.notify_one();
        } else {
            self.lock().remove(&volume);
        }
    }

    /// Hands each volume to `start` when its turn comes. Never returns.
    pub async fn run(&self, start: impl Fn(Ref)) {
        loop {
            let turn: Vec<Ref> = self.lock().extract_if(|_| true).take(STARTS_A_SECOND).collect();
            if turn.is_empty() {
                self.arrived.notified().await;
            } else {
                let pause = Duration::from_secs(1) * turn.len() as u32 / STARTS_A_SECOND as u32;
                turn.into_iter().for_each(&start);
                sleep(pause).await;
            }
        }
    }

    fn lock(&self) -> MutexGuard<'_, HashSet<Ref>> {
        self.volumes.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::timeout;

    use super::*;
    use crate::model::Kind;

    #[tokio::test(start_paused = true)]
    async fn a_burst_is_spread_out_and_what_another_replica_started_is_left() {
        let (released, started) = (Released::default(), Mutex::new(Vec::new()));
        let volume = |n: usize| Kind::Volume.global(&format!("pv-{n}"));
        (0..36).chain(0..36).for_each(|n| released.see(volume(n), true));
        released.see(volume(35), false);
        let mut run = std::pin::pin!(released.run(|volume| started.lock().unwrap().push(volume)));
        for expected in [10, 20, 30, 35, 35] {
            timeout(Duration::from_millis(990), &mut run).await.unwrap_err();
            assert_eq!(started.lock().unwrap().len(), expected);
        }
        released.see(volume(36), true);
        timeout(Duration::from_millis(1), &mut run).await.unwrap_err();
        let started: HashSet<Ref> = started.lock().unwrap().drain(..).collect();
        assert_eq!(started, (0..35).chain([36]).map(volume).collect());
    }
}
