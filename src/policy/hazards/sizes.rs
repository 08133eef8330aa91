//! Claims that are smaller than their template, and resizes that were left half done.

use std::time::Duration;

use jiff::Timestamp;

use super::{Hazard, HazardKind, Severity};
use crate::model::saved_set::Resize;
use crate::model::units::after;
use crate::model::{Kind, Meta, Ref};
use crate::policy::{Facts, Known};

/// `resize` saves a set only for the last few seconds of its work.
const REMAKES_WITHIN: Duration = Duration::from_mins(1);

/// A claim that asks for less than its set's template, as after a deployer has forced a larger one.
pub fn undersized(facts: &Facts, claim: &Ref) -> Known<Option<Hazard>> {
    let Some(live) = facts.claim(claim)?.filter(|live| live.is_bound() && !live.metadata.is_terminating()) else {
        return Ok(None);
    };
    let has = &live.spec.resources.requests;
    let sets = facts.sets_making(claim)?;
    let larger = sets.iter().filter(|set| set.metadata.controller().is_none()).find_map(|set| {
        let (template, _) = set.origin_of(&claim.name)?;
        let size = Some(&template.spec.resources.requests).filter(|size| size.bytes() > has.bytes())?;
        Some(Resize { set: set.to_ref(), template: template.metadata.name.clone(), size: size.storage.clone() })
    });
    Ok(larger.filter(|resize| live.status.capacity.bytes() < resize.bytes()).map(|resize| {
        let outcome = format!("it has {}, and the template of {} says {}", has.storage, resize.set, resize.size);
        HazardKind::UndersizedClaim.on_claim(live, outcome, resize.command())
    }))
}

/// The resize that has left this ConfigMap, unless it may still be running.
pub fn unfinished_resize(facts: &Facts, map: &Meta, now: Timestamp) -> Known<Option<Hazard>> {
    let Some(resize) = Resize::of_config_map(map) else { return Ok(None) };
    let hazard =
        |outcome: String| Hazard::new(HazardKind::UnfinishedResize, Kind::ConfigMap, map, outcome, resize.command());
    Ok(match facts.workload(&resize.set)?.filter(|set| !set.metadata.is_terminating()) {
        None => {
            let outcome = format!("a resize has left {} deleted, so nothing restarts its pods", resize.set);
            Some(Hazard { severity: Severity::Outage, ..hazard(outcome) })
        }
        Some(_) if map.creation_timestamp.is_some_and(|at| now < after(at, REMAKES_WITHIN)) => None,
        Some(_) => Some(hazard(format!("a resize of {} has not finished", resize.set))),
    })
}
