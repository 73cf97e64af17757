//! The commands that need no configuration and no journal, and so run where there is no home folder.

use std::process::ExitCode;

use clap::Subcommand;

use crate::error::Result;
use crate::model::Limits;

#[derive(Subcommand)]
pub enum Command {
    /// Do the tasks on standard input, and answer on standard output. An engine such as Spark runs this
    #[command(after_help = "Example:\n  hiberg worker --threads 4 < batch.jsonl > results.jsonl")]
    Worker {
        #[command(flatten)]
        limits: Limits,
    },
}

impl Command {
    pub async fn run(self, read_only: bool) -> Result<ExitCode> {
        match self {
            Self::Worker { limits } => crate::worker::serve(limits, read_only).await?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
