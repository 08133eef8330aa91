//! Whether a StatefulSet's disks can be grown, what that takes, and what to tell someone who tries by hand.

use itertools::Itertools;

use super::wording::commands;
use crate::model::claim::ClaimSpec;
use crate::model::quota::Demand;
use crate::model::saved_set::Resize;
use crate::model::text::{few, shell};
use crate::model::units::quantity;
use crate::model::{Claim, Ref, Workload, keys, tracking};

pub const RECIPES: &str = "docs/changing-a-disk.md in Holdfast's manual";
/// The condition of a claim whose disk has grown, and whose file system grows once a node mounts it.
const AWAITS_NODE: &str = "FileSystemResizePending";

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("{0} controls it, so change the size there")]
    Operated(String),
    #[error("it has no claim template")]
    NoTemplate,
    #[error("say which claim template with --template: it has {}", .0.join(", "))]
    WhichTemplate(Vec<String>),
    #[error("{0} has {1}, and a disk cannot shrink; see {RECIPES}")]
    Shrinks(String, String),
    #[error("a rollout is under way, so some pods are of an earlier template; finish it first")]
    RollingOut,
    #[error("{0} is being deleted")]
    Terminating(Ref),
    #[error("{0} has no disk yet, so it cannot grow; wait for it, or delete it")]
    Unbound(Ref),
    #[error("another resize has not finished; run that first: {0}")]
    Unfinished(String),
    #[error("{0} does not hold a saved StatefulSet; look at it, and then delete it")]
    NotSaved(Ref),
    #[error(
        "a webhook would change the pod template of the new set, which would restart its pods; roll that out first"
    )]
    PodsWouldRestart,
    #[error(
        "the claims have grown, but a deployer has made it again with the smaller size; change it there, and run this again"
    )]
    RemadeSmaller,
}

/// Chooses the template that the user means.
pub fn choose(set: &Workload, template: Option<&str>, size: &str) -> Result<Resize, Refusal> {
    let names = set.spec.volume_claim_templates.iter().map(|template| template.metadata.name.clone()).collect_vec();
    match names.iter().filter(|name| template.is_none_or(|meant| meant == *name)).exactly_one() {
        Ok(name) => Ok(Resize { set: set.to_ref(), template: name.clone(), size: size.into() }),
        Err(_) if names.is_empty() => Err(Refusal::NoTemplate),
        Err(_) => Err(Refusal::WhichTemplate(names.clone())),
    }
}

/// How far one claim has got.
#[derive(Clone, Debug, PartialEq)]
pub enum Growth {
    NotAsked,
    /// With what the driver last said, if anything.
    Growing(String),
    AwaitsNode,
    Grown,
}

impl Resize {
    pub fn bytes(&self) -> u64 {
        quantity(&self.size).unwrap_or_default()
    }

    /// Whether the template made this claim, for a replica that may have been scaled away since.
    pub fn covers(&self, set: &Workload, claim: &Claim) -> bool {
        set.origin_of(&claim.metadata.name).is_some_and(|(template, _)| template.metadata.name == self.template)
    }

    /// The size that the set's template asks for.
    pub fn size_in<'a>(&self, set: &'a Workload) -> Option<&'a crate::model::claim::Storage> {
        let template = set.spec.volume_claim_templates.iter().find(|it| it.metadata.name == self.template)?;
        Some(&template.spec.resources.requests)
    }

    pub fn is_declared_by(&self, set: &Workload) -> bool {
        self.size_in(set).is_some_and(|size| size.bytes() >= self.bytes())
    }

    /// Checks all that reads can show. `claims` are those that it [`Self::covers`].
    pub fn check(&self, set: &Workload, claims: &[Claim]) -> Result<(), Refusal> {
        if let Some(owner) = set.metadata.controller() {
            return Err(Refusal::Operated(owner.to_string()));
        }
        if let Some(size) = self.size_in(set).filter(|size| size.bytes() > self.bytes()) {
            return Err(Refusal::Shrinks(format!("template {}", self.template), size.storage.clone()));
        }
        for claim in claims {
            match self.growth_of(claim) {
                _ if claim.metadata.is_terminating() => return Err(Refusal::Terminating(claim.to_ref())),
                Growth::NotAsked if !claim.is_bound() => return Err(Refusal::Unbound(claim.to_ref())),
                _ => {}
            }
        }
        match !self.is_declared_by(set) && set.is_rolling_out() {
            true => Err(Refusal::RollingOut),
            false => Ok(()),
        }
    }

    pub fn growth_of(&self, claim: &Claim) -> Growth {
        let mut conditions = claim.status.conditions.iter().filter(|condition| condition.is_true());
        if claim.spec.resources.requests.bytes() < self.bytes() {
            Growth::NotAsked
        } else if claim.status.capacity.bytes() >= self.bytes() || !claim.is_bound() {
            Growth::Grown
        } else if conditions.clone().any(|condition| condition.r#type == AWAITS_NODE) {
            Growth::AwaitsNode
        } else {
            Growth::Growing(
                conditions.find(|it| !it.message.is_empty()).map(|it| it.message.clone()).unwrap_or_default(),
            )
        }
    }

    /// What growing a claim adds to its namespace.
    pub fn demand_of(&self, claim: &Claim) -> Demand {
        let freed = Demand::without(claim);
        Demand { bytes: (i128::from(self.bytes()) + freed.bytes).max(0), claims: 0, ..freed }
    }

    /// What is left to do for claims whose file systems have not grown.
    pub fn restart_advice(&self, set: &Workload, awaiting_node: &[Ref]) -> Vec<String> {
        let pod = |claim: &Ref| set.wanted_ordinal(&claim.name).map(|ordinal| set.pod_name(ordinal));
        let advice = |claim: &Ref| match pod(claim).map(|pod| crate::model::Kind::Pod.named(&claim.namespace, &pod)) {
            Some(pod) => format!(
                "The file system of {claim} grows when its pod restarts: {}",
                commands::kubectl("delete", &[pod])
            ),
            None => format!("The file system of {claim} grows when its replica is scaled up again."),
        };
        awaiting_node.iter().map(advice).collect()
    }

    /// What to change where the set is declared.
    pub fn advice(&self, set: &Workload) -> Vec<String> {
        let (meta, change) = (&set.metadata, format!("the size of template {} to {}", self.template, self.size));
        match tracking::source_of(meta) {
            Some(source) if tracking::is_tracked(meta) => {
                let commit = format!(
                    "Commit first: in {source}, set {change}. Every sync fails while git has the smaller size."
                );
                let suspend =
                    "If it syncs with `force` or `Replace=true`, suspend it before that commit, or it deletes the set.";
                let label = |part: &str| meta.label(&format!("helm.toolkit.fluxcd.io/{part}")).map(shell);
                let retry = label("name").zip(label("namespace")).map(|(name, namespace)| {
                    format!("A HelmRelease gives up after a failed upgrade, so afterwards run: flux reconcile helmrelease {name} -n {namespace} --reset")
                });
                [commit, suspend.into()].into_iter().chain(retry).collect()
            }
            Some(source) => vec![format!("In the values of {source}, set {change}, or its next upgrade fails.")],
            None if meta.annotations.keys().any(|key| key.ends_with(keys::LAST_APPLIED)) => {
                vec![format!("In its manifest, set {change}, or the next `kubectl apply` fails.")]
            }
            None => vec![format!("Wherever it is declared, set {change}.")],
        }
    }
}

/// The warnings for an update of a set's claim templates, which Kubernetes is about to refuse. Each has its name.
pub fn warnings(set: &Ref, old: &[(String, ClaimSpec)], new: &[(String, ClaimSpec)]) -> Vec<String> {
    let raise = |((name, was), (new_name, is)): (&(String, ClaimSpec), &(String, ClaimSpec))| {
        let is_only_change = name == new_name && ClaimSpec { resources: was.resources.clone(), ..is.clone() } == *was;
        let (had, asked) = (&was.resources.requests, &is.resources.requests);
        let resize = Resize { set: set.clone(), template: name.clone(), size: asked.storage.clone() };
        (is_only_change && asked.bytes() >= had.bytes()).then(|| (asked.bytes() > had.bytes()).then_some(resize))
    };
    let raises: Option<Vec<Option<Resize>>> = old.iter().zip(new).map(raise).collect();
    let raises = raises.filter(|_| old.len() == new.len()).into_iter().flatten().flatten().collect_vec();
    if raises.is_empty() {
        return vec![format!(
            "[resize] a claim template cannot be changed, and deleting its claims loses data; see {RECIPES}"
        )];
    }
    let templates = few(raises.iter().map(|resize| &resize.template));
    let first = format!(
        "[resize] template {templates} cannot be changed by an update; this grows its disks and restarts no pod:"
    );
    [first].into_iter().chain(raises.iter().map(Resize::command)).collect()
}
