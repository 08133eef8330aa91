//! The chain workload → pod → claim → volume around one claim, and its drawing as a tree.

use std::collections::BTreeSet;
use std::fmt::Write;

use serde::Serialize;

use super::snapshots::Snapshot;
use crate::model::text::printable;
use crate::model::{Claim, Entry, Kind, Meta, OwnerRef, ReclaimPolicy, Ref, Volume};
use crate::policy::lineage::Lineage;
use crate::policy::{Facts, Known, each, if_readable, owners};

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Chain {
    pub workloads: BTreeSet<Ref>,
    /// The workloads that name the claim and do not use it now, as they are scaled down or suspended.
    pub parked: BTreeSet<Ref>,
    /// The claim's owners, and the custom resources of unknown kinds that control its users.
    pub owners: BTreeSet<OwnerRef>,
    /// Each way down to the claim, as it is drawn.
    #[serde(skip)]
    pub heads: Vec<Vec<String>>,
    pub pods: Vec<PodLink>,
    pub claim: Option<Link>,
    pub volume: Option<VolumeLink>,
    pub snapshot: Option<Snapshot>,
    /// What deleting the claim does to the data.
    pub data: String,
}

#[derive(Serialize)]
pub struct Link {
    #[serde(flatten)]
    pub object: Ref,
    pub state: String,
}

#[derive(Serialize)]
pub struct PodLink {
    #[serde(flatten)]
    pub link: Link,
    pub workload: Option<Ref>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct VolumeLink {
    #[serde(flatten)]
    pub link: Link,
    pub size: String,
    pub reclaim_policy: ReclaimPolicy,
    /// The zone or the node that it can be reached from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_affinity: Option<String>,
    /// It is `Retain` by its owner's choice, so nothing else removes it.
    #[serde(skip)]
    pub outlives_claim: bool,
}

impl Link {
    fn new(object: Ref, meta: &Meta, phase: &str) -> Self {
        Self { object, state: if meta.is_terminating() { "Terminating" } else { phase }.into() }
    }

    fn label(&self) -> String {
        format!("{}  {}", self.object.short(), self.state)
    }
}

impl VolumeLink {
    fn label(&self) -> String {
        let place = self.node_affinity.as_ref().map(|affinity| format!(", {affinity}")).unwrap_or_default();
        format!("{}, {}, {:?}{place}", self.link.label(), self.size, self.reclaim_policy)
    }
}

impl Chain {
    pub fn of_volume(volume: Option<&Volume>) -> Self {
        let volume = volume.map(|volume| VolumeLink {
            link: Link::new(volume.to_ref(), &volume.metadata, &volume.status.phase),
            size: volume.spec.capacity.storage.clone(),
            reclaim_policy: volume.spec.policy,
            node_affinity: Some(&volume.spec.node_affinity).filter(|it| !it.is_empty()).map(ToString::to_string),
            outlives_claim: !Entry::of(volume).map_or(volume.spec.policy, |entry| entry.record.policy).destroys(),
        });
        Self { volume, ..Self::default() }
    }

    pub fn of_claim(facts: &Facts, claim: &Claim) -> Known<Self> {
        let mut chain = Self::of_volume(if_readable(facts.volume_of(claim))?.flatten());
        chain.claim = Some(Link::new(claim.to_ref(), &claim.metadata, &claim.status.phase));
        let pods = facts.pods_using(claim)?.into_iter();
        for (pod, live) in each(pods.map(|pod| Ok((pod, if_readable(owners::live_pod(facts, pod))?.flatten()))))? {
            let (link, lineage) =
                (Link::new(pod.to_ref(), &pod.metadata, &pod.status.phase), live.map(|l| l.controllers));
            let workload = chain.add_head(&lineage.unwrap_or_default(), link.label());
            chain.pods.push(PodLink { link, workload });
        }
        for want in if_readable(owners::workloads_wanting(facts, claim))?.unwrap_or_default() {
            if want.lineage.workloads.last().is_some_and(|top| !chain.workloads.contains(&top.to_ref())) {
                chain.add_head(&want.lineage, "(no pod)".into());
            }
        }
        if chain.heads.is_empty() {
            for parked in owners::workloads_naming(facts, &claim.to_ref())? {
                chain.heads.push(vec![format!("{}  (parked)", parked.to_ref().short())]);
                chain.parked.insert(parked.to_ref());
            }
        }
        for owner in &claim.metadata.owner_references {
            let is_owner = |label: &String| label.split(' ').next() == Some(&owner.short());
            if !chain.heads.iter().flatten().any(is_owner) {
                chain.heads.push(vec![format!("{}  (owner)", owner.short())]);
            }
            chain.owners.insert(owner.clone());
        }
        Ok(chain)
    }

    /// Its claim, and then its volume.
    pub fn storage(&self) -> impl Iterator<Item = &Ref> {
        self.claim.iter().chain(self.volume.iter().map(|volume| &volume.link)).map(|link| &link.object)
    }

    /// Adds the way from the top of a lineage down to `end`, and returns the topmost workload. A ReplicaSet or a Job
    /// under that is only a means to make pods, and is left out.
    fn add_head(&mut self, lineage: &Lineage, end: String) -> Option<Ref> {
        let top = lineage.workloads.last().map(|top| top.to_ref());
        let below =
            lineage.workloads.iter().rev().skip(1).filter(|found| !matches!(found.kind, Kind::ReplicaSet | Kind::Job));
        let workloads = top.iter().map(Ref::short).chain(below.map(|found| found.to_ref().short()));
        self.heads.push(lineage.unknown.map(OwnerRef::short).into_iter().chain(workloads).chain([end]).collect());
        self.owners.extend(lineage.unknown.cloned());
        self.workloads.extend(top.clone());
        top
    }

    /// Each way down from an owner, a workload or a pod to the volume.
    fn paths(&self) -> Vec<Vec<String>> {
        let volume = self.volume.iter().map(VolumeLink::label);
        let storage: Vec<String> = self.claim.iter().map(Link::label).chain(volume).collect();
        match self.heads.is_empty() {
            true => vec![storage],
            false => self.heads.iter().map(|head| [&head[..], &storage].concat()).collect(),
        }
    }
}

/// With `by_namespace`, each namespace is a tree of its own, since names repeat between them.
pub fn draw(chains: &[Chain], by_namespace: bool) -> String {
    let paths_of = |chain: &Chain| {
        let claim = chain.claim.as_ref().filter(|_| by_namespace);
        let root = claim.map(|claim| Kind::Namespace.global(&claim.object.namespace).short());
        chain.paths().into_iter().map(move |path| root.iter().cloned().chain(path).collect())
    };
    let mut paths: Vec<Vec<String>> = chains.iter().flat_map(paths_of).collect();
    paths.sort();
    let mut text = String::new();
    draw_level(&mut text, &paths.iter().map(Vec::as_slice).collect::<Vec<_>>(), None);
    text
}

fn draw_level(text: &mut String, paths: &[&[String]], indent: Option<&str>) {
    let mut branches = paths.chunk_by(|a, b| a.first() == b.first()).filter(|branch| !branch[0].is_empty()).peekable();
    while let Some(branch) = branches.next() {
        let (joint, below) = match (indent, branches.peek()) {
            (None, _) => ("", ""),
            (_, Some(_)) => ("├─ ", "│  "),
            (_, None) => ("└─ ", "   "),
        };
        let indent = indent.unwrap_or_default();
        let _ = writeln!(text, "{indent}{joint}{}", printable(&branch[0][0]));
        draw_level(text, &branch.iter().map(|path| &path[1..]).collect::<Vec<_>>(), Some(&format!("{indent}{below}")));
    }
}
