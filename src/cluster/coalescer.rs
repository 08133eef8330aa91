//! Shares expensive reads without ever serving a stale one.
//!
//! One read per key is in flight. Whoever arrives meanwhile waits for the next, because the one under way may
//! have passed over something that happened before they asked.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::hash::Hash;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::oneshot;

type Waiting<Q, A> = Vec<(Q, oneshot::Sender<A>)>;

/// A key is present for as long as a task is reading for it.
pub struct ListCoalescer<K, Q, A>(Mutex<HashMap<K, Waiting<Q, A>>>);

impl<K, Q, A> Default for ListCoalescer<K, Q, A> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K, Q, A> ListCoalescer<K, Q, A>
where
    K: Clone + Eq + Hash + Send + Sync + 'static,
    Q: Send + 'static,
    A: Clone + Send + 'static,
{
    /// Answers `question` from a read that starts after this call. `read` gets every question of its turn.
    pub fn ask<F>(
        self: &Arc<Self>,
        key: K,
        question: Q,
        read: impl Fn(Vec<Q>) -> F + Send + 'static,
    ) -> oneshot::Receiver<A>
    where
        F: Future<Output = A> + Send,
    {
        let (reply, answer) = oneshot::channel();
        match self.0.lock().entry(key.clone()) {
            Entry::Occupied(mut waiting) => waiting.get_mut().push((question, reply)),
            Entry::Vacant(idle) => {
                idle.insert(vec![(question, reply)]);
                let turns = self.clone();
                // A task of its own, so that the first asker's deadline does not end everyone's read.
                tokio::spawn(async move {
                    while let Some(turn) = turns.next_batch(&key) {
                        let (questions, replies): (Vec<_>, Vec<_>) = turn.into_iter().unzip();
                        let answer = read(questions).await;
                        replies.into_iter().for_each(|reply| drop(reply.send(answer.clone())));
                    }
                });
            }
        }
        answer
    }

    fn next_batch(&self, key: &K) -> Option<Waiting<Q, A>> {
        let mut keys = self.0.lock();
        let mut turn = std::mem::take(keys.get_mut(key)?);
        turn.retain(|(_, reply)| !reply.is_closed());
        if turn.is_empty() {
            keys.remove(key);
            return None;
        }
        Some(turn)
    }
}

#[cfg(test)]
mod tests {
    use tokio::sync::{Semaphore, mpsc};

    use super::*;

    #[tokio::test]
    async fn a_request_joins_only_a_read_that_has_not_started() {
        let turns: Arc<ListCoalescer<&str, u32, Vec<u32>>> = Arc::default();
        let gate = Arc::new(Semaphore::new(0));
        let (start, mut started) = mpsc::unbounded_channel();
        let ask = |key, question| {
            let (gate, start) = (gate.clone(), start.clone());
            turns.ask(key, question, move |questions| {
                start.send(questions.clone()).unwrap();
                let gate = gate.clone();
                async move {
                    gate.acquire().await.unwrap().forget();
                    questions
                }
            })
        };

        let first = ask("shop", 1);
        assert_eq!(started.recv().await, Some(vec![1]));
        let (second, third, gave_up, elsewhere) = (ask("shop", 2), ask("shop", 3), ask("shop", 4), ask("other", 5));
        drop(gave_up);
        assert_eq!(started.recv().await, Some(vec![5]), "another key does not wait, and this key does");

        gate.add_permits(3);
        assert_eq!(first.await.unwrap(), [1]);
        assert_eq!((second.await.unwrap(), third.await.unwrap()), (vec![2, 3], vec![2, 3]));
        assert_eq!(elsewhere.await.unwrap(), [5]);
        assert!(turns.0.lock().is_empty());
    }
}
