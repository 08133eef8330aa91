//! A claim that was made again on another disk, while its former disk is in the trash.

use std::time::Duration;

use itertools::Itertools;

use super::{Hazard, HazardKind};
use crate::model::entry::Phase;
use crate::model::names::split_ordinal;
use crate::model::text::shell;
use crate::model::units::{show_bytes, show_time};
use crate::model::{Claim, Config, Entry, NamespaceId, Ref, keys};
use crate::policy::restore::fit;
use crate::policy::{Facts, Known, each, if_readable};

/// One upgrade deletes the old claim and makes the new one within this time, in either order.
pub const ONE_UPGRADE: Duration = Duration::from_mins(10);
/// Two claims that differ in one of these labels are for different parts of a release.
const PARTS: [&str; 2] = ["app.kubernetes.io/name", "app.kubernetes.io/component"];

/// Whether the entry's disk would be missed. This needs no read.
pub fn is_suspect(entry: &Entry) -> bool {
    matches!(entry.phase(), Phase::Kept | Phase::Held) && !entry.record.is_on_purpose()
}

/// The claim that has taken the place of the entry's under another name. That is the only one which the same release
/// made at about the time of the deletion, or the first replica's if it made one for each.
pub fn successor(facts: &Facts, entry: &Entry) -> Known<Option<Ref>> {
    let (old, deleted_at) = (entry.record.claim.meta(), entry.record.kept_at);
    let claims = facts.claims_in(&old.namespace)?;
    if claims.iter().any(|claim| claim.metadata.name == old.name) {
        return Ok(None);
    }
    let is_new = |claim: &&Claim| {
        let made_at = claim.metadata.creation_timestamp;
        made_at > entry.volume.metadata.creation_timestamp
            && made_at.is_some_and(|made_at| made_at.duration_since(deleted_at).unsigned_abs() <= ONE_UPGRADE)
    };
    let if_related = |claim: &Claim| {
        // A StatefulSet gives its claims only the labels of its selector.
        let makers = facts.sets_making(&claim.to_ref())?;
        let metas = makers.iter().map(|set| &set.metadata).chain([&claim.metadata]).collect_vec();
        let is_same_release = metas.iter().any(|meta| !meta.releases().is_disjoint(&old.releases()));
        let differs_in = |key: &&str| {
            metas.iter().filter_map(|meta| meta.label(key).zip(old.label(key))).any(|(new, old)| new != old)
        };
        let is_usable = fit::has_same_mode(&claim.spec, &entry.volume);
        Ok((is_same_release && is_usable && !PARTS.iter().any(differs_in)).then(|| claim.to_ref()))
    };
    let related = each(claims.into_iter().filter(is_new).map(if_related))?.into_iter().flatten().collect_vec();
    let replica = |claim: &Ref| split_ordinal(&claim.name).map(|(stem, ordinal)| (stem.to_owned(), ordinal));
    let is_one =
        related.iter().map(|claim| replica(claim).map_or_else(|| claim.name.clone(), |(stem, _)| stem)).all_equal();
    Ok(related.into_iter().min_by_key(replica).filter(|_| is_one))
}

/// Looks at the claim that is in the place of the entry's: the one of its name, or its [`successor`].
pub fn check(facts: &Facts, entry: &Entry, claim: &Ref, config: &Config) -> Known<Option<Hazard>> {
    let Some(claim) = facts.claim(claim)?.filter(|_| is_suspect(entry)) else { return Ok(None) };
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
    let (change, rename) = match meta.name == entry.record.claim.name {
        true => ("was made again".into(), String::new()),
        false => (format!("took the place of {}", entry.claim()), format!(" --as {}", shell(&meta.name))),
    };
    let outcome = format!(
        "{change} on a new disk; its former disk, {volume} ({}), was deleted at {} and is destroyed {deadline}",
        show_bytes(entry.volume.bytes()),
        show_time(entry.record.kept_at)
    );
    let [restore, purge] =
        ["restore", "trash purge"].map(|verb| format!("holdfast {verb} {} -n {}", volume.args(), meta.namespace));
    let found = HazardKind::EmptyReplacement.on_claim(claim, format!("it {outcome}"), restore + &rename);
    Ok(Some(Hazard { give_up: Some(purge), ..found }))
}
