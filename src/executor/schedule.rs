//! `--every`: repeats a sync or a load until the schedule is cancelled or the migration is no longer open.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::{StreamExt, TryStreamExt};

use super::batch::RunCallback;
use super::shutdown::SHUTDOWN;
use super::{LockedRun, RunBatch, Session, TABLES_AT_ONCE, begin, execute, notify, stored_scan};
use crate::error::{Error, ErrorKind, Result};
use crate::model::{Operation, Run, RunFailure, RunState, TableName};
use crate::plan::build_plan;
use crate::provenance::Migration;

const POLL_INTERVAL: Duration = Duration::from_millis(250);

/// Executes `first`, and then another sync or load each time the schedule is due. `report` is called with each result.
pub async fn keep_syncing(
    session: &Arc<Session>,
    first: LockedRun,
    schedule_id: &str,
    mut report: impl FnMut(Result<&Run, &Error>),
) -> Result<Run> {
    let _alive = session.journal.lock(schedule_id)?;
    let mut last = execute(session, first).await?;
    report(Ok(&last));
    let Some(destination) = last.destination.clone() else { return Ok(last) };
    let settings = last.settings.clone();
    let mut load = last.operation.load().cloned();
    let synced = if load.is_none() { std::slice::from_ref(&destination) } else { &[] };
    while let Some((session, _)) = next_round(session, schedule_id, synced).await? {
        // Create the table only once. If it disappears later, it was dropped or renamed, and must not be recreated.
        if let Some(load) = load.as_mut().filter(|load| load.create)
            && (last.migration_stats.snapshots_committed > 0 || session.table(&destination).await.is_ok())
        {
            load.create = false;
            load.required = false;
        }
        let locked_run = match &load {
            Some(load) => begin::load(&session, destination.clone(), load.clone(), settings.clone(), last.limits).await,
            None => {
                let options =
                    begin::RunOptions { limits: last.limits, spark: last.spark.clone(), ..Default::default() };
                next_sync(&session, &destination, options).await
            }
        };
        match locked_run {
            Ok(locked_run) => {
                last = execute(&session, locked_run).await?;
                report(Ok(&last));
            }
            Err(error) => {
                report(Err(&error));
                if !last.operation.is_load() {
                    end_schedule_if_closed(&session, &destination).await?;
                }
                record_refusal(&session, &destination, error).await?;
            }
        }
    }
    Ok(last)
}

/// Like [`keep_syncing`], for the tables of a batch. Returns when none of them is on the schedule any more.
pub async fn keep_syncing_all(
    session: &Arc<Session>,
    batch: RunBatch,
    schedule_id: &str,
    report: RunCallback,
) -> Result<()> {
    let _alive = session.journal.lock(schedule_id)?;
    let runs = session.journal.runs_of_batch(&batch.id)?;
    let mut synced = runs.iter().filter_map(|run| run.destination.clone()).collect::<Vec<_>>();
    let first = runs.into_iter().next();
    let options = first.map(|run| begin::RunOptions { limits: run.limits, spark: run.spark, ..Default::default() });
    let options = options.unwrap_or_default();
    batch.drain(session, report).await?;
    while let Some((session, tables)) = next_round(session, schedule_id, &synced).await? {
        synced = tables.clone();
        let add_to_batch = async |destination: TableName| {
            let locked_run = next_sync(&session, &destination, options.clone()).await;
            match locked_run {
                Ok(locked_run) => batch.add(&session, locked_run).map(drop),
                Err(error) => {
                    report(Err(&error));
                    end_schedule_if_closed(&session, &destination).await?;
                    record_refusal(&session, &destination, error).await
                }
            }
        };
        futures::stream::iter(tables.into_iter().map(Ok)).try_for_each_concurrent(TABLES_AT_ONCE, add_to_batch).await?;
        batch.drain(&session, report).await?;
    }
    batch.execute(session, report).await
}

/// Begins a schedule's next sync. If a plan is in review because the source had lost half of its rows, it is cancelled
/// once the source has refilled. Until then it is not replaced, so that an approval applies to the plan that was shown.
async fn next_sync(session: &Session, destination: &TableName, options: begin::RunOptions) -> Result<LockedRun> {
    let latest = session.journal.latest(&destination.to_string())?;
    let waits_for_rows = |run: &Run| {
        run.state == RunState::PendingReview
            && !run.review
            && stored_scan(session, run).is_ok_and(|scan| build_plan(&scan, &run.settings).removes_half)
    };
    if let Some(waiting) = latest.filter(waits_for_rows)
        && has_refilled(session, destination).await?
    {
        session.journal.update(&waiting.id, |run| {
            if run.state == RunState::PendingReview {
                run.note("the source has refilled, so a new sync replaces this plan");
                run.end(RunState::Cancelled, None);
            }
            Ok(())
        })?;
    }
    begin::sync(session, destination.clone(), options).await
}

/// Whether a sync would now keep at least half of the table's rows.
async fn has_refilled(session: &Session, destination: &TableName) -> Result<bool> {
    let table = session.table(destination).await?;
    let migration = Migration::open(&table)?;
    let now = session.verifier(&table, &migration, Default::default()).await?.compare_counts().await?;
    let rows = now.partitions.iter().map(|partition| partition.source_rows + partition.kept_rows).sum::<u64>();
    Ok(rows * 2 >= migration.peak_rows.max(now.table_rows))
}

/// Waits for the schedule's interval, and returns the tables that are still on it, or `None` if there are none.
///
/// Each round gets a new session, so that it picks up fresh credentials.
async fn next_round(
    session: &Session,
    schedule_id: &str,
    just_synced: &[TableName],
) -> Result<Option<(Arc<Session>, Vec<TableName>)>> {
    // A schedule can be cancelled after a run has recorded it in the table, and before that run has ended.
    futures::stream::iter(just_synced)
        .for_each_concurrent(TABLES_AT_ONCE, |table| super::summary::remove_ended_schedule(session, table))
        .await;
    let began = Instant::now();
    loop {
        let scheduled = session.journal.tables_on_schedule(schedule_id)?;
        if SHUTDOWN.is_cancelled() {
            let end = async |(table, _): (TableName, _)| super::end_schedule(session, &table).await.map(drop);
            futures::stream::iter(scheduled.into_iter().map(Ok)).try_for_each_concurrent(TABLES_AT_ONCE, end).await?;
            return Ok(None);
        }
        let Some((_, order)) = scheduled.first() else {
            tracing::info!(schedule = schedule_id, "schedule ended");
            return Ok(None);
        };
        if began.elapsed() >= Duration::from_secs(order.every_seconds) {
            let tables = scheduled.into_iter().map(|(table, _)| table).collect();
            let next = Session::open(session.home.clone())?;
            for (catalog, account) in session.journal.accounts_in_use()? {
                next.journal.use_account(&catalog, &account)?;
            }
            return Ok(Some((next.into(), tables)));
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

/// Records a run that could not begin as a failed run, since nobody reads a schedule's log. Consecutive failures with
/// the same code are recorded once.
async fn record_refusal(session: &Session, destination: &TableName, error: Error) -> Result<()> {
    let journal = &session.journal;
    let failure = RunFailure::from(error);
    let is_new_failure =
        |run: &Run| run.state.has_ended() && run.failure_reason.as_ref().is_none_or(|known| known.code != failure.code);
    let latest = journal.latest(&destination.to_string())?.filter(is_new_failure);
    let Some((latest, _)) = latest.zip(journal.schedule(destination)?) else { return Ok(()) };
    let operation = if latest.operation.is_load() { latest.operation } else { Operation::Sync };
    let run = Run::new(operation, latest.source, latest.destination, latest.settings);
    // If another run has just begun, it will report its own outcome.
    let Ok(_lock) = journal.begin(&run) else { return Ok(()) };
    let failed = journal.update(&run.id, |run| {
        run.end(RunState::Failed, Some(failure));
        Ok(())
    })?;
    super::summary::record_run(session, &failed, None).await;
    notify::if_needed(session, failed).await.map(drop)
}

async fn end_schedule_if_closed(session: &Session, destination: &TableName) -> Result<()> {
    let open = session.table(destination).await.and_then(|table| Migration::open(&table));
    if open.is_err_and(|error| matches!(error.kind, ErrorKind::Refused | ErrorKind::NotFound)) {
        session.journal.end_schedule(destination)?;
    }
    Ok(())
}
