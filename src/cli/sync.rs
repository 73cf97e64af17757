//! `hiberg sync`.

use std::process::ExitCode;

use clap::Args;

use super::bulk::runs;
use super::engine::EngineFlags;
use super::follow::LaunchFlags;
use crate::error::Result;
use crate::executor::begin::RunOptions;
use crate::model::text::parse_seconds;
use crate::model::{ResourceLimits, ValueCheckMode};
use crate::service::{ScheduledRun, Service};

/// Copy what has changed in the source, or resume a failed or cancelled run. It never changes a setting
#[derive(Args)]
#[command(after_help = "Example:\n  hiberg sync glue:lake.orders --every 10m")]
pub struct SyncArgs {
    /// The table under migration, or a pattern such as 'glue:lake.*'
    #[arg(value_name = "DEST")]
    destination: String,
    /// Wait in pendingReview once the plan is made
    #[arg(long)]
    review: bool,
    /// Read the columns whose conversion depends on their values, and count exactly what would be lost
    #[arg(long)]
    check_values: bool,

    /// Keep syncing with this pause between runs, until `cancel` or `complete`
    #[arg(long, value_name = "DURATION", value_parser = parse_seconds, conflicts_with = "review")]
    every: Option<u64>,
    /// Roll back the changes that another writer has made to the table
    #[arg(long)]
    discard_foreign: bool,
    #[command(flatten)]
    launch: LaunchFlags,
    #[command(flatten)]
    limits: ResourceLimits,
    #[command(flatten)]
    engine: EngineFlags,
}

impl SyncArgs {
    pub async fn run(self, service: &Service) -> Result<ExitCode> {
        let options = RunOptions {
            review: self.review,
            value_check: ValueCheckMode::on_if(self.check_values),
            discard_foreign: self.discard_foreign,
            limits: self.limits,
            spark: self.engine.apply_to(None)?,
            skips_empty_review: false,
        };
        if let Some(pattern) = service.bulk().pattern(&self.destination)? {
            return runs::sync(service, &pattern, options, self.every, &self.launch).await;
        }
        let ScheduledRun { locked_run, schedule_id: watch } =
            service.migrations().sync(service.table_name(&self.destination)?, options, self.every).await?;
        self.launch.run(service, locked_run, watch.as_deref()).await
    }
}
