//! `hiberg doctor`.

use std::process::ExitCode;

use clap::Args;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::{exit_code, output};
use crate::error::{Error, Result};
use crate::service::Service;
use crate::service::account::{CheckStatus, DoctorCheck};
use crate::store::location;

/// Check the credentials, the permissions that a migration needs, and this machine. Exits 1 if a check fails
#[derive(Args)]
#[command(after_help = "\
With DEST, it tries the writes on an empty table named DEST_hiberg_trial, and drops that again; --read-only skips
this. The source is only read.

With --rehearse, it takes a tiny table of its own through a whole migration, cut-over and undo, and removes it again.

Examples:
  hiberg doctor --rehearse glue:scratch
  hiberg doctor glue:sales.orders glue:lake.orders")]
pub struct DoctorArgs {
    /// A Hive table or a folder
    #[arg(value_name = "SOURCE")]
    source: Option<String>,
    /// The Iceberg table that it is to become
    #[arg(value_name = "DEST", group = "place")]
    destination: Option<String>,
    /// Rehearse a migration in this Glue database
    #[arg(long, value_name = "DATABASE", group = "place", conflicts_with = "source")]
    rehearse: Option<String>,
    /// The --location that the migration will have, or a folder for the rehearsal [default: the database's]
    #[arg(long, value_name = "URI", requires = "place")]
    location: Option<String>,
    /// Do not ask before the rehearsal
    #[arg(long, short, requires = "rehearse")]
    yes: bool,
    /// Print the checks as JSON
    #[arg(long)]
    json: bool,
}

impl DoctorArgs {
    pub async fn run(self, service: &Service) -> Result<ExitCode> {
        let source = self.source.map(|typed| service.source_name(&typed)).transpose()?;
        let destination = self.destination.map(|typed| service.table_name(&typed)).transpose()?;
        let location = self.location.as_deref().map(location::resolve).transpose()?;
        service.shorten_request_deadline();
        let checks = match &self.rehearse {
            Some(database) => rehearse(service, database, location, self.yes).await?,
            None => service.access().doctor(source.as_ref(), destination.as_ref(), location).await,
        };
        if self.json {
            output::json(&checks)?;
        } else {
            let width = checks.iter().map(|check| check.check.chars().count()).max().unwrap_or(0);
            for DoctorCheck { check, status, detail, next_step } in &checks {
                output::line(format!("{status:9}{check:width$}  {detail}"));
                if let Some(step) = next_step {
                    output::line(format!("{:9}{:width$}  {step}", "", ""));
                }
            }
        }
        Ok(exit_code(checks.iter().any(|check| check.status == CheckStatus::Failed)))
    }
}

/// The checks are fit for a bug report: they name the version, and no account.
async fn rehearse(
    service: &Service,
    database: &str,
    root: Option<String>,
    is_confirmed: bool,
) -> Result<Vec<DoctorCheck>> {
    let rehearsal = service.access().plan_rehearsal(database, root).await?;
    if !is_confirmed {
        output::ensure_can_ask("a rehearsal")?;
        let question = format!(
            "This creates {}, two more tables named after it, and files in {}. Then it removes them all.",
            rehearsal.source, rehearsal.folder
        );
        output::confirm(&question, "rehearse")?;
    }
    let stop = CancellationToken::new();
    for kind in [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()] {
        let mut signals = signal(kind).map_err(|cause| Error::io("a signal handler", cause))?;
        let stop = stop.clone();
        tokio::spawn(async move { signals.recv().await.inspect(|()| stop.cancel()) });
    }
    let version = format!("{} on {} {}", env!("CARGO_PKG_VERSION"), std::env::consts::OS, std::env::consts::ARCH);
    let mut checks =
        [vec![DoctorCheck::ok("hiberg", version)], service.access().rehearse(&rehearsal, &stop).await?].concat();
    let account = regex::Regex::new(r"\b\d{12}\b").map_err(Error::internal)?;
    for text in checks.iter_mut().flat_map(|check| check.next_step.iter_mut().chain([&mut check.detail])) {
        *text = account.replace_all(text, "ACCOUNT").into_owned();
    }
    Ok(checks)
}
