//! Keeps the shared CA, the two `caBundle`s and this replica's own certificate current, with no leader.
//!
//! A new CA is trusted before it is used, and the old one stays trusted for an overlap, so renewing the CA,
//! or deleting its Secret, drops no request.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use itertools::Itertools;
use rustls::pki_types::CertificateDer;
use serde_json::json;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use super::authority::{Authority, decode_bundle, encode_bundle};
use super::{Options, Tls};
use crate::cluster::{self, Cluster, Mirror, Query};
use crate::model::registration::{ClientConfig, Configuration};
use crate::model::{DataObject, Kind, Meta, PartialObject, Ref};

/// The webhook configurations. The first owns the CA's Secret; the validating one cannot, since users delete it in an
/// emergency.
const CONFIGURATIONS: [Kind; 2] = [Kind::MutatingWebhooks, Kind::ValidatingWebhooks];
/// How long every API server is given to learn of a new `caBundle`.
const SETTLE: Duration = Duration::from_secs(3);
const LONGEST_OVERLAP_SECONDS: i64 = 3600;

struct Serving {
    authority: Authority,
    hosts: Vec<String>,
    renew_at: i64,
}

struct CertificateManager<'a> {
    settings: Options,
    secret: &'a Ref,
    cluster: &'a Cluster,
    tls: Arc<Tls>,
    serving: Option<Serving>,
    /// A newer CA, and since when the bundles have held it.
    upcoming: Option<(CertificateDer<'static>, Instant)>,
}

pub async fn run(settings: Options, cluster: Cluster, tls: Arc<Tls>) {
    let secret = Kind::Secret.named(cluster.default_namespace(), &settings.ca_secret);
    let [mutating, validating] = CONFIGURATIONS.map(|kind| kind.global(&settings.webhook_name));
    let changed = Notify::new();
    let follow = async |object: Ref| {
        // Selecting by name is what lets RBAC allow a watch on just this object.
        let query = Query::new(object.kind, &object.namespace).fields(format!("metadata.name={}", object.name));
        cluster
            .follow(&Mirror::new(query.metadata_only()), |_: &PartialObject| Some(()), |_| changed.notify_one())
            .await;
    };
    let timer = (settings.ca_lifetime / 60).min(Duration::from_secs(60));
    let mut manager =
        CertificateManager { settings, secret: &secret, cluster: &cluster, tls, serving: None, upcoming: None };
    let keep = async {
        let mut last_error = String::new();
        loop {
            let result = manager.reconcile().await.and(manager.renew_leaf());
            let wait = if result.is_err() || manager.upcoming.is_some() { Duration::from_secs(1) } else { timer };
            match result {
                Err(error) if error.downcast_ref().is_some_and(cluster::Error::is_stale) => {}
                Err(error) if format!("{error:#}") == last_error => {}
                Err(error) => {
                    last_error = format!("{error:#}");
                    tracing::warn!("{last_error}");
                }
                Ok(()) => last_error.clear(),
            }
            // Bounds the writes, should another controller fight over the bundle.
            sleep(Duration::from_millis(200)).await;
            let _ = timeout(wait, changed.notified()).await;
        }
    };
    tokio::join!(keep, follow(secret.clone()), follow(mutating), follow(validating));
}

impl CertificateManager<'_> {
    fn lifetime(&self) -> i64 {
        self.settings.ca_lifetime.as_secs() as i64
    }

    async fn reconcile(&mut self) -> Result<()> {
        // Read before the Secret. A CA that these already trust is then in the Secret too, and is not pruned.
        let (name, mut configurations) = (&self.settings.webhook_name, Vec::new());
        for kind in CONFIGURATIONS {
            let found: Option<Configuration> = self.cluster.get(&kind.global(name)).await?;
            configurations.extend(found.map(|found| (kind, found)));
        }
        let Some(owner) = configurations.first() else {
            bail!("no webhook configuration is named {name}; waiting for one (or pass --tls-cert and --tls-key)");
        };
        let authority = self.authority(owner.0, &owner.1.metadata).await?;

        let now = self.cluster.now().as_second();
        let is_overlapping = now < authority.made_at + (self.lifetime() / 6).min(LONGEST_OVERLAP_SECONDS);
        let clients = || configurations.iter().flat_map(|(_, found)| &found.webhooks).map(|entry| &entry.client_config);
        let earlier = clients().filter(|_| is_overlapping).flat_map(|client| decode_bundle(&client.ca_bundle));
        let trusted =
            earlier.chain([authority.certificate.clone()]).sorted_by(|a, b| a[..].cmp(&b[..])).dedup().collect_vec();
        let bundle = encode_bundle(&trusted);
        for (kind, found) in &configurations {
            let stale = found.webhooks.iter().filter(|entry| entry.client_config.ca_bundle != bundle);
            let stale: Vec<&str> = stale.map(|entry| entry.name.as_str()).collect();
            if !stale.is_empty() {
                self.cluster.set_ca_bundle(*kind, &found.metadata, &stale, &bundle).await?;
            }
        }

        let hosts = clients().filter_map(ClientConfig::host).sorted().dedup().collect();
        self.adopt(authority, hosts, &trusted);
        Ok(())
    }

    /// The Secret's CA, after making or renewing it if need be. Of replicas that try together, one wins the
    /// guarded write, and the others read its result.
    async fn authority(&self, owner_kind: Kind, owner: &Meta) -> Result<Authority> {
        let secret: DataObject = match self.cluster.get(self.secret).await? {
            Some(secret) => secret,
            None => {
                // Owned by a webhook configuration, so that uninstalling removes it.
                let api = owner_kind.api();
                let owner = json!({"apiVersion": api.version, "kind": api.kind, "name": owner.name, "uid": owner.uid});
                self.cluster.ensure(self.secret, json!({"ownerReferences": [owner]})).await?
            }
        };
        let now = self.cluster.now().as_second();
        let is_fresh = |ca: &Authority| now < ca.made_at + (ca.expires_at - ca.made_at).min(self.lifetime()) * 2 / 3;
        if let Some(authority) = Authority::open(&secret.data).filter(is_fresh) {
            return Ok(authority);
        }
        let data = Authority::generate(now, self.lifetime()).context("cannot make a certificate")?;
        self.cluster.patch(Kind::Secret, &secret.metadata, json!({"data": data})).await?;
        tracing::info!("made a new certificate authority");
        Authority::open(&data).context("cannot read the certificate that was just made")
    }

    fn adopt(&mut self, authority: Authority, hosts: Vec<String>, trusted: &[CertificateDer]) {
        match &self.serving {
            Some(serving) if serving.authority.certificate == authority.certificate && serving.hosts == hosts => return,
            Some(serving) if serving.hosts == hosts && trusted.contains(&serving.authority.certificate) => {
                self.upcoming.take_if(|(known, _)| *known != authority.certificate);
                let (_, since) = self.upcoming.get_or_insert_with(|| (authority.certificate.clone(), Instant::now()));
                if since.elapsed() < SETTLE {
                    return;
                }
            }
            _ => {}
        }
        (self.serving, self.upcoming) = (Some(Serving { authority, hosts, renew_at: 0 }), None);
    }

    /// Renews this replica's certificate when that is due. It makes no API call, so it also works through an outage.
    fn renew_leaf(&mut self) -> Result<()> {
        let (now, lifetime) = (self.cluster.now().as_second(), (self.lifetime() / 12).max(15));
        if let Some(serving) = self.serving.as_mut().filter(|serving| now >= serving.renew_at) {
            let (chain, key) =
                serving.authority.issue(&serving.hosts, now, now + lifetime).context("cannot make a certificate")?;
            self.tls.set_identity(chain, key).context("cannot serve the certificate")?;
            serving.renew_at = now + lifetime / 3;
        }
        Ok(())
    }
}
