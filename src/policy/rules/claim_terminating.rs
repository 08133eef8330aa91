//! `claim-terminating`: a new pod refers to a claim that is being deleted.

use super::{Concern, Context};
use crate::model::Ref;
use crate::policy::{Change, Known, Objection};

/// Objects to a pod that names a terminating claim. A claim that does not exist yet is fine.
pub fn check(context: &Context) -> Known<Option<Concern>> {
    let Change::CreatePod { claims } = &context.request.change else { return Ok(None) };
    let live = context.facts.claims_named(&context.request.subject.namespace, claims)?;
    let claims: Vec<Ref> = live.filter(|claim| claim.metadata.is_terminating()).map(|claim| claim.to_ref()).collect();
    Ok((!claims.is_empty()).then(|| Objection::ClaimTerminating { claims }.into()))
}
