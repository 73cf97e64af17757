//! The rows of a table's Schema, Reports, History and Properties tabs.

use std::sync::Arc;

use super::subject::Subject;
use crate::console::context::World;
use crate::console::list::{Cell, Column, Item, List};
use crate::console::screen::columns::{property, schema_rows};
use crate::console::screen::report::report_name;
use crate::console::screen::run;
use crate::console::text::{note, short_snapshot};
use crate::console::theme::Tone;
use crate::model::Run;
use crate::model::text::{counted, moment};
use crate::plan::report::Report;
use crate::record::mark;
use crate::schema::{Quirks, Target};
use crate::table::is_by_hiberg;

/// The journal keeps the reports of this many of a table's runs.
const RUNS_WITH_REPORTS: usize = 20;

pub type ReportItem = Item<(Arc<Run>, Report)>;
pub type HistoryItem = Item<Option<Arc<Run>>>;

pub fn report_list() -> List<ReportItem> {
    List::new(vec![
        Column::text("REPORT", 20).growing(),
        Column::text("RUN", 18),
        Column::ranked("BEGUN (UTC)", 11),
        Column::ranked("STATE", 14),
    ])
}

pub fn history_list() -> List<HistoryItem> {
    List::new(vec![
        Column::ranked("WHEN (UTC)", 11),
        Column::text("WHAT", 20).growing(),
        Column::ranked("OUTCOME", 14),
        Column::text("BY", 14),
    ])
}

pub fn schema(subject: &Subject) -> Vec<Item> {
    let declared = subject.source().map(|source| source.declared.clone()).unwrap_or_default();
    let destination = subject.destination();
    let schema = destination.map(|end| end.table.metadata().current_schema());
    let findings =
        schema.zip(destination.and_then(|end| end.migration.as_ref())).filter(|_| !declared.columns.is_empty());
    let findings = findings.map(|(schema, migration)| {
        let target =
            Target { schema: schema.clone(), declared: declared.clone(), settings: migration.settings.clone() };
        target.fit(&declared.columns, &Quirks::default()).findings
    });
    schema_rows(&declared.columns, &declared.keys, schema.map(|schema| &**schema), findings.iter().flatten())
}

/// Newest first. The mere plans of its source count too.
fn runs<'a>(subject: &'a Subject, world: &'a World) -> impl Iterator<Item = &'a Arc<Run>> {
    let source = subject.source_name();
    world.board.runs.iter().filter(move |run| match (&run.destination, &subject.destination_name) {
        (Some(theirs), Some(ours)) => theirs == ours,
        _ => source.as_ref() == Some(&run.source),
    })
}

pub fn reports(subject: &Subject, world: &World) -> Vec<ReportItem> {
    let item = |run: &Arc<Run>, report: Report| {
        let about = match report {
            Report::Table => "A row for each column, and for each finding about the table.",
            Report::Objects => "A row for each scanned object, with its findings.",
            Report::Migration => "A row for each object that the copy attempted or skipped.",
        };
        let (name, of_run) = (report_name(report), format!("{} {}", run.run_type, run.migration_id));
        let cells = vec![name.into(), (&of_run).into(), Cell::moment(run.created_at), Cell::state(run::state(run))];
        Item { key: format!("{name} of {of_run}"), cells, notes: vec![note("", about)], value: (run.clone(), report) }
    };
    let pairs = runs(subject, world).take(RUNS_WITH_REPORTS).flat_map(|run| Report::ALL.map(|report| (run, report)));
    pairs
        .filter(|(run, report)| run.approved || *report != Report::Migration)
        .map(|(run, report)| item(run, report))
        .collect()
}

pub fn history(subject: &Subject, world: &World) -> Vec<HistoryItem> {
    let of_run = |run: &Arc<Run>| {
        let key = format!("{} {}", run.run_type, run.migration_id);
        let cells = vec![Cell::moment(run.created_at), (&key).into(), Cell::state(run::state(run)), (&run.user).into()];
        Item { key, cells, notes: run::notes(run, &[]), value: Some(run.clone()) }
    };
    let mut items = runs(subject, world).map(of_run).collect::<Vec<_>>();
    for snapshot in subject.destination().iter().flat_map(|end| end.table.metadata().snapshots()) {
        let (summary, id) = (snapshot.summary(), snapshot.snapshot_id());
        let ours = summary.additional_properties.get(mark::OPERATION);
        let what =
            format!("snapshot {}: {}", short_snapshot(id), ours.map_or(summary.operation.as_str(), String::as_str));
        let by = if is_by_hiberg(snapshot) { "hiberg" } else { "another writer" };
        let cells = vec![
            snapshot.timestamp().map(Cell::moment).unwrap_or_default(),
            what.into(),
            "committed".into(),
            by.into(),
        ];
        let mut notes = summary.additional_properties.iter().map(|(name, value)| note(name, value)).collect::<Vec<_>>();
        notes.sort_by(|a, b| a.label.cmp(&b.label));
        items.push(Item { key: format!("snapshot {id}"), cells, notes, value: None });
    }
    if let Some(done) = subject.destination().and_then(|end| end.verification.as_ref()) {
        let (what, outcome) = (
            if done.deep { "deep verify" } else { "verify" },
            if done.matches { Tone::Good.span("matched") } else { Tone::Bad.span("! differed") },
        );
        let notes = vec![note(
            "",
            format!(
                "{} against {}, at {}",
                counted(done.table_rows, "row"),
                counted(done.source_objects, "object"),
                moment(done.at)
            ),
        )];
        items.push(Item {
            key: what.into(),
            cells: vec![Cell::moment(done.at), what.into(), Cell::state(outcome)],
            notes,
            value: None,
        });
    }
    items.sort_by_key(|item| std::cmp::Reverse(item.cells[0].rank));
    items
}

pub fn properties(subject: &Subject) -> Vec<Item> {
    let mut pairs = Vec::new();
    let mut add = |name: &str, value: String| pairs.push((name.to_owned(), value));
    if let Some(source) = subject.source() {
        add("Hive table", source.name.to_string());
        add("Hive location", source.location.clone());
        add("Hive partition keys", source.declared.key_names().join(", "));
        add("governed by Lake Formation", if source.governed { "yes" } else { "no" }.into());
    }
    if let Some(end) = subject.destination() {
        let metadata = end.table.metadata();
        let fields = metadata
            .default_partition_spec()
            .fields()
            .iter()
            .map(|field| format!("{} ({})", field.name, field.transform));
        add("Iceberg table", end.table.name.to_string());
        add("Iceberg location", metadata.location().into());
        add("Iceberg partitioning", fields.collect::<Vec<_>>().join(", "));
        add("format version", metadata.format_version().to_string());
        add("metadata file", end.table.metadata_location().into());
        add("UUID", metadata.uuid().to_string());
        if let Some(migration) = &end.migration {
            add(
                "migration's settings",
                Some(migration.settings.flags().join(" "))
                    .filter(|flags| !flags.is_empty())
                    .unwrap_or("the defaults".into()),
            );
        }
        let sorted = metadata.properties().iter().collect::<std::collections::BTreeMap<_, _>>();
        sorted.into_iter().for_each(|(name, value)| add(name, value.clone()));
    }
    pairs.into_iter().map(property).collect()
}
