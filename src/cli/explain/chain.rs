//! The chain workload → pod → claim → volume around one claim, and its drawing as a tree.

use std::collections::BTreeSet;
use std::fmt::Write;

use serde::Serialize;

use super::snapshots::Snapshot;
use crate::model::text::printable;
use crate::model::{Claim, Meta, ReclaimPolicy, Record, Ref, Volume};
use crate::policy::{Facts, Known, each, if_readable, owners};

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Chain {
    pub workloads: BTreeSet<Ref>,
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
    /// It is `Retain` by its owner's choice, so nothing else removes it.
    #[serde(skip)]
    pub outlives_claim: bool,
}

impl Link {
    fn new<L: Default, A: Default>(object: Ref, meta: &Meta<L, A>, phase: &str) -> Self {
        Self { object, state: if meta.is_terminating() { "Terminating" } else { phase }.into() }
    }

    fn label(&self) -> String {
        format!("{}  {}", self.object.short(), self.state)
    }
}

impl Chain {
    pub fn of_volume(volume: Option<&Volume>) -> Self {
        let volume = volume.map(|volume| VolumeLink {
            link: Link::new(volume.to_ref(), &volume.metadata, &volume.status.phase),
            size: volume.spec.capacity.storage.clone(),
            reclaim_policy: volume.spec.policy,
            outlives_claim: !Record::active(volume).map_or(volume.spec.policy, |record| record.policy).destroys(),
        });
        Self { volume, ..Self::default() }
    }

    pub fn of_claim(facts: &Facts, claim: &Claim) -> Known<Self> {
        let object = claim.to_ref();
        let sets = if_readable(facts.sets_making(&object))?.unwrap_or_default();
        let naming = if_readable(facts.workloads_naming(&object))?.unwrap_or_default();
        let wanting = sets.into_iter().filter(|set| set.wanted_ordinal(&object.name).is_some());
        let mut workloads: BTreeSet<Ref> =
            wanting.chain(naming.into_iter().filter(|workload| workload.is_active())).map(|w| w.to_ref()).collect();
        let pods = each(facts.pods_using(claim)?.into_iter().map(|pod| {
            let live = if_readable(owners::live_pod(facts, pod))?.flatten();
            let workload = live.and_then(|live| live.controllers.last().map(|top| top.to_ref()));
            Ok(PodLink { link: Link::new(pod.to_ref(), &pod.metadata, &pod.status.phase), workload })
        }))?;
        workloads.extend(pods.iter().filter_map(|pod| pod.workload.clone()));
        let link = Link::new(object, &claim.metadata, &claim.status.phase);
        Ok(Self {
            workloads,
            pods,
            claim: Some(link),
            ..Self::of_volume(if_readable(facts.volume_of(claim))?.flatten())
        })
    }

    /// Each way down from a workload or a pod to the volume.
    fn paths(&self) -> Vec<Vec<String>> {
        let volume = self.volume.iter().map(|v| format!("{}, {}, {:?}", v.link.label(), v.size, v.reclaim_policy));
        let storage: Vec<String> = self.claim.iter().map(Link::label).chain(volume).collect();
        let through_pods =
            self.pods.iter().map(|pod| pod.workload.iter().map(Ref::short).chain([pod.link.label()]).collect());
        let idle = self
            .workloads
            .iter()
            .filter(|workload| self.pods.iter().all(|pod| pod.workload.as_ref() != Some(workload)));
        let mut heads: Vec<Vec<String>> =
            through_pods.chain(idle.map(|idle| vec![idle.short(), "(no pod)".into()])).collect();
        if heads.is_empty() {
            heads.push(Vec::new());
        }
        heads.into_iter().map(|head| [head, storage.clone()].concat()).collect()
    }
}

pub fn draw(chains: &[Chain]) -> String {
    let mut paths: Vec<Vec<String>> = chains.iter().flat_map(Chain::paths).collect();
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
