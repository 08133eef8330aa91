//! Which volumes can be restored, and with what record.

use super::{Error, Trash};
use crate::cluster::{self, Query};
use crate::model::claim::{ClaimSpec, Resources};
use crate::model::entry::{State, Stored};
use crate::model::record::SavedClaim;
use crate::model::{Claim, Entry, Kind, Record, Ref, Volume};
use crate::policy::{Facts, each};

/// A volume whose data can come back.
#[derive(Clone)]
pub struct Source {
    pub volume: Volume,
    /// Made up from what is left, if the volume has none.
    pub record: Record,
    /// Its claim is gone, and it is only there because its policy is `Retain`.
    pub is_stray: bool,
}

impl Source {
    /// Makes a source of a volume and `holder`, the claim that it is bound to. None if that claim is live, so that
    /// there is nothing to restore.
    fn of(volume: &Volume, holder: Option<&Claim>, trash: Trash) -> Result<Option<Self>, Error> {
        let refuse = |why: &str| Err(Error::Refused(format!("{} {why}", volume.to_ref())));
        if let Stored::Damaged(error) = Stored::on(volume) {
            return refuse(&format!("has a trash record that {error}; `holdfast scan` says how to drop it"));
        }
        let (state, record) = Entry::of(volume).map(|entry| (entry.state, entry.record)).unzip();
        let is_in_use = holder.is_some_and(|claim| !claim.metadata.is_terminating());

        if is_in_use && state != Some(State::Returned) {
            return Ok(None);
        }
        if holder.is_none() && volume.metadata.is_terminating() {
            return refuse("is terminating and its claim is gone, so it is about to go too");
        }
        if holder.is_none() && volume.spec.policy.destroys() {
            return refuse("is released and not kept: its provisioner is destroying the disk");
        }
        let Some(held) = volume.spec.claim_ref.as_ref().filter(|held| record.is_some() || !held.uid.is_empty()) else {
            return refuse("belonged to no claim");
        };

        let is_stray = record.is_none() && holder.is_none();
        let mut record = record.unwrap_or_else(|| {
            let claim = holder.map_or_else(|| claim_suiting(volume), SavedClaim::of);
            let record = Record::new(volume, claim, trash.config.trash.retention, trash.reader.cluster.now());
            Record { kept_by: trash.user.into(), reason: "rescued by restore".into(), ..record }
        });
        if is_stray || (state == Some(State::Returned) && !is_in_use) {
            // Also when the claim that an unfinished restore made has been deleted in its turn.
            (record.claim.namespace, record.claim.name) = (held.namespace.clone(), held.name.clone());
            (record.claim.uid, record.restore) = (held.uid.clone(), None);
        }
        if let Some(holder) = holder.filter(|_| record.ahead) {
            record.claim = SavedClaim::of(holder);
        }
        record.ahead = false;
        Ok(Some(Self { volume: volume.clone(), record, is_stray }))
    }

    pub async fn read(trash: Trash<'_>, name: &str) -> Result<Option<Self>, Error> {
        let volume = trash.reader.volume(name).await?;
        let volume = volume.ok_or_else(|| Error::Refused(format!("volume {name} does not exist")))?;
        let holder: Option<Claim> = match &volume.spec.claim_ref {
            Some(held) => trash.reader.cluster.get(&held.to_ref()).await?.filter(|claim| volume.is_bound_to(claim)),
            None => None,
        };
        Self::of(&volume, holder.as_ref(), trash)
    }

    /// Whether it is restored without being asked for by name: not one that was put aside on purpose.
    pub fn is_missed(&self) -> bool {
        !self.is_stray && (self.record.replace.is_none() || self.record.restore.is_some())
    }

    /// The claim that it comes back as, unless the user chooses another.
    pub fn usual_target(&self) -> Ref {
        self.record.restore_target().unwrap_or_else(|| self.record.claim.to_ref())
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

/// The volumes that belong or belonged to the claims of some namespaces, from one list.
pub struct Sources(Vec<(Volume, Option<Record>)>);

impl Sources {
    pub async fn list(trash: Trash<'_>, namespaces: &[&str]) -> Result<Self, cluster::Error> {
        let pick = |volume: Volume| {
            let (held, record) = (volume.spec.claim_ref.as_ref()?, Entry::of(&volume).map(|entry| entry.record));
            let is_here = namespaces.contains(&held.namespace.as_str())
                || record.as_ref().is_some_and(|record| namespaces.contains(&record.claim.namespace.as_str()));
            (is_here && (record.is_some() || !held.uid.is_empty())).then_some((volume, record))
        };
        trash.reader.list_volumes(&Query::new(Kind::Volume, ""), pick).await.map(Self)
    }

    /// The volumes of a namespace's deleted and terminating claims, each with its claim's name. With `claim`,
    /// only that one's.
    pub async fn of_claims(
        &self,
        trash: Trash<'_>,
        namespace: &str,
        claim: Option<&str>,
    ) -> Result<Vec<(String, Result<Source, Error>)>, cluster::Error> {
        let volumes = self.0.iter().filter_map(|(volume, record)| {
            let held = volume.spec.claim_ref.as_ref().map(|held| held.to_ref());
            let mut names = held.into_iter().chain(record.as_ref().map(|record| record.claim.to_ref()));
            let named =
                names.find(|named| named.namespace == namespace && claim.is_none_or(|name| named.name == name))?;
            Some((named.name, volume))
        });
        let volumes: Vec<(String, &Volume)> = volumes.collect();
        let question = |facts: &Facts| each(volumes.iter().map(|(_, volume)| Ok(facts.claim_of(volume)?.cloned())));
        let holders = trash.reader.ask(question).await?;
        let sources = volumes.into_iter().zip(holders).filter_map(|((name, volume), holder)| {
            let is_being_destroyed = holder.is_none() && volume.spec.policy.destroys();
            Some((name, Source::of(volume, holder.as_ref(), trash).transpose().filter(|_| !is_being_destroyed)?))
        });
        Ok(sources.collect())
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    /// Whether any of them is this volume, or belonged to this claim.
    pub fn include(&self, object: &Ref) -> bool {
        let is_its =
            |record: &Record| record.claim.to_ref() == *object || record.restore_target().as_ref() == Some(object);
        self.0.iter().any(|(volume, record)| volume.to_ref() == *object || record.as_ref().is_some_and(is_its))
    }

    /// Another volume that a restore has begun to bring back as this claim.
    pub fn rival_of(&self, volume: &Volume, target: &Ref) -> Option<&Volume> {
        let is_rival = |record: &Record| record.restore_target().as_ref() == Some(target);
        let rivals = self.0.iter().filter(|(_, record)| record.as_ref().is_some_and(is_rival));
        rivals.map(|(rival, _)| rival).find(|rival| rival.metadata.name != volume.metadata.name)
    }
}

impl Source {
    pub fn state(&self) -> State {
        Entry::new(self.volume.clone(), self.record.clone()).state
    }
}
