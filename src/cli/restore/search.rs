//! Which volume each claim comes back on.

use std::collections::BTreeMap;

use crate::cli::Result;
use crate::cli::confirmation::Confirmation;
use crate::cli::output::{note, print};
use crate::model::units::show_time;
use crate::model::{Claim, Kind, Ref, keys};
use crate::policy::restore::Source;
use crate::trash::{Error, Sources, Trash};

/// By the claim that each is to become.
type Chosen = BTreeMap<Ref, Source>;

pub struct Search<'a> {
    pub trash: Trash<'a>,
    /// The one list of volumes, once it is made.
    pub sources: Option<Sources>,
    pub to_namespace: Option<&'a str>,
    pub new_name: Option<&'a str>,
}

impl Search<'_> {
    async fn list(&mut self, mut namespaces: Vec<&str>) -> Result<()> {
        namespaces.extend(self.to_namespace);
        self.sources = Some(Sources::list(self.trash, &namespaces).await?);
        Ok(())
    }

    async fn candidates(
        &self,
        namespace: &str,
        claim: Option<&str>,
    ) -> Result<Vec<(String, Result<Source, Error>)>, Error> {
        let Some(sources) = &self.sources else { return Ok(Vec::new()) };
        Ok(sources.of_claims(self.trash, namespace, claim).await?)
    }

    /// Chooses a volume for every deleted or terminating claim of the namespace.
    pub async fn all(&mut self, namespace: &str, confirmation: &Confirmation) -> Result<Chosen> {
        self.list(vec![namespace]).await?;
        let mut by_claim: BTreeMap<String, Vec<Result<Source, Error>>> = BTreeMap::new();
        for (name, source) in self.candidates(namespace, None).await? {
            by_claim.entry(name).or_default().push(source);
        }
        let mut chosen = Chosen::new();
        for (name, found) in by_claim {
            let claim = Kind::Claim.named(namespace, &name);
            let mut sources = self.shortlist(&claim, found).await?;
            sources.retain(Source::is_lost_by_accident);
            if !sources.is_empty() {
                self.add(&mut chosen, confirmation.choose(&claim.to_string(), sources, describe)?)?;
            }
        }
        if chosen.is_empty() {
            self.say_none_found(&format!("Nothing to restore in namespace {namespace}."));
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
                    "Nothing to restore: {object} is in use. `holdfast trash` lists what else is kept."
                ));
            } else {
                self.add(&mut chosen, confirmation.choose(&object.to_string(), sources, describe)?)?;
            }
        }
        Ok(chosen)
    }

    fn say_none_found(&self, message: &str) {
        print(message);
        if self.trash.is_team() {
            note("note: you see the disks that have a KeptVolume; if you miss one, ask a cluster's administrator");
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
            return match self.live_target(claim).await? {
                Some(_) => Ok(Vec::new()),
                None => Err(Error::Refused(lost)),
            };
        }
        self.shortlist(claim, found.into_iter().map(|(_, source)| source).collect()).await
    }

    /// Those of a claim's volumes that the user can mean, oldest first.
    async fn shortlist(&self, claim: &Ref, found: Vec<Result<Source, Error>>) -> Result<Vec<Source>, Error> {
        let (usable, refused): (Vec<_>, Vec<_>) = found.into_iter().partition(Result::is_ok);
        let mut sources: Vec<Source> = usable.into_iter().flatten().collect();
        if let Some(Err(why)) = refused.into_iter().next().filter(|_| sources.is_empty()) {
            return Err(why);
        }
        let live = self.live_target(claim).await?;
        if sources.iter().any(|source| source.record.restore.is_some()) {
            sources.retain(|source| source.record.restore.is_some());
        } else if live.is_some_and(|live| live.metadata.annotation(keys::RESTORED_AT).is_some()) {
            // Running it again must not swap back in the disk that the first run displaced.
            sources.retain(|source| source.volume.metadata.is_terminating());
        } else if sources.iter().any(|source| !source.is_stray) {
            sources.retain(|source| !source.is_stray);
        }
        sources.sort_by_key(|source| source.record.kept_at);
        Ok(sources)
    }

    fn target(&self, namespace: &str, name: &str) -> Ref {
        Kind::Claim.named(self.to_namespace.unwrap_or(namespace), self.new_name.unwrap_or(name))
    }

    /// What has the name that `claim` would come back under, unless that is terminating.
    async fn live_target(&self, claim: &Ref) -> Result<Option<Claim>, Error> {
        let found: Option<Claim> = self.trash.reader.cluster.get(&self.target(&claim.namespace, &claim.name)).await?;
        Ok(found.filter(|live| !live.metadata.is_terminating()))
    }

    fn add(&self, chosen: &mut Chosen, source: Source) -> Result<()> {
        let usual = source.usual_target();
        let (target, volume) = (self.target(&usual.namespace, &usual.name), source.volume.to_ref());
        match chosen.insert(target.clone(), source).map(|earlier| earlier.volume.to_ref()) {
            Some(other) if other != volume => Err(format!("{other} and {volume} would both become {target}").into()),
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
