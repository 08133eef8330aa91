//! Checks everything about one restore that can be checked, and writes nothing.

use std::collections::{HashMap, HashSet};

use super::{Restore, operators, twin};
use crate::cluster::Access;
use crate::model::{Claim, Kind, Ref, keys};
use crate::policy::Facts;
use crate::policy::restore::{Goal, Removal, RemovalPlan, Source, fit};
use crate::trash::permissions::{self, may};
use crate::trash::{Error, Sources, Trash, obstacles};

pub struct Plan {
    pub restore: Restore,
    pub steps: Vec<String>,
    /// What the user should know, and that does not stop the restore.
    pub notes: Vec<String>,
    /// Another disk goes into the trash to make way.
    pub displaces: bool,
    pub removals: Vec<RemovalPlan>,
    /// The workload that wants the claim, and which of its replicas does.
    replica: Option<(String, String)>,
    /// The claim in its way has a disk of its own.
    pub has_replacement: bool,
    /// The permissions that this case needs beyond the usual ones, each with what to say if they are missing.
    needs: Vec<(Vec<Access>, String)>,
}

impl Plan {
    /// Plans to bring `source` back as `target`. `together` is every claim being restored by this command.
    pub async fn new(
        trash: Trash<'_>,
        source: &Source,
        target: &Ref,
        together: &[Ref],
        all: &Sources,
    ) -> Result<Self, Error> {
        let (Source { volume, record, .. }, cluster) = (source, &trash.reader.cluster);
        let object = volume.to_ref();
        if let Some(begun) = record.restore_target().filter(|begun| begun != target).map(|begun| begun.qualified()) {
            return Err(Error::Refused(format!("{object} is being restored as claim {begun}; finish that first")));
        }
        if let Some(rival) = all.rival_of(volume, target).filter(|_| record.restore.is_none()) {
            let finish =
                format!("finish that with `holdfast restore {}`, or restore this one --as another name", rival.args());
            return Err(Error::Refused(format!("{rival} is already being restored as {target}; {finish}")));
        }
        let occupant: Option<Claim> = cluster.get(target).await?;
        operators::check_initialisers(trash, source, target, occupant.as_ref()).await?;
        let mut plan = Self::resume(trash, source, target, occupant.as_ref()).await?;

        let mut first = Vec::new();
        if occupant.as_ref().is_some_and(Claim::is_being_provisioned) {
            first.push(format!("wait for the disk that is being made for {target}, and keep it in the trash"));
        }
        let (in_the_way, context) = (occupant.filter(|claim| source.is_blocked_by(claim)), trash.context(None));
        if let Some(claim) = in_the_way.as_ref().filter(|claim| source.displaces_disk_of(claim)) {
            let present = trash.reader.ask_if_allowed(|facts| Removal { claim, context }.keepable(facts)).await??;
            first.extend(present.map(|present| format!("keep the claim's present volume {present} in the trash")));
            (plan.displaces, plan.has_replacement) = (true, true);
        }
        if volume.metadata.is_terminating() {
            let hint = "the volume is terminating, so its disk needs a new one, which takes a cluster's administrator";
            plan.needs.push((vec![may("create", Kind::Volume, "")], hint.into()));
            first.push(format!(
                "move the disk of {object}, which is terminating, to a new volume {}",
                twin::name(volume)
            ));
            first.push(format!("reserve that for {target}"));
        } else {
            first.push(format!("reserve {object} for {target}"));
        }
        plan.steps.splice(..0, first);

        let former =
            trash.reader.ask_if_allowed(|facts: &Facts| Ok(source.former_claim(facts, target)?.cloned())).await?;
        plan.notes.extend(
            former.iter().map(|claim| format!("whatever uses {} now loses this disk to {target}", claim.to_ref())),
        );
        for claim in former.iter().chain(&in_the_way) {
            let removal =
                trash.reader.ask_if_allowed(|facts| Removal { claim, context }.plan(facts, together)).await??;
            operators::check_not_in_vain(trash, &removal)?;
            let by_pod = removal
                .evicted
                .iter()
                .find_map(|pod| Some((pod.metadata.controller()?.uid.clone(), pod.metadata.name.clone())));
            plan.replica = plan.replica.or(by_pod);
            plan.steps.extend(removal.steps.clone());
            plan.displaces |= removal.keeps;
            plan.removals.push(removal);
        }
        match obstacles::why_unusable(cluster, volume).await? {
            Some(why) if plan.evicts() => {
                return Err(Error::Refused(format!("{why}, or restore it --as another name, which stops no pod")));
            }
            why => plan.notes.extend(why),
        }
        plan.steps
            .push(format!("create {target} on the volume, and set its reclaim policy back to {:?}", record.policy));
        Ok(plan)
    }

    /// As much of the plan as a restore needs that has passed its checks already: whether a StatefulSet would make a
    /// claim that cannot bind to the volume.
    pub async fn resume(
        trash: Trash<'_>,
        source: &Source,
        target: &Ref,
        occupant: Option<&Claim>,
    ) -> Result<Self, Error> {
        let agreed_occupant = occupant.map(|claim| claim.metadata.uid.clone());
        let has_siblings = occupant.is_some_and(|claim| claim.metadata.has_finalizer(keys::RESTORING));
        let restore =
            Restore::new(source, Goal { target: target.clone(), agreed_occupant, pinned_pod: None, has_siblings });
        let (steps, notes, displaces, removals, replica, has_replacement, needs) = Default::default();
        let (mut plan, object) = (
            Self { restore, steps, notes, displaces, removals, replica, has_replacement, needs },
            source.volume.to_ref(),
        );
        for set in trash.reader.ask_if_allowed(|facts| fit::sets_making(facts, target)).await? {
            let Some((template, ordinal)) = set.origin_of(&target.name) else { continue };
            plan.replica = Some((set.metadata.uid.clone(), set.pod_name(ordinal)));
            let class = &source.volume.spec.storage_class_name;
            if let Some(asked) = template.spec.storage_class_name.as_ref().filter(|asked| *asked != class) {
                plan.notes.push(format!("{object} stays a disk of class {class:?}, although the claim may show {asked:?}, which {} asks for", set.to_ref()));
            }
            let Some(lack) = fit::shortfall(&template.spec, &source.volume) else { continue };
            let misfit = format!("{object} does not fit the claim template of {}, which asks for {lack}", set.to_ref());
            if !fit::has_same_mode(&template.spec, &source.volume) {
                return Err(Error::Refused(format!("{misfit}; restore it --as another name and copy the data")));
            }
            plan.notes.push(format!("{misfit}; the claim comes back as it was"));
            if set.wanted_ordinal(&target.name).is_some() {
                let hint = format!("{misfit}, so its pod must be held; or restore it --as another name");
                plan.needs.push((vec![may("get", Kind::Pod, ""), may("patch", Kind::Pod, "")], hint));
                let (pod, finalizer) = (Kind::Pod.named(&target.namespace, &set.pod_name(ordinal)), keys::RESTORING);
                plan.steps
                    .push(format!("hold {pod} with finalizer {finalizer}, so that its set makes no claim meanwhile"));
                plan.restore.goal.pinned_pod = Some(pod);
            }
        }
        Ok(plan)
    }

    /// Finds the replicas that must all stop before any starts again: those of a workload that runs on a replacement.
    /// A database could otherwise copy an empty replica over a restored one.
    pub fn find_siblings(plans: &mut [Self]) {
        let mut workloads: HashMap<String, (HashSet<String>, bool)> = HashMap::new();
        for (plan, (workload, replica)) in plans.iter().filter_map(|plan| Some((plan, plan.replica.clone()?))) {
            let (replicas, has_replacement) = workloads.entry(workload).or_default();
            replicas.insert(replica);
            *has_replacement |= plan.has_replacement;
        }
        for plan in plans {
            let workload = plan.replica.as_ref().and_then(|(workload, _)| workloads.get(workload));
            plan.restore.goal.has_siblings |=
                workload.is_some_and(|(replicas, has_replacement)| replicas.len() > 1 && *has_replacement);
            if plan.restore.goal.has_siblings {
                plan.needs.push((
                    vec![may("delete", Kind::Pod, "")],
                    "replicas that are restored together are deleted, not evicted".into(),
                ));
                for step in plan.steps.iter_mut().filter(|step| step.starts_with("evict ")) {
                    *step = step.replacen("evict", "delete", 1)
                        + ", past any disruption budget, together with its siblings";
                }
            }
        }
    }

    /// Whether it stops a pod that is running.
    pub fn evicts(&self) -> bool {
        self.removals.iter().flat_map(|removal| &removal.evicted).any(|pod| !pod.is_finished())
    }

    /// Checks that the user could take the steps on claims and pods, which the server leaves to others.
    pub async fn rehearse(&self, trash: Trash<'_>) -> Result<(), Error> {
        for (needed, hint) in &self.needs {
            permissions::check(&trash.reader.cluster, &self.restore.goal.target.namespace, needed, hint).await?;
        }
        for removal in &self.removals {
            let evicted = if self.restore.goal.has_siblings { &[][..] } else { &removal.evicted };
            obstacles::check_removal(&trash.reader.cluster, &removal.claim, evicted).await?;
        }
        Ok(())
    }
}
