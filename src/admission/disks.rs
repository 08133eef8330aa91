//! What a review does to the trash: keeps the disks of deleted claims, and lets go of a deleted volume's.

use futures::{StreamExt, stream};
use serde::de::IgnoredAny;
use serde_json::json;

use super::Admission;
use super::validate::{Outcome, Pending};
use crate::cluster::{Cluster, Error};
use crate::model::text::few;
use crate::model::units::show_time;
use crate::model::{Decision, Kind, Mode, Record, Ref, Volume, keys};
use crate::policy::fate::{self, Disk, Fate, Loss, Risk};
use crate::policy::upkeep::TrashStep;
use crate::policy::{Facts, Verdict, wording};
use crate::trash::{self, KeepOptions, Occasion, sharing, store};

/// The name under which a failure of the trash appears among the rules.
const TRASH: &str = "trash";
/// How often a cascade's keeps are tried after the answer. Each claim's own deletion is one more try.
const LATER_ROUNDS: usize = 3;

impl Admission {
    /// Works out the fate of the verdict's disks, and writes the records that are due. Returns what stopped that.
    pub(super) async fn keep_disks(
        &self,
        pending: &mut Pending<'_>,
        verdict: &mut Verdict,
        risk: Risk,
        decision: Decision,
        reason: &str,
    ) -> Option<Error> {
        let request = pending.request;
        let reader = self.reader_for(request, pending.arrival.answer_by());
        let hurried = reader.with(reader.cluster.with_half_the_time());
        let claims = std::mem::take(&mut verdict.claims);
        let disks_at = |risk: Risk| {
            let claims = &claims;
            move |facts: &Facts| fate::disks_of(facts, claims, risk, &self.config, self.now())
        };
        let (mut disks, unread) = hurried.answer_despite_errors(&mut pending.facts, disks_at(risk)).await;
        // A label that could not be read may have asked for a keep.
        if unread.is_some() && request.deletes(Kind::Claim) {
            (disks, _) = hurried.answer_despite_errors(&mut pending.facts, disks_at(Risk::Risky)).await;
        }
        verdict.disks = disks.unwrap_or_default();

        let occasion = match decision {
            Decision::Deny if request.deletes(Kind::Claim) && verdict.mode.acts() => Occasion::Refusal,
            Decision::Allow | Decision::Warn if request.may_delete_claims() => Occasion::Deletion,
            _ => return None,
        };
        // In a terminating namespace no keep is undone, so one that is on record needs no second write.
        let needs_write = |disk: &Disk| match disk.volume.as_ref().and_then(Record::active) {
            Some(record) => verdict.mode.acts() && (record.ahead || !verdict.in_terminating_namespace),
            None => true,
        };
        let reason = if reason.is_empty() { &usual_reason(&request.subject) } else { reason };
        let dry_run = pending.dry_run || !verdict.disks.iter().any(needs_write);
        let options = KeepOptions { occasion, by: &request.user.name, reason, config: &self.config.trash, dry_run };
        let before = count_to_keep(&verdict.disks);
        let failure = trash::keep(&reader.cluster, &mut verdict.disks, &options).await.err();
        let lost = verdict.disks.iter().filter(|disk| matches!(disk.fate, Fate::Destroyed(Loss::Full(_)))).count();
        let step = if occasion == Occasion::Refusal { TrashStep::KeepAhead } else { TrashStep::Keep };
        self.report.metrics.count_trash(step, before.saturating_sub(count_to_keep(&verdict.disks) + lost));
        failure.inspect(|error| tracing::warn!("{error}"))
    }

    /// Does the rest of what an allowed request asks of the trash, and tells the user. It refuses after all if a disk
    /// would otherwise be lost in `enforce` mode.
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
                verdict.disks.iter_mut().for_each(|disk| disk.fate = Fate::Destroyed(Loss::Failed(error.to_string())));
            }
            if let [Disk { fate: Fate::Destroyed(loss), .. }] = verdict.disks.as_slice()
                && let Some(reason) = loss.miss()
            {
                self.report.metrics.count_missed_keep(reason, !pending.dry_run);
                outcome.warn();
            }
            verdict.disk_warnings(self.now())
        } else if let Some(volume) = verdict.kept_volume() {
            match self.let_disk_go(&cluster, volume, pending.dry_run).await {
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
            if failure.is_some() {
                self.keep_later(pending, verdict.disks.clone());
            }
            self.hand_down_scope(&cluster, verdict, pending.dry_run).await
        };
        let said = [std::mem::take(&mut outcome.message)].into_iter().chain(lines.first().cloned());
        outcome.message = said.filter(|part| !part.is_empty()).collect::<Vec<_>>().join("; ");
        outcome.warnings.extend(lines.iter().map(|line| wording::warning(line)));
    }

    /// Goes on with a cascade that had more volumes than fit in one review's time. Each claim's own deletion is
    /// reviewed later too, but fails open, and Holdfast may be down by then.
    fn keep_later(&self, pending: &Pending, mut disks: Vec<Disk>) {
        let (cluster, config, report) = (self.reader.cluster.bulk(), self.config.clone(), self.report.clone());
        let (by, reason) = (pending.request.user.name.clone(), usual_reason(&pending.request.subject));
        self.spawn(async move {
            let options = KeepOptions {
                occasion: Occasion::Deletion,
                by: &by,
                reason: &reason,
                config: &config.trash,
                dry_run: false,
            };
            let mut result = Ok(());
            for _ in 0..LATER_ROUNDS {
                disks.retain(|disk| matches!(disk.fate, Fate::ToKeep(_)));
                result = trash::keep(&cluster, &mut disks, &options).await;
                report.metrics.count_trash(
                    TrashStep::Keep,
                    disks.iter().filter(|disk| matches!(disk.fate, Fate::Kept { .. })).count(),
                );
            }
            result
        });
    }

    /// Gives a kept volume its policy and finalizer back before it is deleted, so that its disk goes with it and is
    /// not left billed with no object. Returns what to tell the user, and whether the disk goes.
    async fn let_disk_go(
        &self,
        cluster: &Cluster,
        volume: &Volume,
        dry_run: bool,
    ) -> Result<(Option<String>, bool), Error> {
        let Some(record) = Record::active(volume).filter(|record| record.policy.destroys()) else {
            return Ok((None, false));
        };
        let name = &volume.metadata.name;
        let shared = sharing::others_on_same_disk(&cluster.with_half_the_time(), &[volume], &self.config).await?;
        if let Some(others) = shared.get(name) {
            let line =
                format!("[trash] only the object {name} goes; its disk stays, as it is also that of {}", few(others));
            return Ok((Some(line), false));
        }
        if !dry_run {
            store::put_policy_back(cluster, volume, &record, Some(keys::PURGED_AT)).await?;
        }
        let when = if volume.is_released() { "" } else { " when its claim goes" };
        Ok((Some(format!("[trash] volume {name} leaves the trash, and its disk is destroyed{when}")), true))
    }

    /// Notes a deleted workload's trash scope on its claims. Returns a warning for each that failed.
    async fn hand_down_scope(&self, cluster: &Cluster, verdict: &Verdict, dry_run: bool) -> Vec<String> {
        let Some(inherited) = verdict.inherited_scope.as_ref().filter(|_| !dry_run) else { return Vec::new() };
        let note = json!({keys::WORKLOAD_SCOPE: format!("{} {}", inherited.scope, show_time(self.now()))});
        let writes: Vec<_> = inherited
            .claims
            .iter()
            .map(|(claim, uid)| cluster.annotate::<IgnoredAny>(claim, uid, note.clone()))
            .collect();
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
        Kind::Custom(_) => format!("its {subject} was deleted"),
        kind => format!("its {} was deleted", kind.noun()),
    }
}

fn count_to_keep(disks: &[Disk]) -> usize {
    disks.iter().filter(|disk| matches!(disk.fate, Fate::ToKeep(_))).count()
}
