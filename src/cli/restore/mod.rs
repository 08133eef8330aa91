//! `holdfast restore`.

mod search;
mod team;

use std::collections::{BTreeMap, BTreeSet};
use std::process::ExitCode;

use futures::{StreamExt, TryStreamExt, stream};

use self::search::Search;
use super::confirmation::{Confirmation, show_plan};
use super::installation::Installation;
use super::output::{note, print};
use super::target::Targets;
use super::{Globals, Result, session};
use crate::model::text::{printable, shell};
use crate::model::{Kind, Ref};
use crate::policy::restore::{Source, Stage};
use crate::trash::restore::{NamespacePlan, Plan, Restore};
use crate::trash::{Trash, permissions};

/// How many claims are worked on side by side.
const AT_ONCE: usize = 16;

/// Bring a deleted or terminating claim back, with its data
#[derive(clap::Args)]
#[command(after_help = "\
Pods that use the claim are evicted, and a disk that it was given since goes into the trash.
Restore a pod's claims together, so that it never starts on a mix of old and new disks.
If it is interrupted, run it again.

Examples:
  holdfast restore pvc/data-db-0 -n shop
  holdfast restore pvc/data-db-0 pvc/wal-db-0 -n shop
  holdfast restore pv/pvc-5f1c --as data-db-0-old
  holdfast restore pvc/uploads -n shop --to-namespace shop-v2
  holdfast restore --all -n shop --dry-run")]
pub struct Args {
    #[command(flatten)]
    targets: Targets,
    /// Every deleted or terminating claim of the namespace, but no disk that was given up by replace
    #[arg(long, conflicts_with_all = ["words", "new_name"])]
    all: bool,
    /// Restore it under another name; if a claim has that name, its disk goes into the trash
    #[arg(long = "as", value_name = "NAME", value_parser = claim_name)]
    new_name: Option<String>,
    /// Restore into another namespace, which must exist
    #[arg(long, value_name = "NAMESPACE", value_parser = session::namespace)]
    to_namespace: Option<String>,
    #[command(flatten)]
    confirmation: Confirmation,
}

/// Parses a claim's name. The volume is reserved under it before any claim is made, so a bad one must fail here.
fn claim_name(name: &str) -> Result<String, String> {
    let is_label = |label: &str| {
        !label.is_empty()
            && label == label.trim_matches('-')
            && label.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-'))
    };
    let is_valid = name.len() <= 253 && name.split('.').all(is_label);
    is_valid
        .then(|| name.to_owned())
        .ok_or_else(|| "a claim's name is lower-case letters, digits, dashes and dots".into())
}

pub async fn run(args: Args, globals: &Globals) -> Result {
    let named = if args.all { Vec::new() } else { args.targets.parse(&[Kind::Claim, Kind::Volume])? };
    if args.new_name.is_some() && named.len() > 1 {
        return Err("--as takes one claim or volume".into());
    }
    let (session, Installation { config, source: installed, .. }) = globals.connect_to_installation().await?;
    let reader = &session.reader;
    let named: Vec<Ref> = named.into_iter().map(|target| target.within(&session.namespace)).collect();
    let role = permissions::role(&reader.cluster, &session.namespace).await?;
    let trash = Trash { reader, config: &config, user: &session.user.name, role };
    if trash.is_team() {
        if args.to_namespace.is_some() {
            return Err("--to-namespace takes a cluster's administrator".into());
        }
        team::wait_for_views(trash, &session.namespace, &named, &args.confirmation).await?;
    }
    let to_namespace = args.to_namespace.as_deref();
    let mut search = Search { trash, sources: None, new_name: args.new_name.as_deref(), to_namespace };
    let chosen = match args.all {
        true => search.all(&session.namespace, &args.confirmation).await?,
        false => search.named(&named, &session.namespace, &args.confirmation).await?,
    };
    let Some(all) = search.sources.as_ref().filter(|_| !chosen.is_empty()) else { return Ok(ExitCode::SUCCESS) };

    let mut by_namespace: BTreeMap<&str, Vec<&Source>> = BTreeMap::new();
    chosen.iter().for_each(|(target, source)| by_namespace.entry(&target.namespace).or_default().push(source));
    let mut namespaces = Vec::new();
    for (name, sources) in by_namespace {
        namespaces.extend(NamespacePlan::of(trash, name, &sources).await?);
    }
    let together: Vec<Ref> = chosen.keys().cloned().collect();
    let plans = stream::iter(&chosen)
        .map(async |(target, source)| Plan::new(trash, source, target, &together, all).await?.rehearse(trash).await);
    let mut plans: Vec<Plan> = plans.buffered(AT_ONCE).try_collect().await?;

    if !namespaces.is_empty() {
        show_plan("First:", &namespaces.iter().map(NamespacePlan::describe).collect::<Vec<_>>());
    }
    for Plan { restore: Restore { goal, volume, .. }, steps, notes, .. } in &plans {
        let target = &goal.target;
        show_plan(&format!("Restore {target} in {} from volume {volume}:", target.namespace), steps);
        notes.iter().for_each(|text| note(&format!("note: {}", printable(text))));
    }
    if plans.iter().any(|plan| plan.displaces) {
        installed.note_if_nothing_expires();
    }
    note_neighbours(&search, &plans).await?;
    if args.confirmation.confirm()? {
        for namespace in &namespaces {
            args.confirmation.drive(async || namespace.carry_out(trash).await).await?;
        }
        carry_out(trash, &mut plans, &args.confirmation).await?;
    }
    Ok(ExitCode::SUCCESS)
}

/// Reserves every volume before any pod is evicted. Claims whose restore stops a pod then go one at a time.
async fn carry_out(trash: Trash<'_>, plans: &mut [Plan], confirmation: &Confirmation) -> Result<()> {
    let drive = async |Plan { restore, .. }: &mut Plan, stage: Stage| {
        confirmation.drive(async || restore.step(trash, stage, confirmation.patience()).await).await?;
        if stage == Stage::Restored {
            print(&format!("Restored {} on volume {}.", restore.goal.target, restore.volume));
            restore.orphan_note.iter().for_each(|text| note(&format!("note: {text}")));
        }
        Result::Ok(())
    };
    for stage in [Stage::Begun, Stage::Ready] {
        stream::iter(plans.iter_mut()).map(Ok).try_for_each_concurrent(AT_ONCE, |plan| drive(plan, stage)).await?;
    }
    let (evicting, quiet): (Vec<_>, Vec<_>) = plans.iter_mut().partition(|plan| plan.evicts());
    stream::iter(quiet).map(Ok).try_for_each_concurrent(AT_ONCE, |plan| drive(plan, Stage::Restored)).await?;
    stream::iter(evicting).map(Ok).try_for_each(|plan| drive(plan, Stage::Restored)).await
}

/// Points out a pod's other claim that could be restored too. A database that starts on its old data and an empty
/// log, or the reverse, can do itself harm.
async fn note_neighbours(search: &Search<'_>, plans: &[Plan]) -> Result<()> {
    for claim in
        plans.iter().flat_map(|plan| &plan.removals).flat_map(|removal| &removal.neighbours).collect::<BTreeSet<_>>()
    {
        if search.has_volume_for(claim).await? {
            note(&format!(
                "note: a pod that this evicts also uses {claim}, which has a volume to restore as well; \
                 to bring them back together, add {}",
                shell(&claim.short())
            ));
        }
    }
    Ok(())
}
