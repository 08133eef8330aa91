//! Reads what the planner needs to choose Secrets, and puts them back. Like a disk's restore, that can be killed
//! anywhere and run again.

use itertools::Itertools;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{Copies, Inventory, Room};
use crate::model::secret::{KeptSecret, Secret, SecretRecord};
use crate::model::tracking::{move_to_release_in, show_drift_to_flux, untrack};
use crate::model::units::after;
use crate::model::{Claim, Kind, Meta, NamespaceId, Ref};
use crate::policy::restore::{Parties, SecretAction, SecretStep, Source};
use crate::policy::secrets::{Dependent, Relation, Use, Versions};
use crate::policy::{Facts, each};
use crate::trash::{Error, Refusal, Trash};

pub const NOT_KEPT: &str = "No Secret was kept with its disk, as after an outage of Holdfast. If it has a generated \
                            password or key, put the old one back yourself.";

/// Plans what a restore does to the Secrets of one namespace.
pub struct Planner<'a> {
    /// The copies of that namespace's Secrets.
    pub listed: &'a [KeptSecret],
    /// The namespace that they go to, and what is there.
    pub namespace: &'a str,
    pub inventory: &'a Inventory,
    /// The claims that are getting another disk.
    pub displaced: &'a [Ref],
    /// For a restore that nobody asked for: when its disk was deleted.
    pub unasked_since: Option<Timestamp>,
}

impl Inventory {
    /// A source's disk, which comes back as `target`.
    pub fn restored(&self, Source { volume, record, .. }: &Source, target: &Ref) -> Dependent {
        let (disk, claim) = (volume.disk_name().to_owned(), target.clone());
        // A terminating claim's pods may have gone on for days.
        let in_use = self.usage.claims.iter().find(|claim| claim.metadata.uid == record.claim.uid);
        let usage = in_use.map(|claim| self.usage.dependent(claim, &disk).usage).filter(|usage| !usage.is_idle());
        Dependent { disk, claim, usage: usage.unwrap_or(Use::Ended(record.kept_at)) }
    }
}

impl Planner<'_> {
    /// Plans what happens to each Secret that was kept for one of these disks.
    pub async fn of_disks(
        &self,
        trash: Trash<'_>,
        copies: Copies<'_>,
        restored: &[Dependent],
    ) -> Result<Vec<SecretStep>, Error> {
        let is_theirs = |kept: &&KeptSecret| restored.iter().any(|it| kept.record.links.contains_key(&it.disk));
        let mut steps = Vec::new();
        for original in self.listed.iter().filter(is_theirs).map(KeptSecret::original).dedup().collect_vec() {
            let target = Kind::Secret.named(self.namespace, &original.name);
            let (versions, live) = self.inventory.versions(trash, copies, self.listed, (&original, &target)).await?;
            let plan = |parties: Parties| {
                let unasked = |step: SecretStep| match self.unasked_since {
                    Some(deleted_at) => step.unasked(&versions, &self.inventory.usage, deleted_at),
                    None => step,
                };
                SecretStep::for_disks(&versions, &target, parties).into_iter().map(unasked).collect_vec()
            };
            let mut planned = plan(Parties { restored, ..Parties::default() });
            // Finding the other disks can take a read of every volume in the namespace.
            if let Some(live) = live.filter(|_| planned.iter().any(SecretStep::writes)) {
                let mut others = self.dependents(trash, live.meta()).await?;
                // A disk whose workload has gone is tied to the Secret by its copy alone.
                let is_linked =
                    |it: &&Dependent| versions.of_disk(&it.disk).is_some() && self.displaced.contains(&it.claim);
                others.extend(self.inventory.live.iter().filter(is_linked).cloned());
                // A disk that has just come back relies on its version before its claim shows as bound.
                let usage = &self.inventory.usage;
                let binding = usage.claims.iter().filter(|claim| !claim.is_bound() && !claim.metadata.is_terminating());
                let binding = binding.filter_map(|claim| Some(usage.dependent(claim, claim.volume()?)));
                others.extend(binding.filter(|it| versions.standing(it) == Some(Relation::Same)));
                others.retain(|other| restored.iter().all(|it| it.disk != other.disk));
                let others = others.into_iter().unique_by(|other| other.disk.clone());
                let (displaced, outside): (Vec<_>, Vec<_>) =
                    others.partition(|other| self.displaced.contains(&other.claim));
                planned = plan(Parties { restored, displaced: &displaced, outside: &outside });
            }
            steps.extend(planned.into_iter().map(|step| self.with_readers(step, &versions)));
        }
        Ok(steps)
    }

    /// Plans the restore of a Secret that the user has named, as `name`. None if it has no such copy.
    pub async fn by_name(
        &self,
        trash: Trash<'_>,
        copies: Copies<'_>,
        (original, name): (&Ref, &str),
        since: Option<Timestamp>,
    ) -> Result<Option<SecretStep>, Error> {
        let target = Kind::Secret.named(self.namespace, name);
        let (versions, _) = self.inventory.versions(trash, copies, self.listed, (original, &target)).await?;
        Ok(SecretStep::by_name(&versions, &target, &self.inventory.live, since)
            .map(|step| self.with_readers(step, &versions)))
    }

    fn with_readers(&self, mut step: SecretStep, versions: &Versions) -> SecretStep {
        let overwritten_at = match step.action {
            SecretAction::Overwrite(_) => Some(Timestamp::MAX),
            SecretAction::Nothing => step.needed_by.iter().filter_map(|it| versions.overwritten_at(&it.disk)).max(),
            _ => None,
        };
        step.readers = overwritten_at.map_or(Vec::new(), |at| self.inventory.usage.readers(&step.target.name, at));
        step
    }

    /// The disks of the live claims that depend on a live Secret.
    async fn dependents(&self, trash: Trash<'_>, secret: &Meta) -> Result<Vec<Dependent>, Error> {
        let (usage, object) = (&self.inventory.usage, secret.to_ref(Kind::Secret));
        let of_claim = |facts: &Facts, claim: &Claim| {
            let is_named_by_volume =
                || Ok(facts.volume_of(claim)?.is_some_and(|it| it.possible_secrets().contains(&object)));
            match claim.is_bound() && (usage.dependencies(claim).includes(secret) || is_named_by_volume()?) {
                true => usage.bound_disk(facts, claim),
                false => Ok(None),
            }
        };
        let found = trash.reader.ask(|facts| each(usage.claims.iter().map(|claim| of_claim(facts, claim)))).await?;
        Ok(found.into_iter().flatten().collect())
    }
}

impl Trash<'_> {
    /// Takes a step that writes. The copy stays, since an install may generate the Secret once more. Returns false if
    /// the Secret has the right data already.
    pub async fn put_secret_back(self, step: &SecretStep) -> Result<bool, Error> {
        let (cluster, SecretStep { kept, target, .. }) = (&self.reader.cluster, step);
        let copies = Copies { cluster, home: &kept.copy.namespace };
        let namespace = cluster
            .live_namespace(&target.namespace)
            .await?
            .ok_or_else(|| Refusal::Gone(Kind::Namespace.global(&target.namespace)))?;
        let (namespace, listed) = (NamespaceId::of(&namespace), copies.list(&target.namespace).await?);
        let old: Secret = cluster.get(&kept.to_ref()).await?.ok_or_else(|| Refusal::Gone(kept.to_ref()))?;
        let live: Option<Secret> = cluster.get(target).await?;

        let before = copies.versions(self, &listed, target, live.as_ref().map(|live| (live, &namespace))).await?;
        match before.live.as_ref().map(|live| SecretAction::Overwrite(live.version.data)) {
            _ if live.as_ref().is_some_and(|live| live.data == old.data) => return Ok(false),
            Some(needed) if needed != step.action => {
                return Err(Refusal::Changed(target.clone()).into());
            }
            _ => {}
        }
        let (mut prepared, now) = (before.clone(), cluster.now());
        step.prepare(&mut prepared, after(now, self.config.trash.retention), now);
        let mut room = self.server().map_or(Room::UNLIMITED, |_| Room::beside(&listed, &namespace, self.config));
        if !copies.save(&before, &prepared, live.as_ref(), &mut room).await? {
            return Err(Refusal::NoRoomForCopy(target.clone()).into());
        }
        self.write_secret(step, &old, live.as_ref()).await.map(|()| true)
    }

    async fn write_secret(self, step: &SecretStep, old: &Secret, live: Option<&Secret>) -> Result<(), Error> {
        let (cluster, target, mut record) = (&self.reader.cluster, &step.target, step.kept.record.clone());
        untrack(&mut record.labels, &mut record.annotations, &record.kept_by);
        move_to_release_in(&target.namespace, &mut record.annotations);
        if let Some(live) = live {
            if !live.immutable && live.r#type == record.r#type {
                let dropped = live.data.keys().map(|key| (key.clone(), Value::Null));
                let data: Value =
                    dropped.chain(old.data.iter().map(|(key, value)| (key.clone(), json!(value)))).collect();
                return Ok(cluster.disown(target, json!({"data": data})).await?);
            }
            // It stays with whoever manages it now.
            let newer = SecretRecord::of(live, "", self.config.trash.retention, cluster.now());
            (record.labels, record.annotations) = (newer.labels, newer.annotations);
            cluster.delete(target, &live.meta().uid, false).await?;
        }
        show_drift_to_flux(&mut record.labels, &mut record.annotations);
        let metadata = json!({"name": target.name, "labels": record.labels, "annotations": record.annotations});
        let secret =
            json!({"metadata": metadata, "type": record.r#type, "immutable": record.immutable, "data": old.data});
        cluster.create(Kind::Secret, &target.namespace, secret).await?;
        Ok(cluster.disown(target, json!({})).await?)
    }
}
