//! Frees unbound claims from nodes that are gone, and reports terminating claims that are not going quietly.

use std::time::Duration;

use jiff::Timestamp;
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::queue::{BackOff, Requeue};
use super::{Repair, SOON};
use crate::cluster::{Cluster, Error};
use crate::model::{Kind, PartialObject, Ref, keys};
use crate::policy::hazard::{self, HazardKind};
use crate::policy::{Facts, each};

/// Nearly every claim is gone well within this, and then costs one GET rather than a pod LIST.
pub const SETTLE: Duration = Duration::from_secs(5);
const TERMINATING_TIMER: Duration = Duration::from_secs(60);
const UNBOUND_TIMER: Duration = Duration::from_secs(5);
const TERMINATING_HAZARDS: [HazardKind; 3] =
    [HazardKind::DoomedClaim, HazardKind::HeldByPod, HazardKind::HeldByFinalizer];

#[derive(Clone, Default)]
pub struct Unbound {
    /// The selected node, and since when this replica has found it gone.
    missing: Option<(String, Instant)>,
    back_off: BackOff,
}

impl Unbound {
    pub fn misses(&self, node: &str) -> bool {
        self.missing.as_ref().is_some_and(|(missing, _)| missing == node)
    }
}

#[derive(Clone, Default)]
pub struct Terminating(Vec<HazardKind>);

impl Repair {
    pub(super) async fn run_unbound_queue(&self) {
        loop {
            self.unbound.reconcile_due(async |claim, state| self.reconcile_unbound(claim, state).await).await;
            let found = self.unbound.collect(|state| state.missing.as_ref().map(|_| HazardKind::DeadSelectedNode));
            self.report.metrics.set_hazards(&[HazardKind::DeadSelectedNode], &found);
        }
    }

    async fn reconcile_unbound(&self, object: &Ref, state: &mut Unbound) -> Result<Requeue, Error> {
        let question = |facts: &Facts| {
            let claim = facts.claim(object)?.filter(|claim| !claim.metadata.is_terminating());
            let waiting = claim.and_then(|claim| Some((claim, claim.awaited_node()?.to_owned())));
            waiting
                .map(|(claim, node)| Ok((claim.metadata.clone(), node, hazard::of_claim(facts, claim)?.pop())))
                .transpose()
        };
        let Some((claim, node, hazard)) = self.reader.answer(&mut Facts::default(), question).await? else {
            return Ok(Requeue::Never);
        };
        let Some(hazard) = hazard else {
            state.missing = None;
            return Ok(Requeue::Within(UNBOUND_TIMER));
        };
        state.missing.take_if(|(missing, _)| *missing != node);
        let (_, since) = state.missing.get_or_insert_with(|| (node.clone(), Instant::now()));
        if let Some(grace) = self.config.repair.node_grace.checked_sub(since.elapsed()) {
            return Ok(Requeue::At(grace.min(UNBOUND_TIMER)));
        }
        if !state.back_off.allows() {
            return Ok(Requeue::Within(UNBOUND_TIMER));
        }

        if !self.config.repair.clear_selected_node {
            self.report_hazard(&hazard).await?;
        } else if let Some(mode) = self.acting_mode(&object.namespace).await? {
            let patch = json!({"metadata": {"annotations": {keys::SELECTED_NODE: null}}});
            let freed: PartialObject = self.reader.cluster.patch(Kind::Claim, &claim, patch).await?;
            tokio::spawn(remind_scheduler(self.reader.cluster.clone(), freed));
            let message = format!("freed {object} from node {node}, which is gone, so that its pod is scheduled again");
            self.record_repair(&hazard, None, mode, &message);
            state.missing = None;
        }
        state.back_off.attempted();
        Ok(Requeue::Within(UNBOUND_TIMER))
    }

    /// All that are due go into one question, so that each namespace costs one pod LIST.
    pub(super) async fn run_terminating_queue(&self) {
        loop {
            let due = self.terminating.due(SETTLE / 2).await;
            let started = Instant::now();
            let question = |facts: &Facts| {
                each(due.iter().map(|(object, _)| {
                    let claim = facts.claim(object)?.filter(|claim| claim.metadata.is_terminating());
                    claim.map(|claim| hazard::of_claim(facts, claim)).transpose()
                }))
            };
            let answer = self.reader.answer(&mut Facts::default(), question).await;
            for (index, (object, state)) in due.iter().enumerate() {
                let (state, next) = match answer.as_ref().map(|answers| &answers[index]) {
                    Err(error) => (state.clone(), Err(error.clone())),
                    Ok(None) => (Terminating::default(), Ok(Requeue::Never)),
                    Ok(Some(hazards)) => {
                        let mut next = Ok(Requeue::Within(TERMINATING_TIMER));
                        for hazard in hazards {
                            next = self.report_hazard(hazard).await.and(next);
                        }
                        (Terminating(hazards.iter().map(|hazard| hazard.hazard).collect()), next)
                    }
                };
                self.terminating.finish(object, state, next);
            }
            self.report.metrics.set_hazards(&TERMINATING_HAZARDS, &self.terminating.collect(|state| state.0.clone()));
            // Reporting can wait; the API server's time is better spent on reviews.
            sleep((started.elapsed() * 10).min(TERMINATING_TIMER)).await;
        }
    }
}

/// The scheduler may retry the pod before its own cache has the freed claim, and then parks it for minutes.
/// A second write has it try again. It conflicts, as it should, if anything has touched the claim since.
async fn remind_scheduler(cluster: Cluster, freed: PartialObject) {
    sleep(SOON).await;
    let patch = json!({"metadata": {"annotations": {keys::WOKEN_AT: Timestamp::now()}}});
    let _ = cluster.patch::<IgnoredAny>(Kind::Claim, &freed.metadata, patch).await;
}
