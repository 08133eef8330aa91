//! `/mutate`: stamps approvals, and marks pods that were let through onto terminating claims. It never refuses.

use itertools::Itertools;
use serde_json::{Value, json};
use tracing::Instrument;

use super::{Admission, Arrival, Response, Review};
use crate::model::units::show_time;
use crate::model::{Decision, PartialObject, keys};
use crate::policy::approval::StampChange;
use crate::policy::{Change, Facts, Objection, Request};
use crate::report::audit::AuditRecord;

impl Admission {
    pub async fn mutate(&self, review: Review, arrival: Arrival) -> Response {
        let Some(request) = &review.request else { return Response::allow(review.uid) };
        let patch = match (&request.change, &review.edit.stamp) {
            (Change::CreatePod { .. }, _) => self.mark_pod(&review, request, arrival).instrument(review.span()).await,
            (_, StampChange::Leave) => Vec::new(),
            // Removing a key that is not there is an error, so each is set first.
            (_, StampChange::Remove) => {
                [keys::APPROVED_BY, keys::APPROVED_AT].into_iter().flat_map(|key| [set(key, ""), remove(key)]).collect()
            }
            (_, StampChange::Apply) => {
                self.record_approval(&review, request, arrival).instrument(review.span()).await;
                vec![set(keys::APPROVED_BY, &request.user.name), set(keys::APPROVED_AT, &show_time(self.now()))]
            }
        };
        Response::patch(review.uid, &patch)
    }

    /// Leaves an approval's audit record, unless the review is known not to be about the live object.
    async fn record_approval(&self, review: &Review, request: &Request, arrival: Arrival) {
        let cluster = self.server.reader.cluster.until(arrival.answer_by()).with_half_the_time();
        let live = cluster.get::<PartialObject>(&request.subject).await.inspect_err(|error| tracing::warn!("{error}"));
        if live.is_ok_and(|live| live.is_none_or(|live| live.metadata.uid != request.uid)) {
            return;
        }
        self.server.report.log(&AuditRecord {
            uid: review.uid.as_str().into(),
            object_uid: request.uid.as_str().into(),
            dry_run: review.dry_run,
            message: format!("approved the deletion of {}", request.subject).into(),
            duration_micros: arrival.at.elapsed().as_micros() as u64,
            ..AuditRecord::new(review.operation, &request.subject, self.actor(request, arrival))
        });
    }

    /// The patch that notes a pod's terminating claims on it. The warning, the record and any failure are left to
    /// `/validate`, which sees the same pod next.
    async fn mark_pod(&self, review: &Review, request: &Request, arrival: Arrival) -> Vec<Value> {
        let judged = self.judge(request, &mut Facts::default(), arrival).await;
        let verdict = judged.inspect_err(|error| tracing::warn!("{error}")).ok();
        let warned = verdict.filter(|verdict| verdict.decision() == Decision::Warn).and_then(|mut v| v.findings.pop());
        let Some(Objection::ClaimTerminating { claims }) = warned.map(|finding| finding.objection) else {
            return Vec::new();
        };
        let names = claims.iter().map(|claim| &claim.name).join(",");
        set_first(keys::TERMINATING_CLAIMS, &names, review.edit.has_annotations)
    }
}

fn path(annotation: &str) -> String {
    format!("/metadata/annotations/{}", annotation.replace('/', "~1"))
}

fn set(annotation: &str, value: &str) -> Value {
    json!({"op": "add", "path": path(annotation), "value": value})
}

pub(super) fn remove(annotation: &str) -> Value {
    json!({"op": "remove", "path": path(annotation)})
}

/// As [`set`], on an object that may have no annotations yet.
pub(super) fn set_first(annotation: &str, value: &str, has_annotations: bool) -> Vec<Value> {
    let make_map = (!has_annotations).then(|| json!({"op": "add", "path": "/metadata/annotations", "value": {}}));
    make_map.into_iter().chain([set(annotation, value)]).collect()
}
