//! Accepts connections, bounds their number, and closes those that stall.

use std::io;
use std::net::IpAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use futures::FutureExt;
use http::header::{CONNECTION, HeaderValue};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Notify, Semaphore};
use tokio::time::{Instant, interval_at, sleep, timeout};
use tower::ServiceExt;

use super::{Lifecycle, Tls};

/// The most connections to the webhook. The API server speaks HTTP/1.1, so this also bounds the reviews in flight.
const WEBHOOK_CONNECTIONS: u32 = 900;
const ADMIN_CONNECTIONS: u32 = 64;
const BUFFER_BYTES: usize = 32 * 1024;
/// How long a client has for the TLS handshake, and again for the first request's headers.
const STALL: Duration = Duration::from_secs(5);
/// How long a connection may be idle. The API server closes its own after 90 s, so it never sends a request on one
/// that Holdfast is just closing.
const IDLE: Duration = Duration::from_secs(120);

/// What a connection is doing.
#[derive(Clone, Copy, PartialEq)]
enum Activity {
    /// No request has arrived yet.
    New,
    Serving,
    /// It has answered a request since the last look.
    JustServed,
    IdleFor(Duration),
}

struct Shared {
    tls: Option<Arc<Tls>>,
    router: Router,
    lifecycle: Arc<Lifecycle>,
    /// Asks one idle connection to make room.
    crowded: Notify,
}

/// Serves the socket. Returns once the lifecycle is closing and every request has been answered.
pub async fn serve(
    socket: std::net::TcpListener,
    tls: Option<Arc<Tls>>,
    router: Router,
    lifecycle: Arc<Lifecycle>,
) -> io::Result<()> {
    let socket = TcpListener::from_std(socket)?;
    let most = if tls.is_some() { WEBHOOK_CONNECTIONS } else { ADMIN_CONNECTIONS };
    let room = Arc::new(Semaphore::new(most as usize));
    let shared = Arc::new(Shared { tls, router, lifecycle, crowded: Notify::new() });
    let accept = async {
        loop {
            let Ok((stream, peer)) =
                socket.accept().await.inspect_err(|error| tracing::warn!("cannot accept a connection: {error}"))
            else {
                // Out of file descriptors, most likely.
                sleep(Duration::from_millis(50)).await;
                continue;
            };
            let permit = loop {
                if room.available_permits() == 0 {
                    shared.crowded.notify_one();
                }
                if let Ok(permit) = timeout(Duration::from_millis(5), room.clone().acquire_owned()).await {
                    break permit;
                }
            };
            // If every connection was busy, the request for room is still there, and would close this one.
            shared.crowded.notified().now_or_never();
            let shared = shared.clone();
            tokio::spawn(async move {
                shared.serve_connection(stream, peer.ip().to_canonical()).await;
                drop(permit);
            });
        }
    };
    tokio::select! {
        () = accept => {}
        () = shared.lifecycle.closing() => {}
    }
    drop(socket);
    drop(room.acquire_many(most).await);
    Ok(())
}

impl Shared {
    async fn serve_connection(&self, stream: TcpStream, peer: IpAddr) {
        let _ = stream.set_nodelay(true);
        let Some(tls) = &self.tls else { return self.serve_http(stream, peer).await };
        let handshake = tokio::select! {
            handshake = timeout(STALL, tls.acceptor().accept(stream)) => handshake,
            () = self.crowded.notified() => return,
            () = self.lifecycle.closing() => return,
        };
        match handshake {
            Ok(Ok(stream)) => self.serve_http(stream, peer).await,
            Ok(Err(error)) => tracing::warn!(%peer, "a TLS handshake failed: {error}"),
            Err(_) => tracing::warn!(%peer, "a TLS handshake stalled"),
        }
    }

    async fn serve_http(&self, stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static, peer: IpAddr) {
        let activity = Mutex::new(Activity::New);
        let service = service_fn(|mut request: http::Request<Incoming>| async {
            request.extensions_mut().insert(peer);
            *activity.lock() = Activity::Serving;
            let Ok(mut response) = self.router.clone().oneshot(request).await;
            if self.lifecycle.is_draining() {
                response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            }
            *activity.lock() = Activity::JustServed;
            Ok::<_, io::Error>(response)
        });
        let mut builder = http1::Builder::new();
        let mut connection = pin!(builder.max_buf_size(BUFFER_BYTES).serve_connection(TokioIo::new(stream), service));

        // Kept apart from the connection, so that serving a request arms no timer.
        let unwanted = async {
            let mut ticks = interval_at(Instant::now() + STALL, STALL);
            let mut can_make_room = true;
            loop {
                let is_crowded = tokio::select! {
                    _ = ticks.tick() => false,
                    () = self.crowded.notified(), if can_make_room => true,
                    () = self.lifecycle.closing() => return,
                };
                let mut activity = activity.lock();
                *activity = match *activity {
                    Activity::New => return,
                    Activity::IdleFor(time) if is_crowded || time + STALL >= IDLE => return,
                    Activity::IdleFor(time) => Activity::IdleFor(time + STALL),
                    Activity::JustServed => Activity::IdleFor(Duration::ZERO),
                    Activity::Serving => Activity::Serving,
                };
                can_make_room = matches!(*activity, Activity::IdleFor(time) if !time.is_zero());
            }
        };
        let failed = |error: hyper::Error| tracing::debug!("a connection failed: {error}");
        tokio::select! {
            biased;
            result = connection.as_mut() => return result.unwrap_or_else(failed),
            () = unwanted => {}
        }
        if *activity.lock() == Activity::Serving {
            connection.as_mut().graceful_shutdown();
            connection.await.unwrap_or_else(failed);
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::sync::mpsc;

    use super::*;

    #[tokio::test]
    async fn a_client_that_waited_while_every_connection_was_busy_is_served() {
        let (gate, (enter, mut entered)) = (Arc::new(Semaphore::new(0)), mpsc::unbounded_channel());
        let waiting = gate.clone();
        let router = Router::new().fallback(async move || {
            enter.send(()).unwrap();
            waiting.acquire().await.unwrap().forget();
        });
        let socket = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = socket.local_addr().unwrap();
        tokio::spawn(serve(socket.into_std().unwrap(), None, router, Lifecycle::start()));
        let request = b"GET / HTTP/1.0\r\n\r\n";

        let mut busy = Vec::new();
        for _ in 0..ADMIN_CONNECTIONS {
            let mut client = TcpStream::connect(address).await.unwrap();
            client.write_all(request).await.unwrap();
            entered.recv().await;
            busy.push(client);
        }
        // Like a TLS client, the new one sends nothing until it is accepted, so an idle one must be closed for it.
        let (mut late, mut answer) = (TcpStream::connect(address).await.unwrap(), [0; 12]);
        assert!(timeout(Duration::from_secs(1), late.read(&mut answer)).await.is_err());
        gate.add_permits(busy.len() + 1);
        assert!(timeout(Duration::from_millis(200), late.read(&mut answer)).await.is_err(), "it was closed");
        late.write_all(request).await.unwrap();
        late.read_exact(&mut answer).await.unwrap();
        assert!(answer.ends_with(b" 200"));
    }
}
