//! A value for each namespace that is being worked on, such as a lock.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

#[derive(Default)]
pub struct ByNamespace<T>(Mutex<HashMap<String, Weak<T>>>);

impl<T: Default> ByNamespace<T> {
    /// The namespace's value. It lasts for as long as anyone holds it.
    pub fn get(&self, namespace: &str) -> Arc<T> {
        let mut values = self.0.lock();
        values.retain(|_, value| value.strong_count() > 0);
        let value = values.get(namespace).and_then(Weak::upgrade).unwrap_or_default();
        values.insert(namespace.into(), Arc::downgrade(&value));
        value
    }
}
