//! Telling people: the audit log, Kubernetes Events and metrics.

pub mod audit;
pub mod audit_reader;
mod events;
mod metrics;
mod throttle;
mod writer;

pub use self::audit::AuditLog;
pub use self::events::{Event, Events};
pub use self::metrics::Metrics;
pub use self::throttle::Throttle;
pub use self::writer::NonBlockingWriter;

pub struct Report {
    pub audit: AuditLog,
    pub events: Events,
    pub metrics: Metrics,
}
