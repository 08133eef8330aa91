//! Giving a StatefulSet's replica a fresh disk. Like a restore, it can be killed anywhere and run again.

use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::removal::{self, may};
use super::restore::sets_making;
use super::{Error, KeepOptions, Progress, store};
use crate::cluster::Query;
use crate::facts::Reader;
use crate::model::record::{RecordState, Replace};
use crate::model::{Claim, Kind, Record, Ref, Volume, keys};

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

/// Checks everything that can be checked, and writes nothing. None if it has only just been done.
pub async fn plan(
    reader: &Reader,
    target: &Ref,
    again: bool,
    options: &KeepOptions<'_>,
) -> Result<Option<Plan>, Error> {
    let cluster = &reader.cluster;
    let refuse = |why: &str| Err(Error::Refused(format!("{target} {why}")));
    removal::check_permissions(reader, &target.namespace, &[may("list", Kind::Volume, "")]).await?;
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
    let earlier = cluster.list(&query, |volume: Volume| {
        let record = Record::readable_on(&volume).filter(|record| record.claim.to_ref() == *target)?;
        let is_over = claim.as_ref().is_none_or(|claim| claim.metadata.uid != record.claim.uid);
        let is_given_up = matches!(record.state(&volume), RecordState::Held | RecordState::Released);
        (is_over && is_given_up).then_some((volume.metadata.name, record.claim.uid, record.replace?.finished_at))
    });
    let earlier = earlier.await?;
    if let Some((volume, old_uid, _)) = earlier.iter().find(|(.., finished)| finished.is_none()) {
        return Ok(Some(plan(volume, old_uid, vec![format!("{wait}, to finish an earlier replace")])));
    }
    let is_recent = |at: Timestamp| Timestamp::now().duration_since(at) < JUST_NOW;
    if !again && earlier.iter().any(|(.., finished)| finished.is_some_and(is_recent)) {
        return Ok(None);
    }

    let Some(claim) = claim else { return refuse(&format!("does not exist in {}", target.namespace)) };
    if !sets_making(reader, target).await?.iter().any(|set| set.wanted_ordinal(&target.name).is_some()) {
        return refuse("is not the claim of a StatefulSet's replica, so nothing would make a new one");
    }
    let Some(volume) = claim.volume() else { return refuse("has no disk yet") };
    removal::keep_or_refuse(reader, &claim, &KeepOptions { dry_run: true, ..*options }).await?;
    let mut steps = vec![format!("keep volume {volume} in the trash")];
    steps.extend(removal::plan_removal(reader, &claim, &[], options).await?.steps);
    steps.push(wait);
    Ok(Some(plan(volume, &claim.metadata.uid, steps)))
}

impl Plan {
    pub async fn step(&mut self, reader: &Reader, options: &KeepOptions<'_>) -> Result<Progress, Error> {
        let (cluster, target) = (&reader.cluster, &self.target);
        let claim: Option<Claim> = cluster.get(target).await?;
        match claim {
            Some(old) if old.metadata.uid == self.old_uid => {
                let options = KeepOptions { reason: REASON, for_replace: true, ..*options };
                match removal::keep_disk(reader, &old, &options).await? {
                    Some(kept) => Ok(kept),
                    None => removal::advance(reader, &old, &options).await,
                }
            }
            Some(new) if new.is_bound() => {
                let volume: Option<Volume> = cluster.get(&Kind::Volume.global(&self.volume)).await?;
                let record =
                    volume.as_ref().and_then(Record::readable_on).filter(|record| record.claim.uid == self.old_uid);
                if let Some((volume, record)) = volume.zip(record) {
                    let replace = Some(Replace { finished_at: Some(Timestamp::now()) });
                    store::save(cluster, &volume, &Record { replace, ..record }, json!({})).await?;
                }
                Ok(Progress::Finished)
            }
            Some(_) => Ok(Progress::Waiting(format!("the new {target} to be Bound"))),
            None => {
                if self.woke_at.is_none_or(|at| at.elapsed() > WAKE_EVERY) {
                    self.woke_at = Some(Instant::now());
                    for set in sets_making(reader, target).await? {
                        cluster.wake(&set).await?;
                    }
                }
                Ok(Progress::Waiting(format!("its StatefulSet to make {target} again")))
            }
        }
    }
}
