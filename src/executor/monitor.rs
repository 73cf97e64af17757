//! Writes a run's progress to the journal, and reads requests to pause or cancel from it.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::shutdown::SHUTDOWN;
use crate::copy::PauseSwitch;
use crate::journal::Journal;
use crate::model::{Run, RunState, UnitResult, locked};
use crate::store::RateLimiter;
use crate::verify::VerifyProgress;

const HEARTBEAT: Duration = Duration::from_millis(200);

/// A run's progress counters and its pause and cancel signals, which a heartbeat task syncs with the journal.
pub struct RunMonitor {
    pub cancelled: CancellationToken,
    pub pause: Arc<PauseSwitch>,
    pub rows_rewritten: Arc<AtomicU64>,
    objects_scanned: AtomicU64,
    pub rows_checked: Arc<AtomicU64>,
    /// The rows of the value check that is under way, or 0.
    pub rows_to_check: AtomicU64,
    pub verify: Arc<VerifyProgress>,
    /// Whether the table's properties have the run's outcome already.
    pub is_recorded: AtomicBool,
    planning: AtomicBool,
    copies: bool,
    waiting: Mutex<Option<String>>,
    limiter: Arc<RateLimiter>,
    /// The bytes that the process had read and written before this run. `None` in a batch, where the process's totals
    /// include other runs.
    bytes_before: Option<(u64, u64)>,
    /// Bytes read and written that are not taken from those totals: by workers, or by this run's units in a batch.
    extra_bytes: Mutex<(u64, u64)>,
}

impl RunMonitor {
    pub fn new(limiter: Arc<RateLimiter>, run: &Run) -> Arc<Self> {
        Arc::new(Self {
            cancelled: SHUTDOWN.child_token(),
            verify: Default::default(),
            is_recorded: Default::default(),
            pause: Arc::new(PauseSwitch::new(run.paused)),
            extra_bytes: Default::default(),
            copies: !run.settings.in_place,
            rows_rewritten: Default::default(),
            objects_scanned: Default::default(),
            rows_checked: Default::default(),
            rows_to_check: Default::default(),
            planning: Default::default(),
            waiting: Default::default(),
            bytes_before: run.batch_id.is_none().then(|| limiter.totals()),
            limiter,
        })
    }

    /// Returns the counter of scanned objects.
    pub fn begin_planning(&self) -> &AtomicU64 {
        self.planning.store(true, Relaxed);
        &self.objects_scanned
    }

    pub fn end_planning(&self) {
        self.planning.store(false, Relaxed);
    }

    pub fn set_waiting(&self, reason: Option<String>) {
        *locked(&self.waiting) = reason;
    }

    pub fn count_unit(&self, read: u64, result: &UnitResult) {
        if self.bytes_before.is_none() && self.copies {
            self.add_bytes(read, result.files.iter().map(|file| file.bytes).sum());
        }
    }

    pub fn add_bytes(&self, read: u64, written: u64) {
        let mut totals = locked(&self.extra_bytes);
        *totals = (totals.0 + read, totals.1 + written);
    }

    pub fn copy_into(&self, run: &mut Run) {
        if self.planning.load(Relaxed) {
            run.planning_stats.objects_scanned = self.objects_scanned.load(Relaxed);
        }
        let percent = (self.rows_checked.load(Relaxed) * 100).checked_div(self.rows_to_check.load(Relaxed));
        run.value_check_percent = percent.map(|percent| percent.min(100) as u8);
        run.verify_progress =
            (self.verify.done.load(Relaxed) as f64 / self.verify.total.load(Relaxed).max(1) as f64).min(1.0);
        let here = self.limiter.totals();
        let elsewhere = *locked(&self.extra_bytes);
        let before = self.bytes_before.unwrap_or(here);
        let stats = &mut run.migration_stats;
        stats.bytes_read = here.0 - before.0 + elsewhere.0;
        stats.bytes_written = here.1 - before.1 + elsewhere.1;
        stats.rows_rewritten = self.rows_rewritten.load(Relaxed);
        let paused = run.paused.then(|| "paused until it is resumed".to_owned());
        let waiting = paused.or_else(|| locked(&self.waiting).clone()).or_else(|| self.limiter.waiting());
        // A wait may end before anyone checks the status, so its start is also added to the run's events.
        if let Some(reason) = waiting.as_ref().filter(|_| run.waiting.is_none()) {
            run.note(reason);
        }
        run.waiting = waiting;
    }

    pub fn start_heartbeat(self: &Arc<Self>, journal: Arc<Journal>, id: String) -> AbortOnDropHandle<()> {
        let monitor = self.clone();
        AbortOnDropHandle::new(tokio::spawn(async move {
            loop {
                tokio::time::sleep(HEARTBEAT).await;
                let beat = |run: &mut Run| {
                    if run.state.has_executor() {
                        monitor.copy_into(run);
                    }
                    Ok(())
                };
                // The error is ignored here. If the journal cannot be written, the run's next step fails and reports
                // why.
                let Ok(run) = journal.update(&id, beat) else { continue };
                monitor.pause.set(run.paused);
                if run.state == RunState::Cancelling && !monitor.cancelled.is_cancelled() {
                    monitor.cancelled.cancel();
                    tracing::info!(run = id, "the run was asked to cancel");
                }
            }
        }))
    }
}
