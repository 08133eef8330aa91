//! Which volumes can be restored, and with what record.

use super::{Error, KeepOptions};
use crate::cluster::{self, Query};
use crate::facts::Reader;
use crate::model::claim::{ClaimSpec, Resources};
use crate::model::record::{RecordState, SavedClaim};
use crate::model::{Claim, Kind, Record, Volume};
use crate::policy::{Facts, each};

/// A volume whose data can come back.
pub struct Source {
    pub volume: Volume,
    /// Made up from what is left, if the volume has none.
    pub record: Record,
    /// Its claim is gone, and it is only there because its policy is `Retain`.
    pub is_stray: bool,
}

impl Source {
    /// None if a live claim has the volume, so that there is nothing to restore. `holder` is the claim that
    /// the volume is bound to.
    pub(super) fn of(volume: &Volume, holder: Option<&Claim>, options: &KeepOptions) -> Result<Option<Self>, Error> {
        let refuse = |why: &str| Err(Error::Refused(format!("{} {why}", volume.to_ref())));
        let record = match Record::in_force_on(volume) {
            Ok(record) => record,
            Err(error) => {
                return refuse(&format!("has a trash record that {error}; `holdfast scan` says how to drop it"));
            }
        };
        let is_in_use = holder.is_some_and(|claim| !claim.metadata.is_terminating());
        let state = record.as_ref().map(|record| record.state(volume));
        if is_in_use && state != Some(RecordState::Returned) {
            return Ok(None);
        }
        if volume.metadata.is_terminating() {
            return refuse(
                "is terminating, and reserving it would remove it at once; copy the data out while a pod has it",
            );
        }
        if holder.is_none() && volume.spec.policy.destroys() {
            return refuse("is released and not kept: its provisioner is destroying the disk");
        }
        let Some(held) = volume.spec.claim_ref.as_ref().filter(|held| record.is_some() || !held.uid.is_empty()) else {
            return refuse("belonged to no claim");
        };

        let is_stray = record.is_none() && holder.is_none();
        let mut record = record
            .unwrap_or_else(|| options.record(volume, holder.map_or_else(|| claim_suiting(volume), SavedClaim::of)));
        if is_stray || (state == Some(RecordState::Returned) && !is_in_use) {
            // Also when the claim that an unfinished restore made has been deleted in its turn.
            (record.claim.namespace, record.claim.name) = (held.namespace.clone(), held.name.clone());
            (record.claim.uid, record.restore) = (held.uid.clone(), None);
        }
        Ok(Some(Self { volume: volume.clone(), record, is_stray }))
    }

    pub async fn read(reader: &Reader, name: &str, options: &KeepOptions<'_>) -> Result<Option<Self>, Error> {
        let volume: Option<Volume> = reader.cluster.get(&Kind::Volume.global(name)).await?;
        let volume = volume.ok_or_else(|| Error::Refused(format!("volume {name} does not exist")))?;
        let holder = reader.answer(&mut Facts::default(), |facts| Ok(facts.claim_of(&volume)?.cloned())).await?;
        Self::of(&volume, holder.as_ref(), options)
    }

    /// Whether it is restored without being asked for by name: not one that was put aside on purpose.
    pub fn is_missed(&self) -> bool {
        !self.is_stray && (self.record.replace.is_none() || self.record.restore.is_some())
    }

    /// The name that its claim comes back under, unless the user chooses another.
    pub fn claim_name(&self) -> &str {
        self.record.restore.as_ref().map_or(&self.record.claim.name, |restore| &restore.name)
    }
}

/// The claim that a volume with no record would have suited.
fn claim_suiting(volume: &Volume) -> SavedClaim {
    let spec = ClaimSpec {
        access_modes: volume.spec.access_modes.clone(),
        resources: Resources { requests: volume.spec.capacity.clone(), ..Resources::default() },
        ..ClaimSpec::default()
    };
    SavedClaim { spec, ..SavedClaim::default() }
}

/// The volumes of a namespace's deleted and terminating claims, each with its claim's name. With `claim`,
/// only that one's.
pub async fn candidates(
    reader: &Reader,
    namespace: &str,
    claim: Option<&str>,
    options: &KeepOptions<'_>,
) -> Result<Vec<(String, Result<Source, Error>)>, cluster::Error> {
    let names = |volume: &Volume| {
        let held = volume.spec.claim_ref.as_ref().filter(|held| held.namespace == namespace)?;
        let saved = Record::in_force_on(volume).ok().flatten();
        let is_wanted =
            claim.is_none_or(|name| held.name == name || saved.as_ref().is_some_and(|r| r.claim.name == name));
        (is_wanted && (saved.is_some() || !held.uid.is_empty())).then(|| held.name.clone())
    };
    let volumes =
        reader.cluster.list(&Query::new(Kind::Volume, ""), |volume: Volume| Some((names(&volume)?, volume))).await?;
    let question = |facts: &Facts| each(volumes.iter().map(|(_, volume)| Ok(facts.claim_of(volume)?.cloned())));
    let holders = reader.answer(&mut Facts::default(), question).await?;
    let sources = volumes.into_iter().zip(holders).filter_map(|((name, volume), holder)| {
        let is_being_destroyed = holder.is_none() && volume.spec.policy.destroys();
        Some((name, Source::of(&volume, holder.as_ref(), options).transpose().filter(|_| !is_being_destroyed)?))
    });
    Ok(sources.collect())
}
