//! What the watches have shown of the labels that set a claim's trash scope. It foresees a claim's mark with no read,
//! so that thousands of marks that are right cost nothing.

use std::collections::HashMap;

use jiff::Timestamp;

use crate::facts::Snapshot;
use crate::model::saved_claim::saved_annotations;
use crate::model::text::digest;
use crate::model::volume::ClaimRef;
use crate::model::{Claim, Config, Kind, Meta, PartialObject, ReclaimPolicy, Record, Ref, Volume, keys};
use crate::policy::trash::Occasion;
use crate::policy::trash::fate;
use crate::policy::trash::lifecycle::backstop;
use crate::policy::{Facts, Known, Need, Object};

/// What becomes of a live claim's disk, if its volume's policy would destroy it.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Outlook {
    /// The [`essence`] of the mark that it should have.
    pub mark: Option<u64>,
    /// An uninstall would destroy it, and it is not scratch.
    pub is_uncovered: bool,
}

#[derive(Default)]
pub struct Scopes {
    /// Each with only Holdfast's labels, and a digest of what a record saves of it.
    namespaces: HashMap<Box<str>, (Meta, u64)>,
    /// By namespace: the workloads with a trash label, each with a digest of that and of its generation.
    labelled: HashMap<Box<str>, HashMap<Ref, u64>>,
}

/// A digest of what a mark says, apart from what the volume itself tells.
pub fn essence(mark: &Record) -> u64 {
    essence_with(mark, digest((mark.namespace_labels.clone().unwrap_or_default(), &mark.namespace_annotations)))
}

fn essence_with(mark: &Record, namespace_labels: u64) -> u64 {
    let claim = serde_json::to_string(&mark.claim).unwrap_or_default();
    digest((claim, namespace_labels, mark.retention_seconds, mark.min_retention_seconds, &mark.rests_on))
}

impl Scopes {
    /// Returns whether that changes the marks of claims which have been seen already.
    pub fn see_namespace(&mut self, namespace: &Meta, exists: bool) -> bool {
        let labels = digest((&namespace.labels, saved_annotations(&namespace.annotations, |_| false)));
        let was = self.namespaces.remove(namespace.name.as_str());
        if !exists || namespace.is_terminating() {
            return false;
        }
        let mut own = Meta { name: namespace.name.clone(), labels: namespace.labels.clone(), ..Meta::default() };
        own.keep_only_own_keys();
        self.namespaces.insert(namespace.name.as_str().into(), (own, labels));
        was.is_some_and(|(_, was)| was != labels)
    }

    /// Returns whether that can change the marks in its namespace.
    pub fn see_workload(&mut self, kind: Kind, workload: &Meta, exists: bool) -> bool {
        let is = workload.trash_scope().filter(|_| exists).map(|scope| digest((scope.as_str(), workload.generation)));
        let mut labelled = self.labelled.remove(workload.namespace.as_str()).unwrap_or_default();
        let was = labelled.remove(&workload.to_ref(kind));
        labelled.extend(is.map(|is| (workload.to_ref(kind), is)));
        self.labelled.extend((!labelled.is_empty()).then(|| (workload.namespace.as_str().into(), labelled)));
        was != is
    }

    /// Whether a workload's label may set the claim's scope, so that only reads can tell.
    pub fn depends_on_workloads(&self, claim: &Meta) -> bool {
        let has_say =
            self.labelled.contains_key(claim.namespace.as_str()) || claim.annotation(keys::WORKLOAD_SCOPE).is_some();
        has_say && claim.trash_scope().is_none()
    }

    /// None where only reads can tell.
    pub fn foresee(&self, claim: &Claim, config: &Config, now: Timestamp) -> Option<Outlook> {
        let known = self.namespaces.get(claim.metadata.namespace.as_str());
        let (namespace, labels) = known.filter(|_| !self.depends_on_workloads(&claim.metadata))?;
        // Whether it is scratch then depends on a StatefulSet, which makes no claim that has an owner of another kind.
        if config.trash.scratch.includes(claim) && claim.metadata.owner_references.is_empty() {
            return None;
        }
        let mut facts = facts_of(namespace.clone(), stand_in(claim));
        let (mark, is_uncovered) = Snapshot::default().ask(&mut facts, |facts| examine(facts, claim, config, now))?;
        Some(Outlook { mark: mark.map(|mark| essence_with(&mark, *labels)), is_uncovered })
    }
}

/// What is known before [`examine`] is asked.
pub fn facts_of(namespace: Meta, volume: Volume) -> Facts {
    let (mut facts, name) = (Facts::default(), namespace.to_ref(Kind::Namespace));
    facts.learn(Need::Object(name), vec![Object::Partial(PartialObject { metadata: namespace }.into())]);
    facts.learn(Need::Object(volume.to_ref()), vec![Object::Volume(volume.into())]);
    facts
}

/// The mark that the claim's volume should have, and whether an uninstall would destroy a disk that is not scratch.
pub fn examine(facts: &Facts, claim: &Claim, config: &Config, now: Timestamp) -> Known<(Option<Record>, bool)> {
    let Some(disk) = fate::disk_of(facts, claim, Occasion::Deletion, config, now)? else { return Ok((None, false)) };
    let acts = config.mode_in(facts.namespace(&claim.metadata.namespace)?).acts();
    Ok((backstop::wanted_mark(facts, &disk, config)?.filter(|_| acts), fate::is_uncovered(facts, &disk, config)?))
}

/// What is known of the claim's volume without holding it: it is bound, and goes with its claim.
fn stand_in(claim: &Claim) -> Volume {
    let mut volume = Volume::default();
    volume.metadata.name = claim.spec.volume_name.clone();
    volume.spec.policy = ReclaimPolicy::Delete;
    volume.spec.storage_class_name = claim.spec.storage_class_name.clone().unwrap_or_default();
    volume.spec.claim_ref = Some(ClaimRef { uid: claim.metadata.uid.clone(), ..ClaimRef::default() });
    volume
}
