//! What a review does to the trash. It keeps disks and destroys none, since the request may still fail.

use std::sync::Arc;

use futures::{StreamExt, stream};
use itertools::Itertools;
use serde_json::{Value, json};

use super::Admission;
use super::validate::{Outcome, Pending};
use crate::cluster::{Cluster, Error};
use crate::facts::Reader;
use crate::model::entry::State;
use crate::model::text::few;
use crate::model::{Claim, Decision, Entry, Kind, Meta, Mode, Ref, Volume};
use crate::policy::restore::automatic::Returns;
use crate::policy::trash::Occasion;
use crate::policy::trash::belonging::Belonging;
use crate::policy::trash::fate::{self, Disk, Fate, Loss};
use crate::policy::trash::lifecycle::{Event, Next};
use crate::policy::{Facts, Need, Object, Verdict, each, wording};
use crate::trash::{Cause, Trash};

/// The name under which a failure of the trash appears among the rules.
const TRASH: &str = "trash";

impl Admission {
    /// Decides the fate of each disk that the request affects, and writes a trash record for those that are kept.
    /// Returns the error, if a write failed.
    pub(super) async fn keep_disks(
        &self,
        pending: &mut Pending<'_>,
        verdict: &mut Verdict,
        occasion: Occasion,
        decision: Decision,
        reason: &str,
    ) -> Option<Error> {
        let request = pending.request;
        let reader = self.reader_for(request, pending.arrival.answer_by());
        let within_half_the_time = reader.with(reader.cluster.with_half_the_time());
        let claims = std::mem::take(&mut verdict.claims);
        let disks_at = |occasion: Occasion| {
            let claims = &claims;
            move |facts: &Facts| fate::disks_of(facts, claims, occasion, &self.server.config, self.now())
        };
        let (mut disks, has_failed) =
            within_half_the_time.answer_despite_errors(&mut pending.facts, disks_at(occasion)).await;
        // A label that could not be read may have asked for a keep.
        if has_failed && request.deletes(Kind::Claim) && decision != Decision::Deny {
            (disks, _) = within_half_the_time
                .answer_despite_errors(&mut pending.facts, disks_at(Occasion::ForcedDeletion))
                .await;
        }
        let (given_up, is_by_deployer, is_typed) = (verdict.given_up(), verdict.is_by_deployer, verdict.is_typed);
        verdict.set_disks(
            disks.into_iter().flatten().map(|disk| Disk { given_up, is_by_deployer, is_typed, ..disk }).collect(),
        );
        if !request.may_delete_claims() {
            return None;
        }
        let trash = Trash { reader: &reader, ..self.server.trash(&request.user.name, Cause::Review) };
        let is_refused = |verdict: &Verdict| decision.max(verdict.decision()) == Decision::Deny;
        if pending.dry_run || is_refused(verdict) || verdict.rests_on_keep() {
            let mut disks = std::mem::take(&mut verdict.disks);
            for disks in disks.chunk_by_mut(|a, b| a.claim.metadata.namespace == b.claim.metadata.namespace) {
                trash.apply_cap(disks).await;
            }
            verdict.set_disks(disks);
        }
        if pending.dry_run || is_refused(verdict) {
            return None;
        }
        let reason = if reason.is_empty() { &usual_reason(&request.subject) } else { reason };
        let mut disks = std::mem::take(&mut verdict.disks);
        self.find_belongings(&reader, pending, &mut disks).await;
        let kept = trash.keep(&mut disks, reason).await;
        // A controller reads no warning.
        if !request.user.is_control_plane() {
            promise_returns(trash, pending, &mut disks).await;
        }
        verdict.set_disks(disks);
        kept.err().inspect(|error| tracing::warn!("{error}"))
    }

    /// Works out each disk's application and group, for its record. If that fails, the disk is kept without them.
    async fn find_belongings(&self, reader: &Reader, pending: &mut Pending<'_>, disks: &mut [Disk]) {
        let is_follow_up = pending.request.user.is_control_plane();
        let due: Vec<usize> = disks.iter().positions(|disk| Belonging::is_due(disk, is_follow_up)).collect();
        let claims: Vec<&Claim> = due.iter().map(|index| &disks[*index].claim).collect();
        let question = |facts: &Facts| Belonging::of(facts, &claims, &self.server.config, self.now());
        let hurried = reader.with(reader.cluster.with_half_the_time());
        let (found, _) = hurried.answer_despite_errors(&mut pending.facts, question).await;
        for (index, belonging) in due.into_iter().zip(found.into_iter().flatten()) {
            disks[index].belonging = Some(belonging);
        }
        fate::align_groups(disks);
    }

    /// Finishes a request that the rules allow, and adds the warnings about its disks. In `enforce` mode it refuses the
    /// request after all if a disk could not be kept.
    pub(super) async fn finish_allowing(
        &self,
        pending: &Pending<'_>,
        verdict: &mut Verdict,
        failure: Option<Error>,
        outcome: &mut Outcome,
    ) {
        let request = pending.request;
        let cluster = self.reader_for(request, pending.arrival.answer_by()).cluster;
        let may_refuse = verdict.mode == Mode::Enforce && !verdict.in_terminating_namespace && outcome.is_checked();
        let lines = if request.deletes(Kind::Claim) {
            if let Some(error) = failure {
                if may_refuse {
                    return outcome.refuse(wording::keep_failed(&request.subject, &error.to_string()));
                }
                verdict
                    .disks
                    .iter_mut()
                    .for_each(|disk| disk.set_fate(Fate::Destroyed(Loss::Failed(error.to_string()))));
            }
            if let [Disk { fate: Fate::Destroyed(loss), .. }] = verdict.disks.as_slice()
                && let Some(reason) = loss.miss()
            {
                self.server.report.metrics.count_missed_keep(reason, !pending.dry_run);
                outcome.warn();
            }
            verdict.disk_warnings(self.now())
        } else if let Some(entry) = verdict.volume.as_ref().and_then(Entry::keeping) {
            let is_held = entry.state == State::Held || self.leave_to_backstop(pending, &entry.volume).await;
            vec![wording::kept_volume_deleted(&entry.volume.metadata.name, is_held)]
        } else {
            // What a cascade could not keep in time is kept at each claim's own review, or else held by the backstop.
            let handed_down = hand_labels_down(&cluster, verdict, pending.dry_run).await;
            leave_notes(&cluster, verdict, pending.dry_run).await.into_iter().chain(handed_down).collect()
        };
        let said = [std::mem::take(&mut outcome.message)].into_iter().chain(lines.first().cloned());
        outcome.message = said.filter(|part| !part.is_empty()).join("; ");
        outcome.warnings.extend(lines);
    }

    /// Returns whether the backstop now holds a kept volume that is being deleted.
    async fn leave_to_backstop(&self, pending: &Pending<'_>, volume: &Volume) -> bool {
        let reader = self.reader_for(pending.request, pending.arrival.answer_by());
        let trash = Trash { reader: &reader, ..self.server.trash(&pending.request.user.name, Cause::Review) };
        match pending.dry_run {
            true => matches!(trash.decide(volume, Event::Delete).await, Ok(Next::Write(..))),
            false => trash.apply_afresh(volume, Event::Delete).await.is_ok_and(|it| it.is_covered()),
        }
    }
}

/// Leaves a deleted workload's note on its claims, which an uninstall deletes next. Returns a warning if that failed.
async fn leave_notes(cluster: &Cluster, verdict: &Verdict, dry_run: bool) -> Option<String> {
    let notes = verdict.notes.iter().filter(|_| !dry_run);
    let patches = notes.map(|(claim, note)| (&claim.metadata, json!({"annotations": note.annotations()})));
    let error = patch_claims(cluster, patches.collect()).await?;
    Some(format!("[trash] some of its claims lose its trash scope and its group: {error}"))
}

/// Gives an orphaned workload's claims its labels. Returns a warning that says so, or that this failed.
async fn hand_labels_down(cluster: &Cluster, verdict: &Verdict, dry_run: bool) -> Option<String> {
    let labels =
        few(verdict.heirs.iter().flat_map(|(_, labels)| labels).unique().map(|(key, value)| format!("{key}={value}")));
    let patches = verdict.heirs.iter().filter(|_| !dry_run).map(|(claim, labels)| (claim, json!({"labels": labels})));
    match patch_claims(cluster, patches.collect()).await {
        Some(error) => Some(format!("[protected] some of its claims lose {labels}: {error}")),
        None => {
            (!verdict.heirs.is_empty()).then(|| format!("[protected] its claims are labelled {labels} in its place"))
        }
    }
}

/// Patches the metadata of each claim that has not gone or been made again, and returns the first error.
async fn patch_claims(cluster: &Cluster, patches: Vec<(&Meta, Value)>) -> Option<Error> {
    let write = async |(claim, mut metadata): (&Meta, Value)| {
        metadata["uid"] = json!(claim.uid);
        cluster.merge(&claim.to_ref(Kind::Claim), json!({"metadata": metadata}), false).await
    };
    let results: Vec<_> = stream::iter(patches).map(write).buffer_unordered(8).boxed().collect().await;
    results.into_iter().filter_map(Result::err).find(|error| !error.is_stale())
}

/// Notes on each disk that has been kept whether it would come back by itself.
async fn promise_returns(trash: Trash<'_>, pending: &mut Pending<'_>, disks: &mut [Disk]) {
    let kept = |disk: &Disk| Entry::of(disk.volume.as_ref()?).map(|entry| Arc::new(entry.abridged()));
    let entries: Vec<Option<Arc<Entry>>> = disks.iter().map(kept).collect();
    // Each is the last disk of its name.
    for entry in entries.iter().flatten() {
        pending.facts.learn(Need::Kept(entry.claim()), vec![Object::Entry(entry.clone())]);
    }
    let deletes_namespace = pending.request.deletes(Kind::Namespace);
    let question = |facts: &Facts| {
        let returns = Returns::new(facts, trash.context(None)).if_namespace_goes(deletes_namespace);
        each(entries.iter().map(|entry| entry.as_ref().map(|entry| returns.after_revert(entry)).transpose()))
    };
    let (answers, _) = trash.reader.answer_despite_errors(&mut pending.facts, question).await;
    disks.iter_mut().zip(answers.into_iter().flatten()).for_each(|(disk, answer)| disk.comes_back = answer);
}

impl Outcome {
    fn refuse(&mut self, message: String) {
        self.rules.insert(0, TRASH);
        (self.decision, self.if_enforced, self.message) = (Decision::Deny, Decision::Deny, message);
        self.warnings.clear();
    }

    fn warn(&mut self) {
        self.rules.push(TRASH);
        (self.decision, self.if_enforced) = (Decision::Warn, self.if_enforced.max(Decision::Warn));
    }
}

fn usual_reason(subject: &Ref) -> String {
    match subject.kind {
        Kind::StatefulSet => format!("its claim went by the retention policy of {subject}"),
        Kind::Custom(_) | Kind::Definition => format!("its {subject} was deleted"),
        kind => format!("its {} was deleted", kind.noun()),
    }
}
