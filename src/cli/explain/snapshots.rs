//! The newest VolumeSnapshot of each claim that is ready to use.

use std::collections::HashMap;

use jiff::Timestamp;
use serde::Serialize;
use serde_json::Value;

use crate::cluster::{Cluster, Error, Query};
use crate::model::Kind;

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Snapshot {
    pub name: String,
    pub taken_at: Timestamp,
}

/// Finds each claim's newest ready snapshot, by the claim's name. Empty where the cluster has no snapshot API.
pub async fn newest(cluster: &Cluster, namespace: &str) -> Result<HashMap<String, Snapshot>, Error> {
    let pick = |item: Value| {
        let claim = item["spec"]["source"]["persistentVolumeClaimName"]
            .as_str()
            .filter(|_| item["status"]["readyToUse"] == true)?;
        let taken_at = item["status"]["creationTime"].as_str().or(item["metadata"]["creationTimestamp"].as_str())?;
        Some((
            claim.to_owned(),
            Snapshot { name: item["metadata"]["name"].as_str()?.into(), taken_at: taken_at.parse().ok()? },
        ))
    };
    let mut snapshots = cluster.list(&Query::new(Kind::Snapshot, namespace), pick).await?;
    snapshots.sort_by_key(|(_, snapshot)| snapshot.taken_at);
    Ok(snapshots.into_iter().collect())
}
