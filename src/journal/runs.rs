//! Stores runs. A destination has at most one unfinished run, apart from loads, verifies and maintenance.

use rusqlite::{Connection, params};

use super::accounts::ACCOUNT_OF_TABLE;
use super::{FileLock, Journal, encode, execute, query_json};
use crate::error::{Error, ErrorKind, Result};
use crate::model::text::shell_word;
use crate::model::{FailureCode, Operation, Run, RunFailure, RunState};

const LATEST: &str =
    "SELECT run FROM own_runs WHERE subject = ?1 AND NOT is_check_or_maintenance ORDER BY number DESC LIMIT 1";

impl Journal {
    /// Records a new run. Returns the lock that the run's executor must hold for as long as it is alive.
    pub fn begin(&self, run: &Run) -> Result<FileLock> {
        self.latest(&run.subject())?;
        let lock = self.lock(&run.id)?;
        let is_check_or_maintenance = run.operation.is_check_or_maintenance();
        let inserted = self.write(|journal| {
            // Loads may run concurrently: their commits race like those of any other writers.
            if run.destination.is_some() && !run.operation.is_load() && !is_check_or_maintenance {
                for latest in query_json::<Run>(journal, LATEST, [run.subject()])? {
                    Self::ensure_ended(&latest)?;
                }
            }
            execute(
                journal,
                &format!("INSERT INTO runs VALUES (NULL, ?2, ?1, ?3, {ACCOUNT_OF_TABLE}, ?4)"),
                params![run.subject(), run.id, encode(run)?, is_check_or_maintenance],
            )?;
            Ok(lock)
        });
        inserted.inspect_err(|_| self.remove_lock(&run.id))
    }

    pub fn ensure_ended(run: &Run) -> Result<()> {
        let table = shell_word(&run.subject()).into_owned();
        let hint = match run.state {
            state if state.has_ended() => return Ok(()),
            RunState::PendingReview => format!("Decide it with `hiberg approve {table}` or `hiberg cancel {table}`."),
            _ => format!("Wait for it, or stop it with `hiberg cancel {table}`."),
        };
        Err(Error::refused(format!("{} has a run under way: {} is {}", run.subject(), run.id, run.state)).hint(hint))
    }

    pub fn run(&self, id: &str) -> Result<Run> {
        let run = stored(&self.lock_connection(), id)?;
        self.fail_if_executor_died(run)
    }

    pub fn latest(&self, subject: &str) -> Result<Option<Run>> {
        self.query_json(LATEST, [subject])?.pop().map(|run| self.fail_if_executor_died(run)).transpose()
    }

    /// Newest first: all runs, or those of one subject.
    pub fn runs(&self, subject: Option<&str>, limit: usize) -> Result<Vec<Run>> {
        let query = "SELECT run FROM own_runs WHERE ?1 IS NULL OR subject = ?1 ORDER BY number DESC LIMIT ?2";
        let runs = self.query_json(query, params![subject, i64::try_from(limit).unwrap_or(-1)])?;
        runs.into_iter().map(|run| self.fail_if_executor_died(run)).collect()
    }

    /// The runs of `subject` that have not ended, newest first. Only one of them can be a Start or a sync.
    pub fn unfinished(&self, subject: &str) -> Result<Vec<Run>> {
        let query = "SELECT run FROM own_runs WHERE subject = ?1 AND run ->> 'endedAt' IS NULL ORDER BY number DESC";
        let mut runs = self
            .query_json(query, [subject])?
            .into_iter()
            .map(|run| self.fail_if_executor_died(run))
            .collect::<Result<Vec<_>>>()?;
        runs.retain(|run| !run.state.has_ended());
        Ok(runs)
    }

    /// The latest `limit` runs, newest first. Each subject's latest migration run, load, and verify or maintenance are
    /// included regardless of age.
    pub fn recent_runs(&self, limit: usize) -> Result<Vec<Run>> {
        let query = "SELECT run FROM runs WHERE number IN (SELECT max(number) FROM own_runs GROUP BY subject, is_check_or_maintenance, run ->> 'type' = 'load'
            UNION SELECT number FROM (SELECT number FROM own_runs ORDER BY number DESC LIMIT ?1)) ORDER BY number DESC";
        self.query_json(query, [limit as i64])?.into_iter().map(|run| self.fail_if_executor_died(run)).collect()
    }

    /// The latest run of each subject that begins with `prefix`, in any letter case, in order of subject.
    pub fn latest_under(&self, prefix: &str) -> Result<Vec<Run>> {
        let query = "SELECT run FROM runs WHERE number IN (SELECT max(number) FROM own_runs
            WHERE lower(substr(subject, 1, length(?1))) = lower(?1) AND NOT is_check_or_maintenance GROUP BY subject) ORDER BY subject";
        self.query_json(query, [prefix])?.into_iter().map(|run| self.fail_if_executor_died(run)).collect()
    }

    /// The runs that are assigned to `batch`, oldest first.
    pub fn runs_of_batch(&self, batch: &str) -> Result<Vec<Run>> {
        self.query_json("SELECT run FROM runs WHERE run ->> 'batchId' = ?1 ORDER BY number", [batch])
    }

    /// Changes whenever another connection has written to the journal.
    pub fn data_version(&self) -> Result<i64> {
        Ok(self.lock_connection().pragma_query_value(None, "data_version", |row| row.get(0))?)
    }

    /// Changes a run atomically. If `change` fails, nothing changes.
    pub fn update(&self, id: &str, change: impl FnOnce(&mut Run) -> Result<()>) -> Result<Run> {
        let run = self.write(|journal| {
            let mut run = stored(journal, id)?;
            let subject = run.subject();
            change(&mut run)?;
            execute(journal, "UPDATE runs SET run = ?2 WHERE id = ?1", [id, &encode(&run)?])?;
            // Setting the subject rewrites its index, even if the value is the same.
            if run.subject() != subject {
                execute(journal, "UPDATE runs SET subject = ?2 WHERE id = ?1", [id, &run.subject()])?;
            }
            Ok(run)
        })?;
        if run.state.has_ended() {
            self.remove_lock(id);
        }
        Ok(run)
    }

    /// Marks the run as failed if its executor has died.
    fn fail_if_executor_died(&self, run: Run) -> Result<Run> {
        let is_orphan =
            |run: &Run| run.state.has_executor() && !self.is_locked(run.batch_id.as_ref().unwrap_or(&run.id));
        if !is_orphan(&run) {
            return Ok(run);
        }
        self.update(&run.id, |run| {
            if is_orphan(run) {
                let next_step = match run.operation {
                    Operation::Load(_) if run.approved => Run::LOAD_IN_DOUBT,
                    Operation::Load(_) => "Nothing was loaded.",
                    Operation::Plan => "Plan again.",
                    Operation::Verify { .. }
                    | Operation::Compact { .. }
                    | Operation::ExpireSnapshots { .. }
                    | Operation::RemoveOrphans { .. } => "Run the command again.",
                    Operation::Start | Operation::Sync => "Run `hiberg sync` to carry on.",
                };
                let detail = format!("the executor died: it was killed, or the machine restarted. {next_step}");
                run.end(RunState::Failed, Some(RunFailure { code: FailureCode::Interrupted, detail }));
            }
            Ok(())
        })
    }
}

fn stored(connection: &Connection, id: &str) -> Result<Run> {
    let run = query_json(connection, "SELECT run FROM runs WHERE id = ?1", [id])?.pop();
    run.ok_or_else(|| {
        Error::new(ErrorKind::NotFound, format!("this machine's journal has no run {id}"))
            .hint("`hiberg list` shows its runs.")
    })
}
