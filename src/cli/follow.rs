//! Hands a run to an executor, and follows it through the journal.

use std::io::IsTerminal;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::Args;

use super::progress::{progress_bar, progress_text};
use super::{output, summary};
use crate::error::{Error, Result};
use crate::executor::{self, LockedRun, RunBatch};
use crate::model::text::printable;
use crate::model::{Run, RunResult};
use crate::service::Service;

#[derive(Args)]
pub struct LaunchFlags {
    /// Return at once, without following the run
    #[arg(long)]
    pub detach: bool,
    /// Do the work in this process, for containers and for hosts that end a user's processes at logout
    #[arg(long, conflicts_with = "detach")]
    pub foreground: bool,
    /// Print the run as JSON
    #[arg(long)]
    pub json: bool,
}

impl LaunchFlags {
    pub fn in_foreground(json: bool) -> Self {
        Self { detach: false, foreground: true, json }
    }

    pub async fn run(self, service: &Service, locked_run: LockedRun, schedule: Option<&str>) -> Result<ExitCode> {
        warn_if_on_nfs(service);
        let run = match (self.foreground, schedule) {
            (true, Some(schedule)) => {
                let report = |outcome: Result<&Run, &Error>| {
                    if let Err(error) =
                        outcome.map_err(Error::clone).and_then(|run| summary::print(service, run, self.json))
                    {
                        output::error(&error);
                    }
                };
                return Ok(exit_code(&service.executors().execute_schedule(locked_run, schedule, report).await?));
            }
            _ => launch_run(service, &self, locked_run, schedule).await?,
        };
        summary::print(service, &run, self.json).map(|()| exit_code(&run))
    }
}

pub fn warn_if_on_nfs(service: &Service) {
    let home = service.home();
    if home.state_is_on_nfs() {
        output::note(format!(
            "warning: {} is on NFS, where the journal and its locks are not safe. Set HIBERG_HOME to a local disk.",
            home.state.display()
        ));
    }
}

/// Executes the run here or in a detached executor, and follows it unless `--detach` is given. Returns its latest
/// state.
pub async fn launch_run(
    service: &Service,
    launch: &LaunchFlags,
    locked_run: LockedRun,
    schedule: Option<&str>,
) -> Result<Run> {
    if launch.foreground {
        return Ok(with_confirmed_outcome(service, in_foreground(service, locked_run).await?).await);
    }
    super::mfa::ask_ahead(service, locked_run.run.catalogs_with_logins()).await;
    let id = locked_run.run.id.clone();
    let log = super::log_relay::LogRelay::open(service, &id);
    service.executors().detach(locked_run, schedule)?;
    if launch.detach {
        return service.runs().get(&id);
    }
    let notice =
        format!("The run goes on in the background. `hiberg status {id}` shows it, and `hiberg cancel {id}` stops it.");
    let run = with_interrupt_notice(log.during(wait_for_run(service, &id)), &notice).await?;
    Ok(with_confirmed_outcome(service, run).await)
}

/// Prints `notice` if Ctrl-C ends this process while it follows a detached executor.
pub async fn with_interrupt_notice<T>(following: impl Future<Output = T>, notice: &str) -> T {
    let following = std::pin::pin!(following);
    // SAFETY: with a null new action, sigaction only reads the current one into memory that this function owns.
    let is_ignored = unsafe {
        let mut current: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGINT, std::ptr::null(), &raw mut current) == 0 && current.sa_sigaction == libc::SIG_IGN
    };
    if is_ignored {
        return following.await;
    }
    tokio::select! {
    outcome = following => outcome,
    Ok(()) = tokio::signal::ctrl_c() => {
    output::note(format!("\n{notice}"));
    // A shell breaks out of its own loop only if the command is killed by the signal.
    // SAFETY: neither call touches memory.
    unsafe {
    libc::signal(libc::SIGINT, libc::SIG_DFL);
    libc::raise(libc::SIGINT);
    }
    std::process::exit(130)
    }
    }
}

/// If the run is a load that may have committed without the journal recording it, checks the table and returns the
/// corrected run.
pub async fn with_confirmed_outcome(service: &Service, run: Run) -> Run {
    service.loads().confirm_outcome(run.clone()).await.unwrap_or_else(|error| {
        output::note(format!("warning: could not check the table to see whether this load was committed: {error}"));
        run
    })
}

pub fn exit_code(run: &Run) -> ExitCode {
    if run.is_failed_or_cancelled() { ExitCode::FAILURE } else { ExitCode::SUCCESS }
}

pub async fn in_foreground(service: &Service, locked_run: LockedRun) -> Result<Run> {
    let id = locked_run.run.id.clone();
    let (run, _) = tokio::join!(service.executors().execute(locked_run), wait_for_run(service, &id));
    run
}

/// Executes a verify, a compaction or an expiry here, and returns its result. With `detach` it hands the run to an
/// executor, prints it, and returns `None`.
pub async fn result_of(
    service: &Service,
    locked_run: LockedRun,
    detach: bool,
    json: bool,
) -> Result<Option<RunResult>> {
    let run = launch_run(service, &LaunchFlags { detach, foreground: !detach, json }, locked_run, None).await?;
    if detach {
        return summary::print(service, &run, json).map(|()| None);
    }
    run.spark_application.iter().for_each(|application| output::note(format!("Spark started {application}")));
    service.runs().result(&run).map(Some)
}

/// The pause grows with the time since `began`, so a short run's end is seen at once and a long run is polled seldom.
pub async fn sleep_before_polling(began: Instant) {
    tokio::time::sleep((began.elapsed() / 150).clamp(Duration::from_millis(5), Duration::from_millis(250))).await
}

/// Returns once the run has ended or waits for review.
pub async fn wait_for_run(service: &Service, id: &str) -> Result<Run> {
    let bar = progress_bar();
    let began = Instant::now();
    let mut last_wait = None;
    loop {
        let run = service.runs().get(id)?;
        if !run.state.has_executor() {
            bar.finish_and_clear();
            return Ok(run);
        }
        bar.set_prefix(run.state.to_string());
        bar.set_message(printable(&progress_text(&run)).into_owned());
        bar.set_position((run.progress() * 1000.0) as u64);
        // Without a terminal there is no progress bar, so print the reason for waiting whenever it changes.
        let wait = run.waiting.as_deref().and_then(|reason| reason.split(',').next()).map(str::to_owned);
        if let Some(reason) =
            wait.filter(|reason| !std::io::stderr().is_terminal() && last_wait.as_ref() != Some(reason))
        {
            output::note(format!("waiting: {reason}"));
            last_wait = Some(reason);
        }
        sleep_before_polling(began).await;
    }
}

/// Writes to the executor's log the error of a run that could not start. A run that did start logs its own events.
pub fn log(outcome: Result<&Run, &Error>) {
    if let Err(error) = outcome {
        output::error(error);
    }
}

/// The detached process. Its standard input is the lock of its run or its batch.
#[derive(Args)]
pub struct ExecutorArgs {
    run: String,
    #[arg(long)]
    watch: Option<String>,
}

impl ExecutorArgs {
    pub async fn run(self, service: &Service) -> Result<ExitCode> {
        if self.run.starts_with(RunBatch::PREFIX) && !service.is_read_only() {
            let batch = RunBatch { id: self.run, lock: executor::adopt_lock()? };
            service.executors().execute_batch(batch, self.watch.as_deref(), log).await?;
            return Ok(ExitCode::SUCCESS);
        }
        let locked_run = LockedRun { lock: executor::adopt_lock()?, run: service.runs().get(&self.run)? };
        if service.is_read_only() || !locked_run.run.state.has_executor() {
            return Err(Error::refused(format!(
                "run {} is {}, and this executor cannot run it",
                self.run, locked_run.run.state
            )));
        }
        match &self.watch {
            Some(schedule) => drop(service.executors().execute_schedule(locked_run, schedule, log).await?),
            None => drop(service.executors().execute(locked_run).await?),
        }
        Ok(ExitCode::SUCCESS)
    }
}
