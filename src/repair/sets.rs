//! Wakes StatefulSets that wait on a claim which has gone.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use tokio::time::Instant;

use super::queue::{BackOff, Requeue};
use super::{Repair, SOON};
use crate::cluster::Error;
use crate::model::workload::possible_sets;
use crate::model::{Kind, Ref, keys};
use crate::policy::Facts;
use crate::policy::hazards::{HazardKind, sets};

const TIMER: Duration = Duration::from_secs(3);
/// A wake this recent was another replica's, for the same cause.
const JUST_WOKEN: SignedDuration = SignedDuration::from_secs(2);

#[derive(Clone, Default)]
pub struct State {
    /// The claim that it was found waiting on, and since when.
    waiting: Option<(String, Instant)>,
    back_off: BackOff,
    /// The claims that its pod template names.
    named_claims: Vec<String>,
}

impl State {
    /// Whether the set could be waiting on this claim.
    pub fn may_wait_on(&self, set: &Ref, claim: &Ref) -> bool {
        set.namespace == claim.namespace
            && (self.named_claims.contains(&claim.name) || possible_sets(&claim.name).any(|name| name == set.name))
    }

    /// A healthy controller makes a missing claim within moments, so one sighting is not enough.
    fn is_stranded(&self) -> bool {
        self.waiting.as_ref().is_some_and(|(_, since)| since.elapsed() >= SOON)
    }
}

impl Repair<'_> {
    pub(super) async fn run_set_queue(&self) {
        let set_gauge = || {
            let found = self.sets.collect(|state| state.is_stranded().then_some(HazardKind::StrandedSet));
            self.report.metrics.set_hazards(&[HazardKind::StrandedSet], &found);
        };
        let run = self.sets.run(async |set, state| self.reconcile_set(set, state).await);
        tokio::join!(run, self.sets.report_changes(set_gauge));
    }

    async fn reconcile_set(&self, object: &Ref, state: &mut State) -> Result<Requeue, Error> {
        let question = |facts: &Facts| {
            let set = facts.workload(object)?.filter(|set| set.is_short_of_pods());
            set.map(|set| Ok((set.clone(), sets::check(facts, set)?))).transpose()
        };
        let mut facts = Facts::default();
        let Some((set, found)) = self.reader.answer(&mut facts, question).await? else {
            return Ok(Requeue::Never);
        };
        let timer = Requeue::Routine { after: TIMER, reads: facts.cost() };
        state.named_claims = set.named_claims().map(String::from).collect();
        let Some((hazard, claim)) = found else {
            (state.waiting, state.back_off) = Default::default();
            return Ok(timer);
        };
        if state.waiting.as_ref().is_none_or(|(known, _)| *known != claim) {
            (state.waiting, state.back_off) = (Some((claim.clone(), Instant::now())), BackOff::default());
        }
        if !state.is_stranded() {
            return Ok(Requeue::At(SOON));
        }
        if !state.back_off.allows() {
            return Ok(timer);
        }

        let woken_at = set.metadata.annotation(keys::WOKEN_AT).and_then(|at| at.parse::<Timestamp>().ok());
        let was_just_woken = woken_at.is_some_and(|at| self.reader.cluster.now().duration_since(at).abs() < JUST_WOKEN);
        if !self.config.repair.wake_stateful_sets {
            self.report_hazard(&hazard).await?;
        } else if !was_just_woken && let Some(mode) = self.acting_mode(&object.namespace).await? {
            self.reader.cluster.wake(&set).await?;
            let claim = Kind::Claim.named(&object.namespace, &claim);
            self.record_repair(&hazard, Some(claim), mode, &format!("woke {object}: {}", hazard.outcome));
        }
        state.back_off.attempted();
        Ok(timer)
    }
}
