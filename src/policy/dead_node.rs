//! Storage that died with its node.

use itertools::Itertools;

use super::{Facts, Known, Need, Object, each};
use crate::model::affinity::{NodeRef, names_a_zone};
use crate::model::{Claim, Config, Kind, Meta, Volume, keys};

/// Why no node can reach a volume that is tied to single nodes.
pub enum Unreachable {
    /// Its node is gone or terminating. One that is not Ready may return.
    Dead(String),
    /// Its node lives, and lacks the label, as one does while its driver is not registered.
    Unlabelled { node: String, key: String, value: String },
}

pub fn why_unreachable(facts: &Facts, volume: &Volume, config: &Config) -> Known<Option<Unreachable>> {
    let affinity = &volume.spec.node_affinity;
    let mut pins = affinity.only_nodes(&config.node_keys);
    let is_by_listed_key = !pins.is_empty();
    if !is_by_listed_key {
        let others = affinity.label_keys().into_iter().filter(|key| !names_a_zone(key));
        pins = affinity.only_nodes(&others.map(String::from).collect_vec());
    }
    let Some(first) = pins.first() else { return Ok(None) };
    if !nodes_of(facts, &pins)?.iter().all(|node| node.is_terminating()) {
        return Ok(None);
    }
    for pin in &pins {
        let NodeRef::Label { key, value } = pin else { continue };
        if let Some(node) = still_there(facts, volume, key, value)? {
            return Ok(Some(Unreachable::Unlabelled { node, key: key.clone(), value: value.clone() }));
        } else if !is_by_listed_key && !names_one_node(facts, key)? {
            return Ok(None);
        }
    }
    Ok(Some(Unreachable::Dead(first.node().into())))
}

/// The node that alone could reach this volume, if it is dead.
pub fn of_volume(facts: &Facts, volume: &Volume, config: &Config) -> Known<Option<String>> {
    Ok(match why_unreachable(facts, volume, config)? {
        Some(Unreachable::Dead(node)) => Some(node),
        _ => None,
    })
}

/// A live node that has the volume, going by anything but the label: by its name, by where the disk was made, or by a
/// pod that runs on the disk.
fn still_there(facts: &Facts, volume: &Volume, key: &str, value: &str) -> Known<Option<String>> {
    let live = |name: &str| Ok(facts.node(name)?.map(|node| &node.metadata).filter(|node| !node.is_terminating()));
    let claim = facts.claim_of(volume)?;
    let mut found = live(value)?;
    if let Some(made_on) = claim.and_then(|claim| claim.metadata.annotation(keys::SELECTED_NODE)) {
        // With another value, it is a new machine of the old name.
        found = found.or(live(made_on)?.filter(|node| node.label(key).is_none()));
    }
    if let Some(claim) = claim.filter(|_| found.is_none()) {
        let running = facts.unfinished_pods_using(claim)?.into_iter().filter(|pod| !pod.is_pending());
        found = each(running.filter_map(|pod| pod.node()).map(live))?.into_iter().flatten().next();
    }
    Ok(found.map(|node| node.name.clone()))
}

/// Whether some nodes have this label, and each with its own name as the value.
fn names_one_node(facts: &Facts, key: &str) -> Known<bool> {
    let nodes = facts.nodes()?;
    let mut own_names =
        nodes.iter().filter_map(|node| Some(node.metadata.label(key)? == node.metadata.name)).peekable();
    Ok(own_names.peek().is_some() && own_names.all(|is_own| is_own))
}

/// Those of the nodes that exist.
pub fn nodes_of<'a>(facts: &'a Facts, pins: &[NodeRef]) -> Known<Vec<&'a Meta>> {
    let need = |pin: &NodeRef| match pin.clone() {
        NodeRef::Name(name) => Need::Object(Kind::Node.global(&name)),
        NodeRef::Label { key, value } => Need::NodeLabelled { key, value },
    };
    Ok(each(pins.iter().map(|pin| facts.read(need(pin))))?.into_iter().flatten().map(Object::meta).collect())
}

/// The node on which an unbound claim waits to be provisioned, if it is gone.
pub fn awaited_by(facts: &Facts, claim: &Claim) -> Known<Option<String>> {
    let Some(node) = claim.awaited_node() else { return Ok(None) };
    Ok(facts.node(node)?.is_none().then(|| node.to_owned()))
}

/// As [`awaited_by`], and also if that node is terminating.
pub fn leaving_under(facts: &Facts, claim: &Claim) -> Known<Option<String>> {
    let Some(node) = claim.awaited_node() else { return Ok(None) };
    Ok(facts.node(node)?.is_none_or(|node| node.metadata.is_terminating()).then(|| node.to_owned()))
}
