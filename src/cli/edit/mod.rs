//! The commands that edit and maintain Iceberg tables: `sql`, `schema`, `compact`, `expire-snapshots`,
//! `remove-orphans` and `maintain`.
//!
//! [`EditCommand`] dispatches to them. Each plans its change, shows it, asks for confirmation and then applies it. They
//! share `ConfirmFlags`, in which `--dry-run` stops after the plan and `--yes` skips the confirmation.

mod maintain;
mod maintain_all;
mod schema;
mod sql;

use std::process::ExitCode;

use clap::Subcommand;

use super::confirm_flags::ConfirmFlags;
use super::output;
use crate::edit::DiffLine;
use crate::error::Result;
use crate::model::TableName;
use crate::service::Service;

/// The subcommands that edit and maintain tables.
#[derive(Subcommand)]
pub enum EditCommand {
    Sql(sql::SqlArgs),
    Schema(schema::SchemaArgs),
    Compact(maintain::CompactArgs),
    ExpireSnapshots(maintain::ExpireSnapshotsArgs),
    RemoveOrphans(maintain::RemoveOrphansArgs),
    Maintain(maintain_all::MaintainArgs),
}

impl EditCommand {
    pub async fn run(self, service: &Service) -> Result<ExitCode> {
        match self {
            Self::Sql(command) => command.run(service).await,
            Self::Schema(command) => command.run(service).await,
            Self::RemoveOrphans(command) => command.run(service).await,
            Self::Maintain(command) => return command.run(service).await,
            Self::Compact(command) => command.run(service).await,
            Self::ExpireSnapshots(command) => command.run(service).await,
        }
        .map(|()| ExitCode::SUCCESS)
    }
}

impl ConfirmFlags {
    /// Returns whether to ask for confirmation. Fails early if there is no terminal to ask on, or if `table` is
    /// read-only.
    fn needs_confirmation(&self, service: &Service, command: &str, table: Option<&TableName>) -> Result<bool> {
        if self.dry_run || self.yes {
            return Ok(false);
        }
        if let Some(table) = table {
            service.ensure_writable(table)?;
        }
        output::ensure_can_ask(command).map(|()| true)
    }
}

fn diff_lines<'a>(table: &TableName, diff: &'a [DiffLine]) -> impl Iterator<Item = String> + use<'a> {
    std::iter::once(table.to_string()).chain(diff.iter().map(|line| format!("  {line}")))
}

/// Asks for `y`, or for the name of the table `lossy` if the changes lose some of its data.
fn confirm_changes(lossy: Option<&TableName>) -> Result<()> {
    match lossy {
        Some(table) => {
            output::confirm(&format!("After this, readers of {table} no longer see some of its data."), &table.name)
        }
        None => output::confirm("These changes will be committed.", "y"),
    }
}
