//! A claim that was made again on another disk, while its former disk is in the trash.

use std::time::Duration;

use itertools::Itertools;

use super::{Hazard, HazardKind, Severity};
use crate::model::names::split_ordinal;
use crate::model::text::shell;
use crate::model::units::{show_bytes, show_time};
use crate::model::{Claim, Entry, Meta, NamespaceId, Ref, Volume};
use crate::policy::restore::automatic::Returns;
use crate::policy::restore::{NewClaim, WhyStays, fit, is_restored};
use crate::policy::trash::lifecycle::Context;
use crate::policy::{Facts, Known, each, if_readable};

/// One upgrade deletes the old claim and makes the new one within this time, in either order.
pub const ONE_UPGRADE: Duration = Duration::from_mins(10);
/// Two claims that differ in one of these labels are for different parts of a release.
const PARTS: [&str; 2] = ["app.kubernetes.io/name", "app.kubernetes.io/component"];
/// What is left once nothing that can still be seen keeps a disk from returning.
const UNSEEN: &str = "no deployer created the claim, or Holdfast did not see that in time";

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
        Ok((is_same_part(facts, claim, &old)? && fit::has_same_mode(&claim.spec, &entry.volume))
            .then(|| claim.to_ref()))
    };
    let related = each(claims.into_iter().filter(is_new).map(if_related))?.into_iter().flatten().collect_vec();
    let replica = |claim: &Ref| split_ordinal(&claim.name).map(|(stem, ordinal)| (stem.to_owned(), ordinal));
    let is_one =
        related.iter().map(|claim| replica(claim).map_or_else(|| claim.name.clone(), |(stem, _)| stem)).all_equal();
    Ok(related.into_iter().min_by_key(replica).filter(|_| is_one))
}

/// Whether a claim is of the same release as an old one, and for the same part of it.
pub(super) fn is_same_part(facts: &Facts, claim: &Claim, old: &Meta) -> Known<bool> {
    // A StatefulSet gives its claims only the labels of its selector.
    let makers = facts.sets_making(&claim.to_ref())?;
    let metas = makers.iter().map(|set| &set.metadata).chain([&claim.metadata]).collect_vec();
    let is_same_release = metas.iter().any(|meta| !meta.releases().is_disjoint(&old.releases()));
    let differs_in =
        |key: &&str| metas.iter().filter_map(|meta| meta.label(key).zip(old.label(key))).any(|(new, old)| new != old);
    Ok(is_same_release && !PARTS.iter().any(differs_in))
}

/// A claim on a new disk, in the place of one that is in the trash.
pub struct Replacement {
    pub hazard: Hazard,
    /// Nobody misses the old disk, so this is only worth an Event.
    pub is_harmless: bool,
    /// The old disk is from an earlier namespace of this name, so only administrators are told.
    pub is_private: bool,
}

impl Replacement {
    pub fn harmful(self) -> Option<Hazard> {
        (!self.is_harmless).then_some(self.hazard)
    }
}

/// Whether someone has put the claim on a disk that they filled before they deleted the old claim, as tools that move
/// data do: it was provisioned by then, and for another claim.
fn is_copy(volume: &Volume, claim: &Claim, entry: &Entry) -> bool {
    let (meta, old) = (&volume.metadata, &entry.volume.metadata);
    meta.annotation("pv.kubernetes.io/provisioned-by").is_some()
        && !meta.name.contains(&claim.metadata.uid)
        && meta.creation_timestamp < claim.metadata.creation_timestamp
        && meta.creation_timestamp > old.creation_timestamp
        && meta.creation_timestamp <= Some(entry.record.kept_at)
}

/// Looks at the claim that is in the place of the entry's: the one of its name, or its [`successor`].
pub fn check(facts: &Facts, entry: &Entry, claim: &Ref, context: Context) -> Known<Option<Replacement>> {
    let Some(claim) = facts.claim(claim)?.filter(|_| entry.is_lost()) else { return Ok(None) };
    let (meta, volume, config) = (&claim.metadata, entry.volume.to_ref(), context.config);
    let is_elsewhere = claim.volume().is_some_and(|name| name != volume.name) && !meta.is_terminating();
    // Where a folder is named after its claim, the new volume has the old data.
    let has_the_data =
        |new: &Volume| new.shares_disk_with(&entry.volume, &config.node_keys) || is_copy(new, claim, entry);
    let is_same_disk = || Ok(if_readable(facts.volume_of(claim))?.flatten().is_some_and(has_the_data));
    if !is_elsewhere || is_restored(facts, claim)? || is_same_disk()? {
        return Ok(None);
    }
    let namespace = if_readable(facts.namespace(&meta.namespace))?.flatten();
    let is_private = namespace.is_some_and(|found| !NamespaceId::of(&found.metadata).owns_disk(&entry.record, config));
    let (change, rename, cause, is_harmless) = if meta.name == entry.record.claim.name {
        let why = Returns::new(facts, context).why_stays(entry, &NewClaim::stored(facts, claim)?)?;
        let is_harmless = why.as_ref().is_some_and(WhyStays::is_harmless);
        let why = why.map_or_else(|| UNSEEN.into(), |why| why.to_string());
        ("was made again".into(), String::new(), format!("; it did not come back by itself, as {why}"), is_harmless)
    } else if is_private {
        return Ok(None);
    } else {
        (format!("took the place of {}", entry.claim()), format!(" --as {}", shell(&meta.name)), String::new(), false)
    };
    let end = match entry.expires_at() {
        Some(at) => format!("is destroyed at {}", show_time(at)),
        None if entry.record.policy.destroys() => "is destroyed when its time in the trash is over".into(),
        None => "stays, as it is Retain".into(),
    };
    let outcome = format!(
        "it {change} on a new disk; its former disk, {volume} ({}), was deleted at {} and {end}{cause}",
        show_bytes(entry.volume.bytes()),
        show_time(entry.record.kept_at)
    );
    let [restore, dismiss] =
        ["restore", "trash dismiss"].map(|verb| format!("holdfast {verb} {} -n {}", volume.args(), meta.namespace));
    let hazard = HazardKind::EmptyReplacement.on_claim(claim, outcome, restore + &rename);
    let severity = if entry.record.typed { Severity::Stuck } else { hazard.severity };
    let hazard = Hazard { give_up: Some(dismiss), severity, ..hazard };
    Ok(Some(Replacement { hazard, is_harmless, is_private }))
}
