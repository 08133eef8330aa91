//! `--since`, `-l` and `-A`, which choose entries of the trash in the same way for every command.

use std::str::FromStr;
use std::time::Duration;

use jiff::Timestamp;
use kube::core::{Expression, Selector, SelectorExt};

use crate::model::meta::StringMap;
use crate::model::names::is_made_of;
use crate::model::{Record, units};

#[derive(clap::Args)]
#[command(next_help_heading = "Choosing disks")]
pub struct Selection {
    /// In every namespace
    #[arg(short = 'A', long, global = true)]
    pub all_namespaces: bool,
    /// Only what was deleted since this time: a duration such as 2h, a date in UTC, or an RFC 3339 time
    #[arg(long, global = true, value_name = "TIME")]
    pub since: Option<When>,
    /// Only the disks of claims that had these labels, such as app=db,tier!=cache
    #[arg(short = 'l', long, global = true, value_name = "SELECTOR", value_parser = selector)]
    selector: Option<Selector>,
}

impl Selection {
    /// The namespace to look in; empty for all.
    pub fn namespace<'a>(&self, own: &'a str) -> &'a str {
        if self.all_namespaces { "" } else { own }
    }

    /// Whether an entry matches `--since` and `-l`. An entry with a damaged record matches only if neither is given.
    pub fn includes(&self, record: Option<&Record>, now: Timestamp) -> bool {
        record.map_or(!self.is_narrowed(), |record| {
            self.is_recent(record.kept_at, now) && self.selects(&record.claim.labels)
        })
    }

    pub fn is_recent(&self, kept_at: Timestamp, now: Timestamp) -> bool {
        self.since.is_none_or(|since| since.at(now) <= kept_at)
    }

    pub fn selects(&self, labels: &StringMap) -> bool {
        self.selector.as_ref().is_none_or(|selector| selector.matches(labels))
    }

    pub fn is_narrowed(&self) -> bool {
        self.since.is_some() || self.selector.is_some()
    }
}

#[derive(Clone, Copy)]
pub enum When {
    At(Timestamp),
    Ago(Duration),
}

impl When {
    pub fn at(self, now: Timestamp) -> Timestamp {
        match self {
            Self::At(time) => time,
            Self::Ago(duration) => now.checked_sub(duration).unwrap_or(Timestamp::MIN),
        }
    }
}

impl FromStr for When {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let exact = text.parse().or_else(|_| format!("{text}T00:00:00Z").parse()).map(Self::At);
        let either = exact.or_else(|_| units::duration(text).map(Self::Ago));
        either.map_err(|_| "expected a time such as 2026-01-31T09:00:00Z, 2026-01-31 or 24h".into())
    }
}

/// Reads a label selector as kubectl does. An empty one is refused, since it is usually a script's unset variable.
fn selector(text: &str) -> Result<Selector, String> {
    let mut is_in_list = false;
    let terms = text.split(|c| {
        is_in_list = c == '(' || (is_in_list && c != ')');
        c == ',' && !is_in_list
    });
    let bad = |term: &str| format!("{term:?} is not key, !key, key=value, key!=value, key in (a,b) or key notin (a,b)");
    terms.map(|term| expression(term.trim()).ok_or_else(|| bad(term))).collect()
}

fn expression(term: &str) -> Option<Expression> {
    let value = |text: &str| Some(text.trim().to_owned()).filter(|text| text.is_empty() || is_made_of(text, "-_./"));
    let key = |text: &str| value(text).filter(|key| !key.is_empty());
    if let Some((head, list)) = term.strip_suffix(')').and_then(|term| term.split_once('(')) {
        let values = list.split(',').map(value).collect::<Option<_>>()?;
        return match head.trim().rsplit_once(' ')? {
            (name, "in") => Some(Expression::In(key(name)?, values)),
            (name, "notin") => Some(Expression::NotIn(key(name)?, values)),
            _ => None,
        };
    }
    Some(match (term.split_once("!="), term.split_once("==").or(term.split_once('=')), term.strip_prefix('!')) {
        (Some((name, text)), ..) => Expression::NotEqual(key(name)?, value(text)?),
        (_, Some((name, text)), _) => Expression::Equal(key(name)?, value(text)?),
        (.., Some(name)) => Expression::DoesNotExist(key(name)?),
        _ => Expression::Exists(key(term)?),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_selector_reads_as_kubectls() {
        let labels =
            [("app", "db"), ("example.com/tier", "gold")].map(|(key, value)| (key.into(), value.into())).into();
        let matches = |text: &str| selector(text).map(|selector| selector.matches(&labels)).ok();
        for text in ["app", "app==db, !x", "app = db,example.com/tier!=tin", "app in (web, db),x notin (a)"] {
            assert_eq!(matches(text), Some(true), "{text}");
        }
        for text in ["!app", "app=", "app,x", "app notin (db)"] {
            assert_eq!(matches(text), Some(false), "{text}");
        }
        for text in ["", "app,", "=db", "app in db", "app in (db", "app=a=b", "app is (db)"] {
            assert_eq!(matches(text), None, "{text}");
        }
    }
}
