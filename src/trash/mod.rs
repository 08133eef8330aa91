//! The way back: keeping a deleted claim's volume, expiring it, and restoring it.

mod cap;
mod keep;
mod obstacles;
mod permissions;
mod reconcile;
mod removal;
pub mod replace;
pub mod restore;
pub mod sharing;
mod source;
pub mod store;

pub use self::keep::{KeepOptions, Occasion, keep};
pub use self::reconcile::{Reconciled, reconcile};
pub use self::source::{Source, Sources};
use crate::cluster::{self, Problem};
use crate::facts::Reader;
use crate::model::{Config, Ref, Workload};
use crate::policy::{Facts, Known, each};

/// What a restore or replace works with.
#[derive(Clone, Copy)]
pub struct Command<'a> {
    pub reader: &'a Reader,
    pub config: &'a Config,
    /// Who runs it.
    pub user: &'a str,
}

impl Command<'_> {
    /// Answers a question, without what the user may not read if the answer can do without it.
    async fn ask<T>(&self, question: impl Fn(&Facts) -> Known<T>) -> Result<T, cluster::Error> {
        let mut unread = Vec::new();
        let answer = self.reader.answer_if_allowed(&mut Facts::default(), &mut unread, question).await?;
        let unreadable = || cluster::Error { action: "decide".into(), problem: Problem::Unreadable };
        answer.ok_or_else(|| unread.pop().unwrap_or_else(unreadable))
    }

    /// The StatefulSets, built in or of a known kind, whose claim templates give this name.
    async fn sets_making(&self, claim: &Ref) -> Result<Vec<Workload>, cluster::Error> {
        let question = |facts: &Facts| {
            let sets = each([facts.sets_making(claim), facts.resources_naming(claim)])?.into_iter().flatten();
            Ok(sets.filter(|set| set.ordinal_of(&claim.name).is_some()).cloned().collect())
        };
        self.ask(question).await
    }

    /// Has the controllers of those sets look at them again. Only Kubernetes' own needs that.
    async fn wake_sets_making(&self, claim: &Ref) -> Result<(), cluster::Error> {
        let sets: Vec<Workload> =
            self.ask(|facts| Ok(facts.sets_making(claim)?.into_iter().cloned().collect())).await?;
        for set in sets {
            // A set that has just changed is awake already.
            self.reader.cluster.wake(&set).await.or_else(|error| if error.is_stale() { Ok(()) } else { Err(error) })?;
        }
        Ok(())
    }
}

/// Why a restore or replace stopped.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Cluster(#[from] cluster::Error),
    #[error("{0}")]
    Refused(String),
}

/// What a restore or replace has just done, or is waiting for.
pub enum Progress {
    Did(String),
    Waiting(String),
    Finished,
}
