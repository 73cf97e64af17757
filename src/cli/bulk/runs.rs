//! `start`, `sync`, `approve`, `cancel` and `status` with a pattern: launches a batch, follows it and prints a summary.

use std::collections::{BTreeMap, VecDeque};
use std::process::ExitCode;
use std::time::Instant;

use super::{as_json, ensure_any_applicable, note_skipped_and_refused};
use crate::cli::engine::{EngineFlags, with_engine};
use crate::cli::follow::{self, LaunchFlags};
use crate::cli::log_relay::LogRelay;
use crate::cli::{exit_code, output, progress, status, summary};
use crate::error::{Error, Result};
use crate::executor::begin::RunOptions;
use crate::executor::{RunBatch, TABLES_AT_ONCE};
use crate::model::text::{count, pluralize, printable, shell_word};
use crate::model::{DestinationPattern, ResourceLimits, Run, RunState, Settings, TablePattern};
use crate::service::bulk::{ApprovalScope, CancelScope, TableOutcome, TableResult};
use crate::service::{LatestRun, Service, Stage, TableStatus, new_schedule};

pub async fn start(
    service: &Service,
    pattern: &TablePattern,
    into: &str,
    settings: Settings,
    options: RunOptions,
    launch: &LaunchFlags,
) -> Result<ExitCode> {
    let naming = DestinationPattern::parse(into, service.default_catalog())?;
    settings.check_for_bulk()?;
    let tables = service.bulk().tables_matching(pattern).await?;
    service.bulk().check_destinations(&tables, &naming, &settings).await?;
    let batch = service.executors().new_batch()?;
    let results = service.bulk().start_all(tables, &naming, &settings, &options, &batch).await;
    let batch = dismiss_if_empty(service, batch, ensure_any_applicable(&results, pattern, "migrate"))?;
    run_and_print(service, batch, results, launch, None).await
}

pub async fn sync(
    service: &Service,
    pattern: &TablePattern,
    options: RunOptions,
    every: Option<u64>,
    launch: &LaunchFlags,
) -> Result<ExitCode> {
    let schedule = every.map(new_schedule).transpose()?;
    let names = service.bulk().destinations_matching(pattern).await?;
    let batch = service.executors().new_batch()?;
    let results = service.bulk().sync_all(names, &options, schedule.as_ref(), &batch).await;
    let batch = dismiss_if_empty(service, batch, ensure_any_applicable(&results, pattern, "sync"))?;
    run_and_print(service, batch, results, launch, schedule.as_ref().map(|schedule| schedule.id.as_str())).await
}

pub async fn approve(
    service: &Service,
    pattern: &TablePattern,
    which: ApprovalScope,
    limits: ResourceLimits,
    engine: &EngineFlags,
    launch: &LaunchFlags,
) -> Result<ExitCode> {
    let mut shown = service.bulk().runs_matching(pattern)?;
    for run in shown.iter_mut().filter(|run| run.state == RunState::PendingReview) {
        *run = with_engine(service, run.clone(), engine).await?;
    }
    let batch = service.executors().new_batch()?;
    let results = service.bulk().approve_all(shown, which, limits, &batch).await;
    let batch = dismiss_if_empty(service, batch, ensure_any_applicable(&results, pattern, "approve"))?;
    run_and_print(service, batch, results, launch, None).await
}

pub async fn cancel(service: &Service, pattern: &TablePattern, detach: bool, json: bool) -> Result<ExitCode> {
    let mut all = service.bulk().cancel_all(service.bulk().runs_matching(pattern)?, CancelScope::Latest).await;
    ensure_any_applicable(&all, pattern, "cancel")?;
    if !detach {
        wait_for_runs(service, &all).await?;
        reload(service, &mut all)?;
    }
    print(service, &all, json).map(exit_code)
}

pub async fn status(service: &Service, pattern: &TablePattern, json: bool) -> Result<ExitCode> {
    let (mut latest, unread) = service.bulk().status_of_all(pattern).await?;
    latest.sort_by_cached_key(|LatestRun { run, .. }| {
        (
            TableStatus::of_run(run.clone().into(), None).stage().min(Stage::Unchecked),
            run.closed_by.is_some(),
            run.subject(),
        )
    });
    status::warn_if_unread(unread);
    if json {
        output::json(&latest.iter().map(|latest| status::as_json(service, latest)).collect::<Result<Vec<_>>>()?)?;
        return Ok(ExitCode::SUCCESS);
    }
    for LatestRun { run, last_verify, .. } in &latest {
        if let Some(verify) = last_verify.as_ref().filter(|verify| !verify.matches) {
            output::note(format!("warning: {}: {}", run.subject(), verify.sentence()));
        }
    }
    let all =
        latest.into_iter().map(|LatestRun { run, .. }| TableResult::of_run(&run.clone(), Ok(TableOutcome::Done(run))));
    print(service, &all.collect::<Vec<_>>(), false).map(|_| ExitCode::SUCCESS)
}

pub(super) fn dismiss_if_empty(service: &Service, batch: RunBatch, has_tables: Result<()>) -> Result<RunBatch> {
    match has_tables {
        Ok(()) => Ok(batch),
        Err(error) => {
            service.executors().dismiss_batch(batch);
            Err(error)
        }
    }
}

pub(super) async fn run_and_print(
    service: &Service,
    batch: RunBatch,
    mut all: Vec<TableResult<Run>>,
    launch: &LaunchFlags,
    schedule: Option<&str>,
) -> Result<ExitCode> {
    launch_batch(service, batch, &mut all, launch, schedule).await?;
    let has_refusals = print(service, &all, launch.json)?;
    Ok(exit_code(has_refusals || all.iter().filter_map(TableResult::done).any(Run::is_failed_or_cancelled)))
}

/// Starts an executor for the batch, and follows it unless `--detach` is given. Then reloads each run in `all`.
pub(super) async fn launch_batch(
    service: &Service,
    batch: RunBatch,
    all: &mut [TableResult<Run>],
    launch: &LaunchFlags,
    schedule: Option<&str>,
) -> Result<()> {
    let executors = service.executors();
    follow::warn_if_on_nfs(service);
    crate::cli::mfa::ask_ahead(
        service,
        all.iter().filter_map(TableResult::done).flat_map(Run::catalogs_with_logins).collect(),
    )
    .await;
    let print_errors = |outcome: Result<&Run, &Error>| {
        if let Err(error) = outcome {
            output::error(error);
        }
    };
    match (launch.foreground, schedule) {
        (true, Some(schedule)) => executors.execute_batch(batch, Some(schedule), follow::log).await?,
        (true, None) => {
            tokio::try_join!(executors.execute_batch(batch, None, print_errors), wait_for_runs(service, all))
                .map(drop)?
        }
        (false, _) => {
            let log = LogRelay::open(service, &batch.id);
            executors.detach_batch(batch, schedule)?;
            if !launch.detach {
                let notice =
                    "The runs go on in the background. `hiberg list` shows them, and `hiberg cancel` stops them.";
                follow::with_interrupt_notice(log.during(wait_for_runs(service, all)), notice).await?;
            }
        }
    }
    reload(service, all)
}

fn reload(service: &Service, all: &mut [TableResult<Run>]) -> Result<()> {
    for result in all {
        if let TableOutcome::Done(run) = &mut result.outcome {
            *run = service.runs().get(&run.id)?;
        }
    }
    Ok(())
}

async fn wait_for_runs(service: &Service, all: &[TableResult<Run>]) -> Result<()> {
    let mut left = all.iter().filter_map(TableResult::done).map(|run| run.id.as_str()).collect::<VecDeque<_>>();
    let total = left.len();
    let bar = progress::progress_bar().with_prefix("tables");
    let began = Instant::now();
    let runs_to_poll = if bar.is_hidden() { 1 } else { TABLES_AT_ONCE };
    loop {
        // Runs start in order, so those after the first few unfinished ones have not started, and need not be read.
        let mut active = Vec::new();
        while active.len() < runs_to_poll
            && let Some(id) = left.pop_front()
        {
            let run = service.runs().get(id)?;
            active.extend(run.state.has_executor().then_some((id, run)));
        }
        let Some((_, first)) = active.first() else {
            bar.finish_and_clear();
            return Ok(());
        };
        let ended = total - left.len() - active.len();
        let progress = ended as f64 + active.iter().map(|(_, run)| run.progress()).sum::<f64>();
        let text = format!("{ended} of {total} done. {}: {}", first.subject(), progress::progress_text(first));
        bar.set_position((progress * 1000.0 / total as f64) as u64);
        bar.set_message(printable(&text).into_owned());
        active.iter().rev().for_each(|(id, _)| left.push_front(id));
        follow::sleep_before_polling(began).await;
    }
}

/// Prints the summary of the runs. Returns whether any table was refused.
fn print(service: &Service, all: &[TableResult<Run>], json: bool) -> Result<bool> {
    let mut states = BTreeMap::<_, u64>::new();
    let mut row = |result: &TableResult<Run>| {
        let (state, figures) = match &result.outcome {
            TableOutcome::Skipped(_) => return None,
            TableOutcome::Refused(_) => ("refused".to_owned(), Default::default()),
            TableOutcome::Done(run) => {
                let planned = &run.planning_stats;
                let copied = &run.migration_stats;
                let objects = format!("{}/{}", count(copied.objects_migrated), count(planned.objects_planned));
                (summary::state_word(run), [run.operation.to_string(), objects, count(copied.rows_migrated)])
            }
        };
        *states.entry(state.clone()).or_default() += 1;
        let names = [&result.source, &result.destination].map(|name| name.clone().unwrap_or_default());
        Some([&names[..], &[state], &figures].concat())
    };
    let rows = all.iter().filter_map(&mut row).collect::<Vec<_>>();
    if json {
        output::json(&as_json(all, |run| service.runs().public_json(run))?)?;
    } else if !rows.is_empty() {
        let tables = pluralize(rows.len() as u64, "table");
        output::table(&["SOURCE", "DESTINATION", "STATE", "TYPE", "OBJECTS", "ROWS"], rows);
        let states = states.iter().map(|(state, tables)| format!("{tables} {state}")).collect::<Vec<_>>();
        output::line(format!("{tables}: {}", states.join(", ")));
    }
    let runs = || all.iter().filter_map(TableResult::done);
    for run in runs() {
        run.warnings.iter().for_each(|warning| output::note(format!("warning: {}: {warning}", run.subject())));
    }
    let has_refusals = note_skipped_and_refused(all);
    for (run, failure) in runs().filter_map(|run| Some((run, run.failure_reason.as_ref()?))) {
        output::note(format!("error: {}: {} ({})", run.subject(), failure.detail, failure.code));
    }
    let waiting = || runs().filter(|run| run.state == RunState::PendingReview).flat_map(|run| &run.destination);
    if let Some(first) = waiting().next().filter(|_| !json) {
        let database = if waiting().all(|other| other.namespace == first.namespace) { &first.namespace } else { "*" };
        let database = shell_word(&format!("{}:{database}.*", first.catalog)).into_owned();
        output::note(format!(
            "Next: `hiberg approve {database} --lossless`, and `hiberg review` for each of the others."
        ));
    }
    Ok(has_refusals)
}
