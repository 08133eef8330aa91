//! Telling people: the audit log, Kubernetes Events and metrics.

mod actions;
pub mod audit;
pub mod audit_reader;
mod events;
pub mod history;
mod metrics;
mod throttle;
mod writer;

pub use self::actions::{Actor, HOLDFAST};
pub use self::events::{Event, Events};
pub use self::metrics::Metrics;
pub use self::throttle::Throttle;
pub use self::writer::NonBlockingWriter;

pub struct Report {
    pub audit: NonBlockingWriter,
    pub events: Events,
    pub history: history::History,
    pub metrics: Metrics,
}

impl Report {
    /// Writes a record to the audit log, and to the history if it belongs there.
    pub fn log(&self, record: &audit::AuditRecord) {
        let mut line = Vec::with_capacity(512);
        if serde_json::to_writer(&mut line, record).is_ok() {
            line.push(b'\n');
            if !self.audit.send(&line) {
                tracing::warn!("standard output is blocked; dropped an audit record");
            }
        }
        self.history.note_if_ending(record);
    }
}
