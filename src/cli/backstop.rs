//! `holdfast backstop`.

use std::time::Duration;

use anyhow::ensure;

use super::confirmation::{Confirmation, show_plan};
use super::output::{note, print};
use super::{Globals, Result};
use crate::model::text::counted;
use crate::model::units::{self, after, show_time};
use crate::model::{Kind, PartialObject};
use crate::trash::backstop::{self, Lift};
use crate::trash::{Progress, Role, Trash};

/// End the backstop: the admission policy that holds disks while Holdfast is down or uninstalled
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  holdfast backstop lift
  holdfast backstop expire --after 7d")]
pub struct Args {
    #[command(subcommand)]
    command: Command,
    /// The policy's name, which is the name of Holdfast's Helm release
    #[arg(long, global = true, default_value = "holdfast")]
    name: String,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Remove the policy now. The disks that it holds go into the trash
    Lift(Confirmation),
    /// Set the policy to end after a time, as an uninstall does. The disks that it still holds then are destroyed
    Expire {
        /// How long from now the policy goes on holding disks
        #[arg(long, value_name = "DURATION", value_parser = units::duration)]
        after: Duration,
        /// Then remove the service account of this name, with its ClusterRole and binding. For the chart's hook
        #[arg(long, hide = true)]
        remove_account: Option<String>,
    },
}

pub async fn run(args: Args, globals: &Globals) -> Result {
    match args.command {
        Command::Lift(confirmation) => lift(&args.name, &confirmation, globals).await,
        Command::Expire { after, remove_account } => expire(&args.name, after, remove_account, globals).await,
    }
}

async fn expire(name: &str, duration: Duration, account: Option<String>, globals: &Globals) -> Result {
    let (cluster, home) = (globals.connect().await?.reader.cluster, &globals.holdfast_namespace);
    let config: Option<PartialObject> = cluster.get(&Kind::ConfigMap.named(home, name)).await?;
    if config.is_some_and(|config| !config.metadata.is_terminating()) {
        print("Holdfast is installed, so the backstop stays as it is.");
        return Ok(());
    }
    let until = after(cluster.now(), duration);
    print(&match backstop::expire(&cluster, name, until).await? {
        true => format!("The backstop holds disks until {}.", show_time(until)),
        false => "There is no backstop.".into(),
    });
    // A hook that fails holds the uninstall up, and its work is done.
    if let Some(account) = account
        && let Err(error) = backstop::remove_account(&cluster, home, &account).await
    {
        note(&format!("warning: the account {account} is left behind: {error}"));
    }
    Ok(())
}

async fn lift(name: &str, confirmation: &Confirmation, globals: &Globals) -> Result {
    let (session, installation) = globals.connect_to_installation().await?;
    let turn_off = installation.command_to_set("backstop.enabled=false");
    ensure!(!installation.config.backstop, "Holdfast is installed with the backstop on; first run: {turn_off}");
    let (reader, config) = (&session.reader, &installation.config);
    let trash = Trash { reader, config, user: &session.user.name, role: Role::Administrator };
    let plan = Lift::plan(trash, name).await?;
    if plan.objects.is_empty() && plan.marked.is_empty() {
        print("There is no backstop.");
        return Ok(());
    }
    let keeps = plan.held.iter().map(|volume| format!("put {}, which it holds, in the trash", volume.to_ref()));
    let unmark = format!("take its mark off {}", counted(plan.marked.len(), "volume"));
    let deletions = plan.objects.iter().map(|(kind, meta)| format!("delete {}", meta.to_ref(*kind)));
    show_plan("Lift the backstop:", keeps.chain([unmark]).chain(deletions));
    if !plan.held.is_empty() {
        installation.source.note_if_nothing_expires();
    }
    if confirmation.confirm()? {
        confirmation.drive(async || plan.carry_out(trash).await.map(|()| Progress::Finished)).await?;
        print("The backstop is lifted.");
    }
    Ok(())
}
