//! Approval by UID: when one counts, and how it is stamped.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::model::{Meta, keys};

const LIFETIME: SignedDuration = SignedDuration::from_hours(1);
/// Replicas' clocks differ. A stamp further ahead than this was written while the stamping webhook was down.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(5);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum InvalidApproval {
    WrongUid,
    /// It was written while the stamping webhook was down.
    Unstamped,
    Future,
    Lapsed,
}

/// What lets a request past an objection.
#[derive(Clone, Debug, PartialEq)]
pub enum Waiver {
    Approval { by: String, reason: Option<String> },
    Exemption,
    Operator,
}

impl Waiver {
    pub fn as_str(&self) -> &'static str {
        match self {
            Self::Approval { .. } => "approval",
            Self::Exemption => "exemption",
            Self::Operator => "operator",
        }
    }
}

/// The object's approval if it has one, or why the one it has does not count.
pub fn check(object: &Meta, now: Timestamp) -> Result<Option<Waiver>, InvalidApproval> {
    let Some(approved) = object.annotation(keys::APPROVE) else { return Ok(None) };
    if approved != object.uid {
        return Err(InvalidApproval::WrongUid);
    }
    let at = object.time(keys::APPROVED_AT);
    let (by, at) = object.annotation(keys::APPROVED_BY).zip(at).ok_or(InvalidApproval::Unstamped)?;
    match now.duration_since(at) {
        age if age < -CLOCK_SKEW => Err(InvalidApproval::Future),
        age if age >= LIFETIME => Err(InvalidApproval::Lapsed),
        _ => {
            let reason = object.annotation(keys::APPROVAL_REASON).map(String::from);
            Ok(Some(Waiver::Approval { by: by.into(), reason }))
        }
    }
}

/// The patch to an object's annotations that takes its approval back.
pub fn withdrawn() -> Value {
    json!({keys::APPROVE: null, keys::APPROVED_BY: null, keys::APPROVED_AT: null, keys::APPROVAL_REASON: null})
}

/// The three annotations of an approval.
#[derive(Debug, Default, PartialEq)]
pub struct ApprovalAnnotations<'a> {
    pub uid: Option<&'a str>,
    pub by: Option<&'a str>,
    pub at: Option<&'a str>,
}

#[derive(Debug, Default, PartialEq)]
pub enum StampChange {
    #[default]
    Leave,
    Apply,
    Remove,
}

/// Whoever changes an approval or its stamps becomes the approver, so stamps cannot be forged or backdated.
/// A new object has no `old`, and whatever it brings came from a template or a backup.
pub fn stamp(old: Option<&ApprovalAnnotations>, new: &ApprovalAnnotations, uid: &str) -> StampChange {
    if old == Some(new) {
        StampChange::Leave
    } else if old.is_some() && new.uid == Some(uid) {
        StampChange::Apply
    } else if new.by.is_some() || new.at.is_some() {
        StampChange::Remove
    } else {
        StampChange::Leave
    }
}
