//! A controller's work queue: the objects that it follows, and when each is reconciled next.

use std::collections::{BTreeSet, HashMap};
use std::hash::{BuildHasher, Hash};
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use itertools::Itertools;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, sleep_until};
use tracing::{Instrument, error_span};

use crate::cluster::Error;
use crate::model::text::digest;
use crate::model::{Kind, Ref};

const AT_ONCE: usize = 4;
const BATCH: usize = 200;
const AFTER_ERROR: Duration = Duration::from_secs(3);
/// Stretches the pause after an error as more objects fail, so that retries are at most five a second.
const PER_FAILURE: Duration = Duration::from_millis(200);
/// Half the rate at which Events are written, so that none is dropped.
const TURN: Duration = Duration::from_millis(100);
const REPORT_EVERY: Duration = Duration::from_millis(250);

/// When to reconcile an object next.
#[derive(Clone, Copy)]
pub enum Requeue {
    Never,
    /// At this time, for something that is due then.
    At(Duration),
    /// After about this long, in case a watch has missed something. Resyncs are spread out so that their `reads` stay
    /// within the queue's rate.
    Resync {
        after: Duration,
        reads: usize,
    },
    /// When its turn comes, at ten a second, for work that comes in bursts and can wait. Each replica goes in an
    /// order of its own, so they seldom race.
    InTurn,
}

/// What a controller remembers of an object.
pub trait State: Clone + Default + PartialEq {
    /// The digest of what it waits on, by which [`WorkQueue::requeue_group`] finds it.
    fn group(&self, _object: &Ref) -> Option<u64> {
        None
    }

    /// Whether the object stays in the queue while no reconcile is due.
    fn stays_queued(&self) -> bool {
        false
    }
}

impl State for () {}

#[derive(Default)]
struct Entry<S> {
    /// Both are cleared as a reconcile begins, so that news which arrives meanwhile is not lost.
    due: Option<Instant>,
    awaits_turn: bool,
    is_running: bool,
    is_failing: bool,
    /// How many reads a resync of it costs.
    reads: usize,
    state: S,
}

/// The entries, and indexes that spare every scan of them.
#[derive(Default)]
struct Entries<S> {
    all: HashMap<Arc<Ref>, Entry<S>>,
    due: BTreeSet<(Instant, Arc<Ref>)>,
    turns: BTreeSet<(u64, Arc<Ref>)>,
    groups: BTreeSet<(u64, Arc<Ref>)>,
    last_turn: Option<Instant>,
    reads: usize,
    failing: usize,
}

impl<S: State> Entries<S> {
    /// Changes an entry, and keeps the indexes right. One that is then of no more use is dropped.
    fn edit<T>(&mut self, object: &Ref, change: impl FnOnce(&mut Entry<S>) -> T) -> T {
        let (object, mut entry) =
            self.all.remove_entry(object).unwrap_or_else(|| (object.clone().into(), Entry::default()));
        let (turn, old_group) = ((self.all.hasher().hash_one(&object), object.clone()), entry.state.group(&object));
        if let Some(due) = entry.due {
            self.due.remove(&(due, object.clone()));
        }
        self.turns.remove(&turn);
        (self.reads, self.failing) = (self.reads - entry.reads, self.failing - usize::from(entry.is_failing));
        if let Some(key) = old_group {
            self.groups.remove(&(key, object.clone()));
        }

        let result = change(&mut entry);
        if entry.is_running || entry.due.is_some() || entry.awaits_turn || entry.state.stays_queued() {
            self.due.extend(entry.due.filter(|_| !entry.is_running).map(|due| (due, object.clone())));
            self.turns.extend((entry.awaits_turn && !entry.is_running).then_some(turn));
            (self.reads, self.failing) = (self.reads + entry.reads, self.failing + usize::from(entry.is_failing));
            self.groups.extend(entry.state.group(&object).map(|key| (key, object.clone())));
            self.all.insert(object, entry);
        }
        result
    }

    fn group(&self, key: u64) -> Vec<Arc<Ref>> {
        // No object sorts before a namespace with no name.
        let members = self.groups.range((key, Arc::new(Kind::Namespace.global("")))..);
        members.take_while(|(group, _)| *group == key).map(|(_, object)| object.clone()).collect()
    }

    /// The object that is due first, with its time, and whether that is its turn.
    fn first(&self) -> Option<(Instant, Arc<Ref>, bool)> {
        let turn_at = self.last_turn.map_or_else(Instant::now, |last| last + TURN);
        let turn = self.turns.first().map(|(_, object)| (turn_at, object.clone(), true));
        self.due.first().map(|(due, object)| (*due, object.clone(), false)).into_iter().chain(turn).min()
    }
}

pub struct WorkQueue<S> {
    /// The controller's name, for the log.
    name: &'static str,
    /// About how many reads a second its resyncs may make.
    reads_a_second: f64,
    entries: Mutex<Entries<S>>,
    rescheduled: Notify,
    changed: Notify,
}

impl<S: State> WorkQueue<S> {
    pub fn new(name: &'static str, reads_a_second: f64) -> Self {
        Self { name, reads_a_second, entries: Mutex::default(), rescheduled: Notify::new(), changed: Notify::new() }
    }

    /// Updates an object's state from a watch event. If `update` returns a time, the next reconcile is moved to it.
    pub fn track(&self, object: &Ref, update: impl FnOnce(&mut S) -> Option<Requeue>) {
        self.edit(object, |entry| {
            let next = update(&mut entry.state)?;
            (entry.due, entry.awaits_turn) = (None, false);
            Some(next)
        });
    }

    /// Drops an object that needs no more work. If it is being reconciled just now, it is reconciled once more.
    pub fn forget(&self, object: &Ref) {
        if self.has(object, |_| true) {
            self.edit(object, |entry| {
                *entry = Entry { is_running: entry.is_running, ..Entry::default() };
                entry.is_running.then_some(Requeue::At(Duration::ZERO))
            });
        }
    }

    /// Schedules a reconcile within this time.
    pub fn enqueue(&self, object: &Ref, within: Duration) {
        self.edit(object, |_| Some(Requeue::At(within)));
    }

    /// Schedules a reconcile of those objects of a group that `which` picks.
    pub fn requeue_group(&self, key: impl Hash, within: Duration, which: impl Fn(&Ref, &S) -> bool) {
        let group = self.entries.lock().group(digest(key));
        let picked = group.iter().filter(|object| self.has(object, |state| which(object, state)));
        picked.for_each(|object| self.enqueue(object, within));
    }

    pub fn has(&self, object: &Ref, holds: impl Fn(&S) -> bool) -> bool {
        self.entries.lock().all.get(object).is_some_and(|entry| holds(&entry.state))
    }

    /// Reconciles objects as they fall due, for ever, a few at a time. A slow one holds up no other.
    pub async fn run(&self, reconcile: impl AsyncFn(&Ref, &mut S) -> Result<Requeue, Error>) {
        let reconcile = &reconcile;
        let one = |(object, before): (Ref, S)| {
            let span =
                error_span!("reconcile", controller = self.name, namespace = object.namespace, object = object.short());
            let work = async move {
                let mut state = before.clone();
                let next = reconcile(&object, &mut state).await;
                self.finish(&object, Some(state).filter(|state| *state != before), next);
            };
            work.instrument(span)
        };
        let due = stream::repeat(()).then(|()| self.take_due(Duration::ZERO, 1)).flat_map(stream::iter);
        due.for_each_concurrent(AT_ONCE, one).await;
    }

    /// As [`Self::run`], for a reconcile whose dearest read serves many objects of one namespace. A batch takes along
    /// what is due `within` this much later. The API server's time is better spent on reviews, so a pause follows it.
    pub async fn run_in_batches(
        &self,
        within: Duration,
        longest_pause: Duration,
        reconcile: impl AsyncFn(&[Ref]) -> Result<Vec<(S, Requeue)>, Error>,
    ) {
        let one = async |batch: &[Ref]| {
            let outcomes = reconcile(batch).await;
            for (index, object) in batch.iter().enumerate() {
                let state = outcomes.as_ref().ok().map(|all| all[index].0.clone());
                self.finish(object, state, outcomes.as_ref().map(|all| all[index].1).map_err(Error::clone));
            }
        };
        loop {
            let due = self.take_due(within, usize::MAX).await.into_iter().map(|(object, _)| object);
            let by_namespace = due.into_group_map_by(|object| object.namespace.clone());
            let (started, batches) = (Instant::now(), by_namespace.values().flat_map(|objects| objects.chunks(BATCH)));
            let span = |batch: &[Ref]| error_span!("reconcile", controller = self.name, namespace = batch[0].namespace);
            stream::iter(batches).for_each_concurrent(AT_ONCE, |batch| one(batch).instrument(span(batch))).await;
            sleep((started.elapsed() * 10).min(longest_pause)).await;
        }
    }

    /// Gives `report` what `pick` finds in the states, now and after changes, a few times a second at most.
    pub async fn report<T, I: IntoIterator<Item = T>>(&self, pick: impl Fn(&S) -> I, report: impl Fn(&[T])) {
        loop {
            report(&self.entries.lock().all.values().flat_map(|entry| pick(&entry.state)).collect::<Vec<T>>());
            sleep(REPORT_EVERY).await;
            self.changed.notified().await;
        }
    }

    /// Waits until an object is due, and takes up to `most` of those that are due `within` this much later.
    async fn take_due(&self, within: Duration, most: usize) -> Vec<(Ref, S)> {
        loop {
            let first = self.entries.lock().first().map(|(due, ..)| due);
            tokio::select! {
                () = sleep_until(first.unwrap_or_else(Instant::now)), if first.is_some() => break,
                () = self.rescheduled.notified() => {}
            }
        }
        let (mut entries, mut taken) = (self.entries.lock(), Vec::new());
        while let Some((due, object, is_turn)) = entries.first()
            && taken.len() < most
            && due <= Instant::now() + within
        {
            entries.last_turn = is_turn.then(Instant::now).or(entries.last_turn);
            entries.edit(&object, |entry| {
                (entry.due, entry.awaits_turn, entry.is_running) = (None, false, true);
                taken.push((Ref::clone(&object), entry.state.clone()));
            });
        }
        taken
    }

    fn finish(&self, object: &Ref, state: Option<S>, next: Result<Requeue, Error>) {
        let failure = next.as_ref().err().filter(|error| !error.is_stale());
        let pause = AFTER_ERROR.max(PER_FAILURE.saturating_mul(self.entries.lock().failing as u32));
        self.edit(object, |entry| {
            if let (Some(error), false) = (failure, entry.is_failing) {
                tracing::warn!("{error}; will keep trying");
            }
            (entry.is_running, entry.is_failing) = (false, failure.is_some());
            state.into_iter().for_each(|state| entry.state = state);
            Some(*next.as_ref().unwrap_or(&Requeue::At(if failure.is_some() { pause } else { AFTER_ERROR / 3 })))
        });
    }

    /// Changes an entry, and schedules a reconcile for the time that `change` returns, unless one is due sooner.
    fn edit(&self, object: &Ref, change: impl FnOnce(&mut Entry<S>) -> Option<Requeue>) {
        let mut entries = self.entries.lock();
        let round = Duration::from_secs_f64(entries.reads as f64 / self.reads_a_second);
        entries.edit(object, |entry| {
            let Some(next) = change(entry) else { return };
            // Objects that were found together are spread out, so that their resyncs do not come in one burst.
            let spread = round.mul_f64(1.0 + (digest(object) % 1000) as f64 / 1000.0);
            let (after, reads) = match next {
                Requeue::At(after) => (Some(after), 0),
                Requeue::Resync { after, reads } => (Some(if round > after { spread } else { after }), reads),
                Requeue::Never | Requeue::InTurn => (None, 0),
            };
            entry.due = entry.due.into_iter().chain(after.map(|after| Instant::now() + after)).min();
            (entry.reads, entry.awaits_turn) = (reads, entry.awaits_turn || matches!(next, Requeue::InTurn));
        });
        self.rescheduled.notify_one();
        self.changed.notify_one();
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use tokio::time::timeout;

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    /// Even numbers are one group.
    impl State for u32 {
        fn group(&self, _: &Ref) -> Option<u64> {
            self.is_multiple_of(2).then(|| digest("even"))
        }
    }

    fn volume(name: &str) -> Ref {
        Kind::Volume.global(name)
    }

    /// Runs a queue in which `slow` takes ten seconds, and returns the second at which each reconcile began.
    async fn starts(news: impl AsyncFn(&WorkQueue<()>)) -> Vec<String> {
        let (queue, starts, began) = (WorkQueue::new("test", 1.0), RefCell::new(Vec::new()), Instant::now());
        queue.enqueue(&volume("slow"), Duration::ZERO);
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
        assert!(queue.entries.lock().all.is_empty());
        starts.into_inner()
    }

    #[tokio::test(start_paused = true)]
    async fn a_slow_reconcile_holds_up_no_other() {
        let news = async |queue: &WorkQueue<()>| queue.enqueue(&volume("quick"), SECOND);
        assert_eq!(starts(news).await, ["slow at 0", "quick at 2"]);
    }

    #[tokio::test(start_paused = true)]
    async fn news_during_a_reconcile_brings_one_more_after_it() {
        let changes = async |queue: &WorkQueue<()>| {
            queue.enqueue(&volume("slow"), Duration::ZERO);
            queue.enqueue(&volume("quick"), Duration::ZERO);
        };
        assert_eq!(starts(changes).await, ["slow at 0", "quick at 1", "slow at 10"]);

        let goes_and_comes_back = async |queue: &WorkQueue<()>| {
            queue.enqueue(&volume("slow"), Duration::ZERO);
            queue.forget(&volume("slow"));
            queue.enqueue(&volume("slow"), Duration::ZERO);
        };
        assert_eq!(starts(goes_and_comes_back).await, ["slow at 0", "slow at 10"]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_burst_of_changes_is_reported_once_and_a_forgotten_object_too() {
        let (queue, sums) = (WorkQueue::<u32>::new("test", 1.0), RefCell::new(Vec::new()));
        let report = queue.report(|state| Some(*state), |sizes| sums.borrow_mut().push(sizes.iter().sum()));
        let changes = async {
            sleep(SECOND).await;
            for (name, size) in [("a", 1), ("b", 2), ("c", 4)] {
                queue.track(&volume(name), |state| {
                    *state = size;
                    Some(Requeue::At(600 * SECOND))
                });
                sleep(REPORT_EVERY / 10).await;
            }
            sleep(SECOND).await;
            queue.forget(&volume("b"));
        };
        timeout(60 * SECOND, async { tokio::join!(report, changes) }).await.unwrap_err();
        let sums: Vec<u32> = sums.into_inner();
        assert_eq!(sums, [0, 1, 7, 5]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_burst_takes_turns_and_what_another_replica_did_is_left() {
        let (queue, done) = (WorkQueue::<()>::new("test", 1.0), RefCell::new(Vec::new()));
        (0..36).chain(0..36).for_each(|n| queue.track(&volume(&n.to_string()), |()| Some(Requeue::InTurn)));
        queue.track(&volume("35"), |()| Some(Requeue::Never));
        let mut run = std::pin::pin!(queue.run(async |object: &Ref, (): &mut ()| {
            done.borrow_mut().push(object.name.parse::<u32>().unwrap());
            Ok(Requeue::Never)
        }));
        for expected in [10, 20, 30, 35, 35] {
            timeout(Duration::from_millis(990), &mut run).await.unwrap_err();
            assert_eq!(done.borrow().len(), expected);
        }
        done.borrow_mut().sort();
        assert_eq!(*done.borrow(), Vec::from_iter(0..35));
    }

    #[tokio::test(start_paused = true)]
    async fn a_group_follows_its_members_states() {
        let queue = WorkQueue::<u32>::new("test", 1.0);
        for (name, number) in [("a", 2), ("b", 4), ("c", 6), ("b", 5), ("d", 7)] {
            queue.track(&volume(name), |state| {
                *state = number;
                Some(Requeue::At(600 * SECOND))
            });
        }
        queue.requeue_group("even", Duration::ZERO, |_, number| *number > 2);
        assert_eq!(queue.take_due(SECOND, 9).await, [(volume("c"), 6)]);
        queue.finish(&volume("c"), None, Ok(Requeue::Never));
        queue.forget(&volume("a"));
        assert!(queue.entries.lock().groups.is_empty());
    }
}
