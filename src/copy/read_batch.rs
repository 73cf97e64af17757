//! The input of a scan ([`FileScanTask`]) and the batches of row groups that it produces ([`ReadBatch`]).

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use super::decode::DecodedRows;
use super::reader::{CopyReader, FileProjection};
use crate::error::{Error, ErrorKind, ErrorSide};
use crate::format::parquet::{FileBytes, ParquetFooter, chunk_range};
use crate::model::{Codec, KeptRows, MAX_NAMED_FIELDS, ObjectMeta, TextLoss, UnitInput, UnitObject};
use crate::schema::{SourceFormat, StoredValue};

/// A row group with at least this many rows or bytes is not merged. Smaller ones are, so that they compress better.
/// The limit is lower in unit tests, so that small files exercise every chunk strategy.
pub(super) const LARGE_GROUP_ROWS: u64 = if cfg!(test) { 1_000 } else { 100_000 };
const LARGE_GROUP_BYTES: u64 = 8 << 20;

/// A file to be read: a source object, or one of the table's own data files.
#[derive(Clone, Debug)]
pub struct FileScanTask {
    pub object: ObjectMeta,
    /// The number of rows to be read. For a source object that is not Parquet, it may be an estimate.
    pub rows: u64,
    /// For one of the table's data files, the row ranges to read. `None` for a source object, which is read in full.
    pub kept_ranges: Option<Vec<Range<u64>>>,
    /// Its source partition, if that may differ from the scan's.
    pub partition: Option<String>,
}

impl FileScanTask {
    pub fn of_source(object: ObjectMeta, rows: u64) -> Self {
        Self { object, rows, kept_ranges: None, partition: None }
    }

    pub fn of_object(source: UnitObject) -> Self {
        Self { partition: Some(source.partition), ..Self::of_source(source.object, source.rows) }
    }

    pub fn of_input(input: UnitInput) -> Self {
        Self { partition: input.partition, ..Self::of_source(input.object, input.rows) }
    }

    pub fn of_table(kept: KeptRows) -> Self {
        Self {
            object: kept.file,
            rows: kept.ranges.iter().map(|range| range.end - range.start).sum(),
            kept_ranges: Some(kept.ranges),
            partition: None,
        }
    }

    pub(super) fn side(&self) -> ErrorSide {
        if self.kept_ranges.is_some() { ErrorSide::Destination } else { ErrorSide::Source }
    }

    fn file_error(&self, position: usize, error: Error) -> FileError {
        let is_named = error.message.contains(self.object.uri.trim_start_matches("file://"));
        let error = if is_named { error } else { error.context(&self.object.uri) };
        let error = match error.kind {
            _ if self.kept_ranges.is_none() => error.on_source(),
            ErrorKind::NotFound | ErrorKind::Changed | ErrorKind::Corrupt | ErrorKind::NotParquet => Error { kind: ErrorKind::Corrupt, ..error }
                .hint("This file of the table is missing or damaged. After `hiberg verify --deep`, a sync copies its rows again.")
                .on_destination(),
            _ => error.on_destination(),
        };
        FileError { task_index: Some(position), error }
    }
}

/// An error, with the index of the [`FileScanTask`] that caused it, if one did.
#[derive(Debug)]
pub struct FileError {
    pub task_index: Option<usize>,
    pub error: Error,
}

impl<E: Into<Error>> From<E> for FileError {
    fn from(error: E) -> Self {
        Self { task_index: None, error: error.into() }
    }
}

/// The rows that were read from one input file, and the data that the policies set to null or dropped.
#[derive(Clone, Debug, Default)]
pub struct InputStats {
    pub rows: u64,
    pub values_set_null: u64,
    pub columns: BTreeSet<String>,
    /// The fields of a text file that were dropped because no column declares them.
    pub undeclared: BTreeSet<String>,
}

impl InputStats {
    /// Adds `more` to `all`. Both maps are keyed by the index of the scan task.
    pub fn merge(all: &mut BTreeMap<usize, Self>, more: BTreeMap<usize, Self>) {
        for (task_index, more) in more {
            let losses = all.entry(task_index).or_default();
            losses.rows += more.rows;
            losses.values_set_null += more.values_set_null;
            losses.columns.extend(more.columns);
            more.undeclared.iter().for_each(|path| losses.add_undeclared(path));
        }
    }

    pub fn add_undeclared(&mut self, path: &str) {
        if !self.undeclared.contains(path) {
            self.undeclared
                .insert(if self.undeclared.len() < MAX_NAMED_FIELDS { path } else { TextLoss::OTHER_FIELDS }.into());
        }
    }
}

/// Row groups that are held in memory together, or a single row group that is too large for memory and is streamed.
#[derive(Clone)]
pub struct ReadBatch {
    pub(super) scan: Arc<ScanContext>,
    pub(super) row_groups: Vec<RowGroupRef>,
    /// The offset of each row group's first row, followed by the total number of rows.
    first_rows: Vec<u64>,
    /// For each destination column, the indexes of the row groups that have values for it, in ascending order.
    groups_with_column: Vec<Vec<usize>>,
}

impl ReadBatch {
    pub(super) fn new(scan: Arc<ScanContext>, row_groups: Vec<RowGroupRef>) -> Self {
        let mut first_rows = vec![0];
        let mut groups_with_column = vec![Vec::new(); scan.reader.columns.len()];
        for (position, row_group) in row_groups.iter().enumerate() {
            first_rows.push(first_rows[position] + row_group.rows());
            for &column in row_group.projection.mapping.sources.keys() {
                groups_with_column[column].push(position);
            }
        }
        Self { scan, row_groups, first_rows, groups_with_column }
    }

    /// The indexes, within the given range, of the row groups whose file or partition has values for `column`.
    pub(super) fn groups_with_column(&self, column: usize, row_groups: Range<usize>) -> &[usize] {
        let all = &self.groups_with_column[column];
        &all[all.partition_point(|&at| at < row_groups.start)..all.partition_point(|&at| at < row_groups.end)]
    }

    pub(super) fn rows_of(&self, row_groups: Range<usize>) -> u64 {
        self.first_rows[row_groups.end] - self.first_rows[row_groups.start]
    }

    pub(super) fn side_of(&self, row_group: &RowGroupRef) -> ErrorSide {
        self.scan.tasks[row_group.task_index].side()
    }

    pub(super) fn partition_of(&self, row_group: &RowGroupRef) -> &[Option<StoredValue>] {
        &self.scan.partitions[row_group.task_index].values
    }

    pub fn rows(&self) -> u64 {
        self.rows_of(0..self.row_groups.len())
    }

    /// How many of the rows come from source objects.
    pub fn source_rows(&self) -> u64 {
        self.row_groups
            .iter()
            .filter(|row_group| self.scan.tasks[row_group.task_index].kept_ranges.is_none())
            .map(RowGroupRef::rows)
            .sum()
    }

    pub fn column_count(&self) -> usize {
        self.scan.reader.columns.len()
    }

    /// By the index of the scan task: its rows, and the losses that are known before any column is converted.
    pub fn input_stats(&self) -> BTreeMap<usize, InputStats> {
        let mut all = BTreeMap::new();
        for row_group in &self.row_groups {
            let mut stats = InputStats {
                rows: row_group.rows(),
                ..row_group.decoded().map(|decoded| decoded.stats.clone()).unwrap_or_default()
            };
            stats.columns.extend(row_group.projection.lost_columns.iter().cloned());
            InputStats::merge(&mut all, [(row_group.task_index, stats)].into());
        }
        all
    }
}

/// Consecutive rows of one scan task's file.
#[derive(Clone)]
pub(super) struct RowGroupRef {
    pub task_index: usize,
    pub projection: Arc<FileProjection>,
    /// The number of rows before these in their file.
    pub first_row: u64,
    pub source: RowGroupSource,
}

#[derive(Clone)]
pub(super) enum RowGroupSource {
    Parquet(ParquetRowGroup),
    /// The other formats cannot be read a column at a time, so their rows are decoded before they join a batch.
    Decoded(Arc<DecodedRows>),
}

impl RowGroupRef {
    pub fn parquet(&self) -> Option<&ParquetRowGroup> {
        match &self.source {
            RowGroupSource::Parquet(group) => Some(group),
            RowGroupSource::Decoded(_) => None,
        }
    }

    pub fn decoded(&self) -> Option<&DecodedRows> {
        match &self.source {
            RowGroupSource::Parquet(_) => None,
            RowGroupSource::Decoded(decoded) => Some(decoded),
        }
    }

    /// The number of rows, including those that are not selected.
    pub fn stored_rows(&self) -> u64 {
        match &self.source {
            RowGroupSource::Parquet(group) => group.metadata().num_rows() as u64,
            RowGroupSource::Decoded(decoded) => decoded.rows,
        }
    }

    /// The row ranges to read, relative to the first row. `None` selects all rows.
    pub fn selection(&self) -> Option<&[Range<u64>]> {
        self.parquet()?.selection.as_deref()
    }

    pub fn rows(&self) -> u64 {
        self.selection().map_or(self.stored_rows(), |ranges| ranges.iter().map(|range| range.end - range.start).sum())
    }

    pub fn is_large(&self) -> bool {
        self.rows() >= LARGE_GROUP_ROWS
            || self.ranges().map(|range| range.end - range.start).sum::<u64>() >= LARGE_GROUP_BYTES
    }

    /// The Parquet column chunks that are read.
    pub fn chunks(&self) -> impl Iterator<Item = &parquet::file::metadata::ColumnChunkMetaData> {
        self.parquet()
            .into_iter()
            .flat_map(|group| self.projection.leaves.iter().map(|&leaf| group.metadata().column(leaf)))
    }

    pub fn ranges(&self) -> impl Iterator<Item = Range<u64>> {
        self.chunks().map(chunk_range)
    }

    /// Estimates the larger of the rows' input size and their output size with `codec`.
    pub fn bytes(&self, codec: Codec) -> u64 {
        let grows = codec == Codec::Uncompressed;
        self.chunks()
            .map(|chunk| chunk.compressed_size().max(if grows { chunk.uncompressed_size() } else { 0 }) as u64)
            .fold(self.decoded().map_or(0, |decoded| decoded.bytes), u64::saturating_add)
    }
}

/// One row group of a Parquet file.
#[derive(Clone)]
pub(super) struct ParquetRowGroup {
    pub footer: Arc<ParquetFooter>,
    pub group: usize,
    pub selection: Option<Vec<Range<u64>>>,
    pub data: Arc<FileBytes>,
}

impl ParquetRowGroup {
    pub fn metadata(&self) -> &parquet::file::metadata::RowGroupMetaData {
        self.footer.metadata.row_group(self.group)
    }
}

/// The state that all batches of one scan share.
pub(super) struct ScanContext {
    pub reader: Arc<CopyReader>,
    pub tasks: Vec<FileScanTask>,
    /// The partition of each task.
    pub partitions: Vec<Arc<ScanPartition>>,
}

/// What a source partition gives to the objects in it.
pub(super) struct ScanPartition {
    /// The value of each partition key.
    pub values: Vec<Option<StoredValue>>,
    /// The format of the source objects. The table's own files are Parquet.
    pub format: SourceFormat,
}

impl ScanContext {
    pub fn file_error(&self, task_index: usize, error: Error) -> FileError {
        self.tasks[task_index].file_error(task_index, error)
    }
}
