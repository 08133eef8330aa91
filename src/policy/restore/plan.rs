//! The whole plan of a restore. Making it checks all that reads can show, and writes nothing.

use std::collections::BTreeMap;
use std::fmt;

use super::refusal::{Misfit, Refusal};
use super::{Action, Goal, Removal, RemovalPlan, SecretStep, Source, fit, obstacle, order};
use crate::model::meta::StringMap;
use crate::model::quota::Demand;
use crate::model::saved_claim::saved_annotations;
use crate::model::tracking::{show_drift_to_flux, untrack};
use crate::model::{Claim, Kind, Ref, keys};
use crate::policy::trash::lifecycle::Context;
use crate::policy::{Facts, Known, each};

pub struct Plan {
    pub namespaces: Vec<NamespacePlan>,
    pub disks: Vec<DiskPlan>,
    /// Empty for a team, whose Secrets the server chooses.
    pub secrets: Vec<SecretStep>,
}

/// A namespace that must be made again.
pub struct NamespacePlan {
    pub name: String,
    pub labels: Option<StringMap>,
    pub annotations: StringMap,
    /// The old one has yet to go.
    pub is_terminating: bool,
}

pub struct DiskPlan {
    pub source: Source,
    pub goal: Goal,
    pub actions: Vec<Action>,
    /// What the user should know, and that does not stop the restore.
    pub notes: Vec<String>,
    pub removals: Vec<RemovalPlan>,
    /// The UID of the workload that wants the claim, and which of its replicas does.
    pub(super) replica: Option<(String, String)>,
    /// The claim in its way has a disk of its own.
    pub(super) has_replacement: bool,
}

/// A plan, or why there can be none.
type Planned<T> = Known<Result<T, Refusal>>;

impl Plan {
    /// Plans to bring each source back as the claim that it is listed under.
    pub fn new(facts: &Facts, chosen: &BTreeMap<Ref, Source>, context: Context) -> Planned<Self> {
        let mut by_namespace: BTreeMap<&str, Vec<&Source>> = BTreeMap::new();
        chosen.iter().for_each(|(target, source)| by_namespace.entry(&target.namespace).or_default().push(source));
        let namespaces = each(by_namespace.iter().map(|(name, sources)| NamespacePlan::new(facts, name, sources)))?;
        let together: Vec<Ref> = chosen.keys().cloned().collect();
        let disks =
            each(chosen.iter().map(|(target, source)| DiskPlan::new(facts, source, target, &together, context)))?;
        Ok(namespaces.into_iter().filter_map(Result::transpose).collect::<Result<_, _>>().and_then(|namespaces| {
            let mut disks: Vec<DiskPlan> = disks.into_iter().collect::<Result<_, _>>()?;
            order::group_replicas(&mut disks);
            Ok(Self { namespaces, disks, secrets: Vec::new() })
        }))
    }

    pub fn removals(&self) -> impl Iterator<Item = &RemovalPlan> {
        self.disks.iter().flat_map(|disk| &disk.removals)
    }

    /// Whether another disk goes into the trash to make way.
    pub fn displaces(&self) -> bool {
        let mut actions = self.disks.iter().flat_map(|disk| &disk.actions);
        actions.any(|action| matches!(action, Action::KeepPresent(_) | Action::KeepNeighbour { .. }))
    }
}

impl NamespacePlan {
    /// None if the namespace is there to stay.
    fn new(facts: &Facts, name: &str, sources: &[&Source]) -> Planned<Option<Self>> {
        let found = facts.namespace(name)?.map(|found| &found.metadata);
        let own = sources.iter().map(|source| &source.record).filter(|record| record.claim.namespace == name);
        let newest = own.max_by_key(|record| (record.namespace.labels.is_some(), record.kept_at));
        let (mut labels, mut annotations) = match (found, newest) {
            (Some(found), _) if !found.is_terminating() => return Ok(Ok(None)),
            (Some(found), Some(_)) => (Some(found.labels.clone()), saved_annotations(&found.annotations, |_| false)),
            (None, Some(newest)) => (newest.namespace.labels.clone(), newest.namespace.annotations.clone()),
            (Some(_), None) => return Ok(Err(Refusal::NamespaceTerminating(name.into()))),
            (None, None) => return Ok(Err(Refusal::NamespaceMissing(name.into()))),
        };
        let deleted_by = newest.map_or("", |record| &record.kept_by);
        untrack(labels.as_mut().unwrap_or(&mut StringMap::new()), &mut annotations, deleted_by);
        labels.iter_mut().for_each(|labels| show_drift_to_flux(labels, &mut annotations));
        Ok(Ok(Some(Self { name: name.into(), labels, annotations, is_terminating: found.is_some() })))
    }
}

impl fmt::Display for NamespacePlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_terminating {
            write!(f, "wait until the old one has gone, with its disks' clocks stopped, and ")?;
        }
        match self.labels {
            Some(_) => write!(f, "create namespace {}, with its old labels and annotations", self.name),
            None => write!(f, "create namespace {}, without its old labels, which were not saved", self.name),
        }
    }
}

impl DiskPlan {
    /// `together` is every claim that the same plan restores.
    pub fn new(facts: &Facts, source: &Source, target: &Ref, together: &[Ref], context: Context) -> Planned<Self> {
        let (Source { volume, record, .. }, object) = (source, source.volume.to_ref());
        let create = Action::Create { claim: target.clone(), policy: record.policy };
        if let Some(claim) = record.restore_target().filter(|begun| begun != target) {
            return Ok(Err(Refusal::RestoringAs { volume: object, claim }));
        }
        // Whatever is in a terminating namespace is gone before the restore gets there.
        if facts.namespace(&target.namespace)?.is_some_and(|found| found.metadata.is_terminating()) {
            let mut plan = Self::empty(source, target, None);
            plan.actions = vec![Action::Reserve { volume: object, claim: target.clone() }, create];
            return Ok(Ok(plan));
        }
        let occupant = facts.claim(target)?;
        if let Some(why) = obstacle::initialiser(facts, source, target, occupant)? {
            return Ok(Err(why));
        }
        let mut plan = match Self::resume(facts, source, target, occupant)? {
            Ok(plan) => plan,
            refusal => return Ok(refusal),
        };

        plan.actions
            .extend(occupant.filter(|claim| claim.is_being_provisioned()).map(|_| Action::AwaitDisk(target.clone())));
        let in_the_way = occupant.filter(|claim| source.is_blocked_by(claim));
        if let Some(claim) = in_the_way.filter(|claim| source.displaces_disk_of(claim)) {
            match (Removal { claim, context }).keepable(facts)? {
                Ok(present) => plan.actions.extend(present.map(Action::KeepPresent)),
                Err(why) => return Ok(Err(why)),
            }
            plan.has_replacement = true;
        }
        let twin = volume.metadata.is_terminating().then(|| volume.twin());
        plan.actions.extend(twin.clone().map(|twin| Action::MoveToTwin { volume: object.clone(), twin }));
        plan.actions.push(Action::Reserve { volume: twin.unwrap_or(object), claim: target.clone() });
        plan.actions.extend(plan.goal.pinned_pod.clone().map(Action::HoldPod));

        let former = source.former_claim(facts, target)?;
        plan.notes
            .extend(former.map(|claim| format!("whatever uses {} now loses this disk to {target}", claim.to_ref())));
        for claim in former.into_iter().chain(in_the_way) {
            let removal = Removal { claim, context }.plan(facts, together)?;
            match removal.and_then(|removal| obstacle::in_vain(facts, &removal).map_or(Ok(removal), Err)) {
                Ok(removal) => plan.add(removal),
                Err(why) => return Ok(Err(why)),
            }
        }
        match obstacle::unusable(facts, volume)? {
            Some(why) if plan.evicts() => return Ok(Err(Refusal::Unusable(why))),
            why => plan.notes.extend(why.map(|why| why.to_string())),
        }
        plan.actions.push(create);
        Ok(Ok(plan))
    }

    fn empty(source: &Source, target: &Ref, occupant: Option<&Claim>) -> Self {
        let goal = Goal {
            target: target.clone(),
            agreed_occupant: occupant.map(|claim| claim.metadata.uid.clone()),
            pinned_pod: None,
            has_siblings: occupant.is_some_and(|claim| claim.metadata.has_finalizer(keys::RESTORING)),
        };
        let (actions, notes, removals, replica, has_replacement) = Default::default();
        Self { source: source.clone(), goal, actions, notes, removals, replica, has_replacement }
    }

    fn add(&mut self, removal: RemovalPlan) {
        let mut pods = removal.evicted.iter().map(|pod| &pod.metadata);
        let by_pod = pods.find_map(|pod| Some((pod.controller()?.uid.clone(), pod.name.clone())));
        self.replica = self.replica.take().or(by_pod);
        self.actions.extend(removal.actions.clone());
        self.removals.push(removal);
    }

    /// Plans a restore that has passed its checks already. All that is left to find out is whether a StatefulSet would
    /// create a claim that cannot bind to the volume.
    pub fn resume(facts: &Facts, source: &Source, target: &Ref, occupant: Option<&Claim>) -> Planned<Self> {
        let mut plan = Self::empty(source, target, occupant);
        let (object, class) = (source.volume.to_ref(), &source.volume.spec.storage_class_name);
        for set in fit::sets_making(facts, target)? {
            let Some((template, ordinal)) = set.origin_of(&target.name) else { continue };
            plan.replica = Some((set.metadata.uid.clone(), set.pod_name(ordinal)));
            if let Some(asked) = template.spec.storage_class_name.as_ref().filter(|asked| *asked != class) {
                plan.notes.push(format!(
                    "{object} stays a disk of class {class:?}, although the claim may show {asked:?}, which {} asks for",
                    set.to_ref()
                ));
            }
            let Some(lack) = fit::shortfall(&template.spec, &source.volume) else { continue };
            let misfit = Misfit { volume: object.clone(), set: set.to_ref(), lack: lack.to_string() };
            if !fit::has_same_mode(&template.spec, &source.volume) {
                return Ok(Err(Refusal::OtherMode(misfit)));
            }
            plan.notes.push(format!("{misfit}; the claim comes back as it was"));
            if set.wanted_ordinal(&target.name).is_some() {
                plan.goal.pinned_pod = Some(Kind::Pod.named(&target.namespace, &set.pod_name(ordinal)));
            }
        }
        Ok(Ok(plan))
    }

    /// False if the claim that has the target's name is going to get the disk.
    pub fn creates_claim(&self) -> bool {
        let is_removed = |uid: &String| self.removals.iter().any(|removal| removal.claim.metadata.uid == *uid);
        self.goal.agreed_occupant.as_ref().is_none_or(is_removed)
    }

    /// What it adds to the target's namespace, and takes from it.
    pub fn demands(&self) -> impl Iterator<Item = Demand> {
        let Source { volume, record, .. } = &self.source;
        let (class, bytes) = (volume.spec.storage_class_name.clone(), record.size_on(volume).bytes().into());
        let removed = self.removals.iter().map(|removal| &removal.claim);
        let removed = removed.filter(|claim| claim.metadata.namespace == self.goal.target.namespace);
        removed.map(Demand::without).chain([Demand { class, bytes, claims: 1 }])
    }

    /// Whether it stops a pod that is running.
    pub fn evicts(&self) -> bool {
        self.removals.iter().flat_map(|removal| &removal.evicted).any(|pod| !pod.is_finished())
    }
}
