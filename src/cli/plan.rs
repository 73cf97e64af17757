//! `hiberg plan`.

use std::process::ExitCode;

use clap::Args;

use super::bulk::assess::{AssessArgs, AssessmentFormat};
use super::follow::LaunchFlags;
use crate::error::Result;
use crate::executor::begin::RunOptions;
use crate::model::{ResourceLimits, SettingOverrides, Settings, ValueCheckMode};
use crate::service::Service;

/// Read every footer of a source and report what a migration would do. Writes to no catalog and no bucket
#[derive(Args)]
#[command(
    after_help = "Examples:\n  hiberg plan glue:sales.orders --incompatible-values setNull\n  hiberg plan 'glue:sales.*' --format html > sales.html"
)]
pub struct PlanArgs {
    /// A Hive table, as [CATALOG:]DATABASE.TABLE, a pattern such as 'glue:sales.*', or a Hive-layout folder
    source: String,
    /// Print an assessment, with a line for each table [default for a pattern: text]
    #[arg(long, conflicts_with = "json", ignore_case = true)]
    format: Option<AssessmentFormat>,
    /// Assess from listings alone, and read no footer
    #[arg(long)]
    quick: bool,
    /// Read the columns whose conversion depends on their values, and count exactly what would be lost
    #[arg(long, conflicts_with = "quick")]
    check_values: bool,

    /// Print the run as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    settings: SettingOverrides,
    #[command(flatten)]
    limits: ResourceLimits,
}

impl PlanArgs {
    pub async fn run(self, service: &Service) -> Result<ExitCode> {
        let Self { quick, limits, .. } = self;
        let options =
            RunOptions { limits, value_check: ValueCheckMode::on_if(self.check_values), ..Default::default() };
        let settings = self.settings.resolve_and_apply(Settings::default())?;
        if quick || self.format.is_some() || service.bulk().pattern(&self.source)?.is_some() {
            let format = if self.json { AssessmentFormat::Json } else { self.format.unwrap_or_default() };
            return AssessArgs { typed: self.source, quick, format, settings, options }.run(service).await;
        }
        let locked_run = service.migrations().plan(service.source_name(&self.source)?, settings, options)?;
        LaunchFlags::in_foreground(self.json).run(service, locked_run, None).await
    }
}
