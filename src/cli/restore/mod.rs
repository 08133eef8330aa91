//! `holdfast restore`.

mod report;
mod search;
mod secrets;
mod team;

use std::collections::BTreeMap;

use anyhow::{anyhow, ensure};
use futures::{StreamExt, TryStreamExt, stream};

use self::search::{Chosen, Search};
use super::confirmation::Confirmation;
use super::installation::Installation;
use super::output::{note, print};
use super::selection::Selection;
use super::target::Targets;
use super::{Globals, Result};
use crate::model::names;
use crate::model::units::after;
use crate::model::{Kind, Ref};
use crate::policy::restore::{Source, Stage};
use crate::trash::restore::{NamespacePlan, Plan};
use crate::trash::secrets::Copies;
use crate::trash::{Trash, permissions};

/// How many claims are worked on side by side.
const AT_ONCE: usize = 16;

/// Bring a deleted or terminating claim back, with its data
#[derive(clap::Args)]
#[command(after_help = "\
Pods that use the claim are evicted, and a disk that it was given since goes into the trash.
Restore a pod's claims together, so that it never starts on a mix of old and new disks.
With --since, each claim gets the disk that it had
at that time. If it is interrupted, run it again.

Examples:
  holdfast restore pvc/data-db-0 -n shop
  holdfast restore pvc/data-db-0 pvc/wal-db-0 -n shop
  holdfast restore pv/pvc-5f1c --as data-db-0-old
  holdfast restore pvc/uploads -n shop --to-namespace shop-v2
  holdfast restore secret/db -n shop
  holdfast restore --all -n shop --dry-run
  holdfast restore --all -A --since 2h -l app=db")]
pub struct Args {
    #[command(flatten)]
    targets: Targets,
    /// Every deleted or terminating claim, except what was given up or made again before the latest deletion
    #[arg(long, conflicts_with_all = ["words", "new_name"])]
    all: bool,
    /// Restore it under another name; if a claim has that name, its disk goes into the trash
    #[arg(long = "as", value_name = "NAME", value_parser = names::claim)]
    new_name: Option<String>,
    /// Restore into another namespace, which must exist
    #[arg(long, value_name = "NAMESPACE", value_parser = names::namespace)]
    to_namespace: Option<String>,
    #[command(flatten)]
    confirmation: Confirmation,
    #[command(flatten)]
    selection: Selection,
}

pub async fn run(args: Args, globals: &Globals) -> Result {
    let named = if args.all { Vec::new() } else { args.targets.parse(&[Kind::Claim, Kind::Volume, Kind::Secret])? };
    let is_one_disk = matches!(named.as_slice(), [one] if one.kind != Kind::Secret);
    ensure!(args.new_name.is_none() || is_one_disk, "--as takes one claim or volume");
    let is_in_place = args.all && args.to_namespace.is_none();
    ensure!(!args.selection.all_namespaces || is_in_place, "-A goes with --all, and not with --to-namespace");
    let (session, Installation { config, source: installed, namespace: home, .. }) =
        globals.connect_to_installation().await?;
    let reader = &session.reader;
    let named = named.into_iter().map(|target| target.within(&session.namespace));
    let (named_secrets, named): (Vec<Ref>, Vec<Ref>) = named.partition(|object| object.kind == Kind::Secret);
    let role = permissions::role(&reader.cluster, &session.namespace).await?;
    let trash = Trash { reader, config: &config, user: &session.user.name, role };
    if trash.is_team() {
        let is_local = args.to_namespace.is_none() && !args.selection.all_namespaces;
        ensure!(is_local, "-A or --to-namespace takes a cluster's administrator");
        if args.all || !named.is_empty() {
            team::wait_for_views(trash, &session.namespace, &named, &args.confirmation).await?;
        }
    }
    let to_namespace = args.to_namespace.as_deref();
    let mut search =
        Search { trash, sources: None, selection: &args.selection, new_name: args.new_name.as_deref(), to_namespace };
    let chosen = match args.all {
        true => search.all(args.selection.namespace(&session.namespace), &args.confirmation).await?,
        false => search.named(&named, &session.namespace, &args.confirmation).await?,
    };
    let copies = Copies { cluster: &reader.cluster, home: &home };
    let found = match copies.list(args.selection.namespace(&session.namespace)).await {
        Err(error) if error.is_forbidden() && named_secrets.is_empty() => None,
        found => Some(found?),
    };
    let keeps_secrets = config.trash.secrets.then_some(found.is_some());
    let secrets = secrets::Search { copies, args: &args, chosen: &chosen, named: &named_secrets }
        .plans(found.unwrap_or_default())
        .await?;
    let Some(all) = search.sources.as_ref().filter(|_| !chosen.is_empty() || !secrets.is_empty()) else {
        args.all.then(|| search.say_nothing_in(args.selection.namespace(&session.namespace)));
        return Ok(());
    };

    let mut by_namespace: BTreeMap<&str, Vec<&Source>> = BTreeMap::new();
    chosen.iter().for_each(|(target, source)| by_namespace.entry(&target.namespace).or_default().push(source));
    let mut namespaces = Vec::new();
    for (name, sources) in by_namespace {
        namespaces.extend(NamespacePlan::of(trash, name, &sources).await?);
    }
    let together: Vec<Ref> = chosen.keys().cloned().collect();
    let plans =
        stream::iter(&chosen).map(async |(target, source)| Plan::new(trash, source, target, &together, all).await);
    let mut plans: Vec<Plan> = plans.buffered(AT_ONCE).try_collect().await?;

    Plan::find_siblings(&mut plans);
    stream::iter(&plans).map(Ok).try_for_each_concurrent(AT_ONCE, |plan| plan.rehearse(trash)).await?;

    report::show(&namespaces, &secrets, &plans, &chosen);
    if plans.iter().any(|plan| plan.displaces) {
        installed.note_if_nothing_expires();
    }
    report::note_neighbours(&search, &plans).await?;
    report::note_siblings(all, &chosen);
    if args.confirmation.confirm()? {
        for namespace in &namespaces {
            args.confirmation.drive(async || namespace.carry_out(trash).await).await?;
        }
        for secret in &secrets {
            secret
                .carry_out(trash, copies)
                .await
                .map_err(|error| anyhow!("{error}; run the command again to resume"))?;
        }
        carry_out(trash, &mut plans, &chosen, &args.confirmation).await?;
        report::show_what_is_left(trash, &chosen, &secrets, &plans, keeps_secrets).await?;
    }
    Ok(())
}

/// Reserves every volume before any pod is stopped. Replicas that come back together all stop before any starts again.
/// Other claims whose restore stops a pod go one at a time.
async fn carry_out(trash: Trash<'_>, plans: &mut [Plan], chosen: &Chosen, confirmation: &Confirmation) -> Result {
    let drive = async |Plan { restore, .. }: &mut Plan, stage: Stage| {
        confirmation.drive(async || restore.step(trash, stage, confirmation.patience()).await).await?;
        if stage == Stage::Restored {
            print(&format!("Restored {} on volume {}.", restore.goal.target, restore.volume));
            restore.orphan_note.iter().for_each(|text| note(&format!("note: {text}")));
        }
        anyhow::Ok(())
    };
    let mut take = async |stage: Stage, at_once: usize, which: &dyn Fn(&Plan) -> bool| {
        let picked = stream::iter(plans.iter_mut().filter(|plan| which(plan)));
        picked.map(Ok).try_for_each_concurrent(at_once, |plan| drive(plan, stage)).await
    };
    let has_siblings = |plan: &Plan| plan.restore.goal.has_siblings;
    // Such a replica could start the moment that its volume is reserved, which is what a team's first request does.
    let must_wait = |plan: &Plan| has_siblings(plan) && !plan.has_replacement;
    let soon = after(trash.reader.cluster.now(), confirmation.patience() * 10);
    let expires_soon = |plan: &Plan| chosen[&plan.restore.goal.target].record.expires_at().is_some_and(|at| at < soon);
    let may_begin = |plan: &Plan| !trash.is_team() || !must_wait(plan) || expires_soon(plan);
    take(Stage::Asked, AT_ONCE, &|plan| trash.is_team() && may_begin(plan)).await?;
    take(Stage::Begun, AT_ONCE, &may_begin).await?;
    take(Stage::Ready, AT_ONCE, &|plan| !must_wait(plan)).await?;
    take(Stage::Stopped, AT_ONCE, &|plan| has_siblings(plan) && !must_wait(plan)).await?;
    take(Stage::Stopped, AT_ONCE, &must_wait).await?;
    take(Stage::Restored, AT_ONCE, &|plan| has_siblings(plan) || !plan.evicts()).await?;
    take(Stage::Restored, 1, &|plan| !has_siblings(plan) && plan.evicts()).await
}
