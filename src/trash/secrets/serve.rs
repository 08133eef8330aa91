//! The server's part in a restore: it puts a disk's Secrets back, in the namespace that they came from.

use itertools::Itertools;
use serde_json::json;

use super::{Copies, Inventory, NOT_KEPT, Wanted};
use crate::cluster::{Error, Problem};
use crate::model::secret::Secret;
use crate::model::text::clip;
use crate::model::{Claim, Entry, Ref, keys};
use crate::policy::restore::{SecretAction, SecretStep, Source, WhyLeft};
use crate::report::Event;
use crate::report::audit::AuditRecord;
use crate::trash::{self, Server, Trash};

const OUTCOME_BYTES: usize = 4096;

impl Trash<'_> {
    /// Puts back the Secrets of a disk that is about to be bound to this claim. It does nothing for a command, which
    /// has Secrets in its own plan.
    pub(in crate::trash) async fn serve_secrets_of(self, source: &Source, claim: &Claim) -> Result<(), Error> {
        let Some(server) = self.server().filter(|_| self.config.trash.secrets) else { return Ok(()) };
        let (copies, namespace) = (Copies::of_server(&self.reader.cluster), &claim.metadata.namespace);
        let _turn = server.secret_turns.take(namespace).await;
        let listed = copies.list(namespace).await?;
        if listed.iter().all(|kept| !kept.record.links.contains_key(source.volume.disk_name())) {
            return self.note_outcome(claim, &[NOT_KEPT.into()]).await;
        }
        // Of the many claims that can share a Secret, only the first finds anything to do.
        if copies.are_in_place(self, &listed, source.volume.disk_name()).await? {
            return Ok(());
        }
        let inventory = Inventory::read(self, namespace, &listed).await?;
        let bound: Vec<Ref> = inventory.usage.claims.iter().filter(|it| it.is_bound()).map(Claim::to_ref).collect();
        let displaced: Vec<Ref> =
            self.reader.restoring_as(&bound).await?.iter().filter_map(Entry::next_claim).collect();
        let unasked_since = source.record.is_restoring_by_itself().then_some(source.record.kept_at);
        let wanted = Wanted { listed: &listed, namespace, inventory: &inventory, displaced: &displaced, unasked_since };
        let steps = wanted.of_disks(self, copies, &[inventory.restored(source, &claim.to_ref())]).await;
        self.serve_steps(server, claim, steps).await
    }

    /// Puts back the Secrets of a live claim's disk, at a team's request. The Secrets that the team has `named` are put
    /// back even if they may have been rotated.
    pub async fn serve_request(self, wanted: &Wanted<'_>, claim: &Claim, named: &[String]) -> Result<(), Error> {
        let (copies, Some(server)) = (Copies::of_server(&self.reader.cluster), self.server()) else { return Ok(()) };
        let plan = async {
            let own = wanted.inventory.live.iter().filter(|it| it.claim == claim.to_ref()).cloned().collect_vec();
            let mut steps = wanted.of_disks(self, copies, &own).await?;
            steps.retain(|step| named.is_empty() || named.contains(&step.target.name));
            for step in
                steps.iter_mut().filter(|step| !named.is_empty() && matches!(step.action, SecretAction::Leave(_)))
            {
                let secret = (&step.target, step.target.name.as_str());
                if let Some(by_name) = wanted.by_name(self, copies, secret, Some(step.kept.record.kept_at)).await? {
                    *step = by_name;
                }
            }
            Ok(steps)
        };
        self.serve_steps(server, claim, plan.await).await
    }

    /// Takes the steps, and notes their outcome on the claim. An error that no retry would cure does not keep the claim
    /// from binding.
    async fn serve_steps(
        self,
        server: &Server,
        claim: &Claim,
        steps: Result<Vec<SecretStep>, trash::Error>,
    ) -> Result<(), Error> {
        let mut lines = Vec::new();
        for step in lasting(steps, &mut lines)?.into_iter().flatten() {
            lasting(self.serve_step(server, claim, step).await, &mut lines)?
                .into_iter()
                .flatten()
                .for_each(|line| lines.push(line));
        }
        self.note_outcome(claim, &lines).await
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
        let is_left = matches!(step.action, SecretAction::Leave(_));
        let message = match is_left {
            true => format!("Holdfast had to {step}"),
            false if step.writes() && self.put_secret_back(&step).await? => format!("{} has its old data", step.target),
            false => return Ok(Vec::new()),
        };
        if !is_left {
            server.report.audit.write(&AuditRecord {
                rules: vec!["restore-secret".into()],
                claims: vec![claim.to_ref().qualified()],
                message: format!("{}: its copy is put back", step.target).into(),
                ..AuditRecord::new("TRASH", &step.target, server.actor(self.user))
            });
        }
        server.report.events.record(&Event {
            object: &claim.to_ref(),
            uid: &claim.metadata.uid,
            reason: if is_left { "SecretLeft" } else { "SecretRestored" },
            is_warning: is_left,
            user: "",
            message: &message,
            window: std::time::Duration::from_secs(1),
        });
        Ok(if is_left { vec![message] } else { step.readers.iter().map(SecretStep::restart_advice).collect() })
    }

    async fn note_outcome(self, claim: &Claim, lines: &[String]) -> Result<(), Error> {
        let outcome = (!lines.is_empty()).then(|| clip(&lines.join("\n"), OUTCOME_BYTES).into_owned());
        let is_asked = claim.metadata.annotation(keys::RESTORE_SECRETS).is_some();
        if is_asked || outcome.is_some() {
            let note = json!({keys::SECRETS_OUTCOME: outcome, keys::RESTORE_SECRETS: null});
            self.reader.cluster.annotate(&claim.to_ref(), &claim.metadata.uid, note).await?;
        }
        Ok(())
    }
}

/// Passes on an error that a retry may cure, and turns any other into a line for the user.
fn lasting<T>(result: Result<T, trash::Error>, lines: &mut Vec<String>) -> Result<Option<T>, Error> {
    match result {
        Err(trash::Error::Cluster(error))
            if error.is_stale() || error.problem.is_transient() || matches!(error.problem, Problem::Timeout) =>
        {
            Err(error)
        }
        result => Ok(result.map_err(|error| lines.push(format!("A Secret was not restored: {error}."))).ok()),
    }
}
