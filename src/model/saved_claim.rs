//! What a trash record saves of a claim, and the metadata that the claim comes back with.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::claim::{ClaimSpec, Resources, SAVED_ANNOTATION_BYTES};
use super::meta::StringMap;
use super::tracking::names_a_manager;
use super::volume::ClaimRef;
use super::{Claim, Kind, Meta, OwnerRef, Ref, Volume, keys};

const SAVED_OWNERS: usize = 16;

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub struct SavedClaim {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub labels: StringMap,
    pub annotations: StringMap,
    pub spec: ClaimSpec,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub owners: Vec<OwnerRef>,
}

impl SavedClaim {
    /// Saves a claim, without the annotations that belong to its binding or to its deletion.
    pub fn of(claim: &Claim) -> Self {
        const DROPPED: [&str; 3] =
            ["pv.kubernetes.io/", "volume.kubernetes.io/", "volume.beta.kubernetes.io/storage-provisioner"];
        let mut annotations =
            saved_annotations(&claim.metadata.annotations, |key| DROPPED.iter().any(|prefix| key.starts_with(prefix)));
        let original = claim.metadata.annotations.get_key_value(keys::ORIGINAL);
        let original = original.filter(|(_, value)| value.len() <= SAVED_ANNOTATION_BYTES);
        annotations.extend(original.map(|(key, value)| (key.clone(), value.clone())));
        Self {
            namespace: claim.metadata.namespace.clone(),
            name: claim.metadata.name.clone(),
            uid: claim.metadata.uid.clone(),
            labels: claim.metadata.labels.clone(),
            annotations,
            spec: claim.spec.clone(),
            owners: claim.metadata.owner_references.iter().take(SAVED_OWNERS).cloned().collect(),
        }
    }

    /// A claim that fits this volume, for a volume that has no record.
    pub fn suiting(volume: &Volume) -> Self {
        let ClaimRef { namespace, name, uid } = volume.spec.claim_ref.clone().unwrap_or_default();
        let resources = Resources { requests: volume.spec.capacity.clone(), ..Resources::default() };
        let spec = ClaimSpec { access_modes: volume.spec.access_modes.clone(), resources, ..ClaimSpec::default() };
        Self { namespace, name, uid, spec, ..Self::default() }
    }

    /// Moves its labels and owners into an annotation, since an operator deletes a claim with its labels that it does
    /// not expect. Holdfast's labels stay.
    pub fn disown(&mut self) {
        let first = self.clone();
        self.labels.retain(|key, _| key.starts_with(keys::PREFIX));
        self.annotations.retain(|key, _| !names_a_manager(key));
        self.owners.clear();
        self.remember(&first);
    }

    /// The claim as it was under its first name, if it has been restored under another.
    pub fn original(&self) -> Option<Self> {
        let mut claim = self.clone();
        let first: Self = serde_json::from_str(&claim.annotations.remove(keys::ORIGINAL)?).ok()?;
        claim.hand_to_manager_of(&first.labels, &first.annotations);
        Some(Self { name: first.name, owners: first.owners, ..claim })
    }

    /// The claim as it was when it had this name. None if it never had.
    pub fn named(&self, name: &str) -> Option<Self> {
        if self.name == name { Some(self.clone()) } else { self.original().filter(|first| first.name == name) }
    }

    /// Adds the labels and annotations of the claim whose place it takes. If those name a manager, such as a Helm
    /// release, its own manager's are dropped.
    pub fn hand_to_manager_of(&mut self, labels: &StringMap, annotations: &StringMap) {
        let is_managed = labels.keys().chain(annotations.keys()).any(|key| names_a_manager(key));
        for (own, other) in [(&mut self.labels, labels), (&mut self.annotations, annotations)] {
            own.retain(|key, _| !(is_managed && names_a_manager(key)));
            own.extend(other.clone());
        }
    }

    /// Its name, labels, annotations and owners.
    pub fn meta(&self) -> Meta {
        let Self { name, namespace, labels, annotations, owners, .. } = self.clone();
        Meta { name, namespace, labels, annotations, owner_references: owners, ..Meta::default() }
    }

    /// Remembers that its disk belonged to `first` before, so that a restore under that name brings back that claim's
    /// metadata.
    pub fn remember(&mut self, first: &Self) {
        let Self { name, labels, annotations, owners, .. } = first.original().unwrap_or_else(|| first.clone());
        let annotations: StringMap = annotations.into_iter().filter(|(key, _)| names_a_manager(key)).collect();
        let original = json!({"name": name, "labels": labels, "annotations": annotations, "owners": owners});
        self.annotations.entry(keys::ORIGINAL.into()).or_insert_with(|| original.to_string());
    }

    pub fn to_ref(&self) -> Ref {
        Kind::Claim.named(&self.namespace, &self.name)
    }
}

/// As many of the annotations as fit in a record, without Holdfast's own and those that `is_dropped` picks.
pub fn saved_annotations(annotations: &StringMap, is_dropped: impl Fn(&str) -> bool) -> StringMap {
    let (mut room, mut annotations) = (SAVED_ANNOTATION_BYTES, annotations.clone());
    annotations.retain(|key, value| {
        let is_dropped = key.starts_with(keys::PREFIX) || key.ends_with(keys::LAST_APPLIED) || is_dropped(key);
        let left = room.checked_sub(key.len() + value.len()).filter(|_| !is_dropped);
        room = left.unwrap_or(room);
        left.is_some()
    });
    annotations
}
