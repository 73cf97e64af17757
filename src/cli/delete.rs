//! `hiberg delete`.

use std::process::ExitCode;

use clap::Args;
use serde_json::json;

use super::output;
use crate::error::Result;
use crate::service::Service;

/// Drop a table that is still under migration, and the files that hiberg wrote for it. The source is not touched
#[derive(Args)]
#[command(after_help = "Example:\n  hiberg delete glue:lake.orders")]
pub struct DeleteArgs {
    /// The table under migration
    #[arg(value_name = "DEST")]
    destination: String,
    /// Do not ask for confirmation
    #[arg(long, short)]
    yes: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

impl DeleteArgs {
    pub async fn run(self, service: &Service) -> Result<ExitCode> {
        let destination = service.table_name(&self.destination)?;
        if !self.yes {
            service.ensure_writable(&destination)?;
            output::ensure_can_ask("delete")?;
            let (table, migration) = service.completion().idle_migration(&destination).await?;
            let question = format!(
                "This drops {destination}. {} Rows that {} no longer has are lost.",
                service.completion().describe_file_deletion(&table, &migration).await?,
                migration.source
            );
            output::confirm(&question, &destination.name)?;
        }
        let files = service.completion().delete(&destination).await?;
        if self.json {
            output::json(
                &json!({"destination": destination, "state": "deleted", "filesDeleted": files.deleted, "filesLeftBecause": files.kept_because}),
            )?;
        } else {
            output::line(format!("{destination} is dropped, and {files}"));
        }
        Ok(ExitCode::SUCCESS)
    }
}
