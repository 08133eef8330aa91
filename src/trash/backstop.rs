//! Ends the backstop once Holdfast is gone: after a time, or at once.

use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use serde_json::json;

use super::{Error, Refusal, Trash};
use crate::cluster::{Cluster, Query, unless};
use crate::model::units::show_time;
use crate::model::{Kind, Meta, PartialObject, Volume, keys};
use crate::policy::trash::lifecycle::{Event, Write};

const WRITES_AT_ONCE: usize = 8;

/// Has the policy of this name hold nothing from `until` on. False if there is no such policy.
pub async fn expire(cluster: &Cluster, name: &str, until: Timestamp) -> Result<bool, Error> {
    let Some(PartialObject { metadata }) = cluster.get(&Kind::AdmissionPolicy.global(name)).await? else {
        return Ok(false);
    };
    let variable = json!({"name": "until", "expression": format!("'{}'", show_time(until))});
    // The next install empties the variable again, which must be no conflict.
    let (policy, patch) = (metadata.to_ref(Kind::AdmissionPolicy), json!({"spec": {"variables": [variable]}}));
    cluster.patch_unowned(&policy, &metadata.uid, patch, &json!({})).await?;
    Ok(true)
}

/// Removes the uninstall hook's account, with its role and binding.
///
/// Argo CD may stop following a hook before it has ended, and then removes nothing of it. The account loses its rights
/// with the first deletion, so the garbage collector makes the others.
pub async fn remove_account(cluster: &Cluster, namespace: &str, name: &str) -> Result<(), Error> {
    let (role, api) = (Kind::ClusterRole.global(name), Kind::ClusterRole.api());
    let Some(PartialObject { metadata }) = cluster.get(&role).await? else { return Ok(()) };
    let owner = json!({"apiVersion": api.version, "kind": api.kind, "name": name, "uid": metadata.uid});
    for owned in [Kind::ServiceAccount.named(namespace, name), Kind::ClusterRoleBinding.global(name)] {
        cluster.merge(&owned, json!({"metadata": {"ownerReferences": [owner]}}), false).await?;
    }
    Ok(cluster.delete(&role, &metadata.uid, false).await?)
}

/// What there is to remove in order to lift the backstop.
pub struct Lift {
    /// The policy and its binding, as far as they exist. The binding is first.
    pub objects: Vec<(Kind, Meta)>,
    /// The names of the volumes with a mark.
    pub marked: Vec<String>,
    /// The marked volumes that the backstop holds now.
    pub held: Vec<Volume>,
}

impl Lift {
    /// Reads what there is to lift, and writes nothing.
    pub async fn plan(trash: Trash<'_>, name: &str) -> Result<Self, Error> {
        let (cluster, mut objects) = (&trash.reader.cluster, Vec::new());
        for kind in [Kind::AdmissionPolicyBinding, Kind::AdmissionPolicy] {
            let found: Option<PartialObject> = cluster.get(&kind.global(name)).await?;
            objects.extend(found.map(|found| (kind, found.metadata)));
        }
        let query = Query::new(Kind::Volume, "").labels(keys::COVERED).metadata_only();
        let marked = cluster.list(&query, |volume: PartialObject| Some(volume.metadata.name)).await?;
        let held = trash.reader.held_volumes("").await?;
        held.iter().try_for_each(check_can_be_kept)?;
        Ok(Self { objects, marked, held })
    }

    pub async fn carry_out(&self, trash: Trash<'_>) -> Result<(), Error> {
        let unmark = async |name: &String| {
            let Some(mut volume) = trash.reader.volume_maybe_held(name).await? else { return Ok(()) };
            if volume.held_since.is_some() {
                check_can_be_kept(&volume)?;
                volume = trash.apply(&volume, Event::Tick).await?;
            }
            trash.write(&volume, &Write::Unmark { has_no_room: false }, None).await?;
            Ok::<_, Error>(())
        };
        stream::iter(&self.marked).map(Ok).try_for_each_concurrent(WRITES_AT_ONCE, unmark).await?;
        for (kind, meta) in &self.objects {
            unless(|error| error.is_stale(), trash.reader.cluster.delete(&meta.to_ref(*kind), &meta.uid, false).await)?;
        }
        Ok(())
    }
}

fn check_can_be_kept(held: &Volume) -> Result<(), Error> {
    match held.metadata.is_terminating() {
        true => Err(Refusal::OnlyHeld(held.to_ref()).into()),
        false => Ok(()),
    }
}
