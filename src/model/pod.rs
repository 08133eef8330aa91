//! Pods, without their containers: those carry secrets, and are most of the bytes.

use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};

use super::condition::Condition;
use super::{Claim, Kind, Meta, Ref};

/// The labels that say which template a StatefulSet's or a DaemonSet's pod came from.
pub const REVISION: &str = "controller-revision-hash";
pub const GENERATION: &str = "pod-template-generation";

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Pod {
    #[serde(deserialize_with = "abridged")]
    pub metadata: Meta,
    pub spec: PodSpec,
    pub status: PodStatus,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSpec {
    pub node_name: String,
    pub volumes: Vec<PodVolume>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodVolume {
    pub name: String,
    persistent_volume_claim: Option<ClaimSource>,
    ephemeral: Option<IgnoredAny>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClaimSource {
    claim_name: String,
}

/// A pod's annotations can quote its containers, so they are dropped, and so are the labels that no rule reads.
fn abridged<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Meta, D::Error> {
    let mut meta = Meta::deserialize(deserializer)?;
    meta.labels.retain(|key, _| key == REVISION || key == GENERATION);
    Ok(Meta { annotations: Default::default(), ..meta })
}

impl PodVolume {
    pub fn is_ephemeral(&self) -> bool {
        self.ephemeral.is_some()
    }

    pub fn claim(&self) -> Option<&str> {
        self.persistent_volume_claim.as_ref().map(|source| source.claim_name.as_str())
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct PodStatus {
    pub phase: String,
    conditions: Vec<Condition>,
}

impl Pod {
    pub fn to_ref(&self) -> Ref {
        self.metadata.to_ref(Kind::Pod)
    }

    /// The claims that it names; ephemeral volumes are not among them.
    pub fn named_claims(&self) -> impl Iterator<Item = &str> {
        self.spec.volumes.iter().filter_map(PodVolume::claim)
    }

    /// Every claim that it mounts, its ephemeral volumes' too.
    pub fn claims(&self) -> impl Iterator<Item = String> {
        self.spec.volumes.iter().filter_map(|volume| match volume.ephemeral {
            Some(_) => Some(format!("{}-{}", self.metadata.name, volume.name)),
            None => volume.claim().map(String::from),
        })
    }

    /// Whether it mounts this claim. An ephemeral volume only ever mounts a claim that its own pod owns.
    pub fn uses(&self, claim: &Claim) -> bool {
        let name = &claim.metadata.name;
        self.named_claims().any(|named| named == name)
            || (claim.metadata.is_owned_by(&self.metadata.uid) && self.claims().any(|own| own == *name))
    }

    pub fn node(&self) -> Option<&str> {
        Some(self.spec.node_name.as_str()).filter(|node| !node.is_empty())
    }

    pub fn is_finished(&self) -> bool {
        matches!(self.status.phase.as_str(), "Succeeded" | "Failed")
    }

    pub fn is_pending(&self) -> bool {
        self.status.phase == "Pending" && !self.metadata.is_terminating()
    }

    pub fn condition(&self, name: &str) -> Option<&Condition> {
        self.status.conditions.iter().find(|condition| condition.r#type == name)
    }

    pub fn is_ready(&self) -> bool {
        !self.metadata.is_terminating() && self.status.conditions.iter().any(Condition::says_ready)
    }

    /// Whether its volumes may still be mounted. A stopping pod turns Failed or Succeeded before they are unmounted.
    /// Only the kubelet's final delete, which sets the grace period to zero, says that they are.
    pub fn may_hold_mounts(&self) -> bool {
        !self.is_finished() || self.metadata.deletion_grace_period_seconds.is_some_and(|grace| grace > 0)
    }
}
