//! `claim-terminating`: a new pod refers to a claim that is being deleted.

use super::{Evaluation, Known, Objection};
use crate::model::{Action, Claim, Rule};

/// Every pod with a claim comes through here, so the namespace is read only once there is an objection.
pub fn judge(eval: &mut Evaluation, claims: &[String]) -> Known<()> {
    if eval.config.action(Rule::ClaimTerminating) == Action::Off {
        return Ok(());
    }
    let (facts, namespace) = (eval.facts, &eval.request.subject.namespace);
    let live = facts.claims_named(namespace, claims)?;
    let terminating: Vec<&Claim> = live.filter(|claim| claim.metadata.is_terminating()).collect();
    let Some(first) = terminating.first() else { return Ok(()) };
    eval.enter(namespace)?;
    if eval.asks(Rule::ClaimTerminating) {
        eval.verdict.event_target = Some((first.to_ref(), first.metadata.uid.clone()));
        let claims = terminating.iter().map(|claim| claim.metadata.name.clone()).collect();
        eval.raise(Objection::ClaimTerminating { claims }, None);
    }
    Ok(())
}
