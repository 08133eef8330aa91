//! Takes the step that the planner has chosen, asks for it, or waits for it: whichever the user's role allows.

use serde_json::json;

use super::{Error, Progress, Refusal, Role, Trash, asking};
use crate::cluster::{self, unless};
use crate::model::disk_request::{LIFETIME, Purpose, Spec};
use crate::model::{Claim, Kind, Meta, Ref, Workload, keys};
use crate::policy::approval;
use crate::policy::restore::{Removal, Step};
use crate::policy::trash::Occasion;
use crate::policy::trash::fate::{self, Disk, Fate, Loss};

impl Trash<'_> {
    pub fn is_team(self) -> bool {
        matches!(self.role, Role::Team)
    }

    /// What the user has to wait for, if their role leaves this step to someone else. Only the server and an
    /// administrator write to volumes, and the server deletes and creates nothing.
    pub(super) fn awaits(self, step: &Step, target: &Ref) -> Option<String> {
        let to_go = |claim: &Ref| format!("{claim} to go: stop its pods, and delete it");
        Some(match (self.role, step) {
            (Role::Team, Step::Keep(disk, _)) if disk.occasion == Occasion::Displacement => {
                format!("Holdfast to keep {disk}")
            }
            (Role::Team, Step::RecordRestore(_)) => format!("Holdfast to take up the request for {target}"),
            (Role::Team, Step::Assign(_) | Step::Bind(..)) => format!("Holdfast to bind {target}"),
            (Role::Team, Step::Finish(_)) => format!("Holdfast to finish the restore of {target}"),
            (Role::Server(..), Step::CreateClaim) => format!("{target} to be made: apply its manifest"),
            (Role::Server(..), Step::Delete(claim, _) | Step::FreeClaim(claim)) => to_go(&claim.to_ref()),
            (Role::Server(..), Step::Evict(_, claim) | Step::DeletePod(_, claim)) => to_go(claim),
            (Role::Server(..), Step::Hold(..) | Step::Release(Kind::Claim, _)) => to_go(target),
            (Role::Server(..), Step::Release(kind, meta)) => {
                format!("`holdfast restore` to let {} go", meta.to_ref(*kind))
            }
            _ => return None,
        })
    }

    /// Takes a step that needs to know nothing of the restore or replace that it belongs to.
    pub async fn take(self, step: Step) -> Result<Progress, Error> {
        let cluster = &self.reader.cluster;
        Ok(Progress::Did(match step {
            Step::Keep(disk, reason) if self.is_team() => {
                let Meta { namespace, name, uid, .. } = disk.claim.metadata.clone();
                let purpose = if disk.occasion == Occasion::Replace { Purpose::Replace } else { Purpose::Restore };
                asking::request(cluster, &namespace, Spec::Keep { claim: name, uid, purpose, reason }, LIFETIME)
                    .await?;
                format!("had Holdfast keep volume {} in the trash", disk.volume_name())
            }
            Step::Keep(disk, reason) => {
                let mut disks = [*disk];
                self.keep(&mut disks, &reason).await?;
                match &disks[0] {
                    disk @ Disk { fate: Fate::Destroyed(loss), .. } => {
                        return Err(Refusal::NotKept(disk.to_string(), loss.clone()).into());
                    }
                    disk => format!("kept volume {} in the trash", disk.volume_name()),
                }
            }
            Step::Nudge(claim) => {
                let note = json!({keys::RESTORED_AT: cluster.now()});
                cluster.annotate(&claim.to_ref(), &claim.metadata.uid, note).await?;
                return Ok(Progress::Waiting(format!("{} to bind", claim.to_ref())));
            }
            Step::Delete(claim, reason) => {
                cluster.approve(&claim.to_ref(), &claim.metadata.uid, Some(&reason)).await?;
                if let Err(error) = cluster.delete(&claim.to_ref(), &claim.metadata.uid, false).await {
                    cluster.annotate(&claim.to_ref(), &claim.metadata.uid, approval::withdrawn()).await?;
                    return Err(error.into());
                }
                format!("deleted {}", claim.to_ref())
            }
            Step::Evict(pod, _) => match (cluster.evict(&pod.to_ref(), &pod.metadata.uid, false).await, pod.to_ref()) {
                (Ok(()), pod) => format!("evicted {pod}"),
                (Err(error), pod) => {
                    let budget = error.problem.disruption_budget().ok_or_else(|| error.clone())?;
                    return Ok(Progress::Waiting(format!("disruption budget {budget} to let {pod} go")));
                }
            },
            Step::DeletePod(pod, _) => {
                cluster.delete(&pod.to_ref(), &pod.metadata.uid, false).await?;
                format!("deleted {}", pod.to_ref())
            }
            Step::Hold(kind, object) => {
                cluster.set_finalizer(kind, &object, keys::RESTORING, true).await?;
                let until = if kind == Kind::Claim { " until its siblings have stopped" } else { "" };
                format!("held {}{until}", object.to_ref(kind))
            }
            Step::Release(kind, object) => {
                cluster.set_finalizer(kind, &object, keys::RESTORING, false).await?;
                format!("let {} go", object.to_ref(kind))
            }
            Step::FreeClaim(claim) => {
                let approved =
                    cluster.approve(&claim.to_ref(), &claim.metadata.uid, Some("its pod has stopped")).await?;
                cluster.set_finalizer(Kind::Claim, &approved, keys::CLAIM_PROTECTION, false).await?;
                format!("freed {} from its stopped pod", claim.to_ref())
            }
            Step::Wait(what) => return Ok(Progress::Waiting(what)),
            Step::Refuse(why) | Step::Yield(why) => return Err(why.into()),
            Step::Done
            | Step::RecordRestore(_)
            | Step::Reserve(_)
            | Step::Assign(_)
            | Step::Bind(..)
            | Step::CreateClaim
            | Step::Finish(_) => {
                return Ok(Progress::Finished);
            }
        }))
    }

    /// Takes the step that puts a claim's disk in the trash, unless it is there.
    pub async fn keep_disk(self, claim: &Claim, occasion: Occasion, reason: &str) -> Result<Progress, Error> {
        let (config, now) = (self.config, self.reader.cluster.now());
        if matches!(self.role, Role::Server(..)) {
            let disk = self.reader.ask(|facts| fate::disk_of(facts, claim, Occasion::Deletion, config, now)).await?;
            if let Some(disk) = disk.filter(|disk| disk.fate == Fate::Destroyed(Loss::Purged)) {
                return Err(Refusal::Purged(disk.to_string()).into());
            }
        }
        let step = self
            .reader
            .ask_if_allowed(|facts| Removal { claim, context: self.context(None) }.keep(facts, occasion, reason))
            .await?;
        self.take(step.unwrap_or(Step::Done)).await
    }

    /// Has the controller look again at the StatefulSets that make this claim. A team may not write to a status.
    pub(super) async fn wake_sets_making(self, claim: &Ref) -> Result<(), Error> {
        let cluster = &self.reader.cluster;
        let sets: Vec<Workload> =
            self.reader.ask_if_allowed(|facts| Ok(facts.sets_making(claim)?.into_iter().cloned().collect())).await?;
        for set in sets {
            let note = json!({keys::WOKEN_AT: cluster.now()});
            let woken = match self.role {
                Role::Team => cluster.annotate(&set.to_ref(), &set.metadata.uid, note).await.map(drop),
                _ => cluster.wake(&set).await,
            };
            // A set that has just changed is awake already.
            unless(cluster::Error::is_stale, woken)?;
        }
        Ok(())
    }
}
