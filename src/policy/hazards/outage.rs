//! `holdfast-down`: what becomes of deletions while no replica reviews them.

use super::{Hazard, HazardKind};
use crate::model::text::shell;
use crate::model::{Config, Decision, Entry, Kind, Meta, Ref, User, Volume};
use crate::policy::{Facts, Hints, Known, Request, if_readable};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outage {
    /// The validating webhooks have been removed.
    Unregistered,
    /// No replica answers. `fails_closed` is false if the chart has every webhook fail open.
    Unreachable { fails_closed: bool },
}

impl Outage {
    /// What the API server does with a person's deletion of this object, which nobody reviews.
    pub fn decision(self, facts: &Facts, object: &Ref, config: &Config) -> Known<Decision> {
        let Some(live) = facts.meta(object)? else { return Ok(Decision::Allow) };
        let volume = if object.kind == Kind::Volume { facts.volume(&object.name)? } else { None };
        let is_guarded = |volume: &&Volume| volume.status.phase == "Bound" || Entry::keeping(volume).is_some();
        let hints = Hints {
            protected: live.is_protected(),
            terminating: live.is_terminating(),
            bound_in: volume.filter(is_guarded).and_then(Volume::claim_namespace).map(String::from),
        };
        let request = Request { hints, ..Request::deletion(object.clone(), &live.uid, User::default()) };
        let mode = match object.kind {
            Kind::Volume => config.mode,
            _ => config.mode_in(if_readable(facts.namespace(request.namespace()))?.flatten()),
        };
        let is_refused = self == Self::Unreachable { fails_closed: true } && request.fails_closed(config, mode);
        Ok(if is_refused { Decision::Deny } else { Decision::Allow })
    }

    /// `reinstall` is the command that applies the chart again.
    pub fn hazard(self, deployment: &Ref, config: &Config, reinstall: String) -> Hazard {
        let deletions = match self {
            Self::Unregistered => "its validating webhooks are missing, so every deletion passes unchecked",
            Self::Unreachable { fails_closed: false } => "no replica answers, so every deletion passes unchecked",
            Self::Unreachable { fails_closed: true } => {
                "no replica answers, so a person's deletion of a claim fails in enforce mode, and others pass unchecked"
            }
        };
        let disks = match config.backstop {
            true => "the backstop holds the disks that it covers",
            false => "the backstop is off, so a deleted claim's disk is destroyed",
        };
        let fix = match self {
            Self::Unregistered => reinstall,
            Self::Unreachable { .. } => {
                format!("kubectl describe pods -n {} -l app.kubernetes.io/name=holdfast", shell(&deployment.namespace))
            }
        };
        let meta = Meta { name: deployment.name.clone(), namespace: deployment.namespace.clone(), ..Meta::default() };
        let outcome = format!("Holdfast is down: {deletions}; {disks}");
        Hazard::new(HazardKind::HoldfastDown, deployment.kind, &meta, outcome, fix)
    }
}
