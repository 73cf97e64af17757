//! Decodes one top-level column of one row group, in batches of a bounded size.

use std::fmt::Display;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use arrow::array::ArrayRef;
use parquet::arrow::FieldLevels;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, RowGroups};
use parquet::file::metadata::ColumnChunkMetaData;

use super::decoded_size::{decoded_bytes, delta_share};
use super::pages::{ColumnChunks, ColumnPages, PageRecorder};
use super::{FileBytes, PageDecoder, ParquetFooter, RecordedPage, delta, layout};
use crate::error::{Error, Result};
use crate::format::{VALUE_BYTES, catch_decoder_panic, corrupt};
use crate::model::locked;

/// One top-level column of one row group.
pub struct RowGroupColumn<'a> {
    pub footer: &'a ParquetFooter,
    pub bytes: &'a Arc<FileBytes>,
    pub row_group: usize,
    /// The column's leaves, by their positions in the file.
    pub leaves: Range<usize>,
    /// The column's name, for error messages.
    pub name: &'a str,
}

impl RowGroupColumn<'_> {
    /// With `records_pages`, the reader also keeps each decompressed page for [`ColumnReader::take_pages`].
    pub fn open(&self, levels: &FieldLevels, batch_rows: u64, records_pages: bool) -> Result<ColumnReader> {
        ColumnReader::open(std::slice::from_ref(self), levels, batch_rows, records_pages)
    }

    /// Whether the footer tells the column's rows and decoded size. It does not for a repeated or delta-encoded leaf.
    pub fn is_flat(&self) -> bool {
        let rows = self.footer.metadata.row_group(self.row_group).num_rows();
        let is_flat = |chunk: &ColumnChunkMetaData| {
            chunk.column_descr().max_rep_level() == 0 && chunk.num_values() == rows && !delta::is_delta_encoded(chunk)
        };
        self.chunks().iter().all(is_flat)
    }

    pub fn decoded_bytes(&self) -> u64 {
        decoded_bytes(self.chunks())
    }

    /// Returns `None` if the column is nested.
    pub fn open_pages(&self) -> Option<PageDecoder> {
        let column = self.chunks().first()?.column_descr();
        let recorder = Arc::new(Mutex::new(PageRecorder { pages: Some(Vec::new()), ..Default::default() }));
        let pages = self.pages(&recorder).of_leaf(0).ok()?;
        let data_type = layout::stored_type(self.footer.schema.physical[self.leaves.start]);
        (column.max_rep_level() == 0 && column.path().parts().len() == 1)
            .then(|| PageDecoder::new(pages, recorder, data_type, column.max_def_level() == 1))
    }

    fn chunks(&self) -> &[ColumnChunkMetaData] {
        &self.footer.metadata.row_group(self.row_group).columns()[self.leaves.clone()]
    }

    fn pages(&self, recorder: &Arc<Mutex<PageRecorder>>) -> ColumnPages<'_> {
        ColumnPages {
            footer: self.footer,
            group: self.row_group,
            first_leaf: self.leaves.start,
            data: self.bytes,
            recorder: recorder.clone(),
        }
    }
}

/// How many of a row group's `rows` make a batch of about `max_bytes`, when `columns` are decoded and the caller adds
/// `added_columns` more. The result is at least 1 and at most `max_rows`.
pub fn batch_rows(
    columns: &[RowGroupColumn],
    added_columns: u64,
    rows: u64,
    max_rows: u64,
    max_bytes: u64,
) -> Result<u64> {
    let chunks = || columns.iter().flat_map(RowGroupColumn::chunks);
    let bytes = decoded_bytes(chunks()).saturating_add(rows * added_columns * VALUE_BYTES);
    let share = delta_share(chunks(), max_bytes);
    let mut limit = max_rows.min(rows);
    for column in columns {
        let recorder = Arc::default();
        let delta_limit = catch_decoder_panic(|| {
            delta::max_batch_rows(&ColumnChunks(vec![column.pages(&recorder)]), column.leaves.clone(), share)
                .map_err(|cause| read_error(&recorder, column.name, &cause))
        })?;
        limit = limit.min(delta_limit);
    }
    Ok((max_bytes * rows / bytes).clamp(1, limit))
}

/// Decodes the same column of several row groups, which have `rows` in all, as one array.
///
/// Each chunk must be [flat](RowGroupColumn::is_flat). The page reader refuses a chunk with more values than its footer
/// says, so the right total proves that every chunk has its own rows.
pub fn read_chunks(chunks: &[RowGroupColumn], levels: &FieldLevels, rows: u64) -> Result<Option<ArrayRef>> {
    let mut reader = ColumnReader::open(chunks, levels, rows, false)?;
    let values = reader.next_batch()?;
    reader.next_batch().map(|_| values)
}

/// The batches of a [`RowGroupColumn`]. Every batch but the last has the same number of rows.
pub struct ColumnReader {
    reader: ParquetRecordBatchReader,
    recorder: Arc<Mutex<PageRecorder>>,
    name: String,
    rows: u64,
    rows_left: u64,
    batch_rows: u64,
}

impl ColumnReader {
    fn open(chunks: &[RowGroupColumn], levels: &FieldLevels, batch_rows: u64, records_pages: bool) -> Result<Self> {
        let recorder = Arc::new(Mutex::new(PageRecorder { pages: records_pages.then(Vec::new), ..Default::default() }));
        let pages = ColumnChunks(chunks.iter().map(|chunk| chunk.pages(&recorder)).collect());
        let (name, rows) = (chunks[0].name, pages.num_rows() as u64);
        let reader = catch_decoder_panic(|| {
            ParquetRecordBatchReader::try_new_with_row_groups(levels, &pages, batch_rows as usize, None)
                .map_err(|cause| read_error(&recorder, name, &cause))
        })?;
        Ok(Self { reader, recorder, name: name.into(), rows, rows_left: rows, batch_rows })
    }

    /// Fails if the pages hold more or fewer rows than the footer says.
    pub fn next_batch(&mut self) -> Result<Option<ArrayRef>> {
        let expected = self.rows_left.min(self.batch_rows);
        self.rows_left -= expected;
        let batch = catch_decoder_panic(|| {
            self.reader.next().transpose().map_err(|cause| read_error(&self.recorder, &self.name, &cause))
        })?;
        if batch.as_ref().map_or(0, |batch| batch.num_rows() as u64) != expected {
            let cause = format!("it does not hold the {} rows of its row group", self.rows);
            return Err(read_error(&self.recorder, &self.name, &cause));
        }
        Ok(batch.map(|batch| batch.column(0).clone()))
    }

    /// The pages that were decoded since the last call.
    pub fn take_pages(&self) -> Vec<RecordedPage> {
        locked(&self.recorder).pages.as_mut().map(std::mem::take).unwrap_or_default()
    }
}

/// The decoder reports every failure as damage, so a recorded download failure or exceeded limit takes precedence.
fn read_error(recorder: &Mutex<PageRecorder>, column: &str, cause: &dyn Display) -> Error {
    locked(recorder).failure.take().unwrap_or_else(|| corrupt(format!("column {column}: {cause}")))
}
