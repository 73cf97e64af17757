//! `hiberg apply`.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;
use serde_json::json;

use super::list_file::{Entry, ListFile};
use super::{as_json, exit_code, note_exceptions, runs};
use crate::cli::engine::EngineFlags;
use crate::cli::follow::Launch;
use crate::cli::output;
use crate::error::Result;
use crate::executor::Batch;
use crate::executor::begin::Options;
use crate::model::text::shell_word;
use crate::model::{Limits, Naming, SourceName};
use crate::service::Service;
use crate::service::many::{Applied, Candidate, Each, Outcome, Wanted};
use crate::store::location::last_segment;

/// Migrate the tables that a TOML file lists: start those that are missing, and sync the rest
#[derive(Args)]
#[command(after_help = "Example:\n  hiberg apply sales.toml --review")]
pub struct Apply {
    /// The list: a `destination`, [defaults], and a [[tables]] entry for each table or pattern
    file: PathBuf,
    /// Wait in pendingReview once each plan is made
    #[arg(long)]
    review: bool,
    /// Only print each table with its destination and its settings
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    launch: Launch,
    #[command(flatten)]
    limits: Limits,
    #[command(flatten)]
    engine: EngineFlags,
}

impl Apply {
    pub async fn run(self, service: &Service) -> Result<ExitCode> {
        let spark = self.engine.over(None)?;
        let listed = resolve(service, &ListFile::read(&self.file)?).await?;
        if self.dry_run {
            print(&listed, self.launch.json)?;
            return Ok(exit_code(note_exceptions(&listed)));
        }
        let (wanted, batch) = (listed.iter().filter_map(Each::done).cloned().collect(), Batch::new(&service.host)?);
        let options = Options { review: self.review, limits: self.limits, spark, ..Default::default() };
        let Applied { runs: mut all, with_other_settings } = service.apply_all(wanted, &options, &batch).await;
        all.extend(listed.into_iter().filter_map(Each::unless_done));
        for table in with_other_settings {
            output::note(format!("warning: {table} keeps the settings of its Start, which are not the list's"));
        }
        runs::run_and_print(service, batch, all, &self.launch, None).await
    }
}

/// A mistake anywhere in the list is an error before any table is begun.
async fn resolve(service: &Service, list: &ListFile) -> Result<Vec<Each<Wanted>>> {
    // By source, the entries that are about it: patterns in their order, and then its own.
    let (mut entries, mut others) = (BTreeMap::<String, (SourceName, Vec<&Entry>)>::new(), BTreeMap::new());
    let mut named = Vec::new();
    for entry in &list.entries {
        let Some(pattern) = service.pattern(&entry.source).map_err(|error| list.at(entry.line, error))? else {
            named.push(entry);
            continue;
        };
        let matched = match service.tables_matching(&pattern).await {
            Ok(tables) => tables.iter().map(|table| table.as_source()).collect(),
            Err(error) => vec![Each::from_source(&pattern, Err(list.at(entry.line, error)))],
        };
        for each in matched {
            match each.done() {
                Some(Candidate { source, .. }) => {
                    entries.entry(folded(source)).or_insert((source.clone(), Vec::new())).1.push(entry)
                }
                None => others.extend(each.unless_done().map(|each| (each.name().to_lowercase(), each))),
            }
        }
    }
    for entry in named {
        let source = service.source_name(&list.resolved(&entry.source)).map_err(|error| list.at(entry.line, error))?;
        others.remove(&folded(&source));
        let (source, earlier) = entries.entry(folded(&source)).or_insert((source, Vec::new()));
        if let Some(first) = earlier.iter().find(|earlier| !earlier.is_pattern()) {
            return Err(list.wrong(entry.line, format!("{source} is listed on line {} already", first.line)));
        }
        earlier.push(entry);
    }
    let (mut all, mut taken) = (Vec::new(), HashMap::new());
    for (source, entries) in entries.into_values() {
        let line = entries.last().map_or(1, |entry| entry.line);
        if entries.iter().rev().find_map(|entry| entry.skip) == Some(true) {
            all.push(Each::from_source(&source, Ok(Outcome::PassedOver("the list skips it".into()))));
            continue;
        }
        let wanted = wanted(service, list, source.clone(), &entries).map_err(|error| list.at(line, error))?;
        let destination = wanted.destination.to_string();
        if let Some(other) = taken.insert(destination.to_lowercase(), source.clone()) {
            return Err(list.wrong(line, format!("{other} and {source} would both become {destination}")));
        }
        all.push(Each { destination: Some(destination), ..Each::from_source(&source, Ok(Outcome::Done(wanted))) });
    }
    Ok(all.into_iter().chain(others.into_values()).collect())
}

/// A table is the same in any letter case, and a folder is not.
fn folded(source: &SourceName) -> String {
    match source {
        SourceName::Table(name) => name.to_string().to_lowercase(),
        SourceName::Folder(uri) => uri.clone(),
    }
}

fn wanted(service: &Service, list: &ListFile, source: SourceName, entries: &[&Entry]) -> Result<Wanted> {
    let own = entries.last().filter(|entry| !entry.is_pattern());
    let name = match &source {
        SourceName::Table(table) => &table.name,
        SourceName::Folder(uri) => last_segment(uri),
    };
    let place = entries.iter().rev().find_map(|entry| entry.destination.as_ref()).or(list.destination.as_ref());
    let place = place.ok_or_else(|| {
        crate::error::Error::refused(format!("{source} has no destination"))
            .hint("Give it a `destination`, or put one at the top of the file.")
    })?;
    let is_one_table = own.is_some_and(|own| own.destination.is_some()) && place.contains('.') && !place.contains('*');
    let destination = match is_one_table {
        true => service.table_name(place)?,
        false => Naming::parse(place, service.default_catalog())?.of(name)?,
    };
    service.host.config.catalog(&destination.catalog)?;
    let settings = list.settings(entries)?;
    let has_own_location = own.is_some_and(|own| own.sets("location"));
    let settings = if has_own_location { settings } else { settings.for_one_of_many(&destination) };
    Ok(Wanted { source, destination, settings })
}

fn print(listed: &[Each<Wanted>], json: bool) -> Result<()> {
    if json {
        return output::json(&as_json(listed, |wanted| Ok(json!({"settings": wanted.settings})))?);
    }
    let row = |wanted: &Wanted| {
        let flags = wanted.settings.flags().iter().map(|flag| shell_word(flag).into_owned()).collect::<Vec<_>>();
        let schema = wanted.settings.schema.as_ref().map(|_| "(and a schema)".to_owned());
        let settings = flags.into_iter().chain(schema).collect::<Vec<_>>().join(" ");
        vec![wanted.source.to_string(), wanted.destination.to_string(), settings]
    };
    output::table(&["SOURCE", "DESTINATION", "SETTINGS"], listed.iter().filter_map(Each::done).map(row).collect());
    Ok(())
}
