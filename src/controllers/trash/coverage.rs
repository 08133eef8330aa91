//! Counts the claims whose disk an uninstall would destroy, for the metrics.
//!
//! Claims are judged as they are listed. Only what can change a scope is held: namespaces, labelled workloads, and a
//! size for each volume that is at stake.

use std::collections::HashMap;
use std::time::Duration;

use tokio::time::{Instant, sleep};
use tracing::Instrument;

use crate::cluster::{Error, Query, if_allowed};
use crate::facts::{Snapshot, TEMPLATED, list_workloads};
use crate::model::text::digest;
use crate::model::units::Tally;
use crate::model::volume::ClaimRef;
use crate::model::{Claim, Kind, PartialObject, ReclaimPolicy, Volume, Workload, keys};
use crate::policy::fate::{self, Risk};
use crate::policy::{Facts, Need, Object};
use crate::trash::Replica;

const TIMER: Duration = Duration::from_secs(300);

pub struct Coverage<'a>(pub &'a Replica);

impl Coverage<'_> {
    pub async fn run(self) {
        loop {
            let started = Instant::now();
            match self.count_uncovered().instrument(tracing::error_span!("reconcile", controller = "coverage")).await {
                Ok(uncovered) => self.0.report.metrics.set_uncovered(uncovered),
                Err(error) => tracing::warn!("{error}"),
            }
            // However large the cluster, counting takes a hundredth of the time.
            sleep(TIMER.max(started.elapsed() * 100)).await;
        }
    }

    async fn count_uncovered(&self) -> Result<Tally, Error> {
        let (cluster, config) = (&self.0.reader.cluster.lenient(), &self.0.config);
        let at_stake = |volume: Volume| {
            let held = volume.spec.claim_ref.as_ref().filter(|_| volume.spec.policy.destroys())?;
            Some((digest(&held.uid), volume.bytes()))
        };
        let sizes: HashMap<u64, u64> =
            cluster.list(&Query::new(Kind::Volume, ""), at_stake).await?.into_iter().collect();
        if sizes.is_empty() {
            return Ok(Tally::default());
        }
        let snapshot = self.list_scope_labels().await?;
        let uncovered = |claim: Claim| {
            let bytes = *sizes.get(&digest(&claim.metadata.uid))?;
            let mut facts = Facts::knowing(self.0.reader.kinds());
            facts.learn(
                Need::Object(Kind::Volume.global(claim.volume()?)),
                vec![Object::Volume(stand_in(&claim).into())],
            );
            let question = |facts: &Facts| match fate::disk_of(facts, &claim, Risk::Ordinary, config, cluster.now())? {
                Some(disk) => fate::is_uncovered(facts, &disk, config),
                None => Ok(false),
            };
            snapshot.ask(&mut facts, question)?.then_some(bytes)
        };
        let sizes = cluster.list(&Query::new(Kind::Claim, ""), uncovered).await?;
        Ok(sizes.into_iter().map(|bytes| Tally { count: 1, bytes }).sum())
    }

    async fn list_scope_labels(&self) -> Result<Snapshot, Error> {
        let (cluster, mut snapshot) = (&self.0.reader.cluster.lenient(), Snapshot::default());
        let labelled = |mut found: PartialObject| {
            found.metadata.keep_only_own_keys();
            (!found.metadata.labels.is_empty() || self.0.config.excludes(&found.metadata.name)).then_some(found)
        };
        for namespace in cluster.list(&Query::new(Kind::Namespace, "").metadata_only(), labelled).await? {
            snapshot.insert(Kind::Namespace, Object::Partial(namespace.into()), &self.0.config);
        }
        let mut has_labelled_resource = false;
        for kind in self.0.reader.kinds().iter().chain(&TEMPLATED).copied() {
            // A resource's label holds through the StatefulSet that it controls.
            let is_link = has_labelled_resource && kind == Kind::StatefulSet;
            let query = Query::new(kind, "").labels(if is_link { "" } else { keys::TRASH_SCOPE });
            let counts =
                |found: &Workload| found.metadata.trash_scope().is_some() || found.metadata.controller().is_some();
            let found = list_workloads(cluster, kind, &query, |found| Some(found.abridged()).filter(counts)).await;
            for workload in if_allowed(found)?.into_iter().flatten() {
                has_labelled_resource |= kind.custom().is_some();
                snapshot.insert(kind, Object::Workload(workload.into()), &self.0.config);
            }
        }
        Ok(snapshot)
    }
}

/// What is known of the claim's volume without holding it: it is bound, and goes with its claim.
fn stand_in(claim: &Claim) -> Volume {
    let mut volume = Volume::default();
    volume.spec.policy = ReclaimPolicy::Delete;
    volume.spec.storage_class_name = claim.spec.storage_class_name.clone().unwrap_or_default();
    volume.spec.claim_ref = Some(ClaimRef { uid: claim.metadata.uid.clone(), ..ClaimRef::default() });
    volume
}
