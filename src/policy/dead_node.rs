//! Storage that died with its node.

use super::{Facts, Known, Need, Object, each};
use crate::model::affinity::NodeRef;
use crate::model::{Claim, Config, Kind, Meta, Volume};

/// The node that alone could reach this volume, if it is gone or terminating. One that is not Ready may return.
pub fn of_volume(facts: &Facts, volume: &Volume, config: &Config) -> Known<Option<String>> {
    let only_nodes = volume.spec.node_affinity.only_nodes(&config.node_keys);
    let all_gone = nodes_of(facts, &only_nodes)?.iter().all(|node| node.is_terminating());
    Ok(only_nodes.first().filter(|_| all_gone).map(|pin| pin.node().to_owned()))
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
