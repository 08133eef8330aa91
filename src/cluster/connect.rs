//! Finding the cluster: a kubeconfig, or the pod's service account.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::anyhow;

use super::transport::Pool;
use super::{ApiServer, ClientKind, Cluster, kubeconfig};

#[derive(Debug, Default)]
pub struct Credentials {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
}

const NOWHERE: &str = "no kubeconfig: set KUBECONFIG, pass --kubeconfig, or run in a pod with a service account";

/// Words a bad kubeconfig by the error's first line only: a parser's excerpt of the file could show a token.
fn unusable(error: impl Into<anyhow::Error>) -> anyhow::Error {
    let error = error.into();
    let (outer, root) = (error.to_string(), error.root_cause().to_string());
    let text = if outer.contains(&root) { outer } else { format!("{outer}: {root}") };
    anyhow!("cannot use the kubeconfig: {}", text.lines().next().unwrap_or_default())
}

impl Cluster {
    /// Makes no request.
    pub fn connect(credentials: &Credentials, kind: ClientKind, timeout: Duration) -> anyhow::Result<Self> {
        let mut config = match kubeconfig::read(credentials.kubeconfig.as_deref()).map_err(unusable)? {
            Some(file) => kubeconfig::select(file, credentials.context.as_deref()).map_err(unusable)?,
            None => kube::Config::incluster().map_err(|_| anyhow!(NOWHERE))?,
        };
        // Every call has a deadline of ours, which kube's own retries and timers know nothing of.
        (config.default_retry, config.write_timeout) = (false, None);
        config.connect_timeout = Some(timeout.min(Duration::from_secs(5)));
        // The API server names the field manager after this.
        let agent = http::HeaderValue::from_static(concat!("holdfast/", env!("CARGO_PKG_VERSION")));
        config.headers.push((http::header::USER_AGENT, agent));
        let namespace = config.default_namespace.clone();
        Ok(Self::new(Pool::to(config, kind).map_err(unusable)?, namespace, timeout))
    }

    /// A cluster whose API server is played in this process.
    pub fn over(api: ApiServer, namespace: &str, timeout: Duration) -> anyhow::Result<Self> {
        Ok(Self::new(Pool::over(api)?, namespace.into(), timeout))
    }
}
