//! Answers DiskRequests, and removes each when its time is over.

use std::collections::HashSet;

use futures::future::try_join3;
use serde::de::IgnoredAny;
use serde_json::json;

use super::{SETTLE, Teams};
use crate::cluster::{Error, Query};
use crate::controllers::queue::Requeue;
use crate::model::disk_request::{Answer, DiskRequest, LIFETIME, Purpose, Spec};
use crate::model::kept_volume::{StampedRequest, UNSTAMPED};
use crate::model::text::{clip, digest};
use crate::model::units::{after, until};
use crate::model::{Claim, Entry, KeptVolume, Kind, NamespaceId, Ref, Volume, keys};
use crate::policy::secrets::Notes;
use crate::policy::trash::Occasion;
use crate::trash::secrets::{Copies, Inventory};
use crate::trash::{self, Cause, Refusal, Trash};

const MESSAGE_BYTES: usize = 16 << 10;

impl Teams<'_> {
    pub(super) async fn reconcile_request(&self, object: &Ref) -> Result<Requeue, Error> {
        let (cluster, now) = (&self.server.reader.cluster, self.server.now());
        let Some(DiskRequest { metadata, spec, status }) = cluster.get(object).await? else {
            return Ok(Requeue::Never);
        };
        let ends_at = after(metadata.creation_timestamp.unwrap_or_default(), LIFETIME);
        if self.remove_finalizers(Kind::DiskRequest, &metadata).await? {
            return Ok(Requeue::At(SETTLE));
        } else if ends_at <= now {
            return cluster.delete(object, &metadata.uid, false).await.map(|()| Requeue::Never);
        } else if status.is_some() {
            return Ok(Requeue::At(until(ends_at, now)));
        }
        let outcome = match StampedRequest::on(&metadata).filter(|stamp| now < after(stamp.at, LIFETIME)) {
            Some(stamp) => self.carry_out(&object.namespace, &stamp, spec).await,
            None => Err(Refusal::Answered(UNSTAMPED.into()).into()),
        };
        let (refused, message) = match outcome {
            Ok(Some(lines)) => (false, lines.join("\n")),
            Ok(None) => return Ok(Requeue::At(((LIFETIME - until(ends_at, now).min(LIFETIME)) / 5).max(SETTLE))),
            Err(trash::Error::Refused(why)) => (true, why.to_string()),
            Err(trash::Error::Cluster(error)) if error.problem.code() == Some(403) => (true, error.to_string()),
            Err(trash::Error::Cluster(error)) if error.is_stale() => return Ok(Requeue::At(SETTLE)),
            Err(trash::Error::Cluster(error)) => return Err(error),
        };
        let answer = Answer { refused, message: clip(&message, MESSAGE_BYTES).into() };
        cluster.patch_status::<IgnoredAny>(Kind::DiskRequest, &metadata, json!(answer)).await?;
        Ok(Requeue::At(until(ends_at, now)))
    }

    /// Returns what is left for the user to do. None if the answer has to wait.
    async fn carry_out(
        &self,
        namespace: &str,
        stamp: &StampedRequest,
        spec: Spec,
    ) -> Result<Option<Vec<String>>, trash::Error> {
        let trash = self.server.trash(&stamp.by, Cause::Controller);
        match spec {
            Spec::Keep { claim, uid, purpose, reason } => {
                let object = &Kind::Claim.named(namespace, &claim);
                let trash = self.server.trash(&stamp.by, Cause::Request { object, uid: &uid, at: stamp.at });
                let claim = trash.reader.cluster.get::<Claim>(object).await?.filter(|claim| claim.metadata.uid == uid);
                if let Some(claim) = claim {
                    self.keep(trash, &claim, purpose, &reason).await?;
                }
                Ok(Some(Vec::new()))
            }
            Spec::RestoreSecrets { claims, secrets } => {
                trash.serve_request(namespace, &claims, &secrets).await.map(Some)
            }
            Spec::Show {} => {
                Ok((are_all_shown(trash, namespace).await? && self.are_noted(trash, namespace).await?).then(Vec::new))
            }
        }
    }

    /// Keeps a claim's disk, and shows that in its KeptVolume, which the command reads next.
    async fn keep(&self, trash: Trash<'_>, claim: &Claim, purpose: Purpose, reason: &str) -> Result<(), trash::Error> {
        let occasion = match purpose {
            Purpose::Restore => Occasion::Restore,
            Purpose::Replace => Occasion::Replace,
        };
        let volume = claim.volume().ok_or_else(|| Refusal::Unbound(claim.to_ref()))?;
        trash.keep_disk(claim, occasion, reason).await?;
        let view = Kind::KeptVolume.named(&claim.metadata.namespace, volume);
        self.reconcile(&view).await?;
        match trash.reader.cluster.exists(&view).await? {
            true => Ok(()),
            false => Err(Refusal::NothingToKeep(claim.to_ref()).into()),
        }
    }

    /// Whether each claim's note of its changed and missing Secrets is up to date.
    async fn are_noted(&self, trash: Trash<'_>, namespace: &str) -> Result<bool, Error> {
        if !trash.config.trash.secrets {
            return Ok(true);
        }
        let (copies, _turn) =
            (Copies::of_server(&trash.reader.cluster), self.server.secret_turns.take(namespace).await);
        let listed = copies.list(namespace).await?;
        let inventory = Inventory::read(trash, namespace, &listed).await?;
        let mut notes = inventory.notes(trash, copies, &listed, false).await?;
        let mut claims = inventory.usage.claims.iter().map(|claim| &claim.metadata);
        Ok(claims.all(|claim| notes.remove(&claim.name).unwrap_or_default() == Notes::on(claim)))
    }
}

/// Whether a namespace's KeptVolumes are those of the disks that are kept or held for it.
async fn are_all_shown(Trash { reader, config, .. }: Trash<'_>, namespace: &str) -> Result<bool, Error> {
    let Some(owner) = reader.cluster.live_namespace(namespace).await?.as_ref().map(NamespaceId::of) else {
        return Ok(true);
    };
    let identify = |volume: Volume| {
        let Entry { record, .. } = Entry::of(&volume).filter(|entry| owner.owns_disk(&entry.record, config))?;
        Some(digest((volume.metadata.name, record.claim.uid, record.kept_at)))
    };
    let kept = Query::new(Kind::Volume, "").labels(format!("{}={namespace}", keys::KEPT_FROM));
    let views = Query::new(Kind::KeptVolume, namespace);
    let (kept, held, shown) = try_join3(
        reader.cluster.list(&kept, identify),
        reader.held_volumes(namespace),
        reader.cluster.list(&views, |view: KeptVolume| identify(view.status.view.volume()?)),
    )
    .await?;
    let wanted: HashSet<u64> = kept.into_iter().chain(held.into_iter().filter_map(identify)).collect();
    Ok(wanted == HashSet::from_iter(shown))
}
