//! One Parquet data file, written to the store as its row groups arrive.

use std::collections::BTreeSet;
use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::Encoding;
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::{ColumnChunkMetaData, KeyValue};
use parquet::file::writer::SerializedFileWriter;

use super::leaf::{LeafColumn, LeafSummary};
use super::metrics::ColumnMetrics;
use super::row_group::{EncodedRowGroup, RowGroupEncoder};
use crate::error::{Error, Result};
use crate::model::{DataFile, UnitRecord};
use crate::provenance::format;
use crate::store::{ObjectUpload, Store};

/// These limits keep the footer small. It stays in memory until the file is closed.
const MAX_CHUNKS: usize = 50_000;
const MAX_ROW_GROUPS: usize = 10_000;

/// Appends encoded row groups to one Parquet data file, uploads it, and collects its column metrics.
pub struct ParquetFileWriter {
    encoder: Arc<RowGroupEncoder>,
    columns: Arc<[LeafColumn]>,
    parquet: SerializedFileWriter<Vec<u8>>,
    pub upload: ObjectUpload,
    file: DataFile,
    /// Each column's metrics and bytes.
    totals: Vec<(ColumnMetrics, u64)>,
}

impl ParquetFileWriter {
    pub fn new(
        encoder: Arc<RowGroupEncoder>,
        columns: Arc<[LeafColumn]>,
        store: &Store,
        uri: String,
        expected_size: u64,
    ) -> Result<Self> {
        Ok(Self {
            parquet: SerializedFileWriter::new(
                Vec::new(),
                encoder.descriptor.root_schema_ptr(),
                encoder.properties.clone(),
            )?,
            upload: store.upload(&uri, expected_size)?,
            file: DataFile { path: uri, format: "PARQUET".into(), ..Default::default() },
            totals: vec![Default::default(); columns.len()],
            encoder,
            columns,
        })
    }

    /// Whether the file is nearer to `target_size` with `group` than without it.
    pub fn has_room_for(&self, group: &EncodedRowGroup, target_size: u64) -> bool {
        let groups = self.file.split_offsets.len();
        self.parquet.bytes_written() as u64 + group.bytes() / 2 <= target_size
            && groups < MAX_ROW_GROUPS
            && groups * self.columns.len() < MAX_CHUNKS
    }

    pub async fn append(&mut self, group: EncodedRowGroup) -> Result<()> {
        const MIN_UPLOAD_BYTES: usize = 1 << 20;
        self.append_to_buffer(group)?;
        if self.parquet.inner().len() >= MIN_UPLOAD_BYTES {
            self.upload.write(std::mem::take(self.parquet.inner_mut()).into()).await.map_err(Error::on_destination)?;
        }
        Ok(())
    }

    fn append_to_buffer(&mut self, group: EncodedRowGroup) -> Result<()> {
        let rows = group.rows;
        self.file.rows += rows;
        self.file.split_offsets.push(self.parquet.bytes_written() as i64);
        self.parquet.inner_mut().reserve(group.bytes() as usize + (16 << 10));
        let mut writer = self.parquet.next_row_group()?;
        for (position, leaf) in group.into_leaves().enumerate() {
            let leaf = leaf?;
            let total = &mut self.totals[position];
            let chunk = leaf.chunk;
            total.0.add(&leaf.metrics);
            total.1 += chunk.bytes.len() as u64;
            let offset_index = Some(chunk.offset_index());
            let encodings =
                chunk.encodings.iter().map(|pages| pages.encoding).chain([Encoding::RLE]).collect::<BTreeSet<_>>();
            let metadata = ColumnChunkMetaData::builder(self.encoder.descriptor.column(position))
                .set_compression(self.encoder.compression)
                .set_encodings(encodings.into_iter().collect())
                .set_page_encoding_stats(chunk.encodings)
                .set_num_values(chunk.levels as i64)
                .set_total_compressed_size(chunk.bytes.len() as i64)
                .set_total_uncompressed_size(chunk.uncompressed_bytes as i64)
                .set_dictionary_page_offset((chunk.dictionary_bytes > 0).then_some(0))
                .set_data_page_offset(chunk.dictionary_bytes as i64)
                .set_statistics(leaf.metrics.statistics(&self.columns[position].primitive_type, chunk.levels))
                .build()?;
            let bytes_written = chunk.bytes.len() as u64;
            let closed = ColumnCloseResult {
                bytes_written,
                rows_written: rows,
                metadata,
                bloom_filter: leaf.bloom_filter,
                column_index: chunk.column_index,
                offset_index,
            };
            writer.append_column(&chunk.bytes, closed)?;
        }
        writer.close()?;
        Ok(())
    }

    /// Writes the footer, and returns the file's last bytes. `position` is the file's index in its unit. Only the unit's
    /// last file is given the `record`.
    pub fn finish(&mut self, unit: &str, position: u32, record: Option<&UnitRecord>) -> Result<(DataFile, Bytes)> {
        let mut record_range = None;
        if let Some(record) = record.map(format::encode).transpose()? {
            record_range = Some((self.parquet.bytes_written() as u64, record.len() as u64));
            self.parquet.write_all(&record).map_err(Error::internal)?;
        }
        self.parquet.append_key_value_metadata(KeyValue::new(
            format::FOOTER_KEY.into(),
            format::label(unit, position, record_range)?,
        ));
        self.parquet.finish()?;
        let mut file = DataFile { bytes: self.parquet.bytes_written() as u64, ..std::mem::take(&mut self.file) };
        for (column, (metrics, bytes)) in self.columns.iter().zip(&self.totals) {
            let summary = LeafSummary::measured(metrics, file.rows, Some(*bytes));
            column.describe(&mut file, summary);
        }
        Ok((file, std::mem::take(self.parquet.inner_mut()).into()))
    }
}
