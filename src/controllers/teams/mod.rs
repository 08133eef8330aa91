//! Shows each kept volume in its claim's namespace as a KeptVolume. Without the CRD, nothing here does anything.

mod keeps;
mod requests;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;

pub use self::keeps::KeepRequests;
use super::queue::{self, Requeue, WorkQueue};
use super::trash::announce;
use crate::cluster::{Error, WatchEvent};
use crate::model::kept_volume::View;
use crate::model::record::Driver;
use crate::model::text::{self, digest};
use crate::model::{Claim, Entry, KeptVolume, Kind, NamespaceId, PartialObject, Ref, Volume, keys};
use crate::policy::Facts;
use crate::report::Throttle;
use crate::trash::Server;

/// How long the watches get to catch up with the server's own writes, which then need no second reconcile.
const SETTLE: Duration = Duration::from_millis(100);

pub struct Views<'a> {
    server: &'a Server,
    /// By volume. Its states hold what the watches have shown, so that a KeptVolume which is already right costs no
    /// read.
    queue: WorkQueue<State>,
    /// Those that are not terminating.
    namespaces: RefCell<HashMap<Box<str>, NamespaceId>>,
    /// Whether the watches on namespaces, volumes and KeptVolumes have listed. Until all have, nothing is compared.
    has_listed: [Cell<bool>; 3],
    /// What requests have been found waiting for.
    waits: Throttle,
}

#[derive(Clone, Default, PartialEq)]
struct State {
    /// The KeptVolume that the volume's record calls for, when the volume was kept, and the UID of its namespace.
    wanted: Option<(Shown, Timestamp, Option<Box<str>>)>,
    /// More than one only if someone has made a KeptVolume by hand.
    found: Vec<Shown>,
    /// The claim that a request waits on.
    awaited: Option<Box<str>>,
    /// A digest of the request, so that the server's own answer to it triggers no reconcile.
    request: Option<u64>,
}

#[derive(Clone, PartialEq)]
struct Shown {
    namespace: Box<str>,
    /// A digest of the KeptVolume's status and of the volume's UID. None if it has a request, which always needs a
    /// reconcile.
    digest: Option<u64>,
}

impl queue::State for State {
    fn group(&self, _: &Ref) -> Option<u64> {
        self.wanted.as_ref().map(|(shown, ..)| digest(&shown.namespace))
    }

    fn stays_queued(&self) -> bool {
        self.wanted.is_some() || !self.found.is_empty()
    }
}

impl<'a> Views<'a> {
    pub fn new(server: &'a Server) -> Self {
        let (namespaces, has_listed, waits) = Default::default();
        Self { server, queue: WorkQueue::new("teams", 20.0), namespaces, has_listed, waits }
    }

    pub fn on_namespace(&self, event: &WatchEvent<PartialObject>) {
        if matches!(event, WatchEvent::Listing) {
            self.namespaces.take();
        }
        let Some((PartialObject { metadata }, exists)) = self.object_of(0, event, |_| ()) else { return };
        let is = (exists && !metadata.is_terminating()).then(|| NamespaceId::of(metadata));
        let was = self.namespaces.borrow_mut().remove(metadata.name.as_str());
        self.namespaces.borrow_mut().extend(is.clone().map(|id| (metadata.name.as_str().into(), id)));
        if was != is {
            self.queue.requeue_group(&metadata.name, SETTLE, |_, state| !self.unsettled(state).is_empty());
        }
    }

    pub fn on_volume(&self, event: &WatchEvent<Volume>) {
        let Some((volume, exists)) = self.object_of(1, event, |state| state.wanted = None) else { return };
        let wanted = Entry::of(volume).filter(|_| exists).map(|entry| {
            let digest = (!matches!(entry.record.driver(), Some(Driver::Team(_))))
                .then(|| digest((View::of(&entry), &volume.metadata.uid)));
            (
                Shown { namespace: entry.record.claim.namespace.into(), digest },
                entry.record.kept_at,
                entry.record.namespace.uid.map(Box::from),
            )
        });
        self.queue.track(&volume.to_ref(), |state| self.after(state, |state| state.wanted = wanted));
    }

    pub fn on_view(&self, event: &WatchEvent<KeptVolume>) {
        let Some((view, exists)) = self.object_of(2, event, |state| state.found.clear()) else { return };
        let meta = &view.metadata;
        let owner = meta.owner_references.first().filter(|_| !view.has_request() && meta.finalizers.is_empty());
        let digest = owner.map(|owner| digest((&view.status.view, &owner.uid)));
        let see = |state: &mut State| {
            state.found.retain(|other| *other.namespace != meta.namespace);
            state.found.extend(exists.then(|| Shown { namespace: meta.namespace.as_str().into(), digest }));
            state.found.shrink_to_fit();
            state.awaited = view.spec.restore_as.as_deref().map(Box::from).or(state.awaited.take());
        };
        let request = meta.annotation(keys::REQUEST).filter(|_| exists && meta.finalizers.is_empty());
        let request = request.map(|stamp| text::digest((stamp, &view.spec, &meta.uid, &meta.owner_references)));
        self.queue.track(&Kind::Volume.global(&meta.name), |state| {
            let is_news = std::mem::replace(&mut state.request, request) != request || request.is_none();
            self.after(state, see).filter(|_| is_news)
        });
    }

    pub fn on_claim(&self, Claim { metadata: claim, .. }: &Claim) {
        self.queue
            .requeue_group(&claim.namespace, Duration::ZERO, |_, state| state.awaited.as_deref() == Some(&claim.name));
    }

    /// A watch event's object, and whether it exists. As a list begins, `forget` drops what that watch has shown.
    fn object_of<'e, T>(
        &self,
        watch: usize,
        event: &'e WatchEvent<T>,
        forget: fn(&mut State),
    ) -> Option<(&'e T, bool)> {
        if event.object().is_none() {
            let has_listed = matches!(event, WatchEvent::Listed);
            self.has_listed[watch].set(has_listed);
            self.queue.track_all(|state| {
                self.after(state, |state| {
                    if !has_listed {
                        forget(state)
                    }
                })
            });
        }
        event.object()
    }

    /// Changes a state, and schedules a reconcile if a KeptVolume may then be wrong.
    fn after(&self, state: &mut State, change: impl FnOnce(&mut State)) -> Option<Requeue> {
        change(state);
        Some(if self.unsettled(state).is_empty() { Requeue::Never } else { Requeue::At(SETTLE) })
    }

    /// The namespaces in which the volume's KeptVolume is missing, is wrong or has a request.
    fn unsettled(&self, State { wanted, found, .. }: &State) -> Vec<Box<str>> {
        let is_seen = |(shown, kept_at, uid): &&(Shown, Timestamp, Option<Box<str>>)| {
            let owns = |namespace: &NamespaceId| namespace.owns(uid.as_deref(), *kept_at, &self.server.config);
            self.namespaces.borrow().get(&shown.namespace).is_some_and(owns)
        };
        let wanted = wanted.as_ref().filter(is_seen).map(|(shown, ..)| shown);
        let is_settled = |shown: &&Shown| shown.digest.is_some() && wanted == Some(shown) && found.contains(shown);
        let unsettled = wanted.into_iter().chain(found).filter(|shown| !is_settled(shown));
        let unsettled: BTreeSet<_> = unsettled.map(|shown| shown.namespace.clone()).collect();
        unsettled.into_iter().filter(|_| self.has_listed.iter().all(Cell::get)).collect()
    }

    pub async fn run(&self) {
        let reconcile = async |volume: &Ref, state: &mut State| {
            let mut next = Requeue::Never;
            for namespace in self.unsettled(state) {
                let one = self.reconcile(&Kind::KeptVolume.named(&namespace, &volume.name)).await?;
                next = if matches!(one, Requeue::Never) { next } else { one };
            }
            if matches!(next, Requeue::Resync { .. }) {
                self.queue.enqueue(volume, self.server.config.trash.keep_renewal_interval());
            }
            Ok(next)
        };
        self.queue.run(reconcile).await;
    }

    async fn reconcile(&self, object: &Ref) -> Result<Requeue, Error> {
        let cluster = &self.server.reader.cluster;
        // The KeptVolume is read before the volume. If another replica has seen a newer volume, this one's write then
        // fails with a conflict.
        let view: Option<KeptVolume> = cluster.get(object).await?;
        if let Some(finalized) = view.as_ref().filter(|view| !view.metadata.finalizers.is_empty()) {
            cluster.patch(Kind::KeptVolume, &finalized.metadata, json!({"metadata": {"finalizers": null}})).await?;
            return Ok(Requeue::At(SETTLE));
        }
        let volume: Option<Volume> = cluster.get(&Kind::Volume.global(&object.name)).await?;
        // A terminating namespace takes its KeptVolumes with it.
        let live = |facts: &Facts| {
            let namespace = facts.namespace(&object.namespace)?.map(|found| &found.metadata);
            Ok(namespace.filter(|meta| !meta.is_terminating()).map(NamespaceId::of))
        };
        let mut facts = Facts::default();
        let Some(namespace) = self.server.reader.answer(&mut facts, live).await? else { return Ok(Requeue::Never) };
        let entry = volume.as_ref().and_then(Entry::of);
        let is_for_here = |Entry { record, .. }: &&Entry| {
            record.claim.namespace == object.namespace && namespace.owns_disk(record, &self.server.config)
        };

        let (entry, view) = match (entry.as_ref().filter(is_for_here), view) {
            (None, None) => return Ok(Requeue::Never),
            (Some(entry), None) => (entry, self.create_view(object, &entry.volume).await?),
            (Some(entry), Some(view)) if view.metadata.is_owned_by(&entry.volume.metadata.uid) => (entry, view),
            (_, Some(view)) => {
                // If the server wrote this KeptVolume and its volume has left the trash, its request has been carried
                // out.
                if view.has_request() && (entry.is_some() || view.status.view == View::default()) {
                    let why = "it shows no volume that was kept for this namespace, and is deleted";
                    requests::tell(self.server, (object, &view.metadata.uid), "", true, why);
                }
                return cluster.delete(object, &view.metadata.uid, false).await.map(|()| Requeue::Never);
            }
        };
        let wanted = View::of(entry);
        let view = match view.status.view == wanted || view.status.view.lasts_out_restore_of(entry) {
            true => view,
            false => {
                let written = cluster.patch_status(&view.metadata, json!(wanted)).await?;
                if wanted.has_deadline() && !view.status.view.has_deadline() {
                    announce(self.server, &view.metadata, entry, false);
                }
                written
            }
        };
        requests::serve(self.server, &self.waits, view, entry, facts).await
    }

    async fn create_view(&self, object: &Ref, volume: &Volume) -> Result<KeptVolume, Error> {
        let owner = json!({"apiVersion": "v1", "kind": Kind::Volume, "name": object.name, "uid": volume.metadata.uid});
        self.server.reader.cluster.ensure(object, json!({"ownerReferences": [owner]})).await
    }
}
