//! The tables of a database or of a whole catalog, each with its format and where its migration stands.

use std::sync::Arc;

use ratatui::layout::Rect;

use super::migration::Facts;
use super::tables_row::{Known, Stamp, TableRow};
use super::{Screen, TableScreen, many, placeholder};
use crate::console::action::{Action, Offer};
use crate::console::canvas::Canvas;
use crate::console::context::{Context, World};
use crate::console::fetch::Fetch;
use crate::console::list::{Browse, Column, List};
use crate::console::text::Span;
use crate::console::theme::Tone;
use crate::error::Result;
use crate::model::TableName;
use crate::service::browse::{Listed, Stand};

/// Lists in order of name, showing the first pages while the rest come.
pub fn list_tables(fetch: &mut Fetch<Vec<Arc<Listed>>>, world: &World, catalog: &str, database: Option<String>) {
    let (service, catalog) = (world.service.clone(), catalog.to_owned());
    fetch.stream(&world.jobs, |mut reporter| async move {
        let mut all = Vec::<Arc<Listed>>::new();
        let sorted = |all: &mut Vec<Arc<Listed>>| {
            all.sort_by(|a, b| a.name.cmp(&b.name));
            all.clone()
        };
        let found = |page: Vec<Listed>| {
            all.extend(page.into_iter().map(Arc::new));
            if !all.is_empty() {
                reporter.so_far(|| sorted(&mut all));
            }
        };
        let outcome = service.tables(&catalog, database.as_deref(), found).await;
        if outcome.is_err() && !all.is_empty() {
            reporter.show(sorted(&mut all));
        }
        outcome.map(|()| sorted(&mut all))
    });
}

pub struct Tables {
    catalog: String,
    database: Option<String>,
    fetch: Fetch<Vec<Arc<Listed>>>,
    tables: Vec<Arc<Listed>>,
    known: Arc<Known>,
    /// Reads the stand of one table in sight at a time.
    probe: Fetch<(TableName, Stamp, Result<Stand>)>,
    refreshes: u64,
    /// [`World::changes_made`], and how many runs had committed, when the tables were listed.
    listed_after: (u64, usize),
    list: List<TableRow>,
}

impl Tables {
    pub fn new(catalog: &str, database: Option<String>) -> Self {
        let list = List::new(vec![
            Column::text("TABLE", 28).growing(),
            Column::text("FORMAT", 8),
            Column::ranked("STATE", 24),
            Column::text("MIGRATION", 24).growing(),
            Column::text("PARTITIONED BY", 14),
            Column::path("LOCATION", 24),
        ]);
        let (fetch, tables, known, probe, refreshes, listed_after) = Default::default();
        Self { catalog: catalog.into(), database, fetch, tables, known, probe, refreshes, listed_after, list }
    }

    fn facts(&self) -> Option<Facts> {
        self.list.selected().map(|row| row.facts())
    }

    fn start_probe(&mut self, world: &World) {
        let outdated = |facts: Facts| {
            let stamp = (
                self.refreshes + world.changes_made,
                facts.run.as_ref().map(|run| (run.migration_id.clone(), run.state)),
            );
            let name = facts.destination.filter(|_| facts.run.is_none_or(|run| run.state.has_ended()))?;
            self.known.stands.get(&name).is_none_or(|(known, _)| *known != stamp).then_some((name, stamp))
        };
        let Some((name, stamp)) = self.list.in_sight().find_map(|row| outdated(row.facts())) else { return };
        let service = world.service.clone();
        self.probe.start(&world.jobs, async move {
            let stand = service.position(&name).await.map(|position| position.stand);
            Ok((name, stamp, stand))
        });
    }
}

impl Screen for Tables {
    fn heading(&self, _: &World) -> (String, Span) {
        let database = self.database.as_deref().unwrap_or("(all)");
        (format!("Catalogs > {} > {database}", self.catalog), Tone::Quiet.span(self.fetch.age()))
    }

    fn catalog(&self) -> Option<&str> {
        Some(&self.catalog)
    }

    fn poll(&mut self, context: &mut Context<'_>) {
        let world = context.world;
        let now = (world.changes_made, world.board.runs.iter().filter(|run| run.made_table).count());
        // The journal's first reading is no news.
        if std::mem::replace(&mut self.listed_after, now) != now && self.known.board.edition > 0 || self.fetch.is_due()
        {
            list_tables(&mut self.fetch, world, &self.catalog, self.database.clone());
        }
        let listed = context.receive(&mut self.fetch);
        // The first pages of a refresh do not replace a whole list.
        let listed = listed.filter(|listed| !self.fetch.is_pending() || listed.len() > self.tables.len());
        let probed = context.receive(&mut self.probe);
        if listed.is_some() || probed.is_some() || !Arc::ptr_eq(&self.known.board, &world.board) {
            let mut known = Known { board: world.board.clone(), stands: self.known.stands.clone() };
            known.stands.extend(probed.map(|(name, stamp, stand)| (name, (stamp, stand))));
            (self.known, self.tables) = (known.into(), listed.unwrap_or_else(|| std::mem::take(&mut self.tables)));
            let row = |listed: &Arc<Listed>| TableRow {
                listed: listed.clone(),
                is_qualified: self.database.is_none(),
                known: self.known.clone(),
            };
            self.list.set(self.tables.iter().map(row).collect::<Vec<_>>());
        }
    }

    fn offers(&self, world: &World) -> Vec<Offer> {
        let open = Action::Open.offer().unless(self.list.is_empty(), "there is no table to open");
        let own = match self.list.has_marks() {
            true => vec![Action::Migrate.offer().label(if world.service.is_read_only() {
                "plan marked"
            } else {
                "migrate marked"
            })],
            false => self.facts().into_iter().flat_map(|facts| facts.offers(world)).collect(),
        };
        let mark_all = Action::MarkAll.offer().unless(self.list.is_empty(), "there is no table to mark");
        [open].into_iter().chain(own).chain([mark_all, Action::Board.offer()]).collect()
    }

    fn act(&mut self, action: Action, context: &mut Context<'_>) {
        self.list.hold_selection();
        match (action, self.list.selected()) {
            (Action::Refresh, _) => {
                (self.refreshes, self.probe) = (self.refreshes + 1, Fetch::default());
                self.fetch.expire();
            }
            (Action::MarkAll, _) => self.list.mark_all(),
            (Action::Migrate, _) if self.list.has_marks() => {
                let marked = self.list.copied().into_iter().collect::<std::collections::HashSet<_>>();
                let tables = self.tables.iter().filter(|table| marked.contains(&table.name.to_string()));
                many::plan_tables(tables.map(|table| (**table).clone()).collect(), context);
            }
            (Action::Open, Some(row)) => context.open(TableScreen::of_listed(&row.listed)),
            (_, Some(row)) => row.facts().act(action, context),
            (_, None) => {}
        }
    }

    fn list(&mut self) -> Option<&mut dyn Browse> {
        Some(&mut self.list)
    }

    fn advice(&self, world: &World) -> Span {
        if self.list.has_marks() {
            let migrate = world.key(Action::Migrate);
            return Tone::Plain.span(format!("Next: {migrate} plans the marked tables, to review them together."));
        }
        self.facts().map(|facts| facts.advice(world)).unwrap_or_default()
    }

    fn draw(&mut self, canvas: &mut Canvas<'_>, area: Rect, world: &World) {
        self.list.draw(canvas, area, "Tables", &placeholder(&self.fetch, "There are no tables here."), world);
        // Only drawing tells which rows are in sight, and so which stands are wanted.
        if !self.probe.is_pending() && self.probe.error.is_none() {
            self.start_probe(world);
        }
    }
}
