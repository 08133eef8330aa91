//! What the watches have shown of kept volumes and their KeptVolumes, as digests. It only says where to look, so
//! thousands of views that are right cost no read.

use std::collections::HashMap;

use jiff::Timestamp;

use crate::model::kept_volume::{View, may_see};
use crate::model::text::digest;
use crate::model::{KeptVolume, Kind, Meta, Ref, Volume};

/// The watches that must all have listed before the index means anything.
#[derive(Clone, Copy)]
pub enum Watch {
    Namespaces,
    Volumes,
    Views,
}

#[derive(Default)]
pub struct Index {
    /// By the volume's name.
    entries: HashMap<Box<str>, Entry>,
    /// When each namespace that is not terminating was made.
    namespaces: HashMap<Box<str>, Timestamp>,
    has_listed: [bool; 3],
}

#[derive(Default)]
struct Entry {
    wanted: Option<(Shown, Timestamp)>,
    /// More than one only if someone has made a KeptVolume by hand.
    found: Vec<Shown>,
}

#[derive(PartialEq)]
struct Shown {
    namespace: Box<str>,
    /// A hash of the view and the volume's UID. None where a request needs the server.
    digest: Option<u64>,
}

impl Index {
    /// Forgets what a watch has shown, as it begins to list again.
    pub fn begin_list(&mut self, watch: Watch) {
        self.has_listed[watch as usize] = false;
        match watch {
            Watch::Namespaces => self.namespaces.clear(),
            Watch::Volumes => self.entries.values_mut().for_each(|entry| entry.wanted = None),
            Watch::Views => self.entries.values_mut().for_each(|entry| entry.found.clear()),
        }
        self.entries.retain(|_, entry| !entry.is_empty());
    }

    /// Ends a list. This and each `see_` method return the KeptVolumes that are now worth a look.
    pub fn end_list(&mut self, watch: Watch) -> Vec<Ref> {
        self.has_listed[watch as usize] = true;
        self.entries.keys().flat_map(|name| self.unsettled(name)).collect()
    }

    pub fn see_namespace(&mut self, namespace: &Meta, exists: bool) -> Vec<Ref> {
        let name = namespace.name.as_str();
        let is_new = match namespace.creation_timestamp.filter(|_| exists && !namespace.is_terminating()) {
            Some(created_at) => self.namespaces.insert(name.into(), created_at) != Some(created_at),
            None => {
                self.namespaces.remove(name);
                false
            }
        };
        let is_here = |entry: &Entry| entry.wanted.as_ref().is_some_and(|(shown, _)| *shown.namespace == *name);
        let entries = (is_new && self.is_ready()).then_some(&self.entries).into_iter().flatten();
        entries.filter(|(_, entry)| is_here(entry)).flat_map(|(name, _)| self.unsettled(name)).collect()
    }

    pub fn see_volume(&mut self, volume: &Volume, entry: Option<&crate::model::Entry>) -> Vec<Ref> {
        let wanted = entry.map(|entry| {
            let record = &entry.record;
            let digest = record.restore_asked_by().is_none().then(|| digest((View::of(entry), &volume.metadata.uid)));
            (Shown { namespace: record.claim.namespace.as_str().into(), digest }, record.kept_at)
        });
        self.update(&volume.metadata.name, |entry| entry.wanted = wanted)
    }

    pub fn see_view(&mut self, view: &KeptVolume, exists: bool) -> Vec<Ref> {
        let meta = &view.metadata;
        let owner = meta.owner_references.first().filter(|_| !view.has_request() && meta.finalizers.is_empty());
        let shown = Shown {
            namespace: meta.namespace.as_str().into(),
            digest: owner.map(|owner| digest((&view.status.view, &owner.uid))),
        };
        self.update(&meta.name, |entry| {
            entry.found.retain(|other| other.namespace != shown.namespace);
            entry.found.extend(exists.then_some(shown));
            entry.found.shrink_to_fit();
        })
    }

    pub fn needs_a_look(&self, view: &Ref) -> bool {
        self.unsettled(&view.name).contains(view)
    }

    fn update(&mut self, name: &str, change: impl FnOnce(&mut Entry)) -> Vec<Ref> {
        let mut entry = self.entries.remove(name).unwrap_or_default();
        change(&mut entry);
        if !entry.is_empty() {
            self.entries.insert(name.into(), entry);
        }
        self.unsettled(name)
    }

    fn is_ready(&self) -> bool {
        !self.has_listed.contains(&false)
    }

    fn unsettled(&self, name: &str) -> Vec<Ref> {
        let Some(Entry { wanted, found }) = self.entries.get(name).filter(|_| self.is_ready()) else {
            return Vec::new();
        };
        let is_seen = |(shown, kept_at): &&(Shown, Timestamp)| {
            self.namespaces.get(&shown.namespace).is_some_and(|created_at| may_see(*created_at, *kept_at))
        };
        let wanted = wanted.as_ref().filter(is_seen).map(|(shown, _)| shown);
        let is_settled = |shown: &&Shown| shown.digest.is_some() && wanted == Some(shown) && found.contains(shown);
        let unsettled = wanted.into_iter().chain(found).filter(|shown| !is_settled(shown));
        unsettled.map(|shown| Kind::KeptVolume.named(&shown.namespace, name)).collect()
    }
}

impl Entry {
    fn is_empty(&self) -> bool {
        self.wanted.is_none() && self.found.is_empty()
    }
}
