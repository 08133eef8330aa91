//! What has been read so far for one question, and how a rule asks for more.

use std::collections::HashMap;
use std::sync::Arc;

use crate::model::meta::Lifecycle;
use crate::model::workload::possible_sets;
use crate::model::{Claim, Kind, Meta, Node, PartialObject, Pod, Ref, Volume, Workload};

/// One live read.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Need {
    Object(Ref),
    /// The same object again, read after something else.
    Again(Ref),
    /// The pods that mount this claim.
    Pods(Ref),
    /// The StatefulSets, Deployments and CronJobs whose pod template names this claim.
    Workloads(Ref),
    /// Every claim, StatefulSet or VolumeSnapshot of a namespace.
    Every(Kind, String),
    /// Any one node with this label.
    NodeLabelled {
        key: String,
        value: String,
    },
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
    Workload(Arc<Workload>),
}

impl Object {
    pub fn lifecycle(&self) -> Lifecycle<'_> {
        match self {
            Self::Partial(object) => object.metadata.lifecycle(),
            Self::Node(object) => object.metadata.lifecycle(),
            Self::Pod(object) => object.metadata.lifecycle(),
            Self::Claim(object) => object.metadata.lifecycle(),
            Self::Volume(object) => object.metadata.lifecycle(),
            Self::Workload(object) => object.metadata.lifecycle(),
        }
    }

    /// Its whole metadata. None for a pod, whose labels and annotations are not decoded.
    fn meta(&self) -> Option<&Meta> {
        Some(match self {
            Self::Partial(object) => &object.metadata,
            Self::Node(object) => &object.metadata,
            Self::Pod(_) => return None,
            Self::Claim(object) => &object.metadata,
            Self::Volume(object) => &object.metadata,
            Self::Workload(object) => &object.metadata,
        })
    }
}

/// The results of reads; `None` for one that failed.
#[derive(Debug, Default)]
pub struct Facts(HashMap<Need, Option<Vec<Object>>>);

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
        self.0.insert(need, Some(objects));
    }

    /// Drops what is known of an object that is about to change, so that it is read again.
    pub fn discard(&mut self, object: &Ref) {
        self.0.remove(&Need::Object(object.clone()));
    }

    pub fn give_up(&mut self, need: Need) {
        self.0.insert(need, None);
    }

    pub fn read(&self, need: Need) -> Known<&[Object]> {
        match self.0.get(&need) {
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
    pub fn lifecycle(&self, object: &Ref) -> Known<Option<Lifecycle<'_>>> {
        Ok(self.read(Need::Object(object.clone()))?.first().map(Object::lifecycle))
    }

    /// An object's labels and annotations; None if it does not exist, or is a pod.
    pub fn meta(&self, object: &Ref) -> Known<Option<&Meta>> {
        Ok(self.read(Need::Object(object.clone()))?.first().and_then(Object::meta))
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

    pub fn claim_of(&self, volume: &Volume) -> Known<Option<&Claim>> {
        let claim = volume.spec.claim_ref.as_ref().map(|held| self.claim(&held.to_ref())).transpose()?;
        Ok(claim.flatten().filter(|claim| volume.is_bound_to(claim)))
    }

    pub fn pods_using(&self, claim: &Claim) -> Known<Vec<&Pod>> {
        Ok(typed!(self, Need::Pods(claim.to_ref()), Pod).filter(|pod| pod.uses(claim)).collect())
    }

    pub fn workloads_naming(&self, claim: &Ref) -> Known<Vec<&Workload>> {
        Ok(typed!(self, Need::Workloads(claim.clone()), Workload).collect())
    }

    /// The StatefulSets whose claim templates give this name. Found by name, which spares a LIST.
    pub fn sets_making(&self, claim: &Ref) -> Known<Vec<&Workload>> {
        let sets = each(candidate_sets(claim).map(|set| self.workload(&set)))?;
        Ok(sets.into_iter().flatten().filter(|set| set.ordinal_of(&claim.name).is_some()).collect())
    }

    pub fn claims_in(&self, namespace: &str) -> Known<Vec<&Claim>> {
        Ok(typed!(self, Need::Every(Kind::Claim, namespace.into()), Claim).collect())
    }

    pub fn snapshots_in(&self, namespace: &str) -> Known<Vec<&Meta>> {
        Ok(self.read(Need::Every(Kind::Snapshot, namespace.into()))?.iter().filter_map(Object::meta).collect())
    }
}

pub(super) fn candidate_sets(claim: &Ref) -> impl Iterator<Item = Ref> {
    possible_sets(&claim.name).map(|set| Kind::StatefulSet.named(&claim.namespace, set))
}
