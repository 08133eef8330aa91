//! Chooses and takes the next step of a restore.

use std::time::{Duration, Instant};

use serde::de::IgnoredAny;
use serde_json::json;

use super::{Plan, Stage, has_other_disk, is_in_the_way, operators, pinned_pod, twin};
use crate::cluster::if_allowed;
use crate::model::entry::State;
use crate::model::record::{Restore, SavedClaim};
use crate::model::units::after;
use crate::model::{Claim, Entry, Kind, Record, Ref, keys};
use crate::policy::hazards::claims::orphan_note;
use crate::policy::lifecycle::{Event, Occasion};
use crate::trash::{Error, Progress, Role, Source, Trash};

const NUDGE_EVERY: Duration = Duration::from_secs(2);
const HELM_NAMESPACE: &str = "meta.helm.sh/release-namespace";

impl Trash<'_> {
    /// The record's own claim, if it still exists and the volume is to come back under another name.
    pub(super) async fn former_claim(&self, record: &Record, target: &Ref) -> Result<Option<Claim>, Error> {
        if record.claim.to_ref() == *target {
            return Ok(None);
        }
        let found: Option<Claim> = self.reader.cluster.get(&record.claim.to_ref()).await?;
        Ok(found.filter(|claim| claim.metadata.uid == record.claim.uid))
    }
}

impl Plan {
    /// Takes one step towards `goal`. A disk that is being made for the claim in the way is awaited for `patience`.
    pub async fn step(&mut self, trash: Trash<'_>, goal: Stage, patience: Duration) -> Result<Progress, Error> {
        let (cluster, target) = (&trash.reader.cluster, self.target.clone());
        let source = match Source::read(trash, &self.volume).await {
            Err(Error::Cluster(error)) if error.is_forbidden() && trash.is_team() => {
                return self.out_of_sight(trash).await;
            }
            read => read?,
        };
        let Some(source) = source else { return self.finished_by_another(trash).await };
        let Source { volume, record, .. } = &source;
        // The server checked that the volume is the team's, but may since have read another record on it.
        if trash.is_server() && (Entry::of(volume).is_none() || record.claim.namespace != target.namespace) {
            return Err(Error::Refused(format!("{} is no longer kept for this namespace", volume.to_ref())));
        }
        if record.restore_target().is_some_and(|other| other != target) {
            return Err(Error::Refused(format!("someone else is restoring {} under another name", volume.to_ref())));
        }
        let occupant: Option<Claim> = cluster.get(&target).await?;
        let in_the_way = occupant.as_ref().filter(|claim| is_in_the_way(claim, volume, record));
        let reason = format!("displaced by the restore of volume {}", self.volume);

        if trash.is_team()
            && let Some(progress) = self.ask_server(trash, &source, occupant.as_ref()).await?
        {
            return Ok(progress);
        }

        // Before the reservation and again before the deletion, for a claim that was bound in between.
        if let Some(claim) = in_the_way.filter(|claim| has_other_disk(claim, volume, record)) {
            self.yield_to_rival(trash, claim, &source).await?;
            if let Some(kept) = trash.keep_disk(claim, Occasion::Restore, &reason).await? {
                return Ok(kept);
            }
        }
        match source.state() {
            State::Ahead | State::Bound | State::Released | State::Reused => {
                return self.reserve(trash, &source, occupant.as_ref(), patience).await;
            }
            State::Reserved if volume.status.phase != "Available" => {
                return Ok(Progress::Waiting(format!("{} to be Available", volume.to_ref())));
            }
            State::Reserved | State::Returned => {}
        }
        if goal == Stage::Ready && in_the_way.is_none_or(|claim| claim.metadata.is_terminating()) {
            return Ok(Progress::Finished);
        }
        if let Some(former) = trash.former_claim(record, &target).await? {
            return trash.remove(&former, &reason).await;
        }
        if let (Some(pod), Some(occupant)) = (&self.pinned_pod, &occupant) {
            let progress = match in_the_way {
                Some(_) => pinned_pod::hold(trash, pod, occupant).await?,
                None => pinned_pod::let_go(trash, pod).await?,
            };
            if let Some(progress) = progress {
                return Ok(progress);
            }
        }
        match (in_the_way, &occupant) {
            (Some(claim), _) => trash.remove(claim, &reason).await,
            (None, None) if trash.is_server() => {
                Ok(Progress::Waiting(format!("{target} to be made: apply its manifest")))
            }
            (None, None) => create_claim(trash, &source, &target).await,
            (None, Some(claim)) if claim.is_bound() && volume.is_bound_to(claim) => {
                self.orphan_note = claim.metadata.annotation(keys::ASKED_PROVISIONER).map(|_| orphan_note(claim));
                match trash.is_team() {
                    true => {
                        Ok(Progress::Waiting(format!("Holdfast to put the reclaim policy of {} back", volume.to_ref())))
                    }
                    false => finish(trash, claim, &source).await,
                }
            }
            (None, Some(claim)) => {
                // Any write has the controller look at a Pending claim now, rather than in fifteen seconds.
                let nudged_at = claim.metadata.annotation(keys::RESTORED_AT).and_then(|at| at.parse().ok());
                if nudged_at.is_none_or(|at| cluster.now() > after(at, NUDGE_EVERY)) {
                    cluster
                        .annotate::<IgnoredAny>(&target, &claim.metadata.uid, json!({keys::RESTORED_AT: cluster.now()}))
                        .await?;
                }
                Ok(Progress::Waiting(format!("{target} to bind")))
            }
        }
    }

    async fn reserve(
        &mut self,
        trash: Trash<'_>,
        source: &Source,
        occupant: Option<&Claim>,
        patience: Duration,
    ) -> Result<Progress, Error> {
        let Source { volume, record, .. } = source;
        let (cluster, target) = (&trash.reader.cluster, &self.target);
        // A provisioner abandons a disk that it is still making once the claim binds to another.
        if occupant.is_some_and(Claim::is_being_provisioned)
            && self.began_at.get_or_insert_with(Instant::now).elapsed() < patience
        {
            return Ok(Progress::Waiting(format!("the disk that is being made for {target}")));
        }

        operators::check_initialisers(trash, source, target, occupant).await?;
        if occupant.is_none() && operators::needs_claim_first(trash, record, target) {
            if trash.is_server() {
                let why =
                    "its operator would write over the disk if it made the claim, so run `holdfast restore` instead";
                return Err(Error::Refused(why.into()));
            }
            return create_claim(trash, source, target).await;
        }

        let (mut record, owners) = (record.clone(), operators::possible_owners(record, target, occupant));
        let namespace = Some(target.namespace.clone()).filter(|namespace| *namespace != record.claim.namespace);
        if let Some((release, moved_to)) = record.claim.annotations.get_mut(HELM_NAMESPACE).zip(namespace.as_ref()) {
            release.clone_from(moved_to);
        }
        // Under another claim's name it takes that one's place, so whatever manages that claim must know it.
        if let Some(replaced) = occupant.filter(|_| record.claim.to_ref() != *target).map(SavedClaim::of) {
            record.claim.labels.extend(replaced.labels);
            record.claim.annotations.extend(replaced.annotations);
        }
        let asked_by = trash.is_server().then(|| trash.user.into());
        record.restore =
            Some(Restore { name: target.name.clone(), namespace, owners, asked_by, started_at: cluster.now() });
        if volume.metadata.is_terminating() {
            self.volume = twin::create(trash, volume, &record).await?;
        } else {
            trash.apply(volume, Event::Reserve(&record)).await?;
        }
        Ok(Progress::Did(format!("reserved volume {} for {target}", self.volume)))
    }

    /// Refuses, and gives up the reservation, if another restore has won the claim's name since the plan was made.
    async fn yield_to_rival(&self, trash: Trash<'_>, claim: &Claim, mine: &Source) -> Result<(), Error> {
        let (cluster, target) = (&trash.reader.cluster, &self.target);
        if claim.metadata.is_terminating() {
            return Ok(());
        }
        let rival = Kind::Volume.global(&claim.spec.volume_name);
        let record = if_allowed(trash.reader.volume(&rival.name).await)?
            .flatten()
            .as_ref()
            .and_then(Entry::of)
            .map(|entry| entry.record);
        let is_under_way = record.is_some_and(|record| record.restore_target().as_ref() == Some(target));
        // Read after the volume: a restore marks the claim before it drops its record.
        let is_marked =
            cluster.get::<Claim>(target).await?.is_some_and(|now| now.metadata.annotation(keys::RESTORED_AT).is_some());
        let has_finished_since = is_marked && self.agreed_occupant.as_ref() != Some(&claim.metadata.uid);
        if !is_under_way && !has_finished_since {
            return Ok(());
        }
        if matches!(trash.role, Role::Administrator) {
            trash.apply(&mine.volume, Event::Withdraw(trash.authority())).await?;
        }
        Err(Error::Refused(format!(
            "another restore has put {rival} on {target}, so volume {} stays in the trash",
            self.volume
        )))
    }

    async fn finished_by_another(&self, trash: Trash<'_>) -> Result<Progress, Error> {
        let claim: Option<Claim> = trash.reader.cluster.get(&self.target).await?;
        match claim.is_some_and(|claim| claim.volume() == Some(&self.volume)) {
            true => Ok(Progress::Finished),
            false => Err(Error::Refused(format!("another claim has taken volume {}", self.volume))),
        }
    }
}

/// Gives the bound claim its metadata, wakes its set, and puts the volume's policy back.
async fn finish(trash: Trash<'_>, claim: &Claim, Source { volume, record, .. }: &Source) -> Result<Progress, Error> {
    let cluster = &trash.reader.cluster;
    let mut metadata = operators::metadata(trash, record, &claim.to_ref()).await?;
    metadata["annotations"][keys::RESTORED_AT] = json!(cluster.now());
    // Whoever made the claim has given it owners of their own.
    if let Some(metadata) = metadata.as_object_mut().filter(|_| !claim.metadata.owner_references.is_empty()) {
        metadata.remove("ownerReferences");
    }
    cluster.patch::<IgnoredAny>(Kind::Claim, &claim.metadata, json!({"metadata": metadata})).await?;
    trash.wake_sets_making(&claim.to_ref()).await?;
    trash.apply(volume, Event::Finish).await?;
    Ok(Progress::Finished)
}

/// Creates the saved claim, made to agree with the volume in whatever binding compares.
async fn create_claim(
    trash: Trash<'_>,
    Source { volume, record, .. }: &Source,
    target: &Ref,
) -> Result<Progress, Error> {
    let mut spec = record.claim.spec.clone();
    spec.volume_name = volume.metadata.name.clone();
    spec.storage_class_name = Some(volume.spec.storage_class_name.clone());
    spec.volume_mode = volume.spec.volume_mode.clone();
    spec.volume_attributes_class_name = volume.spec.volume_attributes_class_name.clone();
    if spec.resources.requests.bytes() > volume.bytes() {
        spec.resources.requests = volume.spec.capacity.clone();
    }
    let mut metadata = operators::metadata(trash, record, target).await?;
    metadata["name"] = json!(target.name);
    trash.reader.cluster.create(Kind::Claim, &target.namespace, json!({"metadata": metadata, "spec": spec})).await?;
    Ok(Progress::Did(format!("created {target}")))
}
