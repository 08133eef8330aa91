//! What follows a decision: its audit record, metric and Event, and the writes that must wait for the response.

use std::time::Duration;

use serde_json::json;
use tokio::time::sleep;
use tracing::Instrument;

use super::validate::Outcome;
use super::{Admission, Arrival, Review};
use crate::cluster::{Cluster, Error};
use crate::model::text::clip;
use crate::model::units::show_time;
use crate::model::{Decision, Entry, Kind, OwnerRef, PartialObject, Ref, keys};
use crate::policy::trash::fate::DiskFate;
use crate::policy::{Change, Objection, Request, Verdict};
use crate::report::audit::{AuditRecord, AuditedVolume};
use crate::report::{Actor, Event};

const EVENT_EVERY: Duration = Duration::from_secs(60);
/// The API server reviews one force delete up to three times within moments.
const SAME_REQUEST: Duration = Duration::from_secs(5);
/// The API server reviews a refused deletion again if the claim has changed by the time that it hears the answer.
const REFUSAL_SETTLES: Duration = Duration::from_millis(500);
const CLAIMS_PER_RECORD: usize = 100;
/// Other webhooks may hold a deletion up after ours has answered.
const DELETION_POLLS_MS: [u64; 7] = [20, 100, 400, 1500, 4000, 8000, 16_000];

impl Admission {
    /// Leaves the decision's metric, audit record and Event.
    pub(super) fn record(
        &self,
        review: &Review,
        request: &Request,
        outcome: &Outcome,
        verdict: &Verdict,
        arrival: Arrival,
    ) {
        let Request { subject, user, .. } = request;
        if matches!(request.change, Change::ForceDelete)
            && outcome.decision != Decision::Deny
            && !self.server.recorded.allows((&request.uid, &user.name, review.dry_run), SAME_REQUEST)
        {
            return;
        }
        let took = arrival.at.elapsed();
        tracing::debug!(decision = %outcome.decision, rules = outcome.rules.join(","), ?took, "decided");
        let rule = outcome.rules.first().copied().unwrap_or("none");
        self.server.report.metrics.count_decision(subject.kind, rule, outcome.decision, took);
        // Anyone who reaches the port can send a review. A new pod has no live object to compare it with.
        let is_new_pod = matches!(request.change, Change::CreatePod { .. });
        if verdict.event_target.is_none() && outcome.is_checked() && !is_new_pod {
            return;
        }
        let actor = Actor { mode: outcome.mode, ..self.actor(request, arrival) };
        let record = AuditRecord {
            uid: review.uid.as_str().into(),
            object_uid: request.uid.as_str().into(),
            dry_run: review.dry_run,
            decision: outcome.decision,
            if_enforced: Some(outcome.if_enforced).filter(|strict| *strict != outcome.decision),
            rules: outcome.rules.iter().map(|rule| (*rule).into()).collect(),
            allowed_by: verdict.waiver.as_ref().map(|waiver| waiver.as_str().into()),
            claims: related_claims(request, verdict),
            volume: deleted_volume(request, outcome, verdict),
            owners: verdict.departed_owners.iter().map(OwnerRef::short).collect(),
            message: outcome.message.as_str().into(),
            duration_micros: took.as_micros() as u64,
            ..AuditRecord::new(review.operation, subject, actor)
        };
        self.server.report.log(&record);

        let is_notable = !review.dry_run && (verdict.is_notable() || outcome.decision != Decision::Allow);
        if let Some((object, uid)) = verdict.event_target.as_ref().filter(|_| is_notable) {
            let event = Event {
                object,
                uid,
                reason: match outcome.decision {
                    Decision::Deny => "Refused",
                    Decision::Warn => "AllowedWithWarning",
                    Decision::Allow => "AllowedOnPurpose",
                },
                is_warning: outcome.decision != Decision::Allow,
                user: &user.name,
                message: &outcome.message,
                window: EVENT_EVERY,
            };
            self.server.report.events.record_with(&event, &record);
        }
    }

    /// Notes on an object who was refused its deletion, for `scan`; and on a claim who was let through against an objection.
    pub(super) fn annotate_later(&self, request: &Request, outcome: &Outcome, verdict: &Verdict) {
        let (object, uid) = (request.subject.clone(), request.uid.clone());
        if !request.deletes(object.kind) || verdict.event_target.is_none() {
            return;
        }
        let (cluster, user, now) = (self.server.reader.cluster.clone(), &request.user.name, show_time(self.now()));
        // A person who is refused a volume's deletion reads why. A controller tries again.
        let leaves_something_open = matches!(object.kind, Kind::Claim | Kind::StatefulSet)
            || (object.kind == Kind::Volume && request.user.is_service_account());
        if outcome.decision != Decision::Deny && verdict.is_notable() && object.kind == Kind::Claim {
            let why = clip(&verdict.summary(), 1024).into_owned();
            let note = json!({keys::REQUESTED_BY: user, keys::REQUESTED_AT: now, keys::REQUESTED_WHY: why});
            self.spawn(annotate_once_terminating(cluster, object, uid, note));
        } else if outcome.decision == Decision::Deny
            && leaves_something_open
            && verdict.mode.acts()
            && self.server.recorded.allows((&uid, user), EVENT_EVERY)
        {
            let owners: Vec<&str> = verdict.departed_owners.iter().map(|owner| &*owner.uid).collect();
            let owners =
                request.user.is_garbage_collector().then(|| owners.join(",")).filter(|_| object.kind == Kind::Claim);
            let note = json!({keys::REFUSED_BY: user, keys::REFUSED_AT: now, keys::REFUSED_OWNERS: owners});
            self.spawn(async move {
                sleep(REFUSAL_SETTLES).await;
                let patch = json!({"metadata": {"uid": uid, "annotations": note}});
                match object.kind {
                    Kind::StatefulSet => cluster.annotate_set(&object, patch).await,
                    _ => cluster.merge(&object, patch, false).await,
                }
            });
        }
    }

    /// Runs a write that the answer does not wait for.
    pub(super) fn spawn(&self, write: impl Future<Output = Result<(), Error>> + Send + 'static) {
        let Ok(permit) = self.pending_writes.clone().try_acquire_owned() else {
            return tracing::warn!("too many writes are pending; dropped one");
        };
        let write = async move {
            if let Some(error) = write.await.err().filter(|error| !error.is_stale()) {
                tracing::warn!("{error}");
            }
            drop(permit);
        };
        tokio::spawn(write.in_current_span());
    }
}

/// Annotates the claim once its deletion has landed. An earlier write would make the API server review the deletion
/// again, without end.
async fn annotate_once_terminating(
    cluster: Cluster,
    claim: Ref,
    uid: String,
    note: serde_json::Value,
) -> Result<(), Error> {
    for pause in DELETION_POLLS_MS {
        sleep(Duration::from_millis(pause)).await;
        match cluster.get::<PartialObject>(&claim).await?.filter(|live| live.metadata.uid == uid) {
            Some(live) if live.metadata.is_terminating() => {
                return cluster.annotate(&claim, &uid, note).await.map(drop);
            }
            Some(_) => {}
            None => break,
        }
    }
    Ok(())
}

/// The volume that the request deletes, or whose claim it deletes, and what becomes of its disk.
fn deleted_volume(request: &Request, outcome: &Outcome, verdict: &Verdict) -> Option<Box<AuditedVolume>> {
    let is_refused = outcome.decision == Decision::Deny;
    if let Some(volume) = &verdict.volume {
        let fate = match is_refused {
            true if Entry::keeping(volume).is_some() && volume.is_released() => DiskFate::Kept,
            true => DiskFate::InUse,
            false if volume.is_marked() && volume.status.phase == "Bound" => DiskFate::Kept,
            false if volume.spec.policy.destroys() => DiskFate::Destroyed,
            false => DiskFate::Retained,
        };
        return Some(AuditedVolume::of(volume, fate));
    }
    let disk = verdict.disks.first().filter(|_| request.deletes(Kind::Claim))?;
    let fate = if is_refused { DiskFate::InUse } else { disk.fate.name() };
    let unread = || AuditedVolume::new(disk.volume_name(), &disk.claim.spec.resources.requests.storage, fate);
    Some(disk.volume.as_ref().map_or_else(unread, |volume| AuditedVolume::of(volume, fate)))
}

fn related_claims(request: &Request, verdict: &Verdict) -> Vec<String> {
    let local = |name: &String| format!("{}/{name}", request.namespace());
    if let Change::CreatePod { claims } = &request.change {
        return claims.iter().take(CLAIMS_PER_RECORD).map(local).collect();
    }
    if let Some(claim_ref) = verdict.volume.as_ref().and_then(|volume| volume.spec.claim_ref.as_ref()) {
        return vec![claim_ref.to_ref().qualified()];
    }
    let claims = verdict.findings.iter().flat_map(|finding| match &finding.objection {
        Objection::VolumeBound { claim }
        | Objection::VolumeKept { claim }
        | Objection::PolicySetBack { claim }
        | Objection::NotKeptForGood { claim, .. } => vec![claim.qualified()],
        Objection::ForceDelete { claims, .. }
        | Objection::Protected { claims, .. }
        | Objection::Cascade { claims, .. } => claims.iter().map(local).collect(),
        _ => Vec::new(),
    });
    claims.take(CLAIMS_PER_RECORD).collect()
}
