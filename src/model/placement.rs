//! What a pod asks of its node.

use serde::Deserialize;

use super::Node;
use super::affinity::Affinity;
use super::meta::StringMap;
use super::taint::Taint;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Placement {
    node_selector: StringMap,
    affinity: PodAffinity,
    pub tolerations: Vec<Taint>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PodAffinity {
    pub node_affinity: Affinity,
}

/// What keeps a pod from one node.
#[derive(Default, PartialEq)]
pub struct Misfit {
    pub selector: StringMap,
    pub affinity: Option<Affinity>,
    pub taints: Vec<Taint>,
}

impl Placement {
    /// None if the pod may run there.
    pub fn misfit(&self, node: &Node) -> Option<Misfit> {
        let mut selector = self.node_selector.clone();
        selector.retain(|key, value| node.metadata.label(key) != Some(value));
        let repels = |taint: &&Taint| {
            taint.effect != "PreferNoSchedule" && !self.tolerations.iter().any(|own| own.tolerates(taint))
        };
        let affinity = Some(&self.affinity.node_affinity).filter(|affinity| !affinity.matches(&node.metadata)).cloned();
        Some(Misfit { selector, affinity, taints: node.taints().iter().filter(repels).cloned().collect() })
            .filter(|misfit| *misfit != Misfit::default())
    }
}
