//! The same operation on many tables. What one table comes to never decides about another.

mod begin;
mod finish;

pub use begin::{Applied, Approving, Cancelling, Wanted, ensure_distinct};
use futures::StreamExt;

use super::Service;
use super::browse::Listed;
use crate::error::{Error, Kind, Result};
use crate::executor::TABLES_AT_ONCE;
use crate::hive::BACKUP;
use crate::model::{Pattern, Run, RunType, SourceName, State, TableName};
use crate::record::{Migration, Status};
use crate::table::Table;

#[derive(Clone, Debug)]
pub enum Outcome<T> {
    Done(T),
    /// The operation is not for this table, with the reason. That is no failure.
    PassedOver(String),
    Refused(Error),
}

/// What became of one table. Its names are text, since a catalog may hold a name that hiberg refuses.
#[derive(Clone, Debug)]
pub struct Each<T> {
    pub source: Option<String>,
    pub destination: Option<String>,
    pub outcome: Outcome<T>,
}

impl<T> From<Result<Outcome<T>>> for Outcome<T> {
    fn from(outcome: Result<Self>) -> Self {
        outcome.unwrap_or_else(Self::Refused)
    }
}

impl<T> Each<T> {
    pub fn from_source(source: &impl ToString, outcome: Result<Outcome<T>>) -> Self {
        Self { source: Some(source.to_string()), destination: None, outcome: outcome.into() }
    }

    pub fn of_run(run: &Run, outcome: Result<Outcome<T>>) -> Self {
        Self { destination: run.destination.clone().map(String::from), ..Self::from_source(&run.source, outcome) }
    }

    pub fn name(&self) -> &str {
        self.destination.as_deref().or(self.source.as_deref()).unwrap_or_default()
    }

    pub fn done(&self) -> Option<&T> {
        match &self.outcome {
            Outcome::Done(done) => Some(done),
            _ => None,
        }
    }

    /// A table that the first step of an operation stopped at, for the results of its last.
    pub fn unless_done<U>(self) -> Option<Each<U>> {
        let outcome = match self.outcome {
            Outcome::Done(_) => return None,
            Outcome::PassedOver(reason) => Outcome::PassedOver(reason),
            Outcome::Refused(error) => Outcome::Refused(error),
        };
        Some(Each { source: self.source, destination: self.destination, outcome })
    }

    /// An error or a reason that names its table.
    pub fn remark(&self) -> Option<String> {
        match &self.outcome {
            Outcome::Done(_) => None,
            Outcome::PassedOver(reason) => Some(format!("{}: {reason}", self.name())),
            Outcome::Refused(error) if error.message.contains(self.name()) => Some(error.to_string()),
            Outcome::Refused(error) => Some(format!("{}: {error}", self.name())),
        }
    }
}

/// The results come in the order of `items`.
pub(super) async fn for_each<I, F: Future>(items: Vec<I>, work: impl FnMut(I) -> F) -> Vec<F::Output> {
    futures::stream::iter(items).map(work).buffered(TABLES_AT_ONCE).collect().await
}

fn passed_over<T>(reason: impl Into<String>) -> Result<Outcome<T>> {
    Ok(Outcome::PassedOver(reason.into()))
}

/// A source that is to be assessed or migrated.
#[derive(Clone, Debug)]
pub struct Candidate {
    pub source: SourceName,
    pub format: &'static str,
}

impl Listed {
    /// As one of many sources, unless it is of a kind that nobody means to migrate.
    pub fn as_source(&self) -> Each<Candidate> {
        let outcome = match self.format {
            "view" => passed_over("it is a view"),
            "Iceberg" => passed_over("it is an Iceberg table already"),
            BACKUP => passed_over("it is the backup of a cut-over"),
            format => {
                self.usable_name().map(|name| Outcome::Done(Candidate { source: SourceName::Table(name), format }))
            }
        };
        Each::from_source(&self.name, outcome)
    }

    /// Its name, if a command and the journal would read it back as this table's.
    fn usable_name(&self) -> Result<TableName> {
        TableName::parse(&self.name.to_string(), "").ok().filter(|read| *read == self.name).ok_or_else(|| {
            Error::new(Kind::Unsupported, "its name holds a control character or one of . / \\ # ? *")
                .hint("Rename it, or migrate it by its folder.")
        })
    }
}

fn some<T>(found: Vec<T>, nothing: String, hint: &str) -> Result<Vec<T>> {
    if found.is_empty() { Err(Error::new(Kind::NotFound, nothing).hint(hint)) } else { Ok(found) }
}

impl Service {
    /// `None` if `typed` names one table or a folder.
    pub fn pattern(&self, typed: &str) -> Result<Option<Pattern>> {
        Pattern::parse(typed, self.default_catalog())
    }

    async fn listed(&self, pattern: &Pattern) -> Result<Vec<Listed>> {
        let mut all = Vec::new();
        let found = |page: Vec<Listed>| all.extend(page.into_iter().filter(|table| pattern.matches(&table.name)));
        self.tables(&pattern.catalog, Some(&pattern.namespace), found).await.map_err(|error| error.about(pattern))?;
        all.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(all)
    }

    fn journalled(&self, pattern: &Pattern) -> Result<Vec<Run>> {
        let mut runs = self.host.journal.latest_under(&format!("{}:{}.", pattern.catalog, pattern.namespace))?;
        runs.retain(|run| TableName::parse(&run.subject(), "").is_ok_and(|name| pattern.matches(&name)));
        Ok(runs)
    }

    /// At least one, in order of name.
    pub async fn tables_matching(&self, pattern: &Pattern) -> Result<Vec<Listed>> {
        some(self.listed(pattern).await?, format!("no table matches {pattern}"), "Check the pattern and the database.")
    }

    /// The latest run of each destination that matches, or the latest plan of each source. At least one.
    pub fn runs_matching(&self, pattern: &Pattern) -> Result<Vec<Run>> {
        let hint = "The pattern is for the destinations. `hiberg list` shows this machine's runs.";
        some(self.journalled(pattern)?, format!("this machine's journal has no run for {pattern}"), hint)
    }

    /// The Iceberg tables that match, and those that an unfinished Start of this machine has yet to make. At least one.
    pub async fn destinations_matching(&self, pattern: &Pattern) -> Result<Vec<TableName>> {
        let made =
            self.listed(pattern).await?.into_iter().filter(Listed::is_iceberg).flat_map(|table| table.usable_name());
        let is_unmade = |run: &Run| run.run_type == RunType::Start && !run.made_table && run.state != State::Cancelled;
        let unmade = self.journalled(pattern)?.into_iter().filter(is_unmade).flat_map(|run| run.destination);
        let names = Vec::from_iter(made.chain(unmade).collect::<std::collections::BTreeSet<_>>());
        some(names, format!("no Iceberg table matches {pattern}"), "The pattern is for the destinations.")
    }

    /// Does `work` on a table's migration. A table that hiberg did not make is passed over.
    async fn with_migration<T, F>(&self, name: &TableName, work: impl FnOnce(Option<Migration>) -> F) -> Each<T>
    where
        F: Future<Output = Result<Outcome<T>>>,
    {
        let mut source = None;
        let outcome = async {
            let Some(table) = Table::load(self.host.catalog(&name.catalog)?, name).await? else {
                source = self.host.journal.latest(&name.to_string())?.map(|run| run.source.to_string());
                return work(None).await;
            };
            let Some(migration) = Migration::of(&table)? else { return passed_over("hiberg did not migrate it") };
            source = Some(migration.source.to_string());
            work(Some(migration)).await
        };
        let outcome = outcome.await.into();
        Each { source, destination: Some(name.to_string()), outcome }
    }

    /// Why a table takes no new run, where that is nobody's fault.
    fn is_at_rest_or_busy(&self, name: &TableName, migration: Option<&Migration>) -> Result<Option<String>> {
        if migration.is_some_and(|migration| migration.status == Status::Complete) {
            return Ok(Some("its migration is complete".into()));
        }
        let unfinished = self.host.journal.latest(&name.to_string())?.filter(|run| !run.state.has_ended());
        Ok(unfinished.map(|run| format!("its run {} is {}", run.migration_id, run.state)))
    }
}
