//! Executes the runs that have no plan and end with a result: a verify, or a kind of maintenance.

use super::{Execution, RunOutcome};
use crate::error::{Error, ErrorKind, Result};
use crate::maintain::{CompactionPlan, OrphanRemoval, SnapshotExpiry};
use crate::model::json::SnapshotId;
use crate::model::{FailureCode, Operation, ResultLevel, Run, RunFailure, RunResult, RunState};
use crate::provenance::Migration;
use crate::table::Table;

fn result_of(summary: String, notes: Vec<String>, details: &impl serde::Serialize) -> Result<RunResult> {
    let lines = notes.into_iter().map(|note| (ResultLevel::Note, note)).collect();
    Ok(RunResult { summary, lines, details: serde_json::to_value(details)? })
}

impl Execution {
    pub(super) async fn check_or_maintain(&self, run: &Run) -> Result<RunOutcome> {
        let Some(result) = self.result(run).await.transpose() else { return Ok(RunOutcome::Cancelled) };
        self.session.journal.save_result(run, &result)?;
        let result = result?;
        if result.has_differences() {
            return Ok(RunOutcome::Failed(RunFailure { code: FailureCode::TableDiffers, detail: result.summary }));
        }
        self.session.journal.update(&self.id, |run| {
            run.note(&result.summary);
            Ok(())
        })?;
        Ok(RunOutcome::Succeeded)
    }

    /// `None` if the run was cancelled.
    async fn result(&self, run: &Run) -> Result<Option<RunResult>> {
        let cancelled = &self.monitor.cancelled;
        let prepare = async {
            let name = run.destination.as_ref().ok_or_else(|| Error::internal("the run has no table"))?;
            let memory = self.wait_for_batch_memory(run).await?;
            self.enter(RunState::Running)?;
            Ok::<_, Error>((memory, self.session.table(name).await?))
        };
        let Some((_memory, table)) = cancelled.run_until_cancelled(prepare).await.transpose()? else { return Ok(None) };
        match &run.operation {
            &Operation::Verify { deep, records_summary } => {
                cancelled.run_until_cancelled(self.verify(run, table, deep, records_summary)).await.transpose()
            }
            Operation::Compact { target_file_size, condition } => {
                self.compact(table, *target_file_size, condition.as_deref()).await
            }
            &Operation::RemoveOrphans { older_than_seconds } => {
                Migration::ensure_not_open(&table)?;
                let plan = OrphanRemoval::plan(&table, older_than_seconds);
                let Some(plan) = cancelled.run_until_cancelled(plan).await.transpose()? else { return Ok(None) };
                let done = plan.run(&table).await?;
                result_of(done.summary(true), done.notes(), &done).map(Some)
            }
            Operation::ExpireSnapshots { max_age_seconds, min_snapshots, approved, approved_refs } => {
                Migration::ensure_not_open(&table)?;
                let plan = SnapshotExpiry::plan(&table, *max_age_seconds, *min_snapshots);
                let Some(plan) = cancelled.run_until_cancelled(plan).await.transpose()? else { return Ok(None) };
                expire(table, plan, approved.as_deref(), approved_refs).await.map(Some)
            }
            other => Err(Error::internal(format!("a {other} has no result"))),
        }
    }

    async fn compact(
        &self,
        table: Table,
        target_file_size: Option<u64>,
        condition: Option<&str>,
    ) -> Result<Option<RunResult>> {
        Migration::ensure_not_open(&table)?;
        let cancelled = &self.monitor.cancelled;
        let plan = cancelled.run_until_cancelled(CompactionPlan::plan(&table, target_file_size, condition)).await;
        let Some(plan) = plan.transpose()? else { return Ok(None) };
        self.session.journal.update(&self.id, |run| {
            let stats = &mut run.planning_stats;
            stats.objects_planned = plan.files_to_rewrite;
            stats.bytes_planned = plan.bytes_to_rewrite;
            stats.rows_planned = plan.rows;
            Ok(())
        })?;

        let spill = self.session.home.private_folder("spill")?;
        let done = plan.run(table, self.budget, spill, self.monitor.rows_rewritten.clone(), cancelled).await?;
        done.map(|done| result_of(done.summary(), done.plan.notes(), &done)).transpose()
    }
}

async fn expire(
    table: Table,
    plan: SnapshotExpiry,
    approved: Option<&[SnapshotId]>,
    approved_refs: &[String],
) -> Result<RunResult> {
    let has_other_refs = plan.expired_refs.iter().any(|name| !approved_refs.contains(name));
    if approved.is_some_and(|approved| {
        has_other_refs || plan.expired_snapshots.iter().any(|id| approved.binary_search(id).is_err())
    }) {
        let cause = format!("more snapshots of {} would expire now than were shown", table.name);
        return Err(
            Error::new(ErrorKind::Conflict, cause).hint("Nothing was changed. Try again, and check the new list.")
        );
    }
    let done = plan.run(table).await?;
    result_of(done.summary(true), done.notes(), &done)
}
