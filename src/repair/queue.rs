//! The few objects that are worth another look, and when.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures::{StreamExt, stream};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

use crate::cluster::Error;
use crate::model::Ref;

const AT_ONCE: usize = 4;
const AFTER_ERROR: Duration = Duration::from_secs(3);
/// Stretches every timer as suspects grow in number, so that they cost at most five looks a second.
const PER_SUSPECT: Duration = Duration::from_millis(200);
const FIRST_BACK_OFF: Duration = Duration::from_secs(5);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(600);

/// When to look at a suspect next.
pub enum Requeue {
    Never,
    /// About then; later if there are many.
    Within(Duration),
    At(Duration),
}

#[derive(Default)]
struct Entry<M> {
    /// None while it is being examined, so that news which arrives meanwhile is not lost.
    due: Option<Instant>,
    is_failing: bool,
    state: M,
}

impl<M> Entry<M> {
    fn schedule(&mut self, within: Duration) {
        let due = Instant::now() + within;
        self.due = Some(self.due.map_or(due, |earlier| earlier.min(due)));
    }
}

/// `M` is what one examination leaves for the next.
#[derive(Default)]
pub struct WorkQueue<M> {
    entries: Mutex<HashMap<Ref, Entry<M>>>,
    changed: Notify,
}

impl<M: Clone + Default> WorkQueue<M> {
    pub fn enqueue(&self, object: Ref, within: Duration) {
        self.lock().entry(object).or_default().schedule(within);
        self.changed.notify_one();
    }

    pub fn requeue(&self, object: &Ref, within: Duration) {
        if let Some(entry) = self.lock().get_mut(object) {
            entry.schedule(within);
            self.changed.notify_one();
        }
    }

    pub fn requeue_where(&self, within: Duration, which: impl Fn(&Ref, &M) -> bool) {
        for (_, entry) in self.lock().iter_mut().filter(|(object, entry)| which(object, &entry.state)) {
            entry.schedule(within);
            self.changed.notify_one();
        }
    }

    /// Waits until some are due, and returns those along with all that are due `within` this much later.
    /// Each must be handed back with [`Self::finish`].
    pub async fn due(&self, within: Duration) -> Vec<(Ref, M)> {
        loop {
            let first = self.lock().values().filter_map(|entry| entry.due).min();
            tokio::select! {
                () = sleep_until(first.unwrap_or_else(Instant::now)), if first.is_some() => break,
                () = self.changed.notified() => {}
            }
        }
        let horizon = Instant::now() + within;
        let mut entries = self.lock();
        let due = entries.iter_mut().filter_map(|(object, entry)| {
            entry.due.take_if(|due| *due <= horizon).map(|_| (object.clone(), entry.state.clone()))
        });
        due.collect()
    }

    pub fn finish(&self, object: &Ref, state: M, next: Result<Requeue, Error>) {
        let mut entries = self.lock();
        let crowd = PER_SUSPECT.saturating_mul(entries.len().try_into().unwrap_or(u32::MAX));
        let Some(entry) = entries.get_mut(object) else { return };
        entry.state = state;
        let failure = next.as_ref().err().filter(|error| !error.is_stale());
        if let (Some(error), false) = (failure, std::mem::replace(&mut entry.is_failing, failure.is_some())) {
            tracing::warn!("{error}; will keep trying");
        }
        match next {
            Ok(Requeue::Never) if entry.due.is_none() => drop(entries.remove(object)),
            Ok(Requeue::Never) => entry.state = M::default(),
            Ok(Requeue::Within(wait)) => entry.schedule(wait.max(crowd)),
            Ok(Requeue::At(wait)) => entry.schedule(wait),
            Err(error) if error.is_stale() => entry.schedule(AFTER_ERROR / 3),
            Err(_) => entry.schedule(AFTER_ERROR.max(crowd)),
        }
    }

    /// Examines the next suspects that fall due, a few at a time.
    pub async fn reconcile_due(&self, examine: impl AsyncFn(&Ref, &mut M) -> Result<Requeue, Error>) {
        let examine = &examine;
        let one = |(object, mut state): (Ref, M)| async move {
            let next = examine(&object, &mut state).await;
            self.finish(&object, state, next);
        };
        stream::iter(self.due(Duration::ZERO).await).for_each_concurrent(AT_ONCE, one).await;
    }

    pub fn collect<T, I: IntoIterator<Item = T>>(&self, pick: impl Fn(&M) -> I) -> Vec<T> {
        self.lock().values().flat_map(|entry| pick(&entry.state)).collect()
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<Ref, Entry<M>>> {
        self.entries.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Spaces out a repair that does not help: 5 s, then twice as long each time, up to ten minutes.
#[derive(Clone, Default)]
pub struct BackOff {
    attempts: u32,
    not_before: Option<Instant>,
}

impl BackOff {
    pub fn allows(&self) -> bool {
        self.not_before.is_none_or(|time| Instant::now() >= time)
    }

    pub fn attempted(&mut self) {
        let pause = FIRST_BACK_OFF.saturating_mul(2u32.saturating_pow(self.attempts)).min(LONGEST_BACK_OFF);
        *self = Self { attempts: self.attempts.saturating_add(1), not_before: Some(Instant::now() + pause) };
    }
}
