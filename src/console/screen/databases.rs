//! The databases of one catalog, or the ways on from a machine that cannot reach it.

use ratatui::layout::Rect;

use super::catalogs::demo_offer;
use super::tables::Tables;
use super::{Screen, placeholder};
use crate::console::action::{Action, Offer};
use crate::console::canvas::Canvas;
use crate::console::context::{Context, World};
use crate::console::fetch::Fetch;
use crate::console::list::{Browse, Column, Item, List};
use crate::console::text::{Note, Span, note};
use crate::console::theme::Tone;
use crate::error::Kind;
use crate::service::browse::Database;

pub struct Databases {
    catalog: String,
    fetch: Fetch<Vec<Database>>,
    /// The row with no database stands for all of them.
    list: List<Item<Option<String>>>,
}

impl Databases {
    pub fn new(catalog: &str) -> Self {
        let columns =
            vec![Column::text("DATABASE", 24).growing(), Column::path("LOCATION", 24), Column::text("DESCRIPTION", 40)];
        Self { catalog: catalog.into(), fetch: Fetch::default(), list: List::new(columns) }
    }

    fn cannot_connect(&self) -> bool {
        self.list.is_empty()
            && self.fetch.error.as_ref().is_some_and(|error| matches!(error.kind, Kind::Denied | Kind::Io))
    }

    /// What a first look at a machine with no credentials, no region or no databases says.
    fn welcome(&self, world: &World) -> Vec<Note> {
        let mut notes = placeholder(&self.fetch, "This catalog has no databases.");
        if self.fetch.is_settled() && world.demo.is_none() {
            let way = |action, text: &str| Tone::Strong.note(world.key(action), text);
            notes.extend([
                note("", ""),
                way(Action::OpenDemo, "Try the demo: a sample lake that needs no AWS account and no network"),
                way(Action::SwitchProfile, "Choose a profile and a region"),
                way(Action::Refresh, "Try again, after logging in from another terminal"),
                way(Action::Back, "See the other catalogs"),
            ]);
        }
        notes
    }
}

impl Screen for Databases {
    fn heading(&self, _: &World) -> (String, Span) {
        let badge =
            if self.cannot_connect() { Tone::Bad.span("NOT CONNECTED") } else { Tone::Quiet.span(self.fetch.age()) };
        (format!("Catalogs > {}", self.catalog), badge)
    }

    fn catalog(&self) -> Option<&str> {
        Some(&self.catalog)
    }

    fn poll(&mut self, context: &mut Context<'_>) {
        if self.fetch.is_due() {
            let (service, catalog) = (context.world.service.clone(), self.catalog.clone());
            self.fetch.stream(&context.world.jobs, |mut reporter| async move {
                let mut all = Vec::new();
                let found = |page| {
                    all.extend(page);
                    reporter.so_far(|| all.clone());
                };
                service.databases(&catalog, found).await.map(|()| all)
            });
        }
        let Some(databases) = context.receive(&mut self.fetch) else { return };
        let item = |Database { name, location, description }| {
            let notes = [note("Location", &location), note("Description", &description)];
            let notes = notes.into_iter().filter(|note| !note.body.text.is_empty()).collect();
            Item {
                key: name.clone(),
                cells: vec![(&name).into(), location.into(), description.into()],
                notes,
                value: Some(name),
            }
        };
        let mut items = databases.into_iter().map(item).collect::<Vec<_>>();
        items.sort_by(|a, b| a.key.cmp(&b.key));
        if items.len() > 1 {
            let notes = vec![note("", "The tables of every database, in one list.")];
            items.insert(0, Item { key: "(all)".into(), cells: vec!["(all)".into()], notes, value: None });
        }
        self.list.set(items);
    }

    fn offers(&self, world: &World) -> Vec<Offer> {
        let open = Action::Open.offer().label("tables").unless(self.list.is_empty(), "there is no database to open");
        let mut offers = vec![open, if self.list.is_empty() { demo_offer(world) } else { demo_offer(world).quiet() }];
        offers.push(Action::Migrate.offer().label("migrate all").unless(self.list.is_empty(), "there is no database"));
        offers.extend(world.demo.is_none().then(|| Action::SwitchProfile.offer()));
        let is_other = self.catalog != world.default_catalog();
        let doctor = Action::Doctor.offer().unless(is_other, "outside the default catalog it is opened on a table");
        offers.push(if self.list.is_empty() && !is_other { doctor } else { doctor.quiet() });
        offers
    }

    fn act(&mut self, action: Action, context: &mut Context<'_>) {
        match (action, self.list.selected()) {
            (Action::Open, Some(database)) => context.open(Tables::new(&self.catalog, database.value.clone())),
            (Action::Migrate, _) => {
                let chosen = Some(self.list.copied()).filter(|names| !names.iter().any(|name| name == "(all)"));
                super::many::plan_database(&self.catalog, chosen.unwrap_or_default(), context);
            }
            (Action::Doctor, _) => context.open(super::doctor::Doctor::new(None, None)),
            (Action::Refresh, _) => self.fetch.expire(),
            _ => {}
        }
    }

    fn list(&mut self) -> Option<&mut dyn Browse> {
        Some(&mut self.list)
    }

    fn advice(&self, world: &World) -> Span {
        Tone::Plain.span(match self.list.is_empty() {
            true if world.demo.is_none() => {
                format!("{} opens the demo, which needs no AWS account.", world.key(Action::OpenDemo))
            }
            _ => format!(
                "Next: {} lists a database's tables, and {} finds any table.",
                world.key(Action::Open),
                world.key(Action::Palette)
            ),
        })
    }

    fn draw(&mut self, canvas: &mut Canvas<'_>, area: Rect, world: &World) {
        let welcome = self.welcome(world);
        self.list.draw(canvas, area, "Databases", &welcome, world);
    }
}
