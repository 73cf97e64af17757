//! A plan as text: its findings grouped by cause, its data loss, and the confirmation dialog for approving it.

use std::sync::Arc;

use super::settings::with_field_names;
use crate::console::context::{ScreenContext, then};
use crate::console::list::{ListCell, ListColumn, ListItem};
use crate::console::overlay::{ConfirmDialog, ConfirmRequest};
use crate::console::screen::columns::outcome;
use crate::console::text::{LabeledText, StyledText, capitalised, note, width};
use crate::console::theme::Tone;
use crate::model::text::{count, pluralize, size};
use crate::model::{Finding, FindingEffect, Operation, Run, ValueRisk, partition_name};
use crate::plan::{FileCounts, MigrationPlan};
use crate::service::assess::{losses, values_lost};

/// A row of the findings list.
pub type FindingItem = ListItem<Finding>;

/// The list's columns. COLUMN is sized to the longest name in `rows`, within limits.
pub fn columns(rows: &[FindingItem]) -> Vec<ListColumn> {
    let widest = rows.iter().map(|row| width(&row.key)).max().unwrap_or(0);
    vec![
        ListColumn::ranked("", 5),
        ListColumn::text("COLUMN", widest.clamp(9, 26) as u16),
        ListColumn::text("CAUSE", 16).growing(),
        ListColumn::figure("OBJECTS", 7),
        ListColumn::ranked("OUTCOME", 11),
        ListColumn::figure("ROWS", 14).wide(),
        ListColumn::text("PARTITIONS", 34).wide(),
    ]
}

pub fn severity(finding: &Finding) -> StyledText {
    match finding.effect {
        FindingEffect::Blocks => Tone::Bad.span("BLOCK"),
        _ if finding.loses_data() => Tone::Warning.span("LOSS"),
        _ => Tone::Plain.span("info"),
    }
}

/// The plan's state in a few words. It says "no loss" only if every value is known to be kept.
pub fn verdict(plan: &MigrationPlan) -> StyledText {
    let blockers = plan.grouped_findings().iter().filter(|(finding, _)| finding.blocks()).count() as u64;
    match plan.stats.rows_added_and_removed() {
        _ if plan.failure.is_some() => Tone::Bad.span(format!("BLOCKED: {}", pluralize(blockers.max(1), "cause"))),
        _ if plan.is_lossy() => Tone::Warning.span("READY, WITH LOSS"),
        (_, removed @ 1..) => {
            Tone::Warning.span(format!("READY: REMOVES {}", pluralize(removed, "row").to_uppercase()))
        }
        _ if plan.has_unchecked_casts() => Tone::Warning.span("READY: VALUES NOT CHECKED"),
        _ => Tone::Good.span("READY: NO LOSS"),
    }
}

fn partitions(counts: &FileCounts) -> String {
    let [first, last] = [&counts.first_partition, &counts.last_partition].map(|name| match name.as_str() {
        crate::journal::STRAYS => "no partition",
        name => partition_name::shown(name),
    });
    if first == last { first.into() } else { format!("{first} to {last}") }
}

pub fn rows(plan: &MigrationPlan) -> Vec<FindingItem> {
    let item = |(finding, counts): (&Finding, Option<&FileCounts>)| {
        let subject = finding.column.as_deref().unwrap_or(if counts.is_some() { "(objects)" } else { "(table)" });
        let checked = plan.value_counts(finding);
        let is_harmless = finding.loses_data() && !plan.loses_data(finding);
        let severity = if is_harmless {
            Tone::Plain.span("info")
        } else if plan.rounds(finding) {
            Tone::Warning.span("LOSS")
        } else {
            severity(finding)
        };
        let message = with_field_names(&finding.message);
        let mut notes = vec![severity.tone.note("", format!("{}.", capitalised(message.trim_end_matches('.'))))];
        notes.extend(checked.map(|checked| note("", checked.sentence(finding))));
        notes.extend(counts.map(|counts| {
            let figure = match finding.effect {
                _ if checked.is_some() || finding.rescued => pluralize(counts.rows, "row"),
                FindingEffect::Dropped => format!("{} dropped", values_lost(subject, counts.rows)),
                FindingEffect::SetNull | FindingEffect::MaySetNull => {
                    format!("{} set to null", values_lost(subject, counts.rows))
                }
                _ if counts.rows == 0 => size(counts.bytes),
                _ => pluralize(counts.rows, "row"),
            };
            note("", format!("{}, {figure}, in {}.", pluralize(counts.objects, "object"), partitions(counts)))
        }));
        notes.extend(finding.remedy.iter().map(|remedy| note("", with_field_names(remedy))));
        let outcome = match finding.effect {
            FindingEffect::Blocks => Tone::Bad.span("plan fails"),
            FindingEffect::None if plan.rounds(finding) => Tone::Warning.span("rounded"),
            FindingEffect::None
                if checked.is_none()
                    && plan.targets_of(finding).any(|target| target.risk != ValueRisk::Nanoseconds) =>
            {
                Tone::Warning.span("not checked")
            }
            FindingEffect::None if checked.is_some_and(|checked| checked.offending > 0) => {
                Tone::Warning.span("see values")
            }
            FindingEffect::None => Tone::Plain.span("no loss"),
            _ if is_harmless => Tone::Plain.span("no loss"),
            _ => outcome(finding),
        };
        let of_objects = |cell: fn(&FileCounts) -> ListCell| counts.map(cell).unwrap_or_default();
        let cells = vec![
            ListCell::state(severity),
            subject.into(),
            message.into(),
            of_objects(|counts| ListCell::count(counts.objects)),
            ListCell::state(outcome),
            of_objects(|counts| ListCell::count(counts.rows)),
            of_objects(|counts| partitions(counts).into()),
        ];
        ListItem { key: subject.into(), cells, notes, value: finding.clone() }
    };
    plan.grouped_findings().into_iter().map(item).collect()
}

pub fn estimate(plan: &MigrationPlan, operation: &Operation) -> String {
    let stats = &plan.stats;
    let objects = pluralize(stats.objects_planned, "object");
    let bytes = size(stats.bytes_planned);
    let files = stats.files_in_words(&plan.settings);
    let requests = pluralize(stats.estimated_requests, "request");
    match stats.objects_blocked {
        0 if *operation == Operation::Sync => format!("{}. Reads {objects}, {bytes}.", row_changes(plan)),
        0 if plan.settings.in_place => format!("Registers {objects}, {bytes}, and copies nothing."),
        0 => format!("Reads {objects}, {bytes}. Writes about {files}, in about {requests}."),
        blocked => format!(
            "All {} footers read: {} blocked, {} ready to copy.",
            count(stats.objects_scanned),
            count(blocked),
            count(stats.objects_planned)
        ),
    }
}

/// What a sync does to the table's rows, as a sentence without its full stop.
fn row_changes(plan: &MigrationPlan) -> String {
    let (added, removed) = plan.stats.rows_added_and_removed();
    let again = match plan.stats.rows_copied_again {
        0 => String::new(),
        rows => format!(", copies {} again", count(rows)),
    };
    format!("Adds {}, removes {}{again}", pluralize(added, "row"), count(removed))
}

pub fn loss_notes(plan: &MigrationPlan) -> Vec<LabeledText> {
    let mut notes = losses(plan).into_iter().map(|loss| Tone::Warning.note("Loss", loss)).collect::<Vec<_>>();
    if notes.is_empty() {
        notes.push(match plan.failure {
            Some(_) => note("Loss", "none so far, but the plan is blocked"),
            None if plan.has_unchecked_casts() => {
                Tone::Warning.note("Loss", "not known: the values have not been checked")
            }
            None if plan.stats.rows_added_and_removed().1 > 0 => {
                Tone::Warning.note("Loss", "only the rows that have left the source")
            }
            None if plan.settings.rescue_column.is_some() => {
                Tone::Good.note("Loss", "none: the rescue column keeps what does not fit")
            }
            None => Tone::Good.note("Loss", "none: every row and every column is copied"),
        });
    }
    notes
}

/// Asks the operator to approve `plan`, which was built from the run `shown`. The service refuses the approval if the
/// stored plan has changed since.
pub fn ask_approval(shown: Arc<Run>, plan: &MigrationPlan, context: &mut ScreenContext<'_>) {
    let (Some(table), stats, launch) = (shown.destination.clone(), &plan.stats, context.app.launcher.run) else {
        return;
    };
    let copied = format!(
        "{}, {}, {}",
        pluralize(stats.objects_planned, "object"),
        size(stats.bytes_planned),
        stats.rows_in_words()
    );
    let mut notes = vec![note("Source", format!("{}, which is only read", shown.source)), note("Copies", copied)];
    if shown.operation == Operation::Sync {
        notes.insert(0, Tone::Strong.note("Rows", row_changes(plan)));
    }
    notes.extend(loss_notes(plan));
    if stats.objects_removed > stats.objects_copied_again {
        let rows = pluralize(stats.rows_added_and_removed().1, "row");
        let objects = pluralize(stats.objects_removed - stats.objects_copied_again, "object");
        notes.push(
            Tone::Warning.note("Removes", format!("{rows} of {objects} that the source has overwritten or deleted")),
        );
    }
    notes.extend(plan.schema_changes.iter().map(|change| note("Schema", &change.description)));
    notes.extend(plan.review_reason.iter().map(|reason| Tone::Warning.note("Accepts", capitalised(reason))));
    let is_start = shown.operation == Operation::Start;
    notes.extend(plan.location.iter().map(|location| note(if is_start { "Creates" } else { "Writes" }, location)));
    let title = format!(
        "Approve the {}{}",
        if is_start { "migration" } else { "sync" },
        if plan.is_lossy() { ", which LOSES DATA" } else { "" }
    );
    let confirmation = ConfirmRequest::new(title, table, notes, move |context| {
        context.change("Approving", |service| async move {
            launch(&service, service.reviews().approve(&shown, Default::default()).await?).and(then(|_| {}))
        });
    });
    context.show(ConfirmDialog::new(if plan.is_lossy() { confirmation.require_name("") } else { confirmation }));
}
