//! A *group*: the claims that one workload wanted. Their disks return together, since a database may copy an empty
//! replica over a restored one, or not start on data without its log.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ops::Range;

use itertools::Either;
use serde::{Deserialize, Serialize};

use super::names::split_ordinal;

/// A team can write the note that a group is read from, so its size is bounded where it is used.
pub const MOST_MEMBERS: usize = 5000;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
pub struct Group {
    /// The workload's UID.
    pub workload: String,
    pub claims: Members,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(untagged)]
pub enum Members {
    Named(Vec<String>),
    Replicas(Replicas),
}

/// The claims of a StatefulSet: one for each template and ordinal.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Replicas {
    pub set: String,
    /// Each with the class that it asked for, which another webhook may have changed in its claims.
    pub templates: BTreeMap<String, Option<String>>,
    pub ordinals: Range<u32>,
    /// The claims that are no members, because they had no disk to keep.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub except: BTreeSet<String>,
    /// A checksum of the selector and the affinity with which its pods ran on these disks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node_rules: Option<String>,
}

impl Group {
    pub fn replicas(&self) -> Option<&Replicas> {
        if let Members::Replicas(replicas) = &self.claims { Some(replicas) } else { None }
    }

    /// Its claims' names. A StatefulSet's are in the order of their ordinals.
    pub fn names(&self) -> impl Iterator<Item = String> {
        match &self.claims {
            Members::Named(names) => Either::Left(names.iter().take(MOST_MEMBERS).cloned()),
            Members::Replicas(replicas) => Either::Right(replicas.names()),
        }
    }

    pub fn contains(&self, claim: &str) -> bool {
        match &self.claims {
            Members::Named(names) => names.iter().any(|name| name == claim),
            Members::Replicas(replicas) => replicas.contains(claim),
        }
    }
}

impl Replicas {
    pub fn names(&self) -> impl Iterator<Item = String> {
        let of_replica =
            move |ordinal: u32| self.templates.keys().map(move |it| format!("{it}-{}-{ordinal}", self.set));
        let all = self.ordinals.clone().take(MOST_MEMBERS).flat_map(of_replica).take(MOST_MEMBERS);
        all.filter(|name| !self.except.contains(name))
    }

    /// The template and the ordinal that give this claim's name.
    fn origin_of<'a>(&self, claim: &'a str) -> Option<(&'a str, u32)> {
        let (stem, ordinal) = split_ordinal(claim)?;
        Some((stem.strip_suffix(&self.set)?.strip_suffix('-')?, ordinal))
    }

    fn contains(&self, claim: &str) -> bool {
        let is_in_range =
            |(template, ordinal)| self.templates.contains_key(template) && self.ordinals.contains(&ordinal);
        self.origin_of(claim).is_some_and(is_in_range) && !self.except.contains(claim)
    }

    /// The same replicas with only these of their claims, and as few exceptions as that allows.
    pub fn only(mut self, members: &HashSet<String>) -> Self {
        let origins: Vec<(&str, u32)> = members.iter().filter_map(|claim| self.origin_of(claim)).collect();
        self.templates.retain(|template, _| origins.iter().any(|(used, _)| used == template));
        self.ordinals.end = origins.iter().map(|(_, ordinal)| ordinal + 1).max().unwrap_or(self.ordinals.start);
        self.except = self.names().filter(|name| !members.contains(name)).collect();
        self
    }
}

#[test]
fn replicas_are_stored_in_a_few_words_whichever_have_a_disk() {
    let templates = ["cache", "data", "wal"].map(|name| (name.into(), None)).into();
    let all = Replicas { set: "db".into(), templates, ordinals: 1..500, except: BTreeSet::new(), node_rules: None };
    let members = ["data-db-1", "wal-db-1", "data-db-2"];
    let group =
        Group { workload: "uid".into(), claims: Members::Replicas(all.only(&members.map(String::from).into())) };
    assert_eq!(group.names().collect::<Vec<_>>(), members);
    assert_eq!(Vec::from_iter(&group.replicas().unwrap().except), ["wal-db-2"]);
    assert!(members.iter().all(|name| group.contains(name)));
    assert!(!["wal-db-2", "data-db-0", "data-db-3", "cache-db-1", "data-x-1"].iter().any(|name| group.contains(name)));
    assert_eq!(serde_json::from_value::<Group>(serde_json::json!(group)).unwrap(), group);
}
