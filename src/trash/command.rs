//! Who runs a restore or replace. All three roles take the same steps, and each does the part that it has the rights
//! for.

use serde::de::IgnoredAny;
use serde_json::json;

use crate::cluster::{self, Problem};
use crate::facts::Reader;
use crate::model::{Config, Ref, Volume, Workload, keys};
use crate::policy::upkeep::TrashStep;
use crate::policy::{Facts, Known, each};

/// Is told of each write to a volume: the step, the volume as it was, its claim, and the words for it.
pub type Recorder<'a> = &'a (dyn Fn(TrashStep, &Volume, &Ref, &str) + Sync);

#[derive(Clone, Copy)]
pub enum Role<'a> {
    /// Writes to volumes, claims and pods, and needs no server.
    Administrator,
    /// Deletes, evicts and makes claims and pods, and asks the server for the writes to volumes.
    Team,
    /// Does the writes to volumes that a team has asked for, and waits for the rest.
    Server(Recorder<'a>),
}

/// What a restore or replace works with.
#[derive(Clone, Copy)]
pub struct Command<'a> {
    pub reader: &'a Reader,
    pub config: &'a Config,
    /// Who runs it, or asked for it.
    pub user: &'a str,
    pub role: Role<'a>,
}

impl Command<'_> {
    pub fn is_team(&self) -> bool {
        matches!(self.role, Role::Team)
    }

    pub(super) fn is_server(&self) -> bool {
        matches!(self.role, Role::Server(_))
    }

    /// Records the server's own write. The webhook records anyone else's.
    pub(super) fn record(&self, step: TrashStep, volume: &Volume, claim: &Ref, message: &str) {
        if let Role::Server(record) = self.role {
            record(step, volume, claim, message);
        }
    }

    /// Answers a question, without what the user may not read if the answer can do without it.
    pub(super) async fn ask<T>(&self, question: impl Fn(&Facts) -> Known<T>) -> Result<T, cluster::Error> {
        let mut unread = Vec::new();
        let answer = self.reader.answer_if_allowed(&mut Facts::default(), &mut unread, question).await?;
        let unreadable = || cluster::Error { action: "decide".into(), problem: Problem::Unreadable };
        answer.ok_or_else(|| unread.pop().unwrap_or_else(unreadable))
    }

    /// The StatefulSets, built in or of a known kind, whose claim templates give this name.
    pub(super) async fn sets_making(&self, claim: &Ref) -> Result<Vec<Workload>, cluster::Error> {
        let question = |facts: &Facts| {
            let sets = each([facts.sets_making(claim), facts.resources_naming(claim)])?.into_iter().flatten();
            Ok(sets.filter(|set| set.ordinal_of(&claim.name).is_some()).cloned().collect())
        };
        self.ask(question).await
    }

    /// Has Kubernetes' own controller look at those sets again. A team may not write to a status, and annotates.
    pub(super) async fn wake_sets_making(&self, claim: &Ref) -> Result<(), cluster::Error> {
        let cluster = &self.reader.cluster;
        let sets: Vec<Workload> =
            self.ask(|facts| Ok(facts.sets_making(claim)?.into_iter().cloned().collect())).await?;
        for set in sets {
            let note = json!({keys::WOKEN_AT: cluster.now()});
            let woken = match self.role {
                Role::Team => cluster.annotate::<IgnoredAny>(&set.to_ref(), &set.metadata.uid, note).await.map(drop),
                _ => cluster.wake(&set).await,
            };
            // A set that has just changed is awake already.
            woken.or_else(|error| if error.is_stale() { Ok(()) } else { Err(error) })?;
        }
        Ok(())
    }
}
