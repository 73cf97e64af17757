//! A table's latest run and last verify, whichever machine made them.

use std::sync::Arc;
use std::time::Duration;

use super::{BulkService, CatalogInventory, RunService};
use crate::error::{Error, ErrorKind, Result};
use crate::model::{FinalAction, MigrationSummary, Operation, Run, SourceName, TablePattern, VerifySummary};
use crate::provenance::Migration;
use crate::verify::Verification;

/// If the journal has a run, `status` prints it after waiting this long for the catalog.
const CATALOG_TIMEOUT: Duration = Duration::from_secs(5);

/// What `hiberg status` shows for one table.
pub struct LatestRun {
    pub run: Run,
    pub last_verify: Option<VerifySummary>,
    /// The interval of the table's schedule, on any machine.
    pub sync_every_seconds: Option<u64>,
}

async fn within_timeout<T>(has_fallback: bool, read: impl Future<Output = Result<T>>) -> Result<T> {
    let timeout = if has_fallback { CATALOG_TIMEOUT } else { Duration::MAX };
    let late = |_| Err(Error::new(ErrorKind::Io, "the catalog did not answer in time"));
    tokio::time::timeout(timeout, read).await.unwrap_or_else(late)
}

impl RunService<'_> {
    /// The status of a table, a plan's source or a run. If the table cannot be read, the status comes from this machine's
    /// journal alone, and is returned with the error.
    pub async fn status(self, typed: &str) -> Result<(LatestRun, Option<Error>)> {
        let own = self.find(typed);
        let name = self.service.table_name(typed).ok();
        // The journal has all the news of a run that is under way here, and scripts poll for it.
        let Some(name) = name.filter(|_| !own.as_ref().is_ok_and(|run| run.state.has_executor())) else {
            return Ok((self.latest_run_here(own?)?, None));
        };
        let mut estate = CatalogInventory::listed_now();
        let table = match within_timeout(own.is_ok(), self.session.table(&name)).await {
            Ok(table) => table,
            Err(error) if error.kind == ErrorKind::NotFound => {
                return Ok((self.latest_run_here(self.without_its_table(own?).await)?, None));
            }
            Err(error) if error.kind == ErrorKind::Refused => {
                return Ok((self.latest_run_here(own?)?, None));
            }
            Err(error) => return Ok((self.latest_run_here(own.map_err(|_| error.clone())?)?, Some(error))),
        };
        // This refuses a migration in a newer format.
        Migration::of(&table)?;
        let summary = table.summary().map(Arc::new);
        estate.add_summary(name, summary.clone());
        let run = estate.latest_runs(own.clone().map(Arc::new)).into_iter().max_by_key(|run| run.created_at);
        let run = run.map_or(own, |run| Ok(Arc::unwrap_or_clone(run)))?;
        let sync_every_seconds = self.schedule_interval(&run, summary.as_deref())?;
        Ok((
            LatestRun { run, sync_every_seconds, last_verify: Verification::latest(&self.session.journal, &table)? },
            None,
        ))
    }

    fn schedule_interval(self, run: &Run, summary: Option<&MigrationSummary>) -> Result<Option<u64>> {
        let recorded = summary
            .filter(|summary| !summary.is_complete)
            .and_then(|summary| summary.last_run.as_ref()?.live_schedule());
        let elsewhere = recorded
            .filter(|schedule| schedule.machine != self.session.home.machine_id())
            .map(|schedule| schedule.every_seconds);
        Ok(self.session.journal.sync_every_seconds(run)?.or(elsewhere))
    }

    /// Closes a run whose table is gone, since another machine has cut it over or deleted it.
    async fn without_its_table(self, run: Run) -> Run {
        if !run.has_migration() || matches!(run.closed_by, Some(FinalAction::CutOver | FinalAction::Delete)) {
            return run;
        }
        let is_cut_over = match &run.source {
            SourceName::Table(source) => self.session.table(source).await.is_ok_and(|table| table.summary().is_some()),
            SourceName::Folder(_) => false,
        };
        Run { closed_by: Some(if is_cut_over { FinalAction::CutOver } else { FinalAction::Delete }), ..run }
    }

    fn latest_run_here(self, run: Run) -> Result<LatestRun> {
        let result = self.session.journal.latest_verify_result(&run.subject())?;
        let verification = result.and_then(|result| serde_json::from_value::<Verification>(result.details).ok());
        // An earlier table may have had the same name.
        let is_of_this_table = |verify: &VerifySummary| {
            run.closed_by != Some(FinalAction::Delete)
                && (run.operation != Operation::Start || verify.at > run.created_at)
        };
        let last_verify = verification.map(|verification| verification.summary()).filter(is_of_this_table);
        let last_verify = last_verify.map(|verify| VerifySummary {
            is_outdated: run.migration_stats.snapshots_committed > 0 && run.ended_at.is_none_or(|at| at > verify.at),
            ..verify
        });
        Ok(LatestRun { sync_every_seconds: self.schedule_interval(&run, None)?, run, last_verify })
    }
}

impl BulkService<'_> {
    /// Like [`RunService::status`], for the tables that match. In Glue it needs only the listing of the tables.
    pub async fn status_of_all(self, pattern: &TablePattern) -> Result<(Vec<LatestRun>, Option<Error>)> {
        let own = self.latest_runs(pattern)?;
        let mut estate = CatalogInventory::listed_now();
        let list = async { self.service.catalogs().with_summaries(self.listed(pattern).await?).await };
        let (tables, error) = match within_timeout(!own.is_empty(), list).await {
            Err(error) if own.is_empty() => return Err(error),
            Err(error) => (Vec::new(), Some(error)),
            Ok(tables) => (tables, None),
        };
        let listed =
            tables.iter().map(|table| table.name.to_string().to_lowercase()).collect::<std::collections::HashSet<_>>();
        tables.into_iter().for_each(|table| estate.add(table));
        let runs = self.service.runs();
        let mut all = Vec::new();
        for mut run in estate.latest_runs(own.into_iter().map(Arc::new)).into_iter().map(Arc::unwrap_or_clone) {
            if error.is_none() && run.state.has_ended() && !listed.contains(&run.subject().to_lowercase()) {
                run = runs.without_its_table(run).await;
            }
            let mut status = runs.latest_run_here(run)?;
            if let Some(summary) = status.run.table_name().and_then(|name| estate.summary(name)) {
                // Only the journal has a verify that ran in read-only mode.
                let own = status.last_verify.filter(|verify| verify.snapshot_id == summary.snapshot_id);
                status.last_verify = own.into_iter().chain(summary.last_verify.clone()).max_by_key(|verify| verify.at);
                status.sync_every_seconds = runs.schedule_interval(&status.run, Some(summary))?;
            }
            all.push(status);
        }
        if all.is_empty() {
            return Err(Error::new(ErrorKind::NotFound, format!("no table that matches {pattern} has a run"))
                .hint("The pattern is for the destinations. `hiberg list` shows this machine's runs."));
        }
        Ok((all, error))
    }
}
