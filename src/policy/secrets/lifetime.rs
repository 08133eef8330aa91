//! How long a copy of a Secret lasts.

use jiff::Timestamp;

use crate::model::entry::State;
use crate::model::secret::KeptSecret;
use crate::model::{Deadline, Entry, Volume};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Lifetime {
    /// A disk needs it for as long as that disk can be restored, or has yet to be destroyed.
    WithItsDisk,
    Until(Timestamp),
    Over,
}

/// `others` are the other copies of the namespace, and `volumes` those that the copy's disks still have.
pub fn lifetime(kept: &KeptSecret, others: &[KeptSecret], volumes: &[&Volume], now: Timestamp) -> Lifetime {
    let record = &kept.record;
    let is_superseded = |volume: &Volume| {
        let siblings = others.iter().filter(|other| other.record.name == record.name);
        let mut links = siblings.filter_map(|other| other.record.links.get(volume.disk_name()));
        let own = record.links.get(volume.disk_name());
        own.is_none_or(|own| !own.is_wrong && links.any(|other| !other.is_wrong && other.at > own.at))
    };
    let is_being_destroyed = |volume: &Volume| volume.is_released() && volume.spec.policy.destroys();
    let needs_it = |volume: &&Volume| match is_being_destroyed(volume) {
        true => volume.deletion_secret() == Some(kept.original()),
        false if is_superseded(volume) => false,
        // A disk that is restored under another name is only being looked at.
        false => {
            let is_elsewhere = || {
                let claim = volume.spec.claim_ref.as_ref().map(|claim_ref| claim_ref.to_ref().qualified());
                record.links.get(volume.disk_name()).map(|link| &link.claim) != claim.as_ref()
            };
            Entry::of(volume).is_some_and(|entry| entry.state != State::Ahead)
                || (Deadline::on(volume, now).is_some() && is_elsewhere())
        }
    };
    let has_lost_its_disks = !record.links.is_empty() && volumes.iter().all(|volume| is_being_destroyed(volume));
    match volumes.iter().any(needs_it) {
        true => Lifetime::WithItsDisk,
        false if has_lost_its_disks || record.expires_at <= now => Lifetime::Over,
        false => Lifetime::Until(record.expires_at),
    }
}
