//! `holdfast check`, which is also what `helm test` runs.

use anyhow::{bail, ensure};

use super::output::print;
use super::target::not_found;
use super::{Globals, Result};
use crate::model::Kind;
use crate::model::registration::Configuration;

/// Check that the API server reaches Holdfast, and that disks would be held if Holdfast went down
#[derive(clap::Args)]
#[command(after_help = "\
It creates a claim as a dry run, in a namespace that must not be excluded.

Examples:
  holdfast check -n default")]
pub struct Args {
    /// The name of both webhook configurations
    #[arg(long, value_name = "NAME", default_value = "holdfast")]
    webhook_name: String,
}

pub async fn run(args: Args, globals: &Globals) -> Result {
    let session = globals.connect().await?;
    let cluster = &session.reader.cluster;
    let (mut has_backstop, mut is_excluded) = (false, false);
    for kind in [Kind::ValidatingWebhooks, Kind::MutatingWebhooks] {
        let object = kind.global(&args.webhook_name);
        let found: Configuration = cluster.get(&object).await?.ok_or_else(|| not_found(&object))?;
        has_backstop |= found.metadata.annotation("holdfast.dev/backstop") == Some("true");
        is_excluded |= found.webhooks.iter().any(|webhook| webhook.excludes(&session.namespace));
        if let Some(entry) = found.webhooks.iter().find(|entry| entry.client_config.ca_bundle.is_empty()) {
            bail!("{object} has no caBundle for {}", entry.name);
        }
    }
    let namespace = &session.namespace;
    if is_excluded {
        bail!("Holdfast leaves namespace {namespace} alone, so it cannot be checked there; pick another with -n");
    }
    let is_reached = cluster.reaches_webhook(namespace).await?;
    let is_in_force = has_backstop && cluster.has_backstop(namespace).await?;
    let backstop = match (has_backstop, is_in_force) {
        (true, true) => "The backstop is in force",
        (true, false) => "The backstop is not in force; `helm upgrade` puts its policy and binding back",
        (false, _) => "The backstop is off",
    };
    ensure!(is_reached, "Holdfast is down: the API server reaches no replica. {backstop}");
    ensure!(is_in_force == has_backstop, "{backstop}");
    print(&format!("Holdfast is registered, and the API server reaches it.\n{backstop}."));
    Ok(())
}
