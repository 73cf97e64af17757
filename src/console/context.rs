//! What a screen may see, and what it may ask of the shell.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use super::Look;
use super::action::Action;
use super::board::{Board, Feed};
use super::fetch::{Fetch, Jobs};
use super::overlay::Overlay;
use super::screen::Screen;
use super::text::Span;
use super::theme::Tone;
use crate::demo::Demo;
use crate::error::{Error, Result};
use crate::executor::{Batch, Begun, Host};
use crate::service::Service;
use crate::service::browse::Identity;

/// Hands a run to an executor.
pub type Launch = fn(&Arc<Host>, Begun) -> Result<()>;

pub type LaunchBatch = fn(&Arc<Host>, Batch) -> Result<()>;

#[derive(Clone, Copy)]
pub struct Launcher {
    pub run: Launch,
    pub batch: LaunchBatch,
}

/// The question who we are in a catalog, and its answer once there is one.
type Asked = (Fetch<Identity>, Option<Identity>);

/// What every screen shares. Only the shell changes it.
pub struct World {
    pub service: Service,
    pub jobs: Jobs,
    pub look: Look,
    pub launcher: Launcher,
    pub demo: Option<Arc<Demo>>,
    pub feed: Arc<Feed>,
    pub board: Arc<Board>,
    /// Grows with each change that this console has finished, so that screens know to read again.
    pub changes_made: u64,
    /// This session's errors, oldest first.
    pub errors: Vec<(chrono::DateTime<chrono::Utc>, Error)>,
    identities: RefCell<HashMap<String, Asked>>,
}

impl World {
    pub fn new(service: Service, jobs: Jobs, look: Look, launcher: Launcher) -> Self {
        let home = &service.host.home;
        let (demo, feed) = (Demo::at(home).map(Arc::new), Feed::start(home.clone(), jobs.clone()));
        let (board, changes_made, errors, identities) = Default::default();
        Self { service, jobs, look, launcher, demo, feed, board, changes_made, errors, identities }
    }

    /// What to press for an action.
    pub fn key(&self, action: Action) -> String {
        self.look.keys.name(action)
    }

    pub fn default_catalog(&self) -> &str {
        self.service.default_catalog()
    }

    /// A table's name, without its catalog if that is the default.
    pub fn short(&self, name: &impl ToString) -> String {
        let name = name.to_string();
        name.strip_prefix(&format!("{}:", self.default_catalog())).map_or(name.clone(), str::to_owned)
    }

    /// The catalog, with its account and region once they are known. The first call asks for them.
    pub fn whereabouts(&self, catalog: &str) -> String {
        if self.service.is_local(catalog) {
            return format!("{catalog} ({})", if self.demo.is_some() { "the demo" } else { "this machine" });
        }
        let mut identities = self.identities.borrow_mut();
        let (fetch, known) = identities.entry(catalog.into()).or_default();
        if fetch.is_due() {
            let (service, catalog) = (self.service.clone(), catalog.to_owned());
            fetch.start(&self.jobs, async move { service.identity(&catalog).await });
        }
        *known = fetch.take().or(known.take());
        match known {
            Some(Identity { account, region }) => {
                format!("{catalog} {} {region}", account.as_deref().unwrap_or("(account unknown)")).trim_end().into()
            }
            None if fetch.is_pending() => format!("{catalog} (asking for the account)"),
            None => format!("{catalog} (no region)"),
        }
    }

    /// Asks again for the identities that could not be had.
    pub fn retry_identities(&self) {
        self.identities
            .borrow_mut()
            .retain(|_, (_, known)| known.as_ref().is_some_and(|known| known.account.is_some()));
    }
}

/// What follows a change that has succeeded, back on the event loop.
pub type Then = Box<dyn FnOnce(&mut Context<'_>) + Send>;

pub fn then(next: impl FnOnce(&mut Context<'_>) + Send + 'static) -> Result<Then> {
    Ok(Box::new(next))
}

pub enum Request {
    Open(Box<dyn Screen>),
    Back,
    Show(Box<dyn Overlay>),
    Act(Action),
    Filter(String),
    Say(Span),
    Fail(Error),
    /// With what to say while it goes on.
    Change(String, Fetch<Then>),
    /// Run this with the terminal and the keyboard given back.
    Lend(Box<dyn FnOnce()>),
    /// Begin again on another home, profile or region.
    Reopen(Service),
}

pub struct Context<'a> {
    pub world: &'a World,
    pub requests: Vec<Request>,
}

impl<'a> Context<'a> {
    pub fn new(world: &'a World) -> Self {
        Self { world, requests: Vec::new() }
    }

    pub fn open(&mut self, screen: impl Screen + 'static) {
        self.requests.push(Request::Open(Box::new(screen)));
    }

    pub fn back(&mut self) {
        self.requests.push(Request::Back);
    }

    pub fn show(&mut self, overlay: impl Overlay + 'static) {
        self.requests.push(Request::Show(Box::new(overlay)));
    }

    /// On the status line, until the next key.
    pub fn say(&mut self, tone: Tone, text: impl Into<String>) {
        self.requests.push(Request::Say(tone.span(text)));
    }

    pub fn fail(&mut self, error: Error) {
        self.requests.push(Request::Fail(error));
    }

    /// Makes a change. It is never aborted, not even by leaving the console, and the board shows it before what follows runs.
    pub fn change<F>(&mut self, doing: impl Into<String>, work: impl FnOnce(Service) -> F)
    where
        F: Future<Output = Result<Then>> + Send + 'static,
    {
        let (work, feed, mut fetch) = (work(self.world.service.clone()), self.world.feed.clone(), Fetch::default());
        fetch.start_unstoppable(&self.world.jobs, async move {
            let outcome = work.await;
            feed.catch_up().await;
            outcome
        });
        self.requests.push(Request::Change(doing.into(), fetch));
    }

    /// What has come for a fetch. Its failure is told once.
    pub fn receive<T>(&mut self, fetch: &mut Fetch<T>) -> Option<T> {
        let (was_pending, value) = (fetch.is_pending(), fetch.take());
        if let Some(error) = fetch.error.clone().filter(|_| was_pending && !fetch.is_pending()) {
            self.fail(error);
        }
        value
    }
}
