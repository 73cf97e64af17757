//! The editor: SQL above, and below it the columns as they would be and the diff.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use ratatui::layout::Rect;

use super::columns::{self, ColumnItem, DRAFT_ACTIONS};
use super::complete::TableNames;
use super::preview::EditPreview;
use super::sql_input::SqlInput;
use super::{external, highlight, scripts};
use crate::console::action::{Action, AvailableAction};
use crate::console::canvas::{Canvas, is_narrow, side_by_side, stacked};
use crate::console::context::{AppState, ScreenContext, ShellRequest, then};
use crate::console::fetch::Fetch;
use crate::console::frame::KeyHints;
use crate::console::list::{ListControl, ListView};
use crate::console::overlay::Pager;
use crate::console::screen::{Screen, placeholder};
use crate::console::text::{StyledText, capitalised};
use crate::console::theme::Tone;
use crate::edit::EditTargets;
use crate::edit::sql::quoted_table;
use crate::error::Result;
use crate::model::TableName;
use crate::service::Service;

/// The result of background work that the editor started.
enum EditorEvent {
    Applied(String),
    EditedOutside(Result<String>),
    UndoDrafted(Vec<String>),
}

/// The SQL editor for one Iceberg table.
pub struct EditorScreen {
    table: TableName,
    service: Service,
    reading: Fetch<(Arc<EditTargets>, Vec<String>)>,
    /// The value of [`AppState::changes_made`] when the table was read.
    read_at: u64,
    targets: Option<Arc<EditTargets>>,
    input: SqlInput,
    first_row: usize,
    is_typing: bool,
    /// The text that `planning` was last started with.
    planned: Option<String>,
    planning: Fetch<EditPreview>,
    preview: Option<EditPreview>,
    columns: ListView<ColumnItem>,
    paths: Vec<String>,
    events: (Sender<EditorEvent>, Receiver<EditorEvent>),
}

impl EditorScreen {
    pub fn new(table: TableName, app: &AppState) -> Self {
        let service = app.service.clone();
        let read_at = app.changes_made;
        let columns = columns::list();
        let events = channel();
        Self {
            table,
            service,
            reading: Default::default(),
            read_at,
            targets: Default::default(),
            input: Default::default(),
            first_row: Default::default(),
            is_typing: true,
            planned: Default::default(),
            planning: Default::default(),
            preview: Default::default(),
            columns,
            paths: Default::default(),
            events,
        }
    }

    /// Returns the preview, unless the text has changed since it was computed.
    fn current_preview(&self) -> Option<&EditPreview> {
        self.preview.as_ref().filter(|preview| preview.text == self.input.text())
    }

    /// Shows a new preview. While the draft has an error, the column pane keeps the columns of the last valid draft.
    fn show(&mut self, preview: EditPreview) {
        let as_read = self.targets.as_ref().and_then(|targets| targets.get(&self.table));
        let target = preview.change().map(|change| &change.after).or(as_read);
        if preview.outcome.is_ok() || self.paths.is_empty() {
            let items = target
                .and_then(|target| target.metadata.as_ref())
                .map(|table| columns::items(table.current_schema()))
                .unwrap_or_default();
            self.paths = items.iter().map(|item| item.key.clone()).collect();
            self.columns.set(items);
        }
        self.preview = Some(preview);
    }

    /// Brings the preview up to date synchronously, so that an action sees everything that was typed before it.
    fn update_preview(&mut self) {
        if let Some(targets) = self.targets.as_ref().filter(|_| self.current_preview().is_none()) {
            self.planning.expire();
            self.planned = Some(self.input.text());
            self.show(EditPreview::of(self.input.text(), &self.table, targets));
        }
    }

    fn edit_outside(&self, context: &mut ScreenContext<'_>) {
        let text = self.input.text();
        let events = self.events.0.clone();
        context.requests.push(ShellRequest::Suspend(Box::new(move || {
            drop(events.send(EditorEvent::EditedOutside(external::edit(&text))))
        })));
    }
}

/// Saves the draft however the editor is closed, so that the next editor can recall it.
impl Drop for EditorScreen {
    fn drop(&mut self) {
        let _ = self.service.edits().remember_draft(&self.table, &self.input.text());
    }
}

impl Screen for EditorScreen {
    fn heading(&self, app: &AppState) -> (String, StyledText) {
        (
            format!("{} > edit", app.short_name(&self.table)),
            self.preview.as_ref().map(EditPreview::badge).unwrap_or_default(),
        )
    }

    fn catalog(&self) -> Option<&str> {
        Some(&self.table.catalog)
    }

    fn poll(&mut self, context: &mut ScreenContext<'_>) {
        let app = context.app;
        let mut applied = String::new();
        while let Ok(events) = self.events.1.try_recv() {
            match events {
                EditorEvent::Applied(text) => {
                    self.input.move_to_history(&text);
                    applied = text;
                }
                EditorEvent::UndoDrafted(lines) if lines.is_empty() => {
                    context.say(Tone::Plain, "The table's schema has never changed.")
                }
                EditorEvent::UndoDrafted(lines) => self.input.add_statement(&lines.join("\n"), ""),
                EditorEvent::EditedOutside(Ok(text)) => self.input.replace(&text),
                EditorEvent::EditedOutside(Err(error)) => context.fail(error),
            }
        }
        if std::mem::replace(&mut self.read_at, app.changes_made) != app.changes_made || self.reading.is_due() {
            let service = self.service.clone();
            let table = self.table.clone();
            self.reading.start(&app.jobs, async move {
                let drafts = service
                    .edits()
                    .remember_draft(&table, &applied)
                    .and_then(|()| service.edits().earlier_drafts(&table));
                let target = service.edits().open_for_editing(&table).await?;
                Ok((Arc::new([(table, target)].into()), drafts.unwrap_or_default()))
            });
        }
        if let Some((targets, drafts)) = context.receive(&mut self.reading) {
            if self.targets.replace(targets).is_none() {
                self.input.history = drafts;
            }
            self.planned = None;
        }
        let text = self.input.text();
        if let Some(targets) = self.targets.clone().filter(|_| self.planned.as_ref() != Some(&text)) {
            let table = self.table.clone();
            self.planned = Some(text.clone());
            self.planning.compute(&app.jobs, move |_| Ok(EditPreview::of(text, &table, &targets)));
        }
        if let Some(preview) = context.receive(&mut self.planning) {
            self.show(preview);
        }
    }

    fn available_actions(&self, _: &AppState) -> Vec<AvailableAction> {
        let is_unread = self.targets.is_none();
        let reason = self.current_preview().and_then(EditPreview::disabled_reason);
        let whole = [Action::Apply.available().pinned(), Action::SaveScript.available()];
        let mut actions = Vec::from(
            whole.map(|available| available.disabled_if(is_unread, "the table has not been read").disabled_by(reason)),
        );
        actions.extend(
            DRAFT_ACTIONS
                .map(|action| action.available().disabled_if(self.columns.is_empty(), "no column is selected")),
        );
        actions.extend([
            Action::UndoSchema.available(),
            Action::NextPane.available().label("SQL"),
            Action::Open.available().label("diff"),
            Action::EditOutside.available(),
            Action::Scripts.available(),
        ]);
        actions
    }

    fn act(&mut self, action: Action, context: &mut ScreenContext<'_>) {
        self.update_preview();
        match (action, &self.preview) {
            (Action::Refresh, _) => self.reading.expire(),
            (Action::NextPane, _) => self.is_typing = true,
            (Action::UndoSchema, _) => {
                let (table, events) = (self.table.clone(), self.events.0.clone());
                context.change("Reading the table's earlier metadata", |service| async move {
                    let lines = service.edits().undo_statements(&table).await?;
                    then(move |_| drop(events.send(EditorEvent::UndoDrafted(lines))))
                });
            }
            (Action::EditOutside, _) => self.edit_outside(context),
            (Action::Scripts, _) => scripts::ask_for_folder(self.table.clone(), context),
            (Action::Open, Some(preview)) => context.show(Pager::new("Diff", preview.notes())),
            (Action::Apply | Action::SaveScript, Some(preview)) => match preview.change() {
                None => context
                    .say(Tone::Warning, format!("{}.", capitalised(preview.disabled_reason().unwrap_or_default()))),
                Some(change) if action == Action::SaveScript => {
                    scripts::ask_to_save(preview.text.clone(), change.undo.clone(), context)
                }
                Some(_) => {
                    let events = self.events.0.clone();
                    preview.ask_to_apply(context, move |text| drop(events.send(EditorEvent::Applied(text))));
                }
            },
            _ => {
                self.columns.hold_selection();
                if let Some((clause, rest)) = self.columns.selected().and_then(|item| columns::clause(action, &item)) {
                    self.input.add_statement(&format!("ALTER TABLE {} {clause}", quoted_table(&self.table.name)), rest);
                    self.is_typing = !rest.is_empty();
                }
            }
        }
    }

    fn list(&mut self) -> Option<&mut dyn ListControl> {
        Some(&mut self.columns)
    }

    fn advice(&self, app: &AppState) -> StyledText {
        let [apply, save, pane] = [Action::Apply, Action::SaveScript, Action::NextPane].map(|action| app.key(action));
        let is_ready = self.preview.as_ref().is_some_and(|preview| preview.change().is_some());
        Tone::Plain.span(match (&self.input.completions, self.is_typing, is_ready) {
            (Some((all, position)), true, _) => {
                let next = all.iter().cycle().skip(position + 1).take((all.len() - 1).min(20));
                format!("Tab again: {}", next.map(|candidate| candidate.trim()).collect::<Vec<_>>().join(", "))
            }
            (_, true, true) => {
                format!("Next: Esc, then {apply} applies it in one commit or {save} saves it as a script.")
            }
            (_, true, false) => "Tab completes. Esc goes to the columns, whose keys draft statements.".into(),
            (_, false, _) => {
                format!(
                    "Nothing is written before {apply}. {pane} goes to the SQL. {} undoes the last change.",
                    app.key(Action::UndoSchema)
                )
            }
        })
    }

    fn draw(&mut self, canvas: &mut Canvas<'_>, area: Rect, app: &AppState) {
        let (above, below) = stacked(area, area.height * 2 / 5);
        let (columns, diff) = match (is_narrow(area), self.is_typing) {
            (false, _) => side_by_side(below, below.width * 9 / 20),
            (true, true) => (Rect::default(), below),
            (true, false) => (below, Rect::default()),
        };
        let inside = canvas.pane(above, "SQL", self.is_typing);
        let error_offset = self
            .current_preview()
            .and_then(|preview| preview.outcome.as_ref().err())
            .map(|error_offset| error_offset.at);
        let cursor =
            highlight::draw(canvas, inside, &self.input.text(), self.input.cursor(), error_offset, &mut self.first_row);
        canvas.cursor = cursor.filter(|_| self.is_typing);
        self.columns.draw_pane(
            canvas,
            columns,
            "Columns",
            !self.is_typing,
            &placeholder(&self.reading, "There are none."),
            |_| false,
        );
        let notes = self.preview.as_ref().map(EditPreview::notes).unwrap_or_default();
        canvas.details(
            diff,
            "Diff",
            &notes,
            &format!("{}{} shows all", if self.is_typing { "Esc, " } else { "" }, app.key(Action::Open)),
        );
    }

    fn is_typing(&self) -> bool {
        self.is_typing
    }

    fn typing_keys(&self) -> KeyHints {
        &[("Esc", "columns"), ("Tab", "complete"), ("Ctrl-p/n", "history"), ("Ctrl-o", "$EDITOR"), ("Ctrl-u", "undo")]
    }

    fn type_key(&mut self, key: KeyEvent, context: &mut ScreenContext<'_>) {
        match (key.code, key.modifiers.contains(KeyModifiers::CONTROL)) {
            (KeyCode::Esc | KeyCode::BackTab, _) => {
                self.is_typing = false;
                self.input.completions = None;
            }
            (KeyCode::Tab, _) => {
                let target = self.targets.as_ref().and_then(|targets| targets.get(&self.table));
                if !self.input.complete(&quoted_table(&self.table.name), &TableNames::new(self.paths.clone(), target)) {
                    context.say(Tone::Plain, "There is nothing to complete here.");
                }
            }
            (KeyCode::Char(letter @ ('p' | 'n')), true) => {
                if !self.input.recall(letter == 'p') {
                    context.say(Tone::Plain, "There are no more drafts of this table in that direction.");
                }
            }
            (KeyCode::Char('o'), true) => self.edit_outside(context),
            // The text area would scroll its own viewport, which is never drawn.
            (KeyCode::PageUp | KeyCode::PageDown, _) | (KeyCode::Char('v'), true) => {}
            _ => self.input.key(key),
        }
    }

    fn paste(&mut self, text: &str) {
        self.is_typing = true;
        self.input.insert(text);
    }
}
