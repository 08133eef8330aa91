//! The parts of a restore that only a team needs: waiting until every kept disk has its KeptVolume, and asking the
//! server for Secrets.

use std::time::Duration;

use anyhow::ensure;
use itertools::Itertools;
use tokio::time::Instant;
use tokio::time::sleep;

use super::Args;
use crate::cli::Result;
use crate::cli::output::{note, print};
use crate::cluster::{Cluster, Query};
use crate::model::text::listed;
use crate::model::{Claim, Kind, Meta, PartialObject, Ref, keys};
use crate::policy::secrets::Notes;
use crate::trash::asking;
use crate::trash::restore::Chosen;

pub const NOT_KNOWN: &str = "Holdfast has not confirmed that you are shown every kept disk of this namespace; try \
                             again, or ask a cluster's administrator before a disk's time runs out";

/// Waits until the namespace's KeptVolumes match the server's checksum. Returns false if that could not be confirmed.
pub async fn wait_for_kept_volumes(cluster: &Cluster, namespace: &str, patience: Duration) -> Result<bool> {
    let (started, mut has_noted) = (Instant::now(), false);
    loop {
        match asking::is_all_shown(cluster, namespace).await? {
            Some(false) if started.elapsed() < patience => {}
            answer => return Ok(answer == Some(true)),
        }
        if started.elapsed() > Duration::from_secs(1) && !std::mem::replace(&mut has_noted, true) {
            note("note: a kept disk has no KeptVolume yet; waiting for Holdfast to show it");
        }
        sleep((started.elapsed() / 2).clamp(Duration::from_millis(200), Duration::from_secs(3))).await;
    }
}

/// A live claim whose disk's Secrets are to be asked for.
pub struct SecretsRequest {
    claim: Meta,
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
            let request = Self { secrets: secrets.cloned().collect(), claim: claim.metadata, is_by_name };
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
        format!("ask Holdfast to put back {} for claim {}", listed("Secret", &self.secrets), self.claim.name)
    }

    pub async fn make(&self, cluster: &Cluster) -> Result<Ref> {
        let named = self.secrets.iter().filter(|_| self.is_by_name).map(String::as_str).collect_vec();
        asking::ask_for_secrets(cluster, &self.claim, &named).await?;
        print(&format!("  Holdfast has answered for claim {}", self.claim.name));
        Ok(self.claim.to_ref(Kind::Claim))
    }
}

/// What the server says is left to do about the Secrets of these claims.
pub async fn outcomes(cluster: &Cluster, namespace: &str, claims: &[Ref]) -> Result<Vec<String>> {
    let pick = |PartialObject { metadata }| {
        let outcome =
            metadata.annotation(keys::SECRETS_OUTCOME).filter(|_| claims.contains(&metadata.to_ref(Kind::Claim)));
        outcome.map(|text| text.lines().map(String::from).collect_vec())
    };
    Ok(cluster.list(&Query::new(Kind::Claim, namespace).metadata_only(), pick).await?.concat())
}
