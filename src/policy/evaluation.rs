//! Asks the rules about one request, and applies the precedence of actions, modes, approvals and exemptions.

use jiff::Timestamp;

use super::context::Context;
use super::facts::candidate_sets;
use super::objection::Excuse;
use super::rules::{Concern, RULES, RuleProperties};
use super::verdict::Finding;
use super::{
    Change, Facts, Known, Objection, Reclaim, Request, Verdict, Waiver, approval, deletion, deployers, if_readable,
    operators,
};
use crate::model::text::FEW;
use crate::model::{Action, Config, Decision, Kind, Meta, Mode};

/// Judges a request. This is the one entry to the rules, for the server and for the commands.
pub fn judge(request: &Request, facts: &Facts, config: &Config, now: Timestamp) -> Known<Verdict> {
    let context = Context { request, facts, config, namespace: None };
    let mut evaluation = Evaluation { context, verdict: Verdict::allowing(request, config.mode) };
    let is_asked = |rule: &&RuleProperties| {
        (rule.applies_to)(request)
            && config.action(rule.name) != Action::Off
            && (rule.judges_control_plane || !request.user.is_control_plane())
    };
    let rules: Vec<&RuleProperties> = RULES.iter().filter(is_asked).collect();
    match request.change {
        Change::CreatePod { .. } => evaluation.judge_new_pod(&rules)?,
        Change::Delete { .. } | Change::Scale { .. } => evaluation.judge_existing(&rules, now)?,
        _ if rules.is_empty() => {}
        _ => evaluation.judge_existing(&rules, now)?,
    }
    Ok(evaluation.verdict)
}

struct Evaluation<'a> {
    context: Context<'a>,
    verdict: Verdict,
}

impl Evaluation<'_> {
    /// Every pod with a claim comes through here, so its namespace is read only once a rule has objected.
    fn judge_new_pod(&mut self, rules: &[&RuleProperties]) -> Known<()> {
        for rule in rules {
            let Some(concern) = (rule.check)(&self.context)? else { continue };
            self.enter(self.context.request.namespace())?;
            if self.is_worth_asking(rule) {
                self.raise(rule, concern)?;
            }
        }
        Ok(())
    }

    fn judge_existing(&mut self, rules: &[&RuleProperties], now: Timestamp) -> Known<()> {
        if !self.confirm_subject(now)? {
            return Ok(());
        }
        if deletion::is_repeated(&self.context)? {
            self.verdict.waiver = None;
            return Ok(());
        }
        for rule in rules {
            if self.is_worth_asking(rule)
                && let Some(concern) = (rule.check)(&self.context)?
            {
                self.raise(rule, concern)?;
            }
        }
        self.note_what_is_deleted(now)
    }

    /// Whether the request is about the live object. Anyone can send a review, so nothing is said or written
    /// unless it names that object's UID. A mismatch is safe to allow: the API server reviews again when the
    /// object has changed under a request.
    fn confirm_subject(&mut self, now: Timestamp) -> Known<bool> {
        let Context { request, facts, config, .. } = self.context;
        let subject = &request.subject;
        let sets = candidate_sets(subject).filter(|_| request.deletes(Kind::Claim));
        facts.prefetch(sets.chain([subject.clone(), Kind::Namespace.global(request.namespace())]))?;
        let Some(live) = facts.meta(subject)?.filter(|live| live.uid == request.uid) else { return Ok(false) };
        self.verdict.event_target = Some((subject.clone(), live.uid.clone()));
        self.verdict.identify_deployer(request, live, config);
        if request.user.is_garbage_collector() && matches!(request.change, Change::Delete { .. }) {
            self.verdict.departed_owners = live.owner_references.iter().take(FEW).cloned().collect();
        }
        let claim_namespace = match subject.kind {
            Kind::Volume => facts.volume(&subject.name)?.and_then(|volume| volume.claim_namespace()),
            _ => facts.volumes_on(subject)?.first().and_then(|volume| volume.claim_namespace()),
        };
        self.enter(claim_namespace.unwrap_or(request.namespace()))?;
        let needs_no_approval =
            matches!(request.change, Change::Update { strips_finalizer: false, reclaim: Some(Reclaim::Unchanged) });
        if matches!(subject.kind, Kind::Claim | Kind::Volume) && !needs_no_approval {
            self.weigh_approval(live, now);
        }
        Ok(true)
    }

    /// Takes on the mode of a namespace.
    fn enter(&mut self, namespace: &str) -> Known<()> {
        let namespace = if_readable(self.context.facts.namespace(namespace))?.flatten();
        self.context.namespace = namespace;
        self.verdict.mode = self.context.config.mode_in(namespace);
        self.verdict.in_terminating_namespace = namespace.is_some_and(|ns| ns.metadata.is_terminating());
        Ok(())
    }

    fn weigh_approval(&mut self, object: &Meta, now: Timestamp) {
        match approval::check(object, now) {
            Ok(waiver) => self.verdict.waiver = waiver.filter(|_| self.verdict.mode != Mode::Off),
            Err(invalid) => self.verdict.invalid_approval = Some(invalid),
        }
    }

    fn mode_of(&self, rule: &RuleProperties) -> Mode {
        let Context { config, namespace, .. } = self.context;
        if rule.namespace_can_relax { self.verdict.mode } else { config.strictest_mode_in(namespace) }
    }

    /// Whether the rule could still change the verdict, and so is worth its reads.
    fn is_worth_asking(&self, rule: &RuleProperties) -> bool {
        let verdict = &self.verdict;
        // A dead node, or a claim with no data, excuses a second objection just as it did the first.
        let is_settled =
            verdict.if_enforced() == Decision::Deny || verdict.findings.iter().any(|found| found.excuse.is_some());
        let is_waived = rule.can_be_waived
            && match verdict.waiver {
                Some(Waiver::Approval { .. }) => true,
                // An exempt user's first objection is still found: it is recorded, and keeps the disk.
                Some(_) => !verdict.findings.is_empty(),
                None => false,
            };
        let stands_aside = verdict.in_terminating_namespace && !rule.holds_in_terminating_namespace;
        self.mode_of(rule) != Mode::Off && !is_settled && !is_waived && !stands_aside
    }

    /// Adds a rule's objection to the verdict.
    fn raise(&mut self, rule: &RuleProperties, Concern { objection, mut excuse }: Concern) -> Known<()> {
        let Context { request, facts, config, .. } = self.context;
        let can_be_waived = rule.can_be_waived && !objection.binds_exempt_users();
        let if_enforced = if can_be_waived && config.is_exempt(&request.user) {
            self.verdict.waiver = Some(Waiver::Exemption);
            Decision::Allow
        } else if excuse.is_none()
            && config.action(rule.name) == Action::Deny
            && deployers::is_excused(&self.context, &objection)?
        {
            excuse = Some(Excuse::Deployer);
            Decision::Warn
        } else if can_be_waived && operators::is_waived(&self.context, &objection)? {
            self.verdict.waiver = Some(Waiver::Operator);
            Decision::Allow
        } else if config.action(rule.name) == Action::Deny && excuse.is_none() {
            Decision::Deny
        } else {
            Decision::Warn
        };
        if let Some(claim) = objection.claim_at_stake().map(|claim| facts.claim(claim)).transpose()?.flatten() {
            self.verdict.claims = vec![claim.clone()];
            // A new pod does not exist yet, so its Event goes on the claim.
            self.verdict.event_target.get_or_insert_with(|| (claim.to_ref(), claim.metadata.uid.clone()));
        }
        self.verdict.findings.push(Finding { objection, excuse, if_enforced, mode: self.mode_of(rule) });
        Ok(())
    }

    /// Tells the trash what the request takes away, whichever rules are on.
    fn note_what_is_deleted(&mut self, now: Timestamp) -> Known<()> {
        let Context { request, facts, .. } = self.context;
        if request.deletes(Kind::Volume) {
            self.verdict.volume = facts.volume(&request.subject.name)?.cloned();
        } else if request.may_delete_claims()
            && (request.deletes(Kind::Claim) || self.verdict.mode.acts() || !self.verdict.findings.is_empty())
        {
            self.verdict.claims = deletion::claims(&self.context)?.into_iter().cloned().collect();
        }
        self.verdict.is_scale_down = !self.verdict.in_terminating_namespace && deletion::is_scale_down(&self.context)?;
        if self.verdict.mode.acts() && !self.verdict.in_terminating_namespace {
            self.verdict.notes = deletion::notes(&self.context, &self.verdict.claims, now)?;
        }
        if self.context.config.strictest_mode_in(self.context.namespace).acts() {
            self.verdict.heirs = deletion::heirs(&self.context)?;
        }
        Ok(())
    }
}

impl Objection {
    /// A tool that sets reclaim policies at every sync would otherwise empty the trash.
    fn binds_exempt_users(&self) -> bool {
        matches!(self, Self::PolicySetBack { .. })
    }
}
