//! Putting a claim's volume in the trash, before the claim is deleted.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;
use tokio::sync::Mutex;

use super::store;
use crate::cluster::{Cluster, Error, Query};
use crate::model::config::TrashConfig;
use crate::model::record::{Replace, SavedClaim};
use crate::model::text::clip;
use crate::model::units::after;
use crate::model::{Claim, Config, Kind, Record, Volume, keys};

const ATTEMPTS: usize = 5;

/// Counting and keeping are two steps, which a burst of deletions would otherwise interleave.
static COUNTING: Mutex<()> = Mutex::const_new(());

pub struct KeepOptions<'a> {
    pub by: &'a str,
    pub reason: &'a str,
    pub retention: Duration,
    pub max_per_namespace: Option<usize>,
    pub for_replace: bool,
    pub dry_run: bool,
}

pub enum Kept {
    /// `until` is None for a volume that was `Retain` to begin with.
    Yes { volume: String, until: Option<Timestamp> },
    /// The claim has no disk to lose, or one that stays without any help.
    Needless,
    /// The disk will not be kept, for this reason.
    No(String),
}

impl<'a> KeepOptions<'a> {
    pub fn configured(config: &Config, by: &'a str, reason: &'a str) -> Self {
        let TrashConfig { retention, max_per_namespace, .. } = config.trash;
        Self { by, reason, retention, max_per_namespace, for_replace: false, dry_run: false }
    }

    pub(super) fn record(&self, volume: &Volume, claim: SavedClaim) -> Record {
        Record {
            volume_uid: volume.metadata.uid.clone(),
            policy: volume.spec.policy,
            claim,
            kept_at: Timestamp::now(),
            kept_by: clip(self.by, 256).into(),
            reason: clip(self.reason, 512).into(),
            retention_seconds: self.retention.as_secs(),
            released_at: None,
            restore: None,
            replace: self.for_replace.then(Replace::default),
        }
    }
}

pub async fn keep(cluster: &Cluster, claim: &Claim, options: &KeepOptions<'_>) -> Result<Kept, Error> {
    let _turn = match options.max_per_namespace {
        Some(_) => Some(COUNTING.lock().await),
        None => None,
    };
    let mut attempts = 1..ATTEMPTS;
    loop {
        match attempt(cluster, claim, options).await {
            Err(error) if error.is_stale() && attempts.next().is_some() => {}
            result => return result,
        }
    }
}

/// Writes even to a volume that is already kept: the new version is what stops an undo that is under way.
async fn attempt(cluster: &Cluster, claim: &Claim, options: &KeepOptions<'_>) -> Result<Kept, Error> {
    let name = claim.volume().unwrap_or_default();
    let volume: Option<Volume> = cluster.get(&Kind::Volume.global(name)).await?;
    // Once Released, it is either kept already or in the provisioner's hands.
    let Some(volume) = volume.filter(|volume| volume.is_bound_to(claim) && !volume.is_released()) else {
        return Ok(Kept::Needless);
    };
    let earlier = match Record::in_force_on(&volume) {
        Ok(record) => record,
        Err(_) if !volume.spec.policy.destroys() => return Ok(Kept::Needless),
        Err(_) => None,
    };
    if volume.metadata.is_terminating() {
        // `Retain` would leave a disk that is billed, with no object to find it by.
        return Ok(Kept::No(format!("volume {name} is itself being deleted")));
    }

    let mut record = options.record(&volume, SavedClaim::of(claim));
    if let Some(earlier) = earlier {
        record.policy = earlier.policy;
        record.replace = record.replace.or(earlier.replace.filter(|_| earlier.claim.uid == claim.metadata.uid));
    } else if let Some(most) = options.max_per_namespace.filter(|_| record.policy.destroys()) {
        let namespace = &claim.metadata.namespace;
        let query = Query::new(Kind::Volume, "").labels(format!("{}={namespace}", keys::KEPT_FROM));
        let is_held = |volume: Volume| Record::holding(&volume).map(drop);
        if cluster.list(&query, is_held).await?.len() >= most {
            return Ok(Kept::No(format!("the trash of {namespace} is full (trash.maxPerNamespace is {most})")));
        }
    }
    if !options.dry_run {
        store::save(cluster, &volume, &record, json!({})).await?;
    }
    let until = record.policy.destroys().then(|| after(record.kept_at, options.retention));
    Ok(Kept::Yes { volume: name.into(), until })
}
