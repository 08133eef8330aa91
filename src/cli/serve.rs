//! `holdfast serve`.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use super::{Globals, Result, session};
use crate::model::{Config, units};
use crate::server::{self, Certificate, LogFormat, LogLevel, Options, SelfManaged};

/// Run the admission webhook and the repair loop
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  holdfast serve --config config.yaml
  holdfast serve --listen 127.0.0.1:8443 --tls-cert tls.crt --tls-key tls.key")]
pub struct Args {
    /// The TLS address of /validate and /mutate
    #[arg(long, value_name = "ADDR", default_value = "0.0.0.0:8443")]
    listen: SocketAddr,
    /// The plain HTTP address of /healthz, /readyz and /metrics
    #[arg(long, value_name = "ADDR", default_value = "0.0.0.0:8080")]
    admin_listen: SocketAddr,
    /// The YAML config file
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// A PEM certificate chain, reloaded when it changes [default: self-managed]
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// Its PEM private key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Accept only clients with a certificate from this CA
    #[arg(long, value_name = "FILE")]
    client_ca: Option<PathBuf>,
    /// Self-managed: the name of both webhook configurations
    #[arg(long, value_name = "NAME", default_value = "holdfast")]
    webhook_name: String,
    /// Self-managed: the CA's Secret, in the pod's own namespace
    #[arg(long, value_name = "NAME", default_value = "holdfast-ca")]
    ca_secret: String,
    /// Self-managed: how long a CA is valid; it is renewed after two thirds of that
    #[arg(long, value_name = "DURATION", default_value = "365d", value_parser = ca_lifetime)]
    ca_lifetime: Duration,
    /// Namespaces to leave alone, besides kube-system
    #[arg(long, value_name = "NAMES", value_delimiter = ',', value_parser = session::namespace)]
    exclude_namespaces: Vec<String>,
    /// Mark the volumes that the chart's admission policy is to hold while no replica is up
    #[arg(long)]
    backstop: bool,
    /// How long to go on serving after SIGTERM, while the Service forgets this replica
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = units::duration)]
    shutdown_delay: Duration,
    /// How much the diagnostic log says: error, warn, info or debug
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log_level: LogLevel,
    /// The diagnostic log's format: text or json
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    log_format: LogFormat,
}

/// Parses a CA's lifetime. An old CA stays trusted for a sixth of it, which must outlast the switch to the new one.
fn ca_lifetime(text: &str) -> Result<Duration, String> {
    Some(units::duration(text)?).filter(|lifetime| lifetime.as_secs() >= 60).ok_or_else(|| "the least is 1m".into())
}

fn read_config(file: &Path) -> Result<Config> {
    let config = std::fs::read(file)
        .map_err(|e| e.to_string())
        .and_then(|bytes| Config::parse(&bytes).map_err(|e| e.to_string()));
    config.map_err(|error| format!("cannot use {}: {error}", file.display()).into())
}

pub async fn run(args: Args, globals: &Globals) -> Result {
    let mut config = args.config.as_deref().map(read_config).transpose()?.unwrap_or_default();
    config.excluded_namespaces.extend(args.exclude_namespaces);
    config.backstop = args.backstop;
    let certificate = match args.tls_cert.zip(args.tls_key) {
        Some((chain, key)) => Certificate::Files { chain, key },
        None => Certificate::SelfManaged(SelfManaged {
            webhook_name: args.webhook_name,
            secret_name: args.ca_secret,
            ca_lifetime: args.ca_lifetime,
        }),
    };
    let Args { listen, admin_listen, client_ca, shutdown_delay, log_level, log_format, .. } = args;
    let credentials = globals.credentials();
    server::serve(Options {
        listen,
        admin_listen,
        certificate,
        client_ca,
        shutdown_delay,
        log_level,
        log_format,
        config,
        credentials,
    })
    .await?;
    Ok(ExitCode::SUCCESS)
}
