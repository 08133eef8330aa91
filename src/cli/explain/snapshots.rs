//! The newest VolumeSnapshot of each claim that is ready to use.

use std::collections::HashMap;

use jiff::Timestamp;
use serde::Serialize;

use crate::cluster::{Cluster, Error, Query};
use crate::model::{Kind, VolumeSnapshot};

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Snapshot {
    pub name: String,
    pub taken_at: Timestamp,
}

/// Finds each claim's newest ready snapshot, by the claim's name. Empty where the cluster has no snapshot API.
pub async fn newest(cluster: &Cluster, namespace: &str) -> Result<HashMap<String, Snapshot>, Error> {
    let pick = |found: VolumeSnapshot| {
        let (claim, taken_at) = (found.claim().filter(|_| found.is_ready())?.to_owned(), found.taken_at()?);
        Some((claim, Snapshot { name: found.metadata.name, taken_at }))
    };
    let mut snapshots = cluster.list(&Query::new(Kind::Snapshot, namespace), pick).await?;
    snapshots.sort_by_key(|(_, snapshot)| snapshot.taken_at);
    Ok(snapshots.into_iter().collect())
}
