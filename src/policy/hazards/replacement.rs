//! A claim that was made again on another disk, while its former disk is in the trash.

use super::{Hazard, HazardKind};
use crate::model::entry::Phase;
use crate::model::units::{show_bytes, show_time};
use crate::model::{Config, Entry, NamespaceId, keys};
use crate::policy::{Facts, Known, if_readable};

/// Whether the entry's disk would be missed. This needs no read.
pub fn is_suspect(entry: &Entry) -> bool {
    matches!(entry.phase(), Phase::Kept | Phase::Held) && !entry.record.is_on_purpose()
}

/// Looks at the claim that has the name of the entry's claim now.
pub fn check(facts: &Facts, entry: &Entry, config: &Config) -> Known<Option<Hazard>> {
    let Some(claim) = facts.claim(&entry.claim())?.filter(|_| is_suspect(entry)) else { return Ok(None) };
    let (meta, volume) = (&claim.metadata, entry.volume.to_ref());
    let is_elsewhere = claim.volume().is_some_and(|name| name != volume.name) && !meta.is_terminating();
    // Where a folder is named after its claim, the new volume has the old data.
    let is_same_disk = || {
        Ok(if_readable(facts.volume_of(claim))?
            .flatten()
            .is_some_and(|new| new.shares_disk_with(&entry.volume, &config.node_keys)))
    };
    let is_its_own = || {
        let namespace = if_readable(facts.namespace(&meta.namespace))?.flatten();
        Ok(namespace.is_none_or(|found| NamespaceId::of(&found.metadata).owns_disk(&entry.record, config)))
    };
    if !is_elsewhere || meta.annotation(keys::RESTORED_AT).is_some() || !is_its_own()? || is_same_disk()? {
        return Ok(None);
    }
    let deadline =
        entry.expires_at().map_or("when its time in the trash is over".into(), |at| format!("at {}", show_time(at)));
    let outcome = format!(
        "it was made again on a new disk; its former disk, {volume} ({}), was deleted at {} and is destroyed {deadline}",
        show_bytes(entry.volume.bytes()),
        show_time(entry.record.kept_at)
    );
    let [restore, purge] =
        ["restore", "trash purge"].map(|verb| format!("holdfast {verb} {} -n {}", volume.args(), meta.namespace));
    Ok(Some(Hazard { give_up: Some(purge), ..HazardKind::EmptyReplacement.on_claim(claim, outcome, restore) }))
}
