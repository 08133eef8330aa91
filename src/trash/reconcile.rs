//! Takes a kept volume one step further: starts its clock, or tidies up after what did not happen.

use jiff::Timestamp;

use super::store;
use crate::cluster::Error;
use crate::facts::Reader;
use crate::model::{Config, Record, Volume, keys};
use crate::policy::upkeep::{Step, TrashStep, next_step};

pub enum Reconciled {
    /// Nothing to do before this time, or before something changes.
    Idle(Option<Timestamp>),
    /// Its time is over. The caller must see whether its disk is shared before it lets that be destroyed.
    Expired,
    Did {
        step: TrashStep,
        message: &'static str,
    },
}

pub async fn reconcile(
    reader: &Reader,
    volume: &Volume,
    record: &Record,
    config: &Config,
) -> Result<Reconciled, Error> {
    let cluster = &reader.cluster;
    let step = reader.ask(|facts| next_step(facts, volume, record, config, cluster.now())).await?;
    let (step, message) = match step {
        Step::Wait(until) => return Ok(Reconciled::Idle(Some(until))),
        Step::Leave => return Ok(Reconciled::Idle(None)),
        Step::Expire => return Ok(Reconciled::Expired),
        Step::StartClock => {
            store::save(cluster, volume, &Record { released_at: Some(cluster.now()), ahead: false, ..record.clone() })
                .await?;
            (TrashStep::Release, "its claim is gone, and its time in the trash starts")
        }
        Step::KeepAhead { protected, remembered_until } => {
            store::save(cluster, volume, &Record { ahead: true, protected, remembered_until, ..record.clone() })
                .await?;
            match protected {
                true => (TrashStep::KeepAhead, "its claim is protected, so it is kept ahead"),
                false => (TrashStep::KeepAhead, "its claim is live, and it stays kept ahead for trash.rememberFor"),
            }
        }
        Step::Withdraw => {
            store::withdraw(cluster, volume, record).await?;
            (TrashStep::Withdraw, "an abandoned restore had reserved it; it is back in the trash")
        }
        Step::Undo => {
            store::put_policy_back(cluster, volume, record, None).await?;
            (TrashStep::Undo, "its claim was not deleted after all, so its reclaim policy is back")
        }
        Step::Finish => {
            store::put_policy_back(cluster, volume, record, None).await?;
            (TrashStep::Finish, "an abandoned restore had bound it; its reclaim policy is back")
        }
        Step::Drop => {
            store::put_policy_back(cluster, volume, record, record.ahead.then_some(keys::SET_BACK_AT)).await?;
            (TrashStep::Drop, "someone set its reclaim policy back, so it has left the trash")
        }
    };
    Ok(Reconciled::Did { step, message })
}
