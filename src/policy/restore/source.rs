//! A volume whose data can come back, and the record that it comes back with.

use jiff::Timestamp;

use super::fit;
use super::refusal::{NoSource, Refusal};
use crate::model::claim::ClaimSpec;
use crate::model::custom::Initialises;
use crate::model::entry::{State, Stored};
use crate::model::record::SavedClaim;
use crate::model::{Claim, Entry, Kind, NamespaceId, Reason, Record, Ref, Volume};
use crate::policy::trash::lifecycle::Context;
use crate::policy::{Facts, Known};

#[derive(Clone)]
pub struct Source {
    pub volume: Volume,
    /// The volume's trash record. If it has none, this is put together from the volume and its claim.
    pub record: Record,
    /// The claim is gone, and the volume has survived only because its policy is `Retain`.
    pub is_stray: bool,
    /// When a later namespace took the name of the claim's namespace, if one has.
    pub superseded_at: Option<Timestamp>,
}

impl Source {
    /// Makes a source from a volume and `holder`, the claim that it is bound to, or says why the volume cannot be
    /// restored. None if both are live, so that there is nothing to restore.
    pub fn of(volume: &Volume, holder: Option<&Claim>, user: &str, context: Context) -> Result<Option<Self>, Refusal> {
        let refuse = |why: NoSource| Err(Refusal::NoSource(volume.to_ref(), why));
        if let Stored::Damaged(error) = Stored::on(volume) {
            return refuse(NoSource::Damaged(error));
        }
        let (state, record) = Entry::of(volume).map(|entry| (entry.state, entry.record)).unzip();
        let is_in_use = holder.is_some_and(|claim| !claim.metadata.is_terminating());
        if is_in_use && state != Some(State::Returned) && !volume.metadata.is_terminating() {
            return Ok(None);
        }
        let is_going = holder.is_none() && state != Some(State::Held);
        if is_going && volume.metadata.is_terminating() {
            return refuse(NoSource::Going);
        }
        if is_going && volume.spec.policy.destroys() {
            return refuse(NoSource::BeingDestroyed);
        }
        if volume.metadata.is_terminating() && volume.may_lose_disk_with_object() {
            return refuse(NoSource::GoesWithItsObject);
        }
        let Some(claim_ref) =
            volume.spec.claim_ref.as_ref().filter(|claim_ref| record.is_some() || !claim_ref.uid.is_empty())
        else {
            return refuse(NoSource::Unclaimed);
        };

        let is_stray = record.is_none() && holder.is_none();
        let mut record = record.unwrap_or_else(|| {
            let claim = holder.map_or_else(|| SavedClaim::suiting(volume), SavedClaim::of);
            let record = Record::new(volume, claim, context.config.trash.retention, context.now);
            Record { kept_by: user.into(), reason: "rescued by restore".into(), ..record }
        });
        if state == Some(State::Returned) && !is_in_use {
            record = record.after_restore(&claim_ref.uid);
        }
        if let Some(holder) = holder.filter(|_| record.is_ahead()) {
            record.claim = SavedClaim::of(holder);
            record.kept_at = holder.metadata.deletion_timestamp.unwrap_or(record.kept_at);
        }
        Ok(Some(Self {
            volume: volume.clone(),
            record: record.because(Reason::Deleted),
            is_stray,
            superseded_at: None,
        }))
    }

    /// The same as [`Self::of`], going by the live claim. That counts as deleted from the moment that its namespace is,
    /// although the namespace controller may take minutes to get to it.
    pub fn read(facts: &Facts, volume: &Volume, user: &str, context: Context) -> Known<Result<Option<Self>, Refusal>> {
        let mut holder = facts.claim_of(volume)?.cloned();
        if let Some(Claim { metadata, .. }) = holder.as_mut().filter(|claim| !claim.metadata.is_terminating()) {
            let namespace = facts.namespace(&metadata.namespace)?;
            metadata.deletion_timestamp = namespace.and_then(|found| found.metadata.deletion_timestamp);
        }
        Ok(Self::of(volume, holder.as_ref(), user, context))
    }

    /// As [`Self::read`], for a source that has yet to be chosen. It also finds out `superseded_at`.
    pub fn candidate(
        facts: &Facts,
        volume: &Volume,
        user: &str,
        context: Context,
    ) -> Known<Result<Option<Self>, Refusal>> {
        let mut source = Self::read(facts, volume, user, context)?;
        if let Ok(Some(source)) = &mut source {
            let namespace = facts.namespace(&source.record.claim.namespace)?;
            let namespace = namespace.map(|found| NamespaceId::of(&found.metadata));
            let later = namespace.filter(|namespace| !namespace.owns_disk(&source.record, context.config));
            source.superseded_at = later.map(|namespace| namespace.created_at);
        }
        Ok(source)
    }

    pub fn from_entry(Entry { volume, record, .. }: &Entry) -> Self {
        Self { volume: volume.clone(), record: record.clone(), is_stray: false, superseded_at: None }
    }

    pub fn state(&self) -> State {
        Entry::new(self.volume.clone(), self.record.clone()).state
    }

    /// Whether `--all` includes this volume. It leaves out a disk that was given up on purpose.
    pub fn is_lost_by_accident(&self) -> bool {
        !self.is_stray && (!matches!(self.record.why(), Reason::Replaced { .. }) || self.record.restore.is_some())
    }

    /// The claim that it comes back as, unless the user chooses another.
    pub fn usual_target(&self) -> Ref {
        self.record.restore_target().unwrap_or_else(|| self.record.claim.to_ref())
    }

    /// Whether the claim that has the target's name is the old one, or one that is not going to get this volume.
    pub fn is_blocked_by(&self, claim: &Claim) -> bool {
        let lack = if claim.volume() == Some(&self.volume.metadata.name) { fit::other_mode } else { fit::shortfall };
        let is_misfit = !claim.is_bound() && lack(&claim.spec, &self.volume).is_some();
        let is_old = claim.metadata.uid == self.record.claim.uid;
        is_old || claim.metadata.is_terminating() || is_misfit || self.displaces_disk_of(claim)
    }

    /// Whether that claim has another disk, which must go into the trash.
    pub fn displaces_disk_of(&self, claim: &Claim) -> bool {
        claim.metadata.uid != self.record.claim.uid
            && claim.volume().is_some_and(|name| name != self.volume.metadata.name)
    }

    /// The saved claim, if it still exists and the volume is to come back under another name.
    pub fn former_claim<'a>(&self, facts: &'a Facts, target: &Ref) -> Known<Option<&'a Claim>> {
        let former = Some(self.record.claim.to_ref()).filter(|former| former != target);
        let found = former.map(|former| facts.claim(&former)).transpose()?.flatten();
        Ok(found.filter(|claim| claim.metadata.uid == self.record.claim.uid))
    }

    /// How the saved claim's operator initialises the claims that it makes, if it does.
    pub fn initialiser(&self, kinds: &[Kind]) -> Option<&'static Initialises> {
        let controller = self.record.claim.owners.iter().find(|owner| owner.controller)?;
        controller.kind_among(kinds)?.custom()?.initialises.as_ref()
    }

    /// Whether the claim must exist before the volume is reserved. An operator that got in between would make the
    /// claim itself, and take the disk for an empty one.
    pub fn needs_claim_first(&self, kinds: &[Kind], target: &Ref) -> bool {
        self.record.claim.to_ref() == *target && self.initialiser(kinds).is_some()
    }

    /// The saved claim's spec, made to agree with the volume in whatever binding compares.
    pub fn claim_spec(&self) -> ClaimSpec {
        let (mut spec, volume) = (self.record.claim.spec.clone(), &self.volume);
        spec.volume_name = volume.metadata.name.clone();
        spec.storage_class_name = Some(volume.spec.storage_class_name.clone());
        spec.volume_mode = volume.spec.volume_mode.clone();
        spec.volume_attributes_class_name = volume.spec.volume_attributes_class_name.clone();
        spec.resources.requests = self.record.size_on(volume).clone();
        spec
    }
}
