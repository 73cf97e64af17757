//! The tables of a database or of a whole catalog, each with its format and where its migration stands.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use ratatui::layout::Rect;

use super::migration::Facts;
use super::{Screen, TableScreen, many, placeholder};
use crate::console::action::{Action, Offer};
use crate::console::board::Board;
use crate::console::canvas::Canvas;
use crate::console::context::{Context, World};
use crate::console::fetch::Fetch;
use crate::console::list::{Browse, Cell, Column, List, Row};
use crate::console::text::{Note, Span, capitalised, note};
use crate::console::theme::Tone;
use crate::error::Result;
use crate::model::text::counted;
use crate::model::{SourceName, State, TableName};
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

/// What a table's stand was read after: a count of refreshes and changes, and its latest run.
type Stamp = (u64, Option<(String, State)>);

#[derive(Clone, Default)]
struct Known {
    board: Arc<Board>,
    stands: HashMap<TableName, (Stamp, Result<Stand>)>,
}

#[derive(Clone)]
struct TableRow {
    listed: Arc<Listed>,
    /// Whether its database is named too.
    is_qualified: bool,
    known: Arc<Known>,
}

impl TableRow {
    fn facts(&self) -> Facts {
        let (listed, board) = (&self.listed, &self.known.board);
        let source = (!listed.is_iceberg()).then(|| SourceName::Table(listed.name.clone()));
        let run =
            source.as_ref().map_or_else(|| board.latest_to(&listed.name), |source| board.latest_from(source)).cloned();
        let destination = if listed.is_iceberg() {
            Some(listed.name.clone())
        } else {
            run.as_ref().and_then(|run| run.destination.clone())
        };
        let stand = match &destination {
            Some(name) => self.known.stands.get(name).map(|(_, stand)| stand.clone()),
            None => Some(Ok(Stand::Absent)),
        };
        Facts { source, refusal: listed.refusal.clone(), destination, run, stand }
    }

    fn counterpart(&self, facts: &Facts) -> String {
        let near = |name: String| {
            name.strip_prefix(&format!("{}:", self.listed.name.catalog)).map_or(name.clone(), str::to_owned)
        };
        match (&facts.run, &facts.destination) {
            (Some(run), _) if self.listed.is_iceberg() => format!("<- {}", near(run.source.to_string())),
            (Some(_), Some(destination)) if !facts.is_unmigrated() => format!("-> {}", near(destination.to_string())),
            _ => String::new(),
        }
    }
}

impl Row for TableRow {
    fn key(&self) -> Cow<'_, str> {
        let TableName { namespace, name, .. } = &self.listed.name;
        if self.is_qualified { format!("{namespace}.{name}").into() } else { name.into() }
    }

    fn cells(&self) -> Vec<Cell> {
        let (facts, listed) = (self.facts(), &self.listed);
        let (state, counterpart) = (Cell::state(facts.state()), self.counterpart(&facts));
        vec![
            self.key().into(),
            listed.format.into(),
            state,
            counterpart.into(),
            listed.keys.join(", ").into(),
            (&listed.location).into(),
        ]
    }

    fn notes(&self) -> Vec<Note> {
        let (facts, listed) = (self.facts(), &self.listed);
        let mut notes = Vec::new();
        match &listed.refusal {
            Some(refusal) if !listed.is_iceberg() => notes.push(Tone::Warning.note("Why not", capitalised(refusal))),
            _ if listed.is_iceberg() => {}
            _ => {
                let columns = if listed.columns > 0 {
                    counted(listed.columns as u64, "column")
                } else {
                    "columns from the files".into()
                };
                let keys = if listed.keys.is_empty() {
                    "unpartitioned".into()
                } else {
                    format!("partitioned by {}", listed.keys.join(", "))
                };
                notes.push(note("Shape", format!("{columns}, {keys}")));
            }
        }
        if let Some(Err(error)) = &facts.stand {
            notes.push(Tone::Bad.note("Unknown", error.to_string()));
        }
        notes.extend(
            Some(self.counterpart(&facts)).filter(|other| !other.is_empty()).map(|other| note("Migration", other)),
        );
        notes.extend(facts.run.iter().map(|run| note("Last run", super::run::one_line(run))));
        notes.extend((!listed.location.is_empty()).then(|| note("Location", &listed.location)));
        notes
    }

    fn copied(&self) -> String {
        self.listed.name.to_string()
    }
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
