//! Reads how a namespace's live disks stand to the Secrets that were kept for them.

use std::collections::{BTreeMap, HashSet};

use futures::future::try_join_all;
use itertools::Itertools;

use super::{Copies, Room};
use crate::cluster::{Cluster, Error, Query};
use crate::facts::{TEMPLATED, UNFINISHED};
use crate::model::secret::{KeptSecret, Secret};
use crate::model::secret_user::SecretUser;
use crate::model::{Claim, Kind, NamespaceId, Ref};
use crate::policy::each;
use crate::policy::secrets::{Consumer, Dependent, Notes, Usage, Versions};
use crate::trash::Trash;

/// A namespace's claims that have a volume.
pub(super) async fn read_claims(cluster: &Cluster, namespace: &str) -> Result<Vec<Claim>, Error> {
    let pick = |claim: Claim| claim.volume().is_some().then(|| claim.abridged());
    cluster.list(&Query::new(Kind::Claim, namespace), pick).await
}

/// Adds the namespace's workloads and pods to its claims.
pub(super) async fn read_usage(cluster: &Cluster, namespace: &str, claims: Vec<Claim>) -> Result<Usage, Error> {
    let list = async |kind: Kind| {
        let query = Query::new(kind, namespace).fields(if kind == Kind::Pod { UNFINISHED } else { "" });
        cluster.list(&query, |user: SecretUser| Consumer::of(kind, &user, &claims)).await
    };
    let kinds = TEMPLATED.into_iter().chain([Kind::Pod]).filter(|_| !claims.is_empty());
    let consumers = try_join_all(kinds.map(list)).await?.concat();
    Ok(Usage { claims, consumers })
}

/// What is in one namespace now. It is empty if the namespace is gone or terminating.
#[derive(Default)]
pub struct Inventory {
    pub(super) namespace: Option<NamespaceId>,
    pub usage: Usage,
    /// The disks of those live claims that a copy names.
    pub live: Vec<Dependent>,
}

impl Inventory {
    /// `listed` are the copies to go by.
    pub async fn read(trash: Trash<'_>, namespace: &str, listed: &[KeptSecret]) -> Result<Self, Error> {
        let cluster = &trash.reader.cluster;
        let Some(found) = cluster.live_namespace(namespace).await? else { return Ok(Self::default()) };
        let claims = read_claims(cluster, namespace).await?;
        let usage = match listed.is_empty() {
            true => Usage { claims, consumers: Vec::new() },
            false => read_usage(cluster, namespace, claims).await?,
        };
        let linked: HashSet<&str> =
            listed.iter().flat_map(|kept| kept.record.links.values()).map(|link| link.claim.as_str()).collect();
        let is_linked = |claim: &&Claim| linked.contains(claim.to_ref().qualified().as_str());
        let claims = || usage.claims.iter().filter(is_linked).filter(|claim| !claim.metadata.is_terminating());
        let live = trash.reader.ask(|facts| each(claims().map(|claim| usage.bound_disk(facts, claim)))).await?;
        Ok(Self { namespace: Some(NamespaceId::of(&found)), live: live.into_iter().flatten().collect(), usage })
    }

    /// The versions of a Secret, with the one that has the name of `target` as the live one.
    pub(super) async fn versions(
        &self,
        trash: Trash<'_>,
        copies: Copies<'_>,
        listed: &[KeptSecret],
        (original, target): (&Ref, &Ref),
    ) -> Result<(Versions, Option<Secret>), Error> {
        let live = if self.namespace.is_some() { copies.cluster.get::<Secret>(target).await? } else { None };
        let versions = copies.versions(trash, listed, original, live.as_ref().zip(self.namespace.as_ref())).await?;
        Ok((versions, live))
    }

    /// By the name of each live claim, which of its disk's Secrets are changed or gone. With `follows`, the copies also
    /// take note of each rotation, and of each Secret that was generated again.
    pub async fn notes(
        &self,
        trash: Trash<'_>,
        copies: Copies<'_>,
        listed: &[KeptSecret],
        follows: bool,
    ) -> Result<BTreeMap<String, Notes>, Error> {
        let (mut notes, Some(namespace)) = (BTreeMap::<String, Notes>::new(), &self.namespace) else {
            return Ok(BTreeMap::new());
        };
        let mut room = Room::beside(listed, namespace, trash.config);
        let is_of_a_live_disk =
            |kept: &&KeptSecret| self.live.iter().any(|it| kept.record.links.contains_key(&it.disk));
        for secret in listed.iter().filter(is_of_a_live_disk).map(KeptSecret::original).dedup().collect_vec() {
            let (before, live) = self.versions(trash, copies, listed, (&secret, &secret)).await?;
            for dependent in &self.live {
                notes.entry(dependent.claim.name.clone()).or_default().add(&secret.name, &before, dependent);
            }
            if follows {
                let mut after = before.clone();
                after.follow(&self.live, copies.cluster.now());
                copies.save(&before, &after, live.as_ref(), &mut room).await?;
            }
        }
        notes.retain(|_, notes| *notes != Notes::default());
        Ok(notes)
    }
}
