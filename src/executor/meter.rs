//! The executor's line to the journal: progress goes out, and orders to pause or cancel come in.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::journal::Journal;
use crate::model::{Run, State, UnitResult, locked};
use crate::rewrite::Pause;
use crate::store::Traffic;

const HEARTBEAT: Duration = Duration::from_millis(200);

pub struct Meter {
    pub cancelled: CancellationToken,
    pub pause: Arc<Pause>,
    pub rows_rewritten: Arc<AtomicU64>,
    objects_scanned: AtomicU64,
    planning: AtomicBool,
    copies: bool,
    waiting: Mutex<Option<String>>,
    traffic: Arc<Traffic>,
    /// The process's bytes read and written before this run. In a batch they are other runs' too, and say nothing.
    traffic_before: Option<(u64, u64)>,
    /// Bytes read and written by workers, or in a batch by this run's finished units.
    traffic_elsewhere: Mutex<(u64, u64)>,
}

impl Meter {
    pub fn new(traffic: Arc<Traffic>, run: &Run) -> Arc<Self> {
        let (cancelled, traffic_elsewhere, rows_rewritten, objects_scanned, planning, waiting) = Default::default();
        Arc::new(Self {
            cancelled,
            pause: Arc::new(Pause::new(run.paused)),
            traffic_elsewhere,
            copies: !run.settings.in_place,
            rows_rewritten,
            objects_scanned,
            planning,
            waiting,
            traffic_before: run.batch_id.is_none().then(|| traffic.totals()),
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

    pub fn count_unit(&self, read: u64, result: &UnitResult) {
        if self.traffic_before.is_none() && self.copies {
            self.count_elsewhere(read, result.files.iter().map(|file| file.bytes).sum());
        }
    }

    pub fn count_elsewhere(&self, read: u64, written: u64) {
        let mut totals = locked(&self.traffic_elsewhere);
        *totals = (totals.0 + read, totals.1 + written);
    }

    pub fn copy_into(&self, run: &mut Run) {
        if self.planning.load(Relaxed) {
            run.planning_stats.objects_scanned = self.objects_scanned.load(Relaxed);
        }
        let (here, elsewhere) = (self.traffic.totals(), *locked(&self.traffic_elsewhere));
        let before = self.traffic_before.unwrap_or(here);
        let stats = &mut run.migration_stats;
        (stats.bytes_read, stats.bytes_written) = (here.0 - before.0 + elsewhere.0, here.1 - before.1 + elsewhere.1);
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
                meter.pause.set(run.paused);
                if run.state == State::Cancelling {
                    meter.cancelled.cancel();
                }
            }
        }))
    }
}
