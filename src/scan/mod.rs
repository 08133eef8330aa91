//! Looks through a whole cluster or namespace for hazards. Lists only pick the suspects, which are then
//! judged on further reads; so memory follows the damage, not the size of the cluster.

mod events;
mod metadata;
mod predecessors;
mod stuck;
mod velero;
mod volumes;
mod waiting;
mod wrong_disks;

use std::collections::HashMap;

use serde::de::DeserializeOwned;

use self::predecessors::Predecessors;
pub use self::waiting::Waiting;
use crate::cluster::{Error, Query, if_allowed};
use crate::facts::{Reader, note_if_forbidden};
use crate::model::names::split_ordinal;
use crate::model::text::digest;
use crate::model::{Claim, Config, Kind, PartialObject, Ref, Workload, keys};
use crate::policy::hazards::volumes::held;
use crate::policy::hazards::{Hazard, claims, held_up, sets, sizes};
use crate::policy::trash::lifecycle::Context;
use crate::policy::{Facts, Known, each, if_readable};

pub struct Scan<'a> {
    reader: &'a Reader,
    config: &'a Config,
    /// Empty for all.
    namespace: &'a str,
    pub hazards: Vec<Hazard>,
    /// What the credentials did not allow to be read.
    pub unread: Vec<Error>,
    /// Each kept volume whose claim has been replaced under another name, with the new claim.
    pub successors: Vec<(Ref, Ref)>,
    /// The pods that are long past their grace period.
    stopping_pods: Vec<Ref>,
}

impl<'a> Scan<'a> {
    pub fn new(reader: &'a Reader, config: &'a Config, namespace: &'a str) -> Self {
        let (hazards, unread, successors, stopping_pods) = Default::default();
        Self { reader, config, namespace, hazards, unread, successors, stopping_pods }
    }

    /// Finds every hazard.
    pub async fn everything(&mut self) -> Result<(), Error> {
        self.metadata().await?;
        let mut waiting = self.workloads().await?;
        self.volumes(&mut waiting).await?;
        let (waits, leaving) = (waiting.take_waits(), std::mem::take(&mut waiting.leaving));
        self.judge_waiting(waiting).await?;
        self.hazards.extend(self.reader.held_volumes(self.namespace).await?.iter().filter_map(held));
        self.judge_waits(waits, leaving).await?;
        self.unfinished_resizes().await?;
        self.open_backup_restores().await
    }

    /// Whoever may not list ConfigMaps could not have begun a resize, or finish one.
    async fn unfinished_resizes(&mut self) -> Result<(), Error> {
        let (cluster, query) =
            (&self.reader.cluster, Query::new(Kind::ConfigMap, self.namespace).labels(keys::RESIZING));
        let maps = if_allowed(cluster.list(&query.metadata_only(), |map: PartialObject| Some(map.metadata)).await)?;
        self.judge(&maps.unwrap_or_default(), |facts, map| sizes::unfinished_resize(facts, map, cluster.now())).await
    }

    /// Finds the hazards of claims and StatefulSets, and returns the pods and claims that wait for a volume.
    async fn workloads(&mut self) -> Result<Waiting, Error> {
        let (config, now, mut waiting) = (self.config, self.reader.cluster.now(), Waiting::default());
        let [pods, claims, sets] =
            [Kind::Pod, Kind::Claim, Kind::StatefulSet].map(|kind| Query::new(kind, self.namespace));

        let pending =
            self.reader.cluster.for_each(&pods.fields("status.phase=Pending"), |pod| waiting.see_pod(&pod, now)).await;
        note_if_forbidden(pending, &mut self.unread)?;
        // By a digest of what its claims' names begin with, the size of each template.
        let mut template_sizes: HashMap<u64, u64> = HashMap::new();
        let pick = |set: Workload| {
            let set = set.of_kind(Kind::StatefulSet);
            for Claim { metadata, spec, .. } in &set.spec.volume_claim_templates {
                let stem = format!("{}-{}", metadata.name, set.metadata.name);
                template_sizes
                    .insert(digest((&set.metadata.namespace, stem.as_str())), spec.resources.requests.bytes());
            }
            Some(set).filter(|set| set.is_short_of_pods() || held_up::is_suspect(&set.metadata))
        };
        let sets = self.list(&sets, pick).await?;
        let (mut undersized, mut predecessors) = (Vec::new(), Predecessors::default());
        let pick = |claim: Claim| {
            waiting.see_claim(&claim, now);
            let stem = split_ordinal(&claim.metadata.name).map(|(stem, _)| digest((&claim.metadata.namespace, stem)));
            let declared = stem.and_then(|stem| template_sizes.get(&stem));
            undersized.extend((declared > Some(&claim.spec.resources.requests.bytes())).then(|| claim.to_ref()));
            predecessors.see(&claim, declared.is_some(), now);
            claims::is_suspect(&claim).then(|| claim.abridged())
        };
        match self.list(&claims, pick).await? {
            Some(mut claims) => {
                self.judge(&claims, |facts, claim| claims::check(facts, claim, config, now)).await?;
                claims.retain(|claim| claim.metadata.is_terminating());
                self.judge(&claims, held_up::rollouts).await?;
            }
            None => waiting = Waiting::default(),
        }

        self.judge(&undersized, sizes::undersized).await?;
        let of_set = |facts: &Facts, set: &Workload| Ok(sets::check(facts, set)?.map(|(hazard, _)| hazard));
        let sets = sets.unwrap_or_default();
        self.judge(&sets, of_set).await?;
        self.judge(&sets, held_up::uninstall).await?;
        self.judge_predecessors(predecessors).await?;
        Ok(waiting)
    }

    fn context(&self) -> Context<'a> {
        Context::at(self.config, self.reader.cluster.now())
    }

    /// Lists a kind. None if it may not be read.
    async fn list<T: DeserializeOwned, U: Send>(
        &mut self,
        query: &Query,
        pick: impl FnMut(T) -> Option<U> + Send,
    ) -> Result<Option<Vec<U>>, Error> {
        note_if_forbidden(self.reader.cluster.list(query, pick).await, &mut self.unread)
    }

    async fn judge<T, I: IntoIterator<Item = Hazard>>(
        &mut self,
        suspects: &[T],
        of: impl Fn(&Facts, &T) -> Known<I>,
    ) -> Result<(), Error> {
        let question = |facts: &Facts| each(suspects.iter().map(|suspect| if_readable(of(facts, suspect))));
        let found = self.reader.answer_if_allowed(&mut Facts::default(), &mut self.unread, question).await?;
        self.hazards.extend(found.into_iter().flatten().flatten().flatten());
        Ok(())
    }
}
