//! `hiberg review`.

use std::process::ExitCode;

use clap::Args;

use super::engine::{EngineFlags, with_engine};
use super::follow::{
    LaunchFlags, {self},
};
use super::summary;
use crate::error::Result;
use crate::model::{Run, RunState, SettingOverrides, TableName};
use crate::service::{RevisedPlan, Service};

/// Show the plan that waits for review. Given settings, change those of a Start and plan it again
#[derive(Args)]
#[command(after_help = "Example:\n  hiberg review glue:lake.orders --unmatched-source-fields drop")]
pub struct ReviewArgs {
    /// The table whose plan waits for review, or the run's id
    #[arg(value_name = "DEST")]
    destination: String,
    /// Read the columns whose conversion depends on their values, and count exactly what would be lost
    #[arg(long)]
    check_values: bool,
    /// Print the run as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    settings: SettingOverrides,
    #[command(flatten)]
    engine: EngineFlags,
}

impl ReviewArgs {
    pub async fn run(self, service: &Service) -> Result<ExitCode> {
        let (run, destination) = service.runs().selected_run(&service.runs().run_selector(&self.destination)?)?;
        let mut run =
            revise(service, with_engine(service, run, &self.engine).await?, destination, self.settings).await?;
        if self.check_values && run.state == RunState::PendingReview {
            let launch = LaunchFlags { detach: false, foreground: false, json: self.json };
            run = follow::launch_run(service, &launch, service.reviews().check_values(&run)?, None).await?;
        }
        summary::print(service, &run, self.json).map(|()| follow::exit_code(&run))
    }
}

async fn revise(service: &Service, run: Run, destination: TableName, flags: SettingOverrides) -> Result<Run> {
    let settings = flags.resolve_paths()?.apply_to_chosen(run.settings.clone());
    if settings == run.settings && run.state == RunState::PendingReview {
        return Ok(run);
    }
    match service.reviews().change_settings(&run, destination, settings).await? {
        RevisedPlan::Updated(run) => Ok(*run),
        RevisedPlan::Replan(locked_run) => follow::in_foreground(service, *locked_run).await,
    }
}
