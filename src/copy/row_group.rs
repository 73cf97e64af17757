//! Encodes a read batch as row groups. Columns run in parallel, each with the fastest chunk strategy that applies.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::ArrayRef;
use parquet::basic::Compression;
use parquet::bloom_filter::Sbbf;
use parquet::file::properties::WriterPropertiesPtr;
use parquet::schema::types::{ColumnPath, SchemaDescPtr};
use rayon::prelude::*;

use super::chunk_strategy::{self, EncodedPages};
use super::constant;
use super::encode::{ChunkWriter, ColumnEncoder, LeafStatistics};
use super::metrics::ColumnMetrics;
use super::page_reuse::PageReuse;
use super::read_batch::{FileError, InputStats, ReadBatch, RowGroupRef};
use super::size_limit::SizeLimit;
use super::spill::SpillFile;
use super::values::array_of;
use crate::error::Result;
use crate::format::parquet::{FileBytes, layout};
use crate::schema::{ColumnSource, ConversionContext};

/// A row group that must be split is cut into parts of at most this size.
const SPLIT_BYTES: u64 = 64 << 20;
/// An encoder holds an open page and a dictionary, so a smaller limit would stop ordinary columns.
const MIN_OUTPUT_LIMIT: u64 = 4 << 20;
/// Prevents a few huge values from splitting a batch into one row group per row.
const MAX_GROUPS_PER_BATCH: u64 = 1024;

/// How a column chunk is produced, from the fastest way to the slowest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ChunkStrategy {
    Copy,
    Recompress,
    Encode,
}

/// The pages and metrics of one leaf column in one output row group.
pub struct EncodedColumnChunk {
    pub chunk: EncodedPages,
    pub metrics: ColumnMetrics,
    pub bloom_filter: Option<Sbbf>,
    /// Where the chunk's bytes are in the spill file, if they are not in memory.
    pub spilled: Option<Range<u64>>,
}

/// An output row group that is ready to be appended to a Parquet file.
pub struct EncodedRowGroup {
    pub rows: u64,
    pub leaves: Vec<EncodedColumnChunk>,
    spill: Option<Arc<SpillFile>>,
}

/// The row groups that were encoded from one [`ReadBatch`], with statistics about the conversion.
pub struct EncodedBatch {
    pub groups: Vec<EncodedRowGroup>,
    pub losses: BTreeMap<usize, InputStats>,
    /// How many of the rows come from source objects.
    pub source_rows: u64,
    pub strategies: Vec<ChunkStrategy>,
}

impl EncodedRowGroup {
    /// `columns` has the chunks of each top-level column's leaves.
    pub fn new(columns: Vec<Vec<EncodedColumnChunk>>, rows: u64) -> Self {
        Self { rows, leaves: columns.into_iter().flatten().collect(), spill: None }
    }

    pub fn bytes(&self) -> u64 {
        let bytes = |leaf: &EncodedColumnChunk| match &leaf.spilled {
            Some(range) => range.end - range.start,
            None => leaf.chunk.bytes.len() as u64,
        };
        self.leaves.iter().map(bytes).sum()
    }

    /// Moves the chunks' bytes from memory to `file`.
    pub fn spill_to(&mut self, file: &Arc<SpillFile>) -> Result<()> {
        for leaf in &mut self.leaves {
            leaf.spilled = Some(file.put(&std::mem::take(&mut leaf.chunk.bytes))?);
        }
        self.spill = Some(file.clone());
        Ok(())
    }

    /// Yields the column chunks, reading spilled ones back into memory one at a time.
    pub fn into_leaves(self) -> impl Iterator<Item = Result<EncodedColumnChunk>> {
        self.leaves.into_iter().map(move |mut leaf| {
            if let Some((range, spill)) = leaf.spilled.take().zip(self.spill.as_ref()) {
                leaf.chunk.bytes = spill.get(range)?;
            }
            Ok(leaf)
        })
    }
}

/// Encodes row groups with the destination's schema and writer settings. One encoder serves a whole run.
pub struct RowGroupEncoder {
    pub descriptor: SchemaDescPtr,
    pub properties: WriterPropertiesPtr,
    pub compression: Compression,
    /// The fastest chunk strategy that the settings allow.
    pub fastest: ChunkStrategy,
    encoders: Vec<ColumnEncoder>,
}

/// The output for one top-level column of a batch.
pub(super) struct EncodedColumn {
    /// For each row group, the chunks of the column's leaves.
    pub chunks: Vec<Vec<EncodedColumnChunk>>,
    pub losses: BTreeMap<usize, InputStats>,
    pub strategy: ChunkStrategy,
}

impl RowGroupEncoder {
    pub fn new(context: &ConversionContext) -> Result<Self> {
        let settings = &context.write;
        let properties = chunk_strategy::writer_properties(settings, &context.parquet)?;
        let fields = context.schema.as_struct().fields();
        let nodes = fields.iter().map(|field| Ok(layout::output(field)?.0)).collect::<Result<_>>()?;
        let fastest = match (settings.no_dictionary, settings.codec_level) {
            (true, _) => ChunkStrategy::Encode,
            // A file does not record its compression level, so its pages cannot be assumed to have the requested one.
            (false, Some(_)) => ChunkStrategy::Recompress,
            (false, None) => ChunkStrategy::Copy,
        };
        Ok(Self {
            descriptor: layout::descriptor(nodes)?,
            compression: properties.compression(&ColumnPath::new(Vec::new())),
            encoders: fields
                .iter()
                .map(|field| ColumnEncoder::new(field, context, properties.clone()))
                .collect::<Result<_>>()?,
            properties,
            fastest,
        })
    }

    /// Encodes the batch. If a row group exceeds the size limit, it starts again with fewer rows in each.
    pub fn encode_batch(&self, read_batch: &ReadBatch) -> Result<EncodedBatch, FileError> {
        let reader = &read_batch.scan.reader;
        let rows = read_batch.rows();
        let pool = &reader.pool;
        let settings = &reader.context.write;
        let bytes =
            read_batch.row_groups.iter().map(|row_group| row_group.bytes(settings.codec)).fold(0, u64::saturating_add);
        let streamed = read_batch
            .row_groups
            .iter()
            .filter_map(RowGroupRef::parquet)
            .any(|group| matches!(*group.data, FileBytes::Remote { .. }));
        let max_bytes = reader.context.max_row_group_bytes();
        let mut split = streamed || bytes > max_bytes;
        let thread_bytes = SPLIT_BYTES.min(pool.max_batch_bytes() / (2 * pool.thread_count()));
        let part_bytes = thread_bytes.min(max_bytes);
        let mut group_rows = if split { rows.div_ceil(bytes.div_ceil(part_bytes).max(1)) } else { rows };
        let min_rows = rows.div_ceil(MAX_GROUPS_PER_BATCH);
        // Another codec or encoding can double the size of ordinary data.
        let limit = 2 * if streamed { part_bytes } else { bytes } + thread_bytes.max(MIN_OUTPUT_LIMIT);
        loop {
            let group_limit = if group_rows > min_rows { limit } else { u64::MAX };
            let size_limit = SizeLimit::new(group_limit, if streamed { 0 } else { limit }, &pool.spill_folder);
            let encoded = self.encode_row_groups(read_batch, group_rows, split, &size_limit);
            let Some(fitting) = size_limit.rows_that_fit() else { return encoded };
            group_rows = fitting.min(group_rows / 2).max(min_rows);
            split = true;
        }
    }

    /// If the batch is `split` into several row groups, its pages cannot be reused and every column is encoded.
    fn encode_row_groups(
        &self,
        read_batch: &ReadBatch,
        group_rows: u64,
        split: bool,
        limit: &SizeLimit,
    ) -> Result<EncodedBatch, FileError> {
        let column = |position: usize| {
            if !split
                && self.fastest < ChunkStrategy::Encode
                && let Some(leaf) = self.constant_chunk(read_batch, position)?
            {
                let chunks = vec![vec![leaf]];
                return Ok(EncodedColumn { chunks, losses: BTreeMap::new(), strategy: ChunkStrategy::Encode });
            }
            for chunk_strategy in [ChunkStrategy::Copy, ChunkStrategy::Recompress]
                .into_iter()
                .filter(|&chunk_strategy| !split && chunk_strategy >= self.fastest)
            {
                let encoder = &self.encoders[position];
                let Some(reuse) = PageReuse::of(read_batch, position, encoder, chunk_strategy, self.compression, limit)
                else {
                    break;
                };
                if let Some(column) = reuse.write()? {
                    return Ok(column);
                }
            }
            self.encode_column(read_batch, position, group_rows, limit)
        };
        let columns = (0..self.encoders.len())
            .into_par_iter()
            .with_max_len(1)
            .map(column)
            .collect::<Result<Vec<EncodedColumn>, FileError>>()?;

        let rows = read_batch.rows();
        let spill = limit.spill();
        let group = |start: u64| EncodedRowGroup {
            rows: group_rows.min(rows - start),
            leaves: Vec::new(),
            spill: spill.clone(),
        };
        let mut encoded = EncodedBatch {
            groups: (0..rows).step_by(group_rows as usize).map(group).collect(),
            losses: read_batch.input_stats(),
            source_rows: read_batch.source_rows(),
            strategies: Vec::new(),
        };
        for EncodedColumn { chunks, losses, strategy } in columns {
            for (group, leaves) in encoded.groups.iter_mut().zip(chunks) {
                group.leaves.extend(leaves);
            }
            InputStats::merge(&mut encoded.losses, losses);
            encoded.strategies.push(strategy);
        }
        encoded.groups.iter().try_for_each(|group| limit.check(group.bytes(), group.rows))?;
        Ok(encoded)
    }

    /// Encodes one row group from whole rows. Each batch has an array for every top-level column.
    pub fn encode_rows(&self, batches: &[Vec<ArrayRef>]) -> Result<EncodedRowGroup> {
        let encode = |(position, mut writer): (usize, ChunkWriter)| {
            batches.iter().try_for_each(|batch| writer.write(&batch[position]))?;
            writer.finish()
        };
        let columns = self.begin_row_group()?.into_par_iter().enumerate().map(encode).collect::<Result<_>>()?;
        Ok(EncodedRowGroup::new(columns, batches.iter().map(|batch| batch[0].len() as u64).sum()))
    }

    /// Returns a writer for each top-level column.
    pub fn begin_row_group(&self) -> Result<Vec<ChunkWriter<'_>>> {
        self.encoders.iter().map(ColumnEncoder::begin).collect()
    }

    /// Writes a partition key column as a constant chunk. Returns `None` unless every row takes its value from the
    /// partition, and that value is non-null and of a supported type.
    fn constant_chunk(&self, read_batch: &ReadBatch, position: usize) -> Result<Option<EncodedColumnChunk>> {
        let mut origins =
            read_batch.row_groups.iter().map(|row_group| row_group.projection.mapping.sources.get(&position));
        let Some(first @ Some(&ColumnSource::Partition(key))) = origins.next() else { return Ok(None) };
        let field = &read_batch.scan.reader.context.schema.as_struct().fields()[position];
        let partition = read_batch.partition_of(&read_batch.row_groups[0]);
        let is_one_partition =
            read_batch.row_groups.iter().all(|row_group| std::ptr::eq(read_batch.partition_of(row_group), partition));
        let known = partition[key].as_ref().zip(field.field_type.as_primitive_type());
        let Some((value, of)) = known.filter(|_| is_one_partition && origins.all(|origin| origin == first)) else {
            return Ok(None);
        };
        let value = array_of([Some(value)].into_iter(), of)?;
        let mut statistics = self.encoders[position].statistics();
        LeafStatistics::observe_all(&mut statistics, &value);
        statistics[0].metrics.non_nulls = read_batch.rows();
        let chunk = constant::chunk(&value, read_batch.rows(), !field.required, self.compression)?;
        Ok(chunk.map(|chunk| statistics.remove(0).into_chunk(chunk)))
    }

    fn encode_column(
        &self,
        read_batch: &ReadBatch,
        position: usize,
        group_rows: u64,
        limit: &SizeLimit,
    ) -> Result<EncodedColumn, FileError> {
        let encoder = &self.encoders[position];
        let mut groups = Vec::new();
        let mut open = None;
        let mut left = read_batch.rows();
        let losses = read_batch.read_column(position, |mut values| {
            while !values.is_empty() {
                let (mut writer, mut room) = match open.take() {
                    Some(group) => group,
                    None => (encoder.begin()?, group_rows.min(left)),
                };
                let part = values.slice(0, values.len().min(room as usize));
                values = values.slice(part.len(), values.len() - part.len());
                writer.write(&part)?;
                room -= part.len() as u64;
                left -= part.len() as u64;
                limit.check(writer.encoded_bytes(), read_batch.rows() - left - groups.len() as u64 * group_rows)?;
                if room > 0 {
                    open = Some((writer, room));
                } else {
                    groups.push(
                        writer.finish()?.into_iter().map(|leaf| spill_if_full(leaf, limit)).collect::<Result<_>>()?,
                    );
                }
            }
            Ok(())
        })?;
        Ok(EncodedColumn { chunks: groups, losses, strategy: ChunkStrategy::Encode })
    }
}

pub(super) fn spill_if_full(mut leaf: EncodedColumnChunk, limit: &SizeLimit) -> Result<EncodedColumnChunk> {
    leaf.spilled = limit.spill_if_full(&leaf.chunk.bytes)?;
    if leaf.spilled.is_some() {
        leaf.chunk.bytes = Default::default();
    }
    Ok(leaf)
}
