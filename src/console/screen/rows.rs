//! The rows of a source or of an Iceberg table.

use std::cell::Cell;
use std::rc::Rc;

use ratatui::layout::Rect;

use super::{Screen, placeholder};
use crate::console::action::{Action, AvailableAction};
use crate::console::canvas::Canvas;
use crate::console::context::{AppState, ScreenContext};
use crate::console::fetch::Fetch;
use crate::console::grid::{GridRow, RowGrid, value_cell};
use crate::console::list::ListControl;
use crate::console::overlay::PromptDialog;
use crate::console::text::{StyledText, note, short_snapshot};
use crate::console::theme::Tone;
use crate::model::text::shell_word;
use crate::model::{SourceName, TableName};
use crate::preview::{RowPreview, RowQuery, TableVersion};

const ROWS: usize = 200;

/// Shows the first rows that meet the operator's condition.
pub struct RowsScreen {
    name: SourceName,
    snapshot: Option<i64>,
    condition: Option<String>,
    /// The prompt puts a new condition here.
    typed: Rc<Cell<Option<String>>>,
    fetch: Fetch<RowPreview>,
    grid: RowGrid,
}

impl RowsScreen {
    pub fn new(name: SourceName) -> Self {
        Self {
            name,
            snapshot: None,
            condition: None,
            typed: Rc::default(),
            fetch: Fetch::default(),
            grid: RowGrid::default(),
        }
    }

    pub fn of_snapshot(table: TableName, snapshot: i64) -> Self {
        Self { snapshot: Some(snapshot), ..Self::new(SourceName::Table(table)) }
    }
}

impl Screen for RowsScreen {
    fn heading(&self, app: &AppState) -> (String, StyledText) {
        let snapshot = self.snapshot.map(|id| format!(" > snapshot {}", short_snapshot(id))).unwrap_or_default();
        (format!("{}{snapshot} > rows", app.short_name(&self.name)), Tone::Quiet.span(self.fetch.age()))
    }

    fn catalog(&self) -> Option<&str> {
        if let SourceName::Table(name) = &self.name { Some(&name.catalog) } else { None }
    }

    fn poll(&mut self, context: &mut ScreenContext<'_>) {
        if let Some(typed) = self.typed.take() {
            self.condition = Some(typed).filter(|text| !text.is_empty());
            self.grid = RowGrid::default();
            self.fetch.expire();
        }
        if self.fetch.is_due() {
            let service = context.app.service.clone();
            let name = self.name.clone();
            let query = RowQuery { condition: self.condition.clone(), limit: ROWS };
            let version = self.snapshot.map_or(TableVersion::Current, TableVersion::Snapshot);
            self.fetch.compute(&context.app.jobs, move |sender| {
                service.previews().rows(&name, &version, &query, &|| !sender.is_abandoned())
            });
        }
        if let Some(RowPreview { columns, rows }) = context.receive(&mut self.fetch) {
            let row = |(values, number): (Vec<_>, u64)| GridRow {
                title: format!("row {number}"),
                number: number.to_string(),
                cells: values.into_iter().map(value_cell).collect(),
            };
            self.grid.set(columns, rows.into_iter().zip(1..).map(row).collect());
        }
    }

    fn available_actions(&self, _: &AppState) -> Vec<AvailableAction> {
        [Action::Where.available()].into_iter().chain(self.grid.available_actions()).collect()
    }

    fn act(&mut self, action: Action, context: &mut ScreenContext<'_>) {
        match action {
            Action::Where => {
                let inbox = self.typed.clone();
                let notes =
                    vec![note("", "A SQL condition, such as dt = '2024-01-01' AND amount > 100. Empty: all rows.")];
                let fields = [("Where", self.condition.clone().unwrap_or_default())];
                context.show(PromptDialog::new("Choose rows", notes, fields, move |typed, _| {
                    inbox.set(Some(typed[0].clone()));
                    Ok(())
                }));
            }
            Action::Refresh => self.fetch.expire(),
            _ => self.grid.scroll(action),
        }
    }

    fn list(&mut self) -> Option<&mut dyn ListControl> {
        Some(&mut self.grid.list)
    }

    fn advice(&self, _: &AppState) -> StyledText {
        let condition =
            self.condition.as_ref().map(|text| format!(" --where {}", shell_word(text))).unwrap_or_default();
        let snapshot = self.snapshot.map(|id| format!(" --snapshot {id}")).unwrap_or_default();
        Tone::Plain.span(format!(
            "Equivalent command: hiberg preview {}{snapshot}{condition} --limit {ROWS}",
            shell_word(&self.name.to_string())
        ))
    }

    fn draw(&mut self, canvas: &mut Canvas<'_>, area: Rect, app: &AppState) {
        self.grid.draw(canvas, area, "First rows", &placeholder(&self.fetch, "There are no such rows."), app);
    }
}
