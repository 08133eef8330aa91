//! `/validate/secrets`, and the Secrets of a workload or a namespace that is deleted. Nothing here refuses or says
//! anything, so a forged review learns nothing.

use std::time::Duration;

use tokio::time::{Instant, timeout_at};

use super::envelope::{Envelope, Malformed, check_names};
use super::reviewed::{Metadata, MetadataOnly};
use super::{Admission, Arrival, Response};
use crate::model::Kind;
use crate::policy::{Change, Request};
use crate::trash::secrets::Trigger;

/// The most that a Secret's deletion is held up. Its workload may be deleted next, so that is looked for meanwhile.
const PATIENCE: Duration = Duration::from_millis(400);

impl Admission {
    pub async fn note_secret(&self, body: &[u8], arrival: Arrival) -> Result<Response, Malformed> {
        let envelope = Envelope::<MetadataOnly>::open(body)?;
        let is_real =
            envelope.operation == "DELETE" && envelope.dry_run != Some(true) && self.replica.config.trash.secrets;
        if let Some(MetadataOnly { metadata: Metadata { name, uid, .. } }) = envelope.old_object.filter(|_| is_real) {
            check_names([&name, &uid])?;
            let (object, by) = (Kind::Secret.named(&envelope.namespace, &name), envelope.user_info.username);
            self.keep_secrets(Trigger { object, uid, by }, arrival.at + PATIENCE).await;
        }
        Ok(Response::allow(envelope.uid))
    }

    /// For a deletion that is let through, and that is of the live object.
    pub(super) async fn keep_secrets_of(&self, request: &Request, arrival: Arrival) {
        let (kind, is_deletion) = (request.subject.kind, matches!(request.change, Change::Delete { .. }));
        let has_secrets = kind.is_workload() || kind == Kind::Namespace;
        if self.replica.config.trash.secrets && is_deletion && has_secrets {
            let trigger =
                Trigger { object: request.subject.clone(), uid: request.uid.clone(), by: request.user.name.clone() };
            self.keep_secrets(trigger, arrival.answer_by()).await;
        }
    }

    /// Waits no longer than `until`. The work goes on after the answer.
    async fn keep_secrets(&self, trigger: Trigger, until: Instant) {
        let (replica, (done, finished)) = (self.replica.clone(), tokio::sync::oneshot::channel::<()>());
        self.spawn(async move {
            replica.keep_secrets(trigger).await;
            drop(done);
            Ok(())
        });
        drop(timeout_at(until, finished).await);
    }
}
