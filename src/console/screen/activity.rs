//! Who did what and when, with the command that does the same, and this session's errors in full.

use std::borrow::Cow;

use ratatui::layout::Rect;

use super::{Screen, placeholder, run};
use crate::console::action::{Action, Offer};
use crate::console::canvas::Canvas;
use crate::console::context::{Context, World};
use crate::console::fetch::Fetch;
use crate::console::list::{Browse, Cell, Column, List, Row};
use crate::console::text::{Note, Span, note};
use crate::console::theme::Tone;
use crate::journal::AuditEntry;
use crate::model::operator;
use crate::model::text::moment;

const ENTRIES_SHOWN: usize = 2_000;

impl Row for AuditEntry {
    fn key(&self) -> Cow<'_, str> {
        self.at.to_rfc3339().into()
    }

    fn cells(&self) -> Vec<Cell> {
        let outcome = if self.error.is_some() { Tone::Bad.span("! error") } else { Tone::Good.span("ok") };
        let what = Some(&self.command).filter(|command| !command.is_empty()).or(self.error.as_ref());
        vec![Cell::moment(self.at), Cell::state(outcome), what.cloned().unwrap_or_default().into(), (&self.user).into()]
    }

    fn notes(&self) -> Vec<Note> {
        let command = (!self.command.is_empty()).then(|| note("Command", &self.command));
        let error = self.error.iter().map(|error| Tone::Bad.note("Error", error));
        error.chain(command).chain(self.migration_id.iter().map(|id| note("Run", id))).collect()
    }

    fn title(&self) -> String {
        format!("{}, by {}", moment(self.at), self.user)
    }

    fn copied(&self) -> String {
        if self.command.is_empty() { self.error.clone().unwrap_or_default() } else { self.command.clone() }
    }
}

pub struct Activity {
    fetch: Fetch<Vec<AuditEntry>>,
    /// The board's edition and the time of the last error, when the log was read.
    read_at: (u64, Option<chrono::DateTime<chrono::Utc>>),
    list: List<AuditEntry>,
}

impl Activity {
    pub fn new() -> Self {
        let columns = vec![
            Column::ranked("WHEN (UTC)", 11),
            Column::ranked("OUTCOME", 7),
            Column::text("EQUIVALENT COMMAND", 16).growing(),
            Column::text("BY", 8),
        ];
        Self { fetch: Fetch::default(), read_at: Default::default(), list: List::new(columns) }
    }
}

impl Screen for Activity {
    fn heading(&self, _: &World) -> (String, Span) {
        ("Activity on this machine".into(), Span::default())
    }

    fn poll(&mut self, context: &mut Context<'_>) {
        let world = context.world;
        if let Some(entries) = self.fetch.take() {
            self.list.set(entries);
        }
        let now = (world.board.edition, world.errors.last().map(|(at, _)| *at));
        if self.fetch.is_due() || !self.fetch.is_pending() && self.read_at != now {
            self.read_at = now;
            let (journal, errors) = (world.service.host.journal.clone(), world.errors.clone());
            self.fetch.compute(&world.jobs, move |_| {
                let mut entries = journal.audit_log(ENTRIES_SHOWN)?;
                for (at, error) in errors {
                    let (error, (action, table, command, migration_id)) = (Some(error.to_string()), Default::default());
                    if entries.iter().all(|logged| logged.command.is_empty() || logged.error != error) {
                        entries.push(AuditEntry { at, user: operator(), action, table, command, migration_id, error });
                    }
                }
                entries.sort_by_key(|entry| std::cmp::Reverse(entry.at));
                Ok(entries)
            });
        }
    }

    fn offers(&self, world: &World) -> Vec<Offer> {
        let run = self.list.selected().and_then(|entry| world.board.run(entry.migration_id.as_ref()?));
        vec![Action::Open.offer().label("run").unless(run.is_none(), "it has no run to open"), Action::Details.offer()]
    }

    fn act(&mut self, action: Action, context: &mut Context<'_>) {
        let run = self.list.selected().and_then(|entry| context.world.board.run(entry.migration_id.as_ref()?));
        match (action, run) {
            (Action::Open, Some(run)) => run::open(run, context),
            (Action::Refresh, _) => self.fetch.expire(),
            _ => {}
        }
    }

    fn list(&mut self) -> Option<&mut dyn Browse> {
        Some(&mut self.list)
    }

    fn advice(&self, world: &World) -> Span {
        Tone::Plain.span(format!("{} copies the command, which does the same from a script.", world.key(Action::Copy)))
    }

    fn draw(&mut self, canvas: &mut Canvas<'_>, area: Rect, world: &World) {
        self.list.draw(canvas, area, "Activity", &placeholder(&self.fetch, "Nothing has been done yet."), world);
    }
}
