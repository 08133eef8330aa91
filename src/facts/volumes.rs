//! Reads volumes, and for a user who may not, their KeptVolumes. A volume that has none stays unreadable: it is
//! never taken to be gone.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;

use super::Reader;
use crate::cluster::{Error, Query, if_allowed, unless};
use crate::model::text::digest;
use crate::model::{KeptVolume, Kind, PartialObject, Volume, keys, mark};

/// Turns a KeptVolume API that is missing or forbidden into None.
fn if_offered<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    unless(|error| matches!(error.problem.code(), Some(403 | 404)), result)
}

impl Reader {
    /// The same reader, which falls back on the KeptVolumes of this namespace; empty for all.
    pub fn viewing(self, namespace: &str) -> Self {
        Self { views: Some(namespace.into()), ..self }
    }

    pub async fn volume(&self, name: &str) -> Result<Option<Volume>, Error> {
        match (self.cluster.get(&Kind::Volume.global(name)).await, self.views.as_deref()) {
            (Err(error), Some(namespace)) if error.is_forbidden() && !namespace.is_empty() => {
                let view = if_offered(self.cluster.get::<KeptVolume>(&Kind::KeptVolume.named(namespace, name)).await)?;
                view.flatten().and_then(|view| view.status.view.volume()).map(Some).ok_or(error)
            }
            (result, _) => result,
        }
    }

    /// As [`Self::volume`], and sees whether the backstop holds it.
    pub async fn volume_maybe_held(&self, name: &str) -> Result<Option<Volume>, Error> {
        let Some(volume) = self.volume(name).await? else { return Ok(None) };
        self.see_if_held(volume).await.map(Some)
    }

    pub async fn see_if_held(&self, mut volume: Volume) -> Result<Volume, Error> {
        if let Some(claim_ref) = volume.spec.claim_ref.as_ref().filter(|_| volume.is_covered()) {
            let claim: Option<PartialObject> = self.cluster.get(&claim_ref.to_ref()).await?;
            if claim.is_none_or(|claim| claim.metadata.uid != claim_ref.uid) {
                let namespace = self.cluster.get(&Kind::Namespace.global(&claim_ref.namespace)).await?;
                volume.held_since = Some(mark::held_since(&volume, namespace.as_ref(), self.cluster.now()));
            }
        }
        Ok(volume)
    }

    /// The volumes that the backstop holds for a namespace, or for all. None that the user may not read.
    pub async fn held_volumes(&self, namespace: &str) -> Result<Vec<Volume>, Error> {
        let covered = |volume: Volume| {
            let claim_ref = volume
                .spec
                .claim_ref
                .as_ref()
                .filter(|claim_ref| namespace.is_empty() || claim_ref.namespace == namespace)?;
            volume.is_covered().then(|| (digest(&claim_ref.uid), volume.metadata.name.clone()))
        };
        let marked = Query::new(Kind::Volume, "").labels(format!("{}=true", keys::COVERED));
        let mut suspects = if_allowed(self.cluster.list(&marked, covered).await)?.unwrap_or_default();
        if !suspects.is_empty() {
            let (claims, uid) =
                (Query::new(Kind::Claim, namespace), |claim: PartialObject| Some(digest(claim.metadata.uid)));
            let live =
                if_allowed(self.cluster.list(&claims.metadata_only(), uid).await)?.map(HashSet::<u64>::from_iter);
            suspects.retain(|(uid, _)| live.as_ref().is_some_and(|live| !live.contains(uid)));
        }
        let read = futures::future::try_join_all(suspects.iter().map(|(_, name)| self.volume_maybe_held(name))).await?;
        Ok(read.into_iter().flatten().filter(|volume| volume.held_since.is_some()).collect())
    }

    /// Lists volumes, or else the kept ones that the user is shown. It sees which are held for these namespaces.
    pub async fn list_volumes<T: Send>(
        &self,
        query: &Query,
        namespaces: &[&str],
        mut pick: impl FnMut(Volume) -> Option<T> + Send,
    ) -> Result<Vec<T>, Error> {
        let mut held: HashMap<String, Option<Timestamp>> = HashMap::new();
        for namespace in namespaces {
            held.extend(
                self.held_volumes(namespace).await?.into_iter().map(|found| (found.metadata.uid, found.held_since)),
            );
        }
        let see = |volume: Volume| {
            let held_since = held.get(&volume.metadata.uid).copied().flatten().filter(|_| volume.is_covered());
            pick(Volume { held_since, ..volume })
        };
        match self.cluster.list(query, see).await {
            Err(error) if error.is_forbidden() => self.list_kept_volumes(pick).await?.ok_or(error),
            result => result,
        }
    }

    /// Lists the kept volumes that the user is shown. None if there is no such API for them.
    pub async fn list_kept_volumes<T: Send>(
        &self,
        mut pick: impl FnMut(Volume) -> Option<T> + Send,
    ) -> Result<Option<Vec<T>>, Error> {
        let Some(namespace) = &self.views else { return Ok(None) };
        let query = Query::new(Kind::KeptVolume, namespace);
        if_offered(self.cluster.list(&query, |view: KeptVolume| pick(view.status.view.volume()?)).await)
    }
}
