//! Which kept volume a claim gets as it is created.

use super::automatic::{self, NewClaim};
use super::fit;
use crate::model::Entry;
use crate::model::entry::State;
use crate::model::units::after;
use crate::policy::trash::lifecycle::{Context, restore_patience};
use crate::policy::{Facts, Known, each};

/// Finds the kept volume whose restore waits for this new claim, and is one that the server carries on.
pub fn awaited_by(facts: &Facts, new: NewClaim, volumes: &[String], context: Context) -> Known<Option<Entry>> {
    let NewClaim { object: claim, spec, .. } = new;
    let entries = each(volumes.iter().map(|name| facts.volume(name)))?.into_iter().flatten().filter_map(Entry::of);
    let is_fitting = |entry: &Entry| match entry.record.restore.as_ref().filter(|restore| restore.automatic.is_some()) {
        // A restore that could time out before the claim is stored is begun again instead.
        Some(restore) => {
            context.now < after(restore.started_at, restore_patience(restore, context.config) / 2)
                && automatic::fits(new, entry)
        }
        None => {
            (spec.volume_name.is_empty() || spec.volume_name == entry.volume.metadata.name)
                && fit::shortfall(spec, &entry.volume).is_none()
        }
    };
    let waits = |entry: &Entry| {
        entry.state != State::Returned
            && entry.record.restore_asked_by().is_some()
            && entry.record.restore_target().as_ref() == Some(claim)
            && is_fitting(entry)
    };
    let Some(entry) = entries.into_iter().find(waits) else { return Ok(None) };
    let namespace = facts.namespace(&claim.namespace)?.map(|found| &found.metadata.uid);
    let asked_in = entry.record.restore.as_ref().and_then(|restore| restore.namespace_uid.as_ref());
    // A volume that is reserved already binds to the claim by itself.
    let is_its_own = entry.state == State::Reserved || (asked_in.is_some() && asked_in == namespace);
    Ok(is_its_own.then_some(entry))
}
