//! `volume-bound`: a volume goes after its claim, and out of the trash only by expiry or purge.

use super::verdict::{Disk, Excuse};
use super::{Evaluation, Known, Objection, Reclaim, dead_node, if_readable};
use crate::model::{Record, Rule, Volume};

pub fn judge_deletion(eval: &mut Evaluation) -> Known<()> {
    let Some(volume) = subject(eval)?.filter(|volume| !volume.metadata.is_terminating()) else { return Ok(()) };
    let claim = eval.facts.claim_of(volume)?.filter(|claim| !claim.metadata.is_terminating());
    let bound = claim.map(|claim| Objection::VolumeBound { claim: claim.to_ref() });
    object(eval, volume, bound.or_else(|| kept(volume)))
}

pub fn judge_reclaim(eval: &mut Evaluation, reclaim: Reclaim) -> Known<()> {
    let Some(volume) = subject(eval)? else { return Ok(()) };
    match (reclaim, kept(volume)) {
        (Reclaim::Destroy, objection) => object(eval, volume, objection)?,
        // Without the trash this would have saved the disk, so the user must not go away thinking that it has.
        (Reclaim::Restate, Some(objection)) => eval.raise(objection, Some(Excuse::AlreadyRetain)),
        (Reclaim::Restate, None) => {}
    }
    Ok(())
}

fn subject<'a>(eval: &mut Evaluation<'a>) -> Known<Option<&'a Volume>> {
    if eval.request.user.is_control_plane() || !eval.confirm()? || !eval.asks(Rule::VolumeBound) {
        return Ok(None);
    }
    eval.facts.volume(&eval.request.subject.name)
}

fn kept(volume: &Volume) -> Option<Objection> {
    Record::holding(volume).map(|record| Objection::VolumeKept { claim: record.claim.to_ref() })
}

fn object(eval: &mut Evaluation, volume: &Volume, objection: Option<Objection>) -> Known<()> {
    if let Some(objection) = objection {
        let dead_node = if_readable(dead_node::of_volume(eval.facts, volume, eval.config))?.flatten();
        eval.verdict.disk = Some(Disk::of(volume));
        eval.raise(objection, dead_node.map(Excuse::DeadNode));
    }
    Ok(())
}
