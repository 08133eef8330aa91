//! `holdfast restore`.

mod report;
mod secrets;
mod team;

use std::time::Duration;

use anyhow::{anyhow, bail, ensure};

use super::confirmation::Confirmation;
use super::installation::Installation;
use super::output::{note, print};
use super::selection::Selection;
use super::target::Targets;
use super::{Globals, Result};
use crate::model::{Kind, Record, Ref, names};
use crate::policy::restore::choice::Choice;
use crate::trash::restore::{Chosen, Found, Restore, Runner, Search};
use crate::trash::secrets::{Copies, SecretPlan};
use crate::trash::{Error, Progress, Trash, permissions};

/// Bring a deleted or terminating claim back, with its data
#[derive(clap::Args)]
#[command(after_help = "\
Pods that use the claim are evicted, and a disk that it was given since goes into the trash.
Restore a pod's claims together, so that it never starts on a mix of old and new disks.
With --since, each claim gets the disk that it had at that time.
If it is interrupted, run it again.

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
    let is_local = args.to_namespace.is_none() && !args.selection.all_namespaces;
    ensure!(is_local || !trash.is_team(), "-A or --to-namespace takes a cluster's administrator");
    let is_known = !trash.is_team()
        || team::wait_for_views(&reader.cluster, &session.namespace, args.confirmation.patience()).await?;
    if !is_known {
        note(&format!("warning: {}", team::NOT_KNOWN));
    }
    let (now, namespace) = (reader.cluster.now(), args.selection.namespace(&session.namespace));
    let search = Search {
        trash,
        since: args.selection.since.map(|since| since.at(now)),
        includes: &|record: Option<&Record>| args.selection.includes(record, now),
        new_name: args.new_name.as_deref(),
        to_namespace: args.to_namespace.as_deref(),
    };
    let Found { choice, sources } =
        if args.all { search.all(namespace).await? } else { search.named(&named, namespace).await? };
    let is_empty = choice.options.iter().all(|(_, sources)| sources.is_empty());
    ensure!(is_known || !is_empty, "nothing was found to restore, but there may be more than you are shown");
    let chosen = choose(&search, choice, &args.confirmation)?;
    let copies = Copies { cluster: &reader.cluster, home: &home };
    let found = match copies.list(args.selection.namespace(&session.namespace)).await {
        Err(error) if error.is_forbidden() && named_secrets.is_empty() => None,
        found => Some(found?),
    };
    let keeps_secrets = config.trash.secrets.then_some(found.is_some());
    let secrets = secrets::Search { copies, args: &args, chosen: &chosen, named: &named_secrets }
        .plans(found.unwrap_or_default())
        .await?;
    if chosen.is_empty() && secrets.is_empty() {
        let place = if namespace.is_empty() { "any namespace".into() } else { format!("namespace {namespace}") };
        args.all.then(|| report::say_nothing(trash, &format!("Nothing to restore in {place}.")));
        return Ok(());
    }

    let plan = trash.plan_restore(&chosen, &sources).await?;
    report::show(&plan, &secrets);
    if plan.displaces() {
        installed.note_if_nothing_expires();
    }
    report::note_neighbours(&search, &sources, &plan).await?;
    report::note_siblings(&sources, &chosen);
    if args.confirmation.confirm()? {
        trash
            .carry_out(&plan, &Terminal { trash, copies, secrets: &secrets, confirmation: &args.confirmation })
            .await?;
        report::show_what_is_left(trash, &plan, &secrets, keeps_secrets).await?;
    }
    Ok(())
}

/// Has the user pick a disk for each claim that could get several.
fn choose(search: &Search, Choice { options, notes }: Choice, confirmation: &Confirmation) -> Result<Chosen> {
    notes.iter().for_each(|text| note(&format!("note: {text}")));
    let mut chosen = Chosen::new();
    for (object, sources) in options {
        if sources.is_empty() {
            let message =
                format!("Nothing to restore: {object} is not deleted. `holdfast trash` lists what else is kept.");
            report::say_nothing(search.trash, &message);
            continue;
        }
        let source = confirmation.choose(&object.to_string(), sources, report::describe)?;
        // A disk that has had two names comes back under the one that the user gave.
        let name =
            if object.kind == Kind::Claim && source.record.restore.is_none() { object } else { source.usual_target() };
        let (target, volume) = (search.target(&name), source.volume.to_ref());
        match chosen.insert(target.clone(), source).map(|earlier| earlier.volume.to_ref()) {
            Some(other) if other != volume => bail!("{other} and {volume} would both become {target}"),
            _ => {}
        }
    }
    Ok(chosen)
}

struct Terminal<'a> {
    trash: Trash<'a>,
    copies: Copies<'a>,
    secrets: &'a [SecretPlan],
    confirmation: &'a Confirmation,
}

impl Runner for Terminal<'_> {
    type Error = anyhow::Error;

    async fn drive(&self, step: impl AsyncFnMut() -> Result<Progress, Error>) -> Result {
        self.confirmation.drive(step).await
    }

    fn patience(&self) -> Duration {
        self.confirmation.patience()
    }

    fn on_restored(&self, restore: &Restore) {
        print(&format!("Restored {} on volume {}.", restore.goal.target, restore.volume));
        restore.orphan_note.iter().for_each(|text| note(&format!("note: {text}")));
    }

    async fn restore_secrets(&self) -> Result {
        for secret in self.secrets {
            let restored = secret.carry_out(self.trash, self.copies).await;
            restored.map_err(|error| anyhow!("{error}; run the command again to resume"))?;
        }
        Ok(())
    }
}
