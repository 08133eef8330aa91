//! What follows a decision: its audit record, metric and Event, and the writes that must wait for the response.

use std::time::Duration;

use futures::{StreamExt, stream};
use jiff::Timestamp;
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::time::sleep;

use super::validate::Outcome;
use super::{Admission, Arrival, Review};
use crate::cluster::{Cluster, Error};
use crate::model::text::clip;
use crate::model::units::show_time;
use crate::model::{Decision, Kind, PartialObject, Ref, keys};
use crate::policy::{Change, Objection, Request, Verdict};
use crate::report::Event;
use crate::report::audit::AuditRecord;
use crate::trash::{self, KeepOptions, Kept};

const EVENT_EVERY: Duration = Duration::from_secs(60);
/// The API server reviews one force delete up to three times within moments.
const SAME_REQUEST: Duration = Duration::from_secs(5);
const CLAIMS_PER_RECORD: usize = 100;
/// Other webhooks may hold a deletion up after ours has answered.
const DELETION_POLLS_MS: [u64; 7] = [20, 100, 400, 1500, 4000, 8000, 16_000];

impl Admission {
    pub(super) fn record(
        &self,
        review: &Review,
        request: &Request,
        outcome: &Outcome,
        verdict: Option<&Verdict>,
        arrival: Arrival,
    ) {
        let Request { subject, user, .. } = request;
        if matches!(request.change, Change::ForceDelete)
            && outcome.decision != Decision::Deny
            && !self.recorded.allows((&request.uid, &user.name, review.dry_run), SAME_REQUEST)
        {
            return;
        }
        let took = arrival.at.elapsed();
        let rule = outcome.rules.first().copied().unwrap_or("none");
        self.report.metrics.count_decision(subject.kind, rule, outcome.decision, took);
        self.report.audit.write(&AuditRecord {
            uid: review.uid.as_str().into(),
            object_uid: request.uid.as_str().into(),
            dry_run: review.dry_run,
            decision: outcome.decision,
            if_enforced: Some(outcome.if_enforced).filter(|strict| *strict != outcome.decision),
            rules: outcome.rules.iter().map(|rule| (*rule).into()).collect(),
            allowed_by: verdict.and_then(|verdict| verdict.waiver.as_ref()).map(|waiver| waiver.as_str().into()),
            claims: related_claims(request, verdict),
            message: outcome.message.as_str().into(),
            duration_micros: took.as_micros() as u64,
            ..AuditRecord::new(review.operation, subject, &user.name, outcome.mode)
        });

        let notable =
            verdict.filter(|verdict| !review.dry_run && (verdict.is_notable() || outcome.decision == Decision::Deny));
        if let Some((object, uid)) = notable.and_then(|verdict| verdict.event_target.as_ref()) {
            self.report.events.record(&Event {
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
            });
        }
    }

    /// For a request that is being allowed.
    pub(super) fn write_later(&self, request: &Request, verdict: &Verdict) {
        match (request.subject.kind, &request.change) {
            (Kind::Claim, Change::Delete { .. }) if verdict.is_notable() => {
                let note = json!({
                    keys::REQUESTED_BY: request.user.name,
                    keys::REQUESTED_AT: show_time(Timestamp::now()),
                    keys::REQUESTED_WHY: clip(&verdict.summary(), 1024),
                });
                self.spawn(annotate_once_terminating(
                    self.reader.cluster.clone(),
                    request.subject.clone(),
                    request.uid.clone(),
                    note,
                ));
            }
            // A namespace may hold more volumes than fit in one review's time. Each claim's own deletion is
            // reviewed later too, but fails open, and Holdfast may be down by then.
            (Kind::Namespace, _) if !verdict.keep.is_empty() => {
                let (cluster, config, report) = (self.reader.cluster.clone(), self.config.clone(), self.report.clone());
                let (claims, user) = (verdict.keep.clone(), request.user.name.clone());
                self.spawn(async move {
                    let options = KeepOptions::configured(&config, &user, "its namespace was deleted");
                    let keep_one = async |claim| match trash::keep(&cluster, &claim, &options).await {
                        Ok(Kept::Yes { .. }) => report.metrics.count_trash("keep"),
                        Ok(_) => {}
                        Err(error) => tracing::warn!("{error}"),
                    };
                    stream::iter(claims).for_each_concurrent(8, keep_one).await;
                    Ok(())
                });
            }
            _ => {}
        }
    }

    fn spawn(&self, write: impl Future<Output = Result<(), Error>> + Send + 'static) {
        let Ok(permit) = self.pending_writes.clone().try_acquire_owned() else {
            return tracing::warn!("too many writes are pending; dropped one");
        };
        tokio::spawn(async move {
            if let Some(error) = write.await.err().filter(|error| !error.is_stale()) {
                tracing::warn!("{error}");
            }
            drop(permit);
        });
    }
}

/// A write that lands before the deletion does makes the API server review it again, and that without end.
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
                return cluster.annotate::<IgnoredAny>(&claim, &uid, note).await.map(drop);
            }
            Some(_) => {}
            None => break,
        }
    }
    Ok(())
}

fn related_claims(request: &Request, verdict: Option<&Verdict>) -> Vec<String> {
    let local = |name: &String| format!("{}/{name}", request.namespace());
    if let Change::CreatePod { claims } = &request.change {
        return claims.iter().take(CLAIMS_PER_RECORD).map(local).collect();
    }
    let findings = verdict.into_iter().flat_map(|verdict| &verdict.findings);
    let claims = findings.flat_map(|finding| match &finding.objection {
        Objection::VolumeBound { claim } | Objection::VolumeKept { claim } => {
            vec![format!("{}/{}", claim.namespace, claim.name)]
        }
        Objection::ForceDelete { claims, .. } | Objection::Protected { claims, .. } => {
            claims.iter().map(local).collect()
        }
        Objection::Cascade { disks, .. } => disks.iter().map(|disk| local(&disk.claim)).collect(),
        _ => Vec::new(),
    });
    claims.take(CLAIMS_PER_RECORD).collect()
}
