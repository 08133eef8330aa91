//! Frees unbound claims from nodes that are gone.

use std::time::Duration;

use serde_json::json;
use tokio::time::{Instant, sleep};

use super::{BackOff, actor_in, report_hazard};
use crate::cluster::{Change, Cluster, Error, Mirror, Query, unless};
use crate::controllers::SOON;
use crate::controllers::queue::{self, Requeue, WorkQueue};
use crate::model::text::digest;
use crate::model::{Claim, Kind, Meta, PartialObject, Ref, keys};
use crate::policy::Facts;
use crate::policy::hazards::{HazardKind, claims};
use crate::trash::Server;

const UNBOUND_TIMER: Duration = Duration::from_secs(5);
const RESYNC: Requeue = Requeue::Resync { after: UNBOUND_TIMER, reads: 2 };

pub struct Unbound<'a> {
    server: &'a Server,
    queue: WorkQueue<State>,
    pub nodes: Mirror<()>,
}

#[derive(Clone, Default, PartialEq)]
struct State {
    /// The selected node, as the watch showed it.
    node: String,
    /// The selected node, and since when this replica has found it gone.
    missing: Option<(String, Instant)>,
    back_off: BackOff,
}

impl queue::State for State {
    fn group(&self, _: &Ref) -> Option<u64> {
        Some(digest(&self.node))
    }
}

impl<'a> Unbound<'a> {
    pub fn new(server: &'a Server) -> Self {
        let nodes = Mirror::new(Query::new(Kind::Node, "").metadata_only());
        Self { server, queue: WorkQueue::new("unbound", 0.5), nodes }
    }

    pub fn on_node(&self, Change { object, was, is, .. }: &Change<PartialObject, ()>) {
        if was != is {
            self.queue.requeue_group(&object.name, Duration::ZERO, |_, state| is.is_none() || state.missing.is_some());
        }
    }

    /// Follows a claim for as long as it waits to be provisioned on a node.
    pub fn on_claim(&self, object: &Ref, claim: Option<&Claim>) {
        match claim.filter(|claim| !claim.metadata.is_terminating()).and_then(Claim::awaited_node) {
            Some(node) => self.queue.track(object, |state| {
                state.node = node.into();
                Some(self.nodes.get(&Kind::Node.global(node)).map_or(Requeue::At(SOON), |()| RESYNC))
            }),
            None => self.queue.forget(object),
        }
    }

    pub async fn run(&self) {
        let kind = HazardKind::DeadSelectedNode;
        let set_gauge = |found: &[HazardKind]| self.server.report.metrics.set_hazards(&[kind], found);
        let gauge = self.queue.report(|state| state.missing.as_ref().map(|_| kind), set_gauge);
        tokio::join!(self.queue.run(async |claim, state| self.reconcile(claim, state).await), gauge);
    }

    async fn reconcile(&self, object: &Ref, state: &mut State) -> Result<Requeue, Error> {
        let Server { reader, config, report, .. } = self.server;
        let question = |facts: &Facts| {
            let claim = facts.claim(object)?.filter(|claim| !claim.metadata.is_terminating());
            let waiting = claim.and_then(|claim| Some((claim, claim.awaited_node()?.to_owned())));
            waiting
                .map(|(claim, node)| Ok((claim.clone(), node, claims::dead_selected_node(facts, claim)?)))
                .transpose()
        };
        let Some((claim, node, hazard)) = reader.ask(question).await? else {
            return Ok(Requeue::Never);
        };
        state.node.clone_from(&node);
        let Some(hazard) = hazard else {
            state.missing = None;
            return Ok(RESYNC);
        };
        state.missing.take_if(|(missing, _)| *missing != node);
        let (_, since) = state.missing.get_or_insert_with(|| (node.clone(), Instant::now()));
        if let Some(grace) = config.repair.node_grace.checked_sub(since.elapsed()) {
            return Ok(Requeue::At(grace.min(UNBOUND_TIMER)));
        }
        if !state.back_off.allows() {
            return Ok(RESYNC);
        }

        if !config.repair.clear_selected_node {
            report_hazard(self.server, &hazard).await?;
        } else if let Some(actor) = actor_in(self.server, &object.namespace).await? {
            let patch = json!({"metadata": {"annotations": {keys::SELECTED_NODE: null}}});
            let freed = reader.cluster.patch(Kind::Claim, &claim.metadata, patch).await?;
            tokio::spawn(remind_scheduler(reader.cluster.clone(), freed));
            let message = format!(
                "freed {object} from node {node}, which is gone, so that its pod is scheduled again. {}",
                claims::orphan_note(&claim)
            );
            report.record_repair(actor, &hazard, None, &message);
            state.missing = None;
        }
        state.back_off.attempted();
        Ok(RESYNC)
    }
}

/// Writes to a freed claim once more. The scheduler may retry the pod before its own cache has the freed claim, and
/// then parks it for minutes. A second write has it try again, and conflicts, as it should, if anything has
/// touched the claim since.
async fn remind_scheduler(cluster: Cluster, freed: Meta) {
    sleep(SOON).await;
    let patch = json!({"metadata": {"annotations": {keys::WOKEN_AT: cluster.now()}}});
    if let Err(error) = unless(Error::is_stale, cluster.patch(Kind::Claim, &freed, patch).await) {
        tracing::warn!("{error}");
    }
}
