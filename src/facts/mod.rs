//! Answers the policy's questions by making the reads that they ask for. Shared by admission, repair and the
//! command line.

mod kept;
mod mirrored;
mod packed;
mod reads;
mod snapshot;
mod volumes;

use std::sync::Arc;

use futures::{StreamExt, stream};
use itertools::Either;
use itertools::Itertools;

pub use self::mirrored::{Carried, Live, VolumeSummary, WantedView};
pub use self::packed::Packed;
use self::reads::SharedLists;
pub use self::reads::{TEMPLATED, UNFINISHED};
pub use self::snapshot::Snapshot;
use crate::cluster::{Cluster, Error, Mirror, Problem, Query, if_allowed};
use crate::model::{Config, Kind};
use crate::policy::{Facts, Known, Missing, Need, Object, Users};

/// The most reads at once for one question. It keeps a wide one from queueing ahead of everyone else's reads.
const READS_PER_QUESTION: usize = 16;

#[derive(Clone)]
pub struct Reader {
    pub cluster: Cluster,
    /// Only the server fills it.
    pub volumes: Arc<Mirror<VolumeSummary>>,
    lists: Arc<SharedLists>,
    kinds: &'static [Kind],
    snapshot: Option<Arc<Snapshot>>,
    /// The namespace whose KeptVolumes stand in for volumes that may not be read.
    views: Option<Arc<str>>,
}

/// Needs that one read supplies.
type Batch = Vec<Need>;
/// Says whether a failed read ends the question.
type OnError<'a> = &'a mut (dyn FnMut(&[Need], Error) -> Result<(), Error> + Send);

impl Reader {
    pub fn new(cluster: Cluster) -> Self {
        let volumes = Mirror::new(Query::new(Kind::Volume, "")).into();
        Self { cluster, volumes, lists: Arc::default(), kinds: &[], snapshot: None, views: None }
    }

    /// The same reader, which also reads the config's known kinds. Call it once in a process.
    pub fn knowing(self, config: &Config) -> Self {
        Self { kinds: Kind::known_with(&config.workloads), ..self }
    }

    pub fn kinds(&self) -> &'static [Kind] {
        self.kinds
    }

    /// A reader that shares this one's lists, with another deadline or other slots for its calls.
    pub fn with(&self, cluster: Cluster) -> Self {
        let (volumes, lists, views) = (self.volumes.clone(), self.lists.clone(), self.views.clone());
        Self { cluster, volumes, lists, kinds: self.kinds, snapshot: None, views }
    }

    /// The same reader, for many calls that must not delay anyone else's.
    pub fn bulk(&self) -> Self {
        self.with(self.cluster.bulk())
    }

    /// The same reader, for a report that must not stop at an object which cannot be decoded.
    pub fn lenient(&self) -> Self {
        self.with(self.cluster.lenient())
    }

    /// A reader that reads only what the snapshot cannot tell.
    pub fn over(&self, snapshot: Arc<Snapshot>) -> Self {
        Self { snapshot: Some(snapshot), ..self.clone() }
    }

    /// As [`Self::answer`], starting from no facts.
    pub async fn ask<T>(&self, question: impl Fn(&Facts) -> Known<T>) -> Result<T, Error> {
        self.answer(&mut Facts::default(), question).await
    }

    /// Asks `question`, reads what it lacks, and asks again, until it has an answer or a read fails.
    pub async fn answer<T>(&self, facts: &mut Facts, question: impl Fn(&Facts) -> Known<T>) -> Result<T, Error> {
        self.answer_or(facts, question, &mut strictly).await?.ok_or_else(unreadable)
    }

    /// As [`Self::answer`], but goes on without what the user may not read, and notes that in `unread`.
    /// None if the answer cannot do without it.
    pub async fn answer_if_allowed<T>(
        &self,
        facts: &mut Facts,
        unread: &mut Vec<Error>,
        question: impl Fn(&Facts) -> Known<T>,
    ) -> Result<Option<T>, Error> {
        self.answer_or(facts, question, &mut |_, error| note_if_forbidden::<()>(Err(error), unread).map(drop)).await
    }

    /// As [`Self::ask`], without what the user may not read if the answer can do without it.
    pub async fn ask_if_allowed<T>(&self, question: impl Fn(&Facts) -> Known<T>) -> Result<T, Error> {
        self.ask_further(&mut Facts::default(), question).await
    }

    /// As [`Self::ask_if_allowed`], starting from what earlier questions have read.
    pub async fn ask_further<T>(&self, facts: &mut Facts, question: impl Fn(&Facts) -> Known<T>) -> Result<T, Error> {
        let mut unread = Vec::new();
        let answer = self.answer_if_allowed(facts, &mut unread, question).await?;
        answer.ok_or_else(|| unread.pop().unwrap_or_else(unreadable))
    }

    /// As [`Self::answer`], but goes on without whatever cannot be read. Also says whether a read failed.
    pub async fn answer_despite_errors<T>(
        &self,
        facts: &mut Facts,
        question: impl Fn(&Facts) -> Known<T>,
    ) -> (Option<T>, bool) {
        let mut has_failed = false;
        let note = &mut |batch: &[Need], error: Error| {
            has_failed |=
                strictly(batch, error).inspect_err(|error| tracing::warn!("{error}; going on without it")).is_err();
            Ok(())
        };
        (self.answer_or(facts, question, note).await.unwrap_or_default(), has_failed)
    }

    /// None if the answer rests on a read that failed, and that `on_error` let pass.
    async fn answer_or<T>(
        &self,
        facts: &mut Facts,
        question: impl Fn(&Facts) -> Known<T>,
        on_error: OnError<'_>,
    ) -> Result<Option<T>, Error> {
        facts.kinds = self.kinds;
        loop {
            match question(facts) {
                Err(Missing::Reads(needs)) => self.supply(facts, needs, on_error).await?,
                answer => return Ok(answer.ok()),
            }
        }
    }

    async fn supply(&self, facts: &mut Facts, needs: Vec<Need>, on_error: OnError<'_>) -> Result<(), Error> {
        let mut learn = |batch: Batch, result: Result<Vec<Vec<Object>>, Error>| {
            match result {
                Ok(answers) => batch.into_iter().zip(answers).for_each(|(need, objects)| facts.learn(need, objects)),
                Err(error) => {
                    on_error(&batch, error)?;
                    batch.into_iter().for_each(|need| facts.give_up(need));
                }
            }
            Ok(())
        };
        // A pod with one claim, which is most reviews, takes the short way.
        if needs.len() == 1 {
            let result = self.read(&needs).await;
            return learn(needs, result);
        }
        let reads = stream::iter(batches(needs)).map(|batch| async move {
            let result = self.read(&batch).await;
            (batch, result)
        });
        let mut reads = reads.buffer_unordered(READS_PER_QUESTION);
        while let Some((batch, result)) = reads.next().await {
            learn(batch, result)?;
        }
        Ok(())
    }
}

fn unreadable() -> Error {
    Error::new("decide", Problem::Unreadable)
}

/// Passes on any error but one: a known kind that may not be read counts as an unknown kind.
fn strictly(batch: &[Need], error: Error) -> Result<(), Error> {
    let kind = match batch.first() {
        Some(Need::Object(object) | Need::Again(object)) => object.kind,
        Some(Need::Users(Users::Custom(kind), _) | Need::Every(kind, _)) => *kind,
        _ => return Err(error),
    };
    if kind.custom().is_none() || !error.is_forbidden() {
        return Err(error);
    }
    tracing::warn!("{error}; if the chart should grant that, give the kind's plural in config.workloads");
    Ok(())
}

/// Turns a missing permission into None, and keeps one for each kind of read in `unread`.
pub fn note_if_forbidden<T>(result: Result<T, Error>, unread: &mut Vec<Error>) -> Result<Option<T>, Error> {
    let is_news = |error: &&Error| error.is_forbidden() && unread.iter().all(|known| known.needed != error.needed);
    unread.extend(result.as_ref().err().filter(is_news).cloned());
    if_allowed(result)
}

/// Groups needs by the read that supplies them. One list serves every claim of a namespace.
fn batches(needs: Vec<Need>) -> Vec<Batch> {
    let (lists, singles): (Vec<_>, Vec<_>) = needs.into_iter().unique().partition_map(|need| match &need {
        Need::Users(users, claim) => Either::Left(((Some(*users), claim.namespace.clone()), need)),
        Need::Kept(claim) => Either::Left(((None, claim.namespace.clone()), need)),
        _ => Either::Right(vec![need]),
    });
    lists.into_iter().into_group_map().into_values().chain(singles).collect()
}
