//! `holdfast check`, which is also what `helm test` runs.

use std::process::ExitCode;

use super::output::print;
use super::target::not_found;
use super::{Globals, Result};
use crate::model::Kind;
use crate::model::registration::Configuration;

/// Check that Holdfast is registered and that the API server reaches it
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
    for kind in [Kind::ValidatingWebhooks, Kind::MutatingWebhooks] {
        let object = kind.global(&args.webhook_name);
        let found: Configuration = cluster.get(&object).await?.ok_or_else(|| not_found(&object))?;
        if let Some(entry) = found.webhooks.iter().find(|entry| entry.client_config.ca_bundle.is_empty()) {
            return Err(format!("{object} has no caBundle for {}", entry.name).into());
        }
    }
    if !cluster.reaches_webhook(&session.namespace).await? {
        let namespace = &session.namespace;
        return Err(format!("the API server does not reach Holdfast, or namespace {namespace} is excluded").into());
    }
    print("Holdfast is registered, and the API server reaches it.");
    Ok(ExitCode::SUCCESS)
}
