//! Whether what has been read is enough to overrule a volume's mark.
//!
//! A mark says that the disk is to be kept. It comes off only when a label, a mode or the config was read and says
//! so. A read that failed is no such evidence, and nor is a workload that has gone and taken its labels along.

use itertools::Itertools;

use super::scope;
use crate::model::{Claim, Config, Mark, Workload};
use crate::policy::{Facts, Known, if_readable};

fn names(workloads: &[&Workload]) -> Vec<String> {
    workloads.iter().map(|workload| workload.to_ref().short()).sorted().dedup().collect()
}

/// Whether the mark still counts against whatever the labels and the config say now.
pub fn mark_stands(facts: &Facts, claim: &Claim, mark: &Mark, config: &Config) -> Known<bool> {
    let Some(namespace) = if_readable(facts.namespace(&claim.metadata.namespace))?.flatten() else { return Ok(true) };
    if mark.rests_on.is_empty() || claim.metadata.trash_scope().is_some() || !config.mode_in(Some(namespace)).acts() {
        return Ok(false);
    }
    let present = names(&scope::workloads_of(facts, claim)?.concat());
    let remaining = mark.rests_on.iter().filter(|name| present.contains(name)).count();
    // If all of the claim's workloads are newer than the mark, their labels decide in place of the old workloads'
    // labels.
    let is_taken_over = remaining == 0 && !present.is_empty();
    Ok(remaining < mark.rests_on.len() && !is_taken_over)
}

/// The workloads whose labels decide whether the claim's disk is kept. A new mark records them.
pub fn deciding_workloads(facts: &Facts, claim: &Claim, config: &Config) -> Known<Vec<String>> {
    if claim.metadata.trash_scope().is_some() {
        return Ok(Vec::new());
    }
    let workloads = scope::workloads_of(facts, claim)?.concat();
    let is_labelled = |found: &&Workload| found.metadata.trash_scope().is_some() || found.metadata.is_protected();
    let have_a_say = workloads.iter().any(is_labelled) || config.trash.scratch.includes(claim);
    Ok(if have_a_say { names(&workloads) } else { Vec::new() })
}
