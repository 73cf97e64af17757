//! One data file, written to the store as its row groups arrive.

use std::collections::BTreeSet;
use std::sync::Arc;

use iceberg::spec::{NestedField, PrimitiveType, Schema, Type};
use parquet::basic::Encoding;
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::{ColumnChunkMetaData, KeyValue};
use parquet::file::writer::SerializedFileWriter;

use super::metrics::Metrics;
use super::row_group::{Output, RowGroup};
use crate::error::{Error, Result};
use crate::model::{DataFile, UnitRecord};
use crate::record::format;
use crate::schema::children_of;
use crate::store::{Store, Upload};

/// Iceberg keeps metrics for this many columns, unless a table says otherwise.
const COLUMNS_WITH_METRICS: usize = 100;
/// Keeps the footer, and the memory that it takes until the file is closed, small.
const MOST_CHUNKS: usize = 50_000;
const MOST_ROW_GROUPS: usize = 10_000;

/// A Parquet column of the destination.
pub struct LeafColumn {
    pub id: i32,
    pub of: PrimitiveType,
    top_level_position: usize,
    /// Iceberg has no counts or bounds for what lies in a list or a map.
    pub repeated: bool,
}

impl LeafColumn {
    pub fn has_metrics(&self) -> bool {
        self.top_level_position < COLUMNS_WITH_METRICS
    }
}

pub fn leaf_columns(schema: &Schema) -> Arc<[LeafColumn]> {
    fn walk(field: &NestedField, top_level_position: usize, repeated: bool, found: &mut Vec<LeafColumn>) {
        found.extend(field.field_type.as_primitive_type().map(|of| LeafColumn {
            id: field.id,
            of: of.clone(),
            top_level_position,
            repeated,
        }));
        let repeated = repeated || matches!(*field.field_type, Type::List(_) | Type::Map(_));
        children_of(field).into_iter().for_each(|child| walk(child, top_level_position, repeated, found));
    }
    let mut found = Vec::new();
    schema
        .as_struct()
        .fields()
        .iter()
        .enumerate()
        .for_each(|(position, field)| walk(field, position, false, &mut found));
    found.into()
}

pub struct FileWriter {
    output: Arc<Output>,
    columns: Arc<[LeafColumn]>,
    parquet: SerializedFileWriter<Vec<u8>>,
    upload: Upload,
    file: DataFile,
    /// Each column's metrics and bytes.
    totals: Vec<(Metrics, u64)>,
}

impl FileWriter {
    pub fn new(
        output: Arc<Output>,
        columns: Arc<[LeafColumn]>,
        store: &Store,
        uri: String,
        expected_size: u64,
    ) -> Result<Self> {
        Ok(Self {
            parquet: SerializedFileWriter::new(
                Vec::new(),
                output.descriptor.root_schema_ptr(),
                output.properties.clone(),
            )?,
            upload: store.upload(&uri, expected_size)?,
            file: DataFile { path: uri, format: "PARQUET".into(), ..Default::default() },
            totals: vec![Default::default(); columns.len()],
            output,
            columns,
        })
    }

    /// Whether the file is nearer to `target_size` with `group` than without it.
    pub fn has_room_for(&self, group: &RowGroup, target_size: u64) -> bool {
        let groups = self.file.split_offsets.len();
        self.parquet.bytes_written() as u64 + group.bytes() / 2 <= target_size
            && groups < MOST_ROW_GROUPS
            && groups * self.columns.len() < MOST_CHUNKS
    }

    pub async fn append(&mut self, group: RowGroup) -> Result<()> {
        const WORTH_SENDING: usize = 1 << 20;
        self.append_to_buffer(group)?;
        if self.parquet.inner().len() >= WORTH_SENDING {
            self.upload.write(std::mem::take(self.parquet.inner_mut()).into()).await.map_err(Error::on_destination)?;
        }
        Ok(())
    }

    fn append_to_buffer(&mut self, group: RowGroup) -> Result<()> {
        let rows = group.rows;
        self.file.rows += rows;
        self.file.split_offsets.push(self.parquet.bytes_written() as i64);
        self.parquet.inner_mut().reserve(group.bytes() as usize + (16 << 10));
        let mut writer = self.parquet.next_row_group()?;
        for (position, leaf) in group.into_leaves().enumerate() {
            let (leaf, total) = (leaf?, &mut self.totals[position]);
            let chunk = leaf.chunk;
            total.0.add(&leaf.metrics);
            total.1 += chunk.bytes.len() as u64;
            let encodings =
                chunk.encodings.iter().map(|pages| pages.encoding).chain([Encoding::RLE]).collect::<BTreeSet<_>>();
            let metadata = ColumnChunkMetaData::builder(self.output.descriptor.column(position))
                .set_compression(self.output.compression)
                .set_encodings(encodings.into_iter().collect())
                .set_page_encoding_stats(chunk.encodings)
                .set_num_values(chunk.levels as i64)
                .set_total_compressed_size(chunk.bytes.len() as i64)
                .set_total_uncompressed_size(chunk.uncompressed_bytes as i64)
                .set_dictionary_page_offset((chunk.dictionary_bytes > 0).then_some(0))
                .set_data_page_offset(chunk.dictionary_bytes as i64)
                .set_statistics(leaf.metrics.statistics(&self.columns[position].of, chunk.levels))
                .build()?;
            let bytes_written = chunk.bytes.len() as u64;
            let closed = ColumnCloseResult {
                bytes_written,
                rows_written: rows,
                metadata,
                bloom_filter: None,
                column_index: None,
                offset_index: None,
            };
            writer.append_column(&chunk.bytes, closed)?;
        }
        writer.close()?;
        Ok(())
    }

    /// `position` is the file's among its unit's. The last one carries the unit's `record`.
    pub async fn finish(&mut self, unit: &str, position: u32, record: Option<&UnitRecord>) -> Result<DataFile> {
        let mut place = None;
        if let Some(record) = record.map(format::encode).transpose()? {
            place = Some((self.parquet.bytes_written() as u64, record.len() as u64));
            self.parquet.write_all(&record).map_err(Error::internal)?;
        }
        self.parquet
            .append_key_value_metadata(KeyValue::new(format::FOOTER_KEY.into(), format::label(unit, position, place)?));
        self.parquet.finish()?;
        self.upload.finish(std::mem::take(self.parquet.inner_mut()).into()).await.map_err(Error::on_destination)?;

        let mut file = DataFile { bytes: self.parquet.bytes_written() as u64, ..std::mem::take(&mut self.file) };
        let sizes = self.columns.iter().zip(&self.totals).filter(|(column, _)| column.has_metrics());
        file.column_sizes = sizes.map(|(column, (_, bytes))| (column.id, *bytes as i64)).collect();
        describe(&mut file, &self.columns, self.totals.iter().map(|(metrics, _)| metrics));
        Ok(file)
    }

    pub async fn abort(self) {
        self.upload.abort().await;
    }
}

/// Gives `file` its counts and its bounds.
pub fn describe<'a>(file: &mut DataFile, columns: &[LeafColumn], metrics: impl Iterator<Item = &'a Metrics>) {
    for (column, metrics) in columns.iter().zip(metrics).filter(|(column, _)| column.has_metrics() && !column.repeated)
    {
        let [lower, upper] = metrics.bounds(&column.of).map(|bound| bound.map(|bound| (column.id, bound)));
        let is_float = matches!(column.of, PrimitiveType::Float | PrimitiveType::Double);
        file.value_counts.push((column.id, file.rows as i64));
        file.null_counts.push((column.id, (file.rows - metrics.present) as i64));
        file.nan_counts.extend(is_float.then_some((column.id, metrics.nans as i64)));
        file.lower_bounds.extend(lower);
        file.upper_bounds.extend(upper);
    }
}
