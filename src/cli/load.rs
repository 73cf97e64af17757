//! `hiberg load`, and its job files.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Args, Parser};

use super::follow::{self, Launch};
use super::settings::SettingFlags;
use super::{output, summary};
use crate::error::{Error, Result};
use crate::model::text::{self, parse_seconds, some_of};
use crate::model::{self, FileFormat, Limits, LoadMode, Settings, State, TableName};
use crate::service::{Scheduled, Service};
use crate::store::location;

/// Write or register Parquet files into an Iceberg table, all or nothing
#[derive(Args)]
#[command(after_help = "Example:\n  hiberg load glue:lake.orders 's3://landing/orders/*.parquet' --yes")]
pub struct Load {
    /// A TOML file of several loads, in place of DEST and FILE
    #[arg(long, value_name = "FILE", conflicts_with_all = ["One", "SettingFlags"])]
    job: Option<PathBuf>,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    launch: Launch,
    #[command(flatten)]
    one: One,
    #[command(flatten)]
    settings: SettingFlags,
    #[command(flatten)]
    limits: Limits,
}

#[derive(Args)]
struct One {
    /// The Iceberg table
    #[arg(value_name = "DEST", required_unless_present = "job")]
    destination: Option<String>,
    /// Files or folders, on disk or in S3. Quote wildcards: * ? [a-z] and ** for any depth
    #[arg(value_name = "FILE", required_unless_present = "job")]
    files: Vec<String>,
    /// [default: append]
    #[arg(long, ignore_case = true)]
    mode: Option<LoadMode>,
    /// Make the table from the files' schema, if it is missing
    #[arg(long)]
    create: bool,
    /// Make a created table's columns required
    #[arg(long, requires = "create")]
    required: bool,
    /// Add the files where they lie, instead of copying them
    #[arg(long)]
    register: bool,
    /// The format of the data files that are written [default: parquet]
    #[arg(long, ignore_case = true)]
    format: Option<FileFormat>,
    /// Rewrite the table's files where a type cannot be changed otherwise
    #[arg(long)]
    allow_rewrite: bool,
    /// Keep watching the paths with this pause, and load each new file once, until `cancel`
    #[arg(long, value_name = "DURATION", value_parser = parse_seconds)]
    every: Option<u64>,
}

/// One load of a job file, whose keys are the flags' names.
#[derive(Parser)]
#[command(no_binary_name = true, disable_help_flag = true)]
struct Entry {
    #[arg(long, hide = true)]
    job: Option<PathBuf>,
    #[command(flatten)]
    one: One,
    #[command(flatten)]
    settings: SettingFlags,
}

struct Request {
    destination: TableName,
    load: model::Load,
    settings: Settings,
    every: Option<u64>,
}

impl Request {
    fn new(service: &Service, one: One, flags: SettingFlags) -> Result<Self> {
        let settings = flags.over(Settings {
            format: one.format.unwrap_or_default(),
            in_place: one.register,
            ..Default::default()
        })?;
        let load = model::Load {
            paths: one.files.iter().map(|path| location::resolve(path)).collect::<Result<_>>()?,
            mode: one.mode.unwrap_or_default(),
            create: one.create,
            required: one.required,
            allow_rewrite: one.allow_rewrite,
            watching: one.every.is_some(),
        };
        Settings { load: Some(load.clone()), ..settings.clone() }.check()?;
        Ok(Self {
            destination: service.table_name(&one.destination.unwrap_or_default())?,
            load,
            settings,
            every: one.every,
        })
    }

    fn confirm(&self, service: &Service) -> Result<()> {
        service.ensure_writable(&self.destination)?;
        output::ensure_can_ask("load")?;
        let (files, table) = (some_of(&self.load.paths), &self.destination);
        match self.load.mode {
            LoadMode::Append => output::confirm(&format!("This adds the rows of {files} to {table}."), "y"),
            LoadMode::Overwrite => {
                output::confirm(&format!("This replaces all rows of {table} by those of {files}."), &table.name)
            }
            LoadMode::OverwritePartitions => output::confirm(
                &format!("This replaces the partitions of {table} that have rows in {files}."),
                &table.name,
            ),
        }
    }

    async fn begin(self, service: &Service, limits: Limits) -> Result<Scheduled> {
        service.load(self.destination, self.load, self.settings, limits, self.every).await
    }
}

impl Load {
    pub async fn run(self, service: &Service) -> Result<ExitCode> {
        let Some(job) = &self.job else {
            let request = Request::new(service, self.one, self.settings)?;
            if !self.yes {
                request.confirm(service)?;
            }
            let Scheduled { begun, watch } = request.begin(service, self.limits).await?;
            return self.launch.run(service, begun, watch.as_deref()).await;
        };
        let requests = read_job(service, job)?;
        if self.launch.foreground && requests.iter().any(|request| request.every.is_some()) {
            return Err(Error::refused("a job whose loads keep watching needs a process for each")
                .hint("Leave out --foreground."));
        }
        let mut watched = std::collections::HashSet::new();
        if let Some(again) =
            requests.iter().find(|request| request.every.is_some() && !watched.insert(&request.destination))
        {
            return Err(Error::refused(format!(
                "{}: two loads keep watching for {}",
                job.display(),
                again.destination
            ))
            .hint("A table has one watch. Put all its paths in one [[load]]."));
        }
        requests.iter().filter(|_| !self.yes).try_for_each(|request| request.confirm(service))?;
        let (mut records, mut failed) = (Vec::new(), false);
        for request in requests {
            let destination = request.destination.clone();
            let ran = async {
                let Scheduled { begun, watch } = request.begin(service, self.limits).await?;
                follow::hand_over(service, &self.launch, begun, watch.as_deref()).await
            };
            match ran.await {
                Ok(run) if self.launch.json => {
                    failed |= run.state == State::Failed;
                    records.push(summary::record(service, &run)?);
                }
                Ok(run) => {
                    failed |= run.state == State::Failed;
                    summary::print(service, &run, false)?;
                }
                Err(error) => {
                    failed = true;
                    output::error(&error.about(destination));
                }
            }
        }
        if self.launch.json {
            output::json(&records)?;
        }
        Ok(if failed { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }
}

/// All of it is checked before anything is loaded.
fn read_job(service: &Service, path: &Path) -> Result<Vec<Request>> {
    let text = text::read_typed_file(path)?;
    let wrong = |cause: String| {
        Error::refused(format!("{}: {cause}", path.display()))
            .hint("Each [[load]] has a `table`, its `files`, and any of load's flags as keys. Keys above the first apply to all.")
    };
    let mut defaults = text.parse::<toml::Table>().map_err(|cause| {
        let line =
            cause.span().map_or(1, |span| text.bytes().take(span.start).filter(|&byte| byte == b'\n').count() + 1);
        wrong(format!("line {line}: {}", cause.message().trim()))
    })?;
    let loads = defaults
        .remove("load")
        .and_then(|loads| loads.try_into::<Vec<toml::Table>>().ok())
        .filter(|loads| !loads.is_empty());
    let request = |(position, own): (usize, toml::Table)| {
        let about = |cause: String| wrong(format!("[[load]] number {}: {cause}", position + 1));
        let arguments =
            arguments(defaults.clone().into_iter().chain(own).collect(), path.parent().unwrap_or(Path::new(".")))
                .map_err(about)?;
        let entry = Entry::try_parse_from(arguments).map_err(|cause| {
            let said = cause.to_string();
            let lines = said
                .lines()
                .take_while(|line| !line.starts_with("Usage") && !line.starts_with("For more"))
                .filter(|line| !line.contains("as a value"));
            about(
                lines
                    .map(str::trim)
                    .collect::<Vec<_>>()
                    .join(" ")
                    .replace("error: ", "")
                    .replace("argument", "key")
                    .replace("'--", "'")
                    .trim()
                    .into(),
            )
        })?;
        Request::new(service, entry.one, entry.settings).map_err(|error| about(error.message))
    };
    loads.ok_or_else(|| wrong("it has no [[load]]".into()))?.into_iter().enumerate().map(request).collect()
}

/// A path on disk is relative to the job file's `folder`.
fn arguments(entry: toml::Table, folder: &Path) -> Result<Vec<String>, String> {
    let (mut flags, mut table, mut files) = (Vec::new(), None, Vec::new());
    for (key, value) in entry {
        let values = value.as_array().cloned().unwrap_or_else(|| vec![value]);
        for value in values {
            let is_path = matches!(key.as_str(), "files" | "schema" | "location" | "reports");
            match (key.as_str(), value) {
                ("job", _) => return Err("a job cannot name another".into()),
                (_, toml::Value::Boolean(on)) => flags.extend(on.then(|| format!("--{key}"))),
                (_, toml::Value::Integer(number)) => flags.push(format!("--{key}={number}")),
                (_, toml::Value::String(text)) => {
                    let text = if is_path && !text.contains("://") {
                        folder.join(text).to_string_lossy().into_owned()
                    } else {
                        text
                    };
                    match key.as_str() {
                        "table" => table = Some(text),
                        "files" => files.push(text),
                        _ => flags.push(format!("--{key}={text}")),
                    }
                }
                (_, other) => return Err(format!("`{key}` cannot be a {}", other.type_str())),
            }
        }
    }
    let table = table.filter(|_| !files.is_empty()).ok_or("it needs `table` and `files`")?;
    Ok([flags, vec!["--".into(), table], files].concat())
}
