//! Which kept volume a claim gets as it is created.

use super::automatic::{self, NewClaim};
use super::fit;
use crate::model::Entry;
use crate::model::entry::State;
use crate::policy::trash::lifecycle::{Context, offered_until};
use crate::policy::{Facts, Known, each};

/// Finds the kept volume whose restore waits for this new claim, and is one that the server carries on. Its record is
/// the one to store, with the time of this hand-over.
pub fn awaited_by(facts: &Facts, new: NewClaim, volumes: &[String], context: Context) -> Known<Option<Entry>> {
    let NewClaim { object: claim, spec, .. } = new;
    let entries = each(volumes.iter().map(|name| facts.volume(name)))?.into_iter().flatten().filter_map(Entry::of);
    let is_fitting = |entry: &Entry| match entry.record.is_restoring_by_itself() {
        true => automatic::fits(new, entry),
        false => {
            (spec.volume_name.is_empty() || spec.volume_name == entry.volume.metadata.name)
                && fit::shortfall(spec, &entry.volume).is_none()
        }
    };
    let waits = |entry: &Entry| {
        entry.state != State::Returned
            && entry.record.restore_asked_by().is_some()
            && entry.record.restore_target().as_ref() == Some(claim)
            && entry.record.restore.as_ref().is_some_and(|restore| context.now < offered_until(restore, context.config))
            && is_fitting(entry)
    };
    let Some(mut entry) = entries.into_iter().find(waits) else { return Ok(None) };
    let namespace = facts.namespace(&claim.namespace)?.map(|found| &found.metadata.uid);
    let asked_in = entry.record.restore.as_ref().and_then(|restore| restore.namespace_uid.as_ref());
    // A volume that is reserved already binds to the claim by itself.
    let is_its_own = entry.state == State::Reserved || (asked_in.is_some() && asked_in == namespace);
    entry.record.restore.iter_mut().for_each(|restore| restore.handed_over_at = Some(context.now));
    Ok(is_its_own.then_some(entry))
}
