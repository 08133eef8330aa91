//! Carries out what a team asks for on a KeptVolume: a purge, more time, or a restore's writes to volumes.

use std::time::Duration;

use serde_json::json;

use crate::cluster::Error;
use crate::controllers::SOON;
use crate::controllers::queue::Requeue;
use crate::model::entry::State;
use crate::model::kept_volume::{Ask, StampedRequest};
use crate::model::record::{Driver, Restore};
use crate::model::units::until;
use crate::model::{Entry, KeptVolume, Kind, Meta, Ref, Volume, keys};
use crate::policy::Facts;
use crate::policy::trash::lifecycle::{Event, Next};
use crate::report::{self, Throttle};
use crate::trash::{self, Cause, Progress, Server, Trash};

/// How long a restore waits for a disk that is being made for the claim in its way.
const PATIENCE: Duration = Duration::from_secs(60);
const LONGEST_TICK: Duration = Duration::from_secs(30);

/// Takes a KeptVolume's request as far as it goes. The caller has checked that the entry is this namespace's.
pub async fn serve(
    server: &Server,
    waits: &Throttle,
    view: KeptVolume,
    Entry { volume, record, state }: &Entry,
    facts: Facts,
) -> Result<Requeue, Error> {
    let (cluster, config) = (&server.reader.cluster, &server.config.trash);
    // The record outlasts a KeptVolume that was deleted half-way.
    let begun = match record.restore.clone() {
        Some(Restore { driver: Driver::Team(by), name, started_at: at, .. }) => {
            Some(StampedRequest { uid: String::new(), by, at, spec: Ask { restore_as: Some(name), ..Ask::default() } })
        }
        _ => None,
    };
    let request = match view.request(config.abandon_after, cluster.now()) {
        Ok(asked) => asked.or(begun),
        Err(why) => return close(server, &view, "", Some(why)).await,
    };
    let Some(StampedRequest { by, at, spec, .. }) = request else { return Ok(Requeue::Never) };
    let (object, uid) = (&view.metadata.to_ref(Kind::KeptVolume), &view.metadata.uid);
    let (trash, waited) = (server.trash(&by, Cause::Request { object, uid, at }), until(cluster.now(), at));
    let is_called_off = record.restore.as_ref().map(|restore| &restore.name) != spec.restore_as.as_ref();
    if is_called_off && let Some(again) = withdraw(trash, volume).await? {
        return Ok(again);
    }

    let progress = match spec {
        Ask { restore_as: Some(name), .. } => {
            let target = Kind::Claim.named(&record.claim.namespace, &name);
            trash.carry_on(volume, &target, facts, PATIENCE.saturating_sub(waited)).await
        }
        Ask { purge: true, .. } => {
            trash.apply(volume, Event::Purge(trash.authority())).await.map(|_| Progress::Finished)
        }
        Ask { dismiss: true, .. } | Ask { keep_for: Some(_), .. } => match trash.amend(volume, &spec).await {
            Ok(message) => return answer(server, &view, Some(&message), false).await.map(|_| Requeue::Never),
            Err(error) => Err(error),
        },
        _ => return close(server, &view, &by, None).await,
    };
    match progress {
        Ok(Progress::Waiting(what)) => {
            let message = format!("waiting for {what}");
            // Most waits are over before the next reconcile, and are not worth a write.
            if view.status.message.as_ref() != Some(&message) && !waits.allows((uid, &message), config.abandon_after) {
                let status = json!({"message": message, "refused": false});
                cluster.patch_status::<KeptVolume>(Kind::KeptVolume, &view.metadata, status).await?;
                tell(server, (object, uid), &by, false, &message);
            }
            Ok(match state {
                // Only the volume controller is left to act, and it may need a nudge.
                State::Returned => Requeue::At(SOON),
                // The watches announce all else that a restore waits for, so this timer is only a fallback.
                _ => Requeue::Resync { after: (waited / 10).clamp(SOON, LONGEST_TICK), reads: 8 },
            })
        }
        Ok(_) => cluster.delete(object, uid, false).await.map(|()| Requeue::Never),
        Err(trash::Error::Refused(why)) => {
            let again = withdraw(trash, volume).await?;
            close(server, &view, &by, Some(&why.to_string())).await.map(|closed| again.unwrap_or(closed))
        }
        Err(trash::Error::Cluster(error)) => Err(error),
    }
}

/// Calls off a restore that a team asked for, and says when to look again. None if there is no such restore: an
/// administrator's is never touched.
async fn withdraw(trash: Trash<'_>, volume: &Volume) -> Result<Option<Requeue>, Error> {
    Ok(match trash.decide(volume, Event::Withdraw(trash.authority())).await? {
        Next::Write(write, step) => {
            trash.write(volume, &write, step).await.map(|_| Some(Requeue::At(Duration::ZERO)))?
        }
        Next::Wait(due) => Some(Requeue::At(until(due, trash.reader.cluster.now()).min(LONGEST_TICK))),
        _ => None,
    })
}

/// Ends a request, and says why if it is refused.
async fn close(server: &Server, view: &KeptVolume, user: &str, refusal: Option<&str>) -> Result<Requeue, Error> {
    let told = answer(server, view, refusal, refusal.is_some()).await?;
    if let Some(why) = refusal {
        tell(server, (&told.to_ref(Kind::KeptVolume), &told.uid), user, true, why);
    }
    Ok(Requeue::Never)
}

/// Writes the answer, and then takes the request off, so that it cannot take effect later.
async fn answer(server: &Server, view: &KeptVolume, message: Option<&str>, refused: bool) -> Result<Meta, Error> {
    let (cluster, status) = (&server.reader.cluster, json!({"message": message, "refused": refused}));
    let KeptVolume { metadata: told, .. } = cluster.patch_status(Kind::KeptVolume, &view.metadata, status).await?;
    let none = json!({"metadata": {"annotations": {keys::REQUEST: null}}, "spec": null});
    cluster.patch(Kind::KeptVolume, &told, none).await
}

/// Records on the object of a request what that waits for, or why it is refused.
pub fn tell(server: &Server, (object, uid): (&Ref, &str), user: &str, is_warning: bool, message: &str) {
    let reason = if is_warning { "RequestRefused" } else { "RequestWaiting" };
    server.report.events.record(&report::Event { object, uid, reason, is_warning, user, message, window: SOON });
}
