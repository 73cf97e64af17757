//! Prints a run, as text or as JSON.

use super::{output, progress};
use crate::error::{Error, ErrorKind, Result};
use crate::model::text::{count, duration, format_timestamp, pluralize, shell_word, size};
use crate::model::{FailureCode, FinalAction, FindingEffect, Operation, Run, RunFailure, RunState};
use crate::plan::report::ReportKind;
use crate::plan::{MigrationPlan, build_plan};
use crate::service::{CompletionChecklist, Service};

const MAX_FINDINGS: usize = 25;

/// Returns the JSON that takes a run's place in an array of runs, when the request was refused before a run existed.
pub fn refusal_json(error: &Error) -> serde_json::Value {
    let RunFailure { code, detail } = error.clone().into();
    let code =
        if matches!(error.kind, ErrorKind::Usage | ErrorKind::Refused) { "refused".into() } else { code.to_string() };
    serde_json::json!({"state": "refused", "failureReason": {"code": code, "detail": detail}})
}

pub fn print(service: &Service, run: &Run, as_json: bool) -> Result<()> {
    if as_json {
        output::json(&service.runs().public_json(run)?)?;
    } else {
        print_figures(run);
        let has_unapproved_plan = run.planning_stats.objects_scanned > 0 && !run.approved && !run.state.has_executor();
        if (has_unapproved_plan || run.state == RunState::PendingReview)
            && let Ok(scan) = &service.reviews().scan(run)
        {
            print_findings(&build_plan(scan, &run.settings));
        }
        if let Some(seconds) = service.runs().sync_every_seconds(run)? {
            output::line(format!(
                "  {}s every {}, until it is cancelled",
                if run.operation.is_load() { "load" } else { "sync" },
                duration(seconds)
            ));
        }
    }
    print_problems(run);
    if run.failure_reason.as_ref().is_some_and(|failure| failure.code == FailureCode::ObjectMigrationReport) && !as_json
    {
        print_offending_values(service, run)?;
    }
    if let Some(step) = next_step(run).filter(|_| !as_json && run.closed_by.is_none() && !run.is_remote()) {
        output::note(format!("Next: {step}"));
    }
    Ok(())
}

pub fn print_problems(run: &Run) {
    run.warnings.iter().for_each(|warning| output::note(format!("warning: {warning}")));
    if let Some(failure) = &run.failure_reason {
        output::note(format!("error: {} ({})", failure.detail, failure.code));
    }
}

/// Returns the state to show in a list of tables: the run's state, or the final action if its migration has ended.
pub fn state_word(run: &Run) -> String {
    match run.closed_by {
        Some(FinalAction::Complete) => "complete".into(),
        Some(FinalAction::CutOver) => "cut over".into(),
        Some(FinalAction::Delete) => "deleted".into(),
        None if run.state == RunState::PendingReview && !run.has_valid_plan => "pendingReview (blocked)".into(),
        None => run.state.to_string(),
    }
}

/// Prints the values on which a copy failed. They go to standard output, since standard error carries the log.
fn print_offending_values(service: &Service, run: &Run) -> Result<()> {
    const MAX_VALUES: usize = 5;
    let mut rows = Vec::new();
    service.runs().each_report_row(run, ReportKind::Values, |cells| {
        rows.push(cells);
        Ok(())
    })?;
    for cells in rows.iter().take(MAX_VALUES) {
        if let [column, value, _, _, _, key, row] = &cells[..] {
            output::line(format!("  value    {column} is {value:?} in row {row} of {key}"));
        }
    }
    Ok(())
}

fn print_figures(run: &Run) {
    let planned = &run.planning_stats;
    let copied = &run.migration_stats;
    let to = run.destination.as_ref().map(|destination| format!(" -> {destination}")).unwrap_or_default();
    output::line(format!("{} {}: {}{to}: {}", run.operation, run.id, run.source, run.state));
    let figures = |label: &str, figures: &[(u64, String)]| {
        let shown = figures
            .iter()
            .enumerate()
            .filter(|(place, (number, _))| *place == 0 || *number > 0)
            .map(|(_, (_, text))| text.as_str());
        output::line(format!("  {label:8} {}", shown.collect::<Vec<_>>().join(", ")));
    };
    let with = |number: u64, what: &str| (number, format!("{} {what}", count(number)));
    let of = |number: u64, noun: &str| (number, pluralize(number, noun));
    if run.is_remote() {
        output::line(format!("  begun    {} by {}, on another machine", format_timestamp(run.created_at), run.user));
    }
    if run.operation == Operation::Sync && run.revision > 0 {
        let (added, removed) = planned.rows_added_and_removed();
        output::line(format!("  rows     {} added, {} removed", count(added), count(removed)));
    }
    if run.revision > 0 {
        let bytes = (planned.bytes_planned, size(planned.bytes_planned));
        let files = (planned.estimated_files, format!("into about {}", planned.files_in_words(&run.settings)));
        let objects = of(planned.objects_planned, "object");
        figures(
            "planned",
            &[
                objects,
                (planned.rows_planned, planned.rows_in_words()),
                bytes,
                of(planned.partition_count, "partition"),
                files,
                with(planned.objects_blocked, "blocked"),
            ],
        );
    }
    if planned.objects_copied_again > 0 {
        figures("again", &[of(planned.objects_copied_again, "object"), of(planned.rows_copied_again, "row")]);
    }
    run.schema_changes.iter().for_each(|change| output::line(format!("  schema   {change}")));
    let flags = run.settings.flags();
    if run.state == RunState::PendingReview && !flags.is_empty() {
        output::line(format!("  settings {}", flags.iter().map(|flag| shell_word(flag)).collect::<Vec<_>>().join(" ")));
    }
    if let Some(spark) = run.spark_description() {
        output::line(format!("  spark    {spark}"));
    }
    if run.approved {
        let problems = [
            with(copied.objects_pending_migration, "pending"),
            with(copied.objects_skipped, "skipped"),
            with(copied.objects_failed_migration, "failed"),
        ];
        let nulled = (copied.values_set_null, format!("{} set to null", pluralize(copied.values_set_null, "value")));
        figures(
            if run.operation.is_load() { "loaded" } else { "migrated" },
            &[&[of(copied.objects_migrated, "object"), of(copied.rows_migrated, "row"), nulled][..], &problems]
                .concat(),
        );
    }
    match run.closed_by {
        Some(FinalAction::Complete) => output::line("  the migration has since been completed"),
        Some(FinalAction::CutOver) => output::line("  the table has since taken its source's name"),
        Some(FinalAction::Delete) => output::line("  the table has since been deleted"),
        None => {}
    }
    if matches!(run.state, RunState::Planning | RunState::Queued | RunState::Migrating | RunState::Running)
        && !run.is_remote()
    {
        output::line(format!("  progress {:.0}%, {}", run.progress() * 100.0, progress::progress_text(run)));
    }
}

fn print_findings(plan: &MigrationPlan) {
    let findings = plan.grouped_findings();
    for (finding, counts) in findings.iter().take(MAX_FINDINGS) {
        let level = match finding.effect {
            FindingEffect::Blocks => "BLOCK",
            _ if plan.loses_data(finding) => "LOSS",
            _ => "info",
        };
        let objects = counts.map(|counts| format!(" [{}]", pluralize(counts.objects, "object"))).unwrap_or_default();
        output::line(format!("  {level:8} {}{objects}", finding.sentence()));
        if let Some(checked) = plan.value_counts(finding) {
            output::line(format!("           {}", checked.sentence(finding)));
        }
    }
    if plan.has_unchecked_casts() {
        output::line(format!(
            "  info     The values have not been checked. --check-values would read about {}.",
            size(plan.bytes_to_check)
        ));
    }
    if let Some(verdict) = plan.in_place_verdict() {
        output::line(format!("  info     {verdict}"));
    }
    if findings.len() > MAX_FINDINGS {
        output::line(format!("           and {} more, in the reports", count((findings.len() - MAX_FINDINGS) as u64)));
    }
}

fn next_step(run: &Run) -> Option<String> {
    let table = shell_word(&run.subject()).into_owned();
    Some(match (run.state, run.failure_reason.as_ref().map(|failure| failure.code)) {
        (RunState::Cancelled, _) if run.operation.is_check_or_maintenance() => return None,
        (state, _) if run.operation.is_check_or_maintenance() => {
            let progress =
                state.has_executor().then(|| format!("`hiberg status {}` shows its progress, and then ", run.id));
            format!("{}`hiberg report {} result` prints its result.", progress.unwrap_or_default(), run.id)
        }
        (RunState::PendingReview, _) if !run.has_valid_plan => {
            format!("`hiberg review {table}` with other settings clears the blockers.")
        }
        (RunState::PendingReview, _) => {
            let why =
                run.review_reason.as_ref().map(|reason| format!("This needs a review: {reason}. ")).unwrap_or_default();
            format!("{why}`hiberg approve {table}` copies this plan, and `hiberg cancel {table}` drops it.")
        }
        (_, Some(FailureCode::ObjectCompatibilityReport)) => {
            format!("`hiberg report {table} objects` lists the objects.")
        }
        (_, Some(FailureCode::ObjectMigrationReport)) => {
            format!("`hiberg report {table} migration` lists the objects.")
        }
        (RunState::Succeeded, _) if run.operation == Operation::Start => {
            format!("`hiberg sync`, `hiberg verify` and finally `hiberg complete`, each with {table}.")
        }
        (state, _) if state.has_executor() => format!("`hiberg status {table}` shows its progress."),
        _ => return None,
    })
}

pub fn checklist_lines(checklist: &CompletionChecklist) -> impl Iterator<Item = String> {
    let marked = [("ok", &checklist.passed), ("note", &checklist.warnings), ("NOT OK", &checklist.blockers)];
    marked.into_iter().flat_map(|(mark, lines)| lines.iter().map(move |line| format!("  {mark:7}{line}")))
}
