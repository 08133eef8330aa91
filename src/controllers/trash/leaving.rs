//! Keeps the disks of a terminating namespace that the review of its deletion did not keep.
//!
//! The namespace controller starts five seconds after the deletion, and each of its claims gets only a short review.
//! So where a replica hangs, it is this that keeps the disks, from another replica.

use std::time::Duration;

use futures::{StreamExt, stream};

use super::Upkeep;
use crate::cluster::Error;
use crate::controllers::queue::{Requeue, WorkQueue};
use crate::model::{Claim, Entry, Kind, Meta, Ref};
use crate::policy::fate::{self, Disk, Fate, Risk};
use crate::policy::lifecycle::Occasion;
use crate::policy::{Facts, Need};
use crate::report::HOLDFAST;

/// Lets the watch on volumes show the keeps that the review has made.
const SETTLE: Duration = Duration::from_millis(500);
const KEEPS_AT_ONCE: usize = 8;

pub struct Leaving<'a> {
    upkeep: &'a Upkeep<'a>,
    queue: WorkQueue<()>,
}

impl<'a> Leaving<'a> {
    pub fn new(upkeep: &'a Upkeep) -> Self {
        Self { upkeep, queue: WorkQueue::new("leaving", 1.0) }
    }

    pub fn on_namespace(&self, namespace: &Meta, exists: bool) {
        let is_leaving = exists && namespace.is_terminating();
        if is_leaving && self.upkeep.replica.recorded.allows(&namespace.uid, Duration::from_hours(1)) {
            self.queue.enqueue(&namespace.to_ref(Kind::Namespace), SETTLE);
        }
    }

    pub async fn run(&self) {
        self.queue.run(async |namespace, (): &mut ()| self.reconcile(namespace).await).await;
    }

    async fn reconcile(&self, namespace: &Ref) -> Result<Requeue, Error> {
        let Upkeep { replica, queue: kept, .. } = self.upkeep;
        let (reader, config, mut facts) = (replica.reader.bulk(), &replica.config, Facts::default());
        let unkept = |facts: &Facts| {
            let found = facts.namespace(&namespace.name)?;
            if !found.is_some_and(|found| found.metadata.is_terminating()) || !config.mode_in(found).acts() {
                return Ok(Vec::new());
            }
            let is_unkept = |claim: &&Claim| {
                claim
                    .volume()
                    .is_some_and(|volume| !kept.has(&Kind::Volume.global(volume), |kept| kept.in_trash.is_some()))
            };
            Ok(facts.claims_in(&namespace.name)?.into_iter().filter(is_unkept).cloned().collect())
        };
        let claims: Vec<Claim> = reader.answer(&mut facts, unkept).await?;
        let disks_of = async |facts: &mut Facts, claims: &[Claim]| {
            let question = |facts: &Facts| fate::disks_of(facts, claims, Risk::Ordinary, config, reader.cluster.now());
            let mut disks = reader.answer(facts, question).await?;
            let is_ahead =
                |disk: &Disk| disk.volume.as_ref().and_then(Entry::of).is_some_and(|entry| entry.record.ahead);
            disks.retain(|disk| matches!(disk.fate, Fate::ToKeep(_)) || is_ahead(disk));
            Ok::<_, Error>(disks)
        };

        // A first round does without the volumes, so that none is read where the scope keeps nothing.
        let volumes = || claims.iter().map(|claim| Kind::Volume.global(&claim.spec.volume_name));
        volumes().for_each(|volume| facts.give_up(Need::Object(volume)));
        let wanted: Vec<Claim> = disks_of(&mut facts, &claims).await?.into_iter().map(|disk| disk.claim).collect();
        volumes().for_each(|volume| facts.discard(&volume));
        let keeps = stream::iter(disks_of(&mut facts, &wanted).await?);
        let keeps = keeps
            .map(|disk| replica.keep_found(disk, Occasion::Deletion, HOLDFAST, "its namespace was found terminating"));
        keeps.buffer_unordered(KEEPS_AT_ONCE).fold(Ok(Requeue::Never), async |all, one| one.and(all)).await
    }
}
