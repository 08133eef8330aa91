//! `still-mounted`: the protection finalizer is all that holds a disk which a pod may still write to.

use super::{Evaluation, Known, Objection, each};
use crate::model::{Kind, Pod, Ref, Rule};

pub fn judge(eval: &mut Evaluation) -> Known<()> {
    if eval.request.user.is_control_plane() || !eval.confirm()? || !eval.asks(Rule::StillMounted) {
        return Ok(());
    }
    let (facts, subject) = (eval.facts, &eval.request.subject);
    let claim = match subject.kind {
        Kind::Volume => facts.volume(&subject.name)?.map(|volume| facts.claim_of(volume)).transpose()?.flatten(),
        _ => facts.claim(subject)?,
    };
    let Some(claim) = claim else { return Ok(()) };
    let mounting = |pod: &Pod| -> Known<Option<Ref>> {
        let node = pod.node().filter(|_| pod.may_hold_mounts()).map(|node| facts.node(node)).transpose()?;
        Ok(node.flatten().map(|_| pod.to_ref()))
    };
    let pods: Vec<Ref> = each(facts.pods_using(claim)?.into_iter().map(mounting))?.into_iter().flatten().collect();
    if !pods.is_empty() {
        eval.raise(Objection::StillMounted { pods }, None);
    }
    Ok(())
}
