//! The trash record: what a restore needs, stored as an annotation on the kept volume.
//!
//! Records outlive releases. A field may be added with a default; anything else needs a new version.

mod reason;
mod restore;
mod seal;

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use self::reason::Flags;
pub use self::reason::Reason;
pub use self::restore::{Driver, Restore, RestorePhase};
pub use self::seal::{RecordError, checksum, seal, unseal};
use super::claim::Storage;
use super::meta::StringMap;
use super::names::split_ordinal;
pub use super::saved_claim::SavedClaim;
use super::saved_claim::saved_annotations;
use super::tracking::{move_to_release_in, show_drift_to_flux, untrack};
use super::{Application, Config, Group, Kind, Meta, ReclaimPolicy, Ref, Volume, units};

/// How a disk was given up, if someone said afterwards that its loss was meant.
pub const DISMISSED: &str = "dismissed";

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    pub volume_uid: String,
    /// The reclaim policy to put back.
    pub policy: ReclaimPolicy,
    pub claim: SavedClaim,
    pub kept_at: Timestamp,
    pub kept_by: String,
    pub reason: String,
    pub retention_seconds: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub released_at: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restore: Option<Restore>,
    /// The provisioner's finalizers, which it takes off a `Retain` volume. They go back with the policy.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub finalizers: Vec<String>,
    #[serde(flatten)]
    pub namespace: SavedNamespace,
    /// How its claim was given up on purpose: `approval`, `operator`, `exemption`, `scale-down` or `dead-node`; or
    /// afterwards, `dismissed` or `set-aside`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub given_up: Option<String>,
    /// A deployer deleted its claim, or whatever took that along.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub by_deployer: bool,
    /// A person deleted the claim itself. Any other loss is collateral.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub typed: bool,
    /// Its claim's application. None if no review saw the claim go, or a release up to 0.4 kept it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub application: Option<Application>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group: Option<Group>,
    /// The UID of the claim with which its application has since run on another disk.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub superseded_by: Option<String>,
    #[serde(flatten)]
    pub flags: Flags,
}

/// What a record saves of its claim's namespace.
#[derive(Clone, Debug, Default, PartialEq, Hash, Deserialize, Serialize)]
#[serde(default)]
pub struct SavedNamespace {
    /// None if the namespace could not be read, or a release up to 0.3 kept the disk.
    #[serde(rename = "namespaceUid", skip_serializing_if = "Option::is_none")]
    pub uid: Option<String>,
    /// None if the namespace could not be read, or the first release kept the disk.
    #[serde(rename = "namespaceLabels", skip_serializing_if = "Option::is_none")]
    pub labels: Option<StringMap>,
    #[serde(rename = "namespaceAnnotations", skip_serializing_if = "StringMap::is_empty")]
    pub annotations: StringMap,
}

impl SavedNamespace {
    pub fn of(namespace: &Meta) -> Self {
        let annotations = saved_annotations(&namespace.annotations, |_| false);
        Self { uid: Some(namespace.uid.clone()), labels: Some(namespace.labels.clone()), annotations }
    }
}

impl Record {
    /// Makes a record of the volume as it is now. The caller fills in who kept it, and why.
    pub fn new(volume: &Volume, claim: SavedClaim, retention: Duration, now: Timestamp) -> Self {
        Self {
            volume_uid: volume.metadata.uid.clone(),
            policy: volume.spec.policy,
            claim,
            kept_at: now,
            retention_seconds: retention.as_secs(),
            finalizers: volume.provisioner_finalizers(),
            ..Self::default()
        }
    }

    pub fn decode(text: &str) -> Result<Self, RecordError> {
        unseal(text)
    }

    pub fn encode(&self) -> String {
        seal(self)
    }

    /// Its claim's application, or else what the saved labels and annotations show of that.
    pub fn application(&self) -> Application {
        self.application.clone().unwrap_or_else(|| Application::of(&self.claim.meta()))
    }

    /// The name, labels and annotations that its claim's namespace had.
    pub fn namespace_meta(&self) -> Meta {
        let SavedNamespace { labels, annotations, .. } = self.namespace.clone();
        Meta { name: self.claim.namespace.clone(), labels: labels.unwrap_or_default(), annotations, ..Meta::default() }
    }

    /// Whether a deployer caused the loss. A record of a release up to 0.4 has only the user's name to show that.
    pub fn is_by_deployer(&self, config: &Config) -> bool {
        self.by_deployer || config.lists_deployer(&self.kept_by)
    }

    /// Who drives its restore. None if there is none.
    pub fn driver(&self) -> Option<&Driver> {
        self.restore.as_ref().map(|restore| &restore.driver)
    }

    pub fn is_restoring_by_itself(&self) -> bool {
        matches!(self.driver(), Some(Driver::HandOver(_)))
    }

    pub fn restore_target(&self) -> Option<Ref> {
        let restore = self.restore.as_ref()?;
        Some(Kind::Claim.named(restore.namespace.as_ref().unwrap_or(&self.claim.namespace), &restore.name))
    }

    /// The claim as its restore makes it.
    pub fn restored_claim(&self) -> SavedClaim {
        let Some(restore) = self.restore.clone() else { return self.claim.clone() };
        let mut claim = self.claim.named(&restore.name).unwrap_or_else(|| self.claim.clone());
        if let Some(namespace) = &restore.namespace {
            move_to_release_in(namespace, &mut claim.annotations);
        }
        if restore.name != claim.name {
            claim.disown();
        }
        // Argo CD tracks no claim that a StatefulSet made.
        let deleted_by = if split_ordinal(&claim.name).is_some() { "" } else { &self.kept_by };
        untrack(&mut claim.labels, &mut claim.annotations, deleted_by);
        claim.hand_to_manager_of(&restore.labels, &restore.annotations);
        show_drift_to_flux(&mut claim.labels, &mut claim.annotations);
        let namespace = restore.namespace.unwrap_or(claim.namespace);
        SavedClaim { namespace, name: restore.name, owners: restore.owners, ..claim }
    }

    /// The record once the claim that its restore made, with this UID, has been deleted in its turn.
    pub fn after_restore(&self, uid: &str) -> Self {
        let kept_at = self.restore.as_ref().map_or(self.kept_at, |restore| restore.started_at);
        let claim = SavedClaim { uid: uid.into(), ..self.restored_claim() };
        let uid = self.restore.as_ref().and_then(|restore| restore.namespace_uid.clone());
        let namespace = SavedNamespace { uid, ..self.namespace.clone() };
        let (restore, released_at, application, group, superseded_by) = Default::default();
        Self { claim, kept_at, namespace, restore, released_at, application, group, superseded_by, ..self.clone() }
    }

    /// What the saved claim asked for, but no more than the volume holds.
    pub fn size_on<'a>(&'a self, volume: &'a Volume) -> &'a Storage {
        std::cmp::min_by_key(&self.claim.spec.resources.requests, &volume.spec.capacity, |size| size.bytes())
    }

    pub fn retention(&self) -> Duration {
        Duration::from_secs(self.retention_seconds)
    }

    /// When its disk is destroyed. None before the clock starts, and for a volume that was `Retain` to begin with.
    pub fn expires_at(&self) -> Option<Timestamp> {
        self.released_at.filter(|_| self.policy.destroys()).map(|released| units::after(released, self.retention()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Claim, keys};

    const V1: &str = include_str!("../../../tests/formats/trash-record-v1.json");

    #[test]
    fn a_version_1_record_opens_whole() {
        let record = Record::decode(V1).unwrap();
        assert_eq!(record.encode(), V1.trim());
        assert_eq!(record.claim.to_ref(), Kind::Claim.named("shop", "data-db-0"));
        assert_eq!(record.expires_at().unwrap().to_string(), "2026-01-04T00:01:00Z");
    }

    #[test]
    fn says_what_is_wrong_with_a_record() {
        assert_eq!(Record::decode(&V1.replace("259200", "1")), Err(RecordError::Edited));
        assert_eq!(Record::decode(&V1[..40]), Err(RecordError::Unreadable));
        assert_eq!(Record::decode(r#"{"version":2,"other":"shape"}"#), Err(RecordError::Version(2)));
    }

    #[test]
    fn saves_a_users_annotations_but_not_the_binding_or_a_huge_value() {
        let mut claim = Claim::default();
        let huge = "x".repeat(200_000);
        for (key, value) in [("a", &*huge), ("team", "db"), (keys::APPROVE, "uid"), ("pv.kubernetes.io/x", "yes")] {
            claim.metadata.annotations.insert(key.into(), value.into());
        }
        assert_eq!(SavedClaim::of(&claim).annotations.into_keys().collect::<Vec<_>>(), ["team"]);
    }
}
