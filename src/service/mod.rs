//! The operations that the command line and the console both call. Read-only is enforced, and the audit log kept, here.

pub mod account;
pub mod assess;
pub mod browse;
pub mod cutover;
pub mod edit;
mod finish;
mod load;
pub mod many;
mod migrate;
mod review;
pub mod stage;
mod verify;

use std::sync::Arc;

pub use finish::Checklist;
pub use migrate::standing_order;
pub use review::Revision;

use crate::config::Home;
use crate::error::{Error, Kind, Result};
use crate::executor::Host;
use crate::journal::AuditEntry;
use crate::model::{Run, SourceName, TableName, operator, text};
use crate::store::location;

#[derive(Clone)]
pub struct Service {
    pub host: Arc<Host>,
    pub read_only: bool,
}

/// Something that an operator does to a table, as the audit log names it.
pub struct Action<'a> {
    /// The command's name.
    name: &'static str,
    table: &'a TableName,
    /// The arguments of the command that does the same.
    arguments: Vec<String>,
}

impl<'a> Action<'a> {
    pub fn on(name: &'static str, table: &'a TableName) -> Self {
        Self { name, table, arguments: vec![table.to_string()] }
    }

    pub fn flag(mut self, flag: &str, given: bool) -> Self {
        self.arguments.extend(given.then(|| flag.to_owned()));
        self
    }

    pub fn command(&self) -> String {
        let words = self.arguments.iter().map(|argument| text::shell_word(argument));
        format!("hiberg {} {}", self.name, words.collect::<Vec<_>>().join(" "))
    }
}

impl Service {
    pub fn open(home: Home, read_only: bool) -> Result<Self> {
        Ok(Self { host: Host::open(home)?.into(), read_only })
    }

    pub fn table_name(&self, typed: &str) -> Result<TableName> {
        TableName::parse(typed, &self.host.config.default_catalog)
    }

    pub fn source_name(&self, typed: &str) -> Result<SourceName> {
        let is_folder = typed.contains('/')
            || matches!(typed, "." | "..")
            || !typed.contains(['.', ':']) && std::path::Path::new(typed).is_dir();
        if is_folder {
            location::resolve(typed).map(SourceName::Folder)
        } else {
            self.table_name(typed).map(SourceName::Table)
        }
    }

    /// The latest run of a destination, the latest plan of a source, or the run with this id.
    pub fn find_run(&self, typed: &str) -> Result<Run> {
        let journal = &self.host.journal;
        if !typed.contains(['.', '/', ':']) && typed.len() == 12 && typed.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return journal.run(typed);
        }
        self.latest_run(&self.source_name(typed)?)
    }

    pub fn latest_run(&self, subject: &impl std::fmt::Display) -> Result<Run> {
        self.host.journal.latest(&subject.to_string())?.ok_or_else(|| {
            Error::new(Kind::NotFound, format!("this machine's journal has no run for {subject}"))
                .hint("`hiberg list` shows its runs. If the migration began elsewhere, `hiberg verify` checks it and `hiberg sync` carries it on.")
        })
    }

    pub fn ensure_writable(&self, table: &TableName) -> Result<()> {
        if self.read_only {
            return Err(Error::refused(format!("{table} is not changed in read-only mode"))
                .hint("Run hiberg without --read-only."));
        }
        if self.host.config.catalog(&table.catalog)?.read_only {
            return Err(Error::refused(format!("the catalog {} is read-only", table.catalog))
                .hint("Remove `read-only` from its entry in config.toml."));
        }
        Ok(())
    }

    /// Does `work` unless writes are off, and logs it whatever comes of it. `run_of` names the run that it concerned.
    pub async fn write<T>(
        &self,
        action: Action<'_>,
        work: impl Future<Output = Result<T>>,
        run_of: fn(&T) -> Option<&Run>,
    ) -> Result<T> {
        let outcome = match self.ensure_writable(action.table) {
            Ok(()) => work.await,
            Err(refusal) => Err(refusal),
        };
        self.audit(&action, outcome.as_ref().map(run_of))?;
        outcome
    }

    fn audit(&self, action: &Action<'_>, outcome: Result<Option<&Run>, &Error>) -> Result<()> {
        self.host.journal.audit(&AuditEntry {
            at: chrono::Utc::now(),
            user: operator(),
            action: action.name.into(),
            table: action.table.to_string(),
            command: action.command(),
            migration_id: outcome.ok().flatten().map(|run| run.migration_id.clone()),
            error: outcome.err().map(ToString::to_string),
        })
    }
}
