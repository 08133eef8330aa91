//! Telling people: the audit log, Kubernetes Events and metrics.

mod actions;
pub mod audit;
pub mod audit_reader;
mod events;
pub mod history;
mod metrics;
mod throttle;
mod writer;

pub use self::actions::{Actor, HOLDFAST, event_reason};
pub use self::audit::AuditLog;
pub use self::events::{Event, Events};
pub use self::metrics::Metrics;
pub use self::throttle::Throttle;
pub use self::writer::NonBlockingWriter;

pub struct Report {
    pub audit: AuditLog,
    pub events: Events,
    pub history: history::History,
    pub metrics: Metrics,
}

impl Report {
    /// Writes a record about a disk to the audit log, and to the history if it belongs there.
    pub fn log(&self, record: &audit::AuditRecord) {
        self.audit.write(record);
        self.history.note_if_ending(record);
    }
}
