//! The mirrors that several controllers share. They predict a claim's cover with no read, so that a volume which
//! already has the right one costs nothing.

use std::sync::Arc;

use jiff::Timestamp;

use crate::cluster::{Mirror, Query, Summary};
use crate::facts::{Carried, Snapshot};
use crate::model::meta::StringMap;
use crate::model::record::{SavedClaim, SavedNamespace};
use crate::model::text::digest;
use crate::model::volume::ClaimRef;
use crate::model::workload::possible_sets;
use crate::model::{Claim, Config, Kind, Meta, NamespaceId, PartialObject, ReclaimPolicy, Volume, WorkloadNote, keys};
use crate::policy::trash::lifecycle::Cover;
use crate::policy::{Facts, Need, Object};

pub struct Mirrors {
    /// Those that are not terminating.
    pub namespaces: Mirror<NamespaceSummary>,
    /// Those that are bound.
    pub claims: Mirror<ClaimSummary>,
    /// Every StatefulSet is watched, and those with a label are kept.
    pub sets: Mirror<Labelled>,
    /// Of other kinds, only the labelled ones are watched.
    pub workloads: Vec<Mirror<Labelled>>,
}

#[derive(Clone, PartialEq)]
pub struct NamespaceSummary {
    pub id: NamespaceId,
    /// Holdfast's own.
    labels: StringMap,
    /// A digest of what a record saves of it.
    saved: u64,
}

#[derive(Clone, PartialEq)]
pub struct ClaimSummary {
    /// A digest.
    pub uid: u64,
    pub volume: Arc<str>,
    pub cover: WantedCover,
}

/// What a claim calls for, if its volume's own policy would destroy the disk.
#[derive(Clone, Copy, PartialEq)]
pub enum WantedCover {
    Known {
        carried: Carried,
        is_uncovered: bool,
    },
    /// Only reads can tell.
    Unknown,
    /// The claim is terminating, and its mark stays as its deletion left it.
    Unchanged,
}

/// Digests of a workload's trash and protect labels, each with its generation.
#[derive(Clone, Copy, PartialEq)]
pub struct Labelled {
    scope: Option<u64>,
    pub protection: Option<u64>,
}

impl Summary for NamespaceSummary {}
impl Summary for ClaimSummary {}
impl Summary for Labelled {}

impl NamespaceSummary {
    pub fn of(PartialObject { metadata }: &PartialObject) -> Option<Self> {
        let mut labels = metadata.labels.clone();
        labels.retain(|key, _| key.starts_with(keys::PREFIX));
        let (id, saved) = (NamespaceId::of(metadata), digest(SavedNamespace::of(metadata)));
        (!metadata.is_terminating()).then_some(Self { id, labels, saved })
    }
}

impl ClaimSummary {
    pub fn is_staying(&self) -> bool {
        self.cover != WantedCover::Unchanged
    }
}

impl Labelled {
    pub fn of(kind: Kind, workload: &Meta) -> Option<Self> {
        let scope = workload.trash_scope().map(|scope| digest((scope.as_str(), workload.generation)));
        let protection = (kind.is_stateful() && workload.is_protected()).then(|| digest(workload.generation));
        scope.or(protection).map(|_| Self { scope, protection })
    }
}

impl Mirrors {
    pub fn new(known: &[Kind]) -> Self {
        let labelled = |kind: &Kind, label: &str| Mirror::new(Query::new(*kind, "").labels(label).metadata_only());
        let scoped =
            [Kind::Deployment, Kind::CronJob].iter().chain(known).map(|kind| labelled(kind, keys::TRASH_SCOPE));
        let protected = known.iter().map(|kind| labelled(kind, &format!("{}=true", keys::PROTECT)));
        Self {
            namespaces: Mirror::new(Query::new(Kind::Namespace, "").metadata_only()),
            claims: Mirror::new(Query::new(Kind::Claim, "")),
            sets: Mirror::new(Query::new(Kind::StatefulSet, "")),
            workloads: scoped.chain(protected).collect(),
        }
    }

    pub fn summarize(&self, claim: &Claim, config: &Config, now: Timestamp) -> Option<ClaimSummary> {
        let volume = claim.volume().filter(|_| claim.is_bound())?.into();
        let cover = match claim.metadata.is_terminating() {
            true => WantedCover::Unchanged,
            false => self.predict(claim, config, now).unwrap_or(WantedCover::Unknown),
        };
        Some(ClaimSummary { uid: digest(&claim.metadata.uid), volume, cover })
    }

    /// Whether a workload's label may decide the claim's cover, so that only reads can tell.
    pub fn depends_on_workloads(&self, claim: &Meta) -> bool {
        let inherits_scope = claim.trash_scope().is_none();
        let has_a_say = |mirror: &Mirror<Labelled>| {
            let may_use =
                |name: &str| mirror.kind() != Kind::StatefulSet || possible_sets(&claim.name).any(|set| set == name);
            let pick = |name: &str, Labelled { scope, protection }: &Labelled| {
                ((scope.is_some() && inherits_scope) || (protection.is_some() && may_use(name))).then_some(())
            };
            !mirror.in_namespace(&claim.namespace, pick).is_empty()
        };
        (inherits_scope && WorkloadNote::on(claim).scope.is_some())
            || self.workloads.iter().chain([&self.sets]).any(has_a_say)
    }

    fn predict(&self, claim: &Claim, config: &Config, now: Timestamp) -> Option<WantedCover> {
        let name = claim.metadata.namespace.clone();
        let namespace = self.namespaces.get(&Kind::Namespace.global(&name));
        let NamespaceSummary { labels, saved, .. } =
            namespace.filter(|_| !self.depends_on_workloads(&claim.metadata))?;
        // Whether such a claim is scratch depends on its StatefulSet, which needs a read. A claim with an owner of
        // another kind has no StatefulSet.
        if config.trash.scratch.includes(claim) && claim.metadata.owner_references.is_empty() {
            return None;
        }
        let mut facts = facts_of(Meta { name, labels, ..Meta::default() }, stand_in(claim));
        let cover = Snapshot::default().ask(&mut facts, |facts| Cover::of(facts, claim, config, now))?;
        let record = cover.protected.map(|_| SavedClaim::of(claim));
        let carried = Carried::new(cover.mark.as_ref().zip(Some(saved)), record.as_ref().zip(Some(saved)));
        Some(WantedCover::Known { carried, is_uncovered: cover.is_uncovered })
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
