//! Runs versioned scripts, each between two rows of its namespace's history.

use std::path::PathBuf;

use serde::Serialize;

use crate::edit::scripts::{
    Allowances, Direction, Event, History, Outcome, Problem, Script, Stage, Status, read_folder,
};
use crate::edit::sql::{Scope, Statement};
use crate::edit::{self, Difference, Plan, Subjects};
use crate::error::{Error, Kind, Result};
use crate::model::{TableName, operator};
use crate::service::{Action, Service};
use crate::table::Table;

/// A folder of scripts, and the namespace that they are for.
#[derive(Clone, Debug)]
pub struct ScriptFolder {
    pub path: PathBuf,
    pub catalog: String,
    pub namespace: String,
    /// The folder for new tables, if the namespace has none.
    pub location: Option<String>,
}

impl ScriptFolder {
    pub fn history_name(&self) -> Result<TableName> {
        History::name(&self.catalog, &self.namespace)
    }
}

/// An upgrade or a downgrade that has been checked, and not yet run.
pub struct Journey {
    folder: ScriptFolder,
    direction: Direction,
    to: Option<u64>,
    allowed: Allowances,
    history: Option<History>,
    /// Applied scripts whose edits are to be accepted.
    edited: Vec<Script>,
    /// Each with the statements of its three stages.
    scripts: Vec<(Script, [Vec<Statement>; 3])>,
    pub warnings: Vec<Error>,
}

impl Journey {
    pub fn is_empty(&self) -> bool {
        self.scripts.is_empty() && self.edited.is_empty()
    }
}

/// What one script does, or did.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Step {
    pub version: String,
    pub description: String,
    pub changes: Vec<TableDiff>,
    /// The failure of its post section.
    pub warning: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct TableDiff {
    pub table: TableName,
    pub diff: Vec<Difference>,
}

impl Step {
    fn of(script: &Script) -> Self {
        Self {
            version: script.version.clone(),
            description: script.description.clone(),
            changes: Vec::new(),
            warning: None,
        }
    }

    /// A failure stops the script, unless the script's work is done by then.
    fn take(&mut self, stage: Stage, direction: Direction, outcome: Result<Plan>) -> Result<()> {
        match outcome
            .map_err(|error| error.about(format!("the {} of version {} failed", stage.name(direction), self.version)))
        {
            Ok(plan) => self
                .changes
                .extend(plan.tables.into_iter().map(|table| TableDiff { table: table.name, diff: table.diff })),
            Err(error) if stage == Stage::Post => self.warning = Some(error.to_string()),
            Err(error) => return Err(error),
        }
        Ok(())
    }
}

fn event(script: &Script, direction: Direction, outcome: Outcome, detail: String) -> Event {
    let (version, description) = (script.version.clone(), script.description.clone());
    let at = chrono::DateTime::from_timestamp_micros(chrono::Utc::now().timestamp_micros()).unwrap_or_default();
    Event { version, description, checksum: script.checksum(), direction, outcome, user: operator(), at, detail }
}

impl Service {
    async fn history(&self, folder: &ScriptFolder) -> Result<Option<History>> {
        match Table::load(self.host.catalog(&folder.catalog)?, &folder.history_name()?).await? {
            Some(table) => History::read(table, self.host.home.private_folder("spill")?).await.map(Some),
            None => Ok(None),
        }
    }

    async fn standing(&self, folder: &ScriptFolder) -> Result<(Status, Option<History>)> {
        let (scripts, history) = (read_folder(&folder.path)?, self.history(folder).await?);
        Ok((Status::of(scripts, history.as_ref().map_or(&[], |history| &history.events)), history))
    }

    pub async fn script_status(&self, folder: &ScriptFolder) -> Result<Status> {
        Ok(self.standing(folder).await?.0)
    }

    /// Only reads. Every script that would run is parsed whole, so that none is applied with a broken downgrade.
    pub async fn plan_journey(
        &self,
        folder: ScriptFolder,
        direction: Direction,
        to: Option<u64>,
        allowed: Allowances,
    ) -> Result<Journey> {
        let (status, history) = self.standing(&folder).await?;
        let scope = Scope { catalog: folder.catalog.clone(), namespace: Some(folder.namespace.clone()) };
        let mut scripts = Vec::new();
        for script in status.steps(direction, to, allowed)? {
            let mut sections = script.sections(&scope)?;
            let stages = Stage::ALL.map(|stage| sections.remove(&(direction, stage)).unwrap_or_default());
            if stages[Stage::Main as usize].is_empty() {
                let (cause, hint) = match direction {
                    Direction::Upgrade => ("has no statement under `-- upgrade`", "Write one, or remove the file."),
                    Direction::Downgrade => (
                        "cannot be undone: it has no statement under `-- downgrade`",
                        "Write a new script that makes the change.",
                    ),
                };
                return Err(Error::refused(format!("{} {cause}", script.path.display())).hint(hint));
            }
            scripts.push((script, stages));
        }
        let with = |problem| status.0.iter().filter(move |standing| standing.problem == Some(problem));
        let edited = with(Problem::Edited).filter_map(|standing| standing.script.clone()).collect();
        let warnings = with(Problem::Missing).filter_map(|standing| standing.trouble()).collect();
        Ok(Journey { folder, direction, to, allowed, history, edited, scripts, warnings })
    }

    /// Runs the scripts on copies of the tables' metadata, and stops where they would.
    pub async fn rehearse(&self, journey: &Journey, mut report: impl FnMut(Step)) -> Result<()> {
        let all = journey.scripts.iter().flat_map(|(_, stages)| stages.iter().flatten()).collect::<Vec<_>>();
        let mut subjects = Subjects::new();
        for (script, stages) in &journey.scripts {
            let mut step = Step::of(script);
            for (stage, statements) in Stage::ALL.into_iter().zip(stages) {
                let loaded =
                    self.load_subjects(statements, &all, journey.folder.location.as_deref(), &mut subjects).await;
                let plan = loaded.and_then(|()| edit::plan(statements, &subjects)).map_err(|fault| script.blame(fault));
                subjects.extend(
                    plan.iter().flat_map(|plan| &plan.tables).map(|table| (table.name.clone(), table.after.clone())),
                );
                step.take(stage, journey.direction, plan)?;
            }
            report(step);
        }
        Ok(())
    }

    /// `report` hears of each script once it is done.
    pub async fn travel(&self, journey: Journey, report: impl FnMut(Step)) -> Result<()> {
        let (name, Journey { folder, allowed, .. }) = (journey.folder.history_name()?, &journey);
        let command = if journey.direction == Direction::Upgrade { "schema upgrade" } else { "schema downgrade" };
        let action = Action::about(command, &name)
            .option("--dir", Some(folder.path.display()))
            .option("--catalog", Some(&folder.catalog))
            .option("--namespace", Some(&folder.namespace))
            .option("--to", journey.to)
            .option("--location", folder.location.as_ref())
            .flag("--take-over", allowed.take_over)
            .flag("--accept-edits", allowed.accept_edits)
            .flag("--out-of-order", allowed.out_of_order)
            .flag("--yes", true);
        self.write(action, self.run_scripts(journey, report), |_| None).await
    }

    async fn run_scripts(&self, journey: Journey, mut report: impl FnMut(Step)) -> Result<()> {
        let Journey { folder, direction, history, edited, scripts, .. } = journey;
        let overtaken = |error: Error| match error.kind {
            Kind::Conflict => Error::new(
                Kind::Conflict,
                format!("another run is applying the scripts of {}:{}", folder.catalog, folder.namespace),
            )
            .hint("Wait for it to end, then look at `hiberg schema status`."),
            _ => error,
        };
        let mut history = match history {
            Some(history) => history,
            None => self.create_history(&folder).await.map_err(overtaken)?,
        };
        for script in &edited {
            history
                .record(event(script, Direction::Upgrade, Outcome::Accepted, String::new()))
                .await
                .map_err(overtaken)?;
        }
        for (script, stages) in &scripts {
            history.record(event(script, direction, Outcome::Started, String::new())).await.map_err(overtaken)?;
            let (mut step, location) = (Step::of(script), folder.location.as_deref());
            let run = async {
                for (stage, statements) in Stage::ALL.into_iter().zip(stages) {
                    let outcome = match self.plan_statements(statements, location).await {
                        Ok(plan) => self.commit_plan(&plan, location).await.map(|()| plan),
                        Err(fault) => Err(script.blame(fault)),
                    };
                    step.take(stage, direction, outcome)?;
                }
                Ok::<_, Error>(())
            };
            let outcome = run.await;
            let end = match &outcome {
                Ok(()) => event(script, direction, Outcome::Succeeded, step.warning.clone().unwrap_or_default()),
                Err(error) => event(script, direction, Outcome::Failed, error.message.clone()),
            };
            let recorded = self.record_end(&folder, &mut history, end).await;
            outcome?;
            recorded.map_err(|error| {
                error.about(format!("the {} of version {} is done, but not recorded", direction.name(), script.version))
            })?;
            report(step);
        }
        Ok(())
    }

    async fn create_history(&self, folder: &ScriptFolder) -> Result<History> {
        let (name, catalog) = (folder.history_name()?, self.host.catalog(&folder.catalog)?);
        let location = self.new_table_location(&name, folder.location.as_deref()).await?.ok_or_else(|| {
            Error::refused(format!("{name} has nowhere to go: its namespace is missing, or has no location"))
                .hint("Give --location.")
        })?;
        catalog.ensure_namespace(&name, folder.location.as_deref()).await?;
        let table = Table::create(catalog, &name, History::first_metadata(location)?).await?;
        History::read(table, self.host.home.private_folder("spill")?).await
    }

    /// Maintenance of the history table changes none of its rows, and must not leave a script unfinished.
    async fn record_end(&self, folder: &ScriptFolder, history: &mut History, end: Event) -> Result<()> {
        match history.record(end.clone()).await {
            Err(error) if error.kind == Kind::Conflict => {
                *history = self.history(folder).await?.filter(|now| now.events == history.events).ok_or(error)?;
                history.record(end).await
            }
            other => other,
        }
    }
}
