//! Routes each key to the dialog, the screen or the list that it is for, and does what they ask.

use crossterm::event::{Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Size};

use super::action::{Action, Scope};
use super::bell::{Attention, Bell};
use super::canvas::Canvas;
use super::chrome::{self, Chrome};
use super::context::{Context, Request, Then, World};
use super::fetch::Fetch;
use super::offers::{SECTIONS, offers};
use super::overlay::{Directory, FilterLine, Flow, Overlay, Pager, Palette};
use super::screen::{self, Screen};
use super::session;
use super::text::{Span, capitalised, note};
use super::theme::Tone;
use crate::error::Error;
use crate::model::text::{counted, printable};

const ERRORS_KEPT: usize = 200;

struct Pending {
    doing: String,
    outcome: Fetch<Then>,
    /// [`Shell::moves`] when it began.
    moves: u64,
}

pub struct Shell {
    pub world: World,
    /// None is ever empty.
    stacks: [Vec<Box<dyn Screen>>; SECTIONS.len()],
    section: usize,
    /// Counts moves between screens, so that a slow change does not pull the operator away from where they have gone since.
    moves: u64,
    overlay: Option<Box<dyn Overlay>>,
    directory: Directory,
    status: Option<Span>,
    changes: Vec<Pending>,
    /// Whether the last frame was too small to show what a key would do.
    is_tiny: bool,
    pub clipboard: Option<String>,
    pub bell: Bell,
    /// What waits to have the terminal for a while.
    pub borrower: Option<Box<dyn FnOnce()>>,
    pub has_quit: bool,
}

impl Shell {
    pub fn new(world: World) -> Self {
        Self {
            stacks: screen::first_screens(&world),
            world,
            section: 0,
            moves: 0,
            overlay: None,
            directory: Directory::default(),
            status: None,
            changes: Vec::new(),
            is_tiny: false,
            clipboard: None,
            bell: Bell::default(),
            borrower: None,
            has_quit: false,
        }
    }

    fn screen(&mut self) -> &mut dyn Screen {
        top(&mut self.stacks[self.section])
    }

    /// What the oldest unfinished change is doing.
    pub fn doing(&self) -> Option<&str> {
        self.changes.first().map(|pending| pending.doing.as_str())
    }

    pub fn input(&mut self, event: Event) {
        match event {
            Event::Key(key) if key.kind == KeyEventKind::Release => {}
            Event::Key(key) if (key.code, key.modifiers) == (KeyCode::Char('c'), KeyModifiers::CONTROL) => {
                self.has_quit = true
            }
            Event::Key(key) if self.is_tiny => self.has_quit = self.world.look.keys.is_for(Action::Quit, key),
            Event::Key(key) => self.key(key),
            Event::Paste(text) => match &mut self.overlay {
                Some(overlay) => {
                    let mut context = Context::new(&self.world);
                    overlay.paste(&text, &mut context);
                    self.fulfil(context.requests);
                }
                None => self.screen().paste(&text),
            },
            _ => {}
        }
        self.poll();
    }

    fn key(&mut self, key: KeyEvent) {
        self.status = None;
        let mut context = Context::new(&self.world);
        let screen = top(&mut self.stacks[self.section]);
        if let Some(overlay) = &mut self.overlay {
            if overlay.key(key, &mut context) == Flow::Close {
                self.overlay = None;
            }
        } else if screen.is_typing() {
            screen.type_key(key, &mut context);
        } else {
            let offered = offers(screen, &self.world).into_iter().map(|offer| offer.action);
            context
                .requests
                .extend(offered.filter(|&action| self.world.look.keys.is_for(action, key)).take(1).map(Request::Act));
        }
        self.fulfil(context.requests);
    }

    fn act(&mut self, action: Action) {
        let is_root = self.stacks[self.section].len() == 1;
        let (world, screen) = (&self.world, top(&mut self.stacks[self.section]));
        let (offered, mut context) = (offers(screen, world), Context::new(world));
        let Some(offer) = offered.iter().find(|offer| offer.action == action) else { return };
        let catalog = screen.catalog().unwrap_or(world.default_catalog()).to_owned();
        match action {
            _ if offer.obstacle.is_some() => {
                context.say(Tone::Warning, format!("{}.", capitalised(offer.obstacle.as_deref().unwrap_or_default())));
            }
            Action::Quit => self.has_quit = true,
            Action::Back if screen.list().is_some_and(|list| list.clear()) => {}
            Action::Back if self.section > 0 && is_root => self.section = 0,
            Action::Back => context.back(),
            Action::Catalog | Action::Runs | Action::Activity => {
                let section = SECTIONS.iter().position(|&known| known == action).unwrap_or(0);
                if section == self.section && section > 0 {
                    self.stacks[section].truncate(1);
                }
                (self.section, self.moves) = (section, self.moves + 1);
            }
            Action::Board => context.open(screen::BoardScreen::new()),
            Action::Help => context.show(Pager::help(&offered, world)),
            Action::Palette => context.show(Palette::new(&offered, &catalog, &self.directory, world)),
            Action::LastError => {
                world.errors.last().into_iter().for_each(|(_, error)| context.show(Pager::error(error)))
            }
            Action::SwitchProfile => session::switch_profile(&catalog, &mut context),
            Action::OpenDemo => session::open_demo(&mut context),
            Action::ChangeDemo => session::change_demo(&mut context),
            Action::Details => context.show(Pager::new("Details", screen.details(world))),
            Action::Filter => screen.list().into_iter().for_each(|list| context.show(FilterLine::new(list.filter()))),
            Action::Copy => {
                let lines = screen.list().map(|list| list.copied()).unwrap_or_default();
                let lines = lines.iter().map(|line| printable(line)).collect::<Vec<_>>();
                let what = if let [only] = &lines[..] { only.to_string() } else { counted(lines.len() as u64, "row") };
                context.say(Tone::Good, format!("Sent to the clipboard: {what}"));
                self.clipboard = Some(lines.join("\n"));
            }
            _ if action.spec().scope == Scope::List => screen.list().into_iter().for_each(|list| list.act(action)),
            Action::Refresh => {
                world.retry_identities();
                screen.act(action, &mut context);
            }
            _ => screen.act(action, &mut context),
        }
        self.fulfil(context.requests);
    }

    fn fulfil(&mut self, requests: Vec<Request>) {
        for request in requests {
            let stack = &mut self.stacks[self.section];
            match request {
                Request::Open(screen) => {
                    // Going round from a table to its run and back must not pile screens up.
                    match screen
                        .places()
                        .first()
                        .and_then(|place| stack.iter().position(|open| open.places().contains(place)))
                    {
                        Some(position) => stack.truncate(position + 1),
                        None => stack.push(screen),
                    }
                    self.moves += 1;
                }
                Request::Back => {
                    stack.truncate(stack.len().max(2) - 1);
                    self.moves += 1;
                }
                Request::Show(overlay) => self.overlay = Some(overlay),
                Request::Act(action) => self.act(action),
                Request::Filter(text) => self.screen().list().into_iter().for_each(|list| list.set_filter(&text)),
                Request::Say(span) => self.status = Some(span),
                Request::Fail(error) => self.fail(error),
                Request::Change(doing, outcome) => self.changes.push(Pending { doing, outcome, moves: self.moves }),
                Request::Lend(borrower) => self.borrower = Some(borrower),
                Request::Reopen(service) => {
                    let World { jobs, look, launcher, errors, .. } = &self.world;
                    let mut world = World::new(service, jobs.clone(), look.clone(), *launcher);
                    world.errors.clone_from(errors);
                    *self =
                        Self { changes: std::mem::take(&mut self.changes), moves: self.moves + 1, ..Self::new(world) };
                }
            }
        }
    }

    fn fail(&mut self, error: Error) {
        self.status = Some(Tone::Bad.span(format!("Error ({} shows all): {error}", self.world.key(Action::LastError))));
        let errors = &mut self.world.errors;
        errors.drain(..errors.len().saturating_sub(ERRORS_KEPT));
        errors.push((chrono::Utc::now(), error));
    }

    /// Takes in whatever has come from jobs, and lets the screen start what it needs.
    pub fn poll(&mut self) {
        self.poll_changes();
        // A screen may give way to another, which then needs its own turn.
        for _ in 0..3 {
            let (mut context, moves) = (Context::new(&self.world), self.moves);
            let screen = top(&mut self.stacks[self.section]);
            screen.poll(&mut context);
            screen.list().into_iter().for_each(|list| list.poll(&self.world.jobs));
            if self.overlay.as_mut().is_some_and(|overlay| overlay.poll(&mut context) == Flow::Close) {
                self.overlay = None;
            }
            self.fulfil(context.requests);
            if self.moves == moves {
                break;
            }
        }
    }

    pub fn poll_changes(&mut self) {
        let mut ended = Vec::new();
        self.changes.retain_mut(|pending| {
            let next = pending.outcome.take();
            ended
                .extend(next.map(Ok).or(pending.outcome.error.take().map(Err)).map(|outcome| (outcome, pending.moves)));
            pending.outcome.is_pending()
        });
        let board = self.world.feed.board();
        if let Some(error) = board.error.clone().filter(|_| board.error != self.world.board.error) {
            self.fail(error);
        }
        if board.edition != self.world.board.edition {
            let attention = Attention { places: self.screen().places(), awaits_a_change: !self.changes.is_empty() };
            if board.newly_waiting(&self.world.board).any(|run| !attention.expects(run)) {
                self.bell.ring();
            }
        }
        self.world.board = board;
        for (outcome, moves) in ended {
            self.world.changes_made += 1;
            let mut context = Context::new(&self.world);
            match outcome {
                Ok(next) => next(&mut context),
                Err(error) => context.fail(error),
            }
            if moves != self.moves || self.overlay.is_some() {
                context
                    .requests
                    .retain(|request| !matches!(request, Request::Open(_) | Request::Back | Request::Show(_)));
            }
            self.fulfil(context.requests);
        }
    }

    /// Returns where the cursor goes.
    pub fn draw(&mut self, buffer: &mut Buffer) -> Option<Position> {
        let (area, world) = (buffer.area, &self.world);
        let mut canvas = Canvas::new(buffer, &world.look.theme);
        self.is_tiny = area.width < chrome::SMALLEST.width || area.height < chrome::SMALLEST.height;
        if self.is_tiny {
            let Size { width, height } = chrome::SMALLEST;
            canvas.notes(area, &[note("", format!("Too small: hiberg needs {width}x{height}. Runs go on."))], 0);
            return canvas.finish();
        }
        let doing = self.doing().map(|doing| Tone::Strong.span(format!("{doing}…")));
        let waiting = world.service.host.traffic.waiting().map(|reason| Tone::Warning.span(capitalised(&reason)));
        let screen = top(&mut self.stacks[self.section]);
        let chrome = Chrome {
            section: self.section,
            offers: offers(screen, world),
            status: self.status.clone().or(waiting).or(doing).unwrap_or_else(|| screen.advice(world)),
            keys: self
                .overlay
                .as_ref()
                .map(|overlay| overlay.keys())
                .or(screen.is_typing().then(|| screen.typing_keys())),
        };
        let body = chrome.draw(&mut canvas, area, screen, world);
        screen.draw(&mut canvas, body, world);
        if let Some(overlay) = &mut self.overlay {
            canvas.cursor = None;
            overlay.draw(&mut canvas, chrome::under_header(area), world);
        }
        canvas.finish()
    }
}

fn top(stack: &mut [Box<dyn Screen>]) -> &mut dyn Screen {
    &mut *stack[stack.len() - 1]
}
