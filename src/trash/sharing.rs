//! Finds other volumes that point to a kept volume's disk. A provisioner looks only at the one object, so letting
//! it destroy that disk would take the other volume's data too.

use std::collections::HashMap;

use crate::cluster::{Cluster, Error, Query};
use crate::model::backing::Backing;
use crate::model::{Config, Kind, Volume};

/// For each of `volumes` whose disk is shared, by name, the names of the other volumes on that disk. One list of all
/// volumes serves them all.
pub async fn others_on_same_disk(
    cluster: &Cluster,
    volumes: &[&Volume],
    config: &Config,
) -> Result<HashMap<String, Vec<String>>, Error> {
    let mut by_backing: HashMap<Backing, Vec<&Volume>> = HashMap::new();
    for volume in volumes {
        volume.backings().into_iter().for_each(|backing| by_backing.entry(backing).or_default().push(volume));
    }
    let mut others: HashMap<String, Vec<String>> = HashMap::new();
    let compare = |other: Volume| {
        let alike = other.backings().into_iter().filter_map(|backing| by_backing.get(&backing)).flatten();
        for volume in alike.filter(|volume| volume.shares_disk_with(&other, &config.node_keys)) {
            let names = others.entry(volume.metadata.name.clone()).or_default();
            names.extend(Some(other.metadata.name.clone()).filter(|name| !names.contains(name)));
        }
        None::<()>
    };
    if !by_backing.is_empty() {
        cluster.list(&Query::new(Kind::Volume, ""), compare).await?;
    }
    Ok(others)
}
