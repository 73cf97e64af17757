//! The Data tab: partitions beside snapshots. Selecting on one side marks the related rows on the other.

use std::borrow::Cow;

use iceberg::spec::SnapshotRef;
use ratatui::layout::Rect;

use super::subject::{Partitions, Subject};
use crate::console::canvas::{Canvas, is_narrow, side_by_side, with_details};
use crate::console::context::{Context, World};
use crate::console::list::{Browse, Cell, Column, List, Row};
use crate::console::screen::files::Files;
use crate::console::screen::placeholder;
use crate::console::text::{Note, Span, note, short_count, short_snapshot};
use crate::console::theme::Tone;
use crate::model::text::{count, counted, moment, size, some_of};
use crate::record::mark;
use crate::service::browse::{self, Basis};
use crate::verify::PartitionStanding;

#[derive(Clone)]
pub struct PartitionRow {
    standing: PartitionStanding,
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
    rows.sort_unstable_by(|a, b| {
        (b.standing.differs(), &b.standing.name).cmp(&(a.standing.differs(), &a.standing.name))
    });
    Partitions { basis, stand, differences: partitions.differences, rows }
}

impl PartitionRow {
    fn state(&self) -> Span {
        match &self.standing {
            _ if !self.has_source || !self.has_table => Span::default(),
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
        notes.extend(
            notes.is_empty().then(|| Tone::Quiet.note("", "Its objects have not been listed. Opening it lists them.")),
        );
        notes
    }
}

#[derive(Clone)]
struct SnapshotRow(SnapshotRef);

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

pub struct Data {
    partitions: List<PartitionRow>,
    snapshots: List<SnapshotRow>,
    basis: Basis,
    /// What is wrong with the table as a whole.
    differences: Vec<String>,
    pub on_snapshots: bool,
}

impl Data {
    pub fn new() -> Self {
        let snapshots = List::new(vec![
            Column::text("ID", 6),
            Column::ranked("WHEN (UTC)", 11),
            Column::figure("ROWS", 7),
            Column::text("RUN", 5).growing(),
            Column::figure("TOTAL FILES", 11),
            Column::figure("TOTAL ROWS", 14),
        ]);
        let basis = Basis::Source { unlisted: 0 };
        Self { partitions: List::new(Vec::new()), snapshots, basis, differences: Vec::new(), on_snapshots: false }
    }

    pub fn show_partitions(&mut self, Partitions { basis, differences, rows, .. }: Partitions) {
        let mut columns = vec![Column::path("PARTITION", 13), Column::figure("FILES", 5), Column::figure("SIZE", 9)];
        columns.extend((basis == Basis::Both).then(|| Column::ranked("STATE", 9)));
        columns.extend(
            (!matches!(basis, Basis::Source { .. }))
                .then(|| Column::figure("ROWS", if basis == Basis::Table { 9 } else { 14 })),
        );
        self.partitions.set_columns(columns);
        self.partitions.set(rows);
        (self.basis, self.differences) = (basis, differences);
    }

    pub fn show_snapshots(&mut self, subject: &Subject) {
        let mut snapshots = Vec::from_iter(
            subject.destination().iter().flat_map(|end| end.table.metadata().snapshots()).cloned().map(SnapshotRow),
        );
        snapshots.sort_by_key(|row| std::cmp::Reverse((row.0.sequence_number(), row.0.timestamp_ms())));
        self.on_snapshots &= !snapshots.is_empty();
        self.snapshots.set(snapshots);
    }

    pub fn list(&mut self) -> &mut dyn Browse {
        if self.on_snapshots { &mut self.snapshots } else { &mut self.partitions }
    }

    pub fn has_selection(&self) -> bool {
        if self.on_snapshots { !self.snapshots.is_empty() } else { !self.partitions.is_empty() }
    }

    pub fn open(&self, subject: &Subject, context: &mut Context<'_>) {
        let (world, destination) = (context.world, subject.destination().cloned());
        let partition = self.partitions.selected().map(|row| row.standing.name.clone());
        match (destination, subject.source(), partition) {
            (Some(table), ..) if self.on_snapshots => {
                context.open(Files::of_snapshot(
                    table,
                    self.snapshots.selected().map(|row| row.0.snapshot_id()),
                    None,
                    world,
                ));
            }
            (Some(table), _, partition) if self.basis == Basis::Table => {
                let current = table.table.metadata().current_snapshot_id();
                context.open(Files::of_snapshot(table, current, partition, world));
            }
            (table, Some(source), Some(partition)) => {
                context.open(Files::of_source(source.clone(), partition, table, world))
            }
            _ => {}
        }
    }

    pub fn draw(&mut self, canvas: &mut Canvas<'_>, area: Rect, subject: &Subject, world: &World) {
        let (above, details) = with_details(area, 3);
        let (left, right) = match (is_narrow(area), self.on_snapshots) {
            (false, _) if subject.destination().is_none() => side_by_side(above, area.width * 2 / 3),
            (false, _) => side_by_side(above, (area.width / 2).max(46)),
            (true, false) => (above, Rect::default()),
            (true, true) => (Rect::default(), above),
        };
        let partition =
            self.partitions.selected().filter(|_| !self.on_snapshots).map(|row| row.standing.snapshots.clone());
        let snapshot = self.snapshots.selected().filter(|_| self.on_snapshots).map(|row| row.0.snapshot_id());
        let empty = match subject.reading.error.is_some() {
            true => placeholder(&subject.reading, ""),
            false => placeholder(&subject.listing, "There are no partitions."),
        };
        let is_iceberg = self.basis == Basis::Table || subject.source_name().is_none();
        let title = if is_iceberg { "Iceberg partitions" } else { "Hive partitions" };
        let wrote = |row: &PartitionRow| snapshot.is_some_and(|id| row.standing.snapshots.contains(&id));
        self.partitions.draw_pane(canvas, left, title, !self.on_snapshots, &empty, wrote);
        let none = match subject.destination() {
            _ if subject.ends.is_none() => "",
            Some(_) => "Nothing is committed yet.",
            None => "There is no Iceberg table yet.",
        };
        let holds = |row: &SnapshotRow| partition.as_ref().is_some_and(|ids| ids.contains(&row.0.snapshot_id()));
        self.snapshots.draw_pane(
            canvas,
            right,
            "Iceberg snapshots",
            self.on_snapshots,
            &[Tone::Quiet.note("", none)],
            holds,
        );
        match self.on_snapshots {
            true => self.snapshots.draw_details(canvas, details, world),
            false if self.differences.is_empty() => self.partitions.draw_details(canvas, details, world),
            false => {
                let notes = self
                    .differences
                    .iter()
                    .map(|difference| Tone::Bad.note("", crate::console::text::capitalised(difference)));
                canvas.details(details, "The table", &notes.collect::<Vec<_>>(), "");
            }
        }
    }
}
