//! The rows of a table's Schema, Reports, History and Properties tabs.

use std::sync::Arc;

use super::model::TableModel;
use crate::console::context::AppState;
use crate::console::list::{ListCell, ListColumn, ListItem, ListView};
use crate::console::screen::columns::{property, schema_rows};
use crate::console::screen::report::report_name;
use crate::console::screen::run;
use crate::console::text::{capitalised, note, short_snapshot};
use crate::console::theme::Tone;
use crate::edit::between_schemas;
use crate::model::{Operation, Run, VerifySummary};
use crate::plan::report::ReportKind;
use crate::provenance::mark;
use crate::schema::{ConversionContext, FileReadOptions};
use crate::table::{SchemaChange, is_by_hiberg};

/// The journal keeps the reports of this many of a table's runs.
const RUNS_WITH_REPORTS: usize = 20;

/// A row of the Reports tab. Its value is the run and the report to open.
pub type ReportItem = ListItem<(Arc<Run>, ReportKind)>;
/// A row of the History tab. Its value is the run, or `None` for any other event.
pub type HistoryItem = ListItem<Option<Arc<Run>>>;

pub fn report_list() -> ListView<ReportItem> {
    ListView::new(vec![
        ListColumn::text("REPORT", 20).growing(),
        ListColumn::text("RUN", 18),
        ListColumn::ranked("BEGUN (UTC)", 11),
        ListColumn::ranked("STATE", 14),
    ])
}

pub fn history_list() -> ListView<HistoryItem> {
    ListView::new(vec![
        ListColumn::ranked("WHEN (UTC)", 11),
        ListColumn::text("WHAT", 20).growing(),
        ListColumn::ranked("OUTCOME", 14),
        ListColumn::text("BY", 14),
    ])
}

pub fn schema(model: &TableModel) -> Vec<ListItem> {
    let declared = model.source().map(|source| source.declared.clone()).unwrap_or_default();
    let destination = model.destination();
    let schema = destination.map(|end| end.table.metadata().current_schema());
    let migrated =
        schema.zip(destination.and_then(|end| end.migration.as_ref())).filter(|_| !declared.columns.is_empty());
    let context = migrated.and_then(|(schema, migration)| {
        ConversionContext::new(schema.clone(), declared.clone(), &migration.settings, &Operation::Sync).ok()
    });
    let findings =
        context.as_ref().map(|context| context.map_schema(&declared.columns, &FileReadOptions::default()).findings);
    let mapping = context.map(|context| context.columns).unwrap_or_default();
    schema_rows(&declared.columns, &declared.keys, schema.map(|schema| &**schema), &mapping, findings.iter().flatten())
}

/// The table's runs, newest first, including the plan-only runs of its source.
fn runs<'a>(model: &'a TableModel, app: &'a AppState) -> impl Iterator<Item = &'a Arc<Run>> {
    let source = model.source_name();
    app.run_index.runs.iter().filter(move |run| match (&run.destination, &model.destination_name) {
        (Some(theirs), Some(ours)) => {
            theirs == ours || model.run.as_ref().is_some_and(|latest| latest.destination.as_ref() == Some(theirs))
        }
        _ => source.as_ref() == Some(&run.source),
    })
}

pub fn reports(model: &TableModel, app: &AppState) -> Vec<ReportItem> {
    let item = |run: &Arc<Run>, report: ReportKind| {
        let about = match report {
            ReportKind::Table => "A row for each column, and for each finding about the table.",
            ReportKind::Objects => "A row for each scanned object, with its findings.",
            ReportKind::Migration => "A row for each object that the copy attempted or skipped.",
            ReportKind::Result => "What the run found or did.",
            ReportKind::Values => {
                "The most frequent values that cannot be converted, from a value check or a failed copy."
            }
        };
        let name = report_name(report);
        let of_run = format!("{} {}", run.operation, run.id);
        let cells =
            vec![name.into(), (&of_run).into(), ListCell::timestamp(run.created_at), ListCell::state(run::state(run))];
        ListItem {
            key: format!("{name} of {of_run}"),
            cells,
            notes: vec![note("", about)],
            value: (run.clone(), report),
        }
    };
    let pairs = runs(model, app)
        .filter(|run| !run.operation.is_check_or_maintenance())
        .take(RUNS_WITH_REPORTS)
        .flat_map(|run| ReportKind::OF_PLAN.map(|report| (run, report)));
    pairs
        .filter(|(run, report)| match report {
            ReportKind::Migration => run.approved,
            ReportKind::Values => run.planning_stats.values_to_set_null > Some(0) || run.is_failed_or_cancelled(),
            _ => true,
        })
        .map(|(run, report)| item(run, report))
        .collect()
}

pub fn history(model: &TableModel, schema_changes: &[SchemaChange], app: &AppState) -> Vec<HistoryItem> {
    let of_run = |run: &Arc<Run>| {
        let key = format!("{} {}", run.operation, run.id);
        let cells = vec![
            ListCell::timestamp(run.created_at),
            (&key).into(),
            ListCell::state(run::state(run)),
            (&run.user).into(),
        ];
        ListItem { key, cells, notes: run::notes(run, &[]), value: Some(run.clone()) }
    };
    let recorded = model.run.iter().filter(|run| run.is_remote());
    let mut items = runs(model, app).chain(recorded).map(of_run).collect::<Vec<_>>();
    for snapshot in model.destination().iter().flat_map(|destination| destination.table.metadata().snapshots()) {
        let summary = snapshot.summary();
        let id = snapshot.snapshot_id();
        let ours = summary.additional_properties.get(mark::OPERATION);
        let what =
            format!("snapshot {}: {}", short_snapshot(id), ours.map_or(summary.operation.as_str(), String::as_str));
        let by = if is_by_hiberg(snapshot) { "hiberg" } else { "another writer" };
        let cells = vec![
            snapshot.timestamp().map(ListCell::timestamp).unwrap_or_default(),
            what.into(),
            "committed".into(),
            by.into(),
        ];
        let mut notes = summary.additional_properties.iter().map(|(name, value)| note(name, value)).collect::<Vec<_>>();
        notes.sort_by(|a, b| a.label.cmp(&b.label));
        items.push(ListItem { key: format!("snapshot {id}"), cells, notes, value: None });
    }
    let at = |millis: Option<i64>| {
        millis.and_then(chrono::DateTime::from_timestamp_millis).map(ListCell::timestamp).unwrap_or_default()
    };
    for (from, entry) in model.destination().iter().flat_map(|destination| destination.table.rollbacks()) {
        let what = format!("rollback from {} to {}", short_snapshot(from), short_snapshot(entry.snapshot_id));
        let cells = vec![at(Some(entry.timestamp_ms)), what.into(), "committed".into(), "".into()];
        let notes = vec![note("From", from.to_string()), note("To", entry.snapshot_id.to_string())];
        items.push(ListItem { key: format!("rollback at {}", entry.timestamp_ms), cells, notes, value: None });
    }
    for (position, change) in schema_changes.iter().enumerate() {
        let diff = between_schemas(&change.before, &change.after).iter().map(ToString::to_string).collect::<Vec<_>>();
        let cells =
            vec![at(change.timestamp_ms), format!("schema: {}", diff.join(", ")).into(), "committed".into(), "".into()];
        let notes = diff.iter().map(|line| note("", line)).collect();
        items.push(ListItem {
            key: format!("schema change {}", schema_changes.len() - position),
            cells,
            notes,
            value: None,
        });
    }
    let is_listed = |done: &VerifySummary| {
        runs(model, app)
            .any(|run| run.operation.is_verify() && run.created_at <= done.at && run.ended_at >= Some(done.at))
    };
    if let Some(done) =
        model.destination().and_then(|destination| destination.verification.as_ref()).filter(|done| !is_listed(done))
    {
        let what = if done.deep { "deep verify" } else { "verify" };
        let outcome = if done.matches { Tone::Good.span("matched") } else { Tone::Bad.span("! differed") };
        let notes = vec![note("", capitalised(&done.sentence()))];
        items.push(ListItem {
            key: what.into(),
            cells: vec![ListCell::timestamp(done.at), what.into(), ListCell::state(outcome), (&done.user).into()],
            notes,
            value: None,
        });
    }
    items.sort_by_key(|item| std::cmp::Reverse(item.cells[0].rank));
    items
}

pub fn properties(model: &TableModel) -> Vec<ListItem> {
    let mut pairs = Vec::new();
    let mut add = |name: &str, value: String| pairs.push((name.to_owned(), value));
    if let Some(source) = model.source() {
        add("Hive table", source.name.to_string());
        add("Hive location", source.location.clone());
        add("Hive partition keys", source.declared.key_names().join(", "));
        add("governed by Lake Formation", if source.governed { "yes" } else { "no" }.into());
    }
    if let Some(destination) = model.destination() {
        let metadata = destination.table.metadata();
        let fields = metadata
            .default_partition_spec()
            .fields()
            .iter()
            .map(|field| format!("{} ({})", field.name, field.transform));
        add("Iceberg table", destination.table.name.to_string());
        add("Iceberg location", metadata.location().into());
        add("Iceberg partitioning", fields.collect::<Vec<_>>().join(", "));
        add("format version", metadata.format_version().to_string());
        add("metadata file", destination.table.metadata_location().into());
        add("UUID", metadata.uuid().to_string());
        if let Some(migration) = &destination.migration {
            add(
                "migration's settings",
                Some(migration.settings.flags().join(" "))
                    .filter(|flags| !flags.is_empty())
                    .unwrap_or("the defaults".into()),
            );
        }
        let sorted = metadata.properties().iter().collect::<std::collections::BTreeMap<_, _>>();
        for (name, value) in sorted {
            add(name, value.clone());
        }
    }
    pairs.into_iter().map(property).collect()
}
