//! The few objects that are worth another look, and when.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use futures::{StreamExt, stream};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, sleep_until};

use crate::cluster::Error;
use crate::model::Ref;
use crate::model::text::digest;

const AT_ONCE: usize = 4;
const AFTER_ERROR: Duration = Duration::from_secs(3);
/// Stretches the pause after an error as a queue grows, so that retries are at most five a second.
const PER_FAILURE: Duration = Duration::from_millis(200);
const REPORT_EVERY: Duration = Duration::from_millis(250);
const FIRST_BACK_OFF: Duration = Duration::from_secs(5);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(600);

/// When to look at an object next.
pub enum Requeue {
    Never,
    /// At this time, for something that is due then.
    At(Duration),
    /// About then, in case a watch has missed something; later if the queue's routine reads would exceed its rate.
    Routine {
        after: Duration,
        reads: usize,
    },
}

#[derive(Default)]
struct Entry<M> {
    /// When it is due. Cleared as a reconcile begins, so that news which arrives meanwhile is not lost.
    due: Option<Instant>,
    is_running: bool,
    is_failing: bool,
    /// What a routine look at it costs.
    reads: usize,
    state: M,
}

impl<M> Entry<M> {
    fn schedule(&mut self, within: Duration) {
        let due = Instant::now() + within;
        self.due = Some(self.due.map_or(due, |earlier| earlier.min(due)));
    }
}

/// `M` is what one reconcile leaves for the next.
pub struct WorkQueue<M> {
    entries: Mutex<HashMap<Ref, Entry<M>>>,
    rescheduled: Notify,
    state_changed: Notify,
    /// The sum of the entries' reads.
    reads: AtomicUsize,
    reads_a_second: f64,
}

impl<M: Clone + Default> WorkQueue<M> {
    /// A queue whose routine looks make about so many reads a second at most.
    pub fn new(reads_a_second: f64) -> Self {
        Self {
            entries: Mutex::default(),
            rescheduled: Notify::new(),
            state_changed: Notify::new(),
            reads: AtomicUsize::new(0),
            reads_a_second,
        }
    }

    /// Takes in what a watch has shown of an object that needs no look now.
    pub fn track(&self, object: Ref, update: impl FnOnce(&mut M), next: &Requeue) {
        let mut entries = self.lock();
        let entry = entries.entry(object.clone()).or_default();
        update(&mut entry.state);
        self.schedule(&object, entry, next);
        self.rescheduled.notify_one();
        self.state_changed.notify_one();
    }

    /// Drops an object that a watch has shown to be done with, unless `needs_a_look` says otherwise of its state.
    pub fn forget(&self, object: &Ref, needs_a_look: impl Fn(&M) -> bool) {
        let mut entries = self.lock();
        match entries.get_mut(object) {
            Some(entry) if entry.is_running || needs_a_look(&entry.state) => {
                entry.schedule(Duration::ZERO);
                self.rescheduled.notify_one();
            }
            Some(entry) => {
                self.set_reads(entry, 0);
                entries.remove(object);
                self.state_changed.notify_one();
            }
            None => {}
        }
    }

    pub fn enqueue(&self, object: Ref, within: Duration) {
        self.lock().entry(object).or_default().schedule(within);
        self.rescheduled.notify_one();
    }

    /// Brings an object's next look forward, if it is in the queue.
    pub fn requeue(&self, object: &Ref, within: Duration) {
        if let Some(entry) = self.lock().get_mut(object) {
            entry.schedule(within);
            self.rescheduled.notify_one();
        }
    }

    /// Puts an object's next look off, if it is due sooner than this.
    pub fn postpone(&self, object: &Ref, by: Duration) {
        if let Some(due) = self.lock().get_mut(object).and_then(|entry| entry.due.as_mut()) {
            *due = (*due).max(Instant::now() + by);
        }
    }

    pub fn requeue_where(&self, within: Duration, which: impl Fn(&Ref, &M) -> bool) {
        for (_, entry) in self.lock().iter_mut().filter(|(object, entry)| which(object, &entry.state)) {
            entry.schedule(within);
            self.rescheduled.notify_one();
        }
    }

    /// Waits until some are due, and returns those along with all that are due `within` this much later.
    /// Each must be handed back with [`Self::finish`].
    pub async fn due(&self, within: Duration) -> Vec<(Ref, M)> {
        loop {
            let first = self.lock().values().filter(|entry| !entry.is_running).filter_map(|entry| entry.due).min();
            tokio::select! {
                () = sleep_until(first.unwrap_or_else(Instant::now)), if first.is_some() => break,
                () = self.rescheduled.notified() => {}
            }
        }
        let horizon = Instant::now() + within;
        let mut entries = self.lock();
        let due = entries.iter_mut().filter(|(_, entry)| !entry.is_running).filter_map(|(object, entry)| {
            entry.due.take_if(|due| *due <= horizon)?;
            entry.is_running = true;
            Some((object.clone(), entry.state.clone()))
        });
        due.collect()
    }

    pub fn finish(&self, object: &Ref, state: M, next: Result<Requeue, Error>) {
        let mut entries = self.lock();
        let Some(entry) = entries.get_mut(object) else { return };
        (entry.state, entry.is_running) = (state, false);
        self.rescheduled.notify_one();
        self.state_changed.notify_one();
        let failure = next.as_ref().err().filter(|error| !error.is_stale());
        if let (Some(error), false) = (failure, std::mem::replace(&mut entry.is_failing, failure.is_some())) {
            tracing::warn!("{error}; will keep trying");
        }
        let next = match next {
            Ok(next) => next,
            Err(error) if error.is_stale() => Requeue::At(AFTER_ERROR / 3),
            Err(_) => Requeue::At(AFTER_ERROR.max(PER_FAILURE.saturating_mul(entries.len() as u32))),
        };
        let Some(entry) = entries.get_mut(object) else { return };
        self.schedule(object, entry, &next);
        match (next, entry.due) {
            (Requeue::Never, None) => drop(entries.remove(object)),
            (Requeue::Never, Some(_)) => entry.state = M::default(),
            _ => {}
        }
    }

    fn schedule(&self, object: &Ref, entry: &mut Entry<M>, next: &Requeue) {
        self.set_reads(entry, if let Requeue::Routine { reads, .. } = next { *reads } else { 0 });
        match *next {
            Requeue::Never => {}
            Requeue::At(after) => entry.schedule(after),
            Requeue::Routine { after, .. } => {
                let round = Duration::from_secs_f64(self.reads.load(Ordering::Relaxed) as f64 / self.reads_a_second);
                // Objects that were found together are spread out, so that their looks do not come in one burst.
                let spread = 1.0 + (digest(object) % 1000) as f64 / 1000.0;
                entry.schedule(if round > after { round.mul_f64(spread) } else { after });
            }
        }
    }

    fn set_reads(&self, entry: &mut Entry<M>, reads: usize) {
        self.reads.fetch_add(reads, Ordering::Relaxed);
        self.reads.fetch_sub(std::mem::replace(&mut entry.reads, reads), Ordering::Relaxed);
    }

    pub fn update_all(&self, update: impl Fn(&mut M)) {
        self.lock().values_mut().for_each(|entry| update(&mut entry.state));
    }

    pub fn has(&self, object: &Ref, holds: impl Fn(&M) -> bool) -> bool {
        self.lock().get(object).is_some_and(|entry| holds(&entry.state))
    }

    /// Reconciles objects as they fall due, for ever, a few at a time. A slow one holds up no other.
    pub async fn run(&self, reconcile: impl AsyncFn(&Ref, &mut M) -> Result<Requeue, Error>) {
        let reconcile = &reconcile;
        let one = |(object, mut state): (Ref, M)| async move {
            let next = reconcile(&object, &mut state).await;
            self.finish(&object, state, next);
        };
        let due = stream::repeat(Duration::ZERO).then(|within| self.due(within)).flat_map(stream::iter);
        due.for_each_concurrent(AT_ONCE, one).await;
    }

    /// Calls `report` now and whenever the objects' states have changed, a few times a second at most.
    pub async fn report_changes(&self, report: impl Fn()) {
        loop {
            report();
            sleep(REPORT_EVERY).await;
            self.state_changed.notified().await;
        }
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

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use tokio::time::timeout;

    use super::*;
    use crate::model::Kind;

    const SECOND: Duration = Duration::from_secs(1);

    fn volume(name: &str) -> Ref {
        Kind::Volume.global(name)
    }

    /// Runs a queue in which `slow` takes ten seconds, and returns the second at which each reconcile began.
    async fn starts(news: impl AsyncFn(&WorkQueue<()>)) -> Vec<String> {
        let (queue, starts, began) = (WorkQueue::new(1.0), RefCell::new(Vec::new()), Instant::now());
        queue.enqueue(volume("slow"), Duration::ZERO);
        let run = queue.run(async |object: &Ref, (): &mut ()| {
            starts.borrow_mut().push(format!("{} at {}", object.name, began.elapsed().as_secs()));
            sleep(if object.name == "slow" { 10 * SECOND } else { Duration::ZERO }).await;
            Ok(Requeue::Never)
        });
        let meanwhile = async {
            sleep(SECOND).await;
            news(&queue).await;
        };
        timeout(60 * SECOND, async { tokio::join!(run, meanwhile) }).await.unwrap_err();
        assert!(queue.lock().is_empty());
        starts.into_inner()
    }

    #[tokio::test(start_paused = true)]
    async fn a_slow_reconcile_holds_up_no_other() {
        let news = async |queue: &WorkQueue<()>| queue.enqueue(volume("quick"), SECOND);
        assert_eq!(starts(news).await, ["slow at 0", "quick at 2"]);
    }

    #[tokio::test(start_paused = true)]
    async fn news_during_a_reconcile_brings_one_more_after_it() {
        let changes = async |queue: &WorkQueue<()>| {
            queue.enqueue(volume("slow"), Duration::ZERO);
            queue.enqueue(volume("quick"), Duration::ZERO);
        };
        assert_eq!(starts(changes).await, ["slow at 0", "quick at 1", "slow at 10"]);

        let goes_and_comes_back = async |queue: &WorkQueue<()>| {
            queue.enqueue(volume("slow"), Duration::ZERO);
            queue.forget(&volume("slow"), |()| false);
            queue.enqueue(volume("slow"), Duration::ZERO);
        };
        assert_eq!(starts(goes_and_comes_back).await, ["slow at 0", "slow at 10"]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_burst_of_changes_is_reported_once_and_a_forgotten_object_too() {
        let (queue, sums) = (WorkQueue::<u32>::new(1.0), RefCell::new(Vec::new()));
        let report = queue.report_changes(|| sums.borrow_mut().push(queue.collect(|state| Some(*state)).iter().sum()));
        let changes = async {
            sleep(SECOND).await;
            for (name, size) in [("a", 1), ("b", 2), ("c", 4)] {
                queue.track(volume(name), |state| *state = size, &Requeue::At(600 * SECOND));
                sleep(REPORT_EVERY / 10).await;
            }
            sleep(SECOND).await;
            queue.forget(&volume("b"), |_| false);
        };
        timeout(60 * SECOND, async { tokio::join!(report, changes) }).await.unwrap_err();
        let sums: Vec<u32> = sums.into_inner();
        assert_eq!(sums, [0, 1, 7, 5]);
    }
}
