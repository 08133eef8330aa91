//! The parts of a restore that only a team needs: waiting until every kept disk has its KeptVolume, and asking the
//! server for Secrets.

use std::time::Duration;

use anyhow::ensure;
use tokio::time::timeout;

use super::Args;
use crate::cli::Result;
use crate::cli::output::note;
use crate::cluster::{Cluster, Query};
use crate::model::disk_request::{LIFETIME, Spec};
use crate::model::text::listed;
use crate::model::{Claim, Kind, Ref};
use crate::policy::secrets::Notes;
use crate::trash::asking;
use crate::trash::restore::Chosen;

const NOT_KNOWN: &str = "Holdfast has not confirmed that you are shown every kept disk of this namespace; try again, or \
                         ask a cluster's administrator before a disk's time runs out";

/// Waits until every kept disk of the namespace has its KeptVolume. Returns false if that could not be confirmed.
pub async fn wait_for_kept_volumes(cluster: &Cluster, namespace: &str, patience: Duration) -> Result<bool> {
    let mut answer = std::pin::pin!(asking::is_all_shown(cluster, namespace, patience));
    let is_known = match timeout(Duration::from_secs(1), &mut answer).await {
        Ok(is_known) => is_known?,
        Err(_) => {
            note("note: a kept disk has no KeptVolume yet; waiting for Holdfast to show it");
            answer.await?
        }
    };
    if !is_known {
        note(&format!("warning: {NOT_KNOWN}"));
    }
    Ok(is_known)
}

/// A live claim whose disk's Secrets are to be asked for.
pub struct SecretsRequest {
    claim: String,
    secrets: Vec<String>,
    /// The user has named those Secrets.
    is_by_name: bool,
}

impl SecretsRequest {
    /// A request for each selected claim on which the server has noted a changed or missing Secret.
    pub async fn all(
        cluster: &Cluster,
        namespace: &str,
        args: &Args,
        named: &[Ref],
        chosen: &Chosen,
    ) -> Result<Vec<Self>> {
        let pick = |claim: Claim| {
            let (notes, object) = (Notes::on(&claim.metadata), claim.to_ref());
            let is_meant = (args.all && args.selection.selects(&claim.metadata.labels)) || named.contains(&object);
            let is_named = |name: &&String| named.contains(&Kind::Secret.named(namespace, name));
            let is_by_name = notes.names().any(|name| is_named(&name));
            let secrets = notes.names().filter(|name| if is_by_name { is_named(name) } else { is_meant });
            let request = Self { secrets: secrets.cloned().collect(), claim: claim.metadata.name, is_by_name };
            (!request.secrets.is_empty() && !chosen.contains_key(&object)).then_some(request)
        };
        let requests = cluster.list(&Query::new(Kind::Claim, namespace), pick).await?;
        for secret in named.iter().filter(|object| object.kind == Kind::Secret) {
            ensure!(
                args.new_name.is_none() && requests.iter().any(|request| request.secrets.contains(&secret.name)),
                "you can only put a Secret back under its own name, for a live claim whose disk needs it; {secret} takes a \
                 cluster's administrator"
            );
        }
        Ok(requests)
    }

    pub fn describe(&self) -> String {
        format!("ask Holdfast to put back {} for claim {}", listed("Secret", &self.secrets), self.claim)
    }

    /// Makes the requests, and one for the claims that have just been restored. Returns what is left for the user to do.
    pub async fn make_all(
        cluster: &Cluster,
        namespace: &str,
        requests: Vec<Self>,
        chosen: Chosen,
    ) -> Result<Vec<String>> {
        let (by_name, others): (Vec<Self>, Vec<Self>) = requests.into_iter().partition(|request| request.is_by_name);
        let claims = others.into_iter().map(|it| it.claim).chain(chosen.into_keys().map(|claim| claim.name)).collect();
        let asks =
            by_name.into_iter().map(|request| (vec![request.claim], request.secrets)).chain([(claims, Vec::new())]);
        let mut lines = Vec::new();
        for (claims, secrets) in asks.filter(|(claims, _)| !claims.is_empty()) {
            lines
                .extend(asking::request(cluster, namespace, Spec::RestoreSecrets { claims, secrets }, LIFETIME).await?);
        }
        Ok(lines)
    }
}
