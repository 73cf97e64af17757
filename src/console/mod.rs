//! The console. One event loop takes keys and replies and draws, and never waits for I/O.
//!
//! [`shell::Shell`] keeps a stack of [`screen::Screen`]s for each section. A screen offers [`action::Action`]s, reads
//! through [`fetch::Fetch`]es, and asks for everything else through a [`context::Context`].

mod action;
mod bell;
mod board;
mod canvas;
mod chrome;
mod context;
mod editor;
mod fetch;
mod keys;
mod list;
mod offers;
mod overlay;
mod pages;
mod screen;
mod session;
mod shell;
mod terminal;
#[cfg(test)]
mod tests;
mod text;
mod theme;

use std::io::IsTerminal;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use context::{Launcher, World};
use crossterm::event::Event as Input;
use editor::Keyboard;
use fetch::{Jobs, PROGRESS_INTERVAL};
use shell::Shell;
use terminal::Terminal;
use tokio::signal::unix::{SignalKind, signal};

use crate::config::Config;
use crate::demo::Demo;
use crate::error::{Error, Kind, Result};
use crate::executor;
use crate::model::text::counted;
use crate::service::Service;

/// How often the ages on an idle screen are looked at. They are told in minutes.
const IDLE_INTERVAL: Duration = Duration::from_secs(20);

/// The operator's keys and styles.
#[derive(Clone)]
pub struct Look {
    keys: keys::KeyMap,
    theme: theme::Theme,
}

impl Look {
    pub fn of(config: &Config) -> Result<Self> {
        let theme = theme::Theme::new(&config.theme, theme::terminal_has_colour(), !theme::locale_is_utf8())?;
        Ok(Self { keys: keys::KeyMap::new(&config.keys)?, theme })
    }
}

/// What there is to say once the terminal has been given back.
pub struct Parting {
    pub notes: Vec<String>,
    /// The demo, if the console was on it.
    pub demo: Option<Demo>,
    /// The signal that ended the console.
    pub signal: Option<u8>,
}

enum Event {
    Input(Input),
    /// A job has something to show.
    Wake,
    Signal(i32),
}

pub fn has_terminal() -> bool {
    std::io::stdin().is_terminal() && std::io::stdout().is_terminal()
}

/// Blocks its thread, which must be in a runtime and none of its workers, until the operator leaves.
pub fn run(service: Service, look: Look) -> Result<Parting> {
    if !has_terminal() {
        return Err(Error::new(Kind::Usage, "the console needs a terminal")
            .hint("Over SSH, connect with `ssh -t`. For scripts, `hiberg --help` lists the commands."));
    }
    let unusable = |cause| Error::io("the terminal", cause).hint("Check TERM, or use the commands: `hiberg --help`.");
    pages::avoid_huge_pages();
    let (sender, events) = channel();
    forward_signals(&sender).map_err(unusable)?;
    let mut terminal = Terminal::take().map_err(unusable)?;
    let keyboard = forward_input(sender.clone());
    let jobs = Jobs::new(tokio::runtime::Handle::current(), move || drop(sender.send(Event::Wake)));
    let launcher = Launcher {
        run: |host, begun| pages::with_huge_pages(|| executor::detach(host, begun, None)),
        batch: |host, batch| pages::with_huge_pages(|| executor::detach_batch(host, batch, None)),
    };
    let mut shell = Shell::new(World::new(service, jobs, look, launcher));
    // A terminal that cannot be written to has gone away.
    let signal = serve(&mut shell, &mut terminal, &keyboard, &events).unwrap_or(Some(libc::SIGHUP));
    drop(terminal);

    let mut notes = finish_changes(&mut shell, &events);
    let board = shell.world.feed.board();
    let going_on = board.runs.iter().filter(|run| run.state.has_executor()).count() as u64;
    notes.extend(
        (going_on > 0)
            .then(|| format!("{} under way: the next console picks up from there.", counted(going_on, "run"))),
    );
    Ok(Parting { notes, demo: Demo::at(&shell.world.service.host.home), signal: signal.map(|signal| signal as u8) })
}

/// Returns the signal that ended it, if one did.
fn serve(
    shell: &mut Shell,
    terminal: &mut Terminal,
    keyboard: &Keyboard,
    events: &Receiver<Event>,
) -> std::io::Result<Option<i32>> {
    loop {
        if let Some(borrower) = shell.borrower.take() {
            keyboard.lend(|| terminal.lend(borrower))?;
        }
        shell.poll();
        if let Some(text) = shell.clipboard.take() {
            terminal.copy(&text)?;
        }
        if shell.bell.take() {
            terminal.ring()?;
        }
        terminal.draw(|buffer| shell.draw(buffer))?;
        let patience = if shell.world.jobs.are_running() { PROGRESS_INTERVAL } else { IDLE_INTERVAL };
        // Keys that have piled up on a slow line are all taken before the next frame.
        for event in events.recv_timeout(patience).into_iter().chain(events.try_iter().take(256)) {
            match event {
                Event::Input(Input::Resize(..)) => terminal.forget(),
                Event::Input(input) => shell.input(input),
                Event::Wake => {}
                Event::Signal(signal) => return Ok(Some(signal)),
            }
            if shell.has_quit {
                return Ok(None);
            }
        }
    }
}

/// A Complete or a Delete works in this process, and is not left half done because the terminal has closed.
fn finish_changes(shell: &mut Shell, events: &Receiver<Event>) -> Vec<String> {
    use std::io::Write;
    let errors_before = shell.world.errors.len();
    if let Some(doing) = shell.doing() {
        let _ = writeln!(std::io::stderr(), "{}. Ctrl-C stops waiting.", crate::model::text::printable(doing));
    }
    while shell.doing().is_some() || shell.world.jobs.are_writing() {
        if let Ok(Event::Signal(libc::SIGINT | libc::SIGTERM)) = events.recv_timeout(PROGRESS_INTERVAL) {
            break;
        }
        shell.poll_changes();
    }
    shell.world.errors.iter().skip(errors_before).map(|(_, error)| format!("error: {error}")).collect()
}

fn forward_signals(sender: &Sender<Event>) -> std::io::Result<()> {
    for number in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM] {
        let (mut signals, sender) = (signal(SignalKind::from_raw(number))?, sender.clone());
        tokio::spawn(
            async move { while signals.recv().await.is_some() && sender.send(Event::Signal(number)).is_ok() {} },
        );
    }
    Ok(())
}

fn forward_input(sender: Sender<Event>) -> Keyboard {
    let (keyboard, give_way) = Keyboard::new();
    std::thread::spawn(move || {
        while crossterm::event::read().is_ok_and(|input| sender.send(Event::Input(input)).is_ok()) {
            give_way();
        }
        let _ = sender.send(Event::Signal(libc::SIGHUP));
    });
    keyboard
}
