//! Why a volume has a trash record. The record stores that as several flags, which only this file reads or sets.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Record;
use crate::model::tracking::is_hook;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reason {
    /// Its claim is live and protected, so it is kept ahead of any deletion.
    Protected,
    /// Its claim is live, and it is kept ahead only until [`Record::promised_until`].
    Promised,
    /// Its claim's deletion has been let through.
    Deleted,
    /// Its claim made way for a restore.
    Displaced,
    /// `holdfast replace` took it from its claim, and gave the replica a new disk at this time.
    Replaced { finished_at: Option<Timestamp> },
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Flags {
    #[serde(skip_serializing_if = "Option::is_none")]
    replace: Option<Replace>,
    /// No deletion of the claim has been let through yet.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    ahead: bool,
    /// The claim was protected when Holdfast last looked.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    protected: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    remembered_until: Option<Timestamp>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    extended: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    displaced: bool,
    /// A deployer deleted the claim while a workload named it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    wanted: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct Replace {
    finished_at: Option<Timestamp>,
}

impl Record {
    pub fn why(&self) -> Reason {
        match &self.flags {
            Flags { ahead: true, protected: true, .. } => Reason::Protected,
            Flags { ahead: true, .. } => Reason::Promised,
            Flags { displaced: true, .. } => Reason::Displaced,
            Flags { replace: Some(Replace { finished_at }), .. } => Reason::Replaced { finished_at: *finished_at },
            _ => Reason::Deleted,
        }
    }

    /// The same record with another reason. A restore or a replace goes on to delete the claim, so [`Reason::Deleted`]
    /// does not overwrite their reasons.
    pub fn because(mut self, reason: Reason) -> Self {
        let flags = &mut self.flags;
        flags.ahead = matches!(reason, Reason::Protected | Reason::Promised);
        match reason {
            Reason::Protected | Reason::Promised => {
                (flags.protected, flags.displaced, flags.replace) = (reason == Reason::Protected, false, None);
            }
            Reason::Deleted => {}
            Reason::Displaced => flags.displaced = true,
            Reason::Replaced { finished_at } => {
                (flags.replace, flags.displaced) = (Some(Replace { finished_at }), false)
            }
        }
        self
    }

    /// Whether its claim is live, as far as Holdfast knows.
    pub fn is_ahead(&self) -> bool {
        self.flags.ahead
    }

    /// How its claim was given up on purpose, if it was. A hook's claim is meant to last for one run.
    pub fn how_given_up(&self) -> Option<&str> {
        self.given_up.as_deref().or(is_hook(&self.claim.annotations).then_some("hook"))
    }

    /// Whether its disk was put aside by someone who meant to.
    pub fn is_on_purpose(&self) -> bool {
        self.how_given_up().is_some() || matches!(self.why(), Reason::Displaced | Reason::Replaced { .. })
    }

    /// Whether its claim was protected when Holdfast last looked, even if a deletion has been let through since.
    pub fn was_protected(&self) -> bool {
        self.flags.protected
    }

    /// Until when a refusal promised to keep it. Only releases up to 0.3 made such promises.
    pub fn promised_until(&self) -> Option<Timestamp> {
        self.flags.remembered_until
    }

    /// Whether an administrator has extended it, so that no team may purge it.
    pub fn is_extended(&self) -> bool {
        self.flags.extended
    }

    /// Whether a deployer deleted its claim while a workload named it, and nobody has yet seen that workload stay.
    pub fn was_wanted(&self) -> bool {
        self.flags.wanted
    }

    pub fn wanted(mut self, wanted: bool) -> Self {
        self.flags.wanted = wanted;
        self
    }

    pub fn extended_by_administrator(mut self) -> Self {
        self.flags.extended = true;
        self
    }
}

#[test]
fn reads_each_reason_as_it_was_stored() {
    use serde_json::json;

    let finished_at = Some(Timestamp::UNIX_EPOCH);
    for (stored, reason) in [
        (json!({}), Reason::Deleted),
        (json!({"ahead": true, "protected": true}), Reason::Protected),
        (json!({"ahead": true}), Reason::Promised),
        (json!({"displaced": true}), Reason::Displaced),
        (json!({"replace": {"finishedAt": finished_at}}), Reason::Replaced { finished_at }),
    ] {
        assert_eq!(Record { flags: Flags::deserialize(&stored).unwrap(), ..Record::default() }.why(), reason);
        assert_eq!(json!(Record::default().because(reason).flags), stored);
    }
}
