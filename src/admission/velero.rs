//! `/validate/velero`: warns whoever creates a Velero restore that kept volumes would hold up. It never refuses.

use std::time::Duration;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::envelope::{Envelope, Malformed};
use super::{Admission, Arrival, Response};
use crate::model::PartialObject;
use crate::model::text::FEW;
use crate::model::velero::VeleroRestore;
use crate::policy::hazards::Hazard;
use crate::policy::wording;
use crate::scan::Scan;

/// A larger restore is not decoded, since its lists take far more memory than their text.
const RESTORE_BYTES: usize = 64 * 1024;
/// Other webhooks may hold the creation up after ours has answered.
const CREATION_POLLS_MS: [u64; 4] = [100, 1000, 4000, 16_000];

#[derive(Default, Deserialize)]
#[serde(transparent)]
struct Unparsed<'a>(#[serde(borrow)] Option<&'a RawValue>);

impl Admission {
    pub async fn check_backup_restore(&self, body: &[u8], arrival: Arrival) -> Result<Response, Malformed> {
        let Envelope { uid, object, dry_run, .. } = Envelope::<Unparsed>::open(body)?;
        let text = object.and_then(|object| object.0).map(RawValue::get).filter(|text| text.len() <= RESTORE_BYTES);
        let restore = Vec::from_iter(text.and_then(|text| serde_json::from_str::<VeleroRestore>(text).ok()));
        let reader = self.server.reader.with(self.server.reader.cluster.until(arrival.answer_by()));
        let mut scan = Scan::new(&reader, &self.server.config, "");
        scan.backup_restores(&restore).await.inspect_err(|error| tracing::warn!("{error}")).ok();

        let (mut response, mut hazards) = (Response::allow(uid), scan.hazards);
        let more = hazards.split_off(FEW.min(hazards.len())).len();
        let lines =
            |found: &Hazard| [format!("[{}] {}", found.hazard, found.outcome)].into_iter().chain(found.advice());
        response.warnings = hazards.iter().flat_map(lines).map(|line| wording::warning(&line)).collect();
        response
            .warnings
            .extend((more > 0).then(|| format!("and the same for {more} more namespaces: holdfast scan -A")));
        if dry_run != Some(true) && !hazards.is_empty() {
            self.record_once_created(hazards);
        }
        Ok(response)
    }

    /// Leaves an Event for each hazard, if the restore that they are about turns out to exist.
    fn record_once_created(&self, hazards: Vec<Hazard>) {
        let server = self.server.clone();
        self.spawn(async move {
            for pause in CREATION_POLLS_MS {
                tokio::time::sleep(Duration::from_millis(pause)).await;
                let live: Option<PartialObject> = server.reader.cluster.get(&hazards[0].object).await?;
                if live.is_some_and(|live| live.metadata.uid == hazards[0].uid) {
                    let message = hazards.iter().map(Hazard::message).collect::<Vec<_>>().join(". ");
                    server.report.record_hazard(&hazards[0], &message, Duration::from_secs(60));
                    break;
                }
            }
            Ok(())
        });
    }
}
