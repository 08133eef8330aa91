//! `pvc/NAME` and its other spellings.

use anyhow::{bail, ensure};

use super::Result;
use crate::cluster::{Cluster, Served, if_allowed};
use crate::facts::Reader;
use crate::model::{Kind, Ref};
use crate::trash::Refusal;

#[derive(clap::Args)]
pub struct Target {
    /// The object, as TYPE/NAME or TYPE NAME
    #[arg(value_name = "TYPE/NAME", num_args = 1..=2)]
    words: Vec<String>,
}

fn short_name(kind: Kind) -> &'static str {
    match kind {
        Kind::Claim => "pvc",
        Kind::Volume => "pv",
        Kind::StatefulSet => "sts",
        Kind::Namespace => "ns",
        Kind::Secret => "secret",
        Kind::Node => "no",
        Kind::Deployment => "deploy",
        _ => "po",
    }
}

#[derive(clap::Args)]
pub struct Targets {
    /// The objects, as TYPE/NAME... or TYPE NAME...
    #[arg(value_name = "TYPE/NAME")]
    words: Vec<String>,
}

impl Target {
    /// The object that is named, with no namespace yet. This needs no cluster, so a typing error is reported first.
    pub fn parse(&self, kinds: &[Kind]) -> Result<Ref> {
        parse(&self.words.join("/"), kinds)
    }

    /// The object named on the command line, if its type is one that kubectl takes for a served, known kind.
    pub async fn parse_custom(&self, reader: &Reader) -> Result<Option<Ref>> {
        let text = self.words.join("/");
        let Some((word, name)) = text.split_once('/').filter(|(_, name)| !name.is_empty()) else { return Ok(None) };
        let word = word.to_lowercase();
        let (word, group) = word.split_once('.').unwrap_or((&word, ""));
        let mut found = Vec::new();
        for kind in reader.kinds() {
            let Some(Served { resource, short_names }) = reader.cluster.served(*kind).await? else { continue };
            let mut names = short_names.into_iter().chain([resource.plural, resource.kind.to_lowercase()]);
            let groups = [String::new(), format!("{}.{}", resource.version, resource.group), resource.group];
            found.extend((names.any(|name| name == word) && groups.contains(&group.into())).then_some(*kind));
        }
        match found.as_slice() {
            [first, second, ..] => bail!("{word} could be {} or {}", first.kubectl(), second.kubectl()),
            found => Ok(found.first().map(|kind| kind.global(name))),
        }
    }
}

impl Targets {
    pub fn is_empty(&self) -> bool {
        self.words.is_empty()
    }

    /// The objects named on the command line. Fails if there are none.
    pub fn parse(&self, kinds: &[Kind]) -> Result<Vec<Ref>> {
        match self.words.as_slice() {
            [] => parse("", kinds).map(|only| vec![only]),
            [kind, names @ ..] if !kind.contains('/') && !names.is_empty() => {
                names.iter().map(|name| parse(&format!("{kind}/{name}"), kinds)).collect()
            }
            words => words.iter().map(|word| parse(word, kinds)).collect(),
        }
    }
}

fn parse(text: &str, kinds: &[Kind]) -> Result<Ref> {
    let (word, name) = text.split_once('/').unwrap_or_default();
    let word = word.to_lowercase();
    let is_spelled = |kind: &&Kind| {
        let api = kind.api();
        [short_name(**kind), api.plural, &api.kind.to_lowercase()].contains(&word.trim_end_matches(".apps"))
    };
    match kinds.iter().find(is_spelled) {
        Some(kind) if !name.is_empty() && !name.contains('/') => Ok(kind.global(name)),
        _ => {
            let forms: Vec<String> = kinds.iter().map(|kind| format!("{}/NAME", kind.kubectl())).collect();
            bail!("expected {}, not {text:?}", forms.join(" or "))
        }
    }
}

pub fn not_found(object: &Ref) -> anyhow::Error {
    Refusal::Missing(object.clone()).into()
}

/// Fails for a namespace that does not exist, whose empty lists would pass for a clean one. Empty means all.
pub async fn check_namespace(cluster: &Cluster, namespace: &str) -> Result {
    let object = Kind::Namespace.global(namespace);
    ensure!(namespace.is_empty() || if_allowed(cluster.exists(&object).await)? != Some(false), not_found(&object));
    Ok(())
}
