//! Which volume each claim comes back on.

use std::collections::{BTreeMap, HashMap};

use anyhow::bail;

use crate::cli::Result;
use crate::cli::confirmation::Confirmation;
use crate::cli::output::{note, print};
use crate::cli::selection::Selection;
use crate::cluster::Query;
use crate::model::units::show_time;
use crate::model::{Claim, Kind, Ref, keys};
use crate::policy::restore::Source;
use crate::policy::restore::choice::{self, Candidates};
use crate::trash::{Error, Sources, Trash};

/// By the claim that each is to become.
pub type Chosen = BTreeMap<Ref, Source>;

pub struct Search<'a> {
    pub trash: Trash<'a>,
    /// The one list of volumes, once it is made.
    pub sources: Option<Sources>,
    pub selection: &'a Selection,
    pub to_namespace: Option<&'a str>,
    pub new_name: Option<&'a str>,
}

impl Search<'_> {
    async fn list(&mut self, mut namespaces: Vec<&str>) -> Result {
        namespaces.extend(self.to_namespace);
        self.sources = Some(Sources::list(self.trash, &namespaces).await?);
        Ok(())
    }

    async fn candidates(
        &self,
        namespace: &str,
        claim: Option<&str>,
    ) -> Result<Vec<(Ref, Result<Source, Error>)>, Error> {
        let Some(sources) = &self.sources else { return Ok(Vec::new()) };
        let (mut found, now) =
            (sources.of_claims(self.trash, namespace, claim).await?, self.trash.reader.cluster.now());
        found.retain(|(_, source)| self.selection.includes(source.as_ref().ok().map(|source| &source.record), now));
        Ok(found)
    }

    /// Chooses a volume for every deleted or terminating claim of the namespace.
    pub async fn all(&mut self, namespace: &str, confirmation: &Confirmation) -> Result<Chosen> {
        self.list(vec![namespace]).await?;
        let mut by_claim: BTreeMap<Ref, Vec<Result<Source, Error>>> = BTreeMap::new();
        for (claim, source) in self.candidates(namespace, None).await? {
            by_claim.entry(claim).or_default().push(source);
        }
        // What an earlier run has restored still tells which deletion was the latest.
        let mut times = Vec::new();
        let pick = |claim: Claim| {
            times.extend(claim.metadata.time(keys::UNDID));
            (!claim.metadata.is_terminating()).then(|| (claim.to_ref(), claim.abridged()))
        };
        let query = Query::new(Kind::Claim, self.to_namespace.unwrap_or(namespace)).metadata_only();
        let mut live: HashMap<Ref, Claim> = self.trash.reader.cluster.list(&query, pick).await?.into_iter().collect();

        let mut all = Vec::new();
        for (claim, found) in by_claim {
            let mut candidates = self.shortlist(found, live.remove(&self.target(&claim.namespace, &claim.name)))?;
            candidates
                .sources
                .retain(|source| source.is_lost_by_accident() || (self.selection.since.is_some() && !source.is_stray));
            times.extend(candidates.sources.iter().map(|source| source.record.kept_at));
            all.push((claim, candidates));
        }
        let (latest, mut chosen) =
            (choice::latest_deletion(times).filter(|_| self.selection.since.is_none()), Chosen::new());
        for (claim, mut candidates) in all {
            for text in latest.map(|latest| candidates.leave_out_before(latest)).unwrap_or_default() {
                note(&format!("note: {text}"));
            }
            if !candidates.sources.is_empty() {
                self.add(&mut chosen, confirmation.choose(&claim.to_string(), candidates.sources, describe)?)?;
            }
        }
        Ok(chosen)
    }

    /// Chooses a volume for each of these claims and volumes.
    pub async fn named(&mut self, objects: &[Ref], namespace: &str, confirmation: &Confirmation) -> Result<Chosen> {
        let mut by_volume = BTreeMap::new();
        for volume in objects.iter().filter(|object| object.kind == Kind::Volume) {
            by_volume.insert(volume, self.trash.source(&volume.name).await?);
        }
        let homes = by_volume.values().flatten().map(|source| source.record.claim.namespace.as_str());
        self.list(homes.chain([namespace]).collect()).await?;
        let mut chosen = Chosen::new();
        for object in objects {
            let sources = match by_volume.get(object) {
                Some(source) => source.iter().cloned().collect(),
                None => self.of_claim(object).await?,
            };
            if sources.is_empty() {
                self.say_none_found(&format!(
                    "Nothing to restore: {object} is not deleted. `holdfast trash` lists what else is kept."
                ));
            } else {
                self.add(&mut chosen, confirmation.choose(&object.to_string(), sources, describe)?)?;
            }
        }
        Ok(chosen)
    }

    pub fn say_nothing_in(&self, namespace: &str) {
        let place = if namespace.is_empty() { "any namespace".into() } else { format!("namespace {namespace}") };
        self.say_none_found(&format!("Nothing to restore in {place}."));
    }

    fn say_none_found(&self, message: &str) {
        print(message);
        if self.trash.is_team() {
            note(
                "note: you see the disks that have a KeptVolume; a cluster's administrator can reach others, such as those of an earlier namespace of this name",
            );
        }
    }

    pub async fn has_volume_for(&self, claim: &Ref) -> Result<bool> {
        match self.of_claim(claim).await {
            Ok(sources) => Ok(sources.iter().any(Source::is_lost_by_accident)),
            Err(Error::Refused(_)) => Ok(false),
            Err(error) => Err(error.into()),
        }
    }

    async fn of_claim(&self, claim: &Ref) -> Result<Vec<Source>, Error> {
        let Ref { namespace, name, .. } = claim;
        let found = self.candidates(namespace, Some(name)).await?;
        if found.is_empty() {
            let lost = match self.trash.is_team() {
                true => format!(
                    "no volume of {claim} is shown in {namespace}; a cluster's administrator may still find one"
                ),
                false => format!("no volume of {claim} in {namespace} is left; `holdfast trash -A` lists what is kept"),
            };
            let own: Option<Claim> = self.trash.reader.cluster.get(claim).await?;
            return match (self.live_target(claim).await?, own.filter(|own| !own.metadata.is_terminating())) {
                (_, Some(_)) if self.target(namespace, name) != *claim => Err(Error::Refused(format!(
                    "{claim} is not deleted, and has no earlier disk in the trash; to move its disk, delete it first"
                ))),
                (Some(_), _) => Ok(Vec::new()),
                (None, _) if self.selection.is_narrowed() => {
                    Err(Error::Refused(format!("no disk of {claim} in the trash matches; `holdfast trash` lists them")))
                }
                (None, _) => Err(Error::Refused(lost)),
            };
        }
        let found = found.into_iter().map(|(_, source)| source).collect();
        Ok(self.shortlist(found, self.live_target(claim).await?)?.sources)
    }

    /// Those of a claim's volumes that the user can mean.
    fn shortlist(&self, found: Vec<Result<Source, Error>>, live: Option<Claim>) -> Result<Candidates, Error> {
        let (usable, refused): (Vec<_>, Vec<_>) = found.into_iter().partition(Result::is_ok);
        let mut candidates = Candidates { sources: usable.into_iter().flatten().collect(), live };
        if let Some(Err(why)) = refused.into_iter().next().filter(|_| candidates.sources.is_empty()) {
            return Err(why);
        }
        candidates.shortlist(self.selection.since.map(|since| since.at(self.trash.reader.cluster.now())));
        Ok(candidates)
    }

    fn target(&self, namespace: &str, name: &str) -> Ref {
        Kind::Claim.named(self.to_namespace.unwrap_or(namespace), self.new_name.unwrap_or(name))
    }

    /// What has the name that `claim` would come back under, unless that is terminating.
    async fn live_target(&self, claim: &Ref) -> Result<Option<Claim>, Error> {
        let found: Option<Claim> = self.trash.reader.cluster.get(&self.target(&claim.namespace, &claim.name)).await?;
        Ok(found.filter(|live| !live.metadata.is_terminating()))
    }

    fn add(&self, chosen: &mut Chosen, source: Source) -> Result {
        let usual = source.usual_target();
        let (target, volume) = (self.target(&usual.namespace, &usual.name), source.volume.to_ref());
        match chosen.insert(target.clone(), source).map(|earlier| earlier.volume.to_ref()) {
            Some(other) if other != volume => bail!("{other} and {volume} would both become {target}"),
            _ => Ok(()),
        }
    }
}

fn describe(Source { volume, record, .. }: &Source) -> String {
    let made = volume.metadata.creation_timestamp.map(show_time).unwrap_or_default();
    let fate = match volume.metadata.annotation(keys::TRASH_RECORD) {
        Some(_) => format!("kept {} by {}: {}", show_time(record.kept_at), record.kept_by, record.reason),
        None => volume.status.phase.clone(),
    };
    format!("{} ({}), made {made}, {fate}", volume.to_ref().short(), volume.spec.capacity.storage)
}
