//! The parts of one replica that need no socket: its webhooks, and what they share with the controllers.

use std::sync::Arc;

use super::routes;
use crate::admission::Admission;
use crate::cluster::Cluster;
use crate::facts::Reader;
use crate::model::Config;
use crate::report::history::History;
use crate::report::{Events, Metrics, NonBlockingWriter, Report};
use crate::trash::Server;

pub struct Replica {
    pub server: Arc<Server>,
    pub admission: Arc<Admission>,
}

impl Replica {
    /// `audit` opens the stream that the audit log goes to.
    pub fn new(cluster: Cluster, config: Config, audit: impl FnOnce(&Metrics) -> NonBlockingWriter) -> Self {
        let metrics = Metrics::new(cluster.metrics());
        let events = Events::start(cluster.clone(), metrics.events_dropped.clone());
        let (audit, history) = (audit(&metrics), History::start(cluster.clone()));
        let report = Arc::new(Report { audit, events, history, metrics });
        let server = Arc::new(Server::new(Reader::new(cluster).knowing(&config), config, report));
        Self { admission: Arc::new(Admission::new(server.clone())), server }
    }

    pub fn routes(&self) -> axum::Router {
        routes::router(self.admission.clone(), self.server.report.clone())
    }
}
