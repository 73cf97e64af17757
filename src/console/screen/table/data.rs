//! The Data tab: partitions beside snapshots. Selecting on one side marks the related rows on the other.

use ratatui::layout::Rect;

use super::data_rows::{PartitionRow, SnapshotRow, snapshot_rows};
use super::model::{PartitionRows, TableModel};
use crate::console::canvas::{Canvas, is_narrow, side_by_side, with_details};
use crate::console::context::{AppState, ScreenContext};
use crate::console::list::{ListColumn, ListControl, ListView};
use crate::console::screen::files::FilesScreen;
use crate::console::screen::placeholder;
use crate::console::text::capitalised;
use crate::console::theme::Tone;
use crate::service::browse::PartitionBasis;

/// The Data tab's two lists, and which of them has the focus.
pub struct DataTab {
    partitions: ListView<PartitionRow>,
    snapshots: ListView<SnapshotRow>,
    basis: PartitionBasis,
    /// The differences that concern the whole table rather than one partition.
    differences: Vec<String>,
    pub snapshots_focused: bool,
}

impl DataTab {
    pub fn new() -> Self {
        let snapshots = ListView::new(vec![
            ListColumn::text("ID", 6),
            ListColumn::ranked("WHEN (UTC)", 11),
            ListColumn::figure("ROWS", 7),
            ListColumn::text("WHAT", 5).growing(),
            ListColumn::figure("TOTAL FILES", 11),
            ListColumn::figure("TOTAL ROWS", 14),
        ]);
        let basis = PartitionBasis::Source { unlisted: 0 };
        Self {
            partitions: ListView::new(Vec::new()),
            snapshots,
            basis,
            differences: Vec::new(),
            snapshots_focused: false,
        }
    }

    pub fn show_partitions(&mut self, PartitionRows { basis, differences, rows, .. }: PartitionRows) {
        let mut columns =
            vec![ListColumn::path("PARTITION", 13), ListColumn::figure("FILES", 5), ListColumn::figure("SIZE", 9)];
        columns.extend((basis == PartitionBasis::Both).then(|| ListColumn::ranked("STATE", 9)));
        columns.extend(
            (!matches!(basis, PartitionBasis::Source { .. }))
                .then(|| ListColumn::figure("ROWS", if basis == PartitionBasis::Table { 9 } else { 14 })),
        );
        self.partitions.set_columns(columns);
        self.partitions.set(rows);
        self.basis = basis;
        self.differences = differences;
    }

    pub fn show_snapshots(&mut self, model: &TableModel) {
        let snapshots = model.destination().map(|destination| snapshot_rows(&destination.table)).unwrap_or_default();
        self.snapshots_focused &= !snapshots.is_empty();
        self.snapshots.set(snapshots);
    }

    pub fn list(&mut self) -> &mut dyn ListControl {
        if self.snapshots_focused { &mut self.snapshots } else { &mut self.partitions }
    }

    /// `None` unless the snapshots have the focus.
    pub fn selected_snapshot(&self) -> Option<i64> {
        self.snapshots.selected().filter(|_| self.snapshots_focused).map(|row| row.snapshot.snapshot_id())
    }

    pub fn has_selection(&self) -> bool {
        if self.snapshots_focused { !self.snapshots.is_empty() } else { !self.partitions.is_empty() }
    }

    pub fn open(&self, model: &TableModel, context: &mut ScreenContext<'_>) {
        let app = context.app;
        let destination = model.destination().cloned();
        let partition = self.partitions.selected().map(|row| row.diff.name.clone());
        match (destination, model.source(), partition) {
            (Some(table), ..) if self.snapshots_focused => {
                context.open(FilesScreen::of_snapshot(
                    table,
                    self.snapshots.selected().map(|row| row.snapshot.snapshot_id()),
                    None,
                    app,
                ));
            }
            (Some(table), _, partition) if self.basis == PartitionBasis::Table => {
                let current = table.table.metadata().current_snapshot_id();
                context.open(FilesScreen::of_snapshot(table, current, partition, app));
            }
            (table, Some(source), Some(partition)) => {
                context.open(FilesScreen::of_source(source.clone(), partition, table, app))
            }
            _ => {}
        }
    }

    pub fn draw(&mut self, canvas: &mut Canvas<'_>, area: Rect, model: &TableModel, app: &AppState) {
        let (above, details) = with_details(area, 3);
        let (left, right) = match (is_narrow(area), self.snapshots_focused) {
            (false, _) if model.destination().is_none() => side_by_side(above, area.width * 2 / 3),
            // The snapshots need the width for their tags and branches.
            (false, true) => side_by_side(above, (area.width / 3).max(26)),
            (false, false) => side_by_side(above, (area.width / 2).max(46)),
            (true, false) => (above, Rect::default()),
            (true, true) => (Rect::default(), above),
        };
        let partition =
            self.partitions.selected().filter(|_| !self.snapshots_focused).map(|row| row.diff.snapshots.clone());
        let snapshot = self.selected_snapshot();
        let empty = if model.tables_fetch.error.is_some() {
            placeholder(&model.tables_fetch, "")
        } else {
            placeholder(&model.partitions_fetch, "There are no partitions.")
        };
        let is_iceberg = self.basis == PartitionBasis::Table || model.source_name().is_none();
        let title = if is_iceberg { "Iceberg partitions" } else { "Hive partitions" };
        let wrote = |row: &PartitionRow| snapshot.is_some_and(|id| row.diff.snapshots.contains(&id));
        self.partitions.draw_pane(canvas, left, title, !self.snapshots_focused, &empty, wrote);
        let none = match model.destination() {
            _ if model.tables.is_none() => "",
            Some(_) => "Nothing is committed yet.",
            None => "There is no Iceberg table yet.",
        };
        let holds = |row: &SnapshotRow| partition.as_ref().is_some_and(|ids| ids.contains(&row.snapshot.snapshot_id()));
        self.snapshots.draw_pane(
            canvas,
            right,
            "Iceberg snapshots",
            self.snapshots_focused,
            &[Tone::Quiet.note("", none)],
            holds,
        );
        match self.snapshots_focused {
            true => self.snapshots.draw_details(canvas, details, app),
            false if self.differences.is_empty() => self.partitions.draw_details(canvas, details, app),
            false => {
                let notes = self.differences.iter().map(|difference| Tone::Bad.note("", capitalised(difference)));
                canvas.details(details, "The table", &notes.collect::<Vec<_>>(), "");
            }
        }
    }
}
