//! Reads the volumes and claims among which the planner chooses.

use std::collections::{BTreeMap, HashMap};

use jiff::Timestamp;

use crate::cluster::Query;
use crate::model::{Claim, Kind, Record, Ref, keys};
use crate::policy::restore::Source;
use crate::policy::restore::choice::{self, Candidates, Choice, Volumes};
use crate::trash::{Error, Refusal, Sources, Trash};

pub struct Search<'a> {
    pub trash: Trash<'a>,
    pub since: Option<Timestamp>,
    /// Whether `--since` and `-l` take an entry. None stands for a damaged record.
    pub includes: &'a dyn Fn(Option<&Record>) -> bool,
    pub to_namespace: Option<&'a str>,
    pub new_name: Option<&'a str>,
}

pub struct Found {
    pub choice: Choice,
    /// The one list of volumes that it was made from.
    pub sources: Sources,
}

impl Search<'_> {
    async fn list(&self, mut namespaces: Vec<&str>) -> Result<Sources, Error> {
        namespaces.extend(self.to_namespace);
        Ok(Sources::list(self.trash, &namespaces).await?)
    }

    async fn volumes(
        &self,
        sources: &Sources,
        namespace: &str,
        claim: Option<&str>,
    ) -> Result<BTreeMap<Ref, Volumes>, Error> {
        let mut by_claim: BTreeMap<Ref, Volumes> = BTreeMap::new();
        for (claim, source) in sources.of_claims(self.trash, namespace, claim).await? {
            // Nothing says when a volume that cannot be restored was deleted, so it is always mentioned.
            if source.as_ref().map_or(true, |source| (self.includes)(Some(&source.record))) {
                by_claim.entry(claim).or_default().push(source);
            }
        }
        Ok(by_claim)
    }

    /// Finds the volumes for every deleted or terminating claim of the namespace.
    pub async fn all(&self, namespace: &str) -> Result<Found, Error> {
        let sources = self.list(vec![namespace]).await?;
        let by_claim = self.volumes(&sources, namespace, None).await?;
        let mut undone = Vec::new();
        let pick = |claim: Claim| {
            undone.extend(claim.metadata.time(keys::UNDID));
            (!claim.metadata.is_terminating()).then(|| (claim.to_ref(), claim.abridged()))
        };
        let query = Query::new(Kind::Claim, self.to_namespace.unwrap_or(namespace)).metadata_only();
        let mut live: HashMap<Ref, Claim> = self.trash.reader.cluster.list(&query, pick).await?.into_iter().collect();
        let claims = by_claim.into_iter().map(|(claim, volumes)| {
            let live = live.remove(&self.target(&claim));
            (claim, volumes, live)
        });
        Ok(Found { choice: choice::all(claims.collect(), undone, self.since), sources })
    }

    /// Finds the volumes for each of these claims and volumes. One that is not deleted has none.
    pub async fn named(&self, objects: &[Ref], namespace: &str) -> Result<Found, Error> {
        let shown = if self.trash.is_team() { Some(self.list(vec![namespace]).await?) } else { None };
        let mut by_volume = BTreeMap::new();
        for volume in objects.iter().filter(|object| object.kind == Kind::Volume) {
            by_volume.insert(
                volume,
                self.trash.source(&volume.name, shown.as_ref().and_then(|shown| shown.volume(&volume.name))).await?,
            );
        }
        let homes = by_volume.values().flatten().map(|source| source.record.claim.namespace.as_str());
        let sources = match shown {
            Some(shown) => shown,
            None => self.list(homes.chain([namespace]).collect()).await?,
        };
        let mut choice = Choice::default();
        for object in objects {
            let options = match by_volume.get(object) {
                Some(source) => source.iter().cloned().collect(),
                None => self.of_claim(&sources, object).await?,
            };
            choice.options.push((object.clone(), options));
        }
        Ok(Found { choice, sources })
    }

    pub async fn has_volume_for(&self, sources: &Sources, claim: &Ref) -> Result<bool, Error> {
        match self.of_claim(sources, claim).await {
            Err(Error::Refused(_)) => Ok(false),
            found => Ok(found?.iter().any(Source::is_lost_by_accident)),
        }
    }

    async fn of_claim(&self, sources: &Sources, claim: &Ref) -> Result<Vec<Source>, Error> {
        let (namespace, target) = (&claim.namespace, self.target(claim));
        let live = self.live(&target).await?;
        if let Some(volumes) = self.volumes(sources, namespace, Some(&claim.name)).await?.remove(claim) {
            return Ok(Candidates::new(volumes, live, self.since)?.sources);
        }
        let refusal = if target != *claim && self.live(claim).await?.is_some() {
            Refusal::NotDeleted
        } else if live.is_some() {
            return Ok(Vec::new());
        } else if !(self.includes)(None) {
            Refusal::NoneMatches
        } else if self.trash.is_team() {
            Refusal::NoneShown
        } else {
            Refusal::NoneLeft
        };
        Err(refusal(claim.clone()).into())
    }

    /// The name that a claim comes back under.
    pub fn target(&self, claim: &Ref) -> Ref {
        Kind::Claim.named(self.to_namespace.unwrap_or(&claim.namespace), self.new_name.unwrap_or(&claim.name))
    }

    async fn live(&self, claim: &Ref) -> Result<Option<Claim>, Error> {
        let found: Option<Claim> = self.trash.reader.cluster.get(claim).await?;
        Ok(found.filter(|live| !live.metadata.is_terminating()))
    }
}
