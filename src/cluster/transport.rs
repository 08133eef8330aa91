//! The HTTP client under every call.

use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::BodyExt;
use http_body_util::combinators::UnsyncBoxBody;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::ConfigExt;
use tokio::sync::watch;
use tower::timeout::Timeout;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, ServiceBuilder, ServiceExt};
use tower_http::decompression::Decompression;

use super::Problem;

/// A connection keeps its buffer while it is idle, and hyper's would grow to 400 kB.
const BUFFER_BYTES: usize = 64 * 1024;
/// A connection to a machine that has died is never reset. Three missed probes, this far apart, end it.
const KEEPALIVE: Duration = Duration::from_secs(5);

pub(super) type Body = UnsyncBoxBody<Bytes, Problem>;
pub(super) type Transport = BoxCloneSyncService<Request<kube::client::Body>, Response<Body>, Problem>;

/// Who the client is for, which decides whether answers are compressed.
#[derive(Clone, Copy, PartialEq)]
pub enum ClientKind {
    /// The server's. It is close to the API server, so CPU costs more than bandwidth.
    Server,
    /// A command's, which may be behind a slow link.
    Command,
}

/// The connections to the API server, which can all be given up at once.
pub(super) struct Pool {
    config: kube::Config,
    kind: ClientKind,
    current: watch::Sender<Transport>,
}

impl Pool {
    pub fn new(config: kube::Config, kind: ClientKind) -> Result<Self, kube::Error> {
        Ok(Self { current: watch::Sender::new(new(config.clone(), kind)?), config, kind })
    }

    pub fn transport(&self) -> Transport {
        self.current.borrow().clone()
    }

    /// Tells when the connections that are open now have been given up.
    pub fn renewals(&self) -> watch::Receiver<Transport> {
        self.current.subscribe()
    }

    /// Makes later calls use new connections, unless they have been replaced since `seen` was taken.
    pub fn renew(&self, seen: &watch::Receiver<Transport>) {
        if seen.has_changed().is_ok_and(|has_changed| !has_changed) {
            match new(self.config.clone(), self.kind) {
                Ok(transport) => drop(self.current.send_replace(transport)),
                Err(error) => tracing::warn!("cannot renew the connections to the API server: {error}"),
            }
        }
    }
}

/// A client that sends no credentials in its headers.
type Anonymous = BoxCloneSyncService<Request<kube::client::Body>, Response<Body>, BoxError>;

fn new(mut config: kube::Config, kind: ClientKind) -> Result<Transport, kube::Error> {
    let auth = config.auth_layer()?;
    if auth.is_some() {
        // kube would run a token's plugin again for each thing that it sets up.
        (config.auth_info.exec, config.auth_info.auth_provider) = (None, None);
    }
    let client = if config.proxy_url.is_some() { through_proxy(config)? } else { direct(&config, kind)? };
    Ok(Transport::new(ServiceBuilder::new().option_layer(auth).service(client).map_err(Problem::unreachable)))
}

fn through_proxy(config: kube::Config) -> Result<Anonymous, kube::Error> {
    let client = kube::Client::try_from(config)?;
    Ok(Anonymous::new(tower::service_fn(move |request| {
        let client = client.clone();
        async move { Ok(client.send(request).await?.map(boxed)) }
    })))
}

/// kube's TLS without its queue and tracing, which every new pod would pay for.
fn direct(config: &kube::Config, kind: ClientKind) -> Result<Anonymous, kube::Error> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_keepalive(Some(KEEPALIVE));
    tcp.set_keepalive_interval(Some(KEEPALIVE));
    tcp.set_keepalive_retries(Some(3));
    // Its own timeout is shared out among a name's addresses, and does not cover the TLS handshake.
    tcp.set_connect_timeout(config.connect_timeout);
    let tls = config.rustls_https_connector_with_connector(tcp)?;
    let connector = Timeout::new(tls, config.connect_timeout.unwrap_or(Duration::MAX)).map_future(Box::pin);
    let client = Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .http1_max_buf_size(BUFFER_BYTES)
        .build(connector);
    let layers = ServiceBuilder::new()
        .map_err(BoxError::from)
        .layer(config.base_uri_layer())
        .layer(config.extra_headers_layer()?);
    let client = layers.service(client);
    Ok(match kind == ClientKind::Command && !config.disable_compression {
        true => Anonymous::new(Decompression::new(client).map_response(|response| response.map(boxed))),
        false => Anonymous::new(client.map_response(|response| response.map(boxed))),
    })
}

fn boxed(body: impl hyper::body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static) -> Body {
    body.map_err(Problem::unreachable).boxed_unsync()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_handshake_that_stalls_is_given_up() {
        let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let mut config = kube::Config::new(format!("https://{}", silent.local_addr().unwrap()).parse().unwrap());
        (config.connect_timeout, config.root_cert) = (Some(Duration::from_millis(50)), Some(Vec::new()));
        for kind in [ClientKind::Server, ClientKind::Command] {
            let request = Request::get("/version").body(Vec::new().into()).unwrap();
            let answer = new(config.clone(), kind).unwrap().oneshot(request);
            let answer = tokio::time::timeout(Duration::from_secs(60), answer).await.expect("it went on waiting");
            assert!(matches!(answer, Err(Problem::Unreachable(_))));
        }
    }
}
