//! Copies the Secrets that a deletion puts at risk. Everything comes from live reads, and nothing from the review.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;

use super::{Copies, record_of};
use crate::cluster::{Error, Problem, Query};
use crate::facts::{TEMPLATED, UNFINISHED};
use crate::model::meta::StringMap;
use crate::model::secret::Secret;
use crate::model::secret_user::SecretUser;
use crate::model::units::after;
use crate::model::{Kind, Ref};
use crate::policy::restore::choice::ONE_DELETION;
use crate::policy::trash::Occasion;
use crate::policy::trash::fate::{self, Fate};
use crate::policy::{Facts, Known, each, lineage};
use crate::report::audit::AuditRecord;
use crate::trash::Replica;

/// For each namespace. Past either, a new copy is missed, so that nobody can push an older one out.
const MOST_COPIES: usize = 100;
const MOST_BYTES: usize = 2 << 20;
/// A storage class's Secret may serve thousands of volumes.
const MOST_DISKS: usize = 200;

/// The deletion of a Secret, a workload or a namespace.
pub struct Trigger {
    pub object: Ref,
    pub uid: String,
    pub by: String,
}

/// By the name of each Secret: by claim, the volume that depends on it.
type Dependents = BTreeMap<String, StringMap>;

impl Replica {
    /// Copies what the deletion calls for. A failure is logged and counted, and holds nothing up.
    pub async fn keep_secrets(&self, trigger: Trigger) {
        if let Err(error) = self.try_to_keep_secrets(&trigger).await {
            tracing::warn!("{error}; Secrets that {} puts at risk may not be kept", trigger.object);
            self.report.metrics.count_secret_copy("error");
        }
    }

    async fn try_to_keep_secrets(&self, Trigger { object, uid, by }: &Trigger) -> Result<(), Error> {
        let (cluster, namespace) = (&self.reader.cluster, object.home());
        let too_early = || Error { action: "find the namespace's volumes yet".into(), problem: Problem::Unreadable };
        let of_claims = self.secrets.of_claims_in(namespace).ok_or_else(too_early)?;
        let naming = self.secrets.naming(namespace, Some(object).filter(|object| object.kind == Kind::Secret));
        if of_claims.is_empty() && naming.is_empty() {
            return Ok(());
        }
        let read = async |name: &str| cluster.get::<Secret>(&Kind::Secret.named(namespace, name)).await;
        // The Secret itself goes the moment that the review is answered, so it is read first.
        let (dependents, secrets) = if object.kind == Kind::Secret {
            let Some(secret) = read(&object.name).await?.filter(|secret| secret.metadata.uid == *uid) else {
                return Ok(());
            };
            (self.dependents(object, of_claims, naming).await?, vec![Some(secret)])
        } else {
            let dependents = self.dependents(object, of_claims, naming).await?;
            let secrets = try_join_all(dependents.keys().take(MOST_COPIES + 1).map(|name| read(name))).await?;
            (dependents, secrets)
        };
        let wanted = secrets.iter().flatten().filter(|secret| secret.is_worth_keeping());
        let wanted: Vec<_> =
            wanted.filter_map(|secret| Some((secret, dependents.get(&secret.metadata.name)?))).collect();
        if wanted.is_empty() { Ok(()) } else { self.copy(namespace, &wanted, by).await }
    }

    /// The Secrets that disks which outlive their claims depend on, as far as the deleted object has to do with them.
    async fn dependents(
        &self,
        object: &Ref,
        mut of_claims: Vec<(String, String)>,
        naming: Vec<String>,
    ) -> Result<Dependents, Error> {
        let (namespace, mut facts) = (object.home(), Facts::default());
        if object.kind.is_workload() {
            let its = |facts: &Facts| {
                let Some(workload) = facts.workload(object)? else { return Ok(BTreeSet::new()) };
                let live = lineage::claims_of(facts, workload)?.into_iter().map(|claim| &claim.metadata.name);
                let named = of_claims.iter().map(|(claim, _)| claim).filter(|claim| workload.refers_to(claim));
                Ok(live.chain(named).cloned().collect())
            };
            let its = self.reader.answer(&mut facts, its).await?;
            of_claims.retain(|(claim, _)| its.contains(claim));
        }
        let is_meant = |name: &str| object.kind != Kind::Secret || name == object.name;
        let mentions = |user: SecretUser| {
            let secrets: Vec<String> =
                user.secrets().into_iter().filter(|name| is_meant(name)).map(String::from).collect();
            let volumes = of_claims.iter().filter(|(claim, _)| !secrets.is_empty() && user.uses(claim));
            Some(volumes.map(|(_, volume)| (volume.clone(), secrets.clone())).collect::<Vec<_>>())
        };
        let list = async |kind: Kind| {
            let query = Query::new(kind, namespace).fields(if kind == Kind::Pod { UNFINISHED } else { "" });
            self.reader.cluster.list(&query, &mentions).await
        };
        let kinds = TEMPLATED.into_iter().chain([Kind::Pod]).filter(|_| !of_claims.is_empty());
        let mut by_volume: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
        for (volume, secrets) in try_join_all(kinds.map(list)).await?.into_iter().flatten().flatten() {
            by_volume.entry(volume).or_default().extend(secrets);
        }
        let is_its = |volume: &String| !object.kind.is_workload() || of_claims.iter().any(|(_, own)| own == volume);
        naming.into_iter().filter(is_its).take(MOST_DISKS).for_each(|volume| _ = by_volume.entry(volume).or_default());

        let question = |facts: &Facts| {
            let mut dependents = Dependents::new();
            if !self.config.mode_in(facts.namespace(namespace)?).acts() {
                return Ok(dependents);
            }
            let claims = each(by_volume.keys().map(|volume| self.outlived_claim(facts, volume)))?;
            for ((name, secrets), claim) in by_volume.iter().zip(claims) {
                let own = facts.volume(name)?.into_iter().flat_map(|volume| volume.own_secrets());
                let own = own.filter(|secret| secret.namespace == namespace).map(|secret| secret.name);
                for (secret, claim) in
                    own.chain(secrets.iter().cloned()).filter_map(|secret| Some((secret, claim.as_ref()?)))
                {
                    let disks = dependents.entry(secret).or_default();
                    // Of the disks that a claim has had, the live one is what the Secret goes with.
                    if disks.len() < MOST_DISKS && (claim.1 || !disks.contains_key(&claim.0)) {
                        disks.insert(claim.0.clone(), name.clone());
                    }
                }
            }
            Ok(dependents)
        };
        self.reader.answer(&mut facts, question).await
    }

    /// The claim of a volume whose disk would outlive that, or has, and whether the claim still exists.
    fn outlived_claim(&self, facts: &Facts, volume: &str) -> Known<Option<(String, bool)>> {
        let Some((volume, held)) =
            facts.volume(volume)?.and_then(|volume| Some((volume, volume.spec.claim_ref.as_ref()?)))
        else {
            return Ok(None);
        };
        let claim = facts.claim_of(volume)?;
        let outlives = match claim.filter(|_| volume.spec.policy.destroys()) {
            Some(claim) => fate::disk_of(facts, claim, Occasion::Deletion, &self.config, self.now())?
                .is_some_and(|disk| !matches!(disk.fate, Fate::Destroyed(_))),
            None => !volume.spec.policy.destroys() || volume.is_covered(),
        };
        Ok(outlives.then(|| (held.to_ref().qualified(), claim.is_some())))
    }

    async fn copy(&self, namespace: &str, wanted: &[(&Secret, &StringMap)], by: &str) -> Result<(), Error> {
        let copies = Copies { cluster: &self.reader.cluster, home: self.reader.cluster.default_namespace() };
        let _lock = self.secrets.writing.lock().await;
        let existing = copies.list(namespace).await?;
        let (mut count, mut bytes) = (existing.len(), existing.iter().map(|kept| kept.record.bytes).sum::<usize>());
        for (secret, disks) in wanted {
            let object = secret.metadata.to_ref(Kind::Secret);
            let mut record = record_of(secret, (*disks).clone(), by, &self.config, self.now());
            let earlier = existing.iter().find(|kept| kept.copy.name == secret.copy_name());
            if let Some(earlier) = earlier {
                // What follows from one deletion does not take its place.
                if record.kept_at < after(earlier.record.kept_at, ONE_DELETION) {
                    record.kept_by = earlier.record.kept_by.clone();
                    record.displaced = earlier.record.displaced;
                }
                record.disks = earlier.record.disks.clone().into_iter().chain(record.disks).collect();
                copies.write(secret, &record, Some(earlier)).await?;
                continue;
            }
            let has_room = count < MOST_COPIES && bytes + record.bytes <= MOST_BYTES;
            if has_room {
                copies.write(secret, &record, None).await?;
                (count, bytes) = (count + 1, bytes + record.bytes);
            }
            let (step, outcome) =
                if has_room { ("keep", "a copy is kept") } else { ("miss", "its namespace has no room for a copy") };
            self.report.metrics.count_secret_copy(if has_room { "kept" } else { "full" });
            self.report.audit.write(&AuditRecord {
                rules: vec![format!("{step}-secret").into()],
                claims: record.disks.into_keys().take(100).collect(),
                message: format!("{object}: {outcome}").into(),
                ..AuditRecord::new("TRASH", &object, self.actor(by))
            });
        }
        Ok(())
    }
}
