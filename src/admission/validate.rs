//! `/validate`: judge, keep what must be kept, answer.

use futures::future::try_join_all;
use tracing::{Instrument, Level, Span};

use super::{Admission, Arrival, Response, Review};
use crate::cluster::{Error, Problem, Query};
use crate::model::text::printable;
use crate::model::workload::possible_sets;
use crate::model::{Decision, Kind, Mode, PartialObject, Ref, keys};
use crate::policy::trash::Occasion;
use crate::policy::{self, Change, Facts, Request, Verdict, approval, wording};

const UNCHECKED: &str = "unchecked";

/// What is answered and recorded.
#[derive(Default)]
pub(super) struct Outcome {
    pub mode: Mode,
    pub decision: Decision,
    pub if_enforced: Decision,
    /// The rules that objected, the deciding one first.
    pub rules: Vec<&'static str>,
    pub message: String,
    pub warnings: Vec<String>,
}

/// A review on its way to an answer.
pub(super) struct Pending<'a> {
    pub request: &'a Request,
    pub dry_run: bool,
    pub arrival: Arrival,
    pub facts: Facts,
}

impl Admission {
    /// Answers a review at `/validate`.
    pub async fn validate(&self, review: Review, arrival: Arrival) -> Response {
        let Some(request) = &review.request else { return Response::allow(review.uid) };
        let mut pending = Pending { request, dry_run: review.dry_run, arrival, facts: Facts::default() };
        // Most reviews are of a harmless new pod, about which nothing is logged, so a span would be wasted.
        let is_new_pod = matches!(request.change, Change::CreatePod { .. });
        let mut span = if is_new_pod && !tracing::enabled!(Level::DEBUG) { Span::none() } else { review.span() };
        let judged = self.judge(request, &mut pending.facts, arrival).instrument(span.clone()).await;
        if span.is_none() && !judged.as_ref().is_ok_and(|verdict| verdict.findings.is_empty()) {
            span = review.span();
        }
        self.conclude(&review, &mut pending, judged).instrument(span).await
    }

    async fn conclude(&self, review: &Review, pending: &mut Pending<'_>, judged: Result<Verdict, Error>) -> Response {
        let Pending { request, arrival, .. } = *pending;
        let (mut outcome, verdict) = match judged {
            Ok(verdict) => self.carry_out(pending, verdict).await,
            Err(error) => Box::pin(self.fail(pending, &error)).await,
        };
        if outcome.decision != Decision::Deny && !review.dry_run && verdict.event_target.is_some() {
            outcome.warnings.extend(Box::pin(self.keep_secrets_of(request, &verdict, arrival)).await);
        }
        let change =
            review.edit.record_change.as_ref().filter(|_| outcome.decision != Decision::Deny && !review.dry_run);
        let is_recorded = match change {
            Some(change) => Box::pin(self.record_trash_step(request, change, arrival)).await,
            None => false,
        };
        if !is_recorded || !outcome.rules.is_empty() {
            self.record(review, request, &outcome, &verdict, arrival);
        }
        if !review.dry_run {
            self.annotate_later(request, &outcome, &verdict);
        }

        let mut response = match (outcome.decision, outcome.rules.first()) {
            (Decision::Deny, Some(rule)) => Response::deny(review.uid.clone(), rule, &printable(&outcome.message)),
            _ => Response::allow(review.uid.clone()),
        };
        if !outcome.message.is_empty() {
            let notes = [("decision", outcome.decision.to_string()), ("rules", outcome.rules.join(","))];
            response.audit_annotations.extend(notes.into_iter().chain([("message", outcome.message)]));
        }
        response.warnings = wording::in_one_line(outcome.warnings);
        response
    }

    pub(super) async fn judge(&self, request: &Request, facts: &mut Facts, arrival: Arrival) -> Result<Verdict, Error> {
        let reader = self.reader_for(request, arrival.judge_by());
        reader.answer(facts, |facts| policy::judge(request, facts, &self.server.config, reader.cluster.now())).await
    }

    /// Keeps the disks, and only then words the answer, so that it says what was really done.
    async fn carry_out(&self, pending: &mut Pending<'_>, mut verdict: Verdict) -> (Outcome, Verdict) {
        if verdict.findings.is_empty() && verdict.event_target.is_none() {
            return (Outcome::of(&verdict), verdict);
        }
        let reason = match pending.request.subject.kind {
            Kind::Claim => verdict.summary(),
            _ => String::new(),
        };
        let (occasion, decision) = (verdict.occasion(), verdict.decision());
        let failure = Box::pin(self.keep_disks(pending, &mut verdict, occasion, decision, &reason)).await;
        let mut outcome = Outcome { message: verdict.summary(), ..Outcome::of(&verdict) };
        if outcome.decision != Decision::Deny {
            outcome.warnings = verdict.warnings(self.now());
            Box::pin(self.finish_allowing(pending, &mut verdict, failure, &mut outcome)).await;
        }
        (outcome, verdict)
    }

    /// Answers by the failure policy, after a read failed or time ran out. Nobody knows what such a deletion does,
    /// so it counts as a forced one.
    async fn fail(&self, pending: &mut Pending<'_>, error: &Error) -> (Outcome, Verdict) {
        let Pending { request, arrival, ref facts, .. } = *pending;
        let (subject, mut cause) = (&request.subject, error.to_string());
        tracing::warn!("{error}");
        let namespace = facts.namespace(request.namespace()).ok().flatten();
        let mode = arrival
            .presumed_mode
            .filter(|_| namespace.is_none())
            .unwrap_or_else(|| self.server.config.mode_in(namespace));
        let mut verdict = Verdict::allowing(request, mode);
        verdict.in_terminating_namespace = namespace.is_some_and(|namespace| namespace.metadata.is_terminating());
        if let Some(live) = facts.meta(subject).ok().flatten().filter(|live| live.uid == request.uid) {
            verdict.identify_deployer(request, live, &self.server.config);
            let approval = approval::check(live, self.now());
            (verdict.waiver, verdict.invalid_approval) = (approval.clone().ok().flatten(), approval.err());
            let claims = match subject.kind {
                Kind::Namespace => facts.claims_in(&subject.name).unwrap_or_default(),
                _ => facts.claim(subject).ok().flatten().into_iter().collect(),
            };
            let is_deleting = request.may_delete_claims() && !live.is_terminating();
            verdict.claims = claims.into_iter().filter(|_| is_deleting).cloned().collect();
            let volume = facts.volume(&subject.name).ok().flatten().filter(|_| request.deletes(Kind::Volume));
            verdict.volume = volume.cloned();
        }

        // Trying again does not help with an object that cannot be decoded, so an approval lets the deletion through.
        // The protect label still wins over the approval.
        let is_protected = request.hints.protected || namespace.is_none_or(|found| found.metadata.is_protected());
        let mut is_waived =
            matches!(error.problem, Problem::UndecodableItem(_)) && verdict.is_approved() && !is_protected;
        if is_waived {
            let protected = self.protected_workloads(request, arrival).await;
            is_waived = protected.as_ref().is_ok_and(Vec::is_empty);
            if let Some(workload) = protected.unwrap_or_default().first() {
                cause += &format!(", and no approval counts while {workload} is labelled {}=true", keys::PROTECT);
            }
        }
        let refuses = |mode: Mode| {
            request.fails_closed(&self.server.config, mode) && !verdict.in_terminating_namespace && !is_waived
        };
        let if_enforced = if refuses(Mode::Enforce) { Decision::Deny } else { Decision::Warn };
        let decision = if refuses(mode) { Decision::Deny } else { mode.cap(Decision::Warn) };
        let message = wording::unchecked_warning(subject, &cause);
        let occasion = if subject.kind == Kind::Claim && decision != Decision::Deny {
            Occasion::ForcedDeletion
        } else {
            Occasion::Deletion
        };
        let failure = self.keep_disks(pending, &mut verdict, occasion, decision, &message).await;

        let mut outcome =
            Outcome { mode, decision, if_enforced, rules: vec![UNCHECKED], message, ..Outcome::default() };
        if decision == Decision::Deny {
            outcome.message = verdict.unchecked_refusal(&cause);
        } else {
            outcome.warnings.extend((decision == Decision::Warn).then(|| outcome.message.clone()));
            self.finish_allowing(pending, &mut verdict, failure, &mut outcome).await;
        }
        (outcome, verdict)
    }

    /// The protected workloads that the request's subject may belong to, going by their metadata alone.
    async fn protected_workloads(&self, request: &Request, arrival: Arrival) -> Result<Vec<Ref>, Error> {
        let (cluster, subject) = (&self.reader_for(request, arrival.answer_by()).cluster, &request.subject);
        let list = async |kind: Kind| {
            let query = Query::new(kind, &subject.namespace).labels(format!("{}=true", keys::PROTECT)).metadata_only();
            let may_own = |name: &str| kind != Kind::StatefulSet || possible_sets(&subject.name).any(|set| set == name);
            let pick = |PartialObject { metadata }| may_own(&metadata.name).then(|| metadata.to_ref(kind));
            cluster.list(&query, pick).await
        };
        let kinds = self.known_kinds().iter().copied().chain([Kind::StatefulSet]);
        Ok(try_join_all(kinds.map(list)).await?.concat())
    }
}

impl Outcome {
    fn of(verdict: &Verdict) -> Self {
        let rules = verdict.rules().iter().map(|rule| rule.as_str()).collect();
        Self {
            mode: verdict.mode,
            decision: verdict.decision(),
            if_enforced: verdict.if_enforced(),
            rules,
            ..Self::default()
        }
    }

    /// Whether the rules could be checked. If not, the failure policy has decided, and nothing else may refuse.
    pub fn is_checked(&self) -> bool {
        !self.rules.contains(&UNCHECKED)
    }
}
