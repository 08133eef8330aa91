//! The metadata of a restored claim, whose owners may have gone or been made again.

use serde_json::json;

use crate::cluster::{self, if_allowed};
use crate::model::record::SavedClaim;
use crate::model::{Claim, OwnerRef, PartialObject, Ref};
use crate::policy::restore::Source;
use crate::trash::Trash;

/// The restored claim's metadata: its labels and annotations, and the owners that still live. An owner that may not be
/// read is left out, since one that is gone would have the garbage collector delete the claim again.
pub async fn metadata(
    trash: Trash<'_>,
    source: &Source,
    target: &Ref,
    made: Option<&Claim>,
) -> Result<serde_json::Value, cluster::Error> {
    let mut claim = source.record.restored_claim();
    if let Some(made) = made.map(SavedClaim::of) {
        claim.hand_to_manager_of(&made.labels, &made.annotations);
    }
    let SavedClaim { labels, mut annotations, owners: possible, .. } = claim;
    let mut owners: Vec<OwnerRef> = Vec::new();
    for owner in possible {
        let owner = successor_of(trash, &target.namespace, &owner).await?.unwrap_or(owner);
        let is_new = owners.iter().all(|known| known.uid != owner.uid && !(known.controller && owner.controller));
        if is_new && if_allowed(trash.reader.cluster.live_owner(&target.namespace, &owner).await)?.flatten().is_some() {
            owners.push(owner);
        }
    }
    let adopted_by = source.initialiser(trash.reader.kinds()).and_then(|initialiser| initialiser.adopted_by.clone());
    annotations.extend(adopted_by.filter(|_| owners.is_empty()).map(|key| (key, target.name.clone())));
    Ok(json!({"labels": labels, "annotations": annotations, "ownerReferences": owners}))
}

/// The live resource of an owner's name, if that is of a kind which uses only the claims that it controls.
pub async fn successor_of(
    trash: Trash<'_>,
    namespace: &str,
    owner: &OwnerRef,
) -> Result<Option<OwnerRef>, cluster::Error> {
    let kinds = trash.reader.kinds();
    let Some(kind) = owner.kind_among(kinds).filter(|_| owner.reuses_claims(kinds)) else { return Ok(None) };
    let live: Option<PartialObject> =
        if_allowed(trash.reader.cluster.get(&kind.named(namespace, &owner.name)).await)?.flatten();
    Ok(live
        .filter(|live| !live.metadata.is_terminating())
        .map(|live| OwnerRef { uid: live.metadata.uid, ..owner.clone() }))
}
