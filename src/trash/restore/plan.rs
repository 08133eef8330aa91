//! Checks everything about one restore that can be checked, and writes nothing.

use super::{Plan, fit, has_other_disk, is_in_the_way, operators, twin};
use crate::model::{Claim, Kind, Ref, keys};
use crate::trash::permissions::{self, may};
use crate::trash::{Error, Source, Sources, Trash, obstacles};

/// Plans to bring `source` back as `target`. `together` is every claim being restored by this command.
pub async fn plan(
    trash: Trash<'_>,
    source: &Source,
    target: &Ref,
    together: &[Ref],
    all: &Sources,
) -> Result<Plan, Error> {
    let (Source { volume, record, .. }, cluster) = (source, &trash.reader.cluster);
    let object = volume.to_ref();
    if let Some(begun) = record.restore_target().filter(|begun| begun != target) {
        return Err(Error::Refused(format!(
            "{object} is being restored as claim {}; finish that first",
            begun.qualified()
        )));
    }
    if let Some(rival) = all.rival_of(volume, target).filter(|_| record.restore.is_none()).map(|rival| rival.to_ref()) {
        let finish =
            format!("finish that with `holdfast restore {}`, or restore this one --as another name", rival.args());
        return Err(Error::Refused(format!("{rival} is already being restored as {target}; {finish}")));
    }

    let occupant: Option<Claim> = cluster.get(target).await?;
    operators::check_initialisers(trash, source, target, occupant.as_ref()).await?;
    let mut plan = Plan::new(source, target, occupant.as_ref());
    if occupant.as_ref().is_some_and(Claim::is_being_provisioned) {
        plan.steps.push(format!("wait for the disk that is being made for {target}, and keep it in the trash"));
    }
    let in_the_way = occupant.filter(|claim| is_in_the_way(claim, volume, record));
    if let Some(claim) = in_the_way.as_ref().filter(|claim| has_other_disk(claim, volume, record))
        && let Some(disk) = trash.keepable_disk(claim).await?
    {
        plan.steps.push(format!("keep the claim's present volume {} in the trash", disk.volume_name()));
        plan.displaces = true;
    }
    if volume.metadata.is_terminating() {
        let hint = "the volume is terminating, so its disk needs a new one, which takes a cluster's administrator";
        permissions::check(cluster, "", &[may("create", Kind::Volume, "")], hint).await?;
        plan.steps
            .push(format!("move the disk of {object}, which is terminating, to a new volume {}", twin::name(volume)));
    }
    plan.steps.push(format!(
        "reserve {} for {target}",
        if volume.metadata.is_terminating() { "that".into() } else { object.to_string() }
    ));
    plan.check_templates(trash, source).await?;

    let former = trash.former_claim(record, target).await?;
    if let Some(former) = &former {
        plan.notes.push(format!("whatever uses {} now loses this disk to {target}", former.to_ref()));
    }
    for claim in former.iter().chain(&in_the_way) {
        let removal = trash.plan_removal(claim, together).await?;
        plan.steps.extend(removal.steps);
        plan.neighbours.extend(removal.neighbours);
        plan.displaces |= removal.keeps;
        plan.evicts |= removal.evicts;
    }
    match obstacles::why_unusable(cluster, volume).await? {
        Some(why) if plan.evicts => {
            return Err(Error::Refused(format!("{why}, or restore it --as another name, which stops no pod")));
        }
        why => plan.notes.extend(why),
    }
    plan.steps.push(format!("create {target} on the volume, and set its reclaim policy back to {:?}", record.policy));
    Ok(plan)
}

/// The plan for a restore whose volume is reserved already, and so has passed its checks.
pub async fn resume(trash: Trash<'_>, source: &Source, target: &Ref) -> Result<Plan, Error> {
    let occupant: Option<Claim> = trash.reader.cluster.get(target).await?;
    let mut plan = Plan::new(source, target, occupant.as_ref());
    plan.check_templates(trash, source).await?;
    Ok(plan)
}

impl Plan {
    fn new(source: &Source, target: &Ref, occupant: Option<&Claim>) -> Self {
        Self {
            volume: source.volume.metadata.name.clone(),
            target: target.clone(),
            steps: Vec::new(),
            notes: Vec::new(),
            displaces: false,
            evicts: false,
            neighbours: Vec::new(),
            agreed_occupant: occupant.map(|claim| claim.metadata.uid.clone()),
            pinned_pod: None,
            orphan_note: None,
            began_at: None,
            unseen_since: None,
            asking: Default::default(),
        }
    }

    /// Finds a StatefulSet that would make a claim which cannot bind to the volume.
    async fn check_templates(&mut self, trash: Trash<'_>, Source { volume, .. }: &Source) -> Result<(), Error> {
        let target = &self.target;
        for set in trash.sets_making(target).await? {
            let Some((template, ordinal)) = set.origin_of(&target.name) else { continue };
            let Some(lack) = fit::shortfall(&template.spec, volume) else { continue };
            let misfit = format!(
                "{} does not fit the claim template of {}, which asks for {lack}",
                volume.to_ref(),
                set.to_ref()
            );
            if !fit::has_same_mode(&template.spec, volume) {
                return Err(Error::Refused(format!("{misfit}; restore it --as another name and copy the data")));
            }
            self.notes.push(format!("{misfit}; the claim comes back as it was"));
            if set.wanted_ordinal(&target.name).is_some() {
                let needed = [may("get", Kind::Pod, ""), may("patch", Kind::Pod, "")];
                let hint = format!("{misfit}, so its pod must be held; or restore it --as another name");
                if !trash.is_server() {
                    permissions::check(&trash.reader.cluster, &target.namespace, &needed, &hint).await?;
                }
                let pod = Kind::Pod.named(&target.namespace, &set.pod_name(ordinal));
                self.steps.push(format!(
                    "hold {pod} with finalizer {}, so that its set makes no claim meanwhile",
                    keys::RESTORING
                ));
                self.pinned_pod = Some(pod);
            }
        }
        Ok(())
    }
}
