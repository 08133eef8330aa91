//! Which Secrets come back with the disks.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::bail;

use super::Args;
use crate::cli::Result;
use crate::cli::output::note;
use crate::model::secret::KeptSecret;
use crate::model::units::show_time;
use crate::model::{Claim, Kind, Ref};
use crate::policy::restore::choice;
use crate::trash::restore::Chosen;
use crate::trash::secrets::{Copies, SecretPlan};

pub struct Search<'a> {
    pub copies: Copies<'a>,
    pub args: &'a Args,
    pub chosen: &'a Chosen,
    /// The Secrets that the user has named.
    pub named: &'a [Ref],
}

impl Search<'_> {
    /// Plans the restore of one copy of each Secret that is meant.
    pub async fn plans(&self, mut found: Vec<KeptSecret>) -> Result<Vec<SecretPlan>> {
        let (selection, now) = (&self.args.selection, self.copies.cluster.now());
        found.retain(|kept| selection.is_recent(kept.record.kept_at, now));
        if let Some(missing) = self.named.iter().find(|secret| found.iter().all(|kept| kept.original() != **secret)) {
            bail!("no copy of {missing} in {} is kept; `holdfast trash` lists them", missing.namespace);
        }
        let of_disks = self.chosen.values().map(|source| source.record.kept_at);
        let times = found.iter().filter(|kept| !kept.record.displaced).map(|kept| kept.record.kept_at).chain(of_disks);
        let latest = choice::latest_deletion(times.collect()).filter(|_| selection.since.is_none());

        let mut by_secret: BTreeMap<Ref, Vec<SecretPlan>> = BTreeMap::new();
        for kept in found {
            let (original, kept_at) = (kept.original(), kept.record.kept_at);
            let is_named = self.named.contains(&original);
            if !is_named && !self.goes_with_its_disks(&kept).await? {
                continue;
            }
            let target =
                Kind::Secret.named(self.args.to_namespace.as_ref().unwrap_or(&original.namespace), &original.name);
            let (is_of_a_chosen_disk, plan) =
                (self.is_of_a_chosen_disk(&kept), SecretPlan::new(self.copies, kept, target).await?);
            let is_earlier = plan.replaces() && !is_of_a_chosen_disk && Some(kept_at) < latest;
            if !is_named && (plan.undoes_an_edit() || is_earlier) {
                leave_out(&plan.kept, "it has been changed since");
                continue;
            }
            let plans = by_secret.entry(original).or_default();
            plans.extend(Some(plan).filter(|plan| plans.iter().all(|other| !other.has_the_data_of(plan))));
        }
        let choose = |(secret, mut plans): (Ref, Vec<SecretPlan>)| {
            // One that has the data which is there now would change nothing.
            let changes = |plan: &SecretPlan| plan.replaces() || !plan.exists();
            let has_change = plans.iter().any(changes) && (self.named.contains(&secret) || selection.since.is_none());
            plans.retain(|plan| changes(plan) || !has_change);
            plans.truncate(if selection.since.is_some() { 1 } else { usize::MAX });
            let describe = |plan: &SecretPlan| {
                format!("--since {}, deleted by {}", show_time(plan.kept.record.kept_at), plan.kept.record.kept_by)
            };
            self.args.confirmation.choose(&secret.to_string(), plans, describe)
        };
        by_secret.into_iter().map(choose).collect()
    }

    fn is_of_a_chosen_disk(&self, kept: &KeptSecret) -> bool {
        let volumes: BTreeSet<&String> = kept.record.disks.values().collect();
        self.chosen.iter().any(|(target, source)| {
            target.name == source.record.claim.name && volumes.contains(&source.volume.metadata.name)
        })
    }

    /// Whether the user means one of its disks, and none of its claims is going to have another.
    async fn goes_with_its_disks(&self, kept: &KeptSecret) -> Result<bool> {
        let is_meant =
            self.is_of_a_chosen_disk(kept) || (self.args.all && self.args.selection.selects(&kept.record.labels));
        if !is_meant || kept.record.displaced {
            return Ok(false);
        }
        let restored: HashMap<String, &str> = self
            .chosen
            .values()
            .map(|source| (source.record.claim.to_ref().qualified(), &*source.volume.metadata.name))
            .collect();
        let mut fits = Vec::new();
        for (claim, volume) in &kept.record.disks {
            let (namespace, name) = claim.split_once('/').unwrap_or_default();
            fits.extend(match restored.get(claim) {
                Some(restored) => Some(restored == volume),
                None => {
                    let live: Option<Claim> = self.copies.cluster.get(&Kind::Claim.named(namespace, name)).await?;
                    live.as_ref().and_then(Claim::volume).map(|live| live == volume)
                }
            });
        }
        if fits.contains(&false) {
            leave_out(kept, "one of its claims has another disk than it had then");
        }
        Ok(!fits.is_empty() && !fits.contains(&false))
    }
}

fn leave_out(kept: &KeptSecret, why: &str) {
    let (secret, at) = (kept.original(), show_time(kept.record.kept_at));
    note(&format!(
        "note: left out the {secret} of {at}, as {why}; for that: holdfast restore {} --since {at}",
        secret.args()
    ));
}
