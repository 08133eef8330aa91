//! `holdfast check`, which is also what `helm test` runs.

use anyhow::{Context, bail, ensure};

use super::output::print;
use super::target::not_found;
use super::{Globals, Result};
use crate::cluster::{Cluster, Error, if_allowed};
use crate::model::Kind;
use crate::model::registration::Configuration;
use crate::trash::permissions::may;

const NOT_CONFINED: &str = "The server's account is not confined; `helm upgrade` puts its policy and binding back";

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
    let account = account.context(NOT_CONFINED)?;
    let other = Some(account.as_str()).filter(|account| *account != session.user.name);
    let of_account = match if_allowed(problem_with_account(cluster, namespace, other).await)? {
        Some(Some(problem)) => bail!(problem),
        Some(None) => "The server's account is confined, and has the permissions that it needs",
        None => "You may not impersonate the server's account, so only `helm test` can check that",
    };
    print(&format!("Holdfast is registered, and the API server reaches it.\n{backstop}.\n{of_account}."));
    Ok(())
}

/// What is wrong with the server's account, if anything is. `account` is None if the command runs under it.
async fn problem_with_account(
    cluster: &Cluster,
    namespace: &str,
    account: Option<&str>,
) -> Result<Option<String>, Error> {
    let kinds =
        [Kind::Claim, Kind::Volume, Kind::Pod, Kind::StatefulSet, Kind::Deployment, Kind::Namespace, Kind::Node];
    let reads = kinds.into_iter().flat_map(|kind| [may("get", kind, ""), may("list", kind, "")]);
    for access in reads.chain([may("patch", Kind::Volume, ""), may("create", Kind::Event, "")]) {
        if !cluster.allows_user(account, &access, "").await? {
            let (verb, resource) = (access.verb, access.kind.api().plural);
            return Ok(Some(format!("The server may not {verb} {resource}; `helm upgrade` puts its roles back")));
        }
    }
    Ok((!cluster.confines_server(namespace, account).await?).then(|| NOT_CONFINED.into()))
}
