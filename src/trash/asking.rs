//! How a team's command asks the server, and hears its answer: on a disk's KeptVolume, or else with a DiskRequest.

use std::time::Duration;

use serde_json::json;
use tokio::time::{Instant, sleep};

use super::{Error, Progress, Refusal};
use crate::cluster::Cluster;
use crate::model::disk_request::{Answer, DiskRequest, LIFETIME, Spec};
use crate::model::kept_volume::{Ask, StampedRequest};
use crate::model::{KeptVolume, Kind, Ref, keys};

const LOOK_EVERY: Duration = Duration::from_millis(50);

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
        while Instant::now() < deadline
            && let Some(view) = cluster.get::<KeptVolume>(object).await?
        {
            match (view.has_request(), view.status.refused, view.status.message.unwrap_or_default()) {
                (true, ..) => sleep(2 * LOOK_EVERY).await,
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
        if StampedRequest::on(&view.metadata)
            .is_some_and(|stamp| stamp.uid == view.metadata.uid && stamp.spec == *ask && view.spec == *ask)
        {
            self.asked_on = Some(view.metadata.uid);
            return Ok(None);
        }
        if self.asked_on.as_ref() == Some(&view.metadata.uid) {
            let why = view.status.message.filter(|_| view.status.refused);
            return Err(why.map_or(Refusal::Changed(object), Refusal::Answered).into());
        }
        let write = |ask: &Ask| json!({"metadata": {"annotations": {keys::REQUEST: null}}, "spec": ask});
        let view: KeptVolume = cluster.patch_as(Kind::KeptVolume, &view.metadata, write(ask)).await?;
        if StampedRequest::on(&view.metadata).is_none() {
            cluster.patch(Kind::KeptVolume, &view.metadata, write(&Ask::default())).await?;
            return Err(Refusal::ServerIsDown.into());
        }
        self.asked_on = Some(view.metadata.uid);
        Ok(Some(Progress::Did(format!("asked Holdfast through {object}"))))
    }
}

/// Makes a DiskRequest, and waits for its answer for this long at most. Returns what is left for the user to do.
pub async fn request(cluster: &Cluster, namespace: &str, spec: Spec, patience: Duration) -> Result<Vec<String>, Error> {
    let manifest = json!({"metadata": {"generateName": "holdfast-"}, "spec": spec});
    let DiskRequest { metadata, .. } = cluster.create_as(Kind::DiskRequest, namespace, manifest).await?;
    StampedRequest::on(&metadata).ok_or(Refusal::ServerIsDown)?;
    let (object, started) = (metadata.to_ref(Kind::DiskRequest), Instant::now());
    while started.elapsed() < patience.min(LIFETIME) {
        sleep((started.elapsed() / 10).max(LOOK_EVERY)).await;
        match cluster.get::<DiskRequest>(&object).await?.map(|request| request.status) {
            Some(Some(Answer { refused: true, message })) => return Err(Refusal::Answered(message).into()),
            Some(Some(Answer { message, .. })) => return Ok(message.lines().map(String::from).collect()),
            Some(None) => {}
            None => break,
        }
    }
    Err(Refusal::Unanswered(object).into())
}

/// Waits until the namespace's KeptVolumes, and the notes on its claims, show all that is kept for it. Returns false if
/// the server has not confirmed that in time, or cannot be asked.
pub async fn is_all_shown(cluster: &Cluster, namespace: &str, patience: Duration) -> Result<bool, Error> {
    match request(cluster, namespace, Spec::Show {}, patience).await {
        Err(Error::Cluster(error)) if !matches!(error.problem.code(), Some(403 | 404)) => Err(error.into()),
        answer => Ok(answer.is_ok()),
    }
}
