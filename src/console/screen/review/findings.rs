//! A judgement in words: its findings by cause, what the plan would cost, and the question before it is approved.

use std::sync::Arc;

use super::settings::in_own_words;
use crate::console::action::Action;
use crate::console::context::{Context, World, then};
use crate::console::list::{Cell, Column, Item};
use crate::console::overlay::{Confirm, Question};
use crate::console::screen::columns::outcome;
use crate::console::text::{Note, Span, capitalised, note, width};
use crate::console::theme::Tone;
use crate::model::text::{count, counted, size};
use crate::model::{Effect, Finding, Run, RunType, partition_name};
use crate::plan::{Judgement, Tally};
use crate::service::assess::{losses, values_lost};

/// The value is the finding, if objects have it.
pub type FindingItem = Item<Option<Finding>>;

/// The second is as wide as the names in `rows` need, within reason.
pub fn columns(rows: &[FindingItem]) -> Vec<Column> {
    let widest = rows.iter().map(|row| width(&row.key)).max().unwrap_or(0);
    vec![
        Column::ranked("", 5),
        Column::text("COLUMN", widest.clamp(9, 26) as u16),
        Column::text("CAUSE", 16).growing(),
        Column::figure("OBJECTS", 7),
        Column::ranked("OUTCOME", 11),
        Column::figure("ROWS", 14).wide(),
        Column::text("PARTITIONS", 34).wide(),
    ]
}

pub fn severity(finding: &Finding) -> Span {
    match finding.effect {
        Effect::Blocks => Tone::Bad.span("BLOCK"),
        Effect::None => Tone::Plain.span("info"),
        _ => Tone::Warning.span("LOSS"),
    }
}

fn partitions(tally: &Tally) -> String {
    let [first, last] = [&tally.first_partition, &tally.last_partition].map(|name| match name.as_str() {
        crate::journal::STRAYS => "no partition",
        name => partition_name::shown(name),
    });
    if first == last { first.into() } else { format!("{first} to {last}") }
}

pub fn rows(judgement: &Judgement, world: &World) -> Vec<FindingItem> {
    let item = |(finding, tally): (&Finding, Option<&Tally>)| {
        let subject = finding.column.as_deref().unwrap_or(if tally.is_some() { "(objects)" } else { "(table)" });
        let (severity, message) = (severity(finding), in_own_words(&finding.message));
        let mut notes = vec![severity.tone.note("", format!("{}.", capitalised(message.trim_end_matches('.'))))];
        notes.extend(tally.map(|tally| {
            let figure = match finding.effect {
                Effect::Dropped => format!("{} dropped", values_lost(subject, tally.rows)),
                Effect::SetNull | Effect::MaySetNull => format!("{} set to null", values_lost(subject, tally.rows)),
                _ if tally.rows == 0 => size(tally.bytes),
                _ => counted(tally.rows, "row"),
            };
            note("", format!("{}, {figure}, in {}.", counted(tally.objects, "object"), partitions(tally)))
        }));
        notes.extend(finding.remedy.iter().map(|remedy| {
            let editor = format!(" {} edits the schema.", world.key(Action::EditSchema));
            note(
                "",
                in_own_words(remedy)
                    + if finding.column.is_some() && finding.effect != Effect::None { &editor } else { "" },
            )
        }));
        let outcome = match finding.effect {
            Effect::Blocks => Tone::Bad.span("plan fails"),
            Effect::None => Tone::Plain.span("no loss"),
            _ => outcome(finding),
        };
        let of_objects = |cell: fn(&Tally) -> Cell| tally.map(cell).unwrap_or_default();
        let cells = vec![
            Cell::state(severity),
            subject.into(),
            message.into(),
            of_objects(|tally| Cell::count(tally.objects)),
            Cell::state(outcome),
            of_objects(|tally| Cell::count(tally.rows)),
            of_objects(|tally| partitions(tally).into()),
        ];
        Item { key: subject.into(), cells, notes, value: tally.map(|_| finding.clone()) }
    };
    judgement.grouped_findings().into_iter().map(item).collect()
}

pub fn estimate(judgement: &Judgement) -> String {
    let stats = &judgement.stats;
    let (objects, bytes) = (counted(stats.objects_planned, "object"), size(stats.bytes_planned));
    let (files, requests) = (counted(stats.estimated_files, "file"), counted(stats.estimated_requests, "request"));
    match stats.objects_blocked {
        0 if judgement.settings.in_place => format!("Registers {objects}, {bytes}, and copies nothing."),
        0 => format!("Reads {objects}, {bytes}. Writes about {files}, in about {requests}."),
        blocked => format!(
            "All {} footers read: {} blocked, {} fit to copy.",
            count(stats.objects_scanned),
            count(blocked),
            count(stats.objects_planned)
        ),
    }
}

pub fn cost(judgement: &Judgement) -> Vec<Note> {
    let mut notes = losses(judgement).into_iter().map(|loss| Tone::Warning.note("Loss", loss)).collect::<Vec<_>>();
    if notes.is_empty() {
        notes.push(match judgement.failure {
            Some(_) => note("Loss", "none so far, but the plan is blocked"),
            None => Tone::Good.note("Loss", "none: every row and every column is copied"),
        });
    }
    notes
}

/// `shown` is the run that `judgement` was made of. The service refuses it if the plan has changed since.
pub fn ask_approval(shown: Arc<Run>, judgement: &Judgement, context: &mut Context<'_>) {
    let (Some(table), stats, launch) = (shown.destination.clone(), &judgement.stats, context.world.launcher.run) else {
        return;
    };
    let copied = format!(
        "{}, {}, {}",
        counted(stats.objects_planned, "object"),
        size(stats.bytes_planned),
        counted(stats.rows_planned, "row")
    );
    let mut notes = vec![note("Source", format!("{}, which is only read", shown.source)), note("Copies", copied)];
    notes.extend(cost(judgement));
    if stats.objects_removed > 0 {
        let (rows, objects) = (counted(stats.rows_removed, "row"), counted(stats.objects_removed, "object"));
        notes.push(
            Tone::Warning.note("Removes", format!("{rows} of {objects} that the source has overwritten or deleted")),
        );
    }
    notes.extend(judgement.schema_changes.iter().map(|change| note("Schema", &change.description)));
    notes.extend(judgement.review_reason.iter().map(|reason| Tone::Warning.note("Accepts", capitalised(reason))));
    let is_start = shown.run_type == RunType::Start;
    notes.extend(judgement.location.iter().map(|location| note(if is_start { "Creates" } else { "Writes" }, location)));
    let title = format!(
        "Approve the {}{}",
        if is_start { "migration" } else { "sync" },
        if judgement.is_lossy() { ", which LOSES DATA" } else { "" }
    );
    let question = Question::new(title, table, notes, move |context| {
        context.change("Approving", |service| async move {
            launch(&service.host, service.approve(&shown, Default::default()).await?).and(then(|_| {}))
        });
    });
    context.show(Confirm::new(if judgement.is_lossy() { question.by_name("") } else { question }));
}
