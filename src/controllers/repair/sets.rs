//! Wakes StatefulSets and ReplicaSets that wait on a claim which has gone.

use std::time::Duration;

use jiff::SignedDuration;
use tokio::time::Instant;

use super::{BackOff, actor_in, report_hazard};
use crate::cluster::{Error, Query};
use crate::controllers::SOON;
use crate::controllers::queue::{self, Requeue, WorkQueue};
use crate::model::text::digest;
use crate::model::workload::possible_sets;
use crate::model::{Kind, Ref, Workload, keys};
use crate::policy::Facts;
use crate::policy::hazards::{HazardKind, sets};
use crate::trash::Server;

const TIMER: Duration = Duration::from_secs(3);
/// A wake this recent was another replica's, for the same cause.
const JUST_WOKEN: SignedDuration = SignedDuration::from_secs(2);

pub struct Sets<'a> {
    server: &'a Server,
    queue: WorkQueue<State>,
}

#[derive(Clone, Default, PartialEq)]
struct State {
    /// The claim that it was found waiting on, and since when.
    waiting: Option<(String, Instant)>,
    back_off: BackOff,
    /// The claims that its pod template names.
    named_claims: Vec<String>,
}

impl queue::State for State {
    fn group(&self, set: &Ref) -> Option<u64> {
        Some(digest(&set.namespace))
    }
}

impl State {
    /// A healthy controller makes a missing claim within moments, so one sighting is not enough.
    fn is_stranded(&self) -> bool {
        self.waiting.as_ref().is_some_and(|(_, since)| since.elapsed() >= SOON)
    }
}

impl<'a> Sets<'a> {
    pub fn new(server: &'a Server) -> Self {
        Self { server, queue: WorkQueue::new("sets", 3.0) }
    }

    pub fn on_set(&self, object: &Ref, set: Option<&Workload>) {
        match set.is_some_and(Workload::is_short_of_pods) {
            true => self.queue.enqueue(object, 2 * SOON),
            false => self.queue.forget(object),
        }
    }

    pub fn on_claim_gone(&self, claim: &Ref) {
        self.queue.requeue_group(&claim.namespace, SOON, |set, state| {
            state.named_claims.contains(&claim.name) || possible_sets(&claim.name).any(|name| name == set.name)
        })
    }

    /// Looks for the ReplicaSets whose pods were refused while a claim of this namespace was terminating. They are not
    /// watched.
    pub fn on_slow_claim_gone(&self, namespace: &Ref) {
        self.queue.enqueue(namespace, SOON / 2);
    }

    async fn find_replica_sets(&self, namespace: &str) -> Result<Requeue, Error> {
        let see = |set: Workload| {
            let set = set.of_kind(Kind::ReplicaSet);
            if set.status.has_refused_pods {
                self.queue.enqueue(&set.to_ref(), Duration::ZERO);
            }
        };
        self.server.reader.cluster.lenient().for_each(&Query::new(Kind::ReplicaSet, namespace), see).await?;
        Ok(Requeue::Never)
    }

    pub async fn run(&self) {
        let set_gauge =
            |found: &[HazardKind]| self.server.report.metrics.set_hazards(&[HazardKind::StrandedSet], found);
        let gauge = self.queue.report(|state| state.is_stranded().then_some(HazardKind::StrandedSet), set_gauge);
        let reconcile = async |object: &Ref, state: &mut State| match object.kind {
            Kind::Namespace => self.find_replica_sets(&object.name).await,
            _ => self.reconcile(object, state).await,
        };
        tokio::join!(self.queue.run(reconcile), gauge);
    }

    async fn reconcile(&self, object: &Ref, state: &mut State) -> Result<Requeue, Error> {
        let Server { reader, config, report, .. } = self.server;
        let question = |facts: &Facts| {
            let set = facts.workload(object)?.filter(|set| set.is_short_of_pods());
            let set = set.filter(|set| set.kind == Kind::StatefulSet || set.status.has_refused_pods);
            set.map(|set| Ok((set.clone(), sets::check(facts, set)?))).transpose()
        };
        let mut facts = Facts::default();
        let Some((set, found)) = reader.answer(&mut facts, question).await? else {
            return Ok(Requeue::Never);
        };
        let timer = Requeue::Resync { after: TIMER, reads: facts.cost() };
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

        let woken_at = set.metadata.time(keys::WOKEN_AT);
        let was_just_woken = woken_at.is_some_and(|at| reader.cluster.now().duration_since(at).abs() < JUST_WOKEN);
        if !config.repair.wake_stateful_sets {
            report_hazard(self.server, &hazard).await?;
        } else if !was_just_woken && let Some(actor) = actor_in(self.server, &object.namespace).await? {
            reader.cluster.wake(&set).await?;
            let claim = Kind::Claim.named(&object.namespace, &claim);
            report.record_repair(actor, &hazard, Some(&claim), &format!("woke {object}: {}", hazard.outcome));
        }
        state.back_off.attempted();
        Ok(timer)
    }
}
