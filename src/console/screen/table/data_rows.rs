//! The rows of the Data tab: a partition, and a snapshot.

use std::borrow::Cow;
use std::collections::HashSet;

use iceberg::spec::{MAIN_BRANCH, SnapshotRef};

use super::model::PartitionRows;
use crate::console::list::{ListCell, ListRow};
use crate::console::text::{LabeledText, StyledText, note, short_count, short_snapshot};
use crate::console::theme::Tone;
use crate::edit::sql::RefKind;
use crate::model::text::{abbreviate_list, format_timestamp, pluralize, size};
use crate::provenance::mark;
use crate::service::browse::{self, PartitionBasis};
use crate::table::{Table, is_by_hiberg};
use crate::verify::PartitionDiff;

/// A partition's figures in the source, in the table, or in both.
#[derive(Clone)]
pub struct PartitionRow {
    pub diff: PartitionDiff,
    has_source: bool,
    has_table: bool,
}

/// Builds the rows. Partitions that differ or have skipped objects come first. The order is otherwise descending by
/// name, which puts the newest first if the keys are dates.
pub fn partition_rows(partitions: browse::PartitionOverview) -> PartitionRows {
    let basis = partitions.basis;
    let sync_state = partitions.sync_state();
    let row = |(position, diff)| match basis {
        PartitionBasis::Source { unlisted } => {
            PartitionRow { diff, has_source: position >= unlisted, has_table: false }
        }
        basis => PartitionRow { diff, has_source: basis == PartitionBasis::Both, has_table: true },
    };
    let mut rows = partitions.diffs.into_iter().enumerate().map(row).collect::<Vec<_>>();
    let urgency = |row: &PartitionRow| (row.diff.differs(), row.diff.skipped_objects > 0);
    rows.sort_unstable_by(|a, b| (urgency(b), &b.diff.name).cmp(&(urgency(a), &a.diff.name)));
    PartitionRows { basis, sync_state, differences: partitions.differences, rows }
}

impl PartitionRow {
    fn state(&self) -> StyledText {
        match &self.diff {
            _ if !self.has_source || !self.has_table => StyledText::default(),
            diff if !diff.is_behind() && diff.skipped_objects > 0 => Tone::Warning.span("! skipped"),
            diff if !diff.is_behind() => Tone::Good.span(if diff.table_files == 0 { "  empty" } else { "  synced" }),
            diff if diff.table_files == 0 => Tone::Warning.span("+ new"),
            diff if diff.source_objects == 0 => Tone::Warning.span("- deleted"),
            _ => Tone::Warning.span("~ changed"),
        }
    }
}

impl ListRow for PartitionRow {
    fn key(&self) -> Cow<'_, str> {
        if self.diff.name.is_empty() { "(whole table)" } else { &self.diff.name }.into()
    }

    fn cells(&self) -> Vec<ListCell> {
        let diff = &self.diff;
        let [files, bytes, rows] = match (self.has_source, self.has_table) {
            (true, true) => [
                ListCell::count(diff.source_objects),
                ListCell::size(diff.source_bytes),
                ListCell::count(diff.source_rows),
            ],
            (true, false) => [ListCell::count(diff.source_objects), ListCell::size(diff.source_bytes), "".into()],
            (false, true) => {
                [ListCell::count(diff.table_files), ListCell::size(diff.table_bytes), ListCell::count(diff.table_rows)]
            }
            (false, false) => ["?".into(), "?".into(), "".into()],
        };
        let state = (self.has_source && self.has_table).then(|| ListCell::state(self.state()));
        [self.key().into(), files, bytes].into_iter().chain(state).chain([rows]).collect()
    }

    fn notes(&self) -> Vec<LabeledText> {
        let diff = &self.diff;
        let mut notes = Vec::new();
        let figures = |files, bytes| format!("{:>11} {:>10}", pluralize(files, "file"), size(bytes));
        if self.has_source {
            let rows = if self.has_table { pluralize(diff.source_rows, "row") } else { String::new() };
            notes.push(note("Hive", format!("{} {rows:>16}", figures(diff.source_objects, diff.source_bytes))));
        }
        if self.has_table {
            let by = abbreviate_list(&diff.snapshots.iter().map(|&id| short_snapshot(id)).collect::<Vec<_>>());
            let by = if by.is_empty() { by } else { format!("written by {by}") };
            let rows = pluralize(diff.table_rows, "row");
            notes.push(note("Iceberg", format!("{} {rows:>16}   {by}", figures(diff.table_files, diff.table_bytes))));
        }
        notes.extend(
            diff.is_behind().then(|| {
                Tone::Warning.note("Behind", format!("{}; {} to copy", diff.changes(), size(diff.bytes_behind)))
            }),
        );
        notes.extend((diff.skipped_objects > 0).then(|| {
            let skipped = pluralize(diff.skipped_objects, "bad object");
            Tone::Warning.note("Skipped", format!("{skipped}, not included in either row count. Verify says why."))
        }));
        notes.extend(
            notes.is_empty().then(|| Tone::Quiet.note("", "Its objects have not been listed. Opening it lists them.")),
        );
        notes
    }
}

/// An Iceberg snapshot as a row of the Data tab.
#[derive(Clone)]
pub struct SnapshotRow {
    pub snapshot: SnapshotRef,
    /// `current` and the names of its tags and branches, or `abandoned`.
    labels: Vec<String>,
}

/// Newest first.
pub fn snapshot_rows(table: &Table) -> Vec<SnapshotRow> {
    let refs = table.refs().unwrap_or_default();
    let on_a_branch = refs
        .values()
        .filter(|reference| reference.is_branch())
        .flat_map(|branch| table.ancestors(Some(branch.snapshot_id)));
    let on_a_branch = on_a_branch.map(|snapshot| snapshot.snapshot_id()).collect::<HashSet<_>>();
    let left =
        table.rollbacks().flat_map(|(from, _)| table.ancestors(Some(from))).map(|snapshot| snapshot.snapshot_id());
    let abandoned = left.filter(|id| !on_a_branch.contains(id)).collect::<HashSet<_>>();
    let row = |snapshot: &SnapshotRef| {
        let id = snapshot.snapshot_id();
        let mut labels = Vec::from_iter(abandoned.contains(&id).then(|| "abandoned".to_owned()));
        for (name, reference) in refs.iter().filter(|(_, reference)| reference.snapshot_id == id) {
            if name == MAIN_BRANCH {
                labels.insert(0, "current".into());
            } else {
                labels.push(format!("{} {name}", RefKind::of(reference).noun()));
            }
        }
        SnapshotRow { snapshot: snapshot.clone(), labels }
    };
    let mut rows = table.metadata().snapshots().map(row).collect::<Vec<_>>();
    rows.sort_by_key(|row| std::cmp::Reverse((row.snapshot.sequence_number(), row.snapshot.timestamp_ms())));
    rows
}

impl SnapshotRow {
    fn summary_property(&self, key: &str) -> Option<&str> {
        self.snapshot.summary().additional_properties.get(key).map(String::as_str)
    }

    fn summary_count(&self, key: &str) -> u64 {
        self.summary_property(key).and_then(|figure| figure.parse().ok()).unwrap_or(0)
    }
}

impl ListRow for SnapshotRow {
    fn key(&self) -> Cow<'_, str> {
        self.snapshot.snapshot_id().to_string().into()
    }

    fn cells(&self) -> Vec<ListCell> {
        let change =
            (self.summary_count("added-records") as i64).saturating_sub(self.summary_count("deleted-records") as i64);
        let rows = format!("{}{}", if change < 0 { '-' } else { '+' }, short_count(change.unsigned_abs()));
        vec![
            short_snapshot(self.snapshot.snapshot_id()).into(),
            self.snapshot.timestamp().map(ListCell::timestamp).unwrap_or_default(),
            ListCell::ranked(Tone::Plain.span(rows), change),
            match self.labels.join(", ") {
                labels if labels.is_empty() => {
                    self.summary_property(mark::OPERATION).unwrap_or(self.snapshot.summary().operation.as_str()).into()
                }
                labels => labels.into(),
            },
            ListCell::count(self.summary_count("total-data-files")),
            ListCell::count(self.summary_count("total-records")),
        ]
    }

    fn notes(&self) -> Vec<LabeledText> {
        let by = match self.summary_property(mark::OPERATION).zip(self.summary_property(mark::RUN)) {
            Some((operation, run)) => format!("hiberg's {operation} {run}"),
            None if is_by_hiberg(&self.snapshot) => "hiberg".into(),
            None => "another writer".into(),
        };
        let figures = |files, rows| {
            format!("{}, {}", pluralize(self.summary_count(files), "file"), pluralize(self.summary_count(rows), "row"))
        };
        let when = self.snapshot.timestamp().map(format_timestamp).unwrap_or_default();
        vec![
            note("Commit", format!("{} at {when}, by {by}", self.snapshot.summary().operation.as_str())),
            note(
                "Change",
                format!(
                    "added {}; removed {}",
                    figures("added-data-files", "added-records"),
                    figures("deleted-data-files", "deleted-records")
                ),
            ),
            note(
                "Total",
                format!(
                    "{}, {}, {}",
                    pluralize(self.summary_count("total-data-files"), "file"),
                    pluralize(self.summary_count("total-records"), "row"),
                    size(self.summary_count("total-files-size"))
                ),
            ),
        ]
    }

    fn title(&self) -> String {
        let labels = self.labels.iter().map(|label| format!(", {label}"));
        format!("snapshot {}{}", self.snapshot.snapshot_id(), labels.collect::<String>())
    }
}
