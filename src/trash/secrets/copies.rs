//! Reads and writes the copies, which are Secrets in Holdfast's own namespace.

use itertools::Itertools;
use serde_json::json;

use crate::cluster::{Cluster, Error, Problem, Query, unless};
use crate::model::secret::{KeptSecret, Secret, SecretRecord};
use crate::model::text::digest;
use crate::model::{Config, Kind, Meta, NamespaceId, PartialObject, Ref, keys};
use crate::policy::secrets::{LINKS_BYTES, Live, Version, Versions};
use crate::trash::Trash;

/// The most copies, and the most bytes, for one namespace. Past either limit a new copy is not made, so that nobody can
/// push an older copy out.
pub(super) const MOST_COPIES: usize = 100;
const MOST_BYTES: usize = 2 << 20;
/// A record is one annotation, of 256 KiB at most, and must leave room for its links.
const RECORD_BYTES: usize = (250 << 10) - LINKS_BYTES;

#[derive(Clone, Copy)]
pub struct Copies<'a> {
    pub cluster: &'a Cluster,
    /// Holdfast's own namespace.
    pub home: &'a str,
}

/// How much more one namespace may have copied.
pub struct Room {
    copies: usize,
    bytes: usize,
}

impl Room {
    /// An administrator's restore is never stopped by the bounds.
    pub const UNLIMITED: Self = Self { copies: usize::MAX, bytes: usize::MAX };

    /// The room that these copies leave. The copies of an earlier namespace of the same name do not count.
    pub fn beside(listed: &[KeptSecret], namespace: &NamespaceId, config: &Config) -> Self {
        let records = listed.iter().map(|kept| &kept.record);
        let own = records.filter(|record| namespace.owns(record.namespace_uid.as_deref(), record.kept_at, config));
        let sizes: Vec<usize> = own.map(|record| record.bytes).collect();
        Self { copies: MOST_COPIES.saturating_sub(sizes.len()), bytes: MOST_BYTES.saturating_sub(sizes.iter().sum()) }
    }

    fn take(&mut self, record: &SecretRecord) -> bool {
        let own_bytes = json!(record).to_string().len() - json!(record.links).to_string().len();
        let fits = self.copies > 0 && record.bytes <= self.bytes && own_bytes <= RECORD_BYTES;
        if fits {
            (self.copies, self.bytes) = (self.copies - 1, self.bytes - record.bytes);
        }
        fits
    }
}

impl<'a> Copies<'a> {
    /// For the server, which runs in Holdfast's namespace.
    pub fn of_server(cluster: &'a Cluster) -> Self {
        Self { cluster, home: cluster.default_namespace() }
    }

    /// Selects the copies of a namespace's Secrets, or of all, without their data.
    pub fn query(self, namespace: &str) -> Query {
        let selector =
            if namespace.is_empty() { keys::KEPT_FROM.into() } else { format!("{}={namespace}", keys::KEPT_FROM) };
        Query::new(Kind::Secret, self.home).labels(selector).metadata_only()
    }

    /// Lists the copies' metadata by Secret, oldest first.
    pub async fn list(self, namespace: &str) -> Result<Vec<KeptSecret>, Error> {
        let mut copies =
            self.cluster.list(&self.query(namespace), |copy: PartialObject| KeptSecret::of(&copy.metadata)).await?;
        copies.sort_by_key(|kept| (kept.original(), kept.record.kept_at));
        Ok(copies)
    }

    /// Reads the listed copies of one Secret, one at a time. `namespace` is the one that `live` is in.
    pub(super) async fn versions(
        self,
        trash: Trash<'_>,
        listed: &[KeptSecret],
        original: &Ref,
        live: Option<(&Secret, &NamespaceId)>,
    ) -> Result<Versions, Error> {
        let mut copies = Vec::new();
        for kept in listed.iter().filter(|kept| kept.original() == *original) {
            let Some(copy) = self.cluster.get::<Secret>(&kept.to_ref()).await? else { continue };
            copies.extend(KeptSecret::of(copy.meta()).map(|kept| Version { kept, data: digest(&copy.data) }));
        }
        let live = live.map(|(secret, namespace)| {
            let copy = Meta { name: secret.copy_name(), namespace: self.home.into(), ..Meta::default() };
            let mut record = SecretRecord::of(secret, trash.user, trash.config.trash.retention, self.cluster.now());
            record.namespace_uid = Some(namespace.uid.clone());
            let version = Version { kept: KeptSecret { copy, record }, data: digest(&secret.data) };
            Live { version, written: secret.last_write() }
        });
        Ok(Versions { copies, live })
    }

    /// Whether each Secret that was kept for a disk has the data that the disk needs.
    pub(super) async fn are_in_place(self, trash: Trash<'_>, listed: &[KeptSecret], disk: &str) -> Result<bool, Error> {
        let linked = listed.iter().filter(|kept| kept.record.links.contains_key(disk));
        for original in linked.map(KeptSecret::original).dedup().collect_vec() {
            let live = self.cluster.get::<Secret>(&original).await?.map(|live| digest(&live.data));
            if self
                .versions(trash, listed, &original, None)
                .await?
                .of_disk(disk)
                .is_some_and(|(own, _)| Some(own.data) != live)
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Writes what has changed in a Secret's copies. A new copy is of the live version, which is read again unless it
    /// is at hand. Returns false, and writes nothing, if there is no room for that copy.
    pub(super) async fn save(
        self,
        before: &Versions,
        after: &Versions,
        at_hand: Option<&Secret>,
        room: &mut Room,
    ) -> Result<bool, Error> {
        let annotations = |kept: &KeptSecret| json!({keys::SECRET_RECORD: json!(kept.record).to_string()});
        for Version { kept, .. } in &after.copies[before.copies.len()..] {
            if !room.take(&kept.record) {
                return Ok(false);
            }
            let read = if at_hand.is_some() { None } else { self.cluster.get::<Secret>(&kept.original()).await? };
            let live = at_hand.or(read.as_ref()).filter(|live| live.copy_name() == kept.copy.name);
            let live = live.ok_or(Error::new(format!("copy {}", kept.original()), Problem::NotFound))?;
            let labels = json!({keys::KEPT_FROM: kept.record.namespace});
            let metadata = json!({"name": kept.copy.name, "labels": labels, "annotations": annotations(kept)});
            let copy = json!({"metadata": metadata, "immutable": true, "data": live.data});
            self.cluster.create(Kind::Secret, self.home, copy).await?;
        }
        for (was, Version { kept, .. }) in before.copies.iter().zip(&after.copies) {
            if was.kept.record != kept.record {
                let patch = json!({"metadata": {"annotations": annotations(kept)}});
                self.cluster.patch(Kind::Secret, &kept.copy, patch).await?;
            }
        }
        Ok(true)
    }

    pub async fn remove(self, kept: &KeptSecret) -> Result<(), Error> {
        unless(Error::is_stale, self.cluster.delete(&kept.to_ref(), &kept.copy.uid, false).await).map(drop)
    }
}
