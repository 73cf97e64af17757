//! Plans a compaction, an expiry or an orphan removal, and begins one, which the caller hands to an executor.

use crate::error::Result;
use crate::executor::begin::RunOptions;
use crate::executor::{LockedRun, begin};
use crate::maintain::{CompactionPlan, OrphanRemoval, SAFE_ORPHAN_AGE_SECONDS, SnapshotExpiry};
use crate::model::{Operation, ResourceLimits, TableName};
use crate::provenance::{Migration, MigrationStatus};
use crate::service::{AuditedAction, MaintenanceService};
use crate::table::Table;

impl MaintenanceService<'_> {
    async fn load_maintainable(self, name: &TableName) -> Result<Table> {
        let table = self.session.table(name).await?;
        Migration::ensure_not_open(&table).map(|()| table)
    }

    /// Plans a compaction without writing anything.
    pub async fn plan_compaction(
        self,
        name: &TableName,
        target_file_size: Option<u64>,
        condition: Option<&str>,
    ) -> Result<CompactionPlan> {
        CompactionPlan::plan(&self.load_maintainable(name).await?, target_file_size, condition).await
    }

    /// Begins a compaction, which plans again from the table's state at that time.
    pub async fn compact(
        self,
        name: &TableName,
        target_file_size: Option<u64>,
        condition: Option<String>,
        limits: ResourceLimits,
    ) -> Result<LockedRun> {
        let action = AuditedAction::on("compact", name)
            .flag("--yes", true)
            .option("--target-file-size", target_file_size)
            .option("--where", condition.as_ref());
        self.begin(action, name, Operation::Compact { target_file_size, condition }, limits).await
    }

    /// Plans an expiry without writing anything.
    pub async fn plan_expiry(
        self,
        name: &TableName,
        max_age_seconds: Option<u64>,
        min_snapshots: Option<usize>,
    ) -> Result<SnapshotExpiry> {
        SnapshotExpiry::plan(&self.load_maintainable(name).await?, max_age_seconds, min_snapshots).await
    }

    /// Begins an expiry. With `approved`, it fails if it would expire a snapshot that `approved` does not list.
    pub async fn expire_snapshots(
        self,
        name: &TableName,
        max_age_seconds: Option<u64>,
        min_snapshots: Option<usize>,
        approved: Option<&SnapshotExpiry>,
    ) -> Result<LockedRun> {
        let action = AuditedAction::on("expire-snapshots", name)
            .flag("--yes", true)
            .option("--max-age", max_age_seconds.map(|seconds| format!("{seconds}s")))
            .option("--min-snapshots", min_snapshots);
        let approved_refs = approved.map(|plan| plan.expired_refs.clone()).unwrap_or_default();
        let approved = approved.map(|plan| plan.expired_snapshots.clone());
        self.begin(
            action,
            name,
            Operation::ExpireSnapshots { max_age_seconds, min_snapshots, approved, approved_refs },
            Default::default(),
        )
        .await
    }

    /// Finds the orphan files without deleting any.
    pub async fn plan_orphan_removal(self, name: &TableName, older_than_seconds: u64) -> Result<OrphanRemoval> {
        OrphanRemoval::plan(&self.load_maintainable(name).await?, older_than_seconds).await
    }

    pub async fn remove_orphans(self, name: &TableName, older_than_seconds: u64) -> Result<LockedRun> {
        let action = AuditedAction::on("remove-orphans", name)
            .flag("--yes", true)
            .option("--older-than", Some(format!("{older_than_seconds}s")))
            .flag("--force", older_than_seconds < SAFE_ORPHAN_AGE_SECONDS);
        self.begin(action, name, Operation::RemoveOrphans { older_than_seconds }, Default::default()).await
    }

    /// Why `maintain` does not apply to the table, if it does not.
    pub async fn reason_to_skip(self, name: &TableName) -> Result<Option<&'static str>> {
        let table = self.session.table(name).await?;
        Ok(match Migration::of(&table)? {
            Some(migration) if migration.status == MigrationStatus::Migrating => Some("it is under migration"),
            _ => table.capabilities().manages_files.then_some("S3 Tables maintains it"),
        })
    }

    /// Hands the table's maintenance to Glue. Returns the names of the optimizers that are on.
    pub async fn start_optimizers(self, name: &TableName, role: &str) -> Result<Vec<&'static str>> {
        let action = AuditedAction::on("maintain", name).option("--optimizer-role", Some(role)).flag("--yes", true);
        self.service
            .write(action, async { self.load_maintainable(name).await?.start_optimizers(role).await }, |_| None)
            .await
    }

    async fn begin(
        self,
        action: AuditedAction<'_>,
        name: &TableName,
        operation: Operation,
        limits: ResourceLimits,
    ) -> Result<LockedRun> {
        let work =
            begin::check_or_maintenance(self.session, name, operation, RunOptions { limits, ..Default::default() });
        self.service.write(action, work, |locked_run| Some(&locked_run.run)).await
    }
}
