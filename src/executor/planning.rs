//! A run's planning phase: scans the source, builds the plan, and decides whether the copy may begin.

use std::sync::Arc;

use super::{Execution, RunOutcome, Session, WriterFence};
use crate::error::{Error, ErrorKind, Result};
use crate::format::ParquetFormat;
use crate::format::parquet::FooterReader;
use crate::hive::SourceTable;
use crate::model::text::shell_word;
use crate::model::{
    ObjectMeta, Operation, Run, RunFailure, RunState, SettingOverrides, Settings, TableName, ValueCheckMode,
};
use crate::plan::{
    BaseTableState, FixAction, MigrationPlan, RecopyTest, SourceScan, SourceScanner, build_plan, examine_destination,
    finer_values_in_files, fixes_for,
};
use crate::provenance::{EarlierSettings, MigratedFiles, Migration};
use crate::schema::{AmendedSchema, ConversionContext};
use crate::store::{Store, possible_table_locations};
use crate::table::{CreateConstraints, Table};

const SCHEMA_GROUPS_SAMPLED: usize = 32;

/// How a run's planning ends.
pub(super) enum PlanningOutcome {
    Stopped(RunOutcome),
    /// The copy may begin, and the run is queued for it.
    Approved(Box<(Run, SourceScan, MigrationPlan)>),
}

pub fn stored_scan(session: &Session, run: &Run) -> Result<SourceScan> {
    SourceScan::stored(&session.journal, run)?.ok_or_else(|| {
        Error::new(ErrorKind::NotFound, format!("run {} has no plan in the journal", run.id)).hint("Plan again.")
    })
}

pub fn record_plan(run: &mut Run, plan: &MigrationPlan) {
    run.has_valid_plan = plan.failure.is_none();
    run.planning_stats = plan.stats.clone();
    run.migration_stats.objects_pending_migration = plan.stats.objects_planned;
    run.migration_stats.objects_skipped = plan.objects_skipped;
    run.schema_changes = plan.schema_changes.iter().map(|change| change.description.clone()).collect();
    run.review_reason = plan.review_reason.clone();
    run.warnings = plan.warnings();
    run.revision += 1;
}

/// Adds to the failure of a blocked sync the amendment that clears its first blocker with the least loss.
fn with_amendment(failure: &RunFailure, run: &Run, scan: &SourceScan, plan: &MigrationPlan) -> RunFailure {
    let blockers = plan.grouped_findings().into_iter().map(|(finding, _)| finding).filter(|finding| finding.blocks());
    let command = blockers.take(1).flat_map(|finding| fixes_for(scan, plan, finding)).find_map(|fix| {
        let FixAction::Apply(settings) = &fix.action else { return None };
        let words = [run.subject()].into_iter().chain(SettingOverrides::between(&run.settings, settings).flags());
        let words = words.map(|word| shell_word(&word).into_owned()).collect::<Vec<_>>();
        Some(format!(" `hiberg amend {}` clears this, and {}.", words.join(" "), fix.loss))
    });
    RunFailure { code: failure.code, detail: format!("{}{}", failure.detail, command.unwrap_or_default()) }
}

impl Execution {
    pub(super) async fn plan(&self, run: &Run) -> Result<PlanningOutcome> {
        let (mut scan, mut plan) = match (&run.destination, run.operation.load()) {
            _ if run.value_check == ValueCheckMode::OnStoredScan => {
                let scan = stored_scan(&self.session, run)?;
                let plan = build_plan(&scan, &run.settings);
                (scan, plan)
            }
            (Some(destination), Some(load)) => self.plan_load(run, destination, load).await?,
            (Some(destination), None) if run.operation == Operation::Sync => self.plan_sync(run, destination).await?,
            _ => self.plan_start(run).await?,
        };
        let checks_values = match run.value_check {
            ValueCheckMode::Off => false,
            ValueCheckMode::IfCheap => plan.is_check_cheap(),
            ValueCheckMode::On | ValueCheckMode::OnStoredScan => plan.has_unchecked_values(),
        };
        if checks_values {
            scan.value_check = Some(self.check_values(run, &scan, &plan).await?.into());
            plan = build_plan(&scan, &run.settings);
        }
        let is_idle = run.operation.load().is_some_and(|load| load.watching)
            && plan.stats.rows_planned + plan.stats.objects_blocked == 0;
        self.session.journal.save_scan(&self.id, &scan)?;
        let is_idle = is_idle || run.skips_empty_review && self.has_nothing_to_do(run, &plan).await?;
        let outcome = match (&plan.failure, &run.operation) {
            // There is nothing to commit, and a watch may have no schema to create a table from.
            _ if is_idle => Some(RunOutcome::Succeeded),
            // A Start's settings can be changed in review, so a blocker does not fail the run.
            (_, Operation::Start) if run.review => Some(RunOutcome::Review),
            (Some(failure), Operation::Sync) => Some(RunOutcome::Failed(with_amendment(failure, run, &scan, &plan))),
            (Some(failure), _) => Some(RunOutcome::Failed(failure.clone())),
            (None, Operation::Plan) => Some(RunOutcome::Succeeded),
            (None, _) => (run.review || plan.review_reason.is_some()).then_some(RunOutcome::Review),
        };
        self.monitor.end_planning();
        let stats = &plan.stats;
        tracing::info!(
            scanned = stats.objects_scanned,
            planned = stats.objects_planned,
            blocked = stats.objects_blocked,
            bytes = stats.bytes_planned,
            "plan built"
        );
        let run = self.session.journal.update(&self.id, |run| {
            record_plan(run, &plan);
            run.approved = outcome.is_none();
            if run.approved {
                run.enter(RunState::Queued);
            }
            Ok(())
        })?;
        Ok(outcome.map_or_else(|| PlanningOutcome::Approved((run, scan, plan).into()), PlanningOutcome::Stopped))
    }

    /// Whether approving this sync would change nothing, not even by cleaning up after an earlier run.
    async fn has_nothing_to_do(&self, run: &Run, plan: &MigrationPlan) -> Result<bool> {
        let is_empty = plan.stats.rows_planned + plan.stats.objects_removed == 0 && plan.schema_changes.is_empty();
        let is_plain = run.operation == Operation::Sync
            && !run.discard_foreign
            && plan.failure.is_none()
            && plan.review_reason.is_none();
        let Some(name) = run.destination.as_ref().filter(|_| is_empty && is_plain) else { return Ok(false) };
        let table = self.session.table(name).await?;
        Ok(!WriterFence::is_set_on(&table) && Migration::open(&table)?.outdated.is_none())
    }

    async fn plan_start(&self, run: &Run) -> Result<(SourceScan, MigrationPlan)> {
        let source = self.session.source(&run.source, &run.settings, None).await?;
        // A missing database or location fails the run before the footers are read. A review can still supply a location.
        let mut constraints = CreateConstraints::default();
        if let Some(name) = &run.destination {
            constraints = CreateConstraints::of(&*self.session.catalog(&name.catalog)?, name).await?;
            if !run.review {
                constraints.ensure_location(name, run.settings.location.as_deref())?;
            }
        }
        let mut scan = SourceScan { constraints, ..self.scanner(run, source.clone(), None)?.scan(None, None).await? };
        self.finish_scan(run, &source.store, &mut scan).await?;
        let plan = build_plan(&scan, &run.settings);
        Ok((scan, plan))
    }

    /// Runs the checks that need the scanned footers and the table's base state.
    pub(super) async fn finish_scan(&self, run: &Run, source: &Store, scan: &mut SourceScan) -> Result<()> {
        if !run.operation.is_load() {
            // The scan skips the footers' column bounds, so this check reads some footers again.
            let format = Arc::new(ParquetFormat(FooterReader::with_bounds().into()));
            scan.findings.extend(finer_values_in_files(scan, format, source, &self.session.journal, &self.id).await?);
            let around_roots = scan.roots.iter().flat_map(|root| possible_table_locations(root)).collect::<Vec<_>>();
            if run.settings.in_place
                && let Some(folder) = source.first_iceberg_table(around_roots).await?
            {
                let cause = format!(
                    "{} lies in the Iceberg table at {folder}, whose maintenance deletes its files",
                    run.source
                );
                return Err(Error::refused(cause).hint("Copy it instead, without --in-place."));
            }
        }
        let Some(name) = &run.destination else { return Ok(()) };
        if self.cluster.is_some() {
            // Workers read the footers, so read a byte of some objects here to learn how they are encrypted.
            for group in scan.schema_groups.iter().take(SCHEMA_GROUPS_SAMPLED) {
                let object = ObjectMeta { uri: group.counts.example.clone(), etag: String::new(), size: 1 };
                let _ = source.read(&object, 0..1).await;
            }
        }
        scan.keyed_object = source.first_keyed_object().cloned();
        examine_destination(scan, &*self.session.catalog(&name.catalog)?, name, &run.settings).await
    }

    async fn plan_sync(&self, run: &Run, destination: &TableName) -> Result<(SourceScan, MigrationPlan)> {
        let table = self.session.table(destination).await?;
        let migration = Migration::open(&table)?;
        let accept_weaker_encryption = run.settings.accept_weaker_encryption;
        if (Settings { accept_weaker_encryption, ..migration.settings.clone() }) != run.settings {
            return Err(Error::new(
                ErrorKind::Conflict,
                format!("{destination} has been amended since this run began"),
            )
            .hint("Run `hiberg sync` again."));
        }
        if !run.discard_foreign {
            migration.ensure_sole_writer(&table)?;
        }
        self.plan_sync_of(run, &table, &migration, None).await
    }

    /// Plans a sync of `table` under `migration`, which need not be stored yet. `amended` replaces the table's schema.
    pub(super) async fn plan_sync_of(
        &self,
        run: &Run,
        table: &Table,
        migration: &Migration,
        amended: Option<&AmendedSchema>,
    ) -> Result<(SourceScan, MigrationPlan)> {
        let destination = &table.name;
        let metadata = table.metadata();
        let beyond_repair = |cause: String| {
            Error::new(ErrorKind::Conflict, format!("{destination}: {cause}"))
                .hint("Keep the table with `hiberg complete --force`, or `hiberg delete` it and start again.")
        };
        let own_snapshot = Migration::latest_own_snapshot(table);
        let history_is_cut = table.lineage().last().is_some_and(|oldest| oldest.parent_snapshot_id().is_some());
        let schema = metadata.schema_by_id(migration.schema_id).filter(|_| own_snapshot.is_some() || !history_is_cut);
        let schema = schema.ok_or_else(|| {
            beyond_repair("another writer has expired the snapshot or schema that hiberg last committed".into())
        })?;
        let mut migrated = MigratedFiles::load(table, own_snapshot, self.session.journal.clone()).await?;
        migrated.outdated_below = if migration.outdated.is_some() { migration.revision } else { 0 };
        let migrated = Arc::new(migrated);
        if let Some(foreign_file) = migrated.foreign_files.first() {
            return Err(beyond_repair(format!(
                "{} is not part of any complete unit of the migration",
                foreign_file.path
            )));
        }
        let base = BaseTableState {
            own_snapshot_id: own_snapshot.map(|snapshot| snapshot.snapshot_id()),
            schema: amended.map_or(schema.clone(), |amended| amended.schema.clone().into()),
            last_column_id: amended.map_or(metadata.last_column_id(), |amended| amended.last_column_id),
            revision: migration.revision,
            overrides: migration.pinned.clone(),
            rows: migrated.rows(),
            peak_rows: migration.peak_rows.max(migrated.rows()),
            ..BaseTableState::of(table)?
        };
        let source = self.session.source(&run.source, &run.settings, Some(&migration.source_keys)).await?;
        migration.ensure_same_positions(&source.declared)?;
        let scanner = self.scanner(run, source.clone(), Some(migrated.clone()))?;
        let plan = async |context, amendments| {
            let scan = scanner.scan(context, amendments).await?;
            let mut scan = SourceScan {
                base: Some(base.clone()),
                constraints: CreateConstraints::for_existing_table(table.capabilities()),
                ..scan
            };
            self.finish_scan(run, &source.store, &mut scan).await?;
            let migration_plan = build_plan(&scan, &run.settings);
            Ok::<_, Error>((scan, migration_plan))
        };
        let (scan, migration_plan) = plan(None, None).await?;
        // Only the planned schema tells which migrated objects would get other rows. If any may, scan again for them.
        let mut units = migrated.units.values().flatten();
        let may_differ = |context: &Arc<ConversionContext>| {
            migration.outdated.is_some() || units.any(|unit| unit.is_worth_copying_again(context))
        };
        let Some(context) = migration_plan.context.clone().filter(may_differ) else {
            return Ok((scan, migration_plan));
        };
        let mut earlier = Vec::new();
        for EarlierSettings { revision, schema_id, settings } in
            migration.outdated.iter().flat_map(|outdated| &outdated.earlier)
        {
            let schema = metadata.schema_by_id(*schema_id).ok_or_else(|| {
                beyond_repair("another writer has removed its schema from before an amendment".into())
            })?;
            let context = ConversionContext::new(schema.clone(), source.declared.clone(), settings, &Operation::Sync)?;
            earlier.push(ConversionContext { revision: *revision, ..context });
        }
        let amendments = (!earlier.is_empty()).then(|| RecopyTest::new(context.clone(), earlier));
        plan(Some(context), amendments).await
    }

    pub(super) fn scanner<'a>(
        &'a self,
        run: &'a Run,
        source: Arc<SourceTable>,
        migrated: Option<Arc<MigratedFiles>>,
    ) -> Result<SourceScanner<'a>> {
        Ok(SourceScanner {
            run,
            remote: self.scan_job(run, &source)?,
            decoders: source.decoders(ParquetFormat(self.footers.clone())).into(),
            source,
            migrated,
            journal: &self.session.journal,
            scanned: self.monitor.begin_planning(),
        })
    }
}
