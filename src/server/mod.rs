//! `holdfast serve`: wires everything together, runs until told to stop, and then finishes its work.

mod admin;
mod authority;
mod body;
mod diagnostics;
mod lifecycle;
mod listener;
mod options;
mod replica;
mod routes;
mod self_managed;
mod tls;
mod tls_files;

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::FutureExt;
use prometheus_client::metrics::gauge::Gauge;
use tokio::net::TcpSocket;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{sleep, timeout};

use self::lifecycle::Lifecycle;
pub use self::options::Options;
pub use self::replica::Replica;
use self::tls::Tls;
use self::tls_files::TlsFiles;
use crate::cluster::{Change, ClientKind, Cluster, Credentials, Mirror, Query};
use crate::controllers;
use crate::model::{Kind, PartialObject};
use crate::report::{Metrics, NonBlockingWriter};
use crate::trash::Server;

/// The deadline of a call outside a review. For a list, it is per page.
pub const API_TIMEOUT: Duration = Duration::from_secs(15);
/// How long a stopping replica waits for its reviews: longer than any may take.
const FINISH_REVIEWS: Duration = Duration::from_secs(31);
const FINISH_WRITES: Duration = Duration::from_secs(3);
const FLUSH: Duration = Duration::from_secs(1);

/// Runs the server until it is told to stop. It expects a runtime with one thread: a review is a few microseconds
/// of work between two waits, and handing that between threads would cost more than the work.
pub async fn serve(options: Options, credentials: &Credentials) -> Result<()> {
    let (config, tls) = (options.config()?, Arc::new(Tls::new().context("cannot set up TLS")?));
    let files = TlsFiles::load(tls.clone(), &options)?;
    let cluster = Cluster::connect(credentials, ClientKind::Server, API_TIMEOUT)?;
    let (webhook_socket, admin_socket) = (bind(options.listen)?, bind(options.admin_listen)?);
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);

    let diagnostics = diagnostics::start(options.log_level, options.log_format);
    let audit = |metrics: &Metrics| NonBlockingWriter::new(io::stdout(), metrics.audit_lost.clone());
    let replica = Replica::new(cluster.clone(), config, audit);
    let (Replica { server, admission }, report) = (&replica, &replica.server.report);
    let lifecycle = Lifecycle::start();

    tracing::info!(
        version = env!("CARGO_PKG_VERSION"),
        mode = %server.config.mode,
        listen = %webhook_socket.local_addr()?,
        admin = %admin_socket.local_addr()?,
        "serving"
    );
    admin::start(admin_socket, lifecycle.clone(), tls.clone(), report.clone())?;
    let webhook = tokio::spawn(listener::serve(webhook_socket, Some(tls.clone()), replica.routes(), lifecycle.clone()));
    tokio::spawn(files.reload_for_ever());
    tokio::spawn(follow_registration(cluster.clone(), options.webhook_name.clone(), report.metrics.registered.clone()));
    if options.tls_cert.is_none() {
        tokio::spawn(self_managed::run(options.clone(), cluster, tls));
    }

    tokio::select! {
        () = Box::pin(run_controllers(server)) => {}
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    tracing::info!("stopping");
    // The API server goes on sending reviews until it learns that this replica is unready.
    lifecycle.drain();
    sleep(options.shutdown_delay).await;
    lifecycle.close();
    if !matches!(timeout(FINISH_REVIEWS, webhook).await, Ok(Ok(Ok(())))) {
        tracing::warn!("not every review was finished");
    }
    if timeout(FINISH_WRITES, async { tokio::join!(admission.finish(), report.events.finish()) }).await.is_err() {
        tracing::warn!("not every annotation, keep and Event was written");
    }
    report.audit.drain(FLUSH);
    diagnostics.drain(FLUSH);
    Ok(())
}

/// Keeps the gauge at 1 while the validating webhook configuration exists.
async fn follow_registration(cluster: Cluster, name: String, gauge: Gauge) {
    let query = Query::new(Kind::ValidatingWebhooks, "").fields(format!("metadata.name={name}")).metadata_only();
    let see = |change: Change<PartialObject, ()>| _ = gauge.set(change.now.is_some().into());
    cluster.follow(&Mirror::new(query), |_| Some(()), see).await
}

/// Runs the controllers, and starts them again after a panic. Every replica reads the same objects, so otherwise one
/// bad object could stop them all.
async fn run_controllers(server: &Server) {
    loop {
        let _ = AssertUnwindSafe(controllers::run(server)).catch_unwind().await;
        tracing::error!("the repair loop stopped; it starts again in a minute");
        sleep(Duration::from_secs(60)).await;
    }
}

/// Opens a listening socket. `[::]` means every address, also on a node that has no IPv6.
fn bind(address: SocketAddr) -> Result<TcpListener> {
    let open = || {
        let (socket, address) = match address.is_ipv6().then(TcpSocket::new_v6) {
            None => (TcpSocket::new_v4()?, address),
            Some(Err(_)) if address.ip().is_unspecified() => (TcpSocket::new_v4()?, ([0; 4], address.port()).into()),
            Some(socket) => (socket?, address),
        };
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(1024)?.into_std()
    };
    open().with_context(|| format!("cannot listen on {address}"))
}
