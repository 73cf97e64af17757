//! Walks one run through its states, in a process of its own or in the caller's.

pub mod begin;
mod claim;
mod committer;
mod copy;
mod crew;
mod host;
mod load;
mod load_commit;
mod meter;
mod planning;
mod process;
mod reports;
mod spark;
mod tidy;
mod watch;

use std::sync::Arc;
use std::time::Duration;

pub use claim::Claim;
pub use host::Host;
use meter::Meter;
pub use planning::{record_judgement, survey_of};
pub use process::{adopt_lock, detach};
pub use watch::keep_syncing;

use crate::cluster::Cluster;
use crate::config::{Budget, peak_memory};
use crate::error::Result;
use crate::footer::Footers;
use crate::journal::Lock;
use crate::model::{Failure, Run, RunType, State};

/// A run that is ready for an executor, and the lock by which others will know that the executor lives.
pub struct Begun {
    pub run: Run,
    pub lock: Lock,
}

/// One run, while it has a process.
struct Execution {
    host: Arc<Host>,
    id: String,
    budget: Budget,
    footers: Arc<Footers>,
    meter: Arc<Meter>,
    /// Where footers are read and units rewritten, if not here.
    cluster: Option<Arc<Cluster>>,
}

/// Where a run's process leaves it.
enum Ending {
    Review,
    Succeeded,
    Cancelled,
    Failed(Failure),
}

/// Returns once the run has ended or waits for review. An error means that not even its failure could be journalled.
pub async fn execute(host: &Arc<Host>, begun: Begun) -> Result<Run> {
    let (id, journal) = (begun.run.migration_id.clone(), &host.journal);
    let limits = begun.run.limits.or(host.config.limits());
    let budget = Budget::new(limits);
    host.traffic.limit_bandwidth(limits.max_bandwidth);
    let goes_on = begun.run.run_type != RunType::Plan && !begun.run.review && !begun.run.settings.in_place;
    let footers = Arc::new(Footers::holding_up_to(if goes_on { budget.memory / 2 } else { 0 }));
    let meter = Meter::new(host.traffic.clone());
    let cluster = spark::cluster_of(host, &begun.run, &meter)?;
    let execution = Execution { meter, host: host.clone(), id: id.clone(), budget, footers, cluster };

    let heartbeat = execution.meter.keep_journal_current(journal.clone(), id.clone());
    let walk = futures::FutureExt::catch_unwind(std::panic::AssertUnwindSafe(Box::pin(execution.walk())));
    let ending = walk.await.unwrap_or_else(|_| {
        Err(crate::error::Error::internal("hiberg hit a fault of its own").hint("See the run's log, and report it."))
    });
    let ending = ending.unwrap_or_else(|error| Ending::Failed(error.into()));
    execution.stop_spark().await;
    drop(heartbeat);

    let conclude = |run: &mut Run| {
        execution.meter.copy_into(run);
        run.peak_memory_bytes = run.peak_memory_bytes.max(peak_memory());
        match &ending {
            Ending::Review if run.state != State::Cancelling => {
                (run.state, run.executor_pid, run.waiting) = (State::PendingReview, None, None);
                run.note("waiting for review");
            }
            Ending::Review | Ending::Cancelled => run.end(State::Cancelled, None),
            Ending::Succeeded => run.end(State::Succeeded, None),
            Ending::Failed(failure) => run.end(State::Failed, Some(failure.clone())),
        }
    };
    // The reports go out first, so that whoever sees the run end finds them.
    let mut concluded = journal.run(&id)?;
    conclude(&mut concluded);
    let unpublished = reports::publish(host, &concluded).await.err();
    let run = journal.update(&id, |run| {
        conclude(run);
        run.warnings.extend(unpublished.map(|error| format!("the reports were not copied: {error}")));
        Ok(())
    });
    drop(begun.lock);
    run
}

impl Execution {
    async fn walk(&self) -> Result<Ending> {
        let run = self.host.journal.update(&self.id, |run| {
            run.executor_pid = Some(std::process::id());
            Ok(())
        })?;
        if !run.approved {
            self.enter(State::Planning)?;
            match self.meter.cancelled.run_until_cancelled(self.plan(&run)).await {
                None => return Ok(Ending::Cancelled),
                Some(planned) => {
                    if let Some(ending) = planned? {
                        return Ok(ending);
                    }
                }
            }
        }
        self.enter(State::Queued)?;
        let Some(slot) = self.meter.cancelled.run_until_cancelled(self.wait_for_slot()).await.transpose()? else {
            return Ok(Ending::Cancelled);
        };
        let run = self.enter(State::Migrating)?;
        let ending = match (&run.destination, &run.settings.load) {
            _ if run.state == State::Cancelling => Ok(Ending::Cancelled),
            (Some(name), Some(load)) => self.load(&run, name, load).await,
            _ => self.copy(&run).await,
        };
        drop(slot);
        ending
    }

    /// A run that is being cancelled stays so.
    fn enter(&self, state: State) -> Result<Run> {
        self.host.journal.update(&self.id, |run| {
            if run.state != State::Cancelling && run.state != state {
                run.state = state;
                run.copy_started_at = (state == State::Migrating).then(chrono::Utc::now);
                run.note(state.to_string());
            }
            Ok(())
        })
    }

    async fn wait_for_slot(&self) -> Result<Lock> {
        let slots = self.host.config.max_runs.get();
        loop {
            let slot = self.host.journal.free_slot(slots)?;
            self.meter
                .set_waiting(slot.is_none().then(|| format!("max-runs is {slots}: it starts when another run ends")));
            match slot {
                Some(slot) => return Ok(slot),
                None => tokio::time::sleep(Duration::from_millis(200)).await,
            }
        }
    }

    fn warn(&self, warning: String) -> Result<()> {
        let warn = |run: &mut Run| {
            run.note(&warning);
            run.warnings.push(warning);
            Ok(())
        };
        self.host.journal.update(&self.id, warn).map(drop)
    }
}
