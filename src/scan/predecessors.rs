//! The part of a scan that finds the claims which an application may have left behind for newer ones.

use std::collections::HashMap;

use jiff::Timestamp;

use super::Scan;
use crate::cluster::Error;
use crate::model::text::digest;
use crate::model::{Claim, Kind, WorkloadNote};
use crate::policy::hazards::predecessor::{self, is_recent};

/// How many suspects share their facts, which hold their namespaces' claims.
const AT_ONCE: usize = 200;

#[derive(Default)]
pub struct Predecessors {
    /// By a digest of a namespace and a release: when its newest claim was made.
    newest: HashMap<u64, Timestamp>,
    candidates: Vec<Candidate>,
}

struct Candidate {
    /// With its namespace.
    name: Box<str>,
    /// Its release, and when it was made. None if its workload has just been deleted.
    release: Option<(u64, Timestamp)>,
}

impl Predecessors {
    /// `has_set` says that a StatefulSet makes claims of its name, so that it is not unused.
    pub fn see(&mut self, claim: &Claim, has_set: bool, now: Timestamp) {
        let (meta, made_at) = (&claim.metadata, claim.metadata.creation_timestamp.unwrap_or_default());
        let release = meta.releases().pop_first().map(|release| digest((&meta.namespace, release)));
        if let Some(release) = release.filter(|_| is_recent(made_at, now)) {
            self.newest.entry(release).and_modify(|newest| *newest = made_at.max(*newest)).or_insert(made_at);
        }
        let was_left = is_recent(WorkloadNote::on(meta).at, now);
        if claim.is_bound() && !has_set && meta.owner_references.is_empty() && (was_left || release.is_some()) {
            let release = release.filter(|_| !was_left).zip(Some(made_at));
            self.candidates.push(Candidate { name: claim.to_ref().qualified().into(), release });
        }
    }
}

impl Scan<'_> {
    pub(super) async fn judge_predecessors(
        &mut self,
        Predecessors { newest, mut candidates }: Predecessors,
    ) -> Result<(), Error> {
        let (config, now) = (self.config, self.reader.cluster.now());
        candidates.retain(|it| it.release.is_none_or(|(release, made_at)| newest.get(&release) > Some(&made_at)));
        for some in candidates.chunks(AT_ONCE) {
            self.judge(some, |facts, it| predecessor::check(facts, &Kind::Claim.qualified(&it.name), config, now))
                .await?;
        }
        Ok(())
    }
}
