//! Changes the settings of a migration that has a table.
//!
//! An amendment is previewed by planning a sync under the new settings, without recording that run. It is committed
//! with an empty snapshot, so that every plan made before it conflicts.

use std::collections::HashMap;
use std::sync::Arc;

use iceberg::TableUpdate;
use iceberg::spec::Schema;

use super::monitor::RunMonitor;
use super::{Execution, Session, WriterFence};
use crate::config::ResourceBudget;
use crate::error::{Error, Result};
use crate::model::text::pluralize;
use crate::model::{Operation, PlanningStats, Run, SETTING_SPECS, Settings, SourceDeletes, operator, random_id};
use crate::plan::{RecopyCounts, standard_properties};
use crate::provenance::{EarlierSettings, MigratedFiles, Migration, OutdatedRows, SettingsAmendment};
use crate::schema::{AmendedSchema, ColumnMapping, SourceColumns, amend_schema, normalize_name};
use crate::table::{NewSnapshot, Table};

/// The table's property keeps this many amendments. Older ones remain in its earlier metadata and in the audit log.
const AMENDMENTS_KEPT: usize = 20;

/// The settings that cannot be amended, by flag, each with the reason.
const FIXED_SETTINGS: [(&str, &str); 7] = [
    ("location", "the table's files would have to move"),
    (
        "schema",
        "Iceberg cannot change a column's type in place. --derive-column 'C=cast(C AS TYPE)' replaces the column",
    ),
    (
        "partition-by",
        "a sync finds each object's rows by the table's layout, so that must stay the same until Complete",
    ),
    ("sort-by", "a sync finds each object's rows by the table's layout, so that must stay the same until Complete"),
    ("timestamp-type", "Iceberg cannot change a column's type in place"),
    ("in-place", "a table holds either the source's files or copies of them"),
    ("format-version", "the type rules that the rows were copied under depend on it. Upgrade the table after Complete"),
];

/// An amendment that has been checked against the table and its source, and not yet committed.
pub struct AmendmentPlan {
    pub table: Table,
    pub settings_before: Settings,
    /// The migration as it will be stored.
    pub migration: Migration,
    schema: Option<AmendedSchema>,
    /// A line for each setting, with its old and its new value.
    pub setting_changes: Vec<String>,
    /// The plan of the next sync.
    pub next_sync: PlanningStats,
    pub recopies: RecopyCounts,
    /// The schema changes that the next sync makes.
    pub evolution: Vec<String>,
    /// Why the next sync would fail even so.
    pub blocker: Option<String>,
}

impl AmendmentPlan {
    /// `table` must be under `migration`, with no other writer.
    pub async fn new(session: &Arc<Session>, table: Table, before: Migration, settings: Settings) -> Result<Self> {
        let name = &table.name;
        let setting_changes = describe_changes(&before.settings, &settings).map_err(|error| error.context(name))?;
        settings.check()?;
        if before.settings.shares_units() && !settings.shares_units() {
            let migrated =
                MigratedFiles::load(&table, Migration::latest_own_snapshot(&table), session.journal.clone()).await?;
            if migrated.units.values().flatten().any(|unit| unit.shared.is_some()) {
                return Err(Error::refused(format!("{name}: its data files mix source partitions, so under --source-deletes keep a change to one would need the deleted objects of another")).hint("Complete the table before the source loses objects, or start a new one with --source-deletes keep."));
            }
        }
        let run = Run::new(Operation::Sync, before.source.clone(), Some(name.clone()), settings.clone());
        let execution = Execution {
            session: session.clone(),
            id: run.id.clone(),
            budget: ResourceBudget::new(session.config.limits()),
            footers: Arc::default(),
            monitor: RunMonitor::new(session.limiter.clone(), &run),
            shared: None,
            cluster: None,
        };
        let mut migration = Migration { settings, revision: before.revision + 1, ..before.clone() };
        migration.amendments.push(SettingsAmendment {
            at: chrono::Utc::now(),
            user: operator(),
            changes: setting_changes.clone(),
        });
        migration.amendments.drain(..migration.amendments.len().saturating_sub(AMENDMENTS_KEPT));
        let mut earlier = before.outdated.clone().map(|outdated| outdated.earlier).unwrap_or_default();
        if !earlier.is_empty() || may_change_rows(&before.settings, &migration.settings) {
            earlier.push(EarlierSettings {
                revision: before.revision,
                schema_id: before.schema_id,
                settings: before.settings.clone(),
            });
            migration.outdated = Some(OutdatedRows { objects: 0, bytes: 0, partitions: 0, earlier });
        }

        let planned = async {
            let schema = execution.amended_schema(&run, &table, &before).await?;
            if let Some(amended) = &schema {
                follow_renames(&mut migration, table.metadata().current_schema(), &amended.schema);
            }
            Ok::<_, Error>((execution.plan_sync_of(&run, &table, &migration, schema.as_ref()).await?, schema))
        };
        let planned = planned.await;
        session.journal.clear_plans(&run.id, &run.subject())?;
        let ((scan, plan), schema) = planned?;

        let recopies = scan.recopies;
        if let Some(cause) = &recopies.refused {
            return Err(Error::refused(format!(
                "{name} holds rows that the new settings would refuse. One such object is {cause}"
            ))
            .hint(if has_same_mapping(&before.settings, &migration.settings) {
                "Keep the lenient policy, or also map the column so that its values fit."
            } else {
                "Change the column rules."
            }));
        }
        let replaced = schema.as_ref().and_then(|amended| amended.replaced.as_ref());
        let keeps_rows = migration.settings.source_deletes == SourceDeletes::Keep;
        if let Some(column) = replaced.filter(|_| keeps_rows || recopies.gone + recopies.unreadable > 0) {
            let cause = if keeps_rows {
                "under --source-deletes keep, the table may hold the only copy of its values"
            } else {
                "some of its values cannot be read from the source again"
            };
            return Err(Error::refused(format!("{name}: {column} cannot be replaced: {cause}"))
                .hint(format!("Leave {column} as it is, and derive a column with another name.")));
        }
        if keeps_rows && before.settings.source_deletes != SourceDeletes::Keep && before.outdated.is_some() {
            return Err(Error::refused(format!(
                "{name}: --source-deletes keep could retain rows that an earlier amendment has not reached"
            ))
            .hint("Sync first."));
        }
        let filter = &migration.settings.partitions;
        if filter.is_some() && *filter != before.settings.partitions && recopies.gone > 0 {
            return Err(Error::refused(format!("{name}: the new --partitions does not list {}, whose rows --source-deletes keep would retain and no sync would update", pluralize(recopies.gone, "object"))).hint("Leave the filter as it is, or clear it with --partitions ''."));
        }
        if migration.settings.changes_layout() && recopies.gone > 0 && recopies.objects > 0 {
            return Err(Error::refused(format!(
                "{name}: its sorted or repartitioned files cannot be rebuilt, because the source no longer has {}",
                pluralize(recopies.gone, "object")
            ))
            .hint("Restore the objects, or make the change after Complete."));
        }
        migration.outdated =
            migration.outdated.filter(|_| recopies.objects + recopies.unreadable > 0).map(|outdated| OutdatedRows {
                objects: recopies.objects + recopies.unreadable,
                bytes: recopies.bytes,
                partitions: recopies.partitions.max(1),
                ..outdated
            });
        Ok(Self {
            table,
            settings_before: before.settings,
            migration,
            schema,
            setting_changes,
            evolution: plan.schema_changes.into_iter().map(|change| change.description).collect(),
            next_sync: plan.stats,
            recopies,
            blocker: plan.failure.map(|failure| failure.detail),
        })
    }

    /// The changes that the amendment itself makes to the table's columns.
    pub fn column_changes(&self) -> &[String] {
        self.schema.as_ref().map_or(&[], |amended| &amended.changes)
    }

    /// Whether the table loses a column now, or rows in the next sync.
    pub fn loses_data(&self) -> bool {
        let current = self.table.metadata().current_schema().field_id_to_fields();
        let drops = |amended: &AmendedSchema| current.keys().any(|id| amended.schema.field_by_id(*id).is_none());
        self.schema.as_ref().is_some_and(drops) || self.next_sync.rows_added_and_removed().1 > 0
    }

    /// Stores the settings, the schema and the write properties in one commit. It fails if the table has changed since
    /// this was planned.
    pub async fn commit(mut self) -> Result<()> {
        let metadata = self.table.metadata();
        let mut updates = Vec::new();
        if let Some(amended) =
            self.schema.filter(|amended| amended.schema.as_struct() != metadata.current_schema().as_struct())
        {
            let evolved = metadata.clone().into_builder(None).add_current_schema(amended.schema)?.build()?;
            self.migration.schema_id = evolved.metadata.current_schema_id();
            updates.extend(evolved.changes);
        }
        let before = standard_properties(&self.settings_before).collect::<HashMap<_, _>>();
        let mut after = standard_properties(&self.migration.settings).collect::<HashMap<_, _>>();
        let removals = before.keys().filter(|key| !after.contains_key(*key)).cloned().collect::<Vec<_>>();
        // A property that the catalog left out at Start, as S3 Tables does, stays out.
        after.retain(|key, value| {
            before.get(key).is_none_or(|was| was != value && metadata.properties().contains_key(key))
        });
        after.extend(self.migration.properties()?);
        updates.push(TableUpdate::SetProperties { updates: after });
        updates.extend((!removals.is_empty()).then_some(TableUpdate::RemoveProperties { removals }));

        let current_snapshot = metadata.current_snapshot_id();
        let mut fence = WriterFence::acquire(self.table, &random_id(12), Vec::new(), current_snapshot).await?;
        // After a run that crashed, a token must stay set so that the next sync deletes that run's orphan files.
        updates.extend(fence.previous_run.is_none().then(WriterFence::release_update));
        fence.commit_snapshot("amend", NewSnapshot::default(), updates).await.map(drop)
    }
}

fn describe_changes(before: &Settings, after: &Settings) -> Result<Vec<String>> {
    let mut changes = Vec::new();
    for spec in SETTING_SPECS {
        let [was, now] =
            [before, after].map(spec.get).map(|value| if value.is_empty() { "(not set)".into() } else { value });
        if was == now {
            continue;
        }
        if let Some((flag, reason)) = FIXED_SETTINGS.iter().find(|(flag, _)| *flag == spec.flag) {
            return Err(Error::refused(format!("--{flag} cannot be amended: {reason}"))
                .hint("To change it anyway, `hiberg delete` the table and start again."));
        }
        changes.push(format!("--{}: {was} -> {now}", spec.flag));
    }
    Ok(changes)
}

fn has_same_mapping(a: &Settings, b: &Settings) -> bool {
    (&a.rename_columns, &a.drop_columns, &a.derive_columns, &a.rescue_column)
        == (&b.rename_columns, &b.drop_columns, &b.derive_columns, &b.rescue_column)
}

fn may_change_rows(before: &Settings, after: &Settings) -> bool {
    let [then, now] = [before, after].map(|settings| crate::model::ConversionOptions::new(settings, &Operation::Sync));
    then != now || !has_same_mapping(before, after)
}

/// A migration stores some columns' paths. This replaces those of renamed columns.
fn follow_renames(migration: &mut Migration, current: &Schema, amended: &Schema) {
    let renamed = |path: String| {
        let name = current.field_by_name_case_insensitive(&path).and_then(|field| amended.name_by_field_id(field.id));
        name.map_or(path, normalize_name)
    };
    migration.pinned =
        std::mem::take(&mut migration.pinned).into_iter().map(|(path, of)| (renamed(path), of)).collect();
    migration.extra_columns = migration.extra_columns.take().map(|paths| paths.into_iter().map(renamed).collect());
}

impl Execution {
    /// `None` if the column mapping is unchanged.
    async fn amended_schema(&self, run: &Run, table: &Table, migration: &Migration) -> Result<Option<AmendedSchema>> {
        if has_same_mapping(&migration.settings, &run.settings) {
            return Ok(None);
        }
        let (before, after) = (ColumnMapping::of(&migration.settings)?, ColumnMapping::of(&run.settings)?);
        let refusal = |cause: String, hint: &str| Error::refused(format!("{}: {cause}", table.name)).hint(hint);
        // A rule may name a column that only some files have, so every footer is read.
        let source = self.session.source(&run.source, &run.settings, Some(&migration.source_keys)).await?;
        let scan = self.scanner(run, source, None)?.scan(None, None).await?;
        let files = scan.schemas.iter().map(|used| &used.schema).collect::<Vec<_>>();
        let columns = SourceColumns::new(&scan.declared, &files, (&run.settings).into());
        if let Some(cause) = columns.unknown_paths(&after.rules, &before.rules).into_iter().next() {
            return Err(refusal(cause, "A rule names a column as the source does."));
        }
        let metadata = table.metadata();
        let current = metadata.current_schema();
        let amended = amend_schema(current, metadata.last_column_id(), (&before, &after), &columns);
        let amended = amended.map_err(|cause| refusal(cause, "Correct the rule."))?;

        let partitioned_by =
            metadata.partition_specs_iter().flat_map(|spec| spec.fields()).map(|field| field.source_id);
        let mut in_layout =
            partitioned_by.chain(metadata.default_sort_order().fields.iter().map(|field| field.source_id));
        let dropped =
            in_layout.find(|&id| amended.schema.field_by_id(id).is_none()).and_then(|id| current.name_by_field_id(id));
        let is_copied = |mapping: &ColumnMapping, key: &str| mapping.name_in_table(key).is_some();
        let key = migration.source_keys.iter().find(|key| is_copied(&before, key) != is_copied(&after, key));
        if let Some(column) = dropped.or(key.filter(|_| run.settings.partition_by.is_empty()).map(String::as_str)) {
            let cause = format!(
                "{column} {}, and the table's layout cannot be amended",
                if dropped.is_some() { "partitions or sorts the table" } else { "is a partition key" }
            );
            return Err(refusal(cause, "Leave that column as it is, or `hiberg delete` the table and start again."));
        }
        let build = metadata
            .clone()
            .into_builder(None)
            .add_current_schema(amended.schema.clone())
            .and_then(|builder| builder.build());
        build.map_err(|cause| {
            refusal(format!("Iceberg refuses the new schema: {}", cause.message()), "Choose another name.")
        })?;
        Ok(Some(amended))
    }
}
