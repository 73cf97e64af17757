//! Plans, confirms and begins compaction, snapshot expiry and orphan removal.

use std::num::NonZeroUsize;

use crate::console::context::{ScreenContext, then};
use crate::console::overlay::{ConfirmDialog, ConfirmRequest, PromptDialog};
use crate::console::screen::launch_and_show;
use crate::console::text::{LabeledText, with_capital};
use crate::console::theme::Tone;
use crate::error::Error;
use crate::maintain::DEFAULT_ORPHAN_AGE_SECONDS;
use crate::model::text::{duration, parse_seconds};
use crate::model::{ResourceLimits, TableName};
use crate::table::RetentionPolicy;

fn notes(consequence: String, warnings: Vec<String>) -> Vec<LabeledText> {
    let warnings = warnings.into_iter().map(|line| Tone::Warning.note("Note", line));
    [Tone::Strong.note("Then", consequence)].into_iter().chain(warnings).collect()
}

fn sentences(summary: String, notes: Vec<String>) -> String {
    [with_capital(&summary)].into_iter().chain(notes).collect::<Vec<_>>().join(". ") + "."
}

pub fn compact(table: TableName, context: &mut ScreenContext<'_>) {
    context.change("Reading the table's manifests", |service| async move {
        let plan = service.maintenance().plan_compaction(&table, None, None).await?;
        if plan.is_empty() {
            return then(move |context| context.say(Tone::Plain, sentences(plan.summary(), plan.notes())));
        }
        let consequence = format!("It {}. The old files stay until their snapshots expire.", plan.summary());
        let request =
            ConfirmRequest::new("Compact the table", table.clone(), notes(consequence, plan.notes()), |context| {
                let launch = context.app.launcher.run;
                context.change(format!("Compacting {table}"), |service| async move {
                    launch_and_show(
                        &service,
                        launch,
                        service.maintenance().compact(&table, None, None, ResourceLimits::default()).await?,
                    )
                });
            });
        then(|context| context.show(ConfirmDialog::new(request)))
    });
}

/// The prompt begins with the table's own `retention`.
pub fn ask_for_expiry_age(table: TableName, retention: Option<RetentionPolicy>, context: &mut ScreenContext<'_>) {
    let fields = [
        ("Older than", retention.map(|own| duration(own.max_age_seconds)).unwrap_or_default()),
        ("Keep at least", retention.map(|own| own.min_snapshots.to_string()).unwrap_or_default()),
    ];
    let notes = vec![
        Tone::Plain
            .note("", "An age such as 5d or 12h, and a number of snapshots. The next dialog shows what would expire."),
    ];
    context.show(PromptDialog::new("Expire snapshots", notes, fields, move |typed, context| {
        let age = parse_seconds(&typed[0]).map_err(Error::refused)?;
        let kept = typed[1]
            .parse::<NonZeroUsize>()
            .map_err(|_| Error::refused("the number of snapshots must be 1 or more"))?;
        expire(table.clone(), age, kept.get(), context);
        Ok(())
    }));
}

fn expire(table: TableName, age: u64, kept: usize, context: &mut ScreenContext<'_>) {
    context.change("Reading the table's snapshots", |service| async move {
        let plan = service.maintenance().plan_expiry(&table, Some(age), Some(kept)).await?;
        if plan.is_empty() {
            return then(move |context| context.say(Tone::Plain, sentences(plan.summary(false), Vec::new())));
        }
        let notes = notes(format!("It {}. That cannot be undone.", plan.summary(false)), plan.notes());
        let request = ConfirmRequest::new("Expire snapshots", table.clone(), notes, move |context| {
            let launch = context.app.launcher.run;
            context.change(format!("Expiring snapshots of {table}"), |service| async move {
                launch_and_show(
                    &service,
                    launch,
                    service.maintenance().expire_snapshots(&table, Some(age), Some(kept), Some(&plan)).await?,
                )
            });
        });
        then(|context| context.show(ConfirmDialog::new(request.require_name(""))))
    });
}

pub fn remove_orphans(table: TableName, context: &mut ScreenContext<'_>) {
    context.change("Listing the table's files", |service| async move {
        let plan = service.maintenance().plan_orphan_removal(&table, DEFAULT_ORPHAN_AGE_SECONDS).await?;
        if plan.is_empty() {
            return then(move |context| context.say(Tone::Plain, sentences(plan.summary(false), plan.notes())));
        }
        let notes = notes(format!("It {}. That cannot be undone.", plan.summary(false)), plan.notes());
        let request = ConfirmRequest::new("Remove orphan files", table.clone(), notes, |context| {
            let launch = context.app.launcher.run;
            context.change(format!("Removing orphan files of {table}"), |service| async move {
                launch_and_show(
                    &service,
                    launch,
                    service.maintenance().remove_orphans(&table, DEFAULT_ORPHAN_AGE_SECONDS).await?,
                )
            });
        });
        then(|context| context.show(ConfirmDialog::new(request.require_name(""))))
    });
}
