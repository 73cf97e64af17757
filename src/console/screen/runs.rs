//! All runs, newest first, whoever began them.

use std::borrow::Cow;
use std::sync::Arc;

use ratatui::layout::Rect;

use super::{Screen, run};
use crate::console::action::{Action, Offer};
use crate::console::board::Board;
use crate::console::canvas::Canvas;
use crate::console::context::{Context, World};
use crate::console::list::{Browse, Cell, Column, List, Row};
use crate::console::text::{Note, Span, bar, note};
use crate::console::theme::Tone;
use crate::model::{Run, State};

#[derive(Clone)]
struct RunRow {
    run: Arc<Run>,
    board: Arc<Board>,
}

impl Row for RunRow {
    fn key(&self) -> Cow<'_, str> {
        Cow::Borrowed(&self.run.migration_id)
    }

    fn cells(&self) -> Vec<Cell> {
        let (run, state) = (&self.run, run::state(&self.run));
        let progress = if run.approved { bar(run.progress(), 8) } else { String::new() };
        vec![
            run.subject().into(),
            Cell::state(state.clone()),
            run.run_type.to_string().into(),
            Cell::ranked(state.tone.span(progress), (run.progress() * 1000.0) as i64),
            Cell::moment(run.created_at),
            Cell::count(run.migration_stats.objects_migrated),
            Cell::count(run.migration_stats.rows_migrated),
            Cell::size(run.migration_stats.bytes_written),
            (&run.migration_id).into(),
            (&run.user).into(),
        ]
    }

    fn notes(&self) -> Vec<Note> {
        run::notes(&self.run, self.board.rates(&self.run))
    }

    fn title(&self) -> String {
        format!("{} {} of {}", self.run.run_type, self.run.migration_id, self.run.source)
    }
}

pub struct Runs {
    list: List<RunRow>,
    edition: u64,
}

impl Runs {
    pub fn new() -> Self {
        let list = List::new(vec![
            Column::path("TABLE", 20),
            Column::ranked("STATE", 14),
            Column::text("TYPE", 5),
            Column::ranked("PROGRESS", 8),
            Column::ranked("BEGUN (UTC)", 11),
            Column::figure("OBJECTS", 9),
            Column::figure("ROWS", 14),
            Column::figure("WRITTEN", 10),
            Column::text("RUN", 12),
            Column::text("BY", 12),
        ]);
        Self { list, edition: 0 }
    }
}

impl Screen for Runs {
    fn heading(&self, _: &World) -> (String, Span) {
        ("Runs on this machine".into(), Span::default())
    }

    fn poll(&mut self, context: &mut Context<'_>) {
        let board = &context.world.board;
        if std::mem::replace(&mut self.edition, board.edition) != board.edition {
            self.list.set(
                board.runs.iter().map(|run| RunRow { run: run.clone(), board: board.clone() }).collect::<Vec<_>>(),
            );
        }
    }

    fn offers(&self, world: &World) -> Vec<Offer> {
        let Some(row) = self.list.selected() else { return Vec::new() };
        let open = Action::Open.offer().label(if row.run.state == State::PendingReview { "review" } else { "open" });
        [vec![open], run::offers(&row.run, world)].concat()
    }

    fn act(&mut self, action: Action, context: &mut Context<'_>) {
        self.list.hold_selection();
        match (action, self.list.selected()) {
            (Action::Open, Some(row)) => run::open(&row.run, context),
            (_, Some(row)) => run::act(action, &row.run, context),
            (_, None) => {}
        }
    }

    fn list(&mut self) -> Option<&mut dyn Browse> {
        Some(&mut self.list)
    }

    fn advice(&self, world: &World) -> Span {
        Tone::Plain.span(match self.list.selected().map(|row| row.run.state) {
            Some(State::PendingReview) => {
                format!("Next: {} opens the plan, which waits for review.", world.key(Action::Open))
            }
            _ => "Runs go on when the console is closed.".into(),
        })
    }

    fn draw(&mut self, canvas: &mut Canvas<'_>, area: Rect, world: &World) {
        let (catalog, migrate) = (world.key(Action::Catalog), world.key(Action::Migrate));
        let none = [note(
            "",
            format!("There are no runs yet. Press {catalog}, select a table, and press {migrate} to plan one."),
        )];
        self.list.draw(canvas, area, "Runs", if self.edition == 0 { &[] } else { &none }, world);
    }
}
