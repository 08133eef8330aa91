//! Serves teams. It shows each kept volume in its claim's namespace as a KeptVolume, and answers requests. Without the
//! CRDs, nothing here does anything.

mod disk_requests;
mod requests;

use std::time::Duration;

use serde_json::json;

use super::mirrors::Mirrors;
use super::queue::{Requeue, WorkQueue};
use super::trash::announce;
use crate::cluster::{Change, Error, Mirror, Query, Summary};
use crate::facts::{VolumeSummary, WantedView};
use crate::model::kept_volume::View;
use crate::model::text::digest;
use crate::model::{Entry, KeptVolume, Kind, Meta, NamespaceId, PartialObject, Ref, Volume};
use crate::policy::Facts;
use crate::report::Throttle;
use crate::trash::Server;

/// How long the watches get to catch up with the server's own writes, which then need no second reconcile.
const SETTLE: Duration = Duration::from_millis(100);

pub struct Teams<'a> {
    server: &'a Server,
    mirrors: &'a Mirrors,
    views: Mirror<Fingerprint>,
    queue: WorkQueue<()>,
    /// DiskRequests have a queue of their own, so that they delay no KeptVolume.
    requests: WorkQueue<()>,
    /// What requests have been found waiting for.
    waits: Throttle,
}

#[derive(Clone, Copy, PartialEq)]
struct Fingerprint(u64);

/// A KeptVolume is found by its name, which is that of its volume.
impl Summary for Fingerprint {
    fn groups(&self, name: &str) -> Vec<u64> {
        vec![digest(name)]
    }
}

impl<'a> Teams<'a> {
    pub fn new(server: &'a Server, mirrors: &'a Mirrors) -> Self {
        let views = Mirror::new(Query::new(Kind::KeptVolume, ""));
        let (queue, requests) = (WorkQueue::new("teams", 20.0), WorkQueue::new("disk-requests", 1.0));
        Self { server, mirrors, views, queue, requests, waits: Throttle::default() }
    }

    pub fn on_namespace(&self, namespace: &Ref) {
        let views = self.server.reader.volumes.in_group(&namespace.name, |volume, _| Some(volume.name));
        views.iter().for_each(|name| self.compare(&Kind::KeptVolume.named(&namespace.name, name)));
    }

    pub fn on_volume(&self, Change { object, is, .. }: &Change<Volume, VolumeSummary>) {
        let wanted = is.as_ref().and_then(|volume| Self::wanted_for(&object.name, volume));
        let found = self.views.in_group(&object.name, |view, _| Some(view));
        wanted.iter().chain(&found).for_each(|view| self.compare(view));
    }

    /// Wakes the requests that wait for this claim.
    pub fn on_claim(&self, claim: &Ref) {
        let volumes = &self.server.reader.volumes;
        let is_asked_for =
            |volume: &Ref| volumes.get(volume).and_then(|it| it.view).is_some_and(|it| it.fingerprint.is_none());
        for volume in volumes.kept_for(claim).into_iter().filter(is_asked_for) {
            self.queue.enqueue(&Kind::KeptVolume.named(&claim.namespace, &volume.name), Duration::ZERO);
        }
    }

    fn wanted_for(name: &str, volume: &VolumeSummary) -> Option<Ref> {
        Some(Kind::KeptVolume.named(&volume.view.as_ref()?.namespace, name))
    }

    /// Schedules a KeptVolume's reconcile, or calls that off if the mirrors now agree.
    fn compare(&self, view: &Ref) {
        self.queue.track(view, |()| Some(if self.is_settled(view) { Requeue::Never } else { Requeue::At(SETTLE) }));
    }

    /// Whether the mirrors show that a KeptVolume is as its volume calls for, and has no request. Until they have listed,
    /// nothing is compared.
    fn is_settled(&self, object: &Ref) -> bool {
        let (volumes, namespaces) = (&self.server.reader.volumes, &self.mirrors.namespaces);
        let is_shown = |WantedView { namespace, namespace_uid, kept_at, .. }: &WantedView| {
            let owner = namespaces.get(&Kind::Namespace.global(namespace)).filter(|_| *namespace == object.namespace);
            owner.is_some_and(|owner| owner.id.owns(namespace_uid.as_deref(), *kept_at, &self.server.config))
        };
        let wanted = volumes.get(&Kind::Volume.global(&object.name)).and_then(|volume| volume.view);
        let wanted = wanted.filter(|view| is_shown(view)).map(|view| view.fingerprint.map(Fingerprint));
        wanted == self.views.get(object).map(Some)
            || !(volumes.has_listed() && namespaces.has_listed() && self.views.has_listed())
    }

    pub async fn run(&self) {
        let Server { reader, config, .. } = self.server;
        let on_view = |Change { object, was, is, .. }: Change<KeptVolume, Fingerprint>| {
            if was != is {
                self.compare(&object);
            }
        };
        let compare_all = async {
            tokio::join!(reader.volumes.listed(), self.mirrors.namespaces.listed(), self.views.listed());
            let wanted = reader.volumes.in_namespace("", Self::wanted_for);
            wanted.iter().chain(&self.views.names()).for_each(|view| self.compare(view));
        };
        let reconcile = async |view: &Ref, (): &mut ()| {
            let next = if self.is_settled(view) { Requeue::Never } else { self.reconcile(view).await? };
            if matches!(next, Requeue::Resync { .. }) {
                self.queue.enqueue(view, config.trash.keep_renewal_interval());
            }
            Ok(next)
        };
        let watch =
            reader.cluster.follow(&self.views, |view: &KeptVolume| Some(Fingerprint(view.fingerprint())), on_view);
        tokio::join!(watch, compare_all, self.queue.run(reconcile), self.serve_disk_requests());
    }

    async fn serve_disk_requests(&self) {
        let requests = Mirror::new(Query::new(Kind::DiskRequest, "").metadata_only());
        let on_request = |change: Change<PartialObject, ()>| match (change.was, change.is) {
            (None, Some(())) => self.requests.enqueue(&change.object, Duration::ZERO),
            (_, None) => self.requests.forget(&change.object),
            _ => {}
        };
        tokio::join!(
            self.server.reader.cluster.follow(&requests, |_| Some(()), on_request),
            self.requests.run(async |request, (): &mut ()| self.reconcile_request(request).await),
        );
    }

    /// Takes off finalizers, with which a team could hold up an uninstall. Returns whether there were any.
    async fn remove_finalizers(&self, kind: Kind, object: &Meta) -> Result<bool, Error> {
        if !object.finalizers.is_empty() {
            self.server.reader.cluster.patch(kind, object, json!({"metadata": {"finalizers": null}})).await?;
        }
        Ok(!object.finalizers.is_empty())
    }

    async fn reconcile(&self, object: &Ref) -> Result<Requeue, Error> {
        let cluster = &self.server.reader.cluster;
        // The KeptVolume is read before the volume. If another replica has seen a newer volume, this one's write then
        // fails with a conflict.
        let view: Option<KeptVolume> = cluster.get(object).await?;
        if let Some(view) = &view
            && self.remove_finalizers(Kind::KeptVolume, &view.metadata).await?
        {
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
        let view = match view.status.view == wanted || view.status.view.can_skip_status_update(entry) {
            true => view,
            false => {
                let written = cluster.patch_status(Kind::KeptVolume, &view.metadata, json!(wanted)).await?;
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
