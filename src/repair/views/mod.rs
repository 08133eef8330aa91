//! Shows each kept volume in its claim's namespace as a KeptVolume. Without the CRD, nothing here does anything.

mod index;
mod requests;

use std::sync::PoisonError;
use std::time::Duration;

use serde::de::IgnoredAny;
use serde_json::json;

pub use self::index::{Index, Watch};
use super::Repair;
use super::queue::Requeue;
use crate::cluster::{Error, WatchEvent};
use crate::model::kept_volume::{View, may_see};
use crate::model::{Entry, KeptVolume, Kind, PartialObject, Ref, Volume};

/// Lets the watches catch up with the server's own writes, which then need no second look.
const SETTLE: Duration = Duration::from_millis(100);

/// The name of the claim that a request waits on.
pub type State = Option<String>;

impl Repair<'_> {
    /// Updates the index from a watch, and looks at the KeptVolumes that may be wrong.
    pub(super) fn index_views<T>(
        &self,
        watch: Watch,
        event: &WatchEvent<T>,
        see: impl FnOnce(&mut Index, &T, bool) -> Vec<Ref>,
    ) {
        let mut index = self.view_index.lock().unwrap_or_else(PoisonError::into_inner);
        let unsettled = match event {
            WatchEvent::Listing => return index.begin_list(watch),
            WatchEvent::Listed => index.end_list(watch),
            WatchEvent::Present(object) => see(&mut index, object, true),
            WatchEvent::Deleted(object) => see(&mut index, object, false),
        };
        unsettled.into_iter().for_each(|view| self.views.enqueue(view, SETTLE));
    }

    pub(super) async fn run_view_queue(&self) {
        self.views.run(async |view, state| self.reconcile_view(view, state).await).await;
    }

    async fn reconcile_view(&self, object: &Ref, state: &mut State) -> Result<Requeue, Error> {
        if !self.view_index.lock().unwrap_or_else(PoisonError::into_inner).needs_a_look(object) {
            return Ok(Requeue::Never);
        }
        let cluster = &self.reader.cluster;
        // Read before the volume, so that a write to it fails if another replica has seen a newer one.
        let view: Option<KeptVolume> = cluster.get(object).await?;
        if let Some(held) = view.as_ref().filter(|view| !view.metadata.finalizers.is_empty()) {
            cluster
                .patch::<IgnoredAny>(Kind::KeptVolume, &held.metadata, json!({"metadata": {"finalizers": null}}))
                .await?;
            return Ok(Requeue::At(SETTLE));
        }
        let volume: Option<Volume> = cluster.get(&Kind::Volume.global(&object.name)).await?;
        let namespace: Option<PartialObject> = cluster.get(&Kind::Namespace.global(&object.namespace)).await?;
        // A terminating namespace takes its KeptVolumes with it.
        let created_at = namespace
            .filter(|found| !found.metadata.is_terminating())
            .and_then(|found| found.metadata.creation_timestamp);
        let Some(created_at) = created_at else { return Ok(Requeue::Never) };
        let entry = volume.as_ref().and_then(Entry::of);
        let is_for_here = |Entry { record, .. }: &&Entry| {
            record.claim.namespace == object.namespace && may_see(created_at, record.kept_at)
        };

        let (entry, view) = match (entry.as_ref().filter(is_for_here), view) {
            (None, None) => return Ok(Requeue::Never),
            (Some(entry), None) => (entry, self.create_view(object, &entry.volume).await?),
            (Some(entry), Some(view)) if view.metadata.is_owned_by(&entry.volume.metadata.uid) => (entry, view),
            (_, Some(view)) => {
                // One that the server wrote, and whose volume has left the trash, had its request carried out.
                if view.has_request() && (entry.is_some() || view.status.view == View::default()) {
                    self.report_on(
                        &view,
                        "",
                        true,
                        "it shows no volume that was kept for this namespace, and is deleted",
                    );
                }
                return cluster.delete(object, &view.metadata.uid, false).await.map(|()| Requeue::Never);
            }
        };
        let wanted = View::of(entry);
        let view = match view.status.view == wanted {
            true => view,
            false => cluster.patch_status(Kind::KeptVolume, &view.metadata, json!(wanted)).await?,
        };
        self.serve_request(view, entry, state).await
    }

    async fn create_view(&self, object: &Ref, volume: &Volume) -> Result<KeptVolume, Error> {
        let owner = json!({"apiVersion": "v1", "kind": Kind::Volume, "name": object.name, "uid": volume.metadata.uid});
        self.reader.cluster.ensure(object, json!({"ownerReferences": [owner]})).await
    }
}
