//! `force-delete`: the pod's object goes at once, while its process may still be writing.

use super::{Concern, Context};
use crate::policy::{Known, Objection};

/// Objects if the pod names a claim, is not finished, and its node is Ready.
pub fn check(context: &Context) -> Known<Option<Concern>> {
    let Context { request, facts, .. } = *context;
    let Some(pod) = facts.pod(&request.subject)?.filter(|pod| !pod.is_finished()) else { return Ok(None) };
    let claims: Vec<String> = pod.named_claims().map(String::from).collect();
    let Some(node) = pod.node().filter(|_| !claims.is_empty()) else { return Ok(None) };
    let is_ready = facts.node(node)?.is_some_and(|node| node.is_ready());
    Ok(is_ready.then(|| Objection::ForceDelete { node: node.into(), claims }.into()))
}
