//! The writes to a volume. Each changes the record and the reclaim policy together, so the two are never at odds.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::sharing::Unshared;
use crate::model::entry::{State, Stored};
use crate::model::{Entry, ReclaimPolicy, Record, Volume, keys};

#[derive(Clone, Debug, PartialEq)]
pub enum Write {
    /// Sets `Retain`, and stores the record.
    Save(Record),
    /// The same, and reserves the volume for the next claim of the name that the record's restore gives.
    Reserve(Record),
    /// The same, and hands the volume back to the saved claim.
    Withdraw(Record),
    /// Gives a restored volume its reclaim policy back.
    Finish,
    /// Gives the volume of a claim that is staying its reclaim policy back.
    Undo,
    /// Drops the record, and leaves the policy as it is.
    Drop,
    /// Puts the policy back, so that the provisioner destroys the disk once its claim is gone.
    Destroy(Unshared),
}

impl Write {
    /// The record that is stored, or else the one that is dropped.
    pub fn record(&self, volume: &Volume) -> Option<Record> {
        match (self, Stored::on(volume)) {
            (Self::Save(record) | Self::Reserve(record) | Self::Withdraw(record), _) => Some(record.clone()),
            (_, Stored::Entry(entry)) => Some(entry.record),
            _ => None,
        }
    }

    /// The merge patch that carries it out on the volume that it was decided for. `token` must be random.
    pub fn patch(&self, volume: &Volume, now: Timestamp, token: &str) -> Value {
        let Some(record) = self.record(volume) else { return json!({}) };
        let saved_claim =
            json!({"namespace": record.claim.namespace, "name": record.claim.name, "uid": record.claim.uid});
        let mut patch = match self {
            Self::Save(_) | Self::Reserve(_) | Self::Withdraw(_) => {
                storing(&record, volume.metadata.annotation(keys::TRASH_TOKEN).unwrap_or(token))
            }
            Self::Finish | Self::Undo | Self::Destroy(_) if record.policy.destroys() => {
                with_policy_back(volume, &record)
            }
            _ => dropping(),
        };
        match self {
            Self::Reserve(_) => {
                // Never the UID of a claim that is bound elsewhere: the controller would clear `claimRef`.
                let claim = record.restore_target().unwrap_or_else(|| record.claim.to_ref());
                patch["spec"]["claimRef"] =
                    json!({"namespace": claim.namespace, "name": claim.name, "uid": null, "resourceVersion": null});
            }
            Self::Withdraw(_) => patch["spec"]["claimRef"] = saved_claim,
            Self::Destroy(_) => {
                patch["metadata"]["annotations"][keys::PURGED_AT] = json!(now);
                // A provisioner destroys only a volume that is Released.
                if Entry::of(volume).is_some_and(|entry| entry.state == State::Reserved) {
                    patch["spec"]["claimRef"] = saved_claim;
                }
            }
            Self::Drop if record.ahead => patch["metadata"]["annotations"][keys::SET_BACK_AT] = json!(now),
            _ => {}
        }
        patch
    }
}

fn storing(record: &Record, token: &str) -> Value {
    let annotations = json!({
        keys::TRASH_RECORD: record.encode(), keys::TRASH_TOKEN: token, keys::PURGED_AT: null, keys::SET_BACK_AT: null,
    });
    json!({
        "metadata": {"labels": {keys::KEPT_FROM: record.claim.namespace}, "annotations": annotations},
        "spec": {"persistentVolumeReclaimPolicy": ReclaimPolicy::Retain},
    })
}

fn dropping() -> Value {
    let annotations = json!({keys::TRASH_RECORD: null, keys::TRASH_TOKEN: null});
    json!({"metadata": {"labels": {keys::KEPT_FROM: null}, "annotations": annotations}})
}

fn with_policy_back(volume: &Volume, record: &Record) -> Value {
    let mut patch = dropping();
    patch["spec"] = json!({"persistentVolumeReclaimPolicy": record.policy});
    // A provisioner adds its finalizer again only to a Bound volume. Without it, a deleted object leaves its disk behind.
    if !volume.metadata.is_terminating() {
        let lost = record.finalizers.iter().filter(|finalizer| !volume.metadata.has_finalizer(finalizer));
        patch["metadata"]["finalizers"] = json!(volume.metadata.finalizers.iter().chain(lost).collect::<Vec<_>>());
    }
    patch
}
