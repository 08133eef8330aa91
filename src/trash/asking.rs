//! How a team's command asks the server for a write to a volume, and hears its answer.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;

use super::{Error, Progress, Refusal};
use crate::cluster::{Cluster, Query};
use crate::model::kept_volume::{self, Ask};
use crate::model::units::until;
use crate::model::{Claim, Entry, KeptVolume, Kind, Meta, PartialObject, Ref, keys};
use crate::policy::secrets::Notes;
use crate::policy::trash::Occasion;
use crate::policy::trash::fate::Disk;

/// A request on a claim counts for this long.
const REQUEST_LIFETIME: Duration = Duration::from_secs(60);

/// One request through a KeptVolume.
#[derive(Default)]
pub struct TeamRequest {
    /// The UID of the KeptVolume that it was written to.
    asked_on: Option<String>,
}

impl TeamRequest {
    /// Makes a request that the server answers at once, and returns its message.
    pub async fn answer(&mut self, cluster: &Cluster, object: &Ref, ask: &Ask) -> Result<String, Error> {
        let view = cluster.get(object).await?.ok_or_else(|| Refusal::Gone(object.clone()))?;
        self.ask(cluster, view, ask).await?;
        let deadline = cluster.deadline();
        while tokio::time::Instant::now() < deadline
            && let Some(view) = cluster.get::<KeptVolume>(object).await?
        {
            match (view.has_request(), view.status.refused, view.status.message.unwrap_or_default()) {
                (true, ..) => tokio::time::sleep(Duration::from_millis(100)).await,
                (false, true, why) => return Err(Refusal::Answered(why).into()),
                (false, false, message) => return Ok(message),
            }
        }
        Err(Refusal::Unanswered(object.clone()).into())
    }

    pub fn is_made(&self) -> bool {
        self.asked_on.is_some()
    }

    /// Makes sure that the request stands, and says so the first time. Fails if the server has refused it.
    pub async fn ask(&mut self, cluster: &Cluster, view: KeptVolume, ask: &Ask) -> Result<Option<Progress>, Error> {
        let object = view.metadata.to_ref(Kind::KeptVolume);
        if view.stamp().is_some_and(|stamp| stamp.uid == view.metadata.uid && stamp.spec == *ask && view.spec == *ask) {
            self.asked_on = Some(view.metadata.uid);
            return Ok(None);
        }
        if self.asked_on.as_ref() == Some(&view.metadata.uid) {
            let why = view.status.message.filter(|_| view.status.refused);
            return Err(why.map_or(Refusal::Changed(object), Refusal::Answered).into());
        }
        let write = |ask: &Ask| json!({"metadata": {"annotations": {keys::REQUEST: null}}, "spec": ask});
        let view: KeptVolume = cluster.patch_as(Kind::KeptVolume, &view.metadata, write(ask)).await?;
        if view.stamp().is_none() {
            cluster.patch(Kind::KeptVolume, &view.metadata, write(&Ask::default())).await?;
            return Err(Refusal::ServerIsDown.into());
        }
        self.asked_on = Some(view.metadata.uid);
        Ok(Some(Progress::Did(format!("asked Holdfast through {object}"))))
    }
}

/// Whether a namespace's KeptVolumes, and the notes on its claims, show all that is kept for it. None if the server
/// does not say.
pub async fn is_all_shown(cluster: &Cluster, namespace: &str) -> Result<Option<bool>, Error> {
    let Some(expected) = cluster.kept_summary(namespace).await? else { return Ok(None) };
    let entry = |view: KeptVolume| Entry::of(&view.status.view.volume()?);
    let entries = cluster.list(&Query::new(Kind::KeptVolume, namespace), entry).await?;
    let line = |PartialObject { metadata }| Notes::on(&metadata).line(&metadata.name);
    let notes = cluster.list(&Query::new(Kind::Claim, namespace).metadata_only(), line).await?;
    Ok(Some(kept_volume::summary(entries, notes) == expected))
}

/// The Secrets that a claim's annotation names, if that asks for its disk's Secrets back and is recent.
pub fn secrets_request(claim: &Meta, now: Timestamp) -> Option<Vec<String>> {
    let mut words = claim.annotation(keys::RESTORE_SECRETS)?.split(' ');
    let at: Timestamp = words.next()?.parse().ok()?;
    (now.duration_since(at).unsigned_abs() < REQUEST_LIFETIME).then(|| words.map(String::from).collect())
}

/// Asks for the Secrets of a live claim's disk, or only for those that are `named`, and waits for the answer.
pub async fn ask_for_secrets(cluster: &Cluster, claim: &Meta, named: &[&str]) -> Result<(), Error> {
    let (object, asked_at) = (claim.to_ref(Kind::Claim), cluster.now());
    let request = format!("{asked_at} {}", named.join(" "));
    cluster.annotate(&object, &claim.uid, json!({keys::RESTORE_SECRETS: request.trim_end()})).await?;
    while until(cluster.now(), asked_at) < REQUEST_LIFETIME {
        let live: Option<PartialObject> = cluster.get(&object).await?;
        if live.is_none_or(|live| live.metadata.annotation(keys::RESTORE_SECRETS).is_none()) {
            return Ok(());
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    Err(Refusal::Unanswered(object.clone()).into())
}

/// The keep that a claim's annotation asks for, and when it was asked for. None once that is too long ago.
pub fn keep_request(claim: &Claim, now: Timestamp) -> Option<(Occasion, Timestamp)> {
    let (word, at) = claim.metadata.annotation(keys::KEEP_FOR)?.split_once(' ')?;
    let at = at.parse().ok().filter(|at: &Timestamp| now.duration_since(*at).unsigned_abs() < REQUEST_LIFETIME)?;
    Some((if word == "replace" { Occasion::Replace } else { Occasion::Restore }, at))
}

/// Asks for the volume of a claim to be kept. That has no KeptVolume yet, so the request goes on the claim, where the
/// stamp of an approval says who asked.
pub(super) async fn ask_to_keep(cluster: &Cluster, disk: &Disk, reason: &str) -> Result<Progress, Error> {
    let (claim, occasion, entry) = (&disk.claim, disk.occasion, disk.volume.as_ref().and_then(Entry::of));
    let (object, uid, volume) = (claim.to_ref(), &claim.metadata.uid, disk.volume_name());
    let kept_at = entry.map(|entry| entry.record.kept_at);
    match keep_request(claim, cluster.now()).filter(|(asked, at)| *asked == occasion && kept_at < Some(*at)) {
        Some((_, at)) if until(cluster.now(), at) < REQUEST_LIFETIME / 3 => {
            Ok(Progress::Waiting(format!("Holdfast to keep volume {volume}")))
        }
        Some(_) => Err(Refusal::Unanswered(object).into()),
        None => {
            let word = if occasion == Occasion::Replace { "replace" } else { "restore" };
            cluster.approve(&object, uid, Some(reason)).await?;
            let request = json!({keys::KEEP_FOR: format!("{word} {:.0}", cluster.now())});
            cluster.annotate(&object, uid, request).await?;
            Ok(Progress::Did(format!("asked Holdfast to keep volume {volume}")))
        }
    }
}
