//! Begins a load, which the caller hands to an executor, and finds out whether a load that died has committed.

use iceberg::spec::SnapshotRef;

use super::{AuditedAction, LoadService, ScheduledRun};
use crate::error::Result;
use crate::executor::begin;
use crate::model::{DataFileFormat, LoadOptions, ResourceLimits, Run, RunState, SettingOverrides, Settings, TableName};
use crate::provenance::loaded::LoadedFiles;
use crate::provenance::mark;
use crate::table::Table;

impl LoadService<'_> {
    /// Creates a load. With `every_seconds`, the load is repeated with that pause until it is cancelled.
    pub async fn load(
        self,
        destination: TableName,
        load: LoadOptions,
        format: DataFileFormat,
        overrides: SettingOverrides,
        limits: ResourceLimits,
        every_seconds: Option<u64>,
    ) -> Result<ScheduledRun> {
        let mut action = AuditedAction::on("load", &destination);
        let flags =
            overrides.flags().into_iter().map(|flag| if flag == "--in-place" { "--register".into() } else { flag });
        action.arguments.extend(load.paths.iter().cloned().chain(load.flags()).chain(flags));
        if format != DataFileFormat::default() {
            action.arguments.extend(["--format".into(), format.to_string()]);
        }
        action.arguments.extend(every_seconds.map(|seconds| format!("--every={seconds}s")));
        let paths = load.paths.clone();
        let load = LoadOptions {
            watching: every_seconds.is_some(),
            codec_given: overrides.codec.is_some() || overrides.codec_level.is_some(),
            target_file_size_given: overrides.target_file_size.is_some(),
            ..load
        };
        let settings = overrides.apply(Settings { format, ..Default::default() });
        let work = self.service.migrations().begin_with_schedule(
            &destination,
            every_seconds,
            paths,
            begin::load(self.session, destination.clone(), load, settings, limits),
        );
        self.service.write(action.flag("--yes", true), work, |scheduled| Some(&scheduled.locked_run.run)).await
    }

    /// A load that died, or lost the catalog's reply, may still have committed. This looks for the commit in the table,
    /// and corrects the journal if it is there. Any other run is returned unchanged.
    pub async fn confirm_outcome(self, run: Run) -> Result<Run> {
        let Some(name) = run.destination.as_ref().filter(|_| run.is_load_in_doubt()) else { return Ok(run) };
        let id = &run.id;
        let journal = &self.session.journal;
        let mut snapshot = None;
        if let Some(table) = Table::load(self.session.catalog(&name.catalog)?, name).await? {
            let is_ours =
                |snapshot: &&SnapshotRef| snapshot.summary().additional_properties.get(mark::LOAD) == Some(id);
            snapshot = match table.metadata().snapshots().find(is_ours) {
                Some(snapshot) => Some(snapshot.snapshot_id()),
                None => LoadedFiles::read(&table, journal).await?.commit_of(id).map(|commit| commit.snapshot),
            };
        }
        let Some(snapshot) = snapshot else {
            // The journal is not updated, since a commit that is in flight could still take effect.
            let mut run = run;
            if let Some(failure) = &mut run.failure_reason {
                failure.detail = format!(
                    "{} The table has no commit of this load: nothing was loaded.",
                    failure.detail.replace(Run::LOAD_IN_DOUBT, "").trim_end()
                );
            }
            return Ok(run);
        };
        journal.update(id, |run| {
            let planned = &run.planning_stats;
            let stats = &mut run.migration_stats;
            stats.objects_migrated = planned.objects_planned;
            stats.objects_pending_migration = 0;
            stats.rows_migrated = planned.rows_planned;
            stats.snapshots_committed = 1;
            run.note(format!("the table shows that this load committed snapshot {snapshot}"));
            run.end(RunState::Succeeded, None);
            Ok(())
        })
    }
}
