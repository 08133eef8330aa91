//! `holdfast restore`.

mod cancel;
mod passes;
mod report;
mod secrets;
mod team;

use anyhow::{bail, ensure};

use self::report::Passwords;
use self::team::SecretsRequest;
use super::confirmation::Confirmation;
use super::installation::Installation;
use super::output::note;
use super::selection::Selection;
use super::target::{Targets, check_namespace};
use super::{Globals, Result};
use crate::cluster::if_allowed;
use crate::model::{Kind, Record, Ref, names};
use crate::policy::restore::choice::Choice;
use crate::policy::restore::{Plan, SecretStep};
use crate::trash::restore::{Chosen, Found, Search};
use crate::trash::secrets::Copies;
use crate::trash::{Trash, permissions};

/// Bring a deleted or terminating claim back, with its data
#[derive(clap::Args)]
#[command(after_help = "\
If the claim has been created again on a new disk, its pods are evicted and the new disk goes into the trash.
Restore a pod's claims together, so that it never starts on a mix of old and new disks.
With --since, each claim gets the disk that it had at that time.
If it is interrupted, run it again, or call it off with --cancel.

Examples:
  holdfast restore pvc/data-db-0 -n shop
  holdfast restore pvc/data-db-0 pvc/wal-db-0 -n shop
  holdfast restore pv/pvc-5f1c --as data-db-0-old
  holdfast restore pvc/uploads -n shop --to-namespace shop-v2
  holdfast restore secret/db -n shop
  holdfast restore secret/db -n shop --as orders
  holdfast restore pvc/data-db-0 -n shop --cancel
  holdfast restore --all -n shop --dry-run
  holdfast restore --all -A --since 2h -l app=db")]
pub struct Args {
    #[command(flatten)]
    targets: Targets,
    /// Undo the latest deletion, and any earlier accident. The plan names the disks that this leaves out
    #[arg(long, conflicts_with_all = ["words", "new_name"])]
    all: bool,
    /// Restore it under another name; if a claim has that name, its disk goes into the trash
    #[arg(long = "as", value_name = "NAME", value_parser = names::claim)]
    new_name: Option<String>,
    /// Restore into another namespace, which must exist
    #[arg(long, value_name = "NAMESPACE", value_parser = names::namespace)]
    to_namespace: Option<String>,
    /// Call off a restore that has not bound, and give the claim the disk that it had
    #[arg(long, conflicts_with_all = ["new_name", "to_namespace", "since", "selector"])]
    cancel: bool,
    #[command(flatten)]
    confirmation: Confirmation,
    #[command(flatten)]
    selection: Selection,
}

pub async fn run(mut args: Args, globals: &Globals) -> Result {
    let named = if args.all { Vec::new() } else { args.targets.parse(&[Kind::Claim, Kind::Volume, Kind::Secret])? };
    ensure!(args.new_name.is_none() || named.len() == 1, "--as takes one claim, volume or Secret");
    let is_in_place = args.all && args.to_namespace.is_none();
    ensure!(!args.selection.all_namespaces || is_in_place, "-A goes with --all, and not with --to-namespace");
    let (session, Installation { config, source: installed, namespace: home, .. }) =
        globals.connect_to_installation().await?;
    let reader = &session.reader;
    let mut named: Vec<Ref> = named.into_iter().map(|target| target.within(&session.namespace)).collect();
    let role = permissions::role(&reader.cluster, &session.namespace).await?;
    let trash = Trash { reader, config: &config, user: &session.user.name, role };
    let is_local = args.to_namespace.is_none() && !args.selection.all_namespaces;
    ensure!(is_local || !trash.is_team(), "-A or --to-namespace takes a cluster's administrator");
    let is_known = !trash.is_team()
        || team::wait_for_kept_volumes(&reader.cluster, &session.namespace, args.confirmation.patience()).await?;
    let (now, namespace) = (reader.cluster.now(), args.selection.namespace(&session.namespace));
    if args.cancel {
        (named, args.all) = (cancel::run(trash, namespace, &named, &args.confirmation).await?, false);
        if named.is_empty() {
            return Ok(());
        }
    }
    let named_disks: Vec<Ref> = named.iter().filter(|object| object.kind != Kind::Secret).cloned().collect();
    let search = Search {
        trash,
        since: args.selection.since.map(|since| since.at(now)),
        includes: &|record: Option<&Record>| args.selection.includes(record, now),
        new_name: args.new_name.as_deref(),
        to_namespace: args.to_namespace.as_deref(),
    };
    let Found { choice, sources } =
        if args.all { search.all(namespace).await? } else { search.named(&named_disks, namespace).await? };
    let is_empty = choice.options.iter().all(|(_, sources)| sources.is_empty());
    ensure!(is_known || !is_empty, "nothing was found to restore, but there may be more than you are shown");
    let (chosen, not_deleted) = choose(&search, choice, &args.confirmation)?;
    let (copies, cluster) = (Copies { cluster: &reader.cluster, home: &home }, &reader.cluster);
    let names_a_secret = named.len() > named_disks.len();
    // None where the user may not read the copies.
    let listed = match trash.is_team() {
        true => None,
        false if names_a_secret => Some(copies.list(namespace).await?),
        false => if_allowed(copies.list(namespace).await)?,
    };
    let secrets_search = secrets::Search { trash, copies, args: &args, chosen: &chosen, named: &named };
    let secrets = if let Some(listed) = &listed { secrets_search.steps(listed).await? } else { Vec::new() };
    let requests = match trash.is_team() {
        true => SecretsRequest::all(cluster, namespace, &args, &named, &chosen).await?,
        false => Vec::new(),
    };
    if chosen.is_empty() && requests.is_empty() && !secrets.iter().any(SecretStep::writes) {
        check_namespace(cluster, namespace).await?;
        secrets.iter().for_each(|step| note(&format!("note: {step}")));
        let place = if namespace.is_empty() { "any namespace".into() } else { format!("namespace {namespace}") };
        if args.all {
            report::say_nothing(trash, &format!("Nothing to restore in {place}."));
        }
        not_deleted.iter().for_each(|message| report::say_nothing(trash, message));
        return Ok(());
    }
    let mut plan = Plan { secrets, ..trash.plan_restore(&chosen, &sources).await? };
    not_deleted.iter().filter(|_| !chosen.is_empty()).for_each(|message| note(&format!("note: {message}")));
    report::show(&plan, requests.iter().map(SecretsRequest::describe));
    if plan.displaces() {
        installed.note_if_nothing_expires();
    }
    report::note_neighbours(&search, &sources, &plan).await?;
    report::note_siblings(&sources, &chosen);
    if !args.confirmation.confirm()? {
        return Ok(());
    }
    secrets_search.look_again(listed.as_deref().unwrap_or_default(), &mut plan.secrets).await?;
    passes::carry_out(trash, &plan, &args.confirmation).await?;
    let passwords = match listed {
        _ if !config.trash.secrets && plan.secrets.is_empty() => Passwords::NotKept,
        _ if trash.is_team() => {
            Passwords::Served(SecretsRequest::make_all(cluster, namespace, requests, chosen).await?)
        }
        Some(_) => Passwords::Planned,
        None => Passwords::Unreadable,
    };
    report::show_what_is_left(trash, &plan, passwords).await
}

/// Asks the user to pick a disk for each claim that has several in the trash. Also returns a message for each named
/// claim that is not deleted.
fn choose(
    search: &Search,
    Choice { options, notes }: Choice,
    confirmation: &Confirmation,
) -> Result<(Chosen, Vec<String>)> {
    notes.iter().for_each(|text| note(&format!("note: {text}")));
    let (mut chosen, mut not_deleted) = (Chosen::new(), Vec::new());
    for (object, sources) in options {
        if sources.is_empty() {
            not_deleted.push(format!(
                "Nothing to restore: {object} is not deleted. `holdfast trash` lists what else is kept."
            ));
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
    Ok((chosen, not_deleted))
}
