//! The executor's line to the journal: progress goes out, and orders to pause or cancel come in.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::journal::Journal;
use crate::model::{Run, State, locked};
use crate::store::Traffic;

const HEARTBEAT: Duration = Duration::from_millis(200);

pub struct Meter {
    pub cancelled: CancellationToken,
    pub paused: Arc<AtomicBool>,
    pub rows_rewritten: Arc<AtomicU64>,
    objects_scanned: AtomicU64,
    planning: AtomicBool,
    waiting: Mutex<Option<String>>,
    traffic: Arc<Traffic>,
    /// The process's bytes read and written before this run. In a batch they are other runs' too, and say nothing.
    traffic_before: Option<(u64, u64)>,
    /// What the finished units read and wrote here.
    unit_bytes: Mutex<(u64, u64)>,
    /// What workers read and wrote.
    worker_bytes: Mutex<(u64, u64)>,
}

impl Meter {
    pub fn new(traffic: Arc<Traffic>, run: &Run) -> Arc<Self> {
        let (cancelled, unit_bytes, rows_rewritten, objects_scanned, planning, waiting) = Default::default();
        Arc::new(Self {
            cancelled,
            paused: Arc::new(run.paused.into()),
            unit_bytes,
            rows_rewritten,
            objects_scanned,
            planning,
            waiting,
            traffic_before: run.batch_id.is_none().then(|| traffic.totals()),
            worker_bytes: Mutex::default(),
            traffic,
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

    pub fn count_elsewhere(&self, read: u64, written: u64) {
        let mut totals = locked(&self.worker_bytes);
        *totals = (totals.0 + read, totals.1 + written);
    }

    pub fn count_unit(&self, read: u64, written: u64) {
        let mut bytes = locked(&self.unit_bytes);
        *bytes = (bytes.0 + read, bytes.1 + written);
    }

    pub fn copy_into(&self, run: &mut Run) {
        if self.planning.load(Relaxed) {
            run.planning_stats.objects_scanned = self.objects_scanned.load(Relaxed);
        }
        let ((read, written), elsewhere) = (self.traffic.totals(), *locked(&self.worker_bytes));
        let here =
            self.traffic_before.map_or(*locked(&self.unit_bytes), |before| (read - before.0, written - before.1));
        let stats = &mut run.migration_stats;
        (stats.bytes_read, stats.bytes_written) = (here.0 + elsewhere.0, here.1 + elsewhere.1);
        stats.rows_rewritten = self.rows_rewritten.load(Relaxed);
        let paused = run.paused.then(|| "paused until it is resumed".to_owned());
        let waiting = paused.or_else(|| locked(&self.waiting).clone()).or_else(|| self.traffic.waiting());
        // A wait can be over before anyone looks, so its beginning is noted too.
        if let Some(reason) = waiting.as_ref().filter(|_| run.waiting.is_none()) {
            run.note(reason);
        }
        run.waiting = waiting;
    }

    pub fn keep_journal_current(self: &Arc<Self>, journal: Arc<Journal>, id: String) -> AbortOnDropHandle<()> {
        let meter = self.clone();
        AbortOnDropHandle::new(tokio::spawn(async move {
            loop {
                tokio::time::sleep(HEARTBEAT).await;
                let beat = |run: &mut Run| {
                    if run.state.has_executor() {
                        meter.copy_into(run);
                    }
                    Ok(())
                };
                // A journal that cannot be written fails the run at its next real step, with the cause.
                let Ok(run) = journal.update(&id, beat) else { continue };
                meter.paused.store(run.paused, Relaxed);
                if run.state == State::Cancelling {
                    meter.cancelled.cancel();
                }
            }
        }))
    }
}
