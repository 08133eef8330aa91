//! `holdfast audit --summary`.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;

use super::{home, object};
use crate::cli::Result;
use crate::cli::output::{Output, table};
use crate::model::text::counted;
use crate::model::units::show_time;
use crate::model::{Decision, User};
use crate::report::audit::AuditRecord;

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum GroupBy {
    #[default]
    User,
    Namespace,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
struct Group {
    #[serde(skip_serializing_if = "Option::is_none")]
    user: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    namespace: Option<String>,
    rule: String,
    /// Kubernetes' own controllers try again until they pass, so their count says little.
    control_plane: bool,
}

#[derive(Serialize)]
struct Refusals {
    #[serde(flatten)]
    group: Group,
    count: u64,
    last: Timestamp,
    /// The object of the last one.
    example: String,
}

pub struct Summary {
    by: GroupBy,
    rows: BTreeMap<Group, Refusals>,
}

impl Summary {
    pub fn new(by: GroupBy) -> Self {
        Self { by, rows: BTreeMap::new() }
    }

    pub fn count(&mut self, record: &AuditRecord) {
        if record.dry_run || record.if_enforced.unwrap_or(record.decision) != Decision::Deny {
            return;
        }
        let group = Group {
            user: (self.by == GroupBy::User).then(|| record.user.to_string()),
            namespace: (self.by == GroupBy::Namespace).then(|| home(record).into()),
            rule: record.rules.first().map(ToString::to_string).unwrap_or_default(),
            control_plane: User::named(&record.user).is_control_plane(),
        };
        let blank = Refusals { group: group.clone(), count: 0, last: record.time, example: String::new() };
        let row = self.rows.entry(group).or_insert(blank);
        row.count += 1;
        if record.time >= row.last {
            (row.last, row.example) = (record.time, object(record));
        }
    }

    pub fn show(self, output: &Output, records: usize) -> Result {
        let mut rows: Vec<Refusals> = self.rows.into_values().collect();
        rows.sort_by_key(|row| (row.group.control_plane, Reverse(row.count)));
        let cells = |Refusals { group, count, last, example }: &Refusals| {
            let name = group.user.clone().or(group.namespace.clone()).unwrap_or_default();
            [count.to_string(), name, group.rule.clone(), show_time(*last), example.clone()]
        };
        let by = if self.by == GroupBy::User { "USER" } else { "NAMESPACE" };
        let draw =
            |count: &str, rows: &[Refusals]| table([count, by, "RULE", "LAST", "EXAMPLE"], rows.iter().map(cells));
        output.show(&rows, || match rows.split_at(rows.partition_point(|row| !row.group.control_plane)) {
            ([], []) => format!("Enforce mode would have refused nothing in the {} read.", counted(records, "record")),
            (people, []) => draw("REFUSALS", people),
            (people, retries) => format!(
                "{}\n\nThe control plane, which tries again until it passes:\n{}",
                if people.is_empty() { "No person or operator was refused.".into() } else { draw("REFUSALS", people) },
                draw("RETRIES", retries)
            ),
        })
    }
}
