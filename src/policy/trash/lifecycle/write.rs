//! The writes to a volume. Each changes the record and the reclaim policy together, so the two are never at odds.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::sharing::Unshared;
use crate::model::entry::{State, Stored};
use crate::model::record::{SavedNamespace, seal};
use crate::model::{Deadline, Entry, Mark, ReclaimPolicy, Record, Volume, keys};

#[derive(Clone, Debug, PartialEq)]
pub enum Write {
    /// Stores the record, and sets `Retain` unless the volume must stay held.
    Save(Record),
    /// Stores the record, and reserves the volume for the next claim of the name that is being restored.
    Reserve(Record),
    /// Stores the record, and binds the volume to the restored claim, which has this UID.
    Bind(Record, String),
    /// Stores the record, and points the volume at its old claim again.
    Withdraw(Record),
    /// Gives a restored volume its reclaim policy back.
    Finish,
    /// Gives the volume of a claim that is staying its reclaim policy back.
    Undo,
    /// Drops the record, and leaves the policy as it is.
    Drop,
    /// Puts the policy back, so that the provisioner destroys the disk once its claim is gone.
    Destroy(Unshared),
    /// Ends a hold, and leaves the disk to the other volume that has it.
    Retain,
    /// Gives a live volume the backstop's mark.
    Mark(Mark),
    Unmark {
        has_no_room: bool,
    },
}

impl Write {
    /// The record that is stored, or else the one that is dropped.
    pub fn record(&self, volume: &Volume) -> Option<Record> {
        match (self, Stored::on(volume)) {
            (Self::Save(record) | Self::Reserve(record) | Self::Bind(record, _) | Self::Withdraw(record), _) => {
                Some(record.clone())
            }
            (_, Stored::Entry(entry)) => Some(entry.record),
            _ => None,
        }
    }

    /// The merge patch that carries it out on the volume that it was decided for.
    pub fn patch(&self, volume: &Volume, now: Timestamp) -> Value {
        let record = match (self, self.record(volume)) {
            (Self::Mark(mark), _) => return marking(json!({}), volume, Some(mark)),
            (Self::Unmark { has_no_room }, _) => {
                return marking(
                    json!({"metadata": {"annotations": {keys::NO_ROOM_AT: has_no_room.then_some(now)}}}),
                    volume,
                    None,
                );
            }
            (_, Some(record)) => record,
            (_, None) => return json!({}),
        };
        let state = Entry::of(volume).map(|entry| entry.state);
        let saved_claim =
            json!({"namespace": record.claim.namespace, "name": record.claim.name, "uid": record.claim.uid});
        let mut patch = match self {
            Self::Save(_) | Self::Reserve(_) | Self::Bind(..) | Self::Withdraw(_) => storing(&record, volume),
            Self::Finish | Self::Undo | Self::Destroy(_) if record.policy.destroys() => {
                with_policy_back(volume, &record)
            }
            _ => dropping(),
        };
        if matches!(self, Self::Finish | Self::Destroy(_)) {
            let deadline = Deadline::of(&record, now).filter(|_| *self == Self::Finish);
            patch["metadata"]["annotations"][keys::KEPT_UNTIL] = json!(deadline.map(|deadline| deadline.to_string()));
        }
        match self {
            Self::Reserve(_) | Self::Bind(..) => {
                // Never the UID of a claim that is bound elsewhere: the controller would clear `claimRef`.
                let uid = if let Self::Bind(_, uid) = self { Some(uid) } else { None };
                let claim = record.restore_target().unwrap_or_else(|| record.claim.to_ref());
                patch["spec"]["claimRef"] =
                    json!({"namespace": claim.namespace, "name": claim.name, "uid": uid, "resourceVersion": null});
            }
            Self::Save(_) if state == Some(State::Held) && volume.metadata.is_terminating() => {
                patch["spec"] = json!({})
            }
            // A restore moves its disk to a new volume, so the backstop must not hold this one.
            Self::Save(_) if volume.metadata.is_terminating() => patch = marking(patch, volume, None),
            Self::Withdraw(_) => patch["spec"]["claimRef"] = saved_claim,
            // The mark must name the new claim from this write on, because no replica may be up to correct it.
            Self::Finish if volume.is_marked() => {
                let restored =
                    record.after_restore(volume.spec.claim_ref.as_ref().map_or("", |claim_ref| &claim_ref.uid));
                let namespace = match restored.claim.namespace == record.claim.namespace {
                    true => restored.namespace,
                    false => SavedNamespace { uid: restored.namespace.uid, ..SavedNamespace::default() },
                };
                let record = Record { namespace, ..Record::new(volume, restored.claim, record.retention(), now) };
                patch = marking(patch, volume, Some(&Mark::new(record)));
            }
            Self::Retain => {
                patch = marking(patch, volume, None);
                patch["spec"] = json!({"persistentVolumeReclaimPolicy": ReclaimPolicy::Retain});
            }
            Self::Destroy(_) => {
                patch = marking(patch, volume, None);
                patch["metadata"]["annotations"][keys::PURGED_AT] = json!(now);
                // A provisioner destroys only a volume that is Released.
                if state == Some(State::Reserved) {
                    patch["spec"]["claimRef"] = saved_claim;
                }
            }
            Self::Drop if record.is_ahead() => patch["metadata"]["annotations"][keys::SET_BACK_AT] = json!(now),
            _ => {}
        }
        patch
    }
}

fn storing(record: &Record, volume: &Volume) -> Value {
    let annotations = json!({
        keys::TRASH_RECORD: record.clone().within(volume.room_for_record()).encode(),
        keys::PURGED_AT: null,
        keys::SET_BACK_AT: null,
    });
    let patch = json!({
        "metadata": {"labels": {keys::KEPT_FROM: record.claim.namespace}, "annotations": annotations},
        "spec": {"persistentVolumeReclaimPolicy": ReclaimPolicy::Retain},
    });
    let mark_bytes = volume.metadata.annotation(keys::COVERED_RECORD).map_or(0, str::len);
    match mark_bytes > volume.room_for_mark() {
        true => marking(patch, volume, Mark::on(volume).as_ref()),
        false => patch,
    }
}

fn marking(mut patch: Value, volume: &Volume, mark: Option<&Mark>) -> Value {
    patch["metadata"]["labels"][keys::COVERED] = json!(mark.map(|_| "true"));
    patch["metadata"]["annotations"][keys::COVERED_RECORD] =
        json!(mark.map(|mark| seal(&mark.clone().within(volume.room_for_mark()))));
    patch
}

fn dropping() -> Value {
    // Releases up to 0.4 stored a token beside the record.
    let annotations = json!({keys::TRASH_RECORD: null, "holdfast.dev/trash-token": null});
    json!({"metadata": {"labels": {keys::KEPT_FROM: null}, "annotations": annotations}})
}

fn with_policy_back(volume: &Volume, record: &Record) -> Value {
    let mut patch = dropping();
    patch["spec"] = json!({"persistentVolumeReclaimPolicy": record.policy});
    // A provisioner adds its finalizer again only to a Bound volume. Without it, a deleted object leaves its disk
    // behind.
    if !volume.metadata.is_terminating() {
        let lost = record.finalizers.iter().filter(|finalizer| !volume.metadata.has_finalizer(finalizer));
        patch["metadata"]["finalizers"] = json!(volume.metadata.finalizers.iter().chain(lost).collect::<Vec<_>>());
    }
    patch
}
