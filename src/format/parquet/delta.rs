//! Limits the batch size of a DELTA_BYTE_ARRAY column.
//!
//! That encoding stores each value as the length of the prefix that it shares with the value before it, and a suffix.
//! The decoder copies the prefix into every value, so a small page can decode to gigabytes, and no size in the footer
//! shows it. The prefix lengths are therefore read first, in a pass of their own.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use parquet::arrow::arrow_reader::RowGroups;
use parquet::basic::{Encoding, Repetition, Type as Physical};
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::Int32Type;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::schema::types::{ColumnDescriptor, ColumnPath, Type};

use crate::format::varint;

const LENGTHS_PER_READ: usize = 8192;

pub fn is_delta_encoded(chunk: &ColumnChunkMetaData) -> bool {
    chunk.column_type() == Physical::BYTE_ARRAY && chunk.encodings().any(|used| used == Encoding::DELTA_BYTE_ARRAY)
}

/// Returns the largest number of rows per batch that keeps each leaf's decoded prefixes to about `bytes`.
/// `leaves` are the column's positions in its row group.
pub fn max_batch_rows(column: &dyn RowGroups, leaves: Range<usize>, bytes: u64) -> Result<u64> {
    let mut most = u64::MAX;
    let chunks = column.row_groups().flat_map(|group| &group.columns()[leaves.clone()]);
    for (leaf, chunk) in chunks.enumerate().filter(|(_, chunk)| is_delta_encoded(chunk)) {
        let mut runs = RunSplitter { limit: bytes, bytes: 0, values: 0, shortest: u64::MAX };
        for pages in column.column_chunks(leaf)? {
            for page in pages? {
                prefix_lengths(page?, chunk.column_descr(), |length| runs.add(length))?;
            }
        }
        let values_per_row = (chunk.num_values() as u64).div_ceil(column.num_rows() as u64).max(1);
        most = most.min(runs.shortest / values_per_row);
    }
    Ok(most.max(1))
}

/// Cuts values into runs of `limit` bytes. A batch that is no longer than the shortest run touches at most two runs.
struct RunSplitter {
    limit: u64,
    bytes: u64,
    values: u64,
    shortest: u64,
}

impl RunSplitter {
    fn add(&mut self, length: u64) {
        self.bytes += length;
        self.values += 1;
        if self.bytes >= self.limit {
            self.shortest = self.shortest.min(self.values);
            self.bytes = 0;
            self.values = 0;
        }
    }
}

/// Calls `consume` with each prefix length of a DELTA_BYTE_ARRAY page. The page's values begin with those lengths,
/// encoded as DELTA_BINARY_PACKED integers. The parquet crate does not export its decoders, so the lengths are wrapped
/// in an integer page and passed to its column reader.
fn prefix_lengths(page: Page, column: &ColumnDescriptor, mut consume: impl FnMut(u64)) -> Result<()> {
    if page.encoding() != Encoding::DELTA_BYTE_ARRAY {
        return Ok(());
    }
    let damaged = || ParquetError::General("a page is too short for its levels and its values".into());
    let buf = values_of(&page, column).ok_or_else(damaged)?;
    if buf.is_empty() {
        return Ok(());
    }
    let num_values = count_of(&buf).filter(|&count| count <= page.num_values()).ok_or_else(damaged)?;
    let lengths = Page::DataPage {
        buf,
        num_values,
        encoding: Encoding::DELTA_BINARY_PACKED,
        def_level_encoding: Encoding::RLE,
        rep_level_encoding: Encoding::RLE,
        statistics: None,
    };
    let node = Type::primitive_type_builder("length", Physical::INT32).with_repetition(Repetition::REQUIRED).build()?;
    let descriptor = Arc::new(ColumnDescriptor::new(node.into(), 0, 0, ColumnPath::new(Vec::new())));
    let mut reader = ColumnReaderImpl::<Int32Type>::new(descriptor, Box::new(SinglePageReader(Some(lengths))));
    let mut lengths = Vec::new();
    while reader.read_records(LENGTHS_PER_READ, None, None, &mut lengths)?.0 > 0 {
        lengths.drain(..).for_each(|length| consume(length.unsigned_abs().into()));
    }
    Ok(())
}

/// The part of a data page that follows its levels.
fn values_of(page: &Page, column: &ColumnDescriptor) -> Option<Bytes> {
    let mut start = 0;
    match *page {
        Page::DataPageV2 { def_levels_byte_len, rep_levels_byte_len, .. } => {
            start = def_levels_byte_len as usize + rep_levels_byte_len as usize;
        }
        Page::DataPage { ref buf, num_values, rep_level_encoding, def_level_encoding, .. } => {
            let levels = [(column.max_rep_level(), rep_level_encoding), (column.max_def_level(), def_level_encoding)];
            for (highest, encoding) in levels.into_iter().filter(|(highest, _)| *highest > 0) {
                start += match encoding {
                    Encoding::RLE => 4 + u32::from_le_bytes(*buf.get(start..)?.first_chunk()?) as usize,
                    _ => (num_values as usize * (highest.ilog2() as usize + 1)).div_ceil(8),
                };
            }
        }
        Page::DictionaryPage { .. } => return None,
    }
    page.buffer().get(start..).map(|values| page.buffer().slice_ref(values))
}

/// The number of values, which is the third variable-length integer of a DELTA_BINARY_PACKED header.
fn count_of(mut encoded: &[u8]) -> Option<u32> {
    std::iter::from_fn(|| varint::take_u32(&mut encoded)).nth(2)
}

struct SinglePageReader(Option<Page>);

impl Iterator for SinglePageReader {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.take().map(Ok)
    }
}

impl PageReader for SinglePageReader {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        Ok(self.0.take())
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        let metadata =
            |page: &Page| PageMetadata { num_rows: None, num_levels: Some(page.num_values() as usize), is_dict: false };
        Ok(self.0.as_ref().map(metadata))
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.get_next_page().map(drop)
    }
}
