//! Frees unbound claims from nodes that are gone.

use std::collections::HashSet;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use serde::de::IgnoredAny;
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::queue::{BackOff, Requeue};
use super::{Repair, SOON};
use crate::cluster::{Cluster, Error, WatchEvent};
use crate::model::text::digest;
use crate::model::{Claim, Kind, PartialObject, Ref, keys};
use crate::policy::Facts;
use crate::policy::hazards::{HazardKind, claims};

const UNBOUND_TIMER: Duration = Duration::from_secs(5);
const ROUTINE: Requeue = Requeue::Routine { after: UNBOUND_TIMER, reads: 2 };

#[derive(Clone, Default)]
pub struct State {
    /// The selected node, as the watch showed it.
    node: String,
    /// The selected node, and since when this replica has found it gone.
    missing: Option<(String, Instant)>,
    back_off: BackOff,
}

/// The names of the nodes that the watch has shown. It only says which claims are worth a look now.
#[derive(Default)]
pub struct Nodes(Mutex<(HashSet<u64>, bool)>);

impl Nodes {
    /// The names, and whether the watch has listed them all.
    fn lock(&self) -> MutexGuard<'_, (HashSet<u64>, bool)> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn lacks(&self, node: &str) -> bool {
        let (names, has_listed) = &*self.lock();
        *has_listed && !names.contains(&digest(node))
    }
}

impl Repair<'_> {
    pub(super) fn on_node(&self, event: WatchEvent<PartialObject>) {
        match event {
            WatchEvent::Listing => *self.nodes.lock() = Default::default(),
            WatchEvent::Present(PartialObject { metadata }) => {
                if self.nodes.lock().0.insert(digest(metadata.name.as_str())) {
                    self.unbound.requeue_where(Duration::ZERO, |_, state| {
                        state.missing.is_some() && state.node == metadata.name
                    });
                }
            }
            WatchEvent::Deleted(PartialObject { metadata }) => {
                self.nodes.lock().0.remove(&digest(metadata.name.as_str()));
                self.unbound.requeue_where(Duration::ZERO, |_, state| state.node == metadata.name);
                self.sweep.notify_one();
            }
            WatchEvent::Listed => {
                self.nodes.lock().1 = true;
                self.unbound.requeue_where(Duration::ZERO, |_, state| self.nodes.lacks(&state.node));
                self.sweep.notify_one();
            }
        }
    }

    /// Follows a claim for as long as it waits to be provisioned on a node.
    pub(super) fn follow_unbound(&self, claim: &Claim, exists: bool) {
        match claim.awaited_node().filter(|_| exists && !claim.metadata.is_terminating()) {
            Some(node) => {
                let next = if self.nodes.lacks(node) { Requeue::At(SOON) } else { ROUTINE };
                self.unbound.track(claim.to_ref(), |state| state.node = node.into(), &next);
            }
            None => self.unbound.forget(&claim.to_ref(), |state| state.missing.is_some()),
        }
    }

    pub(super) async fn run_unbound_queue(&self) {
        let set_gauge = || {
            let found = self.unbound.collect(|state| state.missing.as_ref().map(|_| HazardKind::DeadSelectedNode));
            self.report.metrics.set_hazards(&[HazardKind::DeadSelectedNode], &found);
        };
        let run = self.unbound.run(async |claim, state| self.reconcile_unbound(claim, state).await);
        tokio::join!(run, self.unbound.report_changes(set_gauge));
    }

    async fn reconcile_unbound(&self, object: &Ref, state: &mut State) -> Result<Requeue, Error> {
        let question = |facts: &Facts| {
            let claim = facts.claim(object)?.filter(|claim| !claim.metadata.is_terminating());
            let waiting = claim.and_then(|claim| Some((claim, claim.awaited_node()?.to_owned())));
            waiting
                .map(|(claim, node)| Ok((claim.clone(), node, claims::dead_selected_node(facts, claim)?)))
                .transpose()
        };
        let Some((claim, node, hazard)) = self.reader.ask(question).await? else {
            return Ok(Requeue::Never);
        };
        state.node.clone_from(&node);
        let Some(hazard) = hazard else {
            state.missing = None;
            return Ok(ROUTINE);
        };
        state.missing.take_if(|(missing, _)| *missing != node);
        let (_, since) = state.missing.get_or_insert_with(|| (node.clone(), Instant::now()));
        if let Some(grace) = self.config.repair.node_grace.checked_sub(since.elapsed()) {
            return Ok(Requeue::At(grace.min(UNBOUND_TIMER)));
        }
        if !state.back_off.allows() {
            return Ok(ROUTINE);
        }

        if !self.config.repair.clear_selected_node {
            self.report_hazard(&hazard).await?;
        } else if let Some(mode) = self.acting_mode(&object.namespace).await? {
            let patch = json!({"metadata": {"annotations": {keys::SELECTED_NODE: null}}});
            let freed: PartialObject = self.reader.cluster.patch(Kind::Claim, &claim.metadata, patch).await?;
            tokio::spawn(remind_scheduler(self.reader.cluster.clone(), freed));
            let message = format!(
                "freed {object} from node {node}, which is gone, so that its pod is scheduled again. {}",
                claims::orphan_note(&claim)
            );
            self.record_repair(&hazard, None, mode, &message);
            state.missing = None;
        }
        state.back_off.attempted();
        Ok(ROUTINE)
    }
}

/// Writes to a freed claim once more. The scheduler may retry the pod before its own cache has the freed claim, and
/// then parks it for minutes. A second write has it try again, and conflicts, as it should, if anything has
/// touched the claim since.
async fn remind_scheduler(cluster: Cluster, freed: PartialObject) {
    sleep(SOON).await;
    let patch = json!({"metadata": {"annotations": {keys::WOKEN_AT: cluster.now()}}});
    if let Some(error) =
        cluster.patch::<IgnoredAny>(Kind::Claim, &freed.metadata, patch).await.err().filter(|error| !error.is_stale())
    {
        tracing::warn!("{error}");
    }
}
