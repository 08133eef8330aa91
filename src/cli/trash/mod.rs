//! `holdfast trash`.

mod extend;
mod purge;
mod row;

use std::process::ExitCode;
use std::time::Duration;

use self::row::{HEADER, Row};
use super::confirmation::Confirmation;
use super::installation::{Installation, Source};
use super::output::{Output, table};
use super::target::Target;
use super::{Globals, Result};
use crate::cluster::Query;
use crate::model::entry::Phase;
use crate::model::{Kind, Ref, Volume, units};
use crate::trash::{Role, Trash, permissions};

/// List the volumes that are kept, purge them, or keep them longer
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  holdfast trash -A
  holdfast trash extend pvc/data-db-0 -n shop --for 14d
  holdfast trash purge pvc/data-db-0 -n shop
  holdfast trash purge --all -A --yes --wait")]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,
    /// In every namespace
    #[arg(short = 'A', long, global = true)]
    all_namespaces: bool,
    /// Also the volumes that are kept ahead, whose claims are still live
    #[arg(long, global = true)]
    ahead: bool,
    #[command(flatten)]
    output: Output,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Expire an entry now: its reclaim policy is put back, and its provisioner destroys the disk
    #[command(after_help = "Examples:\n  holdfast trash purge pv/pvc-5f1c --dry-run")]
    Purge {
        #[command(flatten)]
        which: Which,
        /// Wait until the disks are destroyed
        #[arg(long)]
        wait: bool,
        #[command(flatten)]
        confirmation: Confirmation,
    },
    /// Keep an entry for longer
    #[command(after_help = "Examples:\n  holdfast trash extend --all -n shop --for 14d")]
    Extend {
        #[command(flatten)]
        which: Which,
        /// How long to keep it from now; it is never kept for less than it was
        #[arg(long = "for", value_name = "DURATION", value_parser = units::duration)]
        duration: Duration,
    },
}

#[derive(clap::Args)]
struct Which {
    #[command(flatten)]
    target: Target,
    /// Every entry
    #[arg(long, conflicts_with = "words")]
    all: bool,
}

pub async fn run(args: Args, globals: &Globals) -> Result {
    let which = args.command.as_ref().map(|(Command::Purge { which, .. } | Command::Extend { which, .. })| which);
    let target =
        which.filter(|which| !which.all).map(|which| which.target.parse(&[Kind::Claim, Kind::Volume])).transpose()?;
    let session = globals.connect().await?;
    let (cluster, target) = (&session.reader.cluster, target.map(|target| target.within(&session.namespace)));
    let is_wanted = |row: &Row| match &target {
        Some(target) if target.kind == Kind::Volume => row.volume == target.name,
        Some(target) => row.namespace == target.namespace && row.claim == target.name,
        None => args.all_namespaces || row.namespace == session.namespace,
    };
    let reader = session.reader.clone().viewing(if args.all_namespaces { "" } else { &session.namespace });
    // By annotation rather than by label, so that a volume whose label was removed still shows.
    let mut rows =
        reader.list_volumes(&Query::new(Kind::Volume, ""), |volume: Volume| Row::of(volume).filter(is_wanted)).await?;
    rows.sort_by(|a, b| (&a.namespace, &a.claim, a.kept_at).cmp(&(&b.namespace, &b.claim, b.kept_at)));
    let mut leave_out_ahead = |include: bool| {
        // A claim's name means its deleted disk before its live one.
        let is_only_choice = target.is_some() && rows.iter().all(|row| row.state == Phase::Ahead);
        rows.retain(|row| row.state != Phase::Ahead || args.ahead || include || is_only_choice);
        std::mem::take(&mut rows)
    };

    match args.command {
        None => {
            let rows = leave_out_ahead(false);
            args.output.show(&rows, || match rows.is_empty() {
                true if args.all_namespaces => "The trash is empty.".into(),
                true => format!("The trash of namespace {} is empty.", session.namespace),
                false => table(HEADER, rows.iter().map(Row::cells)),
            })?;
        }
        Some(Command::Extend { duration, .. }) => {
            let hint = "keeping a disk for longer costs money, so ask a cluster's administrator";
            permissions::check(cluster, "", &[permissions::WRITE_VOLUMES], hint).await?;
            // Keeping longer loses nothing, so a claim's name means all of its volumes.
            let rows = leave_out_ahead(false);
            if let Some(target) = target.filter(|_| rows.is_empty()) {
                return Err(format!("{target} is not in the trash").into());
            }
            let (config, role) = (&Default::default(), Role::Administrator);
            extend::run(Trash { reader: &reader, config, user: &session.user.name, role }, &rows, duration).await?;
        }
        Some(Command::Purge { wait, confirmation, .. }) => {
            let installation = Installation::find(cluster, globals).await?;
            // After an uninstall, nothing else would put the policy of a volume that is kept ahead back.
            let mut rows = leave_out_ahead(installation.source == Source::NotInstalled && target.is_none());
            if let Some(target) = &target {
                rows = vec![the_one(target, rows, &confirmation)?];
            }
            let role = permissions::role(cluster, &session.namespace).await?;
            let trash = Trash { reader: &reader, config: &installation.config, user: &session.user.name, role };
            if !trash.is_team() {
                permissions::check(cluster, "", &[permissions::WRITE_VOLUMES], permissions::ROLE_HINT).await?;
            }
            purge::run(trash, &rows, target.is_some(), wait, &confirmation).await?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn the_one(target: &Ref, rows: Vec<Row>, confirmation: &Confirmation) -> Result<Row> {
    if rows.is_empty() {
        return Err(format!("{target} is not in the trash").into());
    }
    confirmation.choose(&target.to_string(), rows, Row::describe)
}
