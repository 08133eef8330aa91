//! The diagnostic log, on standard error. The audit log is on standard output, and has nothing to do with it.

use std::io;
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::prelude::*;

use crate::model::rule::spelled;
use crate::report::{NonBlockingWriter, Throttle};

/// Each place in the code may log this many warnings in a window.
const BURST: u32 = 10;
const WINDOW: Duration = Duration::from_secs(10);

spelled! {
    LogLevel { Error = "error", Warn = "warn", Info = "info", Debug = "debug" }
}

spelled! {
    LogFormat { Text = "text", Json = "json" }
}

/// Starts the log, and returns its writer so that it can be drained at the end. Only Holdfast's own messages get
/// through, at any level: libraries log what they failed to decode, and pods carry secrets.
pub fn start(level: LogLevel, format: LogFormat) -> NonBlockingWriter {
    let level = match level {
        LogLevel::Error => Level::ERROR,
        LogLevel::Warn => Level::WARN,
        LogLevel::Info => Level::INFO,
        LogLevel::Debug => Level::DEBUG,
    };
    let stderr = NonBlockingWriter::new(io::stderr(), Counter::default());
    let writer = stderr.clone();
    let lines = tracing_subscriber::fmt::layer().with_target(false).with_writer(move || writer.clone());
    let lines = match format {
        LogFormat::Text => lines.boxed(),
        LogFormat::Json => lines.json().flatten_event(true).with_span_list(false).boxed(),
    };
    let filter = Targets::new().with_target("holdfast", level);
    tracing_subscriber::registry().with(lines).with(filter).with(WarningThrottle::default()).init();
    stderr
}

/// Keeps a fault that repeats with every request from flooding the log.
#[derive(Default)]
struct WarningThrottle(Throttle);

impl<S: Subscriber> Layer<S> for WarningThrottle {
    fn event_enabled(&self, event: &Event<'_>, _: Context<'_, S>) -> bool {
        let source = event.metadata();
        *source.level() != Level::WARN || (0..BURST).any(|turn| self.0.allows((source.callsite(), turn), WINDOW))
    }
}
