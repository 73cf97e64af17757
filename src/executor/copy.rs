//! A run's copy phase: acquires the table, has the approved plan copied and committed, and releases the table.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use tokio::sync::mpsc;

use super::committer::{Committer, CopySummary};
use super::dispatcher::Backend;
use super::feed::FeedInput;
use super::{Execution, RunOutcome, WriterFence, stored_scan, summary};
use crate::cluster::weight;
use crate::copy::{CopyPool, CopyReader, PartitionProbe, UnitRewriter};
use crate::error::{Error, ErrorKind, Result};
use crate::model::text::pluralize;
use crate::model::{FailureCode, Run, RunFailure, RunState};
use crate::plan::{MigrationPlan, SourceScan, build_plan};
use crate::provenance::{MigratedFiles, Migration};
use crate::schema::ConversionContext;
use crate::table::Table;
use crate::table::paths::TablePaths;

impl Execution {
    /// `planned` is `None` if another process planned the run.
    pub(super) async fn copy(&self, run: &Run, planned: Option<(SourceScan, MigrationPlan)>) -> Result<RunOutcome> {
        let session = &self.session;
        let (scan, plan) = match planned {
            Some(planned) => planned,
            None => {
                let scan = stored_scan(session, run)?;
                let plan = build_plan(&scan, &run.settings);
                (scan, plan)
            }
        };
        let (Some(name), Some(context), None) = (&run.destination, &plan.context, &plan.failure) else {
            return Err(Error::internal("the approved plan is not valid"));
        };
        if plan.stats.rows_planned > 0 {
            let location = plan.location.as_deref();
            let tried = self.monitor.cancelled.run_until_cancelled(self.check_workers(run, &scan, location)).await;
            if tried.transpose()?.is_none() {
                return Ok(RunOutcome::Cancelled);
            }
        }
        let (mut fence, migrated) = match &scan.base {
            None => {
                let fence = WriterFence::create(session, run, name, &plan, context).await?;
                session.journal.update(&self.id, |run| {
                    run.made_table = true;
                    Ok(())
                })?;
                let migrated = MigratedFiles::empty(&fence.table, session.journal.clone());
                (fence, migrated)
            }
            Some(base) => {
                let table = session.table(name).await?;
                WriterFence::ensure_planned_on(&table, base)?;
                let has_changes = plan.stats.rows_planned + scan.removed_rows > 0 || !plan.schema_changes.is_empty();
                let needs_cleanup = WriterFence::is_set_on(&table)
                    || Migration::open(&table)?.outdated.is_some()
                    || run.discard_foreign
                    || !table.expirable((&run.settings).into())?.is_empty();
                if !has_changes && !needs_cleanup {
                    let owner = base.table_uuid.to_string();
                    for name in scan.partitions.iter().map(|partition| &partition.name) {
                        self.record_empty(&owner, name, &self.planned_in(&scan, name)?.empty)?;
                    }
                    summary::record_run(session, &self.as_succeeded()?, Some(table)).await;
                    self.monitor.is_recorded.store(true, Relaxed);
                    return Ok(RunOutcome::Succeeded);
                }
                let own_snapshot = base.own_snapshot_id.and_then(|id| table.metadata().snapshot_by_id(id));
                let migrated = MigratedFiles::load(&table, own_snapshot, session.journal.clone()).await?;
                (WriterFence::acquire_for_sync(session, table, run, base, context, &plan).await?, migrated)
            }
        };
        if let Err(error) = fence.table.set_optimizers(false).await {
            self.warn(format!("Glue's catalog-level optimizers may change the table during its migration, which would stop its syncs: {error}"))?;
        }
        // Creating a table renumbers its fields, so files are written with the schema that the catalog returned.
        let context = Arc::new(ConversionContext {
            schema: fence.table.metadata().current_schema().clone(),
            parquet: fence.table.parquet_options(fence.table.metadata().current_schema())?,
            ..(**context).clone()
        });
        self.restrict_readers(&fence.table, scan.base.is_some())?;
        let copied = self.rewrite_and_commit(run, &scan, &mut fence, &migrated, context).await;
        // Stop the workers first: none may still be writing when orphan files are removed.
        self.stop_spark().await;
        self.cleanup_and_release(run, &scan, &mut fence, copied).await
    }

    async fn rewrite_and_commit(
        &self,
        run: &Run,
        scan: &SourceScan,
        fence: &mut WriterFence,
        migrated: &MigratedFiles,
        context: Arc<ConversionContext>,
    ) -> Result<CopySummary> {
        let (sender, finished) = mpsc::channel(256);
        let backend = match &self.cluster {
            None => self.local_backend(run, &fence.table, context.clone())?,
            Some(cluster) => {
                let total_weight = weight(run.planning_stats.bytes_planned, run.planning_stats.objects_planned);
                let remote = self.rewrite_job(cluster, run, scan, &fence.table, context.clone())?;
                Backend::Spark { remote, total_weight, table_store: fence.table.store().clone() }
            }
        };
        let probe = run.settings.shares_units().then(|| {
            let reader = match &backend {
                Backend::Local(rewriter) => rewriter.reader(),
                Backend::Spark { .. } => self.copy_reader(run, &fence.table, context)?.into(),
            };
            PartitionProbe::new(reader, fence.table.metadata().default_partition_spec()).map(Arc::new)
        });
        let input = FeedInput { run, scan, migrated, probe: probe.transpose()? };
        // Cancellation stops the rewriting at once, even while the committer is in the middle of a commit.
        let feed = async {
            self.monitor.cancelled.run_until_cancelled(self.feed_all::<()>(input, backend, sender)).await;
            if self.monitor.cancelled.is_cancelled() {
                tracing::info!("stopped copying, because the run is cancelled");
            }
            std::future::pending().await
        };
        let committer = Committer::new(self, run, fence, migrated, scan);
        tokio::select! {
            copied = committer.run(finished) => copied,
            never = feed => never,
        }
    }

    /// The run as the journal will have it once it has succeeded.
    pub(super) fn as_succeeded(&self) -> Result<Run> {
        let mut run = self.session.journal.run(&self.id)?;
        self.monitor.copy_into(&mut run);
        run.end(RunState::Succeeded, None);
        Ok(run)
    }

    pub(super) fn copy_pool(&self, run: &Run) -> Result<Arc<CopyPool>> {
        let footers = self.footers.clone();
        let pause = self.monitor.pause.clone();
        Ok(Arc::new(match &self.shared {
            Some(shared) => shared.pool.sibling(shared.memory_for(run), footers, pause),
            None => CopyPool::new(self.budget, footers, pause, self.session.home.private_folder("spill")?)?,
        }))
    }

    fn copy_reader(&self, run: &Run, table: &Table, context: Arc<ConversionContext>) -> Result<CopyReader> {
        CopyReader::new(self.copy_pool(run)?, context, self.session.source_store(&run.source)?, table.store().clone())
    }

    pub(super) fn local_backend(&self, run: &Run, table: &Table, context: Arc<ConversionContext>) -> Result<Backend> {
        let reader = self.copy_reader(run, table, context)?;
        let metadata = table.metadata();
        let folder = TablePaths::of(metadata).run_folder(&self.id);
        let rewriter =
            UnitRewriter::new(reader, &table.metrics_config()?, folder, self.monitor.rows_rewritten.clone())?;
        Ok(Backend::Local(
            rewriter.with_table_layout(metadata.default_partition_spec(), metadata.default_sort_order())?.into(),
        ))
    }

    /// Cleans up, and releases the table if the copy was clean. Otherwise the fencing token stays set, so that the next
    /// run also removes orphan files.
    async fn cleanup_and_release(
        &self,
        run: &Run,
        scan: &SourceScan,
        fence: &mut WriterFence,
        copied: Result<CopySummary>,
    ) -> Result<RunOutcome> {
        if fence.is_released {
            self.monitor.is_recorded.store(copied.is_ok(), Relaxed);
            return copied.map(|_| RunOutcome::Succeeded);
        }
        let is_clean = copied.as_ref().is_ok_and(|copied| !copied.cancelled && !copied.has_orphan_files);
        // Spark may have run a task twice and left orphan files, and does not report that.
        let remove_orphans = !is_clean || fence.previous_run.is_some() || run.spark.is_some();
        let mut cleanup = fence.clean_up(&run.settings, remove_orphans).await;
        if cleanup.is_ok() && is_clean {
            let has_succeeded = copied.as_ref().is_ok_and(|copied| copied.first_failure.is_none());
            let mut properties = HashMap::new();
            if has_succeeded {
                properties = summary::run_property(&self.session, &self.as_succeeded()?, Some(&fence.table))?;
                let migration = Migration::open(&fence.table)?;
                if migration.outdated.is_some() && scan.recopies.unreadable == 0 {
                    properties.extend(Migration { outdated: None, ..migration }.properties()?);
                }
            }
            cleanup = fence.release(properties).await;
            self.monitor.is_recorded.store(has_succeeded && cleanup.is_ok(), Relaxed);
        }
        if scan.recopies.unreadable > 0 {
            let objects = pluralize(scan.recopies.unreadable, "object");
            self.warn(format!(
                "{objects} cannot be read, so the amendment has not reached their rows. Restore them, and sync again"
            ))?;
        }
        let copied = copied?;
        if let Err(error) = cleanup {
            self.warn(format!("the rows are committed, but cleanup is left to the next sync: {error}"))?;
        }
        Ok(match copied.first_failure {
            _ if copied.cancelled => RunOutcome::Cancelled,
            None => RunOutcome::Succeeded,
            Some(error) if error.kind == ErrorKind::Denied => RunOutcome::Failed(error.into()),
            Some(error) => {
                let stats = self.session.journal.run(&self.id)?.migration_stats;
                let failed = match stats.objects_failed_migration {
                    0 => pluralize(stats.objects_skipped, "object"),
                    failed => pluralize(failed, "object"),
                };
                let hint = error.hint.as_deref().unwrap_or("Rewrite it or move it away, then run `hiberg sync`.");
                let detail = format!("{failed} could not be copied. {}. {hint}", error.message.trim_end_matches('.'));
                RunOutcome::Failed(RunFailure { code: FailureCode::ObjectMigrationReport, detail })
            }
        })
    }
}
