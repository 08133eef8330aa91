//! `holdfast status`.

mod row;
mod text;

use std::collections::HashMap;
use std::sync::Arc;

use serde::Serialize;

use self::row::{Judge, Row};
use super::installation::ConfigSource;
use super::output::{Output, with_progress};
use super::target::check_namespace;
use super::{Globals, Result};
use crate::facts::{Packed, Snapshot};
use crate::model::units::Tally;
use crate::model::{Claim, Config, Entry, Kind, Mode, Ref, TrashScope};
use crate::policy::fate::DiskFate;
use crate::policy::hazards::{Hazard, replacement};
use crate::policy::lifecycle::cap::Usage;
use crate::policy::{Facts, Need, Object, each};

/// How many claims share their facts. Those are dropped afterwards.
const CLAIMS_AT_ONCE: usize = 200;

/// Show what would happen to each claim's data if it were deleted
#[derive(clap::Args)]
#[command(after_help = "\
It only reads, and works where Holdfast is not installed.

Examples:
  holdfast status -A
  holdfast status -n shop -o json")]
pub struct Args {
    /// In every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Status {
    config: ConfigSource,
    claims: Vec<Row>,
    totals: Totals,
    /// None if the user may not see it.
    trash: Option<Tally>,
    /// The claims that run on a new disk while their former one is in the trash.
    hazards: Vec<Hazard>,
    #[serde(skip)]
    is_team: bool,
    /// Released `Retain` volumes, which nothing will ever destroy.
    #[serde(rename = "leftBehind")]
    left_behind: Tally,
    /// Whether the Secrets that disks depend on are kept.
    secrets: bool,
    advice: Option<Advice>,
    unread: Vec<String>,
    undecodable: Vec<String>,
}

#[derive(Default, Serialize)]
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
    let (mut claims, snapshot) = (std::mem::take(&mut snapshot.claims), Arc::new(snapshot));
    if let Some(error) = unread.iter().find(|error| error.action.contains(Kind::Claim.api().plural)) {
        return Err(error.clone().into());
    }
    let views = match snapshot.has_listed(Kind::Volume) {
        true => None,
        false => reader.clone().viewing(namespace).list_views(Some).await?,
    };
    let (mut trash, mut usage, now) = (Tally::default(), HashMap::<String, Usage>::new(), reader.cluster.now());
    let (mut replaced, mut missed, mut left_behind) =
        (Vec::new(), HashMap::<Ref, Vec<String>>::new(), Tally::default());
    for volume in snapshot.volumes().chain(views.iter().flatten().cloned()) {
        if volume.is_left_behind() {
            left_behind.add(volume.bytes());
        }
        let Some(entry) = Entry::of(&volume) else { continue };
        usage.entry(entry.record.claim.namespace.clone()).or_default().add(&entry, now);
        if entry.is_in_trash() {
            trash.add(entry.volume.bytes());
            missed
                .entry(entry.claim())
                .or_default()
                .extend(replacement::is_suspect(&entry).then_some(entry.volume.metadata.name));
        }
    }

    let (advised, setting) = advice_for(config, installation.source);
    let is_installed = installation.source != ConfigSource::NotInstalled;
    let judge = Judge { config: is_installed.then_some(config), advised: &advised, usage: &usage, now };
    let (reader, mut rows) = (reader.over(snapshot.clone()), Vec::with_capacity(claims.len()));
    while !claims.is_empty() {
        let some: Vec<Arc<Claim>> = claims
            .drain(claims.len().saturating_sub(CLAIMS_AT_ONCE)..)
            .map(|claim| Arc::new(Packed::unpack(&claim)))
            .collect();
        let mut facts = Facts::default();
        for claim in &some {
            facts.learn(Need::Object(claim.to_ref()), vec![Object::Claim(claim.clone())]);
            replaced.extend(missed.remove(&claim.to_ref()).into_iter().flatten());
        }
        let question = |facts: &Facts| each(some.iter().map(|claim| judge.row(facts, claim)));
        rows.extend(reader.answer_if_allowed(&mut facts, &mut unread, question).await?.into_iter().flatten());
    }
    let check = |facts: &Facts, volume: &String| {
        facts.volume(volume)?.and_then(Entry::of).map_or(Ok(None), |entry| replacement::check(facts, &entry, config))
    };
    let found = session.reader.ask_if_allowed(|facts| each(replaced.iter().map(|volume| check(facts, volume)))).await?;
    let mut hazards: Vec<Hazard> = found.into_iter().flatten().collect();
    hazards.sort_by(|a, b| a.object.cmp(&b.object));
    rows.sort_unstable_by(|a, b| a.rank().cmp(&b.rank()));
    progress.finish_and_clear();

    let (mut totals, mut covers) = (Totals::default(), Tally::default());
    for row in &rows {
        match row.fate {
            Some(DiskFate::Destroyed) if row.scratch => totals.scratch.add(row.bytes),
            Some(DiskFate::Destroyed) => totals.destroyed.add(row.bytes),
            Some(DiskFate::Kept) => totals.kept.add(row.bytes),
            Some(DiskFate::Retained) => totals.retained.add(row.bytes),
            _ => {}
        }
        if row.covered == Some(true) {
            totals.covered.add(row.bytes);
        }
        if row.is_covered_by_advice {
            covers.add(row.bytes);
        }
    }
    let status = Status {
        config: installation.source,
        claims: rows,
        totals,
        hazards,
        secrets: config.trash.secrets,
        is_team: views.is_some(),
        left_behind,
        trash: (snapshot.has_listed(Kind::Volume) || views.is_some()).then_some(trash),
        advice: (covers.count > 0).then_some(Advice {
            command: installation.command_to_set(&setting),
            setting,
            covers,
        }),
        unread: unread.into_iter().map(|error| error.action).collect(),
        undecodable: reader.cluster.skipped(),
    };
    // The table of a large cluster takes as much memory as these.
    drop((reader, snapshot));
    args.output.show(&status, || text::describe(&status))?;
    Ok(())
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
