//! Runs a replica or a command inside another program, against an API server which that program plays. The model in
//! `tests/model` uses it. It is no interface for users, and may change in any release.

use std::sync::LazyLock;
use std::time::Duration;

use futures::future::LocalBoxFuture;

use crate::cluster::Cluster;
pub use crate::cluster::{ApiServer, ApiServerBody as Body};
use crate::model::Config;
use crate::report::NonBlockingWriter;
use crate::{cli, controllers, server};

pub struct Replica {
    pub routes: axum::Router,
    /// They run for as long as they are polled.
    pub controllers: LocalBoxFuture<'static, ()>,
    pub metrics: Box<dyn Fn() -> String + Send>,
}

/// A replica for which the backstop counts as installed.
pub fn replica(api: ApiServer, config: &str) -> anyhow::Result<Replica> {
    static NOWHERE: LazyLock<NonBlockingWriter> =
        LazyLock::new(|| NonBlockingWriter::new(std::io::sink(), Default::default()));
    let config = Config { backstop: true, ..Config::parse(config.as_bytes()).map_err(anyhow::Error::msg)? };
    let replica =
        server::Replica::new(Cluster::over(api, "holdfast", server::API_TIMEOUT)?, config, |_| NOWHERE.clone());
    let (routes, report) = (replica.routes(), replica.server.report.clone());
    let controllers = Box::pin(async move { controllers::run(&replica.server).await });
    Ok(Replica { routes, controllers, metrics: Box::new(move || report.metrics.render()) })
}

/// Whether the command exits 0, and all that it prints.
pub async fn command(api: ApiServer, arguments: impl IntoIterator<Item = &str>) -> (bool, String) {
    match Cluster::over(api, "default", Duration::from_secs(30)) {
        Ok(cluster) => cli::run_over(cluster, arguments).await,
        Err(error) => (false, error.to_string()),
    }
}
