//! Compaction and the expiry of snapshots.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use super::ensure_not_migrating;
use crate::config::Budget;
use crate::error::{Error, Kind, Result};
use crate::maintain::{Compacted, Compaction, Expiry};
use crate::model::{Limits, TableName};
use crate::service::{Action, Service};
use crate::table::{Retention, Table};

impl Service {
    async fn maintainable(&self, name: &TableName) -> Result<Table> {
        let table = self.host.table(name).await?;
        ensure_not_migrating(&table).map(|()| table)
    }

    /// Only reads.
    pub async fn plan_compaction(&self, name: &TableName, target_file_size: Option<u64>) -> Result<Compaction> {
        Compaction::plan(&self.maintainable(name).await?, target_file_size).await
    }

    /// Plans on the table as it is now. `rows_done` counts the rows that have been read.
    pub async fn compact(
        &self,
        name: &TableName,
        target_file_size: Option<u64>,
        limits: Limits,
        rows_done: Arc<AtomicU64>,
    ) -> Result<Compacted> {
        let work = async {
            let (table, limits) = (self.maintainable(name).await?, limits.or(self.host.config.limits()));
            self.host.traffic.limit_bandwidth(limits.max_bandwidth);
            let (catalog, spill) = (self.host.catalog(&name.catalog)?, self.host.home.private_folder("spill")?);
            Compaction::plan(&table, target_file_size)
                .await?
                .run(table, catalog, Budget::new(limits), spill, rows_done)
                .await
        };
        let action = Action::on("compact", name).flag("--yes", true).option("--target-file-size", target_file_size);
        self.write(action, work, |_| None).await
    }

    async fn expiry(
        &self,
        name: &TableName,
        max_age_seconds: Option<u64>,
        min_snapshots: Option<usize>,
    ) -> Result<(Table, Expiry)> {
        let table = self.maintainable(name).await?;
        let retention = match (min_snapshots, max_age_seconds) {
            (Some(min_snapshots), Some(max_age_seconds)) => Retention { min_snapshots, max_age_seconds },
            _ => {
                let (own, service) = (table.retention()?, table.maintenance().await?.unwrap_or_default());
                let kept = service.min_snapshots.map(|count| count as usize);
                Retention {
                    min_snapshots: min_snapshots.or(kept).unwrap_or(own.min_snapshots),
                    max_age_seconds: max_age_seconds
                        .or(service.max_snapshot_age_seconds)
                        .unwrap_or(own.max_age_seconds),
                }
            }
        };
        Expiry::plan(&table, retention).await.map(|expiry| (table, expiry))
    }

    /// Only reads. What is not given comes from the table's service, or else its properties.
    pub async fn plan_expiry(
        &self,
        name: &TableName,
        max_age_seconds: Option<u64>,
        min_snapshots: Option<usize>,
    ) -> Result<Expiry> {
        Ok(self.expiry(name, max_age_seconds, min_snapshots).await?.1)
    }

    /// With `approved`, refuses to expire a snapshot that is not among those.
    pub async fn expire_snapshots(
        &self,
        name: &TableName,
        max_age_seconds: Option<u64>,
        min_snapshots: Option<usize>,
        approved: Option<&Expiry>,
    ) -> Result<Expiry> {
        let work = async {
            let (table, expiry) = self.expiry(name, max_age_seconds, min_snapshots).await?;
            if approved.is_some_and(|approved| {
                expiry.expired_snapshots.iter().any(|id| approved.expired_snapshots.binary_search(id).is_err())
            }) {
                return Err(Error::new(
                    Kind::Conflict,
                    format!("more snapshots of {name} would expire now than were shown"),
                )
                .hint("Nothing was changed. Look again."));
            }
            expiry.run(table).await
        };
        let action = Action::on("expire-snapshots", name)
            .flag("--yes", true)
            .option("--max-age", max_age_seconds.map(|seconds| format!("{seconds}s")))
            .option("--min-snapshots", min_snapshots);
        self.write(action, work, |_| None).await
    }
}
