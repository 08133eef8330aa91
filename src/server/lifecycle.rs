//! Whether the process is alive, draining or closing.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use tokio::sync::watch;

const BEAT: Duration = Duration::from_secs(5);
const HUNG_AFTER_SECONDS: u64 = 60;

pub struct Lifecycle {
    started: Instant,
    /// When the thread that reviews last showed life, in seconds since the start.
    last_beat: AtomicU64,
    is_draining: AtomicBool,
    closing: watch::Sender<bool>,
}

impl Lifecycle {
    /// Starts a heartbeat on the runtime that it is called on.
    pub fn start() -> Arc<Self> {
        let (last_beat, is_draining, closing) = Default::default();
        let lifecycle = Arc::new(Self { started: Instant::now(), last_beat, is_draining, closing });
        let beating = lifecycle.clone();
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(BEAT).await;
                beating.last_beat.store(beating.started.elapsed().as_secs(), Ordering::Relaxed);
            }
        });
        lifecycle
    }

    pub fn is_alive(&self) -> bool {
        self.started.elapsed().as_secs() < self.last_beat.load(Ordering::Relaxed) + HUNG_AFTER_SECONDS
    }

    /// Still serving, but unready, and asking each client to connect elsewhere next time.
    pub fn drain(&self) {
        self.is_draining.store(true, Ordering::Relaxed);
    }

    pub fn is_draining(&self) -> bool {
        self.is_draining.load(Ordering::Relaxed)
    }

    /// No new requests.
    pub fn close(&self) {
        self.closing.send_replace(true);
    }

    pub async fn closing(&self) {
        let _ = self.closing.subscribe().wait_for(|is_closing| *is_closing).await;
    }
}
