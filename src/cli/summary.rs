//! A run, as a person or a script reads it.

use super::{follow, output};
use crate::error::{Error, Kind, Result};
use crate::model::text::{count, counted, duration, shell_word, size};
use crate::model::{Closure, Effect, Failure, FailureCode, Run, RunType, State};
use crate::plan::{Judgement, judge};
use crate::service::Service;

const MOST_FINDINGS: usize = 25;

/// Stands among the JSON of many runs for one that was refused before it existed.
pub fn refusal(error: &Error) -> serde_json::Value {
    let Failure { code, detail } = error.clone().into();
    let code = if matches!(error.kind, Kind::Usage | Kind::Refused) { "refused".into() } else { code.to_string() };
    serde_json::json!({"state": "refused", "failureReason": {"code": code, "detail": detail}})
}

pub fn print(service: &Service, run: &Run, as_json: bool) -> Result<()> {
    if as_json {
        output::json(&service.record(run)?)?;
    } else {
        print_figures(run);
        if run.planning_stats.objects_scanned > 0 && !run.approved && !run.state.has_executor()
            || run.state == State::PendingReview
        {
            service.survey(run).iter().for_each(|survey| print_findings(&judge(survey, &run.settings)));
        }
        service.sync_every_seconds(run)?.into_iter().for_each(|seconds| {
            output::line(format!(
                "  {}s every {}, until it is cancelled",
                if run.run_type == RunType::Load { "load" } else { "sync" },
                duration(seconds)
            ))
        });
    }
    run.warnings.iter().for_each(|warning| output::note(format!("warning: {warning}")));
    run.failure_reason.iter().for_each(|failure| output::note(format!("error: {} ({})", failure.detail, failure.code)));
    next_step(run)
        .filter(|_| !as_json && run.closed_by.is_none())
        .iter()
        .for_each(|step| output::note(format!("Next: {step}")));
    Ok(())
}

/// For a list of tables: the run's state, unless more has happened to its table since.
pub fn state_word(run: &Run) -> String {
    match run.closed_by {
        Some(Closure::Complete) => "complete".into(),
        Some(Closure::CutOver) => "cut over".into(),
        Some(Closure::Delete) => "deleted".into(),
        None if run.state == State::PendingReview && !run.has_valid_plan => "pendingReview (blocked)".into(),
        None => run.state.to_string(),
    }
}

fn print_figures(run: &Run) {
    let (planned, copied) = (&run.planning_stats, &run.migration_stats);
    let to = run.destination.as_ref().map(|destination| format!(" -> {destination}")).unwrap_or_default();
    output::line(format!("{} {}: {}{to}: {}", run.run_type, run.migration_id, run.source, run.state));
    let figures = |label: &str, figures: &[(u64, String)]| {
        let shown = figures
            .iter()
            .enumerate()
            .filter(|(place, (number, _))| *place == 0 || *number > 0)
            .map(|(_, (_, text))| text.as_str());
        output::line(format!("  {label:8} {}", shown.collect::<Vec<_>>().join(", ")));
    };
    let with = |number: u64, what: &str| (number, format!("{} {what}", count(number)));
    let of = |number: u64, noun: &str| (number, counted(number, noun));
    if run.revision > 0 {
        let bytes = (planned.bytes_planned, size(planned.bytes_planned));
        let files = (planned.estimated_files, format!("into about {}", counted(planned.estimated_files, "file")));
        let objects = of(planned.objects_planned, "object");
        figures(
            "planned",
            &[
                objects,
                of(planned.rows_planned, "row"),
                bytes,
                of(planned.partition_count, "partition"),
                files,
                with(planned.objects_blocked, "blocked"),
            ],
        );
    }
    if planned.objects_removed > 0 {
        figures("removes", &[of(planned.objects_removed, "object"), of(planned.rows_removed, "row")]);
    }
    run.schema_changes.iter().for_each(|change| output::line(format!("  schema   {change}")));
    run.on_spark().iter().for_each(|spark| output::line(format!("  spark    {spark}")));
    if run.approved {
        let problems = [
            with(copied.objects_pending_migration, "pending"),
            with(copied.objects_skipped, "skipped"),
            with(copied.objects_failed_migration, "failed"),
        ];
        let nulled = (copied.values_set_null, format!("{} set to null", counted(copied.values_set_null, "value")));
        figures(
            if run.run_type == RunType::Load { "loaded" } else { "migrated" },
            &[&[of(copied.objects_migrated, "object"), of(copied.rows_migrated, "row"), nulled][..], &problems]
                .concat(),
        );
    }
    match run.closed_by {
        Some(Closure::Complete) => output::line("  the migration has since been completed"),
        Some(Closure::CutOver) => output::line("  the table has since taken its source's name"),
        Some(Closure::Delete) => output::line("  the table has since been deleted"),
        None => {}
    }
    if matches!(run.state, State::Planning | State::Queued | State::Migrating) {
        output::line(format!("  progress {:.0}%, {}", run.progress() * 100.0, follow::progress_text(run)));
    }
}

fn print_findings(judgement: &Judgement) {
    let findings = judgement.grouped_findings();
    for (finding, tally) in findings.iter().take(MOST_FINDINGS) {
        let level = match finding.effect {
            Effect::Blocks => "BLOCK",
            Effect::None => "info",
            _ => "LOSS",
        };
        let objects = tally.map(|tally| format!(" [{}]", counted(tally.objects, "object"))).unwrap_or_default();
        output::line(format!("  {level:8} {}{objects}", finding.sentence()));
    }
    judgement.in_place_verdict().iter().for_each(|verdict| output::line(format!("  info     {verdict}")));
    if findings.len() > MOST_FINDINGS {
        output::line(format!("           and {} more, in the reports", count((findings.len() - MOST_FINDINGS) as u64)));
    }
}

fn next_step(run: &Run) -> Option<String> {
    let table = shell_word(&run.subject()).into_owned();
    Some(match (run.state, run.failure_reason.as_ref().map(|failure| failure.code)) {
        (State::PendingReview, _) if !run.has_valid_plan => {
            format!("`hiberg review {table}` with other settings clears the blockers.")
        }
        (State::PendingReview, _) => {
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
        (State::Succeeded, _) if run.run_type == RunType::Start => {
            format!("`hiberg sync`, `hiberg verify` and at last `hiberg complete`, each with {table}.")
        }
        (state, _) if state.has_executor() => format!("`hiberg status {table}` shows how far it is."),
        _ => return None,
    })
}
