//! Finds the volumes that can be restored.

use std::collections::{BTreeSet, HashMap};

use super::{Error, Trash};
use crate::cluster::{self, Query};
use crate::model::names::split_ordinal;
use crate::model::{Claim, Entry, Kind, Reason, Record, Ref, Volume};
use crate::policy::restore::choice::ONE_DELETION;
use crate::policy::restore::{Refusal, Source};
use crate::policy::{Facts, each};

impl Trash<'_> {
    /// Reads a volume as the source of a restore, unless it is `listed` already. None if its claim is live.
    pub async fn source(self, name: &str, listed: Option<&Volume>) -> Result<Option<Source>, Error> {
        let volume = match listed {
            Some(volume) => volume.clone(),
            None => self
                .reader
                .volume_maybe_held(name)
                .await?
                .ok_or_else(|| super::Refusal::Missing(Kind::Volume.global(name)))?,
        };
        Ok(self.reader.ask(|facts| Source::candidate(facts, &volume, self.user, self.context(None))).await??)
    }

    /// Makes a source of a volume that has just been read. `facts` also learns the claim that has the name of `target`.
    pub(super) async fn source_for(
        self,
        target: &Ref,
        volume: Volume,
        facts: &mut Facts,
    ) -> Result<Option<Source>, Error> {
        let volume = self.reader.see_if_held(volume).await?;
        let question = |facts: &Facts| {
            let claim_ref = volume.spec.claim_ref.iter().map(|claim_ref| claim_ref.to_ref());
            facts.prefetch(claim_ref.chain([target.clone()]))?;
            Source::read(facts, &volume, self.user, self.context(None))
        };
        Ok(self.reader.answer(facts, question).await??)
    }
}

/// The volumes that belong or belonged to the claims of some namespaces, from one list.
pub struct Sources(Vec<(Volume, Option<Record>)>);

impl Sources {
    pub async fn list(trash: Trash<'_>, namespaces: &[&str]) -> Result<Self, cluster::Error> {
        let pick = |volume: Volume| {
            let (claim_ref, record) = (volume.spec.claim_ref.as_ref()?, Entry::of(&volume).map(|entry| entry.record));
            let is_here = namespaces.contains(&"")
                || namespaces.contains(&claim_ref.namespace.as_str())
                || record.as_ref().is_some_and(|record| namespaces.contains(&record.claim.namespace.as_str()));
            (is_here && (record.is_some() || !claim_ref.uid.is_empty())).then_some((volume, record))
        };
        let mut found = trash.reader.list_volumes(&Query::new(Kind::Volume, ""), namespaces, pick).await?;
        // A twin's restore has to start from the volume that it replaces, for as long as that is held.
        let held = found.iter().map(|(volume, _)| volume).filter(|volume| volume.held_since.is_some());
        let twins: Vec<String> = held.map(|volume| volume.twin().name).collect();
        found.retain(|(volume, _)| !twins.contains(&volume.metadata.name));
        // A team is not shown the volume of a terminating claim that nothing has kept.
        if let Some(namespace) = namespaces.first().filter(|_| trash.is_team()) {
            let is_shown = |name: &str| found.iter().any(|(volume, _)| volume.metadata.name == name);
            let unshown = |claim: Claim| {
                let is_wanted = claim.metadata.is_terminating() && claim.volume().is_some_and(|name| !is_shown(name));
                is_wanted.then(|| (Volume::suiting(&claim), None))
            };
            let unshown = trash.reader.cluster.list(&Query::new(Kind::Claim, namespace), unshown).await?;
            found.extend(unshown);
        }
        Ok(Self(found))
    }

    pub(super) fn volume(&self, name: &str) -> Option<&Volume> {
        self.0.iter().map(|(volume, _)| volume).find(|volume| volume.metadata.name == name)
    }

    /// The volumes of a namespace's deleted and terminating claims, each with its claim. With `claim`,
    /// only that one's.
    pub async fn of_claims(
        &self,
        trash: Trash<'_>,
        namespace: &str,
        claim: Option<&str>,
    ) -> Result<Vec<(Ref, Result<Source, Refusal>)>, cluster::Error> {
        let volumes = self.0.iter().filter_map(|(volume, record)| {
            let claim_ref = volume.spec.claim_ref.as_ref().map(|claim_ref| claim_ref.to_ref());
            let saved = record.iter().map(|record| &record.claim);
            let first = saved.clone().filter(|_| claim.is_some()).filter_map(|saved| saved.original());
            let mut names = claim_ref.into_iter().chain(saved.cloned().chain(first).map(|claim| claim.to_ref()));
            let named = names.find(|named| {
                (namespace.is_empty() || named.namespace == namespace) && claim.is_none_or(|name| named.name == name)
            })?;
            Some((named, volume))
        });
        let volumes: Vec<(Ref, &Volume)> = volumes.collect();
        let source = |facts: &Facts, volume: &Volume| {
            let is_being_destroyed =
                volume.spec.policy.destroys() && Entry::of(volume).is_none() && facts.claim_of(volume)?.is_none();
            Ok(Source::candidate(facts, volume, trash.user, trash.context(None))?
                .transpose()
                .filter(|_| !is_being_destroyed))
        };
        let sources = trash.reader.ask(|facts| each(volumes.iter().map(|(_, volume)| source(facts, volume)))).await?;
        let sources = volumes.into_iter().zip(sources).filter_map(|((name, _), source)| Some((name, source?)));
        Ok(sources.collect())
    }

    /// Reads only the volumes that could be restored under this claim's name. The server's mirror knows them without a
    /// list.
    pub(super) async fn restoring_as(trash: Trash<'_>, target: &Ref) -> Result<Self, cluster::Error> {
        let entries = trash.reader.restoring_as(std::slice::from_ref(target)).await?;
        Ok(Self(entries.into_iter().map(|entry| (entry.volume, Some(entry.record))).collect()))
    }

    pub fn entries(&self) -> impl Iterator<Item = Entry> {
        self.0.iter().filter_map(|(volume, _)| Entry::of(volume))
    }

    /// The claims that were lost along with these, and whose names differ from theirs only in the ordinal.
    pub fn lost_with<'a>(&self, records: impl Iterator<Item = &'a Record>) -> BTreeSet<Ref> {
        let stem =
            |record: &Record| Some((record.claim.namespace.clone(), split_ordinal(&record.claim.name)?.0.to_owned()));
        let lost_at: HashMap<_, _> = records.filter_map(|record| Some((stem(record)?, record.kept_at))).collect();
        let is_sibling = |other: &&Record| {
            let lost_at = stem(other)
                .and_then(|stem| lost_at.get(&stem))
                .filter(|_| !other.is_ahead() && other.why() != Reason::Displaced);
            lost_at.is_some_and(|at| at.duration_since(other.kept_at).unsigned_abs() < ONE_DELETION)
        };
        let records = self.0.iter().filter_map(|(_, record)| record.as_ref());
        records.filter(is_sibling).map(|other| other.claim.to_ref()).collect()
    }

    /// Refuses if a restore has begun to bring another volume back as this claim.
    pub fn check_no_rival(&self, source: &Source, target: &Ref) -> Result<(), Refusal> {
        let is_rival = |(volume, record): &&(Volume, Option<Record>)| {
            volume.metadata.name != source.volume.metadata.name
                && record.as_ref().is_some_and(|record| record.restore_target().as_ref() == Some(target))
        };
        let rival = self.0.iter().find(is_rival).filter(|_| source.record.restore.is_none());
        rival.map_or(Ok(()), |(rival, _)| Err(Refusal::Rival { rival: rival.to_ref(), claim: target.clone() }))
    }
}
