//! Nodes, and the attachments of volumes to them.

use serde::Deserialize;

use super::Meta;
use super::affinity::Affinity;
use super::condition::Condition;
use super::taint::Taint;
use super::volume::VolumeStatus;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Node {
    pub metadata: Meta,
    spec: NodeSpec,
    status: NodeStatus,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct NodeSpec {
    unschedulable: bool,
    taints: Vec<Taint>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct NodeStatus {
    conditions: Vec<Condition>,
}

impl Node {
    /// Drops what no rule reads, so that a list of nodes stays small.
    pub fn abridged(mut self) -> Self {
        self.metadata.annotations.clear();
        self.status.conditions.retain(Condition::says_ready);
        self
    }

    /// Whether a new pod can start on it, with volumes that ask this of a node.
    pub fn can_serve<'a>(&self, volumes: impl IntoIterator<Item = &'a Affinity>) -> bool {
        let is_usable = self.is_ready() && !self.spec.unschedulable && !self.metadata.is_terminating();
        is_usable && volumes.into_iter().all(|volume| volume.matches(&self.metadata))
    }

    pub fn taints(&self) -> &[Taint] {
        &self.spec.taints
    }

    pub fn is_ready(&self) -> bool {
        self.status.conditions.iter().any(Condition::says_ready)
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Attachment {
    pub metadata: Meta,
    pub spec: AttachmentSpec,
    pub status: AttachmentStatus,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AttachmentStatus {
    pub detach_error: VolumeStatus,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AttachmentSpec {
    pub node_name: String,
    pub source: AttachmentSource,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AttachmentSource {
    pub persistent_volume_name: Option<String>,
}
