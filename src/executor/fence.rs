//! The fencing token that makes one run the only writer of a table.
//!
//! Before it writes a file, a run puts its id in a table property. Each of its commits requires that token and the
//! snapshot that the run last committed. So of two runs on two machines only the later can commit, and there is no
//! lease to wait for after a crash. A token that is still set tells the next run that there may be orphan files.
//!
//! A REST catalog checks the snapshot but not the property, so a commit in flight can land after its token has been
//! replaced. The effect is as if that commit had come first. Before any file is deleted in such a catalog,
//! [`WriterFence::commit_barrier`] changes the current snapshot, which makes commits in flight fail.

use std::collections::HashMap;

use iceberg::TableUpdate;
use iceberg::spec::MAIN_BRANCH;

use super::{Session, summary};
use crate::error::{Error, ErrorKind, Result};
use crate::model::{Run, Settings, TableName};
use crate::plan::{BaseTableState, MigrationPlan};
use crate::provenance::{Migration, MigrationStatus, mark};
use crate::schema::column_changes::{declared_paths, paths_only_in, schema_paths};
use crate::schema::{ConversionContext, RULES_VERSION};
use crate::table::{ManagedMaintenance, NewSnapshot, Table, TableCommit};

const TOKEN_PROPERTY: &str = "hiberg.claim";

/// A table whose fencing token a run holds. The run makes all of its commits through this.
pub struct WriterFence {
    pub table: Table,
    pub(super) run: String,
    /// The requirements of the next commit.
    expected: TableCommit,
    /// The run whose token was still set when this run acquired the table.
    pub previous_run: Option<String>,
    /// Whether the run released the table together with a snapshot.
    pub is_released: bool,
}

fn set_properties(updates: HashMap<String, String>) -> TableUpdate {
    TableUpdate::SetProperties { updates }
}

impl WriterFence {
    fn new(table: Table, run: &str, previous_run: Option<String>, snapshot_id: Option<i64>) -> Self {
        let expected = TableCommit {
            required_properties: vec![(TOKEN_PROPERTY.into(), Some(run.into()))],
            ..TableCommit::at(table.metadata(), snapshot_id)
        };
        Self { table, run: run.into(), expected, previous_run, is_released: false }
    }

    pub fn is_set_on(table: &Table) -> bool {
        table.metadata().properties().contains_key(TOKEN_PROPERTY)
    }

    /// Creates the destination table with the run's token already set.
    pub async fn create(
        session: &Session,
        run: &Run,
        name: &TableName,
        plan: &MigrationPlan,
        context: &ConversionContext,
    ) -> Result<Self> {
        let mut migration = Migration {
            status: MigrationStatus::Migrating,
            source: run.source.clone(),
            source_keys: context.declared.key_names(),
            source_positions: context.declared.names_by_position(),
            // Once the table exists, its own schema and location are authoritative.
            settings: Settings {
                schema: None,
                location: None,
                accept_weaker_encryption: run.settings.accept_weaker_encryption || plan.weakens_encryption,
                ..run.settings.clone()
            },
            type_rules: RULES_VERSION,
            pinned: plan.overrides.clone(),
            schema_id: 0,
            spec_id: 0,
            peak_rows: 0,
            extra_columns: Some(match run.settings.schema {
                Some(_) if !context.declared.columns.is_empty() => {
                    paths_only_in(&schema_paths(&context.schema), &declared_paths(&context.declared, &context.columns))
                }
                _ => Vec::new(),
            }),
            source_roots: Vec::new(),
            revision: 0,
            amendments: Vec::new(),
            outdated: None,
        };
        let mut properties = migration.properties()?;
        properties.insert(TOKEN_PROPERTY.into(), run.id.clone());
        properties.extend(summary::run_property(session, run, None)?);
        let table = plan.create_table(session.catalog(&name.catalog)?, name, properties).await?;
        let ids = (table.metadata().current_schema_id(), table.metadata().default_partition_spec_id());
        let mut fence = Self::new(table, &run.id, None, None);
        // A catalog server may assign other ids to the schema and the partition spec.
        if ids != (migration.schema_id, migration.spec_id) {
            (migration.schema_id, migration.spec_id) = ids;
            fence.commit(vec![set_properties(migration.properties()?)]).await?;
        }
        fence.table.set_maintenance(ManagedMaintenance::during_migration(&run.settings)).await?;
        Ok(fence)
    }

    pub fn ensure_planned_on(table: &Table, base: &BaseTableState) -> Result<()> {
        let metadata = table.metadata();
        let is_open = Migration::of(table)?.is_some_and(|migration| migration.status == MigrationStatus::Migrating);
        let now = (metadata.uuid(), metadata.current_snapshot_id(), metadata.current_schema_id());
        if is_open && now == (base.table_uuid, base.current_snapshot_id, base.current_schema_id) {
            return Ok(());
        }
        Err(Error::new(
            ErrorKind::Conflict,
            format!("{} has changed, or been amended, since this run was planned", table.name),
        )
        .hint("Run `hiberg sync` to plan again."))
    }

    /// Acquires the table for a sync. The same commit rolls back the changes that the plan discards, and sets the
    /// plan's schema.
    pub async fn acquire_for_sync(
        session: &Session,
        table: Table,
        run: &Run,
        base: &BaseTableState,
        context: &ConversionContext,
        plan: &MigrationPlan,
    ) -> Result<Self> {
        let mut migration = Migration::open(&table)?;
        migration.peak_rows = if run.is_reviewed() { 0 } else { base.peak_rows };
        migration.settings.accept_weaker_encryption |= plan.weakens_encryption;
        let mut updates = match base.own_snapshot_id {
            own_snapshot if own_snapshot == base.current_snapshot_id => Vec::new(),
            Some(own_snapshot) => vec![Table::set_current_snapshot(own_snapshot)],
            None => vec![TableUpdate::RemoveSnapshotRef { ref_name: MAIN_BRANCH.into() }],
        };
        if table.metadata().default_partition_spec_id() != migration.spec_id {
            updates.push(TableUpdate::SetDefaultSpec { spec_id: migration.spec_id });
        }
        if context.schema.as_struct() != base.schema.as_struct() {
            let evolved =
                table.metadata().clone().into_builder(None).add_current_schema((*context.schema).clone())?.build()?;
            migration.schema_id = evolved.metadata.current_schema_id();
            updates.extend(evolved.changes);
        } else if base.current_schema_id != migration.schema_id {
            updates.push(TableUpdate::SetCurrentSchema { schema_id: migration.schema_id });
        }
        let known = migration.source_positions.len();
        migration.source_positions.extend(context.declared.names_by_position().into_iter().skip(known));
        updates.push(set_properties(migration.properties()?.into_iter().chain(plan.properties()).collect()));
        updates.push(set_properties(summary::run_property(session, run, Some(&table))?));
        let fence = Self::acquire(table, &run.id, updates, base.own_snapshot_id).await?;
        // Set this on every sync, since the Start may have died before it did, or someone may have enabled compaction.
        fence.table.set_maintenance(ManagedMaintenance::during_migration(&migration.settings)).await?;
        Ok(fence)
    }

    /// Sets the token of `run` in one commit with `updates`. `snapshot_id` is the current snapshot after `updates`.
    pub async fn acquire(
        mut table: Table,
        run: &str,
        mut updates: Vec<TableUpdate>,
        snapshot_id: Option<i64>,
    ) -> Result<Self> {
        table.keep_retention_of_main(&mut updates)?;
        let previous_run = table.metadata().properties().get(TOKEN_PROPERTY).cloned();
        updates.push(set_properties([(TOKEN_PROPERTY.into(), run.into())].into()));
        // The migration's other properties need no requirement: they change only under a token or with a new snapshot.
        let required_properties = vec![(TOKEN_PROPERTY.into(), previous_run.clone())];
        table.commit(&TableCommit { updates, required_properties, ..TableCommit::on(table.metadata()) }).await?;
        Ok(Self::new(table, run, previous_run, snapshot_id))
    }

    pub(super) async fn commit(&mut self, updates: Vec<TableUpdate>) -> Result<()> {
        self.table.commit(&TableCommit { updates, ..self.expected.clone() }).await
    }

    /// Commits a snapshot, together with `extra_updates`, and returns its id. Its summary names the run.
    pub async fn commit_snapshot(
        &mut self,
        operation: &str,
        mut snapshot: NewSnapshot,
        extra_updates: Vec<TableUpdate>,
    ) -> Result<i64> {
        self.expected.check(self.table.metadata()).map_err(|error| error.context(&self.table.name))?;
        snapshot
            .summary_properties
            .extend([(mark::RUN.into(), self.run.clone()), (mark::OPERATION.into(), operation.into())]);
        let (id, mut updates) = self.table.stage(&self.run, snapshot).await?;
        self.table.keep_retention_of_main(&mut updates)?;
        self.commit([updates, extra_updates].concat()).await?;
        self.expected.expect_snapshot(id);
        Ok(id)
    }

    /// Commits `updates` so that no commit of an earlier run can land afterwards.
    pub async fn commit_barrier(&mut self, updates: Vec<TableUpdate>) -> Result<()> {
        match self.table.capabilities() {
            capabilities if !capabilities.checks_properties => {
                self.commit_snapshot("fence", NewSnapshot::default(), updates).await.map(drop)
            }
            _ => self.commit(updates).await,
        }
    }

    pub fn release_update() -> TableUpdate {
        TableUpdate::RemoveProperties { removals: vec![TOKEN_PROPERTY.into()] }
    }

    /// Commits a run's last snapshot, which also sets `properties` and releases the table.
    pub async fn commit_and_release(
        &mut self,
        operation: &str,
        snapshot: NewSnapshot,
        properties: HashMap<String, String>,
    ) -> Result<i64> {
        let id =
            self.commit_snapshot(operation, snapshot, vec![set_properties(properties), Self::release_update()]).await?;
        self.is_released = true;
        Ok(id)
    }

    /// Releases the table, and sets `properties` in the same commit.
    pub async fn release(&mut self, properties: HashMap<String, String>) -> Result<()> {
        self.commit(vec![set_properties(properties), Self::release_update()]).await
    }
}
