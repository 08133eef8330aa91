//! `/validate/secrets`, and the Secrets of a claim, a workload or a namespace that is deleted. Nothing here refuses.

use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::timeout_at;

use super::envelope::{Envelope, Malformed, check_names};
use super::reviewed::{Metadata, MetadataOnly};
use super::{Admission, Arrival, Response};
use crate::model::Kind;
use crate::policy::{Change, Request, Verdict, wording};
use crate::trash::secrets::Trigger;

/// The longest that a Secret's deletion waits. An uninstall deletes the workloads next, so they must be read before the
/// answer.
const PATIENCE: Duration = Duration::from_millis(400);

impl Admission {
    /// Reviews the deletion of a Secret, or one that orphans a workload's pods, which no rule is about.
    pub async fn note_secret(&self, body: &[u8], arrival: Arrival) -> Result<Response, Malformed> {
        let envelope = Envelope::<MetadataOnly>::open(body)?;
        let is_real =
            envelope.operation == "DELETE" && envelope.dry_run != Some(true) && self.server.config.trash.secrets;
        let kind = envelope.kind_among([Kind::Secret, Kind::StatefulSet].iter().chain(self.known_kinds()));
        let mut response = Response::allow(envelope.uid);
        if let Some((kind, MetadataOnly { metadata: Metadata { name, uid, .. } })) =
            kind.zip(envelope.old_object).filter(|_| is_real)
        {
            check_names([&name, &uid])?;
            let (object, by) = (kind.named(&envelope.namespace, &name), envelope.user_info.username);
            let held_until = if kind == Kind::Secret { arrival.at + PATIENCE } else { arrival.answer_by() };
            response.warnings.extend(self.keep_secrets(Trigger { object, uid, by, held_until }).await);
        }
        Ok(response)
    }

    /// Copies the Secrets that the deleted object's disks depend on. Call it only for an allowed deletion of the live
    /// object. Returns a warning if a Secret could not be copied.
    pub(super) async fn keep_secrets_of(
        &self,
        request: &Request,
        verdict: &Verdict,
        arrival: Arrival,
    ) -> Option<String> {
        let (kind, is_deletion) = (request.subject.kind, matches!(request.change, Change::Delete { .. }));
        // The review of the namespace's deletion has already copied every Secret in it.
        let has_secrets = kind == Kind::Namespace
            || (!verdict.in_terminating_namespace
                && (kind.is_workload() || (kind == Kind::Claim && !verdict.disks.is_empty())));
        if !(self.server.config.trash.secrets && is_deletion && has_secrets) {
            return None;
        }
        let (object, uid, by) = (request.subject.clone(), request.uid.clone(), request.user.name.clone());
        self.keep_secrets(Trigger { object, uid, by, held_until: arrival.answer_by() }).await
    }

    /// Starts the copying, and waits for it as long as the review may. It then goes on in the background.
    async fn keep_secrets(&self, trigger: Trigger) -> Option<String> {
        let (server, until, (done, warning)) = (self.server.clone(), trigger.held_until, oneshot::channel());
        self.spawn(async move {
            drop(done.send(server.keep_secrets(trigger).await));
            Ok(())
        });
        timeout_at(until, warning).await.ok()?.ok()?.map(|text| wording::warning(&text))
    }
}
