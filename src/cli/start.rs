//! `hiberg start`.

use std::process::ExitCode;

use clap::Args;

use super::bulk::runs;
use super::engine::EngineFlags;
use super::follow::LaunchFlags;
use crate::error::Result;
use crate::executor::begin::RunOptions;
use crate::model::{ResourceLimits, SettingOverrides, Settings, ValueCheckMode};
use crate::service::Service;

/// Begin a migration: plan it, create the Iceberg table and copy the rows
#[derive(Args)]
#[command(
    after_help = "Examples:\n  hiberg start glue:sales.orders glue:lake.orders --review\n  hiberg start 'glue:sales.*' glue:lake"
)]
pub struct StartArgs {
    /// A Hive table, as [CATALOG:]DATABASE.TABLE, a pattern such as 'glue:sales.*', or a Hive-layout folder
    source: String,
    /// The Iceberg table to create, as [CATALOG:]DATABASE.TABLE; for a pattern, a database or 'glue:*.*_iceberg'
    #[arg(value_name = "DEST")]
    destination: String,
    /// Wait in pendingReview once the plan is made
    #[arg(long)]
    review: bool,
    /// Read the columns whose conversion depends on their values, and count exactly what would be lost
    #[arg(long)]
    check_values: bool,

    #[command(flatten)]
    launch: LaunchFlags,
    #[command(flatten)]
    settings: SettingOverrides,
    #[command(flatten)]
    limits: ResourceLimits,
    #[command(flatten)]
    engine: EngineFlags,
}

impl StartArgs {
    pub async fn run(self, service: &Service) -> Result<ExitCode> {
        let options = RunOptions {
            review: self.review,
            value_check: ValueCheckMode::on_if(self.check_values),
            limits: self.limits,
            spark: self.engine.apply_to(None)?,
            ..Default::default()
        };
        let settings = self.settings.resolve_and_apply(Settings::default())?;
        if let Some(pattern) = service.bulk().pattern(&self.source)? {
            return runs::start(service, &pattern, &self.destination, settings, options, &self.launch).await;
        }
        let source = service.source_name(&self.source)?;
        let destination = service.table_name(&self.destination)?;
        let locked_run = service.migrations().start(source, destination, settings, options).await?;
        self.launch.run(service, locked_run, None).await
    }
}
