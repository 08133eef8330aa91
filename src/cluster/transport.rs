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
use tokio::sync::{Mutex, watch};
use tokio::time::{Instant, sleep};
use tower::timeout::Timeout;
use tower::util::BoxCloneSyncService;
use tower::{BoxError, ServiceBuilder, ServiceExt};
use tower_http::decompression::Decompression;

use super::Problem;

/// A connection keeps its buffer while it is idle, and hyper's would grow to 400 kB.
const BUFFER_BYTES: usize = 64 * 1024;
/// A connection to a machine that has died is never reset. Three missed probes, this far apart, end it.
const KEEPALIVE: Duration = Duration::from_secs(5);

/// How long the open connections get to answer a probe, before a new one is tried.
const HEAD_START: Duration = Duration::from_millis(250);

pub(super) type Body = UnsyncBoxBody<Bytes, Problem>;
pub(super) type Transport = BoxCloneSyncService<Request<kube::client::Body>, Response<Body>, Problem>;

/// An API server that is played in this process.
pub type ApiServer = BoxCloneSyncService<Request<kube::client::Body>, Response<ApiServerBody>, BoxError>;
pub type ApiServerBody = UnsyncBoxBody<Bytes, BoxError>;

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
    connect: Box<dyn Fn() -> Result<Transport, kube::Error> + Send + Sync>,
    current: watch::Sender<Transport>,
    /// When a probe last ended. The lock is held during one, so that slow calls share it.
    probed_at: Mutex<Option<Instant>>,
}

impl Pool {
    fn new(connect: impl Fn() -> Result<Transport, kube::Error> + Send + Sync + 'static) -> Result<Self, kube::Error> {
        Ok(Self { current: watch::Sender::new(connect()?), connect: Box::new(connect), probed_at: Mutex::default() })
    }

    pub fn to(config: kube::Config, kind: ClientKind) -> Result<Self, kube::Error> {
        Self::new(move || new(config.clone(), kind))
    }

    pub fn over(api: ApiServer) -> Result<Self, kube::Error> {
        Self::new(move || {
            Ok(Transport::new(api.clone().map_response(|it| it.map(boxed)).map_err(Problem::unreachable)))
        })
    }

    pub fn transport(&self) -> Transport {
        self.current.borrow().clone()
    }

    /// Tells when the connections that are open now have been given up.
    pub fn renewals(&self) -> watch::Receiver<Transport> {
        self.current.subscribe()
    }

    /// Finds out why a call that was sent at this time has no answer. If the open connections are silent and a new one
    /// answers, later calls use new ones. Returns whether those of `seen` have been given up.
    pub async fn renew_if_dead(&self, seen: &watch::Receiver<Transport>, sent_at: Instant) -> bool {
        let mut probed_at = self.probed_at.lock().await;
        let is_renewed = || seen.has_changed().unwrap_or_default();
        if is_renewed() || *probed_at > Some(sent_at) {
            return is_renewed();
        }
        let on_a_new_one = async {
            sleep(HEAD_START).await;
            let new = (self.connect)().inspect_err(|error| tracing::warn!("cannot connect anew: {error}")).ok()?;
            probe(new.clone()).await.then_some(new)
        };
        tokio::select! {
            _ = probe(self.transport()) => {}
            Some(new) = on_a_new_one => drop(self.current.send_replace(new)),
        }
        *probed_at = Some(Instant::now());
        is_renewed()
    }
}

/// Whether the API server answers a request that costs it nothing.
async fn probe(transport: Transport) -> bool {
    let mut request = Request::new(Vec::new().into());
    *request.uri_mut() = http::Uri::from_static("/version");
    transport.oneshot(request).await.is_ok()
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
