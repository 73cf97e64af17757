//! Reads data files as rows of the table's current schema.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, Int64Array};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, Int64Type};
use futures::StreamExt;
use iceberg::spec::{FormatVersion, NestedField, Schema, TableMetadata, Transform};
use rayon::prelude::*;
use roaring::RoaringTreemap;
use tokio_util::task::AbortOnDropHandle;

use super::merge::{BatchMerger, SparseBatch};
use super::{DataFileIo, LAST_UPDATED, ROW_ID, RowBatch, matching};
use crate::copy::convert::ArrayConverter;
use crate::copy::defaults::missing_field;
use crate::copy::values::array_of;
use crate::error::{Error, ErrorKind, Result};
use crate::format::{
    AvroFormat, BatchRequest, Buffering, FileFormat, FileReader, ParquetFormat, StoredBatch, catch_decoder_panic,
    corrupt,
};
use crate::model::{DataFileFormat, ObjectMeta};
use crate::schema::{ColumnSource, Conversion, DefaultKind, FileReadOptions, FileSchema, StoredValue};
use crate::table::LiveEntry;

const BATCH_ROWS: u64 = 8192;
/// The number of files that are fetched ahead of the one being decoded.
const PREFETCH_FILES: usize = 4;

/// A data file to read, with the facts from its manifest entry that reading needs.
#[derive(Clone, Debug)]
pub struct TableFile {
    pub object: ObjectMeta,
    pub rows: u64,
    pub format: DataFileFormat,
    /// The values of the file's identity partition fields, by the id of their column.
    pub identities: Vec<(i32, Option<StoredValue>)>,
    /// The file's first row id and its sequence number, if the table tracks row lineage.
    pub lineage: Option<(i64, i64)>,
    /// The positions of the rows that delete files remove.
    pub deleted: RoaringTreemap,
}

impl TableFile {
    /// Describes a data file for reading, with the identity partition values and row lineage that its manifest entry
    /// supplies.
    pub fn of_entry(file: &LiveEntry, table: &TableMetadata, schema: &Schema) -> Self {
        let fields = table.partition_spec_by_id(file.spec_id).map_or(&[][..], |spec| spec.fields());
        let identities =
            fields.iter().zip(&file.file.partition).filter(|(field, _)| field.transform == Transform::Identity);
        let identities = identities.filter_map(|(field, stored)| {
            let of = schema.field_by_id(field.source_id)?.field_type.as_primitive_type()?;
            Some((field.source_id, stored.as_ref().and_then(|bytes| StoredValue::from_bytes(bytes, of))))
        });
        let first_row_id = file.file.first_row_id.filter(|_| table.format_version() >= FormatVersion::V3);
        Self {
            object: ObjectMeta { uri: file.file.path.clone(), etag: String::new(), size: file.file.bytes },
            rows: file.file.rows,
            format: if file.file.format.eq_ignore_ascii_case("avro") {
                DataFileFormat::Avro
            } else {
                DataFileFormat::Parquet
            },
            identities: identities.collect(),
            deleted: RoaringTreemap::new(),
            lineage: first_row_id.map(|id| (id, file.sequence_number)),
        }
    }

    pub fn live_rows(&self) -> u64 {
        self.rows - self.deleted.range_cardinality(..self.rows)
    }

    /// `batch` begins at the position `first_row` of the file.
    fn remove_deleted(&self, batch: &mut SparseBatch, first_row: u64) -> Result<()> {
        let positions = first_row..first_row + batch.rows as u64;
        if self.deleted.range_cardinality(positions.clone()) > 0 {
            let is_live = positions.map(|position| Some(!self.deleted.contains(position))).collect::<BooleanArray>();
            batch.rows = is_live.true_count();
            for values in batch.columns.values_mut() {
                *values = arrow::compute::filter(values, &is_live)?;
            }
        }
        Ok(())
    }

    /// The value that the file's partition gives a field, if the field is an identity partition.
    fn identity(&self, field_id: i32) -> Option<&StoredValue> {
        self.identities.iter().find(|(id, _)| *id == field_id)?.1.as_ref()
    }

    /// The values of a field that the file does not have: its partition's value, or else its `initial-default`.
    pub(super) fn missing_field(
        &self,
        field: &NestedField,
        data_type: &DataType,
        rows: usize,
        parent: Option<&NullBuffer>,
    ) -> Result<ArrayRef> {
        match (self.identities.iter().any(|(id, _)| *id == field.id), field.field_type.as_primitive_type()) {
            (true, Some(of)) => {
                let value = self.identity(field.id);
                array_of((0..rows).map(|row| value.filter(|_| parent.is_none_or(|parent| parent.is_valid(row)))), of)
            }
            _ => missing_field(field, data_type, DefaultKind::Initial, rows, parent),
        }
    }
}

/// One of the table's top-level columns that the file has.
struct StoredColumn {
    /// Its position in the table.
    table_position: usize,
    conversion: Conversion,
    /// Its position in the file.
    file_position: usize,
}

impl DataFileIo {
    /// Calls `consume` with every row of `files` that is not deleted, in order.
    pub fn read(self: &Arc<Self>, files: &[TableFile], mut consume: impl FnMut(RowBatch) -> Result<()>) -> Result<()> {
        let buffering = Buffering::Download {
            memory_bytes: (self.memory / 32).min(16 << 20),
            spill_folder: self.spill_folder.clone(),
        };
        let open = |file: &TableFile| {
            AbortOnDropHandle::new(self.runtime.spawn(self.clone().open(file.clone(), buffering.clone())))
        };
        let mut readers = futures::stream::iter(files).map(open).buffered(PREFETCH_FILES).enumerate();
        let mut merger = BatchMerger::new(self);
        while let Some((position, reader)) = self.runtime.block_on(readers.next()) {
            let file = &files[position];
            let reader = reader??;
            let add_context = |error: Error| error.context(&file.object.uri);
            let wrong_count =
                || add_context(corrupt(format!("it does not have the {} rows that its manifest records", file.rows)));
            if reader.rows().is_some_and(|rows| rows != file.rows) {
                return Err(wrong_count());
            }
            let columns = self.stored_columns(file, &reader.layout().schema).map_err(add_context)?;
            let request = self.request(&columns, BATCH_ROWS);
            let mut rows_read = 0;
            for stored in reader.batches(request).map_err(add_context)? {
                let mut batch = stored.and_then(|stored| self.convert(&columns, stored)).map_err(add_context)?;
                self.fill_lineage(&mut batch, file, rows_read as i64);
                let stored_rows = batch.rows as u64;
                file.remove_deleted(&mut batch, rows_read)?;
                rows_read += stored_rows;
                if batch.rows > 0 {
                    merger.push(file, batch, &mut consume)?;
                }
            }
            if rows_read != file.rows {
                return Err(wrong_count());
            }
        }
        merger.flush(&mut consume)
    }

    /// The rows of one file in batches of up to `max_rows`. Only the bytes of the batches that are taken are fetched.
    pub fn read_lazily<'a>(
        self: &'a Arc<Self>,
        file: &'a TableFile,
        max_rows: u64,
    ) -> Result<impl Iterator<Item = Result<RowBatch>>> {
        let reader = self.runtime.block_on(self.clone().open(file.clone(), Buffering::whole_if_small(&file.object)))?;
        let columns = self.stored_columns(file, &reader.layout().schema)?;
        let batches = reader.batches(self.request(&columns, max_rows))?;
        let mut rows_read = 0;
        Ok(batches.map(move |stored| {
            let mut batch = self.convert(&columns, stored?)?;
            let first_row = rows_read;
            rows_read += batch.rows as u64;
            file.remove_deleted(&mut batch, first_row)?;
            let fields = self.context.schema.as_struct().fields().iter().zip(&self.types).enumerate();
            fields
                .map(|(position, (field, of))| {
                    batch.columns.remove(&position).map_or_else(|| file.missing_field(field, of, batch.rows, None), Ok)
                })
                .collect()
        }))
    }

    fn request(&self, columns: &[StoredColumn], max_rows: u64) -> BatchRequest {
        BatchRequest {
            columns: columns.iter().map(|column| column.file_position).collect(),
            max_rows,
            max_bytes: self.batch_bytes(),
            added_columns: (self.types.len() - columns.len()) as u64,
            threads: Some(self.threads.clone()),
        }
    }

    async fn open(self: Arc<Self>, file: TableFile, buffering: Buffering) -> Result<Box<dyn FileReader>> {
        let format: &dyn FileFormat = match file.format {
            DataFileFormat::Parquet => &ParquetFormat::default(),
            DataFileFormat::Avro => &AvroFormat::default(),
        };

        format.read(&self.store, &file.object, &buffering).await
    }

    fn convert(&self, columns: &[StoredColumn], stored: StoredBatch) -> Result<SparseBatch> {
        let convert = |(column, values): (&StoredColumn, &ArrayRef)| {
            let field = &self.context.schema.as_struct().fields()[column.table_position];
            let mut converter = ArrayConverter::new(&self.mapper);
            let converted = catch_decoder_panic(|| {
                converter.convert(&column.conversion, values, None, field, &self.types[column.table_position])
            });
            Ok((column.table_position, converted?))
        };
        let converted = columns.par_iter().zip(&stored.columns).map(convert);
        Ok(SparseBatch {
            rows: stored.rows,
            columns: self.threads.install(|| converted.collect::<Result<BTreeMap<_, _>>>())?,
        })
    }

    /// The table's columns that the file has.
    fn stored_columns(&self, file: &TableFile, file_schema: &FileSchema) -> Result<Vec<StoredColumn>> {
        let schema = &self.context.schema;
        let (fields, found) = matching::rename_fields(file_schema, schema, self.name_mapping.as_ref())?;
        let is_filled = |id: i32| !found.contains(&id) && file.identity(id).is_some();
        let mut filled = file.identities.iter().map(|(id, _)| *id).filter(|&id| is_filled(id));
        if let Some(nested) = filled.find(|&id| schema.as_struct().field_by_id(id).is_none()) {
            let path = schema.name_by_field_id(nested).unwrap_or_default();
            let cause = format!("it lacks the nested field {path}, whose value hiberg cannot take from its partition");
            return Err(
                Error::new(ErrorKind::Unsupported, cause).hint("Rewrite it with the engine that added the field.")
            );
        }
        // Iceberg readers use dates as stored, with no calendar rebasing, whichever calendar the footer names.
        let mapping = self.mapper.map(&fields, &FileReadOptions::default());
        let is_filled = |path: &String| schema.field_by_name(path).is_some_and(|field| is_filled(field.id));
        if let Some(blocker) =
            mapping.findings.iter().find(|finding| finding.blocks() && !finding.column.as_ref().is_some_and(is_filled))
        {
            let cause =
                format!("its column {} does not fit the table's schema", blocker.column.as_deref().unwrap_or_default());
            return Err(Error::new(ErrorKind::BadValue, cause).hint("Rewrite it with the engine that added it."));
        }

        let mut columns = Vec::new();
        for (table_position, source) in mapping.sources {
            let ColumnSource::Column(position, step) = source else { continue };
            columns.push(StoredColumn { table_position, conversion: step, file_position: position });
        }
        Ok(columns)
    }

    /// A row that does not carry its id and its sequence number inherits them from its file.
    pub(super) fn fill_lineage(&self, batch: &mut SparseBatch, file: &TableFile, first_row: i64) {
        let Some((first_row_id, sequence_number)) = file.lineage else { return };
        // The two lineage columns are the last.
        for (table_position, field) in self.context.schema.as_struct().fields().iter().enumerate().rev().take(2) {
            let (first, step) = match field.id {
                ROW_ID => (first_row_id + first_row, 1),
                LAST_UPDATED => (sequence_number, 0),
                _ => continue,
            };
            let values =
                batch.columns.entry(table_position).or_insert_with(|| Arc::new(Int64Array::new_null(batch.rows)));
            let stored = values.as_primitive::<Int64Type>().iter().zip(0..);
            *values =
                Arc::new(Int64Array::from_iter_values(stored.map(|(value, row)| value.unwrap_or(first + step * row))));
        }
    }
}
