//! The order in which a plan's disks are restored.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;

use super::{Action, DiskPlan, Plan};
use crate::policy::trash::lifecycle::Authority;

/// How far to take a restore. Restores that are all taken to one stage before any goes on to the next bring a pod
/// back on all of its old disks at once, and never on a mix of old and new.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    /// A team has made its request, which the server takes up while the next ones are made.
    Asked,
    /// The volume no longer expires.
    Begun,
    /// The volume is promised, and the claim in its way is terminating. No pod has been touched.
    Ready,
    /// No pod runs on the disk that is being displaced.
    Stopped,
    Restored,
}

/// One part of a plan. Each is finished before the next begins.
#[derive(Debug, PartialEq)]
pub enum Pass {
    Namespaces,
    Secrets,
    /// Takes these of the plan's disks to a stage, side by side.
    Disks(Stage, Vec<usize>),
}

/// Finds the replicas that must all stop before any starts again. Those are the replicas of a workload that now runs on
/// replacement disks. A database could otherwise copy an empty replica over a restored one.
pub(super) fn group_replicas(disks: &mut [DiskPlan]) {
    let mut workloads: HashMap<String, (HashSet<String>, bool)> = HashMap::new();
    for (disk, (workload, replica)) in disks.iter().filter_map(|disk| Some((disk, disk.replica.clone()?))) {
        let (replicas, has_replacement) = workloads.entry(workload).or_default();
        replicas.insert(replica);
        *has_replacement |= disk.has_replacement;
    }
    for disk in disks {
        let workload = disk.replica.as_ref().and_then(|(workload, _)| workloads.get(workload));
        disk.goal.has_siblings |=
            workload.is_some_and(|(replicas, has_replacement)| replicas.len() > 1 && *has_replacement);
        for action in &mut disk.actions {
            if let Action::Stop { with_siblings, .. } = action {
                *with_siblings = disk.goal.has_siblings;
            }
        }
    }
}

impl Plan {
    /// Every volume is promised to its claim before any pod is stopped. Replicas that come back together all stop
    /// before any starts again. Other claims whose restore stops a pod go one at a time. A disk that expires before
    /// `soon` does not wait for its turn to have its clock stopped.
    pub fn passes(&self, authority: Authority, soon: Timestamp) -> Vec<Pass> {
        let pass = |stage: Stage, which: &dyn Fn(&DiskPlan) -> bool| {
            Pass::Disks(stage, (0..self.disks.len()).filter(|index| which(&self.disks[*index])).collect())
        };
        let is_team = authority != Authority::Administrator;
        // Such a replica could start the moment that its volume is promised, which is what a team's request does.
        let must_wait = |disk: &DiskPlan| disk.goal.has_siblings && !disk.has_replacement;
        let expires_soon = |disk: &DiskPlan| disk.source.record.expires_at().is_some_and(|at| at < soon);
        let awaits_namespace = self.namespaces.iter().any(|namespace| namespace.is_terminating);
        // An administrator's next step reserves the volume, which stops its clock too.
        let begins = |disk: &DiskPlan| {
            if is_team { !must_wait(disk) || expires_soon(disk) } else { must_wait(disk) || awaits_namespace }
        };
        let goes_alone = |disk: &DiskPlan| !disk.goal.has_siblings && disk.evicts();
        let mut passes = vec![
            pass(Stage::Asked, &|disk| is_team && begins(disk)),
            pass(Stage::Begun, &begins),
            Pass::Namespaces,
            Pass::Secrets,
            pass(Stage::Ready, &|disk| !must_wait(disk)),
            pass(Stage::Stopped, &|disk| disk.goal.has_siblings && !must_wait(disk)),
            pass(Stage::Stopped, &must_wait),
            pass(Stage::Restored, &|disk| !goes_alone(disk)),
        ];
        let alone = (0..self.disks.len()).filter(|index| goes_alone(&self.disks[*index]));
        passes.extend(alone.map(|index| Pass::Disks(Stage::Restored, vec![index])));
        passes.retain(|pass| !matches!(pass, Pass::Disks(_, disks) if disks.is_empty()));
        passes
    }
}
