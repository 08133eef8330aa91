//! One request being judged: the precedence of actions, modes, approvals and exemptions.

use jiff::Timestamp;

use super::verdict::{Excuse, Finding};
use super::{Facts, Known, Objection, Request, Verdict, Waiver, approval, if_readable};
use crate::model::{Action, Config, Decision, Kind, Meta, Mode, PartialObject, Rule, TrashScope};

pub struct Evaluation<'a> {
    pub request: &'a Request,
    pub facts: &'a Facts,
    pub config: &'a Config,
    pub now: Timestamp,
    pub namespace: Option<&'a PartialObject>,
    pub verdict: Verdict,
}

impl<'a> Evaluation<'a> {
    pub fn new(request: &'a Request, facts: &'a Facts, config: &'a Config, now: Timestamp) -> Self {
        let verdict = Verdict {
            subject: request.subject.clone(),
            uid: request.uid.clone(),
            mode: config.mode,
            findings: Vec::new(),
            waiver: None,
            invalid_approval: None,
            disk: None,
            event_target: None,
            keep: Vec::new(),
            in_terminating_namespace: false,
        };
        Self { request, facts, config, now, namespace: None, verdict }
    }

    /// Anyone can send a review, so nothing is said or written unless it names the live object's UID. A
    /// mismatch is safe to allow: the API server reviews again when the object has changed under a request.
    pub fn confirm(&mut self) -> Known<bool> {
        let subject = &self.request.subject;
        let namespace = Kind::Namespace.global(self.request.namespace());
        self.facts.prefetch([subject.clone(), namespace])?;
        let Some(live) = self.facts.meta(subject)?.filter(|live| live.uid == self.request.uid) else {
            return Ok(false);
        };
        self.verdict.event_target = Some((subject.clone(), live.uid.clone()));
        let held_in = match subject.kind {
            Kind::Volume => self.facts.volume(&subject.name)?.and_then(|volume| volume.claim_namespace()),
            _ => None,
        };
        self.enter(held_in.unwrap_or(self.request.namespace()))?;
        if matches!(subject.kind, Kind::Claim | Kind::Volume) {
            self.weigh_approval(live);
        }
        Ok(true)
    }

    /// Takes on the mode of a namespace.
    pub fn enter(&mut self, namespace: &str) -> Known<()> {
        self.namespace = if_readable(self.facts.namespace(namespace))?.flatten();
        self.verdict.mode = self.config.mode_in(self.namespace);
        self.verdict.in_terminating_namespace = self.namespace.is_some_and(|ns| ns.metadata.is_terminating());
        Ok(())
    }

    fn weigh_approval(&mut self, object: &Meta) {
        match approval::check(object, self.now) {
            Ok(waiver) => self.verdict.waiver = waiver.filter(|_| self.verdict.mode != Mode::Off),
            Err(invalid) => self.verdict.invalid_approval = Some(invalid),
        }
    }

    /// A namespace's label can make `protected` stricter, never more lenient.
    pub fn mode_of(&self, rule: Rule) -> Mode {
        let is_excluded = self.namespace.is_some_and(|ns| self.config.excludes(&ns.metadata.name));
        if rule == Rule::Protected && !is_excluded {
            self.verdict.mode.max(self.config.mode)
        } else {
            self.verdict.mode
        }
    }

    /// Whether the rule could still change the verdict, and so is worth its reads.
    pub fn asks(&self, rule: Rule) -> bool {
        let is_refused = self.verdict.if_enforced() == Decision::Deny;
        let is_waived = rule != Rule::Protected
            && match self.verdict.waiver {
                Some(Waiver::Approval { .. }) => true,
                // An exempt user's first objection is still found: it is recorded, and keeps the disk.
                Some(Waiver::Exemption) => !self.verdict.findings.is_empty(),
                None => false,
            };
        self.config.action(rule) != Action::Off && self.mode_of(rule) != Mode::Off && !is_refused && !is_waived
    }

    pub fn raise(&mut self, objection: Objection, excuse: Option<Excuse>) {
        let rule = objection.rule();
        let if_enforced = if rule != Rule::Protected && self.config.is_exempt(&self.request.user) {
            self.verdict.waiver = Some(Waiver::Exemption);
            Decision::Allow
        } else if self.config.action(rule) == Action::Deny && excuse.is_none() {
            Decision::Deny
        } else {
            Decision::Warn
        };
        self.verdict.findings.push(Finding { objection, excuse, if_enforced, mode: self.mode_of(rule) });
    }

    pub fn trash_scope(&self) -> TrashScope {
        if self.verdict.mode.acts() { self.config.trash_scope_in(self.namespace) } else { TrashScope::Off }
    }
}
