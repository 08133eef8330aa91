//! `still-mounted`: the protection finalizer is all that holds a disk which a pod may still write to.

use super::{Concern, Context};
use crate::model::{Kind, Pod, Ref};
use crate::policy::trash::scope;
use crate::policy::{Change, Known, Objection, Request, each, operators};

pub fn applies_to(request: &Request) -> bool {
    matches!(request.change, Change::Update { strips_finalizer: true, .. })
}

/// Objects to removing that finalizer while a pod on an existing node may have the disk mounted. An
/// operator may do so to its own scratch.
pub fn check(context: &Context) -> Known<Option<Concern>> {
    let (facts, subject) = (context.facts, &context.request.subject);
    let claim = match subject.kind {
        Kind::Volume => facts.volume(&subject.name)?.map(|volume| facts.claim_of(volume)).transpose()?.flatten(),
        _ => facts.claim(subject)?,
    };
    let Some(claim) = claim else { return Ok(None) };
    let mounting = |pod: &Pod| -> Known<Option<Ref>> {
        let node = pod.node().filter(|_| pod.may_hold_mounts()).map(|node| facts.node(node)).transpose()?;
        Ok(node.flatten().map(|_| pod.to_ref()))
    };
    let pods: Vec<Ref> = each(facts.pods_using(claim)?.into_iter().map(mounting))?.into_iter().flatten().collect();
    let is_own_scratch = || {
        Ok(subject.kind == Kind::Claim
            && scope::is_scratch(facts, claim, context.config)?
            && operators::runs_jobs_of(context, claim)?)
    };
    Ok((!pods.is_empty() && !is_own_scratch()?).then(|| Objection::StillMounted { claim: claim.to_ref(), pods }.into()))
}
