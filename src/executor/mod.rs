//! Executes runs, in a detached process or in the caller's.
//!
//! [`begin`] records a run in the journal and returns it as a [`LockedRun`]. [`execute`] takes it through planning, the
//! queue and the copy, with the catalogs and the journal of a [`Session`]. A `TaskDispatcher` sends the units to local
//! threads or to Spark, and a `Committer` commits the results under the run's [`WriterFence`]. A load commits once,
//! through a `LoadTransaction`. Meanwhile a `RunMonitor` writes progress to the journal and reads requests to pause or
//! cancel. A [`RunBatch`] executes many runs in one process. A verify, a compaction and an expiry have no plan, and
//! end with a result.

mod account;
mod amend;
mod batch;
pub mod begin;
mod cleanup;
mod committer;
mod copy;
mod dispatcher;
mod feed;
mod fence;
mod load;
mod load_commit;
mod load_format;
mod load_plan;
mod load_watch;
mod maintain;
mod monitor;
mod notify;
mod outcomes;
mod planning;
mod process;
mod readers;
mod reports;
mod schedule;
mod session;
mod shutdown;
mod spark;
mod summary;
mod value_check;
mod verify;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

pub use amend::AmendmentPlan;
use batch::BatchResources;
pub use batch::{RunBatch, RunCallback, TABLES_AT_ONCE};
pub use cleanup::gc_set_by;
pub use fence::WriterFence;
use monitor::RunMonitor;
use planning::PlanningOutcome;
pub use planning::{record_plan, stored_scan};
pub use process::{adopt_lock, detach, detach_batch, log_file, open_log};
pub use schedule::{keep_syncing, keep_syncing_all};
pub use session::Session;
pub use summary::end_schedule;

use crate::cluster::SparkCluster;
use crate::config::{ResourceBudget, peak_memory};
use crate::error::{Error, Result};
use crate::format::parquet::FooterReader;
use crate::journal::FileLock;
use crate::model::{Operation, Run, RunFailure, RunState, TableName};

/// A run that is ready for an executor, with the file lock by which other processes tell that the executor is alive.
pub struct LockedRun {
    pub run: Run,
    pub lock: FileLock,
}

/// The state of one run while a process executes it.
struct Execution {
    session: Arc<Session>,
    id: String,
    budget: ResourceBudget,
    footers: Arc<FooterReader>,
    monitor: Arc<RunMonitor>,
    /// The resources of the run's batch. `None` if the run has the process to itself.
    shared: Option<Arc<BatchResources>>,
    /// The cluster that reads footers and rewrites units. `None` if this process does that.
    cluster: Option<Arc<SparkCluster>>,
}

/// The state in which the executor leaves a run.
enum RunOutcome {
    Review,
    Succeeded,
    Cancelled,
    Failed(RunFailure),
}

/// Returns once the run has ended or is waiting for review. A failed run is `Ok`: an error means that the journal could
/// not be updated.
pub async fn execute(session: &Arc<Session>, locked_run: LockedRun) -> Result<Run> {
    let run = execute_run(session, &locked_run.run, None).await;
    drop(locked_run.lock);
    notify::if_needed(session, run?).await
}

#[tracing::instrument(name = "run", skip_all, fields(id = begun.id, operation = %begun.operation, table = begun.subject()))]
async fn execute_run(session: &Arc<Session>, begun: &Run, shared: Option<Arc<BatchResources>>) -> Result<Run> {
    shutdown::handle_sigterm();
    let id = begun.id.clone();
    let journal = &session.journal;
    let (budget, cache_bytes) = match &shared {
        Some(shared) => (shared.budget, shared.memory_for_cached_objects()),
        None => {
            let limits = begun.limits.or(session.config.limits());
            session.limiter.limit_bandwidth(limits.max_bandwidth);
            let budget = ResourceBudget::new(limits);
            (budget, budget.memory / 2)
        }
    };
    let copies_next = begun.operation != Operation::Plan
        && !begun.operation.is_check_or_maintenance()
        && !begun.review
        && !begun.settings.in_place;
    let footers = Arc::new(FooterReader::with_cache(if copies_next { cache_bytes } else { 0 }));
    let monitor = RunMonitor::new(session.limiter.clone(), begun);
    let outages = session
        .limiter
        .tolerate_outages(std::time::Duration::from_secs(session.config.outage_timeout_seconds), &monitor.cancelled);
    let cluster = spark::cluster_of(session, begun, &monitor)?;
    let execution = Execution { monitor, session: session.clone(), id: id.clone(), budget, footers, shared, cluster };

    let heartbeat = execution.monitor.start_heartbeat(journal.clone(), id.clone());
    let phases = futures::FutureExt::catch_unwind(std::panic::AssertUnwindSafe(Box::pin(execution.run_phases())));
    let outcome = phases.await.unwrap_or_else(|_| {
        Err(Error::internal("hiberg hit an internal error").hint("See the run's log, and report it."))
    });
    if let Ok(RunOutcome::Failed(failure)) = &outcome {
        tracing::error!(code = %failure.code, error = failure.detail, "run failed");
    }
    let outcome = outcome.unwrap_or_else(|error| {
        tracing::error!(kind = %error.kind, error = error.message, source = error.source_chain(), "run failed");
        RunOutcome::Failed(error.into())
    });
    execution.stop_spark().await;
    drop((heartbeat, outages));

    let peak_memory = peak_memory();
    let conclude = |run: &mut Run| {
        execution.monitor.copy_into(run);
        run.peak_memory_bytes = run.peak_memory_bytes.max(peak_memory);
        match &outcome {
            RunOutcome::Review => run.enter_review(),
            RunOutcome::Cancelled => {
                if shutdown::SHUTDOWN.is_cancelled() {
                    run.note("the executor received SIGTERM");
                }
                run.end(RunState::Cancelled, None)
            }
            RunOutcome::Succeeded => run.end(RunState::Succeeded, None),
            RunOutcome::Failed(failure) => run.end(RunState::Failed, Some(failure.clone())),
        }
    };
    // The reports are published first, so that they exist by the time another process sees the run end.
    let mut concluded = journal.run(&id)?;
    conclude(&mut concluded);
    let stats = &concluded.migration_stats;
    let failure = concluded.failure_reason.as_ref().map(|failure| tracing::field::display(failure.code));
    tracing::info!(state = %concluded.state, failure, objects = stats.objects_migrated, rows = stats.rows_migrated, "run stopped");
    if !execution.monitor.is_recorded.load(Relaxed) {
        summary::record_run(session, &concluded, None).await;
    }
    let publish_error = reports::publish(session, &concluded).await.err();
    journal.update(&id, |run| {
        conclude(run);
        run.warnings.extend(publish_error.map(|error| format!("the reports were not copied: {error}")));
        Ok(())
    })
}

impl Execution {
    async fn run_phases(&self) -> Result<RunOutcome> {
        let run = self.session.journal.update(&self.id, |run| {
            run.executor_pid = Some(std::process::id());
            if !run.approved && !run.operation.is_check_or_maintenance() {
                run.enter(RunState::Planning);
            }
            Ok(())
        })?;
        if let Ok(subject) = TableName::parse(&run.subject(), "") {
            self.session.identify(&subject.catalog).await?;
            self.session.journal.assign_account(&self.id, &run.subject())?;
        }
        if run.operation.is_check_or_maintenance() {
            return self.check_or_maintain(&run).await;
        }
        let (run, planned) = if run.approved {
            (self.enter(RunState::Queued)?, None)
        } else {
            tracing::info!(phase = %RunState::Planning, "entering phase");
            match self.monitor.cancelled.run_until_cancelled(self.plan(&run)).await.transpose()? {
                None => return Ok(RunOutcome::Cancelled),
                Some(PlanningOutcome::Stopped(outcome)) => return Ok(outcome),
                Some(PlanningOutcome::Approved(approved)) => {
                    tracing::info!(phase = %RunState::Queued, "entering phase");
                    let (run, scan, plan) = *approved;
                    let planned = (!run.operation.is_load()).then_some((scan, plan));
                    (run, planned)
                }
            }
        };
        let Some(turn) = self.monitor.cancelled.run_until_cancelled(self.wait_for_turn(&run)).await.transpose()? else {
            return Ok(RunOutcome::Cancelled);
        };
        let run = self.enter(RunState::Migrating)?;
        let outcome = match (&run.destination, run.operation.load()) {
            _ if run.state == RunState::Cancelling => Ok(RunOutcome::Cancelled),
            (Some(name), Some(load)) => self.load(&run, name, load).await,
            _ => self.copy(&run, planned).await,
        };
        drop(turn);
        outcome
    }

    fn enter(&self, state: RunState) -> Result<Run> {
        tracing::info!(phase = %state, "entering phase");
        self.session.journal.update(&self.id, |run| {
            run.enter(state);
            Ok(())
        })
    }

    /// Waits for a `max-runs` slot and, in a batch, for memory. The caller must hold the result during the copy.
    async fn wait_for_turn(&self, run: &Run) -> Result<(Option<FileLock>, Option<tokio::sync::SemaphorePermit<'_>>)> {
        let Some(shared) = &self.shared else { return Ok((Some(self.wait_for_slot().await?), None)) };
        shared.slot.get_or_try_init(|| self.wait_for_slot()).await?;
        Ok((None, self.wait_for_batch_memory(run).await?))
    }

    async fn wait_for_batch_memory(&self, run: &Run) -> Result<Option<tokio::sync::SemaphorePermit<'_>>> {
        let Some(shared) = &self.shared else { return Ok(None) };
        self.monitor
            .set_waiting(Some("other tables of its batch are using the memory: it starts when they end".into()));
        let memory = shared.memory_kib.acquire_many((shared.memory_for(run) >> 10) as u32).await?;
        self.monitor.set_waiting(None);
        Ok(Some(memory))
    }

    async fn wait_for_slot(&self) -> Result<FileLock> {
        let slots = self.session.config.max_runs.get();
        loop {
            let slot = self.session.journal.free_slot(slots)?;
            self.monitor
                .set_waiting(slot.is_none().then(|| format!("max-runs is {slots}: it starts when another run ends")));
            match slot {
                Some(slot) => return Ok(slot),
                None => tokio::time::sleep(Duration::from_millis(200)).await,
            }
        }
    }

    fn warn(&self, warning: String) -> Result<()> {
        tracing::warn!("{warning}");
        let warn = |run: &mut Run| {
            run.note(&warning);
            run.warnings.push(warning);
            Ok(())
        };
        self.session.journal.update(&self.id, warn).map(drop)
    }
}
