//! Receives finished units and commits them in batches. A unit is never split across commits.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use futures::TryStreamExt;
use tokio::sync::mpsc;
use tokio::time::Instant;

use super::{Execution, WriterFence, summary};
use crate::error::{Error, ErrorKind, Result};
use crate::hive::SourcePartition;
use crate::journal::{CacheKind, IgnoredFile, ObjectOutcome, OutcomeUpdate};
use crate::model::text::{abbreviate_list, pluralize};
use crate::model::{BadObjects, ObjectMeta, ObjectStatus, Operation, Run, UnitObject, UnitResult, partition_name};
use crate::plan::SourceScan;
use crate::provenance::{MigratedFiles, compare_all};
use crate::table::NewSnapshot;

/// A batch is committed early once it has this many files or objects, which bounds its memory use.
const BATCH_FILES: usize = 5_000;
const BATCH_OBJECTS: usize = 100_000;

/// The interval grows to a hundredth of the copy's time so far, up to 15 minutes. A copy of five days then makes under 1,000 snapshots instead of 28,800, whose metadata Glue's REST endpoint would refuse.
fn commit_interval(configured: Duration, elapsed: Duration) -> Duration {
    configured.max((elapsed / 100).min(Duration::from_secs(15 * 60)))
}

/// The replacement of some files of one or several partitions by new units. It is committed in one snapshot, since readers would
/// otherwise see missing or duplicate rows.
pub struct PartitionOverwrite {
    /// The first of its partitions, which no other overwrite has.
    pub partition: String,
    pub units: usize,
    /// The planned row count of the new units.
    pub rows: u64,
    pub replaced: Vec<String>,
    /// For each partition that loses rows, the digest of the listing on which that was planned. It is empty if the
    /// overwrite only merges small units.
    pub listing_digests: Vec<(String, u64)>,
    /// The URIs of the unchanged objects that are copied again.
    pub copied_again: BTreeSet<String>,
    /// Each partition's new objects that have no rows. Such an object may have overwritten one that had rows, so they
    /// count as migrated only once the overwrite is committed.
    pub empty: Vec<(String, Vec<ObjectMeta>)>,
}

/// A finished unit, and the overwrite that it is part of, if any.
pub struct TaskResult {
    /// `None` for an overwrite that only removes files.
    pub result: Option<UnitResult>,
    pub overwrite: Option<Arc<PartitionOverwrite>>,
}

/// How a run's copy ended.
#[derive(Default)]
pub struct CopySummary {
    pub cancelled: bool,
    /// Whether the copy wrote files that were not committed.
    pub has_orphan_files: bool,
    pub first_failure: Option<Error>,
}

/// Finished units that must be committed together.
type CommitGroup = (Vec<UnitResult>, Option<Arc<PartitionOverwrite>>);

/// Collects a run's [`TaskResult`]s, commits them under its writer fence, and records the outcomes in the journal.
pub struct Committer<'a> {
    execution: &'a Execution,
    run: &'a Run,
    fence: &'a mut WriterFence,
    migrated: &'a MigratedFiles,
    source_keys: Vec<String>,
    /// By partition, the finished units of overwrites that are still waiting for other units.
    incomplete: HashMap<String, Vec<UnitResult>>,
    ready: Vec<CommitGroup>,
    files_ready: usize,
    objects_ready: usize,
    /// How many more planned rows may be skipped before the table would lose half of its rows without a review.
    rows_to_spare: u64,
    /// The partitions whose overwrites were abandoned because an object failed.
    deferred_partitions: Vec<String>,
    skipped: u64,
    first_skipped: Option<Error>,
    summary: CopySummary,
}

impl<'a> Committer<'a> {
    pub fn new(
        execution: &'a Execution,
        run: &'a Run,
        fence: &'a mut WriterFence,
        migrated: &'a MigratedFiles,
        scan: &SourceScan,
    ) -> Self {
        let planned = &run.planning_stats;
        let peak_rows = scan.base.as_ref().map_or(0, |base| base.peak_rows);
        let min_rows = migrated.rows().max(peak_rows).div_ceil(2) + planned.rows_removed;
        let rows_to_spare = if run.is_reviewed() {
            u64::MAX
        } else {
            (migrated.rows() + planned.rows_planned).saturating_sub(min_rows)
        };
        Self {
            execution,
            run,
            fence,
            migrated,
            source_keys: scan.declared.key_names(),
            rows_to_spare,
            incomplete: HashMap::new(),
            ready: Vec::new(),
            files_ready: 0,
            objects_ready: 0,
            deferred_partitions: Vec::new(),
            skipped: 0,
            first_skipped: None,
            summary: CopySummary::default(),
        }
    }

    /// Commits results until the channel closes, a task fails or the run is cancelled. In each case, the units that
    /// have finished by then are committed.
    pub async fn run(mut self, mut finished: mpsc::Receiver<Result<TaskResult>>) -> Result<CopySummary> {
        let interval = Duration::from_secs(self.execution.session.config.commit_interval_seconds.min(86_400));
        let began = Instant::now();
        let mut due = began + interval;
        let outcome = loop {
            tokio::select! {
                biased;
                () = self.execution.monitor.cancelled.cancelled() => {
                    self.summary.cancelled = true;
                    break Ok(());
                }
                next = finished.recv() => match next {
                    Some(Ok(finished)) => self.add_result(finished)?,
                    Some(Err(error)) => break Err(error),
                    None => break Ok(()),
                },
                () = tokio::time::sleep_until(due), if !self.ready.is_empty() => {}
            }
            // Drain the channel first, so that units which finished during a slow commit go into one batch.
            let is_due = Instant::now() >= due && finished.is_empty();
            if is_due || self.files_ready >= BATCH_FILES || self.objects_ready >= BATCH_OBJECTS {
                self.commit(false).await?;
                due = Instant::now() + commit_interval(interval, began.elapsed());
            }
        };
        finished.close();
        while let Ok(next) = finished.try_recv() {
            if let Ok(result) = next {
                self.add_result(result)?;
            }
        }
        // A new table whose rows all arrive in one commit has nothing to clean up, so that commit can release it too.
        let is_clean = outcome.is_ok()
            && !self.summary.cancelled
            && self.summary.first_failure.is_none()
            && self.run.spark.is_none();
        let is_only_commit =
            self.run.operation == Operation::Start && self.fence.table.metadata().snapshots().len() == 0;
        let committed = self.commit(is_clean && is_only_commit).await;
        outcome.and(committed).and(self.warn_about_omissions()).map(|()| self.summary)
    }

    fn warn_about_omissions(&self) -> Result<()> {
        let skipped = self.first_skipped.as_ref().map(|error| {
            format!("{} skipped in the copy, such as {}", pluralize(self.skipped, "object"), error.message)
        });
        let deferred = (!self.deferred_partitions.is_empty()).then(|| {
            let names = abbreviate_list(&self.deferred_partitions);
            format!("left for the next sync, because a failed object blocks the partition's overwrite: {names}")
        });
        skipped.into_iter().chain(deferred).try_for_each(|warning| self.execution.warn(warning))
    }

    /// An object that is copied again is never skipped, since the table may hold the only good copy of its rows.
    fn is_skipped(
        &self,
        (UnitObject { object, .. }, error): &(UnitObject, Error),
        overwrite: Option<&PartitionOverwrite>,
    ) -> bool {
        error.kind.is_bad_object()
            && self.run.settings.bad_objects == BadObjects::Skip
            && overwrite.is_none_or(|overwrite| !overwrite.copied_again.contains(&object.uri))
    }

    fn add_result(&mut self, TaskResult { result, overwrite }: TaskResult) -> Result<()> {
        if let Some(result) = &result {
            self.record_failures(result, overwrite.as_deref())?;
        }
        let mut units = Vec::from_iter(result);
        if let Some(overwrite) = &overwrite {
            units.extend(self.incomplete.remove(&overwrite.partition).unwrap_or_default());
            if units.len() < overwrite.units {
                self.incomplete.insert(overwrite.partition.clone(), units);
                return Ok(());
            }
            // Keep the partition's old rows until all of its new rows can replace them.
            if !overwrite.listing_digests.is_empty()
                && units
                    .iter()
                    .flat_map(|unit| &unit.failures)
                    .any(|failure| !self.is_skipped(failure, Some(overwrite)))
            {
                self.deferred_partitions
                    .extend(overwrite.listing_digests.iter().map(|(name, _)| partition_name::shown(name).into()));
                self.summary.has_orphan_files = true;
                return Ok(());
            }
            // Rows are missing if objects were skipped, or if the plan's count was an estimate.
            let skipped_rows =
                overwrite.rows.saturating_sub(units.iter().flat_map(|unit| &unit.files).map(|file| file.rows).sum());
            if !overwrite.listing_digests.is_empty() && skipped_rows > self.rows_to_spare {
                let name = partition_name::shown(&overwrite.partition);
                let message = format!(
                    "{name} was left as it is: its objects gave fewer rows than planned, and the table would lose half of its rows"
                );
                let error = Error::refused(message)
                    .hint("Repair any that were skipped, or accept the loss with `hiberg sync --review`.");
                self.summary.first_failure.get_or_insert(error);
                self.summary.has_orphan_files = true;
                return Ok(());
            }
            self.rows_to_spare = self.rows_to_spare.saturating_sub(skipped_rows);
        }
        self.files_ready += units.iter().map(|unit| unit.files.len()).sum::<usize>();
        self.objects_ready += units.iter().map(|unit| unit.record.inputs.len()).sum::<usize>();
        self.ready.push((units, overwrite));
        Ok(())
    }

    fn record_failures(&mut self, result: &UnitResult, overwrite: Option<&PartitionOverwrite>) -> Result<()> {
        let mut outcomes = Vec::new();
        for failure @ (UnitObject { object, partition, .. }, error) in &result.failures {
            let status = if self.is_skipped(failure, overwrite) { ObjectStatus::Skipped } else { ObjectStatus::Failed };
            if status == ObjectStatus::Failed {
                self.summary.first_failure.get_or_insert_with(|| error.clone());
            } else {
                self.skipped += 1;
                self.first_skipped.get_or_insert_with(|| error.clone());
            }
            if status == ObjectStatus::Skipped && error.kind != ErrorKind::Archived {
                let ignored = IgnoredFile { etag: object.etag.clone(), damage: Some(error.clone()) };
                self.execution.session.journal.cache(
                    &self.migrated.owner,
                    CacheKind::Ignored,
                    [(&object.uri, ignored)],
                )?;
            }
            let outcome = ObjectOutcome::not_migrated(status, error);
            outcomes.push(OutcomeUpdate { partition, uri: &object.uri, outcome });
        }
        self.execution.record_outcomes(outcomes, 0)
    }

    async fn commit(&mut self, releases: bool) -> Result<()> {
        let mut groups = std::mem::take(&mut self.ready);
        self.files_ready = 0;
        self.objects_ready = 0;
        self.drop_stale_overwrites(&mut groups).await?;
        let overwrites = || groups.iter().filter_map(|(_, overwrite)| overwrite.as_ref());
        let results = || groups.iter().flat_map(|(units, _)| units);
        let snapshot = NewSnapshot {
            added: results().flat_map(|result| result.files.iter().cloned()).collect(),
            removed: overwrites().flat_map(|overwrite| overwrite.replaced.iter().cloned()).collect(),
            same_rows: results().all(|result| result.kept == result.record.inputs.len())
                && overwrites().all(|overwrite| overwrite.listing_digests.is_empty()),
            ..Default::default()
        };
        if snapshot.added.is_empty() && snapshot.removed.is_empty() {
            return Ok(());
        }
        let files = snapshot.added.len();
        let operation = self.run.operation.to_string();
        let id = if releases {
            let run = self.execution.as_succeeded_with(results())?;
            let properties = summary::run_property(&self.execution.session, &run, Some(&self.fence.table))?;
            self.fence.commit_and_release(&operation, snapshot, properties).await?
        } else {
            self.fence.commit_snapshot(&operation, snapshot, Vec::new()).await?
        };
        self.migrated.cache_written(results())?;
        overwrites()
            .flat_map(|overwrite| &overwrite.empty)
            .try_for_each(|(name, empty)| self.execution.record_empty(&self.migrated.owner, name, empty))?;
        self.execution.record_commit(results(), id, files)
    }

    /// Lists the source again for the partitions that lose rows, and drops the overwrites whose listing has changed.
    /// Those may have been planned while a job was overwriting the partition.
    async fn drop_stale_overwrites(&mut self, groups: &mut Vec<CommitGroup>) -> Result<()> {
        let overwrites = groups.iter().filter_map(|(_, overwrite)| overwrite.as_ref());
        let planned =
            overwrites.flat_map(|overwrite| overwrite.listing_digests.iter().cloned()).collect::<HashMap<_, _>>();
        if planned.is_empty() {
            return Ok(());
        }
        let source =
            self.execution.session.source(&self.run.source, &self.run.settings, Some(&self.source_keys)).await?;
        let found =
            source.discover().await?.partitions.into_iter().filter(|partition| planned.contains_key(&partition.name));
        let mut found = found.map(|partition| (partition.name.clone(), partition)).collect::<HashMap<_, _>>();
        let partitions = planned
            .keys()
            .map(|name| found.remove(name).unwrap_or_else(|| SourcePartition::gone(name.clone())))
            .collect();
        let listed = compare_all(source, partitions, Vec::new(), None, self.run.settings.source_deletes, None);
        let changed =
            listed.try_filter_map(async |now| Ok((planned.get(&now.name) != Some(&now.digest)).then_some(now.name)));
        let changed = changed.try_collect::<BTreeSet<_>>().await?;
        if changed.is_empty() {
            return Ok(());
        }
        groups.retain(|(_, overwrite)| {
            overwrite
                .as_ref()
                .is_none_or(|overwrite| overwrite.listing_digests.iter().all(|(name, _)| !changed.contains(name)))
        });
        self.summary.has_orphan_files = true;
        let names = changed.iter().map(|name| partition_name::shown(name)).collect::<Vec<_>>();
        self.execution.warn(format!(
            "left for the next sync, because the source changed after the plan: {}",
            abbreviate_list(&names)
        ))
    }
}

#[test]
fn a_copy_of_five_days_makes_under_a_thousand_snapshots() {
    let configured = Duration::from_secs(15);
    let commits = std::iter::successors(Some(configured), |&at| Some(at + commit_interval(configured, at)));
    assert!(commits.take_while(|at| at.as_secs() < 5 * 86_400).count() < 1_000);
    assert_eq!(commit_interval(configured, Duration::from_secs(20 * 60)), configured);
}
