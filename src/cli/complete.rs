//! `hiberg complete`.

use std::process::ExitCode;

use clap::Args;
use serde_json::json;

use super::{bulk, output};
use crate::config::parse_role_arn;
use crate::error::Result;
use crate::service::Service;

/// End the migration, and open the table to other writers. No sync is possible afterwards
#[derive(Args)]
#[command(after_help = "Example:\n  hiberg complete glue:lake.orders --yes")]
pub struct CompleteArgs {
    /// The table under migration, or a pattern such as 'glue:lake.*'
    #[arg(value_name = "DEST")]
    destination: String,
    /// Complete it even if it is behind its source, or its last run failed
    #[arg(long)]
    force: bool,
    /// Switch on Glue's optimizers, which then run as this role [default: the catalog's optimizer-role]
    #[arg(long, value_name = "ARN", value_parser = parse_role_arn)]
    optimizer_role: Option<String>,
    /// Do not ask for confirmation
    #[arg(long, short)]
    yes: bool,
    /// Print the checklist as JSON
    #[arg(long)]
    json: bool,
}

impl CompleteArgs {
    pub async fn run(self, service: &Service) -> Result<ExitCode> {
        if let Some(pattern) = service.bulk().pattern(&self.destination)? {
            return bulk::finish::complete(
                service,
                &pattern,
                self.force,
                self.optimizer_role.as_deref(),
                self.yes,
                self.json,
            )
            .await;
        }
        let destination = service.table_name(&self.destination)?;
        if !self.yes {
            service.ensure_writable(&destination)?;
            output::ensure_can_ask("complete")?;
            let (table, migration) = service.completion().idle_migration(&destination).await?;
            let checklist = service.completion().checklist(&table, &migration).await?;
            super::summary::checklist_lines(&checklist).for_each(output::note);
            if !self.force {
                checklist.ensure_no_blockers(&destination)?;
            }
            output::confirm(
                &format!(
                    "After this, {destination} can no longer be synced from {}. That cannot be undone.",
                    migration.source
                ),
                &destination.name,
            )?;
        }
        let checklist = service.completion().complete(&destination, self.force, self.optimizer_role.as_deref()).await?;
        if self.json {
            output::json(&json!({"destination": destination, "state": "complete", "checklist": checklist}))?;
        } else {
            output::line(format!("{destination} is complete, and open to writers and maintenance"));
            super::summary::checklist_lines(&checklist).filter(|_| self.yes).for_each(output::line);
            output::line(&checklist.maintenance);
        }
        Ok(super::exit_code(checklist.optimizers_failed))
    }
}
