//! Calls off a restore that has not bound.

use crate::model::entry::State;
use crate::model::kept_volume::Ask;
use crate::model::record::Driver;
use crate::model::units::after;
use crate::model::{Claim, Entry, KeptVolume, Kind, Reason, Ref};
use crate::policy::restore::choice::ONE_DELETION;
use crate::policy::trash::lifecycle::Event;
use crate::trash::asking::TeamRequest;
use crate::trash::{Error, Progress, Refusal, Sources, Trash};

pub struct Cancellation {
    pub volume: Ref,
    /// The claim that the volume was to come back as.
    pub target: Ref,
    /// The volume that the claim had, if the restore has taken it from its claim.
    pub displaced: Option<Ref>,
    request: TeamRequest,
}

impl Cancellation {
    /// Checks that the entry's restore can be called off. None if it has none.
    pub async fn plan(trash: Trash<'_>, entry: &Entry, all: &Sources) -> Result<Option<Self>, Error> {
        let Some((restore, target)) = entry.record.restore.as_ref().zip(entry.record.restore_target()) else {
            return Ok(None);
        };
        let (volume, claim) = (entry.volume.to_ref(), trash.reader.cluster.get::<Claim>(&target).await?);
        let claim = claim.filter(|claim| !claim.metadata.is_terminating());
        let is_given =
            |claim: &Claim| claim.volume() == Some(&volume.name) && claim.metadata.uid != entry.record.claim.uid;
        if entry.state == State::Returned || claim.as_ref().is_some_and(is_given) {
            return Err(Refusal::PastCallingOff { claim: target, volume }.into());
        } else if trash.is_team() && restore.driver == Driver::Administrator {
            return Err(Refusal::AdministratorsRestore(volume).into());
        }
        let is_displaced = |Entry { record, .. }: &Entry| {
            record.why() == Reason::Displaced
                && record.claim.to_ref() == target
                && record.restore.is_none()
                && restore.started_at <= after(record.kept_at, ONE_DELETION)
                && claim.as_ref().is_none_or(|live| live.metadata.uid != record.claim.uid)
        };
        // Any later one was made for the claim during the restore, and is empty.
        let displaced = all.entries().filter(is_displaced).min_by_key(|other| other.record.kept_at);
        let displaced = displaced.map(|other| other.volume.to_ref());
        Ok(Some(Self { volume, target, displaced, request: TeamRequest::default() }))
    }

    /// Takes the next step, until the volume is back in the trash.
    pub async fn step(&mut self, trash: Trash<'_>) -> Result<Progress, Error> {
        let (cluster, volume) = (&trash.reader.cluster, trash.reader.volume(&self.volume.name).await?);
        let Some(entry) = volume.as_ref().and_then(Entry::of).filter(|entry| entry.state != State::Returned) else {
            return Err(Refusal::Changed(self.volume.clone()).into());
        };
        if !entry.is_restoring() {
            return trash.release_if_live(&self.target).await.map(|()| Progress::Finished);
        } else if !trash.is_team() {
            trash.apply(&entry.volume, Event::Withdraw(trash.authority())).await?;
        } else if !self.request.is_made()
            && let Some(view) =
                cluster.get::<KeptVolume>(&Kind::KeptVolume.named(&self.target.namespace, &self.volume.name)).await?
        {
            self.request.ask(cluster, view, &Ask::default()).await?;
        }
        Ok(Progress::Waiting(format!("{} to be back in the trash", self.volume)))
    }
}
