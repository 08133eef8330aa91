//! Moves a disk to a new volume, its twin. A volume can be neither renamed nor saved once it is terminating.

use serde_json::{Value, json};

use crate::cluster::{self, unless};
use crate::model::entry::State;
use crate::model::volume::ClaimRef;
use crate::model::{Entry, Kind, ReclaimPolicy, Record, Ref, Volume, keys};
use crate::policy::restore::Source;
use crate::policy::trash::lifecycle::Event;
use crate::trash::{Error, Progress, Refusal, Trash};

/// Makes the new volume, reserved as `record` says, and sets the old one to go without its disk. Returns the new name.
pub async fn move_disk(trash: Trash<'_>, source: &Source, record: &Record) -> Result<String, Error> {
    let (old, target) = (&source.volume, record.restore_target().unwrap_or_else(|| record.claim.to_ref()));
    let reserve = async || {
        let claim_ref = ClaimRef { namespace: target.namespace.clone(), name: target.name.clone(), uid: String::new() };
        let twin = create(trash, old, &old.twin(), &claim_ref, None).await?;
        trash.apply(&twin, Event::Reserve(record)).await
    };
    // A held volume's object goes the moment that it is set to `Retain`, so its twin must exist first. A volume that
    // still has its claim could lose its disk until it is `Retain`, so that comes first.
    let twin = if source.state() == State::Held { Some(reserve().await?) } else { None };
    trash.apply(old, Event::Reserve(record)).await?;
    Ok(if let Some(twin) = twin { twin } else { reserve().await? }.metadata.name)
}

impl Trash<'_> {
    /// Moves a kept disk to a volume of another name, with its record. The disk has a record on one of the two at every
    /// step, so this can be killed anywhere and run again.
    pub async fn set_aside(self, entry: &Entry) -> Result<Progress, Error> {
        let (cluster, Entry { volume, record, .. }) = (&self.reader.cluster, entry);
        let (twin, old) = match entry.set_aside_from() {
            Some(name) => (volume.to_ref(), cluster.get::<Volume>(&Kind::Volume.global(name)).await?),
            None => {
                let (name, claim_ref) = (volume.aside(), volume.spec.claim_ref.clone().unwrap_or_default());
                let twin = create(
                    self,
                    volume,
                    &name,
                    &claim_ref,
                    Some(format!("{} {}", volume.metadata.name, claim_ref.uid)),
                )
                .await?;
                // Until it is Released, a record would read as that of a claim which has yet to go.
                if !twin.is_released() {
                    return Ok(Progress::Waiting(format!("{name} to be Released")));
                }
                self.apply(&twin, Event::Adopt(record)).await?;
                (name, Some(volume.clone()))
            }
        };
        // A backup tool may have made another volume of the old name by now.
        let Some(old) = old.filter(|old| old.aside() == twin) else { return Ok(Progress::Finished) };
        // With no record, its deletion is that of any `Retain` volume, and leaves the disk.
        let old = self.apply(&old, Event::SetAside).await?;
        if old.spec.policy.destroys() {
            return Err(Refusal::Changed(old.to_ref()).into());
        }
        unless(cluster::Error::is_stale, cluster.delete(&old.to_ref(), &old.metadata.uid, false).await)?;
        Ok(Progress::Finished)
    }
}

/// Makes a `Retain` volume for the disk of `old`, unless an earlier run has.
async fn create(
    trash: Trash<'_>,
    old: &Volume,
    twin: &Ref,
    claim_ref: &ClaimRef,
    aside: Option<String>,
) -> Result<Volume, Error> {
    let cluster = &trash.reader.cluster;
    let mut manifest: Value = cluster.get(&old.to_ref()).await?.ok_or_else(|| Refusal::Gone(old.to_ref()))?;
    let (mut labels, mut annotations) = (old.metadata.labels.clone(), old.metadata.annotations.clone());
    labels.retain(|key, _| !key.starts_with(keys::PREFIX));
    annotations.retain(|key, _| !key.starts_with(keys::PREFIX) && key != keys::BOUND_BY_CONTROLLER);
    annotations.insert(keys::MOVED_FROM.into(), old.disk_name().into());
    annotations.extend(aside.map(|note| (keys::SET_ASIDE.into(), note)));
    manifest["metadata"] = json!({"name": twin.name, "labels": labels, "annotations": annotations});
    manifest["spec"]["claimRef"] = json!(claim_ref);
    manifest["spec"]["persistentVolumeReclaimPolicy"] = json!(ReclaimPolicy::Retain);
    manifest["status"] = json!({});
    cluster.create_if_missing(Kind::Volume, "", manifest).await?;
    Ok(cluster.get(twin).await?.ok_or_else(|| Refusal::Gone(twin.clone()))?)
}
