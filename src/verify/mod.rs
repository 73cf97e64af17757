//! Compares a table with the current state of its source.
//!
//! A [`Verifier`] lists the source and counts objects and rows, which gives a [`Verification`] with a [`PartitionDiff`]
//! for each partition, and then checks that the table's data files exist. A deep verify also compares the values: it
//! runs a [`UnitComparison`] for each unit on a [`VerifyBackend`], which is this process or Spark. Damaged units are
//! recorded, so that the next sync copies them again.

mod comparison;
mod deep;
mod differing_rows;
mod digest;
mod partition_diff;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use chrono::{DateTime, Utc};
pub use comparison::UnitComparison;
pub use deep::VerifyBackend;
pub use differing_rows::DifferingRow;
use iceberg::spec::Schema;
pub use partition_diff::{PartitionDiff, SkippedObject};
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::hive::SourceTable;
use crate::journal::{CacheKind, Journal};
use crate::model::json::SnapshotId;
use crate::model::{SourceName, StrayObjects, TableName, VerifySummary, operator, text};
use crate::provenance::{MigratedFiles, Migration};
use crate::schema::ColumnMapping;
use crate::schema::column_changes::{declared_paths, paths_only_in, schema_paths};
use crate::table::Table;

/// The keys of the latest count and the latest deep verify in the journal.
const DEPTHS: [&str; 2] = ["counts", "deep"];

/// The progress of a verify. It counts partitions during the listing, and then rows while values are compared.
#[derive(Debug, Default)]
pub struct VerifyProgress {
    pub done: AtomicU64,
    pub total: AtomicU64,
}

/// The result of comparing one snapshot of a table with its source.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Verification {
    pub source: SourceName,
    pub destination: TableName,
    pub snapshot_id: Option<SnapshotId>,
    pub at: DateTime<Utc>,
    pub deep: bool,
    pub matches: bool,
    pub partition_count: u64,
    pub source_objects: u64,
    pub table_rows: u64,
    /// Rows whose every value was compared.
    pub rows_compared: u64,
    /// Rows whose source object is archived, or deleted under `--source-deletes keep`.
    pub rows_not_compared: u64,
    /// This and the next fields list the effects of the policies, which do not count as differences.
    pub values_set_null: u64,
    pub columns_dropped: Vec<String>,
    pub columns_set_null: Vec<String>,
    /// The column that keeps the values which were dropped or set to null.
    #[serde(default)]
    pub rescue_column: Option<String>,
    pub skipped_objects: Vec<SkippedObject>,
    pub stray_objects: Vec<String>,
    /// Where Hive, Spark or Hadoop keep the output of a job that has not committed.
    #[serde(default)]
    pub staging_folders: Vec<String>,
    #[serde(skip)]
    pub damaged_units: crate::provenance::DamagedUnits,
    #[serde(skip)]
    pub source_roots: Vec<String>,
    /// Differences that concern the whole table rather than one partition.
    pub table_differences: Vec<String>,
    /// The partitions that differ. [`Verifier::compare_counts`] returns all partitions here.
    pub partitions: Vec<PartitionDiff>,
    /// The objects that an amendment has outdated, and that the next sync copies again.
    #[serde(default)]
    pub objects_to_copy_again: u64,
    /// From a deep verify: some of the rows that only one side has.
    #[serde(default)]
    pub differing_rows: Vec<DifferingRow>,
}

impl Verification {
    /// Stores this as the table's latest result of its depth on this machine.
    pub fn save(&self, journal: &Journal, table: &Table) -> Result<()> {
        let depth = DEPTHS[usize::from(self.deep)];
        journal.cache(&table.metadata().uuid().to_string(), CacheKind::Verification, [(depth, self)])
    }

    /// The table's last verify, from its own properties and from this machine's journal. Only the journal has one that ran
    /// in read-only mode.
    pub fn latest(journal: &Journal, table: &Table) -> Result<Option<VerifySummary>> {
        let mut known = Vec::from_iter(table.summary().and_then(|summary| summary.last_verify));
        for depth in DEPTHS {
            let saved = journal.cached::<Self>(&table.metadata().uuid().to_string(), CacheKind::Verification, depth)?;
            known.extend(
                saved.filter(|saved| known.iter().all(|recorded| recorded.at != saved.at)).map(|saved| saved.summary()),
            );
        }
        known.sort_by_key(|verify| verify.at);
        let latest = known.into_iter().reduce(|earlier, later| later.after(Some(&earlier)));
        Ok(latest.map(|verify| table.with_outdated_flag(verify)))
    }

    pub fn summary(&self) -> VerifySummary {
        VerifySummary {
            at: self.at,
            user: operator(),
            deep: self.deep,
            matches: self.matches,
            snapshot_id: self.snapshot_id,
            table_rows: self.table_rows,
            is_outdated: false,
            values_matched_at: (self.deep && self.matches).then_some(self.at),
        }
    }

    /// The outcome in one line.
    pub fn verdict(&self) -> String {
        let verdict = if self.matches { "matches" } else { "differs from" };
        let compared =
            self.deep.then(|| format!(", every value of {} compared", text::pluralize(self.rows_compared, "row")));
        let objects = text::pluralize(self.source_objects, "object");
        let rows = text::pluralize(self.table_rows, "row");
        format!(
            "{} {verdict} its source: {objects} there, {rows} here{}",
            self.destination,
            compared.unwrap_or_default()
        )
    }

    /// One line for each difference, naming its partition.
    pub fn differences(&self) -> Vec<String> {
        let of_partitions = self.partitions.iter().filter(|partition| partition.differs()).map(PartitionDiff::sentence);
        let outdated = (self.objects_to_copy_again > 0).then(|| {
            format!(
                "an amendment waits for a sync, which copies {} again",
                text::pluralize(self.objects_to_copy_again, "object")
            )
        });
        self.table_differences.iter().cloned().chain(outdated).chain(of_partitions).collect()
    }

    /// One line for each kind of omission that does not count as a difference, such as data that a policy dropped.
    pub fn allowances(&self) -> Vec<String> {
        let listed = |what: &str, names: &[String]| {
            (!names.is_empty()).then(|| format!("{what}: {}", text::abbreviate_list(names)))
        };
        let skipped = self.skipped_objects.iter().map(|skipped| skipped.uri.clone()).collect::<Vec<_>>();
        let lines = [
            (self.source_objects == 0).then(|| format!("{} has no data objects at all", self.source)),
            listed(
                "a job is still writing to the source, or has died and left its staging folder",
                &self.staging_folders,
            ),
            listed("columns dropped by policy", &self.columns_dropped),
            listed(
                &format!("{} set to null by policy, in", text::pluralize(self.values_set_null, "value")),
                &self.columns_set_null,
            ),
            self.rescue_column
                .as_ref()
                .filter(|_| self.columns_dropped.len() + self.columns_set_null.len() > 0)
                .map(|name| format!("the column {name} keeps the values that a policy dropped or set to null")),
            listed(&format!("{} skipped", text::pluralize(skipped.len() as u64, "bad object")), &skipped),
            listed(
                &format!("{} in no partition", text::pluralize(self.stray_objects.len() as u64, "stray object")),
                &self.stray_objects,
            ),
            (self.rows_not_compared > 0).then(|| {
                format!(
                    "{} not compared: their objects, or others in the same data files, are archived, changed or gone",
                    text::pluralize(self.rows_not_compared, "row")
                )
            }),
        ];
        lines.into_iter().flatten().collect()
    }
}

/// Compares one table with its source.
pub struct Verifier<'a> {
    pub table: &'a Table,
    pub migration: &'a Migration,
    pub source: Arc<SourceTable>,
    pub migrated: Arc<MigratedFiles>,
    pub journal: Arc<Journal>,
    pub progress: Arc<VerifyProgress>,
}

/// The differences between the source's declared columns and the table's that have arisen since Start.
#[derive(Default)]
pub struct ColumnChanges {
    /// A line for each column that was added or dropped.
    pub certain: Vec<String>,
    /// A line for each column of the table that the source may never have had. Version 1 did not record those.
    pub possible: Vec<String>,
}

impl Verifier<'_> {
    /// Under `--stray-objects fail`, describes the source's strays, if any. A sync does not stop for strays, so this is
    /// the last check for them.
    pub fn forbidden_strays(&self, now: &Verification) -> Option<String> {
        let strays = &now.stray_objects;
        (self.migration.settings.strays() == StrayObjects::Fail && !strays.is_empty()).then(|| {
            let objects = text::pluralize(strays.len() as u64, "stray object");
            format!(
                "the source has {objects} that the table lacks. Register their partitions or move them away: {}",
                text::abbreviate_list(strays)
            )
        })
    }

    /// `migrated` is the schema that the migration gave the table. Later changes by the table's owner are not reported.
    pub fn column_changes(&self, migrated: &Schema) -> ColumnChanges {
        if self.source.declared.columns.is_empty() {
            return ColumnChanges::default();
        }
        let declared =
            declared_paths(&self.source.declared, &ColumnMapping::of(&self.migration.settings).unwrap_or_default());
        let migrated = schema_paths(migrated);
        let current = schema_paths(self.table.metadata().current_schema());
        let is_pinned = |path: &String| {
            let mut ends = path.match_indices('.').map(|(at, _)| at).chain([path.len()]);
            ends.any(|end| self.migration.pinned.contains_key(&path[..end]))
        };
        let added = paths_only_in(&declared, &(&migrated | &current)).into_iter().filter(|path| !is_pinned(path));
        let mut changes = ColumnChanges::default();
        changes
            .certain
            .extend(added.map(|path| format!("the source declares the column {path}, which the table lacks")));
        for path in paths_only_in(&(&migrated & &current), &declared).into_iter().filter(|path| !is_pinned(path)) {
            match &self.migration.extra_columns {
                Some(extra) if extra.contains(&path) => {}
                Some(_) => changes
                    .certain
                    .push(format!("the source has dropped the column {path}, which the table still shows")),
                None => changes
                    .possible
                    .push(format!("the table shows the column {path}, which the source does not declare")),
            }
        }
        changes
    }

    /// With a `backend`, every value is compared too.
    pub async fn verify(&self, backend: Option<VerifyBackend>) -> Result<Verification> {
        // Until an amendment has been synced, the source converts to other values than the table holds.
        let backend = backend.filter(|_| self.migration.outdated.is_none());
        let mut verification = self.count_partitions(backend.is_some()).await?;
        let remembered = &self.migrated.damaged;
        let mut damaged =
            self.check_files(&mut verification).await?.into_iter().map(|file| (file, false)).collect::<HashMap<_, _>>();
        let read = match backend {
            Some(backend) => self.compare_values(backend, &mut verification).await?,
            None => HashMap::new(),
        };
        // Damage that a deep verify found is reported until another deep verify has read that unit again.
        for partition in &mut verification.partitions {
            for file in self.migrated.units_of(&partition.name).iter().map(|unit| &unit.last_file().path) {
                if !read.contains_key(file) && remembered.get(file) == Some(&true) {
                    partition.damage.push(format!("an earlier deep verify found {file} damaged"));
                }
                if read.get(file).or(remembered.get(file)) == Some(&true) {
                    damaged.insert(file.clone(), true);
                }
            }
        }
        self.journal.cache(&self.migrated.owner, CacheKind::Damage, &damaged)?;
        let repaired = remembered.keys().filter(|file| !damaged.contains_key(*file)).collect::<Vec<_>>();
        self.journal.uncache(&self.migrated.owner, CacheKind::Damage, &repaired)?;
        verification.damaged_units = damaged;
        verification.partitions.retain(PartitionDiff::differs);
        verification.matches = verification.differences().is_empty();
        Ok(verification)
    }
}
