//! Reads the Secrets that an administrator's restore is about, for the planner to choose among.

use std::collections::BTreeSet;

use anyhow::anyhow;
use itertools::Itertools;

use super::Args;
use crate::cli::Result;
use crate::cli::output::note;
use crate::model::secret::KeptSecret;
use crate::model::{Kind, Ref};
use crate::policy::restore::{SecretAction, SecretStep};
use crate::policy::secrets::Dependent;
use crate::trash::Trash;
use crate::trash::permissions::{self, may};
use crate::trash::restore::Chosen;
use crate::trash::secrets::{Copies, Inventory, Planner};

const ROLE_HINT: &str = "the ClusterRole holdfast-restore-secrets has what restoring a Secret needs";

pub struct Search<'a> {
    pub trash: Trash<'a>,
    pub copies: Copies<'a>,
    pub args: &'a Args,
    pub chosen: &'a Chosen,
    /// The claims, volumes and Secrets that the user has named.
    pub named: &'a [Ref],
}

impl Search<'_> {
    /// Plans what to do about each Secret of the restored disks. `listed` are all the copies in Holdfast's namespace.
    pub async fn steps(&self, listed: &[KeptSecret]) -> Result<Vec<SecretStep>> {
        let of_named = self.named_secrets().map(|secret| secret.namespace.as_str());
        let namespaces: BTreeSet<&str> = listed.iter().map(|kept| &*kept.record.namespace).chain(of_named).collect();
        let mut steps = Vec::new();
        for origin in namespaces {
            let listed = listed.iter().filter(|kept| kept.record.namespace == origin).cloned().collect_vec();
            steps.extend(self.steps_from(origin, &listed).await?);
        }
        let needed = ["get", "create", "patch", "delete"].map(|verb| may(verb, Kind::Secret, ""));
        let written = steps.iter().filter(|step| step.writes());
        for namespace in written.flat_map(|step| [self.copies.home, &step.target.namespace]).unique() {
            permissions::check(self.copies.cluster, namespace, &needed, ROLE_HINT).await?;
        }
        Ok(steps)
    }

    /// Leaves each Secret alone that another disk has come to depend on since these steps were planned.
    pub async fn look_again(&self, listed: &[KeptSecret], steps: &mut [SecretStep]) -> Result {
        let mut overwrites =
            steps.iter_mut().filter(|it| matches!(it.action, SecretAction::Overwrite(_))).collect_vec();
        if overwrites.is_empty() {
            return Ok(());
        }
        for now in self.steps(listed).await?.into_iter().filter(|it| matches!(it.action, SecretAction::Leave(_))) {
            let is_same =
                |step: &&mut &mut SecretStep| step.target == now.target && step.kept.copy.name == now.kept.copy.name;
            if let Some(step) = overwrites.iter_mut().find(is_same) {
                note(&format!("note: the plan has changed: {now}"));
                **step = now;
            }
        }
        Ok(())
    }

    fn named_secrets(&self) -> impl Iterator<Item = &Ref> {
        self.named.iter().filter(|object| object.kind == Kind::Secret)
    }

    async fn steps_from(&self, origin: &str, listed: &[KeptSecret]) -> Result<Vec<SecretStep>> {
        let Self { trash, copies, args, chosen, .. } = *self;
        let namespace = args.to_namespace.as_deref().unwrap_or(origin);
        let inventory = Inventory::read(trash, namespace, listed).await?;
        let displaced = chosen.keys().cloned().collect_vec();
        let planner = Planner { listed, namespace, inventory: &inventory, displaced: &displaced, unasked_since: None };

        let of_disks = chosen.iter().filter(|(target, _)| target.namespace == namespace);
        let mut disks = of_disks.map(|(target, source)| inventory.restored(source, target)).collect_vec();
        let is_chosen = |step: &SecretStep| step.needed_by.iter().any(|it| chosen.contains_key(&it.claim));
        disks.extend(inventory.live.iter().filter(|live| self.means(&inventory, live, listed)).cloned());
        let mut steps = planner.of_disks(trash, copies, &disks).await?;
        steps.retain(|step| step.action != SecretAction::Nothing || is_chosen(step));

        let since = args.selection.since.map(|since| since.at(copies.cluster.now()));
        for secret in self.named_secrets().filter(|secret| secret.namespace == origin) {
            let name = args.new_name.as_deref().unwrap_or(&secret.name);
            let step = planner.by_name(trash, copies, (secret, name), since).await?;
            let step =
                step.ok_or_else(|| anyhow!("no copy of {secret} in {origin} is kept; `holdfast trash` lists them"))?;
            steps.retain(|other| other.target != step.target);
            steps.push(step);
        }
        Ok(steps)
    }

    /// Whether the command line selects this disk, whose claim is live: it was never deleted, or has been restored
    /// already.
    fn means(&self, inventory: &Inventory, live: &Dependent, listed: &[KeptSecret]) -> bool {
        let (selection, now) = (&self.args.selection, self.copies.cluster.now());
        let claim = inventory.usage.claims.iter().find(|claim| claim.to_ref() == live.claim);
        let Some(claim) = claim.filter(|_| !self.chosen.contains_key(&live.claim)) else { return false };
        let mut links = listed.iter().filter_map(|kept| kept.record.links.get(&live.disk));
        let is_selected =
            selection.selects(&claim.metadata.labels) && links.any(|link| selection.is_recent(link.at, now));
        let is_named =
            [claim.to_ref(), Kind::Volume.global(&claim.spec.volume_name)].iter().any(|it| self.named.contains(it));
        (self.args.all && is_selected) || is_named
    }
}
