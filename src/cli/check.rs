//! `holdfast check`, which is also what `helm test` runs.

use anyhow::{Context, bail, ensure};

use super::output::print;
use super::target::not_found;
use super::{Globals, Result};
use crate::model::Kind;
use crate::model::registration::Configuration;

/// Check that the API server reaches Holdfast, that disks would be held if it went down, and that its account is confined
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
    let (mut has_backstop, mut is_excluded, mut account) = (false, false, None);
    for kind in [Kind::ValidatingWebhooks, Kind::MutatingWebhooks] {
        let object = kind.global(&args.webhook_name);
        let found: Configuration = cluster.get(&object).await?.ok_or_else(|| not_found(&object))?;
        has_backstop |= found.metadata.annotation("holdfast.dev/backstop") == Some("true");
        account = account.or(found.metadata.annotation("holdfast.dev/account").map(String::from));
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
    let not_confined = "The server's account is not confined; `helm upgrade` puts its policy and binding back";
    let impersonated = Some(account.context(not_confined)?).filter(|account| *account != session.user.name);
    let confinement = match cluster.confines_server(namespace, impersonated.as_deref()).await {
        Ok(true) => "The server's account is confined",
        Ok(false) => bail!(not_confined),
        Err(error) if error.is_forbidden() && impersonated.is_some() => {
            "You may not impersonate the server's account, so only `helm test` can check that it is confined"
        }
        Err(error) => bail!(error),
    };
    print(&format!("Holdfast is registered, and the API server reaches it.\n{backstop}.\n{confinement}."));
    Ok(())
}
