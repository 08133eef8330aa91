//! Reads volumes, and for a user who may not, their KeptVolumes. A volume that has none stays unreadable: it is
//! never taken to be gone.

use super::Reader;
use crate::cluster::{Error, Query};
use crate::model::{KeptVolume, Kind, Volume};

/// Turns a KeptVolume API that is missing or forbidden into None.
fn if_offered<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    result
        .map(Some)
        .or_else(|error| if matches!(error.problem.code(), Some(403 | 404)) { Ok(None) } else { Err(error) })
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

    /// Lists volumes, or else the kept ones that the user is shown.
    pub async fn list_volumes<T>(
        &self,
        query: &Query,
        mut pick: impl FnMut(Volume) -> Option<T>,
    ) -> Result<Vec<T>, Error> {
        match self.cluster.list(query, &mut pick).await {
            Err(error) if error.is_forbidden() => self.list_views(pick).await?.ok_or(error),
            result => result,
        }
    }

    /// Lists the kept volumes that the user is shown. None if there is no such API for them.
    pub async fn list_views<T>(&self, mut pick: impl FnMut(Volume) -> Option<T>) -> Result<Option<Vec<T>>, Error> {
        let Some(namespace) = &self.views else { return Ok(None) };
        let query = Query::new(Kind::KeptVolume, namespace);
        if_offered(self.cluster.list(&query, |view: KeptVolume| pick(view.status.view.volume()?)).await)
    }
}
