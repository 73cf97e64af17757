//! The switch that holds back new work while a run is paused.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// A shared flag. While it is set, the copy pool admits no new read batches.
#[derive(Default)]
pub struct PauseSwitch(AtomicBool);

impl PauseSwitch {
    pub fn new(is_paused: bool) -> Self {
        Self(is_paused.into())
    }

    pub fn set(&self, is_paused: bool) {
        self.0.store(is_paused, Relaxed);
    }

    pub async fn wait_until_resumed(&self) {
        if self.0.load(Relaxed) {
            tracing::info!("waiting for the run to be resumed");
        }
        while self.0.load(Relaxed) {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }
}
