//! Copies the Secrets that a deletion puts at risk. Everything comes from live reads, and nothing from the review.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use jiff::Timestamp;
use tokio::sync::{OwnedSemaphorePermit, oneshot};
use tokio::time::Instant;

use super::copies::MOST_COPIES;
use super::inventory::{read_claims, read_usage};
use super::{Copies, Room};
use crate::cluster::{Error, Problem, Query};
use crate::model::secret::{IGNORED_TYPES, KeptSecret, Secret};
use crate::model::text::listed;
use crate::model::{Claim, Entry, Kind, NamespaceId, PartialObject, Ref, Volume};
use crate::policy::secrets::{Dependent, Usage, Use};
use crate::policy::trash::Occasion;
use crate::policy::trash::fate::{self, Fate};
use crate::policy::{Facts, Known, each, lineage};
use crate::report::audit::AuditRecord;
use crate::trash::{Cause, Server};

/// A storage class's Secret may serve thousands of volumes.
const MOST_VOLUMES: usize = 200;

/// The deletion of a Secret, a claim, a workload or a namespace.
pub struct Trigger {
    pub object: Ref,
    pub uid: String,
    pub by: String,
    /// Until when its review holds the deletion back.
    pub held_until: Instant,
}

/// What a deletion puts at risk.
pub(super) struct Stake {
    what: AtRisk,
    by: String,
    at: Timestamp,
    /// Receives the warning for the user, if a copy could not be made.
    done: oneshot::Sender<Option<String>>,
}

enum AtRisk {
    /// A deleted Secret. It may be gone by the time of its turn, so its data is kept here, with its share of the memory
    /// budget.
    Secret {
        secret: Box<Secret>,
        _share: Option<OwnedSemaphorePermit>,
    },
    /// The Secrets of these claims.
    Claims(BTreeSet<String>),
    Namespace,
}

/// By the name of each Secret that is to be copied, the disks that depend on it.
type DependentsBySecret = BTreeMap<String, Vec<Dependent>>;

/// What came of copying one Secret.
enum Copied {
    New,
    NothingNew,
    NoRoom,
}

impl Stake {
    fn secret(&self) -> Option<&Secret> {
        if let AtRisk::Secret { secret, .. } = &self.what { Some(secret) } else { None }
    }

    fn takes_secrets_of(&self, claim: &Claim) -> bool {
        match &self.what {
            AtRisk::Secret { .. } => false,
            AtRisk::Claims(names) => names.contains(&claim.metadata.name),
            AtRisk::Namespace => true,
        }
    }
}

impl Server {
    /// Copies what the deletion calls for. Returns a warning if that fails, which is also logged and counted.
    pub async fn keep_secrets(&self, Trigger { object, uid, by, held_until }: Trigger) -> Option<String> {
        let at = self.now();
        let what = match self.at_risk(&object, &uid, held_until).await {
            Ok(what) => what?,
            Err(error) => return Some(self.note_failure(&error)),
        };
        let (namespace, (done, warning)) = (object.home(), oneshot::channel());
        let turn = self.secret_turns.take_with(namespace, Some(Stake { what, by, at, done })).await;
        let batch = turn.batch();
        let outcome = self.keep_batch(namespace, &batch).await.unwrap_or_else(|error| Some(self.note_failure(&error)));
        batch.into_iter().for_each(|stake| drop(stake.done.send(outcome.clone())));
        warning.await.ok().flatten()
    }

    fn note_failure(&self, error: &Error) -> String {
        tracing::warn!("{error}; a Secret that a disk depends on may not be kept");
        self.report.metrics.count_secret_copy("error");
        format!("[secrets] a Secret that a disk depends on may not be kept: {error}")
    }

    /// Reads what must be read before the object goes. None if it is not the live one, or no disk can depend on it.
    async fn at_risk(&self, object: &Ref, uid: &str, held_until: Instant) -> Result<Option<AtRisk>, Error> {
        if !self.reader.volumes.may_concern(object.home()) {
            return Ok(None);
        }
        Ok(match object.kind {
            Kind::Namespace => Some(AtRisk::Namespace),
            Kind::Claim => Some(AtRisk::Claims([object.name.clone()].into())),
            Kind::Secret => {
                let mut room = self.secret_turns.room_to_read().await;
                let live = self.reader.cluster.get::<Secret>(object).await?.filter(|live| live.meta().uid == uid);
                if live.is_none() && Instant::now() >= held_until {
                    return Err(Error::new(format!("read {object} before it went"), Problem::Timeout));
                }
                live.map(|secret| {
                    let meta = secret.meta();
                    let parts = [&secret.data, &meta.labels, &meta.annotations].into_iter().flatten();
                    let bytes = parts.map(|(key, value)| key.len() + value.len()).sum::<usize>() + secret.r#type.len();
                    let share = room.as_mut().and_then(|room| room.split(bytes.min(room.num_permits())));
                    AtRisk::Secret { secret: secret.into(), _share: share }
                })
            }
            _ => {
                let its_claims = |facts: &Facts| {
                    let live = facts.workload(object)?.filter(|live| live.metadata.uid == uid);
                    let claims = live.map(|workload| lineage::claims_of(facts, workload)).transpose()?;
                    Ok(claims.into_iter().flatten().map(|claim| claim.metadata.name.clone()).collect())
                };
                Some(self.reader.ask(its_claims).await?)
                    .filter(|names: &BTreeSet<_>| !names.is_empty())
                    .map(AtRisk::Claims)
            }
        })
    }

    /// Copies the Secrets one at a time. Returns a warning if there was no room for some.
    async fn keep_batch(&self, namespace: &str, batch: &[Stake]) -> Result<Option<String>, Error> {
        let (cluster, Some(first)) = (&self.reader.cluster, batch.first()) else { return Ok(None) };
        let found = cluster.get::<PartialObject>(&Kind::Namespace.global(namespace)).await?;
        let Some(found) = found.filter(|found| self.config.mode_in(Some(found)).acts()) else { return Ok(None) };
        let mut usage = read_usage(cluster, namespace, read_claims(cluster, namespace).await?).await?;
        // The deletion may have been answered, and the application installed again, before those were read.
        if let Some((secret, at)) = batch.iter().find_map(|stake| Some((stake.secret()?.meta(), stake.at))) {
            let live = cluster.get::<PartialObject>(&secret.to_ref(Kind::Secret)).await?;
            if live.is_none_or(|live| live.metadata.uid != secret.uid) {
                usage.rewind(at);
            }
        }
        let wanted = self.wanted(namespace, &usage, batch).await?;
        if wanted.is_empty() {
            return Ok(None);
        }
        let (id, listed_copies) = (NamespaceId::of(&found.metadata), Copies::of_server(cluster).list(namespace).await?);
        let mut room = Room::beside(&listed_copies, &id, &self.config);
        let mut missed = Vec::new();
        for (index, (name, dependents)) in wanted.iter().enumerate() {
            let object = Kind::Secret.named(namespace, name);
            let deleted = batch.iter().find(|stake| stake.secret().is_some_and(|secret| secret.meta().name == *name));
            let (by, reviewed) = (&deleted.unwrap_or(first).by, deleted.and_then(Stake::secret));
            let is_worth_reading = index < MOST_COPIES || listed_copies.iter().any(|kept| kept.record.name == *name);
            let read =
                if reviewed.is_none() && is_worth_reading { cluster.get::<Secret>(&object).await? } else { None };
            let copied = match reviewed.or(read.as_ref()).filter(|secret| secret.is_worth_keeping()) {
                Some(secret) => self.copy((secret, &id), dependents, by, &listed_copies, &mut room).await?,
                None if is_worth_reading => Copied::NothingNew,
                None => Copied::NoRoom,
            };
            match copied {
                Copied::New => self.record_copy(&object, dependents, by, true),
                Copied::NothingNew => {}
                Copied::NoRoom => {
                    self.record_copy(&object, dependents, by, false);
                    missed.push(name);
                }
            }
        }
        let missed = Some(missed).filter(|missed| !missed.is_empty());
        Ok(missed
            .map(|missed| format!("[secrets] this namespace has no room for a copy of {}", listed("Secret", &missed))))
    }

    /// Copies one Secret.
    async fn copy(
        &self,
        live: (&Secret, &NamespaceId),
        dependents: &[Dependent],
        by: &str,
        listed: &[KeptSecret],
        room: &mut Room,
    ) -> Result<Copied, Error> {
        let (copies, object) = (Copies::of_server(&self.reader.cluster), live.0.meta().to_ref(Kind::Secret));
        let (mut attempts, mut listed_again) = (1..3, None::<Vec<KeptSecret>>);
        loop {
            let listed = listed_again.as_deref().unwrap_or(listed);
            let before = copies.versions(self.trash(by, Cause::Review), listed, &object, Some(live)).await?;
            let mut after = before.clone();
            after.keep(dependents, self.now());
            match copies.save(&before, &after, Some(live.0), room).await {
                // Another replica has written to the same copy.
                Err(error) if error.is_stale() && attempts.next().is_some() => {
                    listed_again = Some(copies.list(&object.namespace).await?);
                }
                Err(error) => return Err(error),
                Ok(false) => return Ok(Copied::NoRoom),
                Ok(true) if after.copies.len() > before.copies.len() => return Ok(Copied::New),
                Ok(true) => return Ok(Copied::NothingNew),
            }
        }
    }

    fn record_copy(&self, object: &Ref, dependents: &[Dependent], by: &str, has_room: bool) {
        let (step, outcome) =
            if has_room { ("keep", "a copy is kept") } else { ("miss", "its namespace has no room for a copy") };
        self.report.metrics.count_secret_copy(if has_room { "kept" } else { "full" });
        self.report.log(&AuditRecord {
            rules: vec![format!("{step}-secret").into()],
            claims: dependents.iter().take(100).map(|dependent| dependent.claim.qualified()).collect(),
            message: format!("{object}: {outcome}").into(),
            ..AuditRecord::new("TRASH", object, self.actor(by))
        });
    }

    /// The Secrets that the batch puts at risk, and on which a disk depends that outlives its claim.
    async fn wanted(&self, namespace: &str, usage: &Usage, batch: &[Stake]) -> Result<DependentsBySecret, Error> {
        let (deleted, mut by_volume) =
            (batch.iter().filter_map(Stake::secret), self.by_claims(namespace, usage, batch).await?);
        let mut whole: BTreeSet<String> = usage
            .claims
            .iter()
            .filter(|claim| batch.iter().any(|stake| stake.takes_secrets_of(claim)))
            .filter_map(|claim| claim.volume().map(String::from))
            .collect();
        if batch.iter().any(|stake| matches!(stake.what, AtRisk::Namespace)) {
            whole.extend(self.reader.volumes.naming(namespace, None).into_iter().take(MOST_VOLUMES));
        }
        for secret in deleted.map(|secret| secret.meta().to_ref(Kind::Secret)) {
            for volume in self.reader.volumes.naming(namespace, Some(&secret)).into_iter().take(MOST_VOLUMES) {
                by_volume.entry(volume).or_default().insert(secret.name.clone());
            }
        }
        let of_volume = |facts: &Facts, name: &String| {
            let Some(volume) = facts.volume(name)? else { return Ok(Vec::new()) };
            let own = volume.possible_secrets().filter(|secret| whole.contains(name) && secret.namespace == namespace);
            let secrets = own.map(|secret| secret.name).chain(by_volume.get(name).into_iter().flatten().cloned());
            let dependent = self.outliving(facts, volume, usage)?;
            Ok(secrets.unique().filter_map(|secret| Some((secret, dependent.clone()?))).collect())
        };
        let volumes = || by_volume.keys().chain(&whole).unique();
        let pairs = self.reader.ask(|facts| each(volumes().map(|name| of_volume(facts, name)))).await?;
        Ok(pairs.into_iter().flatten().into_group_map().into_iter().collect())
    }

    /// By the volume of each live claim, the Secrets at risk that its claim depends on.
    async fn by_claims(
        &self,
        namespace: &str,
        usage: &Usage,
        batch: &[Stake],
    ) -> Result<BTreeMap<String, BTreeSet<String>>, Error> {
        let (mut by_volume, mut to_search) = (BTreeMap::<String, BTreeSet<String>>::new(), Vec::new());
        for claim in &usage.claims {
            let (dependencies, volume) = (usage.dependencies(claim), &claim.spec.volume_name);
            let deleted = batch.iter().filter_map(Stake::secret).map(Secret::meta);
            let mut names: BTreeSet<String> =
                deleted.filter(|secret| dependencies.includes(secret)).map(|secret| secret.name.clone()).collect();
            if batch.iter().any(|stake| stake.takes_secrets_of(claim)) {
                names.extend(dependencies.named.iter().cloned());
                to_search.extend(dependencies.goes_by_metadata().then_some((volume, dependencies)));
            }
            by_volume.extend((!names.is_empty()).then(|| (volume.clone(), names)));
        }
        if !to_search.is_empty() {
            let see = |PartialObject { metadata }| {
                for (volume, _) in to_search.iter().filter(|(_, dependencies)| dependencies.includes(&metadata)) {
                    by_volume.entry(String::clone(volume)).or_default().insert(metadata.name.clone());
                }
            };
            self.reader.cluster.for_each(&worth_keeping(namespace), see).await?;
        }
        Ok(by_volume)
    }

    /// A volume's disk, if it would outlive its claim, or has.
    fn outliving(&self, facts: &Facts, volume: &Volume, usage: &Usage) -> Known<Option<Dependent>> {
        let Some(claim_ref) = &volume.spec.claim_ref else { return Ok(None) };
        let claim = facts.claim_of(volume)?;
        let outlives = match claim.filter(|_| volume.spec.policy.destroys()) {
            Some(claim) => fate::disk_of(facts, claim, Occasion::Deletion, &self.config, self.now())?
                .is_some_and(|disk| !matches!(disk.fate, Fate::Destroyed(_))),
            None => !volume.spec.policy.destroys() || volume.is_covered(),
        };
        let ended_at = Entry::of(volume).map_or(self.now(), |entry| entry.record.kept_at);
        Ok(outlives.then(|| match claim {
            Some(claim) => usage.dependent(claim, volume.disk_name()),
            None => {
                Dependent { disk: volume.disk_name().into(), claim: claim_ref.to_ref(), usage: Use::Ended(ended_at) }
            }
        }))
    }
}

/// Selects the metadata of a namespace's Secrets, or of all, as far as a disk could depend on them.
pub fn worth_keeping(namespace: &str) -> Query {
    let types = IGNORED_TYPES.iter().map(|ignored| format!("type!={ignored}")).join(",");
    Query::new(Kind::Secret, namespace).fields(types).metadata_only()
}
