//! Reads a kubeconfig as kubectl does. kube's own loader fails on a missing file in `KUBECONFIG` and on a trailing
//! comma in `NO_PROXY`, and sends calls to this machine through the proxy.

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use http::Uri;
use hyper_util::client::proxy::matcher::Matcher;
use kube::config::{Cluster, Kubeconfig};

/// The file that was named, or else those of `KUBECONFIG` or the one in the home folder. None if there is none.
pub fn read(named: Option<&Path>) -> Result<Option<Kubeconfig>> {
    if let Some(path) = named {
        return Ok(Some(Kubeconfig::read_from(path)?));
    }
    let paths: Vec<PathBuf> = match variable("KUBECONFIG") {
        Some(list) => std::env::split_paths(&list).collect(),
        None => std::env::home_dir().map(|home| home.join(".kube/config")).into_iter().collect(),
    };
    let mut merged = None;
    for path in paths.iter().filter(|path| path.exists()) {
        merged = Some(Kubeconfig::merge(merged.unwrap_or_default(), Kubeconfig::read_from(path)?)?);
    }
    Ok(merged)
}

/// The client's settings for this context, or for the current one.
pub fn select(file: Kubeconfig, context: Option<&str>) -> Result<kube::Config> {
    let name = context.or(file.current_context.as_deref()).context("it has no current context")?;
    let context = file.contexts.into_iter().find(|found| found.name == name).and_then(|found| found.context);
    let context = context.with_context(|| format!("it has no context {name:?}"))?;
    let cluster = file.clusters.into_iter().find(|found| found.name == context.cluster).and_then(|found| found.cluster);
    let cluster = cluster.with_context(|| format!("it has no cluster {:?}", context.cluster))?;
    let user = file.auth_infos.into_iter().find(|found| Some(&found.name) == context.user.as_ref());

    let server = cluster.server.as_deref().context("its cluster has no server")?;
    let mut config = kube::Config::new(server.parse().context("its server is no URL")?);
    config.default_namespace = context.namespace.filter(|name| !name.is_empty()).unwrap_or(config.default_namespace);
    config.root_cert = authorities(&cluster).context("its certificate authority is unreadable")?;
    config.proxy_url = proxy(&cluster, &config.cluster_url)?;
    config.auth_info = user.and_then(|found| found.auth_info).unwrap_or_default();
    if let Some(plugin) = config.auth_info.exec.as_mut().filter(|plugin| plugin.provide_cluster_info) {
        plugin.cluster = Some((&cluster).try_into()?);
    }
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify.unwrap_or(false);
    config.disable_compression = cluster.disable_compression.unwrap_or(false);
    config.tls_server_name = cluster.tls_server_name;
    Ok(config)
}

fn authorities(cluster: &Cluster) -> Result<Option<Vec<Vec<u8>>>> {
    let bundle = match (&cluster.certificate_authority_data, &cluster.certificate_authority) {
        (Some(data), _) if !data.is_empty() => BASE64_STANDARD.decode(data.replace(['\n', '\r'], ""))?,
        (_, Some(path)) if !path.is_empty() => std::fs::read(path).with_context(|| path.clone())?,
        _ => return Ok(None),
    };
    let certificates = pem::parse_many(bundle)?.into_iter().filter(|block| block.tag() == "CERTIFICATE");
    Ok(Some(certificates.map(pem::Pem::into_contents).collect()))
}

/// The cluster's own proxy, or else the one that the environment has for its server.
fn proxy(cluster: &Cluster, server: &Uri) -> Result<Option<Uri>> {
    let own = cluster.proxy_url.clone().filter(|url| !url.is_empty());
    let of_environment =
        || variable("HTTPS_PROXY").filter(|_| !is_direct(server, &variable("NO_PROXY").unwrap_or_default()));
    let with_scheme = |url: String| if url.contains("://") { url } else { format!("http://{url}") };
    own.or_else(of_environment).map(|url| with_scheme(url).parse().context("its proxy is no URL")).transpose()
}

/// Whether the server is on this machine, or is named in the list of `NO_PROXY`.
fn is_direct(server: &Uri, exceptions: &str) -> bool {
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']);
    let port = format!(":{}", server.port_u16().unwrap_or(443));
    let exceptions: Vec<&str> =
        exceptions.split(',').map(|entry| entry.trim().trim_end_matches(&port).trim_start_matches("*.")).collect();
    let matcher = Matcher::builder().all("http://proxy").no(exceptions.join(",")).build();
    host == "localhost"
        || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
        || exceptions.contains(&"*")
        || matcher.intercept(server).is_none()
}

/// An environment variable that is not empty, under this name or in lower case.
fn variable(name: &str) -> Option<String> {
    [name, &name.to_lowercase()].into_iter().find_map(|name| std::env::var(name).ok().filter(|value| !value.is_empty()))
}

#[test]
fn goes_round_the_proxy_where_kubectl_does() {
    for (server, exceptions, expected) in [
        ("https://127.0.0.1:6443", "", true),
        ("https://[::1]:6443", "", true),
        ("https://localhost:6443", "", true),
        ("https://api.example.com", "", false),
        ("https://api.example.com", "other.test,", false),
        ("https://api.example.com", "other.test, .example.com,", true),
        ("https://api.example.com", "*.example.com", true),
        ("https://api.example.com:6443", "api.example.com:6443", true),
        ("https://api.example.com:6443", "api.example.com:80", false),
        ("https://10.1.2.3", "10.0.0.0/8,,", true),
        ("https://10.1.2.3", "*", true),
    ] {
        assert_eq!(is_direct(&server.parse().unwrap(), exceptions), expected, "{server} with {exceptions:?}");
    }
}
