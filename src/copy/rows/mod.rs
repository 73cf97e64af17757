//! Reads, sorts and writes whole rows of an Iceberg table, whichever engine wrote its files.
//!
//! [`DataFileIo`] reads [`TableFile`]s by field id as [`RowBatch`]es, and provides a [`RowWriter`] that writes batches
//! to new data files. In between, an [`ExternalSorter`] can sort the rows within a memory budget. A
//! [`PartitionSplitter`] computes each row's partition, so that the writer can start a new file for each. Where no
//! sort is needed, a [`PartitionRouter`] groups the rows by partition instead.
//!
//! All of these block, so call them from a thread that is meant for blocking work.

mod deletes;
mod matching;
mod merge;
mod partition;
mod read;
mod route;
mod sort;
mod sort_key;

mod write;

use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use iceberg::spec::{NameMapping, NestedField, PrimitiveType, Schema, SchemaRef, Type};
pub(super) use matching::rename_fields;
pub use partition::{PartitionSplitter, PartitionTuple};
pub use read::TableFile;
pub use route::PartitionRouter;
pub use sort::ExternalSorter;
pub use write::RowWriter;

use super::leaf::{LeafColumn, leaf_columns};
use super::pool::STACK_BYTES;
use crate::config::ResourceBudget;
use crate::error::{Error, Result};
use crate::format::parquet::layout;
use crate::model::ConversionOptions;
use crate::schema::{ConversionContext, DefaultKind, HiveSchema, SchemaMapper, check_fields};
use crate::store::Store;
use crate::table::Table;

/// The field ids of the row lineage columns, which a rewritten file has in format version 3.
const ROW_ID: i32 = 2_147_483_540;
const LAST_UPDATED: i32 = 2_147_483_539;

/// An array for each top-level column, in the form that [`layout`] describes.
pub type RowBatch = Vec<ArrayRef>;

/// Reads and writes a table's data files as rows of one schema.
pub struct DataFileIo {
    context: Arc<ConversionContext>,
    mapper: SchemaMapper,
    columns: Arc<[LeafColumn]>,
    types: Vec<DataType>,
    name_mapping: Option<NameMapping>,
    store: Store,
    spill_folder: PathBuf,
    /// The memory budget of one stream of rows, from its reader to its writer.
    memory: u64,
    threads: Arc<rayon::ThreadPool>,
    /// Each [`PartitionRouter`] holds a clone, so its other owners are the routers at work.
    routers: Arc<()>,
    runtime: tokio::runtime::Handle,
}

impl DataFileIo {
    /// In `budget`, the threads are shared by all streams of rows, and the memory applies to each stream.
    pub fn of(
        table: &Table,
        target_file_size: Option<u64>,
        budget: ResourceBudget,
        spill_folder: PathBuf,
    ) -> Result<Arc<Self>> {
        Self::of_schema(table, table.metadata().current_schema().clone(), target_file_size, budget, spill_folder)
    }

    /// As [`DataFileIo::of`], but reads and writes the files with `schema` in place of the table's current schema.
    pub fn of_schema(
        table: &Table,
        mut schema: SchemaRef,
        target_file_size: Option<u64>,
        budget: ResourceBudget,
        spill_folder: PathBuf,
    ) -> Result<Arc<Self>> {
        check_fields(schema.as_struct().fields()).map_err(|cause| {
            Error::refused(format!("hiberg cannot write the schema of {}: {cause}", table.name))
                .hint("Use the engine that made the table.")
        })?;
        if table.metadata().format_version() >= iceberg::spec::FormatVersion::V3 {
            let lineage = [(ROW_ID, "_row_id"), (LAST_UPDATED, "_last_updated_sequence_number")]
                .map(|(id, name)| NestedField::optional(id, name, Type::Primitive(PrimitiveType::Long)).into());
            schema = (*schema).clone().into_builder().with_fields(lineage).build()?.into();
        }
        let mut write = table.write_options()?;
        write.target_file_size = target_file_size.unwrap_or(write.target_file_size);
        let columns = leaf_columns(&schema, &table.metrics_config()?);
        let context = ConversionContext {
            parquet: table.parquet_options(&schema)?,
            schema,
            declared: HiveSchema::default(),
            conversion: ConversionOptions::for_data_files(),
            write,
            mode: Default::default(),
            columns: Default::default(),
            revision: 0,
        };
        Self::new(context.into(), columns, table.name_mapping()?, table.store().clone(), budget, spill_folder)
    }

    pub(super) fn new(
        context: Arc<ConversionContext>,
        columns: Arc<[LeafColumn]>,
        mapping: Option<NameMapping>,
        store: Store,
        budget: ResourceBudget,
        spill_folder: PathBuf,
    ) -> Result<Arc<Self>> {
        let threads = rayon::ThreadPoolBuilder::new().num_threads(budget.threads).stack_size(STACK_BYTES).build();
        Ok(Arc::new(Self {
            types: arrow_types(&context.schema)?,
            mapper: SchemaMapper::new(DefaultKind::Initial, context.clone()),
            context,
            columns,
            name_mapping: mapping,
            store,
            spill_folder,
            memory: budget.memory,
            threads: threads.map_err(Error::internal)?.into(),
            routers: Arc::default(),
            runtime: tokio::runtime::Handle::current(),
        }))
    }

    /// A reader of other columns, which shares this one's threads. It cannot write.
    fn for_reading(&self, schema: Schema) -> Result<Arc<Self>> {
        let context = Arc::new(ConversionContext { schema: schema.into(), ..(*self.context).clone() });
        Ok(Arc::new(Self {
            types: arrow_types(&context.schema)?,
            mapper: SchemaMapper::new(DefaultKind::Initial, context.clone()),
            context,
            columns: Arc::default(),
            name_mapping: self.name_mapping.clone(),
            store: self.store.clone(),
            spill_folder: self.spill_folder.clone(),
            memory: self.memory,
            threads: self.threads.clone(),
            routers: Arc::default(),
            runtime: self.runtime.clone(),
        }))
    }

    fn batch_bytes(&self) -> u64 {
        (self.memory / 32).min(4 << 20)
    }
}

fn arrow_types(schema: &Schema) -> Result<Vec<DataType>> {
    schema.as_struct().fields().iter().map(|field| Ok(layout::output(field)?.1.data_type().clone())).collect()
}
