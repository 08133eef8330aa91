//! Finds the kept volumes that a claim's name could get. The server's watch keeps an index of them. That only says what
//! to read, so that the creation of any other claim costs no request.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;

use futures::future::try_join_all;
use itertools::Itertools;
use jiff::Timestamp;
use parking_lot::Mutex;

use super::Reader;
use crate::cluster::{Error, Query, WatchEvent};
use crate::model::text::digest;
use crate::model::{Entry, Kind, Ref, Volume, keys};
use crate::policy::{Facts, Object, each};

/// How many of the disks that one name has had can still return by themselves. It bounds what a claim's creation costs.
const LAST_DISKS: usize = 4;
/// Up to this many volumes are read one by one, rather than in a list of their namespace's trash.
const FEW_VOLUMES: usize = 32;

#[derive(Default)]
pub struct Index(Mutex<Names>);

/// The index itself. To save memory, it knows a claim by a digest of its name.
#[derive(Default)]
struct Names {
    claim_of: HashMap<Box<str>, u64>,
    /// Each in the order of its rank.
    volumes_of: HashMap<u64, Vec<(Rank, Box<str>)>>,
    has_listed: bool,
}

/// Puts a volume that is being restored first, and then the one that was kept last.
type Rank = Reverse<(bool, Timestamp)>;

fn rank(entry: &Entry) -> Rank {
    Reverse((entry.is_restoring(), entry.record.kept_at))
}

impl Index {
    pub fn on_volume(&self, event: &WatchEvent<Volume>) {
        match event.object() {
            Some((volume, exists)) => self.note(volume, exists),
            None if matches!(event, WatchEvent::Listed) => self.0.lock().has_listed = true,
            None => *self.0.lock() = Names::default(),
        }
    }

    pub fn note(&self, volume: &Volume, exists: bool) {
        let (name, Names { claim_of, volumes_of, .. }) = (volume.metadata.name.as_str(), &mut *self.0.lock());
        if let Some(was) = claim_of.remove(name) {
            let mut others = volumes_of.remove(&was).unwrap_or_default();
            others.retain(|(_, other)| **other != *name);
            volumes_of.extend((!others.is_empty()).then_some((was, others)));
        }
        let Some(entry) = Entry::of(volume).filter(|_| exists) else { return };
        if let Some(claim) = entry.next_claim().map(digest) {
            claim_of.insert(name.into(), claim);
            let volumes = volumes_of.entry(claim).or_default();
            volumes.push((rank(&entry), name.into()));
            volumes.sort();
        }
    }

    /// The names of the volumes that a claim of this name could get. None until the watch has listed.
    pub fn volumes_for(&self, claim: &Ref) -> Option<Vec<String>> {
        let names = self.0.lock();
        let volumes = names.volumes_of.get(&digest(claim)).into_iter().flatten().take(LAST_DISKS);
        names.has_listed.then(|| volumes.map(|(_, name)| name.to_string()).collect())
    }
}

impl Reader {
    /// Supplies [`crate::policy::Need::Kept`] for some claims of one namespace.
    pub(super) async fn kept(&self, namespace: &str, claims: &[&Ref]) -> Result<Vec<Vec<Object>>, Error> {
        let mut by_claim: HashMap<&Ref, Vec<Entry>> = claims.iter().map(|claim| (*claim, Vec::new())).collect();
        let mut see = |volume: Volume| {
            let entry = Entry::of(&volume)?;
            let entries = by_claim.get_mut(&entry.next_claim()?)?;
            entries.push(entry.abridged());
            entries.sort_by_key(rank);
            entries.truncate(LAST_DISKS);
            None::<()>
        };
        let indexed: Option<Vec<Vec<String>>> = claims.iter().map(|claim| self.index.volumes_for(claim)).collect();
        match indexed
            .filter(|_| self.cluster.is_watch_current(Kind::Volume))
            .map(|names| names.concat())
            .filter(|names| names.len() <= FEW_VOLUMES)
        {
            Some(names) => {
                let volumes = try_join_all(names.iter().map(|name| self.volume(name))).await?;
                volumes.into_iter().flatten().for_each(|volume| _ = see(volume));
            }
            None => {
                let query = Query::new(Kind::Volume, "").labels(format!("{}={namespace}", keys::KEPT_FROM));
                match self.cluster.for_each_cached(&query, "1", |volume| _ = see(volume)).await {
                    Err(error) if error.is_forbidden() => drop(self.list_kept_volumes(see).await?.ok_or(error)?),
                    result => result?,
                }
            }
        }
        let newest_first = |claim: &&Ref| {
            let entries = by_claim.remove(*claim).into_iter().flatten();
            entries.sorted_by_key(|entry| Reverse(entry.record.kept_at)).map(Arc::new).map(Object::Entry).collect()
        };
        Ok(claims.iter().map(newest_first).collect())
    }

    /// The entries that are being restored as any of these claims, abridged.
    pub async fn restoring_as(&self, claims: &[Ref]) -> Result<Vec<Entry>, Error> {
        let of_claim = |facts: &Facts, claim: &Ref| {
            Ok(facts.kept_for(claim)?.into_iter().filter(|entry| entry.is_restoring()).cloned().collect_vec())
        };
        Ok(self.ask(|facts| each(claims.iter().map(|claim| of_claim(facts, claim)))).await?.concat())
    }
}
