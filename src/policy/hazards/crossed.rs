//! Kept volumes that were freed by hand, and then bound to one another's claims.

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;

use super::{Hazard, HazardKind};
use crate::model::entry::{State, Stored};
use crate::model::text::shell;
use crate::model::{Kind, ReclaimPolicy, Ref, Volume};
use crate::policy::wording::commands;
use crate::policy::{Facts, Known, each, owners};

/// A volume that is bound to another claim than the one that its trash record names.
pub struct Stray {
    pub volume: String,
    bound_to: Ref,
    belongs_to: Ref,
    /// Its reclaim policy before it was kept.
    policy: ReclaimPolicy,
}

impl Stray {
    pub fn of(volume: &Volume) -> Option<Self> {
        let Stored::Entry(entry) = Stored::on(volume) else { return None };
        let (bound_to, belongs_to) = (volume.spec.claim_ref.as_ref()?.to_ref(), entry.claim());
        let is_stray = entry.state == State::Reused && volume.status.phase == "Bound" && bound_to != belongs_to;
        (is_stray && bound_to.namespace == belongs_to.namespace).then(|| Self {
            volume: volume.metadata.name.clone(),
            bound_to,
            belongs_to,
            policy: entry.record.policy,
        })
    }
}

/// The groups of volumes in which each claim has the disk of the next. A single stray may well be meant.
pub fn rings(strays: &[Stray]) -> Vec<Vec<&Stray>> {
    let mut by_holder: HashMap<&Ref, &Stray> = strays.iter().map(|stray| (&stray.bound_to, stray)).collect();
    let mut rings = Vec::new();
    for first in strays {
        let (mut ring, mut holder) = (Vec::new(), &first.bound_to);
        while let Some(next) = by_holder.remove(holder) {
            ring.push(next);
            holder = &next.belongs_to;
        }
        if ring.len() > 1 && *holder == first.bound_to {
            rings.push(ring);
        }
    }
    rings
}

/// A hazard for each claim of a ring. All have the same fix, since no disk may move while any of them is in use.
pub fn check(facts: &Facts, ring: &[&Stray]) -> Known<Vec<Hazard>> {
    let Some(claims) =
        each(ring.iter().map(|stray| facts.claim(&stray.bound_to)))?.into_iter().collect::<Option<Vec<_>>>()
    else {
        return Ok(Vec::new());
    };
    let wants = each(claims.iter().map(|claim| owners::workloads_wanting(facts, claim)))?.into_iter().flatten();
    let workloads = wants.filter_map(|want| want.lineage.workloads.last().copied());
    let replicas: BTreeMap<Ref, u32> = workloads
        .filter(|workload| matches!(workload.kind, Kind::StatefulSet | Kind::Deployment))
        .map(|workload| (workload.to_ref(), workload.replicas()))
        .collect();
    let scale = |workload: &Ref, count: u32| format!("kubectl scale {} --replicas={count}", workload.args());
    let mut steps = replicas.keys().map(|workload| scale(workload, 0)).collect_vec();
    steps.extend(ring.iter().map(|stray| format!("kubectl delete {} --ignore-not-found", stray.bound_to.args())));
    for Stray { volume, belongs_to, policy, .. } in ring {
        let (volume, name) = (Kind::Volume.global(volume), shell(&belongs_to.name));
        steps.push(format!("holdfast restore {} --as {name} -n {} --yes", volume.args(), shell(&belongs_to.namespace)));
        steps.extend(policy.destroys().then(|| commands::set_policy(&volume, *policy)));
    }
    steps.extend(replicas.iter().map(|(workload, count)| scale(workload, *count)));
    let fix = steps.join(" && ");
    let hazard = |(stray, claim): (&&Stray, _)| {
        let outcome = format!(
            "it is bound to volume {}, which has the data of {}; the fix stops their workloads, and gives each claim its own disk",
            stray.volume, stray.belongs_to
        );
        HazardKind::CrossedVolumes.on_claim(claim, outcome, fix.clone())
    };
    Ok(ring.iter().zip(claims).map(hazard).collect())
}
