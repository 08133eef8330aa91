//! Terminating claims that are not going quietly: keeps their disks if nobody has, and reports their hazards.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::{StreamExt, stream};
use tokio::time::{Instant, sleep};

use super::Repair;
use super::queue::Requeue;
use crate::cluster::Error;
use crate::model::{Claim, Entry, Ref, keys};
use crate::policy::fate::{self, Disk, Fate, Risk};
use crate::policy::hazards::{HazardKind, claims};
use crate::policy::lifecycle::Occasion;
use crate::policy::{Facts, Known, each, owners};

/// Nearly every claim is gone well within this, and then costs one GET rather than a pod LIST.
pub const SETTLE: Duration = Duration::from_secs(5);
const TIMER: Duration = Duration::from_secs(60);
const NAMESPACES_AT_ONCE: usize = 4;
const HAZARDS: [HazardKind; 3] = [HazardKind::DoomedClaim, HazardKind::HeldByPod, HazardKind::HeldByFinalizer];

/// The hazards that it had when it was last read.
pub type State = Vec<HazardKind>;

impl Repair<'_> {
    /// Takes the claims that are due a namespace at a time. So each namespace costs one pod LIST, and one whose
    /// reads fail affects no other.
    pub(super) async fn run_terminating_queue(&self) {
        loop {
            let mut by_namespace: BTreeMap<String, Vec<(Ref, State)>> = BTreeMap::new();
            for due in self.terminating.due(SETTLE / 2).await {
                by_namespace.entry(due.0.namespace.clone()).or_default().push(due);
            }
            let started = Instant::now();
            let reconcile = |due| self.reconcile_terminating(due);
            stream::iter(by_namespace.into_values()).for_each_concurrent(NAMESPACES_AT_ONCE, reconcile).await;
            // The API server's time is better spent on reviews.
            sleep((started.elapsed() * 10).min(SETTLE)).await;
        }
    }

    async fn reconcile_terminating(&self, due: Vec<(Ref, State)>) {
        let mut facts = Facts::default();
        let found = self.keep_and_inspect(&mut facts, &due).await;
        let reads = facts.cost().div_ceil(due.len());
        for (index, (object, last_known)) in due.into_iter().enumerate() {
            match found.as_ref().map(|found| found[index].clone()) {
                Err(error) => self.terminating.finish(&object, last_known, Err(error.clone())),
                Ok(None) => self.terminating.finish(&object, State::new(), Ok(Requeue::Never)),
                Ok(Some(hazards)) => {
                    self.terminating.finish(&object, hazards, Ok(Requeue::Routine { after: TIMER, reads }))
                }
            }
        }
        self.report.metrics.set_hazards(&HAZARDS, &self.terminating.collect(State::clone));
    }

    /// Keeps the claims' disks where that is due, and returns each claim's hazards; None if it is gone.
    async fn keep_and_inspect(&self, facts: &mut Facts, due: &[(Ref, State)]) -> Result<Vec<Option<State>>, Error> {
        let now = self.reader.cluster.now();
        let terminating = |facts: &Facts, object: &Ref| {
            Ok(facts.claim(object)?.filter(|claim| claim.metadata.is_terminating()).cloned())
        };
        let found =
            self.reader.answer(facts, |facts| each(due.iter().map(|(object, _)| terminating(facts, object)))).await?;

        let unkept = |facts: &Facts| each(found.iter().flatten().map(|claim| self.unkept_disk(facts, claim)));
        let mut kept = Ok(());
        for disk in self.reader.answer(facts, unkept).await?.into_iter().flatten() {
            facts.discard(&disk.volume_ref());
            let earlier = disk.volume.as_ref().and_then(Entry::of).map(|entry| entry.record);
            let (by, reason) = earlier
                .as_ref()
                .map_or(("holdfast", "its claim was found terminating"), |record| (&record.kept_by, &record.reason));
            kept = kept.and(self.keep(disk, Occasion::Deletion, by, reason).await);
        }

        let check = |facts: &Facts| {
            each(
                found
                    .iter()
                    .map(|claim| claim.as_ref().map(|claim| claims::check(facts, claim, self.config, now)).transpose()),
            )
        };
        let hazards = self.reader.answer(facts, check).await?;
        for hazard in hazards.iter().flatten().flatten() {
            self.report_hazard(hazard).await?;
        }
        kept?;
        Ok(hazards.into_iter().map(|found| Some(found?.iter().map(|hazard| hazard.hazard).collect())).collect())
    }

    /// The disk of a claim whose deletion no review has seen, if that should be in the trash.
    fn unkept_disk(&self, facts: &Facts, claim: &Claim) -> Known<Option<Disk>> {
        let namespace = facts.namespace(&claim.metadata.namespace)?;
        let Some(volume) = facts.volume_of(claim)?.filter(|_| self.config.mode_in(namespace).acts()) else {
            return Ok(None);
        };
        let is_due = match Entry::of(volume) {
            Some(entry) => entry.record.ahead,
            None => volume.spec.policy.destroys() && volume.metadata.annotation(keys::PURGED_AT).is_none(),
        };
        if !is_due {
            return Ok(None);
        }
        // A terminating namespace's pods are about to go, whatever their controllers want.
        let is_staying = namespace.is_some_and(|namespace| !namespace.metadata.is_terminating());
        let risk =
            if is_staying && !owners::live_pods(facts, claim)?.is_empty() { Risk::Risky } else { Risk::Ordinary };
        let disk = fate::disk_of(facts, claim, risk, self.config, self.reader.cluster.now())?;
        Ok(disk.filter(|disk| matches!(disk.fate, Fate::ToKeep(_) | Fate::Kept { .. })))
    }
}
