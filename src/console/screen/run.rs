//! A run, wherever it is shown: its state and its figures in words, and what can be done to it.

use std::sync::Arc;

use super::progress::RunScreen;
use super::report::ReportScreen;
use super::review::Review;
use super::{TableScreen, steer};
use crate::console::action::{Action, Offer};
use crate::console::context::{Context, World};
use crate::console::text::{Note, Span, capitalised, note, short_moment, sparkline};
use crate::console::theme::Tone;
use crate::model::text::{count, counted, duration, size};
use crate::model::{Run, RunType, State};

/// Opens the review of a plan that is being made or waits, and otherwise the run.
pub fn open(run: &Arc<Run>, context: &mut Context<'_>) {
    let is_plan =
        run.run_type == RunType::Plan && run.revision > 0 || run.review && !run.approved && !run.state.has_ended();
    match is_plan || run.state == State::PendingReview {
        true => context.open(Review::new(run.clone())),
        false => context.open(RunScreen::new(run.clone())),
    }
}

pub fn state(run: &Run) -> Span {
    let percent = (run.progress() * 100.0) as u8;
    match run.state {
        State::Migrating | State::Queued if run.paused => Tone::Warning.span(format!("paused at {percent}%")),
        State::Migrating if run.waiting.is_some() => Tone::Warning.span(format!("waiting at {percent}%")),
        State::Migrating => Tone::Focus.span(format!("copying {percent}%")),
        State::New | State::Planning => Tone::Focus.span("planning"),
        State::Queued | State::Cancelling => Tone::Focus.span(run.state.to_string()),
        State::PendingReview => Tone::Warning.span("! needs review"),
        State::Succeeded => Tone::Good.span("succeeded"),
        State::Failed => Tone::Bad.span("! failed"),
        State::Cancelled => Tone::Plain.span("cancelled"),
    }
}

pub fn one_line(run: &Run) -> String {
    format!(
        "{} {}: {}, begun {} UTC by {}",
        run.run_type,
        run.migration_id,
        state(run).text,
        short_moment(run.created_at),
        run.user
    )
}

pub fn title(run: &Run, world: &World) -> String {
    let destination = run.destination.as_ref().map(|name| format!(" -> {}", world.short(name))).unwrap_or_default();
    format!("{}{destination} > {} {:.4}", world.short(&run.source), run.run_type, run.migration_id)
}

/// The most pressing first.
pub fn notes(run: &Run, rates: &[u64]) -> Vec<Note> {
    let (planned, copied) = (&run.planning_stats, &run.migration_stats);
    let mut notes =
        Vec::from_iter(run.failure_reason.iter().map(|failure| Tone::Bad.note("Failed", capitalised(&failure.detail))));
    notes.extend(run.waiting.iter().map(|reason| Tone::Warning.note("Waiting", capitalised(reason))));
    if !run.approved {
        notes.push(note("Scanned", counted(planned.objects_scanned, "object")));
        let plan = format!(
            "{}, {}, {}",
            counted(planned.objects_planned, "object"),
            size(planned.bytes_planned),
            counted(planned.rows_planned, "row")
        );
        notes.extend((run.revision > 0).then(|| note("Planned", plan)));
    } else {
        let others = [
            (copied.objects_failed_migration, "failed"),
            (copied.objects_skipped, "skipped"),
            (planned.objects_removed, "to remove"),
        ];
        let others = others
            .iter()
            .filter(|(number, _)| *number > 0)
            .map(|(number, what)| format!(", {} {what}", count(*number)));
        let others = others
            .collect::<String>()
            .replace("to remove", if run.state == State::Succeeded { "replaced or removed" } else { "to remove" });
        notes.push(note(
            "Objects",
            format!("{} of {} committed{others}", count(copied.objects_migrated), count(planned.objects_planned)),
        ));
        let uncommitted = copied.rows_rewritten.saturating_sub(copied.rows_migrated);
        let uncommitted = (uncommitted > 0 && !run.state.has_ended())
            .then(|| format!(", {} more only rewritten", count(uncommitted)));
        let rows = format!(
            "{} of {} committed{}",
            count(copied.rows_migrated),
            count(planned.rows_planned),
            uncommitted.unwrap_or_default()
        );
        notes.push(note("Rows", rows));
        notes.extend(run.pace().zip(run.copy_started_at).map(|(pace, began)| {
            let time = match (run.ended_at, pace.seconds_left) {
                (Some(ended), _) => format!("took {}", duration((ended - began).num_seconds().max(1) as u64)),
                (None, _) if run.paused => "paused".into(),
                (None, Some(left)) => format!("about {} left", duration(left)),
                (None, None) => "time left not known yet".into(),
            };
            note("Rate", format!("{}/s, {time}  {}", size(pace.bytes_per_second), sparkline(rates)))
        }));
        let snapshots = counted(copied.snapshots_committed, "snapshot");
        notes.push(note(
            "Bytes",
            format!("{} read, {} written, {snapshots}", size(copied.bytes_read), size(copied.bytes_written)),
        ));
        notes.extend(
            (copied.values_set_null > 0).then(|| {
                Tone::Warning.note("Loss", format!("{} set to null", counted(copied.values_set_null, "value")))
            }),
        );
    }
    notes.extend(run.on_spark().map(|spark| note("Spark", spark)));
    notes.extend(run.warnings.iter().map(|warning| Tone::Warning.note("Warning", capitalised(warning))));
    notes.extend(run.schema_changes.iter().map(|change| note("Schema", change)));
    notes
}

/// What can be done to a run, in a list of runs as on its own screen.
pub fn offers(run: &Run, world: &World) -> Vec<Offer> {
    let failures = run.migration_stats.objects_failed_migration
        + run.migration_stats.objects_skipped
        + run.planning_stats.objects_blocked;
    let mut offers = Vec::from(steer::offers(Some(run), world));
    offers.push(Action::FailedObjects.offer().unless(failures == 0, "no object has failed, or was blocked or skipped"));
    offers.push(Action::ShowTable.offer());
    offers
}

pub fn act(action: Action, run: &Arc<Run>, context: &mut Context<'_>) {
    match action {
        Action::ShowTable => context.open(TableScreen::of_run(run)),
        Action::FailedObjects => context.open(ReportScreen::of_failures(run.clone())),
        _ => steer::act(action, run, context),
    }
}
