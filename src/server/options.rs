//! The flags of `holdfast serve`.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;

use super::diagnostics::{LogFormat, LogLevel};
use crate::model::{Config, names, units};

/// Run the server: the admission webhook and its controllers
#[derive(Clone, clap::Args)]
#[command(after_help = "\
Examples:
  holdfast serve --config config.yaml
  holdfast serve --listen 127.0.0.1:8443 --tls-cert tls.crt --tls-key tls.key")]
pub struct Options {
    /// The TLS address of /validate and /mutate
    #[arg(long, value_name = "ADDR", default_value = "0.0.0.0:8443")]
    pub listen: SocketAddr,
    /// The plain HTTP address of /healthz, /readyz and /metrics
    #[arg(long, value_name = "ADDR", default_value = "0.0.0.0:8080")]
    pub admin_listen: SocketAddr,
    /// The YAML config file
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// A PEM certificate chain, reloaded when it changes [default: self-managed]
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    pub tls_cert: Option<PathBuf>,
    /// Its PEM private key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,
    /// Accept only clients with a certificate from this CA
    #[arg(long, value_name = "FILE")]
    pub client_ca: Option<PathBuf>,
    /// The name of both webhook configurations
    #[arg(long, value_name = "NAME", default_value = "holdfast")]
    pub webhook_name: String,
    /// Self-managed: the CA's Secret, in the pod's own namespace
    #[arg(long, value_name = "NAME", default_value = "holdfast-ca")]
    pub ca_secret: String,
    /// Self-managed: how long a CA is valid; it is renewed after two thirds of that
    #[arg(long, value_name = "DURATION", default_value = "365d", value_parser = ca_lifetime)]
    pub ca_lifetime: Duration,
    /// Namespaces to leave alone, besides kube-system
    #[arg(long, value_name = "NAMES", value_delimiter = ',', value_parser = names::namespace)]
    exclude_namespaces: Vec<String>,
    /// Label the volumes whose disks the chart's admission policy should hold while Holdfast is down
    #[arg(long)]
    backstop: bool,
    /// How long to go on serving after SIGTERM, while the Service forgets this replica
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = units::duration)]
    pub shutdown_delay: Duration,
    /// How much the diagnostic log says: error, warn, info or debug
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    pub log_level: LogLevel,
    /// The diagnostic log's format: text or json
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    pub log_format: LogFormat,
}

/// Parses a CA's lifetime. An old CA stays trusted for a sixth of it, which must outlast the switch to the new one.
fn ca_lifetime(text: &str) -> Result<Duration, String> {
    Some(units::duration(text)?).filter(|lifetime| lifetime.as_secs() >= 60).ok_or_else(|| "the least is 1m".into())
}

impl Options {
    /// The config file, with what the flags add to it.
    pub(super) fn config(&self) -> anyhow::Result<Config> {
        let mut config = Config::default();
        if let Some(file) = &self.config {
            let read = || Config::parse(&std::fs::read(file)?).map_err(anyhow::Error::msg);
            config = read().with_context(|| format!("cannot use {}", file.display()))?;
        }
        config.excluded_namespaces.extend_from_slice(&self.exclude_namespaces);
        Ok(Config { backstop: self.backstop, ..config })
    }
}
