//! Which kept volume a claim gets as it is created.

use super::automatic::Returns;
use super::{NewClaim, fit};
use crate::model::entry::State;
use crate::model::record::{Driver, Restore, RestorePhase};
use crate::model::{Claim, Entry, Record, User};
use crate::policy::trash::lifecycle::{Context, offered_until};
use crate::policy::{Facts, Known};

pub enum HandOver {
    /// The claim is left as it is.
    Nothing,
    /// The claim gets this volume's name. The entry's record is the one to store first.
    Give(Box<Entry>),
    /// An earlier review of this request gave the claim a volume's name, and another webhook has changed the claim since.
    TakeBack,
    /// The volume has changed since the decision was made.
    Stale,
}

/// Decides what a claim that this user is creating gets.
pub fn decide(facts: &Facts, claim: &Claim, user: &User, context: Context) -> Known<HandOver> {
    let kept = facts.kept_for(&claim.to_ref())?;
    if kept.is_empty() {
        return Ok(HandOver::Nothing);
    }
    let namespace_uid = facts.namespace(&claim.metadata.namespace)?.map(|found| found.metadata.uid.clone());
    let (driver, phase) = (Driver::HandOver(user.name.clone()), RestorePhase::HandedOver(context.now));
    if let Some(entry) = kept.iter().find(|entry| is_awaited(entry, claim, namespace_uid.as_deref(), context)) {
        let restore = entry.record.restore.clone().unwrap_or_default();
        return give(facts, entry, Restore { phase, ..restore });
    }

    let mut new = NewClaim::created_by(facts, claim, user, context.config)?;
    let was_given = kept.iter().any(|Entry { volume, record, .. }| {
        claim.volume() == Some(&volume.metadata.name) && record.driver() == Some(&driver)
    });
    if was_given {
        new.spec.volume_name.clear();
    }
    let Some(entry) = Returns::new(facts, context).disk_for(&new)? else {
        return Ok(if was_given { HandOver::TakeBack } else { HandOver::Nothing });
    };
    let (name, started_at) = (new.object.name, context.now);
    give(facts, entry, Restore { name, started_at, namespace_uid, driver, phase, ..Restore::default() })
}

/// Whether a team has asked for the entry's restore, and that waits for this claim.
fn is_awaited(entry: &Entry, claim: &Claim, namespace_uid: Option<&str>, context: Context) -> bool {
    let Entry { volume, record, state } = entry;
    let is_a_teams = |restore: &&Restore| matches!(restore.driver, Driver::Team(_));
    let Some(restore) = record.restore.as_ref().filter(is_a_teams) else { return false };
    // A volume that is reserved already binds to the claim by itself.
    let is_its_own =
        *state == State::Reserved || (namespace_uid.is_some() && restore.namespace_uid.as_deref() == namespace_uid);
    is_its_own
        && *state != State::Returned
        && context.now < offered_until(restore, context.config)
        && claim.volume().is_none_or(|name| name == volume.metadata.name)
        && fit::shortfall(&claim.spec, volume).is_none()
}

/// Reads the whole of an abridged entry, and puts the restore in its record.
fn give(facts: &Facts, abridged: &Entry, restore: Restore) -> Known<HandOver> {
    let decided_on = &abridged.volume.metadata;
    let volume =
        facts.volume(&decided_on.name)?.filter(|it| it.metadata.resource_version == decided_on.resource_version);
    Ok(volume.and_then(Entry::of).map_or(HandOver::Stale, |entry| {
        HandOver::Give(Entry { record: Record { restore: Some(restore), ..entry.record }, ..entry }.into())
    }))
}
