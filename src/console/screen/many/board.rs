//! The board: every table that this machine has begun to migrate, worst first.
//!
//! It opens on the journal alone. The sources are listed behind it, a few at a time.

use std::cmp::Reverse;
use std::collections::HashMap;

use ratatui::layout::Rect;

use super::board_row::{self, BoardRow};
use super::joint::Joint;
use super::{complete, start, tell};
use crate::console::action::{Action, Offer};
use crate::console::canvas::Canvas;
use crate::console::context::{Context, World};
use crate::console::fetch::Fetch;
use crate::console::list::{Browse, List, Row};
use crate::console::screen::{Screen, TableScreen};
use crate::console::text::{Span, note};
use crate::console::theme::Tone;
use crate::error::{Error, Result};
use crate::model::text::{counted, some_of};
use crate::model::{RunType, State, TableName};
use crate::service::many::Each;
use crate::service::stage::{Position, Stage};
use crate::verify::Verification;

const PROBED_AT_ONCE: usize = 8;

/// A table's position, with the run that it was read after, and the count of refreshes and changes by then.
struct Probed {
    run: String,
    round: u64,
    position: Result<Position>,
}

pub struct BoardScreen {
    rows: Vec<BoardRow>,
    list: List<BoardRow>,
    probed: HashMap<TableName, Probed>,
    probing: Fetch<Vec<(TableName, Probed)>>,
    verifying: Fetch<Vec<Each<Verification>>>,
    refreshes: u64,
    /// The edition of the journal, and the round, that the rows are of.
    shown: Option<(u64, u64)>,
}

impl BoardScreen {
    pub fn new() -> Self {
        let (rows, probed, probing, verifying, refreshes, shown) = Default::default();
        Self { rows, list: List::new(board_row::columns()), probed, probing, verifying, refreshes, shown }
    }

    fn renew(&mut self, round: u64, world: &World) {
        let mut seen = std::collections::HashSet::new();
        let runs = world.board.runs.iter().filter(|run| run.run_type != RunType::Load && seen.insert(&run.destination));
        let runs = runs.filter(|run| !crate::console::board::was_dropped(run));
        let rows = runs.filter_map(|run| {
            let table = run.destination.clone()?;
            let probed = self.probed.get(&table).filter(|probed| probed.run == run.migration_id);
            Some(BoardRow::new(table, run.clone(), probed.map(|probed| probed.position.clone()), world))
        });
        self.rows = rows.filter(|row| row.stage != Stage::Gone).collect();
        let urgency = |row: &BoardRow| (row.stage, Reverse(row.lag().map(|lag| lag.bytes)));
        self.rows.sort_by(|a, b| (urgency(a), &a.table).cmp(&(urgency(b), &b.table)));
        self.list.set(self.rows.clone());

        let is_due = |row: &&BoardRow| {
            let is_known = self
                .probed
                .get(&row.table)
                .is_some_and(|probed| (&probed.run, probed.round) == (&row.run.migration_id, round));
            !is_known && row.run.state.has_ended() && row.run.closed_by.is_none()
        };
        let due = self.rows.iter().filter(is_due).take(PROBED_AT_ONCE);
        let due = due.map(|row| (row.table.clone(), row.run.migration_id.clone())).collect::<Vec<_>>();
        if !due.is_empty() && !self.probing.is_pending() {
            let service = world.service.clone();
            let probe = move |(table, run): (TableName, String)| {
                let service = service.clone();
                async move {
                    let position = service.position(&table).await;
                    Ok((table, Probed { run, round, position }))
                }
            };
            self.probing.start(&world.jobs, futures::future::try_join_all(due.into_iter().map(probe)));
        }
    }

    /// The marked tables, or else the selected one.
    fn chosen(&self) -> Vec<TableName> {
        match self.list.has_marks() {
            true => {
                self.rows.iter().filter(|row| self.list.is_marked(&row.key())).map(|row| row.table.clone()).collect()
            }
            false => self.list.selected().iter().map(|row| row.table.clone()).collect(),
        }
    }

    fn waiting_plans(&self) -> impl Iterator<Item = &BoardRow> {
        self.rows.iter().filter(|row| {
            row.run.state == State::PendingReview || !row.run.approved && row.run.review && row.stage == Stage::Running
        })
    }
}

fn tell_verified(all: &[Each<Verification>], context: &mut Context<'_>) {
    let differing = all.iter().filter_map(Each::done).filter(|verification| !verification.matches);
    let differing =
        differing.map(|found| format!("{} ({})", found.destination, some_of(&found.differences()))).collect::<Vec<_>>();
    tell(all, "verified", context);
    if !differing.is_empty() {
        let tables = counted(differing.len() as u64, "table");
        context.fail(
            Error::refused(format!("differences in {tables}: {}", differing.join("; ")))
                .hint("Sync them, and verify again."),
        );
    }
}

impl Screen for BoardScreen {
    fn heading(&self, _: &World) -> (String, Span) {
        let count = |condition: fn(Stage) -> bool| self.rows.iter().filter(|row| condition(row.stage)).count();
        let done = format!("{} OF {} COMPLETE", count(|stage| stage >= Stage::Complete), self.rows.len());
        let badge = match count(|stage| stage <= Stage::InReview) {
            _ if self.rows.is_empty() => Span::default(),
            0 => Tone::Good.span(done),
            waiting => Tone::Warning.span(format!("{waiting} WAITING FOR YOU, {done}")),
        };
        (
            format!(
                "Board{}",
                if self.probed.is_empty() { String::new() } else { format!(" ({})", self.probing.age()) }
            ),
            badge,
        )
    }

    fn catalog(&self) -> Option<&str> {
        let selected = self.list.selected()?;
        self.rows.iter().find(|row| row.table == selected.table).map(|row| row.table.catalog.as_str())
    }

    fn places(&self) -> Vec<String> {
        vec!["board".into()]
    }

    fn poll(&mut self, context: &mut Context<'_>) {
        if let Some(all) = context.receive(&mut self.verifying) {
            tell_verified(&all, context);
            self.refreshes += 1;
        }
        if let Some(probed) = context.receive(&mut self.probing) {
            self.probed.extend(probed);
            self.shown = None;
        }
        let now = (context.world.board.edition, self.refreshes + context.world.changes_made);
        if self.shown.replace(now) != Some(now) {
            self.renew(now.1, context.world);
        }
    }

    fn offers(&self, world: &World) -> Vec<Offer> {
        let Some(row) = self.list.selected() else { return Vec::new() };
        let own = match self.list.has_marks() {
            true => [Action::Sync, Action::Verify, Action::VerifyDeep, Action::Complete].map(Action::offer).to_vec(),
            false => row
                .facts()
                .offers(world)
                .into_iter()
                .filter(|offer| !matches!(offer.action, Action::Migrate | Action::Load))
                .collect(),
        };
        let review_all =
            Action::ReviewAll.offer().unless(self.waiting_plans().next().is_none(), "no plan waits for review");
        [review_all, Action::MarkAll.offer()].into_iter().chain(own).chain([Action::Open.offer()]).collect()
    }

    fn act(&mut self, action: Action, context: &mut Context<'_>) {
        let (names, has_marks) = (self.chosen(), self.list.has_marks());
        match (action, self.list.selected()) {
            (Action::Refresh, _) => self.refreshes += 1,
            (Action::MarkAll, _) => self.list.mark_all(),
            (Action::ReviewAll, _) => {
                context.open(Joint::new(self.waiting_plans().map(|row| row.run.migration_id.clone()).collect()))
            }
            (Action::Verify | Action::VerifyDeep, _) => {
                let (service, deep) = (context.world.service.clone(), action == Action::VerifyDeep);
                self.verifying.start(&context.world.jobs, async move {
                    Ok(service.verify_all(names, deep, Default::default(), None).await)
                });
            }
            (Action::Sync, _) if has_marks => start::plan_syncs(names, context),
            (Action::Complete, _) if has_marks => complete::ask(names, context),
            (Action::Open, Some(row)) if row.stage == Stage::CutOver => {
                context.open(TableScreen::of_unknown(row.run.source.clone()))
            }
            (Action::Open, Some(row)) => context.open(TableScreen::of_run(&row.run)),
            (_, Some(row)) => row.facts().act(action, context),
            (_, None) => {}
        }
    }

    fn list(&mut self) -> Option<&mut dyn Browse> {
        Some(&mut self.list)
    }

    fn advice(&self, world: &World) -> Span {
        let key = |action| world.key(action);
        let [sync, verify, complete] = [Action::Sync, Action::Verify, Action::Complete].map(key);
        match self.rows.first().map(|worst| worst.stage) {
            _ if self.verifying.is_pending() => Tone::Strong.span("Verifying… It stops if you leave the board."),
            None => Span::default(),
            _ if self.list.has_marks() => Tone::Plain.span(format!(
                "{sync} syncs the marked tables, {verify} verifies them, and {complete} completes them."
            )),
            Some(Stage::Complete | Stage::CutOver) => Tone::Plain.span("Every migration is complete."),
            Some(Stage::Blocked | Stage::InReview) => {
                Tone::Plain.span(format!("Next: {} reviews the waiting plans together.", key(Action::ReviewAll)))
            }
            _ => Tone::Plain
                .span(format!("{} marks all tables, to sync, verify or complete them together.", key(Action::MarkAll))),
        }
    }

    fn draw(&mut self, canvas: &mut Canvas<'_>, area: Rect, world: &World) {
        let [mark, migrate] = [Action::MarkAll, Action::Migrate].map(|action| world.key(action));
        let none = [note(
            "",
            format!(
                "No migration has begun on this machine. In a list of tables, {mark} marks all and {migrate} plans them."
            ),
        )];
        self.list.draw(canvas, area, "Tables", if world.board.edition == 0 { &[] } else { &none }, world);
    }
}
