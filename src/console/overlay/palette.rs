//! Finds an action or a table by its name.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use crossterm::event::{KeyCode, KeyEvent};
use ratatui::layout::Rect;

use super::input::Input;
use super::{Flow, Overlay};
use crate::console::action::{Action, Offer};
use crate::console::canvas::{Canvas, below};
use crate::console::chrome::Hints;
use crate::console::context::{Context, Request, World};
use crate::console::fetch::Fetch;
use crate::console::list::{Browse, Cell, Column, List, Row};
use crate::console::screen::{TableScreen, list_tables};
use crate::console::text::Note;
use crate::console::theme::Tone;
use crate::model::SourceName;
use crate::service::browse::Listed;

type Tables = Vec<Arc<Listed>>;

/// The tables of each catalog that a palette has been opened on. They are listed once, and on after it has closed.
pub type Directory = Rc<RefCell<HashMap<String, (Fetch<Tables>, Tables)>>>;

#[derive(Clone)]
enum Entry {
    /// With its keys.
    Action(Offer, String),
    Table(Arc<Listed>),
}

impl Row for Entry {
    fn key(&self) -> Cow<'_, str> {
        match self {
            Self::Action(offer, _) => offer.action.spec().name.into(),
            Self::Table(table) => table.name.to_string().into(),
        }
    }

    fn cells(&self) -> Vec<Cell> {
        match self {
            Self::Action(offer, keys) => {
                let (tone, help) = match &offer.obstacle {
                    Some(obstacle) => (Tone::Quiet, format!("off: {obstacle}")),
                    None => (Tone::Plain, offer.action.spec().help.into()),
                };
                vec![
                    Cell::state(tone.span(self.key())),
                    Cell::state(Tone::Key.span(keys)),
                    Cell::state(tone.span(help)),
                ]
            }
            Self::Table(table) => vec![self.key().into(), "".into(), table.format.into()],
        }
    }

    fn notes(&self) -> Vec<Note> {
        Vec::new()
    }
}

pub struct Palette {
    input: Input,
    actions: Vec<Entry>,
    catalog: String,
    directory: Directory,
    list: List<Entry>,
}

impl Palette {
    pub fn new(offers: &[Offer], catalog: &str, directory: &Directory, world: &World) -> Self {
        use Action::*;
        let mut actions = Vec::<Entry>::new();
        for offer in offers.iter().filter(|offer| !matches!(offer.action, Up | Down | PageUp | PageDown | Palette)) {
            if actions.iter().all(|listed| listed.key() != offer.action.spec().name) {
                let key = world.look.keys.keys(offer.action).first().map(ToString::to_string);
                actions.push(Entry::Action(offer.clone(), key.unwrap_or_default()));
            }
        }
        let columns = vec![Column::path("", 22), Column::text("", 5), Column::text("", 30).growing()];
        let mut palette = Self {
            input: Input::new(""),
            actions,
            catalog: catalog.into(),
            directory: directory.clone(),
            list: List::new(columns),
        };
        let mut directory = directory.borrow_mut();
        let (fetch, tables) = directory.entry(catalog.into()).or_default();
        if fetch.is_due() || fetch.error.is_some() || world.service.is_local(catalog) && !fetch.is_pending() {
            list_tables(fetch, world, catalog, None);
        }
        palette.fill(tables);
        palette
    }

    /// An action whose name begins with what is typed comes before one whose help only mentions it.
    fn fill(&mut self, tables: &[Arc<Listed>]) {
        let (named, others): (Vec<_>, Vec<_>) =
            self.actions.iter().cloned().partition(|action| action.key().starts_with(self.input.text().trim()));
        self.list
            .set(named.into_iter().chain(tables.iter().cloned().map(Entry::Table)).chain(others).collect::<Vec<_>>());
    }

    fn typed(&mut self) {
        let directory = self.directory.clone();
        self.fill(directory.borrow().get(&self.catalog).map_or(&[], |(_, tables)| tables));
        self.list.set_filter(self.input.text());
    }

    fn choose(&mut self, context: &mut Context<'_>) -> Flow {
        self.list.settle();
        match self.list.selected().as_deref() {
            Some(Entry::Action(offer, _)) => context.requests.push(Request::Act(offer.action)),
            Some(Entry::Table(table)) => context.open(TableScreen::of_listed(table)),
            None => match context.world.service.source_name(self.input.text().trim()) {
                Ok(name) if context.world.demo.is_some() && !is_on_this_machine(&name, context.world) => {
                    context.say(Tone::Warning, "The demo uses no network, and has only the catalog `local`.");
                }
                Ok(name) => context.open(TableScreen::of_unknown(name)),
                Err(_) => return Flow::Stay,
            },
        }
        Flow::Close
    }
}

fn is_on_this_machine(name: &SourceName, world: &World) -> bool {
    match name {
        SourceName::Table(table) => world.service.is_local(&table.catalog),
        SourceName::Folder(uri) => uri.starts_with("file:"),
    }
}

impl Overlay for Palette {
    fn key(&mut self, key: KeyEvent, context: &mut Context<'_>) -> Flow {
        match key.code {
            KeyCode::Esc => return Flow::Close,
            KeyCode::Enter => return self.choose(context),
            KeyCode::Up | KeyCode::BackTab => self.list.act(Action::Up),
            KeyCode::Down | KeyCode::Tab => self.list.act(Action::Down),
            KeyCode::PageUp => self.list.act(Action::PageUp),
            KeyCode::PageDown => self.list.act(Action::PageDown),
            _ => {
                self.input.key(key);
                self.typed();
            }
        }
        Flow::Stay
    }

    fn paste(&mut self, text: &str, _: &mut Context<'_>) {
        self.input.paste(text);
        self.typed();
    }

    fn poll(&mut self, context: &mut Context<'_>) -> Flow {
        let directory = self.directory.clone();
        if let Some((fetch, tables)) = directory.borrow_mut().get_mut(&self.catalog)
            && let Some(listed) = fetch.take()
        {
            *tables = listed;
            self.fill(tables);
        }
        self.list.poll(&context.world.jobs);
        Flow::Stay
    }

    fn keys(&self) -> Hints {
        &[("Enter", "go"), ("Up/Down", "select"), ("Esc", "back")]
    }

    fn draw(&mut self, canvas: &mut Canvas<'_>, area: Rect, _: &World) {
        let inside = canvas.dialog(area, "Actions and tables", 16);
        let rest = canvas.put(inside, ": ", Tone::Key);
        self.input.draw(canvas, rest, true);
        if self.list.is_empty() {
            let advice = "Nothing matches. Enter opens what is typed if it is a table, such as glue:sales.orders, or a folder, such as s3://bucket/events.";
            canvas.notes(below(inside, 1), &[Tone::Quiet.note("", advice)], 0);
        }
        self.list.draw_rows(canvas, below(inside, 1), true, |_| false);
    }
}
