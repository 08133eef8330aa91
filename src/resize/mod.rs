//! Grows a StatefulSet's claims, and makes the set again around its running pods. Each step follows from live reads, so
//! it can be killed anywhere and run again.

mod claims;
mod remake;

use serde::Deserialize;
use serde_json::Value;

pub use self::claims::Growing;
pub use self::remake::Remake;
use crate::cluster::{Cluster, Query};
use crate::model::saved_set::{Resize, SavedSet};
use crate::model::{Claim, Kind, PartialObject, Ref, Workload};
use crate::policy::resize::{self, Refusal};
use crate::trash::permissions::{self, may};
use crate::trash::{self, Error};

pub struct Plan {
    pub resize: Resize,
    /// The live set, or else the one that an earlier run has deleted.
    pub set: Workload,
    pub claims: Vec<Claim>,
    /// None if the set's template has the size already.
    pub remake: Option<Remake>,
    /// An earlier run has begun to make the set again, so finishing that comes first.
    pub is_resumed: bool,
}

fn workload(manifest: &Value) -> Workload {
    Workload::deserialize(manifest).unwrap_or_default().of_kind(Kind::StatefulSet)
}

fn refused(set: &Ref, why: Refusal) -> Error {
    trash::Refusal::Resize(set.clone(), why).into()
}

/// What an earlier run has saved of a set, with the resize that it was making.
async fn read_saved(cluster: &Cluster, set: &Ref) -> Result<Option<(PartialObject, Resize, SavedSet)>, Error> {
    let object = Resize::config_map_of(set);
    let Some(map) = cluster.get::<Value>(&object).await? else { return Ok(None) };
    let head = PartialObject::deserialize(&map).unwrap_or_default();
    let (resize, saved) = Resize::of_config_map(&head.metadata)
        .zip(SavedSet::in_config_map(&map))
        .ok_or_else(|| refused(set, Refusal::NotSaved(object)))?;
    Ok(Some((head, resize, saved)))
}

/// Checks everything that can be checked, and writes nothing.
pub async fn plan(cluster: &Cluster, object: &Ref, template: Option<&str>, size: &str) -> Result<Plan, Error> {
    let on_sets = ["get", "create", "patch", "delete"]
        .map(|verb| [Kind::StatefulSet, Kind::ConfigMap].map(|it| may(verb, it, "")));
    let needed = [on_sets.as_flattened(), &["list", "get", "patch"].map(|verb| may(verb, Kind::Claim, ""))].concat();
    permissions::check(cluster, &object.namespace, &needed, "the role edit in the namespace grants what is needed")
        .await?;

    let (live, earlier) = (cluster.get::<Value>(object).await?, read_saved(cluster, object).await?);
    let manifest = live.as_ref().or(earlier.as_ref().map(|(.., saved)| &saved.manifest));
    let manifest = manifest.ok_or_else(|| trash::Refusal::Missing(object.clone()))?;
    let (set, refused) = (workload(manifest), |why: Refusal| refused(object, why));
    let resize = resize::choose(&set, template, size).map_err(refused)?;
    match &earlier {
        Some((_, begun, _)) if (&begun.template, begun.bytes()) != (&resize.template, resize.bytes()) => {
            return Err(refused(Refusal::Unfinished(begun.command())));
        }
        None if set.metadata.is_terminating() => return Err(refused(Refusal::Terminating(object.clone()))),
        _ => {}
    }
    let pick = |claim: Claim| resize.covers(&set, &claim).then(|| claim.abridged());
    let claims = cluster.list(&Query::new(Kind::Claim, &object.namespace), pick).await?;
    // Nothing may keep a set that has been deleted from being made again.
    if earlier.is_none() {
        resize.check(&set, &claims).map_err(refused)?;
        claims::rehearse(cluster, &resize, &claims).await?;
    }
    let is_resumed = earlier.is_some();
    let remake = match earlier {
        Some(_) => Some(Remake::AroundItsPods),
        None if resize.is_declared_by(&set) => None,
        None => Some(Remake::rehearse(cluster, &resize, manifest).await?),
    };
    Ok(Plan { resize, set, claims, remake, is_resumed })
}
