//! `holdfast status`.

mod row;
mod text;
mod volumes;

use std::sync::Arc;

use itertools::Itertools;
use serde::Serialize;

use self::row::{Judge, Row};
use self::volumes::Volumes;
use super::installation::ConfigSource;
use super::output::{Output, respell, with_progress};
use super::target::check_namespace;
use super::{Globals, Result};
use crate::facts::{Packed, Reader, Snapshot};
use crate::model::units::Tally;
use crate::model::{Claim, Config, Entry, Kind, Mode, TrashScope};
use crate::policy::hazards::{Hazard, replacement};
use crate::policy::trash::fate::DiskFate;
use crate::policy::trash::lifecycle::Context;
use crate::policy::{Facts, each};

/// Show what would happen to each claim's data if it were deleted
#[derive(clap::Args)]
#[command(after_help = "\
It changes nothing, and works where Holdfast is not installed.

Examples:
  holdfast status -A
  holdfast status -A --unused
  holdfast status -n shop -o json")]
pub struct Args {
    /// In every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Only the claims that no workload or pod names
    #[arg(long)]
    unused: bool,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Status {
    config: ConfigSource,
    /// Set while Holdfast is down. The rest then says what holds until it is back.
    #[serde(skip_serializing_if = "Option::is_none")]
    down: Option<Hazard>,
    claims: Vec<Row>,
    totals: Totals,
    /// None if the user may not see it.
    trash: Option<Tally>,
    /// The claims that run on a new disk while their former one is in the trash.
    hazards: Vec<Hazard>,
    #[serde(skip)]
    is_team: bool,
    #[serde(skip)]
    only_unused: bool,
    /// Released `Retain` volumes, which nothing will ever destroy.
    #[serde(rename = "leftBehind")]
    left_behind: Tally,
    /// Whether the Secrets that disks depend on are kept.
    secrets: bool,
    advice: Option<Advice>,
    unread: Vec<String>,
    undecodable: Vec<String>,
}

#[derive(Serialize)]
struct Totals {
    destroyed: Tally,
    scratch: Tally,
    kept: Tally,
    retained: Tally,
    /// By the backstop.
    covered: Tally,
}

/// The chart values that would keep more, and how much more.
#[derive(Serialize)]
struct Advice {
    setting: String,
    command: String,
    covers: Tally,
}

pub async fn run(args: Args, globals: &Globals) -> Result {
    let (session, installation) = globals.connect_to_installation().await?;
    let ((reader, progress), config) = (with_progress(&session.reader), &installation.config);
    let namespace = if args.all_namespaces { "" } else { &session.namespace };
    check_namespace(&reader.cluster, namespace).await?;

    let mut unread = Vec::new();
    let mut snapshot = Snapshot::take(&reader, config, namespace, &mut unread).await?;
    let (claims, snapshot) = (std::mem::take(&mut snapshot.claims), Arc::new(snapshot));
    if let Some(error) = unread.iter().find(|error| error.is_about(Kind::Claim)) {
        return Err(error.clone().into());
    }
    let views = match snapshot.has_listed(Kind::Volume) {
        true => None,
        false => reader.clone().viewing(namespace).list_kept_volumes(Some).await?,
    };
    let (mut volumes, now) = (Volumes::default(), reader.cluster.now());
    let capped = claims.iter().filter(|_| config.trash.max_per_namespace.is_some()).map(Packed::unpack::<Claim>);
    let staying = capped.filter(|claim| !claim.metadata.is_terminating()).map(|claim| claim.metadata.uid).collect();
    snapshot.volumes().chain(views.iter().flatten().cloned()).for_each(|volume| volumes.add(&volume, &staying));

    let (advised, setting) = advice_for(config, installation.source);
    let is_installed = installation.source != ConfigSource::NotInstalled;
    let outage = installation.outage(&session).await?;
    let judge = Judge { config: is_installed.then_some(config), outage, advised: &advised, usage: &volumes.usage, now };
    let mut rows = judge.rows(&reader.over(snapshot.clone()), claims, &mut unread).await?;
    rows.retain(|row| !args.unused || row.is_unused());
    let missed = rows.iter().filter_map(|row| volumes.missed.get(&Kind::Claim.named(&row.namespace, &row.claim)));
    let mut hazards = replacements(&session.reader, missed.flatten().collect(), config).await?;
    respell(&mut hazards);
    progress.finish_and_clear();

    let tally = |counts: fn(&Row) -> bool| -> Tally {
        rows.iter().filter(|row| counts(row)).map(|row| Tally { count: 1, bytes: row.bytes }).sum()
    };
    let totals = Totals {
        destroyed: tally(|row| row.fate == Some(DiskFate::Destroyed) && !row.scratch),
        scratch: tally(|row| row.scratch),
        kept: tally(|row| row.fate == Some(DiskFate::Kept)),
        retained: tally(|row| row.fate == Some(DiskFate::Retained)),
        covered: tally(|row| row.covered == Some(true)),
    };
    let covers = tally(|row| row.is_covered_by_advice);
    let status = Status {
        config: installation.source,
        down: outage.map(|outage| installation.hazard(outage)),
        claims: rows,
        totals,
        hazards,
        secrets: config.trash.secrets,
        is_team: views.is_some(),
        only_unused: args.unused,
        left_behind: volumes.left_behind,
        trash: (snapshot.has_listed(Kind::Volume) || views.is_some()).then_some(volumes.trash),
        advice: (covers.count > 0).then_some(Advice {
            command: installation.command_to_set(&setting),
            setting,
            covers,
        }),
        unread: unread.into_iter().map(|error| error.action.into()).collect(),
        undecodable: reader.cluster.skipped(),
    };
    // The table of a large cluster takes as much memory as these.
    drop(snapshot);
    args.output.show(&status, || text::describe(&status))?;
    Ok(())
}

/// The hazards of those of these kept volumes whose claims now run on another disk.
async fn replacements(reader: &Reader, volumes: Vec<&String>, config: &Config) -> Result<Vec<Hazard>> {
    let context = Context::at(config, reader.cluster.now());
    let check = |facts: &Facts, volume: &str| {
        let Some(entry) = facts.volume(volume)?.and_then(Entry::of) else { return Ok(None) };
        Ok(replacement::check(facts, &entry, &entry.claim(), context)?.and_then(replacement::Replacement::harmful))
    };
    let found = reader.ask_if_allowed(|facts| each(volumes.iter().map(|volume| check(facts, volume)))).await?;
    Ok(found.into_iter().flatten().sorted_by_key(|hazard| hazard.object.clone()).collect())
}

/// The config that would keep every ordinary deletion's disk, and the chart values that lead to it.
fn advice_for(config: &Config, source: ConfigSource) -> (Config, String) {
    let (mut advised, mut values) = (config.clone(), Vec::new());
    if config.trash.scope < TrashScope::Auto {
        advised.trash.scope = TrashScope::Auto;
        values.push("config.trash.scope=auto");
    }
    if !config.mode.acts() && source != ConfigSource::NotInstalled {
        advised.mode = Mode::Warn;
        values.push("config.mode=warn");
    }
    (advised, values.join(","))
}
