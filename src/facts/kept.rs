//! Reads the kept volumes that a claim's name could get.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;

use futures::future::try_join_all;
use itertools::Itertools;

use super::Reader;
use super::mirrored::{LAST_DISKS, rank};
use crate::cluster::{Error, Query};
use crate::model::{Entry, Kind, Ref, Volume, keys};
use crate::policy::{Facts, Object, each};

/// Up to this many volumes are read one by one, rather than in a list of their namespace's trash.
const FEW_VOLUMES: usize = 32;

impl Reader {
    /// Shows `see` each entry of a namespace's trash, from the API server's cache once that has reached `version`.
    pub async fn for_each_kept(
        &self,
        namespace: &str,
        version: &str,
        mut see: impl FnMut(Entry) + Send,
    ) -> Result<(), Error> {
        let query = Query::new(Kind::Volume, "").labels(format!("{}={namespace}", keys::KEPT_FROM));
        let mut see = |volume: Volume| Entry::of(&volume).map(&mut see);
        match self.cluster.for_each_cached(&query, version, |volume| _ = see(volume)).await {
            Err(error) if error.is_forbidden() => self.list_kept_volumes(see).await?.map(drop).ok_or(error),
            result => result,
        }
    }

    /// Supplies [`crate::policy::Need::Kept`] for some claims of one namespace.
    pub(super) async fn kept(&self, namespace: &str, claims: &[&Ref]) -> Result<Vec<Vec<Object>>, Error> {
        let mut by_claim: HashMap<&Ref, Vec<Entry>> = claims.iter().map(|claim| (*claim, Vec::new())).collect();
        let mut see = |entry: Entry| {
            let entries = by_claim.get_mut(&entry.next_claim()?)?;
            entries.push(entry.abridged());
            entries.sort_by_key(rank);
            entries.truncate(LAST_DISKS);
            None::<()>
        };
        let mirrored = claims.iter().flat_map(|claim| self.volumes.kept_for(claim)).collect_vec();
        match self.volumes.is_current() && mirrored.len() <= FEW_VOLUMES {
            true => {
                let volumes = try_join_all(mirrored.iter().map(|volume| self.volume(&volume.name))).await?;
                volumes.iter().flatten().filter_map(Entry::of).for_each(|entry| _ = see(entry));
            }
            false => self.for_each_kept(namespace, "1", |entry| _ = see(entry)).await?,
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
