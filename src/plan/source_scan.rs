//! A summary of everything that planning reads, from which a plan can be built repeatedly with no I/O.

use std::collections::BTreeSet;
use std::sync::Arc;

use iceberg::spec::{NameMapping, SchemaRef};
use serde::{Deserialize, Serialize};

use super::RecopyCounts;
use super::table_layout::TableLayout;
use crate::error::Result;
use crate::journal::{Journal, ScanStatus};
use crate::model::{Finding, ObjectMeta, Operation, Run, Settings, StrayObjects, TextLossCounts, ValueCheck};
use crate::provenance::loaded::EarlierFiles;
use crate::schema::{FileKind, FileReadOptions, FileSchema, HiveSchema, SchemaOverrides};
use crate::store::KeyedObject;
use crate::table::paths::TablePaths;
use crate::table::{CreateConstraints, Table};

/// A summary of the source's listing and footers, and of the destination's state. The journal stores it with the run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SourceScan {
    /// Not serialized, because the run already stores it.
    #[serde(skip)]
    pub operation: Operation,
    pub declared: HiveSchema,
    pub findings: Vec<Finding>,
    /// Whether Lake Formation governs the source.
    pub governed: bool,
    /// The folders that hold the source.
    pub roots: Vec<String>,
    #[serde(default)]
    #[serde(rename = "site")]
    pub constraints: CreateConstraints,
    /// The existing table that a sync or a load was planned against.
    pub base: Option<BaseTableState>,
    pub schemas: Vec<SchemaUse>,
    #[serde(rename = "layouts")]
    pub schema_groups: Vec<SchemaGroup>,
    /// The unreadable objects and the strays: one example of each kind, and its counts.
    pub problems: Vec<(ScanStatus, FileCounts)>,
    /// The partitions that differ from the table, in order of name.
    pub partitions: Vec<PartitionCounts>,
    pub removed_objects: u64,
    pub removed_rows: u64,
    /// The part of `removed_rows` that `--source-deletes keep` would have kept if their partition had not moved.
    pub displaced_rows: u64,
    /// A source object that is encrypted with a KMS key or a customer's key, if planning read one.
    #[serde(default)]
    pub keyed_object: Option<KeyedObject>,
    #[serde(default)]
    pub destination: DestinationChecks,
    /// For a load: files that were loaded earlier, which its commit adds to the table's loaded files along with its
    /// own.
    #[serde(default)]
    pub loaded_earlier: Option<EarlierFiles>,
    #[serde(default)]
    pub recopies: RecopyCounts,
    #[serde(default)]
    pub value_check: Option<Arc<ValueCheck>>,
    /// What the first lines of the text files lose.
    #[serde(default)]
    pub sampled_text: TextLossCounts,
}

/// The results of checking the table's location.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DestinationChecks {
    /// If the folder given by `--location` is not empty: that folder, and one file in it.
    pub occupied: Option<(String, String)>,
    /// Whether the source is encrypted with a KMS key or a customer's key, and the table's files would not be.
    pub weakens_encryption: bool,
}

/// The state of an existing destination table at the time of planning.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BaseTableState {
    pub table_uuid: uuid::Uuid,
    /// The table's current snapshot and current schema, which another writer may have set.
    #[serde(rename = "head")]
    pub current_snapshot_id: Option<i64>,
    pub current_schema_id: i32,
    /// The latest snapshot and schema that hiberg committed.
    #[serde(rename = "ownHead")]
    pub own_snapshot_id: Option<i64>,
    pub schema: SchemaRef,
    pub last_column_id: i32,
    #[serde(rename = "pinned")]
    pub overrides: SchemaOverrides,
    pub location: String,
    pub rows: u64,
    /// The most rows that the table has had since a person last approved a plan.
    #[serde(default)]
    pub peak_rows: u64,
    /// The folder for the table's data files, if it is outside the table's location.
    #[serde(default)]
    pub data_path: Option<String>,
    #[serde(default)]
    pub is_gc_off: bool,
    #[serde(rename = "shape")]
    pub layout: TableLayout,
    pub name_mapping: Option<NameMapping>,
    /// The ids of the source columns of every partition spec that the table has had.
    pub partition_sources: Vec<i32>,
    /// The number of amendments that the migration has had.
    #[serde(default)]
    pub revision: u32,
}

impl BaseTableState {
    /// The table's current state. The fields that come from a migration (overrides and row counts) are left empty.
    pub fn of(table: &Table) -> Result<Self> {
        let metadata = table.metadata();
        Ok(Self {
            table_uuid: metadata.uuid(),
            current_snapshot_id: metadata.current_snapshot_id(),
            current_schema_id: metadata.current_schema_id(),
            own_snapshot_id: metadata.current_snapshot_id(),
            schema: metadata.current_schema().clone(),
            last_column_id: metadata.last_column_id(),
            overrides: SchemaOverrides::new(),
            location: metadata.location().into(),
            rows: 0,
            peak_rows: 0,
            revision: 0,
            data_path: Some(TablePaths::of(metadata).data_folder())
                .filter(|folder| !TablePaths::of(metadata).is_in_location(folder)),
            is_gc_off: table.gc_enabled() == Some(false),
            layout: TableLayout::of_table(metadata),
            name_mapping: table.name_mapping()?,
            partition_sources: metadata
                .partition_specs_iter()
                .flat_map(|spec| spec.fields())
                .map(|field| field.source_id)
                .collect(),
        })
    }
}

/// One distinct file schema, and where the objects that have it may contain nulls.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SchemaUse {
    pub schema: FileSchema,
    /// The positions of the leaf columns in which some object may contain a null.
    pub leaves_with_nulls: BTreeSet<u32>,
}

/// Objects that have the same schema and read options, and therefore the same findings.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SchemaGroup {
    /// A position in [`SourceScan::schemas`].
    pub schema: usize,
    #[serde(rename = "quirks")]
    pub read_options: FileReadOptions,
    #[serde(rename = "tally")]
    pub counts: FileCounts,
    /// An estimate of the bytes that the objects' rows take as Parquet.
    #[serde(default)]
    pub output_bytes: u64,
}

impl SchemaGroup {
    /// An estimate of the bytes that one of the group's objects takes once it is copied.
    pub fn output_bytes_of(&self, object: &ObjectMeta) -> u64 {
        match self.read_options.kind {
            FileKind::Parquet => object.size,
            _ => (object.size as f64 * self.output_bytes as f64 / self.counts.bytes.max(1) as f64) as u64,
        }
    }
}

/// The totals of a set of objects, and the range of partitions that they are in.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FileCounts {
    pub objects: u64,
    pub bytes: u64,
    pub rows: u64,
    pub first_partition: String,
    pub last_partition: String,
    /// The URI of one of the objects.
    pub example: String,
}

impl FileCounts {
    pub fn count(&mut self, partition: &str, object: &ObjectMeta, rows: u64) {
        if self.objects == 0 {
            self.first_partition = partition.into();
            self.example = object.uri.clone();
        }
        partition.clone_into(&mut self.last_partition);
        self.objects += 1;
        self.bytes += object.size;
        self.rows += rows;
    }

    pub fn add(&mut self, other: &Self) {
        if self.objects == 0 || other.first_partition < self.first_partition {
            self.first_partition = other.first_partition.clone();
            self.example = other.example.clone();
        }
        self.last_partition = other.last_partition.clone().max(std::mem::take(&mut self.last_partition));
        self.objects += other.objects;
        self.bytes += other.bytes;
        self.rows += other.rows;
    }
}

/// The number of a partition's readable, non-empty objects, and an estimate of their size once they are copied.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PartitionCounts {
    pub name: String,
    pub objects: u64,
    pub bytes: u64,
}

/// The planned removals from one partition. The journal has one for each partition that loses rows.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PartitionPlan {
    /// The digest of the listing that the plan was made from.
    pub digest: u64,
    /// The URIs of the inputs whose rows leave the table.
    pub leaving: BTreeSet<String>,
    /// Those of `leaving` whose objects are unchanged, and are copied again.
    #[serde(default)]
    pub copied_again: BTreeSet<String>,
}

impl SourceScan {
    /// The scan that the journal has for `run`.
    pub fn stored(journal: &Journal, run: &Run) -> Result<Option<Self>> {
        let scan = journal.scan::<Self>(&run.id)?;
        Ok(scan.map(|scan| Self { operation: run.operation.clone(), ..scan }))
    }

    /// Whether a change of settings selects different objects, so that the source must be scanned again.
    pub fn is_outdated_by(before: &Settings, after: &Settings, is_unpartitioned: bool) -> bool {
        let includes = |settings: &Settings| {
            (settings.strays() == StrayObjects::Include, is_unpartitioned && settings.reads_subfolders())
        };
        before.partitions != after.partitions || includes(before) != includes(after)
    }
}
