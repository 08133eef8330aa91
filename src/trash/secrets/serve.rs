//! The server's part in a restore: it puts a disk's Secrets back, in the namespace that they came from.

use std::time::Duration;

use itertools::Itertools;

use super::{Copies, Inventory, NOT_KEPT, Planner};
use crate::cluster::{Error, Problem};
use crate::model::entry::State;
use crate::model::secret::Secret;
use crate::model::text::listed as in_words;
use crate::model::{Claim, Entry, Ref};
use crate::policy::each;
use crate::policy::restore::{SecretAction, SecretStep, Source, WhyLeft};
use crate::policy::secrets::Dependent;
use crate::report::Event;
use crate::report::audit::AuditRecord;
use crate::trash::{self, Server, Trash};

/// A team's command asks about a Secret just after its disk's restore, and that needs no second Event.
const SAME_EVENT: Duration = Duration::from_mins(1);

impl Trash<'_> {
    /// Puts back the Secrets of a disk that is about to be bound to this claim. It does nothing for a command, which
    /// has Secrets in its own plan.
    pub(in crate::trash) async fn serve_secrets_of(self, source: &Source, claim: &Claim) -> Result<(), Error> {
        let Some(server) = self.server().filter(|_| self.config.trash.secrets) else { return Ok(()) };
        let (copies, namespace) = (Copies::of_server(&self.reader.cluster), &claim.metadata.namespace);
        let _turn = server.secret_turns.take(namespace).await;
        let listed = copies.list(namespace).await?;
        // Of the many claims that can share a Secret, only the first finds anything to do.
        if copies.are_in_place(self, &listed, source.volume.disk_name()).await? {
            return Ok(());
        }
        let inventory = Inventory::read(self, namespace, &listed).await?;
        let bound: Vec<Ref> = inventory.usage.claims.iter().filter(|it| it.is_bound()).map(Claim::to_ref).collect();
        // A claim that has just got its own disk back keeps it, and so does not give way.
        let restoring = self.reader.restoring_as(&bound).await?;
        let displaced: Vec<Ref> =
            restoring.iter().filter(|entry| entry.state != State::Returned).filter_map(Entry::next_claim).collect();
        let unasked_since = source.record.is_restoring_by_itself().then_some(source.record.kept_at);
        let planner =
            Planner { listed: &listed, namespace, inventory: &inventory, displaced: &displaced, unasked_since };
        let steps = planner.of_disks(self, copies, &[inventory.restored(source, &claim.to_ref())]).await;
        for step in retry_or_report(server, claim, steps)? {
            retry_or_report(server, claim, self.serve_step(server, claim, step).await)?;
        }
        Ok(())
    }

    /// Puts back the Secrets of these live claims' disks, at a team's request, and returns what is left for the user to
    /// do. If the team has `named` Secrets, only those are put back, even if they may have been rotated.
    pub async fn serve_request(
        self,
        namespace: &str,
        claims: &[String],
        named: &[String],
    ) -> Result<Vec<String>, trash::Error> {
        let Some(server) = self.server().filter(|_| self.config.trash.secrets) else { return Ok(Vec::new()) };
        let (copies, _turn) = (Copies::of_server(&self.reader.cluster), server.secret_turns.take(namespace).await);
        let listed = copies.list(namespace).await?;
        let inventory @ Inventory { usage, .. } = &Inventory::read(self, namespace, &listed).await?;
        let is_asked_for = |claim: &&Claim| claims.contains(&claim.metadata.name) && !claim.metadata.is_terminating();
        let claims = usage.claims.iter().filter(is_asked_for).collect_vec();
        let disks = self.reader.ask(|facts| each(claims.iter().map(|claim| usage.bound_disk(facts, claim)))).await?;
        let has_copy = |it: &Dependent| listed.iter().any(|kept| kept.record.links.contains_key(&it.disk));
        let (disks, without): (Vec<Dependent>, Vec<Dependent>) = disks.into_iter().flatten().partition(has_copy);
        let without = without.into_iter().map(|it| it.claim.name).collect_vec();
        let mut lines =
            Vec::from_iter(without.first().map(|_| format!("For {}: {NOT_KEPT}", in_words("claim", &without))));

        let planner = Planner { listed: &listed, namespace, inventory, displaced: &[], unasked_since: None };
        for mut step in planner.of_disks(self, copies, &disks).await? {
            let (is_named, target) = (named.contains(&step.target.name), step.target.clone());
            let needs_it = |claim: &&&Claim| step.needed_by.iter().any(|it| it.claim == claim.to_ref());
            let Some(claim) = claims.iter().find(needs_it).filter(|_| is_named || named.is_empty()) else { continue };
            if is_named && matches!(step.action, SecretAction::Leave(_)) {
                let since = Some(step.kept.record.kept_at);
                step = planner.by_name(self, copies, (&target, &target.name), since).await?.unwrap_or(step);
            }
            lines.extend(self.serve_step(server, claim, step).await?);
        }
        Ok(lines)
    }

    /// Takes one step, and returns what is left for the user to do.
    async fn serve_step(
        self,
        server: &Server,
        claim: &Claim,
        mut step: SecretStep,
    ) -> Result<Vec<String>, trash::Error> {
        let live = if step.writes() { self.reader.cluster.get::<Secret>(&step.target).await? } else { None };
        if live.is_some_and(|live| live.immutable || live.r#type != step.kept.record.r#type) {
            step.action = SecretAction::Leave(WhyLeft::Immutable);
        }
        if let SecretAction::Leave(_) = step.action {
            let message = format!("Holdfast had to {step}");
            tell(server, claim, true, &message);
            return Ok(vec![message]);
        }
        if step.writes() && self.put_secret_back(&step).await? {
            server.report.log(&AuditRecord {
                rules: vec!["restore-secret".into()],
                claims: vec![claim.to_ref().qualified()],
                message: format!("{}: its copy is put back", step.target).into(),
                ..AuditRecord::new("TRASH", &step.target, server.actor(self.user))
            });
            tell(server, claim, false, &format!("{} has its old data", step.target));
        }
        Ok(step.readers.iter().map(SecretStep::restart_advice).collect())
    }
}

fn tell(server: &Server, claim: &Claim, is_warning: bool, message: &str) {
    let (object, uid) = (&claim.to_ref(), &claim.metadata.uid);
    let reason = if is_warning { "SecretLeft" } else { "SecretRestored" };
    server.report.events.record(&Event { object, uid, reason, is_warning, user: "", message, window: SAME_EVENT });
}

/// Passes on an error that a retry may cure. Any other becomes an Event, and does not keep the claim from binding.
fn retry_or_report<T>(server: &Server, claim: &Claim, result: Result<Vec<T>, trash::Error>) -> Result<Vec<T>, Error> {
    match result {
        Ok(found) => Ok(found),
        Err(trash::Error::Cluster(error))
            if error.is_stale() || error.problem.is_transient() || matches!(error.problem, Problem::Timeout) =>
        {
            Err(error)
        }
        Err(error) => {
            tell(server, claim, true, &format!("a Secret was not restored: {error}"));
            Ok(Vec::new())
        }
    }
}
