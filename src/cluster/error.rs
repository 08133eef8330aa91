//! Why a call failed, in words that never quote an object.

use std::time::Duration;

use kube::core::Status;

use crate::model::Kind;
use crate::model::text::clip;

#[derive(Clone, Debug, thiserror::Error)]
#[error("cannot {action}: {problem}")]
pub struct Error {
    /// `list pods in shop`.
    pub action: Box<str>,
    /// None for a failure that is not that of one call.
    pub needed: Option<Needed>,
    pub problem: Problem,
}

/// What RBAC has to allow for a call.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Needed {
    pub verb: &'static str,
    pub kind: Kind,
    pub is_cluster_wide: bool,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum Problem {
    #[error("no answer before the deadline")]
    Timeout,
    #[error("the list cannot finish before the deadline ({0} items to go)")]
    TooLong(u64),
    #[error("the API server is unreachable: {0}")]
    Unreachable(String),
    /// `rule` is set when it was Holdfast's webhook that refused.
    #[error("{message}")]
    Refused { code: u16, message: String, rule: Option<String>, retry_after_seconds: Option<u16> },
    /// The API server said that this very object does not exist. A bare 404, as from a proxy, is not that.
    #[error("it does not exist")]
    NotFound,
    /// The parser's message is left out: it quotes values, and pods carry secrets.
    #[error("the answer could not be decoded")]
    Undecodable,
    #[error("{0} cannot be decoded")]
    UndecodableItem(String),
    #[error("it rests on an earlier read that failed")]
    Unreadable,
}

impl Problem {
    pub(super) fn from_status(code: u16, retry_after_seconds: Option<u16>, body: &[u8]) -> Self {
        let status: Status = serde_json::from_slice(body).unwrap_or_default();
        let (name, group, causes) =
            status.details.map(|details| (details.name, details.group, details.causes)).unwrap_or_default();
        if status.reason == "NotFound" && !name.is_empty() {
            return Self::NotFound;
        }
        let cause = causes.into_iter().next();
        // An eviction's own message does not name the budget.
        if let Some(budget) = cause.as_ref().filter(|cause| cause.reason == "DisruptionBudget") {
            return Self::Refused {
                code,
                message: clip(&budget.message, 1024).into_owned(),
                rule: None,
                retry_after_seconds,
            };
        }
        let cause = cause.filter(|_| group == "holdfast.dev");
        let message = match status.message.as_str() {
            "" => format!("HTTP status {code}"),
            message => clip(message, 1024).into_owned(),
        };
        Self::Refused { code, message, rule: cause.map(|cause| cause.reason), retry_after_seconds }
    }

    pub(super) fn unreachable(error: impl Into<tower::BoxError>) -> Self {
        Self::Unreachable(root_cause(&*error.into()))
    }

    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Refused { code, .. } => Some(*code),
            Self::NotFound => Some(404),
            _ => None,
        }
    }

    /// The PodDisruptionBudget that refused an eviction.
    pub fn disruption_budget(&self) -> Option<&str> {
        let Self::Refused { code: 429, message, .. } = self else { return None };
        message.strip_prefix("The disruption budget ")?.split(' ').next()
    }

    /// How long the API server has asked to be left alone.
    pub(super) fn retry_after(&self) -> Duration {
        let seconds = if let Self::Refused { retry_after_seconds, .. } = self { *retry_after_seconds } else { None };
        Duration::from_secs(seconds.unwrap_or(0).into())
    }

    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Unreachable(_)) || matches!(self.code(), Some(429 | 500..))
    }

    /// The `reason` label of the error metric.
    pub(super) fn reason(&self) -> &'static str {
        match (self, self.code()) {
            (Self::Timeout | Self::TooLong(_), _) => "timeout",
            (Self::Unreachable(_), _) => "unreachable",
            (Self::Undecodable | Self::UndecodableItem(_), _) => "undecodable",
            (_, Some(401 | 403)) => "forbidden",
            (_, Some(429)) => "throttled",
            (_, Some(500..)) => "server",
            _ => "rejected",
        }
    }
}

impl Error {
    pub fn new(action: impl Into<String>, problem: Problem) -> Self {
        Self { action: action.into().into(), needed: None, problem }
    }

    pub fn is_about(&self, kind: Kind) -> bool {
        self.needed.is_some_and(|needed| needed.kind == kind)
    }

    pub fn is_conflict(&self) -> bool {
        self.problem.code() == Some(409)
    }

    /// The API server has no code of its own for that.
    pub fn exceeds_quota(&self) -> bool {
        self.problem.code() == Some(403) && self.to_string().contains("exceeded quota")
    }

    pub fn is_forbidden(&self) -> bool {
        self.problem.code() == Some(403)
    }

    /// Whether the call was about something outside any namespace.
    pub fn is_cluster_scoped(&self) -> bool {
        self.needed.is_none_or(|needed| needed.is_cluster_wide)
    }

    /// Whether the object changed or went under a guarded write, so that the caller should look again.
    pub fn is_stale(&self) -> bool {
        self.is_conflict() || matches!(self.problem, Problem::NotFound)
    }
}

/// Turns an error that the caller expects into None.
pub fn unless<T>(is_expected: fn(&Error) -> bool, result: Result<T, Error>) -> Result<Option<T>, Error> {
    result.map(Some).or_else(|error| if is_expected(&error) { Ok(None) } else { Err(error) })
}

/// Turns a missing permission into None.
pub fn if_allowed<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    unless(Error::is_forbidden, result)
}

fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
