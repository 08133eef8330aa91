//! What `status` says of each claim.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use itertools::Itertools;
use jiff::Timestamp;
use serde::Serialize;

use crate::cluster::Error;
use crate::facts::{Packed, Reader};
use crate::model::{Claim, Config, Decision, Entry, OwnerRef, Rule, User, WorkloadNote};
use crate::policy::hazards::outage::Outage;
use crate::policy::lineage::Lineage;
use crate::policy::trash::Occasion;
use crate::policy::trash::cap::{Usage, needs_room};
use crate::policy::trash::fate::{self, Disk, DiskFate, Fate};
use crate::policy::trash::lifecycle::Authority;
use crate::policy::trash::scope;
use crate::policy::{self, Facts, Known, Need, Object, Request, each, if_readable, owners, protection};

/// How many claims share their facts. Those are dropped afterwards.
const CLAIMS_AT_ONCE: usize = 200;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    pub namespace: String,
    pub claim: String,
    volume: Option<String>,
    pub bytes: u64,
    pub storage_class: Option<Box<str>>,
    /// None if the pods or workloads could not be read.
    pub used_by: Option<Box<[String]>>,
    /// The workloads that name it, if nothing uses it now.
    pub parked: Box<[String]>,
    /// When its last workload was deleted, if nothing names it and Holdfast saw that.
    pub unused_since: Option<Timestamp>,
    pub protected: bool,
    pub terminating: bool,
    /// What a person's deletion of it would get. None if that could not be worked out.
    pub deletion: Option<Decision>,
    rules: Vec<Rule>,
    /// What a deletion in the safe order does to its disk. None if it has no disk.
    pub fate: Option<DiskFate>,
    pub kept_for_seconds: Option<u64>,
    /// Why it is destroyed.
    pub reason: Option<String>,
    pub scratch: bool,
    /// Its volume could not be read, and may be `Retain`.
    pub unless_retained: bool,
    /// Whether the backstop covers its disk, which then outlasts a deletion while Holdfast is down. None if unknown.
    pub covered: Option<bool>,
    #[serde(skip)]
    pub is_covered_by_advice: bool,
}

impl Row {
    /// Whether no workload or pod names it.
    pub fn is_unused(&self) -> bool {
        self.used_by.as_ref().is_some_and(|users| users.is_empty()) && self.parked.is_empty()
    }

    /// Sorts the worst first: a disk that is destroyed, by a deletion that nothing refuses, and large.
    fn rank(&self) -> impl Ord {
        let is_refused = self.deletion == Some(Decision::Deny);
        (self.fate.is_none(), self.fate, self.scratch, is_refused, Reverse(self.bytes), &self.namespace, &self.claim)
    }
}

pub struct Judge<'a> {
    /// None where Holdfast is not installed.
    pub config: Option<&'a Config>,
    pub outage: Option<Outage>,
    pub advised: &'a Config,
    /// By namespace and UID.
    pub usage: &'a HashMap<(String, Option<String>), Usage>,
    pub now: Timestamp,
}

impl Judge<'_> {
    /// A row for each claim, worst first.
    pub async fn rows(&self, reader: &Reader, claims: Vec<Packed>, unread: &mut Vec<Error>) -> Result<Vec<Row>, Error> {
        let (mut rows, mut claims) = (Vec::with_capacity(claims.len()), claims.into_iter().peekable());
        while claims.peek().is_some() {
            let some: Vec<Arc<Claim>> =
                claims.by_ref().take(CLAIMS_AT_ONCE).map(|claim| Arc::new(claim.unpack())).collect();
            let mut facts = Facts::default();
            some.iter().for_each(|claim| facts.learn(Need::Object(claim.to_ref()), vec![Object::Claim(claim.clone())]));
            let question = |facts: &Facts| each(some.iter().map(|claim| self.row(facts, claim)));
            rows.extend(reader.answer_if_allowed(&mut facts, unread, question).await?.into_iter().flatten());
        }
        rows.sort_unstable_by(|a, b| a.rank().cmp(&b.rank()));
        Ok(rows)
    }

    fn row(&self, facts: &Facts, claim: &Claim) -> Known<Row> {
        let meta = &claim.metadata;
        let mut row = Row {
            namespace: meta.namespace.clone(),
            claim: meta.name.clone(),
            volume: claim.volume().map(String::from),
            bytes: claim.spec.resources.requests.bytes(),
            used_by: if_readable(users_of(facts, claim))?.map(Box::from_iter),
            storage_class: claim.spec.storage_class_name.as_deref().map(Box::from),
            protected: if_readable(protection::labels_over(facts, claim))?.is_some_and(|labels| !labels.is_empty()),
            terminating: meta.is_terminating(),
            deletion: Some(Decision::Allow),
            ..Row::default()
        };
        if row.is_unused() {
            let naming = owners::workloads_naming(facts, &claim.to_ref())?;
            row.parked = naming.into_iter().map(|workload| workload.to_ref().short()).sorted().collect();
            let note = WorkloadNote::on(meta);
            row.unused_since = (row.is_unused() && !note.is_empty()).then_some(note.at);
        }
        if let Some((config, outage)) = self.config.zip(self.outage) {
            row.deletion = Some(outage.decision(facts, &claim.to_ref(), config)?);
        } else if let Some(config) = self.config {
            let request = Request::deletion(claim.to_ref(), &meta.uid, User::default());
            let verdict = if_readable(policy::judge(&request, facts, config, self.now))?;
            row.deletion = verdict.as_ref().map(|verdict| verdict.decision());
            row.rules = verdict.map(|verdict| verdict.rules()).unwrap_or_default();
        }
        let Some(disk) = self.disk(facts, claim, self.config.unwrap_or(self.advised))? else { return Ok(row) };
        (row.bytes, row.unless_retained) = (disk.bytes(), disk.volume.is_none());
        row.covered =
            disk.volume.as_ref().map(|volume| volume.is_covered() && self.config.is_some_and(|config| config.backstop));
        let is_on_record = disk.volume.as_ref().and_then(Entry::of).is_some();
        row.reason = match &disk.fate {
            Fate::Retained { .. } => None,
            _ if self.config.is_none() && !is_on_record => Some("Holdfast is not installed".into()),
            Fate::Destroyed(loss) => Some(loss.to_string()),
            _ if self.outage.is_some() && !is_on_record && row.covered == Some(false) => {
                Some("Holdfast is down".into())
            }
            _ => None,
        };
        row.fate = Some(if row.reason.is_some() { DiskFate::Destroyed } else { disk.fate.name() });
        row.kept_for_seconds = disk.fate.retention().filter(|_| row.reason.is_none()).map(|time| time.as_secs());
        if row.fate == Some(DiskFate::Destroyed) {
            row.scratch = scope::is_scratch(facts, claim, self.advised)?;
            let advised = self.disk(facts, claim, self.advised)?;
            row.is_covered_by_advice =
                self.outage.is_none() && advised.is_some_and(|disk| matches!(disk.fate, Fate::ToKeep(_)));
        }
        Ok(row)
    }

    /// The claim's disk under a config, with the cap applied as the next deletion would find it.
    fn disk(&self, facts: &Facts, claim: &Claim, config: &Config) -> Known<Option<Disk>> {
        let mut disk = fate::disk_of(facts, claim, Occasion::Deletion, config, self.now)?;
        if let Some((disk, most)) = disk.as_mut().zip(config.trash.max_per_namespace)
            && needs_room(disk, Authority::Administrator, self.now)
        {
            let is_its_own = |(name, uid): &(String, Option<String>)| {
                *name == claim.metadata.namespace
                    && (uid.is_none() || *uid == disk.saved_namespace.uid || config.trash.trust_namespace_names)
            };
            let usage: Usage = self.usage.iter().filter(|(key, _)| is_its_own(key)).map(|(_, usage)| *usage).sum();
            usage.limit(most, vec![disk]);
        }
        Ok(disk)
    }
}

/// The topmost controllers of whatever wants or mounts the claim, and pods that have none.
fn users_of(facts: &Facts, claim: &Claim) -> Known<BTreeSet<String>> {
    let top = |lineage: &Lineage| {
        lineage.unknown.map(OwnerRef::short).or_else(|| Some(lineage.workloads.last()?.to_ref().short()))
    };
    let mut users: BTreeSet<String> =
        owners::workloads_wanting(facts, claim)?.iter().filter_map(|want| top(&want.lineage)).collect();
    let pods = owners::live_pods(facts, claim)?;
    users.extend(pods.iter().map(|live| top(&live.controllers).unwrap_or_else(|| live.pod.to_ref().short())));
    Ok(users)
}
