//! Takes a kept volume one step further: starts its clock, expires it, or tidies up after what did not happen.

use jiff::Timestamp;
use serde_json::json;

use super::store;
use crate::cluster::Error;
use crate::facts::Reader;
use crate::model::config::TrashConfig;
use crate::model::{Record, Volume};
use crate::policy::Facts;
use crate::policy::upkeep::{Step, next_step};

pub enum Reconciled {
    /// Nothing to do before this time, or before something changes.
    Idle(Option<Timestamp>),
    Did {
        operation: &'static str,
        message: String,
    },
}

pub async fn reconcile(
    reader: &Reader,
    volume: &Volume,
    record: &Record,
    config: &TrashConfig,
) -> Result<Reconciled, Error> {
    let (cluster, now) = (&reader.cluster, Timestamp::now());
    let step = reader.answer(&mut Facts::default(), |facts| next_step(facts, volume, record, config, now)).await?;
    let (operation, message) = match step {
        Step::Wait(until) => return Ok(Reconciled::Idle(Some(until))),
        Step::Leave => return Ok(Reconciled::Idle(None)),
        Step::StartClock => ("release", "its claim is gone, and its time in the trash starts"),
        Step::Expire => ("expire", "its time in the trash is over, and its disk goes"),
        Step::Undo => ("undo", "its claim was not deleted after all, so it leaves the trash"),
        Step::Withdraw => ("withdraw", "an abandoned restore had reserved it; it is back in the trash"),
        Step::Finish => ("finish", "an abandoned restore had bound it; its reclaim policy is back"),
        Step::Drop => ("drop", "someone set its reclaim policy back, so it has left the trash"),
    };
    match step {
        Step::StartClock => {
            store::save(cluster, volume, &Record { released_at: Some(now), ..record.clone() }, json!({})).await?;
        }
        Step::Withdraw => {
            let claim = &record.claim;
            let spec = json!({"claimRef": {"namespace": claim.namespace, "name": claim.name, "uid": claim.uid}});
            store::save(cluster, volume, &Record { released_at: None, restore: None, ..record.clone() }, spec).await?;
        }
        _ => store::put_policy_back(cluster, volume, record).await?,
    }
    Ok(Reconciled::Did { operation, message: format!("{} of {}: {message}", volume.to_ref(), record.claim.to_ref()) })
}
