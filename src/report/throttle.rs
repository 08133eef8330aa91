//! Remembers, within a fixed amount of memory, what has just been said.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

const CAPACITY: usize = 4096;

#[derive(Default)]
pub struct Throttle(Mutex<HashMap<u64, Instant>>);

impl Throttle {
    /// True unless `key` was seen in the last `window`. When full it forgets, and so errs towards saying more.
    pub fn allows(&self, key: impl Hash, window: Duration) -> bool {
        let mut seen = self.0.lock();
        let (key, now) = (seen.hasher().hash_one(key), Instant::now());
        if seen.get(&key).is_some_and(|until| now < *until) {
            return false;
        }
        if seen.len() >= CAPACITY {
            seen.clear();
        }
        seen.insert(key, now + window);
        true
    }
}
