//! `holdfast trash`.

mod amend;
mod purge;
mod row;
mod secrets;
mod set_aside;

use std::fmt::Display;
use std::time::Duration;

use anyhow::{bail, ensure};

use self::row::Row;
use super::confirmation::Confirmation;
use super::installation::{ConfigSource, Installation};
use super::output::{Format, Output};
use super::selection::Selection;
use super::target::Targets;
use super::{Globals, Result};
use crate::cluster::{Query, if_allowed};
use crate::model::entry::Phase;
use crate::model::kept_volume::Ask;
use crate::model::secret::KeptSecret;
use crate::model::text::{counted, few};
use crate::model::{Entry, Kind, Ref, units};
use crate::trash::secrets::Copies;
use crate::trash::{Trash, permissions};

/// What a team is told in place of "the trash is empty". An earlier namespace of the same name may have kept disks,
/// which the team must not learn of.
pub const NOTHING_SHOWN: &str = "No kept disk is shown to you. If this namespace was deleted and made again, a cluster's \
    administrator can still reach the disks of the earlier one.";

/// List the disks in the trash, keep them for longer, or destroy them
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  holdfast trash -A
  holdfast trash extend pvc/data-db-0 -n shop --for 14d
  holdfast trash purge pvc/data-db-0 -n shop
  holdfast trash purge -l app=preview -A
  holdfast trash purge --all -A --yes --wait")]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    /// Include the volumes of protected claims that still exist
    #[arg(long, global = true)]
    ahead: bool,
    /// Choose the copies of Secrets, and no disks
    #[arg(long, global = true)]
    secrets: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    selection: Selection,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Destroy kept disks now. This cannot be undone
    #[command(after_help = "\
With --secrets it also removes copies that a kept disk needs.

To tear a cluster down and leave no disk behind:
  helm uninstall holdfast -n holdfast
  kubectl delete namespace NAME...
  holdfast trash purge --all -A --yes --wait
  holdfast backstop lift --yes

Examples:
  holdfast trash purge pv/pvc-5f1c pv/pvc-7a20 --dry-run")]
    Purge {
        #[command(flatten)]
        which: Which,
        /// Wait until the disks are destroyed
        #[arg(long)]
        wait: bool,
        #[command(flatten)]
        confirmation: Confirmation,
    },
    /// Give kept volumes new names, so that Velero can restore volumes of the old names. The disks stay in the trash
    #[command(after_help = "Examples:\n  holdfast trash set-aside --all -n shop")]
    SetAside {
        #[command(flatten)]
        which: Which,
        #[command(flatten)]
        confirmation: Confirmation,
    },
    /// Say that a loss was meant. The disk stays until its deadline, raises no alert, and never comes back by itself
    #[command(after_help = "Examples:\n  holdfast trash dismiss pvc/data-db-0 -n shop")]
    Dismiss {
        #[command(flatten)]
        which: Which,
        #[command(flatten)]
        _no_question: NoQuestion,
    },
    /// Keep disks in the trash for longer
    #[command(after_help = "Examples:\n  holdfast trash extend --all -n shop --for 14d")]
    Extend {
        #[command(flatten)]
        which: Which,
        /// How long from now to keep them. No deadline is moved earlier, and a team gets at most its namespace's
        /// retention
        #[arg(long = "for", value_name = "DURATION", value_parser = units::duration)]
        duration: Duration,
        #[command(flatten)]
        _no_question: NoQuestion,
    },
}

#[derive(clap::Args)]
struct NoQuestion {
    /// Accepted as by the other commands, though this one asks no question
    #[arg(short, long, hide = true)]
    yes: bool,
}

#[derive(clap::Args)]
struct Which {
    #[command(flatten)]
    targets: Targets,
    /// Every disk in the trash, or all that match --since and -l
    #[arg(long, conflicts_with = "words")]
    all: bool,
}

pub async fn run(args: Args, globals: &Globals) -> Result {
    let takes_secrets = matches!(args.command, None | Some(Command::Purge { .. }));
    ensure!(takes_secrets || !args.secrets, "--secrets only lists or purges: a Secret's copy follows its disks");
    let which = args.command.as_ref().map(
        |(Command::Purge { which, .. }
         | Command::Extend { which, .. }
         | Command::Dismiss { which, .. }
         | Command::SetAside { which, .. })| which,
    );
    let is_by_name = |which: &&Which| !which.all && (!which.targets.is_empty() || !args.selection.is_narrowed());
    let named = which.filter(is_by_name).map(|which| which.targets.parse(&[Kind::Claim, Kind::Volume, Kind::Secret]));
    let named = named.transpose()?.unwrap_or_default();
    let session = globals.connect().await?;
    let named: Vec<Ref> = named.into_iter().map(|target| target.within(&session.namespace)).collect();
    let is_wanted = |row: &Row| match named.is_empty() {
        true => args.selection.all_namespaces || row.namespace == session.namespace,
        false => named.iter().any(|object| row.is_named_by(object)),
    };
    let reader = &session.reader.clone().viewing(if args.selection.all_namespaces { "" } else { &session.namespace });
    // By annotation rather than by label, so that a volume whose label was removed still shows.
    let is_anywhere = args.selection.all_namespaces || named.iter().any(|object| object.kind == Kind::Volume);
    let namespaces = [if is_anywhere { "" } else { &session.namespace }];
    let mut rows = reader
        .list_volumes(&Query::new(Kind::Volume, ""), &namespaces, |volume| Row::of(volume).filter(is_wanted))
        .await?;
    rows.retain(|row| {
        args.selection.includes(Entry::of(&row.listed).as_ref().map(|entry| &entry.record), reader.cluster.now())
    });
    rows.sort_by(|a, b| (&a.namespace, &a.claim, a.kept_at).cmp(&(&b.namespace, &b.claim, b.kept_at)));
    // A claim's name means its deleted disks, and never the live one that is kept ahead.
    let is_meant = |row: &Row| row.state != Phase::Ahead || args.ahead || named.contains(&row.listed.to_ref());

    let installation = Installation::find(&reader.cluster, globals).await?;
    let (copies, now) = (Copies { cluster: &reader.cluster, home: &installation.namespace }, reader.cluster.now());
    let mut kept = if_allowed(copies.list(args.selection.namespace(&session.namespace)).await)?.unwrap_or_default();
    // A copy is chosen with its disks, or by its name.
    let is_everything = named.is_empty() && !args.selection.is_narrowed();
    let is_of_a_row = |kept: &KeptSecret| rows.iter().any(|row| kept.record.links.contains_key(row.listed.disk_name()));
    let listed = kept.clone();
    kept.retain(|kept| is_everything || named.contains(&kept.original()) || is_of_a_row(kept));
    rows.retain(|_| !args.secrets);

    let Some(command) = args.command else {
        rows.retain(is_meant);
        if args.secrets || (rows.is_empty() && !kept.is_empty() && args.output.format == Format::Table) {
            args.output.show(&secrets::to_json(&kept), || secrets::describe_all(&kept, now))?;
            return Ok(());
        }
        if installation.source != ConfigSource::NotInstalled {
            row::find_returns(&reader.clone().knowing(&installation.config), &installation.config, &mut rows).await?;
        }
        let is_team =
            rows.is_empty() && !reader.cluster.allows(&permissions::may("list", Kind::Volume, ""), "").await?;
        args.output.show(&rows, || match rows.is_empty() {
            true if is_team => NOTHING_SHOWN.into(),
            true if args.selection.is_narrowed() => "Nothing in the trash matches.".into(),
            true if args.selection.all_namespaces => "The trash is empty.".into(),
            true => format!("The trash of namespace {} is empty.", session.namespace),
            false if kept.is_empty() => row::describe_all(&rows, args.selection.all_namespaces, now),
            false => format!(
                "{}\n\n{}",
                row::describe_all(&rows, args.selection.all_namespaces, now).trim_end(),
                secrets::describe_all(&kept, now)
            ),
        })?;
        return Ok(());
    };
    // After an uninstall, nothing else would put the policy of a volume that is kept ahead back.
    let takes_ahead = installation.source == ConfigSource::NotInstalled && named.is_empty();
    let (mut rows, live): (Vec<Row>, Vec<Row>) = rows.into_iter().partition(|row| takes_ahead || is_meant(row));
    if let Some(object) = named.iter().find(|object| {
        !rows.iter().any(|row| row.is_named_by(object)) && kept.iter().all(|kept| kept.original() != **object)
    }) {
        let hint = "; its live volume is kept ahead, which only a cluster's administrator can change, with --ahead";
        let hint = if live.iter().any(|row| row.is_named_by(object)) { hint } else { "" };
        bail!("{object} is not in the trash{hint}");
    }
    let role = permissions::role(&reader.cluster, &session.namespace).await?;
    let trash = Trash { reader, config: &installation.config, user: &session.user.name, role };
    if !trash.is_team() {
        permissions::check(&reader.cluster, "", &[permissions::WRITE_VOLUMES], permissions::ROLE_HINT).await?;
    }
    match command {
        // These three lose nothing, so a claim's name means all of its volumes.
        Command::Extend { duration, .. } => {
            amend::run(trash, &rows, &Ask { keep_for: Some(units::show_duration(duration)), ..Ask::default() }).await?
        }
        Command::Dismiss { .. } => amend::run(trash, &rows, &Ask { dismiss: true, ..Ask::default() }).await?,
        Command::SetAside { confirmation, .. } => {
            set_aside::run(trash, &rows, !named.is_empty(), &confirmation).await?
        }
        Command::Purge { wait, confirmation, .. } => {
            for claim in named.iter().filter(|object| object.kind == Kind::Claim) {
                let is_open = |row: &mut Row| row.is_named_by(claim) && !named.contains(&row.listed.to_ref());
                let open: Vec<Row> = rows.extract_if(.., is_open).collect();
                rows.extend(
                    (!open.is_empty())
                        .then(|| confirmation.choose(&claim.to_string(), open, Row::describe))
                        .transpose()?,
                );
            }
            let is_asked_for = |kept: &KeptSecret| is_everything || named.contains(&kept.original());
            let secrets = secrets::Purge {
                copies,
                listed: &listed,
                chosen: &kept,
                is_asked_for: &is_asked_for,
                is_forced: args.secrets,
            };
            purge::run(trash, &rows, secrets, !named.is_empty(), wait, &confirmation).await?;
        }
    }
    Ok(())
}

/// Ends a command that had to leave these volumes alone, each for a reason.
fn fail_if_any_left(left: Vec<(&Row, impl Display)>) -> Result {
    let reasons = left.iter().map(|(row, why)| format!("volume {} {why}", row.volume));
    ensure!(left.is_empty(), "{} left alone: {}", counted(left.len(), "disk"), few(reasons));
    Ok(())
}
