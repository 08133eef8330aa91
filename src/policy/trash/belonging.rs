//! A claim's application and its group. They are recorded at its deletion, while they can still be seen, so that a
//! hand-over only has to compare.

use std::collections::{BTreeSet, HashMap, HashSet};

use itertools::Itertools;
use jiff::Timestamp;
use serde_json::json;

use super::fate::{self, Disk};
use crate::model::group::{Members, Replicas};
use crate::model::record::checksum;
use crate::model::{Application, Claim, Config, Entry, Group, Kind, Workload, WorkloadNote};
use crate::policy::{Facts, Known, each, lineage};

#[derive(Clone, Debug)]
pub struct Belonging {
    pub application: Application,
    pub group: Option<Group>,
}

/// Where a claim's group comes from.
enum Origin<'a> {
    Workload(&'a Workload),
    /// A workload that has been deleted, or none at all.
    Note(Option<Group>),
}

impl Belonging {
    /// One for each claim. The members of a workload's group are worked out once.
    pub fn of(facts: &Facts, claims: &[&Claim], config: &Config, now: Timestamp) -> Known<Vec<Self>> {
        let found = each(claims.iter().map(|claim| Ok((application_of(facts, claim)?, origin_of(facts, claim)?))))?;
        let key = |claim: &Claim, workload: &Workload| {
            (workload.metadata.uid.clone(), workload.ordinal_of(&claim.metadata.name).is_some())
        };
        let workloads = claims.iter().zip(&found).filter_map(|(claim, (_, origin))| match origin {
            Origin::Workload(workload) => Some((key(claim, workload), *workload)),
            Origin::Note(_) => None,
        });
        let groups = each(workloads.unique_by(|(key, _)| key.clone()).map(|(key, workload)| {
            let group = if key.1 { replicas_of } else { named_by }(facts, workload, config, now)?;
            Ok((key, group))
        }))?;
        let groups: HashMap<_, Option<Group>> = groups.into_iter().collect();
        let belonging = |(claim, (application, origin)): (&&Claim, (Application, Origin))| {
            let group = match origin {
                Origin::Workload(workload) => groups[&key(claim, workload)].clone(),
                Origin::Note(group) => group,
            };
            Self { application, group: group.filter(|group| group.contains(&claim.metadata.name)) }
        };
        Ok(claims.iter().zip(found).map(belonging).collect())
    }

    /// Whether a review must work out a disk's belonging. An earlier review of the same deletion may have recorded it.
    pub fn is_due(disk: &Disk, is_follow_up: bool) -> bool {
        let earlier = disk.volume.as_ref().and_then(Entry::of).filter(|entry| !entry.record.is_ahead());
        let is_recorded = earlier.is_some_and(|entry| entry.record.application.is_some());
        disk.gets_a_record() && !(is_recorded && (is_follow_up || disk.claim.metadata.is_terminating()))
    }
}

/// The workload that made the claim, and the resources above that.
fn makers<'a>(facts: &'a Facts, claim: &Claim) -> Known<Vec<&'a Workload>> {
    let meta = &claim.metadata;
    let has_made =
        |nearest: &&Workload| nearest.ordinal_of(&meta.name).is_some() || meta.is_owned_by(&nearest.metadata.uid);
    let mut chains = lineage::stateful_workloads_of(facts, claim)?.into_iter();
    Ok(chains.find(|chain| chain.first().is_some_and(has_made)).unwrap_or_default())
}

/// What the claim shows of its application, or else the workload that made it, whether that is live or has left a note.
pub fn application_of(facts: &Facts, claim: &Claim) -> Known<Application> {
    let makers = makers(facts, claim)?;
    let noted = WorkloadNote::on(&claim.metadata).application;
    let others = makers.iter().map(|maker| Application::of(&maker.metadata)).chain(noted);
    Ok(others.fold(Application::of(&claim.metadata), Application::or))
}

/// Chooses among the workloads that want the claim: the set that made it, or else the one that names the most claims. A
/// CronJob comes last, since one backup may name the claims of many applications.
fn origin_of<'a>(facts: &'a Facts, claim: &Claim) -> Known<Origin<'a>> {
    let (object, note) = (claim.to_ref(), WorkloadNote::on(&claim.metadata));
    if let Some(set) = makers(facts, claim)?.first().filter(|set| set.ordinal_of(&object.name).is_some()) {
        return Ok(Origin::Workload(set));
    }
    let naming = each([facts.workloads_naming(&object), facts.resources_naming(&object)])?.concat();
    let outdates_note = |workload: &&Workload| {
        let meta = &workload.metadata;
        note.group.as_ref().is_none_or(|group| group.workload == meta.uid) || meta.creation_timestamp > Some(note.at)
    };
    let rank = |workload: &&'a Workload| {
        (workload.kind != Kind::CronJob, workload.named_claims().count(), workload.metadata.uid.clone())
    };
    let best = naming.iter().copied().max_by_key(rank).filter(|_| naming.iter().any(outdates_note));
    Ok(best.map_or(Origin::Note(note.group), Origin::Workload))
}

/// A checksum of what a set asks of its pods' nodes. None if it asks nothing.
pub fn node_rules_of(set: &Workload) -> Option<String> {
    let rules = set.node_rules();
    rules.iter().any(|rule| !rule.is_empty()).then(|| checksum(&json!(rules).to_string()))
}

/// Every claim that a set wants now.
pub fn wanted_by(set: &Workload) -> Replicas {
    let templates = set.spec.volume_claim_templates.iter();
    Replicas {
        set: set.metadata.name.clone(),
        templates: templates.map(|it| (it.metadata.name.clone(), it.spec.storage_class_name.clone())).collect(),
        ordinals: set.ordinals(),
        except: BTreeSet::new(),
        node_rules: None,
    }
}

fn replicas_of(facts: &Facts, set: &Workload, config: &Config, now: Timestamp) -> Known<Option<Group>> {
    let wanted = Replicas { node_rules: node_rules_of(set), ..wanted_by(set) };
    let members = with_disks(facts, set, wanted.names().collect(), config, now)?;
    Ok(Some(Group { workload: set.metadata.uid.clone(), claims: Members::Replicas(wanted.only(&members)) }))
}

/// None for a workload with one claim, which has nothing to return together with.
fn named_by(facts: &Facts, workload: &Workload, config: &Config, now: Timestamp) -> Known<Option<Group>> {
    let names = workload.named_claims().unique().map(String::from).collect_vec();
    let members = if names.len() > 1 { with_disks(facts, workload, names, config, now)? } else { HashSet::new() };
    let claims = Members::Named(members.iter().cloned().sorted().collect());
    Ok((members.len() > 1).then(|| Group { workload: workload.metadata.uid.clone(), claims }))
}

/// Those of a workload's claims whose disks would be kept, or have been kept since it wanted them.
fn with_disks(
    facts: &Facts,
    workload: &Workload,
    names: Vec<String>,
    config: &Config,
    now: Timestamp,
) -> Known<HashSet<String>> {
    let (namespace, uid) = (&workload.metadata.namespace, &workload.metadata.uid);
    let live = facts.claims_among(namespace, &names)?;
    let is_of_workload = |entry: &&Entry| entry.record.group.as_ref().is_some_and(|group| group.workload == *uid);
    let has_disk = each(names.iter().map(|name| match live.get(name.as_str()) {
        Some(claim) => fate::is_wanted(facts, claim, config, now),
        None => Ok(facts.kept_for(&Kind::Claim.named(namespace, name))?.first().is_some_and(is_of_workload)),
    }))?;
    Ok(names.into_iter().zip(has_disk).filter_map(|(name, has_disk)| has_disk.then_some(name)).collect())
}
