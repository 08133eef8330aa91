//! Moves the disk of a terminating volume to a new volume. A deletion cannot be taken back, and reserving a
//! terminating volume would remove it at once.

use serde_json::{Value, json};

use crate::model::ReclaimPolicy;
use crate::model::entry::State;
use crate::model::{Kind, Record, Volume, keys};
use crate::policy::restore::Source;
use crate::policy::trash::lifecycle::Event;
use crate::trash::{Error, Trash};

/// Makes the new volume, reserved as `record` says, and sets the old one to go without its disk. Returns the new name.
pub async fn move_disk(trash: Trash<'_>, source: &Source, record: &Record) -> Result<String, Error> {
    let old = &source.volume;
    // A held volume's object goes the moment that it is `Retain`. One whose claim is left could lose its disk until then.
    let twin = if source.state() == State::Held { Some(create(trash, old, record).await?) } else { None };
    trash.apply(old, Event::Reserve(record)).await?;
    if let Some(twin) = twin { Ok(twin) } else { create(trash, old, record).await }
}

async fn create(trash: Trash<'_>, old: &Volume, record: &Record) -> Result<String, Error> {
    let cluster = &trash.reader.cluster;
    let (object, target) = (old.twin(), record.restore_target().unwrap_or_else(|| record.claim.to_ref()));
    let gone = |volume: &str| Error::Refused(format!("volume {volume} has gone"));
    let mut manifest: Value = cluster.get(&old.to_ref()).await?.ok_or_else(|| gone(&old.metadata.name))?;
    let mut annotations = old.metadata.annotations.clone();
    annotations.retain(|key, _| !key.starts_with(keys::PREFIX) && key != "pv.kubernetes.io/bound-by-controller");
    annotations.insert(keys::MOVED_FROM.into(), old.disk_name().into());
    manifest["metadata"] = json!({"name": object.name, "labels": old.metadata.labels, "annotations": annotations});
    manifest["spec"]["claimRef"] = json!({"namespace": target.namespace, "name": target.name});
    manifest["spec"]["persistentVolumeReclaimPolicy"] = json!(ReclaimPolicy::Retain);
    manifest["status"] = json!({});
    cluster.create_if_missing(Kind::Volume, "", manifest).await?;
    let twin: Volume = cluster.get(&object).await?.ok_or_else(|| gone(&object.name))?;
    trash.apply(&twin, Event::Reserve(record)).await?;
    Ok(object.name)
}
