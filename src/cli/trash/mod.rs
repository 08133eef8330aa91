//! `holdfast trash`.

mod entry;
mod extend;
mod purge;
mod team_purge;

use std::process::ExitCode;
use std::time::Duration;

use self::entry::{Entry, HEADER, State};
use super::confirmation::Confirmation;
use super::installation::{Installation, Source};
use super::output::{Output, table};
use super::target::Target;
use super::{Globals, Result};
use crate::cluster::{Cluster, Query};
use crate::model::{Kind, Record, Ref, Volume, units};
use crate::trash::{Error, Role, permissions};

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
    let is_wanted = |entry: &Entry| match &target {
        Some(target) if target.kind == Kind::Volume => entry.volume == target.name,
        Some(target) => entry.namespace == target.namespace && entry.claim == target.name,
        None => args.all_namespaces || entry.namespace == session.namespace,
    };
    let reader = session.reader.clone().viewing(if args.all_namespaces { "" } else { &session.namespace });
    // By annotation rather than by label, so that a volume whose label was removed still shows.
    let mut entries = reader
        .list_volumes(&Query::new(Kind::Volume, ""), |volume: Volume| Entry::of(volume).filter(is_wanted))
        .await?;
    entries.sort_by(|a, b| (&a.namespace, &a.claim, a.kept_at).cmp(&(&b.namespace, &b.claim, b.kept_at)));
    let mut leave_out_ahead = |include: bool| {
        // A claim's name means its deleted disk before its live one.
        let is_only_choice = target.is_some() && entries.iter().all(|entry| entry.state == State::Ahead);
        entries.retain(|entry| entry.state != State::Ahead || args.ahead || include || is_only_choice);
        std::mem::take(&mut entries)
    };

    match args.command {
        None => {
            let entries = leave_out_ahead(false);
            args.output.show(&entries, || match entries.is_empty() {
                true if args.all_namespaces => "The trash is empty.".into(),
                true => format!("The trash of namespace {} is empty.", session.namespace),
                false => table(HEADER, entries.iter().map(Entry::cells)),
            })?;
        }
        Some(Command::Extend { duration, .. }) => {
            let hint = "keeping a disk for longer costs money, so ask a cluster's administrator";
            permissions::check(cluster, "", &[permissions::WRITE_VOLUMES], hint).await?;
            // Keeping longer loses nothing, so a claim's name means all of its volumes.
            let entries = leave_out_ahead(false);
            if let Some(target) = target.filter(|_| entries.is_empty()) {
                return Err(format!("{target} is not in the trash").into());
            }
            extend::run(cluster, &entries, duration).await?;
        }
        Some(Command::Purge { wait, confirmation, .. }) => {
            let installation = Installation::find(cluster, globals).await?;
            // After an uninstall, nothing else would put the policy of a volume that is kept ahead back.
            let mut entries = leave_out_ahead(installation.source == Source::NotInstalled && target.is_none());
            if let Some(target) = &target {
                entries = vec![the_one(target, entries, &confirmation)?];
            }
            if let Role::Team = permissions::role(cluster, &session.namespace).await? {
                team_purge::run(cluster, &entries, target.is_some(), wait, &confirmation).await?;
            } else {
                permissions::check(cluster, "", &[permissions::WRITE_VOLUMES], permissions::ROLE_HINT).await?;
                purge::run(cluster, &installation.config, &entries, wait, &confirmation).await?;
            }
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn the_one(target: &Ref, entries: Vec<Entry>, confirmation: &Confirmation) -> Result<Entry> {
    if entries.is_empty() {
        return Err(format!("{target} is not in the trash").into());
    }
    match confirmation.choose(&target.to_string(), entries, Entry::describe)? {
        Entry { held: None, volume, state, .. } => {
            Err(format!("volume {volume} is {state}, so it is left alone; see holdfast scan").into())
        }
        entry => Ok(entry),
    }
}

/// Reads an entry again, and refuses if it is no longer the one that the user saw.
async fn read_again(cluster: &Cluster, entry: &Entry) -> Result<(Volume, Record), Error> {
    let object = Kind::Volume.global(&entry.volume);
    let now = cluster.get::<Volume>(&object).await?.and_then(Entry::of);
    // One whose claim has gone since it was shown as kept ahead would lose its disk, which nobody agreed to.
    let now = now.filter(|now| entry.state != State::Ahead || now.state == State::Ahead).and_then(|now| now.held);
    let is_same = |(_, record): &(Volume, Record)| {
        entry.held.as_ref().is_some_and(|(_, seen)| seen.claim.uid == record.claim.uid)
    };
    now.filter(is_same)
        .ok_or_else(|| Error::Refused(format!("{object} has changed since it was listed; run the command again")))
}
