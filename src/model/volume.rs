//! PersistentVolumes.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::affinity::Affinity;
use super::backing::{CsiSource, NfsSource, PathSource};
use super::claim::Storage;
use super::in_tree::InTreeSource;
use super::{Claim, Kind, Meta, Ref, keys};

const TWIN_PREFIX: &str = "restored-";
const ASIDE_PREFIX: &str = "aside-";

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Volume {
    pub metadata: Meta,
    pub spec: VolumeSpec,
    pub status: VolumeStatus,
    /// Not a field of the object. The reader sets it if the backstop holds the volume, to the time that counts as its
    /// claim's deletion.
    #[serde(skip)]
    pub held_since: Option<Timestamp>,
}

impl AsRef<Meta> for Volume {
    fn as_ref(&self) -> &Meta {
        &self.metadata
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct VolumeSpec {
    pub capacity: Storage,
    pub access_modes: Vec<String>,
    pub storage_class_name: String,
    pub volume_mode: Option<String>,
    pub volume_attributes_class_name: Option<String>,
    #[serde(rename = "persistentVolumeReclaimPolicy")]
    pub policy: ReclaimPolicy,
    pub claim_ref: Option<ClaimRef>,
    pub node_affinity: Affinity,
    pub(super) csi: Option<CsiSource>,
    pub(super) nfs: Option<NfsSource>,
    pub(super) host_path: Option<PathSource>,
    pub(super) local: Option<PathSource>,
    pub(super) aws_elastic_block_store: Option<Box<InTreeSource>>,
    pub(super) azure_disk: Option<Box<InTreeSource>>,
    pub(super) azure_file: Option<Box<InTreeSource>>,
    pub(super) cephfs: Option<Box<InTreeSource>>,
    pub(super) cinder: Option<Box<InTreeSource>>,
    pub(super) fc: Option<Box<InTreeSource>>,
    pub(super) flex_volume: Option<Box<InTreeSource>>,
    pub(super) flocker: Option<Box<InTreeSource>>,
    pub(super) gce_persistent_disk: Option<Box<InTreeSource>>,
    pub(super) glusterfs: Option<Box<InTreeSource>>,
    pub(super) iscsi: Option<Box<InTreeSource>>,
    pub(super) photon_persistent_disk: Option<Box<InTreeSource>>,
    pub(super) portworx_volume: Option<Box<InTreeSource>>,
    pub(super) quobyte: Option<Box<InTreeSource>>,
    pub(super) rbd: Option<Box<InTreeSource>>,
    #[serde(rename = "scaleIO")]
    pub(super) scale_io: Option<Box<InTreeSource>>,
    pub(super) storageos: Option<Box<InTreeSource>>,
    pub(super) vsphere_volume: Option<Box<InTreeSource>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub enum ReclaimPolicy {
    #[default]
    Retain,
    Delete,
    Recycle,
}

impl ReclaimPolicy {
    pub fn destroys(self) -> bool {
        self != Self::Retain
    }
}

/// With an empty `uid` this is a reservation for the next claim of that name.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct ClaimRef {
    pub namespace: String,
    pub name: String,
    pub uid: String,
}

impl ClaimRef {
    pub fn to_ref(&self) -> Ref {
        Kind::Claim.named(&self.namespace, &self.name)
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct VolumeStatus {
    pub last_phase_transition_time: Option<Timestamp>,
    pub phase: String,
    pub message: String,
}

impl Volume {
    /// A placeholder for a claim's volume, for a user who may not read volumes.
    pub fn suiting(claim: &Claim) -> Self {
        let (Meta { namespace, name, uid, .. }, spec) = (claim.metadata.clone(), claim.spec.clone());
        Self {
            metadata: Meta { name: spec.volume_name, ..Meta::default() },
            spec: VolumeSpec {
                capacity: spec.resources.requests,
                access_modes: spec.access_modes,
                storage_class_name: spec.storage_class_name.unwrap_or_default(),
                volume_mode: spec.volume_mode,
                volume_attributes_class_name: spec.volume_attributes_class_name,
                policy: ReclaimPolicy::Delete,
                claim_ref: Some(ClaimRef { namespace, name, uid }),
                ..VolumeSpec::default()
            },
            status: VolumeStatus { phase: "Bound".into(), ..VolumeStatus::default() },
            held_since: None,
        }
    }

    pub fn to_ref(&self) -> Ref {
        self.metadata.to_ref(Kind::Volume)
    }

    pub fn is_bound_to(&self, claim: &Claim) -> bool {
        self.spec.claim_ref.as_ref().is_some_and(|claim_ref| claim_ref.uid == claim.metadata.uid)
    }

    pub fn is_released(&self) -> bool {
        matches!(self.status.phase.as_str(), "Released" | "Failed")
    }

    /// Whether the backstop holds it when its claim goes; the chart's admission policy has the same test. A volume
    /// whose `claimRef` was removed by hand does not count, although it may still show `Bound`.
    pub fn is_covered(&self) -> bool {
        let has_claim = self.spec.claim_ref.as_ref().is_some_and(|claim_ref| !claim_ref.uid.is_empty());
        self.is_marked() && self.spec.policy.destroys() && self.status.phase == "Bound" && has_claim
    }

    pub fn is_marked(&self) -> bool {
        self.metadata.label(keys::COVERED) == Some("true")
    }

    /// Whether it is inside a vcluster. The host's claim goes with the virtual one, whatever this volume says.
    pub fn is_virtual(&self) -> bool {
        self.metadata.label(keys::VCLUSTER_FAKE) == Some("true")
            || self.metadata.annotation(keys::VCLUSTER_HOST).is_some()
    }

    /// Its *twin*: the new volume that its disk moves to if this one is terminating. The name is always the same, so
    /// that a second run finds what the first made.
    pub fn twin(&self) -> Ref {
        Kind::Volume.global(&format!("{TWIN_PREFIX}{}", self.metadata.uid))
    }

    /// The same for the volume that its disk moves to when it is set aside.
    pub fn aside(&self) -> Ref {
        Kind::Volume.global(&format!("{ASIDE_PREFIX}{}", self.metadata.uid))
    }

    /// Whether a volume of this name may have a disk that was moved to it.
    pub fn may_be_moved(name: &str) -> bool {
        name.starts_with(TWIN_PREFIX) || name.starts_with(ASIDE_PREFIX)
    }

    /// The name of the first volume that its disk had. It stays the same when the disk moves to a twin.
    pub fn disk_name(&self) -> &str {
        self.metadata.annotation(keys::MOVED_FROM).unwrap_or(&self.metadata.name)
    }

    /// Whether its disk existed at this time. A disk that has moved to a twin is older than its volume.
    pub fn predates(&self, time: Timestamp) -> bool {
        self.metadata.creation_timestamp <= Some(time) || self.metadata.annotation(keys::MOVED_FROM).is_some()
    }

    pub fn claim_namespace(&self) -> Option<&str> {
        self.spec.claim_ref.as_ref().map(|claim_ref| claim_ref.namespace.as_str())
    }

    pub fn bytes(&self) -> u64 {
        self.spec.capacity.bytes()
    }

    /// The provisioner's finalizers that it has now.
    pub fn provisioner_finalizers(&self) -> Vec<String> {
        let known = keys::PROVISIONER_FINALIZERS.into_iter();
        known.filter(|finalizer| self.metadata.has_finalizer(finalizer)).map(String::from).collect()
    }
}
