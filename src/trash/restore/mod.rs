//! Reads what the planner of restores needs, and takes the steps of its plan.

mod cancel;
mod disk;
mod handover;
pub mod namespace;
mod operators;
mod rehearsal;
mod search;
pub mod sequel;

use std::collections::BTreeMap;

pub use self::cancel::Cancellation;
pub use self::disk::Restore;
pub use self::search::{Found, Search};
use super::{Error, Sources, Trash};
use crate::model::{PartialObject, Ref, keys};
use crate::policy::restore::{Plan, Source};

/// How many claims are worked on side by side.
pub const AT_ONCE: usize = 16;

/// The chosen volumes, by the claim that each is restored as.
pub type Chosen = BTreeMap<Ref, Source>;

impl Trash<'_> {
    /// Plans a restore, and checks that the user could carry it out. `all` are the volumes that could be in its way.
    pub async fn plan_restore(self, chosen: &Chosen, all: &Sources) -> Result<Plan, Error> {
        rehearsal::check_permissions(self, chosen.keys().map(|claim| claim.namespace.as_str()).collect()).await?;
        chosen.iter().try_for_each(|(target, source)| all.check_no_rival(source, target))?;
        let plan = self.reader.ask_if_allowed(|facts| Plan::new(facts, chosen, self.context(None))).await??;
        rehearsal::rehearse(self, &plan).await?;
        Ok(plan)
    }

    /// Takes the restore's finalizer off an object that it did not get as far as to delete.
    pub async fn release_if_live(self, object: &Ref) -> Result<(), Error> {
        let found = self.reader.cluster.get::<PartialObject>(object).await?.map(|found| found.metadata);
        if let Some(meta) = found.filter(|meta| meta.has_finalizer(keys::RESTORING) && !meta.is_terminating()) {
            self.reader.cluster.set_finalizer(object.kind, &meta, keys::RESTORING, false).await?;
        }
        Ok(())
    }
}
