//! Records the outcomes of a run's objects in the journal, both for each object and in the run's statistics.

use super::Execution;
use crate::error::Result;
use crate::journal::{CacheKind, IgnoredFile, ObjectOutcome, OutcomeUpdate};
use crate::model::text::pluralize;
use crate::model::{MigrationStats, ObjectMeta, ObjectStatus, Run, UnitResult};

/// The outcomes of the objects that `results` copied, and their total row count.
fn migrated<'a>(results: impl Iterator<Item = &'a UnitResult>) -> (Vec<OutcomeUpdate<'a>>, u64) {
    let mut outcomes = Vec::new();
    let mut rows = 0;
    for result in results {
        for input in &result.record.inputs[result.kept..] {
            let outcome = ObjectOutcome::migrated(input.values_set_null, input.lost_columns.clone());
            outcomes.push(OutcomeUpdate {
                partition: result.record.partition_of(input),
                uri: &input.object.uri,
                outcome,
            });
            rows += input.rows;
        }
    }
    (outcomes, rows)
}

fn count_outcomes(stats: &mut MigrationStats, outcomes: &[OutcomeUpdate<'_>], rows: u64) {
    stats.rows_migrated += rows;
    for OutcomeUpdate { outcome, .. } in outcomes {
        stats.objects_pending_migration = stats.objects_pending_migration.saturating_sub(1);
        stats.values_set_null += outcome.values_set_null;
        *match outcome.status {
            ObjectStatus::Migrated => &mut stats.objects_migrated,
            ObjectStatus::Skipped => &mut stats.objects_skipped,
            _ => &mut stats.objects_failed_migration,
        } += 1;
    }
}

impl Execution {
    /// The run as the journal will have it once it has committed `results` and succeeded.
    pub(super) fn as_succeeded_with<'a>(&self, results: impl Iterator<Item = &'a UnitResult>) -> Result<Run> {
        let mut run = self.as_succeeded()?;
        let (outcomes, rows) = migrated(results);
        count_outcomes(&mut run.migration_stats, &outcomes, rows);
        run.migration_stats.snapshots_committed += 1;
        Ok(run)
    }

    pub(super) fn record_commit<'a>(
        &self,
        results: impl Iterator<Item = &'a UnitResult>,
        snapshot_id: i64,
        new_files: usize,
    ) -> Result<()> {
        let (outcomes, rows) = migrated(results);
        let committed = |run: &mut Run| {
            count_outcomes(&mut run.migration_stats, &outcomes, rows);
            run.migration_stats.snapshots_committed += 1;
            run.note(format!("committed snapshot {snapshot_id} with {}", pluralize(new_files as u64, "new file")));
            Ok(())
        };
        self.session.journal.update(&self.id, committed)?;
        if outcomes.is_empty() { Ok(()) } else { self.session.journal.add_outcomes(&self.id, outcomes) }
    }

    /// Marks objects that have no rows as migrated, and caches them so that later syncs do not read them again.
    pub(super) fn record_empty(&self, owner: &str, partition: &str, empty: &[ObjectMeta]) -> Result<()> {
        let ignored = empty.iter().map(|object| (&object.uri, IgnoredFile { etag: object.etag.clone(), damage: None }));
        self.session.journal.cache(owner, CacheKind::Ignored, ignored)?;
        let migrated = empty.iter().map(|object| OutcomeUpdate {
            partition,
            uri: &object.uri,
            outcome: ObjectOutcome::migrated(0, Vec::new()),
        });
        self.record_outcomes(migrated.collect(), 0)
    }

    /// `rows` is the total row count of the migrated objects.
    pub(super) fn record_outcomes(&self, outcomes: Vec<OutcomeUpdate<'_>>, rows: u64) -> Result<()> {
        if outcomes.is_empty() {
            return Ok(());
        }
        self.session.journal.update(&self.id, |run| {
            count_outcomes(&mut run.migration_stats, &outcomes, rows);
            Ok(())
        })?;
        self.session.journal.add_outcomes(&self.id, outcomes)
    }
}
