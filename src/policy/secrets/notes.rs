//! What the server notes on a live claim about its disk's Secrets. `scan` and a team's command go by these notes, and
//! so need no right to read a Secret.

use itertools::Itertools;
use serde_json::{Value, json};

use super::{Dependent, Relation, Versions};
use crate::model::names::is_domain;
use crate::model::{Meta, keys};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Notes {
    /// The Secrets that have other data than the disk was used with.
    pub changed: Vec<String>,
    pub missing: Vec<String>,
}

impl Notes {
    /// A terminating claim's notes no longer count. Anyone may edit them, so what is no Secret's name is left out.
    pub fn on(claim: &Meta) -> Self {
        let names = |key: &str| {
            let text = claim.annotation(key).filter(|_| !claim.is_terminating());
            text.into_iter().flat_map(|text| text.split(',')).filter(|name| is_domain(name)).map(String::from).collect()
        };
        Self { changed: names(keys::CHANGED_SECRETS), missing: names(keys::MISSING_SECRETS) }
    }

    pub fn add(&mut self, secret: &str, versions: &Versions, dependent: &Dependent) {
        match versions.standing_in_place(dependent) {
            Some(Relation::Missing) => self.missing.push(secret.into()),
            Some(standing) if standing.is_changed() => self.changed.push(secret.into()),
            _ => {}
        }
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.changed.iter().chain(&self.missing)
    }

    /// The patch that stores these notes in a claim's annotations.
    pub fn annotations(&self) -> Value {
        let text = |names: &[String]| (!names.is_empty()).then(|| names.iter().join(","));
        json!({keys::CHANGED_SECRETS: text(&self.changed), keys::MISSING_SECRETS: text(&self.missing)})
    }
}
