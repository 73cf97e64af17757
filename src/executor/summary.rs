//! Records the outcome of a run or a verify in its table's properties, for other machines.
//!
//! A run that copies rows records itself in commits that it makes anyway. Any other outcome takes a commit of its own,
//! whose failure does not affect the run.

use std::collections::HashMap;
use std::time::Duration;

use super::Session;
use crate::error::Result;
use crate::model::{Operation, Run, RunState, RunSummary, ScheduleSummary, TableName};
use crate::provenance::Migration;
use crate::table::Table;
use crate::table::property::{LAST_RUN, LAST_VERIFY};
use crate::verify::Verification;

/// A run often fails because its catalog is unreachable, and its end must not wait for that catalog.
const TIMEOUT: Duration = Duration::from_secs(5);

fn last_run(table: &Table) -> Option<RunSummary> {
    table.summary()?.last_run
}

fn summarise(session: &Session, run: &Run, earlier: Option<&RunSummary>) -> Result<RunSummary> {
    let schedule = run.destination.as_ref().map(|name| session.journal.live_schedule(name)).transpose()?.flatten();
    let machine = session.home.machine_id();
    let elsewhere = earlier.and_then(RunSummary::live_schedule).filter(|recorded| recorded.machine != machine).cloned();
    let own = schedule.map(|schedule| ScheduleSummary {
        every_seconds: schedule.every_seconds,
        machine,
        seen_at: chrono::Utc::now(),
    });
    Ok(RunSummary::of(run, own.or(elsewhere), earlier))
}

/// The property that records `run`. `table` is `None` for a table that is being created.
pub(super) fn run_property(session: &Session, run: &Run, table: Option<&Table>) -> Result<HashMap<String, String>> {
    let summary = summarise(session, run, table.and_then(last_run).as_ref())?;
    Ok([(LAST_RUN.into(), serde_json::to_string(&summary)?)].into())
}

async fn best_effort(record: impl Future<Output = Result<()>>) {
    match tokio::time::timeout(TIMEOUT, record).await {
        Ok(Ok(())) => {}
        Ok(Err(error)) => tracing::info!(error = error.message, "the table's summary was not updated"),
        Err(_) => tracing::info!("the table's summary was not updated in time"),
    }
}

/// Records a Start or a sync that has ended, in `table` if the caller has loaded it. A plan that was never approved
/// leaves no record, since a review promises that nothing is written.
pub(super) async fn record_run(session: &Session, run: &Run, table: Option<Table>) {
    let has_table = run.made_table || run.operation == Operation::Sync;
    let is_settled = run.approved || run.state == RunState::Succeeded || !run.review && run.state == RunState::Failed;
    let Some(name) = run.destination.as_ref().filter(|_| has_table && run.state.has_ended()) else {
        return;
    };
    if !is_settled {
        if !run.review {
            remove_ended_schedule(session, name).await;
        }
        return;
    }
    best_effort(async {
        let mut table = match table {
            Some(table) => table,
            None => session.table(name).await?,
        };
        Migration::open(&table)?;
        let earlier = last_run(&table);
        let summary = summarise(session, run, earlier.as_ref())?;
        // A run that has found another writer's changes leaves the table alone, unless it has recorded its own start.
        let has_yielded = summary.failure == Some(crate::model::FailureCode::DestinationChanged)
            && earlier.as_ref().is_none_or(|earlier| earlier.migration_id != run.id);
        if !has_yielded && earlier.is_none_or(|earlier| summary.is_worth_recording(&earlier)) {
            table.set_summary(LAST_RUN, &summary).await?;
        }
        Ok(())
    })
    .await
}

/// Removes the table's schedule from the journal and from its summary. Returns whether it had one.
pub async fn end_schedule(session: &Session, name: &TableName) -> Result<bool> {
    let is_sync = session.journal.schedule(name)?.is_some_and(|schedule| schedule.paths.is_empty());
    let had_schedule = session.journal.end_schedule(name)?;
    // A commit could disturb a run that is under way, so the run's executor updates the summary instead.
    if is_sync && session.journal.latest(&name.to_string())?.is_none_or(|run| !run.state.has_executor()) {
        remove_ended_schedule(session, name).await;
    }
    Ok(had_schedule)
}

/// Removes this machine's schedule from the table's summary, if the journal no longer has one.
pub(super) async fn remove_ended_schedule(session: &Session, name: &TableName) {
    best_effort(async {
        if session.journal.schedule(name)?.is_some() {
            return Ok(());
        }
        let mut table = session.table(name).await?;
        let is_ours = |last: &RunSummary| {
            last.schedule.as_ref().is_some_and(|recorded| recorded.machine == session.home.machine_id())
        };
        match last_run(&table).filter(|last| is_ours(last) && Migration::open(&table).is_ok()) {
            Some(last) => table.set_summary(LAST_RUN, &RunSummary { schedule: None, ..last }).await,
            None => Ok(()),
        }
    })
    .await
}

pub(super) async fn record_verify(mut table: Table, verification: &Verification) {
    let earlier = table.summary().and_then(|summary| summary.last_verify);
    let summary = verification.summary().after(earlier.as_ref());
    best_effort(async {
        crate::provenance::record_damage(&mut table, &verification.damaged_units).await?;
        table.set_summary(LAST_VERIFY, &summary).await
    })
    .await
}
