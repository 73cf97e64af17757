//! The catalogs that this machine knows.

use ratatui::layout::Rect;

use super::Screen;
use super::databases::Databases;
use crate::console::action::{Action, Offer};
use crate::console::canvas::Canvas;
use crate::console::context::{Context, World};
use crate::console::list::{Browse, Column, Item, List};
use crate::console::text::{Span, note};
use crate::console::theme::Tone;

pub fn demo_offer(world: &World) -> Offer {
    Action::OpenDemo.offer().unless(world.demo.is_some(), "this is the demo")
}

pub struct Catalogs(List<Item>);

impl Catalogs {
    pub fn new(world: &World) -> Self {
        let host = &world.service.host;
        let shown =
            host.config.catalogs.iter().filter(|(name, _)| world.demo.is_none() || world.service.is_local(name));
        let item = |(name, settings): (&String, &crate::config::CatalogConfig)| {
            let given = [
                ("at", &settings.uri),
                ("warehouse", &settings.warehouse),
                ("profile", &settings.profile),
                ("role", &settings.role_arn),
                ("region", &settings.region),
                ("catalog", &settings.catalog_id),
            ];
            let given = given.iter().filter_map(|(what, value)| Some(format!("{what} {}", value.as_ref()?)));
            let place = match given.collect::<Vec<_>>().join(", ") {
                _ if world.service.is_local(name) => host.home.lake.display().to_string(),
                given if given.is_empty() => "the AWS account of the environment".into(),
                given => given,
            };
            let kind = settings.catalog_type.to_string();
            let origin = host.config.borrowed.get(name).cloned();
            let origin = origin.unwrap_or_else(|| host.home.config_file.display().to_string());
            let notes = vec![note("Where", &place), note("Set in", origin)];
            Item { key: name.clone(), cells: vec![name.into(), kind.into(), place.into()], notes, value: () }
        };
        let mut list = List::new(vec![Column::text("CATALOG", 16), Column::text("TYPE", 8), Column::path("WHERE", 10)]);
        list.set(shown.map(item).collect::<Vec<_>>());
        Self(list)
    }
}

impl Screen for Catalogs {
    fn heading(&self, _: &World) -> (String, Span) {
        ("Catalogs".into(), Span::default())
    }

    fn poll(&mut self, _: &mut Context<'_>) {}

    fn offers(&self, world: &World) -> Vec<Offer> {
        vec![Action::Open.offer().label("databases"), demo_offer(world)]
    }

    fn act(&mut self, action: Action, context: &mut Context<'_>) {
        if let (Action::Open, Some(catalog)) = (action, self.0.selected()) {
            context.open(Databases::new(&catalog.key));
        }
    }

    fn list(&mut self) -> Option<&mut dyn Browse> {
        Some(&mut self.0)
    }

    fn advice(&self, _: &World) -> Span {
        Tone::Plain.span("More catalogs are added in config.toml.")
    }

    fn draw(&mut self, canvas: &mut Canvas<'_>, area: Rect, world: &World) {
        self.0.draw(canvas, area, "Catalogs", &[], world);
    }
}
