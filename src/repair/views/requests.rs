//! Carries out what teams ask for: a restore's writes to volumes, a purge, and the keep of a claim that they remove.

use std::time::Duration;

use jiff::Timestamp;
use serde::de::IgnoredAny;
use serde_json::json;

use super::State;
use crate::cluster::Error;
use crate::model::kept_volume::{Ask, Stamp};
use crate::model::units::until;
use crate::model::{Claim, Entry, KeptVolume, Kind, Ref, Volume, keys};
use crate::policy::lifecycle::{self, Next};
use crate::policy::restore::Stage;
use crate::policy::{Waiver, approval};
use crate::repair::queue::Requeue;
use crate::repair::{Repair, SOON};
use crate::report::Event;
use crate::trash::restore::Plan;
use crate::trash::{self, Cause, Progress, Sources, Trash, asking};

/// How long a restore waits for a disk that is being made for the claim in its way.
const PATIENCE: Duration = Duration::from_secs(60);
const LONGEST_TICK: Duration = Duration::from_secs(30);

/// How far a request has got.
enum Outcome {
    Done,
    /// Nothing is asked for any more.
    Closed,
    Waiting(String),
}

impl Repair<'_> {
    /// Takes a KeptVolume's request as far as it goes. The caller has checked that the volume is this namespace's.
    pub(super) async fn serve_request(
        &self,
        view: KeptVolume,
        entry: &Entry,
        state: &mut State,
    ) -> Result<Requeue, Error> {
        let (cluster, config, Entry { volume, record, .. }) = (&self.reader.cluster, &self.config.trash, entry);
        // The record outlasts a KeptVolume that was deleted half-way.
        let begun = record.restore.as_ref().zip(record.restore_asked_by()).map(|(restore, by)| {
            let spec = Ask { restore_as: Some(restore.name.clone()), purge: false };
            Stamp { uid: String::new(), by: by.into(), at: restore.started_at, spec }
        });
        let request = match view.request(config.abandon_after, cluster.now()) {
            Ok(asked) => asked.or(begun),
            Err(why) => return self.close(&view, "", Some(why)).await,
        };
        let Some(Stamp { by, at, spec, .. }) = request else { return Ok(Requeue::Never) };
        let object = view.metadata.to_ref(Kind::KeptVolume);
        let trash = self.replica.trash(&by, Cause::Request { object: &object, uid: &view.metadata.uid, at });
        let is_called_off = record.restore.as_ref().map(|restore| &restore.name) != spec.restore_as.as_ref();
        if is_called_off && withdraw(trash, volume).await? {
            return Ok(Requeue::At(Duration::ZERO));
        }

        state.clone_from(&spec.restore_as);
        let outcome = match spec {
            Ask { restore_as: Some(name), .. } => {
                self.restore_for(trash, at, volume, &Kind::Claim.named(&record.claim.namespace, &name)).await
            }
            Ask { purge: true, .. } => {
                trash.apply(volume, lifecycle::Event::Purge(trash.authority())).await.map(|_| Outcome::Done)
            }
            _ => Ok(Outcome::Closed),
        };
        match outcome {
            Ok(Outcome::Done) => cluster.delete(&object, &view.metadata.uid, false).await.map(|()| Requeue::Never),
            Ok(Outcome::Closed) => self.close(&view, &by, None).await,
            Ok(Outcome::Waiting(what)) => {
                let message = format!("waiting for {what}");
                if view.status.message.as_ref() != Some(&message) {
                    let status = json!({"message": message, "refused": false});
                    cluster.patch_status::<IgnoredAny>(Kind::KeptVolume, &view.metadata, status).await?;
                    self.report_on(&view, &by, false, &message);
                }
                // A displaced disk must be kept afresh before that keep is undone.
                let longest = LONGEST_TICK.min(config.undo_after / 3);
                Ok(Requeue::At((until(cluster.now(), at) / 10).max(SOON).min(longest)))
            }
            Err(trash::Error::Refused(why)) => {
                withdraw(trash, volume).await?;
                self.close(&view, &by, Some(&why)).await
            }
            Err(trash::Error::Cluster(error)) => Err(error),
        }
    }

    async fn restore_for(
        &self,
        trash: Trash<'_>,
        at: Timestamp,
        volume: &Volume,
        target: &Ref,
    ) -> Result<Outcome, trash::Error> {
        let source = trash.source(&volume.metadata.name).await?;
        let source =
            source.ok_or_else(|| trash::Error::Refused("its claim is live, so there is nothing to restore".into()))?;
        let mut plan = match source.record.restore_target().as_ref() == Some(target) {
            true => Plan::resume(trash, &source, target, self.reader.cluster.get(target).await?.as_ref()).await?,
            false => Plan::new(trash, &source, target, &[], &Sources::list(trash, &[&target.namespace]).await?).await?,
        };
        let patience = PATIENCE.saturating_sub(until(self.reader.cluster.now(), at));
        loop {
            match plan.restore.step(trash, Stage::Restored, patience).await? {
                Progress::Did(_) => {}
                Progress::Waiting(what) => return Ok(Outcome::Waiting(what)),
                Progress::Finished => return Ok(Outcome::Done),
            }
        }
    }

    /// Says why a request is refused, if it is, and then takes it off, so that it cannot take effect later.
    async fn close(&self, view: &KeptVolume, user: &str, refusal: Option<&str>) -> Result<Requeue, Error> {
        let (cluster, status) = (&self.reader.cluster, json!({"message": refusal, "refused": refusal.is_some()}));
        let told: KeptVolume = cluster.patch_status(Kind::KeptVolume, &view.metadata, status).await?;
        let none = json!({"metadata": {"annotations": {keys::REQUEST: null}}, "spec": null});
        cluster.patch::<IgnoredAny>(Kind::KeptVolume, &told.metadata, none).await?;
        refusal.into_iter().for_each(|why| self.report_on(view, user, true, why));
        Ok(Requeue::Never)
    }

    pub(super) fn report_on(&self, view: &KeptVolume, user: &str, is_refusal: bool, message: &str) {
        let (object, uid) = (&view.metadata.to_ref(Kind::KeptVolume), &view.metadata.uid);
        let reason = if is_refusal { "RequestRefused" } else { "RequestWaiting" };
        self.report.events.record(&Event { object, uid, reason, is_warning: is_refusal, user, message, window: SOON });
    }

    pub(in crate::repair) async fn run_keep_request_queue(&self) {
        self.keep_requests.run(async |claim, (): &mut ()| self.keep_for_team(claim).await).await;
    }

    /// Keeps the volume of a claim that a team's command is about to remove. The approval names who asked.
    async fn keep_for_team(&self, object: &Ref) -> Result<Requeue, Error> {
        let (cluster, now) = (&self.reader.cluster, self.reader.cluster.now());
        let Some(claim) = cluster.get::<Claim>(object).await? else { return Ok(Requeue::Never) };
        let (Some((occasion, at)), Ok(Some(Waiver::Approval { by, reason })), Some(_)) = (
            asking::keep_request(&claim, now),
            approval::check(&claim.metadata, now),
            cluster.served(Kind::KeptVolume).await?,
        ) else {
            return Ok(Requeue::Never);
        };
        let trash = self.replica.trash(&by, Cause::Request { object, uid: &claim.metadata.uid, at });
        match trash.keep_disk(&claim, occasion, &reason.unwrap_or_default()).await {
            Err(trash::Error::Cluster(error)) => return Err(error),
            Err(trash::Error::Refused(message)) => {
                let (uid, reason, message) = (&claim.metadata.uid, "RequestRefused", &message);
                self.report.events.record(&Event {
                    object,
                    uid,
                    reason,
                    is_warning: true,
                    user: &by,
                    message,
                    window: SOON,
                });
            }
            Ok(_) => {}
        }
        Ok(Requeue::Never)
    }
}

/// Gives up a reservation that a team asked for. False if there is none: an administrator's is never touched.
async fn withdraw(trash: Trash<'_>, volume: &Volume) -> Result<bool, Error> {
    let Next::Write(write, step) = trash.decide(volume, lifecycle::Event::Withdraw(trash.authority())).await? else {
        return Ok(false);
    };
    trash.write(volume, &write, step).await.map(|_| true)
}
