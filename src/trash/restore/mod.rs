//! Reads what the planner of restores needs, and carries out its plan.

mod cancel;
mod disk;
mod handover;
mod namespace;
mod operators;
mod rehearsal;
mod search;
pub mod sequel;

use std::collections::BTreeMap;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};

pub use self::cancel::Cancellation;
pub use self::disk::Restore;
pub use self::search::{Found, Search};
use super::{Error, Progress, Sources, Trash};
use crate::model::units::after;
use crate::model::{PartialObject, Ref, keys};
use crate::policy::restore::{Goal, Pass, Plan, Source, Stage};

/// How many claims are worked on side by side.
const AT_ONCE: usize = 16;

/// The chosen volumes, by the claim that each is restored as.
pub type Chosen = BTreeMap<Ref, Source>;

/// Receives the progress of a restore.
pub(crate) trait Runner {
    type Error;

    /// Takes steps until one says that it is finished.
    async fn drive(&self, step: impl AsyncFnMut() -> Result<Progress, Error>) -> Result<(), Self::Error>;

    /// How long a step may wait for something that it can do without.
    fn patience(&self) -> Duration;

    fn on_restored(&self, restore: &Restore);
}

impl Trash<'_> {
    /// Plans a restore, and checks that the user could carry it out. `all` are the volumes that could be in its way.
    pub async fn plan_restore(self, chosen: &Chosen, all: &Sources) -> Result<Plan, Error> {
        rehearsal::check_permissions(self, chosen.keys().map(|claim| claim.namespace.as_str()).collect()).await?;
        chosen.iter().try_for_each(|(target, source)| all.check_no_rival(source, target))?;
        let plan = self.reader.ask_if_allowed(|facts| Plan::new(facts, chosen, self.context(None))).await??;
        rehearsal::rehearse(self, &plan).await?;
        Ok(plan)
    }

    pub(crate) async fn carry_out<R: Runner>(self, plan: &Plan, runner: &R) -> Result<(), R::Error> {
        let result = self.take_passes(plan, runner).await;
        for Goal { target, pinned_pod, .. } in plan.disks.iter().map(|disk| &disk.goal).filter(|_| result.is_err()) {
            for object in [target].into_iter().chain(pinned_pod) {
                // The user is told why the restore stopped, and the next run or the server sees to the rest.
                self.release_if_live(object).await.ok();
            }
        }
        result
    }

    /// Takes the restore's finalizer off an object that it did not get as far as to delete.
    async fn release_if_live(self, object: &Ref) -> Result<(), Error> {
        let found = self.reader.cluster.get::<PartialObject>(object).await?.map(|found| found.metadata);
        if let Some(meta) = found.filter(|meta| meta.has_finalizer(keys::RESTORING) && !meta.is_terminating()) {
            self.reader.cluster.set_finalizer(object.kind, &meta, keys::RESTORING, false).await?;
        }
        Ok(())
    }

    async fn take_passes<R: Runner>(self, plan: &Plan, runner: &R) -> Result<(), R::Error> {
        let mut restores: Vec<Restore> = plan.disks.iter().map(Restore::new).collect();
        let advance = async |restore: &mut Restore, stage: Stage| {
            runner.drive(async || restore.step(self, stage, runner.patience()).await).await?;
            (stage == Stage::Restored).then(|| runner.on_restored(restore));
            Ok(())
        };
        for pass in plan.passes(self.authority(), after(self.reader.cluster.now(), runner.patience() * 10)) {
            match pass {
                Pass::Namespaces => {
                    for namespace in &plan.namespaces {
                        runner.drive(async || namespace::step(self, namespace).await).await?;
                    }
                }
                Pass::Secrets => {
                    for step in plan.secrets.iter().filter(|step| step.writes()) {
                        runner.drive(async || self.put_secret_back(step).await.map(|_| Progress::Finished)).await?;
                    }
                }
                Pass::Disks(stage, disks) => {
                    let picked =
                        restores.iter_mut().enumerate().filter(|(index, _)| disks.binary_search(index).is_ok());
                    let picked = stream::iter(picked).map(Ok);
                    picked.try_for_each_concurrent(AT_ONCE, |(_, restore)| advance(restore, stage)).await?;
                }
            }
        }
        Ok(())
    }
}
