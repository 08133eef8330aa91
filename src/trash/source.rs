//! Finds the volumes that can be restored.

use super::restore::twin;
use super::{Error, Trash};
use crate::cluster::{self, Query};
use crate::model::{Claim, Entry, Kind, Record, Ref, Volume};
use crate::policy::restore::Source;
use crate::policy::{Facts, each};

impl Trash<'_> {
    /// Reads a volume as the source of a restore. None if its claim is live.
    pub async fn source(self, name: &str) -> Result<Option<Source>, Error> {
        let volume =
            self.reader.volume_maybe_held(name).await?.ok_or_else(|| format!("volume {name} does not exist"))?;
        let holder: Option<Claim> = match &volume.spec.claim_ref {
            Some(held) => self.reader.cluster.get(&held.to_ref()).await?.filter(|claim| volume.is_bound_to(claim)),
            None => None,
        };
        Ok(Source::of(&volume, holder.as_ref(), self.user, self.context(None))?)
    }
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
        trash.reader.list_volumes(&Query::new(Kind::Volume, ""), namespaces, pick).await.map(|mut found| {
            // A twin's restore has to start from the volume that it replaces, for as long as that is held.
            let held = found.iter().map(|(volume, _)| volume).filter(|volume| volume.held_since.is_some());
            let twins: Vec<String> = held.map(twin::name).collect();
            found.retain(|(volume, _)| !twins.contains(&volume.metadata.name));
            Self(found)
        })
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
            let is_being_destroyed = holder.is_none() && volume.spec.policy.destroys() && Entry::of(volume).is_none();
            let source = Source::of(volume, holder.as_ref(), trash.user, trash.context(None)).map_err(Error::Refused);
            Some((name, source.transpose().filter(|_| !is_being_destroyed)?))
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
    pub fn rival_of(&self, volume: &Volume, target: &Ref) -> Option<Ref> {
        let is_rival = |record: &Record| record.restore_target().as_ref() == Some(target);
        let rivals = self.0.iter().filter(|(_, record)| record.as_ref().is_some_and(is_rival));
        rivals.map(|(rival, _)| rival.to_ref()).find(|rival| rival.name != volume.metadata.name)
    }
}
