//! One run of an [`Operation`], as the journal stores it. Its state changes only through the methods in
//! `run_transitions.rs`, and scripts see it as `run_json.rs` defines.

use std::fmt;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::{
    MigrationSummary, Operation, ResourceLimits, Settings, SourceName, SparkApplication, SparkOptions, TableName,
    ValueCheckMode, random_id,
};
use crate::error::{Error, ErrorKind, ErrorSide};

/// Displays an enum by the name that it has in JSON, so that each thing has one name.
macro_rules! display_as_json_name {
    ($($name:ty),*) => {$(
        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(serde_json::json!(self).as_str().unwrap_or_default())
            }
        }
    )*};
}

display_as_json_name!(
    RunState,
    FailureCode,
    ErrorKind,
    super::ConversionClass,
    super::FindingCategory,
    super::ObjectStatus,
    super::ResultLevel
);

/// The phase that a run is in. `run_transitions.rs` has the transitions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum RunState {
    New,
    Planning,
    PendingReview,
    Queued,
    Migrating,
    /// A verify, a compaction or an expiry is under way.
    Running,
    Succeeded,
    Failed,
    Cancelling,
    Cancelled,
}

impl RunState {
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed | Self::Cancelled)
    }

    /// Whether a run in this state has a process behind it.
    pub fn has_executor(self) -> bool {
        !self.has_ended() && self != Self::PendingReview
    }
}

/// The category of a run's failure. The names are public, in a run's JSON and in reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum FailureCode {
    SourcePermissions,
    DestinationPermissions,
    ResourceNotFound,
    SourceNotSupported,
    TableCompatibilityReport,
    ObjectCompatibilityReport,
    ObjectMigrationReport,
    DestinationChanged,
    /// A verify has found differences.
    TableDiffers,
    Interrupted,
    InternalError,
}

/// Why a run failed: a code for scripts, and a message for the operator.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunFailure {
    pub code: FailureCode,
    pub detail: String,
}

impl From<Error> for RunFailure {
    fn from(error: Error) -> Self {
        let code = match (error.kind, error.side) {
            (ErrorKind::Denied, Some(ErrorSide::Source)) => FailureCode::SourcePermissions,
            (ErrorKind::Denied, _) => FailureCode::DestinationPermissions,
            (ErrorKind::NotFound, _) => FailureCode::ResourceNotFound,
            (ErrorKind::Unsupported, Some(ErrorSide::Source)) => FailureCode::SourceNotSupported,
            (ErrorKind::Conflict, _) | (ErrorKind::Corrupt | ErrorKind::NotParquet, Some(ErrorSide::Destination)) => {
                FailureCode::DestinationChanged
            }
            (ErrorKind::Usage | ErrorKind::Refused, _) => FailureCode::TableCompatibilityReport,
            (ErrorKind::Io, _) => FailureCode::Interrupted,
            _ => FailureCode::InternalError,
        };
        Self { code, detail: error.to_string() }
    }
}

/// The counts and estimates of a run's plan.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PlanningStats {
    /// Objects looked at: all of them in a Start, the new and overwritten ones in a sync.
    pub objects_scanned: u64,
    pub objects_planned: u64,
    pub objects_blocked: u64,
    /// Migrated objects whose rows leave the table, because they were deleted or overwritten.
    pub objects_removed: u64,
    pub partition_count: u64,
    pub rows_planned: u64,
    /// Whether `rows_planned` is estimated from samples, because some objects have no row count.
    pub rows_are_estimated: bool,
    pub rows_removed: u64,
    pub bytes_planned: u64,
    pub estimated_files: u64,
    pub estimated_requests: u64,
    /// The values that the policies would set to null. `None` until the values have been checked.
    pub values_to_set_null: Option<u64>,
    /// Unchanged objects that are copied again, because of an amendment, a schema change or damage. They count as both
    /// planned and removed.
    pub objects_copied_again: u64,
    pub rows_copied_again: u64,
}

impl PlanningStats {
    /// A plan reads no rows, so it cannot tell into how many partitions `--partition-by` will split them.
    pub fn files_in_words(&self, settings: &Settings) -> String {
        let files = super::text::pluralize(self.estimated_files, "file");
        if settings.partition_by.is_empty() { files } else { format!("{files} or more") }
    }

    /// The planned rows in words, marked if they are an estimate.
    pub fn rows_in_words(&self) -> String {
        format!(
            "{}{}",
            if self.rows_are_estimated { "about " } else { "" },
            super::text::pluralize(self.rows_planned, "row")
        )
    }

    /// The rows that the table gains and loses, without those that are only copied again.
    pub fn rows_added_and_removed(&self) -> (u64, u64) {
        (
            self.rows_planned.saturating_sub(self.rows_copied_again),
            self.rows_removed.saturating_sub(self.rows_copied_again),
        )
    }
}

/// The progress counters of a run's copy.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct MigrationStats {
    /// Objects whose rows are committed.
    pub objects_migrated: u64,
    pub objects_failed_migration: u64,
    pub objects_pending_migration: u64,
    pub objects_skipped: u64,
    pub rows_migrated: u64,
    /// Planned rows that have been rewritten, whether committed yet or not.
    pub rows_rewritten: u64,
    pub values_set_null: u64,
    pub bytes_read: u64,
    pub bytes_written: u64,
    pub snapshots_committed: u64,
}

/// A timestamped line in a run's history.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunEvent {
    pub at: DateTime<Utc>,
    pub message: String,
}

/// One execution of an [`Operation`]: its inputs, its state and its progress.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Run {
    #[serde(rename = "migrationId")]
    pub id: String,
    #[serde(flatten)]
    pub operation: Operation,
    pub state: RunState,
    pub source: SourceName,
    /// `None` for a run of type `plan`.
    pub destination: Option<TableName>,
    pub has_valid_plan: bool,
    pub executor_pid: Option<u32>,
    /// The run's batch, for as long as a batch executor owns the run.
    pub batch_id: Option<String>,
    pub peak_memory_bytes: u64,
    pub failure_reason: Option<RunFailure>,
    pub planning_stats: PlanningStats,
    pub migration_stats: MigrationStats,
    pub schema_changes: Vec<String>,
    pub settings: Settings,
    pub limits: ResourceLimits,
    /// `None` if the work is done on this machine.
    pub spark: Option<SparkOptions>,
    pub spark_application: Option<SparkApplication>,
    /// Whether the operator asked to review the plan.
    pub review: bool,
    /// Why the plan needs a review even if the operator did not ask for one.
    pub review_reason: Option<String>,
    /// Counts changes to the plan, so that an approval is for the plan that was shown.
    pub revision: u32,
    pub approved: bool,
    /// Whether this Start got as far as creating its table.
    pub made_table: bool,
    pub discard_foreign: bool,
    #[serde(default)]
    pub value_check: ValueCheckMode,
    /// While the values are being checked: the percentage that is done.
    #[serde(default)]
    pub value_check_percent: Option<u8>,
    /// Whether a sync that finds nothing to do ends at once, although a review was asked for.
    #[serde(default)]
    pub skips_empty_review: bool,
    /// How much of a verify is done, from 0 to 1.
    #[serde(default)]
    pub verify_progress: f64,
    pub paused: bool,
    /// A message that says why the run is waiting, and how the wait will end.
    pub waiting: Option<String>,
    /// Problems that the operator should know about, but that did not fail the run.
    pub warnings: Vec<String>,
    /// The most recent events, oldest first.
    pub events: Vec<RunEvent>,
    /// Set on a table's last run when its migration is brought to an end on this machine.
    pub closed_by: Option<FinalAction>,
    #[serde(default)]
    pub closed_at: Option<DateTime<Utc>>,
    /// The AWS profile and region that it was planned with, if it reaches AWS.
    pub aws_context: Option<String>,
    pub user: String,
    pub created_at: DateTime<Utc>,
    pub copy_started_at: Option<DateTime<Utc>>,
    pub ended_at: Option<DateTime<Utc>>,
    /// Set on a run that is known from its table's properties, and not from this machine's journal.
    #[serde(skip)]
    pub summary: Option<std::sync::Arc<MigrationSummary>>,
}

/// The action that ended a migration.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum FinalAction {
    Complete,
    Delete,
    #[serde(rename = "cutover")]
    CutOver,
}

/// The measured speed of a run's copy, and the estimated time left.
#[derive(Clone, Copy, Debug)]
pub struct CopyRate {
    /// Source bytes per second, averaged since the copy began.
    pub bytes_per_second: u64,
    pub seconds_left: Option<u64>,
}

impl Run {
    pub const LOAD_IN_DOUBT: &str = "`hiberg status` asks the table whether the load was committed.";

    pub fn new(operation: Operation, source: SourceName, destination: Option<TableName>, settings: Settings) -> Self {
        Self {
            id: random_id(12),
            operation,
            state: RunState::New,
            source,
            destination,
            has_valid_plan: false,
            executor_pid: None,
            batch_id: None,
            peak_memory_bytes: 0,
            failure_reason: None,
            planning_stats: Default::default(),
            migration_stats: Default::default(),
            schema_changes: Vec::new(),
            settings,
            limits: ResourceLimits::default(),
            spark: None,
            spark_application: None,
            review: false,
            review_reason: None,
            revision: 0,
            approved: false,
            made_table: false,
            discard_foreign: false,
            value_check: ValueCheckMode::Off,
            value_check_percent: None,
            skips_empty_review: false,
            verify_progress: 0.0,
            paused: false,
            waiting: None,
            warnings: Vec::new(),
            events: Vec::new(),
            closed_by: None,
            closed_at: None,
            aws_context: None,
            user: operator(),
            created_at: Utc::now(),
            copy_started_at: None,
            ended_at: None,
            summary: None,
        }
    }

    /// The run's key in the journal: its destination, or its source if it is only a plan.
    pub fn subject(&self) -> String {
        self.destination.as_ref().map_or_else(|| self.source.to_string(), TableName::to_string)
    }

    /// The Iceberg table's current name, which after a cut-over is its source's.
    pub fn table_name(&self) -> Option<&TableName> {
        match (&self.source, self.closed_by) {
            (SourceName::Table(source), Some(FinalAction::CutOver)) => Some(source),
            _ => self.destination.as_ref(),
        }
    }

    /// Whether this is a Start that found its source to be of a kind that cannot be migrated.
    pub fn has_unsupported_source(&self) -> bool {
        self.operation == Operation::Start
            && !self.made_table
            && self.failure_reason.as_ref().is_some_and(|failure| failure.code == FailureCode::SourceNotSupported)
    }

    /// The catalogs whose logins the run needs. Folders in S3 are read with the login of `glue`.
    pub fn catalogs_with_logins(&self) -> Vec<&str> {
        let source = match &self.source {
            SourceName::Table(table) => Some(table.catalog.as_str()),
            SourceName::Folder(uri) => uri.starts_with("s3:").then_some("glue"),
        };
        source
            .into_iter()
            .chain(self.destination.iter().map(|name| name.catalog.as_str()))
            .filter(|catalog| *catalog != "local")
            .collect()
    }

    /// Whether the run is known only from its table's properties, so that this machine cannot control it.
    pub fn is_remote(&self) -> bool {
        self.summary.is_some()
    }

    /// When the table was last known to have all of its source's changes.
    pub fn synced_at(&self) -> Option<DateTime<Utc>> {
        match &self.summary {
            Some(summary) => summary.last_run.as_ref()?.synced_at,
            None => (self.state == RunState::Succeeded).then_some(self.created_at),
        }
    }

    /// Describes where the run executes on Spark: the master and, once there is one, the application.
    pub fn spark_description(&self) -> Option<String> {
        let master = &self.spark.as_ref()?.master;
        Some(match &self.spark_application {
            Some(application) => format!("{master}, {application}"),
            None => master.clone(),
        })
    }

    pub fn note(&mut self, message: impl Into<String>) {
        const KEPT: usize = 20;
        self.events.push(RunEvent { at: Utc::now(), message: message.into() });
        self.events.drain(..self.events.len().saturating_sub(KEPT));
    }

    /// Whether a person approves its plan before anything is copied.
    pub fn is_reviewed(&self) -> bool {
        self.review || self.review_reason.is_some()
    }

    /// Whether it is a load that failed at a point where its commit may have been sent.
    pub fn is_load_in_doubt(&self) -> bool {
        let code = self.failure_reason.as_ref().map(|failure| failure.code);
        self.operation.is_load() && self.approved && code.is_some_and(|code| code != FailureCode::ObjectMigrationReport)
    }

    /// Whether the run shows that its source has a migration: one that is being planned, or whose table exists.
    pub fn has_migration(&self) -> bool {
        self.closed_by != Some(FinalAction::Delete)
            && (self.made_table || self.operation == Operation::Sync || !self.state.has_ended())
    }

    /// Whether the run ended without doing what was asked.
    pub fn is_failed_or_cancelled(&self) -> bool {
        matches!(self.state, RunState::Failed | RunState::Cancelled)
    }

    /// Whether the run waits for review or has failed, so that the operator must act. A plan-only run, a verify
    /// and maintenance never do.
    pub fn needs_attention(&self) -> bool {
        self.destination.is_some()
            && !self.operation.is_check_or_maintenance()
            && matches!(self.state, RunState::PendingReview | RunState::Failed)
    }

    /// `None` until the copy has begun.
    pub fn copy_rate(&self) -> Option<CopyRate> {
        let elapsed = (self.ended_at.unwrap_or_else(Utc::now) - self.copy_started_at?).as_seconds_f64().max(0.1);
        let done = self.progress();
        Some(CopyRate {
            bytes_per_second: (self.planning_stats.bytes_planned as f64 * done / elapsed) as u64,
            seconds_left: (done > 0.0).then(|| (elapsed * (1.0 - done) / done).ceil() as u64),
        })
    }

    /// How much of the planned rewriting is done, from 0 to 1.
    pub fn progress(&self) -> f64 {
        match (self.state, self.planning_stats.rows_planned) {
            (RunState::Succeeded, _) => 1.0,
            _ if self.operation.is_verify() => self.verify_progress,
            (_, 0) => 0.0,
            (_, planned) => (self.migration_stats.rows_rewritten as f64 / planned as f64).min(1.0),
        }
    }
}

/// The login name of the user who runs this process. Under `sudo`, it is the invoking user.
pub fn operator() -> String {
    let named = ["SUDO_USER", "USER", "LOGNAME"].iter().find_map(|name| std::env::var(name).ok());
    // SAFETY: getuid has no preconditions and cannot fail.
    named.unwrap_or_else(|| format!("uid {}", unsafe { libc::getuid() }))
}
