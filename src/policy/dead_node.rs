//! Storage that died with its node.

use super::{Facts, Known, Need, each};
use crate::model::affinity::NodeRef;
use crate::model::{Claim, Config, Kind, Volume};

/// The node that alone could reach this volume, if it is gone or terminating. One that is not Ready may return.
pub fn of_volume(facts: &Facts, volume: &Volume, config: &Config) -> Known<Option<String>> {
    let only_nodes = volume.spec.node_affinity.only_nodes(&config.node_keys);
    let need = |pin: &NodeRef| match pin.clone() {
        NodeRef::Name(name) => Need::Object(Kind::Node.global(&name)),
        NodeRef::Label { key, value } => Need::NodeLabelled { key, value },
    };
    let nodes = each(only_nodes.iter().map(|pin| facts.read(need(pin))))?;
    let all_gone = nodes.into_iter().flatten().all(|node| node.meta().is_terminating());
    Ok(only_nodes.first().filter(|_| all_gone).map(|pin| pin.node().to_owned()))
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
