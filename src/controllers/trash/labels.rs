//! A cache of the labels that decide a claim's cover, filled by watches. It predicts the cover with no read, so that a
//! volume which already has the right one costs nothing.

use std::collections::HashMap;

use jiff::Timestamp;

use crate::facts::Snapshot;
use crate::model::entry::State;
use crate::model::record::{SavedClaim, SavedNamespace};
use crate::model::text::digest;
use crate::model::volume::ClaimRef;
use crate::model::workload::possible_sets;
use crate::model::{Claim, Config, Entry, Kind, Meta, PartialObject, Reason, ReclaimPolicy, Ref, Volume};
use crate::model::{Mark, WorkloadNote};
use crate::policy::trash::lifecycle::Cover;
use crate::policy::{Facts, Need, Object};

/// Digests of a volume's mark and of its record as a protected claim's. The fields that come from the volume itself are
/// left out, so that a digest can be predicted from the claim.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Carried {
    pub mark: Option<u64>,
    pub record: Option<u64>,
}

impl Carried {
    pub fn on(volume: &Volume) -> Self {
        let is_protected = |entry: &Entry| entry.state == State::Ahead && entry.record.why() == Reason::Protected;
        let record = Entry::of(volume).filter(is_protected).map(|entry| entry.record);
        Self {
            mark: Mark::on(volume).map(|mark| digest_mark(&mark, digest(&mark.record.namespace))),
            record: record.map(|record| digest_claim(&record.claim, digest(&record.namespace))),
        }
    }
}

fn digest_claim(claim: &SavedClaim, namespace: u64) -> u64 {
    digest((serde_json::to_string(claim).unwrap_or_default(), namespace))
}

fn digest_mark(Mark { record, min_retention_seconds, rests_on }: &Mark, namespace: u64) -> u64 {
    digest((digest_claim(&record.claim, namespace), record.retention_seconds, min_retention_seconds, rests_on))
}

/// What a live claim calls for, if its volume's own policy would destroy the disk.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Prediction {
    pub carried: Carried,
    pub is_uncovered: bool,
}

#[derive(Default)]
pub struct Labels {
    /// Each with only Holdfast's labels, and a digest of what a record saves of it.
    namespaces: HashMap<Box<str>, (Meta, u64)>,
    /// By namespace: the workloads with a trash label, each with a digest of that and of its generation.
    scoped: Workloads,
    /// The same for those that are protected.
    protected: Workloads,
}

type Workloads = HashMap<Box<str>, HashMap<Ref, u64>>;

/// Returns whether that is a change.
fn note(all: &mut Workloads, workload: Ref, is: Option<u64>) -> bool {
    let mut here = all.remove(workload.namespace.as_str()).unwrap_or_default();
    let (namespace, was) = (workload.namespace.as_str().into(), here.remove(&workload));
    here.extend(is.map(|is| (workload, is)));
    all.extend((!here.is_empty()).then_some((namespace, here)));
    was != is
}

impl Labels {
    /// Returns whether that changes the cover of claims which have been seen already.
    pub fn see_namespace(&mut self, namespace: &Meta, exists: bool) -> bool {
        let labels = digest(SavedNamespace::of(namespace));
        let was = self.namespaces.remove(namespace.name.as_str());
        if !exists || namespace.is_terminating() {
            return false;
        }
        let mut own = Meta { name: namespace.name.clone(), labels: namespace.labels.clone(), ..Meta::default() };
        own.keep_only_own_keys();
        self.namespaces.insert(namespace.name.as_str().into(), (own, labels));
        was.is_some_and(|(_, was)| was != labels)
    }

    /// Takes in a workload's trash label. Returns whether that can change the cover in its namespace.
    pub fn see_scope(&mut self, kind: Kind, workload: &Meta, exists: bool) -> bool {
        let is = workload.trash_scope().filter(|_| exists).map(|scope| digest((scope.as_str(), workload.generation)));
        note(&mut self.scoped, workload.to_ref(kind), is)
    }

    /// The same for its protect label.
    pub fn see_protection(&mut self, kind: Kind, workload: &Meta, exists: bool) -> bool {
        let is = (exists && workload.is_protected()).then(|| digest(workload.generation));
        note(&mut self.protected, workload.to_ref(kind), is)
    }

    /// Whether a workload's label may decide the claim's cover, so that only reads can tell.
    pub fn depends_on_workloads(&self, claim: &Meta) -> bool {
        let namespace = claim.namespace.as_str();
        let may_be_scoped = self.scoped.contains_key(namespace) || WorkloadNote::on(claim).scope.is_some();
        let may_protect = |workload: &Ref| {
            workload.kind != Kind::StatefulSet || possible_sets(&claim.name).any(|set| set == workload.name)
        };
        (may_be_scoped && claim.trash_scope().is_none())
            || self.protected.get(namespace).is_some_and(|workloads| workloads.keys().any(may_protect))
    }

    /// None where only reads can tell.
    pub fn predict(&self, claim: &Claim, config: &Config, now: Timestamp) -> Option<Prediction> {
        let known = self.namespaces.get(claim.metadata.namespace.as_str());
        let (namespace, labels) = known.filter(|_| !self.depends_on_workloads(&claim.metadata))?;
        // Whether such a claim is scratch depends on its StatefulSet, which needs a read. A claim with an owner of
        // another kind has no StatefulSet.
        if config.trash.scratch.includes(claim) && claim.metadata.owner_references.is_empty() {
            return None;
        }
        let mut facts = facts_of(namespace.clone(), stand_in(claim));
        let cover = Snapshot::default().ask(&mut facts, |facts| Cover::of(facts, claim, config, now))?;
        let carried = Carried {
            mark: cover.mark.map(|mark| digest_mark(&mark, *labels)),
            record: cover.protected.map(|_| digest_claim(&SavedClaim::of(claim), *labels)),
        };
        Some(Prediction { carried, is_uncovered: cover.is_uncovered })
    }
}

/// Facts that hold only a claim's namespace and its volume.
pub fn facts_of(namespace: Meta, volume: Volume) -> Facts {
    let (mut facts, name) = (Facts::default(), namespace.to_ref(Kind::Namespace));
    facts.learn(Need::Object(name), vec![Object::Partial(PartialObject { metadata: namespace }.into())]);
    facts.learn(Need::Object(volume.to_ref()), vec![Object::Volume(volume.into())]);
    facts
}

/// A placeholder for the claim's volume, which is not cached: it is bound, and its reclaim policy is `Delete`.
fn stand_in(claim: &Claim) -> Volume {
    let mut volume = Volume::default();
    volume.metadata.name = claim.spec.volume_name.clone();
    volume.spec.policy = ReclaimPolicy::Delete;
    volume.spec.storage_class_name = claim.spec.storage_class_name.clone().unwrap_or_default();
    volume.spec.claim_ref = Some(ClaimRef { uid: claim.metadata.uid.clone(), ..ClaimRef::default() });
    volume
}
