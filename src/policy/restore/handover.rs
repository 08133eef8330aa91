//! Which kept volume a claim gets as it is created.

use super::fit;
use crate::model::claim::ClaimSpec;
use crate::model::entry::State;
use crate::model::{Entry, Ref};
use crate::policy::{Facts, Known, each};

/// The entry among these volumes whose restore the server carries on, and which waits for this new claim.
pub fn awaited_by(facts: &Facts, claim: &Ref, spec: &ClaimSpec, volumes: &[String]) -> Known<Option<Entry>> {
    let entries = each(volumes.iter().map(|name| facts.volume(name)))?.into_iter().flatten().filter_map(Entry::of);
    let waits = |entry: &Entry| {
        entry.state != State::Returned
            && entry.record.restore_asked_by().is_some()
            && entry.record.restore_target().as_ref() == Some(claim)
            && (spec.volume_name.is_empty() || spec.volume_name == entry.volume.metadata.name)
            && fit::shortfall(spec, &entry.volume).is_none()
    };
    let Some(entry) = entries.into_iter().find(waits) else { return Ok(None) };
    let namespace = facts.namespace(&claim.namespace)?.map(|found| &found.metadata.uid);
    let asked_in = entry.record.restore.as_ref().and_then(|restore| restore.namespace_uid.as_ref());
    // A volume that is reserved already binds to the claim by itself.
    let is_its_own = entry.state == State::Reserved || (asked_in.is_some() && asked_in == namespace);
    Ok(is_its_own.then_some(entry))
}
