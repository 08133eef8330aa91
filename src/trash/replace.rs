//! Giving a StatefulSet's replica a fresh disk. Like a restore, it can be killed anywhere and run again.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use tokio::time::Instant;

use super::permissions::{self, ROLE_HINT};
use super::{Error, Progress, Refusal, Trash, obstacles};
use crate::cluster::Query;
use crate::model::names::split_ordinal;
use crate::model::text::shell;
use crate::model::units::after;
use crate::model::{Claim, Entry, Kind, Meta, Reason, Ref, Volume, Workload, keys};
use crate::policy::restore::{Removal, fit, obstacle};
use crate::policy::trash::Occasion;
use crate::policy::trash::lifecycle::Event;
use crate::policy::{Facts, lineage};

/// A repeat this soon is taken for the rerun of a command that was killed at its very end.
const JUST_NOW: SignedDuration = SignedDuration::from_mins(10);
const WAKE_EVERY: Duration = Duration::from_secs(2);
const REASON: &str = "given up by holdfast replace";

pub struct Plan {
    pub volume: String,
    pub target: Ref,
    pub steps: Vec<String>,
    old_uid: String,
    woke_at: Option<Instant>,
}

/// Checks everything that can be checked, and writes nothing. None if it has only just been done. `together` are all the
/// claims that the command replaces.
pub async fn plan(trash: Trash<'_>, target: &Ref, together: &[Ref], again: bool) -> Result<Option<Plan>, Error> {
    let cluster = &trash.reader.cluster;
    permissions::check(cluster, &target.namespace, &permissions::to_remove_claims(trash.role), ROLE_HINT).await?;
    let claim: Option<Claim> = cluster.get(target).await?;
    let wait = format!("wait for a new {target} to be Bound");
    let plan = |volume: &str, old_uid: &str, steps| Plan {
        volume: volume.into(),
        target: target.clone(),
        steps,
        old_uid: old_uid.into(),
        woke_at: None,
    };

    let query = Query::new(Kind::Volume, "").labels(format!("{}={}", keys::KEPT_FROM, target.namespace));
    // A team cannot record the end of a replace on the volume. So a replace also counts as finished once the new claim
    // is Bound, or after enough time.
    let successor = claim.as_ref().filter(|claim| claim.is_bound()).and_then(|claim| claim.metadata.creation_timestamp);
    let earlier = trash.reader.list_volumes(&query, &[], |volume: Volume| {
        let Entry { record, .. } =
            Entry::of(&volume).filter(|entry| entry.claim() == *target && !entry.is_restoring())?;
        let is_over = claim.as_ref().is_none_or(|claim| claim.metadata.uid != record.claim.uid);

        let long_ago = Some(record.kept_at).filter(|at| after(*at, trash.config.trash.abandon_after) < cluster.now());
        let Reason::Replaced { finished_at } = record.why() else { return None };
        let finished_at = finished_at.or(long_ago).or(successor);
        is_over.then_some((volume.metadata.name, record.claim.uid, finished_at))
    });
    let earlier = earlier.await?;
    if let Some((volume, old_uid, _)) = earlier.iter().find(|(.., finished)| finished.is_none()) {
        return Ok(Some(plan(volume, old_uid, vec![format!("{wait}, to finish an earlier replace")])));
    }
    let is_recent = |at: Timestamp| cluster.now().duration_since(at) < JUST_NOW;
    if !again && earlier.iter().any(|(.., finished)| finished.is_some_and(is_recent)) {
        return Ok(None);
    }

    let claim = claim.ok_or_else(|| Refusal::Missing(target.clone()))?;
    if !trash
        .reader
        .ask_if_allowed(|facts| fit::sets_making(facts, target))
        .await?
        .iter()
        .any(|set| set.wanted_ordinal(&target.name).is_some())
    {
        return Err(why_not_replaceable(trash, &claim).await?.into());
    }
    let volume = claim.volume().ok_or_else(|| Refusal::Unbound(target.clone()))?;
    let removal = Removal { claim: &claim, context: trash.context(None) };
    trash.reader.ask_if_allowed(|facts| removal.keepable(facts)).await??;
    let removal = trash.reader.ask_if_allowed(|facts| removal.plan(facts, together)).await??;
    trash
        .reader
        .ask_if_allowed(|facts| obstacle::strands_replica(facts, target, together))
        .await?
        .map_or(Ok(()), Err)?;
    obstacles::check_removal(cluster, &claim, &removal.evicted).await?;
    let steps = [
        vec![format!("keep volume {volume} in the trash")],
        removal.actions.iter().map(ToString::to_string).collect(),
        vec![wait],
    ]
    .concat();
    Ok(Some(plan(volume, &claim.metadata.uid, steps)))
}

/// The claims that a StatefulSet makes for this pod, whether or not the pod exists at present.
pub async fn claims_of(trash: Trash<'_>, pod: &Ref) -> Result<Vec<Ref>, Error> {
    let no_replica = || Refusal::NoReplica(pod.clone());
    let (name, ordinal) = split_ordinal(&pod.name).ok_or_else(no_replica)?;
    let set: Option<Workload> = trash.reader.cluster.get(&Kind::StatefulSet.named(&pod.namespace, name)).await?;
    let claims =
        set.iter().flat_map(|set| set.claims_of(ordinal)).map(|claim| Kind::Claim.named(&pod.namespace, &claim));
    Ok(Some(claims.collect::<Vec<_>>()).filter(|claims| !claims.is_empty()).ok_or_else(no_replica)?)
}

/// The refusal for a claim that no set makes, with its operator's own way if there is one.
async fn why_not_replaceable(trash: Trash<'_>, claim: &Claim) -> Result<Refusal, Error> {
    let advice = |facts: &Facts| {
        let chains = lineage::stateful_workloads_of(facts, claim)?;
        let pod = facts.pods_using(claim)?.first().map_or("POD", |pod| &pod.metadata.name);
        Ok(chains.into_iter().flatten().find_map(|resource| {
            let Meta { namespace, name, .. } = &claim.metadata;
            let words =
                [("{name}", &*resource.metadata.name), ("{namespace}", namespace), ("{claim}", name), ("{pod}", pod)];
            let advice = resource.kind.custom()?.replace_advice.clone()?;
            let advice = words.iter().fold(advice, |advice, (key, word)| advice.replace(key, &shell(word)));
            Some(Refusal::Operated { claim: claim.to_ref(), resource: resource.to_ref(), advice })
        }))
    };
    Ok(trash.reader.ask_if_allowed(advice).await?.unwrap_or_else(|| Refusal::NoReplicasClaim(claim.to_ref())))
}

impl Plan {
    /// Takes the next step. With `stops_no_pod`, it is finished once the old claim is terminating.
    pub async fn step(&mut self, trash: Trash<'_>, stops_no_pod: bool) -> Result<Progress, Error> {
        let (cluster, target) = (&trash.reader.cluster, &self.target);
        let claim: Option<Claim> = cluster.get(target).await?;
        let is_live = |old: &Claim| old.metadata.uid == self.old_uid && !old.metadata.is_terminating();
        match claim {
            _ if stops_no_pod && !claim.as_ref().is_some_and(is_live) => Ok(Progress::Finished),
            Some(old) if old.metadata.uid == self.old_uid => {
                let removal = Removal { claim: &old, context: trash.context(None) };
                let next = |facts: &Facts| {
                    removal.keep(facts, Occasion::Replace, REASON)?.map_or_else(|| removal.next(facts, REASON), Ok)
                };
                trash.take(trash.reader.ask_if_allowed(next).await?).await
            }
            Some(new) if new.is_bound() && trash.is_team() => Ok(Progress::Finished),
            Some(new) if new.is_bound() => {
                let volume: Option<Volume> = cluster.get(&Kind::Volume.global(&self.volume)).await?;
                if let Some(entry) =
                    volume.as_ref().and_then(Entry::of).filter(|entry| entry.record.claim.uid == self.old_uid)
                {
                    trash.apply(&entry.volume, Event::Replaced).await?;
                }
                Ok(Progress::Finished)
            }
            Some(_) => Ok(Progress::Waiting(format!("the new {target} to be Bound"))),
            None => {
                if self.woke_at.is_none_or(|at| at.elapsed() > WAKE_EVERY) {
                    self.woke_at = Some(Instant::now());
                    trash.wake_sets_making(target).await?;
                }
                Ok(Progress::Waiting(format!("its StatefulSet to make {target} again")))
            }
        }
    }
}
