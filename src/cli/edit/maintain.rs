//! `hiberg compact`, `hiberg expire-snapshots` and `hiberg remove-orphans`.

use clap::Args;
use serde::Serialize;

use super::{ConfirmFlags, output};
use crate::cli::follow;
use crate::error::{Error, Result};
use crate::executor::LockedRun;
use crate::maintain::{DEFAULT_ORPHAN_AGE_SECONDS, SAFE_ORPHAN_AGE_SECONDS};
use crate::model::text::{parse_seconds, parse_size};
use crate::model::{ResourceLimits, ResultLevel, Settings, TableName};
use crate::service::Service;

impl ConfirmFlags {
    fn print(&self, table: &TableName, result: &impl Serialize, summary: String, notes: Vec<String>) -> Result<()> {
        if self.json {
            let mut json = serde_json::to_value(result)?;
            json["table"] = table.to_string().into();
            json["dryRun"] = self.dry_run.into();
            return output::json(&json);
        }
        output::line(format!("{table}: {}{summary}", if self.dry_run { "(a dry run) " } else { "" }));
        notes.iter().for_each(|note| output::line(format!("  {note}")));
        Ok(())
    }

    async fn run_and_print(
        &self,
        service: &Service,
        table: &TableName,
        locked_run: LockedRun,
        detach: bool,
    ) -> Result<()> {
        let Some(result) = follow::result_of(service, locked_run, detach, self.json).await? else { return Ok(()) };
        self.print(
            table,
            &result.details,
            result.summary.clone(),
            result.lines_of(ResultLevel::Note).cloned().collect(),
        )
    }
}

/// Rewrite small, oversized and unsorted files to the table's target size and sort order, and apply delete files
#[derive(Args)]
#[command(after_help = "Example:\n  hiberg compact glue:lake.orders --target-file-size 256MiB")]
pub struct CompactArgs {
    /// An Iceberg table that is not under migration
    table: String,
    /// The size of the new files [default: the table's, or 512MiB]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    target_file_size: Option<u64>,
    /// Rewrite only the files that may hold rows which meet this SQL condition
    #[arg(long = "where", value_name = "CONDITION")]
    condition: Option<String>,
    /// Do it in the background, where it survives the terminal, and print the run instead of its result
    #[arg(long, conflicts_with = "dry_run")]
    detach: bool,
    #[command(flatten)]
    confirm: ConfirmFlags,
    #[command(flatten)]
    limits: ResourceLimits,
}

impl CompactArgs {
    pub async fn run(self, service: &Service) -> Result<()> {
        let table = service.table_name(&self.table)?;
        let size = self.target_file_size;
        if let Some(target_file_size) = size {
            Settings { target_file_size, ..Default::default() }.check()?;
        }
        if self.confirm.needs_confirmation(service, "compact", Some(&table))? || self.confirm.dry_run {
            let plan = service.maintenance().plan_compaction(&table, size, self.condition.as_deref()).await?;
            if self.confirm.dry_run || plan.is_empty() {
                return self.confirm.print(&table, &plan, plan.summary(), plan.notes());
            }
            plan.notes().iter().for_each(output::note);
            output::confirm(
                &format!("In {table}, this {}. The old files stay until their snapshots expire.", plan.summary()),
                "y",
            )?;
        }
        let locked_run = service.maintenance().compact(&table, size, self.condition, self.limits).await?;
        self.confirm.run_and_print(service, &table, locked_run, self.detach).await
    }
}

/// Remove old snapshots, and tags and branches past their retention, and delete the files that only they need
#[derive(Args)]
#[command(after_help = "Example:\n  hiberg expire-snapshots glue:lake.orders --max-age 5d --min-snapshots 3")]
pub struct ExpireSnapshotsArgs {
    /// An Iceberg table that is not under migration
    table: String,
    /// Keep snapshots younger than this [default: the table's, or 5d]
    #[arg(long, alias = "max-snapshot-age", value_name = "DURATION", value_parser = parse_seconds)]
    max_age: Option<u64>,
    /// Keep this many snapshots of each branch, however old [default: the table's, or 1]
    #[arg(long, value_name = "N")]
    min_snapshots: Option<std::num::NonZeroUsize>,
    /// Do it in the background, where it survives the terminal, and print the run instead of its result
    #[arg(long, conflicts_with = "dry_run")]
    detach: bool,
    #[command(flatten)]
    confirm: ConfirmFlags,
}

impl ExpireSnapshotsArgs {
    pub async fn run(self, service: &Service) -> Result<()> {
        let table = service.table_name(&self.table)?;
        let count = self.min_snapshots.map(usize::from);
        let mut approved = None;
        if self.confirm.needs_confirmation(service, "expire-snapshots", Some(&table))? || self.confirm.dry_run {
            let plan = service.maintenance().plan_expiry(&table, self.max_age, count).await?;
            if self.confirm.dry_run || plan.is_empty() {
                return self.confirm.print(&table, &plan, plan.summary(false), plan.notes());
            }
            plan.notes().iter().for_each(output::note);
            output::confirm(&format!("In {table}, this {}. That cannot be undone.", plan.summary(false)), &table.name)?;
            approved = Some(plan);
        }
        let locked_run = service.maintenance().expire_snapshots(&table, self.max_age, count, approved.as_ref()).await?;
        self.confirm.run_and_print(service, &table, locked_run, self.detach).await
    }
}

/// Delete the files in the table's folders that no snapshot refers to, and abort its stale uploads
#[derive(Args)]
#[command(after_help = "Example:\n  hiberg remove-orphans glue:lake.orders --older-than 7d --dry-run")]
pub struct RemoveOrphansArgs {
    /// An Iceberg table that is not under migration
    table: String,
    /// Keep files younger than this, which a writer may still commit [default: 3d]
    #[arg(long, value_name = "DURATION", value_parser = parse_seconds)]
    older_than: Option<u64>,
    /// Allow an age under a day. No writer may be at work on the table
    #[arg(long)]
    force: bool,
    /// Do it in the background, where it survives the terminal, and print the run instead of its result
    #[arg(long, conflicts_with = "dry_run")]
    detach: bool,
    #[command(flatten)]
    confirm: ConfirmFlags,
}

impl RemoveOrphansArgs {
    pub async fn run(self, service: &Service) -> Result<()> {
        let table = service.table_name(&self.table)?;
        let age = self.older_than.unwrap_or(DEFAULT_ORPHAN_AGE_SECONDS);
        if age < SAFE_ORPHAN_AGE_SECONDS && !self.force && !self.confirm.dry_run {
            return Err(Error::refused(format!(
                "a file of {table} that is less than a day old may belong to a write that is under way"
            ))
            .hint("Give a greater --older-than, or stop the table's writers and add --force."));
        }
        if self.confirm.needs_confirmation(service, "remove-orphans", Some(&table))? || self.confirm.dry_run {
            let plan = service.maintenance().plan_orphan_removal(&table, age).await?;
            let lines = [plan.notes(), plan.orphan_files.clone()].concat();
            if self.confirm.dry_run || plan.is_empty() {
                return self.confirm.print(&table, &plan, plan.summary(false), lines);
            }
            lines.iter().for_each(output::note);
            output::confirm(&format!("In {table}, this {}. That cannot be undone.", plan.summary(false)), &table.name)?;
        }
        let locked_run = service.maintenance().remove_orphans(&table, age).await?;
        self.confirm.run_and_print(service, &table, locked_run, self.detach).await
    }
}
