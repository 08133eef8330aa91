//! Grows the claims.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::Plan;
use crate::cluster::{Cluster, Query};
use crate::model::saved_set::Resize;
use crate::model::text::{counted, few};
use crate::model::{Claim, Kind, Ref};
use crate::policy::resize::Growth;
use crate::trash::{Error, Progress, obstacles};

const AT_ONCE: usize = 16;

/// Asks for the size of each claim that has not been asked, side by side.
async fn ask(cluster: &Cluster, resize: &Resize, claims: &[Claim], dry_run: bool) -> Result<(), Error> {
    let patch = |claim: &Claim| -> Value {
        json!({"metadata": {"uid": claim.metadata.uid}, "spec": {"resources": {"requests": {"storage": resize.size}}}})
    };
    let unasked = claims.iter().filter(|claim| resize.growth_of(claim) == Growth::NotAsked);
    let one = async |claim: &Claim| Ok(cluster.merge(&claim.to_ref(), patch(claim), dry_run).await?);
    stream::iter(unasked).map(Ok).try_for_each_concurrent(AT_ONCE, one).await
}

/// Checks the quota for all of the claims together, and that each may grow.
pub(super) async fn rehearse(cluster: &Cluster, resize: &Resize, claims: &[Claim]) -> Result<(), Error> {
    let demands = claims.iter().map(|claim| resize.demand_of(claim)).collect_vec();
    obstacles::check_quotas(cluster, &resize.set.namespace, &demands).await?;
    ask(cluster, resize, claims, true).await
}

/// The claims on their way to the new size.
pub struct Growing<'a> {
    plan: &'a Plan,
    /// How long a node gets to grow a file system that is mounted.
    patience: Duration,
    /// What has been reported of each claim.
    reported: BTreeMap<Ref, Growth>,
    awaits_nodes_since: Option<Instant>,
}

impl<'a> Growing<'a> {
    pub fn new(plan: &'a Plan, patience: Duration) -> Self {
        let reported = plan.claims.iter().map(|claim| (claim.to_ref(), plan.resize.growth_of(claim))).collect();
        Self { plan, patience, reported, awaits_nodes_since: None }
    }

    /// Takes the next step, and tells `report` of each claim that has got further.
    pub async fn step(&mut self, cluster: &Cluster, report: impl Fn(&Ref, &Growth)) -> Result<Progress, Error> {
        let Plan { resize, set, .. } = self.plan;
        let pick =
            |claim: Claim| (resize.covers(set, &claim) && !claim.metadata.is_terminating()).then(|| claim.abridged());
        let claims = cluster.list(&Query::new(Kind::Claim, &resize.set.namespace), pick).await?;
        let states: BTreeMap<Ref, Growth> =
            claims.iter().map(|claim| (claim.to_ref(), resize.growth_of(claim))).collect();
        states
            .iter()
            .filter(|(claim, growth)| self.reported.get(claim) != Some(growth))
            .for_each(|(it, growth)| report(it, growth));
        self.reported = states;

        let names = |which: &dyn Fn(&Ref, &Growth) -> bool| {
            self.reported.iter().filter(|(claim, growth)| which(claim, growth)).map(|(claim, _)| claim).collect_vec()
        };
        let unasked = names(&|_, growth| *growth == Growth::NotAsked);
        if !unasked.is_empty() {
            ask(cluster, resize, &claims, false).await?;
            return Ok(Progress::Did(format!("asked for {} on {}", resize.size, counted(unasked.len(), "claim"))));
        }
        let growing = names(&|_, growth| matches!(growth, Growth::Growing(_)));
        if !growing.is_empty() {
            return Ok(Progress::Waiting(format!("the driver to grow {}", few(growing))));
        }
        let mounted =
            names(&|claim, growth| *growth == Growth::AwaitsNode && set.wanted_ordinal(&claim.name).is_some());
        if !mounted.is_empty() && self.awaits_nodes_since.get_or_insert_with(Instant::now).elapsed() < self.patience {
            return Ok(Progress::Waiting(format!("its node to grow the file system of {}", few(mounted))));
        }
        Ok(Progress::Finished)
    }

    /// The claims whose disks have grown, and whose file systems have not.
    pub fn awaiting_node(&self) -> Vec<Ref> {
        self.reported
            .iter()
            .filter(|(_, growth)| **growth == Growth::AwaitsNode)
            .map(|(claim, _)| claim.clone())
            .collect()
    }
}
