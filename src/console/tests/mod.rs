//! A real shell on a small demo lake, drawn into a buffer, with its executors in this process.

mod editor;
mod many;
mod parts;
mod screens;
mod walk;

use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use crossterm::event::Event;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use unicode_width::UnicodeWidthStr;

use super::Look;
use super::context::{Launch, LaunchBatch, Launcher, World};
use super::fetch::Jobs;
use super::keys::{Key, KeyMap};
use super::shell::Shell;
use super::theme::Theme;
use crate::config::Home;
use crate::demo::Demo;
use crate::service::Service;

struct Operator {
    shell: Shell,
    size: (u16, u16),
    wakes: Receiver<()>,
    home: Home,
    runtime: tokio::runtime::Runtime,
    _folder: tempfile::TempDir,
}

fn shell_on(home: &Home, read_only: bool, jobs: Jobs) -> Shell {
    let (keys, theme) =
        (KeyMap::new(&Default::default()).unwrap(), Theme::new(&Default::default(), true, false).unwrap());
    let launch: Launch = |host, begun| {
        let (host, runtime) = (host.clone(), tokio::runtime::Handle::current());
        tokio::task::spawn_blocking(move || runtime.block_on(crate::executor::execute(&host, begun)));
        Ok(())
    };
    let launch_batch: LaunchBatch = |host, batch| {
        let (host, runtime) = (host.clone(), tokio::runtime::Handle::current());
        tokio::task::spawn_blocking(move || runtime.block_on(batch.execute(&host, |_| {})));
        Ok(())
    };
    let service = Service::open(home.clone(), read_only).unwrap();
    Shell::new(World::new(service, jobs, Look { keys, theme }, Launcher { run: launch, batch: launch_batch }))
}

impl Operator {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let runtime =
            tokio::runtime::Builder::new_multi_thread().enable_all().thread_stack_size(32 << 20).build().unwrap();
        let (demo, handle) = (Demo::beside(&Home::at(folder.path())), runtime.handle().clone());
        let home = demo.home.clone();
        runtime.block_on(runtime.spawn_blocking(move || handle.block_on(demo.make(false)))).unwrap().unwrap();
        // At full speed, and on few enough rows for an unoptimised build.
        std::fs::write(&home.config_file, "default-catalog = 'local'").unwrap();
        let hive = home.lake.join("hive");
        (2..14)
            .for_each(|day| std::fs::remove_dir_all(hive.join(format!("sales/orders/dt=2026-03-{day:02}"))).unwrap());
        (1..24).for_each(|hour| {
            std::fs::remove_dir_all(hive.join(format!("web/clicks/dt=2026-03-01/hour={hour:02}"))).unwrap()
        });
        let (wake, wakes) = channel();
        let shell = shell_on(&home, false, Jobs::new(runtime.handle().clone(), move || wake.send(()).unwrap_or(())));
        let mut operator = Self { shell, size: (80, 24), wakes, home, runtime, _folder: folder };
        operator.settle();
        operator
    }

    /// As at the next login.
    fn reopen(&mut self, read_only: bool) {
        self.shell = shell_on(&self.home, read_only, self.shell.world.jobs.clone());
        self.settle();
    }

    fn frame(&mut self) -> String {
        let mut buffer = Buffer::empty(Rect::new(0, 0, self.size.0, self.size.1));
        self.shell.draw(&mut buffer);
        let line = |y| {
            let (mut text, mut x) = (String::new(), 0);
            while x < self.size.0 {
                text += buffer[(x, y)].symbol();
                x += buffer[(x, y)].symbol().width().max(1) as u16;
            }
            text
        };
        (0..self.size.1).map(line).collect::<Vec<_>>().join("\n")
    }

    /// Waits until no job and no run has more to show, and returns the screen.
    fn settle(&mut self) -> String {
        let began = Instant::now();
        loop {
            let was_busy = self.is_busy();
            self.shell.poll();
            let frame = self.frame();
            if !was_busy && !self.is_busy() && self.wakes.try_iter().count() == 0 {
                return frame;
            }
            assert!(began.elapsed() < Duration::from_secs(120), "the console never came to rest:\n{frame}");
            let _ = self.wakes.recv_timeout(Duration::from_millis(2));
        }
    }

    fn is_busy(&self) -> bool {
        let world = &self.shell.world;
        let has_process = world.board.runs.iter().any(|run| run.state.has_executor());
        world.jobs.are_running() || world.board.edition == 0 || has_process
    }

    /// Keys by their names, with spaces between them.
    fn press(&mut self, keys: &str) -> String {
        let press = |name| {
            self.shell.input(Event::Key(Key::parse(name).unwrap().into()));
            self.settle()
        };
        keys.split(' ').map(press).fold(String::new(), |_, frame| frame)
    }

    fn paste(&mut self, text: &str) -> String {
        self.shell.input(Event::Paste(text.into()));
        self.settle()
    }

    /// The actions in the audit log, oldest first.
    fn audited(&self) -> Vec<String> {
        let entries = self.shell.world.service.host.journal.audit_log(usize::MAX).unwrap();
        entries.into_iter().rev().map(|entry| entry.action).collect()
    }
}
