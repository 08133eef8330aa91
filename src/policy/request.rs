//! A request, as the rules see it.

use crate::model::workload::RetentionPolicy;
use crate::model::{Action, Config, Kind, Mode, Ref, Rule, User};

#[derive(Clone, Debug)]
pub struct Request {
    pub subject: Ref,
    /// The rules judge the live object, and only if it has this UID. A new pod has none.
    pub uid: String,
    pub user: User,
    pub change: Change,
    pub hints: Hints,
}

#[derive(Clone, Debug)]
pub enum Change {
    CreatePod {
        claims: Vec<String>,
    },
    Delete {
        orphan: Option<bool>,
    },
    /// A pod deletion with no grace period.
    ForceDelete,
    /// A Scale has only `replicas`; the rest then comes from the live StatefulSet.
    Scale {
        replicas: u32,
        start: Option<u32>,
        when_scaled: Option<RetentionPolicy>,
    },
    Update {
        strips_finalizer: bool,
        reclaim: Option<Reclaim>,
    },
}

/// What an update does to the reclaim policy of a volume that keeps its trash record.
#[derive(Clone, Copy, Debug)]
pub enum Reclaim {
    /// The update sets a policy that destroys the disk.
    Destroy,
    /// The policy stays `Retain`. Setting `Retain` by hand looks like this too.
    Unchanged,
}

/// What the review says of its object. Trusted only to choose how to fail when the live one cannot be read.
#[derive(Clone, Debug, Default)]
pub struct Hints {
    pub protected: bool,
    pub terminating: bool,
    /// The namespace of the claim of a volume that is Bound or kept.
    pub bound_in: Option<String>,
}

impl Request {
    pub fn deletion(subject: Ref, uid: &str, user: User) -> Self {
        Self { subject, uid: uid.into(), user, change: Change::Delete { orphan: None }, hints: Hints::default() }
    }

    pub fn deletes(&self, kind: Kind) -> bool {
        matches!(self.change, Change::Delete { .. }) && self.subject.kind == kind
    }

    /// Whether this kind of request can delete claims, by name or by a cascade.
    pub fn may_delete_claims(&self) -> bool {
        matches!(self.change, Change::Delete { .. } | Change::Scale { .. })
            && !matches!(self.subject.kind, Kind::Volume | Kind::Disk(_))
    }

    /// The namespace whose mode applies.
    pub fn namespace(&self) -> &str {
        match self.subject.kind {
            Kind::Volume => self.hints.bound_in.as_deref().unwrap_or_default(),
            _ => self.subject.home(),
        }
    }

    /// Whether to refuse the request when the rules cannot be checked. The chart's failure policies say the same.
    pub fn fails_closed(&self, config: &Config, mode: Mode) -> bool {
        let Change::Delete { orphan } = self.change else { return false };
        let by_person = !self.user.is_control_plane() && !config.is_exempt(&self.user);
        if !by_person || self.hints.terminating || config.excludes(self.namespace()) {
            return false;
        }
        let denies = |rule: Rule| config.action(rule) == Action::Deny;
        let (guarded, protectable) = match self.subject.kind {
            Kind::Claim => (denies(Rule::ClaimNeeded) || denies(Rule::ClaimInUse), true),
            Kind::Volume => (denies(Rule::VolumeBound) && self.hints.bound_in.is_some(), false),
            Kind::StatefulSet | Kind::Custom(_) => (false, orphan != Some(true)),
            Kind::Namespace => (false, true),
            _ => (false, false),
        };
        (guarded && mode == Mode::Enforce)
            || (protectable && self.hints.protected && denies(Rule::Protected) && config.mode == Mode::Enforce)
    }
}
