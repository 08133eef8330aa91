//! The controllers of pods, built-in and custom, in one shape, and the names that a StatefulSet gives to its claims.

use std::ops::{Range, RangeInclusive};

use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::affinity::Affinity;
use super::condition::Condition;
use super::meta::StringMap;
use super::names::split_ordinal;
use super::placement::PodAffinity;
use super::pod::{GENERATION, PodVolume, REVISION};
use super::{Claim, CustomKind, Kind, Meta, OwnerRef, Pod, Ref, Rule};

const TEMPLATE_GENERATION: &str = "deprecated.daemonset.template.generation";

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Workload {
    /// Items of a list carry no kind, so whoever reads one supplies it, with [`Self::of_kind`].
    #[serde(skip)]
    pub kind: Kind,
    pub metadata: Meta,
    pub spec: WorkloadSpec,
    pub status: WorkloadStatus,
    #[serde(skip)]
    pub custom: CustomFields,
}

/// What the paths of a known kind find in one of its objects. Empty for a built-in workload.
#[derive(Clone, Debug, Default)]
pub struct CustomFields {
    claims: Vec<String>,
    /// The Deployment whose pod template it uses.
    pub template_of: Option<String>,
    /// The names from which its operator derives the names of the claims that it initialises.
    initialised: Vec<String>,
    /// The ordinals that an OpenKruise set skips.
    reserved: Vec<RangeInclusive<u32>>,
}

impl AsRef<Meta> for Workload {
    fn as_ref(&self) -> &Meta {
        &self.metadata
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WorkloadSpec {
    pub replicas: Option<u32>,
    pub suspend: bool,
    pub ordinals: Ordinals,
    pub volume_claim_templates: Vec<Claim>,
    #[serde(rename = "persistentVolumeClaimRetentionPolicy")]
    pub retention: Retention,
    pub service_name: String,
    pod_management_policy: String,
    template: Template,
    job_template: Option<Box<Workload>>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Ordinals {
    pub start: u32,
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Retention {
    pub when_deleted: RetentionPolicy,
    pub when_scaled: RetentionPolicy,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum RetentionPolicy {
    Delete,
    #[default]
    #[serde(other)]
    Retain,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Template {
    spec: TemplateSpec,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct TemplateSpec {
    volumes: Vec<PodVolume>,
    node_selector: StringMap,
    affinity: PodAffinity,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WorkloadStatus {
    pub ready_replicas: u32,
    pub available_replicas: u32,
    replicas: u32,
    updated_replicas: u32,
    observed_generation: i64,
    update_revision: String,
    /// A ReplicaSet says that Holdfast has refused its pods, and it has made none since.
    #[serde(rename = "conditions", deserialize_with = "says_pods_are_refused")]
    pub has_refused_pods: bool,
}

fn says_pods_are_refused<'de, D: Deserializer<'de>>(conditions: D) -> Result<bool, D::Error> {
    let is_refusal = |it: &Condition| {
        it.r#type == "ReplicaFailure" && it.is_true() && it.message.contains(&format!("[{}]", Rule::ClaimTerminating))
    };
    Ok(Option::<Vec<Condition>>::deserialize(conditions)?.iter().flatten().any(is_refusal))
}

impl Workload {
    pub fn of_kind(self, kind: Kind) -> Self {
        Self { kind, ..self }
    }

    /// Reads an object of a known kind. Its fields can have any shape, so one that does not fit counts as absent.
    pub fn of_custom(kind: &'static CustomKind, object: &Value) -> Self {
        let mut spec = WorkloadSpec::default();
        let mut custom = CustomFields {
            claims: kind.claim_paths.iter().flat_map(|path| path.strings(object)).collect(),
            template_of: kind.template_ref.as_ref().and_then(|path| path.strings(object).pop()),
            initialised: kind.initialises.iter().flat_map(|initialises| initialises.names.strings(object)).collect(),
            reserved: Vec::new(),
        };
        if kind.ordinals {
            spec = WorkloadSpec::deserialize(&object["spec"]).unwrap_or_default();
            custom.reserved = reserved_ordinals(&object["spec"]["reserveOrdinals"]);
        } else if kind.scales {
            spec.replicas = u32::deserialize(&object["spec"]["replicas"]).ok();
        }
        let metadata = Meta::deserialize(&object["metadata"]).unwrap_or_default();
        Self { kind: Kind::Custom(kind), metadata, spec, status: WorkloadStatus::default(), custom }
    }

    /// Drops the labels and annotations that no rule reads, to save memory in a list of thousands.
    pub fn abridged(mut self) -> Self {
        let generation = self.metadata.annotations.remove_entry(TEMPLATE_GENERATION);
        self.metadata.keep_only_own_keys();
        self.metadata.annotations.extend(generation);
        (self.spec.template.spec.node_selector, self.spec.template.spec.affinity) = Default::default();
        self
    }

    /// The reference by which a dependent would name it.
    pub fn as_owner(&self) -> OwnerRef {
        let (api, Meta { name, uid, .. }) = (self.kind.api(), &self.metadata);
        let api_version = if api.version.is_empty() { format!("{}/", api.group) } else { api.version.into() };
        OwnerRef { api_version, kind: api.kind.into(), name: name.clone(), uid: uid.clone(), controller: true }
    }

    /// Whether its own spec says which claims its pods get.
    pub fn has_template(&self) -> bool {
        self.kind.custom().is_none_or(CustomKind::names_claims) && self.custom.template_of.is_none()
    }

    /// Whether its spec gives any claim's name.
    pub fn has_claims(&self) -> bool {
        self.template_names().chain(self.named_claims()).next().is_some()
    }

    /// Whether its spec gives this claim's name, in its pod template or by an ordinal.
    pub fn refers_to(&self, claim: &str) -> bool {
        self.names(claim) || self.ordinal_of(claim).is_some()
    }

    /// As [`Self::refers_to`], and also if it borrows a template, which may name any claim.
    pub fn may_refer_to(&self, claim: &str) -> bool {
        self.refers_to(claim) || self.custom.template_of.is_some()
    }

    /// Whether its operator would make this claim and write over its disk.
    pub fn initialises(&self, claim: &str) -> bool {
        let initialises = self.kind.custom().and_then(|kind| kind.initialises.as_ref());
        initialises.is_some_and(|initialises| {
            self.custom.initialised.iter().any(|name| initialises.covers(name, claim))
                && !initialises.is_paused(&self.metadata.annotations)
                && !self.metadata.is_terminating()
        })
    }

    pub fn to_ref(&self) -> Ref {
        self.metadata.to_ref(self.kind)
    }

    pub fn replicas(&self) -> u32 {
        self.spec.replicas.unwrap_or(1)
    }

    /// Whether it will start pods from its template.
    pub fn is_active(&self) -> bool {
        !self.metadata.is_terminating() && self.replicas() > 0 && !self.spec.suspend
    }

    /// Whether a set with claims has fewer ready pods than it wants.
    pub fn is_short_of_pods(&self) -> bool {
        self.is_active() && self.has_claims() && self.status.ready_replicas < self.replicas()
    }

    /// What its pods' selector and their affinity ask of a node. Both must hold.
    pub fn node_rules(&self) -> [Affinity; 2] {
        let TemplateSpec { node_selector, affinity, .. } = &self.spec.template.spec;
        [Affinity::of_selector(node_selector), affinity.node_affinity.clone()]
    }

    /// Whether its controller has seen its present spec.
    pub fn is_observed(&self) -> bool {
        self.status.observed_generation >= self.metadata.generation
    }

    /// Whether a StatefulSet has pods of an earlier template.
    pub fn is_rolling_out(&self) -> bool {
        self.status.updated_replicas < self.status.replicas
    }

    pub fn starts_in_order(&self) -> bool {
        self.spec.pod_management_policy != "Parallel"
    }

    /// The claims that its pod template names. A claim template overrides the volume of the same name.
    pub fn named_claims(&self) -> impl Iterator<Item = &str> {
        let template = self.spec.job_template.as_ref().map_or(&self.spec.template, |job| &job.spec.template);
        let volumes = template.spec.volumes.iter();
        let volumes = volumes.filter(|volume| self.template_names().all(|name| name != volume.name));
        volumes.filter_map(|volume| volume.claim()).chain(self.custom.claims.iter().map(String::as_str))
    }

    pub fn names(&self, claim: &str) -> bool {
        self.named_claims().any(|named| named == claim)
    }

    fn template_names(&self) -> impl Iterator<Item = &str> {
        self.spec.volume_claim_templates.iter().map(|template| template.metadata.name.as_str())
    }

    pub fn ordinals(&self) -> Range<u32> {
        self.spec.ordinals.start..self.spec.ordinals.start.saturating_add(self.replicas())
    }

    /// Whether a replica has this ordinal. A reserved ordinal is skipped, and a higher one takes its place.
    fn has_ordinal(&self, ordinal: u32) -> bool {
        let (start, reserved) = (self.spec.ordinals.start, &self.custom.reserved);
        let below = |range: &RangeInclusive<u32>| (start.max(*range.start())..ordinal.min(range.end() + 1)).len();
        let skipped: usize = reserved.iter().map(below).sum();
        ordinal >= start
            && !reserved.iter().any(|range| range.contains(&ordinal))
            && (start..ordinal).len().saturating_sub(skipped) < self.replicas() as usize
    }

    pub fn pod_name(&self, ordinal: u32) -> String {
        format!("{}-{ordinal}", self.metadata.name)
    }

    pub fn claims_of(&self, ordinal: u32) -> impl Iterator<Item = String> {
        self.template_names().map(move |template| format!("{template}-{}", self.pod_name(ordinal)))
    }

    /// The claim template and the ordinal that give this claim name.
    pub fn origin_of(&self, claim: &str) -> Option<(&Claim, u32)> {
        let (stem, ordinal) = split_ordinal(claim)?;
        let name = stem.strip_suffix(&self.metadata.name)?.strip_suffix('-')?;
        let template = self.spec.volume_claim_templates.iter().find(|template| template.metadata.name == name)?;
        Some((template, ordinal))
    }

    pub fn ordinal_of(&self, claim: &str) -> Option<u32> {
        self.origin_of(claim).map(|(_, ordinal)| ordinal)
    }

    /// The claim's ordinal, if this set is live and wants that replica.
    pub fn wanted_ordinal(&self, claim: &str) -> Option<u32> {
        self.ordinal_of(claim).filter(|ordinal| !self.metadata.is_terminating() && self.has_ordinal(*ordinal))
    }

    /// Whether it would keep this pod running. A CronJob's suspension does not stop a Job that has started.
    pub fn wants_pod(&self, pod: &str) -> bool {
        match self.kind {
            Kind::StatefulSet | Kind::Custom(CustomKind { ordinals: true, .. }) => {
                split_ordinal(pod).is_none_or(|(_, ordinal)| self.has_ordinal(ordinal))
            }
            Kind::CronJob => true,
            _ => self.replicas() > 0 && !self.spec.suspend,
        }
    }

    /// Whether a StatefulSet or DaemonSet made this pod from an earlier template.
    pub fn has_moved_on_from(&self, pod: &Pod) -> bool {
        match self.kind {
            Kind::StatefulSet => {
                self.status.observed_generation < self.metadata.generation
                    || pod.metadata.label(REVISION).is_some_and(|revision| revision != self.status.update_revision)
            }
            Kind::DaemonSet => {
                let current = self.metadata.annotation(TEMPLATE_GENERATION);
                pod.metadata.label(GENERATION).zip(current).is_some_and(|(made, current)| made != current)
            }
            _ => false,
        }
    }
}

/// Reads OpenKruise's list of ordinals, each a number or a range such as `"3-5"`.
fn reserved_ordinals(list: &Value) -> Vec<RangeInclusive<u32>> {
    let range = |item: &Value| {
        let text = item.as_str().map_or_else(|| item.to_string(), String::from);
        let (first, last) = text.split_once('-').unwrap_or((&text, &text));
        Some(first.trim().parse().ok()?..=last.trim().parse().ok().filter(|last| *last < u32::MAX)?)
    };
    list.as_array().into_iter().flatten().filter_map(range).collect()
}

/// Every StatefulSet name that could have given this claim name: `a-b-c-0` may belong to `b-c` or to `c`.
pub fn possible_sets(claim: &str) -> impl Iterator<Item = &str> {
    let stem = split_ordinal(claim).map_or("", |(stem, _)| stem);
    // A set's name is its pods' host name, so one longer than a DNS label never gets a pod.
    stem.match_indices('-').map(move |(dash, _)| &stem[dash + 1..]).filter(|set| (1..=63).contains(&set.len()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn set(name: &str, template: &str) -> Workload {
        let spec = json!({"volumeClaimTemplates": [{"metadata": {"name": template}}]});
        Workload::deserialize(json!({"metadata": {"name": name}, "spec": spec})).unwrap().of_kind(Kind::StatefulSet)
    }

    #[test]
    fn only_canonical_decimals_are_ordinals() {
        for name in ["data-db-01", "data-db-+1", "data-db-", "data-db-1x", "data-db-99999999999", "data-db-١"] {
            assert_eq!(set("db", "data").ordinal_of(name), None, "{name}");
        }
        assert_eq!(set("db", "data").ordinal_of("data-db-10"), Some(10));
    }

    #[test]
    fn an_ambiguous_name_belongs_to_both_sets() {
        assert_eq!(set("c", "a-b").ordinal_of("a-b-c-0"), Some(0));
        assert_eq!(set("b-c", "a").ordinal_of("a-b-c-0"), Some(0));
        assert_eq!(set("c", "a").ordinal_of("a-b-c-0"), None);
        assert_eq!(possible_sets("a-b-c-0").collect::<Vec<_>>(), ["b-c", "c"]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn every_claim_name_leads_back_to_its_set(name in "[a-c0-1][a-c0-1-]{0,9}", template in "[a-c][a-c0-1-]{0,9}", ordinal: u32) {
            let set = set(&name, &template);
            let claim = set.claims_of(ordinal).next().unwrap();
            prop_assert_eq!(set.ordinal_of(&claim), Some(ordinal));
            prop_assert!(possible_sets(&claim).any(|candidate| candidate == name));
        }
    }
}
