//! What has been read so far for one question, and how a rule asks for more.

use std::collections::HashMap;
use std::sync::Arc;

use crate::model::backing::Backing;
use crate::model::user::Permission;
use crate::model::workload::possible_sets;
use crate::model::{
    Claim, CustomKind, Entry, Kind, Meta, Node, OwnerRef, PartialObject, Pod, Ref, StorageClass, Volume,
    VolumeSnapshot, Workload,
};

/// Up to this many claims are read one by one, rather than in a list of their namespace.
pub const FEW_CLAIMS: usize = 8;

/// One live read.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Need {
    Object(Ref),
    /// The same object again, read after something else.
    Again(Ref),
    /// The objects of one sort that refer to this claim.
    Users(Users, Ref),
    /// Whether a user has a permission. The answer has one object if so.
    Permission(Box<Permission>),
    /// Every object of a kind in a namespace, or in the cluster.
    Every(Kind, String),
    /// The entries in the trash that a claim of this name could get, newest first and abridged: those that are being
    /// restored as it, and the last few that were kept for it.
    Kept(Ref),
    /// The volumes with this CSI driver and handle.
    VolumesOn(Backing),
    /// Any one node with this label.
    NodeLabelled {
        key: String,
        value: String,
    },
}

/// What can refer to a claim by name, and so is found by a list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Users {
    Pods,
    /// The API server filters these, which is quicker where most pods have finished.
    UnfinishedPods,
    /// StatefulSets, Deployments and CronJobs, by their pod template.
    Templates,
    /// The objects of a known kind. One that borrows a Deployment's template may refer to any claim.
    Custom(Kind),
}

/// Why a question has no answer yet.
#[derive(Debug)]
pub enum Missing {
    /// It waits for these reads.
    Reads(Vec<Need>),
    /// It rests on a read that failed, or that the user may not make.
    Unreadable,
}

pub type Known<T> = Result<T, Missing>;

/// Collects every answer, or else everything that any of them needs, so that those reads run side by side.
pub fn each<T>(answers: impl IntoIterator<Item = Known<T>>) -> Known<Vec<T>> {
    let (mut known, mut reads, mut is_unreadable) = (Vec::new(), Vec::new(), false);
    for answer in answers {
        match answer {
            Ok(value) => known.push(value),
            Err(Missing::Reads(needs)) => reads.extend(needs),
            Err(Missing::Unreadable) => is_unreadable = true,
        }
    }
    match (reads.is_empty(), is_unreadable) {
        (false, _) => Err(Missing::Reads(reads)),
        (true, true) => Err(Missing::Unreadable),
        (true, false) => Ok(known),
    }
}

/// Turns an answer that cannot be read into None, for a caller that can do without it.
pub fn if_readable<T>(answer: Known<T>) -> Known<Option<T>> {
    match answer {
        Err(Missing::Unreadable) => Ok(None),
        answer => answer.map(Some),
    }
}

#[derive(Clone, Debug)]
pub enum Object {
    Partial(Arc<PartialObject>),
    Node(Arc<Node>),
    Pod(Arc<Pod>),
    Claim(Arc<Claim>),
    Volume(Arc<Volume>),
    Snapshot(Arc<VolumeSnapshot>),
    Workload(Arc<Workload>),
    Class(Arc<StorageClass>),
    Entry(Arc<Entry>),
}

impl Object {
    pub fn meta(&self) -> &Meta {
        match self {
            Self::Partial(object) => &object.metadata,
            Self::Node(object) => &object.metadata,
            Self::Pod(object) => &object.metadata,
            Self::Claim(object) => &object.metadata,
            Self::Volume(object) => &object.metadata,
            Self::Snapshot(object) => &object.metadata,
            Self::Workload(object) => &object.metadata,
            Self::Class(object) => &object.metadata,
            Self::Entry(object) => &object.volume.metadata,
        }
    }
}

#[derive(Debug, Default)]
pub struct Facts {
    /// `None` for a read that failed.
    reads: HashMap<Need, Option<Vec<Object>>>,
    /// The known kinds. Whoever makes the reads sets them.
    pub kinds: &'static [Kind],
}

macro_rules! typed {
    ($facts:ident, $need:expr, $variant:ident) => {
        $facts.read($need)?.iter().filter_map(|object| match object {
            Object::$variant(object) => Some(&**object),
            _ => None,
        })
    };
}

impl Facts {
    pub fn learn(&mut self, need: Need, objects: Vec<Object>) {
        self.reads.insert(need, Some(objects));
    }

    /// About how many requests its reads took, with a list counted by its pages.
    pub fn cost(&self) -> usize {
        self.reads.values().map(|objects| 1 + objects.as_ref().map_or(0, Vec::len) / 500).sum()
    }

    /// Drops what is known of an object that is about to change, so that it is read again.
    pub fn discard(&mut self, object: &Ref) {
        self.reads.remove(&Need::Object(object.clone()));
    }

    /// Drops all but what is known of this object.
    pub fn only(mut self, object: &Ref) -> Self {
        self.reads.retain(|need, _| matches!(need, Need::Object(known) if known == object));
        self
    }

    pub fn give_up(&mut self, need: Need) {
        self.reads.insert(need, None);
    }

    pub fn read(&self, need: Need) -> Known<&[Object]> {
        match self.reads.get(&need) {
            Some(Some(objects)) => Ok(objects),
            Some(None) => Err(Missing::Unreadable),
            None => Err(Missing::Reads(vec![need])),
        }
    }

    /// Asks for several objects at once.
    pub fn prefetch(&self, objects: impl IntoIterator<Item = Ref>) -> Known<()> {
        each(objects.into_iter().map(|object| if_readable(self.read(Need::Object(object))))).map(drop)
    }

    /// An object of any kind; None if it does not exist.
    pub fn meta(&self, object: &Ref) -> Known<Option<&Meta>> {
        Ok(self.read(Need::Object(object.clone()))?.first().map(Object::meta))
    }

    /// The same, as it is after the reads that have been made so far.
    pub fn meta_again(&self, object: &Ref) -> Known<Option<&Meta>> {
        Ok(self.read(Need::Again(object.clone()))?.first().map(Object::meta))
    }

    pub fn namespace(&self, name: &str) -> Known<Option<&PartialObject>> {
        Ok(typed!(self, Need::Object(Kind::Namespace.global(name)), Partial).next())
    }

    pub fn node(&self, name: &str) -> Known<Option<&Node>> {
        Ok(typed!(self, Need::Object(Kind::Node.global(name)), Node).next())
    }

    pub fn pod(&self, pod: &Ref) -> Known<Option<&Pod>> {
        Ok(typed!(self, Need::Object(pod.clone()), Pod).next())
    }

    pub fn claim(&self, claim: &Ref) -> Known<Option<&Claim>> {
        Ok(typed!(self, Need::Object(claim.clone()), Claim).next())
    }

    /// Those of these claims that exist, read side by side.
    pub fn claims_named(
        &self,
        namespace: &str,
        names: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Known<impl Iterator<Item = &Claim>> {
        let claims = each(names.into_iter().map(|name| self.claim(&Kind::Claim.named(namespace, name.as_ref()))))?;
        Ok(claims.into_iter().flatten())
    }

    /// The same by name, from one list if they are many or that list has been made.
    pub fn claims_among(&self, namespace: &str, names: &[String]) -> Known<HashMap<&str, &Claim>> {
        let claims = match self.claims_in(namespace) {
            Err(_) if names.len() <= FEW_CLAIMS => self.claims_named(namespace, names)?.collect(),
            listed => listed?,
        };
        Ok(claims.into_iter().map(|claim| (claim.metadata.name.as_str(), claim)).collect())
    }

    pub fn kept_for(&self, claim: &Ref) -> Known<Vec<&Entry>> {
        Ok(typed!(self, Need::Kept(claim.clone()), Entry).collect())
    }

    pub fn class(&self, name: &str) -> Known<Option<&StorageClass>> {
        Ok(typed!(self, Need::Object(Kind::StorageClass.global(name)), Class).next())
    }

    pub fn volume(&self, name: &str) -> Known<Option<&Volume>> {
        Ok(typed!(self, Need::Object(Kind::Volume.global(name)), Volume).next())
    }

    pub fn workload(&self, workload: &Ref) -> Known<Option<&Workload>> {
        Ok(typed!(self, Need::Object(workload.clone()), Workload).next())
    }

    pub fn volume_of(&self, claim: &Claim) -> Known<Option<&Volume>> {
        let volume = claim.volume().map(|name| self.volume(name)).transpose()?;
        Ok(volume.flatten().filter(|volume| volume.is_bound_to(claim)))
    }

    /// The volumes on a storage system's disk. A provisioner names the volume after the disk, which spares a list.
    pub fn volumes_on(&self, disk: &Ref) -> Known<Vec<&Volume>> {
        let Kind::Disk(kind) = disk.kind else { return Ok(Vec::new()) };
        let backing = Backing::Csi { driver: kind.csi_driver.clone(), handle: disk.name.clone() };
        match self.volume(&disk.name)?.filter(|volume| volume.backings().contains(&backing)) {
            Some(volume) => Ok(vec![volume]),
            None => Ok(typed!(self, Need::VolumesOn(backing), Volume).collect()),
        }
    }

    pub fn claim_of(&self, volume: &Volume) -> Known<Option<&Claim>> {
        let claim = volume.spec.claim_ref.as_ref().map(|claim_ref| self.claim(&claim_ref.to_ref())).transpose()?;
        Ok(claim.flatten().filter(|claim| volume.is_bound_to(claim)))
    }

    pub fn pods_using(&self, claim: &Claim) -> Known<Vec<&Pod>> {
        Ok(typed!(self, Need::Users(Users::Pods, claim.to_ref()), Pod).filter(|pod| pod.uses(claim)).collect())
    }

    pub fn unfinished_pods_using(&self, claim: &Claim) -> Known<Vec<&Pod>> {
        Ok(typed!(self, Need::Users(Users::UnfinishedPods, claim.to_ref()), Pod)
            .filter(|pod| pod.uses(claim))
            .collect())
    }

    pub fn workloads_naming(&self, claim: &Ref) -> Known<Vec<&Workload>> {
        Ok(typed!(self, Need::Users(Users::Templates, claim.clone()), Workload).collect())
    }

    /// The objects of known kinds that refer to the claim by name or by ordinal. A kind that may not be read has none.
    pub fn resources_naming(&self, claim: &Ref) -> Known<Vec<&Workload>> {
        let of_kind = |kind: &Kind| -> Known<Vec<&Workload>> {
            Ok(typed!(self, Need::Users(Users::Custom(*kind), claim.clone()), Workload).collect())
        };
        let kinds = self.kinds.iter().filter(|kind| kind.custom().is_some_and(CustomKind::names_claims));
        let mut found: Vec<&Workload> =
            each(kinds.map(of_kind).map(if_readable))?.into_iter().flatten().flatten().collect();
        let mut templates = Vec::new();
        if found.iter().any(|resource| resource.custom.template_of.is_some()) {
            templates = if_readable(self.workloads_naming(claim))?.unwrap_or_default();
            templates.retain(|template| template.kind == Kind::Deployment);
        }
        let names_it = |name: &String| templates.iter().any(|template| template.metadata.name == *name);
        found.retain(|resource| {
            resource.refers_to(&claim.name) || resource.custom.template_of.as_ref().is_some_and(names_it)
        });
        Ok(found)
    }

    /// The kind of an owner that is a pod, a built-in workload or of a known kind.
    pub fn kind_of(&self, owner: &OwnerRef) -> Option<Kind> {
        owner.built_in().or_else(|| owner.kind_among(self.kinds))
    }

    /// The workload that an owner reference names. None if that is gone, is no workload, or may not be read.
    pub fn owner(&self, namespace: &str, owner: &OwnerRef) -> Known<Option<&Workload>> {
        let Some(kind) = self.kind_of(owner).filter(|kind| kind.is_workload()) else { return Ok(None) };
        let live = if_readable(self.workload(&kind.named(namespace, &owner.name)))?.flatten();
        Ok(live.filter(|live| live.metadata.uid == owner.uid))
    }

    /// Whether the user has the permission. If that cannot be checked, the answer is no.
    pub fn is_granted(&self, permission: Permission) -> Known<bool> {
        Ok(if_readable(self.read(Need::Permission(permission.into())))?.is_some_and(|answer| !answer.is_empty()))
    }

    pub fn every_workload(&self, kind: Kind, namespace: &str) -> Known<Vec<&Workload>> {
        Ok(typed!(self, Need::Every(kind, namespace.into()), Workload).collect())
    }

    pub fn nodes(&self) -> Known<Vec<&Node>> {
        Ok(typed!(self, Need::Every(Kind::Node, String::new()), Node).collect())
    }

    /// The StatefulSets whose claim templates give this name. Found by name, which spares a LIST.
    pub fn sets_making(&self, claim: &Ref) -> Known<Vec<&Workload>> {
        let sets = each(candidate_sets(claim).map(|set| self.workload(&set)))?;
        Ok(sets.into_iter().flatten().filter(|set| set.ordinal_of(&claim.name).is_some()).collect())
    }

    pub fn claims_in(&self, namespace: &str) -> Known<Vec<&Claim>> {
        Ok(typed!(self, Need::Every(Kind::Claim, namespace.into()), Claim).collect())
    }

    /// The snapshots of a claim that are not ready yet.
    pub fn unfinished_snapshots_of(&self, claim: &Claim) -> Known<Vec<&VolumeSnapshot>> {
        let all = typed!(self, Need::Every(Kind::Snapshot, claim.metadata.namespace.clone()), Snapshot);
        Ok(all.filter(|found| found.claim() == Some(&claim.metadata.name) && !found.is_ready()).collect())
    }

    pub fn snapshots_in(&self, namespace: &str) -> Known<Vec<&Meta>> {
        Ok(self.read(Need::Every(Kind::Snapshot, namespace.into()))?.iter().map(Object::meta).collect())
    }
}

pub(super) fn candidate_sets(claim: &Ref) -> impl Iterator<Item = Ref> {
    possible_sets(&claim.name).map(|set| Kind::StatefulSet.named(&claim.namespace, set))
}
