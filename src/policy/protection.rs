//! Which claims the label `holdfast.dev/protect=true` covers.

use itertools::Itertools;

use super::{Facts, Known, if_readable, lineage};
use crate::model::{Action, Claim, Config, Entry, Kind, Ref, Rule, Workload};

/// The objects whose label protects this claim: itself, its StatefulSets and custom resources, and its namespace.
/// An ephemeral volume's claim inherits no protection, and a data mover's has none of its own either.
pub fn labels_over(facts: &Facts, claim: &Claim) -> Known<Vec<Ref>> {
    let has_own_label = claim.metadata.is_protected() && !claim.is_data_movers();
    let mut labelled: Vec<Ref> = has_own_label.then(|| claim.to_ref()).into_iter().collect();
    // Anyone who may edit a claim can make it look ephemeral, but a real one was never protected.
    let entry = || Ok(if_readable(facts.volume_of(claim))?.flatten().and_then(Entry::of));
    if !(claim.is_ephemeral() || claim.is_data_movers()) || entry()?.is_some_and(|entry| entry.record.was_protected()) {
        let workloads = lineage::stateful_workloads_of(facts, claim)?.into_iter().flatten();
        labelled.extend(workloads.filter(|found| found.metadata.is_protected()).map(Workload::to_ref).sorted().dedup());
        let namespace = if_readable(facts.namespace(&claim.metadata.namespace))?.flatten().map(|found| &found.metadata);
        labelled.extend(namespace.filter(|found| found.is_protected()).map(|found| found.to_ref(Kind::Namespace)));
    }
    Ok(labelled)
}

/// Whether a label protects the claim, and the config lets that count.
pub fn is_in_force(facts: &Facts, claim: &Claim, config: &Config) -> Known<bool> {
    let namespace = if_readable(facts.namespace(&claim.metadata.namespace))?.flatten();
    let counts = config.action(Rule::Protected) != Action::Off && config.strictest_mode_in(namespace).acts();
    Ok(counts && !labels_over(facts, claim)?.is_empty())
}

/// Whether the claim's volume should be kept ahead for as long as things stay as they are.
pub fn keeps_ahead(facts: &Facts, claim: &Claim, config: &Config) -> Known<bool> {
    Ok(config.mode_in(facts.namespace(&claim.metadata.namespace)?).acts() && is_in_force(facts, claim, config)?)
}
