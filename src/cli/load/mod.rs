//! `hiberg load`, which adds files to an Iceberg table.
//!
//! [`LoadArgs`] becomes one `LoadRequest`, or with `--job` one for each entry of a TOML file. All requests are checked
//! and confirmed first, and then each is launched as its own run.

mod job_file;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Args;

use super::follow::{self, LaunchFlags};
use super::{exit_code, output, summary};
use crate::error::{Error, ErrorKind, Result};
use crate::model::text::{abbreviate_list, parse_seconds};
use crate::model::{self, DataFileFormat, LoadMode, ResourceLimits, SettingOverrides, Settings, TableName};
use crate::service::{ScheduledRun, Service};
use crate::store::location;

/// Settings that apply only to migrations. They are hidden but still parsed, so that the error can explain that.
const MIGRATION_FLAGS: [&str; 6] =
    ["bad-objects", "stray-objects", "source-deletes", "partitions", "in-place", "accept-lake-formation"];

/// Load Parquet, ORC, Avro, CSV or JSON Lines files into an Iceberg table, all or nothing
#[derive(Args)]
#[command(after_help = "Example:\n  hiberg load glue:lake.orders 's3://landing/orders/*.parquet' --yes")]
#[command(mut_args(|flag| match MIGRATION_FLAGS.contains(&flag.get_id().as_str()) {
    true => flag.hide(true),
    false => flag,
}))]
pub struct LoadArgs {
    /// The Iceberg table
    #[arg(value_name = "DEST", required_unless_present = "job")]
    destination: Option<String>,
    /// Files or folders, on disk or in S3. Quote wildcards: * ? [a-z] and ** for any depth
    #[arg(value_name = "FILE", required_unless_present = "job")]
    files: Vec<String>,
    /// A TOML file of several loads, in place of DEST and FILE
    #[arg(long, value_name = "FILE", conflicts_with_all = ["destination", "LoadFlags", SettingOverrides::GROUP])]
    job: Option<PathBuf>,
    /// Do not ask for confirmation
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    launch: LaunchFlags,
    #[command(flatten)]
    flags: LoadFlags,
    #[command(flatten)]
    settings: SettingOverrides,
    #[command(flatten)]
    limits: ResourceLimits,
}

#[derive(Args)]
struct LoadFlags {
    /// What happens to the table's existing rows [default: append]
    #[arg(long, ignore_case = true)]
    mode: Option<LoadMode>,
    /// The format of the files that are read [default: by their names, or else parquet]
    #[arg(long, ignore_case = true, value_name = "FORMAT")]
    input_format: Option<model::InputFormat>,
    /// The character between the fields of CSV, or `tab` [default: whichever of , ; | and tab each file uses]
    #[arg(long, value_name = "CHAR", value_parser = model::parse_delimiter)]
    delimiter: Option<char>,
    /// Whether the first line of CSV names the columns. If not, they are the table's, in order [default: true]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true", value_parser = clap::builder::BoolishValueParser::new(), hide_possible_values = true)]
    header: Option<bool>,
    /// Make the table from the files' schema, if it is missing
    #[arg(long)]
    create: bool,
    /// Make a created table's columns required
    #[arg(long, requires = "create")]
    required: bool,
    /// Add the files where they are, instead of copying them. This sets gc.enabled=false on the table
    #[arg(long)]
    register: bool,
    /// The format of the data files that are written [default: parquet]
    #[arg(long, ignore_case = true)]
    format: Option<DataFileFormat>,
    /// Rewrite the table's files where a type cannot be changed otherwise
    #[arg(long)]
    allow_rewrite: bool,
    /// Keep watching the paths, with this pause between runs, and load each new file once, until `cancel`
    #[arg(long, value_name = "DURATION", value_parser = parse_seconds)]
    every: Option<u64>,
}

struct LoadRequest {
    destination: TableName,
    load: model::LoadOptions,
    format: DataFileFormat,
    overrides: SettingOverrides,
    every: Option<u64>,
}

impl LoadRequest {
    fn new(
        service: &Service,
        destination: &str,
        files: &[String],
        flags: LoadFlags,
        settings: SettingOverrides,
    ) -> Result<Self> {
        let format = flags.format.unwrap_or_default();
        let mut overrides = settings.resolve_paths()?;
        if overrides.in_place.is_some_and(|in_place| in_place != flags.register) {
            return Err(
                Error::new(ErrorKind::Usage, "--in-place is for migrations").hint("For a load, use --register.")
            );
        }
        overrides.in_place = flags.register.then_some(true);
        let load = model::LoadOptions {
            paths: files.iter().map(|path| location::resolve(path)).collect::<Result<_>>()?,
            input_format: flags.input_format,
            delimiter: flags.delimiter,
            header: flags.header,
            mode: flags.mode.unwrap_or_default(),
            create: flags.create,
            required: flags.required,
            allow_rewrite: flags.allow_rewrite,
            watching: flags.every.is_some(),
            ..Default::default()
        };
        overrides.clone().apply(Settings { format, ..Default::default() }).check_for_load(&load)?;
        let destination = service.table_name(destination)?;
        if !load.create && overrides.has_create_only_flags() {
            output::note(format!(
                "warning: {destination} keeps its location, format version and snapshot settings: they are for --create"
            ));
        }
        Ok(Self { destination, load, format, overrides, every: flags.every })
    }

    fn confirm(&self, service: &Service) -> Result<()> {
        service.ensure_writable(&self.destination)?;
        output::ensure_can_ask("load")?;
        let files = abbreviate_list(&self.load.paths);
        let table = &self.destination;
        if self.overrides.in_place == Some(true) {
            output::note(model::LoadOptions::REGISTER_NOTICE);
        }
        match self.load.mode {
            LoadMode::Append => output::confirm(&format!("This adds the rows of {files} to {table}."), "y"),
            LoadMode::Overwrite => {
                output::confirm(&format!("This replaces all rows of {table} by those of {files}."), &table.name)
            }
            LoadMode::OverwritePartitions => output::confirm(
                &format!(
                    "This replaces the partitions of {table} that have rows in {files}, or all of it if it is unpartitioned."
                ),
                &table.name,
            ),
        }
    }

    async fn begin(self, service: &Service, limits: ResourceLimits) -> Result<ScheduledRun> {
        service.loads().load(self.destination, self.load, self.format, self.overrides, limits, self.every).await
    }
}

impl LoadArgs {
    pub async fn run(self, service: &Service) -> Result<ExitCode> {
        if let Some(job) = &self.job {
            return self.run_job(service, job).await;
        }
        let request =
            LoadRequest::new(service, &self.destination.unwrap_or_default(), &self.files, self.flags, self.settings)?;
        if !self.yes {
            request.confirm(service)?;
        }
        let ScheduledRun { locked_run, schedule_id: watch } = request.begin(service, self.limits).await?;
        self.launch.run(service, locked_run, watch.as_deref()).await
    }

    /// A load that fails does not stop those after it.
    async fn run_job(&self, service: &Service, job: &Path) -> Result<ExitCode> {
        let requests = job_file::read(service, job)?;
        if self.launch.foreground && requests.iter().any(|request| request.every.is_some()) {
            return Err(Error::refused("this job has a load with `every`, which needs its own background process")
                .hint("Leave out --foreground."));
        }
        let mut watched = std::collections::HashSet::new();
        if let Some(again) =
            requests.iter().find(|request| request.every.is_some() && !watched.insert(&request.destination))
        {
            return Err(Error::refused(format!(
                "{}: two loads with `every` have the destination {}",
                job.display(),
                again.destination
            ))
            .hint("A table can have only one watch. Put all its paths in one [[load]]."));
        }
        requests.iter().filter(|_| !self.yes).try_for_each(|request| request.confirm(service))?;
        let mut records = Vec::new();
        let mut failed = false;
        for request in requests {
            let destination = request.destination.clone();
            let ran = async {
                let ScheduledRun { locked_run, schedule_id: watch } = request.begin(service, self.limits).await?;
                follow::launch_run(service, &self.launch, locked_run, watch.as_deref()).await
            };
            match ran.await {
                Ok(run) if self.launch.json => {
                    failed |= run.is_failed_or_cancelled();
                    records.push(service.runs().public_json(&run)?);
                }
                Ok(run) => {
                    failed |= run.is_failed_or_cancelled();
                    summary::print(service, &run, false)?;
                }
                Err(error) => {
                    failed = true;
                    let mut record = summary::refusal_json(&error);
                    record["destination"] = destination.to_string().into();
                    records.push(record);
                    output::error(&error.context(destination));
                }
            }
        }
        if self.launch.json {
            output::json(&records)?;
        }
        Ok(exit_code(failed))
    }
}
