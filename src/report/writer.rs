//! Writes lines to a stream that may block, without ever blocking the writer's caller.

use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use prometheus_client::metrics::counter::Counter;

/// How much may wait to be written: about 10,000 audit records.
const BACKLOG_BYTES: usize = 4 << 20;
/// The pause after each write. Under load, one system call and one wake-up then serve many lines.
const GATHER: Duration = Duration::from_millis(20);

#[derive(Clone)]
pub struct NonBlockingWriter(Arc<Shared>);

struct Shared {
    backlog: Mutex<Backlog>,
    changed: Condvar,
    lost: Counter,
}

#[derive(Default)]
struct Backlog {
    bytes: Vec<u8>,
    is_writing: bool,
}

impl NonBlockingWriter {
    /// Starts a thread that writes to `stream`. `lost` counts lines that find the backlog full or the stream broken.
    pub fn new(stream: impl Write + Send + 'static, lost: Counter) -> Self {
        let shared = Arc::new(Shared { backlog: Mutex::default(), changed: Condvar::new(), lost });
        let writer = shared.clone();
        std::thread::spawn(move || writer.write_forever(stream));
        Self(shared)
    }

    /// Queues a line, which ends in a newline. Returns false if the backlog is full.
    pub fn send(&self, line: &[u8]) -> bool {
        let mut backlog = self.0.backlog.lock();
        if backlog.bytes.len() + line.len() > BACKLOG_BYTES {
            self.0.lost.inc();
            return false;
        }
        backlog.bytes.extend_from_slice(line);
        if !std::mem::replace(&mut backlog.is_writing, true) {
            self.0.changed.notify_all();
        }
        true
    }

    /// Waits, for at most `patience`, until everything is written.
    pub fn drain(&self, patience: Duration) {
        self.0.changed.wait_while_for(&mut self.0.backlog.lock(), |backlog| backlog.is_writing, patience);
    }
}

impl Shared {
    fn write_forever(&self, mut stream: impl Write) {
        loop {
            let mut backlog = self.backlog.lock();
            while backlog.bytes.is_empty() {
                backlog.is_writing = false;
                self.changed.notify_all();
                self.changed.wait(&mut backlog);
            }
            let lines = std::mem::take(&mut backlog.bytes);
            drop(backlog);
            if stream.write_all(&lines).and_then(|()| stream.flush()).is_err() {
                self.lost.inc_by(lines.iter().filter(|byte| **byte == b'\n').count() as u64);
            }
            std::thread::sleep(GATHER);
        }
    }
}

/// Lets `tracing` use it, which writes each line in one piece.
impl Write for NonBlockingWriter {
    fn write(&mut self, line: &[u8]) -> std::io::Result<usize> {
        self.send(line);
        Ok(line.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}
