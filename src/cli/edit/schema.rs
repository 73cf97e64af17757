//! `hiberg schema`: versioned scripts.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use serde_json::json;

use super::{Manner, confirm_changes, diff_lines, output};
use crate::edit::scripts::{self, Allowances, Direction, Standing};
use crate::error::{Error, Result};
use crate::model::text::{counted, moment};
use crate::service::Service;
use crate::service::edit::{ScriptFolder, Step};
use crate::store::location;

/// Apply and undo versioned SQL scripts. Their history is a table in the namespace
#[derive(Args)]
#[command(after_help = "Example:\n  hiberg schema upgrade --dir migrations --catalog glue --namespace lake")]
pub struct Schema {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Begin the next script
    #[command(after_help = "Example:\n  hiberg schema new 'add note' --dir migrations")]
    New {
        /// A few words for the file's name
        #[arg(required = true)]
        description: Vec<String>,
        /// The folder of scripts
        #[arg(long, default_value = scripts::DEFAULT_FOLDER)]
        dir: PathBuf,
        /// Accepted so that all four commands can share their flags. A script belongs to no catalog
        #[arg(long, hide = true)]
        catalog: Option<String>,
        #[arg(long, hide = true)]
        namespace: Option<String>,
    },
    /// List the scripts, and which are applied
    #[command(after_help = "Example:\n  hiberg schema status --namespace lake --json")]
    Status {
        #[command(flatten)]
        place: Place,
        /// Print the list as JSON
        #[arg(long)]
        json: bool,
    },
    /// Apply the scripts that are pending
    #[command(after_help = "Example:\n  hiberg schema upgrade --namespace lake --to 0003 --dry-run")]
    Upgrade(Travel),
    /// Undo the script that was applied last, or all those after a version
    #[command(after_help = "Example:\n  hiberg schema downgrade --namespace lake --to 0001")]
    Downgrade(Travel),
}

#[derive(Args)]
struct Place {
    /// The folder of scripts
    #[arg(long, default_value = scripts::DEFAULT_FOLDER)]
    dir: PathBuf,
    /// The namespace's catalog [default: the default catalog]
    #[arg(long, value_name = "NAME")]
    catalog: Option<String>,
    /// Where the history is, and the tables that name no namespace
    #[arg(long, value_name = "NAME")]
    namespace: String,
}

#[derive(Args)]
struct Travel {
    #[command(flatten)]
    place: Place,
    /// The last version that is applied afterwards; 0 for none
    #[arg(long, value_name = "VERSION")]
    to: Option<u64>,
    /// The folder for new tables, if the namespace is missing or has no location
    #[arg(long, value_name = "FOLDER")]
    location: Option<String>,
    /// Apply a script even though a later one is applied
    #[arg(long)]
    out_of_order: bool,
    /// Record the new checksum of applied scripts that have been edited. They are not run again
    #[arg(long)]
    accept_edits: bool,
    /// Go on even though another run has begun a script and not ended it. Only for a run that has died
    #[arg(long)]
    take_over: bool,
    #[command(flatten)]
    manner: Manner,
}

impl Place {
    fn folder(&self, service: &Service, location: Option<String>) -> ScriptFolder {
        let catalog = self.catalog.clone().unwrap_or_else(|| service.default_catalog().into());
        ScriptFolder { path: self.dir.clone(), catalog, namespace: self.namespace.clone(), location }
    }
}

impl Schema {
    pub async fn run(self, service: &Service) -> Result<()> {
        match self.command {
            Command::New { .. } if service.is_read_only() => {
                Err(Error::refused("no script is written in read-only mode").hint("Run hiberg without --read-only."))
            }
            Command::New { description, dir, .. } => {
                output::line(scripts::create(&dir, &description.join(" "), "", Some(""))?.display().to_string());
                Ok(())
            }
            Command::Status { place, json } => status(service, &place, json).await,
            Command::Upgrade(travel) => travel.run(service, Direction::Upgrade).await,
            Command::Downgrade(travel) => travel.run(service, Direction::Downgrade).await,
        }
    }
}

async fn status(service: &Service, place: &Place, json: bool) -> Result<()> {
    let status = service.script_status(&place.folder(service, None)).await?;
    let row = |standing: &Standing| {
        let last = standing.last_event.as_ref();
        let (when, who) = last.map(|event| (moment(event.at), event.user.clone())).unwrap_or_default();
        let detail = last.map(|event| event.detail.clone()).unwrap_or_default();
        vec![standing.version.clone(), standing.description.clone(), standing.state().into(), when, who, detail]
    };
    match json {
        true => output::json(&status)?,
        false => output::table(
            &["VERSION", "DESCRIPTION", "STATE", "WHEN", "WHO", "DETAIL"],
            status.0.iter().map(row).collect(),
        ),
    }
    status.0.iter().filter_map(Standing::trouble).for_each(|trouble| output::note(format!("warning: {trouble}")));
    Ok(())
}

fn lines(step: &Step, direction: Direction) -> impl Iterator<Item = String> {
    let changes = step.changes.iter().flat_map(|change| diff_lines(&change.table, &change.diff));
    std::iter::once(format!("{} {} {}", direction.name(), step.version, step.description))
        .chain(changes.map(|line| format!("  {line}")))
}

impl Travel {
    async fn run(self, service: &Service, direction: Direction) -> Result<()> {
        let folder = self.place.folder(service, self.location.as_deref().map(location::resolve).transpose()?);
        let asks = self.manner.asks(service, &format!("schema {}", direction.name()), Some(&folder.history_name()?))?;
        let allowed =
            Allowances { take_over: self.take_over, accept_edits: self.accept_edits, out_of_order: self.out_of_order };
        let journey = service.plan_journey(folder, direction, self.to, allowed).await?;
        journey.warnings.iter().for_each(|warning| output::note(format!("warning: {warning}")));
        if asks && !journey.is_empty() {
            let mut steps = Vec::new();
            let rehearsal = service.rehearse(&journey, |step| steps.push(step)).await;
            steps.iter().flat_map(|step| lines(step, direction)).for_each(output::note);
            rehearsal.map_err(|error| error.about("in a rehearsal, which changed nothing"))?;
            let mut changes = steps.iter().flat_map(|step| &step.changes);
            confirm_changes(
                changes.find(|change| change.diff.iter().any(|line| line.loses_data)).map(|change| &change.table),
            )?;
        }
        let mut steps = Vec::new();
        let report = |step: Step| {
            lines(&step, direction)
                .filter(|_| !self.manner.json)
                .take(if asks { 1 } else { usize::MAX })
                .for_each(output::line);
            step.warning.iter().for_each(|warning| output::note(format!("warning: {warning}")));
            steps.push(step);
        };
        let outcome = match self.manner.dry_run || journey.is_empty() {
            true => service.rehearse(&journey, report).await,
            false => service.travel(journey, report).await,
        };
        if self.manner.json {
            output::json(&json!({"dryRun": self.manner.dry_run, "direction": direction, "scripts": steps}))?;
        } else if outcome.is_ok() {
            output::line(match (steps.len() as u64, self.manner.dry_run) {
                (0, _) => format!("nothing to {}", direction.name()),
                (_, true) => "a dry run: nothing was changed".into(),
                (done, false) => format!("{} {}", counted(done, "script"), ["applied", "undone"][direction as usize]),
            });
        }
        outcome
    }
}
