//! `holdfast check`, which is also what `helm test` runs.

use anyhow::bail;

use super::output::print;
use super::target::not_found;
use super::{Globals, Result};
use crate::model::Kind;
use crate::model::registration::Configuration;

/// Check that the API server reaches Holdfast, and that the backstop is in force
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
    let mut has_backstop = false;
    for kind in [Kind::ValidatingWebhooks, Kind::MutatingWebhooks] {
        let object = kind.global(&args.webhook_name);
        let found: Configuration = cluster.get(&object).await?.ok_or_else(|| not_found(&object))?;
        has_backstop |= found.metadata.annotation("holdfast.dev/backstop") == Some("true");
        if let Some(entry) = found.webhooks.iter().find(|entry| entry.client_config.ca_bundle.is_empty()) {
            bail!("{object} has no caBundle for {}", entry.name);
        }
    }
    // First, since it matters most when the server is down.
    if has_backstop && !cluster.has_backstop(&session.namespace).await? {
        bail!("the backstop is not in force; `helm upgrade` puts its policy and binding back");
    }
    print(if has_backstop { "The backstop is in force." } else { "The backstop is off." });
    if !cluster.reaches_webhook(&session.namespace).await? {
        bail!("the API server does not reach Holdfast, or namespace {} is excluded", session.namespace);
    }
    print("Holdfast is registered, and the API server reaches it.");
    Ok(())
}
