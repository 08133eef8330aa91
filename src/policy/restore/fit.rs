//! Whether a claim can bind to a volume that is reserved for it. If it cannot, Kubernetes gives it an empty disk and
//! says nothing.

use crate::model::claim::ClaimSpec;
use crate::model::{Ref, Volume, Workload};
use crate::policy::{Facts, Known, each};

/// The StatefulSets, built in or of a known kind, whose claim templates give this name.
pub fn sets_making(facts: &Facts, claim: &Ref) -> Known<Vec<Workload>> {
    let sets = each([facts.sets_making(claim), facts.resources_naming(claim)])?.into_iter().flatten();
    Ok(sets.filter(|set| set.ordinal_of(&claim.name).is_some()).cloned().collect())
}

/// What the claim asks for that the volume lacks.
pub fn shortfall(claim: &ClaimSpec, volume: &Volume) -> Option<String> {
    let (asked, has) = (&claim.resources.requests, &volume.spec);
    let class = |class: &Option<String>| class.clone().unwrap_or_default();
    if asked.bytes() > has.capacity.bytes() {
        Some(format!("{}, and the volume holds {}", asked.storage, has.capacity.storage))
    } else if let Some(access) = claim.access_modes.iter().find(|access| !has.access_modes.contains(access)) {
        Some(format!("{access}, which the volume does not offer"))
    } else if !has_same_mode(claim, volume) {
        Some(format!("volume mode {}, and the volume's is {}", mode(&claim.volume_mode), mode(&has.volume_mode)))
    } else if class(&claim.volume_attributes_class_name) != class(&has.volume_attributes_class_name) {
        Some(format!(
            "the attributes class {:?}, which is not the volume's",
            class(&claim.volume_attributes_class_name)
        ))
    } else {
        None
    }
}

/// Whether both are a file system, or both a block device. No pod can use one as the other.
pub fn has_same_mode(claim: &ClaimSpec, volume: &Volume) -> bool {
    mode(&claim.volume_mode) == mode(&volume.spec.volume_mode)
}

fn mode(mode: &Option<String>) -> &str {
    mode.as_deref().unwrap_or("Filesystem")
}
