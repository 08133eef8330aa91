//! What a watch has shown: a small summary of each object that matters. It only says what to read.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::Hash;
use std::ops::Bound::{Included, Unbounded};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::Instant;

use super::Query;
use crate::model::text::digest;
use crate::model::{Kind, Ref};

/// What a mirror keeps of an object.
pub trait Summary: Clone + Send {
    /// The digests of the keys by which [`Mirror::in_group`] finds it.
    fn groups(&self, _name: &str) -> Vec<u64> {
        Vec::new()
    }
}

impl Summary for () {}

pub struct Mirror<S> {
    pub(super) query: Query,
    objects: Mutex<Objects<S>>,
    has_listed: watch::Sender<bool>,
}

struct Objects<S> {
    /// By [`Ref::qualified`]. Each says whether the list that is under way has yet to show it.
    all: BTreeMap<Arc<str>, (S, bool)>,
    groups: BTreeSet<(u64, Arc<str>)>,
    current_until: Option<Instant>,
    newest_version: u64,
}

impl<S: Summary> Mirror<S> {
    pub fn new(query: Query) -> Self {
        let (all, groups, current_until, newest_version) = Default::default();
        let objects = Mutex::new(Objects { all, groups, current_until, newest_version });
        Self { query, objects, has_listed: watch::Sender::new(false) }
    }

    pub fn kind(&self) -> Kind {
        self.query.kind
    }

    /// Whether it has been filled. Until then, an object that it lacks may well exist.
    pub fn has_listed(&self) -> bool {
        *self.has_listed.borrow()
    }

    pub async fn listed(&self) {
        self.has_listed.subscribe().wait_for(|has_listed| *has_listed).await.ok();
    }

    /// Whether its watch has heard from the API server lately. If not, whoever would go by it must read instead.
    pub fn is_current(&self) -> bool {
        self.objects.lock().current_until.is_some_and(|until| Instant::now() < until)
    }

    pub fn get(&self, object: &Ref) -> Option<S> {
        self.get_qualified(&object.qualified())
    }

    pub fn get_qualified(&self, name: &str) -> Option<S> {
        self.objects.lock().all.get(name).map(|(summary, _)| summary.clone())
    }

    pub fn names(&self) -> Vec<Ref> {
        self.objects.lock().all.keys().map(|name| self.kind().qualified(name)).collect()
    }

    /// What `pick` finds among the objects of a namespace, each with its name. Those of no namespace are in "".
    pub fn in_namespace<T>(&self, namespace: &str, mut pick: impl FnMut(&str, &S) -> Option<T>) -> Vec<T> {
        let (objects, prefix) = (self.objects.lock(), format!("{namespace}/"));
        let from_there = objects.all.range::<str, _>((Included(prefix.as_str()), Unbounded));
        let there = from_there.map_while(|(key, (summary, _))| Some((key.strip_prefix(&prefix)?, summary)));
        there.filter_map(|(name, summary)| pick(name, summary)).collect()
    }

    pub fn in_group<T>(&self, key: impl Hash, mut pick: impl FnMut(Ref, &S) -> Option<T>) -> Vec<T> {
        let (objects, key) = (self.objects.lock(), digest(key));
        let members = objects.groups.range((key, Arc::default())..).take_while(|(group, _)| *group == key);
        members.filter_map(|(_, name)| pick(self.kind().qualified(name), &objects.all.get(name)?.0)).collect()
    }

    /// Changes what it has of an object, and returns what that was. None stands for an object that it lacks.
    pub fn update(&self, object: &Ref, change: impl FnOnce(Option<S>) -> Option<S>) -> Option<S> {
        let (Objects { all, groups, .. }, key) = (&mut *self.objects.lock(), Arc::from(object.qualified()));
        let was = all.remove(&key).map(|(summary, _)| summary);
        for group in was.iter().flat_map(|was| was.groups(&object.name)) {
            groups.remove(&(group, key.clone()));
        }
        if let Some(summary) = change(was.clone()) {
            groups.extend(summary.groups(&object.name).into_iter().map(|group| (group, key.clone())));
            all.insert(key, (summary, false));
        }
        was
    }

    /// Notes a resource version that this process has read or written, so that it lists nothing older from a cache.
    pub fn note_version(&self, version: &str) {
        let newest = &mut self.objects.lock().newest_version;
        *newest = version.parse().unwrap_or(0).max(*newest);
    }

    pub fn newest_version(&self) -> String {
        self.objects.lock().newest_version.max(1).to_string()
    }

    /// Begins a list. Resource versions may have gone back, as after a restore of etcd.
    pub(super) fn begin_list(&self) {
        let objects = &mut *self.objects.lock();
        objects.all.values_mut().for_each(|(_, is_unlisted)| *is_unlisted = true);
        (objects.current_until, objects.newest_version) = (None, 0);
    }

    /// Ends a list, and returns the objects that it did not show. Their deletions have been missed.
    pub(super) fn end_list(&self) -> Vec<Ref> {
        self.has_listed.send_replace(true);
        let all = &self.objects.lock().all;
        all.iter().filter(|(_, (_, is_unlisted))| *is_unlisted).map(|(name, _)| self.kind().qualified(name)).collect()
    }

    pub(super) fn trust_until(&self, until: Instant) {
        self.objects.lock().current_until = Some(until);
    }
}

#[cfg(test)]
impl Summary for u8 {
    fn groups(&self, _: &str) -> Vec<u64> {
        vec![digest(self)]
    }
}

#[test]
fn finds_objects_by_namespace_and_group_and_names_those_that_a_new_list_lacks() {
    let (mirror, claim) = (Mirror::new(Query::new(Kind::Claim, "")), |name: &str| Kind::Claim.qualified(name));
    for (name, group) in [("shop/a", 1u8), ("shop/b", 1), ("shop-2/c", 1), ("shop/b", 2)] {
        mirror.update(&claim(name), |_| Some(group));
    }
    assert_eq!(mirror.in_namespace("shop", |name, _| Some(name.to_owned())), ["a", "b"]);
    assert_eq!(mirror.in_group(1u8, |object, _| Some(object.name)), ["c", "a"]);

    mirror.begin_list();
    mirror.update(&claim("shop/a"), |was| was);
    assert!(!mirror.has_listed() && !mirror.is_current());
    assert_eq!(mirror.end_list(), [claim("shop-2/c"), claim("shop/b")]);
}
