//! Takes the steps of one disk's restore.

use std::time::Duration;

use serde_json::json;
use tokio::time::Instant;

use super::operators;
use crate::model::kept_volume::Ask;
use crate::model::record::Driver;
use crate::model::{Claim, KeptVolume, Kind, Ref, Volume, keys};
use crate::policy::Facts;
use crate::policy::hazards::claims::orphan_note;
use crate::policy::restore::{DiskPlan, Goal, Planner, Source, Stage, Step};
use crate::policy::trash::Occasion;
use crate::policy::trash::lifecycle::Event;
use crate::trash::asking::{self, TeamRequest};
use crate::trash::{Error, Progress, Refusal, Role, Sources, Trash, twin};

/// How long one step waits to hear that no KeptVolume is late.
const SHOWN_WITHIN: Duration = Duration::from_secs(10);

/// A restore under way.
pub struct Restore {
    pub volume: String,
    pub goal: Goal,
    /// Set at the end, if the claim was bound to this volume while a provisioner was making it another.
    pub orphan_note: Option<String>,
    began_at: Option<Instant>,
    /// The claim that the volume was kept for.
    origin: Ref,
    request: TeamRequest,
    /// What the next step need not read again. A team's restore ends with its namespace, so it reads that once.
    known: Facts,
}

impl Trash<'_> {
    /// For the server. Takes the steps of a restore that need no command, until it is finished or has to wait. `facts`
    /// were read after the volume.
    pub async fn carry_on(
        self,
        volume: &Volume,
        target: &Ref,
        mut facts: Facts,
        patience: Duration,
    ) -> Result<Progress, Error> {
        let source = self.source_for(target, volume.clone(), &mut facts).await?;
        let source = source.ok_or(Refusal::ClaimIsLive)?;
        let is_begun = source.record.restore_target().as_ref() == Some(target);
        if !is_begun {
            Sources::restoring_as(self, target).await?.check_no_rival(&source, target)?;
        }
        let plan = |facts: &Facts| match is_begun {
            true => DiskPlan::resume(facts, &source, target, facts.claim(target)?),
            false => DiskPlan::new(facts, &source, target, &[], self.context(None)),
        };
        let mut restore = Restore::new(&self.reader.ask_further(&mut facts, plan).await??);
        let mut progress = restore.step_from(self, &source, facts, None, Stage::Restored, patience).await?;
        while let Progress::Did(_) = progress {
            progress = restore.step(self, Stage::Restored, patience).await?;
        }
        Ok(progress)
    }
}

impl Restore {
    pub fn new(DiskPlan { source, goal, .. }: &DiskPlan) -> Self {
        let (orphan_note, began_at, request, known) = Default::default();
        let (volume, origin) = (source.volume.metadata.name.clone(), source.record.claim.to_ref());
        Self { volume, goal: goal.clone(), orphan_note, began_at, origin, request, known }
    }

    /// Takes one step towards `stage`. A disk that is being made for the claim in the way is awaited for `patience`.
    pub async fn step(&mut self, trash: Trash<'_>, stage: Stage, patience: Duration) -> Result<Progress, Error> {
        if stage == Stage::Asked && self.request.is_made() {
            return Ok(Progress::Finished);
        }
        let (reader, name) = (trash.reader, &self.volume);
        let (volume, view) = if trash.is_team() {
            let object = Kind::KeptVolume.named(&self.goal.target.namespace, name);
            let view: Option<KeptVolume> = reader.cluster.get(&object).await?;
            // A team sees a volume only for as long as it has a KeptVolume.
            let Some(volume) = view.as_ref().and_then(|view| view.status.view.volume()) else {
                return self.without_view(trash).await;
            };
            (volume, view)
        } else {
            (reader.volume(name).await?.ok_or_else(|| Refusal::Missing(Kind::Volume.global(name)))?, None)
        };
        let mut facts = std::mem::take(&mut self.known);
        let Some(source) = trash.source_for(&self.goal.target, volume, &mut facts).await? else {
            return self.has_left_the_trash(trash).await;
        };
        self.step_from(trash, &source, facts, view, stage, patience).await
    }

    /// Takes one step from what has been read. `facts` were read after the source's volume. A team makes its requests
    /// through `view`.
    async fn step_from(
        &mut self,
        trash: Trash<'_>,
        source: &Source,
        mut facts: Facts,
        view: Option<KeptVolume>,
        stage: Stage,
        patience: Duration,
    ) -> Result<Progress, Error> {
        let (cluster, target) = (&trash.reader.cluster, self.goal.target.clone());
        let is_patient = self.began_at.get_or_insert_with(Instant::now).elapsed() < patience;
        let (goal, driver, context) = (&self.goal, &trash.driver(), trash.context(None));
        let next = |facts: &Facts| {
            let occupant = facts.claim(&target)?;
            Planner { goal, source, occupant, driver, is_patient, context }.next(facts, stage)
        };
        let step = trash.reader.ask_further(&mut facts, next).await?;
        if *driver != Driver::Administrator {
            self.known = facts.only(&Kind::Namespace.global(&target.namespace));
        }
        let is_claim_first = matches!(step, Step::CreateClaim) && source.record.restore.is_none();
        if let Step::Finish(claim) = &step {
            self.orphan_note = claim.metadata.annotation(keys::ASKED_PROVISIONER).map(|_| orphan_note(claim));
        }
        if let Some(view) = view.filter(|_| !is_claim_first) {
            let ask = Ask { restore_as: Some(target.name.clone()), ..Ask::default() };
            if let Some(progress) = self.request.ask(cluster, view, &ask).await? {
                return Ok(progress);
            }
        }
        match trash.awaits(&step, &target) {
            Some(_) if is_claim_first => Err(Refusal::NeedsClaimFirst.into()),
            Some(what) => Ok(Progress::Waiting(what)),
            None => self.take(trash, step, source).await,
        }
    }

    async fn take(&mut self, trash: Trash<'_>, step: Step, source: &Source) -> Result<Progress, Error> {
        let (cluster, volume, target) = (&trash.reader.cluster, &source.volume, &self.goal.target);
        match step {
            Step::RecordRestore(record) => {
                trash.apply(volume, Event::RecordRestore(&record)).await?;
                Ok(Progress::Did(format!("stopped the clock of {}", volume.to_ref())))
            }
            Step::Reserve(record) => {
                match volume.metadata.is_terminating() {
                    true => self.volume = twin::move_disk(trash, source, &record).await?,
                    false => drop(trash.apply(volume, Event::Reserve(&record)).await?),
                }
                Ok(Progress::Did(format!("reserved volume {} for {target}", self.volume)))
            }
            Step::Assign(claim) => {
                cluster.patch(Kind::Claim, &claim.metadata, json!({"spec": {"volumeName": self.volume}})).await?;
                Ok(Progress::Did(format!("gave {target} the name of {}", volume.to_ref())))
            }
            Step::Bind(record, claim) => {
                trash.serve_secrets_of(source, &claim).await?;
                trash.apply(volume, Event::Bind(&record, &claim.metadata.uid)).await?;
                trash.take(Step::Nudge(claim)).await
            }
            Step::CreateClaim => {
                let mut metadata = operators::metadata(trash, source, target, None).await?;
                metadata["name"] = json!(target.name);
                let claim = json!({"metadata": metadata, "spec": source.claim_spec()});
                cluster.create(Kind::Claim, &target.namespace, claim).await?;
                Ok(Progress::Did(format!("created {target}")))
            }
            Step::Finish(claim) => {
                // A claim that came back by itself is just as its deployer has declared it.
                let mut metadata = match source.record.is_restoring_by_itself() {
                    true => {
                        ask_for_whole_size(trash, source, &claim).await?;
                        json!({})
                    }
                    false => operators::metadata(trash, source, target, Some(&claim)).await?,
                };
                metadata["annotations"][keys::RESTORED_AT] = json!(cluster.now());
                metadata["annotations"][keys::UNDID] = json!(source.record.kept_at);
                // Whoever made the claim has given it owners of their own.
                if let Some(metadata) = metadata.as_object_mut().filter(|_| !claim.metadata.owner_references.is_empty())
                {
                    metadata.remove("ownerReferences");
                }
                let (patch, own) = (json!({"metadata": metadata}), json!({"f:spec": {"f:volumeName": {}}}));
                cluster.patch_unowned(target, &claim.metadata.uid, patch, &own).await?;
                trash.wake_sets_making(target).await?;
                trash.apply(volume, Event::Finish).await.map(|_| Progress::Finished)
            }
            // The server withdraws a team's reservation whenever it refuses the request.
            Step::Yield(why) if matches!(trash.role, Role::Administrator) => {
                trash.apply(volume, Event::Withdraw(trash.authority())).await?;
                Err(why.into())
            }
            step => trash.take(step).await,
        }
    }

    /// A team's step while the volume has no KeptVolume: it has yet to be kept, is late, or has left the trash.
    async fn without_view(&self, trash: Trash<'_>) -> Result<Progress, Error> {
        let cluster = &trash.reader.cluster;
        let awaited = Ok(Progress::Waiting(format!("Holdfast to show volume {}", self.volume)));
        let claim = cluster.get::<Claim>(&self.origin).await?.filter(|claim| claim.volume() == Some(&self.volume));
        match claim {
            Some(claim) if claim.metadata.is_terminating() => {
                return match trash.keep_disk(&claim, Occasion::Restore, "rescued by restore").await? {
                    Progress::Finished => awaited,
                    progress => Ok(progress),
                };
            }
            Some(claim) if claim.is_bound() && self.origin == self.goal.target && is_finished(&claim) => {
                return Ok(Progress::Finished);
            }
            _ => {}
        }
        let view = Kind::KeptVolume.named(&self.origin.namespace, &self.volume);
        let is_late = !asking::is_all_shown(cluster, &view.namespace, SHOWN_WITHIN).await?;
        match (is_late && cluster.live_namespace(&view.namespace).await?.is_some()) || cluster.exists(&view).await? {
            true => awaited,
            false => self.has_left_the_trash(trash).await,
        }
    }

    /// Handles a volume that is no longer in the trash. That is how a restore ends when someone else has finished it.
    async fn has_left_the_trash(&self, trash: Trash<'_>) -> Result<Progress, Error> {
        let claim: Option<Claim> = trash.reader.cluster.get(&self.goal.target).await?;
        let is_restored =
            |claim: Claim| claim.volume() == Some(&self.volume) && claim.is_bound() && !claim.metadata.is_terminating();
        match claim.is_some_and(is_restored) {
            true => Ok(Progress::Finished),
            false => Err(Refusal::LeftTheTrash(self.volume.clone()).into()),
        }
    }
}

/// Raises the request of a claim that came back smaller than its disk, so that its namespace's quota counts all of it.
/// If the quota or anything else refuses that, the claim stays as it is.
async fn ask_for_whole_size(trash: Trash<'_>, source: &Source, claim: &Claim) -> Result<(), Error> {
    let size = source.record.size_on(&source.volume);
    if claim.spec.resources.requests.bytes() >= size.bytes() {
        return Ok(());
    }
    let patch = json!({"spec": {"resources": {"requests": size}}});
    match trash.reader.cluster.patch(Kind::Claim, &claim.metadata, patch).await {
        Err(error) if matches!(error.problem.code(), Some(400 | 403 | 422)) => tracing::info!("{error}"),
        result => drop(result?),
    }
    Ok(())
}

/// Whether a restore has given the claim its metadata, which is its last step but one.
fn is_finished(claim: &Claim) -> bool {
    claim.metadata.annotation(keys::UNDID).is_some()
}
