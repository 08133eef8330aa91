//! Whether a kept volume suits a claim. Kubernetes gives an empty disk to a claim that cannot bind to the volume which is
//! reserved for it, and checks nothing if the claim names the volume.

use super::WhyStays;
use crate::model::affinity::Affinity;
use crate::model::claim::ClaimSpec;
use crate::model::{Claim, Config, Entry, Group, Meta, Ref, Volume, Workload};
use crate::policy::trash::belonging;
use crate::policy::{Facts, Known, dead_node, each, if_readable};

/// The StatefulSets, built in or of a known kind, whose claim templates give this name.
pub fn sets_making(facts: &Facts, claim: &Ref) -> Known<Vec<Workload>> {
    let sets = each([facts.sets_making(claim), facts.resources_naming(claim)])?.into_iter().flatten();
    Ok(sets.filter(|set| set.ordinal_of(&claim.name).is_some()).cloned().collect())
}

/// What the claim asks for that the volume lacks.
pub fn shortfall(claim: &ClaimSpec, volume: &Volume) -> Option<String> {
    let class = |class: &Option<String>| class.clone().unwrap_or_default();
    let attributes = class(&claim.volume_attributes_class_name);
    let other_attributes = (attributes != class(&volume.spec.volume_attributes_class_name))
        .then(|| format!("the attributes class {attributes:?}, which is not the volume's"));
    larger_size(claim, volume).or_else(|| other_mode(claim, volume)).or(other_attributes)
}

fn larger_size(claim: &ClaimSpec, volume: &Volume) -> Option<String> {
    let (asked, has) = (&claim.resources.requests, &volume.spec.capacity);
    (asked.bytes() > has.bytes()).then(|| format!("{}, and the volume holds {}", asked.storage, has.storage))
}

/// The access mode or the volume mode that the claim asks for, and that the volume lacks. A claim that names its volume
/// binds whatever else it asks for.
pub fn other_mode(claim: &ClaimSpec, volume: &Volume) -> Option<String> {
    let has = &volume.spec;
    match claim.access_modes.iter().find(|access| !has.access_modes.contains(access)) {
        Some(access) => Some(format!("{access}, which the volume does not offer")),
        None => (!has_same_mode(claim, volume)).then(|| {
            format!("volume mode {}, and the volume's is {}", mode(&claim.volume_mode), mode(&has.volume_mode))
        }),
    }
}

/// The class or the mode that the claim asks for, and that the volume lacks. Unlike a size, neither can be changed.
pub fn other_kind(claim: &ClaimSpec, volume: &Volume) -> Option<String> {
    let (asked, has) = (claim.storage_class_name.as_deref().unwrap_or_default(), &volume.spec.storage_class_name);
    (asked != has)
        .then(|| format!("class {asked:?}, and the volume's is {has:?}"))
        .or_else(|| other_mode(claim, volume))
}

/// The size that the claim asks for, if the volume is smaller and its class does not let it grow.
pub fn cannot_grow(facts: &Facts, claim: &ClaimSpec, volume: &Volume) -> Known<Option<String>> {
    let Some(size) = larger_size(claim, volume) else { return Ok(None) };
    let class = if_readable(facts.class(&volume.spec.storage_class_name))?;
    let can_grow = class.is_none_or(|class| class.is_some_and(|class| class.allow_volume_expansion));
    Ok((!can_grow).then(|| format!("{size} and cannot grow")))
}

/// Why the claim that a template is going to give would not get the entry's disk.
pub fn template_misfit(
    facts: &Facts,
    template: &Claim,
    Entry { volume, record, .. }: &Entry,
) -> Known<Option<WhyStays>> {
    let (mut spec, replicas) = (template.spec.clone(), record.group.as_ref().and_then(Group::replicas));
    if spec.selector.is_some() || spec.data_source.is_some() || spec.data_source_ref.is_some() {
        return Ok(Some(WhyStays::Particular));
    }
    // The default class, or another webhook, gave its claims the volume's class before.
    let had_class = replicas.and_then(|replicas| replicas.templates.get(&template.metadata.name));
    if spec.storage_class_name.is_none() || had_class == Some(&spec.storage_class_name) {
        spec.storage_class_name = Some(volume.spec.storage_class_name.clone());
    }
    Ok(other_kind(&spec, volume).or(cannot_grow(facts, &spec, volume)?).map(WhyStays::Misfit))
}

/// Whether a set's own selector or affinity keeps its pods from every node that can reach the entry's disk.
///
/// An autoscaler may add a node to a zone. So a zone with no node is no reason, and nor are rules under which the set's
/// pods have run on this disk before.
pub fn rules_out_nodes(facts: &Facts, set: &Workload, entry: &Entry, config: &Config) -> Known<bool> {
    let (reach, rules) = (&entry.volume.spec.node_affinity, set.node_rules());
    if reach.is_empty() || rules.iter().all(Affinity::is_empty) {
        return Ok(false);
    }
    if rules.iter().any(|rule| reach.contradicts(rule)) {
        return Ok(true);
    }
    let ran_under = entry.record.group.as_ref().and_then(Group::replicas).and_then(|it| it.node_rules.clone());
    let nodes: Vec<&Meta> = match reach.only_nodes(&config.node_keys) {
        pins if !pins.is_empty() => dead_node::nodes_of(facts, &pins)?,
        _ if ran_under == belonging::node_rules_of(set) => return Ok(false),
        _ => facts.nodes()?.into_iter().map(|node| &node.metadata).filter(|node| reach.matches(node)).collect(),
    };
    Ok(!nodes.is_empty() && !nodes.iter().any(|node| rules.iter().all(|rule| rule.matches(node))))
}

/// Whether both are a file system, or both a block device. No pod can use one as the other.
pub fn has_same_mode(claim: &ClaimSpec, volume: &Volume) -> bool {
    mode(&claim.volume_mode) == mode(&volume.spec.volume_mode)
}

fn mode(mode: &Option<String>) -> &str {
    mode.as_deref().unwrap_or("Filesystem")
}
