//! `cascade`: a request that names no claim, and takes volumes with it.

use super::verdict::Disk;
use super::{Evaluation, Known, Objection, each, protected};
use crate::model::workload::ClaimFate;
use crate::model::{Claim, Rule, TrashScope, Workload, keys};

pub fn judge_namespace(eval: &mut Evaluation) -> Known<()> {
    if !eval.confirm()? || eval.verdict.in_terminating_namespace {
        return Ok(());
    }
    if eval.asks(Rule::Protected) && eval.namespace.is_some_and(|namespace| namespace.metadata.is_protected()) {
        eval.raise(protected::itself(&eval.request.subject), None);
    }
    let keeps_all = eval.trash_scope() == TrashScope::All;
    if !(eval.asks(Rule::Protected) || eval.asks(Rule::Cascade) || keeps_all) {
        return Ok(());
    }
    let claims = eval.facts.claims_in(&eval.request.subject.name)?;
    judge_claims(eval, &claims)?;
    if keeps_all {
        let with_data = claims.into_iter().filter(|claim| claim.volume().is_some() && !claim.is_ephemeral());
        eval.verdict.keep.extend(with_data.cloned());
    }
    Ok(())
}

pub fn judge_set_deletion(eval: &mut Evaluation, orphan: Option<bool>) -> Known<()> {
    let Some(set) = subject(eval)? else { return Ok(()) };
    // With no policy in the request the finalizer decides; a second request can turn orphaning into deletion.
    let is_orphaning = set.metadata.has_finalizer(keys::ORPHAN);
    if orphan.unwrap_or(is_orphaning) || (set.metadata.is_terminating() && !is_orphaning) {
        return Ok(());
    }
    if eval.asks(Rule::Protected) && set.metadata.is_protected() {
        eval.raise(protected::itself(&eval.request.subject), None);
    }
    if set.spec.retention.when_deleted == ClaimFate::Delete {
        judge_set_claims(eval, set, |claim, ordinal| {
            claim.metadata.is_owned_by(&set.metadata.uid) || set.ordinals().contains(&ordinal)
        })?;
    }
    Ok(())
}

pub fn judge_scale(
    eval: &mut Evaluation,
    replicas: u32,
    start: Option<u32>,
    when_scaled: Option<ClaimFate>,
) -> Known<()> {
    let Some(set) = subject(eval)? else { return Ok(()) };
    let start = start.unwrap_or(set.spec.ordinals.start);
    let remaining = start..start.saturating_add(replicas);
    if when_scaled.unwrap_or(set.spec.retention.when_scaled) == ClaimFate::Delete {
        judge_set_claims(eval, set, |_, ordinal| set.ordinals().contains(&ordinal) && !remaining.contains(&ordinal))?;
    }
    Ok(())
}

fn subject<'a>(eval: &mut Evaluation<'a>) -> Known<Option<&'a Workload>> {
    if !eval.confirm()? || eval.verdict.in_terminating_namespace {
        return Ok(None);
    }
    eval.facts.workload(&eval.request.subject)
}

fn judge_set_claims(eval: &mut Evaluation, set: &Workload, is_given_up: impl Fn(&Claim, u32) -> bool) -> Known<()> {
    if !(eval.asks(Rule::Protected) || eval.asks(Rule::Cascade)) {
        return Ok(());
    }
    let mut claims = eval.facts.claims_in(&set.metadata.namespace)?;
    claims.retain(|claim| {
        set.ordinal_of(&claim.metadata.name).is_some_and(|ordinal| {
            // The garbage collector spares a claim that something else also owns.
            let mut owners = claim.metadata.owner_references.iter();
            is_given_up(claim, ordinal)
                && owners.all(|owner| owner.uid == set.metadata.uid || owner.name == set.pod_name(ordinal))
        })
    });
    judge_claims(eval, &claims)
}

fn judge_claims(eval: &mut Evaluation, claims: &[&Claim]) -> Known<()> {
    let (facts, namespace) = (eval.facts, eval.request.namespace());
    if claims.is_empty() {
        return Ok(());
    }
    if eval.asks(Rule::Protected)
        && eval.verdict.findings.is_empty()
        && let Some(objection) = protected::objection(claims, &facts.sets_in(namespace)?, eval.namespace)
    {
        eval.raise(objection, None);
    }
    if eval.asks(Rule::Cascade) {
        let lasting = claims.iter().filter(|claim| !claim.is_ephemeral());
        let volumes = each(lasting.map(|claim| facts.volume_of(claim)))?.into_iter().flatten();
        let disks: Vec<Disk> = volumes.map(Disk::of).filter(|disk| disk.is_destroyed).collect();
        if !disks.is_empty() {
            let kept = eval.trash_scope() == TrashScope::All;
            eval.raise(Objection::Cascade { disks, namespace: namespace.into(), kept }, None);
        }
    }
    Ok(())
}
