//! A claim's deletion: which rules are asked, when they stand aside, and whether its volume is kept.

use super::facts::candidate_sets;
use super::verdict::{Disk, Excuse};
use super::{Evaluation, Known, claim_in_use, claim_needed, dead_node, if_readable, owners, protected};
use crate::model::{Claim, Decision, Kind, Rule, TrashScope};

pub fn judge(eval: &mut Evaluation) -> Known<()> {
    let (facts, subject) = (eval.facts, &eval.request.subject);
    facts.prefetch(candidate_sets(subject).chain([subject.clone(), Kind::Namespace.global(&subject.namespace)]))?;
    if !eval.confirm()? {
        return Ok(());
    }
    let Some(claim) = facts.claim(subject)?.filter(|claim| !claim.metadata.is_terminating()) else {
        eval.verdict.waiver = None;
        return Ok(());
    };

    let protection = match eval.asks(Rule::Protected) {
        true => protected::objection(&[claim], &facts.sets_making(subject)?, eval.namespace),
        false => None,
    };
    let is_protected = protection.is_some() && eval.mode_of(Rule::Protected).acts();
    if !eval.verdict.in_terminating_namespace {
        if let Some(objection) = protection {
            eval.raise(objection, None);
        }
        judge_use(eval, claim)?;
    }

    let is_kept = match eval.trash_scope() {
        TrashScope::Off => is_protected,
        TrashScope::Risky => is_protected || eval.verdict.is_notable(),
        TrashScope::All => is_protected || eval.verdict.is_notable() || !claim.is_ephemeral(),
    };
    if is_kept && claim.volume().is_some() && eval.verdict.decision() != Decision::Deny {
        eval.verdict.keep.push(claim.clone());
    }
    Ok(())
}

fn judge_use(eval: &mut Evaluation, claim: &Claim) -> Known<()> {
    let facts = eval.facts;
    if !(eval.asks(Rule::ClaimNeeded) || eval.asks(Rule::ClaimInUse)) || owners::is_garbage(facts, claim)? {
        return Ok(());
    }
    if eval.asks(Rule::ClaimNeeded)
        && let Some(objection) = claim_needed::objection(facts, claim)?
    {
        let excuse = excuse(eval, claim)?;
        eval.raise(objection, excuse);
    }
    // A dead node or a claim with no data excuses the second objection just as it did the first.
    let is_excused = eval.verdict.findings.iter().any(|finding| finding.excuse.is_some());
    if eval.asks(Rule::ClaimInUse)
        && !is_excused
        && let Some((objection, own_excuse)) = claim_in_use::objection(facts, claim)?
    {
        let excuse = excuse(eval, claim)?.or(own_excuse);
        eval.raise(objection, excuse);
    }
    Ok(())
}

/// Reads the volume, which only an objection needs, and notes it for the wording.
fn excuse(eval: &mut Evaluation, claim: &Claim) -> Known<Option<Excuse>> {
    let facts = eval.facts;
    let volume = if_readable(facts.volume_of(claim))?.flatten();
    eval.verdict.disk = volume.map(Disk::of);
    let dead_node = match volume {
        Some(volume) => dead_node::of_volume(facts, volume, eval.config),
        None => dead_node::awaited_by(facts, claim),
    };
    if let Some(node) = if_readable(dead_node)?.flatten() {
        return Ok(Some(Excuse::DeadNode(node)));
    }
    Ok((claim.volume().is_none() && claim_needed::replicas(facts, claim)?.is_empty()).then_some(Excuse::NoData))
}
