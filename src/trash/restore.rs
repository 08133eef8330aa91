//! Binding a kept volume to a claim again.
//!
//! Each step is chosen from live reads alone, so a restore can be killed anywhere and run again. The order
//! matters: the volume is reserved *before* the claim in its way goes, so that whoever makes the next claim of
//! that name, Holdfast or the StatefulSet controller, gets this volume; and its policy is put back last.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde::de::IgnoredAny;
use serde_json::json;

use super::fit::shortfall;
use super::removal::{self, RemovalPlan, may};
use super::{Error, KeepOptions, Progress, Source, store};
use crate::facts::Reader;
use crate::model::record::{RecordState, Restore};
use crate::model::{Claim, Kind, PartialObject, Record, Ref, Volume, Workload, keys};
use crate::policy::Facts;

const NUDGE_EVERY: Duration = Duration::from_secs(2);

pub struct Plan {
    pub volume: String,
    pub target: Ref,
    pub steps: Vec<String>,
    /// Another disk goes into the trash to make way.
    pub displaces: bool,
    /// Other claims of the pods that it evicts, which are not being restored.
    pub neighbours: Vec<Ref>,
    makes_namespace: bool,
    nudged_at: Option<Instant>,
}

/// How far to take a plan. Plans that are all taken to one stage before any goes on to the next bring a pod
/// back on all of its old disks at once, and never on a mix of old and new.
#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    /// The volume is reserved, and the claim in its way is terminating. No pod has been touched.
    Ready,
    Restored,
}

/// Checks everything that can be checked, and writes nothing. `together` is every claim being restored.
pub async fn plan(
    reader: &Reader,
    source: &Source,
    target: Ref,
    together: &[Ref],
    options: &KeepOptions<'_>,
) -> Result<Plan, Error> {
    let Source { volume, record, .. } = source;
    let (cluster, namespace) = (&reader.cluster, &record.claim.namespace);
    let refuse = |why: String| Err(Error::Refused(why));

    let home: Option<PartialObject> = cluster.get(&Kind::Namespace.global(namespace)).await?;
    let also = [may("create", Kind::Claim, ""), may("create", Kind::Namespace, "")];
    removal::check_permissions(reader, namespace, &also[..if home.is_some() { 1 } else { 2 }]).await?;
    if home.as_ref().is_some_and(|home| home.metadata.is_terminating()) {
        return refuse(format!("namespace {namespace} is terminating; restore once it is gone"));
    }

    let current: Option<Claim> = cluster.get(&target).await?;
    if record.restore.is_some() && target.name != source.claim_name() {
        return refuse(format!("{} is being restored as {}; finish that first", volume.to_ref(), source.claim_name()));
    }
    if target.name != source.claim_name() {
        if current.is_some() {
            return refuse(format!("{target} exists; --as needs a name that is free"));
        }
        let old: Option<Claim> = cluster.get(&record.claim.to_ref()).await?;
        if old.is_some_and(|old| old.metadata.uid == record.claim.uid) {
            return refuse(format!("{} still holds the volume; restore it under its own name", record.claim.to_ref()));
        }
    }
    for set in sets_making(reader, &target).await? {
        if let Some(lack) = set.origin_of(&target.name).and_then(|(template, _)| shortfall(&template.spec, volume)) {
            return refuse(format!(
                "{} does not fit the claim template of {}, which asks for {lack}; restore it --as another name and \
                 copy the data",
                volume.to_ref(),
                set.to_ref()
            ));
        }
    }

    let in_the_way = current.filter(|claim| is_in_the_way(claim, volume, record));
    let displaced = in_the_way.as_ref().and_then(|claim| displaced_volume(claim, volume));
    let mut steps = Vec::new();
    if let Some(displaced) = displaced {
        let displaced: Option<Volume> = cluster.get(&Kind::Volume.global(displaced)).await?;
        if let Some(displaced) = displaced.as_ref().filter(|displaced| displaced.metadata.is_terminating()) {
            return refuse(format!("{target} is on {}, which is terminating and cannot be kept", displaced.to_ref()));
        }
        steps
            .extend(displaced.map(|displaced| format!("keep the claim's present {} in the trash", displaced.to_ref())));
    }
    steps.extend(home.is_none().then(|| format!("create namespace {namespace}, without its old labels")));
    steps.push(format!("reserve {} for {target}", volume.to_ref()));
    let removal = match &in_the_way {
        Some(claim) => removal::plan_removal(reader, claim, together, options).await?,
        None => RemovalPlan::default(),
    };
    steps.extend(removal.steps);
    steps.push(format!("create {target} on the volume, and set its reclaim policy back to {:?}", record.policy));
    Ok(Plan {
        volume: volume.metadata.name.clone(),
        target,
        steps,
        displaces: displaced.is_some() || removal.keeps,
        neighbours: removal.neighbours,
        makes_namespace: home.is_none(),
        nudged_at: None,
    })
}

impl Plan {
    pub async fn step(&mut self, reader: &Reader, options: &KeepOptions<'_>, goal: Stage) -> Result<Progress, Error> {
        let (cluster, target) = (&reader.cluster, &self.target);
        if self.makes_namespace {
            let made = cluster.create(Kind::Namespace, "", json!({"metadata": {"name": target.namespace}})).await;
            self.makes_namespace = false;
            made?;
            return Ok(Progress::Did(format!("created namespace {}", target.namespace)));
        }
        let Some(Source { volume, mut record, .. }) = Source::read(reader, &self.volume, options).await? else {
            return self.finished_by_another(reader).await;
        };
        if record.restore_target().is_some_and(|other| other != *target) {
            return Err(Error::Refused(format!("someone else is restoring {} under another name", volume.to_ref())));
        }
        let claim: Option<Claim> = cluster.get(target).await?;
        let in_the_way = claim.as_ref().filter(|claim| is_in_the_way(claim, &volume, &record));
        let reason = format!("displaced by the restore of volume {}", self.volume);
        let displacing = KeepOptions { reason: &reason, ..*options };

        // Before the reservation and again before the deletion, for a claim that was bound in between.
        if let Some(claim) = in_the_way.filter(|claim| displaced_volume(claim, &volume).is_some())
            && let Some(kept) = removal::keep_disk(reader, claim, &displacing).await?
        {
            return Ok(kept);
        }

        match (record.state(&volume), in_the_way, &claim) {
            (RecordState::Held | RecordState::Released | RecordState::Reused, ..) => {
                record.restore = Some(Restore { name: target.name.clone(), started_at: Timestamp::now() });
                // Never the UID of a claim that is bound elsewhere: the controller would clear `claimRef`.
                let reservation = json!({"name": target.name, "uid": null, "resourceVersion": null});
                store::save(cluster, &volume, &record, json!({"claimRef": reservation})).await?;
                Ok(Progress::Did(format!("reserved {} for {target}", volume.to_ref())))
            }
            (RecordState::Reserved, ..) if volume.status.phase != "Available" => {
                Ok(Progress::Waiting(format!("{} to be Available", volume.to_ref())))
            }
            _ if goal == Stage::Ready && in_the_way.is_none_or(|claim| claim.metadata.is_terminating()) => {
                Ok(Progress::Finished)
            }
            (_, Some(claim), _) => removal::advance(reader, claim, &displacing).await,
            (_, None, None) => {
                cluster.create(Kind::Claim, &target.namespace, manifest(target, &volume, &record)).await?;
                Ok(Progress::Did(format!("created {target}")))
            }
            (_, None, Some(claim)) if !(claim.is_bound() && volume.is_bound_to(claim)) => {
                // Any write has the controller look at a Pending claim now, rather than in fifteen seconds.
                if self.nudged_at.is_none_or(|at| at.elapsed() > NUDGE_EVERY) {
                    self.nudged_at = Some(Instant::now());
                    let nudge = json!({keys::RESTORED_AT: Timestamp::now()});
                    cluster.annotate::<IgnoredAny>(target, &claim.metadata.uid, nudge).await?;
                }
                Ok(Progress::Waiting(format!("{target} to bind")))
            }
            (_, None, Some(claim)) => {
                let mut annotations = json!(record.claim.annotations);
                annotations[keys::RESTORED_AT] = json!(Timestamp::now());
                let patch = json!({"metadata": {"labels": record.claim.labels, "annotations": annotations}});
                cluster.patch::<IgnoredAny>(Kind::Claim, &claim.metadata, patch).await?;
                for set in sets_making(reader, target).await? {
                    // A set that has just changed is awake already.
                    cluster.wake(&set).await.or_else(|error| if error.is_stale() { Ok(()) } else { Err(error) })?;
                }
                store::put_policy_back(cluster, &volume, &record).await?;
                Ok(Progress::Finished)
            }
        }
    }

    async fn finished_by_another(&self, reader: &Reader) -> Result<Progress, Error> {
        let claim: Option<Claim> = reader.cluster.get(&self.target).await?;
        match claim.is_some_and(|claim| claim.volume() == Some(&self.volume)) {
            true => Ok(Progress::Finished),
            false => Err(Error::Refused(format!("another claim has taken volume {}", self.volume))),
        }
    }
}

/// The old claim, or one made since that is not going to get this volume.
fn is_in_the_way(claim: &Claim, volume: &Volume, record: &Record) -> bool {
    claim.metadata.uid == record.claim.uid
        || claim.metadata.is_terminating()
        || claim.volume().map_or_else(|| shortfall(&claim.spec, volume).is_some(), |name| name != volume.metadata.name)
}

fn displaced_volume<'a>(claim: &'a Claim, volume: &Volume) -> Option<&'a str> {
    claim.volume().filter(|name| *name != volume.metadata.name)
}

pub(super) async fn sets_making(reader: &Reader, claim: &Ref) -> Result<Vec<Workload>, Error> {
    Ok(reader
        .answer(&mut Facts::default(), |facts| Ok(facts.sets_making(claim)?.into_iter().cloned().collect()))
        .await?)
}

/// The saved claim, made to agree with the volume in whatever binding compares.
fn manifest(target: &Ref, volume: &Volume, record: &Record) -> serde_json::Value {
    let mut spec = record.claim.spec.clone();
    spec.volume_name = volume.metadata.name.clone();
    spec.storage_class_name = Some(volume.spec.storage_class_name.clone());
    spec.volume_mode = volume.spec.volume_mode.clone();
    spec.volume_attributes_class_name = volume.spec.volume_attributes_class_name.clone();
    if spec.resources.requests.bytes() > volume.spec.capacity.bytes() {
        spec.resources.requests = volume.spec.capacity.clone();
    }
    let metadata = json!({"name": target.name, "labels": record.claim.labels, "annotations": record.claim.annotations});
    json!({"metadata": metadata, "spec": spec})
}
