//! The rows of the Data tab: a partition, and a snapshot.

use std::borrow::Cow;

use iceberg::spec::SnapshotRef;

use super::subject::Partitions;
use crate::console::list::{Cell, Row};
use crate::console::text::{Note, Span, note, short_count, short_snapshot};
use crate::console::theme::Tone;
use crate::model::text::{count, counted, moment, size, some_of};
use crate::record::mark;
use crate::service::browse::{self, Basis};
use crate::table::is_by_hiberg;
use crate::verify::PartitionStanding;

#[derive(Clone)]
pub struct PartitionRow {
    pub standing: PartitionStanding,
    has_source: bool,
    has_table: bool,
}

/// Those that need attention first, and then the last first, which is the newest where the keys are dates.
pub fn rows_of(partitions: browse::Partitions) -> Partitions {
    let (basis, stand) = (partitions.basis, partitions.stand());
    let row = |(position, standing)| match basis {
        Basis::Source { unlisted } => PartitionRow { standing, has_source: position >= unlisted, has_table: false },
        basis => PartitionRow { standing, has_source: basis == Basis::Both, has_table: true },
    };
    let mut rows = partitions.standings.into_iter().enumerate().map(row).collect::<Vec<_>>();
    let urgency = |row: &PartitionRow| (row.standing.differs(), row.standing.skipped_objects > 0);
    rows.sort_unstable_by(|a, b| (urgency(b), &b.standing.name).cmp(&(urgency(a), &a.standing.name)));
    Partitions { basis, stand, differences: partitions.differences, rows }
}

impl PartitionRow {
    fn state(&self) -> Span {
        match &self.standing {
            _ if !self.has_source || !self.has_table => Span::default(),
            standing if !standing.is_behind() && standing.skipped_objects > 0 => Tone::Warning.span("! skipped"),
            standing if !standing.is_behind() => {
                Tone::Good.span(if standing.table_files == 0 { "  empty" } else { "  synced" })
            }
            standing if standing.table_files == 0 => Tone::Warning.span("+ new"),
            standing if standing.source_objects == 0 => Tone::Warning.span("- deleted"),
            _ => Tone::Warning.span("~ changed"),
        }
    }
}

impl Row for PartitionRow {
    fn key(&self) -> Cow<'_, str> {
        if self.standing.name.is_empty() { "(whole table)" } else { &self.standing.name }.into()
    }

    fn cells(&self) -> Vec<Cell> {
        let standing = &self.standing;
        let [files, bytes, rows] = match (self.has_source, self.has_table) {
            (true, true) => [
                Cell::count(standing.source_objects),
                Cell::size(standing.source_bytes),
                Cell::count(standing.source_rows),
            ],
            (true, false) => [Cell::count(standing.source_objects), Cell::size(standing.source_bytes), "".into()],
            (false, true) => {
                [Cell::count(standing.table_files), Cell::size(standing.table_bytes), Cell::count(standing.table_rows)]
            }
            (false, false) => ["?".into(), "?".into(), "".into()],
        };
        let state = (self.has_source && self.has_table).then(|| Cell::state(self.state()));
        [self.key().into(), files, bytes].into_iter().chain(state).chain([rows]).collect()
    }

    fn notes(&self) -> Vec<Note> {
        let (standing, mut notes) = (&self.standing, Vec::new());
        let figures = |files, bytes| format!("{:>11} {:>10}", counted(files, "file"), size(bytes));
        if self.has_source {
            let rows = if self.has_table { counted(standing.source_rows, "row") } else { String::new() };
            notes.push(note("Hive", format!("{} {rows:>16}", figures(standing.source_objects, standing.source_bytes))));
        }
        if self.has_table {
            let by = some_of(&standing.snapshots.iter().map(|&id| short_snapshot(id)).collect::<Vec<_>>());
            let by = if by.is_empty() { by } else { format!("written by {by}") };
            let rows = counted(standing.table_rows, "row");
            notes.push(note(
                "Iceberg",
                format!("{} {rows:>16}   {by}", figures(standing.table_files, standing.table_bytes)),
            ));
        }
        notes.extend(standing.is_behind().then(|| {
            Tone::Warning.note("Behind", format!("{}; {} to copy", standing.changes(), size(standing.bytes_behind)))
        }));
        notes.extend((standing.skipped_objects > 0).then(|| {
            let skipped = counted(standing.skipped_objects, "bad object");
            Tone::Warning.note("Skipped", format!("{skipped}, left out of both counts of rows. Verify says why."))
        }));
        notes.extend(
            notes.is_empty().then(|| Tone::Quiet.note("", "Its objects have not been listed. Opening it lists them.")),
        );
        notes
    }
}

#[derive(Clone)]
pub struct SnapshotRow(pub SnapshotRef);

impl SnapshotRow {
    fn said(&self, key: &str) -> Option<&str> {
        self.0.summary().additional_properties.get(key).map(String::as_str)
    }

    fn figure(&self, key: &str) -> u64 {
        self.said(key).and_then(|figure| figure.parse().ok()).unwrap_or(0)
    }
}

impl Row for SnapshotRow {
    fn key(&self) -> Cow<'_, str> {
        self.0.snapshot_id().to_string().into()
    }

    fn cells(&self) -> Vec<Cell> {
        let change = (self.figure("added-records") as i64).saturating_sub(self.figure("deleted-records") as i64);
        let rows = format!("{}{}", if change < 0 { '-' } else { '+' }, short_count(change.unsigned_abs()));
        vec![
            short_snapshot(self.0.snapshot_id()).into(),
            self.0.timestamp().map(Cell::moment).unwrap_or_default(),
            Cell::ranked(Tone::Plain.span(rows), change),
            self.said(mark::OPERATION).unwrap_or(self.0.summary().operation.as_str()).into(),
            Cell::count(self.figure("total-data-files")),
            Cell::count(self.figure("total-records")),
        ]
    }

    fn notes(&self) -> Vec<Note> {
        let by = match self.said(mark::OPERATION).zip(self.said(mark::RUN)) {
            Some((operation, run)) => format!("hiberg's {operation} {run}"),
            None if is_by_hiberg(&self.0) => "hiberg".into(),
            None => "another writer".into(),
        };
        let figures =
            |files, rows| format!("{}, {}", counted(self.figure(files), "file"), counted(self.figure(rows), "row"));
        let when = self.0.timestamp().map(moment).unwrap_or_default();
        vec![
            note("Commit", format!("{} at {when}, by {by}", self.0.summary().operation.as_str())),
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
                    "{}, {} rows, {}",
                    counted(self.figure("total-data-files"), "file"),
                    count(self.figure("total-records")),
                    size(self.figure("total-files-size"))
                ),
            ),
        ]
    }

    fn title(&self) -> String {
        format!("snapshot {}", self.0.snapshot_id())
    }
}
