//! `force-delete`: the pod's object goes at once, while its process may still be writing.

use super::{Evaluation, Known, Objection};
use crate::model::Rule;

pub fn judge(eval: &mut Evaluation) -> Known<()> {
    if eval.request.user.is_control_plane() || !eval.confirm()? || !eval.asks(Rule::ForceDelete) {
        return Ok(());
    }
    let Some(pod) = eval.facts.pod(&eval.request.subject)?.filter(|pod| !pod.is_finished()) else { return Ok(()) };
    let claims: Vec<String> = pod.named_claims().map(String::from).collect();
    if let Some(node) = pod.node().filter(|_| !claims.is_empty())
        && eval.facts.node(node)?.is_some_and(|node| node.is_ready())
    {
        eval.raise(Objection::ForceDelete { node: node.into(), claims }, None);
    }
    Ok(())
}
