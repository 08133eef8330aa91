//! What a review does to the trash. Deleting a claim keeps its disk, and deleting a kept volume destroys its disk.

use futures::{StreamExt, stream};
use itertools::Itertools;
use serde_json::json;

use super::Admission;
use super::validate::{Outcome, Pending};
use crate::cluster::{Cluster, Error};
use crate::model::meta::StringMap;
use crate::model::text::few;
use crate::model::{Claim, Decision, Entry, Kind, Mode, Ref, Volume};
use crate::policy::restore::automatic;
use crate::policy::trash::Occasion;
use crate::policy::trash::fate::{self, Disk, Fate, Loss};
use crate::policy::trash::lifecycle::{Event, Next, Write};
use crate::policy::{Facts, Verdict, wording};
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
        let (given_up, is_by_deployer) = (verdict.given_up(), verdict.is_by_deployer);
        verdict.set_disks(disks.into_iter().flatten().map(|disk| Disk { given_up, is_by_deployer, ..disk }).collect());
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
        let kept = trash.keep(&mut disks, reason).await;
        automatic::foretell(&mut disks, request.deletes(Kind::Namespace), &pending.facts, &self.server.config);
        verdict.set_disks(disks);
        kept.err().inspect(|error| tracing::warn!("{error}"))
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
        } else if let Some(volume) = verdict.kept_volume() {
            match self.destroy_with_volume(pending, verdict, volume).await {
                Ok((line, is_destroyed)) => {
                    outcome.destroys_kept_disk = is_destroyed;
                    line.into_iter().collect()
                }
                // The volume has changed, so the API server asks again.
                Err(error) if error.is_stale() => Vec::new(),
                Err(error) if may_refuse => {
                    return outcome.refuse(wording::release_failed(volume, &error.to_string(), true));
                }
                Err(error) => {
                    outcome.warn();
                    vec![wording::release_failed(volume, &error.to_string(), false)]
                }
            }
        } else {
            // What a cascade could not keep in time is kept at each claim's own review, or else held by the backstop.
            self.hand_down_scope(&cluster, verdict, pending.dry_run).await
        };
        let said = [std::mem::take(&mut outcome.message)].into_iter().chain(lines.first().cloned());
        outcome.message = said.filter(|part| !part.is_empty()).join("; ");
        outcome.warnings.extend(lines.iter().map(|line| wording::warning(line)));
    }

    /// Gives a kept volume that is being deleted its reclaim policy back, so that its disk is not left billed with no
    /// object. Returns a warning for the user, and whether the disk is destroyed.
    async fn destroy_with_volume(
        &self,
        pending: &Pending<'_>,
        verdict: &Verdict,
        volume: &Volume,
    ) -> Result<(Option<String>, bool), Error> {
        let (request, name) = (pending.request, &volume.metadata.name);
        let reader = self.reader_for(request, pending.arrival.answer_by());
        let trash = Trash { reader: &reader, ..self.server.trash(&request.user.name, Cause::Review) };
        let deciding = Trash { reader: &reader.with(reader.cluster.with_half_the_time()), ..trash };
        Ok(match deciding.decide(volume, Event::VolumeDeleted(request, verdict)).await? {
            Next::Write(write, step) => {
                if !pending.dry_run {
                    trash.write(volume, &write, step).await?;
                }
                if write == Write::Undo {
                    return Ok((Some(format!("[trash] the backstop holds volume {name} when its claim goes")), false));
                }
                let when = if volume.is_released() { "" } else { " when its claim goes" };
                let line = match Entry::of(volume).is_some_and(|entry| entry.record.finalizers.is_empty()) {
                    true => format!(
                        "[trash] volume {name} has no provisioner's finalizer, so its disk may be left behind; only `holdfast trash purge` is sure to destroy one"
                    ),
                    false => format!("[trash] volume {name} leaves the trash, and its disk is destroyed{when}"),
                };
                (Some(line), true)
            }
            Next::Shared(others) => {
                let others = few(others);
                (
                    Some(format!(
                        "[trash] only the object {name} goes; its disk stays, as it is also that of {others}"
                    )),
                    false,
                )
            }
            Next::Refuse(why) => (Some(wording::release_failed(volume, &why, false)), false),
            _ => (None, false),
        })
    }

    /// Copies a deleted workload's trash scope to its claims, which an uninstall deletes next. Returns a warning if
    /// that failed.
    async fn hand_down_scope(&self, cluster: &Cluster, verdict: &Verdict, dry_run: bool) -> Vec<String> {
        let notes = verdict.notes.iter().filter(|_| !dry_run);
        let annotate = async |(claim, notes): &(Claim, StringMap)| {
            cluster.annotate(&claim.to_ref(), &claim.metadata.uid, json!(notes)).await
        };
        let writes: Vec<_> = notes.map(annotate).collect();
        let results: Vec<_> = stream::iter(writes).buffer_unordered(8).collect().await;
        let failed = results.into_iter().filter_map(Result::err).filter(|error| !error.is_stale());
        failed.take(1).map(|error| format!("[trash] its claims lose this workload's trash scope: {error}")).collect()
    }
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
