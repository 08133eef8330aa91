//! `/validate`: judge, keep what must be kept, answer.

use jiff::Timestamp;

use super::{Admission, Arrival, Response, Review};
use crate::cluster::Error;
use crate::model::text::printable;
use crate::model::{Claim, Decision, Kind, Mode, TrashScope};
use crate::policy::{self, Change, Facts, Request, Verdict, approval, wording};
use crate::trash::{self, KeepOptions, Kept};

const UNCHECKED: &str = "unchecked";
const TRASH: &str = "trash";

/// What is answered and recorded.
pub(super) struct Outcome {
    pub mode: Mode,
    pub decision: Decision,
    pub if_enforced: Decision,
    /// The one that decided comes first.
    pub rules: Vec<&'static str>,
    pub message: String,
    pub warnings: Vec<String>,
}

impl Admission {
    pub async fn validate(&self, review: Review, arrival: Arrival) -> Response {
        let Some(request) = &review.request else { return Response::allow(review.uid) };
        let mut facts = Facts::default();
        let (outcome, verdict) = match self.judge(request, &mut facts, arrival).await {
            Ok(verdict) => (self.carry_out(&review, request, &verdict, arrival).await, Some(verdict)),
            Err(error) => (Box::pin(self.fail(&review, request, &facts, &error, arrival)).await, None),
        };
        self.record(&review, request, &outcome, verdict.as_ref(), arrival);

        let mut response = match (outcome.decision, outcome.rules.first()) {
            (Decision::Deny, Some(rule)) => Response::deny(review.uid, rule, &printable(&outcome.message)),
            _ => Response::allow(review.uid),
        };
        if !outcome.message.is_empty() {
            let notes = [("decision", outcome.decision.to_string()), ("rules", outcome.rules.join(","))];
            response.audit_annotations.extend(notes.into_iter().chain([("message", outcome.message)]));
        }
        response.warnings = outcome.warnings;
        response
    }

    pub(super) async fn judge(&self, request: &Request, facts: &mut Facts, arrival: Arrival) -> Result<Verdict, Error> {
        let now = Timestamp::now();
        self.reader
            .until(arrival.judge_by())
            .answer(facts, |facts| policy::judge(request, facts, &self.config, now))
            .await
    }

    async fn carry_out(&self, review: &Review, request: &Request, verdict: &Verdict, arrival: Arrival) -> Outcome {
        let mut outcome = Outcome {
            mode: verdict.mode,
            decision: verdict.decision(),
            if_enforced: verdict.if_enforced(),
            rules: verdict.rules().iter().map(|rule| rule.as_str()).collect(),
            message: verdict.summary(),
            warnings: verdict.warnings(),
        };
        if outcome.decision == Decision::Deny {
            return outcome;
        }
        if let (Kind::Claim, [claim]) = (request.subject.kind, verdict.keep.as_slice())
            && let Err(error) = Box::pin(self.keep(review, request, claim, &mut outcome, arrival)).await
        {
            outcome.rules.insert(0, TRASH);
            outcome.message = wording::keep_failed(&request.subject, &error.to_string());
            if !verdict.in_terminating_namespace {
                outcome.message += ". So the claim stays; try again";
                return Outcome {
                    decision: Decision::Deny,
                    if_enforced: Decision::Deny,
                    warnings: Vec::new(),
                    ..outcome
                };
            }
            outcome.warnings.push(wording::warning(&outcome.message));
            (outcome.decision, outcome.if_enforced) = (Decision::Warn, Decision::Warn);
        }
        if !review.dry_run {
            self.write_later(request, verdict);
        }
        outcome
    }

    /// A read failed, or time ran out.
    async fn fail(
        &self,
        review: &Review,
        request: &Request,
        facts: &Facts,
        error: &Error,
        arrival: Arrival,
    ) -> Outcome {
        let (subject, cause) = (&request.subject, error.to_string());
        let namespace = facts.namespace(request.namespace()).ok().flatten();
        let mode =
            arrival.presumed_mode.filter(|_| namespace.is_none()).unwrap_or_else(|| self.config.mode_in(namespace));
        let is_leaving = namespace.is_some_and(|namespace| namespace.metadata.is_terminating());
        let refuses = |mode: Mode| request.fails_closed(&self.config, mode) && !is_leaving;
        let if_enforced = if refuses(Mode::Enforce) { Decision::Deny } else { Decision::Warn };
        let live = facts.meta(subject).ok().flatten().filter(|live| live.uid == request.uid);
        let invalid = live.and_then(|live| approval::check(live, Timestamp::now()).err());
        let (decision, message) = match refuses(mode) {
            true => (Decision::Deny, wording::unchecked_refusal(subject, &request.uid, invalid, &cause)),
            false => (mode.cap(Decision::Warn), wording::unchecked_warning(subject, &cause)),
        };
        let mut outcome =
            Outcome { mode, decision, if_enforced, rules: vec![UNCHECKED], message, warnings: Vec::new() };
        if decision != Decision::Warn {
            return outcome;
        }
        outcome.warnings.push(outcome.message.clone());
        // A deletion that nobody checked is a risky one. It fails open, so a failure here changes nothing.
        if let (Change::Delete { .. }, Ok(Some(claim))) = (&request.change, facts.claim(subject))
            && claim.metadata.uid == request.uid
            && !claim.metadata.is_terminating()
            && self.config.trash_scope_in(namespace) != TrashScope::Off
        {
            let _ = self.keep(review, request, claim, &mut outcome, arrival).await;
        }
        outcome
    }

    async fn keep(
        &self,
        review: &Review,
        request: &Request,
        claim: &Claim,
        outcome: &mut Outcome,
        arrival: Arrival,
    ) -> Result<(), Error> {
        let reason = if outcome.message.is_empty() { "its claim was deleted" } else { &outcome.message };
        let options = KeepOptions {
            dry_run: review.dry_run,
            ..KeepOptions::configured(&self.config, &request.user.name, reason)
        };
        let lines = match trash::keep(&self.reader.cluster.until(arrival.answer_by()), claim, &options).await? {
            Kept::Needless => return Ok(()),
            Kept::No(why) => vec![wording::warning(&wording::keep_failed(&request.subject, &why))],
            Kept::Yes { volume, until } => {
                if !review.dry_run {
                    self.report.metrics.count_trash("keep");
                }
                wording::kept(&request.subject, &volume, until).into()
            }
        };
        let said = [std::mem::take(&mut outcome.message)].into_iter().chain(lines.first().cloned());
        outcome.message = said.filter(|part| !part.is_empty()).collect::<Vec<_>>().join("; ");
        outcome.warnings.extend(lines);
        Ok(())
    }
}
